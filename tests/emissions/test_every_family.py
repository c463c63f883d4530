import copy
import pickle
import warnings

import numpy as np
import pytest

import sojourn as sj
from sojourn.testing import check_emission

FULL = [[[1, 0.6], [0.6, 2]], [[1.5, -0.5], [-0.5, 0.5]]]
MEANS = [[0, 0], [3, 2]]
FAMILIES = {
    "bernoulli": sj.Bernoulli([[0.1, 0.3], [0.8, 0.9]]),
    "poisson": sj.Poisson([2, 11]),
    "categorical": sj.Categorical([[0.7, 0.2, 0.1], [0.1, 0.2, 0.7]], symbols=["a", "b", "c"]),
    "multinomial": sj.Multinomial([[0.6, 0.3, 0.1], [0.2, 0.2, 0.6]], trials=8),
    "full": sj.Gaussian(MEANS, covariance=FULL),
    "tied": sj.Gaussian(MEANS, covariance=FULL[0], structure="tied"),
    "diag": sj.Gaussian(MEANS, [[1, 2], [0.5, 3]]),
    "spherical": sj.Gaussian(MEANS, [1, 2], structure="spherical"),
    "student": sj.StudentT([0, 5], [1, 2], [3, 10]),
    "student, shared df": sj.StudentT(MEANS, [[1, 2], [0.5, 1]], 4),
    "gamma": sj.Gamma([0.7, 9], [1, 0.8]),
    "log-normal": sj.LogNormal([[0, 1], [2, -1]], [[0.5, 1], [0.3, 0.6]]),
    "von Mises": sj.VonMises([3.1, 0.2], [2, 9]),
    "negative binomial": sj.NegativeBinomial([2, 40], [0.8, 6]),
    "zero gamma": sj.ZeroInflated(sj.Gamma([2, 9], [0.3, 1]), [0.3, 0.05]),
    "zero Poisson": sj.ZeroInflated(sj.Poisson([[2, 3], [9, 1.5]]), [[0.3, 0.2], [0.1, 0.5]]),
    "zero negative binomial": sj.ZeroInflated(sj.NegativeBinomial([5, 40], [4, 6]), [0.4, 0.1]),
    "zero Gaussian": sj.ZeroInflated(sj.Gaussian(MEANS, covariance=FULL), [[0.3, 0.2], [0.1, 0.5]]),
    "mixture": sj.Mixture(sj.Gaussian([0, 4, 10, 15], [1, 0.5, 2, 1]), weights=[[0.3, 0.7], [0.6, 0.4]]),
    "tied mixture": sj.Mixture(
        sj.Gaussian([[0, 0], [5, 0], [9, 9], [9, 15]], covariance=FULL[0], structure="tied"),
        weights=[[0.3, 0.7], [0.6, 0.4]],
    ),
    "Poisson mixture": sj.Mixture(sj.Poisson([1, 9, 30, 60]), weights=[[0.3, 0.7], [0.6, 0.4]]),
    "regression": sj.Regression(
        "y", ["x"], 2, intercept=[0, 2], coefficients=[[1, 0.5, -0.2], [-1, 0.1, 0.3]], variance=[1, 0.5]
    ),
    "vector autoregression": sj.Regression(
        lags=1,
        intercept=MEANS,
        coefficients=[[[0.5, 0.2], [0, 0.3]], [[-0.3, 0], [0.2, 0.1]]],
        covariance=FULL,
    ),
    "no regressors": sj.Regression(["u", "v"], intercept=MEANS, variance=[[1, 2], [0.5, 3]]),
    "independent": sj.Independent(
        {"step.km": sj.ZeroInflated(sj.Gamma([2, 9], [0.3, 1]), [0.3, 0.05])},
        type=sj.Categorical([[0.8, 0.2], [0.3, 0.7]], symbols=["rest", "walk"]),
        self=sj.Mixture(sj.Poisson([1, 9, 20, 40]), weights=[[0.3, 0.7], [0.6, 0.4]]),
    ),
    "chained": sj.Independent(
        x=sj.StudentT([0, 2], [1, 1], 6),
        y=sj.Regression(
            "y", ["x", "z"], 1, intercept=[0, 2], coefficients=[[1, 1, 0.3], [-1, 0, 0.1]], variance=[2, 2]
        ),
    ),
    "mixture of independent": sj.Mixture(
        sj.Independent(a=sj.Poisson([1, 9, 20, 40]), b=sj.VonMises([0, 2, -2, 1], [3, 3, 3, 3])),
        weights=[[0.3, 0.7], [0.6, 0.4]],
    ),
}
every_family = pytest.mark.parametrize("emission", FAMILIES.values(), ids=FAMILIES)


def drawn(emission, n_rows=200):
    model = sj.HMM([[0.9, 0.1], [0.2, 0.8]], emission)
    covariates = {name: np.cos(np.arange(n_rows) * 2.0) for name in emission.covariate_names()}
    data, _ = model.sample(n_rows, covariates=covariates or None)
    return model, data, model.prepare(sj.Sequences(data)).values.astype(float)


def test_no_public_family_is_left_out():
    public = {name for name in sj.emissions.__all__ if name != "Emission"}
    assert public == {type(emission).__name__ for emission in FAMILIES.values()}


@every_family
def test_passes_the_check(emission):
    check_emission(emission, n_rows=2000)


@every_family
def test_a_state_without_data_keeps_its_parameters(emission):
    block = drawn(emission)[2]
    ready = emission.guess(block, 2, np.random.default_rng(0))
    updated = ready.update(ready.statistics(block, np.tile([1.0, 0.0], (len(block), 1))))
    assert not updated.collapsed()
    for old, new in zip(ready.walk(), updated.walk(), strict=True):
        if old.axes and not isinstance(old.constraint, sj.Tied):
            half = len(old.value) // 2
            np.testing.assert_allclose(new.value[half:], old.value[half:], rtol=1e-12)


@every_family
def test_updates_leave_a_fixed_parameter_and_reach_the_maximum_in_the_others(emission):
    block = drawn(emission, 400)[2]
    weights = np.exp(emission.log_density(block))
    weights /= weights.sum(axis=1, keepdims=True)

    def score(candidate):
        return (weights * candidate.log_density(block)).sum()

    for held in emission.walk():
        fitted = emission.guess(block, 2, np.random.default_rng(0)).fitting([held.path])
        for _ in range(200):
            before, fitted = score(fitted), fitted.update(fitted.statistics(block, weights))
            if abs(score(fitted) - before) < 1e-7:
                break
        np.testing.assert_array_equal(fitted.find(held.path)[0].value, held.value)
        vector = fitted.to_vector()
        for step in np.vstack([np.eye(len(vector)), -np.eye(len(vector))]) * 0.003:
            assert score(fitted.from_vector(vector + step)) < score(fitted) + 1e-4, held.path


@every_family
def test_copies_and_pickles(emission):
    model, data, _ = drawn(emission)
    for other in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert other.log_likelihood(data) == model.log_likelihood(data)


@every_family
def test_one_repeated_row_gives_a_usable_model(emission):
    data = drawn(emission)[1][[5] * 30]
    blank = emission.with_values(dict.fromkeys(item.path for item in emission.walk()))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sj.FitWarning)
        fit = sj.fit(data, blank, states=2, restarts=6, max_iter=15)
    assert np.isfinite(fit.log_likelihood)
    assert fit.model.log_likelihood(data) == pytest.approx(fit.log_likelihood)
    for item in fit.model.walk():
        item.constraint.check(item.path, item.value)
