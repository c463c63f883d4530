import numpy as np
import pytest
from scipy import optimize

import sojourn as sj
from sojourn.learn import multistart

MATRIX = [[0.9, 0.1], [0.2, 0.8]]
X = sj.HMM(MATRIX, sj.Gaussian([0, 3], [1, 2])).sample(300, seed=0)[0]


@pytest.mark.parametrize(
    ("options", "emission", "begin"),
    [
        ({"fixed": "mean[0]=0.5"}, lambda v: sj.Gaussian([0.5, v[0]], np.exp(v[1:])), [3, 0, 0]),
        ({"shared": "variance"}, lambda v: sj.Gaussian(v[:2], np.exp([v[2], v[2]])), [0, 3, 0]),
        (
            {"shared": "variance", "fixed": "mean[1]=2"},
            lambda v: sj.Gaussian([v[0], 2], np.exp([v[1]] * 2)),
            [0, 0],
        ),
    ],
)
def test_a_restricted_fit_is_the_maximum_over_what_is_left(options, emission, begin):
    def loss(vector):
        a, b = 1 / (1 + np.exp(-vector[:2]))
        return -sj.HMM([[a, 1 - a], [1 - b, b]], emission(vector[2:]), start="stationary").log_likelihood(X)

    best, fit = (
        optimize.minimize(loss, [2, 1, *begin]),
        sj.fit(X, sj.Gaussian(structure="diag"), 2, **options),
    )
    assert fit.log_likelihood == pytest.approx(-best.fun, abs=1e-4)
    assert fit.n_parameters == len(best.x)


def test_a_fixed_probability_leaves_the_rest_of_its_row_free():
    fit = sj.fit(X, sj.Gaussian(), 3, fixed=["matrix[0, 1]=0.25"], restarts=3)
    matrix = fit.model.transitions.matrix
    assert matrix[0, 1] == pytest.approx(0.25, abs=1e-14)
    np.testing.assert_allclose(matrix.sum(axis=1), 1)
    assert fit.n_parameters == 6 + 6 - 1


def test_a_term_is_shared_by_its_name():
    rng = np.random.default_rng(0)
    truth = sj.Poisson(sj.Linear("a + b", [0, 2], [[0.5, 0.4], [0.5, -0.4]]))
    data = sj.HMM(MATRIX, truth).sample(
        covariates=dict(zip("ab", rng.normal(size=(2, 500)), strict=True)), seed=0
    )[0]
    fit = sj.fit(data, sj.Poisson(sj.Linear("a + b")), 2, shared=["coefficients[a]"], restarts=4)
    slopes = fit.model.emission.coefficients
    assert slopes[0, 0] == slopes[1, 0]
    np.testing.assert_allclose(slopes, truth.coefficients, atol=0.15)
    assert fit.n_parameters == 7


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fixed": "mean[0]"}, "has no value"),
        ({"fixed": "mean[2]=0"}, r"mean\[2\]"),
        ({"fixed": "variance[0]=-1"}, "-1"),
        ({"shared": "slope"}, "slope"),
        ({"shared": "mean", "fixed": ["mean[0]=0", "mean[1]=1"]}, "mean"),
    ],
)
def test_errors(options, message):
    with pytest.raises(sj.ModelError, match=message):
        sj.fit(X, sj.Gaussian(structure="diag"), 2, **options)


@pytest.mark.parametrize("n_rows", [400, 1600], ids=["on all rows", "on a subsample"])
def test_a_costly_restriction_finds_the_states_that_suit_it(n_rows, monkeypatch):
    """Free states split the rows by their mean. With one mean for both, the spread is what is left."""
    monkeypatch.setattr(multistart, "_SAMPLE_ROWS", 600)
    rng, rows = np.random.default_rng(0), np.arange(n_rows)
    x = rng.normal(np.where(rows // 7 % 2, 2.0, -2.0), np.where(rows // 100 % 2, 0.1, 3.0))
    near = sj.HMM([[0.99, 0.01], [0.01, 0.99]], sj.Gaussian([0, 0], [4, 13]), start="stationary")
    found, expected = sj.fit(x, sj.Gaussian(), 2, shared="mean"), sj.fit(x, near, shared="mean")
    assert found.log_likelihood >= expected.log_likelihood - 1e-3
    assert found.model.emission.mean[0] == found.model.emission.mean[1]
