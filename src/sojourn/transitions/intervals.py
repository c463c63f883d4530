"""The intervals between visits, under a chain in continuous time. Equal intervals share their work."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from sojourn.common.arrays import Array, log
from sojourn.kernels import intervals as kernels
from sojourn.kernels.buffers import aligned
from sojourn.kernels.simd.semirings import FLOOR, Scaled

_MOST_EVENTS = -np.log(kernels.TINY) / 2  # in an interval, before the chance of staying may underflow
_MOST_SQUARINGS = 200
_WIDE, _NARROW = Scaled((0,) * 8), Scaled((0,))
_MOST_IN_LANES = 32  # states; beyond them, the powers of a matrix in every lane would take too much memory


@dataclass(frozen=True, eq=False)
class Schedule:
    """n intervals, of which U are distinct, in G groups that each have one matrix of rates."""

    times: Array
    """(U,): the lengths of the distinct intervals, group by group, and rising within each.

    The last is repeated to fill whole vectors.
    """
    of_row: Array
    """(n,): each interval's number among those."""
    firsts: Array
    """(G + 1,): where each group begins among them, and where the last ends."""
    is_exact: Array
    """(G,): whether a group's intervals end in rows where entries are exact."""
    terms: Array
    """(G, P)."""

    @staticmethod
    def of(rows: Array) -> "Schedule":
        """From (n, 2 + P): each interval's length, whether entries are exact, and its terms."""
        return _schedule(np.asarray(rows, float).T.tobytes(), rows.shape[1])

    @cached_property
    def groups(self) -> Array:
        """(U,): the group of each distinct interval."""
        return np.arange(len(self.terms)).repeat(np.diff(self.firsts))


@lru_cache(maxsize=8)
def _schedule(cells: bytes, width: int) -> Schedule:
    """A block's rows come again for its statistics, and on small data at every step of a fit."""
    columns = np.frombuffer(cells).reshape(width, -1)
    order = np.lexsort(columns)
    differs = np.ones(columns.shape, bool)
    differs[:, 1:] = np.diff(columns[:, order]) != 0
    is_new = differs.any(axis=0)
    of_row = np.empty(len(order), np.intp)
    of_row[order] = is_new.cumsum() - 1
    distinct, firsts = columns[:, order[is_new]], np.flatnonzero(differs[1:, is_new].any(axis=0))
    times = np.pad(distinct[0], (0, -distinct.shape[1] % len(_WIDE.lanes)), "edge")
    return Schedule(
        times, of_row, np.append(firsts, len(times)), distinct[1, firsts] > 0, distinct[2:, firsts].T
    )


class Intervals:
    """The weights of the moves between visits, and the jumps and times to be expected within.

    An interval that ends in a row where entries are exact cannot have had such an entry within it. So those
    moves lead instead to one more state, which no row shows. The row's weight for an entry is a density: the
    probability of each state just before, times its rate of entry.

    Args:
        schedule: The intervals.
        rates: (G, K, K): those of each of its groups.
        exact: The states whose entries can be exact.
        edges: (2, E): the sources and targets of the moves between visits.
    """

    def __init__(self, schedule: Schedule, rates: Array, exact: tuple[int, ...], edges: Array) -> None:
        self.schedule, self.rates, self._edges = schedule, rates, edges
        count, size = rates.shape[:2]
        self._is_entered = np.zeros((count, size), bool)
        self._is_entered[:, exact] = schedule.is_exact[:, None]
        self._entries = rates * self._is_entered[:, None]
        self._within = np.zeros((count, size + bool(exact), size + bool(exact)))
        self._within[:, :size, :size] = rates - self._entries
        self._within[:, :size, size:] = self._entries.sum(axis=2, keepdims=True)
        self._lanes = _WIDE if size <= _MOST_IN_LANES else _NARROW
        self._uniform = self._uniformised(schedule.times)
        self._matrices = self._exponentials(*self._uniform)
        self._weights = np.empty((edges.shape[1], len(schedule.times)))
        kernels.edge_weights(*self._about_edges, self._weights)

    @property
    def _about_edges(self) -> tuple[Array, Array, Array, Array, Array]:
        return self._matrices, self._entries, self._is_entered, self.schedule.firsts, self._edges

    def _uniformised(self, times: Array) -> tuple[Array, Array]:
        """The `steps` and `intervals` of a `Series` over these (U,) times."""
        (count, size, _), groups = self._within.shape, self.schedule.groups
        leaving = self._within.sum(axis=2)
        largest = leaving.max(axis=1, keepdims=True, initial=1e-300)
        steps = self._within.reshape(count, -1) / largest
        steps[:, :: size + 1] = 1 - leaving / largest
        events = largest[groups, 0] * times
        squarings = np.frexp(events)[1].clip(0, _MOST_SQUARINGS)
        shrunk = np.ldexp(1.0, -squarings)
        return steps, np.array([groups, np.minimum(events * shrunk, 1.0), squarings, times * shrunk])

    def _series(self, steps: Array, intervals: Array) -> kernels.Series:
        """With room of its own, as threads may share these intervals."""
        size, n_squares = self._within.shape[1], int(intervals[kernels.SQUARINGS].max()) + 1
        room = size * size, len(self._lanes.lanes)
        powers, squares = aligned(2, size + kernels.EXTRA_TERMS, *room), aligned(2, n_squares, *room)
        return kernels.Series(size, steps, intervals, powers, squares)

    def _exponentials(self, steps: Array, intervals: Array) -> Array:
        """(K, K, U), with any extra state."""
        found = aligned(steps.shape[1], intervals.shape[1])
        kernels.exponentials(self._lanes, self._series(steps, intervals), found)
        return found.reshape(*self._within.shape[1:], -1)

    def by_edge(self, in_logs: bool) -> Array:
        """(E, n): the moves' log-weights, or their weights as `Scaled` holds them."""
        weights, schedule = self._weights, self.schedule
        leaving = self.rates.sum(axis=2).max(axis=1)
        if in_logs or (leaving * schedule.times[schedule.firsts[1:] - 1]).max() > _MOST_EVENTS:
            weights = self._logs(leaving[schedule.groups] * schedule.times)
            weights = weights if in_logs else Scaled.encode(weights)
        else:
            weights = np.maximum(weights, FLOOR * (weights > 0))
        by_row = aligned(len(weights), len(schedule.of_row))
        return weights.take(schedule.of_row, axis=1, out=by_row, mode="clip")  # "raise" would copy twice

    def _logs(self, events: Array) -> Array:
        """(E, U), given how often the state that is left most readily would be left in each interval."""
        logs = log(self._weights)
        if (lost := (events > _MOST_EVENTS) & (self._weights < kernels.TINY).any(axis=0)).any():
            logs[:, lost] = self._squared_in_logs(lost, events[lost].max())[:, *self._edges].T
        return logs

    def _squared_in_logs(self, chosen: Array, events: float) -> Array:
        """(m, K, K): the log-weights of the few intervals in which the chance of staying underflows."""
        count, size = min(int(np.log2(events)) + 1, _MOST_SQUARINGS), self.rates.shape[1]
        roots = self._exponentials(*self._uniformised(np.ldexp(self.schedule.times, -count)))
        logs = log(np.moveaxis(roots, 2, 0)[chosen])
        for _ in range(count):
            logs = _log_product(logs, logs)
            logs -= np.logaddexp.reduce(logs, axis=2, keepdims=True)
        logs, groups = logs[:, :size, :size], self.schedule.groups[chosen]
        is_entry = self._is_entered[groups, None] & ~np.eye(size, dtype=bool)
        return np.where(is_entry, _log_product(logs, log(self._entries[groups])), logs)

    def expected(self, counts: Array) -> tuple[Array, Array]:
        """From the (n, E) expected moves between visits: each group's jumps (G, K, K) and times (G, K)."""
        size, schedule = self.rates.shape[1], self.schedule
        ratios, outer = np.zeros(self._weights.shape), np.zeros(self._matrices.shape)
        by_entries, by_rates = np.zeros(self.rates.shape), np.zeros(self._within.shape)
        kernels.collect(np.ascontiguousarray(counts.T), schedule.of_row, self._weights, ratios)
        kernels.edge_derivatives(*self._about_edges, ratios, outer, by_entries)
        series, cells = self._series(*self._uniform), self._within[0].size
        kernels.derivatives(self._lanes, series, outer.reshape(cells, -1), by_rates.reshape(-1, cells))
        jumps = self._entries * by_entries + (self._within * by_rates)[:, :size, :size]
        return jumps, by_rates.diagonal(axis1=1, axis2=2)[:, :size]


def _log_product(left: Array, right: Array) -> Array:
    """The logs of a product of matrices, from theirs."""
    total = np.full(left.shape, -np.inf)
    for k in range(left.shape[2]):
        total = np.logaddexp(total, left[:, :, k, None] + right[:, None, k])
    return total
