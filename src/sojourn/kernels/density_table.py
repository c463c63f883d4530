"""Densities for a lone chunk, whose recursion has no lanes to spread an `exp` over."""

import numpy as np

from sojourn.common.arrays import Array
from sojourn.kernels.buffers import aligned
from sojourn.kernels.simd.density_layouts import DensityTable, LogDensities, density_of, read_row
from sojourn.kernels.simd.jit import kernel
from sojourn.kernels.simd.lanes import load_numbers, scatter
from sojourn.kernels.simd.semirings import Semiring

_WIDTH = 8


def tabulate(semiring: Semiring, cells: LogDensities) -> DensityTable:
    """A table with an entry for each row, filled several rows at a time."""
    size, n = cells.logs.shape
    table = DensityTable(np.arange(float(n))[None], aligned(n + 2, size + 1))
    _tabulate(type(semiring)((0,) * _WIDTH), cells, table, aligned(size, _WIDTH))
    return table


@kernel
def _tabulate(semiring: Semiring, cells: LogDensities, table: DensityTable, scratch: Array) -> None:
    for row in range(0, cells.logs.shape[1], _WIDTH):
        peak, found = read_row(semiring, cells, row, scratch)
        entries = load_numbers(semiring, table.codes, 0, row)
        for k in range(len(scratch)):
            scatter(table.rows, entries, k, density_of(semiring, cells, k, found, scratch))
        scatter(table.rows, entries, len(scratch), peak)
