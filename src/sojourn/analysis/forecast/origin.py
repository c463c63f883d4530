"""Where a look ahead begins: at the end of each sequence of some data, or at a `Filter`'s latest row."""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np

from sojourn.analysis.forecast.propagate import Propagation
from sojourn.analysis.predictive import Predictor, named_schema, needed_covariates
from sojourn.common import limits
from sojourn.common.arrays import Array
from sojourn.common.checks import require_count
from sojourn.data import frames
from sojourn.data.calendar import times_ahead
from sojourn.data.frames import Frame
from sojourn.data.sequences import Sequences
from sojourn.data.types import SequenceData
from sojourn.emissions.base import refuse_cells
from sojourn.engine.base import Engine
from sojourn.errors import DataError, ModelError
from sojourn.inference.problem import Rows
from sojourn.inference.simulate import read_covariates
from sojourn.model import HMM
from sojourn.stream import Filter

_MOST_STEPS, _MOST_DRAWS = 100_000, 10_000_000


def require_draws(draws: int) -> None:
    limits.require(require_count("draws", draws, 1), _MOST_DRAWS, "draws")


class Origin:
    """The `steps` rows that follow each of `n_sequences`. `futures` has a `Propagation` for each sequence."""

    def __init__(
        self,
        model: HMM,
        x: SequenceData | Filter,
        steps: int,
        covariates: SequenceData | None,
        engine: Engine | None,
    ) -> None:
        limits.require(require_count("steps", steps, 1), _MOST_STEPS, "steps")
        self._data = data = _latest_rows(model, x) if isinstance(x, Filter) else Sequences.of(x)
        self.steps, self.n_sequences = steps, len(data)
        given = _future_covariates(model, covariates, len(data), steps)
        if isinstance(x, Filter):
            rows, chain, filtered = model.prepare(data), x.chain, np.exp(x.log_filter)[None]
        else:
            predictor = Predictor(model, data, engine)
            rows, chain, filtered = predictor.problem.rows, predictor.problem.chain, predictor.last_rows()
        self.columns = named_schema(model, data)
        with data.locating_errors():
            self._require_last_values(rows)
        self.futures = [
            Propagation(
                chain,
                model.emission,
                self.columns,
                model.transitions.covariate_names(),
                filtered[sequence] / filtered[sequence].sum(),
                rows.values[stop - 1],
                {name: values[sequence] for name, values in given.items()},
                steps,
            )
            for sequence, stop in enumerate(rows.stops)
        ]

    @property
    def has_keys(self) -> bool:
        return self._data.keys is not None

    def places(self) -> dict[str, Any]:
        """The `steps`, `times` and `keys` of a result that has a row for each step of each sequence."""
        data = self._data
        return {
            "steps": np.tile(np.arange(1, self.steps + 1), len(data)),
            "times": times_ahead(data.times, data.stops, self.steps),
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
    model: HMM, given: SequenceData | None, n_sequences: int, steps: int
) -> dict[str, Array]:
    """The future values of each covariate, checked, as (sequences, steps)."""
    names = needed_covariates(model)
    is_table = frames.is_frame(given) or isinstance(given, Mapping)
    if is_table and Sequences(cast(Frame, given), sort=False).n_rows == n_sequences * steps:
        # Each sequence is put in its own order of time.
        given = Sequences(cast(Frame, given), np.full(n_sequences, steps))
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
