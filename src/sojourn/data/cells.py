"""From a list, an array or a series to one NumPy array of cells, with no value changed."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sojourn.common.arrays import Array
from sojourn.data import frames
from sojourn.data.integers import concatenate, has_huge
from sojourn.errors import DataError


def as_cells(data: Any) -> Array:
    """An array of integers, floats or anything else, which then stays as the objects given."""
    if frames.is_frame(data):
        return next(iter(frames.read([data])[0].values()))
    if isinstance(data, np.ma.MaskedArray):
        kind = data.dtype.kind
        fits_floats = kind in "bf" or (kind in "iu" and not has_huge(data.compressed()))
        return np.where(np.ma.getmaskarray(data), np.nan if fits_floats else np.array(None), data.data)
    try:
        cells = np.asarray(data)
    except ValueError:
        raise DataError("the rows differ in length; give several sequences as a list of arrays") from None
    if cells.dtype.kind in "SUT":
        return cells.astype(str) if isinstance(data, np.ndarray) else np.array(data, dtype=object)
    if cells.dtype.kind == "f" and isinstance(data, list | tuple) and has_huge(cells):
        return np.array(data, dtype=object)
    if cells.dtype.kind == "b":
        return cells.view(np.uint8)
    if cells.dtype.kind in "iuf" and (not cells.dtype.isnative or cells.dtype.char in "eg"):
        return cells.astype(float)
    return cells


def holds_sequences(items: Sequence[Any]) -> bool:
    """Whether a list's items are sequences and not rows: arrays, or lists that differ in length."""
    if isinstance(items[0], np.ndarray):
        return items[0].ndim > 0
    if not isinstance(items[0], list | tuple):
        return False
    are_lists = all(isinstance(item, list | tuple) or np.ndim(item) for item in items)
    return are_lists and len(set(map(len, items))) > 1


def stack(sequences: Sequence[Any]) -> Array:
    """The cells of several sequences, one after another."""
    arrays = [own if type(own) is np.ndarray else as_cells(own) for own in sequences]
    try:
        return as_cells(concatenate(arrays))
    except (TypeError, ValueError):
        shapes = [array.shape for array in arrays]
        odd = next((i for i, shape in enumerate(shapes) if not shape or shape[1:] != shapes[0][1:]), 0)
        raise DataError(
            f"sequence {odd} has shape {shapes[odd]}, unlike sequence 0 with {shapes[0]}"
        ) from None
