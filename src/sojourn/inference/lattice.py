"""`Lattice`: the places where a sequence may be cut into segments, and inference over them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sojourn.common.arrays import Array
from sojourn.errors import ImpossibleSequenceError
from sojourn.kernels.running_sums import differences
from sojourn.kernels.segments import NONE, OUTSIDE, Lengths, Queues, sweep
from sojourn.transitions.segment_chain import SegmentChain

_NOTHING = np.empty(0)


class Barriers(NamedTuple):
    """Runs of rows, each from a `begin` to `end - 1`, that no segment of these kinds may hold whole."""

    kinds: Sequence[int]
    begins: Array
    ends: Array

    def mirrored(self, n_rows: int) -> "Barriers":
        return Barriers(self.kinds, n_rows - self.ends[::-1], n_rows - self.begins[::-1])


class Marginals(NamedTuple):
    """Sums over all parses. The arrays are by boundary."""

    log_total: float
    before: Array
    """The log-weight of all that may come before a boundary."""
    scores: Array
    """Its own, with the chain's move."""
    after: Array
    length_counts: Array
    """If asked for, the expected uses of each entry of the chain's tables, end to end. A table's last entry
    counts its tail too."""

    @property
    def posteriors(self) -> Array:
        """The probability that the parse uses each boundary."""
        return np.asarray(np.exp(self.before + self.scores + self.after - self.log_total))


@dataclass(frozen=True, eq=False)
class Lattice:
    """E candidate boundaries in order of position. Position p lies between the rows p - 1 and p.

    Those at 0 come from OUTSIDE, and those at `n_rows` lead to it. Scores are kept apart, as an (E,) array,
    so that one lattice serves every step of a fit.
    """

    n_rows: int
    positions: Array
    sources: Array
    targets: Array
    earliest: Array
    """The first position at which the segment that ends at a boundary may have begun."""
    latest: Array
    """The last at which the one that begins there may end."""

    @staticmethod
    def build(
        n_rows: int,
        n_kinds: int,
        positions: Array,
        sources: Array,
        targets: Array,
        barriers: Iterable[Barriers],
    ) -> tuple["Lattice", Array]:
        """The lattice of some inner boundaries, in any order, with the sequence's two ends added.

        Also returns the index among the given boundaries of each of its own, or NONE at the ends.
        """
        order, kinds, outside = (
            positions.argsort(kind="stable"),
            np.arange(n_kinds),
            np.full(n_kinds, OUTSIDE),
        )
        positions = np.concatenate([0 * kinds, positions[order], 0 * kinds + n_rows], dtype=np.int64)
        sources = np.concatenate([outside, sources[order], kinds], dtype=np.int16)
        targets = np.concatenate([kinds, targets[order], outside], dtype=np.int16)
        barriers = list(barriers)
        earliest = _earliest(n_kinds, positions, sources, barriers)
        mirrored = [own.mirrored(n_rows) for own in barriers]
        latest = n_rows - _earliest(n_kinds, n_rows - positions[::-1], targets[::-1], mirrored)[::-1]
        origins = np.pad(order, n_kinds, constant_values=NONE)
        return Lattice(n_rows, positions, sources, targets, earliest, latest), origins

    @property
    def is_end(self) -> Array:
        """Which boundaries are the sequence's two ends."""
        return np.asarray((self.sources == OUTSIDE) | (self.targets == OUTSIDE))

    def select(self, kept: Array) -> "Lattice":
        """The lattice of only these boundaries."""
        arrays = self.positions, self.sources, self.targets, self.earliest, self.latest
        return Lattice(self.n_rows, *(array[kept] for array in arrays))

    def unskippable(self) -> "Lattice":
        """For the boundaries of one parse: the lattice in which that is the only parse."""
        before, after = np.append(0, self.positions[:-1]), np.append(self.positions[1:], self.n_rows)
        return replace(self, earliest=before, latest=after)

    def content(self, log_densities: Array, assignments: Array) -> Array:
        """Scores (E, A) that give each segment the sum of its rows' finite `log_densities` (tracks, T).

        A segment gains the running sum at its end, and loses that at its beginning. Each of the `assignments`
        (A, K) gives each kind a track, or NONE for no content.
        """
        tracks = np.vstack([assignments.T, np.full(len(assignments), NONE)]).copy()  # the last is OUTSIDE's
        sums, scores = np.zeros(len(log_densities) + 1), np.empty((len(self.positions), len(assignments)))
        densities = np.ascontiguousarray(log_densities, float)
        differences(densities, self.positions, self.sources, self.targets, tracks, sums, scores)
        return scores

    def best(self, chain: SegmentChain, scores: Array) -> tuple[Array, float]:
        """The boundaries of the best parse, from the one at 0 to the one at `n_rows`; and its log-weight."""
        scores = scores + chain.log_boundaries(self.sources, self.targets)
        before, previous, _ = self._sweep(chain.lengths(self.n_rows), scores, is_max=True)
        ends, weights = self._ends(before, scores)
        path = [ends[weights.argmax()]]
        while previous[path[-1]] != NONE:
            path.append(previous[path[-1]])
        return np.array(path[::-1]), float(weights.max())

    def marginals(self, chain: SegmentChain, scores: Array, count_lengths: bool = False) -> Marginals:
        """Forward and backward."""
        scores = scores + chain.log_boundaries(self.sources, self.targets)
        after = self._mirrored._sweep(chain.lengths(self.n_rows, is_mirrored=True), scores[::-1].copy())[0][
            ::-1
        ]
        log_total = float(np.logaddexp.reduce((scores + after)[self.sources == OUTSIDE]))
        can_count = count_lengths and log_total > -np.inf
        before, _, counts = self._sweep(
            chain.lengths(self.n_rows), scores, rest=scores + after - log_total if can_count else _NOTHING
        )
        self._ends(before, scores)
        return Marginals(log_total, before, scores, after, counts)

    def segment_posteriors(self, chain: SegmentChain, marginals: Marginals, path: Array) -> Array:
        """For each segment of a parse, the probability of one of just that kind, beginning and end."""
        positions, kinds = self.positions[path], self.targets[path[:-1]]
        into = self._total(marginals.before + marginals.scores, self.targets, path[:-1])
        out_of = self._total(marginals.scores + marginals.after, self.sources, path[1:])
        lengths = chain.lengths(self.n_rows)
        is_cut = (positions[:-1] == lengths.cut_begin) | (positions[1:] == lengths.cut_end)
        own = chain.log_length(kinds, np.diff(positions), is_cut)
        return np.asarray(np.minimum(np.exp(into + own + out_of - marginals.log_total), 1.0))  # by rounding

    def _total(self, weights: Array, kinds: Array, path: Array) -> Array:
        """For each boundary of a path, the log-sum of the weights of all with its position and its kind."""
        step = np.minimum(self.positions[path].searchsorted(self.positions), len(path) - 1)
        shares = (self.positions == self.positions[path][step]) & (kinds == kinds[path][step])
        totals = np.full(len(path), -np.inf)
        np.logaddexp.at(totals, step[shares], weights[shares])
        return totals

    @cached_property
    def _mirrored(self) -> "Lattice":
        positions, earliest, latest = (
            self.n_rows - array[::-1] for array in (self.positions, self.latest, self.earliest)
        )
        sources, targets = self.targets[::-1].copy(), self.sources[::-1].copy()
        return Lattice(self.n_rows, positions, sources, targets, earliest, latest)

    def _ends(self, before: Array, scores: Array) -> tuple[Array, Array]:
        """The last boundaries, and the log-weights of the parses that end with each."""
        ends = np.flatnonzero(self.targets == OUTSIDE)
        weights = before[ends] + scores[ends]
        if not (weights > -np.inf).any():
            reached = int(self.positions[before + scores > -np.inf].max(initial=0))
            raise ImpossibleSequenceError("no parse has a segment from this row or later to the end", reached)
        return ends, weights

    def _sweep(
        self, lengths: Lengths, scores: Array, is_max: bool = False, rest: Array = _NOTHING
    ) -> tuple[Array, Array, Array]:
        size, n_kinds = len(scores), len(lengths.log_tails)
        room = np.bincount(self.targets[self.targets != OUTSIDE], minlength=n_kinds)
        first = room.cumsum() - room
        queues = Queues(
            position=np.empty(size, np.int64),
            weight=np.empty(size),
            boundary=np.empty(size, np.int64),
            oldest=first,
            unfolded=first.copy(),
            free=first.copy(),
            tail=np.full(n_kinds, -np.inf),
            tail_boundary=np.full(n_kinds, NONE),
            last_end=np.full(n_kinds, NONE),
        )
        before, previous, counts = (
            np.empty(size),
            np.empty(size, np.int64),
            np.zeros(len(lengths.whole)),
        )
        boundaries = self.positions, self.sources, self.targets, self.earliest, scores
        sweep(*boundaries, lengths, queues, is_max, before, previous, rest, counts)
        return before, previous, counts


def _earliest(n_kinds: int, positions: Array, kinds: Array, barriers: list[Barriers]) -> Array:
    """How far back a segment of each kind, which ends at each position, may reach."""
    by_kind = kinds.argsort(kind="stable")
    first = kinds[by_kind].searchsorted(np.arange(n_kinds + 1))
    earliest = np.zeros(len(positions), np.int64)
    for barred, begins, ends in barriers:
        order = ends.argsort(kind="stable")
        limits, ends = np.append(0, np.maximum.accumulate(begins[order]) + 1), ends[order]
        for kind in barred if len(ends) else ():
            own = by_kind[first[kind] : first[kind + 1]]
            earliest[own] = np.maximum(earliest[own], limits[ends.searchsorted(positions[own], side="right")])
    return earliest
