"""Filling `ForwardTables` from the blocks of a forward pass.

`Scaled` floors densities and starts, so a filter is exact only as far as the next prediction needs. But every
prediction that it makes is exact (see `underflow`). So a sequence's last filter, from which a caller may go
on, is made afresh from the prediction for that row, in logs.
"""

from dataclasses import replace

import numpy as np

from sojourn.common.arrays import Array, log, slices
from sojourn.engine.cpu.block import Block
from sojourn.engine.cpu.sweep import Job
from sojourn.inference.forward_tables import ForwardTables
from sojourn.inference.problem import Problem
from sojourn.kernels.buffers import aligned
from sojourn.kernels.interleave import add_rows
from sojourn.kernels.log_filter import observe_rows, vectors_for
from sojourn.kernels.simd.semirings import Log
from sojourn.kernels.state_tables import LOG, SCALED, add_logs_by_group, as_table, normalise, take_logs

_BLOCK_CELLS = 1 << 17


class TableFiller:
    """Run its `job`, and then call `finish`."""

    def __init__(self, problem: Problem, tables: ForwardTables) -> None:
        self._problem, self._tables, chain = problem, tables, problem.chain
        self._groups = chain.emitters if tables.groups is None else tables.groups
        self._is_grouped = tables.groups is not None or not chain.is_plain
        self._last = tables.last
        if tables.last is None and tables.log_filtered is not None and chain.log_end.any():
            self._last = np.empty((len(problem.rows.stops), chain.size))

    @property
    def job(self) -> Job:
        """It keeps a table and has no backward pass, so no state that underflows is dropped."""
        tables = self._tables
        readers = {
            "log_normalizers": [tables.log_normalizers],
            "filtered": [tables.filtered, tables.log_filtered],
            "predicted": [tables.log_predicted, self._last],
        }
        keep = (name for name, arrays in readers.items() if any(array is not None for array in arrays))
        return Job(self._collect, tuple(keep))

    def _collect(self, block: Block) -> None:
        tables, in_logs = self._tables, isinstance(block.semiring, Log)
        if tables.log_normalizers is not None:
            block.scatter(block.log_normalizers, tables.log_normalizers[:, None])
        if self._last is not None:
            self._keep_last_predictions(block, self._last, in_logs)
        if tables.log_predicted is not None:
            predicted = self._by_group(block.predicted, in_logs)
            block.scatter(predicted if in_logs else _logs(predicted, predicted), tables.log_predicted)
        if tables.log_filtered is not None:
            spare = block.filtered if tables.filtered is None else aligned(*block.filtered.shape)
            block.scatter(block.filtered if in_logs else _logs(block.filtered, spare), tables.log_filtered)
        if tables.filtered is not None:
            normalise(LOG if in_logs else SCALED, by_group := self._by_group(block.filtered, in_logs))
            block.scatter(by_group, tables.filtered)

    def _by_group(self, table: Array, in_logs: bool) -> Array:
        if not self._is_grouped:
            return table
        if in_logs:
            return add_logs_by_group(table, self._groups)
        totals = np.zeros((int(self._groups.max()) + 1, table.shape[1]))
        add_rows(table, self._groups, totals)
        return totals

    def _keep_last_predictions(self, block: Block, last: Array, in_logs: bool) -> None:
        """Put the prediction for a sequence's last row in `last`, if the block has the row before that."""
        rows = self._problem.rows
        places = np.zeros((len(rows), 1), np.int32)  # each row's column in the block, counted from 1
        block.scatter(np.arange(1.0, block.n + 1)[None], places)
        found = places[np.maximum(rows.stops - 2, 0), 0]
        predicted = block.predicted[:, found[found > 0] - 1].T
        last[found > 0] = predicted if in_logs else log(predicted)

    def finish(self) -> None:
        """Fill in each sequence's first prediction and last filter."""
        tables, rows, chain = self._tables, self._problem.rows, self._problem.chain
        if tables.log_predicted is not None:
            tables.log_predicted[1:] = tables.log_predicted[:-1]  # a block has them beside the row before
            start = add_logs_by_group(as_table(chain.log_start[None]), self._groups)[:, 0]
            tables.log_predicted[rows.begins] = start
        if self._last is None:
            return
        self._last[rows.lengths == 1] = chain.log_start
        self._last += chain.log_end
        for some in slices(len(self._last), max(_BLOCK_CELLS // chain.n_emitters, 1)):
            log_densities = _log_densities(self._problem, rows.stops[some] - 1)
            observe_rows(self._last[some], log_densities, chain.emitters, vectors_for(chain.log_start))
        if tables.log_filtered is not None:
            tables.log_filtered[rows.stops - 1] = self._last


def _log_densities(problem: Problem, rows: Array) -> Array:
    own = problem.rows.pieces(rows, np.ones_like(rows))
    return replace(problem, rows=own).log_densities(slice(None))


def _logs(table: Array, out: Array) -> Array:
    take_logs(table, out)
    return out
