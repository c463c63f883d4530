"""Classifying whole sequences, with one HMM for each class."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

import numpy as np

from sojourn.common.arrays import Array, ArrayLike, log, ranges
from sojourn.common.atomic import PathLike
from sojourn.data.column import UNKNOWN, Column, Symbol, read_symbols
from sojourn.data.sequences import Sequences
from sojourn.emissions.base import Emission
from sojourn.engine.base import Engine
from sojourn.errors import DataError, ImpossibleSequenceError, ModelError
from sojourn.files import json_format
from sojourn.files.json_format import decode
from sojourn.learn.fit import fit
from sojourn.learn.template import make_template
from sojourn.model import HMM
from sojourn.parameters.constraints import Simplex
from sojourn.parameters.parameter import Parameter
from sojourn.transitions.base import Transitions


class SequenceClassifier:
    """Gives each sequence the class that is most probable by Bayes' rule.

    `models` maps each class to its HMM. `shares` are the classes' prior probabilities, by default equal.
    Methods take data in any form that `Sequences` does.
    """

    def __init__(self, models: Mapping[Any, HMM], shares: ArrayLike | None = None) -> None:
        if not (isinstance(models, Mapping) and models and all(isinstance(m, HMM) for m in models.values())):
            raise ModelError("models must map each class to an HMM")
        self.classes = read_symbols("classes", models)
        self.models: dict[Symbol, HMM] = dict(zip(self.classes, models.values(), strict=True))
        size = len(models)
        given = np.full(size, 1 / size) if shares is None else shares
        self.shares = Parameter(Simplex(), "model").read("shares", given, {"model": size})

    @classmethod
    def fit(
        cls,
        x: Any,
        y: Iterable[Any],
        model: HMM | Emission,
        states: int | Iterable[Symbol] | None = None,
        *,
        transitions: ArrayLike | Transitions | None = None,
        start: ArrayLike | None = None,
        shares: ArrayLike | None = None,
        **options: Any,
    ) -> Self:
        """Fit a model to the sequences of each class; `y` has one class for each sequence of `x`.

        The classes come back sorted, and `shares` default to their shares of the sequences. All other
        arguments are those of `sojourn.fit`.
        """
        data = Sequences.of(x)
        classes, codes = _read_classes(y, len(data))
        with data.locating_errors():
            # One template, so that every class knows the columns and symbols of all the data.
            template = make_template(data, model, states, transitions, start, (), {})
            models = {}
            for code, name in enumerate(classes):
                members = np.flatnonzero(codes == code)
                with _naming_class(name, ranges(data.begins[members], data.lengths[members])):
                    models[name] = fit(data.subset(members), template, **options).model
        return cls(models, np.bincount(codes) / len(codes) if shares is None else shares)

    def log_likelihoods(self, x: Any, *, engine: Engine | None = None) -> Array:
        """(N, C): log P(sequence | class)."""
        data = Sequences.of(x)
        return np.column_stack([model.log_likelihoods(data, engine=engine) for model in self.models.values()])

    def log_probabilities(self, x: Any, *, engine: Engine | None = None) -> Array:
        """(N, C): log P(class | sequence)."""
        data = Sequences.of(x)
        joint = self.log_likelihoods(data, engine=engine) + log(self.shares)
        best = joint.max(axis=1, keepdims=True)
        if np.isneginf(best).any():
            with data.locating_errors():
                row = int(data.begins[best.argmin()])
                raise ImpossibleSequenceError("no class can produce the sequence that begins here", row)
        joint -= best
        return np.asarray(joint - np.log(np.exp(joint).sum(axis=1, keepdims=True)))

    def probabilities(self, x: Any, *, engine: Engine | None = None) -> Array:
        """(N, C): P(class | sequence)."""
        return np.asarray(np.exp(self.log_probabilities(x, engine=engine)))

    def predict(self, x: Any, *, engine: Engine | None = None) -> Array:
        """(N,): the most probable class of each sequence. Ties go to the first."""
        mixed = len({isinstance(name, str) for name in self.classes}) > 1
        names = np.array(self.classes, dtype=object if mixed else None)
        return np.asarray(names[self.log_probabilities(x, engine=engine).argmax(axis=1)])

    def save(self, path: PathLike, reader: dict[str, Any] | None = None) -> None:
        """Write JSON, atomically. `reader` is how the command line gets sequences from files."""
        fields = {"classes": self.classes, "shares": self.shares, "models": list(self.models.values())}
        json_format.write(path, "classifier", ({"reader": reader} if reader else {}) | fields)

    @staticmethod
    def load(path: PathLike) -> "SequenceClassifier":
        return read_classifier(path)[0]

    def __repr__(self) -> str:
        return f"<SequenceClassifier of {len(self.classes):,} classes>"


def read_classifier(path: PathLike) -> tuple[SequenceClassifier, dict[str, Any]]:
    """A classifier and its reader, which is empty if the file has none."""

    def classifier(classes: Any, models: Any, shares: Any = None, reader: Any = None) -> Any:
        if len(read_symbols("classes", classes)) != len(models):
            raise ModelError(f"there are {len(classes)} classes but {len(models)} models")
        return SequenceClassifier(dict(zip(classes, map(decode, models), strict=True)), shares), reader or {}

    return json_format.read(path, "classifier", classifier)  # type: ignore[no-any-return]


def _read_classes(y: Iterable[Any], n_sequences: int) -> tuple[tuple[Symbol, ...], Array]:
    """The classes in sorted order, and each sequence's position among them."""
    cells = np.array(list(y), dtype=object)
    if cells.shape != (n_sequences,):
        raise DataError(f"there are {n_sequences:,} sequences, but their classes have shape {cells.shape}")
    column = Column(cells, "the list of classes")
    classes = read_symbols("classes", column.distinct())
    if (codes := column.encode(classes, missing=UNKNOWN)).min() == UNKNOWN:
        raise DataError(f"sequence {codes.argmin()} has no class")
    return classes, codes


@contextmanager
def _naming_class(name: Symbol, rows: Array) -> Iterator[None]:
    """Make a fit's warnings and errors say which class they concern, and count rows over all the data."""
    try:
        with warnings.catch_warnings(record=True) as caught:
            yield
    except DataError as error:
        row = None if error.row is None else int(rows[error.row])
        raise type(error)(f"{error.cause} (class {name!r})", row) from None
    for warning in caught:
        warnings.warn(f"class {name!r}: {warning.message}", warning.category, stacklevel=4)
