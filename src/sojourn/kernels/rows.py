"""Moving rows between their stacked order and the order of a block.

A block runs several stretches side by side: its row `step * width + lane` is row `begins[lane] + step` of
the data. A lane that ends early is padded with copies of its last row; an unused one has length 0.
"""

import numpy as np

from sojourn.arrays import Array
from sojourn.kernels.primitives.compiling import kernel

ENDS_SEQUENCE, ENDS_STRETCH = 1, 2

_STEPS_AT_ONCE = 64  # keeps the part of the block being written in the first-level cache


@kernel
def interleave(values: Array, begins: Array, lengths: Array, block: Array) -> None:
    """Copy the stretches of `values` (rows, columns) into `block` (columns, n), converting their type."""
    width = len(begins)
    steps = block.shape[1] // width
    for first in range(0, steps, _STEPS_AT_ONCE):
        stop = min(first + _STEPS_AT_ONCE, steps)
        for column in range(values.shape[1]):
            for lane in range(width):
                begin, last = begins[lane], max(lengths[lane] - 1, 0)
                for step in range(first, stop):
                    row = np.uintp(begin + min(step, last))
                    block[column, np.uintp(step * width + lane)] = values[row, column]


@kernel
def deinterleave(block: Array, begins: Array, lengths: Array, values: Array) -> None:
    """Copy `block` (columns, n) back to its rows of `values` (rows, columns)."""
    width = len(begins)
    for first in range(0, block.shape[1] // width, _STEPS_AT_ONCE):
        for column in range(values.shape[1]):
            for lane in range(width):
                begin = begins[lane]
                for step in range(first, min(first + _STEPS_AT_ONCE, lengths[lane])):
                    values[np.uintp(begin + step), column] = block[column, np.uintp(step * width + lane)]


@kernel
def mark_ends(stops: Array, sequences: Array, begins: Array, lengths: Array, marks: Array) -> None:
    """Flag the rows that end a sequence or a stretch. `sequences` holds the sequence each lane begins in."""
    width = len(begins)
    for row in range(len(marks)):
        marks[row] = 0
    for lane in range(width):
        if lengths[lane]:
            marks[(lengths[lane] - 1) * width + lane] = ENDS_STRETCH
        for sequence in range(sequences[lane], len(stops)):
            step = stops[sequence] - 1 - begins[lane]
            if step >= lengths[lane]:
                break
            marks[step * width + lane] |= ENDS_SEQUENCE


@kernel
def add_rows(source: Array, groups: Array, totals: Array) -> None:
    """totals[groups[i]] += source[i]."""
    for i in range(len(groups)):
        group = groups[i]
        for row in range(source.shape[1]):
            totals[group, row] += source[i, row]
