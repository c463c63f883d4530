"""One run of EM: Baum-Welch steps, with leaps ahead that are kept only if they gain."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sojourn.common.arrays import Array
from sojourn.engine.base import Engine, Expectations
from sojourn.errors import DataError, ModelError
from sojourn.learn import collapse, training_set
from sojourn.learn.training_set import AnyRows
from sojourn.model import HMM
from sojourn.transitions.base import keep_possible

_ROUNDING = 1e-13  # a fall below this share of the log-likelihood is noise
_HALVINGS = 12
_PLAIN_STEPS_FIRST = 10  # early gains say little about the rate of convergence
_STEPS_BEFORE_WIDENING = 6  # the states settle sooner on a small chain


@dataclass(frozen=True, eq=False)
class Iterate:
    """A model and its score. `objective` adds the log prior to the log-likelihood."""

    model: HMM
    log_likelihood: float
    objective: float
    expectations: Expectations | None


def evaluate(model: HMM, rows: AnyRows, engine: Engine, with_expectations: bool = True) -> Iterate:
    expectations = None
    if with_expectations:
        log_likelihood, expectations = training_set.expectations(model, rows, engine)
    else:
        log_likelihood = training_set.log_likelihood(model, rows, engine)
    return Iterate(model, log_likelihood, log_likelihood + model.log_prior(), expectations)


def maximise(model: HMM, expected: Expectations) -> HMM:
    """The M-step."""
    updated = model.replace(emission=model.emission.update(expected.emission))
    if model.is_stationary:
        updated = updated.replace(
            transitions=model.equilibrium.update(
                expected.start_counts, expected.transition_counts, expected.end_counts
            )
        )
    else:
        updated = updated.replace(
            transitions=model.transitions.update(expected.transitions, expected.end_counts)
        )
    if model.start_kind == "free":
        start = model.estimate_rows(
            "start", np.bincount(model.chain.emits, expected.start_counts, model.n_states)
        )
        updated = updated.replace(start=keep_possible(start, model.start))
    # A user's family may take no notice of what is fixed.
    held = {item.path: item.value for item in model.walk() if item.name in item.owner.fixed}
    return updated.with_values(held) if held else updated


def occupancy(model: HMM, expected: Expectations) -> Array:
    """(K,): the expected number of rows in each state."""
    chain = model.chain
    return np.bincount(
        chain.emits, np.bincount(chain.sources, expected.transition_counts, chain.size) + expected.end_counts
    )


class Progress(NamedTuple):
    """All that decides how a run goes on. It is at the last `recent` point; its E-step was at `measured`."""

    measured: Iterate
    recent: list[Iterate]
    history: list[float]
    converged: bool
    made: int
    reach: float


class EMRun:
    """`history` holds the log-likelihood of the first model and after each iteration."""

    def __init__(
        self, model: HMM, rows: AnyRows, engine: Engine, tol: float, on_step: Callable[[float], None]
    ) -> None:
        self.rows, self.engine, self.tol, self.on_step = rows, engine, tol, on_step
        self.point = evaluate(model, rows, engine)
        self._measured = self.point  # the latest with expectations
        self.history = [self.point.log_likelihood]
        self.converged = False
        self._made = 0
        self._recent = [self.point]  # joined by plain steps
        self._reach = 4.0
        while self.model.transitions.grows and self._widen():
            pass
        self._judged: tuple[Iterate, collapse.Verdict] | None = None

    @property
    def model(self) -> HMM:
        return self.point.model

    @property
    def expectations(self) -> Expectations:
        assert self._measured.expectations is not None
        return self._measured.expectations

    def progress(self) -> Progress:
        return Progress(self._measured, self._recent, self.history, self.converged, self._made, self._reach)

    def resumed(self, progress: Progress) -> "EMRun":
        """Take up the progress of another run. This one must have begun at its `measured` model."""
        _, self._recent, self.history, self.converged, self._made, self._reach = progress
        self.point = self._recent[-1]
        return self

    @property
    def verdict(self) -> collapse.Verdict:
        if self._judged is None or self._judged[0] is not self.point:
            self._judged = self.point, collapse.judge(self.model, self.expectations, self.rows)
        return self._judged[1]

    @property
    def is_collapsed(self) -> bool:
        return bool(self.verdict.collapsed.any())

    @property
    def merit(self) -> tuple[int, float]:
        """Collapse onto scattered repeats makes the likelihood meaningless, so it counts first."""
        return -int(self.verdict.collapsed.sum()), self.point.objective - self.verdict.inflation

    def advance(
        self, max_iter: int, is_final: bool = False, after_each: Callable[[], None] = lambda: None
    ) -> "EMRun":
        """Go on until converged, or until `max_iter` iterations have been made in all."""
        while not self.converged and (made := self._made) < max_iter:
            may_leap = self.tol > 0 and made >= _PLAIN_STEPS_FIRST and len(self._recent) >= 3
            if may_leap and (landed := self._leap()):
                self._recent = []
                self._accept(landed)
            else:
                before = self.point.objective
                self._accept(self._step(with_expectations=not is_final or made + 1 < max_iter))
                self.converged = self.tol > 0 and self.point.objective - before < self.tol
            self._made += 1
            if self.converged or self._made >= min(_STEPS_BEFORE_WIDENING, max_iter):
                self._widen()
            after_each()
        return self

    def _widen(self) -> bool:
        """Let the transitions enlarge their chain. If the likelihood then falls, the history restarts."""
        wider = self.model.transitions.widened(self.expectations.transition_counts)
        if wider is self.model.transitions:
            return False
        point = evaluate(self.model.replace(transitions=wider), self.rows, self.engine)
        earlier = self.history[:-1]
        self.history = earlier if earlier and point.log_likelihood >= earlier[-1] else []
        self._recent, self.converged = [], False
        self._accept(point)
        return True

    def _accept(self, point: Iterate) -> None:
        self.point, self._measured = point, point if point.expectations else self._measured
        self._recent = [*self._recent[-2:], point]
        self.history.append(point.log_likelihood)
        self.on_step(point.log_likelihood)

    def _try(self, model: HMM, with_expectations: bool = True) -> Iterate | None:
        """A proposed model may be broken, or make the data impossible."""
        try:
            with np.errstate(all="ignore"):
                return evaluate(model, self.rows, self.engine, with_expectations)
        except (DataError, ModelError, np.linalg.LinAlgError):
            return None

    def _step(self, with_expectations: bool) -> Iterate:
        """An EM step, shortened if it falls, as a Newton step within the M-step can."""
        model, least = (
            self.model,
            self.point.objective - _ROUNDING * (abs(self.point.objective) + len(self.rows)),
        )
        full = proposal = maximise(model, self.expectations)
        for halvings in range(1, _HALVINGS):
            point = self._try(proposal, with_expectations)
            if point and point.objective >= least:
                return point
            here = model.to_vector()
            proposal = model.from_vector(here + (full.to_vector(like=model) - here) / 2**halvings)
        return self.point

    def _leap(self) -> Iterate | None:
        """SQUAREM. The step length comes from the ratio of gains, which unlike a norm is free of units."""
        first, second, third = self._recent
        self._recent = [third]
        gain, next_gain = second.objective - first.objective, third.objective - second.objective
        if not (gain > 0 and next_gain > 0):
            return None
        rate = math.sqrt(next_gain / gain)
        length = min(1 / (1 - rate), self._reach) if rate < 1 else self._reach
        if length < 2:
            return None
        like = maximise(third.model, self.expectations)
        a, b, c = (model.to_vector(like) for model in (second.model, third.model, like))
        with np.errstate(all="ignore"):
            far = self._try(like.from_vector(a + 2 * length * (b - a) + length**2 * (c - 2 * b + a)))
            # A plain step from there restores the floors, and damps what the leap stirred up.
            landed = far and far.expectations and self._try(maximise(far.model, far.expectations))
        if isinstance(landed, Iterate) and landed.objective > third.objective:
            self._reach *= 4 if length == self._reach else 1
            return landed
        self._reach = max(2.0, length / 4)
        return None
