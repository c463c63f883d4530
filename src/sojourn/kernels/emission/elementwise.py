"""Running a kernel on each cell of arrays that broadcast together, as NumPy runs a ufunc."""

import math
from collections.abc import Callable

import numpy as np

from sojourn.common.arrays import Array, ArrayLike
from sojourn.kernels.buffers import aligned
from sojourn.kernels.simd.semirings import Scaled

WIDTH = 16
WIDE = Scaled((0,) * WIDTH)


def elementwise(run: Callable[..., None], arrays: tuple[ArrayLike, ...], *tables: Array) -> Array:
    """(len(arrays), ...): what `run(cells, *tables)` leaves in `cells`, which has a row for each array.

    Each result is in Fortran order, so that of (n, K) has each state's values together.
    """
    shape = np.broadcast(*arrays).shape
    size = math.prod(shape)
    cells = aligned(len(arrays), size + -size % WIDTH)
    cells[:, size:] = 1.0
    shaped = cells[:, :size].reshape(len(arrays), *shape[::-1]).transpose(0, *range(len(shape), 0, -1))
    for row, array in enumerate(arrays):
        shaped[row] = array
    run(cells, *tables)
    return shaped
