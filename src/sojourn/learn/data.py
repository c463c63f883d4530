"""All that learning asks of its data: counts, sums over the parts, and a sample of rows.

Rows in memory are one part. Nothing here depends on how the rows are divided, apart from rounding.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from sojourn.arrays import Array, scattered, slices
from sojourn.emissions.base import Emission
from sojourn.engine import jobs
from sojourn.engine.jobs import Expectations
from sojourn.engine.parts import Only, Parts
from sojourn.engine.problem import Rows
from sojourn.engine.sweep import add
from sojourn.engine.threads import Threads
from sojourn.learn import pieces
from sojourn.learn.pieces import Sample
from sojourn.model import HMM

_EXAMPLES = 4


class Counts(NamedTuple):
    """Those of one part; or as arrays, of every part. `labels` counts the rows that bear each."""

    rows: Any
    scored: Any
    sequences: Any
    pieces: Any
    labels: Any


class Data:
    def __init__(self, parts: Rows | Parts, template: HMM) -> None:
        self.parts = parts
        each = Counts(*zip(*parts.map(partial(_count, template.emission, template.n_states)), strict=True))
        self.has_labels = any(own is not None for own in each.labels)
        labels = [np.zeros(template.n_states, int) if own is None else own for own in each.labels]
        self.counts = Counts(*map(np.array, each._replace(labels=labels)))
        self._n_rows = int(self.counts.rows.sum())

    def __len__(self) -> int:
        return self._n_rows

    def map(self, function: Callable[..., Any], only: Only = None) -> Iterator[Any]:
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
        chosen = np.unique(scattered(total, -(-total * n_rows // len(self))))
        if self.has_labels and len(chosen) < total:
            chosen = np.union1d(chosen, self._examples(whole))
        return self.take(chosen, whole)

    def take(self, numbers: Array, whole_sequences: bool = False) -> Sample:
        """The pieces, or sequences, with these numbers, counted through all parts."""
        ascending, order = np.unique(numbers, return_inverse=True)
        wanted = _by_part(ascending, self._sizes(whole_sequences))
        sample = pieces.stacked(list(self.map(partial(pieces.take, whole_sequences=whole_sequences), wanted)))
        return sample if np.array_equal(ascending, numbers) else sample.reordered(order)

    def _sizes(self, whole_sequences: bool) -> Array:
        return np.asarray(self.counts.sequences if whole_sequences else self.counts.pieces)

    def _examples(self, whole_sequences: bool) -> Array:
        """The numbers of a few pieces for each label."""
        wanted: dict[int, dict[int, Array]] = {}
        for label in np.flatnonzero(self.counts.labels.any(axis=0)):
            sizes = self.counts.labels[:, label]
            for number, ranks in _by_part(scattered(sizes.sum(), _EXAMPLES), sizes).items():
                wanted.setdefault(number, {})[int(label)] = ranks
        wanted, sizes = dict(sorted(wanted.items())), self._sizes(whole_sequences)
        found = self.map(partial(pieces.bearing, whole_sequences=whole_sequences), wanted)
        numbers = [own + sizes[:number].sum() for number, own in zip(wanted, found, strict=True)]
        return np.concatenate([np.zeros(0, np.intp), *numbers])


AnyRows: TypeAlias = Rows | Data


def expectations(model: HMM, rows: AnyRows, engine: Threads) -> tuple[float, Expectations]:
    """`jobs.expectations`, added over the parts."""
    scores, total = [], None
    for score, expected in rows.map(
        partial(_run, jobs.expectations, model, engine, (None, model.transitions.statistics))
    ):
        scores.append(score)
        total = add(total, expected)
    assert total is not None
    return math.fsum(scores), total


def log_likelihood(model: HMM, rows: AnyRows, engine: Threads) -> float:
    """An impossible sequence is an error."""
    return math.fsum(rows.map(partial(_run, jobs.log_likelihood, model, engine, (True,))))


def _run(job: Callable[..., Any], model: HMM, engine: Threads, arguments: tuple[Any, ...], rows: Rows) -> Any:
    return job(model.problem(rows), engine, *arguments)


def _count(emission: Emission, n_states: int, rows: Rows) -> Counts:
    scored = sum(np.count_nonzero(emission.scored(rows.values[part])) for part in slices(len(rows)))
    labels = None if rows.labels is None else np.bincount(rows.labels[rows.labels >= 0], minlength=n_states)
    return Counts(len(rows), scored, len(rows.stops), pieces.per_sequence(rows).sum(), labels)


def _by_part(numbers: Array, sizes: Array) -> dict[int, Array]:
    """Ascending numbers that count through all parts, as numbers within the parts that have any."""
    stops = sizes.cumsum()
    shares = enumerate(np.split(numbers, numbers.searchsorted(stops[:-1])))
    return {part: own - (stops[part] - sizes[part]) for part, own in shares if len(own)}
