"""A decoded path of states."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from sojourn import frames
from sojourn.arrays import Array
from sojourn.column import Symbol


class Segment(NamedTuple):
    """A stay in one state, over rows `start` to `stop - 1` of the stacked data.

    `first` and `last` are those rows' labels in the pandas index, or without one their numbers.
    """

    state: int
    start: int
    stop: int
    name: Symbol
    sequence: int
    first: Any
    last: Any


@dataclass(frozen=True, eq=False)
class Path:
    """`states` holds a state's number for each row; `log_probability` is log P(path, data)."""

    states: Array
    log_probability: float
    state_names: tuple[Symbol, ...]
    stops: Array = field(repr=False)
    index: Any = field(default=None, repr=False)

    def __len__(self) -> int:
        return len(self.states)

    @property
    def names(self) -> Any:
        """The state's name for each row: a pandas series if the data had an index, else an array."""
        is_mixed = len(set(map(type, self.state_names))) > 1
        names = np.array(self.state_names, dtype=object if is_mixed else None)[self.states]
        return names if self.index is None else frames.tabulate(names, self.index, ["state"])["state"]

    def segments(self) -> list[Segment]:
        """The stays, in order. None spans two sequences."""
        stops = np.union1d(np.flatnonzero(self.states[1:] != self.states[:-1]) + 1, self.stops)
        starts = np.append(0, stops[:-1])
        states, sequences = self.states[starts].tolist(), self.stops.searchsorted(stops).tolist()
        first, last = (
            rows.tolist() if self.index is None else self.index[rows] for rows in (starts, stops - 1)
        )
        names = map(self.state_names.__getitem__, states)
        return list(map(Segment, states, starts.tolist(), stops.tolist(), names, sequences, first, last))
