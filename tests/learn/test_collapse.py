"""Exact levels are kept, and states on scattered repeats are not."""

import warnings
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sojourn as sj

LEVEL, COLLAPSE, REPEATS, CONSTANT = "exact level", "has collapsed", "repeats far more", "is constant"


def fitted(x, family, states=None, **options):
    """The fit, and the text of its warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", sj.FitWarning)
        fit = sj.fit(x, family, states, **options)
    return fit, "\n".join(str(each.message) for each in caught)


def regimes(n_rows, n_states, dwell, rng):
    return np.cumsum((rng.random(n_rows) < 1 / dwell) * rng.integers(1, n_states, n_rows)) % n_states


def power(n_rows=600, dwell=20, seed=0):
    """Off, standby and on."""
    rng = np.random.default_rng(seed)
    states = regimes(n_rows, 3, dwell, rng)
    return np.choose(states, [0, 5, rng.normal(1500, 40, n_rows)]), states


def returns(seed, zeros=0.3, n_rows=1000):
    rng = np.random.default_rng(seed)
    states = regimes(n_rows, 2, 60, rng)
    is_traded = rng.random(n_rows) > np.broadcast_to(zeros, 2)[states]
    return rng.normal(0, np.array([0.005, 0.02])[states]) * is_traded, states


def agreement(fit, x, states):
    same = np.mean(fit.model.decode(x).states == states)
    return max(same, 1 - same)


def assert_levels(x, states, family, **options):
    fit, said = fitted(x, family, states.max() + 1, **options)
    ranks = fit.model.emission.sort_key().argsort().argsort()
    assert_array_equal(ranks[fit.model.decode(x).states], states)
    assert LEVEL in said
    assert "fewer states" not in said


def test_a_thermostat_has_its_two_setpoints():
    x = np.loadtxt(Path(__file__).parents[1] / "cases/files/thermostat.csv", skiprows=1)
    fit, said = fitted(x, sj.Gaussian(), 2)
    assert_allclose(fit.model.emission.mean.ravel(), [18, 21])
    assert "is 18 in 50% of rows" in said
    assert "depend on the floor" in said


@pytest.mark.parametrize("start", [None, "stationary"])
@pytest.mark.parametrize(
    ("n_rows", "dwell", "seed"), [(200, 20, 3), (200, 20, 10), (600, 5, 0), (30_000, 300, 0)]
)
def test_off_and_standby_are_two_states(n_rows, dwell, seed, start):
    assert_levels(*power(n_rows, dwell, seed), sj.Gaussian(), start=start)


@pytest.mark.parametrize(
    ("family", "recast"),
    [
        (sj.Gaussian(), lambda x: x * 1e-9 + 1),
        (sj.Gaussian(), lambda x: np.round(x / 5)),
        (sj.Gaussian(structure="spherical"), lambda x: np.c_[x, np.roll(x, 1) * (x > 5)]),
        (sj.Gaussian(structure="diag"), lambda x: np.c_[x, np.sin(np.arange(600) ** 2)]),
        (sj.Gaussian(), lambda x: np.c_[x, np.sin(np.arange(600) ** 2)]),
        (sj.StudentT(), lambda x: x),
        (sj.Gamma(), lambda x: x + 1),
        (sj.LogNormal(), lambda x: x + 1),
        (sj.VonMises(), lambda x: x / 1000),
        (sj.Regression("y", ["c"]), lambda x: {"y": x, "c": np.sin(np.arange(600))}),
        (sj.Independent(y=sj.Gaussian(), n=sj.Poisson()), lambda x: {"y": x, "n": np.arange(600) % 3}),
        (sj.ZeroInflated(sj.Gaussian()), lambda x: x + 1),
    ],
)
def test_levels_in_every_family(family, recast):
    x, states = power()
    assert_levels(recast(x), states, family, restarts=8)


def test_near_levels_are_told_apart_beside_a_far_one():
    states = power()[1]
    assert_levels(np.choose(states, [0.0, 5, 1500]), states, sj.Gaussian())


def test_a_level_in_a_mixture():
    x, states = power()
    x = np.where(states == 2, x, 0)
    fit, said = fitted(x, sj.Mixture(sj.Gaussian()), 2, restarts=8)
    assert agreement(fit, x, states == 2) > 0.99
    assert LEVEL in said


@pytest.mark.parametrize(
    "transitions", [sj.Durations(), sj.SecondOrder(), sj.Logistic("c"), sj.Sparse(np.full((3, 3), 1 / 3))]
)
def test_levels_under_any_transitions(transitions):
    x, states = power()
    data = {"y": x, "c": np.sin(np.arange(600))} if isinstance(transitions, sj.Logistic) else x
    assert_levels(data, states, sj.Gaussian(), transitions=transitions, restarts=6)


def test_levels_in_parts():
    fit, said = fitted([sj.Sequences(part) for part in np.split(power()[0], 3)], sj.Gaussian(), 3, restarts=6)
    assert_allclose(fit.model.emission.mean[:2, 0], [0, 5], atol=1e-9)
    assert LEVEL in said


@pytest.mark.parametrize("structure", ["full", "tied"])
def test_as_many_values_as_states_need_not_last(structure):
    states = np.random.default_rng(0).integers(2, size=100)
    assert_levels(18 + 3.0 * states, states, sj.Gaussian(structure=structure))


def test_labels_make_a_level_of_scattered_repeats():
    x = returns(0)[0]
    said = fitted(sj.Sequences(x, labels=np.where(x == 0, "shut", "open")), sj.Gaussian())[1]
    assert LEVEL in said
    assert COLLAPSE not in said


@pytest.mark.parametrize("states", [2, 3])
@pytest.mark.parametrize("family", [sj.Gaussian(), sj.StudentT()])
def test_scattered_zeros_are_named_with_their_cure(family, states):
    x = returns(1)[0]
    said = fitted(x, family, states, restarts=6)[1]
    assert f"is 0 in {100 * np.mean(x == 0):.3g}% of rows" in said
    assert "ZeroInflated" in said
    assert LEVEL not in said


@pytest.mark.parametrize("family", [sj.Gaussian(), sj.StudentT()])
def test_the_cure_finds_the_regimes(family):
    x, states = returns(1)
    fit, said = fitted(x, sj.ZeroInflated(family), 2, restarts=6)
    assert agreement(fit, x, states) > 0.95
    assert not said


def test_regimes_win_over_a_state_of_zeros():
    x, states = returns(2, n_rows=2000)
    fit, said = fitted(x, sj.Gaussian(), 2)
    assert agreement(fit, x, states) > 0.8
    assert REPEATS in said


def test_zeros_scattered_over_one_regime_are_no_level():
    assert LEVEL not in fitted(returns(0, zeros=[0.8, 0])[0], sj.Gaussian(), 3, restarts=6)[1]


def test_a_component_on_scattered_zeros_is_no_level_though_its_state_lasts():
    family = sj.Gaussian([0, 0, 0, 0], [1e-8, 0.005**2, 1e-8, 0.02**2])
    said = fitted(
        returns(0)[0], sj.HMM([[0.98, 0.02], [0.02, 0.98]], sj.Mixture(family, 2, np.full((2, 2), 0.5)))
    )[1]
    assert COLLAPSE in said
    assert LEVEL not in said


@pytest.mark.parametrize("sd", [0.3, 0.5, 1])
def test_rounding_makes_no_levels(sd):
    rng = np.random.default_rng(0)
    states = regimes(1000, 2, 50, rng)
    x = np.round(rng.normal(5 * states, sd))
    fit, said = fitted(x, sj.Gaussian(), 2)
    assert agreement(fit, x, states) > 0.99
    assert not said


@pytest.mark.parametrize("other", [np.ones_like, lambda x: 2 * x + 1])
def test_a_redundant_column_favours_no_run(other):
    rng = np.random.default_rng(0)
    states = rng.integers(2, size=300)
    x = rng.normal(10 * states)
    data = np.c_[x, other(x)]
    fit, said = fitted(data, sj.Gaussian(), 2)
    assert agreement(fit, data, states) == 1
    assert CONSTANT in said
    assert COLLAPSE not in said


def test_a_fixed_spread_is_not_at_the_floor():
    said = fitted(np.repeat([18.0, 21.0], 50), sj.Gaussian([18, 21], [1e-9, 1e-9]), 2, fixed=["variance"])[1]
    assert not said


def test_a_checkpoint_that_counts_floored_spreads_resumes(tmp_path):
    x, path = power()[0], tmp_path / "fit.json"
    first = fitted(x, sj.Gaussian(), 3, checkpoint=sj.Checkpoint(path))
    saved = sj.Checkpoint(path).read()
    for run in saved["finalists"]:
        for numbers, _, _ in run["points"]:
            numbers["emission."]["floored"] = {"dtype": "int64", "shape": None, "order": "C", "cells": [2]}
    sj.Checkpoint(path).write(saved)
    again = fitted(x, sj.Gaussian(), 3, checkpoint=sj.Checkpoint(path))
    assert (again[0].log_likelihood, again[1]) == (first[0].log_likelihood, first[1])
