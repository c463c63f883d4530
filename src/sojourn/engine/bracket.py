"""Sparing log space where states underflow for good, as the early ones of a left-to-right chain do.

The job runs with such states dropped, and the likelihood once more with them held far too high. If the two
likelihoods agree, nothing that was dropped came back. If not, the job runs again without either.
"""

import numpy as np

from sojourn.engine.plan import FEWEST_LANES_USED, plan_for
from sojourn.engine.problem import Problem
from sojourn.engine.sweep import Job, Sweep
from sojourn.engine.threads import Threads
from sojourn.kernels.primitives.rings import DROP, FLOOR, RAISE, SAFE

_AGREEMENT = 1e-6


def sweep(problem: Problem, job: Job, engine: Threads) -> Sweep:
    """The job, run exactly."""
    return (_may_drop(problem, job) and _dropping(problem, job, engine)) or Sweep(problem, job, engine).run()


def _may_drop(problem: Problem, job: Job) -> bool:
    """A state that is gone by the end may have mattered to an earlier row's filter, so filters keep all."""
    chain = problem.chain
    if job.best or (job.keep and not job.goes_back) or chain.weakest > FLOOR:
        return False
    # The count of a tiny move is made of just the terms that would be dropped.
    counts_tiny_moves = job.adds and not chain.varies and chain.least_log_probability < np.log(SAFE)
    return not ((counts_tiny_moves or len(plan_for(problem).cuts)) and chain.is_irreducible)


def _dropping(problem: Problem, job: Job, engine: Threads) -> Sweep | None:
    lower, upper = Sweep(problem, job, engine, DROP), Sweep(problem, Job(), engine, RAISE)
    if len(lower.plan.cuts) and len(lower.plan.waves[0]) < FEWEST_LANES_USED:  # each would use one core
        engine.map(Sweep.run, [lower, upper])
    elif lower.run().was_rescued:
        upper.run()
    if not lower.was_rescued:
        return lower
    return lower if lower.is_possible and np.abs(upper.evidence - lower.evidence).max() < _AGREEMENT else None
