"""Refusing a file's name where its records or intervals are wanted, with a pointer to the reader."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from sojourn.errors import DataError
from sojourn.files.bed import Interval
from sojourn.files.fasta import Record

Item = TypeVar("Item")


def each_record(records: Iterable[Record]) -> Iterator[Record]:
    return _each(records, Record, "sojourn.files.fasta.read_records")


def each_interval(intervals: Iterable[Interval]) -> Iterator[Interval]:
    return _each(intervals, Interval, "sojourn.files.bed.read_bed")


def _each(given: Iterable[Item], kind: type[Item], reader: str) -> Iterator[Item]:
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        wanted = f"a list of {kind.__name__}s, such as {reader}(path) gives"
        raise DataError(f"{given!r:.60} is not {wanted}")
    return iter(given)
