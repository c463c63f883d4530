"""The driver of the row-by-row recursion, which also names the row at which a pass fails."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NoReturn

import numpy as np

from sojourn.common.arrays import Array, slices
from sojourn.errors import DataError, ImpossibleSequenceError
from sojourn.inference.problem import Problem
from sojourn.kernels.log_filter import log_filter

_BLOCK_CELLS, _FEWEST_ROWS = 1 << 17, 16
_NOT_KEPT = np.empty(0)
NO_PATH = "the sequence is impossible under this model: no path of states is left here"


def blocks(problem: Problem, begin: int = 0, stop: int | None = None, extra_cells: int = 0) -> list[slice]:
    """Rows `begin` to `stop - 1` in runs that fit the cache, with `extra_cells` more values for each row."""
    chain, rows = problem.chain, problem.rows
    cells = (len(chain.sources) if chain.varies else chain.n_emitters) + rows.values.shape[1] + extra_cells
    runs = slices((len(rows) if stop is None else stop) - begin, max(_FEWEST_ROWS, _BLOCK_CELLS // cells))
    return [slice(begin + run.start, begin + run.stop) for run in runs]


def edge_weights(log_probabilities: Array) -> Array:
    """(n, 2, E): the edges' probabilities beside their logs (n, E), as `log_filter` takes them."""
    weights = np.empty((len(log_probabilities), 2, log_probabilities.shape[1]))
    weights[:, 0], weights[:, 1] = np.exp(log_probabilities), log_probabilities
    return weights


class LogFilter:
    """The forward recursion in logs, taken through a problem's rows in order; with `maximise`, Viterbi's."""

    def __init__(self, problem: Problem, maximise: bool = False) -> None:
        self.problem, self.chain, self._maximise = problem, problem.chain, maximise
        self._vectors = np.zeros((3, self.chain.size))
        self._ends = np.array([self.chain.log_start, self.chain.log_end])

    @property
    def log_probabilities(self) -> Array:
        """(S,): those of the chain's states in the last row passed."""
        return np.asarray(self._vectors[0])

    @cached_property
    def _constant_weights(self) -> Array:
        return edge_weights(self.chain.log_probabilities[None, self.chain.incoming.order])

    def advance(self, rows: slice, predicted: Array | None = None, filtered: Array | None = None) -> Array:
        """Pass one of `blocks`, which begins a sequence or follows the last. Return its log-normalisers.

        `predicted` (n, K) takes log P(state | rows before), and `filtered` (n, S) takes
        log P(chain state | rows so far). An impossible row is an error.
        """
        problem, (order, offsets, sources) = self.problem, self.chain.incoming
        if self.chain.varies:
            weights = edge_weights(problem.log_transitions_into(rows)[:, order])
        else:
            weights = self._constant_weights
        is_last, log_normalizers = problem.rows.is_last, np.empty(rows.stop - rows.start)
        done = log_filter(
            offsets,
            sources,
            self.chain.emitters,
            self._ends,
            weights,
            problem.log_densities(rows),
            bool(is_last[rows.start - 1]),  # before the first row, this wraps round to the last
            is_last[rows],
            self._maximise,
            self._vectors,
            log_normalizers,
            predicted,
            filtered,
            _NOT_KEPT,
        )
        if done < len(log_normalizers):
            fail(problem, rows.start + done, log_normalizers[done])
        return log_normalizers

    def predictions(self, begin: int = 0, stop: int | None = None) -> Iterator[tuple[slice, Array]]:
        """Pass these rows. Yield each block of them, with log P(state | rows before) as (n, K)."""
        for rows in blocks(self.problem, begin, stop, extra_cells=self.chain.n_emitters):
            predicted = np.empty((rows.stop - rows.start, self.chain.n_emitters))
            self.advance(rows, predicted=predicted)
            yield rows, predicted


def fail(problem: Problem, row: int, log_normalizer: float, cause: str = NO_PATH) -> NoReturn:
    """Raise the error that says why a row's log-normaliser is not finite."""
    problem.rows.check(problem.emission)
    if math.isnan(log_normalizer):
        raise DataError(f"{type(problem.emission).__name__} gave a log-density of NaN or +inf", row)
    raise ImpossibleSequenceError(cause, row)
