"""A Markov chain as the kernels see it: numbered states and weighted edges, laid out on demand."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sojourn.common.arrays import Array, log
from sojourn.kernels.buffers import aligned
from sojourn.kernels.simd.semirings import FLOOR, Log, MaxPlus, Scaled, Semiring
from sojourn.kernels.simd.transition_layouts import TILE, DenseTiles, SparseEdges
from sojourn.kernels.softmax import Softmax

# Tiles do about this many multiplications in the time that sparse rows take for one.
_TILE_ADVANTAGE = 4


class SortedEdges(NamedTuple):
    """The possible edges, grouped by one of their ends as in a compressed sparse matrix.

    State j has the edges `order[offsets[j]:offsets[j + 1]]`, whose other ends are that slice of `others`.
    """

    order: Array
    offsets: Array
    others: Array


@dataclass(frozen=True, eq=False)
class Chain:
    """A Markov chain of S states and E edges. Weights are log-probabilities, so none is too small to hold.

    Args:
        log_start: (S,): the weights of a sequence's first state.
        log_end: (S,): those of its last state; zeros if there are no end probabilities.
        emits: (S,): the state of the model that each chain state emits as.
        sources: (E,): the chain state that each edge leads from.
        targets: (E,): the one that it leads to. No two edges may have the same source and target.
        log_weights: (E,); or a function from the (n, C) covariates of the rows moved into to (n, E).

    Examples:
        >>> states = np.arange(2)
        >>> swap = sj.Chain(np.log([0.5, 0.5]), np.zeros(2), states, states, 1 - states, np.zeros(2))
        >>> swap.matrix(swap.probabilities).tolist()
        [[0.0, 1.0], [1.0, 0.0]]
    """

    log_start: Array
    log_end: Array
    emits: Array
    sources: Array
    targets: Array
    log_weights: Array | Callable[[Array], Array]
    _laid_out: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    @staticmethod
    def complete(
        log_start: Array, log_matrix: Array | Callable[[Array], Array], log_end: Array | None = None
    ) -> "Chain":
        """The chain in which every state leads to every state.

        Args:
            log_start: (K,).
            log_matrix: (K, K); or a function from (n, C) covariates to (n, K * K).
            log_end: (K,), if there are end probabilities.

        Returns:
            A chain whose edges are the matrix's cells, row by row.

        Examples:
            >>> sj.Chain.complete(np.log([0.5, 0.5]), np.log([[0.9, 0.1], [0.2, 0.8]])).targets
            array([0, 1, 0, 1])
        """
        states = np.arange(len(log_start))
        return Chain(
            log_start,
            np.zeros(len(states)) if log_end is None else log_end,
            states,
            np.repeat(states, len(states)),
            np.tile(states, len(states)),
            log_matrix if callable(log_matrix) else log_matrix.ravel(),
        )

    @property
    def size(self) -> int:
        return len(self.log_start)

    @property
    def varies(self) -> bool:
        """Whether the edges' weights change from row to row."""
        return callable(self.log_weights)

    @property
    def log_probabilities(self) -> Array:
        """(E,): the edges' log-weights, for a chain in which they do not vary."""
        assert not callable(self.log_weights)
        return self.log_weights

    def log_probabilities_into(self, covariates: Array | None) -> Array:
        """The edges' log-weights for the moves into rows with these covariates: (n, E), or (1, E) for all."""
        if not callable(self.log_weights):
            return self.log_weights[None]
        assert covariates is not None
        return self.log_weights(covariates)

    def weights_into(self, semiring: Semiring, covariates: Array) -> Array:
        """(E, n): the same weights in the semiring, for a chain in which they vary."""
        if isinstance(self.log_weights, Softmax):
            return self.log_weights.by_edge(covariates, not isinstance(semiring, Scaled))
        return np.ascontiguousarray(semiring.encode(self.log_probabilities_into(covariates).T), float)

    @cached_property
    def probabilities(self) -> Array:
        return np.asarray(np.exp(self.log_probabilities))

    @cached_property
    def start(self) -> Array:
        return np.asarray(np.exp(self.log_start))

    @cached_property
    def end(self) -> Array:
        return np.asarray(np.exp(self.log_end))

    def with_start(self, start: Array) -> "Chain":
        """The same chain, beginning in its states with these probabilities."""
        return replace(self, log_start=log(start))

    @cached_property
    def without_end(self) -> "Chain":
        """The same chain, for sequences that are still going on."""
        return replace(self, log_end=np.zeros(self.size)) if self.log_end.any() else self

    def reversed(self) -> "Chain":
        """The chain that weighs each path, read backwards, as this one weighs it forwards."""
        return Chain(self.log_end, self.log_start, self.emits, self.targets, self.sources, self.log_weights)

    @cached_property
    def possible(self) -> Array:
        """The numbers of the edges that can be taken."""
        if self.varies:
            return np.arange(len(self.sources))
        return np.flatnonzero(self.log_probabilities > -np.inf)

    @cached_property
    def least_log_probability(self) -> float:
        """That of the least likely edge that can be taken; -inf if they vary."""
        return -np.inf if self.varies else float(self.log_probabilities[self.possible].min(initial=0.0))

    @cached_property
    def min_transition(self) -> float:
        """The least probability of a move between any two states, as `Scaled` holds it."""
        if len(self.possible) < self.size**2:
            return FLOOR
        return max(float(np.exp(self.least_log_probability)), FLOOR)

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
        """`emits`, in the integer type that the kernels take."""
        return self.emits.astype(np.uint32)

    @cached_property
    def n_emitters(self) -> int:
        return int(self.emits.max()) + 1

    @cached_property
    def is_plain(self) -> bool:
        """Whether the chain's states are the model's."""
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
        """(S, S): a weight for each edge, and zero where there is no edge."""
        cells = np.zeros((self.size, self.size))
        cells[self.sources, self.targets] = weights
        return cells

    def ends(self, semiring: Semiring) -> tuple[Array, Array]:
        """The start and end weights in the semiring."""
        key = type(semiring)
        if key not in self._laid_out:
            self._laid_out[key] = semiring.encode(self.log_start), semiring.encode(self.log_end)
        return self._laid_out[key]  # type: ignore[no-any-return]

    def moves(
        self, semiring: Semiring, by_row: Array | None, reverse: bool = False
    ) -> DenseTiles | SparseEdges:
        """The edges in their quicker layout. If they vary, `by_row` (E, n) has their encoded weights."""
        if by_row is not None:
            order, offsets, others = self.outgoing if reverse else self.incoming
            return SparseEdges(offsets, others, rows_in_order(by_row, order))
        key = type(semiring), reverse
        if key not in self._laid_out:
            is_dense = len(self.possible) * _TILE_ADVANTAGE >= self.size**2
            lay_out = self._tiles if is_dense and not isinstance(semiring, Log) else self.edges
            self._laid_out[key] = lay_out(semiring, reverse)
        return self._laid_out[key]  # type: ignore[no-any-return]

    def _tiles(self, semiring: Semiring, reverse: bool) -> DenseTiles:
        padded = np.full((self.size, self.size + -self.size % TILE), -np.inf)
        cells = (self.targets, self.sources) if reverse else (self.sources, self.targets)
        padded[cells] = self.log_probabilities
        encoded = semiring.encode(padded)
        panels = encoded.reshape(self.size, -1, TILE).swapaxes(0, 1)
        n_traced = self.size if isinstance(semiring, MaxPlus) else 0  # only the traceback reads `into`
        return DenseTiles(panels.copy(), encoded.T[:n_traced].copy())

    def edges(self, semiring: Semiring, reverse: bool) -> SparseEdges:
        """The edges as sparse rows, however many there are."""
        order, offsets, others = self.outgoing if reverse else self.incoming
        return SparseEdges(offsets, others, semiring.encode(self.log_probabilities[order]))


def rows_in_order(table: Array, order: Array) -> Array:
    """`table[order]` for a permutation, with no copy if that changes nothing."""
    if (order[1:] > order[:-1]).all():
        return table
    return table.take(order, axis=0, out=aligned(*table.shape), mode="clip")  # "raise" would copy twice
