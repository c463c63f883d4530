"""A Markov chain as the kernels see it: numbered states and weighted edges, laid out on demand."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from sojourn.common.arrays import Array, log
from sojourn.kernels.buffers import aligned
from sojourn.kernels.simd.semirings import FLOOR, Log, MaxPlus, Scaled, Semiring
from sojourn.kernels.simd.tiles import ACROSS, tile_sizes
from sojourn.kernels.simd.transition_layouts import DenseTiles, GroupedEdges, Moves, SparseEdges, fill_tiles

# Tiles do about this many multiplications in the time that sparse rows take for one.
_TILE_ADVANTAGE = 4
_MOST_STATES_REMEMBERED = 300

# Cached values, by what they depend on. Every EM step makes a chain, and need not work them out again.
_OF_THE_GRAPH = "emitters", "padded_emitters", "n_emitters", "is_plain"
_OF_THE_WEIGHTS = "probabilities", "possible"


class RowWeights:
    """The `log_weights` of a chain that varies, which can also give them without logarithms."""

    def __call__(self, covariates: Array) -> Array:
        """(n, E): the logs."""
        return self.by_edge(covariates, True).T

    def by_edge(self, covariates: Array, in_logs: bool) -> Array:
        """(E, n): the logs, or the probabilities as `Scaled` holds them."""
        raise NotImplementedError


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
        n_histories: The library's own: see `with_memory`.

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
    n_histories: int = 1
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
        graph = _complete_graph(len(log_start))
        log_weights = log_matrix if callable(log_matrix) else log_matrix.ravel()
        log_end = np.zeros(graph.size) if log_end is None else log_end
        return Chain(log_start, log_end, graph.emits, graph.sources, graph.targets, log_weights)._knowing(
            graph
        )

    def _knowing(self, other: "Chain", names: tuple[str, ...] = _OF_THE_GRAPH) -> "Chain":
        """This chain, with the cached values of these names that it has in common with another."""
        vars(self).update({name: vars(other)[name] for name in names if name in vars(other)})
        return self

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
        if isinstance(self.log_weights, RowWeights):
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
        return replace(self, log_start=log(start))._knowing(self, _OF_THE_GRAPH + _OF_THE_WEIGHTS)

    @cached_property
    def without_end(self) -> "Chain":
        """The same chain, for sequences that are still going on."""
        return replace(self, log_end=np.zeros(self.size)) if self.log_end.any() else self

    def with_memory(self, memory: int) -> "Chain":
        """This plain chain of K states, as one whose states also hold the `memory` states before.

        Each emits as itself. Its number has those states as digits in base K, the latest first, so state k
        has the `n_histories` numbers from `k * n_histories`. Edge e becomes as many from `e * n_histories`.
        A sequence begins as if it had always been in its first state.
        """
        size, count = self.size, self.size**memory
        sources = (self.sources[:, None] * count + np.arange(count)).ravel()
        log_start = np.full(size * count, -np.inf)
        log_start[np.arange(size) * sum(size**lag for lag in range(memory + 1))] = self.log_start

        def by_row(covariates: Array) -> Array:
            return self.log_probabilities_into(covariates).T.repeat(count, axis=0).T

        return Chain(
            log_start,
            self.log_end.repeat(count),
            np.arange(size * count),
            sources,
            self.targets.repeat(count) * count + sources // size,
            by_row if self.varies else self.log_probabilities.repeat(count),
            count,
        )

    def states_of(self, emitters: Array) -> Array:
        """The model's states, for values of `emits`."""
        return emitters if self.n_histories == 1 else emitters // self.n_histories

    def by_state(self, table: Array) -> Array:
        """A table whose last axis has each history of each state or edge, added over the histories."""
        if self.n_histories == 1:
            return table
        return np.asarray(table.reshape(*table.shape[:-1], -1, self.n_histories).sum(axis=-1))

    def reversed(self) -> "Chain":
        """The chain that weighs each path, read backwards, as this one weighs it forwards."""
        ends = self.log_end, self.log_start
        return Chain(*ends, self.emits, self.targets, self.sources, self.log_weights, self.n_histories)

    @cached_property
    def possible(self) -> Array:
        """The numbers of the edges that can be taken."""
        if self.varies:
            return np.arange(len(self.sources))
        return (self.log_probabilities > -np.inf).nonzero()[0]

    @cached_property
    def least_log_probability(self) -> float:
        """That of the least likely edge that can be taken; -inf if they vary."""
        if self.varies:
            return -np.inf
        logs = self.log_probabilities
        return float(
            np.minimum.reduce(logs if len(self.possible) == len(logs) else logs[self.possible], initial=0)
        )

    @cached_property
    def min_transition(self) -> float:
        """The least probability of a move between any two states, as `Scaled` holds it."""
        if len(self.possible) < self.size**2:
            return FLOOR
        return max(math.exp(self.least_log_probability), FLOOR)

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
            both = semiring.encode(np.array([self.log_start, self.log_end]))
            self._laid_out[key] = both[0], both[1]
        return self._laid_out[key]  # type: ignore[no-any-return]

    @cached_property
    def padded_emitters(self) -> Array:
        """`emitters`, and zeros up to a whole group of a lone chunk's states."""
        return np.append(self.emitters, np.zeros(-self.size % ACROSS, np.uint32))

    @cached_property
    def is_dense(self) -> bool:
        return not self.varies and len(self.possible) * _TILE_ADVANTAGE >= self.size**2

    def moves(self, semiring: Semiring, by_row: Array | None, reverse: bool = False) -> Moves:
        """The edges in their quickest layout. If they vary, `by_row` (E, n) has their encoded weights."""
        if by_row is not None:
            order, offsets, others = self.outgoing if reverse else self.incoming
            return SparseEdges(offsets, others, rows_in_order(by_row, order))
        key = type(semiring), len(semiring.lanes), reverse
        if key not in self._laid_out:
            if self.is_dense and not isinstance(semiring, Log):
                self._laid_out[key] = self._tiles(semiring, reverse)
            else:
                edges = self.edges(semiring, reverse)
                self._laid_out[key] = _grouped(edges, semiring) if len(semiring.lanes) == 1 else edges
        return self._laid_out[key]  # type: ignore[no-any-return]

    def _tiles(self, semiring: Semiring, reverse: bool) -> DenseTiles:
        size, (wide, narrow) = self.size, tile_sizes(len(semiring.lanes))
        n_wide, n_narrow = _fewest_tiles(size, wide, narrow)
        n_traced = size if isinstance(semiring, MaxPlus) else 0  # only the traceback reads `into`
        tiles = DenseTiles(
            np.empty((n_wide, size, wide)), np.empty((n_narrow, size, narrow)), np.empty((n_traced, size))
        )
        sources, targets = np.array([self.sources, self.targets], np.intp)[:: -1 if reverse else 1]
        zero = 0.0 if isinstance(semiring, Scaled) else -math.inf
        fill_tiles(sources, targets, np.array(self._encoded(semiring), float), zero, tiles)
        return tiles

    def _encoded(self, semiring: Semiring) -> Array:
        """(E,): the edges' weights in the semiring."""
        if isinstance(semiring, Scaled) and self.min_transition > FLOOR:
            return self.probabilities
        return semiring.encode(self.log_probabilities)

    def edges(self, semiring: Semiring, reverse: bool) -> SparseEdges:
        """The edges as sparse rows, however many there are."""
        order, offsets, others = self.outgoing if reverse else self.incoming
        return SparseEdges(offsets, others, self._encoded(semiring)[order])


def _complete_graph(size: int) -> Chain:
    """A complete chain without weights, in which all that follows from the graph has been worked out."""
    return (_remembered_graph if size <= _MOST_STATES_REMEMBERED else _remembered_graph.__wrapped__)(size)


@lru_cache(maxsize=32)
def _remembered_graph(size: int) -> Chain:
    states = np.arange(size)
    graph = Chain(
        np.zeros(size), np.zeros(size), states, states.repeat(size), np.tile(states, size), np.zeros(0)
    )
    for shared in (graph.emits, graph.sources, graph.targets):
        shared.setflags(write=False)
    for name in _OF_THE_GRAPH:
        getattr(graph, name)
    return graph


@cache
def _fewest_tiles(size: int, wide: int, narrow: int) -> tuple[int, int]:
    """The numbers of wide and of narrow tiles that cover the states soonest.

    A tile of under eight registers' worth takes as long as a larger one, as each sum waits for its last.
    """
    most = -(-size // wide)
    ways = (
        (n_wide, max(-((n_wide * wide - size) // narrow), 0)) for n_wide in range(most, max(most - 4, -1), -1)
    )
    return min(ways, key=lambda way: way[0] * wide + way[1] * max(narrow, wide * 2 // 3))


def _grouped(edges: SparseEdges, semiring: Semiring) -> GroupedEdges:
    """The same edges, for a lone chunk."""
    firsts = edges.offsets.astype(np.intp)
    counts = np.diff(firsts)
    targets = np.repeat(np.arange(len(counts)), counts)
    offsets = np.append(0, np.maximum.reduceat(counts, np.arange(0, len(counts), ACROSS)).cumsum())
    cells = offsets[targets // ACROSS] + np.arange(len(targets)) - firsts[targets], targets % ACROSS
    sources = np.zeros((offsets[-1], ACROSS), np.uint32)
    weights = np.full(sources.shape, 0.0 if isinstance(semiring, Scaled) else -np.inf)
    sources[cells], weights[cells] = edges.sources, edges.weights
    return GroupedEdges(offsets.astype(np.uintp), sources, weights)


def rows_in_order(table: Array, order: Array) -> Array:
    """`table[order]` for a permutation, with no copy if that changes nothing."""
    if (order[1:] > order[:-1]).all():
        return table
    return table.take(order, axis=0, out=aligned(*table.shape), mode="clip")  # "raise" would copy twice
