"""Moving rows between their stacked order and the order of a block.

A block runs a group of chunks side by side, one in each lane, and perhaps more groups after it, all for the
same number of steps. Within a group, row `step * width + lane` is that step of that lane's chunk. A chunk
that ends early is padded with copies of its last row.

`spans` (2, chunks) holds the numbers of each chunk's first and last rows.
"""

from typing import Any

import numpy as np
from numba import types

from sojourn.common.arrays import Array
from sojourn.kernels.buffers import ROW_MULTIPLE
from sojourn.kernels.emission.lookup import entry_for
from sojourn.kernels.simd.jit import brief_kernel, chosen_by_type, inlined, kernel
from sojourn.kernels.simd.lanes import any_lane, flagged, prefetch
from sojourn.kernels.simd.semirings import Scaled

ENDS_SEQUENCE, ENDS_CHUNK, BEGINS_SEQUENCE = 1, 2, 4

_CELLS_AT_ONCE = 64  # of one lane, so that the lines that all lanes share stay in the first cache
_MARKS = Scaled((0,) * ROW_MULTIPLE)


@inlined
def _prefetch_rows(values: Array, begin: int, count: int) -> None:
    """The processor cannot follow a stream for each lane."""
    if values.shape[1] == 1 or values.strides[0] > values.strides[1]:
        for cell in range(0, count * values.shape[1], 8):
            prefetch(values, begin, cell)
    else:
        for column in range(values.shape[1]):
            for row in range(begin, begin + count, 8):
                prefetch(values, row + 8, column)


@kernel
def interleave(values: Array, spans: Array, width: int, n_codes: int | None, block: Array) -> None:
    """Copy the chunks of `values` (rows, columns) into `block` (columns, n), converting their type.

    Given `n_codes`, each cell becomes its entry in a table for so many codes.
    """
    steps, at_once = block.shape[1] // spans.shape[1], max(_CELLS_AT_ONCE // len(block), 2)
    for first in range(0, spans.shape[1], width):
        for step in range(0, steps, at_once):
            count = min(at_once, steps - step)
            for lane in range(width):
                begin, last = spans[0, first + lane] + step, spans[1, first + lane]
                top, n_real = first * steps + step * width + lane, min(count, last + 1 - begin)
                _prefetch_rows(values, begin + at_once, at_once)
                for column in range(len(block)):
                    prefetch(block, column, top + (width + lane) * at_once)
                    for i in range(n_real):
                        cell = _converted(values[np.uintp(begin + i), column], n_codes)
                        block[column, np.uintp(top + i * width)] = cell
                for i in range(max(n_real, 0), count):
                    for column in range(len(block)):
                        block[column, top + i * width] = _converted(values[last, column], n_codes)


@chosen_by_type
def _converted(cell: Any, n_codes: Any) -> Any:
    if isinstance(n_codes, types.NoneType):
        return lambda cell, n_codes: cell
    return lambda cell, n_codes: entry_for(cell, n_codes)


@kernel
def deinterleave(block: Array, spans: Array, width: int, values: Array) -> None:
    """Copy `block` (columns, n) back to `values`, without its padding."""
    steps, at_once = block.shape[1] // spans.shape[1], max(_CELLS_AT_ONCE // len(block), 4)
    for first in range(0, spans.shape[1], width):
        for step in range(0, steps, at_once):
            for lane in range(width):
                begin, last = spans[0, first + lane] + step, spans[1, first + lane]
                top, n_real = first * steps + step * width + lane, min(at_once, last + 1 - begin)
                _prefetch_rows(values, begin + at_once, at_once)
                for column in range(len(block)):
                    prefetch(block, column, top + (width + lane) * at_once)
                    for i in range(n_real):
                        values[np.uintp(begin + i), column] = block[column, np.uintp(top + i * width)]


@brief_kernel
def lay_out(stops: Array, begins: Array, lengths: Array, width: int, spans: Array, marks: Array) -> None:
    """Fill `spans`, and flag the rows that begin or end a sequence or chunk. Spare lanes are all padding."""
    steps = len(marks) // spans.shape[1]
    for row in range(len(marks)):
        marks[row] = 0
    for spare in range(len(begins), spans.shape[1]):
        spans[0, spare], spans[1, spare] = begins[0] + 1, begins[0]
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
