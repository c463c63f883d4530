"""`fit`: from data and a model or a family, to a `Fit`."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from sojourn import limits
from sojourn.arrays import Array, ArrayLike, slices
from sojourn.column import Symbol
from sojourn.emissions.base import Emission
from sojourn.engine.problem import Rows
from sojourn.engine.threads import Threads, engine_or_default, single_threaded_blas
from sojourn.errors import DataError, FitWarning, ModelError, SojournError
from sojourn.learn.em import Run, occupancy
from sojourn.learn.progress import progress_bar
from sojourn.learn.result import Fit
from sojourn.learn.search import Search
from sojourn.learn.starts import Starts
from sojourn.model import HMM, Seed, random_generator
from sojourn.parameters import Prior, as_floats
from sojourn.sequences import Sequences
from sojourn.transitions.base import Transitions
from sojourn.transitions.dense import Dense

_RESTARTS, _MOST_RESTARTS = 24, 10_000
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
    restarts: int | None = None,
    max_iter: int = 1000,
    tol: float | None = None,
    seed: Seed = 0,
    engine: Threads | None = None,
    progress: bool = True,
) -> Fit:
    """Fit by maximum likelihood, or with `priors` by maximum posterior.

    Given an emission and `states` (a number, or names), parameters without a value are guessed from the data,
    `restarts` times, and the best result is kept. Given a whole model, one run begins exactly there.

    `fixed` names parameters, or parts such as "transitions", to leave alone. A run has converged when an
    iteration gains less than `tol`; with `tol=0` it makes exactly `max_iter` plain Baum-Welch steps.
    """
    _require_count("max_iter", max_iter, 0, 10**9)
    _require_count("restarts", 1 if restarts is None else restarts, 1, _MOST_RESTARTS)
    if tol is not None and not (isinstance(tol, int | float) and tol >= 0):
        raise SojournError(f"tol is {tol!r}, but must be a number from 0")
    data, threads, rng = Sequences.of(x), engine_or_default(engine), random_generator(seed)
    tol = max(_TOLERANCE, _TOLERANCE_PER_ROW * data.n_rows) if tol is None else tol

    with data.locating_errors(), single_threaded_blas(), progress_bar(progress) as on_step:
        template = _template(data, model, states, transitions, start).bind(data)
        template = template.fitting(_fixed_paths(template, fixed), _prior_paths(template, priors or {}))
        rows = template.prepare(data)
        n_scored = _count_scored(template, rows)
        if template.unset():
            search = Search(template, rows, threads, max_iter, tol, rng, on_step)
            _check_priors(search.layout)
            run = search.best(restarts or _RESTARTS)
            runs, layout = search.runs, search.layout
        else:
            if (restarts or 1) > 1:
                raise SojournError("restarts need something to vary, but every parameter has a value")
            layout = _check_priors(Starts(template, rows).plain(rng))
            run = Run(layout, rows, threads, tol, on_step).advance(max_iter, is_final=True)
            runs = [run]

    fitted, rows_held = run.model.fitting(), occupancy(run.model, run.expectations)
    if _states_are_interchangeable(template, rows, start, model):
        order = np.argsort(fitted.emission.sort_key(), kind="stable")
        fitted, rows_held = fitted.reorder(order).replace(states=template.states), rows_held[order]
    _warn(fitted, rows_held)
    histories = tuple(np.array(each.history) for each in runs)
    scores = run.point.log_likelihood, np.array(run.history), run.converged, layout.n_parameters
    return Fit(fitted, *scores, n_scored, len(data), rows_held / len(rows), histories)


def _require_count(name: str, value: object, least: int, most: int) -> None:
    if not isinstance(value, int | np.integer) or not least <= value <= most:
        raise SojournError(f"{name} is {value!r}, but must be a whole number from {least} to {most:,}")


def _template(data: Sequences, model: Any, states: Any, transitions: Any, start: Any) -> HMM:
    """The model to fit, in which parameters may be unset."""
    if isinstance(model, HMM):
        if transitions is not None or start is not None or states not in (None, model.n_states):
            raise ModelError("states, transitions and start go with an emission; a model has its own")
        return model
    if isinstance(states, int | np.integer):
        _require_count("states", states, 1, limits.CHAIN_STATES)
        if states > data.n_rows:
            raise DataError(f"{states:,} states cannot be fitted to {data.n_rows:,} rows")
        states = range(states)
    return HMM(Dense() if transitions is None else transitions, model, start, states)


def _fixed_paths(model: HMM, fixed: Iterable[str] | str) -> list[str]:
    items = [item for name in ([fixed] if isinstance(fixed, str) else fixed) for item in model.find(name)]
    if unset := [item.path for item in items if item.value is None]:
        raise ModelError(f"{unset[0]} is to be fixed, but has no value")
    return [item.path for item in items]


def _prior_paths(model: HMM, priors: Mapping[str, Prior | ArrayLike]) -> dict[str, Prior]:
    paths = {}
    for name, given in priors.items():
        prior = given if isinstance(given, Prior) else Prior(given)
        items = [item for item in model.find(name) if item.name in item.owner.takes_priors]
        if len(items) != 1:
            raise ModelError(f"a prior for {name!r} must mean one parameter that takes one, not {len(items)}")
        paths[items[0].path] = Prior(
            *(as_floats(f"the prior for {name}", part) for part in (prior.value, prior.weight))
        )
    return paths


def _check_priors(model: HMM) -> HMM:
    for item in model.walk():
        if prior := item.owner.priors.get(item.name):
            for part, signed in (
                (np.asarray(prior.value), item.name in ("mean", "covariance")),
                (np.asarray(prior.weight), False),
            ):
                fits = part.ndim <= item.value.ndim and all(
                    a in (1, b) for a, b in zip(part.shape[::-1], item.value.shape[::-1], strict=False)
                )
                if not fits or not np.isfinite(part).all() or not (signed or (part >= 0).all()):
                    raise ModelError(
                        f"the prior for {item.path} has {part.tolist()}, unfit for shape {item.value.shape}"
                    )
    return model


def _count_scored(model: HMM, rows: Rows) -> int:
    count = sum(int(model.emission.scored(rows.values[part]).sum()) for part in slices(len(rows)))
    if count == 0:
        raise DataError("there is nothing to fit: every row is missing")
    return count


def _states_are_interchangeable(template: HMM, rows: Rows, start: Any, model: Any) -> bool:
    """Whether nothing that the user gave tells the states apart."""
    by_state = [item for item in template.walk() if item.value is not None and item.path != "start"]
    ordered = template.transitions.partition(np.zeros(1), template.n_states) is not None
    told_apart = any(
        np.ndim(prior.value) or np.ndim(prior.weight)
        for item in template.walk()
        for prior in item.owner.priors.values()
    )
    return not (by_state or ordered or told_apart or np.ptp(template.start) or rows.labels is not None)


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
