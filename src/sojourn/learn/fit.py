"""`fit`: from data and a model or a family, to a `Fit`."""

import itertools
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import reduce
from typing import Literal

import numpy as np

from sojourn.common.arrays import Array, ArrayLike
from sojourn.common.checks import require_choice, require_count
from sojourn.common.progress import ProgressBar
from sojourn.data.column import Symbol
from sojourn.data.types import PartitionedData
from sojourn.emissions.base import Emission
from sojourn.engine.base import Engine
from sojourn.engine.cpu.pool import single_threaded_blas
from sojourn.errors import FitWarning, SojournError
from sojourn.learn.checkpoint import Checkpoint, Checkpointer
from sojourn.learn.collapse import floor_warnings, judge
from sojourn.learn.em import occupancy
from sojourn.learn.inspection import inspect_covariates, warn_of_uneven_times
from sojourn.learn.restrictions import Fixed, Restrictions, Shared, read_names
from sojourn.learn.result import Fit, Given
from sojourn.learn.run import FitOptions
from sojourn.learn.strategy import FitOutcome, maximise_likelihood
from sojourn.learn.template import make_template, read_settings, states_are_interchangeable
from sojourn.learn.training_set import TrainingSet
from sojourn.model import HMM, Seed, random_generator, require_model
from sojourn.parameters.constraints import Simplex
from sojourn.parameters.parameter import Prior
from sojourn.partitions.dask_cluster import DaskClient
from sojourn.partitions.resolve import resolve
from sojourn.state_order import state_order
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
    fixed: Fixed = (),
    shared: Shared = (),
    priors: Mapping[str, Prior | ArrayLike] | None = None,
    order_by: str | None = None,
    method: Literal["em", "direct"] = "em",
    restarts: int | None = None,
    warm: HMM | None = None,
    max_iter: int = 1000,
    tol: float | None = None,
    seed: Seed = 0,
    engine: Engine | str | DaskClient | None = None,
    checkpoint: Checkpoint | None = None,
    progress: bool = True,
) -> Fit:
    """Fit by maximum likelihood, or with `priors` by maximum posterior.

    Args:
        x: The data, in any form that `Sequences` takes, or a source of `Sequences` that can be read again.
        model: An emission, whose unset parameters are guessed from the data many times, keeping the best
            result. Or a whole model, from which one run begins.
        states: With an emission, their number K or their names. By default, the data's labels.
        transitions: With an emission, a (K, K) matrix or a kind such as `Durations()`. By default, dense.
        start: With an emission, the kind of start, a `Linear`, or (K,) probabilities from which a free one
            begins. It is free by default, but a lone sequence cannot inform it: then it is stationary, or
            uniform if the chain has no stationary distribution.
        fixed: What to leave alone: parameters, parts such as "transitions", or entries such as "mean[0]". An
            entry may bring its value, as in "mean[0]=3.14".
        shared: The parameters, or entries such as "coefficients[age]", that are one for all states. A list
            within the list makes all its entries one.
        priors: A `Prior`, or just its value, by parameter. With labels, the counts of moves and of first
            states are smoothed by default.
        order_by: The parameter, or line of the summary, by which the fitted states rise, such as "sd"; or
            fall, as with "-sd". By default it is the family's first parameter.
        method: "direct" climbs the gradient, and needs nothing of a family but its log-density.
        restarts: How many initial models to try. By default 24, or 8 for a family without an M-step.
        warm: An earlier fit of the same kind of model, as to an earlier window, to try beside those. It is
            passed over if its states or symbols are others.
        max_iter: The most iterations in a run.
        tol: A run has converged when an iteration gains less than this. By default 1e-6, or 1e-10 for each
            row if that is more. With 0, a run makes exactly `max_iter` plain Baum-Welch steps.
        seed: For the initial models. None draws afresh.
        engine: By default, every core. It may also be a Dask client.
        checkpoint: A file from which the same call takes up an interrupted fit where it stopped.
        progress: Whether a long fit shows its progress in a terminal.

    Returns:
        The fitted model, with its log-likelihood and the history of the runs.

    Examples:
        >>> counts = [1, 0, 2, 1, 1, 9, 11, 10, 8, 12] * 3
        >>> sj.fit(counts, sj.Poisson(), states=2, restarts=2).model.emission.rate.round(1)
        array([ 1., 10.])
    """
    require_count("max_iter", max_iter, 0, 10**9)
    require_count("restarts", 1 if restarts is None else restarts, 1, _MOST_RESTARTS)
    if tol is not None and not (isinstance(tol, int | float) and tol >= 0):
        raise SojournError(f"tol is {tol!r}, but must be a number from 0")
    require_choice("method", method, "em", "direct")
    if not isinstance(checkpoint, Checkpoint | None):
        raise SojournError(
            f"checkpoint is {checkpoint!r}, but must be such as sojourn.Checkpoint('fit.json')"
        )
    if warm is not None:
        require_model(warm, "warm=")
    if method == "direct" and checkpoint:
        raise SojournError("method='direct' takes no checkpoint")
    partitions, chosen = resolve(x, engine)
    schema, fixed, priors = partitions.schema(), read_names(fixed), priors or {}
    if order_by is not None and schema.labels is not None:
        raise SojournError("the labels say which state is which, so order_by does not go with them")
    with partitions.locating_errors(), single_threaded_blas(), ProgressBar(progress) as bar:
        iterations = itertools.count(1)

        def show_progress(log_likelihood: float) -> None:
            if bar.is_wanted:
                bar.show(f"fitting: {next(iterations):,} iterations, at {log_likelihood:.2f}")

        template = make_template(schema, model, states, transitions, start, fixed, priors)
        restrictions = Restrictions.read(template, fixed, shared)
        if restrictions and checkpoint:
            raise SojournError("a fit with shared or single fixed entries takes no checkpoint")
        options = FitOptions(
            settings=read_settings(template, fixed, priors, has_labels=schema.labels is not None),
            engine=chosen,
            tol=max(_TOLERANCE, _TOLERANCE_PER_ROW * schema.n_rows) if tol is None else tol,
            progress=show_progress,
            max_iter=max_iter,
            restarts=restarts,
            order_by=order_by,
            warm=warm,
            restrictions=restrictions,
            rng=random_generator(seed),
        )
        data = TrainingSet.of_sequences(partitions, template)
        warn_of_uneven_times(partitions, template)
        checkpointer = None if checkpoint is None else Checkpointer(checkpoint, template, data, options, seed)
        outcome = maximise_likelihood(template, data, options, method, checkpointer)
        result = conclude(outcome, data, schema.longest, order_by, restrictions)
    return replace(result, given=Given(x, tuple(fixed), restrictions.shared, dict(priors)))


def conclude(
    outcome: FitOutcome,
    data: TrainingSet,
    longest: int,
    order_by: str | None = None,
    restrictions: Restrictions | None = None,
) -> Fit:
    """The result for the user, with the states in order and any warnings. `longest` is a sequence's rows."""
    run, template, settings = outcome.best, outcome.template, outcome.best.options.settings
    fitted, rows_held = run.model, occupancy(run.model, run.expectations)
    restrictions = restrictions or Restrictions()
    if (are_named := restrictions.tell_states_apart(fitted)) and order_by is not None:
        raise SojournError(
            "the fixed or shared entries say which state is which, so order_by does not go with them"
        )
    uninformed = inspect_covariates(run, data)
    counted = settings
    if uninformed:
        counted = replace(restrictions, fixed=(*restrictions.fixed, *uninformed)).impose(
            outcome.skeleton, settings
        )[1]
    orders = []
    if are_interchangeable := not are_named and states_are_interchangeable(
        template, settings, data.has_labels
    ):
        order = np.argsort(fitted.emission.sort_key(), kind="stable")
        fitted, rows_held = fitted.reorder(order).replace(states=template.states), rows_held[order]
        orders.append(order)
    if order_by is not None:
        order = state_order(fitted, order_by)
        fitted, rows_held = fitted.reorder(order), rows_held[order]
        orders.append(order)
        fitted = fitted.replace(states=template.states) if are_interchangeable else fitted
    n_rows = max(round(data.counts.scored.sum()), 1)
    fitted = fitted.replace(n_rows_seen=n_rows, longest_seen=longest)
    if longest == 1 and type(template.transitions) is Dense and template.transitions.matrix is None:
        # No move was seen. In place of a random guess, every row is drawn as the first rows were.
        fitted = fitted.with_values({"transitions.matrix": np.tile(fitted.start, (fitted.n_states, 1))})
    if len(empty := np.flatnonzero(rows_held < _EMPTY)):
        names = ", ".join(repr(fitted.states[k]) for k in empty[:10])
        message = f"no data fell to state {names}, which keeps its parameters; try fewer states"
        warnings.warn(message, FitWarning, stacklevel=3)
    verdict = judge(run.model, run.expectations, data, settings)
    for message in floor_warnings(verdict, run.model, run.expectations, data, settings):
        warnings.warn(message, FitWarning, stacklevel=3)
    return Fit(
        model=fitted,
        log_likelihood=run.current.log_likelihood,
        history=np.array(run.history),
        converged=run.converged,
        n_parameters=outcome.skeleton.replace(longest_seen=longest).count_free(counted),
        n_rows=n_rows,
        n_sequences=int(data.counts.sequences.sum()),
        shares=rows_held / rows_held.sum(),
        restarts=tuple(map(np.array, outcome.histories)),
        collapsed=bool(verdict.collapsed.any()),
        inflation=verdict.inflation,
        estimated_zeros=_estimated_zeros(fitted, outcome.skeleton, orders),
    )


def _estimated_zeros(fitted: HMM, skeleton: HMM, orders: list[Array]) -> dict[str, Array]:
    """As `Fit` has them. `orders` are those that took the skeleton's states to the fitted model's."""
    rows = (item for item in fitted.emission.walk() if type(item.constraint) is Simplex)
    if not (zeros := {item.path: item.value == 0 for item in rows if not item.value.all()}):
        return {}
    like = reduce(HMM.reorder, orders, skeleton).emission
    return {
        f"emission.{own.path}": zeros[own.path] & (own.value > 0) for own in like.walk() if own.path in zeros
    }
