"""Known islands: training a model on them, and comparing calls with them."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from sojourn.common.arrays import Array, slices
from sojourn.errors import DataError
from sojourn.files.bed import Interval
from sojourn.files.fasta import UNKNOWN_BASE, Record
from sojourn.model import HMM
from sojourn.tasks.arguments import each_interval, each_record
from sojourn.tasks.islands.models import island_model

_CODES = UNKNOWN_BASE + 1


class Agreement(NamedTuple):
    """The share of known bases that were called, that of called bases that are known, and their F1."""

    recall: float
    precision: float
    f1: float


def compare(called: Iterable[Interval], known: Iterable[Interval]) -> Agreement:
    """How well two sets of islands agree, by base. A base in several intervals counts once.

    Args:
        called: Such as `find_islands` gives.
        known: Such as `sojourn.files.bed.read_bed` gives.

    Examples:
        >>> from sojourn.files.bed import Interval
        >>> compare([Interval("chr1", 0, 30)], [Interval("chr1", 20, 40)])
        Agreement(recall=0.5, precision=0.333..., f1=0.4)
    """
    called, known = list(each_interval(called)), list(each_interval(known))
    n_called, n_known, n_either = map(_covered, (called, known, called + known))
    both = n_called + n_known - n_either
    return Agreement(both / max(n_known, 1), both / max(n_called, 1), 2 * both / max(n_called + n_known, 1))


def train(records: Iterable[Record], known: Iterable[Interval]) -> HMM:
    """Fit the eight-state model to known islands.

    Every state is known, so the fit is a count: of pairs of bases, with one added to each, and of islands.

    Args:
        records: The genome. Only records that have a known island are used.
        known: The islands. The rest of their records counts as outside.

    Returns:
        A model like `island_model`'s, for `find_islands`.

    Examples:
        >>> from sojourn.files.bed import Interval
        >>> from sojourn.files.fasta import Record
        >>> train([Record("demo", b"TATTA" * 40 + b"CGGC" * 50)], [Interval("demo", 200, 400)]).n_states
        8
    """
    known = list(each_interval(known))
    spans = _merged(known)
    everywhere, inside, n_islands = np.zeros((4, 4)), np.zeros((4, 4)), 0
    for record in matched(each_record(records), known):
        if record.name in spans:
            everywhere += _count_pairs(record)
            for start, stop in spans[record.name]:
                inside += _count_pairs(record.part(start, stop))
                n_islands += 1
    outside = everywhere - inside
    if min(inside.sum(), outside.sum()) <= n_islands:
        raise DataError("training needs sequenced bases both inside the annotated islands and outside them")
    return island_model(inside + 1, outside + 1, n_islands / outside.sum(), n_islands / inside.sum())


def matched(records: Iterable[Record], known: list[Interval]) -> Iterator[Record]:
    """Yield the records, checking that `known` fits them. At the end, remove its intervals on no record."""
    ends: dict[str, int] = defaultdict(int)
    for interval in known:
        ends[interval.record] = max(ends[interval.record], interval.stop)
    names = []
    for record in records:
        if ends.get(record.name, 0) > len(record):
            cause = (
                f"the annotation reaches {ends[record.name]:,}, but {record.name!r} ends at {len(record):,}"
            )
            raise DataError(f"{cause}; is it of another assembly?")
        names.append(record.name)
        yield record
    if absent := ends.keys() - names:
        if len(absent) == len(ends):
            raise DataError(
                f"the annotation is on records such as {min(absent)!r}, but the genome has {names[:3]}"
            )
        cause = f"the genome lacks {len(absent):,} of the annotation's records, such as {min(absent)!r}"
        warnings.warn(f"{cause}; their islands are left out", stacklevel=2)
        known[:] = [interval for interval in known if interval.record not in absent]


def _merged(intervals: Iterable[Interval]) -> dict[str, list[list[int]]]:
    """Each record's starts and stops, with intervals that touch or overlap joined."""
    merged: dict[str, list[list[int]]] = defaultdict(list)
    for record, start, stop, _ in sorted(intervals):
        if merged[record] and start <= merged[record][-1][1]:
            merged[record][-1][1] = max(merged[record][-1][1], stop)
        elif start < stop:
            merged[record].append([start, stop])
    return merged


def _covered(intervals: Iterable[Interval]) -> int:
    return sum(stop - start for spans in _merged(intervals).values() for start, stop in spans)


def _count_pairs(record: Record) -> Array:
    """(4, 4): how often each base is followed by each."""
    counts = np.zeros(_CODES**2)
    for rows in slices(len(record)):
        bases = record.part(rows.start, rows.stop + 1).bases()
        counts += np.bincount(bases[:-1] * _CODES + bases[1:], minlength=len(counts))
    return counts.reshape(_CODES, _CODES)[:UNKNOWN_BASE, :UNKNOWN_BASE]
