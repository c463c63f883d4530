"""Read a text table as it arrives, in batches of the rows that are waiting."""

import csv
import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from operator import length_hint
from typing import Any, NamedTuple

from sojourn.common.decoding import decode
from sojourn.errors import DataError
from sojourn.tables.csv_dialect import HEAD_LINES, Dialect, Row, find_dialect, split_rows
from sojourn.tables.formula_escaping import restored
from sojourn.tables.table import find_name

_MOST_TITLES = 10


class Batch(NamedTuple):
    """Rows as wide as the header, the line on which each ends, and by position what is wrong with any."""

    rows: list[Row]
    lines: list[int]
    faults: dict[int, str]


class LiveTable:
    """A text table whose rows are read as they arrive. Creating it reads as far as the header.

    The header has the `wanted` columns, or with none wanted has `width` columns. Further header rows are
    awaited while it lacks the `expected` ones. If the first line is `width` values, as `is_value` judges, the
    table `is_bare`: it has no header, and they are the wanted columns.
    """

    def __init__(
        self,
        source: Any,
        name: str,
        encoding: str | None,
        wanted: Sequence[str],
        expected: Sequence[str],
        width: int,
        is_value: Callable[[str], bool],
    ) -> None:
        self.name, self.is_bare = name, False
        self._wanted, self._expected, self._width, self._is_value = wanted, expected, width, is_value
        self._arrivals = (io.StringIO(text).readlines() for text in decode(source, name, encoding))
        self._waiting: list[str] = []
        self._n_taken = 0  # the lines before those that are waiting
        self._dialect = self._await_header()
        self.separator, self.header = self._dialect.separator, list(map(restored, self._dialect.names))

    def place(self, line: int) -> str:
        return f"{self.name}, row {line}"

    def find(self, name: str) -> int | None:
        """The position of the column of this name."""
        return find_name(self.header, name, self.name)

    def _await_header(self) -> Dialect:
        """Read until the lines so far show the header. `first_data_row` counts from the waiting lines."""
        dialect, has_warned = None, False
        for lines in self._arrivals:
            self._waiting += lines
            if not self._skip_blank_lines():
                continue
            dialect = self._find_header()
            if dialect and (self._has(dialect, self._expected) or self._has_values(dialect)):
                return dialect
            if (
                len(self._waiting) > HEAD_LINES
                or sum(map(bool, map(str.strip, self._waiting))) > _MOST_TITLES
            ):
                break
            if not dialect and not has_warned and len(self._waiting) == 1:
                warnings.warn(f"{self._lack_of_header()}; waiting for a header", stacklevel=2)
                has_warned = True
        if dialect is None:
            raise self._lack_of_header()
        return dialect

    def _skip_blank_lines(self) -> bool:
        """Drop the blank lines at the top, and return whether any other is left."""
        count = next((i for i, line in enumerate(self._waiting) if line.strip()), len(self._waiting))
        self._take(count)
        return bool(self._waiting)

    def _take(self, n_lines: int) -> None:
        del self._waiting[:n_lines]
        self._n_taken += n_lines

    def _dialect_of(self, lines: list[str]) -> Dialect:
        try:
            return find_dialect(lines[:HEAD_LINES], self.name)
        except csv.Error as error:
            raise DataError(f"this is not a table ({error})", place=self.name) from None

    def _find_header(self) -> Dialect | None:
        """The dialect, if the lines so far give the columns that the model needs."""
        dialect = self._dialect_of(self._waiting)
        first = [cell.strip() for cell in next(split_rows(self._waiting[:1], dialect.separator), [])]
        is_named = bool(self._wanted) and self._has(dialect, self._wanted)
        are_values = len(first) == self._width and all(map(self._is_value, first))
        if are_values and not (is_named and dialect.first_data_row):
            self.is_bare = True
            names = list(self._wanted) or [f"column{i + 1}" for i in range(self._width)]
            return replace(dialect, names=dialect.names if is_named else names, first_data_row=0)
        if is_named or (not self._wanted and len(dialect.names) == self._width):
            return dialect
        if not self._wanted:
            if len(dialect.names) > self._width:
                raise self._lack_of_header()
            return None
        # Too few rows may have come to outvote the titles, so each line is also tried as a header by itself.
        for position, line in enumerate(self._waiting[: 2 * _MOST_TITLES]):
            with suppress(DataError):
                alone = self._dialect_of([line])
                if alone.first_data_row and self._has(alone, self._wanted):
                    return replace(alone, first_data_row=position + 1)
        return None

    def _has(self, dialect: Dialect, names: Sequence[str]) -> bool:
        header = list(map(restored, dialect.names))
        return all(find_name(header, name, self.name) is not None for name in names)

    def _has_values(self, dialect: Dialect) -> bool:
        """Whether a row of data has come, so that the header is complete."""
        rows = list(split_rows(self._waiting[:HEAD_LINES], dialect.separator))[dialect.first_data_row :]
        return any(self._is_value(cell.strip()) for row in rows for cell in row if cell)

    def _lack_of_header(self) -> DataError:
        if not self._waiting:
            return DataError("there are no rows", place=self.name)
        dialect = self._dialect_of(self._waiting)
        if self._wanted:
            absent = next(name for name in self._wanted if not self._has(dialect, [name]))
            cause = f"no column {absent!r} in {self._waiting[0].strip()[:80]!r}"
        else:
            cause = (
                f"the model reads {self._width} of the {len(dialect.names)} columns; say which with --column"
            )
        return DataError(cause, place=self.place(self._n_taken + 1))

    def batches(self, most_rows: int) -> Iterator[Batch]:
        """The rows, as many at a time as are waiting. A line that is no row ends them with an error."""
        n_above, arrived = self._dialect.first_data_row, True
        while arrived:
            text = "".join(self._waiting)
            needs_care = "'" in text
            rows, lines, error = self._split_waiting()
            for start in range(n_above, len(rows), most_rows):
                part = slice(start, start + most_rows)
                if (batch := self._as_batch(rows[part], lines[part], needs_care)).rows:
                    yield batch
            if error:
                raise error
            n_above = max(n_above - len(rows), 0)
            later = next(self._arrivals, [])
            self._waiting += later
            arrived = bool(later)
        if self._waiting:
            raise DataError("a quote opens here and is never closed", place=self.place(self._n_taken + 1))

    def _split_waiting(self) -> tuple[list[Row], list[int], DataError | None]:
        """Take the complete rows, with the number of each one's last line, up to any that is an error."""
        rows, lines, error = [], [], None
        # The row that takes in this extra line is either that alone, or has a quoted cell still open.
        unread, end = iter([*self._waiting, "\n"]), self._n_taken + len(self._waiting) + 1
        try:
            for row in split_rows(unread, self.separator):
                if n_unread := length_hint(unread):
                    rows.append(row)
                    lines.append(end - n_unread)
        except csv.Error as cause:
            place = self.place(lines[-1] + 1 if lines else self._n_taken + 1)
            error = DataError(f"this is not a row of a table ({cause})", place=place)
        self._take(lines[-1] - self._n_taken if lines else 0)
        return rows, lines, error

    def _as_batch(self, rows: list[Row], lines: list[int], needs_care: bool) -> Batch:
        """A blank line is no row, except in a single column, where it is an empty cell."""
        width = len(self.header)
        if not needs_care and set(map(len, rows)) == {width}:
            return Batch(rows, lines, {})
        batch, least = Batch([], [], {}), self._dialect.min_width
        for row, line in zip(rows, lines, strict=True):
            text = "".join(row)
            if width > 1 and len(row) <= 1 and not text.strip():
                continue
            if text.strip() and (len(row) < least or "".join(row[width:]).strip()):
                batch.faults[len(batch.rows)] = f"expected {width} cells but found {len(row)}"
            batch.rows.append([*map(restored, row[:width]), *[""] * (width - len(row))])
            batch.lines.append(line)
        return batch
