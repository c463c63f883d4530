"""The driver of the row-by-row recursion, which also names the row at which a pass fails."""

import math
from typing import NoReturn

import numpy as np

from sojourn.common.arrays import Array, slices
from sojourn.errors import DataError, ImpossibleSequenceError
from sojourn.inference.problem import Problem
from sojourn.kernels.chain import Chain
from sojourn.kernels.log_filter import AHEAD, HELD, log_filter, move, pair_weights, vectors_for

_BLOCK_CELLS, _FEWEST_ROWS = 1 << 17, 16
_NOT_KEPT = np.empty(0)
NO_PATH = "the sequence is impossible under this model: no path of states is left here"


def blocks(problem: Problem, begin: int = 0, stop: int | None = None, extra_cells: int = 0) -> list[slice]:
    """Rows `begin` to `stop - 1` in blocks that fit the cache with `extra_cells` more values a row."""
    chain, rows = problem.chain, problem.rows
    cells = (len(chain.sources) if chain.varies else chain.n_emitters) + rows.values.shape[1] + extra_cells
    runs = slices((len(rows) if stop is None else stop) - begin, max(_FEWEST_ROWS, _BLOCK_CELLS // cells))
    return [slice(begin + run.start, begin + run.stop) for run in runs]


def edge_weights(chain: Chain, log_weights: Array) -> Array:
    """From the edges' log-weights (n, E), the weights beside their logs (n, 2, E) that the kernels take."""
    order = chain.incoming.order
    weights = np.empty((len(log_weights), 2, len(order)))
    pair_weights(order, np.ascontiguousarray(log_weights, float), weights)
    return weights


class FilterState:
    """The filter after the latest row, with its chain laid out as the row-by-row kernels take it."""

    def __init__(self, chain: Chain, log_probabilities: Array | None = None) -> None:
        self._start_on(chain)
        if log_probabilities is not None:
            self.log_probabilities[:] = log_probabilities

    def _start_on(self, chain: Chain) -> None:
        self.chain = chain
        self._edges = chain.incoming.offsets, chain.incoming.others, chain.emitters
        self._constant_weights = None if chain.varies else edge_weights(chain, chain.log_probabilities[None])
        self._vectors = vectors_for(chain.log_start)

    @property
    def log_probabilities(self) -> Array:
        """(S,): log P(chain state | rows so far) in the latest row, or the start. Later rows overwrite it."""
        return self._vectors[HELD, : self.chain.size]

    def predict(self, problem: Problem, row: int) -> Array:
        """(S,): log P(chain state | rows so far) in the next row, which is this one of `problem`."""
        move(*self._edges[:2], self._weights_into(problem, slice(row, row + 1))[0], self._vectors, _NOT_KEPT)
        return self._vectors[AHEAD, : self.chain.size].copy()

    def _weights_into(self, problem: Problem, rows: slice) -> Array:
        if self._constant_weights is not None:
            return self._constant_weights
        return edge_weights(self.chain, problem.log_transitions_into(rows))


class LogFilter(FilterState):
    """The forward recursion in logs, taken through a problem's rows in order; with `maximise`, Viterbi's."""

    def __init__(self, problem: Problem, maximise: bool = False) -> None:
        super().__init__(problem.chain)
        self.problem, self._maximise = problem, maximise
        self._ends = np.array([self.chain.log_start, self.chain.log_end])

    def advance(self, rows: slice, predicted: Array | None = None, filtered: Array | None = None) -> Array:
        """Pass one of `blocks`, which begins a sequence or follows the last. Return its log-normalisers.

        `predicted` (n, S) takes log P(chain state | rows before), and `filtered` (n, S) takes
        log P(chain state | rows so far). An impossible row is an error.
        """
        problem = self.problem
        is_last, log_normalizers = problem.rows.is_last, np.empty(rows.stop - rows.start)
        done = log_filter(
            *self._edges,
            self._ends,
            self._weights_into(problem, rows),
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


def fail(problem: Problem, row: int, log_normalizer: float, cause: str = NO_PATH) -> NoReturn:
    """Raise the error that says why a row's log-normaliser is not finite."""
    problem.rows.check(problem.emission)
    if math.isnan(log_normalizer):
        raise DataError(f"{type(problem.emission).__name__} gave a log-density of NaN or +inf", row)
    raise ImpossibleSequenceError(cause, row)
