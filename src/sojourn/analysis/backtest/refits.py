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
from sojourn.learn.result import Fit
from sojourn.learn.template import can_be_reordered, make_template, read_names, read_settings
from sojourn.model import HMM
from sojourn.state_order import state_order

Result = TypeVar("Result")

_REAL_GAIN = 1e-3  # in log-likelihood, by which a fresh start must beat the last model
_OF_ANY_MODEL: tuple[str, ...] = ("method", "max_iter", "tol", "seed", "engine")
_OF_FRESH_STARTS = ("transitions", "start", "restarts")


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
        self._settings = read_settings(self.template, fixed, priors)
        self._may_reorder = can_be_reordered(self.template, self._settings)
        if self._order_by is not None and not self._may_reorder:
            raise ModelError("fixed values, priors or the transitions tell these states apart: drop order_by")
        self._last: HMM | None = None
        self.warnings: list[str] = []

    def refit(self, window: Sequences) -> HMM:
        """The model for a window. One that has nothing to fit keeps the last model."""
        last, tried = self._last, []
        if last is not None and last.n_states > 1:
            options = {name: value for name, value in self._options.items() if name not in _OF_FRESH_STARTS}
            with suppress(DataError):  # such as a symbol that is new to it
                tried.append(_quiet_fit(window, last, None, options))
        try:
            tried.append(_quiet_fit(window, *self._fresh, self._options))
        except DataError:
            if last is None:
                raise
        if not tried:
            assert last is not None
            return last
        ranks = [(not found.collapsed, self._objective(found)) for found, _ in tried]
        is_fresh = ranks[-1] > (ranks[0][0], ranks[0][1] + _REAL_GAIN)
        best, messages = tried[-1 if is_fresh else 0]
        self.warnings += messages[:1]
        self._last = self._in_order(best.model, window)
        return self._last

    def _objective(self, found: Fit) -> float:
        return found.log_likelihood + found.model.log_prior(self._settings)

    def _in_order(self, model: HMM, window: Sequences) -> HMM:
        if self._order_by is not None:
            order = state_order(model, self._order_by)
        elif self._last is not None and self._may_reorder and model.n_states > 1:
            order = _matching(self._last, model, window, self._options.get("engine"))
        else:
            return model
        return model.reorder(order).replace(states=model.states)


def _quiet_fit(
    window: Sequences, model: HMM | Emission, states: Any, options: dict[str, Any]
) -> tuple[Fit, list[str]]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", FitWarning)
        found = fit(window, model, states, **options)
    return found, [str(warning.message) for warning in caught]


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
    if not family.children():  # with no hidden variable, one start finds the optimum
        kept["restarts"] = 1
    if isinstance(model, HMM):
        data = model.columns_read(data)
    return Refits(data, family.with_values(unset), 1, kept)
