"""Recognise a genomic track, whose rows are bins along chromosomes, and read the bins' coordinates."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from sojourn.common.arrays import Array
from sojourn.tables.cells import sample
from sojourn.tables.numbers import DecimalMark, holds_numbers, read_number_columns
from sojourn.tables.table import SAMPLE_CELLS, Table, TableColumn

CHROMOSOME_NAME = re.compile(r"(?i)chr([\d_]|[XYZWMC]$|MT$|Un|[IVX]+$)|(scaffold|contig)_?\d|N[CTW]_\d")
_SPELLINGS = (  # of the chromosome, the start and the end, in lower case and with letters only
    re.compile(r"(chr|chrom|chromosome|contig|scaffold)(name)?|seqnames?|seqid"),
    re.compile(r"(chr|chrom|bin|window)?(start|begin)(pos|position|bp)?"),
    re.compile(r"(chr|chrom|bin|window)?(end|stop)(pos|position|bp)?"),
)
_BEDGRAPH_NAMES = ["column1", "column2", "column3", "column4"]
_WHOLE_NUMBER = re.compile(r"[0-9]+(\.0)?")
_THOUSANDS: dict[DecimalMark, re.Pattern[str]] = {  # as they are grouped beside each decimal mark
    "point": re.compile(r"[1-9]\d{0,2}(,\d{3})*"),
    "comma": re.compile(r"[1-9]\d{0,2}(\.\d{3})*"),
}
_LAST_POSITION = 2**53  # up to which a float holds every whole number


@dataclass(frozen=True)
class Bins:
    """The names of the columns that place each bin.

    As in BED, positions count from 0 and leave out the end, unless they count `from_one` and include it.
    """

    chromosome: str
    start: str
    end: str
    from_one: bool = False

    @property
    def names(self) -> tuple[str, str, str]:
        return self.chromosome, self.start, self.end

    def read(self, table: Table, decimal: DecimalMark | None) -> tuple[Array, Array]:
        """Each row's start and end, as BED counts them. Only an empty row may lack them, and gets 0."""
        start, end = table.column(self.start), table.column(self.end)
        numbers = read_number_columns(table, [start, end], _decimal_mark(table, end) or decimal)
        first = int(self.from_one)
        for column, (values, _) in numbers.items():
            is_bad = ~((values >= first) & (values <= _LAST_POSITION) & (values == np.floor(values)))
            if is_bad.any():
                complaint = f"is not a position, which is a whole number from {first}"
                table.reject_any(is_bad & table.array(table.is_filled).filled(), column, complaint)
        starts, ends = numbers[start].values - first, numbers[end].values
        table.reject_any(ends <= starts, end, "is not after the bin's start; correct or delete the row")
        return np.nan_to_num(starts).astype(np.int64), np.nan_to_num(ends).astype(np.int64)


def find_bins(table: Table) -> Bins | None:
    """The table's bins, by the names in its header, or else by the shape of a bedGraph."""
    names = [column.name for column in table.columns]
    if names[: len(_BEDGRAPH_NAMES)] == _BEDGRAPH_NAMES:
        cells = ", ".join(f"coalesce({column.text}, '')" for column in table.columns[: len(_BEDGRAPH_NAMES)])
        rows = table.database.connection.execute(f"SELECT {cells} FROM cells LIMIT {SAMPLE_CELLS}").fetchall()
        return Bins(names[0], names[1], names[2]) if is_bedgraph(rows) else None
    found = bin_names(names)
    if not found or not holds_numbers(table, table.column(found[1])):
        return None
    return Bins(*found, _counts_from_one(table, *found[1:]))


def bin_names(header: Sequence[str]) -> tuple[str, str, str] | None:
    """The first names in a header that spell a chromosome, a start and an end, if it has all three."""
    words = {name: re.sub(r"[\W_]", "", name).lower() for name in header}
    chromosome, start, end = (
        next((name for name in header if spelling.fullmatch(words[name])), None) for spelling in _SPELLINGS
    )
    return (chromosome, start, end) if chromosome and start and end else None


def is_bedgraph(rows: Sequence[Sequence[str]]) -> bool:
    """Whether most of these rows are a name, a start, a later end and values.

    Under names that could be anything, such as 1 or 2L, most bins must begin where the one before ends,
    and at many different places, which small counts would not.
    """
    bins = [row for row in rows if len(row) > 3 and all(map(_WHOLE_NUMBER.fullmatch, row[1:3]))]
    if 2 * sum(float(row[1]) < float(row[2]) for row in bins) <= len(rows):
        return False
    if any(CHROMOSOME_NAME.match(row[0]) for row in bins):
        return True
    n_adjacent = sum(one[0] == other[0] and one[1] != one[2] == other[1] for one, other in pairwise(bins))
    return 2 * n_adjacent >= len(bins) and len({row[1] for row in bins}) > np.sqrt(len(bins))


def _decimal_mark(table: Table, positions: TableColumn) -> DecimalMark | None:
    """The mark that makes whole numbers of positions such as 10,000 or 10.000, if they are so written."""
    (cells,) = sample(table, [positions])
    marks = [mark for mark, grouped in _THOUSANDS.items() if all(map(grouped.fullmatch, cells))]
    return marks[0] if len(marks) == 1 else None


def _counts_from_one(table: Table, start: str, end: str) -> bool:
    """Whether most bins start one past another's end, as in 1-1000 and 1001-2000."""
    ungrouped = (
        rf"regexp_replace({table.column(name).text}, '[,. ](\d\d\d)', '\1', 'g')" for name in (start, end)
    )
    first, last = (f"try_cast({digits} AS DOUBLE)" for digits in ungrouped)
    is_an_end = f"IN (SELECT {last} FROM cells)"
    n_past, n_at, least = table.one(
        f"count(*) FILTER ({first} - 1 {is_an_end}), count(*) FILTER ({first} {is_an_end}), min({first})"
    )
    return bool(2 * n_past >= len(table) and n_past > n_at and least >= 1)
