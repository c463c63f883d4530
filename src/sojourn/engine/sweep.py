"""Running a job over every stretch, exactly, although a stretch depends on its neighbours across a cut.

A filter forgets where it began. So what crosses each cut is first guessed from a short run beside it, and all
stretches run at once. Each guess is then compared with what the neighbour really gave, and wrong ones are run
again. A chain that does not forget is run in order instead.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.engine.block import Block
from sojourn.engine.plan import plan_for
from sojourn.engine.problem import Problem
from sojourn.engine.relay import Turn, relay
from sojourn.engine.threads import Threads, unless_stopped
from sojourn.kernels.primitives.rings import GIVE_UP, Rescue

_AGREEMENT = 1e-12
_MOST_TASKS = 64  # bounds the memory for statistics that wait to be added in order
_REPAIRS_PER_STRETCH = 2
# Best paths merge sooner than sums agree; and a wrong guess costs most in a job that sums both ways.
_VITERBI_OVERLAP, _RETURN_OVERLAP = 0.75, 1.25


@dataclass(frozen=True)
class Job:
    """What to run on each block, and what to take from it.

    `collect` writes the block's rows of an output, perhaps more than once; or, if `adds`, gives statistics.
    """

    collect: Callable[[Block], Any] = lambda block: None
    keep: tuple[str, ...] = ()
    best: bool = False
    goes_back: bool = False
    adds: bool = False


def add(left: Any, right: Any) -> Any:
    """The sum of two statistics, either of which may be None."""
    if left is None or right is None:
        return right if left is None else left
    if isinstance(left, dict):
        return {name: add(value, right[name]) for name, value in left.items()}
    if isinstance(left, tuple | list):
        sums = [add(*pair) for pair in zip(left, right, strict=True)]
        return getattr(left, "_make", type(left))(sums)
    return left + right


class Sweep:
    """For each stretch: the log prediction it `enters` and `exits` with, and its `evidence`; and going back,
    the smoothed state in the row after it (`later`) and in its first row (`earlier`).
    """

    def __init__(self, problem: Problem, job: Job, engine: Threads, rescue: Rescue = GIVE_UP) -> None:
        self.problem, self.job, self.engine, self.rescue = problem, job, engine, rescue
        self.was_rescued = False
        self.plan = plan_for(problem)
        self.enters, self.exits, self.later, self.earlier = np.zeros(
            (4, len(self.plan.begins), problem.chain.size)
        )
        self.enters[:] = problem.chain.log_start
        self.evidence = np.zeros(len(self.plan.begins))
        self.total: Any = None

    @property
    def is_possible(self) -> bool:
        return bool(np.isfinite(self.evidence).all())

    def run(self) -> "Sweep":
        """Fill `evidence`; and if that is finite, the job's output or the `total` of its statistics."""
        may_guess = self.plan.lanes > 1
        if not len(self.plan.cuts):
            self.total = reduce(add, self._visit(self._tasks(self.plan.everything)))
        elif not (may_guess and self.problem.chain.is_irreducible and self._run_at_once(knows_entries=False)):
            self._forward_in_order()
            if self.job.goes_back and not (may_guess and self._run_at_once(knows_entries=True)):
                self._back_in_order()
        return self

    def _tasks(self, stretches: Array) -> list[list[Array]]:
        bundles = self.plan.bundles(stretches)
        size = -(-len(bundles) // _MOST_TASKS) or 1
        return [bundles[first : first + size] for first in range(0, len(bundles), size)]

    def _visit(self, tasks: list[list[Array]], whole_job: bool = True) -> list[Any]:
        """Run each task's bundles from their present boundaries; return each task's statistics."""
        run = partial(self._run_block, whole_job=whole_job)
        return self.engine.map(lambda task: reduce(add, map(run, unless_stopped(task))), tasks)

    def _run_block(self, stretches: Array, whole_job: bool) -> Any:
        job = self.job if whole_job else Job(best=self.job.best)
        block = self._block(stretches)
        is_possible = self._forward(block, stretches, job)
        if job.goes_back:
            if not is_possible:
                return None
            self.earlier[stretches] = block.backward(self.later[stretches], keep_filtered=job.adds)
        return job.collect(block)

    def _block(self, stretches: Array, in_a_row: bool = False) -> Block:
        plan = self.plan
        return Block(self.problem, plan.begins[stretches], plan.lengths[stretches], self.job.best, in_a_row)

    def _forward(self, block: Block, stretches: Array, job: Job) -> bool:
        self.exits[stretches], evidence = block.forward(self.enters[stretches], job.keep, self.rescue)
        self.evidence[stretches] = evidence
        if block.was_rescued:
            self.was_rescued = True
        return math.isfinite(sum(evidence.tolist()))

    def _forward_in_order(self) -> None:
        """Find every true entry; and unless the job goes back, do it on the way."""
        job, is_cut = Job(best=self.job.best) if self.job.goes_back else self.job, self.plan.is_cut
        side_by_side, in_a_row = self.plan.in_order(only_cut=self.job.goes_back)
        bundles = side_by_side + in_a_row

        def run(number: int, turn: Turn) -> None:
            stretches = bundles[number]
            block, givers = self._block(stretches, number >= len(side_by_side)), stretches[is_cut[stretches]]
            with turn:
                self._forward(block, stretches, job)
                self.enters[givers + 1] = self.exits[givers]
            job.collect(block)

        relay(self.engine, run, bundles, 1)

    def _back_in_order(self) -> None:
        job, is_cut = self.job, self.plan.is_cut
        bundles = [bundle for wave in reversed(self.plan.waves) for bundle in self.plan.bundles(wave)]

        def run(batch: list[Array], number: int, turn: Turn) -> Any:
            block = self._block(stretches := batch[number])
            if not self._forward(block, stretches, job):
                return None
            with turn:
                takers = stretches[is_cut[stretches]]
                self.later[takers] = self.earlier[takers + 1]
                self.earlier[stretches] = block.backward(self.later[stretches], keep_filtered=job.adds)
            return job.collect(block)

        for first in range(0, len(bundles), _MOST_TASKS):
            batch = bundles[first : first + _MOST_TASKS]
            self.total = reduce(add, relay(self.engine, partial(run, batch), batch, -1), self.total)

    def _run_at_once(self, knows_entries: bool) -> bool:
        """Return False if the guesses could not be mended at a reasonable cost."""
        job, cuts = self.job, self.plan.cuts
        self._guess_boundaries(knows_entries)
        tasks = self._tasks(self.plan.everything)
        totals = self._visit(tasks)

        stale = np.zeros(len(self.evidence), bool)
        if not (knows_entries or self._mend(self.exits, self.enters, cuts, 1, stale, not job.goes_back)):
            return False
        if job.goes_back and self.is_possible:
            self._visit(self._tasks(np.flatnonzero(stale)))
            if not self._mend(self.earlier, self.later, cuts + 1, -1, stale, whole_job=True):
                return False
        if job.adds:
            again = [number for number, task in enumerate(tasks) if stale[np.concatenate(task)].any()]
            for number, total in zip(again, self._visit([tasks[number] for number in again]), strict=True):
                totals[number] = total
            self.total = reduce(add, totals)
        return True

    def _guess_boundaries(self, knows_entries: bool) -> None:
        job, plan, size = self.job, self.plan, self.problem.chain.size

        overlap = int(
            plan.overlap * (_VITERBI_OVERLAP if job.best else _RETURN_OVERLAP if job.goes_back else 1)
        )

        def guess(after: Array) -> None:
            at = plan.begins[after]
            if not knows_entries:
                lengths, uniform = np.minimum(at, overlap), np.full((len(after), size), -np.log(size))
                self.enters[after] = Block(self.problem, at - lengths, lengths, job.best).forward(uniform)[0]
            if job.goes_back:
                block = Block(self.problem, at, np.minimum(plan.lengths[after], overlap), job.best)
                exits, _ = block.forward(self.enters[after], job.keep, self.rescue)
                self.later[after - 1] = block.backward(exits, keep_filtered=False)

        self.engine.map(guess, plan.after_cuts)

    def _mend(
        self, gave: Array, took: Array, givers: Array, step: int, stale: Array, whole_job: bool
    ) -> bool:
        """Run stretches again until each took what its neighbour gave, and mark them as stale."""
        gives, budget = np.zeros(len(stale), bool), _REPAIRS_PER_STRETCH * len(stale)
        gives[givers] = True
        differ = _predictions_differ if step > 0 else _probabilities_differ
        while len(wrong := givers[differ(gave[givers], took[givers + step])] + step):
            if (budget := budget - len(wrong)) < 0:
                return False
            took[wrong], stale[wrong] = gave[wrong - step], True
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
