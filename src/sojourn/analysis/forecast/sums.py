"""Forecasts of sums over the coming rows, with their value at risk and expected shortfall."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sojourn.analysis import figures
from sojourn.analysis.forecast.origin import Origin, require_draws
from sojourn.analysis.forecast.result import summarise
from sojourn.analysis.forecast.simulate import as_values
from sojourn.analysis.forecast.summaries import quantiles_of
from sojourn.common import limits
from sojourn.common.arrays import Array, ArrayLike, FloatArray, IntArray
from sojourn.data.types import SequenceData
from sojourn.emissions.base import as_numbers
from sojourn.emissions.schema import ColumnSchema
from sojourn.engine.base import Engine
from sojourn.errors import ModelError, SojournError
from sojourn.model import HMM, Seed, random_generator, require_model
from sojourn.parameters.parameter import as_floats
from sojourn.stream import Filter

RISK_LEVELS = (0.01, 0.05)


@dataclass(frozen=True, eq=False, repr=False)
class SumForecast:
    """What `forecast_sums` gives: a row for each horizon, with several sequences stacked in input order.

    Examples:
        >>> model = sj.HMM([[0.9, 0.1], [0.1, 0.9]], sj.Poisson([2, 9]))
        >>> sj.forecast_sums(model, [1, 5, 11], steps=2).mean.round(2)
        array([ 8.3 , 16.04])
    """

    steps: IntArray
    """(rows,): how many rows are summed."""
    times: Any
    """(rows,): the time of the last of them, if the data's times are regular; otherwise None."""
    keys: Array | None
    """(rows,): the sequence's key, if the data were read with `by=`."""
    columns: tuple[str, ...]
    """The names of the D columns that are each summed; with weights, the one name "sum"."""
    mean: FloatArray
    """(rows,), or (rows, D) for several columns. NaN where the distribution has no mean."""
    value_at_risk: dict[float, FloatArray]
    """By level, in the shape of `mean`: that quantile of the sum. A loss is negative."""
    expected_shortfall: dict[float, FloatArray]
    """The same for the mean of the sums beyond that quantile: below it up to level 0.5, and then above it."""

    def table(self) -> dict[str, Array]:
        """The forecast as named columns, from which pandas or Polars can make a frame.

        Returns:
            Arrays of (rows,).

        Examples:
            >>> model = sj.HMM([[0.9, 0.1], [0.1, 0.9]], sj.Poisson([2, 9]))
            >>> list(sj.forecast_sums(model, [1, 5, 11], levels=0.05).table())
            ['step', 'mean', 'var0.05', 'es0.05']
        """
        found = {"mean": self.mean} | figures.by_level("var", self.value_at_risk)
        found |= figures.by_level("es", self.expected_shortfall)
        places = figures.present(sequence=self.keys, step=self.steps, time=self.times)
        return places | figures.by_column(self.columns, found, {})

    def __repr__(self) -> str:
        return figures.as_text(self.table())


def forecast_sums(
    model: HMM,
    x: SequenceData | Filter,
    steps: int = 10,
    *,
    weights: Mapping[str, float] | ArrayLike | None = None,
    levels: Iterable[float] | float = RISK_LEVELS,
    covariates: SequenceData | None = None,
    draws: int = 100_000,
    seed: Seed = 0,
    engine: Engine | str | None = None,
) -> SumForecast:
    """The distribution of the sum of the next row, of the next two, and so on, from simulated futures.

    Args:
        model: A model with all its parameters.
        x: The rows so far, in any form that `Sequences` takes; or a `Filter` of this model.
        steps: The longest horizon, in rows.
        weights: To add the columns together, as in a portfolio: (D,), or by name, with 0 for the others.
            Without them, each column has its own sums.
        levels: Those of the value at risk and the expected shortfall, such as 0.01 for the lowest 1%.
        covariates: If the model has any, a table of their future values, as for `forecast`.
        draws: How many futures to simulate.
        seed: For those futures.
        engine: By default, every core.

    Returns:
        The mean, the value at risk and the expected shortfall, in `steps` rows for each sequence.

    Examples:
        >>> model = sj.HMM([[0.9, 0.1], [0.1, 0.9]], sj.Gaussian([0, 0], [1, 9]))
        >>> sj.forecast_sums(model, [0.3, 8.0], steps=5).value_at_risk[0.05][-1].round()
        np.float64(-10.0)
    """
    require_model(model, "forecast_sums")
    require_draws(draws)
    chosen, rng = figures.read_levels(levels), random_generator(seed).spawn(1)[0]
    origin = Origin(model, x, steps, covariates, engine)
    used, factors = _read_weights(weights, origin.columns)
    names = ("sum",) if factors is not None else tuple(origin.columns.modelled[d] for d in used)
    shape = origin.n_sequences, steps, len(names)
    limits.require(int(np.prod(shape)) * (2 * len(chosen) + 1), limits.RESULT_CELLS, "forecast values")

    def combined(values: Array) -> Array:
        own = values[..., used].astype(float)
        return own if factors is None else own @ factors[:, None]

    mean, (risk, shortfall) = np.full(shape, np.nan), np.full((2, len(chosen), *shape), np.nan)
    for sequence, future in enumerate(origin.futures):
        sums = np.zeros((draws, len(names)))
        for step, (values, shares) in enumerate(future.weighted_draws(draws, rng)):
            sums += combined(as_values(values.astype(float), origin.columns))
            mean[sequence, step] = np.average(sums, 0, shares)
            for d, own in enumerate(sums.T):
                risk[:, sequence, step, d] = cuts = quantiles_of(own, shares, chosen)
                shortfall[:, sequence, step, d] = _shortfalls(own, shares, chosen, cuts)
    if model.emission.has_expectation:
        by_row = summarise(model, origin, np.empty(0), draws, rng)[0].mean
        exact = combined(by_row).reshape(shape).cumsum(axis=1)
        # With end probabilities, a sum's earlier rows depend on the sequence's lasting to its last.
        mean = exact if model.end is None else np.where(np.isnan(exact), np.nan, mean)
        shortfall[:, np.isnan(exact)] = np.nan

    final = (-1,) if len(names) == 1 else (-1, len(names))
    risks, shortfalls = (
        {level: own.reshape(final) for level, own in zip(chosen.tolist(), found, strict=True)}
        for found in (risk, shortfall)
    )
    return SumForecast(
        **origin.places(),
        columns=names,
        mean=mean.reshape(final),
        value_at_risk=risks,
        expected_shortfall=shortfalls,
    )


def _shortfalls(sums: Array, shares: Array | None, levels: Array, cuts: Array) -> list[float]:
    """The mean of each level's tail. This form also holds where many sums equal the quantile."""
    return [
        cut + np.average(np.minimum(sums - cut, 0), weights=shares) / level
        if level <= 0.5
        else cut + np.average(np.maximum(sums - cut, 0), weights=shares) / (1 - level)
        for level, cut in zip(levels, cuts, strict=True)
    ]


def _read_weights(given: Any, columns: ColumnSchema) -> tuple[Array, Array | None]:
    """The numbers of the columns that are summed, and their weights if they are added together."""
    names = columns.modelled
    can_add = np.array(
        [
            own == "line" or (own != "circle" and np.isfinite(as_numbers(own)).all())
            for own in columns.supports
        ]
    )
    if given is None:
        if not can_add.any():
            raise ModelError("the model has only angles or text, which have no sum")
        return np.flatnonzero(can_add), None
    if hasattr(given, "keys"):
        by_name = {str(name): weight for name, weight in given.items()}
        if unknown := [name for name in by_name if name not in names]:
            raise ModelError(f"there is a weight for {unknown[0]!r}, but the model has {', '.join(names)}")
        given = [by_name.get(name, 0.0) for name in names]
    weights = np.atleast_1d(as_floats("weights", given))
    if weights.shape != (len(names),) or not np.isfinite(weights).all():
        raise SojournError(f"weights are {weights}, but must be a number for each of {', '.join(names)}")
    if (bad := (weights != 0) & ~can_add).any():
        raise ModelError(f"column {names[bad.argmax()]!r} has angles or text, which have no sum")
    return np.flatnonzero(weights), weights[weights != 0]
