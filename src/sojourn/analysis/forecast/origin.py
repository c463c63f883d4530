"""Where a look ahead begins: at the end of each sequence of some data, or at a `Filter`'s latest row."""

import warnings
from collections.abc import Mapping
from typing import Any, cast

import numpy as np

from sojourn.analysis.forecast.propagate import Propagation
from sojourn.analysis.predictive import Predictor, named_schema
from sojourn.common import limits
from sojourn.common.arrays import ranges
from sojourn.common.checks import require_count
from sojourn.data import frames
from sojourn.data.calendar import as_dates, times_ahead
from sojourn.data.column import Column
from sojourn.data.frames import Frame
from sojourn.data.sequences import Sequences
from sojourn.data.types import SequenceData
from sojourn.emissions.base import refuse_cells
from sojourn.emissions.schema import ColumnSchema
from sojourn.engine.base import Engine
from sojourn.errors import DataError, ModelError
from sojourn.inference.feedback import Feedback, cells_of_moves, followed_columns
from sojourn.inference.futures import Moves
from sojourn.inference.next_rows import NextRows
from sojourn.inference.problem import Rows
from sojourn.inference.simulate import blank_block, read_covariates
from sojourn.kernels.chain import Chain
from sojourn.model import HMM
from sojourn.stream import Filter
from sojourn.transitions.base import TIME

_MOST_STEPS, _MOST_DRAWS = 100_000, 10_000_000


def require_draws(draws: int) -> None:
    limits.require(require_count("draws", draws, 1), _MOST_DRAWS, "draws")


def future_columns(model: HMM, columns: ColumnSchema) -> tuple[str, ...]:
    """The covariates whose future values must be given. Those that are modelled are drawn instead."""
    followed = followed_columns(model.transitions, columns.modelled)
    read = dict.fromkeys((*columns.covariates, *model.transitions.covariate_names()))
    return tuple(name for name in read if name not in followed)


class Origin:
    """The `steps` rows that follow each of `n_sequences`. `futures` has a `Propagation` for each sequence."""

    def __init__(
        self,
        model: HMM,
        x: SequenceData | Filter,
        steps: int,
        covariates: SequenceData | None,
        engine: Engine | str | None,
    ) -> None:
        limits.require(require_count("steps", steps, 1), _MOST_STEPS, "steps")
        self._data = data = _latest_rows(model, x) if isinstance(x, Filter) else Sequences.of(x)
        self.steps, self.n_sequences = steps, len(data)
        self.columns = named_schema(model, data)
        future = _future_covariates(model, self.columns, data, covariates, steps)
        if isinstance(x, Filter):
            rows, chain, filtered = model.prepare(data), x.chain, np.exp(x.log_filter)[None]
        else:
            predictor = Predictor(model, data, engine)
            rows, chain, filtered = predictor.problem.rows, predictor.problem.chain, predictor.last_rows()
        self._future_times, self._unit = None, getattr(model.transitions, "unit", "")
        given = None
        if future is not None and self.columns.covariates:
            columns = {name: future.column(name) for name in self.columns.covariates}
            given = blank_block(model.emission.with_response(self.columns.modelled), columns, future.n_rows)
        moves = _future_moves(model, chain, self.columns, data, future, steps)
        if future is not None and model.transitions.in_continuous_time:
            self._future_times = future.column(TIME).cells
        with data.locating_errors():
            self._require_last_values(rows)
        self.futures = [
            Propagation(
                moves[sequence],
                NextRows(model.emission, self.columns, None if given is None else given[sequence * steps :]),
                filtered[sequence] / filtered[sequence].sum(),
                rows.values[stop - 1],
            )
            for sequence, stop in enumerate(rows.stops)
        ]

    @property
    def has_keys(self) -> bool:
        return self._data.keys is not None

    def places(self) -> dict[str, Any]:
        """The `steps`, `times` and `keys` of a result that has a row for each step of each sequence."""
        data = self._data
        is_dated = data.times is not None and np.asarray(data.times).dtype.kind not in "iuf"
        if self._future_times is None:
            times = times_ahead(data.times, data.stops, self.steps)
        else:
            times = as_dates(self._future_times, self._unit) if is_dated else self._future_times
        return {
            "steps": np.tile(np.arange(1, self.steps + 1), len(data)),
            "times": times,
            "keys": None if data.keys is None else data.keys.repeat(self.steps),
        }

    def _require_last_values(self, rows: Rows) -> None:
        """Refuse a sequence whose end lacks a value that the next row takes as a lag."""
        in_block = self.columns.in_block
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


def _latest_rows(model: HMM, live: Filter) -> Sequences:
    if live.model is not model:
        raise ModelError("the filter follows another model; give filter.model")
    if not live.n_rows:
        raise DataError("the filter has seen no row to go on from; to begin a sequence, use model.sample")
    return live.latest_rows()


def _future_covariates(
    model: HMM, columns: ColumnSchema, data: Sequences, given: SequenceData | None, steps: int
) -> Sequences | None:
    """The covariates, checked, as `steps` rows for each of the data's sequences; None if there are none."""
    names, n_sequences, transitions = future_columns(model, columns), len(data), model.transitions
    is_table = frames.is_frame(given) or isinstance(given, Mapping)
    if is_table and Sequences(cast(Frame, given), sort=False).n_rows == n_sequences * steps:
        # Each sequence is put in its own order of time.
        given = Sequences(cast(Frame, given), np.full(n_sequences, steps))
    found = {}
    if transitions.in_continuous_time:
        own = None if given is None else Sequences.of(given)
        if own is not None and (own.times is not None or TIME in (own.names or ())):
            given = transitions.with_times_as_column(own)
        else:
            if unread := [name for name in (own and own.names) or () if name not in names]:
                warnings.warn(
                    f"the future covariates have no column {TIME!r}, so the rows are one unit of time apart; "
                    f"if {unread[0]!r} holds their times, rename it",
                    stacklevel=2,
                )
            last = model.columns_read(data).column(TIME).cells[data.stops - 1]
            found[TIME] = Column((last[:, None] + np.arange(1, steps + 1)).ravel(), "the time")
            names = tuple(name for name in names if name != TIME)
    found |= read_covariates(given, names, f"to forecast, give covariates= with {steps} future rows of")
    for name, column in found.items():
        count = len(column.cells)
        if count not in (steps, n_sequences * steps):
            each = f", or {n_sequences * steps} for {n_sequences} sequences" if n_sequences > 1 else ""
            raise DataError(f"the future covariates have {count} rows, but {steps} steps need {steps}{each}")
        is_missing = column.encode(column.distinct(), missing=-1) < 0 if column.is_categorical else None
        cells = column.numbers() if is_missing is None else np.where(is_missing, np.nan, 0.0)
        titles, why = [f"future covariate {name!r}"], "but a forecast needs a finite number"
        refuse_cells(cells[:, None], ~np.isfinite(cells)[:, None], titles, why)
        found[name] = column.take(np.arange(n_sequences * steps) % count)
    return Sequences(found, np.full(n_sequences, steps)) if found else None


def _future_moves(
    model: HMM, chain: Chain, columns: ColumnSchema, data: Sequences, future: Sequences | None, steps: int
) -> list[Moves]:
    """Those of each sequence into its future rows, which may need the last rows of the data."""
    transitions = model.transitions
    if not (names := transitions.covariate_names()):
        return [Moves(chain, None, steps)] * len(data)
    # With a row before it, a row's covariates are those of a move.
    held = np.minimum(data.lengths, max(transitions.max_lag, 1))
    past = model.columns_read(data).take(ranges(data.stops - held, held), held)
    lengths = held + steps
    is_new = np.zeros(lengths.sum(), bool)
    is_new[ranges(lengths.cumsum() - steps, np.full(len(data), steps))] = True
    sources = is_new.argsort(kind="stable").argsort()
    # The last value of a modelled column stands in for those to be drawn.
    followed = followed_columns(transitions, columns.modelled)
    coming = {name: past.column(name).take((past.stops - 1).repeat(steps)) for name in followed}
    if future is not None:
        coming |= {name: future.column(name) for name in names if name not in followed}
    joined = Sequences(
        {name: coming[name].behind(past.column(name)).take(sources) for name in names}, lengths
    )
    try:
        driving = np.split(transitions.prepare(joined, np.zeros(len(is_new), bool))[is_new], len(data))
    except DataError as error:
        raise DataError(error.cause, place="the future rows, or the last before them") from None
    if not followed:
        return [Moves(chain, own, steps) for own in driving]
    cells = np.split(cells_of_moves(transitions, joined, np.flatnonzero(is_new)), len(data))
    return [Feedback(chain, *own, transitions, columns) for own in zip(driving, cells, strict=True)]
