"""Choose the columns that order a table's rows where the user names none, or refuse to let time fall."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from sojourn.common.arrays import Array
from sojourn.errors import DataError
from sojourn.tables import calendars
from sojourn.tables.cells import sample
from sojourn.tables.dates import (
    SCREENED_ROWS,
    TIME_SHAPE,
    DateOrder,
    Times,
    has_shape,
    holds_dates,
    read_times,
)
from sojourn.tables.direction import Timeline, group_numbers, is_time_of_day
from sojourn.tables.numbers import holds_numbers
from sojourn.tables.table import Table, TableColumn, list_names

Columns = list[TableColumn]

_ALWAYS_TIME = ("date", "year", "timestamp")  # whatever they hold; not `time`, as often a measurement
_SUSPECT_PARTS = ("year", "month", "week", "day", "hour")  # not `min` or `q`, which name much else
_MOST_CANDIDATES = 10  # so that a wide table costs no more queries than a narrow one
_AT_EACH_END = 500  # in between, only a column with the name of a time is looked at
_FALLS_BY_CHANCE = 4  # a measurement may well fall this often in a row
_YEAR_OR_SERIAL = r"\d{4,5}([.,]\d+)?"
# Compact dates, and epochs in any unit.
_DATE_NUMBER = (
    r"(1[7-9]|2[01])\d\d[01]\d(\d\d){0,4}(\.0)?|\d{9,10}(\d{3}){0,3}(\.\d+)?|\d\.\d+[eE]\+?(09|1\d)"
)


def choose_time(
    table: Table, taken: Columns, by: TableColumn | None, order: DateOrder | None
) -> tuple[Columns, Columns]:
    """The columns that plainly hold the time. Failing those, the suspects to give to `refuse_falling`."""
    used = {*taken, by}
    free = [column for column in table.columns if column not in used]
    ends = {*free[:_AT_EACH_END], *free[-_AT_EACH_END:]}
    free = [column for column in free if column in ends or _has_suspect_name(column)]
    cells = dict(zip(free, sample(table, free, SCREENED_ROWS), strict=True))

    def shaped(shape: str, columns: Iterable[TableColumn]) -> Columns:
        return list(
            islice((column for column in columns if has_shape(shape, cells[column])), _MOST_CANDIDATES)
        )

    spelled = shaped(TIME_SHAPE, cells)
    dated = [column for column in spelled if holds_dates(table, column)]
    named = shaped(".+", (c for c in cells if calendars.names_time(c.name) or calendars.part_named(c.name)))
    # Beside real dates, numbers under a name such as `volume` are not the time.
    numbered = [] if dated else shaped(_DATE_NUMBER, cells) + shaped(_YEAR_OR_SERIAL, named)
    columns = list(dict.fromkeys(dated + named + spelled + numbered))[:_MOST_CANDIDATES]
    # The common tables, with one column of dates or with none, need no pass over their rows.
    if len(dated) == len(columns) == 1:
        return dated, []
    if not (spelled or numbered or any(calendars.words(column.name) in _ALWAYS_TIME for column in named)):
        return [], list(filter(_has_suspect_name, named))
    within = by or table.file_column  # the files of a pattern may each have the same times
    return _Candidates(
        table, columns, dated, group_numbers(table, [within] if within else []), order
    ).choose()


def refuse_falling(table: Table, column: TableColumn, groups: Array, order: DateOrder | None) -> None:
    """Stop if a column that may be the time mostly falls within the sequences `groups`, or within any one."""
    times = read_times(table, column, order, strict=False)
    is_unread = not times.count()
    if is_unread:  # however a date is spelled, its digits mostly move as time does
        digits = f"try_cast(regexp_replace({column.text}, '[^0-9]', '', 'g') AS DOUBLE)"
        times = table.array(f"CASE WHEN regexp_matches({column.text}, '[0-9]{{4}}') THEN {digits} END")
    line = Timeline.of(groups, [times])
    is_sure = not is_unread and _is_surely_time(column, times)
    if line.trend >= 0 or (line.n_falls <= _FALLS_BY_CHANCE and not is_sure):
        line = line.steadily_falling()
    if line.n_falls:
        earlier, later = line.first_step(-1)
        if is_unread:
            fix = "write the times like 2024-01-31 13:05, or pass --time with another column"
        elif is_sure:
            fix = "pass --time with the columns that order the rows, and --by if there are several sequences"
        else:
            fix = f"pass --time {column.name!r} if it is the time, or --file-order if it is not"
        complaint = f"comes before the value in {table.row_name(earlier)}, so time may run backwards; {fix}"
        table.reject(later, column, complaint)


def _has_suspect_name(column: TableColumn) -> bool:
    return calendars.names_time(column.name) or calendars.part_named(column.name) in _SUSPECT_PARTS


def _is_one_word(column: TableColumn) -> bool:
    return " " not in calendars.words(column.name)


def _is_surely_time(column: TableColumn, times: Times) -> bool:
    """Whether the column is no measurement, to judge by its name and its values but not their order."""
    if times.dtype.kind == "M" or calendars.words(column.name) in _ALWAYS_TIME:
        return True
    values = times.compressed()
    if not calendars.names_time(column.name) or calendars.as_dates(column.name, values) is None:
        return False
    # Measured durations spread widely about their size, as the epochs of a few years do not.
    is_narrow = bool(values.min() > 1e5 and values.max() < 1.2 * values.min())
    return calendars.names_moment(column.name) or is_narrow


@dataclass(frozen=True)
class _Candidates:
    """The `columns` that may hold the time or a part of it. Those in `dated` are spelled as dates."""

    table: Table
    columns: Columns
    dated: Columns
    groups: Array
    order: DateOrder | None

    @cached_property
    def times(self) -> dict[TableColumn, Times]:
        return {column: read_times(self.table, column, self.order, strict=False) for column in self.columns}

    def line(self, *columns: TableColumn) -> Timeline:
        return Timeline.of(self.groups, [self.times[column] for column in columns])

    def choose(self) -> tuple[Columns, Columns]:
        """As `choose_time`."""
        readable = [column for column in self.columns if self.times[column].count()]
        numbered = [column for column in readable if column not in self.dated and self._holds_dates(column)]
        for stamps in (self.dated, numbered):
            if keys := [column for column in stamps if self._orders(column)]:
                if all(self._agrees(keys[0], other) for other in stamps if other != keys[0]):
                    return keys[:1], []
                return [], self._disagreeing(stamps)
        years = [column for column in readable if calendars.part_named(column.name) == "year"]
        for first in self.dated + numbered + years:
            if split := self._split_time(first, readable):
                return split, []
        stamps = self.dated or numbered
        if len(self.dated) == 1 or (len(stamps) == 1 and self.line(*stamps).trend < 0):
            return stamps, []  # reading it will name the repeated or missing time
        if self.dated:
            return [], self._disagreeing(self.dated)
        for column in self.columns:
            line = self.line(column)
            if calendars.words(column.name) in _ALWAYS_TIME:
                if line.is_unique or not (holds_numbers(self.table, column) or column in readable):
                    return [column], []  # if its spelling is not known, reading it will say so
            elif is_time_of_day(line.keys) and self._is_clock(column, line):
                return [column], []
        return [], list(filter(self._is_suspect, self.columns))

    def _holds_dates(self, column: TableColumn) -> bool:
        """Whether a column's numbers are dates, and not measurements of the same size."""
        values, line = self.times[column].compressed(), self.line(column)
        if calendars.as_dates(column.name, values) is None:
            return False
        if _is_surely_time(column, self.times[column]):
            return True
        if line.n_rises + line.n_falls <= _FALLS_BY_CHANCE:
            return False
        if calendars.names_time(column.name):
            return line.is_monotonic or (line.trend != 0 and values.min() > 1e5)
        gaps = np.abs(np.diff(line.keys[0]))
        is_regular = bool(np.mean(gaps == np.median(gaps)) > 0.5)
        is_date_like = is_regular or calendars.compact_dates(values) is not None
        return line.trend != 0 and is_date_like and len(self.table.columns) > 1  # a lone column is modelled

    def _is_clock(self, column: TableColumn, line: Timeline) -> bool:
        """Whether cells such as 12:05 tell the time, and are neither durations nor a countdown."""
        is_steady = line.is_monotonic and (line.steps.size > _FALLS_BY_CHANCE or _is_one_word(column))
        return is_steady and calendars.names_time(column.name) and self._orders(column)

    def _is_suspect(self, column: TableColumn) -> bool:
        """Whether the column would be taken for the time, if it fell."""
        times = self.times[column]
        is_dated = calendars.as_dates(column.name, times.compressed()) is not None
        return _has_suspect_name(column) or is_dated or times.dtype.kind == "m"

    def _orders(self, *columns: TableColumn) -> bool:
        """Whether the columns give each row that is not empty a time of its own."""
        line = self.line(*columns)
        n_rows = len(self.groups)
        if len(line.rows) < n_rows:
            n_rows = self.table.one(f"count_if({self.table.is_filled})")[0]
        return len(line.rows) >= n_rows and line.is_unique

    def _agrees(self, key: TableColumn, other: TableColumn) -> bool:
        """Whether `other` never falls once the rows are in order of `key`."""
        rows = self.line(key).sorted().rows
        return not Timeline.of(self.groups[rows], [self.times[other][rows]]).n_falls

    def _disagreeing(self, stamps: Columns) -> Columns:
        """Dates that give no one order leave the file's, if none falls or one of them rises."""
        cause = f"{list_names(stamps)} all hold dates"
        lines = [self.line(column) for column in stamps]
        if any(line.n_falls for line in lines) and not any(line.trend > 0 for line in lines):
            fix = "pass --time with the columns that order the rows"
            raise DataError(f"{cause}, but give no one order; {fix}", place=self.table.name)
        fix = "so the rows stay in file order; pass --time to order them by one"
        warnings.warn(f"{self.table.name}: {cause}, {fix}", stacklevel=2)
        return stamps

    def _split_time(self, first: TableColumn, readable: Columns) -> Columns:
        """A column of dates or years, and as many smaller parts as it takes to order the rows; or none."""
        is_year = calendars.part_named(first.name) == "year"
        parts = {calendars.part_named(c.name): c for c in readable if self.times[c].dtype.kind in "im"}
        for column in readable:
            if self.times[column].dtype == "timedelta64[M]" and column not in parts.values():
                parts.setdefault("month", column)
        wanted = ["day", "hour", "minute", "second"] if is_year else ["hour", "minute", "second"]
        if is_year:  # months, weeks and quarters each divide the year by themselves
            wanted[:0] = [part for part in ("month", "week", "quarter") if part in parts][:1]
        chain = [first, *(parts[part] for part in wanted if part in parts)]
        clocks = [c for c in readable if c not in chain and self._may_be_clock(c)]
        for length in range(1, len(chain) + 1):
            for split in (chain[:length], *([*chain[:length], clock] for clock in clocks)):
                if len(split) > 1 and self._orders(*split) and self._is_trusted(split, is_year, clocks):
                    return split
        return []

    def _may_be_clock(self, column: TableColumn) -> bool:
        """Whether a column holds times of day, perhaps as numbers such as 930."""
        times = self.times[column]
        is_named = calendars.names_time(column.name) and not calendars.part_named(column.name)
        return is_time_of_day([times]) or (times.dtype.kind == "i" and is_named)

    def _is_trusted(self, split: Columns, is_year: bool, clocks: Columns) -> bool:
        """Whether to sort by a split time, which must not shuffle rows that are in order already."""
        line, last = self.line(*split), split[-1]
        if line.is_monotonic:
            return True
        if last in clocks:  # one such as `lap_time` is a duration
            return is_time_of_day([self.times[last]]) and _is_one_word(last)
        # A fiscal year's months pass December, and years of two digits pass 99.
        years = self.line(split[0])
        is_out_of_step = years.is_monotonic and years.trend == line.trend
        return not is_year or (self.times[split[0]].min() >= 1000 and not is_out_of_step)
