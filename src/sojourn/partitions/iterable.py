"""A user's source of `Sequences`, read again on each pass, so that one partition is in memory at a time."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from sojourn.common.arrays import Array
from sojourn.data import frames
from sojourn.data.column import plain
from sojourn.data.integers import concatenate
from sojourn.data.sequences import Sequences
from sojourn.errors import DataError, SojournError
from sojourn.partitions.base import Partitions, Selector, catching, located

_REPEATABLE = "give a list, a function that makes a new iterator, or an object whose __iter__ begins afresh"


def is_source(x: Any) -> bool:
    """Told without reading from it, which might use up a partition."""
    if isinstance(x, Sequence):
        return len(x) > 0 and isinstance(x[0], Sequences)
    if isinstance(x, Sequences | Mapping | set | frozenset) or hasattr(x, "__array__") or frames.is_frame(x):
        return False
    return isinstance(x, Iterable) or callable(x)


class Source(Partitions):
    def __init__(self, source: Any) -> None:
        if isinstance(source, Iterator):
            kind = type(source).__name__
            raise SojournError(f"a {kind} can be read only once, but data are read many times; {_REPEATABLE}")
        self._open = source.__iter__ if isinstance(source, Iterable) else source
        self._steps: tuple[Callable[[Any], Any], ...] = ()
        self._sizes: list[int] = []  # from the first whole pass; shared with converted copies
        super().__init__(self._locate)

    def __iter__(self) -> Iterator[Sequences]:
        """One pass. Its faults are no DataErrors, which a fit would put down to the model being tried."""
        sizes: list[int] = []
        keys = []
        for partition in self._open():
            if not isinstance(partition, Sequences):
                raise SojournError(
                    f"part {len(sizes)} of the source is a {type(partition).__name__}, but each part must be "
                    "Sequences, holding whole sequences"
                )
            sizes.append(partition.n_rows)
            if self._sizes and self._sizes[len(sizes) - 1 : len(sizes)] != sizes[-1:]:
                break
            if not self._sizes and partition.keys is not None:
                keys.append((len(sizes) - 1, partition.keys))
            yield partition
        if self._sizes and sizes != self._sizes:
            raise SojournError(f"the source gave other parts when it was read again; {_REPEATABLE}")
        if not sizes:
            raise DataError("the data are empty: the source gave no parts")
        _refuse_divided(keys)
        self._sizes[:] = sizes

    def _results(self, function: Callable[..., Any], only: Selector) -> Iterator[Any]:
        for number, partition in enumerate(self if only is None else islice(self, max(only, default=-1) + 1)):
            if only is None or number in only:
                for step in self._steps:
                    partition = catching(step, partition)
                yield catching(function, partition, *(() if only is None else (only[number],)))

    def mapped(self, function: Callable[[Any], Any]) -> "Source":
        other = copy.copy(self)
        other._steps = (*self._steps, function)
        return other

    def _locate(self, error: DataError, number: int, row: int) -> DataError:
        return located(error, f"part {number}, {self.one(number, Sequences.place, row)}")


def _refuse_divided(keys: list[tuple[int, Array]]) -> None:
    """A key in two partitions is one sequence, which would pass for two."""
    if len(keys) < 2:
        return
    every = concatenate([own for _, own in keys])
    sortable = every.astype(str) if every.dtype == object else every
    order = sortable.argsort(kind="stable")
    if (repeats := sortable[order[1:]] == sortable[order[:-1]]).any():
        pair = order[repeats.argmax() :][:2]
        first, second = np.repeat([number for number, _ in keys], [len(own) for _, own in keys])[pair]
        raise SojournError(
            f"the sequence {plain(every[pair[0]])!r} has rows in parts {first} and {second} of the source, "
            "but a part must hold whole sequences; group the rows first, or give a Dask frame, which is "
            "put together for you"
        )
