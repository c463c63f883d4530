"""Sparing log space where states underflow for good, as the early ones of a left-to-right chain do.

The job runs with such states dropped, and the likelihood once more with them held far too high. If the two
likelihoods agree, nothing that was dropped came back. If not, the job runs again without either.
"""

import numpy as np

from sojourn.engine.base import Engine
from sojourn.engine.cpu.chunking import FEWEST_LANES_USED, plan_for
from sojourn.engine.cpu.speculate import Job, Sweep
from sojourn.inference.problem import Problem
from sojourn.kernels.simd.semirings import FLOOR, LOWER_BOUND, SAFE, UPPER_BOUND

_AGREEMENT = 1e-6


def run_exactly(problem: Problem, job: Job, engine: Engine) -> Sweep:
    """The job, run exactly."""
    return (_may_drop(problem, job) and _dropping(problem, job, engine)) or Sweep(problem, job, engine).run()


def _may_drop(problem: Problem, job: Job) -> bool:
    """A state that is gone by the end may have mattered to an earlier row's filter, so filters keep all."""
    chain = problem.chain
    if job.maximises or (job.keep and not job.backward) or chain.min_transition > FLOOR:
        return False
    # The count of a tiny move is made of just the terms that would be dropped.
    counts_tiny_moves = job.reduces and not chain.varies and chain.least_log_probability < np.log(SAFE)
    return not ((counts_tiny_moves or len(plan_for(problem).cuts)) and chain.is_irreducible)


def _dropping(problem: Problem, job: Job, engine: Engine) -> Sweep | None:
    lower, upper = Sweep(problem, job, engine, LOWER_BOUND), Sweep(problem, Job(), engine, UPPER_BOUND)
    if len(lower.plan.cuts) and len(lower.plan.waves[0]) < FEWEST_LANES_USED:  # each would use one core
        engine.map(Sweep.run, [lower, upper])
    elif lower.run().was_bounded:
        upper.run()
    if not lower.was_bounded:
        return lower
    return (
        lower
        if lower.is_possible and np.abs(upper.log_likelihoods - lower.log_likelihoods).max() < _AGREEMENT
        else None
    )
