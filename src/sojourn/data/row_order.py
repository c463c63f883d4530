"""The order in which rows are read: sequence by sequence, and each in time.

An `order` holds, for each row as it is read, its number among the rows as they were given. It is None if
the two are the same.
"""

from typing import Any

import numpy as np

from sojourn.common.arrays import Array
from sojourn.data.column import Column
from sojourn.errors import DataError

_CURE = (
    "If these are several sequences, tell them apart with Sequences.from_table(frame, by=...); "
    "to read the rows as they stand, call reset_index(drop=True)"
)


def put_back(values: Any, order: Array | None) -> Any:
    """An array or a pandas index with an entry for each row as it is read, in the order given."""
    return values if order is None else values[_inverse(order)]


def order_of(positions: Array) -> Array | None:
    """The order of rows that were given at these positions, which need not be consecutive."""
    return None if (positions[1:] > positions[:-1]).all() else _inverse(positions.argsort(kind="stable"))


def _inverse(permutation: Array) -> Array:
    inverse = np.empty_like(permutation)
    inverse[permutation] = np.arange(len(permutation))
    return inverse


def groups(keys: Column) -> tuple[Array, Array]:
    """Each row's sequence, numbered by first appearance; and each sequence's first row."""
    _, firsts, group = np.unique(_sort_key(keys), return_index=True, return_inverse=True)
    return firsts.argsort().argsort()[group], np.sort(firsts)


def by_column(group: Array, times: Column) -> Array | None:
    """Sorted by sequence, then time. Rows of one time keep their order."""
    return _unless_sorted(np.lexsort([_time_key(times), group]))


def by_index(group: Array, ranks: Array | None) -> Array | None:
    """Sorted by sequence, then by the `ranks` of a time index, which are -1 for NaT.

    A sequence that is in order stays as it is. Any other must have a time of its own for each row.
    """
    grouped = group.argsort(kind="stable")
    if ranks is None:
        return _unless_sorted(grouped)
    timed = grouped[ranks[grouped] >= 0]
    goes_back = (np.diff(ranks[timed]) < 0) & (np.diff(group[timed]) == 0)
    if not goes_back.any():
        return _unless_sorted(grouped)
    must_move = np.isin(group, group[timed[1:][goes_back]])
    if (untimed := must_move & (ranks < 0)).any():
        cause = "the index is not in order of time, and this row has no time to be placed by"
        raise DataError(f"{cause}. Drop it, or call reset_index(drop=True)", int(untimed.argmax()))
    order = np.lexsort([np.where(must_move, ranks, 0), group])
    repeats = (np.diff(ranks[order]) == 0) & (np.diff(group[order]) == 0) & must_move[order[1:]]
    if repeats.any():
        cause = "the index is not in order of time and has this time twice, so the rows' order is unclear"
        raise DataError(f"{cause}. {_CURE}", int(order[1:][repeats].min()))
    return order


def _unless_sorted(order: Array) -> Array | None:
    return None if (order[1:] > order[:-1]).all() else order


def _sort_key(column: Column) -> Array:
    cells = column.cells
    key = cells if cells.dtype.kind in "iufmM" else column.encode(column.distinct(), missing=-1)
    if (empty := key != key if key is cells else key < 0).any():
        raise DataError(f"{column.title} is empty, so the row cannot be placed", int(empty.argmax()))
    return key


def _time_key(column: Column) -> Array:
    """Times as something to sort. Text is only trusted if the year comes first."""
    texts = [] if column.cells.dtype.kind in "iufmM" else column.distinct()
    texts = [cell for cell in texts if isinstance(cell, str)]
    if odd := next((text for text in texts if not text[:4].isdigit() or len(text) != len(texts[0])), None):
        raise DataError(
            f"{column.title} has text such as {odd!r}, which may not sort in time: parse it first"
        )
    return _sort_key(column)
