"""A Markov chain as the kernels see it: numbered states and weighted edges, laid out on demand."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sojourn.arrays import Array
from sojourn.kernels.primitives.layouts import TILE, Edges, Tiles
from sojourn.kernels.primitives.rings import FLOOR, Best, Log, Ring

# Tiles do about this many multiplications in the time that sparse rows take for one.
_TILE_ADVANTAGE = 4


class SortedEdges(NamedTuple):
    """Edges grouped by one of their ends: `order` lists them, and `others` their other ends."""

    order: Array
    offsets: Array
    others: Array


@dataclass(frozen=True, eq=False)
class Chain:
    """Edge e leads from chain state `sources[e]` to `targets[e]`; chain state j emits as state `emits[j]`.

    `probabilities` is None if they change from row to row. `end` weighs a sequence's last state.
    """

    start: Array
    end: Array
    emits: Array
    sources: Array
    targets: Array
    probabilities: Array | None
    _laid_out: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    @staticmethod
    def complete(start: Array, matrix: Array | None, end: Array | None = None) -> "Chain":
        """Every state leads to every state; the edges are those of the matrix, row by row."""
        states = np.arange(len(start))
        return Chain(
            start,
            np.ones(len(start)) if end is None else end,
            states,
            np.repeat(states, len(states)),
            np.tile(states, len(states)),
            None if matrix is None else matrix.ravel(),
        )

    @property
    def size(self) -> int:
        return len(self.start)

    @cached_property
    def unending(self) -> "Chain":
        """The same chain, for sequences that are still going on."""
        return self if (self.end == 1).all() else replace(self, end=np.ones(self.size))

    @cached_property
    def possible(self) -> Array:
        """The edges that can be taken."""
        return (
            np.arange(len(self.sources)) if self.probabilities is None else np.flatnonzero(self.probabilities)
        )

    @cached_property
    def weakest(self) -> float:
        """The least probability of a move between any two states, as `Scaled` holds it."""
        if self.probabilities is None or len(self.sources) < self.size**2:
            return FLOOR
        return max(float(self.matrix(self.probabilities).min()), FLOOR)

    @cached_property
    def incoming(self) -> SortedEdges:
        return self._sorted(self.targets, self.sources)

    @cached_property
    def outgoing(self) -> SortedEdges:
        return self._sorted(self.sources, self.targets)

    def _sorted(self, ends: Array, others: Array) -> SortedEdges:
        order = self.possible[np.argsort((ends * self.size + others)[self.possible], kind="stable")]
        offsets = np.searchsorted(ends[order], np.arange(self.size + 1))
        return SortedEdges(order, offsets.astype(np.uintp), others[order].astype(np.uint32))

    @cached_property
    def emitters(self) -> Array:
        return self.emits.astype(np.uint32)

    @cached_property
    def n_emitters(self) -> int:
        return int(self.emits.max()) + 1

    @cached_property
    def is_plain(self) -> bool:
        """Whether chain states and emission states are the same."""
        return bool((self.emits == np.arange(self.size)).all())

    @cached_property
    def is_irreducible(self) -> bool:
        """Whether every state can reach every other. If not, the filter may never forget where it began."""
        if len(self.possible) == self.size**2:
            return True
        from scipy.sparse import csgraph, csr_array

        _, offsets, targets = self.outgoing
        graph = csr_array((np.ones(len(targets)), targets, offsets), shape=(self.size, self.size))
        return bool(csgraph.connected_components(graph, connection="strong")[0] == 1)

    def matrix(self, weights: Array) -> Array:
        """The edges' weights as a dense matrix."""
        cells = np.bincount(self.sources * self.size + self.targets, weights, self.size**2)
        return cells.reshape(self.size, self.size)

    def ends(self, ring: Ring) -> tuple[Array, Array]:
        """`start` and `end` in the ring."""
        key = type(ring)
        if key not in self._laid_out:
            self._laid_out[key] = ring.encode(self.start), ring.encode(self.end)
        return self._laid_out[key]  # type: ignore[no-any-return]

    def moves(self, ring: Ring, by_row: Array | None, reverse: bool = False) -> Tiles | Edges:
        """The quicker layout. `by_row` (edges, n) gives the probabilities if they change."""
        dense = len(self.possible) * _TILE_ADVANTAGE >= self.size**2
        if self.probabilities is None or not dense or isinstance(ring, Log):
            return self.edges(ring, by_row, reverse)
        key = Tiles, type(ring), reverse
        if key not in self._laid_out:
            padded = np.zeros((self.size, self.size + -self.size % TILE))
            matrix = self.matrix(self.probabilities)
            padded[:, : self.size] = matrix.T if reverse else matrix
            encoded = ring.encode(padded)
            panels = encoded.reshape(self.size, -1, TILE).swapaxes(0, 1)
            self._laid_out[key] = Tiles(panels.copy(), encoded.T[: self.size * isinstance(ring, Best)].copy())
        return self._laid_out[key]  # type: ignore[no-any-return]

    def edges(self, ring: Ring, by_row: Array | None, reverse: bool = False) -> Edges:
        order, offsets, others = self.outgoing if reverse else self.incoming
        if self.probabilities is None:
            assert by_row is not None
            return Edges(offsets, others, np.ascontiguousarray(ring.encode(by_row[order])))
        key = Edges, type(ring), reverse
        if key not in self._laid_out:
            self._laid_out[key] = Edges(offsets, others, ring.encode(self.probabilities[order]))
        return self._laid_out[key]  # type: ignore[no-any-return]
