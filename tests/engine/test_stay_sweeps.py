"""Whole jobs on chains of ages, across cuts and where the bounds on underflow fail."""

from dataclasses import fields, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sojourn as sj
from sojourn.engine.cpu.stay_block import StayBlock
from sojourn.engine.cpu.sweep import Job
from sojourn.engine.cpu.underflow import run_exactly

TIMED = sj.Durations(None, (1 - np.eye(3)) / 2, duration=[4, 9, 15], regularity=[0.7, 3, 9], longest=40)
ONE_WAY = sj.Durations(
    None, [[0, 1, 0], [0, 0, 1], [0, 1, 0]], duration=[30, 9, 5], regularity=[2, 3, 4], longest=20
)


def compare(model, x):
    """Check the jobs against those on a general chain. Return the kind of block that served."""
    problem, engine = model.problem(model.prepare(sj.Sequences.of(x))), sj.Threads(2)
    parts = (getattr(problem.chain, field.name) for field in fields(sj.Chain) if field.init)
    general = replace(problem, chain=sj.Chain(*parts))
    (score, found), (right_score, right) = engine.expectations(problem), engine.expectations(general)
    assert_allclose([score, engine.log_likelihood(problem)], right_score, rtol=1e-12)
    for name in "start_counts", "transition_counts", "end_counts":
        assert_allclose(getattr(found, name), getattr(right, name), rtol=1e-9, atol=1e-11)
    smoothed = engine.smoothed(problem)
    assert_allclose(smoothed, engine.smoothed(general), atol=1e-10)
    assert np.array_equal(smoothed, sj.Threads(1).smoothed(problem))
    return run_exactly(problem, Job(), engine).kind


@pytest.mark.parametrize("gap", [0.0, 0.3, 3, 40])
@pytest.mark.parametrize("transitions", [TIMED, ONE_WAY], ids=["irreducible", "reducible"])
def test_long_sequences_need_no_logs(transitions, gap):
    model = sj.HMM(transitions, sj.Gaussian(gap * np.arange(3), np.ones(3)))
    assert compare(model, [model.sample(n, seed=n)[0] for n in (6000, 3, 700)]) is StayBlock


def test_a_stay_that_was_dropped_may_come_back():
    """Every stay lasts 5 rows, so the best path goes through a row that all but rules its state out."""
    transitions = sj.Durations(dwell=np.eye(5)[[4, 4]])
    model = sj.HMM(transitions, sj.Gaussian([0, 30], [1, 1]))
    x = np.tile(np.repeat([0.0, 30.0], 5), 10)
    x[0] = 30
    assert compare(model, x) is not StayBlock
