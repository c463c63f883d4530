"""Find the separator and the header from the first lines of a text table.

DuckDB's sniffer is not used. It splits `1,5;2,5` at the commas, and one ragged row makes it read the
whole file as a single column.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

from sojourn.errors import DataError
from sojourn.tables.numbers import MISSING_NUMBERS

HEAD_LINES = 200
NO_SEPARATOR = "\x1f"  # for a single column: a character that text does not hold
_SEPARATORS = "\t;|,"  # the comma comes last, as it also turns up inside numbers
_NUMBER_OR_DATE = re.compile(r"[-+$€£(]*[.,]?\d[\d\s.,:/TQZeE%)+-]*")
_COMMA_NUMBER = re.compile(r"\s*([-+]?[\d.]+(,[\d.]+)?([eE][-+]?\d+)?|NA)?\s*")
# As numpy.savetxt writes. A point before a space shows that the spaces do not group thousands.
_SPACED_NUMBERS = re.compile(r"(?=.*(\.\S*|nan) \S)([-+.\deE]+|nan)( ([-+.\deE]+|nan))+\n?")
_OTHER_FORMAT = re.compile(r'(?is)\s*(\[\s*)?\{\s*"|\s*<(!doctype|html|\?xml)|.*\x00')  # JSON, markup, binary
_FASTA = re.compile(r"(?i)\s*>.*\n[A-Z]+$", re.MULTILINE)

Row = list[str]

csv.field_size_limit(1 << 21)  # DuckDB takes rows of up to 2 MB, so this must take such cells


@dataclass(frozen=True)
class Dialect:
    """How a text table is laid out: its separator, its column names and where its data start."""

    separator: str
    names: list[str]
    first_data_row: int  # from 0, counting blank lines
    width: int  # may exceed the names, if rows end in a separator

    @property
    def min_width(self) -> int:
        """The cells that a row must have. A header may end in a separator where the rows do not."""
        named = [i + 1 for i, name in enumerate(self.names) if name != f"column{i + 1}"]
        return max(named, default=len(self.names))


def find_dialect(lines: list[str], name: str) -> Dialect:
    """The dialect of the table that starts with these lines. `name` is the file's, for messages."""
    if _OTHER_FORMAT.match("".join(lines)):
        raise DataError("this is not a table; give a CSV, TSV or Parquet file", place=name)
    if _FASTA.match("".join(lines)):
        raise DataError("this is FASTA, which is read only from a file named .fa or .fasta", place=name)
    separator = _find_separator(lines)
    rows = [[cell.strip() for cell in row] for row in split_rows(lines, separator)]
    if not any(map(any, rows)):
        raise DataError("the file is empty", place=name)
    top = _skip_titles(rows)
    below = [row for row in rows[top + 1 :] if any(row)]
    if stacked := _stacked_names(rows[top : top + 3]):
        return Dialect(separator, stacked, top + 3, max(map(len, rows[top:])))
    has_header = _is_header(rows[top], below)
    if has_header and len(below) > 1 and _count_values(below[0]) == 0 and _count_values(below[1]) > 1:
        cells = ", ".join(repr(cell) for cell in below[0][:5] if cell)
        raise DataError(
            f"{cells} looks like a second header or a row of units; keep only the row of column names",
            place=f"{name}, row {rows.index(below[0], top + 1) + 1}",
        )
    names = [cell if cell and has_header else f"column{i + 1}" for i, cell in enumerate(rows[top])]
    return Dialect(separator, names, top + 1 if has_header else top, max(map(len, rows[top:])))


def _stacked_names(rows: list[Row]) -> list[str] | None:
    """The names in a header of three rows, as yfinance saves prices: `Price,Close`, `Ticker,X`, `Date,`."""
    if len(rows) < 3 or {row[0] for row in rows[:2] if row} != {"Price", "Ticker"} or any(rows[2][1:]):
        return None
    fields, tickers = sorted(rows[:2])
    if len(fields) != len(tickers) or not rows[2]:
        return None
    names = fields if len(set(tickers[1:])) == 1 else list(map("_".join, zip(fields, tickers, strict=True)))
    return [rows[2][0], *names[1:]]


def split_rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """The cells of each row. A quoted cell may span lines, and a blank line has no cells."""
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _find_separator(lines: list[str]) -> str:
    """The separator that cuts most lines into the same number of cells."""
    filled = [line for line in lines if line.strip()]
    if filled and "," not in filled[0] and all(map(_COMMA_NUMBER.fullmatch, filled[1:])) and filled[1:]:
        return NO_SEPARATOR  # one column, perhaps with decimal commas, which need no quotes there

    def agreement(separator: str) -> float:
        widths = [len(row) for row in split_rows(filled, separator)]
        return max(Counter(width for width in widths if width > 1).values(), default=0) / max(len(widths), 1)

    best = max(_SEPARATORS, key=agreement)
    if agreement(best) >= 0.5:
        return best
    return " " if filled[1:] and all(map(_SPACED_NUMBERS.fullmatch, filled[1:])) else NO_SEPARATOR


def _skip_titles(rows: list[Row]) -> int:
    """The index of the table's first row, under any titles and export details."""
    filled = [i for i, row in enumerate(rows) if any(row)]
    width = Counter(len(rows[i]) for i in filled).most_common(1)[0][0]
    for position in range(len(filled) // 2, 0, -1):
        above, rest = [rows[i] for i in filled[:position]], [rows[i] for i in filled[position:]]
        if filled[position] > filled[position - 1] + 1 and _starts_table(above, rest[0], rest[1:]):
            return filled[position]
    for i, following in pairwise(filled):
        row = rows[i]
        is_title = width > 1 and (len(row) != width or not any(row[1:]) or row[0] == "sep=")
        if not is_title or (_count_values(rows[following]) and len(rows[following]) == width):
            return i
    return filled[0]


def _starts_table(above: list[Row], row: Row, below: list[Row]) -> bool:
    """Whether a row after a gap is the header. Details above it, like `Rows,250`, may pass for data."""
    if not below or _count_values(row):
        return False
    if all(map(_count_values, below[:3])):
        return _value_mask(below[0]) not in map(_value_mask, above)
    symbols = set(map(tuple, below))
    return len(symbols) <= len(below) / 2 and symbols.isdisjoint(map(tuple, [*above, row])) and len(row) == 1


def _is_header(row: Row, below: list[Row]) -> bool:
    """Whether the first row names the columns, judged against the rows below it."""
    cells = [cell for cell in row if cell]
    if not below:
        return _count_values(row) == 0
    if cells == [str(i) for i in range(len(cells))] and any("." in cell for cell in below[0]):
        return True  # pandas numbers the columns of an unnamed frame
    if _count_values(row) == 0:
        return len(row) > 1 or row not in below  # a column of symbols repeats its first line
    return _count_values(row) < len(cells) and _value_mask(row) != _value_mask(below[0])


def _value_mask(row: Row) -> list[bool]:
    """Which cells are numbers, dates or missing values, and so not names."""
    return list(map(_is_value, row))


def _is_value(cell: str) -> bool:
    return bool(_NUMBER_OR_DATE.fullmatch(cell)) or cell.lower() in MISSING_NUMBERS


def _count_values(row: Row) -> int:
    return sum(_value_mask(row))
