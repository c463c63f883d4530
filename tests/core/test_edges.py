"""Inference stays exact where probabilities are far too small for float64."""

import json

import numpy as np
import pytest
from checks import answers
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

import sojourn as sj


def test_log_odds_are_not_clamped():
    driven = sj.Logistic(["z"], intercept=[[0, 0], [0, 0]], slopes=[[0, -1], [0, 0]])
    model = sj.HMM(driven, sj.Categorical(np.eye(2)), start=[1, 0], columns=["x", "z"])
    table = {"x": [0, 1], "z": [0.0, 5000.0]}
    assert model.log_likelihood(table) == pytest.approx(-5000, rel=1e-14)
    assert model.decode(table).log_probability == pytest.approx(-5000, rel=1e-14)
    assert model.decode(table, beam=10).log_probability == pytest.approx(-5000, rel=1e-14)
    assert model.best_paths(table, 1)[0].log_probability == pytest.approx(-5000, rel=1e-14)
    assert model.trellis(table).log_alpha[1, 1] == pytest.approx(-5000, rel=1e-14)
    assert sj.Filter(model).update(table).surprise[1] == pytest.approx(5000, rel=1e-14)


@pytest.mark.parametrize(("mean", "stay"), [(12, 60), (12, 700), (1000, 2), (1, 1)])
def test_given_poisson_durations_hold_for_any_stay(mean, stay, tmp_path):
    model = sj.HMM(sj.Durations("poisson", duration=[mean, 5]), sj.Categorical(np.eye(2)), start=[1, 0])
    sj.save(model, tmp_path / "model.json")
    x, right = np.array([0] * stay + [1]), stats.poisson.logpmf(stay - 1, mean - 1)
    for own in (model, sj.load(tmp_path / "model.json")):
        assert own.log_likelihood(x) == pytest.approx(right, abs=1e-8)
    assert model.decode(x).log_probability == pytest.approx(right, abs=1e-8)
    held = sj.fit(x, model, fixed=["start", "transitions", "emission"], max_iter=1)
    assert held.log_likelihood == pytest.approx(right, abs=1e-8)
    by_chunk, by_row = sj.Filter(model), sj.Filter(model)
    by_chunk.update(x)
    for symbol in x.tolist():
        by_row.update(symbol)
    assert_allclose([by_chunk.log_likelihood, by_row.log_likelihood], right, atol=1e-8)


def test_a_stay_of_one_row_is_never_longer():
    model = sj.HMM(sj.Durations("poisson", duration=[1, 5]), sj.Categorical(np.eye(2)), start=[1, 0])
    assert model.log_likelihood([0, 0]) == -np.inf


@pytest.mark.parametrize("start", [None, "stationary"])
def test_a_filter_whose_chain_has_grown_smooths_and_resumes(start):
    durations = sj.Durations("negative-binomial", duration=[4, 6], regularity=[30, 8])
    model = sj.HMM(durations, sj.Gaussian([0, 9], [1, 1]), start=start)
    x = np.random.default_rng(0).normal(np.repeat([0, 9, 0], [5, 150, 10]))
    live = sj.Filter(model, lag=4)
    early = live.update(x[:120])
    live = sj.Filter.resume(model, json.loads(json.dumps(live.snapshot())))
    late = live.update(x[120:])
    assert_allclose(np.vstack([early.filtered, late.filtered]), model.filter(x), atol=1e-10)
    assert_allclose(live.recent(), model.smooth(x)[-5:], atol=1e-10)
    assert live.log_likelihood == pytest.approx(model.log_likelihood(x), abs=1e-8)


@pytest.mark.parametrize("n_sequences", [1, 9])
def test_an_outlier_nearest_an_unreachable_state_leaves_the_odds_alone(n_sequences):
    matrix = [[0.1, 0.9, 0], [0.1, 0.9, 0], [0, 0, 1]]
    model = sj.HMM(matrix, sj.Gaussian([0, 0, 1e9], [1, 1, 1]), start=[0.1, 0.9, 0])
    x = np.array([0.3, 1e9, -0.2])
    data, right = [x] * n_sequences, np.tile([0.1, 0.9, 0], (3 * n_sequences, 1))
    for found in (model.filter(data), model.smooth(data), model.trellis(data).gamma):
        assert_allclose(found, right, atol=1e-12)
    assert_allclose(sj.Filter(model).update(x).filtered, right[:3], atol=1e-12)
    for path in (model.decode(data), model.decode(data, beam=50), model.best_paths(data, 1)[0]):
        assert_array_equal(path.states, 1)


@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
@pytest.mark.parametrize("size", [2, 12])
def test_an_em_step_keeps_a_tiny_move_tiny(layout, size):
    matrix = 0.6 * np.eye(size) + 0.4 * np.roll(np.eye(size), 1, axis=1)
    matrix[0, :2] = 1, 1e-300
    emission = sj.Gaussian(np.arange(size), np.ones(size))
    x = np.random.default_rng(0).normal(size=400)
    counts = answers(sj.HMM(matrix, emission), [x])[0].moves.sum(axis=0)
    stepped = sj.fit(x, sj.HMM(layout(matrix), emission), max_iter=1, tol=0, fixed=["emission"])
    assert stepped.model.transitions.matrix[0, 1] == pytest.approx(
        counts[0, 1] / counts[0].sum(), rel=1e-6, abs=0
    )
