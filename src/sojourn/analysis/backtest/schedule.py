"""Which rows each refit sees, and which it predicts."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array, ranges
from sojourn.common.checks import require_count
from sojourn.data.sequences import Sequences
from sojourn.errors import DataError

_MOST_REFITS = 100_000


class Fold(NamedTuple):
    """One refit: its `training` rows, and `both` those and the rows to predict."""

    training: Sequences
    both: Sequences
    is_predicted: Array
    """For each row of `both`."""
    rows: Array
    """The predicted rows' numbers in the stacked data."""


class Schedule:
    """All sequences move on one clock, so that no refit has seen a later row of any of them.

    `ticks` has each stacked row's place on it: the rank of its time, or else its position in its sequence.
    """

    def __init__(self, data: Sequences, window: int, every: int, growing: bool) -> None:
        self._data, self._growing = data.as_stacked(), growing
        self._window, self._every = require_count("window", window, 2), require_count("every", every, 1)
        self.sequences = np.arange(len(data)).repeat(data.lengths)
        self.positions = ranges(np.zeros_like(data.lengths), data.lengths)
        self.ticks = self.positions if len(data) == 1 or data.times is None else self._ranks(data)
        self._by_tick = self.ticks.argsort(kind="stable")
        self._firsts = np.append(0, np.bincount(self.ticks).cumsum())
        n_ticks = len(self._firsts) - 1
        if n_ticks <= window:
            raise DataError(f"a window of {window:,} rows leaves none of the {n_ticks:,} to predict")
        self._origins = range(window, n_ticks, every)
        limits.require(len(self), _MOST_REFITS, "refits")

    def _ranks(self, data: Sequences) -> Array:
        ranks = np.unique(np.asarray(getattr(data.times, "asi8", data.times)), return_inverse=True)[1]
        if (falls := (np.diff(ranks, prepend=0) < 0) & (self.positions > 0)).any():
            row = int(falls.argmax())
            raise DataError(
                "the row has no time, to place it among the other sequences", row, data.place(row)
            )
        return np.asarray(ranks)

    def __len__(self) -> int:
        return len(self._origins)

    def __iter__(self) -> Iterator[Fold]:
        for origin in self._origins:
            first, stop = 0 if self._growing else origin - self._window, origin + self._every
            span = slice(self._firsts[first], self._firsts[min(stop, len(self._firsts) - 1)])
            rows = np.sort(self._by_tick[span])
            is_predicted = self.ticks[rows] >= origin
            yield Fold(self._take(rows[~is_predicted]), self._take(rows), is_predicted, rows[is_predicted])

    def _take(self, rows: Array) -> Sequences:
        return self._data.take(rows, np.unique(self.sequences[rows], return_counts=True)[1])
