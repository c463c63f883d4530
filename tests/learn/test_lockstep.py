"""Runs that advance together as a stack, against the same runs alone."""

import numpy as np
import pytest
from checks import sticky
from numpy.testing import assert_allclose, assert_array_equal

import sojourn as sj
from sojourn.learn import race
from sojourn.learn.em import EMRun
from sojourn.learn.init.initial_models import Initialiser
from sojourn.learn.lockstep import Lockstep, suits_lockstep
from sojourn.learn.run import RunOptions
from sojourn.learn.stack import Stack, can_stack
from sojourn.learn.template import read_settings
from sojourn.learn.training_set import TrainingSet

RNG = np.random.default_rng(0)
STATES = np.repeat(RNG.integers(3, size=15), 10)
REALS = RNG.normal(STATES[:, None] * [2, -1], 1)
REALS[[5, 70], 0] = REALS[90] = np.nan
COUNTS, SIZES = RNG.poisson(1 + 4 * STATES), RNG.gamma(2, 1 + STATES) * (RNG.random(150) > 0.1)
LENGTHS, LABELS = [1, 60, 89], np.where(RNG.random(150) < 0.1, STATES, -1)
DRIVEN = sj.Sequences({"n": COUNTS, "z": SIZES}, LENGTHS)
CASES = {
    "diagonal": (REALS, sj.Gaussian(structure="diag"), {}),
    "full": (REALS, sj.Gaussian(), {}),
    "spherical": (REALS, sj.Gaussian(structure="spherical"), {}),
    "tied": (REALS, sj.Gaussian(structure="tied"), {}),
    "tied mixture": (REALS, sj.Mixture(sj.Gaussian(structure="tied"), 2), {}),
    "tied lags": (
        REALS[:, 1],
        sj.Regression(lags=1, structure="tied"),
        {"priors": {"variance": sj.Prior(1, 5)}},
    ),
    "stationary": (REALS, sj.Gaussian(), {"start": "stationary"}),
    "uniform": (COUNTS, sj.Poisson(), {"start": "uniform"}),
    "sequences": (sj.Sequences(COUNTS, LENGTHS), sj.Categorical(smoothing=0.5), {}),
    "labels": (sj.Sequences(COUNTS, LENGTHS, LABELS), sj.NegativeBinomial(), {}),
    "driven": (DRIVEN, sj.Poisson(), {"transitions": sj.Logistic("z + lag(z)")}),
    "driven, uniform": (DRIVEN, sj.Poisson(), {"transitions": sj.Logistic("z"), "start": "uniform"}),
    "driven, forbidden": (
        DRIVEN,
        sj.Poisson(),
        {"transitions": sj.Logistic("z", allowed=1 - np.eye(3, k=1))},
    ),
    "driven, labels": (
        sj.Sequences({"n": COUNTS, "z": SIZES}, LENGTHS, LABELS),
        sj.Poisson(),
        {"transitions": sj.Logistic("z")},
    ),
    "start by z": (DRIVEN, sj.Poisson(), {"start": sj.Linear("z")}),
    "weights": (sj.Sequences(COUNTS, LENGTHS, weights=[2, 0.5, 3]), sj.Poisson(), {}),
    "all at once": (
        sj.Sequences({"y": REALS[:, 1], "z": SIZES}, LENGTHS, LABELS, weights=[2, 0, 3]),
        sj.MeanAdjusted(2, switching="variance"),
        {"transitions": sj.Logistic("z"), "start": sj.Linear("z")},
    ),
    "memory": (REALS[:, 1], sj.MeanAdjusted(2), {"start": "stationary"}),
    "memory, switching": (REALS[:, 1], sj.MeanAdjusted(1, switching="coefficients"), {}),
    "ends": (sj.Sequences(COUNTS, LENGTHS), sj.Poisson(), {"transitions": sj.Dense(end=True)}),
    "left to right": (sj.Sequences(REALS, [70, 80]), sj.StudentT(), {"transitions": sj.LeftToRight()}),
    "mixture": (REALS[:, 1], sj.Mixture(sj.Gaussian(), 2), {}),
    "lags": (REALS[:, 1], sj.Regression(lags=1), {}),
    "parts": ({"a": SIZES, "b": COUNTS}, sj.Independent(a=sj.ZeroInflated(sj.Gamma()), b=sj.Poisson()), {}),
    "fixed": (COUNTS, sj.Poisson([1, 5, 9]), {"fixed": ["rate"]}),
    "priors": (COUNTS, sj.Poisson(), {"priors": {"rate": sj.Prior([1, 4, 9], 3), "transitions": np.eye(3)}}),
}


def begin(x, emission, transitions=None, start=None, fixed=(), priors=None, tol=0.0):
    """Eleven runs in lockstep, which is more than fill one vector; and the same runs alone."""
    x, rng = sj.Sequences.of(x), np.random.default_rng(1)
    template = sj.HMM(transitions or sj.Dense(), emission, start, range(3)).bind(x)
    rows = template.prepare(x)
    data = TrainingSet.of_rows(rows, template)
    initialiser = Initialiser(template, data, read_settings(template, fixed, priors or {}), rng)
    options = RunOptions(initialiser.settings, sj.Threads(1), tol)
    assert suits_lockstep(initialiser.skeleton, rows)
    lockstep = Lockstep(initialiser.skeleton, rows, options)
    firsts = lockstep.score(initialiser.stack(list(initialiser.guesses(range(11), rng)), rng))
    together = [EMRun(first, data, options) for first in firsts]
    return lockstep, together, [EMRun(first.model, data, options) for first in firsts]


@pytest.mark.parametrize("tol", [0.0, 1e-9])
@pytest.mark.parametrize("name", CASES)
def test_runs_take_the_same_steps_together_as_alone(name, tol):
    x, emission, options = CASES[name]
    lockstep, together, alone = begin(x, emission, tol=tol, **options)
    lockstep.advance(together, 4)
    assert sum(run.n_iterations == 4 or run.converged for run in together) >= 9
    for run, expected in zip(together, alone, strict=True):
        assert_allclose(run.history, expected.advance(run.n_iterations).history, rtol=1e-8)
        assert_allclose(run.current.objective, expected.current.objective, rtol=1e-8)
        assert_allclose(
            run.expectations.transition_counts, expected.expectations.transition_counts, atol=1e-5
        )
        assert run.model.log_likelihood(x) == pytest.approx(run.history[-1], rel=1e-12)


def test_a_stack_whose_states_underflow_runs_in_logs():
    x = np.repeat([0.0, 60, 120, 0], 20) + RNG.normal(size=80)
    lockstep, together, alone = begin(x, sj.Gaussian([0, 60, 120], [1, 1, 1]), sj.LeftToRight())
    lockstep.advance(together, 1)
    assert_allclose(together[0].history, alone[0].advance(1).history, rtol=1e-11)


def test_an_impossible_model_leaves_the_others_alone():
    models = [sj.HMM(sticky(RNG, 2), sj.Categorical([[p, 1 - p], [p / 2, 1 - p / 2]])) for p in (0.5, 0, 0.9)]
    stack = Stack.of_members([(Stack.of_copies(model, 1), 0) for model in models])
    x = np.array([1, 1, 0, 1])
    lockstep = Lockstep(
        models[0], models[0].prepare(sj.Sequences(x)), RunOptions(sj.FitSettings(), sj.Threads())
    )
    assert_allclose(
        [first.objective for first in lockstep.score(stack)], [m.log_likelihood(x) for m in models]
    )
    assert_array_equal(stack.member(2).to_vector(), models[2].to_vector())


def test_states_that_share_a_parameter_are_not_stacked():
    class Own(sj.Poisson):
        pass

    matrix, means = sticky(RNG, 2), [[0, 0], [1, 1]]
    assert can_stack(sj.HMM(matrix, sj.Gaussian(means, covariance=[np.eye(2)] * 2)))
    assert can_stack(sj.HMM(matrix, sj.Gaussian(means, covariance=np.eye(2), structure="tied")))
    assert not can_stack(sj.HMM(matrix, sj.StudentT([0, 1], [1, 1], df=4)))
    assert not can_stack(sj.HMM(matrix, Own([1, 2])))


def test_the_search_finds_the_same_optimum_without_lockstep(monkeypatch):
    together = sj.fit(COUNTS, sj.Poisson(), 3, start="free")
    monkeypatch.setattr(race, "suits_lockstep", lambda *_: False)
    assert sj.fit(COUNTS, sj.Poisson(), 3, start="free").log_likelihood == pytest.approx(
        together.log_likelihood
    )


def test_a_stack_on_several_threads_gives_the_same_bits():
    x = RNG.normal(np.repeat(RNG.integers(3, size=200), 20) * 2.0)
    one, three = (sj.fit(x, sj.Gaussian(), 3, engine=sj.Threads(count)) for count in (1, 3))
    assert list(map(list, one.restarts)) == list(map(list, three.restarts))
