"""BED files: intervals of named sequences, counted from 0, with the end left out."""

from collections.abc import Iterable
from typing import NamedTuple

from sojourn.common.atomic import PathLike
from sojourn.errors import DataError
from sojourn.files.lines import write_lines
from sojourn.files.text import numbered_lines

_NOT_DATA = ("track", "browser")


class Interval(NamedTuple):
    """Bases `start` to `stop - 1` of a record, counted from 0: a line of a BED file."""

    record: str
    start: int
    stop: int
    name: str = "."


def is_bed(path: PathLike | None) -> bool:
    """Whether an output's name asks for BED."""
    return path is not None and str(path).lower().endswith((".bed", ".bed.gz"))


def read_bed(path: PathLike) -> list[Interval]:
    """The first three columns of a BED file, which may be compressed, in the order of its lines."""
    intervals: list[Interval] = []
    with open(path, "rb") as file:
        for number, line in numbered_lines(file, str(path), errors="replace"):
            fields = line.split()
            if not fields or fields[0] in _NOT_DATA or fields[0].startswith("#"):
                continue
            is_header = not intervals and len(fields) >= 3 and fields[1].lower().endswith("start")
            if not is_header:
                intervals.append(_interval(fields, f"{path}, line {number}"))
    if not intervals:
        raise DataError("the file has no intervals", place=str(path))
    return intervals


def _interval(fields: list[str], place: str) -> Interval:
    if len(fields) < 3 or not all(field.isdecimal() and len(field) < 19 for field in fields[1:3]):
        found = " ".join(fields[:3])[:60]
        raise DataError(f"{found!r} is not BED: a name, a start and an end, between tabs", place=place)
    interval = Interval(fields[0], int(fields[1]), int(fields[2]))
    if interval.stop < interval.start:
        raise DataError(f"the end, {interval.stop}, comes before the start, {interval.start}", place=place)
    return interval


def write_bed(intervals: Iterable[Interval], path: PathLike | None) -> None:
    """Four columns, to standard output if there is no path. A name ending in .gz is compressed."""
    write_lines(("\t".join(map(str, interval)) for interval in intervals), path)
