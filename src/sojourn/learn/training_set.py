"""All that learning asks of its data: counts, sums over the parts, and a sample of rows.

Rows in memory are one part. Nothing here depends on how the rows are divided, apart from rounding.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from sojourn.common.arrays import Array, slices, spaced_indices
from sojourn.emissions.base import Emission
from sojourn.engine.base import Engine, Expectations, add
from sojourn.inference.problem import Rows
from sojourn.learn.init import subsample
from sojourn.learn.init.subsample import Sample
from sojourn.model import HMM
from sojourn.partitions.base import InMemory, Partitions, Selector

_EXAMPLES = 4


class Counts(NamedTuple):
    """Those of one part; or as arrays, of every part. `labels` counts the rows that bear each."""

    rows: Any
    scored: Any
    sequences: Any
    pieces: Any
    labels: Any


class TrainingSet:
    def __init__(self, parts: Partitions, template: HMM) -> None:
        self.parts = parts
        each = Counts(*zip(*parts.map(partial(_count, template.emission, template.n_states)), strict=True))
        self.has_labels = any(own is not None for own in each.labels)
        labels = [np.zeros(template.n_states, int) if own is None else own for own in each.labels]
        self.counts = Counts(*map(np.array, each._replace(labels=labels)))
        self._n_rows = int(self.counts.rows.sum())

    def __len__(self) -> int:
        return self._n_rows

    def map(self, function: Callable[..., Any], only: Selector = None) -> Iterator[Any]:
        return self.parts.map(function, only)

    @property
    def is_labelled(self) -> bool:
        """Whether every row's state is known."""
        return bool(self.counts.labels.sum() == len(self))

    def check(self, emission: Emission) -> None:
        list(self.map(partial(Rows.check, emission=emission)))

    def spread_over(self, n_rows: int, whole_sequences: bool = False) -> Sample:
        """Pieces, or sequences, from all over the data, about `n_rows` in all.

        However rare a label is, some rows that bear it are included.
        """
        whole = whole_sequences or len(self) <= n_rows
        total = int(self._sizes(whole).sum())
        chosen = np.unique(spaced_indices(total, -(-total * n_rows // len(self))))
        if self.has_labels and len(chosen) < total:
            chosen = np.union1d(chosen, self._examples(whole))
        return self.take(chosen, whole)

    def take(self, numbers: Array, whole_sequences: bool = False) -> Sample:
        """The pieces, or sequences, with these numbers, counted through all parts."""
        ascending, order = np.unique(numbers, return_inverse=True)
        wanted = _by_part(ascending, self._sizes(whole_sequences))
        sample = subsample.stacked(
            list(self.map(partial(subsample.take, whole_sequences=whole_sequences), wanted))
        )
        return sample if np.array_equal(ascending, numbers) else sample.reordered(order)

    def _sizes(self, whole_sequences: bool) -> Array:
        return np.asarray(self.counts.sequences if whole_sequences else self.counts.pieces)

    def _examples(self, whole_sequences: bool) -> Array:
        """The numbers of a few pieces for each label."""
        wanted: dict[int, dict[int, Array]] = {}
        for label in np.flatnonzero(self.counts.labels.any(axis=0)):
            sizes = self.counts.labels[:, label]
            for number, ranks in _by_part(spaced_indices(sizes.sum(), _EXAMPLES), sizes).items():
                wanted.setdefault(number, {})[int(label)] = ranks
        wanted, sizes = dict(sorted(wanted.items())), self._sizes(whole_sequences)
        found = self.map(partial(subsample.bearing, whole_sequences=whole_sequences), wanted)
        numbers = [own + sizes[:number].sum() for number, own in zip(wanted, found, strict=True)]
        return np.concatenate([np.zeros(0, np.intp), *numbers])


AnyRows: TypeAlias = Rows | TrainingSet


def expectations(model: HMM, rows: AnyRows, engine: Engine) -> tuple[float, Expectations]:
    """`Engine.expectations`, added over the partitions."""
    scores, total = [], None
    for score, expected in _partitions(rows).map(partial(_expectations, model, engine)):
        scores.append(score)
        total = add(total, expected)
    assert total is not None
    return math.fsum(scores), total


def log_likelihood(model: HMM, rows: AnyRows, engine: Engine) -> float:
    """An impossible sequence is an error."""
    return math.fsum(_partitions(rows).map(partial(_log_likelihood, model, engine)))


def _partitions(rows: AnyRows) -> Partitions:
    return InMemory(rows) if isinstance(rows, Rows) else rows.parts


def _expectations(model: HMM, engine: Engine, rows: Rows) -> tuple[float, Expectations]:
    return engine.expectations(model.problem(rows), of_moves=model.transitions.statistics)


def _log_likelihood(model: HMM, engine: Engine, rows: Rows) -> float:
    return engine.log_likelihood(model.problem(rows), must_be_possible=True)


def _count(emission: Emission, n_states: int, rows: Rows) -> Counts:
    scored = sum(np.count_nonzero(emission.scored(rows.values[part])) for part in slices(len(rows)))
    labels = None if rows.labels is None else np.bincount(rows.labels[rows.labels >= 0], minlength=n_states)
    return Counts(len(rows), scored, len(rows.stops), subsample.per_sequence(rows).sum(), labels)


def _by_part(numbers: Array, sizes: Array) -> dict[int, Array]:
    """Ascending numbers that count through all parts, as numbers within the parts that have any."""
    stops = sizes.cumsum()
    shares = enumerate(np.split(numbers, numbers.searchsorted(stops[:-1])))
    return {part: own - (stops[part] - sizes[part]) for part, own in shares if len(own)}
