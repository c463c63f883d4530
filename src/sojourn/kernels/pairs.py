"""Each sequence's expected moves in a dense chain, in scaled probabilities and before the moves' weights.

    pairs[sequence, j, k] = sum_t filtered[t, j] * ratio[t, k]

The layout is that of `forward`. A tile of 2 by 3 pairs fills the registers, with a sum in each lane. It runs
over a few rows at a time, which stay in the cache for the next tile, and waits in `sums` for the next few. A
lane's sums go to its sequence when that ends.
"""

from sojourn.common.arrays import Array
from sojourn.kernels.interleave import ENDS_CHUNK, ENDS_SEQUENCE
from sojourn.kernels.simd.jit import inlined, kernel
from sojourn.kernels.simd.lanes import any_lane, flagged, load, store, zero
from sojourn.kernels.simd.semirings import Scaled

_ROWS_AT_ONCE = 256


@inlined
def _add_tiles(semiring: Scaled, filtered: Array, ratio: Array, begin: int, stop: int, sums: Array) -> None:
    """A tile that passes the last state repeats it, into the padding of `sums`."""
    width, last = len(semiring.lanes), len(filtered) - 1
    for j in range(0, last + 1, 2):
        j1 = min(j + 1, last)
        for k in range(0, last + 1, 3):
            k1, k2 = min(k + 1, last), min(k + 2, last)
            a0 = a1 = a2 = b0 = b1 = b2 = zero(semiring)
            for row in range(begin, stop, width):
                a, b = load(semiring, filtered, j, row), load(semiring, filtered, j1, row)
                x0, x1 = load(semiring, ratio, k, row), load(semiring, ratio, k1, row)
                x2 = load(semiring, ratio, k2, row)
                a0, a1, a2 = a0 + a * x0, a1 + a * x1, a2 + a * x2
                b0, b1, b2 = b0 + b * x0, b1 + b * x1, b2 + b * x2
            for cell, total in enumerate((a0, a1, a2, b0, b1, b2)):
                line, at = j + cell // 3, (k + cell % 3) * width
                store(sums, line, at, load(semiring, sums, line, at) + total)


@kernel
def pairs_by_sequence(
    semiring: Scaled, filtered: Array, ratio: Array, marks: Array, slots: Array, sums: Array, pairs: Array
) -> None:
    """Add into `pairs` (sequences, S, S). The nth row that ends a sequence or chunk is of `slots[n]`.

    `sums` is (S + 1, (S + 2) * lanes) zeros.
    """
    width, size, begin, n_ends = len(semiring.lanes), len(filtered), 0, 0
    for row in range(0, len(marks), width):
        has_end = any_lane(flagged(semiring, marks, row, ENDS_SEQUENCE | ENDS_CHUNK))
        if has_end or row + width - begin >= _ROWS_AT_ONCE:
            _add_tiles(semiring, filtered, ratio, begin, row + width, sums)
            begin = row + width
        for lane in range(width if has_end else 0):
            if marks[row + lane] & (ENDS_SEQUENCE | ENDS_CHUNK):
                for j in range(size):
                    for k in range(size):
                        pairs[slots[n_ends], j, k] += sums[j, k * width + lane]
                        sums[j, k * width + lane] = 0.0
                n_ends += 1
