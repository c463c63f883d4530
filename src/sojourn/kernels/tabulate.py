"""Densities for a lone stretch, whose recursion has no lanes to spread an `exp` over."""

import numpy as np

from sojourn.arrays import Array
from sojourn.kernels.buffers import aligned
from sojourn.kernels.primitives.compiling import kernel
from sojourn.kernels.primitives.densities import Cells, Table, density_of, read_row
from sojourn.kernels.primitives.lanes import load_numbers, scatter
from sojourn.kernels.primitives.rings import Ring

_WIDTH = 8


def tabulate(ring: Ring, cells: Cells) -> Table:
    """A table with an entry for each row, filled several rows at a time."""
    size, n = cells.logs.shape
    table = Table(np.arange(float(n))[None], aligned(n + 2, size + 1))
    _tabulate(type(ring)((0,) * _WIDTH), cells, table, aligned(size, _WIDTH))
    return table


@kernel
def _tabulate(ring: Ring, cells: Cells, table: Table, scratch: Array) -> None:
    for row in range(0, cells.logs.shape[1], _WIDTH):
        peak, found = read_row(ring, cells, row, scratch)
        entries = load_numbers(ring, table.codes, 0, row)
        for k in range(len(scratch)):
            scatter(table.rows, entries, k, density_of(ring, cells, k, found, scratch))
        scatter(table.rows, entries, len(scratch), peak)
