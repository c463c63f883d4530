"""Transitions held as a list of edges."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array, ArrayLike, divide, log
from sojourn.common.formatting import STATES_SHOWN
from sojourn.errors import ModelError
from sojourn.kernels.chain import Chain
from sojourn.parameters.constraints import Real, refuse
from sojourn.parameters.estimation import NO_DATA, FitSettings
from sojourn.parameters.parameter import Parameter, as_floats
from sojourn.parameters.registry import built_in
from sojourn.transitions.base import Transitions, keep_possible
from sojourn.transitions.dense import intended_sums
from sojourn.transitions.ends import EndArgument

if TYPE_CHECKING:
    from scipy.sparse import csr_array, sparray

_ROUNDING = 1e-3  # how far a row's sum may be from what it should be
_LEAST_LOG = -700.0


@dataclass(frozen=True, eq=False)
class EdgeProbabilities(Real):
    """Probabilities of edges, which sum to 1 over each source. Zeros are structural."""

    sources: Array
    has_units = False

    def _peaks(self, values: Array) -> Array:
        """(E,): for each edge, the largest value among the edges from its source."""
        peaks = np.full(self.sources.max() + 1, -np.inf)
        np.maximum.at(peaks, self.sources, values)
        return np.asarray(peaks[self.sources])

    def _free(self, like: Array) -> tuple[Array, Array]:
        """Which edges are free, and each edge's reference: the likeliest from its source."""
        edges = np.arange(len(like))
        reference = self._peaks(np.where(like == self._peaks(like), edges, -1.0)).astype(int)
        return (like > 0) & (reference != edges), reference

    def count(self, value: Array) -> int:
        return int(self._free(value)[0].sum())

    def pack(self, value: Array, like: Array) -> Array:
        free, reference = self._free(like)
        logs = np.maximum(log(value), _LEAST_LOG)
        return np.asarray((logs - logs[reference])[free])

    def unpack(self, vector: Array, like: Array) -> Array:
        logs = np.zeros(len(like))
        logs[self._free(like)[0]] = vector
        odds = np.exp(np.maximum(logs - self._peaks(logs), _LEAST_LOG)) * (like > 0)
        return divide(odds, np.bincount(self.sources, odds)[self.sources])

    def pull_back(self, gradient: Array, value: Array, like: Array) -> Array:
        by_log = gradient * value
        totals = np.bincount(self.sources, by_log)[self.sources]
        return np.asarray((by_log - value * totals)[self._free(like)[0]])


@built_in
class Sparse(Transitions):
    """Only some moves are possible. Time, memory and saved size go with their number, E.

    Give either `matrix`, or `sources` and `targets`.

    Args:
        matrix: (K, K) probabilities, most often a SciPy sparse array. Booleans give only the pattern.
        end: As for `Dense`.
        sources: (E,): the state that each edge leads from.
        targets: (E,): the state that it leads to.
        moves: (E,): its probability if the sequence goes on. Without them, a fit finds them.

    Examples:
        >>> ring = sj.Sparse(sources=[0, 0, 1, 2], targets=[0, 1, 2, 0], moves=[0.75, 0.25, 1, 1])
        >>> ring.expected_durations()
        array([4., 1., 1.])
    """

    takes_priors = ("moves", "end")
    sources: Array
    targets: Array
    moves: Array

    def __init__(
        self,
        matrix: "sparray | ArrayLike | None" = None,
        end: EndArgument = None,
        *,
        sources: ArrayLike | None = None,
        targets: ArrayLike | None = None,
        moves: ArrayLike | None = None,
    ) -> None:
        size, sources, targets, moves = read_edges("Sparse", matrix, sources, targets, moves)
        self._assign(sources=sources)  # `declared` needs them
        super().__init__(sources=sources, targets=targets, moves=None, end=end)
        self._check_edges(size)
        if moves is not None:
            self._assign(moves=self._read_moves(moves))

    def _check_edges(self, size: int) -> None:
        if len(self.sources) != len(self.targets):
            raise ModelError(f"there are {len(self.sources)} sources but {len(self.targets)} targets")
        size = max(size, self.sources.max() + 1, self.targets.max() + 1)
        if self.end is not None and len(self.end) < size:
            raise ModelError(f"end has {len(self.end)} entries, but there are {size} states")
        size = max(size, self.n_states)
        cells, counts = np.unique(self.sources * size + self.targets, return_counts=True)
        if counts.max() > 1:
            source, target = divmod(cells[counts.argmax()], size)
            raise ModelError(f"the edge from state {source} to state {target} is listed twice")
        stuck = np.bincount(self.sources, minlength=size) == 0
        if self.end is not None:
            stuck &= self.end < 1
        if stuck.any():
            raise ModelError(
                f"no edge leaves state {stuck.argmax()}: give it one, or an end probability of 1"
            )

    def _read_moves(self, given: ArrayLike) -> Array:
        moves = Parameter(Real(), "edge").read(
            self._display_name("moves"), given, {"edge": len(self.sources)}
        )
        if (moves < 0).any():
            edge = moves.argmin()
            place = f"{self._display_name('matrix')}[{self.sources[edge]}, {self.targets[edge]}]"
            raise ModelError(f"{place} is {moves[edge]:.10g}, but a probability cannot be negative")
        sums = self._by_source(moves)
        wanted = intended_sums(sums, self.end)
        if (bad := (np.abs(sums - wanted) > _ROUNDING) | ((sums == 0) & (wanted > 0))).any():
            row = bad.argmax()
            raise ModelError(
                f"{self._display_name('matrix')}[{row}] sums to {sums[row]:.10g}, not {wanted[row]:.10g}"
            )
        return divide(moves, np.where(np.abs(sums - 1) < 1e-12, 1.0, sums)[self.sources])

    def _by_source(self, values: Array) -> Array:
        return np.bincount(self.sources, values, self.n_states)

    def declared(self) -> dict[str, Parameter]:
        return {"moves": Parameter(EdgeProbabilities(self.sources), "edge"), **super().declared()}

    def aliases(self, name: str) -> tuple[str, ...]:
        return (name, "matrix") if name == "moves" else (name,)

    @property
    def n_states(self) -> int:
        return int(max(self.sources.max(), self.targets.max())) + 1 if self.end is None else len(self.end)

    @property
    def matrix(self) -> "csr_array | None":
        """A SciPy CSR array. With end probabilities, row i sums to `1 - end[i]`."""
        from scipy.sparse import csr_array

        if self.moves is None:
            return None
        return csr_array((self._probabilities(), (self.sources, self.targets)), shape=(self.n_states,) * 2)

    def _probabilities(self) -> Array:
        return self.moves if self.end is None else self.moves * (1 - self.end)[self.sources]

    def chain(self, start: Array) -> Chain:
        end = np.ones(len(start)) if self.end is None else self.end
        states = np.arange(len(start))
        return Chain(log(start), log(end), states, self.sources, self.targets, log(self._probabilities()))

    def update(self, statistics: Array, end_counts: Array, settings: FitSettings) -> Self:
        moves = self.moves
        if "moves" not in settings.fixed:
            counts = statistics + settings.pseudo_counts(self, "moves")
            totals = self._by_source(counts)
            moves = divide(counts, np.where(totals > NO_DATA, totals, 0.0)[self.sources], moves)
            moves = keep_possible(moves, self.moves)
        return self.replace(
            moves=moves, end=self.estimate_end(settings, self._by_source(statistics), end_counts)
        )

    def gradient(self, statistics: Array, start_counts: Array, end_counts: Array) -> dict[str, Array]:
        of_end = self.end_gradient(self._by_source(statistics), end_counts)
        return {"moves": divide(statistics, self.moves)} | of_end

    def guess(
        self, covariates: Array | None, n_states: int, rng: np.random.Generator, settings: FitSettings
    ) -> Self:
        moves = self.moves
        if moves is None:
            stickiness = rng.choice([1, 3, 10, 30])
            odds = rng.gamma(4, size=len(self.sources)) * np.where(
                self.sources == self.targets, stickiness, 1
            )
            moves = odds / self._by_source(odds)[self.sources]
        return self.replace(moves=moves, end=self.guess_end(n_states))

    def reorder(self, order: Array) -> Self:
        renamed = np.argsort(order)
        return super().reorder(order).replace(sources=renamed[self.sources], targets=renamed[self.targets])

    @property
    def tells_states_apart(self) -> bool:
        return True

    def _stays(self) -> Array:
        return self._by_source(self._probabilities() * (self.sources == self.targets))

    def expected_durations(self) -> Array:
        return divide(1.0, 1 - self._stays(), np.inf)

    def describe(self, states: list[str]) -> dict[str, Array]:
        stay = {"stay": self._stays()} if len(states) > STATES_SHOWN else {}
        return stay | super().describe(states)


def read_edges(
    kind: str, matrix: Any, sources: Any, targets: Any, moves: Any
) -> tuple[int, Array, Array, ArrayLike | None]:
    """The matrix's size or else 0, and the edges, from either way of giving them."""
    size = 0
    if matrix is not None and sources is None and targets is None and moves is None:
        size, sources, targets, moves = _edges_of(matrix)
    elif matrix is not None or sources is None or targets is None:
        raise ModelError(f"{kind} needs either a matrix, or sources and targets")
    return size, read_states("sources", sources), read_states("targets", targets), moves


def _edges_of(matrix: Any) -> tuple[int, Array, Array, Array | None]:
    from scipy.sparse import coo_array

    if not hasattr(matrix, "tocoo") and getattr(matrix, "dtype", None) != bool:  # noqa: E721
        matrix = as_floats("transitions.matrix", matrix)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ModelError(f"transitions.matrix has shape {matrix.shape}, but must be states by states")
    limits.require(matrix.shape[0], limits.CHAIN_STATES, "states")
    edges = coo_array(matrix, copy=True)
    edges.sum_duplicates()
    edges.eliminate_zeros()
    return edges.shape[0], edges.row, edges.col, None if edges.dtype == bool else edges.data


def read_states(name: str, given: ArrayLike) -> Array:
    numbers = Parameter(Real(), "edge").read(name, given, {})
    bad = (numbers < 0) | (numbers >= limits.CHAIN_STATES) | (numbers % 1 != 0)
    refuse(name, numbers, bad, f"but must be a state's number, from 0 to {limits.CHAIN_STATES - 1:,}")
    states = numbers.astype(np.intp)
    states.flags.writeable = False
    return states
