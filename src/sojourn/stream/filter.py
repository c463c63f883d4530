"""`Filter`: state probabilities for rows as they arrive, with snapshots to resume from."""

import zlib
from collections.abc import Mapping
from copy import copy
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array, FloatArray
from sojourn.common.checks import require_count
from sojourn.data.sequences import Sequences
from sojourn.data.types import ByRow, PandasSeries, SequenceData
from sojourn.engine.choice import choose_engine
from sojourn.errors import DataError, ModelError, SojournError
from sojourn.inference.fixed_lag import FixedLagSmoother, GrowingSmoother
from sojourn.inference.problem import Rows
from sojourn.kernels.chain import Chain
from sojourn.model import HMM, require_model
from sojourn.stream.plain_rows import History
from sojourn.stream.rows import Row, RowReader, as_history
from sojourn.transitions.base import Transitions

_FORMAT = "sojourn filter 1"


class Update(NamedTuple):
    """What `Filter.update` found. A chunk with a pandas index gives pandas results with that index.

    Examples:
        >>> update = sj.Filter(sj.HMM([[0.9, 0.1], [0.1, 0.9]], sj.Poisson([2, 9])), lag=1).update(5)
        >>> update.filtered.round(2).tolist(), update.smoothed.tolist()
        ([0.37, 0.63], [nan, nan])
    """

    filtered: ByRow
    """(K,) for a row, (n, K) for a chunk: each state's probability, given the rows so far."""
    smoothed: ByRow
    """The same for the row `lag` rows earlier, given the same rows; NaN while there is no such row."""
    surprise: float | FloatArray | PandasSeries
    """A float for a row, (n,) for a chunk: minus its log-probability, or log-density, given those before."""


class Filter:
    """Follows one sequence as it arrives, in constant memory, with the results of the batch methods.

    Args:
        model: A model with all its parameters. The sequence begins from its `start`.
        lag: How many rows back `Update.smoothed` looks.

    Examples:
        >>> model = sj.HMM([[0.9, 0.1], [0.1, 0.9]], sj.Poisson([2, 9]))
        >>> live = sj.Filter(model, lag=1)
        >>> live.update([1, 5]).filtered.round(2)
        array([[1.  , 0.  ],
               [0.84, 0.16]])
        >>> live.update(11).smoothed.round(2)  # the 5 again, now that the 11 is known
        array([0.36, 0.64])
    """

    # A subclass may use `_advance`, `_switch_to`, `log_filter` and these two attributes.
    _takes_shortcuts = True
    """If False, every row goes through `_advance`, none goes to an engine, and the chain does not grow."""
    _CHANGED_IN_PLACE: tuple[str, ...] = ("_smoother",)
    """The attributes that are copied before an update, so that an error can put them back."""

    def __init__(self, model: HMM, lag: int = 0) -> None:
        require_model(model, "a Filter")
        lag = require_count("lag", lag, 0)
        self._smoother = (
            GrowingSmoother(model.transitions, partial(_chain_under, model), lag)
            if self._takes_shortcuts and model.transitions.grows
            else FixedLagSmoother(model.joint_chain, lag)
        )
        self._history: History = ()
        self._use(model)

    def _use(self, model: HMM) -> None:
        self._model, self._n_states, self._reader = model, model.joint_chain.n_emitters, RowReader(model)

    def _switch_to(self, model: HMM) -> None:
        """Go on with new parameters, on a chain with the same states and edges."""
        self._smoother.switch_to(model.joint_chain)
        self._use(model)

    def __copy__(self) -> Self:
        """A filter at the same row, which goes on independently of this one."""
        other = object.__new__(type(self))
        vars(other).update(vars(self), **{name: copy(vars(self)[name]) for name in self._CHANGED_IN_PLACE})
        return other

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of a {self.model.title}, lag {self.lag}, after {self.n_rows:,} rows>"

    @property
    def model(self) -> HMM:
        """The model under which the next row will be filtered."""
        return self._model

    @property
    def lag(self) -> int:
        """How many rows back `Update.smoothed` looks."""
        return self._smoother.lag

    @property
    def n_rows(self) -> int:
        """The number of rows so far."""
        return self._smoother.n_rows

    @property
    def log_likelihood(self) -> float:
        """That of the rows so far. The sequence goes on, so no end probability is included."""
        return self._smoother.log_likelihood

    @property
    def probabilities(self) -> FloatArray:
        """(K,): each state's probability in the latest row; before any, the start's."""
        return self.chain.by_state(np.bincount(self.chain.emits, np.exp(self.log_filter)))

    @property
    def log_filter(self) -> FloatArray:
        """(S,): a copy of the chain states' log-probabilities in the latest row; before any, the start's."""
        return self._smoother.log_probabilities.copy()

    @property
    def chain(self) -> Chain:
        """The chain whose states `log_filter` covers. With `Durations` it may have outgrown the model's."""
        return self._smoother.chain

    def latest_rows(self) -> Sequences:
        """The rows that the next one takes its lags from.

        Returns:
            One sequence. For a model without lags it is a single row, which may be all missing.

        Examples:
            >>> sj.Filter(sj.HMM([[0.9, 0.1], [0.1, 0.9]], sj.Poisson([2, 9]))).latest_rows().n_rows
            1
        """
        return self._reader.as_sequences(self._history)

    def recent(self) -> FloatArray:
        """Smooth the latest rows. At the end of a stream, these are the rows that `update` still owes.

        Returns:
            (at most `lag` + 1, K): their state probabilities, oldest first, given all rows so far.

        Examples:
            >>> live = sj.Filter(sj.HMM([[0.9, 0.1], [0.1, 0.9]], sj.Poisson([2, 9])), lag=1)
            >>> _ = live.update([1, 5, 11])
            >>> live.recent().round(2)
            array([[0.36, 0.64],
                   [0.  , 1.  ]])
        """
        return self.chain.by_state(self._smoother.recent())

    def update(self, x: Row | SequenceData) -> Update:
        """Take in the next row, or a chunk of rows.

        Args:
            x: A row is a number or a symbol; with several columns, a flat list or array, a mapping, a named
                tuple or a pandas row. A chunk is one sequence in any form that the model takes.

        Returns:
            The filtered and smoothed probabilities, and the surprise, of the row or of each row.

        Raises:
            DataError: For a bad or impossible row, naming it. No row of the call has then been taken in.

        Examples:
            >>> live = sj.Filter(sj.HMM([[0.9, 0.1], [0.1, 0.9]], sj.Poisson([2, 9])))
            >>> update = live.update(5)
            >>> update.filtered.round(2), round(update.surprise, 2)
            (array([0.37, 0.63]), 3.03)
        """
        # The shortcut for one plain row. If that fails, the long way finds the error to raise.
        if self._takes_shortcuts and (scored := self._reader.score_plain_row(x, self._history)):
            (log_densities, log_weights, history), size = scored, self._n_states
            results = np.zeros((1, 2 * size + 1))
            if self._smoother.take(log_densities, log_weights, results)[0]:
                self._history = history
                return self._of_row(results)
        before = copy(self)
        try:
            return self._update(x)
        except BaseException as error:
            vars(self).update(vars(before))
            if isinstance(error, DataError) and error.row is not None:
                error.place = f"row {self.n_rows + error.row} of the stream"
            raise

    def _update(self, x: Row | SequenceData) -> Update:
        data, is_row = self._reader.read(x)
        rows, self._history = self._reader.prepare(data, self._history)
        n_rows, size = len(rows), self._n_states
        limits.require(n_rows * (2 * size + 1), limits.RESULT_CELLS, "results (rows times states)")
        results = np.empty((n_rows, 2 * size + 1), order="F")
        self._advance(rows, results)
        if is_row:
            return self._of_row(results)
        surprise = data.tabulate(results[:, -1], ["surprise"])
        return Update(
            data.tabulate(self.chain.by_state(results[:, :size]), self._model.states),
            data.tabulate(self.chain.by_state(results[:, size:-1]), self._model.states),
            surprise if data.index is None else surprise["surprise"],
        )

    def _of_row(self, results: Array) -> Update:
        size, by_state = self._n_states, self._smoother.chain.by_state
        return Update(by_state(results[0, :size]), by_state(results[0, size:-1]), results.item(-1))

    def _advance(self, rows: Rows, results: Array) -> None:
        """Take in n prepared rows. `results` (n, 2 K + 1) takes `Update`'s fields."""
        fill = choose_engine().forward_tables if self._takes_shortcuts else None
        self._smoother.advance(self._model.problem(rows), results, fill)

    def snapshot(self) -> dict[str, Any]:
        """Save the filter's position.

        Returns:
            All that `resume` needs besides the model, as plain JSON values.

        Examples:
            >>> live = sj.Filter(sj.HMM([[0.9, 0.1], [0.1, 0.9]], sj.Poisson([2, 9])))
            >>> _ = live.update([1, 5, 11])
            >>> live.snapshot()["n_rows"]
            3
        """
        smoother = self._smoother
        snapshot = {
            "format": _FORMAT,
            "model": _fingerprint(self.model),
            "lag": self.lag,
            "n_rows": self.n_rows,
            "log_likelihood": self.log_likelihood,
            "log_probabilities": [None if value == -np.inf else value for value in self.log_filter.tolist()],
            "origins": smoother.backward_weights.ravel().tolist(),
            "tail": self._reader.by_column(self._history),
        }
        if isinstance(smoother, GrowingSmoother):
            snapshot["chain_states"] = np.bincount(smoother.chain.emits).tolist()
        return snapshot

    @classmethod
    def resume(cls, model: HMM, snapshot: Mapping[str, Any], **options: Any) -> Self:
        """Carry on from a snapshot.

        Args:
            model: The model with which the snapshot was taken. Other parameters are refused.
            snapshot: What `snapshot` gave.
            **options: A subclass's other arguments, such as the `memory` of `OnlineEM`.

        Returns:
            A filter that gives what the saved one would have given.

        Examples:
            >>> live = sj.Filter(sj.HMM([[0.9, 0.1], [0.1, 0.9]], sj.Poisson([2, 9])))
            >>> _ = live.update([1, 5, 11])
            >>> sj.Filter.resume(live.model, live.snapshot())
            <Filter of a Poisson HMM with 2 states, lag 0, after 3 rows>
        """
        if not isinstance(snapshot, Mapping) or snapshot.get("format") != _FORMAT:
            raise SojournError(f'this is not the snapshot of a filter: it lacks "format": "{_FORMAT}"')
        live = cls(model, snapshot.get("lag", 0), **options)
        if snapshot.get("model") != _fingerprint(model):
            raise ModelError("the snapshot was taken with another model")
        sizes = np.bincount(model.chain.emits).tolist()
        if not live._takes_shortcuts and snapshot.get("chain_states", sizes) != sizes:
            raise ModelError(
                f"the snapshot counts longer stays than {cls.__name__} can: resume a Filter, or start anew"
            )
        try:
            live._restore(snapshot)
        except (KeyError, TypeError, ValueError) as error:
            raise SojournError(f"the snapshot is damaged: {error}") from None
        return live

    def _restore(self, snapshot: Mapping[str, Any]) -> None:
        smoother = self._smoother
        if isinstance(smoother, GrowingSmoother) and "chain_states" in snapshot:
            smoother.grow_to(np.array(snapshot["chain_states"], float))
        smoother.restore(
            require_count("n_rows", snapshot["n_rows"], 0, 2**62),
            float(snapshot["log_likelihood"]),
            np.array([-np.inf if value is None else value for value in snapshot["log_probabilities"]], float),
            np.array(snapshot["origins"], float),
        )
        tail = [list(cells) for cells in snapshot["tail"]]
        depth = min(self._reader.depth, self.n_rows)
        if list(map(len, tail)) != ([depth] * self._reader.width if depth else []):
            raise ValueError(f"it must hold the latest {depth} rows")
        self._history = as_history(tail)


def _chain_under(model: HMM, transitions: Transitions) -> Chain:
    return model.replace(transitions=transitions).chain


def _fingerprint(model: HMM) -> str:
    """A checksum of the parameters, in single precision: saving a model may change their last digit."""
    with np.errstate(over="ignore"):
        values = [(item.value + 0.0).astype("<f4").tobytes() for item in model.walk()]
    return f"{zlib.crc32(b''.join(values)):08x}"
