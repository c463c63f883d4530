"""`fit`: from data and a model or a family, to a `Fit`."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any, Literal

import numpy as np

from sojourn.arrays import Array, ArrayLike, slices
from sojourn.column import Symbol
from sojourn.emissions.base import Emission
from sojourn.engine.problem import Rows
from sojourn.engine.threads import Threads, engine_or_default, single_threaded_blas
from sojourn.errors import DataError, FitWarning, SojournError
from sojourn.learn.effort import Effort
from sojourn.learn.em import occupancy
from sojourn.learn.progress import progress_bar
from sojourn.learn.result import Fit
from sojourn.learn.strategy import maximise_likelihood
from sojourn.learn.template import make_template, require_count, states_are_interchangeable, with_settings
from sojourn.model import HMM, Seed, random_generator
from sojourn.parameters import Prior
from sojourn.sequences import Sequences
from sojourn.transitions.base import Transitions

_MOST_RESTARTS = 10_000
_TOLERANCE, _TOLERANCE_PER_ROW = 1e-6, 1e-10
_EMPTY = 1e-6  # expected rows


def fit(
    x: Any,
    model: HMM | Emission,
    states: int | Iterable[Symbol] | None = None,
    *,
    transitions: ArrayLike | Transitions | None = None,
    start: ArrayLike | None = None,
    fixed: Iterable[str] | str = (),
    priors: Mapping[str, Prior | ArrayLike] | None = None,
    method: Literal["em", "direct"] = "em",
    restarts: int | None = None,
    max_iter: int = 1000,
    tol: float | None = None,
    seed: Seed = 0,
    engine: Threads | None = None,
    progress: bool = True,
) -> Fit:
    """Fit by maximum likelihood, or with `priors` by maximum posterior.

    Given an emission and `states` (a number, or names; by default the data's labels), parameters without a
    value are guessed from the data, `restarts` times, and the best result is kept. Given a whole model, one
    run begins exactly there.

    `fixed` names parameters, or parts such as "transitions", to leave alone. A run has converged when an
    iteration gains less than `tol`; with `tol=0` it makes exactly `max_iter` plain Baum-Welch steps.
    `method="direct"` climbs the gradient instead, and needs nothing of a family but its log-density.
    """
    require_count("max_iter", max_iter, 0, 10**9)
    require_count("restarts", 1 if restarts is None else restarts, 1, _MOST_RESTARTS)
    if tol is not None and not (isinstance(tol, int | float) and tol >= 0):
        raise SojournError(f"tol is {tol!r}, but must be a number from 0")
    if method not in ("em", "direct"):
        raise SojournError(f"method is {method!r}, but must be 'em' or 'direct'")
    data = Sequences.of(x)
    tol = max(_TOLERANCE, _TOLERANCE_PER_ROW * data.n_rows) if tol is None else tol

    with data.locating_errors(), single_threaded_blas(), progress_bar(progress) as on_step:
        template = with_settings(make_template(data, model, states, transitions, start), fixed, priors or {})
        rows = template.prepare(data)
        n_scored = _count_scored(template, rows)
        effort = Effort(restarts, max_iter, tol, random_generator(seed), engine_or_default(engine), on_step)
        found = maximise_likelihood(template, rows, effort, method)

    run = found.best
    fitted, rows_held = run.model.fitting(), occupancy(run.model, run.expectations)
    if states_are_interchangeable(template, rows):
        order = np.argsort(fitted.emission.sort_key(), kind="stable")
        fitted, rows_held = fitted.reorder(order).replace(states=template.states), rows_held[order]
    _warn(fitted, rows_held)
    return Fit(
        model=fitted,
        log_likelihood=run.point.log_likelihood,
        history=np.array(run.history),
        converged=run.converged,
        n_parameters=found.n_parameters,
        n_rows=n_scored,
        n_sequences=len(data),
        shares=rows_held / len(rows),
        restarts=tuple(map(np.array, found.histories)),
    )


def _count_scored(model: HMM, rows: Rows) -> int:
    count = sum(np.count_nonzero(model.emission.scored(rows.values[part])) for part in slices(len(rows)))
    if count == 0:
        raise DataError("there is nothing to fit: every row is missing")
    return int(count)


def _warn(model: HMM, rows_held: Array) -> None:
    if len(empty := np.flatnonzero(rows_held < _EMPTY)):
        names = ", ".join(repr(model.states[k]) for k in empty[:10])
        message = f"no data fell to state {names}, which keeps its parameters; try fewer states"
        warnings.warn(message, FitWarning, stacklevel=3)
    if model.emission.collapsed():
        message = (
            "a spread is held at its floor, so the likelihood is inflated: a state sits on repeated "
            "values, or a column is constant or follows from others; try fewer states or another family"
        )
        warnings.warn(message, FitWarning, stacklevel=3)
