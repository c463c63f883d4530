"""Forecasts of the states and the observations."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sojourn.analysis import figures
from sojourn.analysis.forecast.origin import Origin, require_draws
from sojourn.analysis.forecast.summaries import Draws, RowSummary
from sojourn.common import formatting, limits
from sojourn.common.arrays import Array, FloatArray, IntArray
from sojourn.data.column import Symbol
from sojourn.data.types import SequenceData
from sojourn.engine.base import Engine
from sojourn.errors import ModelError
from sojourn.model import HMM, Seed, random_generator, require_model
from sojourn.stream import Filter

LEVELS = (0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975)


@dataclass(frozen=True, eq=False, repr=False)
class Forecast:
    """What `forecast` gives: a row for each step ahead, with several sequences stacked in input order.

    Examples:
        >>> model = sj.HMM([[0.9, 0.1], [0.1, 0.9]], sj.Poisson([2, 9]))
        >>> sj.forecast(model, [1, 5, 11], steps=2).probabilities.round(2).tolist()
        [[0.1, 0.9], [0.18, 0.82]]
    """

    steps: IntArray
    """(rows,): how far ahead each row is, from 1."""
    times: Any
    """(rows,): each row's time, if the data's times are regular; otherwise None."""
    keys: Array | None
    """(rows,): each row's sequence, if the data were read with `by=`."""
    states: tuple[Symbol, ...]
    """The names of the K states."""
    probabilities: FloatArray
    """(rows, K): each state's probability."""
    columns: tuple[str, ...]
    """The names of the D modelled columns."""
    mean: FloatArray
    """(rows,), or (rows, D) for several columns. NaN for text, and where the distribution has no mean."""
    quantiles: dict[float, FloatArray]
    """By level, in the shape of `mean`."""
    exact: Array
    """In the shape of `mean`: False where the states, the mean or the quantiles come from simulation."""
    symbols: dict[str, dict[Symbol, FloatArray]]
    """For each categorical column, each symbol's probability (rows,)."""
    continuing: FloatArray
    """(rows,): the probability that the sequence lasts so long, on which all the rest is conditional."""
    stationary: FloatArray | None
    """(K,): each state's share of rows in the long run; None if there is no single such distribution."""
    expected_durations: FloatArray | None
    """(K,): the mean number of rows in a stay; None if covariates decide it."""

    def table(self) -> dict[str, Array]:
        """The forecast as named columns, from which pandas or Polars can make a frame.

        Returns:
            Arrays of (rows,). Of many symbols, only the likeliest 50 are listed.

        Examples:
            >>> model = sj.HMM([[0.9, 0.1], [0.1, 0.9]], sj.Poisson([2, 9]))
            >>> list(sj.forecast(model, [1, 5, 11], quantiles=0.9).table())
            ['step', 'p_0', 'p_1', 'mean', 'q0.9']
        """
        continuing = self.continuing if (self.continuing < 1).any() else None
        found = {"mean": self.mean} | figures.by_level("q", self.quantiles)
        return (
            figures.present(sequence=self.keys, step=self.steps, time=self.times, continuing=continuing)
            | figures.by_state(self.states, self.probabilities)
            | figures.by_column(self.columns, found, self.symbols)
        )

    def long_run(self, unit: str = "rows") -> dict[str, Array]:
        """`stationary` and `expected_durations` under titles for a table, leaving out any that is None."""
        lines = {
            "share in the long run": self.stationary,
            f"expected duration ({unit})": self.expected_durations,
        }
        return {title: line for title, line in lines.items() if line is not None}

    def __repr__(self) -> str:
        paragraphs = [figures.as_text(self.table())]
        if lines := self.long_run():
            paragraphs.append(formatting.by_state(self.states, lines).text())
        return "\n\n".join(paragraphs)


def forecast(
    model: HMM,
    x: SequenceData | Filter,
    steps: int = 10,
    *,
    quantiles: Iterable[float] | float = LEVELS,
    covariates: SequenceData | None = None,
    draws: int = 100_000,
    seed: Seed = 0,
    engine: Engine | str | None = None,
) -> Forecast:
    """The distribution of the states and the observations in the rows that follow each sequence.

    Args:
        model: A model with all its parameters.
        x: The rows so far, in any form that `Sequences` takes; or a `Filter` of this model.
        steps: How many rows to look ahead.
        quantiles: The levels, between 0 and 1.
        covariates: If the model has any, a table of their future values: a row for each step, or for each
            step of each sequence. In continuous time it may have the "time" of each; by default they are one
            unit apart.
        draws: How many futures to simulate for what has no formula, such as the quantiles of an
            autoregression after its first step, or the states then if the moves follow a modelled column.
        seed: For those futures.
        engine: By default, every core.

    Returns:
        The states' probabilities, the means and the quantiles, in `steps` rows for each sequence.

    Examples:
        >>> model = sj.HMM([[0.9, 0.1], [0.1, 0.9]], sj.Poisson([2, 9]))
        >>> ahead = sj.forecast(model, [1, 5, 11], steps=3)
        >>> ahead.mean.round(2), ahead.quantiles[0.5]
        (array([8.3 , 7.74, 7.29]), array([8., 8., 8.]))
    """
    require_model(model, "forecast")
    require_draws(draws)
    levels, rng = figures.read_levels(quantiles), random_generator(seed).spawn(1)[0]
    origin = Origin(model, x, steps, covariates, engine)
    (summary, continuing), names = summarise(model, origin, levels, draws, rng), origin.columns.modelled
    shape = (len(summary.mean),) if len(names) == 1 else summary.mean.shape
    return Forecast(
        **origin.places(),
        states=model.states,
        probabilities=model.joint_chain.by_state(summary.states),
        columns=names,
        mean=summary.mean.reshape(shape),
        quantiles=dict(zip(levels.tolist(), summary.quantiles.reshape(len(levels), *shape), strict=True)),
        exact=summary.exact.reshape(shape),
        symbols=summary.symbols,
        continuing=np.ones(len(continuing)) if model.end is None else continuing,
        stationary=_stationary(model),
        expected_durations=model.transitions.expected_durations(),
    )


def summarise(
    model: HMM, origin: Origin, levels: Array, draws: int, rng: np.random.Generator
) -> tuple[RowSummary, Array]:
    """The steps of all the sequences, stacked, and the probability (rows,) of lasting until each."""
    futures, steps, columns = origin.futures, origin.steps, origin.columns
    width = model.n_states + len(columns.in_block) * (len(levels) + 2)
    limits.require(len(futures) * steps * width, limits.RESULT_CELLS, "forecast values")

    def simulated(is_needed: Array) -> Iterator[Draws]:
        for number in np.flatnonzero(is_needed.reshape(len(futures), -1).any(axis=1)).tolist():
            for row, drawn in enumerate(futures[number].weighted_draws(draws, rng), number * steps):
                yield row, *drawn

    states, going_on = zip(*(own.states(draws, rng) for own in futures), strict=True)
    block, is_exact = np.vstack([own.known() for own in futures]), np.arange(steps) < futures[0].exact_steps
    has_lags = any(lag and name in columns.modelled for name, lag in columns.in_block)
    if has_lags and not is_exact.all():  # the lags choose the state too, so no mean is linear in them
        columns = replace(columns, is_linear=False)
    is_tracked = has_lags and model.emission.has_expectation and columns.is_linear
    means = np.vstack([future.means_with_lags() for future in futures]) if is_tracked else None
    summary = RowSummary(model.emission, columns, np.vstack(states), block, levels, simulated, means)
    summary.exact &= np.tile(is_exact, len(futures))[:, None]
    return summary, np.cumprod(going_on, axis=1).ravel()


def _stationary(model: HMM) -> Array | None:
    try:
        return model.stationary_distribution()
    except ModelError:
        return None
