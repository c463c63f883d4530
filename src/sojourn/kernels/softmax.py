"""Moves whose log-odds are linear in a design matrix: their weights in each row, and the sums to fit them."""

from dataclasses import dataclass

import numpy as np

from sojourn.common.arrays import Array, ArrayLike
from sojourn.kernels.buffers import ROW_MULTIPLE, aligned, columns
from sojourn.kernels.chain import RowWeights
from sojourn.kernels.simd.jit import inlined, kernel
from sojourn.kernels.simd.lanes import (
    from_log,
    inverse,
    load,
    maximum,
    numbers,
    store,
    sum_of_lanes,
    to_log,
    where,
    zero,
)
from sojourn.kernels.simd.semirings import FLOOR, Scaled

_WIDTH = 8
_LANES, _WIDE = Scaled((0,) * _WIDTH), Scaled((0,) * ROW_MULTIPLE)
_ROWS_AT_ONCE = 256


@dataclass(frozen=True, eq=False)
class Softmax(RowWeights):
    """The `log_weights` of a chain in which P(i to j) is in proportion to exp(weights[i, j] @ x).

    Attributes:
        weights: (K, K, D); for a stack of R models, the first axis has R K states, here and below.
        going_on: (K,): what the moves from each state sum to.
        centre: (D - 1,), or None for zeros. A row's x is 1, and then its covariates less these.
        edges: (E,): the cells of the matrix, counted row by row, that the chain has; by default, all. The
            first weight of any other must be -inf.
    """

    weights: Array
    going_on: Array
    centre: ArrayLike | None
    edges: Array | None = None

    def design(self, covariates: Array) -> Array:
        """(D, n and padding): the x of each row."""
        n, width = covariates.shape
        design = aligned(1 + width, n + -n % ROW_MULTIPLE)
        design.fill(1.0)
        design[1:, :n] = (covariates if self.centre is None else covariates - np.asarray(self.centre)).T
        return design

    def by_edge(self, covariates: Array, in_logs: bool) -> Array:
        design, n = self.design(covariates), len(covariates)
        result = aligned(self.weights[..., 0].size, design.shape[1])
        _softmax(self.weights, self.going_on, design, n, in_logs, result)
        return result[:, :n] if self.edges is None else result[self.edges, :n]

    def derivatives(self, covariates: Array, counts: Array) -> tuple[Array, Array, Array]:
        """What a Newton step needs to maximise the sum of `counts` (n, E) times the logs.

        Returns:
            For each state left: the design's second moments (K, D, D), the gradient (K, K, D), and minus the
            second derivatives (K, K, K, D, D).
        """
        design, (count, size, width) = self.design(covariates), self.weights.shape
        if self.edges is not None:
            by_cell = np.zeros((count * size, len(counts)))
            by_cell[self.edges] = counts.T
            counts = by_cell.T
        moves = aligned(count * size, design.shape[1])
        _softmax(self.weights, np.ones(count), design, design.shape[1], False, moves)
        moments, gradient = np.zeros((count, width, width)), np.zeros((count, size, width))
        pairs = np.zeros((count, size, size, width, width))
        _add_sums(design, moves, columns(counts), moments, gradient, pairs, aligned(2, _ROWS_AT_ONCE))
        curvature, own = -(pairs + pairs.swapaxes(1, 2)), np.arange(size)
        # Each move's own term is what makes its row sum to zero; so p(1 - p) keeps its digits near p = 1.
        curvature[:, own, own] = -curvature.sum(axis=2)
        return moments, gradient, curvature


@kernel
def _softmax(weights: Array, going_on: Array, design: Array, n: int, in_logs: bool, result: Array) -> None:
    size = weights.shape[1]
    for i in range(len(weights)):
        for row in range(0, n, _WIDTH):
            peak, total = numbers(_LANES, -np.inf), zero(_LANES)
            for j in range(size):
                log_odds = zero(_LANES)
                for d in range(len(design)):
                    log_odds += load(_LANES, design, d, row) * weights[i, j, d]
                store(result, i * size + j, row, log_odds)
                peak = maximum(peak, log_odds)
            for edge in range(i * size, (i + 1) * size):
                log_odds = load(_LANES, result, edge, row) - peak
                odds = from_log(_LANES, log_odds)
                store(result, edge, row, log_odds if in_logs else odds)
                total += odds
            factor = inverse(total) * going_on[i]
            if in_logs:
                shift = to_log(factor)
                for edge in range(i * size, (i + 1) * size):
                    store(result, edge, row, load(_LANES, result, edge, row) + shift)
            else:
                for edge in range(i * size, (i + 1) * size):
                    share = load(_LANES, result, edge, row) * factor
                    store(result, edge, row, where(share > 0.0, maximum(share, FLOOR), 0.0))


@inlined
def _add_squares(design: Array, first: int, n: int, scratch: Array, which: int, totals: Array) -> None:
    """Add to `totals` (D, D) the outer products of n rows of the design, weighted by `scratch[which]`."""
    for a in range(len(design)):
        for b in range(a + 1):
            total = zero(_WIDE)
            for t in range(0, n, ROW_MULTIPLE):
                square = load(_WIDE, design, a, first + t) * load(_WIDE, design, b, first + t)
                total += square * load(_WIDE, scratch, which, t)
            totals[a, b] = totals[b, a] = totals[a, b] + sum_of_lanes(total)


@kernel
def _add_sums(
    design: Array, moves: Array, counts: Array, moments: Array, gradient: Array, pairs: Array, scratch: Array
) -> None:
    """`pairs[i, j, k]`, for k < j, takes the moments weighted by P(i to j) P(i to k) as well."""
    size = gradient.shape[1]
    for first in range(0, design.shape[1], _ROWS_AT_ONCE):
        n = min(_ROWS_AT_ONCE, design.shape[1] - first)
        for i in range(len(gradient)):
            for t in range(0, n, ROW_MULTIPLE):
                leaving = zero(_WIDE)
                for j in range(size):
                    leaving += load(_WIDE, counts, i * size + j, first + t)
                store(scratch, 0, t, leaving)
            _add_squares(design, first, n, scratch, 0, moments[i])
            for j in range(size):
                edge = i * size + j
                for d in range(len(design)):
                    total = zero(_WIDE)
                    for t in range(0, n, ROW_MULTIPLE):
                        expected = load(_WIDE, scratch, 0, t) * load(_WIDE, moves, edge, first + t)
                        excess = load(_WIDE, counts, edge, first + t) - expected
                        total += excess * load(_WIDE, design, d, first + t)
                    gradient[i, j, d] += sum_of_lanes(total)
                for k in range(j):
                    for t in range(0, n, ROW_MULTIPLE):
                        expected = load(_WIDE, scratch, 0, t) * load(_WIDE, moves, edge, first + t)
                        store(scratch, 1, t, expected * load(_WIDE, moves, i * size + k, first + t))
                    _add_squares(design, first, n, scratch, 1, pairs[i, j, k])
