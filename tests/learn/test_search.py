"""The default fit, with no starting values."""

import io
import sys

import numpy as np
import pytest
from checks import sticky, two_levels
from numpy.testing import assert_allclose, assert_array_equal

import sojourn as sj
from sojourn.common import progress

RNG = np.random.default_rng(0)
TRUTHS = {
    "levels": sj.HMM(sticky(RNG, 6), sj.Gaussian(mean=3 * np.arange(6), variance=np.ones(6))),
    "spreads": sj.HMM(sticky(RNG, 3, 0.97), sj.Gaussian(mean=np.zeros(3), variance=[1, 5, 30])),
    "correlations": sj.HMM(
        sticky(RNG, 2, 0.97),
        sj.Gaussian(np.zeros((2, 2)), covariance=[[[1, r], [r, 1]] for r in (-0.7, 0.7)]),
    ),
    "cycle": sj.HMM(np.roll(sticky(RNG, 3), 1, axis=1), sj.Categorical(0.7 * np.eye(3) + 0.1)),
    "symbols": sj.HMM(sticky(RNG, 3), sj.Categorical(RNG.dirichlet(np.ones(8), 3))),
    "counts": sj.HMM(sticky(RNG, 4), sj.Poisson([0.2, 3, 10, 200])),
}


@pytest.mark.parametrize("name", TRUTHS)
def test_the_default_is_as_good_as_starting_from_the_truth(name):
    truth = TRUTHS[name]
    x = truth.sample(1200, seed=1)[0]
    fit = sj.fit(x, type(truth.emission)(), states=truth.n_states)
    assert fit.log_likelihood > sj.fit(x, truth.with_start("stationary")).log_likelihood - 0.1
    assert fit.converged
    assert fit.log_likelihood == pytest.approx(fit.model.log_likelihood(x))
    assert np.diff(fit.model.emission.sort_key()).min() > 0
    assert_allclose(fit.shares, fit.model.smooth(x).mean(axis=0), atol=1e-6)


def test_the_default_is_free_of_units_dtype_and_threads():
    x = (two_levels() * 1000).round()
    plain = sj.fit(x, sj.Gaussian(), states=3)
    for same in (x.astype(np.int16), x.astype(np.float32)):
        assert_array_equal(sj.fit(same, sj.Gaussian(), 3, engine=sj.Threads(1)).history, plain.history)
    moved = sj.fit(x * 1e-9 + 1, sj.Gaussian(), states=3)
    assert moved.log_likelihood + len(x) * np.log(1e-9) == pytest.approx(plain.log_likelihood, abs=1e-3)


def test_a_state_on_repeated_values_loses():
    x = two_levels(400)
    x[::20] = 0
    fit = sj.fit(x, sj.Gaussian(), states=2)
    assert fit.model.emission.variance.min() > 0.5


def test_collapse_that_cannot_be_avoided_is_reported():
    with pytest.warns(sj.FitWarning, match="floor"):
        fit = sj.fit(np.ones(20), sj.Gaussian(), states=2)
    assert np.isfinite(fit.model.log_likelihood([1, 1, 2]))


def test_given_parameters_are_starting_values_and_keep_their_order():
    fit = sj.fit(two_levels(), sj.Gaussian(mean=[4, 1]), states=["high", "low"])
    assert_allclose(fit.model.emission.mean.ravel(), [4.9937, 0.1373], atol=1e-3)


def test_long_data_with_a_rare_state_and_a_rare_symbol():
    rng = np.random.default_rng(0)
    x = rng.normal(np.arange(200_000) // 100 % 2 * 4.0)
    x[123_400:123_500] += 40
    assert_allclose(sj.fit(x, sj.Gaussian(), states=3).model.emission.mean.ravel(), [0, 4, 40], atol=0.3)
    symbols = (x > 2).astype(int)
    symbols[77_777] = 2
    assert np.isfinite(sj.fit(symbols, sj.Categorical(), states=2).log_likelihood)


def test_the_summary_has_durations_and_shares():
    summary = sj.fit(two_levels(), sj.Gaussian(), states=["low", "high"], start="free").summary()
    assert "200 rows, 7 parameters, converged" in summary
    lines = {line[:24].strip(): line[24:].split() for line in summary.splitlines()[4:]}
    assert lines["state"] == ["low", "high"]
    assert_allclose(
        np.array([lines["expected duration (rows)"], lines["share of time"]], float),
        [[25, 33.3], [0.5, 0.5]],
        rtol=0.01,
    )


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_only_in_a_terminal(monkeypatch, is_terminal):
    screen = io.StringIO()
    screen.isatty = lambda: is_terminal
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(progress, "_PATIENCE", -1)
    sj.fit(two_levels(), sj.Gaussian(), states=2, restarts=1)
    assert ("fitting" in screen.getvalue()) == is_terminal


@pytest.mark.parametrize("fill", [1e12, 1e20, 1e37])
@pytest.mark.parametrize(("structure", "width"), [("full", 1), ("full", 2), ("diag", 2)])
def test_a_fill_value_does_not_spoil_the_other_states(fill, structure, width):
    truth = sj.HMM([[0.9, 0.1], [0.1, 0.9]], sj.Gaussian(np.outer([0, 3], [1] * width), np.ones((2, width))))
    x = truth.sample(600, seed=0)[0].reshape(600, -1)
    x[7, 0] = fill
    with pytest.warns(sj.FitWarning, match="floor"):
        emission = sj.fit(x, sj.Gaussian(structure=structure), states=3, restarts=6).model.emission
    assert_allclose(emission.mean[:, 0], [0, 3, fill], atol=0.2)
    assert_allclose(emission.variance[:2], 1, atol=0.3)


@pytest.mark.parametrize("fill", [1e12, 1e20])
def test_a_fill_value_does_not_spoil_a_regression(fill):
    y = sj.HMM([[0.9, 0.1], [0.1, 0.9]], sj.Gaussian([5, 8], [1, 1])).sample(600, seed=0)[0]
    y[7] = fill
    data, family = {"y": y, "c": np.sin(np.arange(600))}, sj.Regression("y", covariates=["c"])
    with pytest.warns(sj.FitWarning, match="floor"):
        emission = sj.fit(data, family, states=3, restarts=6).model.emission
    assert_allclose(emission.intercept[:2, 0], [5, 8], atol=0.2)
    assert_allclose(emission.variance[:2], 1, atol=0.3)


def test_a_value_too_large_to_square_is_named():
    with pytest.raises(sj.DataError, match=r"row 2: .*1e\+200.*too large"):
        sj.fit([0.1, 0.5, 1e200, 0.3], sj.Gaussian(), states=2)


def test_whole_numbers_past_the_floats_stay_apart():
    symbols = np.array([2**53, 2**53 + 1] * 5)
    probabilities = sj.fit(symbols, sj.Categorical(), states=1).model.emission.probabilities
    assert_allclose(probabilities, 0.5)


@pytest.mark.parametrize("seed", range(3))
def test_states_that_alternate_are_found_though_others_last(seed):
    """Symbols take turns between two sets, like vowels and consonants, under a slow change of topic."""
    rng = np.random.default_rng(0)
    turns = np.cumsum(rng.random(4000) < 0.85) % 2
    topics = np.arange(4000) // 200 % 2
    x = 8 * turns + np.where(rng.random(4000) < 0.3, 4 * topics, 4 * rng.integers(2, size=4000))
    x += rng.integers(4, size=4000)
    states = sj.fit(x, sj.Categorical(), 2, seed=seed).model.decode(x).states
    assert (states == turns).mean() > 0.99


@pytest.mark.parametrize("seed", range(2))
def test_many_states_are_all_found_from_few_restarts(seed):
    rng = np.random.default_rng(0)
    truth = sj.HMM(sticky(rng, 14), sj.Gaussian(rng.normal(0, 2, (14, 3)), np.ones((14, 3))))
    x = truth.sample(4000, seed=0)[0]
    fit = sj.fit(x, sj.Gaussian(structure="diag"), 14, start="free", restarts=2, seed=seed)
    assert fit.log_likelihood > sj.fit(x, truth).log_likelihood - 1


@pytest.mark.filterwarnings("ignore::sojourn.errors.FitWarning")
@pytest.mark.parametrize(
    ("emission", "options"),
    [
        (sj.Gaussian(), {}),
        (sj.StudentT(), {"start": "free"}),
        (sj.Gaussian(structure="tied"), {}),
        (sj.Gaussian(), {"transitions": sj.Durations("poisson")}),
        (sj.HMM(np.full((4, 4), 0.25), sj.Gaussian([0, 0.1, 0.2, 0.3], 9)), {}),
    ],
)
def test_a_warm_model_is_one_of_the_starts(emission, options):
    x = np.random.default_rng(0).normal(np.tile(np.repeat([0, 6, 3, 9], 12), 6))
    earlier = sj.fit(x, emission, 4, max_iter=30, **options)
    warm = sj.fit(x, emission, 4, max_iter=4, warm=earlier.model, **options)
    assert any(history[0] == pytest.approx(earlier.log_likelihood, abs=2) for history in warm.restarts)
    assert warm.log_likelihood > earlier.log_likelihood - 0.01


def test_a_warm_model_of_other_symbols_is_passed_over():
    earlier = sj.fit("aabbab" * 5, sj.Categorical(), 2).model
    cold, warm = (sj.fit("aaccac" * 5, sj.Categorical(), 2, warm=own) for own in (None, earlier))
    assert [each.tolist() for each in cold.restarts] == [each.tolist() for each in warm.restarts]
