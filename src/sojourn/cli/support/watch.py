"""Follow a model's recipe on live rows, with a filter for each sequence."""

import warnings
from collections import defaultdict
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from sojourn.cli import models
from sojourn.common.arrays import Array
from sojourn.errors import DataError, SojournError
from sojourn.files import json_format
from sojourn.model import HMM
from sojourn.stream import Filter
from sojourn.tables.calendars import names_moment
from sojourn.tables.live import Batch, LiveTable
from sojourn.tables.live_cells import NumberReader, Time, TimeReader, VisitReader, follows, is_date
from sojourn.tables.recipe import SAMPLED_STATE, Recipe
from sojourn.tables.symbols import MISSING_SYMBOLS
from sojourn.tables.transforms import differenced, windowed
from sojourn.transitions.base import TIME

_MOST_SEQUENCES = 100_000

Opener = Callable[[Any], Filter]
"""Makes a filter from a snapshot, or from None a new one."""


@dataclass
class Followed:
    """A sequence: its filter, its latest time cells, its last known values, and its unfinished window."""

    live: Filter
    time: tuple[str, ...] = ()
    previous: Array | None = None
    window: Array | None = None


class Steps(NamedTuple):
    """The results of one sequence's steps. `at` has the position in the batch of the row that ends each."""

    at: Array
    filtered: Array
    smoothed: Array
    surprise: Array
    log_likelihood: Array


@dataclass
class Answers:
    """What came of a batch's first `n_rows` rows. `error` is that of the next row, if there is one."""

    n_rows: int
    steps: list[Steps] = field(default_factory=list)
    skipped: list[DataError] = field(default_factory=list)
    error: SojournError | None = None


class _Parsed(NamedTuple):
    """A batch, read by column. The faults are by position: those of a whole row, and those of a value."""

    keys: list[str | None]  # None for an empty row, which belongs to no sequence
    time_cells: list[tuple[str, ...]]
    times: list[tuple[Time, ...]]
    values: Array  # (n, D), of objects if any column is text
    row_faults: dict[int, str]
    value_faults: dict[int, str]


class Watcher:
    """Reads `feed` as the model's training data were, except for the options in `changes`."""

    def __init__(
        self,
        source: BinaryIO,
        name: str,
        model: HMM,
        remembered: Recipe,
        changes: Recipe,
        opener: Opener,
        learns: bool,
    ) -> None:
        if changes.file_order and changes.time:
            raise SojournError("--time and --file-order contradict each other; pass one")
        if remembered.each_row:
            raise SojournError(
                "for this model each row is a sequence, so there is none to follow; use decode"
            )
        columns = _listed(changes.columns) or remembered.columns
        self.recipe = recipe = replace(
            remembered, decimal=changes.decimal or remembered.decimal, dates=changes.dates or remembered.dates
        )
        count = len(recipe.columns) or model.emission.n_columns or 1
        if columns and len(columns) != count:
            raise SojournError(
                f"the model reads {count} {'column' if count == 1 else 'columns'}, not {len(columns)}"
            )
        known = models.as_model_names(columns, recipe.columns)
        symbols = {str(s) for name in recipe.columns or [None] for s in models.symbols_of(model, name)}

        def is_value(cell: str) -> bool:
            return cell in symbols or not NumberReader("point", ",").read([cell])[1]

        wanted = [*sorted(columns, key=lambda c: recipe.columns.index(known[c]) if known else 0)]
        wanted += recipe.covariates if wanted else ()
        time = () if changes.file_order else _listed(changes.time) or recipe.time
        width = count + len(recipe.covariates)
        self.feed = feed = LiveTable(source, name, changes.encoding, wanted, time, width, is_value)
        self._positions = list(map(self._column, wanted)) or list(range(len(feed.header)))
        self._names = [*(recipe.columns or map(str, range(count))), *recipe.covariates]
        self._count, factors = count, models.text_factors(model, recipe.covariates)
        self._is_text = [models.reads_text(model, name) for name in self._names[:count]]
        self._is_text += [name in factors for name in recipe.covariates]
        symbols.update(str(level) for levels in factors.values() for level in levels)
        if (any(self._is_text[:count]) and recipe.transform) or (any(self._is_text) and recipe.window):
            raise SojournError(f"symbols have no {recipe.transform or 'mean over a window'}")
        self._numbers = [NumberReader(recipe.decimal, feed.separator) for _ in self._names]
        self._is_named = bool(model.columns or model.emission.column_schema.inputs or recipe.covariates)
        self._by = self._column(changes.by) if changes.by else feed.find(recipe.by) if recipe.by else None
        if recipe.by and self._by is None:
            warnings.warn(f"{name} has no column {recipe.by!r}, so it is one sequence", stacklevel=2)
        if not changes.time and (gone := [column for column in time if feed.find(column) is None]):
            # Bare values have no time, and neither has what `sojourn sample` writes.
            if not feed.is_bare and feed.header[-1] not in SAMPLED_STATE:
                fix = "name the time with --time, or pass --file-order if the oldest row comes first"
                raise DataError(
                    f"no column {gone[0]!r}, by which the model's rows were ordered; {fix}", place=name
                )
            time = ()
        self._check_times(list(map(self._column, time)))
        self._seeks_time = not (time or changes.file_order or recipe.file_order)
        self._visits = None
        if model.transitions.in_continuous_time:
            if len(time) != 1 or recipe.window:
                raise DataError(
                    "a model in continuous time needs each row's time, in one --time column", place=name
                )
            self._visits = VisitReader(time[0], vars(model.transitions)["unit"], bool(recipe.date_unit))
            self._names.append(TIME)
            self._is_text.append(False)
            self._is_named = True
        self._missing = set(MISSING_SYMBOLS) - symbols | {""}
        self._opener, self._learns, self._unused = opener, learns, opener(None)
        self.sequences: dict[str, Followed] = {}

    def _column(self, name: str) -> int:
        if (position := self.feed.find(name)) is None:
            present = ", ".join(map(repr, self.feed.header[:30]))
            raise DataError(f"no column {name!r}; the columns are {present}", place=self.feed.name)
        return position

    def _check_times(self, positions: list[int]) -> None:
        self._time, self._times = positions, [TimeReader(self.recipe.dates) for _ in positions]

    def _seek_time(self, row: list[str]) -> None:
        """If the model names no time, check the only unused column that holds dates, as `fit` sorts by it."""
        self._seeks_time, reader = False, TimeReader(self.recipe.dates)
        dated = [
            position
            for position, (name, cell) in enumerate(zip(self.feed.header, row, strict=True))
            if position not in (*self._positions, self._by)
            and (names_moment(name) or any(is_date(time) for time in reader.read(cell.strip())))
        ]
        self._check_times(dated if len(dated) == 1 else [])

    @property
    def model(self) -> HMM:
        """That of the first sequence, which changes if it learns."""
        return next(iter(self.sequences.values())).live.model

    def take(self, batch: Batch, keep_going: bool) -> Answers:
        """Answer a batch as if its rows had come one by one. A bad row changes nothing.

        A span of rows is taken whole or not at all. One that fails is halved, until the bad row stands alone.
        """
        if self._seeks_time:
            self._seek_time(batch.rows[0])
        parsed, answers = self._parse(batch), Answers(len(batch.rows))
        spans = [range(len(batch.rows))]
        while spans:
            span = spans.pop()
            try:
                answers.steps += self._take_span(parsed, span)
            except SojournError as error:
                if len(span) > 1:
                    spans += [span[len(span) // 2 :], span[: len(span) // 2]]
                    continue
                if isinstance(error, DataError):
                    error.place = self.feed.place(batch.lines[span.start])
                    if keep_going:
                        answers.skipped.append(error)
                        continue
                return replace(answers, n_rows=span.start, error=error)
        return answers

    def _parse(self, batch: Batch) -> _Parsed:
        def cells(position: int) -> list[str]:
            return [row[position].strip() for row in batch.rows]

        keys: list[str | None] = [""] * len(batch.rows) if self._by is None else [*cells(self._by)]
        time_cells, row_faults = list(map(cells, self._time)), dict(batch.faults)
        if self._by is not None or self._time:
            for at, cell in enumerate(time_cells[0] if self._by is None else keys):
                if not cell and not "".join(batch.rows[at]).strip():
                    keys[at] = None
                elif not cell and self._by is not None:
                    name = self.feed.header[self._by]
                    row_faults.setdefault(at, f"column {name!r} is empty, so the row cannot be placed")
        times = [list(map(reader.read, own)) for reader, own in zip(self._times, time_cells, strict=True)]
        values = np.empty((len(keys), len(self._names)), object if any(self._is_text) else float)
        value_faults: dict[int, str] = {}
        for index, position in enumerate(self._positions):
            column, name = cells(position), self.feed.header[position]
            values[:, index], faults = self._read_values(column, index)
            for at, fault in faults.items():
                value_faults.setdefault(at, f"column {name!r} has {column[at][:60]!r}, which {fault}")
        if self._visits:
            values[:, -1], faults = self._visits.read(times[0])
            for at, fault in faults.items():
                value_faults.setdefault(at, f"the time {time_cells[0][at][:60]!r} {fault}")
        by_row = list(zip(*time_cells, strict=True)), list(zip(*times, strict=True))
        return _Parsed(keys, *by_row, values, row_faults, value_faults)

    def _read_values(self, cells: list[str], index: int) -> tuple[Any, dict[int, str]]:
        """One of the model's columns, with any logarithm taken, and by position what is wrong with a cell."""
        is_modelled, transform = index < self._count, self.recipe.transform
        if self._is_text[index]:
            return [None if cell in self._missing else cell for cell in cells], {}
        values, faults = self._numbers[index].read(cells)
        if is_modelled and transform in ("log", "log-return"):
            fault = f"is not positive, so it has no {transform}"
            faults = dict.fromkeys(np.flatnonzero(values <= 0).tolist(), fault) | faults
            values = np.log(np.where(values > 0, values, np.nan))
        return values, faults

    def _take_span(self, parsed: _Parsed, span: range) -> list[Steps]:
        """Take in all of these rows, or raise and take none."""
        _refuse_any(parsed.row_faults, span)
        groups: dict[str, list[int]] = defaultdict(list)
        for at in span:
            if (key := parsed.keys[at]) is not None:
                groups[key].append(at)
        self._require_room(len(self.sequences) + sum(key not in self.sequences for key in groups))
        changed = {key: copy(self.sequences.get(key) or Followed(self._unused)) for key in groups}
        if self._time:
            for key, rows in groups.items():
                self._check_order(parsed, rows, changed[key].time)
                changed[key].time = parsed.time_cells[rows[-1]]
        _refuse_any(parsed.value_faults, span)
        steps = [self._advance(changed[key], parsed.values, np.array(rows)) for key, rows in groups.items()]
        self.sequences |= changed
        return [found for found in steps if found]

    def _require_room(self, n_sequences: int) -> None:
        if self._learns and n_sequences > 1:
            raise SojournError(
                "--learn follows one sequence, but there are several; use `sojourn fit` for them"
            )
        if n_sequences > _MOST_SEQUENCES:
            raise DataError(f"more than {_MOST_SEQUENCES:,} sequences are too many to follow")

    def _check_order(self, parsed: _Parsed, rows: list[int], latest: tuple[str, ...]) -> None:
        """Raise if the time falls in these rows of one sequence, whose `latest` time cells came before."""
        before = tuple(map(TimeReader.read, self._times, latest))
        is_known = len(latest) == len(self._time) and (None, None) not in before
        names = " and ".join(repr(self.feed.header[position]) for position in self._time)
        for at in rows:
            now, cells = parsed.times[at], parsed.time_cells[at]
            was_known, is_known = is_known, (None, None) not in now
            if was_known and not (is_known and follows(now, before)):
                subject = f"column {names} has" if len(cells) == 1 else f"columns {names} have"
                fix = "send the oldest row first" if is_known else "it is not a time, so correct it"
                shown, earlier = " ".join(cells)[:60], " ".join(latest)
                raise DataError(f"{subject} {shown!r}, which does not follow {earlier!r}; {fix}")
            if not is_known:
                warnings.warn(
                    f"the order of column {names} is not checked: send the oldest first", stacklevel=2
                )
            before, latest = now, cells

    def _advance(self, followed: Followed, values: Array, at: Array) -> Steps | None:
        """Take the rows `at` into a sequence, replacing its attributes. None if they complete no step."""
        values, count, size = values[at], self._count, self.recipe.window
        if self.recipe.transform in ("diff", "log-return"):
            differences, followed.previous = differenced(followed.previous, values[:, :count].astype(float))
            lost = len(at) - len(differences)
            values, at = values[lost:], at[lost:]
            values[:, :count] = differences
        if size:
            n_held = 0 if followed.window is None else len(followed.window)
            values = values if followed.window is None else np.concatenate([followed.window, values])
            at = at[size - 1 - n_held :: size]
            values, followed.window = values[: len(at) * size], values[len(at) * size :].copy()
        if not len(at):
            return None
        followed.live = live = copy(followed.live)
        before, update = live.log_likelihood, live.update(self._as_input(values))
        surprise, shape = np.array(update.surprise, ndmin=1), (len(at), -1)
        filtered, smoothed = (
            np.asarray(update.filtered).reshape(shape),
            np.asarray(update.smoothed).reshape(shape),
        )
        return Steps(
            at, filtered, smoothed, surprise, np.subtract.accumulate(np.append(before, surprise))[1:]
        )

    def _as_input(self, values: Array) -> Any:
        """Rows (n, D) in the form that the filter takes."""
        if values.shape == (1, 1) and values.dtype == float:
            return values.item()  # one number takes the filter's short cut
        texts = {name for name, is_text in zip(self._names, self._is_text, strict=True) if is_text}
        pairs = zip(self._names, values.T, strict=True)
        columns = {name: column if name in texts else column.astype(float) for name, column in pairs}
        if self.recipe.window:
            columns = windowed(columns, self.recipe.covariates, self.recipe.window)
        if len(columns) == 1:
            return next(iter(columns.values()))
        return columns if self._is_named else np.column_stack(list(columns.values()))

    def restore(self, path: Path) -> None:
        """Take up the sequences that `save` wrote."""

        def build(sequences: dict[str, Any]) -> None:
            self._require_room(len(sequences))
            for key, saved in sequences.items():
                live, time, previous = self._opener(saved["filter"]), saved["time"], saved["previous"]
                window = np.array(saved["window"], float).reshape(len(saved["window"]), len(self._names))
                if len(window) >= (self.recipe.window or 1):
                    raise SojournError("it was saved with a longer window")
                self.sequences[key] = Followed(
                    live,
                    tuple(map(str, time if isinstance(time, list) else [time])),
                    None if previous is None else np.array(previous, float).reshape(self._count),
                    window,
                )

        json_format.read(path, "watch", build)

    def save(self, path: Path) -> None:
        def nan_as_null(values: Array | None) -> Any:
            return None if values is None else np.where(np.isnan(values), np.array(None), values).tolist()

        sequences = {
            key: {
                "time": list(followed.time) if len(followed.time) > 1 else "".join(followed.time),
                "previous": nan_as_null(followed.previous),
                "window": nan_as_null(followed.window) or [],
                "filter": followed.live.snapshot(),
            }
            for key, followed in self.sequences.items()
        }
        json_format.write(path, "watch", {"sequences": sequences})


def _listed(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for listed in names for name in listed.split(","))


def _refuse_any(faults: dict[int, str], span: range) -> None:
    if faults and (first := next(filter(faults.__contains__, span), None)) is not None:
        raise DataError(faults[first])
