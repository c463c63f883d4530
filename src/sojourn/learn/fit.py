"""`fit`: from data and a model or a family, to a `Fit`."""

import itertools
import warnings
from collections.abc import Iterable, Mapping
from typing import Literal

import numpy as np

from sojourn.common.arrays import Array, ArrayLike
from sojourn.common.checks import require_count
from sojourn.common.progress import ProgressBar
from sojourn.data.column import Symbol
from sojourn.data.types import PartitionedData
from sojourn.emissions.base import Emission
from sojourn.engine.base import Engine
from sojourn.engine.cpu.pool import single_threaded_blas
from sojourn.errors import DataError, FitWarning, SojournError
from sojourn.learn.checkpoint import Checkpointer, Store
from sojourn.learn.collapse import judge, warn_of_repeats
from sojourn.learn.em import occupancy
from sojourn.learn.options import FitOptions
from sojourn.learn.result import Fit
from sojourn.learn.strategy import maximise_likelihood
from sojourn.learn.template import make_template, states_are_interchangeable
from sojourn.learn.training_set import TrainingSet
from sojourn.model import HMM, Seed, random_generator
from sojourn.parameters.parameter import Prior
from sojourn.partitions.base import InMemory
from sojourn.partitions.dask_cluster import DaskClient
from sojourn.partitions.resolve import resolve
from sojourn.transitions.base import Transitions
from sojourn.transitions.dense import Dense

_MOST_RESTARTS = 10_000
_TOLERANCE, _TOLERANCE_PER_ROW = 1e-6, 1e-10
_EMPTY = 1e-6  # expected rows


def fit(
    x: PartitionedData,
    model: HMM | Emission,
    states: int | Iterable[Symbol] | None = None,
    *,
    transitions: ArrayLike | Transitions | None = None,
    start: ArrayLike | Literal["free", "stationary", "uniform"] | None = None,
    fixed: Iterable[str] | str = (),
    priors: Mapping[str, Prior | ArrayLike] | None = None,
    method: Literal["em", "direct"] = "em",
    restarts: int | None = None,
    max_iter: int = 1000,
    tol: float | None = None,
    seed: Seed = 0,
    engine: Engine | DaskClient | None = None,
    checkpoint: Store | None = None,
    progress: bool = True,
) -> Fit:
    """Fit by maximum likelihood, or with `priors` by maximum posterior.

    Given an emission and `states` (a number, or names; by default the data's labels), parameters without a
    value are guessed from the data, `restarts` times, and the best result is kept. Given a whole model, one
    run begins exactly there.

    A lone sequence cannot inform the start, which by default is then stationary, or uniform if the chain has
    no stationary distribution; `start="free"` fits it all the same. With labels, the counts of moves and of
    first states are smoothed.

    `fixed` names parameters, or parts such as "transitions", to leave alone. A run has converged when an
    iteration gains less than `tol`; with `tol=0` it makes exactly `max_iter` plain Baum-Welch steps.
    `method="direct"` climbs the gradient instead, and needs nothing of a family but its log-density.

    `x` may also be a source of `Sequences` that can be read again and again, and `engine` a Dask client.
    With `checkpoint=Checkpoint(path)`, the same call takes up an interrupted fit where it stopped.
    """
    require_count("max_iter", max_iter, 0, 10**9)
    require_count("restarts", 1 if restarts is None else restarts, 1, _MOST_RESTARTS)
    if tol is not None and not (isinstance(tol, int | float) and tol >= 0):
        raise SojournError(f"tol is {tol!r}, but must be a number from 0")
    if method not in ("em", "direct"):
        raise SojournError(f"method is {method!r}, but must be 'em' or 'direct'")
    if not isinstance(checkpoint, Store | None) or hasattr(checkpoint, "fileno"):
        raise SojournError(
            f"checkpoint is {checkpoint!r}, but must be such as sojourn.Checkpoint('fit.json')"
        )
    partitions, chosen = resolve(x, engine)
    if method == "direct" and (checkpoint or not isinstance(partitions, InMemory)):
        raise SojournError("method='direct' needs the data in this machine's memory, and takes no checkpoint")
    schema = partitions.schema()
    tol = max(_TOLERANCE, _TOLERANCE_PER_ROW * schema.n_rows) if tol is None else tol
    with partitions.locating_errors(), single_threaded_blas(), ProgressBar(progress) as bar:
        steps = itertools.count(1)

        def on_step(log_likelihood: float) -> None:
            bar.show(f"fitting: {next(steps):,} iterations, at {log_likelihood:.2f}")

        template = make_template(schema, model, states, transitions, start, fixed, priors or {})
        data = TrainingSet(partitions.mapped(template.prepare), template)
        if not data.counts.scored.any():
            raise DataError("there is nothing to fit: every row is missing, or lacks a lag or covariate")
        options = FitOptions(restarts, max_iter, tol, random_generator(seed), chosen, on_step)
        checkpointer = None if checkpoint is None else Checkpointer(checkpoint, template, data, options, seed)
        found = maximise_likelihood(template, data, options, method, checkpointer)

    run = found.best
    fitted, rows_held = run.model.fitting(), occupancy(run.model, run.expectations)
    if states_are_interchangeable(template, data.has_labels):
        order = np.argsort(fitted.emission.sort_key(), kind="stable")
        fitted, rows_held = fitted.reorder(order).replace(states=template.states), rows_held[order]
    n_rows, longest = int(data.counts.scored.sum()), schema.longest
    fitted = fitted.replace(n_rows_seen=n_rows, longest_seen=longest)
    if longest == 1 and type(template.transitions) is Dense and template.transitions.matrix is None:
        # No move was seen. In place of a random guess, every row is drawn as the first rows were.
        fitted = fitted.with_values({"transitions.matrix": np.tile(fitted.start, (fitted.n_states, 1))})
    _warn(fitted, rows_held)
    warn_of_repeats(run.model, run.expectations, data)
    verdict = judge(run.model, run.expectations, data)
    return Fit(
        model=fitted,
        log_likelihood=run.point.log_likelihood,
        history=np.array(run.history),
        converged=run.converged,
        n_parameters=found.layout.replace(longest_seen=longest).n_parameters,
        n_rows=n_rows,
        n_sequences=int(data.counts.sequences.sum()),
        shares=rows_held / len(data),
        restarts=tuple(map(np.array, found.histories)),
        collapsed=bool(verdict.collapsed.any()),
        inflation=verdict.inflation,
    )


def _warn(model: HMM, rows_held: Array) -> None:
    if len(empty := np.flatnonzero(rows_held < _EMPTY)):
        names = ", ".join(repr(model.states[k]) for k in empty[:10])
        message = f"no data fell to state {names}, which keeps its parameters; try fewer states"
        warnings.warn(message, FitWarning, stacklevel=3)
