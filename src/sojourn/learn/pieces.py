"""A part of long data that stands in for the whole while starts are compared."""

import numpy as np

from sojourn.arrays import Array, ranges, scattered
from sojourn.engine.problem import Rows

PIECE_ROWS = 256
_EXAMPLES = 4


def cut(rows: Rows) -> tuple[Array, Array]:
    """The beginnings and lengths of pieces that cover the data, each within a sequence."""
    lengths = rows.lengths
    counts = -(-lengths // PIECE_ROWS)
    begins = np.repeat(rows.stops - lengths, counts) + ranges(np.zeros_like(counts), counts) * PIECE_ROWS
    return begins, np.diff(begins, append=len(rows))


def spread_over(rows: Rows, n_rows: int, whole_sequences: bool = False) -> tuple[Array, Array]:
    """The beginnings and lengths of pieces, or sequences, from all over the data, about `n_rows` in all.

    However rare a label is, some rows that bear it are included.
    """
    if whole_sequences or len(rows) <= n_rows:
        begins, lengths = rows.stops - rows.lengths, rows.lengths
    else:
        begins, lengths = cut(rows)
    chosen = np.unique(scattered(len(begins), -(-len(begins) * n_rows // len(rows))))
    if rows.labels is not None and len(chosen) < len(begins):
        chosen = np.union1d(chosen, begins.searchsorted(_examples(rows.labels), side="right") - 1)
    return begins[chosen], lengths[chosen]


def _examples(labels: Array) -> Array:
    known = np.flatnonzero(labels >= 0)
    by_label = np.split(known[labels[known].argsort(kind="stable")], np.bincount(labels[known]).cumsum())
    return np.concatenate([rows[scattered(len(rows), _EXAMPLES)] for rows in by_label])
