"""The gradients of the families of counts, symbols, angles and positive numbers, against differences."""

import numpy as np
import pytest
from families import drawn
from numpy.testing import assert_allclose

import sojourn as sj

GAMMA = sj.Gamma([[0.7, 3], [9, 40]], [[1, 2], [0.8, 0.1]])
CASES = {
    "bernoulli": sj.Bernoulli([[0.1, 0.3], [0.8, 0.9]]),
    "poisson": sj.Poisson([2, 11]),
    "categorical": sj.Categorical([[0.7, 0.2, 0.1], [0.1, 0.2, 0.7]], smoothing=1),
    "multinomial": sj.Multinomial([[0.6, 0.3, 0.1], [0.2, 0.2, 0.6]], trials=8),
    "gamma": GAMMA,
    "tight gamma": sj.Gamma([5e3, 6e3], [1, 0.84]),
    "log-normal": sj.LogNormal([[0, 1], [2, -1]], [[0.5, 1], [0.3, 0.6]]),
    "von Mises": sj.VonMises([3.1, 0.2], [0.01, 9]),
    "tight von Mises": sj.VonMises([0.201, 0.2], [1e5, 3e5]),
    "negative binomial": sj.NegativeBinomial([2, 40], [0.8, 6]),
    "shared dispersion": sj.NegativeBinomial([[2, 5], [40, 1]], 3),
    "zero gamma": sj.ZeroInflated(GAMMA, [[0.3, 0.2], [0.1, 0.5]]),
    "zero Poisson": sj.ZeroInflated(sj.Poisson([[2, 3], [9, 1.5]]), [[0.3, 0.2], [0.1, 0.5]]),
    "zero negative binomial": sj.ZeroInflated(sj.NegativeBinomial([5, 40], [4, 6]), [0.4, 0.1]),
    "independent": sj.Independent(
        {"step.km": sj.ZeroInflated(sj.Gamma([2, 9], [0.3, 1]), [0.3, 0.05])},
        angle=sj.VonMises([3, 0], [1, 4]),
    ),
}


@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize("emission", CASES.values(), ids=CASES)
def test_against_central_differences(emission, missing):
    rng, block = np.random.default_rng(0), drawn(emission)[2]
    block[rng.random(block.shape) < missing] = np.nan
    weights = rng.random((len(block), 2))
    gradient = emission.gradient(emission.statistics(block, weights))
    assert emission.has_gradient
    assert {path: value.shape for path, value in gradient.items()} == {
        item.path: item.value.shape for item in emission.walk()
    }
    vector = emission.to_vector()
    for step in 1e-6 * np.eye(len(vector)):
        up, down = emission.from_vector(vector + step), emission.from_vector(vector - step)
        moves = zip(up.walk(), down.walk(), strict=True)
        predicted = sum((gradient[high.path] * (high.value - low.value)).sum() for high, low in moves)
        found = (weights * (up.log_density(block) - down.log_density(block))).sum()
        assert_allclose(predicted, found, rtol=1e-6, atol=1e-11)


@pytest.mark.parametrize(
    ("emission", "block", "expected"),
    [
        (sj.Poisson([0]), [[0], [0]], [-2]),
        (sj.Bernoulli([[0, 1]]), [[0, 1], [0, 1]], [[-2, 2]]),
        (sj.Categorical([[0, 1]]), [[1], [1]], [[0, 2]]),
    ],
)
def test_at_the_edge_of_a_parameters_range(emission, block, expected):
    (found,) = emission.gradient(emission.statistics(np.array(block, float), np.ones((2, 1)))).values()
    assert_allclose(found, expected)


def test_precomputed_has_nothing_to_differentiate():
    emission = sj.Precomputed()
    assert emission.has_gradient
    assert emission.gradient(emission.statistics(np.zeros((3, 2)), np.ones((3, 2)))) == {}
