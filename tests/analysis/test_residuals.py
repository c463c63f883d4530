import numpy as np
import pandas as pd
import pytest
from chains_ahead import CHAINS, EMISSION, future_states, with_covariates
from families import drawn, every_family
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import sojourn as sj

MATRIX = [[0.9, 0.1], [0.2, 0.8]]
MODEL = sj.HMM(MATRIX, EMISSION)


@every_family
def test_standard_normal_and_uncorrelated_under_the_true_model(emission):
    model, data, _ = drawn(emission, 10_000)
    for column in sj.residuals(model, data).reshape(10_000, -1)[2:].T:
        assert stats.kstest(column, "norm").pvalue > 1e-4
        for series in (column, column**2):
            assert abs(np.corrcoef(series[1:], series[:-1])[0, 1]) < 0.04


@pytest.mark.parametrize("model", CHAINS.values(), ids=CHAINS)
def test_agrees_with_the_likelihoods_of_all_next_states(model):
    x = np.array([0.3, 2.5, np.nan, 1.1, -0.4, 3.0])
    found = sj.residuals(model, with_covariates(model, x))
    for t in range(len(x)):
        states = future_states(model, x[:t], 1)[0]
        assert_allclose(found[t], special.ndtri(states @ stats.norm.cdf(x[t], [0, 2], [1, 2])), atol=1e-10)


def test_sequences_begin_afresh_however_the_rows_are_cut(monkeypatch):
    parts = [MODEL.sample(n, seed=n)[0] for n in (30, 1, 45)]
    alone = np.concatenate([sj.residuals(MODEL, part) for part in parts])
    monkeypatch.setattr("sojourn.analysis.residuals._BLOCK_CELLS", 13)
    for cells in (3, 60, 100):
        monkeypatch.setattr("sojourn.inference.forward_tables._SLICE_CELLS", cells)
        assert_allclose(sj.residuals(MODEL, parts), alone, atol=1e-12)


@pytest.mark.parametrize("model", CHAINS.values(), ids=CHAINS)
def test_slices_carry_the_filter_and_name_the_row_of_an_error(monkeypatch, model):
    x = np.array([0.3, 2.5, np.nan, 1.1, -90, 3.0, 70, 1.0, 0.2])
    data, future = (
        with_covariates(model, x),
        {"u": [0.0, 1.0]} if model.transitions.covariate_names() else None,
    )
    whole, ahead = sj.residuals(model, data), sj.forecast(model, data, 2, covariates=future)
    monkeypatch.setattr("sojourn.inference.forward_tables._SLICE_CELLS", 4)
    assert_allclose(sj.residuals(model, data), whole, rtol=1e-11)
    assert_allclose(sj.forecast(model, data, 2, covariates=future).probabilities, ahead.probabilities)
    x[7] = np.inf
    with pytest.raises(sj.DataError, match="row 7"):
        sj.residuals(model, with_covariates(model, x))


def test_a_far_tail_in_long_data_rests_on_a_state_that_underflowed():
    model, x = sj.HMM(np.eye(2), sj.Gaussian([0, 100], [1, 1])), np.r_[0.0, np.full(30_000, 50.0), 100.0]
    tail = np.logaddexp(-5000 + np.log(0.5), special.log_ndtr(-100))
    assert_allclose(sj.residuals(model, x)[-1], -special.ndtri_exp(tail), rtol=1e-11)


@pytest.mark.parametrize("z", [-1e6, -40, -9, 9, 40, 1e6])
def test_far_tails_keep_their_digits(z):
    assert_allclose(sj.residuals(sj.HMM([[1]], sj.Gaussian([3], [4])), [3 + 2 * z]), [z], rtol=1e-11)


def test_a_state_too_unlikely_for_a_float_still_decides_a_tail():
    model = sj.HMM([[1, 0], [0, 1]], sj.Gaussian([0, 100], [1, 1]))
    # After a 0, state 1 has odds exp(-5000); half of its mass is above 100, far more than state 0 has.
    tail = np.logaddexp(-5000 + np.log(0.5), special.log_ndtr(-100))
    assert_allclose(sj.residuals(model, [0, 100])[1], -special.ndtri_exp(tail), rtol=1e-12)


def test_counts_fall_within_their_probability_and_follow_the_seed():
    model, x = sj.HMM([[1]], sj.Poisson([4])), np.arange(12)
    found = special.ndtr(sj.residuals(model, x))
    assert ((stats.poisson.cdf(x - 1, 4) < found) & (found < stats.poisson.cdf(x, 4))).all()
    assert_array_equal(sj.residuals(model, x), sj.residuals(model, x))
    assert (sj.residuals(model, x) != sj.residuals(model, x, seed=1)).all()
    assert 80 < sj.residuals(model, [800])[0] < 85


def test_labels_count_only_once_their_row_is_past():
    found = sj.residuals(MODEL, sj.Sequences([0.0, 1.0], labels=[1, 0]))
    states = np.array([[0.5, 0.5], MATRIX[1]])
    assert_allclose(special.ndtr(found), (states * stats.norm.cdf([[0], [1]], [0, 2], [1, 2])).sum(axis=1))


def test_rows_that_are_conditioned_on_have_none():
    model = sj.HMM([[1]], sj.Regression(lags=1, intercept=[1], coefficients=[0.5], variance=[4]))
    found = sj.residuals(model, [np.array([2, 4, np.nan, 1, 3.5]), np.array([6.0, 0])])
    assert_allclose(found, [np.nan, 1, np.nan, np.nan, 1, np.nan, -2])


def test_an_angle_may_be_written_either_way():
    model, angles = sj.HMM(MATRIX, sj.VonMises([0, 3], [2, 5])), np.array([-3, -1, 0.5, 3])
    assert_allclose(sj.residuals(model, angles % (2 * np.pi)), sj.residuals(model, angles))


def test_a_pandas_index_comes_back():
    frame = pd.DataFrame({"b": [1, 0], "a": [0.5, np.nan]}, index=["May", "June"])
    found = sj.residuals(sj.HMM(MATRIX, sj.Independent(a=EMISSION, b=sj.Poisson([1, 2]))), frame)
    assert (list(found.index), list(found.columns)) == (["May", "June"], ["a", "b"])
    assert found.isna().to_numpy().tolist() == [[False, False], [True, False]]
    pd.testing.assert_series_equal(sj.residuals(MODEL, frame.a), found.a)


def test_bad_data_are_named():
    with pytest.raises(sj.DataError, match="row 1: column 0 has -2, but Poisson"):
        sj.residuals(sj.HMM(MATRIX, sj.Poisson([1, 2])), [1, -2])
    with pytest.raises(sj.ImpossibleSequenceError, match="row 1"):
        sj.residuals(sj.HMM(MATRIX, sj.Poisson([0, 0])), [0, 1])
