"""`Query`: data in memory under a model, from the user's rows to a problem and from its answers back.

With `after=`, each sequence is joined to its earlier rows, and only the new rows' results are kept.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from sojourn.common.arrays import Array, ranges
from sojourn.data import row_order
from sojourn.data.column import UNKNOWN, Column
from sojourn.data.labels import state_codes
from sojourn.data.sequences import Sequences
from sojourn.data.types import ByRow
from sojourn.engine.base import Engine
from sojourn.errors import DataError, ImpossibleSequenceError
from sojourn.inference.beam import beam_viterbi
from sojourn.inference.problem import Problem, Rows
from sojourn.inference.sequential import NO_PATH
from sojourn.path import Path

if TYPE_CHECKING:
    from sojourn.model import HMM

_AFRESH = -1


class Query:
    """The sequences of `x`, each behind its earlier rows in `after`, if it has any.

    `data` is `x` alone. `new` picks its rows out of a result for the joined rows. Without `after`, nothing is
    joined or copied.
    """

    def __init__(self, model: "HMM", x: Any, after: Any = None) -> None:
        self.model, self.data = model, Sequences.of(x)
        self.new: Array | slice = slice(None)
        self._earlier: Sequences | None = None
        if after is None:
            return
        with _blaming_after():
            self._earlier = earlier = Sequences.of(after)
        data, partners = self.data, _partners(self.data, earlier)
        held = np.where(partners == _AFRESH, 0, earlier.lengths[partners])
        self._lengths = held + data.lengths
        self.new = ranges(held.cumsum() + data.begins, data.lengths)
        # Where each joined row is found, if all the earlier rows are stacked on all the new ones.
        begins = np.column_stack([earlier.begins[partners], earlier.n_rows + data.begins])
        self._sources = ranges(begins.ravel(), np.column_stack([held, data.lengths]).ravel())

    @contextmanager
    def problem(self, engine: Engine, for_paths: bool = False) -> Iterator[Problem]:
        """The joined rows under the model. Errors inside name a row of `x` or of `after`."""
        model, earlier = self.model, self._earlier
        model.require_set()  # a model that lacks values is refused before its data are
        if earlier is None:
            with self.data.locating_errors():
                yield self._problem(model.prepare(self.data), engine, for_paths)
            return
        joined, labels = self._joined(earlier), self._labels(earlier)
        with self.locating_errors():
            yield self._problem(replace(model.prepare(joined), labels=labels), engine, for_paths)

    @contextmanager
    def locating_errors(self) -> Iterator[None]:
        """Give any error about a joined row its place in `x` or in `after`."""
        if (earlier := self._earlier) is None:
            with self.data.locating_errors():
                yield
            return
        try:
            yield
        except DataError as error:
            if error.row is None:
                raise
            row = int(self._sources[error.row])
            if row < earlier.n_rows:
                raise type(error)(error.cause, place=f"after=, {earlier.place(row)}") from None
            row -= earlier.n_rows
            raise type(error)(error.cause, row, self.data.place(row)) from None

    def _problem(self, rows: Rows, engine: Engine, for_paths: bool) -> Problem:
        rows = rows if rows.weights is None else replace(rows, weights=None)  # they bear on no one sequence
        return self.model.grown_for(rows, engine).problem(rows, for_paths)

    def log_likelihood(self, engine: Engine) -> float:
        if (weights := self.data.weights) is not None:
            return math.fsum(weights * np.where(weights > 0, self.log_likelihoods(engine), 0.0))
        if self._earlier is not None:
            return math.fsum(self.log_likelihoods(engine))
        with self.problem(engine) as problem:
            return engine.log_likelihood(problem)

    def log_likelihoods(self, engine: Engine) -> Array:
        with self.problem(engine) as problem:
            return self._by_sequence(problem, engine)

    def _by_sequence(self, problem: Problem, engine: Engine) -> Array:
        """log P(new rows | earlier rows) of each sequence.

        It is a sum over the new rows, since the difference of two totals would lose digits to a long past.
        """
        by_row = engine.log_normalizers(problem)
        if self._earlier is not None:
            impossible = np.isneginf(by_row) & (self._sources < self._earlier.n_rows)
            if impossible.any():
                raise ImpossibleSequenceError(NO_PATH, int(impossible.argmax()))
        return np.asarray(np.add.reduceat(by_row[self.new], self.data.begins))

    def probabilities(self, job: Callable[[Problem], Array], engine: Engine) -> ByRow:
        """The new rows of the (T, K) table that one of the engine's jobs makes."""
        with self.problem(engine) as problem:
            return self.data.tabulate(problem.chain.by_state(job(problem)[self.new]), self.model.states)

    def path(self, method: str, beam: float | None, engine: Engine) -> Path:
        """The new part of the decoded path, with log P(that part, new rows | earlier rows)."""
        with self.problem(engine, for_paths=method == "viterbi") as problem:
            if beam is not None:
                states, score = beam_viterbi(problem, beam)
            else:
                states, score = (
                    engine.viterbi(problem) if method == "viterbi" else engine.posterior_path(problem)
                )
            states = problem.chain.states_of(states) if method == "viterbi" else states
            if self._earlier is not None:
                known = problem.rows.labels
                labels = np.full(len(states), UNKNOWN, np.int32) if known is None else known.astype(np.int32)
                labels[self.new] = states[self.new]
                along_path = replace(problem, rows=replace(problem.rows, labels=labels))
                score = math.fsum(self._by_sequence(along_path, engine))
        return Path.through(self.data, states[self.new], score, self.model.states)

    def _joined(self, earlier: Sequences) -> Sequences:
        data = self.model.columns_read(self.data)
        with _blaming_after():
            earlier = self.model.columns_read(earlier)
            if data.names and earlier.names and data.n_columns > 1:
                earlier = earlier.select(data.names)
            if earlier.n_columns != data.n_columns:
                raise DataError(
                    f"there are {earlier.n_columns} columns, but the new rows have {data.n_columns}"
                )
        pairs = zip(earlier.columns, data.columns, strict=True)
        columns = [column.behind(before).take(self._sources) for before, column in pairs]
        return Sequences(dict(zip(data.names or range(len(columns)), columns, strict=True)), self._lengths)

    def _labels(self, earlier: Sequences) -> Array | None:
        if earlier.labels is None and self.data.labels is None:
            return None
        with _blaming_after():
            before = self._codes(earlier)
        return np.asarray(np.concatenate([before, self._codes(self.data)])[self._sources])

    def _codes(self, data: Sequences) -> Array:
        if data.labels is None:
            return np.full(data.n_rows, UNKNOWN, np.int8)
        with data.locating_errors():
            return state_codes(data.labels, self.model.states)


def _partners(data: Sequences, earlier: Sequences) -> Array:
    """For each new sequence, the earlier one that it goes on from, or _AFRESH."""
    if data.keys is None or earlier.keys is None:
        if len(earlier) != len(data):
            raise DataError(
                f"the number of sequences is {len(earlier):,} in after=, but {len(data):,} in the new rows; "
                "give one for each, or make both with Sequences.from_table(by=...) to pair them by key"
            )
        return np.arange(len(data))
    before, keys = Column(earlier.keys, "the keys"), Column(data.keys, "the keys")
    if _are_text(before) != _are_text(keys):
        raise DataError(
            f"after= has keys such as {before.cell(0)!r}, and the new rows such as {keys.cell(0)!r}: "
            "text never matches a number or a date, so give both `by` columns one type"
        )
    found = row_order.groups(keys.behind(before))[0][len(earlier) :]
    return np.where(found < len(earlier), found, _AFRESH)


def _are_text(keys: Column) -> bool:
    return any(isinstance(key, str) for key in keys.cells)


@contextmanager
def _blaming_after() -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise type(error)(error.cause, place=f"after=, {error.place}" if error.place else "after=") from None
