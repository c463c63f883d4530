"""A decoded path of states."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sojourn.common.arrays import Array, IntArray
from sojourn.data import frames, row_order
from sojourn.data.column import Symbol
from sojourn.data.frames import DaskFrame
from sojourn.data.sequences import Sequences
from sojourn.data.types import PandasSeries


class Segment(NamedTuple):
    """A stay in one state, over steps `start` to `stop - 1` of the sequences, stacked and in order of time.

    `first` and `last` are its first and last rows in the data as they were given: their labels in the pandas
    index, or without one their numbers. `Path.rows_of` gives all its rows.

    Examples:
        >>> sj.HMM([[0.9, 0.1], [0.1, 0.9]], sj.Poisson([1, 20])).decode([0, 2, 25]).segments()[0]
        Segment(state=0, start=0, stop=2, name=0, sequence=0, first=0, last=1)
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
    """A state for each row, as `HMM.decode` gives it.

    Attributes:
        states: (T,) each row's state by number, in the order in which the rows were given.
        log_probability: log P(path, data), given any earlier rows.
        state_names: The model's names for its states.

    Examples:
        >>> model = sj.HMM([[0.9, 0.1], [0.1, 0.9]], sj.Poisson([1, 20]), states=["few", "many"])
        >>> path = model.decode([0, 2, 25, 18])
        >>> path.names.tolist()
        ['few', 'few', 'many', 'many']
        >>> [(stay.name, stay.first, stay.last) for stay in path.segments()]
        [('few', 0, 1), ('many', 2, 3)]
    """

    states: IntArray
    log_probability: float
    state_names: tuple[Symbol, ...]
    stops: Array = field(repr=False)
    index: Any = field(default=None, repr=False)
    order: Array | None = field(default=None, repr=False)

    @staticmethod
    def through(data: Sequences, states: Array, log_probability: float, names: tuple[Symbol, ...]) -> "Path":
        """The path with these `states` in the stacked rows of `data`."""
        return Path(states, log_probability, names, data.stops, data.index).put_back(data.order)

    @staticmethod
    def joined(paths: "list[Path]") -> "Path":
        """One path through the sequences of several, in order."""
        if len(paths) == 1:
            return paths[0]
        offsets = np.cumsum([0, *map(len, paths[:-1])])
        order = None
        if any(path.order is not None for path in paths):
            each = (np.arange(len(path)) if path.order is None else path.order for path in paths)
            order = np.concatenate([own + offset for own, offset in zip(each, offsets, strict=True)])
        return Path(
            np.concatenate([path.states for path in paths]),
            math.fsum(path.log_probability for path in paths),
            paths[0].state_names,
            np.concatenate([path.stops + offset for path, offset in zip(paths, offsets, strict=True)]),
            frames.stack_indexes([path.index for path in paths]),
            order,
        )

    def put_back(self, order: Array | None) -> "Path":
        """This path, whose rows are still stacked, in the order in which they were given."""
        if order is None:
            return self
        index = None if self.index is None else row_order.put_back(self.index, order)
        return replace(self, states=row_order.put_back(self.states, order), index=index, order=order)

    def __len__(self) -> int:
        return len(self.states)

    @property
    def names(self) -> Array | PandasSeries:
        """The state's name for each row: a pandas series if the data had an index, else an array."""
        is_mixed = len(set(map(type, self.state_names))) > 1
        names = np.array(self.state_names, dtype=object if is_mixed else None)[self.states]
        return names if self.index is None else frames.tabulate(names, self.index, ["state"])["state"]

    def segments(self) -> list[Segment]:
        """The stays, sequence by sequence and in order of time. None spans two sequences."""
        stacked = self.states if self.order is None else self.states[self.order]
        stops = np.union1d(np.flatnonzero(stacked[1:] != stacked[:-1]) + 1, self.stops)
        starts = np.append(0, stops[:-1])
        states, sequences = stacked[starts].tolist(), self.stops.searchsorted(stops).tolist()
        first, last = (
            rows.tolist() if self.index is None else self.index[rows]
            for rows in (self._given(starts), self._given(stops - 1))
        )
        names = map(self.state_names.__getitem__, states)
        return list(map(Segment, states, starts.tolist(), stops.tolist(), names, sequences, first, last))

    def rows_of(self, segment: Segment) -> Array:
        """The numbers of a stay's rows in the data as they were given, in order of time."""
        return self._given(np.arange(segment.start, segment.stop))

    def _given(self, steps: Array) -> Array:
        return steps if self.order is None else self.order[steps]


@dataclass(frozen=True, eq=False)
class StoredPath:
    """The path through a Dask frame, which stays on the cluster's workers until `path` is asked for."""

    log_probability: float
    state_names: tuple[Symbol, ...]
    frame: DaskFrame = field(repr=False)
    """The frame's rows with a `state` column, grouped by sequence, for the workers to write."""
    _gather: Callable[[], Path] = field(repr=False)

    @cached_property
    def path(self) -> Path:
        """The whole path, brought to this machine. So are its `states`, `names` and `segments`."""
        return self._gather()

    @property
    def states(self) -> IntArray:
        return self.path.states

    @property
    def names(self) -> Array | PandasSeries:
        return self.path.names

    def segments(self) -> list[Segment]:
        return self.path.segments()

    def rows_of(self, segment: Segment) -> Array:
        return self.path.rows_of(segment)

    def __len__(self) -> int:
        return len(self.path)
