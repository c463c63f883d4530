"""What a forward pass can give besides the likelihood, and how a pass goes on from where another stopped."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from sojourn.common.arrays import Array, slices
from sojourn.errors import DataError
from sojourn.inference.problem import Problem, Rows
from sojourn.inference.sequential import FilterState, LogFilter, blocks
from sojourn.kernels.buffers import aligned
from sojourn.kernels.state_tables import LOG, add_logs_by_group, as_table, normalise

_SLICE_CELLS = 1 << 22


class ForwardTables(NamedTuple):
    """Arrays to fill, for T rows and S chain states in G groups. One that is None is not computed.

    A sequence's last row has the end weights in all but `log_predicted`.
    """

    log_normalizers: Array | None = None
    """(T,): log P(row | rows before)."""
    log_predicted: Array | None = None
    """(T, G): log P(group | rows before), up to a constant in each row. It is exact however small."""
    filtered: Array | None = None
    """(T, G): P(group | rows so far). Only for a chain without end weights."""
    log_filtered: Array | None = None
    """(T, S): log P(chain state | rows so far), up to a constant in each row.

    A state may be given more than it has, but only by 1e-20 of any prediction that it adds to.
    """
    last: Array | None = None
    """(sequences, S): log P(chain state | its sequence) in each last row. It is exact however small."""
    groups: Array | None = None
    """(S,) uint32: the group of each chain state, which is given. By default, the state that it emits as."""


Filler: TypeAlias = Callable[[Problem, ForwardTables], float]
"""Fills the tables and returns the log-likelihood, as `Engine.forward_tables` does."""


def fill_row_by_row(problem: Problem, tables: ForwardTables) -> float:
    """The `Filler` that needs no engine."""
    forward, size, log_likelihood = LogFilter(problem), problem.chain.size, 0.0
    groups = problem.chain.emitters if tables.groups is None else tables.groups
    for rows in blocks(problem, extra_cells=size):
        count = rows.stop - rows.start
        predicted = None if tables.log_predicted is None else aligned(count, size)
        filtered = aligned(count, size)
        log_normalizers = forward.advance(rows, predicted, filtered)
        log_likelihood += float(log_normalizers.sum())
        if tables.log_normalizers is not None:
            tables.log_normalizers[rows] = log_normalizers
        if tables.log_predicted is not None and predicted is not None:
            tables.log_predicted[rows] = add_logs_by_group(as_table(predicted), groups).T[:count]
        if tables.filtered is not None:
            normalise(LOG, by_group := add_logs_by_group(as_table(filtered), groups))
            tables.filtered[rows] = by_group.T[:count]
        if tables.log_filtered is not None:
            tables.log_filtered[rows] = filtered
        if tables.last is not None:
            ended = slice(*problem.rows.stops.searchsorted([rows.start, rows.stop], "right"))
            tables.last[ended] = filtered[problem.rows.is_last[rows]]
    return log_likelihood


def row_slices(rows: Rows, cells: int, begin: int = 0) -> Iterator[slice]:
    """The rows from `begin` on, in runs whose tables of `cells` values a row take bounded memory.

    A run holds whole sequences, or else rows of only one.
    """
    most = max(_SLICE_CELLS // cells, 1)
    while begin < len(rows):
        first, beyond = rows.stops.searchsorted([begin, begin + most], "right")
        if beyond > first and begin == (rows.stops[first - 1] if first else 0):
            stop = int(rows.stops[beyond - 1])
            yield slice(begin, stop)
        else:
            stop = int(rows.stops[first])
            size = math.ceil((stop - begin) / math.ceil((stop - begin) / most))  # so that none is short
            yield from (slice(begin + run.start, begin + run.stop) for run in slices(stop - begin, size))
        begin = stop


def rows_in(rows: Rows, run: slice) -> Rows:
    """A run of the rows, with no copy. Its first row begins a sequence, and its last ends one."""
    inner = rows.stops[slice(*rows.stops.searchsorted([run.start + 1, run.stop]))]
    return rows.taken(run, np.append(inner, run.stop) - run.start)


@contextmanager
def going_on(problem: Problem, run: slice, log_filter: Array | None) -> Iterator[Problem]:
    """One of `row_slices` as a problem of its own, without end weights. Errors inside name `problem`'s rows.

    `log_filter` (S,) is that of the row before the run, or None if the run begins a sequence.
    """
    chain = problem.chain.without_end
    if log_filter is not None:
        chain = replace(chain, log_start=FilterState(chain, log_filter).predict(problem, run.start))
    try:
        yield replace(problem, rows=rows_in(problem.rows, run), chain=chain)
    except DataError as error:
        raise type(error)(error.cause, run.start + (error.row or 0)) from None
