"""Advancing many EM runs on small data together, with one E-step and one M-step on a `Stack` for all.

The runs are ordinary `EMRun`s, which judge each step as they would alone. But they step, and extrapolate, at
the same times, and none shortens a step: one whose step falls is left to go on alone.
"""

import math
from contextlib import suppress
from functools import cached_property

import numpy as np

from sojourn.common.arrays import Array
from sojourn.engine.base import Expectations
from sojourn.engine.cpu.stacked import LANES, StackedRows
from sojourn.inference.problem import Rows
from sojourn.learn.em import EMRun, extrapolated
from sojourn.learn.run import BROKEN, Iterate, RunOptions
from sojourn.learn.stack import Stack, can_stack
from sojourn.model import HMM
from sojourn.parameters.estimation import FitSettings

# Costs, in the time that an E-step takes for one row and state.
_PYTHON_ALONE, _PYTHON_TOGETHER = 130_000, 40_000
_MOST_WORK = 150_000  # of one model, which bounds a stack's memory too
_MOST_STATES = 16


def suits_lockstep(skeleton: HMM, rows: Rows) -> bool:
    """Whether runs of this model on these rows can advance together, and gain by it."""
    size = skeleton.n_states
    if skeleton.is_stationary and len(rows.stops) > 1:  # many first rows weigh too much for a stack's M-step
        return False
    return size <= _MOST_STATES and _work(len(rows), size) <= _MOST_WORK and can_stack(skeleton)


def _work(n_rows: int, n_states: int) -> float:
    return n_rows * n_states * (1 + n_states / 16)


class _Scored:
    """A stack after its E-step."""

    def __init__(self, stack: Stack, rows: StackedRows, settings: FitSettings, has_prior: bool) -> None:
        self.stack, self._settings = stack, settings
        scores, self.expected = rows.expectations(stack.probabilities(), stack.model.emission)
        self.log_likelihoods = self.objectives = scores.tolist()
        if has_prior:
            self.objectives = (
                scores + [stack.member(r).log_prior(settings) for r in range(stack.count)]
            ).tolist()

    @cached_property
    def stepped(self) -> Stack:
        return self.stack.m_step(self.expected, self.stack.settings(self._settings))

    @cached_property
    def is_at_floor(self) -> list[bool]:
        share = self.stack.model.emission.share_at_floor(self._settings.child("emission"))
        return list((share > 0).reshape(self.stack.count, -1).any(axis=1).tolist())


class _Member(Iterate):
    """One model of a scored stack. Its model and counts are cut out only if they are asked for."""

    def __init__(self, scored: _Scored, number: int) -> None:
        self.scored, self.number = scored, number
        self.log_likelihood, self.objective = scored.log_likelihoods[number], scored.objectives[number]

    has_e_step, has_statistics = True, False

    @cached_property
    def model(self) -> HMM:  # type: ignore[override]
        return self.scored.stack.member(self.number)

    @cached_property
    def expectations(self) -> Expectations:  # type: ignore[override]
        """Without the emission's statistics, whose layout only the family knows."""
        count = self.scored.stack.count
        starts, moves, ends = (sums.reshape(count, -1)[self.number] for sums in self.scored.expected[2:])
        return Expectations(None, moves, starts, moves, ends)

    def may_be_at_floor(self) -> bool:
        return self.scored.is_at_floor[self.number]


class Lockstep:
    """Scores stacks of models like `skeleton` on some rows, and advances the runs that began from them."""

    def __init__(self, skeleton: HMM, rows: Rows, options: RunOptions) -> None:
        self._skeleton, self._settings = skeleton, options.settings
        self._rows = StackedRows(rows, skeleton.n_states, options.engine)
        self._work = _work(len(rows), skeleton.n_states)
        self._has_prior = bool(self._settings.priors) or skeleton.log_prior(self._settings) != 0
        self._skeletons: dict[int, HMM] = {}

    def score(self, stack: Stack) -> list[Iterate]:
        """Where a run from each of the models begins. One that is impossible scores -inf."""
        with np.errstate(all="ignore"):
            scored = self._score(stack)
        return [_Member(scored, number) for number in range(stack.count)]

    def _score(self, stack: Stack) -> _Scored:
        return _Scored(stack, self._rows, self._settings, self._has_prior)

    def advance(self, runs: list[EMRun], max_iter: int) -> None:
        """Advance the runs towards `max_iter` iterations, for as long as they are quicker together."""
        members = {run: run.current for run in runs if isinstance(run.current, _Member)}
        with np.errstate(all="ignore"), suppress(*BROKEN):  # then each goes on alone, and takes more care
            following = {
                run: (member.scored.stepped, member.number)
                for run, member in members.items()
                if run.goes_on(max_iter)
            }
            while self._are_quicker_together(len(following)):
                following = self._advance(list(following), Stack.of_members([*following.values()]), max_iter)

    def _are_quicker_together(self, count: int) -> bool:
        together = _PYTHON_TOGETHER + self._work * LANES * math.ceil(count / LANES)
        return together < count * (_PYTHON_ALONE + self._work)

    def _advance(self, runs: list[EMRun], stack: Stack, max_iter: int) -> dict[EMRun, tuple[Stack, int]]:
        """Go on from each run's next plain step, until so many runs have ended that it pays to regroup.

        Returns:
            The runs that are left, each with the model of its next plain step.
        """
        going, before = list(enumerate(runs)), None
        while True:
            scored = self._score(stack)
            going = [
                (number, run)
                for number, run in going
                if run.take_step(_Member(scored, number), max_iter) and run.goes_on(max_iter)
            ]
            if not going:
                return {}
            before, second, stack = stack, before, scored.stepped
            if second is None:
                continue
            lengths = {number: run.step_length() for number, run in going}
            if any(lengths.values()):
                stack = self._extrapolate((second, before, stack), going, lengths, max_iter)
                going, before = [(number, run) for number, run in going if run.goes_on(max_iter)], None
            if 2 * len(going) <= len(runs) or (len(going) - 1) // LANES < (len(runs) - 1) // LANES:
                return {run: (stack, number) for number, run in going}

    def _extrapolate(
        self,
        steps: tuple[Stack, ...],
        going: list[tuple[int, EMRun]],
        lengths: dict[int, float],
        max_iter: int,
    ) -> Stack:
        """SQUAREM, from three plain steps of which the last is not yet scored. Return the next plain step."""
        plain = steps[-1]
        if plain.count not in self._skeletons:
            self._skeletons[plain.count] = Stack.of_copies(self._skeleton, plain.count).model
        each: Array = np.array([lengths.get(number) or 1.0 for number in range(plain.count)])
        models, like = [stack.model for stack in steps], self._skeletons[plain.count]
        try:
            far = self._score(Stack(extrapolated(models, each, like, self._settings), plain.count))
            landed = self._score(far.stepped)
        except BROKEN:
            return plain
        following = [(landed.stepped, number) for number in range(plain.count)]
        for number, run in going:
            member = _Member(landed, number) if far.objectives[number] > -math.inf else None
            if not run.take_extrapolation(member, lengths[number], max_iter):
                following[number] = plain, number
        return Stack.of_members(following)
