"""Inference on bare arrays of log-potentials, with no model.

A path s through the T rows of a sequence has the log-weight

    log_start[s[0]] + sum_t log_transitions[s[t - 1], s[t]] + sum_t log_densities[t, s[t]]

Nothing need be normalised, so this serves a conditional random field as well as an HMM, and -inf forbids.
A log-likelihood is the log of the sum of all paths' weights. Its gradients by the three arrays are the start
counts, the transition counts and the posteriors.

Several sequences are stacked, with their `lengths`. Results are exact in float64, over any range.

The 'cuda' engine also takes PyTorch tensors. If the log-densities are one, the results are tensors on its
device, and only the start and a (K, K) matrix visit the host. `sojourn.torch` rests on that.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self, get_args

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array, ArrayLike, FloatArray, IntArray
from sojourn.common.tensors import as_float64, beside, is_tensor, library, on_host, sums_of_runs
from sojourn.data.sequences import read_lengths
from sojourn.emissions.precomputed import Precomputed
from sojourn.engine.base import Counting, Engine
from sojourn.engine.choice import choose_engine
from sojourn.errors import DataError, SojournError
from sojourn.inference.beam import beam_viterbi
from sojourn.inference.problem import Problem, Rows
from sojourn.kernels.chain import Chain
from sojourn.model import HMM
from sojourn.transitions.base import Transitions
from sojourn.transitions.start import Start

__all__ = ["Graph", "Posterior", "forward_backward", "log_likelihoods", "viterbi"]


class PotentialError(DataError):
    """A log-potential of NaN or +inf, at `index` in the argument `name`."""

    def __init__(self, name: str, index: tuple[int, ...], value: float) -> None:
        place = f"{name}[{', '.join(map(str, index))}]"
        super().__init__(f"{place} is {value}, but a log-potential must be finite or -inf")
        self.name, self.index, self.value = self.args = name, index, value


class Posterior(NamedTuple):
    """What `forward_backward` finds for N sequences with T rows in all, and K states."""

    log_likelihoods: FloatArray
    """(N,): the log of the sum of the weights of each sequence's paths."""
    posteriors: FloatArray
    """(T, K): each state's probability in each row, given the whole sequence."""
    start_counts: FloatArray
    """(K,): the expected number of sequences that begin in each state; (N, K) unless counts are in total."""
    transition_counts: FloatArray
    """(K, K): the expected number of moves from state i to j; (N, K, K) by sequence, or (T, K, K) by row."""


def forward_backward(
    log_start: ArrayLike,
    log_transitions: ArrayLike,
    log_densities: ArrayLike,
    lengths: ArrayLike | None = None,
    *,
    counts: Counting = "total",
    engine: Engine | str | None = None,
) -> Posterior:
    """The likelihood of each sequence, the states' probabilities, and the expected counts.

    Args:
        log_start: (K,).
        log_transitions: (K, K), from row to column; or (T, K, K) for the move into each row, of which a
            sequence's first row is not read.
        log_densities: (T, K).
        lengths: The rows in each sequence. By default all rows are one sequence.
        counts: "total", "by_sequence", or for (T, K, K) transitions "by_row".
        engine: By default, every core; or "cuda".

    Raises:
        DataError: For NaN, +inf or a wrong shape, naming the place.
        ImpossibleSequenceError: If a sequence has no path, naming the row at which none is left.

    Examples:
        >>> from sojourn import functional
        >>> start, moves = np.log([0.5, 0.5]), np.log([[0.7, 0.3], [0.3, 0.7]])
        >>> umbrellas = np.log([[0.9, 0.2], [0.9, 0.2], [0.1, 0.8]])
        >>> functional.forward_backward(start, moves, umbrellas).posteriors[:, 0].round(3)
        array([0.862, 0.799, 0.191])
    """
    graph = Graph(log_start, log_transitions)
    return graph.forward_backward(log_densities, lengths, counts=counts, engine=engine)


def viterbi(
    log_start: ArrayLike,
    log_transitions: ArrayLike,
    log_densities: ArrayLike,
    lengths: ArrayLike | None = None,
    *,
    engine: Engine | str | None = None,
) -> tuple[IntArray, FloatArray]:
    """The heaviest path through each sequence. Where paths tie, the lowest state wins.

    The arguments and errors are those of `forward_backward`.

    Returns:
        The states (T,), and the log-weight of each sequence's path (N,).

    Examples:
        >>> from sojourn import functional
        >>> scores = [[2.0, 0.0], [0.0, 1.0], [2.0, 0.0], [0.0, 5.0]]
        >>> functional.viterbi([0, 0], [[0, -3], [-3, 0]], scores, lengths=[3, 1])
        (array([0, 0, 0, 1], dtype=int32), array([4., 5.]))
    """
    graph = Graph(log_start, log_transitions)
    states = graph.viterbi(log_densities, lengths, engine=engine)
    # The weights of one path are a plain sum, which is exact for each sequence however many there are.
    start, moves, densities = (
        beside(_as_array("the potentials", given), states)
        for given in (log_start, log_transitions, log_densities)
    )
    arrays, sizes = library(states), read_lengths(lengths, len(states))
    rows, begins = arrays.arange(len(states), device=states.device), beside(sizes.cumsum() - sizes, states)
    weights = as_float64(moves[(rows, arrays.roll(states, 1), states)[-moves.ndim :]])
    weights[begins] = as_float64(start[states[begins]])
    return states, sums_of_runs(weights + densities[rows, states], sizes)


def log_likelihoods(
    log_start: ArrayLike,
    log_transitions: ArrayLike,
    log_densities: ArrayLike,
    lengths: ArrayLike | None = None,
    *,
    engine: Engine | str | None = None,
) -> FloatArray:
    """(N,): the log-likelihood of each sequence, from a forward pass alone; -inf for one with no path.

    The arguments are those of `forward_backward`.

    Examples:
        >>> from sojourn import functional
        >>> np.exp(functional.log_likelihoods([0, 0], np.zeros((2, 2)), np.zeros((4, 2)), [1, 3])).round()
        array([2., 8.])
    """
    return Graph(log_start, log_transitions).log_likelihoods(log_densities, lengths, engine=engine)


class Graph:
    """Start and transition potentials, checked and laid out once for many calls.

    Its methods are the functions of this module, with one more argument. Given `rows` (T,), row t has the
    log-densities `log_densities[rows[t]]`, so that a few distinct rows, such as those of symbols or words,
    are never written out T times.

    Args:
        log_start: (K,).
        log_transitions: (K, K), or (T, K, K) for the move into each row.

    Examples:
        >>> from sojourn import functional
        >>> by_symbol = np.log([[0.9, 0.1], [0.1, 0.9]])
        >>> functional.Graph([0, 0], [[0, -1], [-1, 0]]).viterbi(by_symbol, rows=[0, 0, 1, 1])
        array([0, 0, 1, 1], dtype=int32)
    """

    # The kernels take no weight above 1. The largest is taken off, and added to the log-likelihoods again.
    _start_shift = _move_shift = 0.0
    _by_row: Array | None = None
    _model: HMM | None = None

    def __init__(self, log_start: ArrayLike, log_transitions: ArrayLike) -> None:
        start = on_host(_as_array("log_start", log_start))
        moves = _as_array("log_transitions", log_transitions)
        if start.ndim != 1 or not start.size:
            raise DataError(f"log_start has shape {start.shape}, but must be (K,)")
        size = len(start)
        if moves.ndim not in (2, 3) or moves.shape[-2:] != (size, size):
            wanted = f"({size}, {size}) or (T, {size}, {size})"
            raise DataError(f"log_transitions has shape {tuple(moves.shape)}, but log_start needs {wanted}")
        limits.require(size, limits.DENSE_STATES, "states for a dense matrix")
        self._start_shift = _largest("log_start", start)
        start = start.astype(float) - self._start_shift
        if moves.ndim == 2:
            moves = on_host(moves)
            self._move_shift = _largest("log_transitions", moves)
            self._chain = Chain.complete(start, moves.astype(float) - self._move_shift)
        else:
            self._by_row, self._chain = moves, Chain.complete(start, _less_largest)

    @classmethod
    def of(cls, transitions: Transitions, start: ArrayLike | Start) -> Self:
        """The graph of any transitions without covariates, such as `SecondOrder`. `start` is as for `HMM`."""
        if transitions.covariate_names():
            raise SojournError("covariates drive these transitions, so give their (T, K, K) logs instead")
        graph = cls.__new__(cls)
        graph._model = HMM(transitions, Precomputed(), start)  # type: ignore[arg-type]
        graph._chain = graph._model.chain
        return graph

    def forward_backward(
        self,
        log_densities: ArrayLike,
        lengths: ArrayLike | None = None,
        *,
        rows: ArrayLike | None = None,
        counts: Counting = "total",
        engine: Engine | str | None = None,
    ) -> Posterior:
        """As the function `forward_backward`."""
        allowed = get_args(Counting) if self._chain.varies else get_args(Counting)[:2]
        if counts not in allowed:
            raise SojournError(f"counts is {counts!r}, but for these transitions must be one of {allowed}")
        problem = self._problem(log_densities, lengths, rows, engine)
        chain, size = problem.chain, problem.chain.n_emitters
        n_matrices = {"total": 1, "by_sequence": len(problem.rows.stops), "by_row": len(problem.rows)}[counts]
        limits.require(n_matrices * max(size**2, len(chain.sources)), limits.RESULT_CELLS, "counts of moves")
        found = choose_engine(engine).marginals(problem, counts)
        moves = found.transition_counts
        if not (chain.is_plain and np.array_equal(chain.sources * size + chain.targets, np.arange(size**2))):
            moves = np.zeros((*moves.shape[:-1], size**2))
            cells = chain.emits[chain.sources] * size + chain.emits[chain.targets]
            np.add.at(moves.T, cells, found.transition_counts.T)
        firsts = found.smoothed[beside(problem.rows.begins, found.smoothed)]
        return Posterior(
            self._by_sequence(problem.rows, found.log_normalizers),
            found.smoothed,
            firsts.sum(axis=0) if counts == "total" else firsts,
            moves.reshape(*moves.shape[:-1], size, size),
        )

    def log_likelihoods(
        self,
        log_densities: ArrayLike,
        lengths: ArrayLike | None = None,
        *,
        rows: ArrayLike | None = None,
        engine: Engine | str | None = None,
    ) -> FloatArray:
        """As the function `log_likelihoods`."""
        problem = self._problem(log_densities, lengths, rows, engine)
        return self._by_sequence(problem.rows, choose_engine(engine).log_normalizers(problem))

    def viterbi(
        self,
        log_densities: ArrayLike,
        lengths: ArrayLike | None = None,
        *,
        rows: ArrayLike | None = None,
        beam: float | None = None,
        out: IntArray | None = None,
        progress: Callable[[float], None] | None = None,
        engine: Engine | str | None = None,
    ) -> IntArray:
        """(T,): the states of the function `viterbi`.

        A `beam` is as for `HMM.decode`. `out` (T,) takes the states, and may be of a small integer type.
        Without a beam, `progress` is called now and then with the share of the rows that is done.
        """
        if beam is not None or out is not None:
            log_densities = on_host(log_densities)
        problem = self._problem(log_densities, lengths, rows, engine, for_paths=True)
        if out is not None and not (
            out.shape == (len(problem.rows),)
            and out.dtype.kind in "iu"
            and out.flags.carray
            and np.iinfo(out.dtype).max >= self._chain.n_emitters - 1
        ):
            raise DataError(
                f"out must be a writable array of {len(problem.rows)} integers that hold any state"
            )
        if beam is not None:
            return beam_viterbi(problem, beam, out)[0]
        return choose_engine(engine).viterbi(problem, out, progress)[0]

    def _problem(
        self,
        log_densities: ArrayLike,
        lengths: ArrayLike | None,
        rows: ArrayLike | None,
        engine: Engine | str | None,
        for_paths: bool = False,
    ) -> Problem:
        values, size = _as_array("log_densities", log_densities), self._chain.n_emitters
        if values.ndim != 2 or values.shape[1] != size or not len(values):
            raise DataError(
                f"log_densities has shape {tuple(values.shape)}, but must be (T, {size}) with T from 1"
            )
        if not (choose_engine(engine).takes_tensors and rows is None and self._model is None):
            values = on_host(values)
        _largest("log_densities", values)
        emission = Precomputed(None if rows is None else values)
        if rows is not None:
            values = np.asarray(rows)[..., None]
            if values.ndim != 2 or values.dtype.kind not in "iu" or not len(values):
                raise DataError(f"rows must be (T,) integers, not {values.shape[:-1]} of {values.dtype}")
        stops = read_lengths(lengths, len(values)).cumsum()
        data, model = Rows(values, stops, ["rows"], self._moves_into(stops, values)), self._model
        if model is None:
            return Problem(data, self._chain, emission)
        if model.transitions.grows:
            model = model.replace(emission=emission).grown_for(data, choose_engine(engine))
        return Problem(data, model.path_chain if for_paths else model.chain, emission)

    def _moves_into(self, stops: Array, values: Array) -> Array | None:
        """(T, K K), if the transitions change from row to row. They go in as the rows' covariates."""
        if (moves := self._by_row) is None:
            return None
        if len(moves) != stops[-1]:
            raise DataError(f"log_transitions has shape {tuple(moves.shape)}, but there are {stops[-1]} rows")
        moves = beside(moves, values)
        if not moves.max() < np.inf:
            moves = library(moves).asarray(moves, copy=True, device=moves.device)
            moves[beside(np.append(0, stops[:-1]), moves)] = 0  # no move leads into a first row
            _largest("log_transitions", moves)
        return moves.reshape(len(moves), -1)  # type: ignore[no-any-return]

    def _by_sequence(self, rows: Rows, log_normalizers: Array) -> FloatArray:
        """Each sequence's log-likelihood, with the shifts added again."""
        if rows.covariates is not None:
            shifts = _row_shifts(rows.covariates)
            shifts[beside(rows.begins, shifts)] = 0
            log_normalizers = log_normalizers + shifts
        shifts = self._start_shift + self._move_shift * (rows.lengths - 1)
        return sums_of_runs(log_normalizers, rows.lengths) + beside(shifts, log_normalizers)  # type: ignore[no-any-return]


def _as_array(name: str, given: Any) -> Any:
    """As float64, or float32 if it is that already. Neither is copied, and a tensor stays one."""
    if is_tensor(given):
        if given.is_complex():
            raise DataError(f"{name} must be an array of real numbers: it holds {given.dtype} values")
        return given.detach() if given.dtype == library(given).float32 else given.detach().double()
    try:
        array = np.asarray(given)
        if array.dtype.kind not in "biuf":
            raise TypeError(f"it holds {array.dtype} values")
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} must be an array of real numbers: {error}") from None
    return array if array.dtype == np.float32 else array.astype(float, copy=False)


def _largest(name: str, logs: Array) -> float:
    """The largest of these log-potentials, or 0 if all are -inf. NaN and +inf are errors."""
    if not (largest := float(logs.max())) < np.inf:
        logs = on_host(logs)
        index = np.unravel_index(np.argmin(logs < np.inf), logs.shape)
        raise PotentialError(name, tuple(map(int, index)), float(logs[index]))
    return largest if largest > -np.inf else 0.0


def _row_shifts(logs: Array) -> Any:
    arrays = library(logs)
    return arrays.nan_to_num(as_float64(arrays.amax(logs, 1)), neginf=0.0)


def _less_largest(logs: Array) -> Any:
    return logs - _row_shifts(logs)[:, None]
