"""The full structure of `StudentT`, and when each structure is chosen."""

import json
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import sojourn as sj
from sojourn.learn.checkpoint import _described

LOCATION = np.array([[1.0, -2, 0], [0, 1, 3]])
SCATTER = np.array([[[2, 0.8, -0.5], [0.8, 1, 0.1], [-0.5, 0.1, 3]], np.eye(3) + 1])
JOINT = sj.StudentT(LOCATION, df=[3, 12], scatter=SCATTER)
MATRIX = [[0.98, 0.02], [0.05, 0.95]]
X = sj.HMM(MATRIX, JOINT).sample(400, seed=0)[0]


def test_every_pattern_of_missing_cells_is_integrated_out():
    row, patterns = np.array([0.3, -1, 20]), np.array(list(product([True, False], repeat=3)))
    found = JOINT.log_density(np.where(patterns, row, np.nan))
    for (number, kept), k in product(enumerate(patterns[:-1]), range(2)):
        marginal = stats.multivariate_t(LOCATION[k, kept], SCATTER[k][np.ix_(kept, kept)], JOINT.df[k])
        assert found[number, k] == pytest.approx(marginal.logpdf(row[kept]), rel=1e-12)
    assert (found[-1] == 0).all()


def test_far_beyond_where_a_square_overflows():
    near, far = JOINT.log_density(np.array([[1e50, 0, np.nan], [1e250, 0, np.nan]]))
    assert_allclose(near - far, (JOINT.df + 2) * 200 * np.log(10))
    with pytest.raises(sj.DataError, match="row 1: column 2 has inf"):
        sj.HMM(MATRIX, JOINT).log_likelihood(np.array([[0, 0, 0], [np.nan, 0, np.inf]]))


def test_sd_and_mean_in_both_structures():
    assert_allclose(JOINT.sd, stats.t([[3], [12]], scale=JOINT.scale).std())
    assert_allclose(JOINT.scale**2, SCATTER.diagonal(axis1=1, axis2=2))
    assert_allclose(sj.StudentT([0, 0, 0], [1, 2, 3], [1, 2, 4]).sd, [np.inf, np.inf, 3 * 2**0.5])
    assert_allclose(sj.StudentT([[0, 0]], [[1, 2]], [[2, 4]]).sd, [[np.inf, 2 * 2**0.5]])
    assert_allclose(sj.StudentT(LOCATION, df=[1, 2], scatter=SCATTER).mean, [[np.nan] * 3, LOCATION[1]])


@pytest.mark.parametrize(
    ("emission", "structure", "df_shape"),
    [
        (sj.StudentT(), "full", (2,)),
        (sj.StudentT(df=4), "full", ()),
        (sj.StudentT(LOCATION, df=[4, 5]), "full", (2,)),
        (sj.StudentT(scale=np.ones((2, 3)), structure="full"), "full", (2,)),
        (sj.StudentT(structure="diag"), "diag", (2, 3)),
        (sj.StudentT(scale=np.ones((2, 3))), "diag", (2, 3)),
        (sj.StudentT(df=np.full((2, 3), 4)), "diag", (2, 3)),
    ],
)
def test_the_structure_of_a_fit_is_saved(emission, structure, df_shape, tmp_path):
    fit = sj.fit(X, emission, 2, restarts=2, max_iter=5)
    sj.save(fit.model, tmp_path / "m.json")
    loaded = sj.load(tmp_path / "m.json")
    assert (loaded.emission.structure, loaded.emission.df.shape) == (structure, df_shape)
    assert loaded.emission.scale.shape == loaded.emission.sd.shape == (2, 3)
    assert loaded.log_likelihood(X) == pytest.approx(fit.log_likelihood)
    assert ("correlation 0, 1" in fit.summary()) == (structure == "full")


@pytest.mark.parametrize("structure", [None, "full"])
def test_one_column_has_plain_parameters(structure):
    fitted = sj.fit(X[:, 0], sj.StudentT(structure=structure), 2, restarts=2, max_iter=5).model.emission
    shapes = {name: value.shape for name, value in fitted.arguments().items()}
    assert shapes == {"location": (2,), "scale": (2,), "df": (2,)}


def test_a_file_without_a_structure_has_independent_columns():
    path = Path(__file__).parents[1] / "fixtures/3ddaa91/student_t_two_columns.json"
    saved, row = json.loads(path.read_text())["emission"], np.array([[0.5, -3.0]])
    right = stats.t.logpdf(row, saved["df"], saved["location"], saved["scale"]).sum(axis=1)
    assert_allclose(sj.load(path).emission.log_density(row)[0], right)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"structure": "tied"}, "must be 'full' or 'diag'"),
        ({"scatter": SCATTER, "structure": "diag"}, "only in the full structure"),
        ({"scatter": SCATTER, "df": np.ones((2, 3))}, "df has shape"),
        ({"scatter": [[[1, 2], [2, 1]]]}, "not positive definite"),
    ],
)
def test_errors(arguments, message):
    with pytest.raises(sj.ModelError, match=message):
        sj.StudentT(**arguments)


def test_one_state_reaches_scipys_maximum():
    def loss(v):
        factor = np.array([[v[2], 0], [v[3], v[4]]])
        return -stats.multivariate_t.logpdf(X[:, :2], v[:2], factor @ factor.T, np.exp(v[5])).sum()

    best = optimize.minimize(loss, [0, 0, 1, 0, 1, 1])
    assert sj.fit(X[:, :2], sj.StudentT(), 1).log_likelihood == pytest.approx(-best.fun, abs=1e-4)


def test_correlated_returns_get_regimes_of_volatility():
    scatter = np.array([1e-4, 6e-4])[:, None, None] * (0.3 * np.eye(5) + 0.7)
    truth = sj.HMM(MATRIX, sj.StudentT(np.zeros((2, 5)), df=[6, 5], scatter=scatter))
    x, states = truth.sample(1000, seed=1)
    fit = sj.fit(x, sj.StudentT(), 2)
    assert fit.converged
    assert fit.log_likelihood > truth.log_likelihood(x)
    assert abs((fit.model.decode(x).states == states).mean() - 0.5) > 0.45


def test_units_and_one_wild_cell_change_no_state():
    usual, units = sj.fit(X, sj.StudentT(), 2, restarts=4), np.array([1e-12, 1, 1e9])
    scaled = sj.fit(X * units, sj.StudentT(), 2, restarts=4).log_likelihood + len(X) * np.log(units).sum()
    assert scaled == pytest.approx(usual.log_likelihood, abs=1e-4)
    wild = X.copy()
    wild[7, 1] = 1e200
    fitted = sj.fit(wild, sj.StudentT(), 2, restarts=4).model.emission
    assert_allclose(fitted.location, usual.model.emission.location, atol=0.3)


@pytest.mark.parametrize("extra", [np.ones(len(X)), X[:, 0] - X[:, 1]], ids=["constant", "collinear"])
def test_a_redundant_column_is_held_up_and_reported(extra):
    with pytest.warns(sj.FitWarning, match="constant or follows from other columns"):
        fit = sj.fit(np.c_[X, extra], sj.StudentT(), 2, restarts=2, max_iter=100)
    assert not fit.collapsed
    assert fit.model.log_likelihood(np.c_[X, extra]) == pytest.approx(fit.log_likelihood)


def test_only_independent_columns_resume_a_checkpoint_that_names_no_structure():
    assert _described(sj.StudentT(structure="diag")) == ["StudentT", {}, [], {}]
    assert _described(sj.StudentT().bind(sj.Sequences(X))) != _described(sj.StudentT(structure="diag"))
