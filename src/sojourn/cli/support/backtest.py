"""What `sojourn backtest` reads and writes."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sojourn.analysis.backtest.result import Backtest
from sojourn.cli import models
from sojourn.cli.messages import as_records
from sojourn.cli.support.forecast import time_title
from sojourn.model import HMM
from sojourn.tables.observations import ColumnKind, Observations
from sojourn.tables.write import CopiedColumn, distinctly_named, write_columns
from sojourn.tables.write_states import keys_of, times_of


class Steps:
    """The steps of a series as `sequences`. Each counts as coming from the row with which it is complete."""

    def __init__(self, series: Observations, model: HMM | None) -> None:
        self._series, sequences = series, models.as_sequences(series, model)
        # A sequence that is shorter than a window of rows has a step that is never complete.
        steps, self._ends = np.unique(series.for_rows(np.arange(sequences.n_rows)), return_index=True)
        lengths = np.unique(sequences.stops.searchsorted(steps, "right"), return_counts=True)[1]
        times = series.by_row.times
        self.sequences = sequences if len(steps) == sequences.n_rows else sequences.take(steps, lengths)
        self.sequences = self.sequences.with_times(None if times is None else times[self._ends])

    def write(self, result: Backtest, path: Path | None) -> None:
        series, ends, recipe = self._series.by_row, self._ends[result.rows], self._series.recipe
        columns = [(recipe.by, keys_of(series, ends))] if recipe.by else []
        places: list[tuple[str, Any]] = [*columns, (time_title(recipe, "row"), times_of(series, ends))]
        for name, kind in series.kinds().items():
            if kind == ColumnKind.SYMBOLS:
                places.append((name, CopiedColumn(series.table.column(name), series.rows[ends])))
        found = [item for item in result.table().items() if item[0] not in ("row", "sequence", "time")]
        write_columns(series.table.database, distinctly_named([*places, *found]), path)

    def draw(self, result: Backtest, path: Path) -> None:
        from matplotlib.figure import Figure

        from sojourn import plot
        from sojourn.cli.drawing import save

        if result.keys is not None and (names := self._series.sequence_names()):
            result = replace(result, keys=np.array(names, object)[result.keys])
        titles, figure = models.column_titles(self._series, result.models[-1]), Figure()
        plot.backtest(result, column_titles=titles, figure=figure)
        save(figure, path)


def as_json(result: Backtest) -> dict[str, Any]:
    log_score, one_state = result.mean_scores()
    return {
        "n_rows": len(result.rows),
        "n_fits": len(result.models),
        "log_score": log_score,
        "one_state_log_score": one_state,
        "gain": result.gain,
        "gain_error": result.gain_error,
        "n_impossible": int(np.isneginf(result.log_score).sum()),
        "coverage": as_records(result.coverage),
    }
