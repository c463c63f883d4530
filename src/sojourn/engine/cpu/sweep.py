"""A job on all the chunks of a problem, in lanes and threads. `engine/speculate.py` carries it across cuts.

A block runs forward and backward at once, while its tables are in the cache. Where a pass must go in order,
other threads prepare the densities ahead of it. Only the vectors at the cuts are kept, and statistics are
added in the plan's order, so the number of threads never changes a result.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, Self

import numpy as np

from sojourn.common.arrays import Array
from sojourn.engine.base import Engine, add
from sojourn.engine.cpu.block import Block
from sojourn.engine.cpu.chunking import MOST_TASKS, Plan, plan_for
from sojourn.engine.cpu.in_order import Turn, map_after, map_in_order
from sojourn.engine.cpu.pool import unless_stopped
from sojourn.engine.cpu.stay_block import StayBlock
from sojourn.engine.speculate import BACKWARD, FORWARD, Speculation
from sojourn.inference.problem import Problem
from sojourn.kernels.simd.semirings import LOWER_BOUND, USE_LOGS, UnderflowPolicy


@dataclass(frozen=True)
class Job:
    """What to run on each block, and what to take from it.

    Attributes:
        collect: Writes the block's rows of an output, perhaps more than once; or gives its statistics.
        keep: The tables of the forward pass that are needed afterwards.
        maximises: Whether the semiring is max-plus.
        backward: Whether a backward pass, or a traceback, follows the forward pass.
        reduces: Whether `collect` gives statistics, which are added over the blocks.
    """

    collect: Callable[[Block], Any] = lambda block: None
    keep: tuple[str, ...] = ()
    maximises: bool = False
    backward: bool = False
    reduces: bool = False

    def forward_half(self) -> "Job":
        """What can be done with true entries alone: all of the job, or else only finding the exits."""
        return Job(maximises=self.maximises) if self.backward else self


class Sweep(Speculation):
    """One job over all the chunks of a problem.

    Attributes:
        log_likelihoods: (chunks,).
        was_bounded: Whether a bound was used that has yet to be checked.
        total: The sum of the job's statistics.
    """

    plan: Plan

    def __init__(
        self,
        problem: Problem,
        job: Job,
        engine: Engine,
        underflow: UnderflowPolicy = USE_LOGS,
        by_stays: bool = False,
    ) -> None:
        self.problem, self.job, self.engine, self.underflow = problem, job, engine, underflow
        self.plan, self.kind = plan_for(problem, by_stays), StayBlock if by_stays else Block
        self.maximises, self.goes_backward = job.maximises, job.backward
        n_chunks = len(self.plan.begins)
        vectors = np.zeros((4, n_chunks, problem.chain.size))
        self.entries, self.exits = vectors[0], vectors[1]
        self.smoothed_first, self.smoothed_after = vectors[2], vectors[3]
        self.entries[:] = problem.chain.log_start
        self.log_likelihoods = np.zeros(n_chunks)
        self.was_bounded = False
        # Without cuts, each block can check its own bound while it still has its densities and moves.
        self._checks_bound = underflow == LOWER_BOUND and not len(self.plan.cuts)
        self.total: Any = None

    @property
    def is_possible(self) -> bool:
        return math.isfinite(np.add.reduce(self.log_likelihoods))

    def run(self) -> Self:
        """Fill `log_likelihoods`; and if those are finite, the job's output or its `total`."""
        if not len(self.plan.cuts):
            self.total = reduce(add, self._run_tasks(self.plan.all_tasks, self.job))
            return self
        return self.run_across_cuts(self.problem.chain.is_irreducible, may_guess=self.plan.lanes > 1)

    def block(self, chunks: Array, consecutive: bool = False) -> Block:
        plan, own = self.plan, _as_index(chunks)
        return self._block_of(plan.begins[own], plan.lengths[own], consecutive)

    def _block_of(self, begins: Array, lengths: Array, consecutive: bool = False) -> Block:
        width = 1 if consecutive or len(begins) == 1 else self.plan.lanes
        return self.kind(self.problem, begins, lengths, width, self.job.maximises, consecutive)

    def _run_tasks(self, tasks: list[list[Array]], job: Job) -> list[Any]:
        """Run each task's lane groups from their present vectors. Return each task's statistics."""
        if len(tasks) == 1 == len(tasks[0]):
            return [self._run_block(tasks[0][0], job)]
        return self.engine.map(partial(self._run_task, job), tasks)

    def _run_task(self, job: Job, task: list[Array]) -> Any:
        return reduce(add, (self._run_block(chunks, job) for chunks in unless_stopped(task)))

    def _run_block(self, chunks: Array, job: Job) -> Any:
        block = self.block(chunks)
        is_possible = self._forward(block, chunks, job)
        if job.backward:
            if not is_possible:
                return None
            self._backward(block, chunks)
        return job.collect(block)

    def _forward(self, block: Block, chunks: Array, job: Job) -> bool:
        """Run a block forward from its entries. Return whether its rows are possible."""
        own = _as_index(chunks)
        self.exits[own], log_likelihoods = block.forward(
            self.entries[own], job.keep, self.underflow, self._checks_bound
        )
        self.log_likelihoods[own] = log_likelihoods
        if block.was_bounded:
            self.was_bounded = True
        return math.isfinite(sum(log_likelihoods.tolist()))

    def _backward(self, block: Block, chunks: Array) -> None:
        # Counting moves needs the filtered table too, so only then is it not overwritten.
        own = _as_index(chunks)
        self.smoothed_first[own] = block.backward(self.smoothed_after[own], self.job.reduces)

    def _run_from_guesses(self, knows_entries: bool) -> None:
        self._totals = map_after(
            self.engine,
            [partial(self._guess, knows_entries, group) for group in self.plan.warm_up_groups],
            [partial(self._run_task, self.job, task) for task in self.plan.all_tasks],
            self.plan.warm_ups_needed,
        )

    def _guess(self, knows_entries: bool, after_cuts: Array) -> None:
        """Guess what crosses the cuts before these chunks."""
        job, size = self.job, self.problem.chain.size
        if not knows_entries:
            before = self._block_of(*self.warm_ups_before(after_cuts))
            uniform = np.full((len(after_cuts), size), -math.log(size))
            self.entries[after_cuts] = before.forward(uniform, (), self.underflow)[0]
        if job.backward:
            after = self._block_of(*self.warm_ups_after(after_cuts))
            exits, _ = after.forward(self.entries[after_cuts], job.keep, self.underflow)
            self.smoothed_after[after_cuts - 1] = after.backward(exits, keep_filtered=False)

    def _run_again(self, chunks: Array, step: int) -> None:
        self._run_tasks(self.plan.tasks(chunks), self.job.forward_half() if step == FORWARD else self.job)

    def _finish(self, repaired: set[int]) -> None:
        job, tasks, totals = self.job, self.plan.all_tasks, self._totals
        if job.reduces and repaired:  # a task's statistics are added in a fixed order, so it runs again whole
            stale = [
                number for number, task in enumerate(tasks) if repaired.intersection(np.concatenate(task))
            ]
            for number, total in zip(
                stale, self._run_tasks([tasks[number] for number in stale], job), strict=True
            ):
                totals[number] = total
        self.total = reduce(add, totals)

    def _forward_in_order(self) -> None:
        job = self.job.forward_half()
        side_by_side, consecutive = self.plan.in_order(only_cut=self.job.backward)
        groups = side_by_side + consecutive

        def run(number: int, turn: Turn) -> None:
            chunks = groups[number]
            block = self.block(chunks, consecutive=number >= len(side_by_side))
            before_cuts = chunks[self.plan.is_cut[chunks]]
            with turn:
                self._forward(block, chunks, job)
                self.entries[before_cuts + 1] = self.exits[before_cuts]
            job.collect(block)

        map_in_order(self.engine, run, groups, FORWARD)

    def _backward_in_order(self) -> None:
        groups = [group for wave in reversed(self.plan.waves) for group in self.plan.lane_groups(wave)]

        def run(batch: list[Array], number: int, turn: Turn) -> Any:
            chunks = batch[number]
            block, before_cuts = self.block(chunks), chunks[self.plan.is_cut[chunks]]
            if not self._forward(block, chunks, self.job):
                return None
            with turn:
                self.smoothed_after[before_cuts] = self.smoothed_first[before_cuts + 1]
                self._backward(block, chunks)
            return self.job.collect(block)

        for first in range(0, len(groups), MOST_TASKS):
            batch = groups[first : first + MOST_TASKS]
            totals = map_in_order(self.engine, partial(run, batch), batch, BACKWARD)
            self.total = reduce(add, totals, self.total)


def _as_index(chunks: Array) -> Array | slice:
    """A slice if that will do, which NumPy takes several times as fast."""
    numbers = chunks.tolist()
    is_run = numbers == list(range(numbers[0], numbers[0] + len(numbers)))
    return slice(numbers[0], numbers[-1] + 1) if is_run else chunks
