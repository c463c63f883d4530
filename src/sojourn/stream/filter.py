"""`Filter`, the one mutable object."""

import zlib
from collections.abc import Iterator, Mapping
from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array
from sojourn.common.checks import require_count
from sojourn.errors import DataError, ModelError, SojournError
from sojourn.inference import sequential
from sojourn.inference.problem import Problem, Rows
from sojourn.kernels.buffers import ROW_MULTIPLE
from sojourn.kernels.fixed_lag import fixed_lag, step_back
from sojourn.model import HMM, require_model
from sojourn.stream.rows import RowReader, Tail

_FORMAT = "sojourn filter 1"
_NUMBERS = frozenset({float, int, np.float64, np.float32, np.int64, np.int32})
_REMEMBERED_CELLS = 1 << 14
_ROWS_BETWEEN_GROWTH = 8


class Update(NamedTuple):
    """What new rows showed. A bare row gives shapes (K,) and a float; a chunk, (n, K) and (n,)."""

    filtered: Any
    """Each state's probability in the row, given the rows up to it."""
    smoothed: Any
    """Each state's probability `lag` rows earlier, given the same rows; NaN while there is no such row."""
    surprise: Any
    """Minus the log-probability, or log-density, of the row given those before."""


class Filter:
    """Follows one sequence as it arrives, in constant memory, with the results of the batch methods.

    `n_rows` counts the rows so far and `log_likelihood` is theirs, without any end probability.
    """

    # A subclass may use `_advance`, `_switch_to`, `log_filter` and these two attributes.
    _takes_shortcuts = True
    """If False, every row goes through `_advance`, and the chain does not grow."""
    _CHANGED_IN_PLACE: tuple[str, ...] = ("_vectors", "_origins")
    """The attributes that are copied before an update, so that an error can put them back."""

    def __init__(self, model: HMM, lag: int = 0) -> None:
        require_model(model, "a Filter")
        self._lag, n_edges = require_count("lag", lag, 0), len(model.chain.possible)
        limits.require(self._lag * n_edges, limits.PARAMETERS, "moves to remember (lag times edges)")
        self.n_rows, self.log_likelihood = 0, 0.0
        self._vectors = np.tile(model.chain.log_start, (3, 1))
        self._origins = np.zeros((self._lag and self._lag + 1, n_edges))
        self._tail: Tail = []
        self._model = model
        self._use(model)

    def _use(self, model: HMM) -> None:
        """Run this model from now on. Its chain may have grown past that of `self.model`."""
        chain, emission = model.chain, model.emission
        self._running, self._arrivals, self._size = model, RowReader(model), model.n_states
        order, offsets, sources = chain.incoming
        self._edges = offsets, sources, chain.emitters
        self._moves = None if chain.varies else sequential.edge_weights(chain.log_probabilities[None, order])
        self._rows_stand_alone = self._takes_shortcuts and not self._arrivals.depth
        self._grows = self._takes_shortcuts and model.transitions.grows
        self._known: dict[Any, Array] = {}  # the densities of discrete values
        self._block = None  # in the shape that the emissions' kernels take without a copy
        if emission.is_plain and emission.n_columns == self._arrivals.width and not emission.inputs():
            self._block = np.ones((ROW_MULTIPLE, self._arrivals.width), order="F")

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of a {self.model.title}, lag {self.lag}, after {self.n_rows:,} rows>"

    @property
    def model(self) -> HMM:
        return self._model

    @property
    def lag(self) -> int:
        return self._lag

    @property
    def probabilities(self) -> Array:
        """(K,): each state's probability in the latest row; before any, the start's."""
        return np.bincount(self._running.chain.emits, np.exp(self._vectors[0]))

    @property
    def log_filter(self) -> Array:
        """(S,): a copy of the chain states' log-probabilities in the latest row; before any, the start's."""
        return np.array(self._vectors[0])

    def recent(self) -> Array:
        """The latest `lag + 1` rows' probabilities, oldest first, given all rows so far."""
        result, later = np.empty((min(self.n_rows, self.lag + 1), self._size)), np.exp(self._vectors[0])
        for back in range(len(result)):
            if back:
                origins, earlier = self._origins[(self.n_rows - back) % (self.lag + 1)], np.empty_like(later)
                step_back(*self._edges[:2], origins, later, earlier)
                later = earlier
            result[-1 - back] = np.bincount(self._running.chain.emits, later)
        return result

    def update(self, x: Any) -> Update:
        """Take in one row, or a chunk in any form that the model takes. After an error, none has been taken.

        A row is a number or symbol, or for several columns a flat list, array, mapping or named tuple.
        """
        if self._rows_stand_alone and (density := self._density_of_row(x)) is not None:
            size = self._size
            if self._grows:
                self._make_room()
            results = np.zeros((1, 2 * size + 1))
            if self._follow(self._moves, density, results)[0]:
                return Update(results[0, :size], results[0, size:-1], results.item(-1))
        before = vars(self) | {name: copy(vars(self)[name]) for name in self._CHANGED_IN_PLACE}
        try:
            return self._update(x)
        except BaseException as error:
            vars(self).update(before)
            if isinstance(error, DataError) and error.row is not None:
                error.place = f"row {self.n_rows + error.row} of the stream"
            raise

    def _density_of_row(self, x: Any) -> Array | None:
        """(1, K) with very few calls, if `x` is a value seen before or a row of plain numbers."""
        kind, block = type(x), self._block
        if kind in _NUMBERS or kind is str or kind is np.str_:
            if self._model.emission.is_discrete:
                return self._known.get(x)
            if block is None or block.shape[1] != 1 or kind not in _NUMBERS:
                return None
        elif block is None or block.shape[1] == 1:
            return None
        elif kind is np.ndarray:
            if x.shape != block.shape[1:] or x.dtype.kind not in "iuf":
                return None
        elif not (kind in (list, tuple) and len(x) == block.shape[1] and _NUMBERS.issuperset(map(type, x))):
            return None
        block[0] = x
        density = np.array(self._model.emission.log_density(block)[:1], float, order="C")
        return density if density.shape == (1, self._size) else None

    def _update(self, x: Any) -> Update:
        data, is_row = self._arrivals.read(x)
        rows, self._tail = self._arrivals.prepare(data, self._tail)
        size = self._size
        limits.require(len(rows) * (2 * size + 1), limits.RESULT_CELLS, "results (rows times states)")
        results = np.zeros((len(rows), 2 * size + 1))
        self._advance(rows, results)
        if not is_row:
            filtered, smoothed = (
                data.tabulate(own, self.model.states) for own in np.hsplit(results[:, :-1], 2)
            )
            surprise = data.tabulate(results[:, -1], ["surprise"])
            return Update(filtered, smoothed, surprise if data.index is None else surprise["surprise"])
        is_value = self.model.emission.is_discrete and (type(x) in _NUMBERS or isinstance(x, str))
        if is_value and x == x and self._rows_stand_alone and len(self._known) * size < _REMEMBERED_CELLS:
            self._known[x] = self.model.problem(rows).log_densities(slice(1))
        return Update(results[0, :size], results[0, size:-1], results.item(-1))

    def _advance(self, rows: Rows, results: Array) -> None:
        problem = self._running.problem(rows)
        for part in self._parts(problem):
            weights = self._moves
            if weights is None:
                weights = sequential.edge_weights(
                    problem.log_transitions_into(part)[:, problem.chain.incoming.order]
                )
            density = problem.log_densities(part)
            done, gain = self._follow(weights, density, results[part])
            if done < len(density):
                sequential.fail(problem, part.start + done, gain)

    def _parts(self, problem: Problem) -> Iterator[slice]:
        """The rows in runs, before each of which a chain that grows is made large enough."""
        if not self._grows:
            yield from sequential.blocks(problem)
            return
        begin = 0
        while begin < len(problem.rows):
            self._make_room()
            stop = min(begin + _ROWS_BETWEEN_GROWTH - self.n_rows % _ROWS_BETWEEN_GROWTH, len(problem.rows))
            yield slice(begin, stop)
            begin = stop

    def _make_room(self) -> None:
        """Every few rows, grow the chain until no stay can reach its edge before the next look."""
        while self.n_rows % _ROWS_BETWEEN_GROWTH == 0 and self._grow(np.exp(self._vectors[0])):
            pass

    def _grow(self, mass: Array) -> bool:
        """Move the filter to a larger chain, if this mass on its states calls for one."""
        transitions = self._running.transitions.grown(mass, _ROWS_BETWEEN_GROWTH)
        if transitions is self._running.transitions:
            return False
        old, grown = self._running.chain, self._running.replace(transitions=transitions)
        new = grown.chain
        ranks = np.arange(old.size) - old.emits.searchsorted(old.emits)
        states = new.emits.searchsorted(old.emits) + ranks
        vectors = np.full((3, new.size), -np.inf)
        vectors[0, states] = self._vectors[0]
        # Each state has as many edges as before, in the same order.
        edges = new.sources.searchsorted(states[old.sources]) + np.arange(len(old.sources))
        edges -= old.sources.searchsorted(old.sources)
        self._vectors = vectors if self.n_rows else np.tile(new.log_start, (3, 1))
        self._move_to(grown, edges)
        return True

    def _switch_to(self, model: HMM) -> None:
        """Go on with new parameters, on a chain with the same states and edges."""
        self._model = model
        self._move_to(model, np.arange(len(model.chain.sources)))

    def _move_to(self, model: HMM, edges: Array) -> None:
        """Use a model in whose chain the present edges have the numbers `edges`."""
        origins = np.zeros((len(self._origins), len(model.chain.sources)))
        origins[:, edges[self._running.chain.incoming.order]] = self._origins
        self._origins = np.ascontiguousarray(origins[:, model.chain.incoming.order])
        self._use(model)

    def _follow(self, moves: Any, density: Array, results: Array) -> tuple[int, float]:
        done, total = fixed_lag(
            *self._edges,
            moves,
            density,
            self.n_rows,
            self.log_likelihood,
            self._vectors,
            self._origins,
            results,
        )
        if done == len(density):
            self.n_rows, self.log_likelihood = self.n_rows + done, total
        return done, total

    def snapshot(self) -> dict[str, Any]:
        """All that `resume` needs besides the model, as plain JSON values."""
        return {
            "format": _FORMAT,
            "model": _fingerprint(self.model),
            "lag": self.lag,
            "n_rows": self.n_rows,
            "log_likelihood": self.log_likelihood,
            "log_probabilities": [None if value == -np.inf else value for value in self._vectors[0].tolist()],
            "origins": self._origins.ravel().tolist(),
            "tail": [list(cells) for cells in self._tail],
        } | ({"chain_states": np.bincount(self._running.chain.emits).tolist()} if self._grows else {})

    @classmethod
    def resume(cls, model: HMM, snapshot: Mapping[str, Any], **options: Any) -> Self:
        """Carry on from a snapshot that was taken with the same model."""
        if not isinstance(snapshot, Mapping) or snapshot.get("format") != _FORMAT:
            raise SojournError(f'this is not the snapshot of a filter: it lacks "format": "{_FORMAT}"')
        live = cls(model, snapshot.get("lag", 0), **options)
        if snapshot.get("model") != _fingerprint(model):
            raise ModelError("the snapshot was taken with another model")
        try:
            live._restore(snapshot)
        except (KeyError, TypeError, ValueError) as error:
            raise SojournError(f"the snapshot is damaged: {error}") from None
        return live

    def _restore(self, snapshot: Mapping[str, Any]) -> None:
        self.n_rows = require_count("n_rows", snapshot["n_rows"], 0)
        self.log_likelihood = float(snapshot["log_likelihood"])
        while "chain_states" in snapshot:
            emits = self._running.chain.emits
            if not self._grow((np.bincount(emits) < snapshot["chain_states"])[emits].astype(float)):
                break
        logs = [-np.inf if value is None else value for value in snapshot["log_probabilities"]]
        self._vectors[0] = np.array(logs, float).reshape(self._vectors.shape[1])
        self._origins = np.array(snapshot["origins"], float).reshape(self._origins.shape)
        self._tail = [list(cells) for cells in snapshot["tail"]]
        is_whole = abs(np.logaddexp.reduce(self._vectors[0])) < 1e-6
        if not (is_whole and (np.abs(self._origins - 0.5) <= 0.5).all()):
            raise ValueError("its probabilities are not valid")
        depth = min(self._arrivals.depth, self.n_rows)
        if list(map(len, self._tail)) != ([depth] * self._arrivals.width if depth else []):
            raise ValueError(f"it must hold the latest {depth} rows")


def _fingerprint(model: HMM) -> str:
    """Of the parameters, in single precision: saving and loading a model may change their last digit."""
    with np.errstate(over="ignore"):
        values = [(item.value + 0.0).astype("<f4").tobytes() for item in model.walk()]
    return f"{zlib.crc32(b''.join(values)):08x}"
