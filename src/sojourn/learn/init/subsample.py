"""Short subsequences of long data, which stand in for the whole while initial models are compared."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from sojourn.common.arrays import Array, ranges
from sojourn.inference.problem import Rows

_LENGTH = 256


class Sample(NamedTuple):
    """Subsequences as sequences of their own, and how far (0 to 1) each row was through its sequence."""

    rows: Rows
    position: Array

    def reordered(self, order: Array) -> "Sample":
        begins, lengths = (own[order] for own in cut(self.rows, whole_sequences=True))
        return Sample(self.rows.pieces(begins, lengths), self.position[ranges(begins, lengths)])


def per_sequence(rows: Rows) -> Array:
    """How many subsequences each sequence is cut into."""
    return np.asarray((rows.lengths + _LENGTH - 1) // _LENGTH)


def cut(rows: Rows, whole_sequences: bool = False) -> tuple[Array, Array]:
    """The beginnings and lengths of subsequences that cover the rows, each within a sequence."""
    lengths = rows.lengths
    if whole_sequences:
        return rows.stops - lengths, lengths
    counts = per_sequence(rows)
    begins = np.repeat(rows.stops - lengths, counts) + ranges(np.zeros_like(counts), counts) * _LENGTH
    return begins, np.diff(begins, append=len(rows))


def take(rows: Rows, numbers: Array, whole_sequences: bool) -> Sample:
    """The subsequences with these numbers, among those that `cut` makes."""
    begins, lengths = (own[numbers] for own in cut(rows, whole_sequences))
    sequence = np.repeat(rows.stops.searchsorted(begins, side="right"), lengths)
    position = 1 - (rows.stops[sequence] - ranges(begins, lengths) - 0.5) / rows.lengths[sequence]
    return Sample(rows.pieces(begins, lengths), position)


def holding_labels(rows: Rows, ranks: Mapping[int, Array], whole_sequences: bool) -> Array:
    """The numbers of the subsequences that hold, for each label, the `ranks[label]`th rows to bear it."""
    assert rows.labels is not None
    order = rows.labels.argsort(kind="stable")
    firsts = rows.labels[order].searchsorted(list(ranks))
    found = order[np.concatenate([first + own for first, own in zip(firsts, ranks.values(), strict=True)])]
    return np.asarray(cut(rows, whole_sequences)[0].searchsorted(found, side="right") - 1)


def _joined(arrays: list[Any]) -> Array | None:
    return None if arrays[0] is None else np.concatenate(arrays)


def stacked(samples: list[Sample]) -> Sample:
    if len(samples) == 1:
        return samples[0]
    each = [sample.rows for sample in samples]
    labels = [np.full(len(rows), -1, np.int8) if rows.labels is None else rows.labels for rows in each]
    weights = [np.ones(len(rows.stops)) if rows.weights is None else rows.weights for rows in each]
    rows = Rows(
        np.concatenate([rows.values for rows in each]),
        np.concatenate([rows.lengths for rows in each]).cumsum(),
        each[0].titles,
        _joined([rows.covariates for rows in each]),
        np.concatenate(labels) if any(rows.labels is not None for rows in each) else None,
        _joined([rows.start_covariates for rows in each]),
        np.concatenate(weights) if any(rows.weights is not None for rows in each) else None,
    )
    return Sample(rows, np.concatenate([sample.position for sample in samples]))
