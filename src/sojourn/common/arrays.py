"""Array types, and the few NumPy idioms that several layers share."""

from collections.abc import Iterable, Iterator, Sized
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike as ArrayLike
from numpy.typing import NDArray

Array = NDArray[Any]
FloatArray = NDArray[np.float64]
IntArray = NDArray[np.integer]
Item = TypeVar("Item", bound=Sized)

SLICE_ROWS = 1 << 18


def slices(length: int, size: int = SLICE_ROWS) -> Iterator[slice]:
    """Cover `length` rows in slices, so that NumPy's temporaries stay small."""
    return (slice(begin, min(begin + size, length)) for begin in range(0, length, size))


def batches(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    """Consecutive items in lists, each of which ends once its items' lengths add up to `size`."""
    batch, total = [], 0
    for item in items:
        batch.append(item)
        total += len(item)
        if total >= size:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch


def log(values: ArrayLike) -> Array:
    """The logarithm, with log 0 = -inf and no warning."""
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(values))


def divide(
    numerator: ArrayLike, denominator: ArrayLike, otherwise: ArrayLike = 0.0, above: float = 0.0
) -> Array:
    """The quotient where the denominator is over `above`, and `otherwise` elsewhere."""
    usable = np.greater(denominator, above)
    if np.count_nonzero(usable) < usable.size:  # on small arrays, this is far quicker than `all`
        return np.where(usable, np.divide(numerator, np.where(usable, denominator, 1.0)), otherwise)
    quotient = np.asarray(np.divide(numerator, denominator))
    if isinstance(otherwise, float) or np.shape(otherwise) == quotient.shape:
        return quotient
    return np.where(usable, quotient, otherwise)  # for its broadcasting


def ranges(begins: Array, lengths: Array) -> Array:
    """Concatenate `arange(begin, begin + length)` for every pair."""
    offsets = np.cumsum(lengths) - lengths
    return np.asarray(np.repeat(begins - offsets, lengths) + np.arange(lengths.sum()))


def spaced_indices(length: int, count: int) -> Array:
    """At most `count` of `length` rows, evenly spread, with a fixed jitter against periodic data."""
    if length <= count:
        return np.arange(length)
    golden = (np.sqrt(5) - 1) / 2
    steps = np.arange(count)
    return np.asarray(((steps + steps * golden % 1) * (length / count)).astype(np.intp))
