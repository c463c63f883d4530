"""The gradients of the Gaussian, Student-t, regression and mixture families, against central differences."""

import numpy as np
import pytest
from families import FAMILIES, FULL, MEANS, drawn
from numpy.testing import assert_allclose

import sojourn as sj

SLOPES = [[[0.5, 0.2], [0, 0.3]], [[-0.3, 0], [0.2, 0.1]]]
NAMES = ["full", "tied", "diag", "spherical", "student", "student, shared df", "mixture", "tied mixture"]
NAMES += ["joint student", "joint student, shared df"]
CASES = {
    name: FAMILIES[name] for name in [*NAMES, "regression", "vector autoregression", "no regressors"]
} | {
    "full, one column": sj.Gaussian([0, 3], [1, 2], structure="full"),
    "diagonal autoregression": sj.Regression(
        lags=1, intercept=MEANS, coefficients=SLOPES, variance=[[1, 2], [0.5, 3]]
    ),
    "tied autoregression": sj.Regression(
        lags=1, structure="tied", intercept=MEANS, coefficients=SLOPES, covariance=FULL[0]
    ),
}


@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize("emission", CASES.values(), ids=CASES)
def test_along_each_free_parameter(emission, missing):
    rng, block = np.random.default_rng(0), drawn(emission)[2]
    block[rng.random(block.shape) < missing] = np.nan
    weights = rng.random((len(block), 2))
    emission = emission.guess(block, 2, rng)  # which gives a regression centres for its moments
    assert emission.has_gradient
    gradient = emission.gradient(emission.statistics(block, weights))
    assert {path: value.shape for path, value in gradient.items()} == {
        item.path: item.value.shape for item in emission.walk()
    }
    vector = emission.to_vector()
    for step in np.eye(len(vector)) * 1e-5:
        above, below = emission.from_vector(vector + step), emission.from_vector(vector - step)
        rise = (weights * (above.log_density(block) - below.log_density(block))).sum()
        pairs = zip(above.walk(), below.walk(), strict=True)
        predicted = sum((gradient[high.path] * (high.value - low.value)).sum() for high, low in pairs)
        assert_allclose(predicted, rise, rtol=1e-6, atol=1e-11)


def test_that_of_a_covariance_is_symmetric_and_that_of_an_absent_component_zero():
    mixture = FAMILIES["tied mixture"].replace(weights=np.array([[0.0, 1.0], [0.6, 0.4]]))
    block = drawn(mixture)[2]
    gradient = mixture.gradient(mixture.statistics(block, np.ones((len(block), 2))))
    assert gradient["weights"][0, 0] == 0
    assert (gradient["family.covariance"] == gradient["family.covariance"].swapaxes(1, 2)).all()
