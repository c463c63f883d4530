"""The intervals between visits, under a chain in continuous time. Equal intervals share their work."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from sojourn.common.arrays import Array, divide, log
from sojourn.kernels import intervals as kernels

_TINY = 1e-280  # below it, a probability may have lost digits to underflow


class Intervals:
    """n intervals, of which U are distinct, in G groups that each have one matrix of rates.

    An interval that ends in a row where entries are exact cannot have had such an entry within it. So those
    moves lead instead to one more state, which no row shows. The row's weight for an entry is a density: the
    probability of each state just before, times its rate of entry.

    Args:
        rows: (n, 2 + P): each interval's length, whether entries are exact, and its terms.
        rates_at: From (G, P) terms to (G, K, K) rates.
        exact: The states whose entries can be exact.
    """

    def __init__(self, rows: Array, rates_at: Callable[[Array], Array], exact: tuple[int, ...]) -> None:
        rows = rows if exact else np.column_stack([rows[:, 0], np.zeros(len(rows)), rows[:, 2:]])
        distinct, self._of_row, begins_group = _distinct(rows.astype(float).tobytes(), rows.shape[1])
        self._times, self._group = distinct[:, 0].copy(), begins_group.cumsum() - 1
        self._firsts = np.append(np.flatnonzero(begins_group), len(distinct))
        self.terms = distinct[begins_group, 2:]
        """(G, P)."""
        self.rates = rates_at(self.terms)
        """(G, K, K)."""
        size = self._size = self.rates.shape[1]
        self._is_entered = (distinct[begins_group, 1:2] > 0) & np.isin(np.arange(size), exact)
        self._entries = self.rates * self._is_entered[:, None]
        self._within = np.zeros((len(self.rates), size + bool(exact), size + bool(exact)))
        self._within[:, :size, :size] = self.rates - self._entries
        self._within[:, :size, size:] = self._entries.sum(axis=2, keepdims=True)

    def _room(self) -> tuple[Array, Array]:
        size = self._within.shape[1]
        return np.empty((size + kernels.EXTRA_TERMS, size, size)), np.empty(
            (kernels.MOST_SQUARINGS + 1, size, size)
        )

    @property
    def _is_entry(self) -> Array:
        """(U, K, K): the moves between visits that end in an exact entry."""
        return np.asarray(self._is_entered[self._group, None] & ~np.eye(self._size, dtype=bool))

    def _exponentials(self, times: Array) -> Array:
        found = np.empty((len(times), *self._within.shape[1:]))
        kernels.exponentials(self._within, self._firsts, times, *self._room(), found)
        return found

    def _with_entries(self, within: Array) -> Array:
        """(U, K, K): the moves' weights between visits, from the probabilities `within` the intervals."""
        within = within[:, : self._size, : self._size]
        if not self._is_entered.any():
            return within
        return np.where(self._is_entry, within @ self._entries[self._group], within)

    def log_weights(self, sources: Array, targets: Array) -> Array:
        """(n, E), for the moves along these edges."""
        weights = self._with_entries(self._exponentials(self._times))
        logs = log(weights)
        leaving = self.rates.sum(axis=2).max(axis=1)[self._group] * self._times
        if (
            lost := (leaving > -np.log(_TINY) / 2) & (weights[:, sources, targets] < _TINY).any(axis=1)
        ).any():
            logs[lost] = self._log_weights_in_logs(lost, leaving)
        return np.asarray(logs[:, sources, targets][self._of_row])

    def _log_weights_in_logs(self, chosen: Array, leaving: Array) -> Array:
        """For the few intervals over which a state is left so surely that staying underflows."""
        count, size = min(int(np.log2(leaving[chosen].max())) + 1, kernels.MOST_SQUARINGS), self._size
        logs, groups = log(self._exponentials(np.ldexp(self._times, -count))[chosen]), self._group[chosen]
        for _ in range(count):
            logs = _log_product(logs, logs)
            logs -= np.logaddexp.reduce(logs, axis=2, keepdims=True)
        logs = logs[:, :size, :size]
        return np.where(self._is_entry[chosen], _log_product(logs, log(self._entries[groups])), logs)

    def expected(self, counts: Array, sources: Array, targets: Array) -> tuple[Array, Array]:
        """From the (n, E) expected moves between visits: each group's jumps (G, K, K) and times (G, K)."""
        size, count, within = self._size, len(self._times), self._exponentials(self._times)
        ratios = np.zeros((count, size, size))
        ratios[:, sources, targets] = np.transpose(
            [np.bincount(self._of_row, own, count) for own in counts.T]
        )
        ratios = divide(ratios, self._with_entries(within), above=_TINY)
        outer, jumps = np.zeros(within.shape), np.zeros(self.rates.shape)
        outer[:, :size, :size] = ratios
        if self._is_entered.any():
            of_entries = ratios * self._is_entry
            outer[:, :size, :size] += of_entries @ self._entries[self._group].mT - of_entries
            jumps = self._entries * np.add.reduceat(
                within[:, :size, :size].mT @ of_entries, self._firsts[:-1]
            )
        by_rates = np.zeros(self._within.shape)
        kernels.derivatives(
            self._within, self._firsts, self._times, outer, *self._room(), *self._room(), by_rates
        )
        jumps += (self._within * by_rates)[:, :size, :size]
        return jumps, by_rates.diagonal(axis1=1, axis2=2)[:, :size]


@lru_cache(maxsize=8)
def _distinct(cells: bytes, width: int) -> tuple[Array, Array, Array]:
    """The distinct rows in order of their groups; each row's number among them; and which begin a group.

    A block's rows come again for its statistics, and on small data at every step of a fit.
    """
    rows = np.frombuffer(cells).reshape(-1, width)
    order = np.lexsort(rows.T)
    differs = np.ones(rows.T.shape, bool)
    differs[:, 1:] = np.diff(rows.T[:, order]) != 0
    is_new = differs.any(axis=0)
    of_row = np.empty(len(rows), np.intp)
    of_row[order] = is_new.cumsum() - 1
    return rows[order[is_new]], of_row, np.asarray(differs[1:, is_new].any(axis=0))


def _log_product(left: Array, right: Array) -> Array:
    """The logs of a product of matrices, from theirs."""
    total = np.full(left.shape, -np.inf)
    for k in range(left.shape[2]):
        total = np.logaddexp(total, left[:, :, k, None] + right[:, None, k])
    return total
