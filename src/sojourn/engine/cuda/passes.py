"""A job on all the batches of a problem: exact in spite of underflow, and in the memory that there is.

A sequence that is longer than a batch is run forward through its batches, keeping only the vector at each
boundary. Then each batch, from the last, is run forward again and backward. So such a job takes half as long
again, and the card never holds more than one batch.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NoReturn, TypeVar

import torch

from sojourn.engine.cuda.batches import Batch, batches_for
from sojourn.engine.cuda.card import Card
from sojourn.engine.cuda.moves import MOST_STATES, Moves, first_semiring
from sojourn.engine.cuda.potentials import Potentials
from sojourn.engine.cuda.semirings import LOG
from sojourn.engine.cuda.sweep import Job, Sweep, UnderflowError
from sojourn.errors import ImpossibleSequenceError, SojournError
from sojourn.inference.problem import Problem
from sojourn.inference.sequential import NO_PATH, fail

Result = TypeVar("Result")

_LEAST_MEMORY = 1 << 20


def run_batches(
    problem: Problem, card: Card, job: Job, collect: Callable[[Sweep, Potentials], Result]
) -> list[Result]:
    """What `collect` takes from each batch. If the card's memory runs out, it all begins again with half."""
    if (size := problem.chain.size) > MOST_STATES:
        raise SojournError(
            f"this chain has {size:,} states, counting any ages of stays or pairs of states, but the 'cuda' "
            f"engine takes at most {MOST_STATES:,}; leave the engine out to use every core"
        )
    plans = problem.rows.plans
    while (smaller := plans.get(card, card)).memory > _LEAST_MEMORY or smaller is card:
        try:
            return _Pass(problem, smaller, job).run(collect)
        except torch.OutOfMemoryError:
            plans.pop(Batch, None)
            plans[card] = replace(card, memory=smaller.memory // 2)  # later steps of a fit begin from this
    raise SojournError(f"the card {card.device} has too little free memory for even a few rows")


class _Pass:
    def __init__(self, problem: Problem, card: Card, job: Job) -> None:
        self.problem, self.card, self.job = problem, card, job
        self.potentials = Potentials(problem, card)
        self._was_checked = self.potentials.are_given

    def run(self, collect: Callable[[Sweep, Potentials], Result]) -> list[Result]:
        job, results = self.job, []
        waiting: list[tuple[Batch, torch.Tensor | None]] = []  # for the backward pass, with their entries
        entry = None
        for batch in batches_for(self.problem, self.card):
            must_wait = job.backward and batch.goes_on
            sweep = self._sweep(batch, Job(job.maximises) if must_wait else job, entry, None)
            if must_wait:
                waiting.append((batch, entry))
            else:
                results.append(collect(sweep, self.potentials))
            entry = sweep.exits[-1].clone() if batch.goes_on else None
            while waiting and not must_wait:
                after, (earlier, its_entry) = sweep.smoothed_first[0].clone(), waiting.pop()
                del sweep  # before the next one's tables are made
                sweep = self._sweep(earlier, job, its_entry, after)
                results.append(collect(sweep, self.potentials))
            del sweep
        return results

    def _sweep(self, batch: Batch, job: Job, entry: torch.Tensor | None, after: torch.Tensor | None) -> Sweep:
        """The finished job on one batch: in logs, if scaled probabilities prove unsafe."""
        chain, log_densities = self.problem.chain, self.potentials.log_densities(batch)
        # On a card, the largest of two numbers ignores a NaN, so none may reach the kernels.
        if not self.potentials.are_given and not log_densities.max() < math.inf:
            self._fail(batch, ~(log_densities < math.inf).all(1), math.nan)
        by_row = self.potentials.log_weights(batch)

        def attempt(semiring: int) -> Sweep | None:
            try:
                moves = Moves(self.card, chain, semiring, by_row)
                return Sweep(batch, job, moves, log_densities, entry, after).run()
            except UnderflowError:
                return None

        sweep = attempt(first_semiring(chain, job.maximises)) or attempt(LOG.value)
        assert sweep is not None
        del sweep.log_densities
        if not sweep.is_possible:
            if (is_broken := sweep.log_normalizers.isnan()).any():
                self._fail(batch, is_broken, math.nan)
            if job.must_be_possible:
                self._fail(batch, sweep.log_normalizers.isneginf(), -math.inf)
            if not self._was_checked:
                self.problem.rows.check(self.problem.emission)
                self._was_checked = True
        return sweep

    def _fail(self, batch: Batch, is_at_fault: torch.Tensor, log_normalizer: float) -> NoReturn:
        row = batch.run.start + int(is_at_fault.byte().argmax())
        if self.potentials.are_given:
            raise ImpossibleSequenceError(NO_PATH, row)
        fail(self.problem, row, log_normalizer)
