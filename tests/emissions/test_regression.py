import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import sojourn as sj

RNG = np.random.default_rng(0)
X, NOISE = RNG.standard_normal((2, 240))
AR = sj.Regression("y", ["x"], 2, intercept=[1], coefficients=[[2, 0.5, -0.3]], variance=[4])


@pytest.mark.parametrize("lengths", [[12], [5, 7], [1, 2, 3, 1, 5], [1] * 12])
def test_only_rows_with_all_their_own_regressors_are_scored(lengths):
    y, x = NOISE[:12].copy(), X[:12].copy()
    y[7], x[3] = np.nan, np.nan
    right = 0.0
    for stop, length in zip(np.cumsum(lengths), lengths, strict=True):
        for t in range(stop - length + 2, stop):
            right += np.nan_to_num(stats.norm.logpdf(y[t], 1 + 2 * x[t] + 0.5 * y[t - 1] - 0.3 * y[t - 2], 2))
    assert_allclose(sj.HMM([[1]], AR).log_likelihood(sj.Sequences({"x": x, "y": y}, lengths)), right)


def test_a_vector_autoregression_is_least_squares_within_sequences():
    parts = [np.column_stack([X, NOISE]).cumsum(axis=0)[:100], 50 + np.column_stack([NOISE, X])[100:]]
    design = np.vstack([np.column_stack([np.ones(len(p) - 2), p[1:-1], p[:-2]]) for p in parts])
    responses = np.vstack([p[2:] for p in parts])
    solution = np.linalg.lstsq(design, responses)[0]
    fit = sj.fit(parts, sj.Regression(lags=2), states=1, restarts=1)
    assert fit.n_rows == 236
    assert_allclose(fit.model.emission.intercept[0], solution[0], atol=1e-8)
    assert_allclose(fit.model.emission.coefficients[0], solution[1:].T, atol=1e-8)
    assert_allclose(fit.model.emission.covariance[0], np.cov((responses - design @ solution).T, ddof=0))


def test_states_that_differ_only_in_slope_whatever_the_covariates_look_like():
    y = np.where(np.arange(240) // 30 % 2, X, -X) + 0.3 * NOISE
    plain = sj.fit({"y": y, "x": X}, sj.Regression("y", "x"), states=2, restarts=6)
    assert_allclose(np.sort(plain.model.emission.coefficients.ravel()), [-1, 1], atol=0.1)
    awkward = {"y": y, "time": 1.7e12 + 1e3 * X, "twice": 2 * (1.7e12 + 1e3 * X), "one": np.ones(240)}
    fit = sj.fit(awkward, sj.Regression("y", ["time", "twice", "one"]), states=2, restarts=6)
    assert fit.log_likelihood == pytest.approx(plain.log_likelihood, abs=1e-3)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: sj.Regression("y", ["y"]), "both a response and a covariate"),
        (lambda: sj.Regression("y", lags=-1), "lags is -1"),
        (lambda: sj.Regression("y", ["x"], 1, coefficients=[[1, 2, 3]]), "3 coefficients .* need 2"),
        (lambda: sj.fit(X[:3], sj.Regression(lags=3), 2), "the longest sequence has 3 rows"),
        (lambda: sj.fit({"y": X}, sj.Regression("y", ["x"]), 2), "no column 'x'"),
        (
            lambda: sj.fit({"y": X[:3], "x": [1, np.inf, 2]}, sj.Regression("y", "x"), 1),
            "row 1: column 'x' has inf",
        ),
        (lambda: sj.fit([1, 1e200, 2, 3], sj.Regression(lags=1), 1), "row 1: .* too large to square"),
        (lambda: sj.HMM([[1]], AR).sample(5, seed=0), "give covariates= with x"),
    ],
)
def test_errors(build, message):
    with pytest.raises(sj.SojournError, match=message):
        build()


def test_a_symbol_acts_as_a_covariate_by_its_value():
    dose = sj.Categorical([[0.25, 0.75]], symbols=[10, 20])
    response = sj.Regression("y", "dose", intercept=[0], coefficients=[2], variance=[1e-12])
    model = sj.HMM([[1]], sj.Independent(dose=dose, y=response))
    data = model.sample(50, seed=0)[0]
    assert_allclose(data["y"], 2 * data["dose"], atol=1e-4)
    ahead = sj.forecast(model, data, 1, quantiles=0.5, draws=200)
    assert_allclose([ahead.mean[0], ahead.quantiles[0.5][0]], [[17.5, 35], [20, 40]], atol=1e-4)
