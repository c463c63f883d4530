"""Fitting window after window, with states that keep their identity."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import numpy as np

from sojourn.analysis.predictive import named_schema
from sojourn.common.arrays import Array
from sojourn.data.sequences import Sequences
from sojourn.emissions.base import Emission
from sojourn.errors import DataError, FitWarning, ModelError
from sojourn.learn.fit import fit
from sojourn.learn.restrictions import Restrictions, read_names
from sojourn.learn.template import can_be_reordered, make_template, read_settings
from sojourn.model import HMM
from sojourn.state_order import state_order

Result = TypeVar("Result")

# With the last model they fill a vector. Each refit draws others, and the best optimum so far is handed on.
_LATER_RESTARTS = 7
_OF_ANY_MODEL: tuple[str, ...] = ("method", "max_iter", "tol", "seed", "engine")


class Refits:
    """Each call of `refit` tries the last model and fresh starts. `options` are those of `fit`.

    `template` is bound to all the `data`, so it may serve to check them, but never in a fit.
    `warnings` has the first of each refit that gave any.
    """

    def __init__(self, data: Sequences, model: HMM | Emission, states: Any, options: dict[str, Any]) -> None:
        self._fresh = model, states
        self._options: dict[str, Any] = options | {"progress": False}
        self._options |= {"fixed": read_names(options.get("fixed", ()))}
        self._order_by = self._options.pop("order_by", None)
        fixed, priors = self._options["fixed"], options.get("priors") or {}
        self.template = make_template(
            data, model, states, options.get("transitions"), options.get("start"), fixed, priors
        )
        self._may_reorder = can_be_reordered(self.template, read_settings(self.template, fixed, priors))
        restrictions = Restrictions.read(self.template, fixed, options.get("shared", ()))
        self._restrictions, self._options = restrictions, self._options | {"shared": restrictions.shared}
        if self._order_by is not None and not self._may_reorder:
            raise ModelError("fixed values, priors or the transitions tell these states apart: drop order_by")
        self._last: HMM | None = None
        self._count = 0
        self.warnings: list[str] = []

    def refit(self, window: Sequences) -> HMM:
        """The model for a window. One that has nothing to fit keeps the last model."""
        try:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", FitWarning)
                model = self._fit(window)
        except DataError:
            if self._last is None:
                raise
            return self._last
        self.warnings += [str(warning.message) for warning in caught[:1]]
        self._last = self._in_order(model, window)
        return self._last

    def _fit(self, window: Sequences) -> HMM:
        options: dict[str, Any] = self._options | {
            "seed": self._options["seed"] + self._count,
            "warm": self._last,
        }
        if self._last is not None and self.template.unset():
            options["restarts"] = options.get("restarts") or _LATER_RESTARTS
        self._count += 1
        return fit(window, *self._fresh, **options).model

    def _in_order(self, model: HMM, window: Sequences) -> HMM:
        if self._restrictions.tell_states_apart(model):
            return model
        if self._order_by is not None:
            order = state_order(model, self._order_by)
        elif self._last is not None and self._may_reorder and model.n_states > 1:
            order = _matching(self._last, model, window, self._options.get("engine"))
        else:
            return model
        return model.reorder(order).replace(states=model.states)


class _WithOneOptimum(Refits):
    """With no hidden variable there is nothing to search for, and the last model is the quickest start."""

    def _fit(self, window: Sequences) -> HMM:
        if self._last is not None:
            with suppress(DataError):  # it may rule out a new row
                return fit(window, self._last, **self._options).model
        return fit(window, *self._fresh, start="uniform", restarts=1, **self._options).model


def _matching(last: HMM, model: HMM, window: Sequences, engine: Any) -> Array:
    """(K,): for each of the last model's states, the new state that rises and falls with it in the window."""
    from scipy.optimize import linear_sum_assignment

    def smoothed(own: HMM) -> Array:
        return np.asarray(past_impossible_rows(partial(own.smooth, engine=engine), own, window)[0])

    before, now = smoothed(last), smoothed(model)
    shared = before.T @ now
    # By shared rows alone, any large state would resemble any other. They only break ties.
    covariance = shared - np.outer(before.sum(axis=0), now.mean(axis=0))
    return np.asarray(linear_sum_assignment(covariance + 1e-3 * shared, maximize=True)[1])


def past_impossible_rows(
    job: Callable[[Sequences], Result], model: HMM, data: Sequences
) -> tuple[Result, list[int]]:
    """The job's result, with any row that the model rules out taken as missing; and those rows.

    The data are known to suit the family. But a fit rules out what its window lacked, such as a new symbol.
    """
    impossible: list[int] = []
    while True:
        try:
            return job(data), impossible
        except DataError as error:
            if error.row is None or error.row in impossible:
                raise
            impossible.append(error.row)
            data = data.blanked(error.row, named_schema(model, data).modelled)


def one_state(data: Sequences, model: HMM | Emission, options: dict[str, Any]) -> Refits | None:
    """The same family with one state and no given values; None if it has no parameter for each state."""
    family = model.emission if isinstance(model, HMM) else model
    items = list(family.walk())
    if not any("state" in item.axes for item in items):
        return None
    unset: dict[str, Any] = dict.fromkeys(item.path for item in items)
    kept = {name: options[name] for name in _OF_ANY_MODEL if name in options}
    return (Refits if family.children() else _WithOneOptimum)(data, family.with_values(unset), 1, kept)
