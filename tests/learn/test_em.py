"""One run from a given model."""

import numpy as np
import pytest
from checks import answers, sticky, two_levels
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from reference import by_enumeration, salted_rows

import sojourn as sj

STICKY = [[0.9, 0.1], [0.1, 0.9]]
BLURRED = sj.HMM([[0.6, 0.4], [0.4, 0.6]], sj.Gaussian(mean=[2, 3], variance=[9, 9]))


def test_a_step_is_the_textbook_step():
    sequences = [np.array([0.1, 2.5, 4.0, 3.0]), np.array([5.0, 1.0, -1.0])]
    right, x = answers(BLURRED, sequences, by_enumeration), np.concatenate(sequences)
    weights, moves = np.concatenate([a.smoothed for a in right]), sum(a.moves.sum(axis=0) for a in right)
    mean = x @ weights / weights.sum(axis=0)
    fit = sj.fit(sequences, BLURRED, max_iter=1, tol=0)
    assert_allclose(fit.model.start, sum(a.smoothed[0] for a in right) / 2)
    assert_allclose(fit.model.transitions.matrix, moves / moves.sum(axis=1, keepdims=True))
    assert_allclose(fit.model.emission.mean.ravel(), mean)
    assert_allclose(fit.model.emission.variance.ravel(), np.average((x[:, None] - mean) ** 2, 0, weights))
    assert_allclose(fit.history, [BLURRED.log_likelihood(sequences), fit.model.log_likelihood(sequences)])


@pytest.mark.filterwarnings("ignore::sojourn.FitWarning")
@given(st.integers(0, 10**6), st.integers(1, 4), st.sampled_from([0, None]))
def test_the_likelihood_never_falls_and_zeros_stay(seed, size, tol):
    rng = np.random.default_rng(seed)
    emission = sj.Categorical(salted_rows(rng, (size, 4)))
    model = sj.HMM(salted_rows(rng, (size, size)), emission, start=salted_rows(rng, size))
    x = [model.sample(n, seed=rng)[0] for n in (60, 1, 25)]
    fit = sj.fit(x, model, max_iter=30, tol=tol)
    assert np.diff(fit.history).min() > -1e-9
    assert fit.log_likelihood == fit.history[-1] == pytest.approx(fit.model.log_likelihood(x), abs=1e-9)
    for before, after in zip(model.walk(), fit.model.walk(), strict=True):
        assert not after.value[before.value == 0].any()


def test_converged_means_that_the_tolerance_was_met():
    assert not sj.fit(two_levels(), BLURRED, max_iter=2).converged
    assert sj.fit(two_levels(), BLURRED).converged
    plain = sj.fit(two_levels(), BLURRED, max_iter=80, tol=0)
    assert (plain.converged, plain.n_iterations) == (False, 80)


def test_leaps_reach_the_same_optimum_in_fewer_iterations():
    truth = sj.HMM(sticky(np.random.default_rng(0), 2, 0.7), sj.Gaussian(mean=[0, 0.9], variance=[1, 1]))
    x = truth.sample(3000, seed=0)[0]
    quick, plain = sj.fit(x, truth), sj.fit(x, truth, max_iter=1500, tol=0)
    assert quick.log_likelihood == pytest.approx(plain.log_likelihood, abs=1e-3)
    assert 5 * quick.n_iterations < np.argmax(plain.history > quick.log_likelihood - 1e-6)


@pytest.mark.parametrize(("scale", "offset"), [(1e-6, 0), (1, 1e9), (1e100, 0), (1e-100, 0)])
def test_units_and_offset_change_nothing(scale, offset):
    def fitted(scale, offset):
        emission = sj.Gaussian(mean=[offset, offset + 5 * scale], variance=[scale**2] * 2)
        return sj.fit(two_levels() * scale + offset, sj.HMM(STICKY, emission)).model.emission

    plain, moved = fitted(1, 0), fitted(scale, offset)
    assert_allclose(plain.variance.ravel(), [1.0541720816, 1.0314930950], rtol=1e-5)
    assert_allclose((moved.mean - offset) / scale, plain.mean, atol=1e-5)
    assert_allclose(moved.variance / scale**2, plain.variance, rtol=1e-5)


def test_a_state_without_data_keeps_its_parameters():
    model = sj.HMM(0.85 * np.eye(3) + 0.05, sj.Gaussian(mean=[0, 5, 1000], variance=[1, 1, 1]))
    with pytest.warns(sj.FitWarning, match="no data fell to state 2"):
        fit = sj.fit(two_levels(), model)
    assert (fit.model.emission.mean[2, 0], fit.model.emission.variance[2, 0]) == (1000, 1)
    assert_array_equal(fit.model.transitions.matrix[2], model.transitions.matrix[2])
    assert fit.log_likelihood == pytest.approx(-317.4972, abs=1e-3)


def test_fixed_parameters_stay_and_are_not_counted():
    x = two_levels()
    fit = sj.fit(x, sj.HMM(STICKY, sj.Gaussian(mean=[-1, 6], variance=[1, 1])), fixed=["mean", "transitions"])
    assert fit.model.emission.mean.ravel().tolist() == [-1, 6]
    assert_array_equal(fit.model.transitions.matrix, STICKY)
    about_fixed_mean = np.average((x[:, None] - [-1, 6]) ** 2, 0, fit.model.smooth(x))
    assert_allclose(fit.model.emission.variance.ravel(), about_fixed_mean, rtol=1e-4)
    assert (fit.n_parameters, fit.model.n_parameters) == (3, 7)
    assert (fit.aic, fit.bic) == (6 - 2 * fit.log_likelihood, 3 * np.log(200) - 2 * fit.log_likelihood)


def test_structural_zeros_and_missing_rows_are_not_counted():
    model = sj.HMM([[0.9, 0.1], [0, 1]], sj.Poisson([1, 9]), start=[1, 0])
    fit = sj.fit([0, 1, None, 2, 9, 8], model)
    assert (model.n_parameters, fit.n_parameters, fit.n_rows) == (3, 3, 5)


def test_a_prior_adds_to_the_counts():
    data = sj.Sequences("aaab", labels=[0, 0, 0, 1])
    priors = {"transitions": 1, "start": 0.5, "probabilities": sj.Prior([0.5, 0.5], weight=4)}
    model = sj.fit(data, sj.Categorical(), priors=priors).model
    assert_allclose(model.transitions.matrix, [[3 / 5, 2 / 5], [1 / 2, 1 / 2]])
    assert_allclose(model.start, [3 / 4, 1 / 4])
    assert_allclose(model.emission.probabilities, [[5 / 7, 2 / 7], [2 / 5, 3 / 5]])


def test_a_step_that_would_fall_is_shortened():
    class Overshooting(sj.Poisson):
        def update(self, statistics):
            return self.replace(rate=self.rate * (super().update(statistics).rate / self.rate) ** 7)

    x = sj.HMM(STICKY, sj.Poisson([3, 12])).sample(300, seed=0)[0]
    fit = sj.fit(x, sj.HMM(STICKY, Overshooting([2, 20])))
    assert np.diff(fit.history).min() > -1e-9
    assert fit.log_likelihood == pytest.approx(
        sj.fit(x, sj.HMM(STICKY, sj.Poisson([2, 20]))).log_likelihood, abs=0.01
    )
