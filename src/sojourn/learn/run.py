"""The driver that every optimiser shares: history, convergence, step halving and a callback.

A kind of step subclasses `Run` and defines `_iterate`. EM, L-BFGS and online EM are the three.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol, Self, TypeVar

import numpy as np

from sojourn.engine.base import Engine, Expectations
from sojourn.errors import DataError, ModelError
from sojourn.learn.restrictions import Restrictions
from sojourn.learn.training_set import TrainingSet
from sojourn.model import HMM
from sojourn.parameters.component import Component
from sojourn.parameters.estimation import FitSettings


class Scored(Protocol):
    @property
    def objective(self) -> float: ...


Candidate = TypeVar("Candidate", bound=Scored)
Moved = TypeVar("Moved", bound=Component)


BROKEN = DataError, ModelError, np.linalg.LinAlgError
"""What a proposed model raises if it is invalid, or makes the data impossible."""


@dataclass(eq=False)
class Iterate:
    """A model and its score. `objective` adds the log prior to the log-likelihood."""

    model: HMM
    log_likelihood: float
    objective: float
    expectations: Expectations | None

    has_statistics = True
    """Whether an M-step can be made from `expectations`, if there are any."""

    @property
    def has_e_step(self) -> bool:
        return self.expectations is not None

    def may_be_at_floor(self) -> bool:
        """False if it is known, without a look at the model, that no spread is at its floor."""
        return True


@dataclass(frozen=True)
class RunOptions:
    """A run has converged when an iteration gains less than `tol`; with 0, it never has."""

    settings: FitSettings
    engine: Engine
    tol: float = 0.0
    callback: Callable[["Run"], None] = lambda run: None
    """Called after each iteration. It may call the run's `stop` or `move_to`."""
    progress: Callable[[float], None] = lambda log_likelihood: None
    """Told the log-likelihood after each iteration of each run."""


@dataclass(frozen=True, kw_only=True)
class FitOptions(RunOptions):
    """What a whole fit is told, beyond what each of its runs is."""

    max_iter: int
    restarts: int | None = None
    order_by: str | None = None
    warm: HMM | None = None
    """An earlier fit, to try beside the other initial models."""
    restrictions: Restrictions = field(default_factory=Restrictions)
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))


class Run(ABC):
    """One optimisation, from one initial model.

    `current` is where it stands. `history` holds the log-likelihood at first and after each iteration.
    """

    def __init__(self, model: HMM | Iterate, data: TrainingSet, options: RunOptions) -> None:
        """`model` may come already scored."""
        self.data, self.options = data, options
        self.history: list[float] = []
        self.n_iterations = 0
        self.converged = self.is_stopped = False
        self._accept(model if isinstance(model, Iterate) else self._evaluate(model))

    @abstractmethod
    def _iterate(self, max_iter: int) -> None:
        """Make some iterations, up to `max_iter` in all. Each calls `_accept`, then `_end_iteration`."""

    @property
    def model(self) -> HMM:
        return self.current.model

    @property
    def expectations(self) -> Expectations:
        """Those of the latest E-step."""
        assert self.last_e_step.expectations is not None
        return self.last_e_step.expectations

    def goes_on(self, max_iter: int) -> bool:
        """Whether it has neither converged, nor been stopped, nor made `max_iter` iterations in all."""
        return not (self.converged or self.is_stopped) and self.n_iterations < max_iter

    def advance(self, max_iter: int) -> Self:
        """Iterate for as long as it `goes_on`."""
        while self.goes_on(max_iter):
            self._iterate(max_iter)
        return self

    def stop(self) -> None:
        """Make no more iterations."""
        self.is_stopped = True

    def move_to(self, model: HMM) -> None:
        """Make this model the result of the latest iteration, whether or not it scores better."""
        moved = self._evaluate(model)
        self.history.pop()
        self.converged = False
        self._accept(moved)

    def _evaluate(self, model: HMM, with_expectations: bool = True) -> Iterate:
        return evaluate(model, self.data, self.options, with_expectations)

    def _try(self, model: HMM, with_expectations: bool = True) -> Iterate | None:
        """As `_evaluate`, but None for a proposal that is broken or makes the data impossible."""
        try:
            with np.errstate(all="ignore"):
                return self._evaluate(model, with_expectations)
        except BROKEN:
            return None

    def _accept(self, iterate: Iterate) -> None:
        self.current = iterate
        if iterate.has_e_step:
            self.last_e_step = iterate
        self.history.append(iterate.log_likelihood)

    def _is_level_with(self, earlier: Iterate) -> bool:
        """Whether the gain since then is below the tolerance."""
        return self.options.tol > 0 and self.current.objective - earlier.objective < self.options.tol

    def _end_iteration(self) -> None:
        self.n_iterations += 1
        self.options.progress(self.current.log_likelihood)
        self.options.callback(self)


def evaluate(model: HMM, data: TrainingSet, options: RunOptions, with_expectations: bool = True) -> Iterate:
    """A model's score, with or without the E-step. An impossible sequence is an error."""
    if with_expectations:
        log_likelihood, expected = data.expectations(model, options.engine)
    else:
        log_likelihood, expected = data.log_likelihood(model, options.engine), None
    return Iterate(model, log_likelihood, log_likelihood + model.log_prior(options.settings), expected)


def halve_step(attempt: Callable[[float], Candidate | None], least: float, tries: int) -> Candidate | None:
    """The first of `attempt(1)`, `attempt(1/2)`, `attempt(1/4)`, ... whose objective is at least `least`."""
    for halvings in range(tries):
        candidate = attempt(0.5**halvings)
        if candidate is not None and candidate.objective >= least:
            return candidate
    return None


def part_way(origin: Moved, target: Moved, share: float, settings: FitSettings) -> Moved:
    """The component a `share` of the way to `target`, along a line in the unconstrained parameters."""
    if share == 1:
        return target
    here = origin.to_vector(settings)
    return origin.from_vector(here + share * (target.to_vector(settings, like=origin) - here), settings)
