"""EM: the M-step, and a run of Baum-Welch steps with momentum.

Each step begins beyond the last M-step's model, by a growing share of the move from the one before. A step
that falls is dropped, and the momentum starts again (O'Donoghue and Candès, 2015). Where plain EM would need
n steps, this needs a few times the root of n. It has no length to choose, and so no units.
"""

from typing import Self

import numpy as np

from sojourn.common.arrays import Array
from sojourn.engine.base import Expectations
from sojourn.learn import collapse
from sojourn.learn.run import Iterate, Run, RunOptions, halve_step, part_way
from sojourn.learn.training_set import TrainingSet
from sojourn.model import HMM
from sojourn.parameters.estimation import FitSettings

_ROUNDING = 1e-13  # a fall below this share of the log-likelihood is noise
_TRIES = 11
_RECENT, _HORIZON = 3, 40  # iterations
_STEPS_BEFORE_WIDENING = 6  # the states settle sooner on a small chain


def m_step(model: HMM, expected: Expectations, settings: FitSettings) -> HMM:
    """The model that best explains an E-step's sums; or a better one, where there is no closed form."""
    emission = model.emission.m_step(expected.emission, settings.child("emission"))
    initial, transitions = model.initial.m_step(model, expected, settings)
    return model.replace(initial=initial, transitions=transitions, emission=emission)


def occupancy(model: HMM, expected: Expectations) -> Array:
    """(K,): the expected number of rows in each state."""
    chain = model.chain
    visits = np.bincount(chain.sources, expected.transition_counts, chain.size) + expected.end_counts
    return np.bincount(chain.emits, visits)


class EMRun(Run):
    """With a tolerance of 0, every iteration is a plain EM step.

    It makes its own steps in `advance`. `lockstep` makes them for many runs, and hands each its result.

    Attributes:
        streak: The steps that have gained since the momentum last started.
        last_m_step: The model that the M-step before the latest E-step gave, if the run is alone.
    """

    skips_last_e_step = False
    """Set it on a run that will never go past its `max_iter`, whose last model need only be scored."""

    def __init__(self, model: HMM | Iterate, data: TrainingSet, options: RunOptions) -> None:
        self.streak, self.is_extrapolated = 0, False
        self.last_m_step: HMM | None = None
        self._judged: tuple[Iterate, tuple[int, float]] | None = None
        super().__init__(model, data, options)
        self._may_widen = isinstance(model, HMM)  # a stack's chain never does
        while self._may_widen and self.model.transitions.grows and self._widen():
            pass

    def move_to(self, model: HMM) -> None:
        self.streak, self.last_m_step = 0, None
        super().move_to(model)

    def go_on_alone(self) -> Self:
        """Make the run's own E-step, if its last was made in lockstep."""
        if not self.current.has_statistics:
            kept = self.converged, self.history[-1]
            self.move_to(self.model)
            self.converged, self.history[-1] = kept
        return self

    @property
    def rank_key(self) -> tuple[int, float]:
        """Larger is better. Collapse makes the likelihood meaningless, so it counts first."""
        current = self.current
        if self._judged is None or self._judged[0] is not current:
            key = 0, current.objective
            if current.may_be_at_floor():
                verdict = collapse.judge(self.model, self.expectations, self.data, self.options.settings)
                key = -int(verdict.collapsed.sum()), current.objective - verdict.inflation
            self._judged = current, key
        return self._judged[1]

    @property
    def is_collapsed(self) -> bool:
        return self.rank_key[0] < 0

    def may_reach(self, score: float) -> bool:
        """Whether its recent pace would bring it to this score before long."""
        recent = self.history[-_RECENT - 1 :]
        return self.rank_key[1] + _HORIZON * max(recent[-1] - recent[0], 0) / _RECENT >= score

    @property
    def momentum(self) -> float:
        """The share of the last move by which the next step should go beyond its M-step."""
        return self.streak / (self.streak + 1) if self.options.tol > 0 else 0.0

    def take_step(self, iterate: Iterate | None, is_extrapolated: bool, max_iter: int) -> bool:
        """Make a step's result the next iteration, unless it falls. Return whether it was taken."""
        before, overshot = self.current, False
        if iterate is None or not iterate.objective >= self._least_objective():
            self.streak = 0
            if iterate is None or is_extrapolated or not (overshot := self._has_passed_floor()):
                return False
            while len(self.history) > 1 and self.history[-1] > iterate.log_likelihood:
                self.history.pop()
        self._accept(iterate)
        # Momentum can hide a gain, so only a plain step shows convergence.
        is_level = self._is_level_with(before)
        self.converged = is_level and not (is_extrapolated or overshot)
        self.streak, self.is_extrapolated = 0 if is_level else self.streak + 1, is_extrapolated
        is_due = self.converged or self.n_iterations + 1 >= min(max_iter, _STEPS_BEFORE_WIDENING)
        if is_due and self._may_widen:
            self._widen()
        self._end_iteration()
        return True

    def _has_passed_floor(self) -> bool:
        """Whether an extrapolation may have taken a spread below its floor, and so scored too well."""
        settings = self.options.settings.child("emission")
        return self.is_extrapolated and bool((self.model.emission.share_at_floor(settings) > 0).any())

    def settle(self) -> Self:
        """End on a model that keeps to the floors, with the run's own E-step."""
        if self.go_on_alone()._has_passed_floor():
            self.move_to(m_step(self.model, self.expectations, self.options.settings))
            self.is_extrapolated = False
        self.history[-1] = self.current.log_likelihood
        return self

    def _iterate(self, max_iter: int) -> None:
        here, settings = self.go_on_alone().current, self.options.settings
        with_expectations = not (self.skips_last_e_step and self.n_iterations + 1 == max_iter)
        target, before = m_step(here.model, self.expectations, settings), self.last_m_step
        self.last_m_step = target
        if before and self.momentum:
            with np.errstate(all="ignore"):
                beyond = target.extrapolated(before, np.array([[self.momentum]]), settings)
            if self.take_step(self._try(beyond), True, max_iter):
                return

        def attempt(share: float) -> Iterate | None:
            return self._try(part_way(here.model, target, share, settings), with_expectations)

        # A Newton step within the M-step can fall, and is then shortened.
        least = -np.inf if self._has_passed_floor() else self._least_objective()
        self.take_step(halve_step(attempt, least, _TRIES) or here, False, max_iter)

    def _widen(self) -> bool:
        """Let the transitions enlarge their chain. If the likelihood then falls, the history restarts."""
        transitions, settings = self.model.transitions, self.options.settings.child("transitions")
        wider = transitions.grown_in_fit(self.expectations.transition_counts, settings)
        if wider is transitions:
            return False
        self.move_to(self.model.replace(transitions=wider))
        if len(self.history) > 1 and self.history[-1] < self.history[-2]:
            self.history = self.history[-1:]
        return True

    def _least_objective(self) -> float:
        return self.current.objective - _ROUNDING * (abs(self.current.objective) + len(self.data))
