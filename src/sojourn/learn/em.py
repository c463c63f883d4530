"""EM: the M-step, and a run of Baum-Welch steps accelerated by SQUAREM (Varadhan and Roland, 2008)."""

import math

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
_PLAIN_STEPS_FIRST = 10  # early gains say little about the rate of convergence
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
    """With a tolerance of 0, every iteration is a plain EM step."""

    skips_last_e_step = False
    """Set it on a run that will never go past its `max_iter`, whose last model need only be scored."""

    def __init__(self, model: HMM, data: TrainingSet, options: RunOptions) -> None:
        self.recent: list[Iterate] = []  # the latest three at most, joined by plain steps
        self.max_step = 4.0  # of SQUAREM
        self._judged: tuple[Iterate, collapse.Verdict] | None = None
        super().__init__(model, data, options)
        while self.model.transitions.grows and self._widen():
            pass

    def move_to(self, model: HMM) -> None:
        self.recent = []
        super().move_to(model)

    @property
    def verdict(self) -> collapse.Verdict:
        if self._judged is None or self._judged[0] is not self.current:
            verdict = collapse.judge(self.model, self.expectations, self.data, self.options.settings)
            self._judged = self.current, verdict
        return self._judged[1]

    @property
    def is_collapsed(self) -> bool:
        return bool(self.verdict.collapsed.any())

    @property
    def rank_key(self) -> tuple[int, float]:
        """Larger is better. Collapse makes the likelihood meaningless, so it counts first."""
        return -int(self.verdict.collapsed.sum()), self.current.objective - self.verdict.inflation

    def _iterate(self, max_iter: int) -> None:
        before, is_last = self.current, self.n_iterations + 1 == max_iter
        may_extrapolate = (
            self.options.tol > 0 and self.n_iterations >= _PLAIN_STEPS_FIRST and len(self.recent) >= 3
        )
        if may_extrapolate and (landed := self._squarem_step()):
            self.recent = []
            self._accept(landed)
        else:
            self._accept(self._step(with_expectations=not (is_last and self.skips_last_e_step)))
            self.converged = self._is_level_with(before)
        if self.converged or is_last or self.n_iterations + 1 >= _STEPS_BEFORE_WIDENING:
            self._widen()
        self._end_iteration()

    def _accept(self, iterate: Iterate) -> None:
        super()._accept(iterate)
        self.recent = [*self.recent[-2:], iterate]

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

    def _step(self, with_expectations: bool) -> Iterate:
        """An EM step, shortened if it falls, as a Newton step within the M-step can."""
        here, settings = self.current, self.options.settings
        target = m_step(here.model, self.expectations, settings)

        def attempt(share: float) -> Iterate | None:
            return self._try(part_way(here.model, target, share, settings), with_expectations)

        least = here.objective - _ROUNDING * (abs(here.objective) + len(self.data))
        return halve_step(attempt, least, _TRIES) or here

    def _squarem_step(self) -> Iterate | None:
        """An extrapolation, if it gains. Its length comes from the ratio of gains, which has no units."""
        first, second, third = self.recent
        self.recent = [third]
        gain, next_gain = second.objective - first.objective, third.objective - second.objective
        if not (gain > 0 and next_gain > 0):
            return None
        rate = math.sqrt(next_gain / gain)
        length = min(1 / (1 - rate), self.max_step) if rate < 1 else self.max_step
        if length < 2:
            return None
        settings = self.options.settings
        fourth = m_step(third.model, self.expectations, settings)
        a, b, c = (model.to_vector(settings, like=fourth) for model in (second.model, third.model, fourth))
        landed = None
        with np.errstate(all="ignore"):
            vector = a + 2 * length * (b - a) + length**2 * (c - 2 * b + a)
            far = self._try(fourth.from_vector(vector, settings))
            if far and far.expectations:  # a plain step from there restores the floors, and stabilises
                landed = self._try(m_step(far.model, far.expectations, settings))
        if landed and landed.objective > third.objective:
            if length == self.max_step:
                self.max_step *= 4
            return landed
        self.max_step = max(2.0, length / 4)
        return None
