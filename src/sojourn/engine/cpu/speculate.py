"""Running a job over every chunk, exactly, although a chunk depends on its neighbours across a cut.

A filter forgets where it began. So what crosses each cut is first guessed from a short run beside it, and all
chunks run at once. Each guess is then compared with what the neighbour really gave, and wrong ones are run
again. A chain that does not forget is run in order instead.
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
from sojourn.engine.cpu.chunking import plan_for
from sojourn.engine.cpu.in_order import Turn, relay
from sojourn.engine.cpu.pool import unless_stopped
from sojourn.inference.problem import Problem
from sojourn.kernels.simd.semirings import USE_LOGS, UnderflowPolicy

_AGREEMENT = 1e-12
_MOST_TASKS = 64  # bounds the memory for statistics that wait to be added in order
_REPAIRS_PER_CHUNK = 2
# Best paths merge sooner than sums agree; and a wrong guess costs most in a job that sums both ways.
_VITERBI_WARM_UP, _BACKWARD_WARM_UP = 0.75, 1.25


@dataclass(frozen=True)
class Job:
    """What to run on each block, and what to take from it.

    `collect` writes the block's rows of an output, perhaps more than once; or, if `reduces`, gives statistics.
    """

    collect: Callable[[Block], Any] = lambda block: None
    keep: tuple[str, ...] = ()
    maximises: bool = False
    backward: bool = False
    reduces: bool = False


class Sweep:
    """For each chunk: the log prediction it `entries` and `exits` with, and its `log_likelihoods`; and going back,
    the smoothed state in the row after it (`later`) and in its first row (`earlier`).
    """

    def __init__(
        self, problem: Problem, job: Job, engine: Engine, underflow: UnderflowPolicy = USE_LOGS
    ) -> None:
        self.problem, self.job, self.engine, self.underflow = problem, job, engine, underflow
        self.was_bounded = False
        self.plan = plan_for(problem)
        self.entries, self.exits, self.later, self.earlier = np.zeros(
            (4, len(self.plan.begins), problem.chain.size)
        )
        self.entries[:] = problem.chain.log_start
        self.log_likelihoods = np.zeros(len(self.plan.begins))
        self.total: Any = None

    @property
    def is_possible(self) -> bool:
        return bool(np.isfinite(self.log_likelihoods).all())

    def run(self) -> "Sweep":
        """Fill `log_likelihoods`; and if that is finite, the job's output or the `total` of its statistics."""
        may_guess = self.plan.lanes > 1
        if not len(self.plan.cuts):
            self.total = reduce(add, self._visit(self._tasks(self.plan.everything)))
        elif not (may_guess and self.problem.chain.is_irreducible and self._run_at_once(knows_entries=False)):
            self._forward_in_order()
            if self.job.backward and not (may_guess and self._run_at_once(knows_entries=True)):
                self._back_in_order()
        return self

    def _tasks(self, chunks: Array) -> list[list[Array]]:
        lane_groups = self.plan.lane_groups(chunks)
        size = -(-len(lane_groups) // _MOST_TASKS) or 1
        return [lane_groups[first : first + size] for first in range(0, len(lane_groups), size)]

    def _visit(self, tasks: list[list[Array]], whole_job: bool = True) -> list[Any]:
        """Run each task's lane groups from their present boundaries; return each task's statistics."""
        run = partial(self._run_block, whole_job=whole_job)
        return self.engine.map(lambda task: reduce(add, map(run, unless_stopped(task))), tasks)

    def _run_block(self, chunks: Array, whole_job: bool) -> Any:
        job = self.job if whole_job else Job(maximises=self.job.maximises)
        block = self.block(chunks)
        is_possible = self._forward(block, chunks, job)
        if job.backward:
            if not is_possible:
                return None
            self.earlier[chunks] = block.backward(self.later[chunks], keep_filtered=job.reduces)
        return job.collect(block)

    def block(self, chunks: Array, in_a_row: bool = False) -> Block:
        plan = self.plan
        return Block(self.problem, plan.begins[chunks], plan.lengths[chunks], self.job.maximises, in_a_row)

    def _forward(self, block: Block, chunks: Array, job: Job) -> bool:
        self.exits[chunks], log_likelihoods = block.forward(self.entries[chunks], job.keep, self.underflow)
        self.log_likelihoods[chunks] = log_likelihoods
        if block.was_bounded:
            self.was_bounded = True
        return math.isfinite(sum(log_likelihoods.tolist()))

    def _forward_in_order(self) -> None:
        """Find every true entry; and unless the job goes back, do it on the way."""
        job, is_cut = Job(maximises=self.job.maximises) if self.job.backward else self.job, self.plan.is_cut
        side_by_side, in_a_row = self.plan.in_order(only_cut=self.job.backward)
        lane_groups = side_by_side + in_a_row

        def run(number: int, turn: Turn) -> None:
            chunks = lane_groups[number]
            block, givers = self.block(chunks, number >= len(side_by_side)), chunks[is_cut[chunks]]
            with turn:
                self._forward(block, chunks, job)
                self.entries[givers + 1] = self.exits[givers]
            job.collect(block)

        relay(self.engine, run, lane_groups, 1)

    def _back_in_order(self) -> None:
        job, is_cut = self.job, self.plan.is_cut
        lane_groups = [
            lane_group for wave in reversed(self.plan.waves) for lane_group in self.plan.lane_groups(wave)
        ]

        def run(batch: list[Array], number: int, turn: Turn) -> Any:
            block = self.block(chunks := batch[number])
            if not self._forward(block, chunks, job):
                return None
            with turn:
                takers = chunks[is_cut[chunks]]
                self.later[takers] = self.earlier[takers + 1]
                self.earlier[chunks] = block.backward(self.later[chunks], keep_filtered=job.reduces)
            return job.collect(block)

        for first in range(0, len(lane_groups), _MOST_TASKS):
            batch = lane_groups[first : first + _MOST_TASKS]
            self.total = reduce(add, relay(self.engine, partial(run, batch), batch, -1), self.total)

    def _run_at_once(self, knows_entries: bool) -> bool:
        """Return False if the guesses could not be mended at a reasonable cost."""
        job, cuts = self.job, self.plan.cuts
        self._guess_boundaries(knows_entries)
        tasks = self._tasks(self.plan.everything)
        totals = self._visit(tasks)

        stale = np.zeros(len(self.log_likelihoods), bool)
        if not (knows_entries or self._repair(self.exits, self.entries, cuts, 1, stale, not job.backward)):
            return False
        if job.backward and self.is_possible:
            self._visit(self._tasks(np.flatnonzero(stale)))
            if not self._repair(self.earlier, self.later, cuts + 1, -1, stale, whole_job=True):
                return False
        if job.reduces:
            again = [number for number, task in enumerate(tasks) if stale[np.concatenate(task)].any()]
            for number, total in zip(again, self._visit([tasks[number] for number in again]), strict=True):
                totals[number] = total
            self.total = reduce(add, totals)
        return True

    def _guess_boundaries(self, knows_entries: bool) -> None:
        job, plan, size = self.job, self.plan, self.problem.chain.size

        warm_up = int(
            plan.warm_up * (_VITERBI_WARM_UP if job.maximises else _BACKWARD_WARM_UP if job.backward else 1)
        )

        def guess(after: Array) -> None:
            at = plan.begins[after]
            if not knows_entries:
                lengths, uniform = np.minimum(at, warm_up), np.full((len(after), size), -np.log(size))
                self.entries[after] = Block(self.problem, at - lengths, lengths, job.maximises).forward(
                    uniform
                )[0]
            if job.backward:
                block = Block(self.problem, at, np.minimum(plan.lengths[after], warm_up), job.maximises)
                exits, _ = block.forward(self.entries[after], job.keep, self.underflow)
                self.later[after - 1] = block.backward(exits, keep_filtered=False)

        self.engine.map(guess, plan.after_cuts)

    def _repair(
        self, actual: Array, guessed: Array, givers: Array, step: int, stale: Array, whole_job: bool
    ) -> bool:
        """Run chunks again until each took what its neighbour gave, and mark them as stale."""
        gives, budget = np.zeros(len(stale), bool), _REPAIRS_PER_CHUNK * len(stale)
        gives[givers] = True
        differ = _predictions_differ if step > 0 else _probabilities_differ
        while len(wrong := givers[differ(actual[givers], guessed[givers + step])] + step):
            if (budget := budget - len(wrong)) < 0:
                return False
            guessed[wrong], stale[wrong] = actual[wrong - step], True
            self._visit(self._tasks(wrong), whole_job)
            givers = wrong[gives[wrong]]
        return True


def _predictions_differ(true: Array, guessed: Array) -> Array:
    """Entry by entry and relatively, as a state that is unlikely now may be needed later."""
    with np.errstate(invalid="ignore"):
        apart = np.abs(true - guessed)
    possible = true.max(axis=1) > -np.inf  # past an impossible row there is nothing to get right
    return np.asarray(possible & ~((apart <= _AGREEMENT) | (true == guessed)).all(axis=1))


def _probabilities_differ(true: Array, guessed: Array) -> Array:
    """Absolutely, as going back never amplifies an error."""
    return np.asarray(~(np.abs(np.exp(true) - np.exp(guessed)) <= _AGREEMENT).all(axis=1))
