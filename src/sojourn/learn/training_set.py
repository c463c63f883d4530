"""All that learning asks of its data: counts, sums over the partitions, and samples of rows.

Nothing here depends on how the rows are partitioned, apart from rounding.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from sojourn.common.arrays import Array, slices, spaced_indices
from sojourn.data.sequences import Sequences
from sojourn.emissions.base import Emission
from sojourn.engine.base import Engine, Expectations, add
from sojourn.inference.problem import Rows
from sojourn.learn.init import subsample
from sojourn.learn.init.subsample import Sample
from sojourn.model import HMM
from sojourn.partitions.base import InMemory, Partitions

_EXAMPLES_PER_LABEL = 4


class Counts(NamedTuple):
    """What each of N partitions holds. All but `labels` are (N,)."""

    rows: Array
    scored: Array
    """The rows that add to the likelihood, each counted by its weight."""
    sequences: Array
    subsequences: Array
    """Those that `subsample.cut` makes."""
    labels: Array
    """(N, K): the rows that bear each label."""


class TrainingSet:
    """Partitions of `Rows`, prepared for `template` and the models that are fitted from it."""

    def __init__(self, partitions: Partitions, template: HMM) -> None:
        self.partitions = partitions
        counts, has_labels = zip(*partitions.map(partial(_count, template)), strict=True)
        self.counts = Counts(*map(np.array, zip(*counts, strict=True)))
        self.has_labels = any(has_labels)
        self._n_rows = int(self.counts.rows.sum())
        self._samples: dict[tuple[int, bool], Sample] = {}  # each takes a pass over the partitions

    @classmethod
    def of_sequences(cls, partitions: Partitions, template: HMM) -> Self:
        return cls(partitions.mapped(partial(_prepare, template)), template)

    @classmethod
    def of_rows(cls, rows: Rows, template: HMM) -> Self:
        return cls(InMemory(rows), template)

    def __len__(self) -> int:
        return self._n_rows

    @property
    def is_in_memory(self) -> bool:
        return isinstance(self.partitions, InMemory)

    @property
    def is_labelled(self) -> bool:
        """Whether every row's state is known."""
        return bool(self.counts.labels.sum() == len(self))

    def expectations(
        self,
        model: HMM,
        engine: Engine,
        of_emission: Callable[[Array, Array], Any] | None = None,
        of_moves: Callable[[Array | None, Array], Any] | None = None,
        of_starts: Callable[[Array, Array], Any] | None = None,
    ) -> tuple[float, Expectations]:
        """`Engine.expectations`, added over the partitions. By default it gathers what the M-step needs."""
        scores, total = [], None
        for score, expected in self.partitions.map(
            partial(_expectations, model, engine, of_emission, of_moves, of_starts)
        ):
            scores.append(score)
            total = add(total, expected)
        assert total is not None
        return math.fsum(scores), total

    def log_likelihood(self, model: HMM, engine: Engine) -> float:
        """An impossible sequence is an error."""
        return math.fsum(self.partitions.map(partial(_log_likelihood, model, engine)))

    def check(self, emission: Emission) -> None:
        """Raise a DataError at the first value that the family does not allow."""
        list(self.partitions.map(partial(Rows.check, emission=emission)))

    def spread_over(self, n_rows: int, whole_sequences: bool = False) -> Sample:
        """Subsequences, or whole sequences, from all over the data, with about `n_rows` in all.

        However rare a label is, some rows that bear it are included.
        """
        whole = whole_sequences or len(self) <= n_rows
        if (n_rows, whole) in self._samples:
            return self._samples[n_rows, whole]
        total = int(self._sizes(whole).sum())
        chosen = np.unique(spaced_indices(total, math.ceil(total * n_rows / len(self))))
        if self.has_labels and len(chosen) < total:
            chosen = np.union1d(chosen, self._labelled_examples(whole))
        return self._samples.setdefault((n_rows, whole), self.take(chosen, whole))

    def take(self, numbers: Array, whole_sequences: bool = False) -> Sample:
        """The subsequences, or whole sequences, with these numbers, counted through all partitions."""
        ascending, order = np.unique(numbers, return_inverse=True)
        wanted = _by_partition(ascending, self._sizes(whole_sequences))
        taken = self.partitions.map(partial(subsample.take, whole_sequences=whole_sequences), wanted)
        sample = subsample.stacked(list(taken))
        return sample if np.array_equal(ascending, numbers) else sample.reordered(order)

    def _sizes(self, whole_sequences: bool) -> Array:
        return self.counts.sequences if whole_sequences else self.counts.subsequences

    def _labelled_examples(self, whole_sequences: bool) -> Array:
        """The numbers of a few subsequences, or whole sequences, for each label."""
        wanted: dict[int, dict[int, Array]] = {}
        for label in np.flatnonzero(self.counts.labels.any(axis=0)):
            sizes = self.counts.labels[:, label]
            for number, ranks in _by_partition(
                spaced_indices(sizes.sum(), _EXAMPLES_PER_LABEL), sizes
            ).items():
                wanted.setdefault(number, {})[int(label)] = ranks
        wanted, sizes = dict(sorted(wanted.items())), self._sizes(whole_sequences)
        found = self.partitions.map(
            partial(subsample.holding_labels, whole_sequences=whole_sequences), wanted
        )
        numbers = [own + sizes[:number].sum() for number, own in zip(wanted, found, strict=True)]
        return np.concatenate([np.zeros(0, np.intp), *numbers])


def _prepare(template: HMM, data: Sequences) -> Rows:
    """A sequence of no weight is made missing, so that a fit may rule out what only it shows."""
    rows = template.prepare(data)
    if rows.row_weights is None or rows.row_weights.all():
        return rows
    is_kept = rows.row_weights > 0
    labels = None if rows.labels is None else np.where(is_kept, rows.labels, -1)
    return replace(rows, values=np.where(is_kept[:, None], rows.values, np.nan), labels=labels)


def _expectations(
    model: HMM, engine: Engine, of_emission: Any, of_moves: Any, of_starts: Any, rows: Rows
) -> tuple[float, Expectations]:
    problem = model.problem(rows)
    of_moves = of_moves or model.transitions.statistics
    of_starts = of_starts or partial(model.initial.statistics, model)
    if problem.chain.n_histories == 1:
        return engine.expectations(problem, of_emission, of_moves, of_starts)
    # The start and the transitions know nothing of the emission's memory.
    by_state = problem.chain.by_state
    score, expected = engine.expectations(
        problem,
        of_emission,
        lambda covariates, counts: of_moves(covariates, by_state(counts)),
        lambda covariates, smoothed: of_starts(covariates, by_state(smoothed)),
    )
    names = "start_counts", "transition_counts", "end_counts"
    return score, expected._replace(**{name: by_state(getattr(expected, name)) for name in names})


def _log_likelihood(model: HMM, engine: Engine, rows: Rows) -> float:
    return engine.log_likelihood(model.problem(rows), must_be_possible=True)


def _count(template: HMM, rows: Rows) -> tuple[tuple[Any, ...], bool]:
    """One partition's entry in each field of `Counts`, and whether it has a column of labels."""
    scored = 0.0
    for block in slices(len(rows)):
        is_scored = template.emission.scored_rows(rows.values[block])
        scored += (
            np.count_nonzero(is_scored) if rows.row_weights is None else rows.row_weights[block] @ is_scored
        )
    known = np.zeros(0, int) if rows.labels is None else rows.labels[rows.labels >= 0]
    labels = np.bincount(known, minlength=template.n_states)
    counts = len(rows), scored, len(rows.stops), subsample.per_sequence(rows).sum(), labels
    return counts, rows.labels is not None


def _by_partition(numbers: Array, sizes: Array) -> dict[int, Array]:
    """Ascending numbers that count through all partitions, as numbers within each partition that has any."""
    stops = sizes.cumsum()
    shares = enumerate(np.split(numbers, numbers.searchsorted(stops[:-1])))
    return {partition: own - (stops[partition] - sizes[partition]) for partition, own in shares if len(own)}
