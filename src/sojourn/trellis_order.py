"""A trellis in the order in which its rows were given."""

from dataclasses import replace

import numpy as np

from sojourn import row_order
from sojourn.engine.trellis import Trellis
from sojourn.sequences import Sequences

_NOT_BY_ROW = ("xi", "log_likelihood", "emits")


def put_back_trellis(tables: Trellis, data: Sequences) -> Trellis:
    """`tables` has the stacked rows of `data`. Each move of `xi` goes with the row that it leaves."""
    if data.order is None:
        return tables
    by_row = {name: data.put_back(table) for name, table in vars(tables).items() if name not in _NOT_BY_ROW}
    moves = row_order.order_of(np.delete(data.order, data.stops - 1))
    return replace(tables, **by_row, xi=row_order.put_back(tables.xi, moves))
