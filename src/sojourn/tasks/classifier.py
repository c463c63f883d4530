"""Classifying whole sequences, with one HMM for each class."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

import numpy as np

from sojourn.common.arrays import Array, ArrayLike, FloatArray, log, ranges
from sojourn.common.atomic import PathLike
from sojourn.data.column import UNKNOWN, Column, Symbol, read_symbols
from sojourn.data.sequences import Sequences
from sojourn.data.types import SequenceData
from sojourn.emissions.base import Emission
from sojourn.engine.base import Engine
from sojourn.errors import DataError, ImpossibleSequenceError, ModelError
from sojourn.files import json_format
from sojourn.learn.fit import fit
from sojourn.learn.template import make_template
from sojourn.model import HMM
from sojourn.parameters.constraints import Simplex
from sojourn.parameters.parameter import Parameter
from sojourn.transitions.base import Transitions


class SequenceClassifier:
    """Gives each sequence the class that is most probable by Bayes' rule.

    Its methods take the N sequences `x` in any form that `Sequences` does, and an `engine` as `HMM`'s do.

    Args:
        models: The HMM of each of the C classes.
        shares: (C,): the classes' prior probabilities. By default they are equal.

    Examples:
        >>> low, high = (sj.HMM([[1.0]], sj.Poisson([rate])) for rate in (1, 3))
        >>> sj.SequenceClassifier({"low": low, "high": high}, shares=[0.9, 0.1]).classes
        ('low', 'high')
    """

    def __init__(
        self,
        models: Mapping[str, HMM] | Mapping[int, HMM] | Mapping[Symbol, HMM],
        shares: ArrayLike | None = None,
    ) -> None:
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
        x: SequenceData,
        y: Iterable[Symbol | None],
        model: HMM | Emission,
        states: int | Iterable[Symbol] | None = None,
        *,
        transitions: ArrayLike | Transitions | None = None,
        start: ArrayLike | None = None,
        shares: ArrayLike | None = None,
        **options: Any,
    ) -> Self:
        """Fit a model to the sequences of each class.

        Args:
            x: N sequences.
            y: (N,): the class of each. A missing one is an error.
            model: An emission or a whole model, as for `sojourn.fit`.
            states: As for `sojourn.fit`.
            transitions: As for `sojourn.fit`.
            start: As for `sojourn.fit`. The default is chosen from all of `x`, so a class with only one
                sequence has a free start like the others.
            shares: (C,): the prior probabilities of the sorted classes; by default their shares of `x`.
            **options: Any other arguments of `sojourn.fit`.

        Returns:
            A classifier whose classes are in sorted order.

        Examples:
            >>> x = [np.array([0, 1, 0]), np.array([7, 9]), np.array([1, 1]), np.array([8, 8, 6])]
            >>> sj.SequenceClassifier.fit(x, ["low", "high", "low", "high"], sj.Poisson(), 1).classes
            ('high', 'low')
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

    def log_likelihoods(self, x: SequenceData, *, engine: Engine | str | None = None) -> FloatArray:
        """(N, C): log P(sequence | class).

        Examples:
            >>> low, high = (sj.HMM([[1.0]], sj.Poisson([rate])) for rate in (1, 3))
            >>> classifier = sj.SequenceClassifier({"low": low, "high": high})
            >>> classifier.log_likelihoods([0, 0]).round(2).tolist()
            [[-2.0, -6.0]]
        """
        data = Sequences.of(x)
        return np.column_stack([model.log_likelihoods(data, engine=engine) for model in self.models.values()])

    def log_probabilities(self, x: SequenceData, *, engine: Engine | str | None = None) -> FloatArray:
        """(N, C): log P(class | sequence), the logs of `probabilities` without their underflow."""
        data = Sequences.of(x)
        joint = self.log_likelihoods(data, engine=engine) + log(self.shares)
        best = joint.max(axis=1, keepdims=True)
        if np.isneginf(best).any():
            with data.locating_errors():
                row = int(data.begins[best.argmin()])
                raise ImpossibleSequenceError("no class can produce the sequence that begins here", row)
        joint -= best
        return np.asarray(joint - np.log(np.exp(joint).sum(axis=1, keepdims=True)))

    def probabilities(self, x: SequenceData, *, engine: Engine | str | None = None) -> FloatArray:
        """(N, C): P(class | sequence).

        Examples:
            >>> low, high = (sj.HMM([[1.0]], sj.Poisson([rate])) for rate in (1, 3))
            >>> classifier = sj.SequenceClassifier({"low": low, "high": high})
            >>> classifier.probabilities([0, 0]).round(2).tolist()
            [[0.98, 0.02]]
        """
        return np.asarray(np.exp(self.log_probabilities(x, engine=engine)))

    def predict(self, x: SequenceData, *, engine: Engine | str | None = None) -> Array:
        """(N,): the most probable class of each sequence. Ties go to the first.

        Examples:
            >>> low, high = (sj.HMM([[1.0]], sj.Poisson([rate])) for rate in (1, 3))
            >>> classifier = sj.SequenceClassifier({"low": low, "high": high})
            >>> classifier.predict([np.array([0, 1]), np.array([4, 2, 5])]).tolist()
            ['low', 'high']
        """
        mixed = len({isinstance(name, str) for name in self.classes}) > 1
        names = np.array(self.classes, dtype=object if mixed else None)
        return np.asarray(names[self.log_probabilities(x, engine=engine).argmax(axis=1)])

    def save(self, path: PathLike, reader: dict[str, Any] | None = None) -> None:
        """Write the classifier as JSON, atomically.

        Args:
            path: The file to write or replace.
            reader: How the command line is to get sequences from files.

        Examples:
            >>> low, high = (sj.HMM([[1.0]], sj.Poisson([rate])) for rate in (1, 3))
            >>> classifier = sj.SequenceClassifier({"low": low, "high": high})
            >>> classifier.save("classifier.json")
            >>> sj.SequenceClassifier.load("classifier.json")
            <SequenceClassifier of 2 classes>
        """
        fields = {"classes": self.classes, "shares": self.shares, "models": list(self.models.values())}
        json_format.write(path, "classifier", ({"reader": reader} if reader else {}) | fields)

    @staticmethod
    def load(path: PathLike) -> "SequenceClassifier":
        """Read what `save` or `sojourn classify train` wrote. No code is run."""
        return read_classifier(path)[0]

    def __repr__(self) -> str:
        return f"<SequenceClassifier of {len(self.classes):,} classes>"


def read_classifier(path: PathLike) -> tuple[SequenceClassifier, dict[str, Any]]:
    """A classifier and its reader, which is empty if the file has none."""

    def classifier(
        classes: Any, models: Any, shares: Any = None, reader: Any = None
    ) -> tuple[SequenceClassifier, dict[str, Any]]:
        if len(read_symbols("classes", classes)) != len(models):
            raise ModelError(f"there are {len(classes)} classes but {len(models)} models")
        by_class = dict(zip(classes, map(json_format.decode, models), strict=True))
        return SequenceClassifier(by_class, shares), reader or {}

    return json_format.read(path, "classifier", classifier)


def _read_classes(y: Iterable[Symbol | None], n_sequences: int) -> tuple[tuple[Symbol, ...], Array]:
    """The classes in sorted order, and each sequence's position among them."""
    cells = np.array(list(y), dtype=object)
    if cells.shape != (n_sequences,):
        raise DataError(f"there are {n_sequences:,} sequences, but their classes have shape {cells.shape}")
    column = Column(cells, "the list of classes")
    classes = read_symbols("classes", column.distinct())
    codes = column.encode(classes, missing=UNKNOWN)
    if codes.min() == UNKNOWN:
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
