"""Follow a model's recipe row by row, with a filter for each sequence."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from sojourn.cli import models
from sojourn.errors import DataError, SojournError
from sojourn.files import json_format
from sojourn.model import HMM
from sojourn.stream import Filter, Update
from sojourn.tables.live import LiveTable, as_number, time_readings
from sojourn.tables.numbers import MISSING_NUMBERS
from sojourn.tables.recipe import Recipe
from sojourn.tables.symbols import MISSING_SYMBOLS
from sojourn.tables.windows import Windows

_MOST_SEQUENCES = 100_000

Opener = Callable[[Any], Filter]
"""Makes a filter from a snapshot, or from None a new one."""


@dataclass(frozen=True)
class Followed:
    """A sequence: its filter, its latest time, its last known values, and its unfinished window."""

    live: Filter
    time: str = ""
    previous: list[float] | None = None
    window: list[list[float]] = field(default_factory=list)


class Watcher:
    def __init__(self, source: TextIO, name: str, model: HMM, remembered: Recipe, changes: Recipe) -> None:
        columns = [part for listed in changes.columns for part in listed.split(",")] or remembered.columns
        self.recipe = recipe = replace(
            remembered, decimal=changes.decimal or remembered.decimal, dates=changes.dates or remembered.dates
        )
        count = len(recipe.columns) or model.emission.n_columns or 1
        if columns and len(columns) != count:
            raise SojournError(f"the model reads {count} column{'s' * (count > 1)}, not {len(columns)}")
        known = models.as_model_names(columns, recipe.columns)
        symbols = {str(s) for name in recipe.columns or [None] for s in models.symbols_of(model, name)}

        def is_value(cell: str) -> bool:
            return cell in symbols or cell.lower() in MISSING_NUMBERS or not math.isnan(as_number(cell))

        wanted = [*sorted(columns, key=lambda c: recipe.columns.index(known[c]) if known else 0)]
        wanted += recipe.covariates if wanted else ()
        self.feed = LiveTable(source, name, wanted, count + len(recipe.covariates), is_value)
        self._positions = list(map(self._column, wanted)) or list(range(len(self.feed.header)))
        self._names = [*(recipe.columns or map(str, range(count))), *recipe.covariates]
        self._is_text = [models.reads_text(model, name) for name in self._names[:count]]
        self._is_named = bool(model.columns or model.emission.column_schema.inputs or recipe.covariates)
        self._by = (
            self._column(changes.by) if changes.by else self.feed.find(recipe.by) if recipe.by else None
        )
        if recipe.by and self._by is None:
            warnings.warn(f"{name} has no column {recipe.by!r}, so it is one sequence", stacklevel=2)
        self._time = self._column(changes.time[0]) if changes.time else None
        if recipe.time and not (changes.time or changes.file_order):
            self._time = self.feed.find(recipe.time[0])
        self.sequences: dict[str, Followed] = {}

    def _column(self, name: str) -> int:
        if (position := self.feed.find(name)) is None:
            present = ", ".join(map(repr, self.feed.header[:30]))
            raise DataError(f"no column {name!r}; the columns are {present}", place=self.feed.name)
        return position

    def take(self, cells: list[str], opener: Opener) -> tuple[Update, Filter] | None:
        """What a row shows; None if it only begins a difference or a window. A bad row changes nothing."""
        if (self._by, self._time) != (None, None) and not "".join(cells).strip():
            return None
        try:
            self.feed.check_width(cells)
            key = "" if self._by is None else cells[self._by].strip()
            if self._by is not None and not key:
                raise DataError(
                    f"column {self.feed.header[self._by]!r} is empty, so the row cannot be placed"
                )
            if key not in self.sequences and len(self.sequences) == _MOST_SEQUENCES:
                raise DataError(f"more than {_MOST_SEQUENCES:,} sequences are too many to follow")
            old = self.sequences.get(key) or Followed(opener(None))
            time, values = self._later_time(cells, old.time), self._values(cells)
            step, previous = self._differenced(values, old.previous)
            step, window = self._summed_up(step, old.window)
            update = None if step is None else old.live.update(step)
        except DataError as error:
            raise type(error)(error.cause, place=self.feed.place) from None
        self.sequences[key] = Followed(old.live, time, previous, window)
        return None if update is None else (update, old.live)

    def _later_time(self, cells: list[str], before: str) -> str:
        if self._time is None:
            return before
        time, name = cells[self._time].strip(), self.feed.header[self._time]
        now, then = (time_readings(cell, self.recipe.dates) for cell in (time, before))
        if then and not any(now[way] >= then[way] for way in now.keys() & then.keys()):
            fix = "send the oldest row first, or pass --file-order"
            raise DataError(f"column {name!r} has {time[:60]!r}, which does not follow {before!r}; {fix}")
        if not now:
            warnings.warn(f"the order of column {name!r} is not checked: send the oldest first", stacklevel=2)
        return time

    def _values(self, cells: list[str]) -> list[Any]:
        values: list[Any] = []
        for at, position in enumerate(self._positions):
            cell, is_modelled = cells[position].strip(), at < len(self._is_text)
            if is_modelled and self._is_text[at]:
                values.append(cell if cell and cell not in MISSING_SYMBOLS else None)
                continue
            value = self.feed.number(cells, position, self.recipe.decimal)
            if is_modelled and self.recipe.transform in ("log", "log-return"):
                if value <= 0:
                    cause = f"which is not positive, so it has no {self.recipe.transform}"
                    raise DataError(f"column {self.feed.header[position]!r} has {cell!r}, {cause}")
                value = math.log(value)
            values.append(value)
        return values

    def _differenced(self, values: list[Any], previous: list[float] | None) -> tuple[Any, list[float] | None]:
        """The row's differences, and each column's last known value, which a missing cell leaves as it is."""
        count = len(self._is_text)
        if self.recipe.transform not in ("diff", "log-return"):
            return values, None
        if previous is None:
            return None, values[:count]
        pairs = list(zip(values, previous, strict=False))
        differences = [now - then for now, then in pairs]
        return differences + values[count:], [then if math.isnan(now) else now for now, then in pairs]

    def _summed_up(
        self, values: list[Any] | None, window: list[list[float]]
    ) -> tuple[Any, list[list[float]]]:
        """The row in the form that the filter takes, and the rows of the unfinished window."""
        if values is None:
            return None, window
        row, size = dict(zip(self._names, values, strict=True)), self.recipe.window
        if size:
            if len(window := [*window, values]) < size:
                return None, window
            whole, columns = (
                Windows(np.array([size]), size),
                dict(zip(row, np.transpose(window), strict=True)),
            )
            given = {name: whole.mean(columns.pop(name)) for name in self.recipe.covariates}
            row = {name: value.item() for name, value in (whole.features(columns) | given).items()}
        if len(row) == 1:
            return math.nan if values[0] is None else values[0], []
        return row if self._is_named else list(row.values()), []

    def restore(self, path: Path, opener: Opener) -> None:
        """Take up the sequences that `save` wrote."""

        def build(sequences: dict[str, Any]) -> None:
            for key, saved in sequences.items():
                previous = None if saved["previous"] is None else np.array(saved["previous"], float).tolist()
                window = np.array(saved["window"], float).tolist()
                self.sequences[key] = Followed(opener(saved["filter"]), str(saved["time"]), previous, window)

        json_format.read(path, "watch", build)

    def save(self, path: Path) -> None:
        def nan_as_null(values: Any) -> Any:
            return values and np.where(np.isnan(values), np.array(None), values).tolist()

        sequences = {
            key: {
                "time": followed.time,
                "previous": nan_as_null(followed.previous),
                "window": nan_as_null(followed.window),
                "filter": followed.live.snapshot(),
            }
            for key, followed in self.sequences.items()
        }
        json_format.write(path, "watch", {"sequences": sequences})
