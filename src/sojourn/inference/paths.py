"""Paths other than the best: the k most probable, and draws from the posterior."""

import heapq
import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array
from sojourn.common.checks import require_count
from sojourn.inference import sequential
from sojourn.inference.forward_tables import Filler, ForwardTables, fill_row_by_row
from sojourn.inference.problem import Problem
from sojourn.kernels import backward_paths


def best_paths(problem: Problem, count: int) -> list[tuple[Array, float]]:
    """Up to `count` paths with their log-probabilities, best first. The chain must have one for each path.

    Each path but the first follows an earlier one back to some row, makes a worse choice there, and the best
    ones from there on. A heap of such detours yields each path once, for the price of tracing it.
    """
    count = _checked_count(count, problem)
    table, forward = _ForwardTable(problem), sequential.LogFilter(problem, maximise=True)
    totals = [forward.advance(rows, filtered=table.scores[rows]).sum() for rows in sequential.blocks(problem)]
    best_score = math.fsum([*totals, table.scores[table.is_last].max(axis=1).sum()])
    n_rows = len(problem.rows)
    paths: list[Array] = []
    losses: list[float] = []
    detours: list[tuple[float, int, int, int]] = []  # the loss, the path left, minus the row, the rank there
    path, row, loss = np.empty(n_rows, np.int32), n_rows, 0.0
    while True:
        regrets, wanted = table.trace_best(path, row), count - len(paths) - 1
        cheapest = np.argpartition(regrets, wanted)[:wanted] if wanted < row else np.arange(row)
        for at in cheapest[regrets[cheapest] < np.inf].tolist():
            heapq.heappush(detours, (loss + float(regrets[at]), len(paths), -at, 1))
        paths.append(path)
        losses.append(loss)
        if not (wanted and detours):
            break
        loss, parent, back, rank = heapq.heappop(detours)
        path, row = paths[parent].copy(), -back
        states, regrets = table.ranked(path, row)
        path[row] = states[rank]
        if rank + 1 < len(states):
            heapq.heappush(detours, (losses[parent] + float(regrets[rank + 1]), parent, back, rank + 1))
    return [
        (table.as_model_states(path), best_score - loss) for path, loss in zip(paths, losses, strict=True)
    ]


def sample_paths(
    problem: Problem, count: int, rng: np.random.Generator, fill: Filler = fill_row_by_row
) -> Array:
    """(count, T): independent draws, by filtering forward with `fill` and sampling backward."""
    count = _checked_count(count, problem)
    table = _ForwardTable(problem)
    fill(problem, ForwardTables(log_filtered=table.scores))
    paths = np.empty((count, len(problem.rows)), np.int32)
    for block, edges in table.backward(len(problem.rows), count):
        uniforms = rng.random((block.stop - block.start, count))
        backward_paths.trace_random(
            edges, table.scores, table.is_last, block.start, uniforms, paths, *table.listed
        )
    return table.as_model_states(paths)


def _checked_count(given: object, problem: Problem) -> int:
    count = require_count("the number of paths", given, 1)
    limits.require(count * len(problem.rows), limits.RESULT_CELLS, "states to return (paths times rows)")
    return count


class _ForwardTable:
    """`scores` (T, chain states) is to be filled with the log-filter of every row, or Viterbi's scores.

    A choice's regret is the log-probability that it loses against the best choice in the same row.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self.chain, rows = problem, problem.chain, problem.rows
        chain, n_rows = self.chain, len(rows)
        limits.require(n_rows * chain.size, limits.RESULT_CELLS, "scores (rows times states)")
        self.scores, self.is_last = np.empty((n_rows, chain.size)), rows.is_last
        self.listed = np.empty(chain.size, np.int32), np.empty(chain.size)

    @cached_property
    def _constant_logs(self) -> Array:
        return self.chain.log_probabilities[self.chain.incoming.order][None]

    def _edges_out_of(self, block: slice) -> backward_paths.Edges:
        order, offsets, sources = self.chain.incoming
        if not self.chain.varies:
            return offsets, sources, self._constant_logs
        following = np.minimum(np.arange(block.start, block.stop) + 1, len(self.scores) - 1)
        return offsets, sources, self.problem.log_transitions_into(following).take(order, axis=1)

    def backward(self, stop: int, extra_cells: int = 0) -> Iterator[tuple[slice, backward_paths.Edges]]:
        """The rows before `stop` in blocks, the latest first, each with the moves out of its rows."""
        for block in reversed(sequential.blocks(self.problem, 0, stop, extra_cells)):
            yield block, self._edges_out_of(block)

    def trace_best(self, path: Array, stop: int) -> Array:
        """Make the best choices in the rows before `stop`. Return what the second best would lose in each."""
        regrets = np.empty(stop)
        for block, edges in self.backward(stop):
            backward_paths.trace_best(
                edges, self.scores, self.is_last, block.start, block.stop, path, regrets, *self.listed
            )
        return regrets

    def ranked(self, path: Array, row: int) -> tuple[Array, Array]:
        """The states that `path` could have in a row, its own first, and what each would lose."""
        offsets, sources, logs = self._edges_out_of(slice(row, row + 1))
        following = -1 if self.is_last[row] else int(path[row + 1])
        count = backward_paths.choices(offsets, sources, logs[0], self.scores[row], following, *self.listed)
        states, scores = (values[:count] for values in self.listed)
        regrets = scores.max() - scores
        order = np.lexsort((regrets, states != path[row]))[: np.isfinite(regrets).sum()]
        return states[order], regrets[order]

    def as_model_states(self, paths: Array) -> Array:
        """Chain states as the model's."""
        chain = self.chain
        return chain.states_of(paths if chain.is_plain else chain.emits.astype(np.int32)[paths])
