"""EM: the M-step, and a run of Baum-Welch steps accelerated by SQUAREM (Varadhan and Roland, 2008)."""

import math
from collections.abc import Sequence
from typing import Self, TypeVar

import numpy as np

from sojourn.common.arrays import Array
from sojourn.engine.base import Expectations
from sojourn.learn import collapse
from sojourn.learn.run import Iterate, Run, RunOptions, halve_step, part_way
from sojourn.learn.training_set import TrainingSet
from sojourn.model import HMM
from sojourn.parameters.component import Component
from sojourn.parameters.estimation import FitSettings

Part = TypeVar("Part", bound=Component)

_ROUNDING = 1e-13  # a fall below this share of the log-likelihood is noise
_TRIES = 11
_RECENT, _HORIZON = 3, 40  # iterations
_PLAIN_STEPS_FIRST = 4  # early gains say little about the rate of convergence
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


def extrapolated(steps: Sequence[HMM], lengths: Array, like: HMM, settings: FitSettings) -> HMM:
    """SQUAREM's point beyond three plain steps. `lengths` has an entry for each model, if these are stacks.

    `like` has the structural zeros.
    """
    weights = np.array([(1 - lengths) ** 2, 2 * lengths * (1 - lengths), lengths**2])
    return _combined(steps, weights, like, settings)


def _combined(steps: Sequence[Part], weights: Array, like: Part, settings: FitSettings) -> Part:
    """The last of some components, with each free parameter the weighted sum of theirs."""
    last, changes = steps[-1], {}
    for name, parameter in like.declared().items():
        if name not in settings.fixed:
            values = [getattr(step, name) for step in steps]
            changes[name] = parameter.constraint.combine(values, weights, getattr(like, name))
    if children := like.children():
        each = [step.children() for step in steps]
        for name, child in children.items():
            own = settings if child.is_inline else settings.child(name)
            children[name] = _combined([family[name] for family in each], weights, child, own)
        last = last.with_children(children)
    return last.replace(**changes) if changes else last


class EMRun(Run):
    """With a tolerance of 0, every iteration is a plain EM step.

    It makes its own steps in `advance`. `lockstep` makes them for many runs, and hands each its result.
    """

    skips_last_e_step = False
    """Set it on a run that will never go past its `max_iter`, whose last model need only be scored."""

    def __init__(self, model: HMM | Iterate, data: TrainingSet, options: RunOptions) -> None:
        self.recent: list[Iterate] = []  # the latest three at most, joined by plain steps
        self.max_step = 4.0  # of SQUAREM
        self._judged: tuple[Iterate, tuple[int, float]] | None = None
        super().__init__(model, data, options)
        self._may_widen = isinstance(model, HMM)  # a stack's chain never does
        while self._may_widen and self.model.transitions.grows and self._widen():
            pass

    def move_to(self, model: HMM) -> None:
        self.recent = []
        super().move_to(model)

    def go_on_alone(self) -> Self:
        """Make the run's own E-step, if its last was made in lockstep."""
        if not self.current.has_statistics:
            converged = self.converged
            self.move_to(self.model)
            self.converged = converged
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

    def take_step(self, iterate: Iterate, max_iter: int) -> bool:
        """Make a plain step's result the next iteration, unless it falls. Return whether it was taken."""
        before = self.current
        if not iterate.objective >= self._least_objective():
            return False
        self._accept(iterate)
        self.converged = self._is_level_with(before)
        self._end_step(max_iter)
        return True

    def step_length(self) -> float:
        """SQUAREM's, from the ratio of the last two gains, which has no units; or 0 for a plain step."""
        if not (self.options.tol > 0 and self.n_iterations >= _PLAIN_STEPS_FIRST and len(self.recent) == 3):
            return 0.0
        first, second, third = self.recent
        gain, next_gain = second.objective - first.objective, third.objective - second.objective
        if not (gain > 0 and next_gain > 0):
            return 0.0
        rate = math.sqrt(next_gain / gain)
        length = min(1 / (1 - rate), self.max_step) if rate < 1 else self.max_step
        return length if length >= 2 else 0.0

    def take_extrapolation(self, landed: Iterate | None, length: float, max_iter: int) -> bool:
        """Make the step from an extrapolated point the next iteration, if it gains. Say whether it does."""
        if landed is None or not landed.objective > self.current.objective:
            self.recent, self.max_step = [self.current], max(2.0, length / 4)
            return False
        if length == self.max_step:
            self.max_step *= 4
        self.recent = []
        self._accept(landed)
        self._end_step(max_iter)
        return True

    def _iterate(self, max_iter: int) -> None:
        self.go_on_alone()
        if (length := self.step_length()) and self.take_extrapolation(self._leap(length), length, max_iter):
            return
        is_last = self.n_iterations + 1 == max_iter
        self.take_step(self._step(with_expectations=not (is_last and self.skips_last_e_step)), max_iter)

    def _accept(self, iterate: Iterate) -> None:
        super()._accept(iterate)
        self.recent = [*self.recent[-2:], iterate]

    def _end_step(self, max_iter: int) -> None:
        is_due = self.converged or self.n_iterations + 1 >= min(max_iter, _STEPS_BEFORE_WIDENING)
        if is_due and self._may_widen:
            self._widen()
        self._end_iteration()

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

    def _step(self, with_expectations: bool) -> Iterate:
        """An EM step, shortened if it falls, as a Newton step within the M-step can."""
        here, settings = self.current, self.options.settings
        target = m_step(here.model, self.expectations, settings)

        def attempt(share: float) -> Iterate | None:
            return self._try(part_way(here.model, target, share, settings), with_expectations)

        return halve_step(attempt, self._least_objective(), _TRIES) or here

    def _leap(self, length: float) -> Iterate | None:
        """An extrapolation, and a plain step from there, which restores the floors and stabilises."""
        settings = self.options.settings
        steps = self.recent[1].model, self.model, m_step(self.model, self.expectations, settings)
        with np.errstate(all="ignore"):
            far = self._try(extrapolated(steps, np.array([length]), steps[-1], settings))
            return (
                self._try(m_step(far.model, far.expectations, settings)) if far and far.expectations else None
            )
