"""Find the separator and the header from the first lines of a text table.

DuckDB's sniffer is not used. It splits `1,5;2,5` at the commas, and one ragged row makes it read the
whole file as a single column.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise, takewhile, zip_longest

from sojourn.errors import DataError
from sojourn.tables.numbers import MISSING_NUMBERS

HEAD_LINES = 200
NO_SEPARATOR = "\x1f"  # for a single column: a character that text does not hold
_SEPARATORS = "\t;|,"  # the comma comes last, as it also turns up inside numbers
# Separators of several characters stand for layouts that only `split_rows` can split.
_COMMAS_THEN_SEMICOLON, _SPACES, _SPACES_AROUND_STAMPS = ",;", "spaces", "spaces around timestamps"
_SPACED_CELL = {
    _SPACES: re.compile(r'"[^"]*"|\S+'),
    _SPACES_AROUND_STAMPS: re.compile(r'\d+[-/.]\w+[-/.]\d+ \d\d?:\d\d\S*(?: [AP]M\b)?|"[^"]*"|\S+'),
}
COMMENT = re.compile(r"#(?!N/A)|track .*=|browser (position|hide|dense|pack|squish|full) ")
_NUMBER_OR_DATE = re.compile(r"[-+$€£(]*[.,]?\d[\d\s.,:/TQZeE%)+-]*")
_COMMA_NUMBER = re.compile(r"\s*([-+]?[\d.]+(,[\d.]+)?([eE][-+]?\d+)?|NA)?\s*")
_GROUPED_NUMBER = re.compile(r"[-+$€£ ]*\d{1,3}(\s\d{3})*([.,]\d+)?[ $€£%]*\s*")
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


def find_dialect(lines: list[str], name: str, separator: str | None = None) -> Dialect:
    """The dialect of the table that starts with these lines. `name` is the file's, for messages."""
    if _OTHER_FORMAT.match("".join(lines)):
        cause = "this is not a table; give a CSV, TSV, Excel or Parquet file, or name its --encoding"
        raise DataError(cause, place=name)
    if _FASTA.match("".join(lines)):
        raise DataError("this is FASTA, which is read only from a file named .fa or .fasta", place=name)
    comments = _comments(lines)
    separator = separator or _find_separator(lines[len(comments) :], comments)
    rows = _first_block([[] for _ in comments] + _cells(lines[len(comments) :], separator))
    if not any(map(any, rows)):
        raise DataError("the file is empty", place=name)
    top = _skip_titles(rows)
    below = [row for row in rows[top + 1 :] if any(row)]
    start = top + _header_rows(rows[top:]) if _is_header(rows[top], below) else top
    header = rows[top:start]
    if not header:  # the last comment may hold the names
        uncommented = [
            line.lstrip("# ") if line[1:2] != separator else line for line in comments if line.strip()
        ]
        last = _cells(uncommented[-1:], separator)
        header = [row for row in last if len(row) == len(rows[top]) and _is_header(row, rows[top:])]
    names = _names(header) if header else [""] * len(rows[top])
    names = [cell or f"column{i + 1}" for i, cell in enumerate(names)]
    return Dialect(separator, names, start, max(map(len, rows[top:])))


def split_rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """The cells of each row. A quoted cell may span lines, and a blank line has no cells."""
    if spaced := _SPACED_CELL.get(separator):
        return ([cell.strip('"') for cell in spaced.findall(line)] for line in lines)
    if separator == _COMMAS_THEN_SEMICOLON:
        lines, separator = (line.rstrip("; \r\n") + "\n" for line in lines), ","
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def starts_second_table(lines: list[str], dialect: Dialect) -> bool:
    """Whether the lines after a gap are titles, if any, then a header and a row of values."""
    rows = [row for row in _cells(lines, dialect.separator) if any(row)]
    titles = list(takewhile(lambda row: not any(row[1:]) and not _count_values(row), rows))
    header, *below = rows[len(titles) :] or [[]]
    names = [cell for cell in header if cell]
    if len(set(names)) < max(len(names), 2) or _count_values(header) or not below:
        return False
    # Otherwise a name beside one bad number would pass for a header.
    stands_out = header == dialect.names or len(header) != len(dialect.names)
    return _count_values(below[0]) >= (1 if stands_out else 2) and all(
        re.search(r"\w", cell) for cell in names
    )


def _cells(lines: list[str], separator: str) -> list[Row]:
    return [[cell.strip() for cell in row] for row in split_rows(lines, separator)]


def _comments(lines: list[str]) -> list[str]:
    """The comments and blank lines at the top. There are none if data start like them, as `#ff0000` does."""
    top = list(takewhile(lambda line: COMMENT.match(line) or not line.strip(), lines))
    rest = lines[len(top) :]
    return top if rest and not any(re.match(r"#(?!N/A)\w", line) for line in rest) else []


def _find_separator(lines: list[str], comments: list[str]) -> str:
    """The separator that cuts most lines into the same number of cells."""
    filled = [line for line in lines if line.strip()]
    bare = [line.rstrip("; \r\n") for line in filled]
    if not any(";" in line for line in bare):
        ends_in_semicolon = sum(line.rstrip().endswith(";") for line in filled) > len(filled) / 2
        # One column may have decimal commas, which need no quotes there.
        is_one_column = bare[1:] and all(map(_COMMA_NUMBER.fullmatch, bare[1:]))
        if is_one_column and len(_cells(bare[:1], ",")[0]) == 1:
            return ";" if ends_in_semicolon else NO_SEPARATOR
        if ends_in_semicolon and _agreement(bare, ",") >= 0.5 and not all(map(_COMMA_NUMBER.fullmatch, bare)):
            return _COMMAS_THEN_SEMICOLON
    best = max(_SEPARATORS, key=lambda separator: _agreement(filled, separator))
    if _agreement(filled, best) >= 0.5:
        return best
    return _spacing([line.lstrip("# ") for line in comments[-1:]], filled) or NO_SEPARATOR


def _agreement(lines: list[str], separator: str) -> float:
    """The share of rows that have the commonest number of cells above one."""
    widths = [len(row) for row in split_rows(lines, separator)]
    return max(Counter(width for width in widths if width > 1).values(), default=0) / max(len(widths), 1)


def _spacing(comment: list[str], lines: list[str]) -> str | None:
    """How spaces separate these lines' cells. None if they group thousands, or stand within symbols."""
    if all(map(_GROUPED_NUMBER.fullmatch, lines[1:])) or _agreement(lines, _SPACES_AROUND_STAMPS) < 0.5:
        return None
    # A date and a time are one cell, unless the header has a name for each.
    best = max(_SPACES_AROUND_STAMPS, _SPACES, key=lambda spaces: _agreement(comment + lines, spaces))
    rows = _cells(lines, best)
    n_values = sorted(map(_count_values, rows))[len(rows) // 2]
    is_varied = _agreement(lines, best) == 1 and len(set(lines)) > len(lines) / 2
    if n_values < (1 if is_varied else 2):
        return None
    return " " if rows == [line.rstrip("\n").split(" ") for line in lines] else best


def _first_block(rows: list[Row]) -> list[Row]:
    """The rows above the first gap that follows data, so that a second table does not decide the layout."""
    for gap in (i for i, row in enumerate(rows) if i > 3 and not any(row) and any(rows[i - 1])):
        counts = [_count_values(row) for row in rows[max(gap - 20, 0) : gap]]
        if min(counts[-3:]) > 1 or (
            len(counts) == 20 and min(counts) > 0
        ):  # details are fewer and have names
            return rows[:gap]
    return rows


def _header_rows(rows: list[Row]) -> int:
    """How many rows the header has. A further one has words where the data have values, as units do."""
    for count in (3, 2):
        data = [row for row in rows[count:] if any(row)]
        if not data or _count_values(rows[count - 1]):
            continue
        mask = _value_mask(data[0])
        symbols = {row[i] for row in data for i in range(min(len(row), len(mask))) if row[i] and not mask[i]}
        if all(
            any(cell and valued and not _is_value(cell) for cell, valued in zip(row, mask, strict=False))
            and (sum(mask) > 1 or not row[0])
            and symbols.isdisjoint(row)
            for row in rows[1:count]
        ):
            return count
    return 1


def _names(header: list[Row]) -> list[str]:
    """The names in a header of one to three rows."""
    if len(header) == 3 and not any(header[2][1:]):
        # As pandas writes levels: each row starts with its level's name, and the index is named below them.
        return [header[2][0], *_joined([row[1:] for row in sorted(header[:2])])]
    groups, names = header[0], header[:2][-1]
    if not all(groups[1:]) and all(names) and len(set(names)) == len(names) == len(groups):
        return names  # which need no help from the merged cells above them
    return _joined(header)


def _joined(header: list[Row]) -> list[str]:
    """Each column's cells in the header, joined by `_`, from as few rows as tell the columns apart."""
    columns = list(zip_longest(*header, fillvalue=""))
    names = [""] * len(columns)
    for depth, level in enumerate(zip(*columns, strict=True), start=1):
        # A merged cell has its text in the first of its columns only.
        cells = accumulate(level, lambda left, cell: cell or left) if depth < len(header) else level
        parts = zip(names, cells, columns, strict=True)
        names = ["_".join(filter(None, (name, cell))) if any(column) else "" for name, cell, column in parts]
        if len(set(filter(None, names))) == sum(map(bool, names)):
            break
    return [name or next(filter(None, column), "") for name, column in zip(names, columns, strict=True)]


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
    return _count_values(row) < len(cells) and _value_mask(row) != _value_mask(below[0][: len(row)])


def _value_mask(row: Row) -> list[bool]:
    """Which cells are numbers, dates or missing values, and so not names."""
    return list(map(_is_value, row))


def _is_value(cell: str) -> bool:
    return bool(_NUMBER_OR_DATE.fullmatch(cell)) or cell.lower() in MISSING_NUMBERS


def _count_values(row: Row) -> int:
    return sum(_value_mask(row))
