"""Read a text table line by line, for rows that must be answered before the next has come."""

import csv
import math
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from itertools import chain
from typing import Any, TextIO

from sojourn.errors import DataError
from sojourn.tables.dates import DateOrder
from sojourn.tables.formula_escaping import restored
from sojourn.tables.numbers import MISSING_NUMBERS, DecimalMark
from sojourn.tables.table import find_name

_SEPARATORS = "\t;|,"
_MOST_TITLES, _LONGEST_LINE = 10, 1 << 20
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([., '\u00a0\u202f])\d{3}(\1\d{3})*((?!\1)[.,]\d*)?")
_DATE = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.](\d{4})([ \d:.]*)")
_YEAR_FIRST = re.compile(r"\d{4}[-/.QqMmW ][-/.QqW:\d ]*")


class LiveTable:
    """A text table whose rows are read as they arrive. Creating it reads as far as the header.

    `header` is the first line that has the `wanted` columns, or with none wanted has `width` columns.
    If the first line is `width` values, as `is_value` judges, there is no header and they are those columns.
    """

    def __init__(
        self, source: TextIO, name: str, wanted: Sequence[str], width: int, is_value: Callable[[str], bool]
    ) -> None:
        self.name, self.line_number, self._source = name, 0, source
        self._lines: Iterator[str] = iter(self._read_line, "")
        skipped: list[str] = []
        for line in filter(str.strip, self._lines):
            self.separator = max(_SEPARATORS, key=line.count) if re.search("[\t;|,]", line) else ","
            self.header = [cell.strip() for cell in next(self._split([line]), [])]
            if wanted and all(self.find(name) is not None for name in wanted):
                return
            if not skipped and len(self.header) == width and all(map(is_value, self.header)):
                self.header = list(wanted) or [f"column{i + 1}" for i in range(width)]
                self._lines = chain([line], self._lines)
                return
            if not wanted:
                if len(self.header) == width:
                    return
                counts = f"the model reads {width} of the {len(self.header)} columns"
                raise DataError(f"{counts}; say which with --column", place=self.place)
            absent = next(column for column in wanted if self.find(column) is None)
            skipped.append(f"no column {absent!r} in {line.strip()[:80]!r}")
            if len(skipped) > _MOST_TITLES:
                break
            if len(skipped) == 1:
                warnings.warn(f"{self.place}: {skipped[0]}; waiting for a header", stacklevel=2)
        raise DataError(skipped[0] if skipped else "there are no rows", place=name)

    def _read_line(self) -> str:
        try:
            line = self._source.readline(_LONGEST_LINE)
        except UnicodeDecodeError:
            raise DataError("this is not UTF-8 text", place=self.name) from None
        self.line_number += 1
        if len(line) == _LONGEST_LINE:
            raise DataError(f"a line cannot be longer than {_LONGEST_LINE:,} characters", place=self.place)
        return line

    def _split(self, lines: Iterable[str]) -> Iterator[list[str]]:
        try:
            for cells in csv.reader(lines, delimiter=self.separator, skipinitialspace=True):
                yield list(map(restored, cells))
        except csv.Error as error:
            raise DataError(f"this is not a row of a table ({error})", place=self.place) from None

    @property
    def place(self) -> str:
        return f"{self.name}, row {self.line_number}"

    def find(self, name: str) -> int | None:
        """The position of the column of this name."""
        return find_name(self.header, name, self.place)

    def __iter__(self) -> Iterator[list[str]]:
        """The rows. A blank line is none, except in a single column, where it is an empty cell."""
        for cells in self._split(self._lines):
            if len(self.header) == 1:
                yield [",".join(cells)]  # a decimal comma needs no quotes there
            elif len(cells) > 1 or "".join(cells).strip():
                yield cells

    def check_width(self, cells: list[str]) -> None:
        """Raise if a row lacks a named column, or has a value beyond the header."""
        named = max(i + 1 for i, name in enumerate(self.header) if name or not i)
        if len(cells) < named or "".join(cells[len(self.header) :]).strip():
            raise DataError(f"expected {len(self.header)} cells but found {len(cells)}")

    def number(self, cells: list[str], position: int, decimal: DecimalMark | None) -> float:
        """A cell as a number, NaN if missing. One such as 1,234 needs `decimal`: no later cell decides."""
        cell = cells[position].strip()
        if not cell or cell.lower() in MISSING_NUMBERS:
            return math.nan
        text, fault = cell.replace("\u2212", "-"), "is not a finite number"
        if _GROUPED.fullmatch(text) and decimal:
            text = text.replace("." if decimal == "comma" else ",", "")
        elif _GROUPED.fullmatch(text) and ("," in text or self.separator == ";"):
            text = ""
            fault = "may have a decimal or a thousands mark; pass --decimal point or --decimal comma"
        elif not _GROUPED.fullmatch(text) and (found := _THOUSANDS.fullmatch(text)):
            text = text.replace(found[1], "")
        if math.isfinite(value := as_number(text.replace(",", "."))):
            return value
        raise DataError(f"column {self.header[position]!r} has {cell[:60]!r}, which {fault}")


def as_number(cell: str) -> float:
    """The cell as Python reads a float; NaN if it is none."""
    try:
        return float(cell)
    except ValueError:
        return math.nan


def time_readings(cell: str, order: DateOrder | None) -> dict[str, Any]:
    """Each way to read a cell as a time, with a sort key. Only keys of the same way can be compared."""
    if math.isfinite(number := as_number(cell)):
        return {"number": number}
    if found := _DATE.fullmatch(cell):
        one, other, year, *clock = map(int, re.findall(r"\d+", found[0]))
        both = {"day-first": (year, other, one, *clock), "month-first": (year, one, other, *clock)}
        valid = {name: time for name, time in both.items() if time[1] <= 12}
        return {order: valid[order]} if order in valid and len(valid) > 1 and order else valid
    readings: dict[str, Any] = {}
    if _YEAR_FIRST.fullmatch(cell):
        readings["year-first"] = tuple(map(float, re.findall(r"(?<=:)\d+\.\d+|\d+", cell)))
    try:
        time = datetime.fromisoformat(cell)
    except ValueError:
        return readings
    return readings | {"zoned" if time.tzinfo else "local": time}
