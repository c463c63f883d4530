"""Which way time runs from row to row within a table's sequences."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from sojourn.common.arrays import Array
from sojourn.tables.dates import Times
from sojourn.tables.table import Table, TableColumn

_TIME_OF_DAY = np.dtype("timedelta64[us]")
_STEADY_FALLS = 10
_MICROSECONDS_A_DAY = 86_400_000_000


def compare(earlier: Sequence[Array], later: Sequence[Array]) -> Array:
    """For each pair of times, 1 if the second is later, -1 if earlier, or 0. Keys count from the left."""
    signs = np.zeros(len(earlier[0]), np.int8)
    for old, new in zip(earlier, later, strict=True):
        signs = np.where(signs != 0, signs, (new > old).astype(np.int8) - (new < old))
    return signs


def is_time_of_day(keys: Sequence[Array]) -> bool:
    """Whether the time is a time of day without a date."""
    return len(keys) == 1 and keys[0].dtype == _TIME_OF_DAY


def joined_text(columns: Sequence[TableColumn]) -> str:
    """SQL for one text that rows share if their cells in these columns are alike; NULL if one is empty."""
    return f"nfc_normalize({' || chr(31) || '.join(column.text for column in columns)})"


def group_numbers(table: Table, by: Sequence[TableColumn]) -> Array:
    """For each row, the first record that has the same cells in the columns `by`; -1 if one is empty."""
    if not by:
        return np.zeros(len(table), np.int64)
    query = f"""
        WITH named AS (SELECT record, {joined_text(by)} AS name FROM cells),
             groups AS (SELECT name, min(record) AS first FROM named GROUP BY name)
        SELECT coalesce(first, -1) AS first FROM named LEFT JOIN groups USING (name) ORDER BY record"""
    return np.asarray(table.database.connection.execute(query).fetchnumpy()["first"], dtype=np.int64)


@dataclass(frozen=True)
class Timeline:
    """The `rows` that have a time, sequence by sequence, with each one's sequence and time.

    `steps` compares each row with the next, as `compare` does, wherever both are in one sequence.
    """

    rows: Array
    groups: Array
    keys: list[Array]
    steps: Array

    @classmethod
    def of(cls, groups: Array, times: Sequence[Times]) -> Self:
        """In the order of the file within each sequence. `times` has the columns that make up the time."""
        is_placed = groups >= 0
        for column in times:
            is_placed &= ~np.ma.getmaskarray(column)
        rows, keys = np.flatnonzero(is_placed), [column.data for column in times]
        if is_placed.all() and (groups[1:] >= groups[:-1]).all():
            line = cls._stepped(rows, groups, keys)
        else:
            rows = rows[np.argsort(groups[rows], kind="stable")]
            line = cls._stepped(rows, groups[rows], [key[rows] for key in keys])
        if is_time_of_day(keys) and not line.is_monotonic:
            # A recording may pass midnight.
            days = np.unwrap(line.keys[0].astype(np.int64), period=_MICROSECONDS_A_DAY)
            overnight = cls._stepped(rows, line.groups, [days.astype(_TIME_OF_DAY)])
            return overnight if overnight.is_monotonic else line
        return line

    @classmethod
    def _stepped(cls, rows: Array, groups: Array, keys: list[Array]) -> Self:
        if not keys:
            return cls(rows, groups, keys, np.zeros(0, np.int8))
        signs = compare([key[:-1] for key in keys], [key[1:] for key in keys])
        return cls(rows, groups, keys, signs[groups[1:] == groups[:-1]])

    def sorted(self) -> Self:
        """Each sequence in order of time."""
        if not self.n_falls:
            return self
        return self._only(np.lexsort([*reversed(self.keys), self.groups]))

    @property
    def n_rises(self) -> int:
        return int(np.count_nonzero(self.steps > 0))

    @property
    def n_falls(self) -> int:
        return int(np.count_nonzero(self.steps < 0))

    @property
    def is_monotonic(self) -> bool:
        return not (self.n_rises and self.n_falls)

    @property
    def is_unique(self) -> bool:
        """Whether there are times, of which none comes twice in a sequence."""
        return len(self.rows) > 0 and bool(self.sorted().steps.all())

    @property
    def trend(self) -> int:
        """1 if time mostly rises, -1 if it mostly falls, and 0 if it does neither, as a measurement would."""
        return int(self.n_rises > 3 * self.n_falls) - int(self.n_falls > 3 * self.n_rises)

    def steadily_falling(self) -> Self:
        """Only the sequences that fall too steadily for a measurement to do so, even in one of millions."""
        if self.n_falls <= _STEADY_FALLS:
            return self._only(slice(0))
        of_step = self.groups[1:][self.groups[1:] == self.groups[:-1]]
        names, numbers = np.unique(of_step, return_inverse=True)
        falls, rises = (np.bincount(numbers, self.steps == sign) for sign in (-1, 1))
        return self._only(np.isin(self.groups, names[falls > _STEADY_FALLS + 9 * rises]))

    def _only(self, kept: Array | slice) -> Self:
        return self._stepped(self.rows[kept], self.groups[kept], [key[kept] for key in self.keys])

    def first_step(self, sign: int) -> tuple[int, int]:
        """The two rows of the first step that has this sign."""
        at = np.flatnonzero(self.groups[1:] == self.groups[:-1])[np.argmax(self.steps == sign)]
        return int(self.rows[at]), int(self.rows[at + 1])
