"""Filtering and fixed-lag smoothing of one sequence whose rows arrive over time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Self

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array, divide
from sojourn.inference.forward_tables import Filler, ForwardTables, going_on, row_slices
from sojourn.inference.problem import Problem
from sojourn.inference.sequential import FilterState, blocks, edge_weights, fail
from sojourn.kernels.buffers import ROW_MULTIPLE, aligned
from sojourn.kernels.chain import Chain
from sojourn.kernels.fixed_lag import ONE_ROW, backward_weights_of, fixed_lag, smooth_rows, step_back
from sojourn.kernels.interleave import add_rows
from sojourn.kernels.state_tables import LOG, as_table, normalise
from sojourn.transitions.base import Transitions

_FEWEST_TO_FILL = 2048  # rows; with fewer, an engine's fixed costs outweigh what its lanes gain
_ROWS_BETWEEN_GROWTH = 8
_LEAST_GROWING_CELLS = 128  # for each row of a slice, which makes it 32,768 rows at most
_NEGLIGIBLE_SHARE = 1e-15  # of a state's mass; no chain grows for less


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

    def advance(self, problem: Problem, results: Array, fill: Filler | None = None) -> None:
        """Take in the problem's n rows, as the next of the sequence. An impossible row is an error.

        `results` (n, 2 K + 1) takes each row's filtered probabilities, the smoothed ones of the row `lag`
        before it, and minus its log-normaliser. Many rows are filtered by `fill`, if that is given.
        """
        if fill is None or len(results) < _FEWEST_TO_FILL:
            return self._advance_row_by_row(problem, len(results), results)
        begin = 0 if self.n_rows else 1  # so that every run has a filter to go on from
        self._advance_row_by_row(problem, begin, results)
        while begin < len(results):
            run = next(row_slices(problem.rows, self._cells_a_row(), begin))
            if self._advance_by(fill, problem, run, results[run]):
                begin = run.stop
        return None

    def _advance_row_by_row(self, problem: Problem, stop: int, results: Array) -> None:
        for rows in self._blocks(problem, stop):
            log_densities = problem.log_densities(rows)
            found = np.zeros((len(log_densities), results.shape[1]))
            log_weights = problem.log_transitions_into(rows) if self.chain.varies else None
            done, log_normalizer = self.take(log_densities, log_weights, found)
            if done < len(found):
                fail(problem, rows.start + done, log_normalizer)
            results[rows] = found

    def _blocks(self, problem: Problem, stop: int) -> Iterable[slice]:
        return blocks(problem, 0, stop)

    def take(self, log_densities: Array, log_weights: Array | None, results: Array) -> tuple[int, float]:
        """As `advance`, for n rows' log-densities (n, K), and if they vary the edges' log-weights (n, E).

        `results` comes as zeros. Return n and the log-likelihood so far; or the first row that fails, and its
        log-normaliser. If that is row 0, the smoother is as it was.
        """
        weights = self._constant_weights if log_weights is None else edge_weights(self.chain, log_weights)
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

    def _cells_a_row(self) -> int:
        """What `_advance_by` holds for each row, besides the results."""
        return self.chain.size if self.lag else 1

    def _advance_by(self, fill: Filler, problem: Problem, run: slice, results: Array) -> bool:
        """Take in a run of the problem's rows, whose `results` these are. False if it must be tried again."""
        size, surprise, last = self.chain.n_emitters, results[:, -1], np.empty((1, self.chain.size))
        log_filters = np.empty((len(results), self.chain.size)) if self.lag else None
        tables = ForwardTables(surprise, filtered=results[:, :size], log_filtered=log_filters, last=last)
        with going_on(replace(problem, chain=self.chain), run, self.log_probabilities) as own:
            if (log_likelihood := self._fill(fill, own, tables)) is None:
                return False
        np.subtract(0.0, surprise, out=surprise)
        if log_filters is None:
            results[:, size:-1] = results[:, :size]
        else:
            self._smooth(problem, run, log_filters, results[:, size:-1])
        self.log_probabilities[:] = last[0]
        self.n_rows, self.log_likelihood = self.n_rows + len(results), self.log_likelihood + log_likelihood
        return True

    def _fill(self, fill: Filler, problem: Problem, tables: ForwardTables) -> float | None:
        """The log-likelihood; or None if the chain proved too small, and has grown."""
        return fill(problem, tables)

    def _smooth(self, problem: Problem, run: slice, log_filters: Array, smoothed: Array) -> None:
        """Fill `smoothed` (n, K) from a run's `log_filters` (n, S), and renew `backward_weights`."""
        (order, offsets, sources), chain, held = self.chain.incoming, self.chain, self.lag + 1
        latest = self.backward_weights[np.arange(self.n_rows, self.n_rows + held) % held].T
        before, work = self.log_probabilities, aligned(chain.size, 2 * ROW_MULTIPLE)
        for rows in blocks(problem, run.start, run.stop, len(order) // 2):
            own, count = slice(rows.start - run.start, rows.stop - run.start), rows.stop - rows.start
            table = as_table(log_filters[own])
            earlier = aligned(*table.shape)
            earlier[:, 0], earlier[:, 1:], before = before, table[:, :-1], log_filters[own.stop - 1]
            if chain.varies:
                log_weights = as_table(problem.log_transitions_into(rows))[order]
            else:
                log_weights = chain.log_probabilities[order]
            weights = aligned(len(order), held + table.shape[1])
            weights[:, :held] = latest
            backward_weights_of(offsets, sources, log_weights, earlier, weights, held)
            latest = weights[:, count : count + held]
            normalise(LOG, table)
            too_early = max(self.lag - self.n_rows - own.start, 0)
            smooth_rows(offsets, sources, weights, self.lag, too_early, table, work)
            add_rows(table, chain.emitters, by_state := np.zeros((chain.n_emitters, table.shape[1])))
            smoothed[own] = by_state.T[:count]
        smoothed[: max(self.lag - self.n_rows, 0)] = np.nan
        self.backward_weights[(np.arange(held) + self.n_rows + len(smoothed)) % held] = latest.T

    def recent(self) -> Array:
        """(at most lag + 1, K): the latest rows' probabilities, oldest first, given all rows so far."""
        offsets, sources, emits = self._edges
        smoothed = np.empty((min(self.n_rows, self.lag + 1), self.chain.n_emitters))
        work = np.exp([self.log_probabilities] * 2).T  # its columns take turns
        for back in range(len(smoothed)):
            if back:
                weights, slot = self.backward_weights.T, (self.n_rows - back) % (self.lag + 1)
                step_back(ONE_ROW, offsets, sources, weights, slot, work, 1 - back % 2, back % 2)
            smoothed[-1 - back] = np.bincount(emits, work[:, back % 2])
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
            self.log_probabilities[:] = -np.inf
            self.log_probabilities[states] = log_probabilities

    def restore(
        self, n_rows: int, log_likelihood: float, log_probabilities: Array, backward_weights: Array
    ) -> None:
        """Take over these attributes of a smoother on the same chain; a ValueError if they cannot be that."""
        self.n_rows, self.log_likelihood = n_rows, log_likelihood
        self.log_probabilities[:] = log_probabilities.reshape(self.chain.size)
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

    def _start_on(self, chain: Chain) -> None:
        super()._start_on(chain)
        # Group 2 k + 1 has the last ages of state k, those that call for growth; group 2 k has its others.
        to_come = np.bincount(chain.emits)[chain.emits] - _ranks(chain.emits)
        self._groups = (2 * chain.emits + (to_come <= 1 + _ROWS_BETWEEN_GROWTH)).astype(np.uint32)

    def _blocks(self, problem: Problem, stop: int) -> Iterator[slice]:
        """Blocks that end where a check is due."""
        begin = 0
        while begin < stop:
            end = min(begin + _ROWS_BETWEEN_GROWTH - self.n_rows % _ROWS_BETWEEN_GROWTH, stop)
            yield slice(begin, end)
            begin = end

    def take(self, log_densities: Array, log_weights: Array | None, results: Array) -> tuple[int, float]:
        if self.n_rows % _ROWS_BETWEEN_GROWTH == 0:
            while self._grow_for(np.bincount(self._groups, np.exp(self.log_probabilities))[None]):
                pass
        return super().take(log_densities, log_weights, results)

    def _cells_a_row(self) -> int:
        """At least enough to keep a run short, as it is filtered again if the chain proves too small."""
        return max(super()._cells_a_row() + 2 * self.chain.n_emitters, _LEAST_GROWING_CELLS)

    def _fill(self, fill: Filler, problem: Problem, tables: ForwardTables) -> float | None:
        by_group = np.empty((len(problem.rows), 2 * self.chain.n_emitters), order="F")
        log_likelihood = fill(problem, tables._replace(filtered=by_group, groups=self._groups))
        np.add(by_group[:, ::2], by_group[:, 1::2], out=tables.filtered)
        return None if self._grow_for(by_group) else log_likelihood

    def _grow_for(self, by_group: Array) -> bool:
        """`_grow`, for the largest share that each state's last ages have in any row of (n, 2 K)."""
        young, old = by_group[:, ::2], by_group[:, 1::2]
        if not (old > _NEGLIGIBLE_SHARE * young).any():
            return False
        shares, sizes = divide(old, young + old).max(axis=0), np.bincount(self.chain.emits)
        mass, stops = np.zeros(self.chain.size), sizes.cumsum()
        mass[stops - sizes] = 1 - shares
        mass[stops - 1] += shares
        return self._grow(mass)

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
