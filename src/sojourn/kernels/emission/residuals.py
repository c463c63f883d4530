"""What the kernels share that measure a row from a linear function of its own regressors.

A block holds D responses and then P regressors. In state k the responses are expected at
`intercepts[k] + slopes[k] @ regressors`, with intercepts (K, D) and slopes (K, D, P). P may be 0.
"""

from typing import Any

from sojourn.common.arrays import Array
from sojourn.kernels.buffers import ROW_MULTIPLE, columns
from sojourn.kernels.simd.jit import inlined
from sojourn.kernels.simd.lanes import load
from sojourn.kernels.simd.semirings import Scaled

WIDE = Scaled((0,) * ROW_MULTIPLE)


def checked_columns(block: Array, n_rows: int, n_columns: int) -> Array:
    """As `columns`, for an array that must have this shape, since kernels check no bounds."""
    if block.shape != (n_rows, n_columns):
        raise ValueError(f"expected an array of shape {(n_rows, n_columns)}, not {block.shape}")
    return columns(block)


@inlined
def residual(block: Array, row: int, intercepts: Array, slopes: Array, k: int, d: int) -> Any:
    """Response d, less what state k expects of it, in the rows from `row` on."""
    rest = load(WIDE, block, d, row) - intercepts[k, d]
    for p in range(slopes.shape[2]):
        rest = rest - load(WIDE, block, slopes.shape[1] + p, row) * slopes[k, d, p]
    return rest
