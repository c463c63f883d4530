"""Arrays in the form that kernels take: a row for each state or column, holding the n rows of a block."""

import numpy as np

from sojourn.arrays import Array

ROW_MULTIPLE = 16

_LINE = 8  # float64 values in a cache line
_WORTH_ALIGNING = 4096


def aligned(height: int, n: int) -> Array:
    """An uninitialised (height, n) array that begins on a cache line, so that no vector straddles two."""
    size = height * n
    if size < _WORTH_ALIGNING and n > _LINE:
        return np.empty((height, n))
    flat = np.empty(size + _LINE)
    skip = -flat.ctypes.data // flat.itemsize % _LINE
    return flat[skip : skip + size].reshape(height, n)


def columns(block: Array) -> Array:
    """An (n, D) array as (D, n), padded with zeros to a multiple. The engine's blocks need no copy."""
    n, held = len(block), block.T
    if n % ROW_MULTIPLE == 0 and held.dtype == np.float64 and held.flags.carray:
        return held
    padded = np.zeros((len(held), n + -n % ROW_MULTIPLE))
    padded[:, :n] = held
    return padded
