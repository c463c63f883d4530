"""Filtering and fixed-lag smoothing of one sequence whose rows arrive over time."""

from collections.abc import Callable, Iterable, Iterator
from typing import Self

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array
from sojourn.inference.problem import Problem
from sojourn.inference.sequential import FilterState, blocks, fail
from sojourn.kernels.buffers import ROW_MULTIPLE
from sojourn.kernels.chain import Chain
from sojourn.kernels.fixed_lag import fixed_lag, step_back
from sojourn.transitions.base import Transitions

_ROWS_BETWEEN_GROWTH = 8


def block_for_one_row(n_columns: int) -> Array:
    """A block whose first row is to be filled in, padded so that the emissions' kernels need not copy it."""
    return np.ones((ROW_MULTIPLE, n_columns), order="F")


class FixedLagSmoother(FilterState):
    """All that must be kept of `n_rows` rows to filter the next, and to smooth the one `lag` rows before it.

    Row `t % (lag + 1)` of `backward_weights` has P(edge | its target, rows before t) for the move into row t,
    with the edges in the order of `chain.incoming`.
    """

    def __init__(self, chain: Chain, lag: int) -> None:
        n_edges = len(chain.possible)
        limits.require(lag * n_edges, limits.PARAMETERS, "moves to remember (lag times edges)")
        super().__init__(chain)
        self.lag, self.n_rows, self.log_likelihood = lag, 0, 0.0
        self.backward_weights = np.zeros((lag + 1 if lag else 0, n_edges))

    def __copy__(self) -> Self:
        """A smoother that later rows do not change."""
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        other._vectors, other.backward_weights = self._vectors.copy(), self.backward_weights.copy()
        return other

    def advance(self, problem: Problem, results: Array) -> None:
        """Take in the problem's n rows, as the next of the sequence. An impossible row is an error.

        `results` (n, 2 K + 1) comes as zeros. It takes each row's filtered probabilities, the smoothed ones
        of the row `lag` before it, and minus its log-normaliser.
        """
        for rows in self._blocks(problem):
            log_densities = problem.log_densities(rows)
            done, log_normalizer = self.take(log_densities, results[rows], self._weights_into(problem, rows))
            if done < len(log_densities):
                fail(problem, rows.start + done, log_normalizer)

    def _blocks(self, problem: Problem) -> Iterable[slice]:
        return blocks(problem)

    def take(self, log_densities: Array, results: Array, weights: Array | None = None) -> tuple[int, float]:
        """As `advance`, for n rows' log-densities (n, K); a chain that varies needs their `edge_weights` too.

        Return n and the log-likelihood so far; or the first row that fails, and its log-normaliser. If that
        is row 0, the smoother is as it was.
        """
        weights = self._constant_weights if weights is None else weights
        assert weights is not None
        done, total = fixed_lag(
            *self._edges,
            weights,
            log_densities,
            self.n_rows,
            self.log_likelihood,
            self._vectors,
            self.backward_weights,
            results,
        )
        if done == len(log_densities):
            self.n_rows, self.log_likelihood = self.n_rows + done, total
        return done, total

    def recent(self) -> Array:
        """(at most lag + 1, K): the latest rows' probabilities, oldest first, given all rows so far."""
        offsets, sources, emits = self._edges
        smoothed = np.empty((min(self.n_rows, self.lag + 1), self.chain.n_emitters))
        later = np.exp(self.log_probabilities)
        for back in range(len(smoothed)):
            if back:
                weights = self.backward_weights[(self.n_rows - back) % (self.lag + 1)]
                earlier = np.empty_like(later)
                step_back(offsets, sources, weights, later, earlier)
                later = earlier
            smoothed[-1 - back] = np.bincount(emits, later)
        return smoothed

    def switch_to(self, chain: Chain) -> None:
        """Go on under other weights, on a chain with the same states and edges."""
        self._move_to(chain, np.arange(chain.size), np.arange(len(chain.sources)))

    def _move_to(self, chain: Chain, states: Array, edges: Array) -> None:
        """Go on in a chain in which the present chain's states and edges have these numbers."""
        log_probabilities = self.log_probabilities
        by_edge = np.zeros((len(self.backward_weights), len(chain.sources)))
        by_edge[:, edges[self.chain.incoming.order]] = self.backward_weights
        self.backward_weights = np.ascontiguousarray(by_edge[:, chain.incoming.order])
        self._start_on(chain)
        if self.n_rows:
            self._vectors[0] = -np.inf
            self._vectors[0, states] = log_probabilities

    def restore(
        self, n_rows: int, log_likelihood: float, log_probabilities: Array, backward_weights: Array
    ) -> None:
        """Take over these attributes of a smoother on the same chain; a ValueError if they cannot be that."""
        self.n_rows, self.log_likelihood = n_rows, log_likelihood
        self._vectors[0] = log_probabilities.reshape(self.chain.size)
        self.backward_weights = backward_weights.reshape(self.backward_weights.shape)
        sums_to_one = abs(np.exp(np.minimum(self.log_probabilities, 1.0)).sum() - 1) < 1e-6
        if not (sums_to_one and ((backward_weights >= 0) & (backward_weights <= 1)).all()):
            raise ValueError("its probabilities are not valid")


class GrowingSmoother(FixedLagSmoother):
    """For transitions that grow, as given durations do: a long stay gets more chain states to count its age.

    Every few rows, the chain grows until no stay can reach its last age before the next check. `chain_of`
    makes the chain of larger transitions.
    """

    def __init__(self, transitions: Transitions, chain_of: Callable[[Transitions], Chain], lag: int) -> None:
        super().__init__(chain_of(transitions), lag)
        self._transitions, self._chain_of = transitions, chain_of

    def _blocks(self, problem: Problem) -> Iterator[slice]:
        """Blocks that end where a check is due."""
        begin = 0
        while begin < len(problem.rows):
            stop = min(begin + _ROWS_BETWEEN_GROWTH - self.n_rows % _ROWS_BETWEEN_GROWTH, len(problem.rows))
            yield slice(begin, stop)
            begin = stop

    def take(self, log_densities: Array, results: Array, weights: Array | None = None) -> tuple[int, float]:
        """`weights` are not read: they are constant, and those of a smaller chain may be out of date."""
        while self.n_rows % _ROWS_BETWEEN_GROWTH == 0 and self._grow(np.exp(self._vectors[0])):
            pass
        return super().take(log_densities, results)

    def grow_to(self, sizes: Array) -> None:
        """Grow until each of the model's K states has `sizes[k]` chain states, or can have no more."""
        has_grown = True
        while has_grown:
            is_short = np.bincount(self.chain.emits) < sizes
            has_grown = self._grow(is_short[self.chain.emits].astype(float))

    def _grow(self, mass: Array) -> bool:
        """Move to a larger chain, if this mass (S,) on the chain states needs one. Return whether it did."""
        transitions = self._transitions.grown(mass, _ROWS_BETWEEN_GROWTH)
        if transitions is self._transitions:
            return False
        old, new = self.chain, self._chain_of(transitions)
        # A chain state keeps its rank within its state, and an edge its rank among its source's edges.
        states = new.emits.searchsorted(old.emits) + _ranks(old.emits)
        edges = new.sources.searchsorted(states[old.sources]) + _ranks(old.sources)
        self._transitions = transitions
        self._move_to(new, states, edges)
        return True


def _ranks(groups: Array) -> Array:
    """Each item's position within its group, for sorted `groups`."""
    return np.arange(len(groups)) - groups.searchsorted(groups)
