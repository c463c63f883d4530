"""Forecasts of the states and the observations."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import cast

import numpy as np

from sojourn.analysis.forecast.propagate import Propagation
from sojourn.analysis.forecast.summaries import ForecastSummary
from sojourn.analysis.predictive import Predictor, needed_covariates
from sojourn.common import formatting, limits
from sojourn.common.arrays import Array, FloatArray, IntArray
from sojourn.common.checks import require_count
from sojourn.data import frames
from sojourn.data.column import Symbol
from sojourn.data.frames import Frame
from sojourn.data.sequences import Sequences
from sojourn.data.types import SequenceData
from sojourn.emissions.base import refuse_cells
from sojourn.engine.base import Engine
from sojourn.errors import DataError, ModelError, SojournError
from sojourn.inference.simulate import read_covariates
from sojourn.model import HMM, Seed, random_generator, require_model
from sojourn.parameters.parameter import as_floats

LEVELS = (0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975)
_MOST_STEPS, _MOST_DRAWS = 100_000, 10_000_000
_ROWS_SHOWN, _COLUMNS_SHOWN, _SYMBOLS_LISTED = 40, 16, 50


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
    """In the shape of `mean`: False where the mean or the quantiles come from simulation."""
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
        table: dict[str, Array] = {"step": self.steps}
        if (self.continuing < 1).any():
            table["continuing"] = self.continuing
        table |= {f"p_{state}": cells for state, cells in zip(self.states, self.probabilities.T, strict=True)}
        figures = {"mean": self.mean} | {f"q{level:.15g}": cells for level, cells in self.quantiles.items()}
        for d, name in enumerate(self.columns):
            symbols = self.symbols.get(name, {})
            likeliest = set(sorted(symbols, key=lambda s: -np.nansum(symbols[s]))[:_SYMBOLS_LISTED])
            table |= {f"P({name}={s})": cells for s, cells in symbols.items() if s in likeliest}
            if not any(isinstance(symbol, str) for symbol in symbols):
                prefix = f"{name}_" if len(self.columns) > 1 else ""
                table |= {prefix + key: cells.reshape(len(cells), -1)[:, d] for key, cells in figures.items()}
        return table

    def long_run(self, unit: str = "rows") -> dict[str, Array]:
        """`stationary` and `expected_durations` under titles for a table, leaving out any that is None."""
        lines = {
            "share in the long run": self.stationary,
            f"expected duration ({unit})": self.expected_durations,
        }
        return {title: line for title, line in lines.items() if line is not None}

    def __repr__(self) -> str:
        table = self.table()
        shown = [
            [formatting.printable(title), *map(formatting.number, cells[:_ROWS_SHOWN])]
            for title, cells in list(table.items())[:_COLUMNS_SHOWN]
        ]
        padded = [[cell.rjust(max(map(len, column))) for cell in column] for column in shown]
        paragraphs = ["\n".join(map("  ".join, zip(*padded, strict=True)))]
        if len(table) > _COLUMNS_SHOWN or len(self.steps) > _ROWS_SHOWN:
            paragraphs.append(f"(table() has all {len(self.steps):,} rows and {len(table):,} columns)")
        if lines := self.long_run():
            paragraphs.append(formatting.by_state(self.states, lines).text())
        return "\n\n".join(paragraphs)


def forecast(
    model: HMM,
    x: SequenceData,
    steps: int = 10,
    *,
    quantiles: Iterable[float] | float = LEVELS,
    covariates: SequenceData | None = None,
    draws: int = 100_000,
    seed: Seed = 0,
    engine: Engine | None = None,
) -> Forecast:
    """The distribution of the states and the observations in the rows that follow each sequence.

    Args:
        model: A model with all its parameters.
        x: The rows so far, in any form that `Sequences` takes.
        steps: How many rows to look ahead.
        quantiles: The levels, between 0 and 1.
        covariates: If the model has any, a table of their future values: a row for each step, or for each
            step of each sequence.
        draws: How many futures to simulate for what has no formula, such as the quantiles of an
            autoregression after its first step.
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
    data, levels, rng = Sequences.of(x), _read_levels(quantiles), random_generator(seed).spawn(1)[0]
    limits.require(require_count("steps", steps, 1), _MOST_STEPS, "steps")
    limits.require(require_count("draws", draws, 1), _MOST_DRAWS, "draws")
    predictor = Predictor(model, data, engine)
    columns = predictor.columns
    width = model.n_states + len(columns.in_block) * (len(levels) + 2)
    limits.require(len(data) * steps * width, limits.RESULT_CELLS, "forecast values")
    given = _future_covariates(model, covariates, len(data), steps)
    last_rows = predictor.last_rows()
    with data.locating_errors():
        _require_last_values(predictor)
    summary = ForecastSummary(
        predictor, list(_futures(predictor, last_rows, given, steps)), levels, draws, rng
    )

    shape = (len(summary.mean),) if len(columns.modelled) == 1 else summary.mean.shape
    return Forecast(
        steps=np.tile(np.arange(1, steps + 1), len(data)),
        states=model.states,
        probabilities=summary.states,
        columns=tuple(columns.modelled),
        mean=summary.mean.reshape(shape),
        quantiles=dict(zip(levels.tolist(), summary.quantiles.reshape(len(levels), *shape), strict=True)),
        exact=summary.exact.reshape(shape),
        symbols=summary.symbols,
        continuing=summary.continuing,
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


def _future_covariates(
    model: HMM, given: SequenceData | None, n_sequences: int, steps: int
) -> dict[str, Array]:
    """The future values of each covariate, checked, as (sequences, steps)."""
    names = needed_covariates(model)
    is_table = frames.is_frame(given) or isinstance(given, Mapping)
    if is_table and Sequences(cast(Frame, given), sort=False).n_rows == n_sequences * steps:
        given = Sequences(
            cast(Frame, given), np.full(n_sequences, steps)
        )  # each is put in its own order of time
    table = read_covariates(given, names, f"to forecast, give covariates= with {steps} future rows of")
    for name, cells in table.items():
        if len(cells) not in (steps, n_sequences * steps):
            each = f", or {n_sequences * steps} for {n_sequences} sequences" if n_sequences > 1 else ""
            raise DataError(
                f"the future covariates have {len(cells)} rows, but {steps} steps need {steps}{each}"
            )
        titles, why = [f"future covariate {name!r}"], "but a forecast needs a finite number"
        refuse_cells(cells[:, None], ~np.isfinite(cells)[:, None], titles, why)
    return {name: np.resize(cells, (n_sequences, steps)) for name, cells in table.items()}


def _require_last_values(predictor: Predictor) -> None:
    """Refuse a sequence whose end lacks a value that the next row takes as a lag."""
    rows, in_block = predictor.problem.rows, predictor.columns.in_block
    longest = max(lag for _, lag in in_block)
    is_needed = np.array([(name, lag + 1) in in_block for name, lag in in_block])
    faults = np.argwhere(np.isnan(rows.values[rows.stops - 1]) & is_needed)
    if len(faults):
        sequence, position = faults[0]
        name, lag = in_block[position]
        row, first = int(rows.stops[sequence]) - 1 - lag, int(rows.begins[sequence])
        cause = "is missing" if row >= first else "begins too late"
        need = f"a forecast with lags needs its last {longest} {'values' if longest > 1 else 'value'}"
        raise DataError(f"column {name!r} {cause}, but {need}", max(row, first))


def _futures(
    predictor: Predictor, last_rows: Array, covariates: dict[str, Array], steps: int
) -> Iterator[Propagation]:
    """One for each sequence."""
    problem, of_transitions = predictor.problem, predictor.model.transitions.covariate_names()
    for sequence, filtered in enumerate(last_rows):
        last_row = problem.rows.values[problem.rows.stops[sequence] - 1]
        given = {name: values[sequence] for name, values in covariates.items()}
        yield Propagation(
            problem.chain,
            problem.emission,
            predictor.columns,
            of_transitions,
            filtered,
            last_row,
            given,
            steps,
        )


def _stationary(model: HMM) -> Array | None:
    try:
        return model.stationary_distribution()
    except ModelError:
        return None
