"""Why scaled probabilities are exact, and how to spare log space when states underflow for good.

The argument. No weight is above 1: each row's densities are divided by their largest, and the vector of
states by its total, or by a power of two near that. `Scaled` raises each positive density, transition and
start to at least FLOOR = 1e-100.

1. A step multiplies a prediction, a density and a transition. None of the three is below 1e-100, so the
   product cannot underflow, and a zero is always a true zero.
2. Raising a factor adds at most FLOOR times a normalised mass to a prediction. So a prediction of at least
   SAFE = 1e-80 has a relative error of about FLOOR / SAFE = 1e-20 for each state, far below rounding.
3. The forward kernel looks for a positive prediction below SAFE. If there is none, then by 1 and 2 every
   prediction, and so the likelihood, is exact. Most rows need no look, since each prediction is at least the
   row's total times the least transition.
4. If there is one, the kernel fails, and the block runs again in `Log`, which is exact over any range.

The bounds. In a chain with zeros, such as a left-to-right one, states often fall below SAFE and never come
back, and step 4 would cost several times the job. The likelihood only rises with each prediction. So:

- LOWER_BOUND sets such a prediction to 0, and the job runs with it.
- UPPER_BOUND raises every positive prediction below 1e-60 to that, and only the likelihood runs with it.

The truth lies between the two. The second adds at least 1e20 times what the first takes away; so if they
agree to 1e-6, what was dropped was worth 1e-26 of the likelihood, and the first is exact. If they do not
agree, a dropped state came back, and the job runs again under step 4. Where no sequence is cut, each block
does all this by itself.

In a chain that counts the ages of stays, old ages underflow in every row. Such a chain tries the bounds
first, in a `StayBlock`.
"""

import numpy as np

from sojourn.engine.base import Engine
from sojourn.engine.cpu.block import bounds_agree
from sojourn.engine.cpu.chunking import FEWEST_LANES_USED, plan_for
from sojourn.engine.cpu.stay_block import StayBlock
from sojourn.engine.cpu.sweep import Job, Sweep
from sojourn.inference.problem import Problem
from sojourn.kernels.simd.semirings import FLOOR, LOWER_BOUND, SAFE, UPPER_BOUND


def run_exactly(problem: Problem, job: Job, engine: Engine) -> Sweep:
    """The finished job: between the bounds if they may serve and do, and otherwise with logs where needed."""
    # A `StayBlock` has no filters or log-normalisers to give.
    is_plain_sum = not job.maximises and job.keep == (("filtered", "predicted") if job.backward else ())
    by_stays = is_plain_sum and StayBlock.suits(problem.chain)
    if (by_stays or _may_bound(problem, job)) and (
        bounded := _between_bounds(problem, job, engine, by_stays)
    ):
        return bounded
    return Sweep(problem, job, engine).run()


def _may_bound(problem: Problem, job: Job) -> bool:
    chain = problem.chain
    # A state that is gone by the end may have mattered to an earlier row's filter.
    is_filter = bool(job.keep) and not job.backward
    if job.maximises or is_filter or chain.min_transition > FLOOR:
        return False
    # The count of a tiny move is made of just the terms that would be dropped. And where dropped states
    # come back, guesses across cuts would not agree.
    counts_tiny_moves = job.reduces and not chain.varies and chain.least_log_probability < np.log(SAFE)
    return not ((counts_tiny_moves or len(plan_for(problem).cuts)) and chain.is_irreducible)


def _between_bounds(problem: Problem, job: Job, engine: Engine, by_stays: bool) -> Sweep | None:
    """The job under the lower bound, or None if that is not exact."""
    lower = Sweep(problem, job, engine, LOWER_BOUND, by_stays)
    upper = Sweep(problem, Job(), engine, UPPER_BOUND, by_stays)
    is_in_order = len(lower.plan.cuts) and not problem.chain.is_irreducible
    if is_in_order and len(lower.plan.waves[0]) < FEWEST_LANES_USED:  # each would use one core
        engine.map(Sweep.run, [lower, upper])
    elif lower.run().was_bounded:
        upper.run()
    is_exact = not lower.was_bounded or bounds_agree(lower.log_likelihoods, upper.log_likelihoods)
    return lower if is_exact else None
