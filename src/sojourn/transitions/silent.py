"""Sparse transitions in which some states emit nothing.

The chain that inference runs on has only the emitting states. Each of its edges sums every path between two
of them through silent states, so the engine needs no recursion of its own for these. An E-step's counts are
shared out among those paths again, which gives exact EM and an exact gradient.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from sojourn.common.arrays import Array, ArrayLike, divide, log
from sojourn.common.checks import require_count
from sojourn.data.column import Symbol, read_symbols
from sojourn.errors import ModelError
from sojourn.kernels.chain import Chain
from sojourn.parameters.estimation import FitSettings
from sojourn.parameters.parameter import Parameter, derived
from sojourn.parameters.registry import built_in
from sojourn.transitions.base import Transitions
from sojourn.transitions.routes import Routes
from sojourn.transitions.sparse import EdgeProbabilities, Sparse, read_edges, read_states
from sojourn.transitions.start import Start

if TYPE_CHECKING:
    from scipy.sparse import sparray

    from sojourn.engine.base import Expectations
    from sojourn.model import HMM


@built_in
class Silent(Transitions):
    """A sparse graph of N states, of which some are silent: a path passes through them between two rows.

    The others, in order, are the model's K states, so they keep their numbers if the silent ones come last.
    Results speak of those K, and `full_path` adds the silent states. No cycle may be all silent.

    Args:
        matrix: (N, N) probabilities, or a pattern, as for `Sparse`. Or else give `sources` and `targets`.
        silent: The numbers of the silent states.
        begin: A silent state in which every sequence begins. It takes the place of the model's `start`.
        final: A silent state, which no edge leaves, in which every sequence ends. It gives the model's `end`.
        names: A name for each state in `silent`. By default, its number.
        sources: (E,): the state that each edge leads from.
        targets: (E,): the state that it leads to.
        moves: (E,): its probability. Without them, a fit finds them.

    Examples:
        >>> hub = sj.Silent([[0.8, 0, 0.2], [0, 0.6, 0.4], [0.5, 0.5, 0]], silent=[2])
        >>> hub.matrix.toarray().round(2)
        array([[0.9, 0.1],
               [0.2, 0.8]])
    """

    takes_priors = ("moves",)
    sources: Array
    targets: Array
    moves: Array
    silent: Array
    begin: int | None
    final: int | None
    names: tuple[Symbol, ...] | None
    _routes_through: Routes
    _takes_best = False

    def __init__(
        self,
        matrix: "sparray | ArrayLike | None" = None,
        *,
        silent: ArrayLike,
        begin: int | None = None,
        final: int | None = None,
        names: Iterable[Symbol] | None = None,
        sources: ArrayLike | None = None,
        targets: ArrayLike | None = None,
        moves: ArrayLike | None = None,
    ) -> None:
        size, sources, targets, moves = read_edges("Silent", matrix, sources, targets, moves)
        size = max(size, int(sources.max()) + 1, int(targets.max()) + 1)
        self._assign(sources=sources)  # `declared` needs them
        super().__init__(
            sources=sources,
            targets=targets,
            moves=None,
            silent=read_states("silent", silent),
            begin=None if begin is None else require_count("begin", begin, 0, size - 1),
            final=None if final is None else require_count("final", final, 0, size - 1),
            names=None if names is None else read_symbols("names", names),
        )
        self._check_silent(size)
        self._assign(moves=self._graph(size, moves).moves)
        self._find_routes()

    def _check_silent(self, size: int) -> None:
        silent = self.silent.tolist()
        if max(silent) >= size or len(set(silent)) < len(silent) or len(silent) == size:
            raise ModelError(f"silent must list some, but not all, of the states 0 to {size - 1}, each once")
        if self.names is not None and len(self.names) != len(silent):
            raise ModelError(f"there are {len(silent)} silent states but {len(self.names)} names")
        for role, state in (("begin", self.begin), ("final", self.final)):
            if state is not None and state not in silent:
                raise ModelError(f"{role} is state {state}, which must then be among the silent ones")
        if self.final is not None and (self.final in self.sources or self.final == self.begin):
            raise ModelError(
                f"final is state {self.final}, so no edge may leave it, nor a sequence begin there"
            )
        if len(
            stuck := np.setdiff1d(np.arange(size), [*self.sources, -1 if self.final is None else self.final])
        ):
            raise ModelError(
                f"no edge leaves state {stuck[0]}: give it one, or make it the silent final state"
            )

    def _graph(self, size: int, moves: ArrayLike | None) -> Sparse:
        """All N states as if they emitted. It checks the edges, and estimates them from counts."""
        end = None if self.final is None else np.arange(size) == self.final
        return Sparse(sources=self.sources, targets=self.targets, moves=moves, end=end)

    def _find_routes(self) -> None:
        is_passed = np.zeros(self._size, bool)
        is_passed[self.silent[self.silent != self.final]] = True
        names = dict(zip(self.silent.tolist(), self.silent_names, strict=True))
        routes = Routes(self.sources, self.targets, is_passed, lambda state: str(names[state]))
        self._assign(_routes_through=routes)

    def declared(self) -> dict[str, Parameter]:
        return {"moves": Parameter(EdgeProbabilities(self.sources), "edge")}

    def aliases(self, name: str) -> tuple[str, ...]:
        return (name, "matrix")

    @property
    def _size(self) -> int:
        return int(max(self.sources.max(), self.targets.max())) + 1

    @property
    def n_states(self) -> int:
        return self._size - len(self.silent)

    @property
    def silent_names(self) -> tuple[Symbol, ...]:
        return self.names or tuple(self.silent.tolist())

    @derived
    def emitting(self) -> Array:
        """(K,): each of the model's states, as a number among the N."""
        return np.setdiff1d(np.arange(self._size), self.silent)

    @derived
    def _lowered(self) -> tuple[Array, Array, Array, Array, Array]:
        """Each route's ends among the K states, or -1; and the routes that are moves, starts and ends."""
        routes, numbers = self._routes_through, np.full(self._size + 1, -1)
        numbers[self.emitting] = np.arange(self.n_states)
        origins, exits = numbers[routes.origins], numbers[routes.exits]
        kinds = (origins >= 0) & (exits >= 0), (routes.origins == self.begin) & (exits >= 0)
        moving, starting = map(np.flatnonzero, kinds)
        return origins, exits, moving, starting, np.flatnonzero((origins >= 0) & (exits < 0))

    @derived
    def _log_weights(self) -> tuple[Array, Array, Array]:
        """Those of the chain's edges, and for each of the K states those of beginning and of ending there."""
        origins, exits, moving, starting, ending = self._lowered
        sums = self._routes_through.sums(log(self.moves), self._takes_best)
        log_start, log_end = np.full((2, self.n_states), -np.inf)
        log_start[exits[starting]], log_end[origins[ending]] = sums[starting], sums[ending]
        return sums[moving], log_start, np.zeros(self.n_states) if self.final is None else log_end

    def chain(self, start: Array) -> Chain:
        origins, exits, moving, *_ = self._lowered
        log_moves, log_start, log_end = self._log_weights
        log_start = log(start) if self.begin is None else log_start
        return Chain(log_start, log_end, np.arange(self.n_states), origins[moving], exits[moving], log_moves)

    @property
    def end(self) -> Array | None:  # type: ignore[override]
        """(K,): the probability of reaching `final` from each state with no further row."""
        return None if self.final is None or self.moves is None else np.exp(self._log_weights[2])

    @property
    def matrix(self) -> Any:
        """(K, K) as a SciPy CSR array: the probability of each next state that emits."""
        from scipy.sparse import csr_array

        if self.moves is None:
            return None
        chain = self.chain(np.ones(self.n_states))
        return csr_array((chain.probabilities, (chain.sources, chain.targets)), shape=(chain.size,) * 2)

    def expected_durations(self) -> Array:
        return divide(1.0, 1 - self.matrix.diagonal(), np.inf)

    def edge_counts(self, statistics: Array, start_counts: Array | None, end_counts: Array) -> Array:
        """(E,): the expected uses of the graph's edges, from the chain's counts of moves, starts and ends."""
        origins, exits, moving, starting, ending = self._lowered
        counts = np.zeros(len(origins))
        counts[moving], counts[ending] = statistics, end_counts[origins[ending]]
        if start_counts is not None:
            counts[starting] = start_counts[exits[starting]]
        return self._routes_through.edge_counts(log(self.moves), counts)

    def update(
        self, statistics: Array, end_counts: Array, settings: FitSettings, start_counts: Array | None = None
    ) -> Self:
        counts = self.edge_counts(statistics, start_counts, end_counts)
        graph = self._graph(self._size, self.moves)
        held = FitSettings(settings.fixed | {"end"}, settings.priors)
        return self.replace(moves=graph.update(counts, np.zeros(self._size), held).moves)

    def gradient(self, statistics: Array, start_counts: Array, end_counts: Array) -> dict[str, Array]:
        return {"moves": divide(self.edge_counts(statistics, start_counts, end_counts), self.moves)}

    def prior_gradient(self, settings: FitSettings) -> dict[str, Array]:
        return {"moves": divide(settings.pseudo_counts(self, "moves"), self.moves)}

    def guess(
        self, covariates: Array | None, n_states: int, rng: np.random.Generator, settings: FitSettings
    ) -> Self:
        return self.replace(
            moves=self._graph(self._size, self.moves).guess(None, self._size, rng, settings).moves
        )

    def reorder(self, order: Array) -> Self:
        renamed = np.arange(self._size)
        renamed[self.emitting[order]] = self.emitting
        reordered = self.replace(sources=renamed[self.sources], targets=renamed[self.targets])
        reordered._find_routes()
        return reordered

    @property
    def tells_states_apart(self) -> bool:
        return True

    def min_sequence_length(self, name: str) -> int:
        return 2 if self.begin is None and self.final is None else 1

    def own_start(self) -> Start | None:
        return None if self.begin is None else BeginStart()

    def for_start(self, stationary: bool) -> Self:
        if stationary and self.begin is not None:
            raise ModelError("sequences begin in the silent state `begin`, so the start cannot be stationary")
        return self

    def on_best_paths(self) -> Self:
        """A copy whose chain weighs each move by its likeliest silent path alone."""
        return self.replace(_takes_best=True)

    def passages(self, pairs: Array) -> list[list[int]]:
        """The silent states on the likeliest way between each of (n, 2) pairs, all numbered among the N."""
        return list(self._routes_through.best_passages(log(self.moves), pairs))


class BeginStart(Start):
    """The first rows' states follow from the moves out of a silent state, and are evidence on those moves.

    They sum to less than 1 if a path can reach the final state without a row.
    """

    kind = "begin"

    def probabilities(self, model: "HMM") -> Array:
        uniform = model.transitions.initial_start(model.n_states)
        return uniform if model.transitions.unset() else model.transitions.chain(uniform).start

    def m_step(
        self, model: "HMM", expected: "Expectations", settings: FitSettings
    ) -> tuple[Self, Transitions]:
        assert isinstance(model.transitions, Silent)
        own = settings.child("transitions")
        return self, model.transitions.update(
            expected.transitions, expected.end_counts, own, expected.start_counts
        )
