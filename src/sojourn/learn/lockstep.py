"""Advancing many EM runs on small data together, with one E-step and one M-step on a `Stack` for all.

The runs are ordinary `EMRun`s, which judge each step as they would alone. But none shortens a step: one
whose plain step falls is left to go on alone.
"""

import math
from contextlib import suppress
from functools import cached_property

import numpy as np

from sojourn.common.arrays import Array
from sojourn.engine.base import Expectations
from sojourn.engine.cpu.stacked import LANES
from sojourn.inference.problem import Rows
from sojourn.learn.em import EMRun
from sojourn.learn.run import BROKEN, Iterate, RunOptions
from sojourn.learn.stack import Stack, can_stack
from sojourn.learn.stacked_rows import StackedRows
from sojourn.model import HMM
from sojourn.parameters.estimation import FitSettings

# Costs, in the time that an E-step takes for one row and state.
_PYTHON_ALONE, _PYTHON_TOGETHER = 130_000, 40_000
_MOST_WORK = 150_000  # of one model, which bounds a stack's memory too
_MOST_STATES = 16


def suits_lockstep(skeleton: HMM, rows: Rows) -> bool:
    """Whether runs of this model on these rows can advance together, and gain by it."""
    if skeleton.is_stationary and len(rows.stops) > 1:  # many first rows weigh too much for a stack's M-step
        return False
    return skeleton.n_states <= _MOST_STATES and can_stack(skeleton) and _work(skeleton, rows) <= _MOST_WORK


def _work(skeleton: HMM, rows: Rows) -> float:
    chain = skeleton.joint_chain
    by_row = len(skeleton.chain.sources) if chain.varies else 0
    return len(rows) * (chain.size + len(chain.sources) / 16 + by_row)


class _Scored:
    """A stack after its E-step."""

    def __init__(
        self, stack: Stack, rows: StackedRows, settings: FitSettings, of_stack: FitSettings, has_prior: bool
    ) -> None:
        """`settings` are those of one model."""
        self.stack, self._settings, self._of_stack = stack, settings, of_stack
        scores, self.expected = rows.expectations(stack)
        self.log_likelihoods = self.objectives = scores.tolist()
        if has_prior:
            self.objectives = (
                scores + [stack.member(r).log_prior(settings) for r in range(stack.count)]
            ).tolist()

    @cached_property
    def stepped(self) -> Stack:
        return self.stack.m_step(self.expected, self._of_stack)

    @cached_property
    def is_at_floor(self) -> Array:
        share = self.stack.model.emission.share_at_floor(self._settings.child("emission"))
        return np.asarray((share > 0).reshape(self.stack.count, -1).any(axis=1))


class _Member(Iterate):
    """One model of a scored stack. Its model and counts are cut out only if they are asked for."""

    def __init__(self, scored: _Scored, number: int, m_step: Stack) -> None:
        """`m_step` is the stack that was scored, as it was before any extrapolation."""
        self.scored, self.number, self.m_step = scored, number, m_step
        self.log_likelihood, self.objective = scored.log_likelihoods[number], scored.objectives[number]

    has_e_step, has_statistics = True, False

    @cached_property
    def model(self) -> HMM:  # type: ignore[override]
        return self.scored.stack.member(self.number)

    @cached_property
    def expectations(self) -> Expectations:  # type: ignore[override]
        """Without the emission's statistics, whose layout only the family knows."""
        count = self.scored.stack.count
        starts, moves, ends = (sums.reshape(count, -1)[self.number] for sums in self.scored.expected[2:5])
        return Expectations(None, moves, starts, moves, ends)

    def may_be_at_floor(self) -> bool:
        return bool(self.scored.is_at_floor[self.number])


class Lockstep:
    """Scores stacks of models like `skeleton` on some rows, and advances the runs that began from them."""

    def __init__(self, skeleton: HMM, rows: Rows, options: RunOptions) -> None:
        self._skeleton, self._settings = skeleton, options.settings
        self._rows, self._work = StackedRows(skeleton, rows, options.engine), _work(skeleton, rows)
        self._has_prior = bool(self._settings.priors) or skeleton.log_prior(self._settings) != 0
        self._skeletons: dict[int, HMM] = {}
        self._settings_by_count: dict[int, FitSettings] = {}

    def score(self, stack: Stack) -> list[Iterate]:
        """Where a run from each of the models begins. One that is impossible scores -inf."""
        with np.errstate(all="ignore"):
            scored = self._score(stack)
        return [_Member(scored, number, stack) for number in range(stack.count)]

    def _score(self, stack: Stack) -> _Scored:
        if stack.count not in self._settings_by_count:
            self._settings_by_count[stack.count] = stack.settings(self._settings)
        return _Scored(
            stack, self._rows, self._settings, self._settings_by_count[stack.count], self._has_prior
        )

    def advance(self, runs: list[EMRun], max_iter: int) -> None:
        """Advance the runs towards `max_iter` iterations, for as long as they are quicker together."""
        runs = [run for run in runs if isinstance(run.current, _Member) and run.goes_on(max_iter)]
        with np.errstate(all="ignore"), suppress(*BROKEN):  # then each goes on alone, and takes more care
            while self._are_quicker_together(len(runs)):
                runs = self._advance(runs, max_iter)

    def _are_quicker_together(self, count: int) -> bool:
        together = _PYTHON_TOGETHER + self._work * LANES * math.ceil(count / LANES)
        return together < count * (_PYTHON_ALONE + self._work)

    def _advance(self, runs: list[EMRun], max_iter: int) -> list[EMRun]:
        """Go on until so many runs have ended that it pays to regroup. Return the rest."""
        count, going = len(runs), list(enumerate(runs))
        if count not in self._skeletons:
            self._skeletons[count] = Stack.of_copies(self._skeleton, count).model
        members: list[_Member] = [run.current for run in runs]  # type: ignore[misc]
        before = Stack.of_members([(member.m_step, member.number) for member in members])
        target = Stack.of_members([(member.scored.stepped, member.number) for member in members])
        while True:
            momenta = [run.momentum for run in runs]
            shares, like = np.array(momenta)[:, None], self._skeletons[count]
            beyond = (
                target.model.extrapolated(before.model, shares, self._settings, like)
                if any(momenta)
                else None
            )
            scored = self._score(target if beyond is None else Stack(beyond, count))
            dropped = [
                number
                for number, run in going
                if not run.take_step(_Member(scored, number, target), momenta[number] > 0, max_iter)
            ]
            going = [
                (number, run)
                for number, run in going
                if run.goes_on(max_iter) and (momenta[number] or number not in dropped)
            ]
            if 2 * len(going) <= count or (len(going) - 1) // LANES < (count - 1) // LANES:
                return [run for _, run in going]
            before, target = target, scored.stepped
            if dropped:  # those take the plain step instead
                target = Stack.of_members([(before if r in dropped else target, r) for r in range(count)])
