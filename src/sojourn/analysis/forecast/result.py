"""Forecasts of the states and the observations."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sojourn.analysis.forecast.propagate import Propagation
from sojourn.analysis.forecast.summaries import ForecastSummary
from sojourn.analysis.predictive import Predictor
from sojourn.common import formatting, limits
from sojourn.common.arrays import Array
from sojourn.common.checks import require_count
from sojourn.data import frames
from sojourn.data.column import Symbol
from sojourn.data.sequences import Sequences
from sojourn.emissions.base import refuse_cells
from sojourn.errors import DataError, ModelError, SojournError
from sojourn.inference.simulate import read_covariates
from sojourn.model import HMM, Seed, random_generator, require_model
from sojourn.parameters.parameter import as_floats

LEVELS = (0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975)
_MOST_STEPS, _MOST_DRAWS = 100_000, 10_000_000
_ROWS_SHOWN, _COLUMNS_SHOWN, _SYMBOLS_LISTED = 40, 16, 50


@dataclass(frozen=True, eq=False, repr=False)
class Forecast:
    """A row for each step ahead; the rows of several sequences are stacked in input order.

    `mean`, each of the `quantiles` and `exact` are (rows,), or (rows, D) for several `columns`.
    """

    steps: Array
    """(rows,): how far ahead each row is, from 1."""
    states: tuple[Symbol, ...]
    probabilities: Array
    """(rows, K): of each state."""
    columns: tuple[str, ...]
    mean: Array
    """NaN for text, and where the distribution has none."""
    quantiles: dict[float, Array]
    exact: Array
    """False where the mean or the quantiles come from simulation."""
    symbols: dict[str, dict[Symbol, Array]]
    """For each categorical column, each symbol's probability (rows,)."""
    continuing: Array
    """(rows,): the probability that the sequence lasts so long, on which all the rest is conditional."""
    stationary: Array | None
    """(K,): each state's share of rows in the long run; None if there is no single such distribution."""
    expected_durations: Array | None
    """(K,): the mean number of rows in a stay; None if covariates decide it."""

    def table(self) -> dict[str, Array]:
        """Named columns, from which pandas or Polars can make a frame. Of many symbols, the likeliest 50."""
        table = {"step": self.steps}
        if (self.continuing < 1).any():
            table["continuing"] = self.continuing
        table |= {f"p_{state}": cells for state, cells in zip(self.states, self.probabilities.T, strict=True)}
        figures = {"mean": self.mean} | {f"q{level:.15g}": cells for level, cells in self.quantiles.items()}
        for d, name in enumerate(self.columns):
            symbols = self.symbols.get(name, {})
            likeliest = set(sorted(symbols, key=lambda s: -np.nansum(symbols[s]))[:_SYMBOLS_LISTED])
            table |= {f"P({name}={s})": cells for s, cells in symbols.items() if s in likeliest}
            if not any(isinstance(symbol, str) for symbol in symbols):
                prefix = f"{name}_" * (len(self.columns) > 1)
                table |= {prefix + key: cells.reshape(len(cells), -1)[:, d] for key, cells in figures.items()}
        return table

    def long_run(self) -> dict[str, Array]:
        """Those of the stationary distribution and the expected durations that exist, by title."""
        lines = {"share in the long run": self.stationary, "expected duration": self.expected_durations}
        return {title: line for title, line in lines.items() if line is not None}

    def __repr__(self) -> str:
        table = self.table()
        shown = [
            [formatting.printable(title), *map(formatting.number, cells[:_ROWS_SHOWN])]
            for title, cells in list(table.items())[:_COLUMNS_SHOWN]
        ]
        padded = [[cell.rjust(max(map(len, column))) for cell in column] for column in shown]
        parts = ["\n".join(map("  ".join, zip(*padded, strict=True)))]
        if len(table) > _COLUMNS_SHOWN or len(self.steps) > _ROWS_SHOWN:
            parts.append(f"(table() has all {len(self.steps):,} rows and {len(table):,} columns)")
        if lines := self.long_run():
            parts.append(formatting.state_table(self.states, lines))
        return "\n\n".join(parts)


def forecast(
    model: HMM,
    x: Any,
    steps: int = 10,
    *,
    quantiles: Iterable[float] | float = LEVELS,
    covariates: Any = None,
    draws: int = 100_000,
    seed: Seed = 0,
) -> Forecast:
    """The distribution of the states and the observations in the `steps` rows that follow each sequence.

    A model with covariates needs a table of their future values: a row for each step, or for each step of
    each sequence. What has no formula, such as the quantiles of an autoregression after its first step, is
    found from `draws` simulated futures.
    """
    require_model(model, "forecast")
    data, levels, rng = Sequences.of(x), _read_levels(quantiles), random_generator(seed).spawn(1)[0]
    limits.require(require_count("steps", steps, 1), _MOST_STEPS, "steps")
    limits.require(require_count("draws", draws, 1), _MOST_DRAWS, "draws")
    past = Predictor(model, data)
    width = model.n_states + len(past.sources) * (len(levels) + 2)
    limits.require(len(data) * steps * width, limits.RESULT_CELLS, "forecast values")
    futures = _futures(past, data, _future_covariates(model, covariates, len(data), steps), steps)
    outlook = ForecastSummary(past, futures, levels, draws, rng)

    shape = outlook.mean.shape[: 1 if len(past.columns) == 1 else 2]
    return Forecast(
        steps=np.tile(np.arange(1, steps + 1), len(data)),
        states=model.states,
        probabilities=outlook.states,
        columns=tuple(past.columns),
        mean=outlook.mean.reshape(shape),
        quantiles=dict(zip(levels.tolist(), outlook.quantiles.reshape(len(levels), *shape), strict=True)),
        exact=outlook.exact.reshape(shape),
        symbols=outlook.symbols,
        continuing=outlook.continuing,
        stationary=_stationary(model),
        expected_durations=model.transitions.expected_durations(),
    )


def _read_levels(quantiles: Iterable[float] | float) -> Array:
    levels = np.unique(
        as_floats("quantiles", list(quantiles) if isinstance(quantiles, Iterable) else quantiles)
    )
    if (bad := ~((levels > 0) & (levels < 1))).any():
        raise SojournError(f"a quantile is {levels[bad][0]:g}, but must lie between 0 and 1")
    return levels


def needed_covariates(model: HMM) -> tuple[str, ...]:
    """The columns whose future values a forecast must be given."""
    return tuple(dict.fromkeys((*model.emission.covariate_names(), *model.transitions.covariate_names())))


def _future_covariates(model: HMM, given: Any, n_sequences: int, steps: int) -> dict[str, Array]:
    """Each as (sequences, steps)."""
    names = needed_covariates(model)
    is_table = frames.is_frame(given) or isinstance(given, Mapping)
    if is_table and Sequences(given, sort=False).n_rows == n_sequences * steps:
        given = Sequences(given, np.full(n_sequences, steps))  # a time index orders each future by itself
    table = read_covariates(given, names, f"to forecast, give covariates= with {steps} future rows of")
    for name, cells in table.items():
        if len(cells) not in (steps, n_sequences * steps):
            each = f", or {n_sequences * steps} for {n_sequences} sequences" * (n_sequences > 1)
            raise DataError(
                f"the future covariates have {len(cells)} rows, but {steps} steps need {steps}{each}"
            )
        titles, why = [f"future covariate {name!r}"], "but a forecast needs a finite number"
        refuse_cells(cells[:, None], ~np.isfinite(cells)[:, None], titles, why)
    return {name: np.resize(cells, (n_sequences, steps)) for name, cells in table.items()}


def _futures(past: Predictor, data: Sequences, covariates: dict[str, Array], steps: int) -> list[Propagation]:
    futures, longest = [], max(lag for _, lag in past.sources)
    for number, (begin, stop) in enumerate(zip(data.begins.tolist(), data.stops.tolist(), strict=True)):
        for piece in past.pieces(begin, stop):
            past.advance(piece)
        for (name, lag), value in zip(past.sources, past.rows.values[stop - 1], strict=True):
            if (name, lag + 1) in past.sources and np.isnan(value):
                cause = "is missing" if stop - lag > begin else "begins too late"
                need = f"a forecast with lags needs its last {longest} value{'s' * (longest > 1)}"
                with data.locating_errors():
                    raise DataError(f"column {name!r} {cause}, but {need}", max(stop - 1 - lag, begin))
        futures.append(
            Propagation(past, stop - 1, {name: own[number] for name, own in covariates.items()}, steps)
        )
    return futures


def _stationary(model: HMM) -> Array | None:
    try:
        return model.stationary_distribution()
    except ModelError:
        return None
