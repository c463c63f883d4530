"""Labels: the states that are known, by name or number."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from sojourn.common.arrays import Array
from sojourn.data.cells import as_cells
from sojourn.data.column import UNKNOWN, Column, Symbol
from sojourn.errors import DataError

_TITLE = "the label column"
_MINUS_ONE = (-1, "-1")


class _BareLabels(Column):
    """Labels from a list or an array, where -1 is a missing cell unless it is the name of a state."""

    def distinct(self) -> list[Any]:
        return [label for label in super().distinct() if label not in _MINUS_ONE]

    def encode(self, symbols: Sequence[Any], missing: int) -> Array:
        codes = super().encode(symbols, missing)
        if (unmatched := np.flatnonzero(codes == UNKNOWN)).size:
            codes[unmatched[Column.encode(self.take(unmatched), [-1], missing=UNKNOWN) == 0]] = missing
        return codes


def read_labels(labels: Any, lengths: Array) -> Column:
    """One label for each row, given those or an entry for each sequence. A `Column` is taken as it is."""
    if isinstance(labels, str):
        column = Column.of_text(labels)
    elif isinstance(labels, Column):
        column = labels
    else:
        column = _BareLabels(as_cells(_by_row(labels, lengths)), _TITLE)
    if column.cells.shape != (lengths.sum(),):
        raise DataError(f"the labels have shape {column.cells.shape}, but the data have {lengths.sum()} rows")
    return column


def _by_row(labels: Any, lengths: Array) -> Any:
    listed = isinstance(labels, list | tuple) and len(labels) == len(lengths)
    if not (listed and (len(labels) != lengths.sum() or any(map(np.ndim, labels)))):
        return labels
    for sequence, (own, length) in enumerate(zip(labels, lengths, strict=True)):
        if np.ndim(own) and len(own) != length:
            raise DataError(f"sequence {sequence} has {length} rows but {len(own)} labels")
    each = (as_cells(own) if np.ndim(own) else [own] * n for own, n in zip(labels, lengths, strict=True))
    return np.concatenate([np.asarray(own, dtype=object) for own in each])


def state_codes(labels: Column, states: Sequence[Symbol]) -> Array:
    """Each row's state: by name, or by number if no name is one. UNKNOWN where the label is missing."""
    codes = labels.encode(states, missing=len(states))
    if codes.min() == UNKNOWN:
        row = int(codes.argmin())
        raise labels.fault(row, f"which is not among the states {list(states)}{advice([labels.cell(row)])}")
    codes[codes == len(states)] = UNKNOWN
    return codes


def advice(unwanted: Iterable[Any]) -> str:
    """The end of an error about labels that have no state, for a user who may have meant -1 as unknown."""
    if not any(label in _MINUS_ONE for label in unwanted):
        return ""
    return (
        "; in a table -1 is a label like any other, so leave a cell empty (None) where the state is unknown"
    )
