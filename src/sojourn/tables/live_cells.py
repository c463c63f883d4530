"""Follow the patterns for numbers and dates in Python, for cells that arrive a few at a time."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from sojourn.common.arrays import Array
from sojourn.data.calendar import in_units
from sojourn.tables.calendars import as_dates
from sojourn.tables.dates import CLOCKS, DATE_PATTERNS, DateOrder, DatePattern
from sojourn.tables.numbers import CLASHES, DASHES, MISSING_NUMBERS, NUMBER_PATTERNS, DecimalMark

Time = tuple[Any, Any]
"""A cell's number or datetime, if dates are day first and if they are month first; None where it has none."""

_NOT_A_NUMBER = "is not a finite number"
_CLOCK_FORMATS = tuple(clock for clocks in CLOCKS.values() for clock in clocks if clock)
_CLOCK_START = re.compile(r" \d\d?:")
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
        self._spellings: set[str] = set()  # as `CLASHES` names them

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
        if self._takes_plain_floats and "%" not in self._spellings:
            with suppress(ValueError):
                values = np.fromiter(map(float, cells), float, len(cells))
                self._spellings.update(["plain"] if np.nan_to_num(values).any() else [])
        if values is None:
            values = np.full(len(cells), np.nan)
            for position, cell in enumerate(cells):
                value = self._read_cell(cell := cell.strip())
                value = value if isinstance(value, str) else self._clash(cell, value) or value
                if isinstance(value, str):
                    faults[position] = value
                else:
                    values[position] = value
        return values, faults | dict.fromkeys(np.flatnonzero(np.isinf(values)).tolist(), _NOT_A_NUMBER)

    def _clash(self, cell: str, value: float) -> str | None:
        """Note how a cell is spelled, unless that clashes with an earlier one: then say so."""
        own = {sign for sign in "%(" if sign in cell}
        if cell in DASHES:
            own.add("dash")
        elif "%" not in own and abs(value) > 0:
            own.add("plain")
        if not own <= self._spellings:
            for pair, clash in CLASHES.items():
                if (own | self._spellings).issuperset(pair):
                    return f"is unlike an earlier cell: the column mixes {clash}"
            self._spellings |= own
        return None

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
    # Dates and times of day each repeat far more often than their pairs, so they are parsed apart.
    clock = _CLOCK_START.search(text) if pattern.has_clock else None
    if clock is None:
        return _parsed(text, pattern.formats)
    day, time = (
        _parsed(text[: clock.start()], pattern.formats),
        _parsed(text[clock.start() :], _CLOCK_FORMATS),
    )
    return _in_utc(datetime.combine(day, time.timetz())) if day and time else None


@lru_cache(maxsize=1 << 17)
def _parsed(text: str, formats: tuple[str, ...]) -> datetime | None:
    ranked = _latest_first(formats)
    for position, spelling in enumerate(ranked):
        with suppress(ValueError):
            time = datetime.strptime(text, spelling)
            ranked.insert(0, ranked.pop(position))
            return time
    return None


@cache
def _latest_first(formats: tuple[str, ...]) -> list[str]:
    """The formats, for the caller to keep in order of latest success: one that fails is slow."""
    return list(formats)


def _from_iso(text: str) -> datetime | None:
    try:
        return _in_utc(datetime.fromisoformat(text))
    except (ValueError, OverflowError):
        return None


def _in_utc(time: datetime) -> datetime:
    return time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time


class TimeReader:
    """Reads one column as dates or numbers. `dates` decides where a cell such as 01/02/2024 does not."""

    def __init__(self, dates: DateOrder | None) -> None:
        self._dates = dates
        shapes = dict.fromkeys(pattern.shape for pattern in DATE_PATTERNS)
        # The patterns of one shape are a cell's rival readings. Those that read the latest cell come first.
        self._rivals = [[pattern for pattern in DATE_PATTERNS if pattern.shape == shape] for shape in shapes]

    def read(self, cell: str) -> Time:
        """Whole numbers stay integers: floats would merge nanosecond epochs."""
        if cell[4:5] == "-" and (time := _from_iso(cell)):
            return time, time
        try:
            number = int(cell) if cell.removeprefix("-").isdigit() else float(cell)
        except ValueError:
            return self._read_by_patterns(cell)
        return (number, number) if abs(number) < math.inf else (None, None)

    def _read_by_patterns(self, cell: str) -> Time:
        for position, patterns in enumerate(self._rivals):
            if found := {pattern.order: time for pattern in patterns if (time := read_date(pattern, cell))}:
                self._rivals.insert(0, self._rivals.pop(position))
                if settled := found.get(None) or found.get(self._dates):
                    return settled, settled
                return found.get("day-first"), found.get("month-first")
        numbers = number_readings(cell)
        return numbers.get("comma"), numbers.get("point")


class VisitReader(NamedTuple):
    """Turns the times in the column `name` into the numbers that a model in continuous time takes.

    Dates are counted in `unit`. If the model's times were `dated`, a number such as 20240131 is a date too.
    """

    name: str
    unit: str
    dated: bool

    def read(self, times: Sequence[Time]) -> tuple[Array, dict[int, str]]:
        """The numbers, and by position what is wrong with a time."""
        numbers, faults = np.full(len(times), np.nan), {}
        for at, readings in enumerate(times):
            found = {reading for reading in readings if reading is not None}
            if len(found) > 1:
                faults[at] = "can be read in two ways; pass --dates, or write it plainly"
                continue
            time = found.pop() if found else None
            cell = np.array([time], "datetime64[us]" if is_date(time) else None)
            known = as_dates(self.name, cell) if self.dated and cell.dtype.kind in "if" else cell
            if known is None or known.dtype.kind not in "ifM":
                faults[at] = "is not a date" if self.dated else "is neither a date nor a number"
            else:
                numbers[at] = in_units(known, self.unit)[0]
        return numbers, faults


def is_date(time: Any) -> bool:
    """Whether a reading is a date. A month or a time of day alone, which strptime puts in 1900, is not."""
    return isinstance(time, datetime) and time.year != 1900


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
