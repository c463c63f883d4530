"""Follow the patterns for numbers and dates in Python, for cells that arrive a few at a time."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, lru_cache
from typing import Any

import numpy as np

from sojourn.common.arrays import Array
from sojourn.tables.dates import CLOCKS, DATE_PATTERNS, DateOrder, DatePattern
from sojourn.tables.numbers import MISSING_NUMBERS, NUMBER_PATTERNS, DecimalMark

Time = tuple[Any, Any]
"""A cell's number or datetime, if dates are day first and if they are month first; None where it has none."""

_NOT_A_NUMBER = "is not a finite number"
_LONE_DIGIT = re.compile(r"(?<![\d.])\d(?!\d)")
_BEFORE_ZONE = re.compile(r" *(UTC)?(?=[-+Z][\d:]*$)| *UTC$")


def number_readings(cell: str) -> dict[DecimalMark, float]:
    """The cell's value under each decimal mark that can read it."""
    readings = {}
    for mark, pattern in NUMBER_PATTERNS.items():
        if text := pattern.cleaned(cell):
            with suppress(ValueError):
                readings[mark] = float(text)
    return readings


class NumberReader:
    """Reads one column. A cell such as 1,234 follows `decimal`, or else the cells that came before it."""

    def __init__(self, decimal: DecimalMark | None, separator: str) -> None:
        self._decimal, self._has_semicolons = decimal, separator == ";"
        self._marks_shown: set[DecimalMark] = set()

    @property
    def _mark(self) -> DecimalMark | None:
        return self._decimal or (next(iter(self._marks_shown)) if len(self._marks_shown) == 1 else None)

    @property
    def _takes_plain_floats(self) -> bool:
        """Whether 1.234 cannot mean 1234."""
        return self._mark == "point" or not (self._mark or self._has_semicolons)

    def read(self, cells: Sequence[str]) -> tuple[Array, dict[int, str]]:
        """The values, NaN where missing; and by position, what is wrong with any cell."""
        values, faults = None, {}
        if self._takes_plain_floats:
            with suppress(ValueError):
                values = np.fromiter(map(float, cells), float, len(cells))
        if values is None:
            values = np.full(len(cells), np.nan)
            for position, cell in enumerate(cells):
                value = self._read_cell(cell.strip())
                if isinstance(value, str):
                    faults[position] = value
                else:
                    values[position] = value
        return values, faults | dict.fromkeys(np.flatnonzero(np.isinf(values)).tolist(), _NOT_A_NUMBER)

    def _read_cell(self, cell: str) -> float | str:
        """The cell's value, or what is wrong with it."""
        if self._takes_plain_floats:
            try:
                return float(cell)
            except ValueError:
                pass
        if not cell or cell.lower() in MISSING_NUMBERS:
            return math.nan
        readings = number_readings(cell)
        if len(readings) == 1:
            self._marks_shown.update(readings)
        if len(set(readings.values())) <= 1:
            return next(iter(readings.values()), _NOT_A_NUMBER)
        if self._mark is None and (self._has_semicolons or "," in cell):
            return "may have a decimal or a thousands mark; pass --decimal point or --decimal comma"
        return readings[self._mark or "point"]


def read_date(pattern: DatePattern, cell: str) -> datetime | None:
    """What `pattern.sql` gives for the cell: its time, in UTC if it has a zone; None if it has none."""
    if (text := pattern.cleaned(cell)) is None:
        return None
    if not pattern.formats:  # SQL's cast is more lenient than Python
        return _from_iso(_BEFORE_ZONE.sub("", _LONE_DIGIT.sub(r"0\g<0>", text.upper().replace("/", "-"))))
    spellings = _spellings(pattern, text.count(":"))
    for position, spelling in enumerate(spellings):
        with suppress(ValueError):
            time = datetime.strptime(text, spelling)
            spellings.insert(0, spellings.pop(position))  # a failure is slow, and the next cell will be alike
            return _in_utc(time)
    return None


@cache
def _spellings(pattern: DatePattern, n_colons: int) -> list[str]:
    """The pattern's strptime formats that could read a cell with this many colons."""
    clocks = [clock for looks in CLOCKS.values() for clock in looks] if pattern.has_clock else [""]
    spellings = (date + clock for clock in clocks for date in pattern.formats)
    return [spelling for spelling in spellings if spelling.count(":") == n_colons or "%z" in spelling]


def _from_iso(text: str) -> datetime | None:
    try:
        return _in_utc(datetime.fromisoformat(text))
    except (ValueError, OverflowError):
        return None


def _in_utc(time: datetime) -> datetime:
    return time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time


def read_time(cell: str, dates: DateOrder | None) -> Time:
    """The cell as a date or a number. Whole numbers stay integers: floats would merge nanosecond epochs."""
    if cell[4:5] == "-" and (time := _from_iso(cell)):
        return time, time
    try:
        number = int(cell) if cell.removeprefix("-").isdigit() else float(cell)
    except ValueError:
        return _read_by_patterns(cell, dates)
    return (number, number) if abs(number) < math.inf else (None, None)


@lru_cache(maxsize=4096)  # a date repeats in each sequence, and beside each time of day
def _read_by_patterns(cell: str, dates: DateOrder | None) -> Time:
    found: dict[DateOrder | None, datetime] = {}
    for pattern in DATE_PATTERNS:
        if pattern.order not in found and (time := read_date(pattern, cell)):
            if pattern.order is None and not found:
                return time, time
            found[pattern.order] = time
    if not found:
        numbers = number_readings(cell)
        return numbers.get("comma"), numbers.get("point")
    if dates and dates in found:
        return found[dates], found[dates]
    return found.get("day-first"), found.get("month-first")


def follows(now: Sequence[Time], before: Sequence[Time]) -> bool:
    """Whether, in either order of day and month, a row's time columns are no earlier than those before."""
    for way in (0, 1):
        try:
            for new, old in zip(now, before, strict=True):
                if new[way] < old[way]:
                    break
                if new[way] > old[way]:
                    return True
            else:
                return True
        except TypeError:  # one has no such reading, or is a number where the other is a date
            continue
    return False
