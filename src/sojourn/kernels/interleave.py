"""Moving rows between their stacked order and the order of a block.

A block runs a group of chunks side by side, one in each lane, and perhaps more groups after it, all for the
same number of steps. Within a group, row `step * width + lane` is that step of that lane's chunk. A chunk
that ends early is padded with copies of its last row.

`spans` (2, chunks) holds the numbers of each chunk's first and last rows.
"""

from sojourn.common.arrays import Array
from sojourn.kernels.buffers import ROW_MULTIPLE
from sojourn.kernels.simd.jit import brief_kernel, inlined, kernel
from sojourn.kernels.simd.lanes import any_lane, flagged, gather, load, minimum, prefetch, scatter, store
from sojourn.kernels.simd.semirings import Scaled

ENDS_SEQUENCE, ENDS_CHUNK, BEGINS_SEQUENCE = 1, 2, 4

_MARKS = Scaled((0,) * ROW_MULTIPLE)


@kernel
def interleave(semiring: Scaled, values: Array, spans: Array, block: Array) -> None:
    """Copy the chunks of `values` (rows, columns) into `block` (columns, n), converting their type."""
    width, steps = len(semiring.lanes), block.shape[1] // spans.shape[1]
    for first in range(0, spans.shape[1], width):
        begins, lasts = load(semiring, spans, 0, first), load(semiring, spans, 1, first)
        for step in range(steps):
            rows, row = minimum(begins + step, lasts), first * steps + step * width
            for column in range(len(block)):
                prefetch(block, column, row + 32)
                store(block, column, row, gather(semiring, values, rows, column))


@kernel
def deinterleave(semiring: Scaled, block: Array, spans: Array, values: Array) -> None:
    """Copy `block` (columns, n) back to `values`: backwards, so that real rows overwrite their padding."""
    width, steps = len(semiring.lanes), block.shape[1] // spans.shape[1]
    for first in range(spans.shape[1] - width, -1, -width):
        begins, lasts = load(semiring, spans, 0, first), load(semiring, spans, 1, first)
        for step in range(steps - 1, -1, -1):
            rows, row = minimum(begins + step, lasts), first * steps + step * width
            for column in range(len(block)):
                prefetch(block, column, row - 32)
                scatter(values, rows, column, load(semiring, block, column, row))


@brief_kernel
def lay_out(stops: Array, begins: Array, lengths: Array, width: int, spans: Array, marks: Array) -> None:
    """Fill `spans`, and flag the rows that begin or end a sequence or chunk. Spare lanes repeat one row."""
    steps = len(marks) // spans.shape[1]
    for row in range(len(marks)):
        marks[row] = 0
    for spare in range(len(begins), spans.shape[1]):
        spans[0, spare] = spans[1, spare] = begins[0]
    for chunk in range(len(begins)):
        begin, last, lane = begins[chunk], lengths[chunk] - 1, chunk % width
        spans[0, chunk], spans[1, chunk] = begin, begin + last
        top, earliest = (chunk - lane) * steps + lane, _bisect_right(stops, begin)
        marks[top + last * width] = ENDS_CHUNK
        for sequence in range(earliest, len(stops)):
            opens = (stops[sequence - 1] if sequence else 0) - begin
            closes = stops[sequence] - 1 - begin
            if 0 <= opens <= last:
                marks[top + opens * width] |= BEGINS_SEQUENCE
            if closes > last:
                break
            marks[top + closes * width] |= ENDS_SEQUENCE


@inlined
def _bisect_right(ordered: Array, value: int) -> int:
    low, high = 0, len(ordered)
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if value < ordered[middle] else (middle + 1, high)
    return low


@brief_kernel
def sum_at_ends(block: Array, marks: Array, totals: Array) -> None:
    """Add the rows that begin a sequence into `totals[0]`, and those that end one into `totals[1]`."""
    for first in range(0, len(marks), ROW_MULTIPLE):
        if any_lane(flagged(_MARKS, marks, first, BEGINS_SEQUENCE | ENDS_SEQUENCE)):
            for row in range(first, first + ROW_MULTIPLE):
                for side, flag in enumerate((BEGINS_SEQUENCE, ENDS_SEQUENCE)):
                    if marks[row] & flag:
                        for state in range(len(block)):
                            totals[side, state] += block[state, row]


@kernel
def add_rows(source: Array, groups: Array, totals: Array) -> None:
    """totals[groups[i]] += source[i]."""
    for i in range(len(groups)):
        group = groups[i]
        for row in range(source.shape[1]):
            totals[group, row] += source[i, row]
