"""Running a job on all chunks at once, exactly, although a chunk depends on its neighbours across a cut.

Only one vector crosses a cut in each direction. Forward, it is the prediction for the first row after the
cut; backward, the smoothed probabilities of that row (for Viterbi, its state). A filter forgets where it
began, so both can be guessed. The method uses that without assuming it:

1. Guess. Filter a short warm-up before the cut, from a uniform vector. To guess backward, smooth a short run
   after the cut as if nothing were known of the rows beyond it.
2. Run every chunk from its guesses, in lanes and threads.
3. Check each guess against what the neighbour really gave, to 1e-12.
4. Repair. Run each chunk whose guess was wrong again, from the neighbour's vector, and go back to 3.

When no check fails, the result is that of one pass in order. A sequence's first chunk begins from the true
start; so its exit is true, so the next chunk's entry is, and so on. The same holds backward from the last.

A reducible chain may never forget, and another may forget too slowly for the budget of repairs. The forward
pass then runs in order, while other threads prepare the densities ahead of it. Only the vectors at the cuts
are kept, and statistics are added in the plan's order, so the number of threads never changes a result.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from sojourn.common.arrays import Array
from sojourn.engine.base import Engine, add
from sojourn.engine.cpu.block import Block
from sojourn.engine.cpu.chunking import MOST_TASKS, plan_for
from sojourn.engine.cpu.in_order import Turn, map_after, map_in_order
from sojourn.engine.cpu.pool import unless_stopped
from sojourn.engine.cpu.stay_block import StayBlock
from sojourn.inference.problem import Problem
from sojourn.kernels.guesses import find_wrong
from sojourn.kernels.simd.semirings import USE_LOGS, UnderflowPolicy

_REPAIRS_PER_CHUNK = 2
# Best paths merge sooner than sums agree; and a wrong guess costs most in a job that sums both ways.
_VITERBI_WARM_UP, _BACKWARD_WARM_UP = 0.75, 1.25
_FORWARD, _BACKWARD = 1, -1  # the step from a chunk to the one that takes its vector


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


class Sweep:
    """One job over all the chunks of a problem. Its vectors are (chunks, chain states), in logs.

    Attributes:
        entries, exits: The prediction for each chunk's first row, and for the row after its last.
        smoothed_first, smoothed_after: The smoothed probabilities of the same two rows.
        log_likelihoods: (chunks,).
        total: The sum of the job's statistics.
    """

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
        n_chunks = len(self.plan.begins)
        vectors = np.zeros((4, n_chunks, problem.chain.size))
        self.entries, self.exits = vectors[0], vectors[1]
        self.smoothed_first, self.smoothed_after = vectors[2], vectors[3]
        self.entries[:] = problem.chain.log_start
        self.log_likelihoods = np.zeros(n_chunks)
        self.was_bounded = False
        self.total: Any = None

    @property
    def is_possible(self) -> bool:
        return math.isfinite(np.add.reduce(self.log_likelihoods))

    def run(self) -> "Sweep":
        """Fill `log_likelihoods`; and if those are finite, the job's output or its `total`."""
        if not len(self.plan.cuts):
            self.total = reduce(add, self._run_tasks(self.plan.all_tasks, self.job))
            return self
        may_guess = self.plan.lanes > 1
        if may_guess and self.problem.chain.is_irreducible and self._speculate(knows_entries=False):
            return self
        self._forward_in_order()
        if self.job.backward and not (may_guess and self._speculate(knows_entries=True)):
            self._backward_in_order()
        return self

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
        self.exits[own], log_likelihoods = block.forward(self.entries[own], job.keep, self.underflow)
        self.log_likelihoods[own] = log_likelihoods
        if block.was_bounded:
            self.was_bounded = True
        return math.isfinite(sum(log_likelihoods.tolist()))

    def _backward(self, block: Block, chunks: Array) -> None:
        # Counting moves needs the filtered table too, so only then is it not overwritten.
        own = _as_index(chunks)
        self.smoothed_first[own] = block.backward(self.smoothed_after[own], self.job.reduces)

    def _speculate(self, knows_entries: bool) -> bool:
        """Guess, run, check and repair. Return False if the repairs would cost too much."""
        job, tasks = self.job, self.plan.all_tasks
        totals = map_after(
            self.engine,
            [partial(self._guess, knows_entries, group) for group in self.plan.warm_up_groups],
            [partial(self._run_task, job, task) for task in tasks],
            self.plan.warm_ups_needed,
        )

        repaired: set[int] = set()
        if not knows_entries and not self._repair(_FORWARD, job.forward_half(), repaired):
            return False
        if job.backward and self.is_possible:
            if repaired:
                self._run_tasks(self.plan.tasks(np.array(sorted(repaired))), job)
            if not self._repair(_BACKWARD, job, repaired):
                return False
        if job.reduces and repaired:  # a task's statistics are added in a fixed order, so it runs again whole
            stale = [
                number for number, task in enumerate(tasks) if repaired.intersection(np.concatenate(task))
            ]
            for number, total in zip(
                stale, self._run_tasks([tasks[number] for number in stale], job), strict=True
            ):
                totals[number] = total
        self.total = reduce(add, totals)
        return True

    def _guess(self, knows_entries: bool, after_cuts: Array) -> None:
        """Guess what crosses the cuts before these chunks."""
        job, plan, size = self.job, self.plan, self.problem.chain.size
        factor = _VITERBI_WARM_UP if job.maximises else _BACKWARD_WARM_UP if job.backward else 1
        warm_up, cut_rows = int(factor * plan.warm_up), plan.begins[after_cuts]
        if not knows_entries:
            lengths = np.minimum(cut_rows, warm_up)
            before = self._block_of(cut_rows - lengths, lengths)
            uniform = np.full((len(after_cuts), size), -math.log(size))
            self.entries[after_cuts] = before.forward(uniform, (), self.underflow)[0]
        if job.backward:
            after = self._block_of(cut_rows, np.minimum(plan.lengths[after_cuts], warm_up))
            exits, _ = after.forward(self.entries[after_cuts], job.keep, self.underflow)
            self.smoothed_after[after_cuts - 1] = after.backward(exits, keep_filtered=False)

    def _repair(self, step: int, job: Job, repaired: set[int]) -> bool:
        """Run chunks again until each has taken the vector that its neighbour gives, and note them."""
        if step == _FORWARD:
            senders, actual, guessed = self.plan.cuts, self.exits, self.entries
        else:
            senders, actual, guessed = self.plan.cuts + 1, self.smoothed_first, self.smoothed_after
        all_senders, budget = senders, _REPAIRS_PER_CHUNK * len(actual)
        while True:
            wrong = np.empty_like(senders)
            wrong = wrong[: find_wrong(actual, guessed, senders, step, wrong)]
            budget -= len(wrong)
            if not len(wrong) or budget < 0:
                return not len(wrong)
            guessed[wrong] = actual[wrong - step]
            repaired.update(wrong.tolist())
            self._run_tasks(self.plan.tasks(wrong), job)
            senders = np.intersect1d(wrong, all_senders, assume_unique=True)  # only theirs can have changed

    def _forward_in_order(self) -> None:
        """Find every true entry. A job with no backward pass is done on the way."""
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

        map_in_order(self.engine, run, groups, _FORWARD)

    def _backward_in_order(self) -> None:
        """From the true entries, do the job with each sequence's last chunk first."""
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
            totals = map_in_order(self.engine, partial(run, batch), batch, _BACKWARD)
            self.total = reduce(add, totals, self.total)


def _as_index(chunks: Array) -> Array | slice:
    """A slice if that will do, which NumPy takes several times as fast."""
    numbers = chunks.tolist()
    is_run = numbers == list(range(numbers[0], numbers[0] + len(numbers)))
    return slice(numbers[0], numbers[-1] + 1) if is_run else chunks
