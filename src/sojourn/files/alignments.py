"""Multiple alignments of proteins, in Stockholm format or as aligned FASTA."""

import math
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from pathlib import Path

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array
from sojourn.common.atomic import PathLike
from sojourn.common.checks import require_choice
from sojourn.common.standard_input import input_name
from sojourn.errors import DataError
from sojourn.files import fasta
from sojourn.files.hmmer3 import THRESHOLDS
from sojourn.files.lines import write_lines
from sojourn.files.proteins import CODES, GAPS, refuse_strangers

_FASTA_NAME = re.compile(r"\.(afa|a2m|fa|faa|fas|fasta|mfa)(\.(gz|bz2|xz))?$", re.IGNORECASE)
_FASTA_WIDTH = 60
_GAPS_AS_A_LETTER = str.maketrans(GAPS, "X" * len(GAPS))


@dataclass(frozen=True, eq=False)
class Alignment:
    """Proteins in rows of equal length, with any of `-._~` for a gap.

    Args:
        names: One word for each row.
        rows: The aligned letters, in either case.
        name: The family's. `accession` and `description` are also its own.
        thresholds: Its curated scores "GA", "TC" and "NC": bits for a protein and for a domain.
        reference: "x" over each match column and "." over the others, as `align` gives it.
        sureness: For each row, a character for each residue's posterior probability, likewise.
        descriptions: For each row, the rest of its FASTA header, likewise.
        place: Where it was read, for messages.

    Examples:
        >>> Alignment(["a", "b"], ["MK-L", "MRVL"]).width
        4
    """

    names: Sequence[str]
    rows: Sequence[str]
    name: str = "alignment"
    accession: str = ""
    description: str = ""
    thresholds: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    reference: str = ""
    sureness: Sequence[str] = ()
    descriptions: Sequence[str] = ()
    place: str = "the alignment"

    def __post_init__(self) -> None:
        if len(self.names) != len(self.rows):
            raise DataError(f"there are {len(self.names)} names but {len(self.rows)} rows", place=self.place)
        if not any(self.rows):
            raise DataError("the alignment has no sequences", place=self.place)
        usual = Counter(map(len, self.rows)).most_common(1)[0][0]
        for name, row in zip(self.names, self.rows, strict=True):
            place = f"{self.place}, sequence {name!r}"
            if len(row) != usual:
                cause = f"it has {len(row):,} columns where others have {usual:,}, so they are not aligned"
                raise DataError(cause, place=place)
            refuse_strangers(row.translate(_GAPS_AS_A_LETTER), b"", f"{place}, column")
        require_size(len(self.rows), usual, self.place)

    @property
    def width(self) -> int:
        return len(self.rows[0])

    def codes(self) -> Array:
        """(rows, columns) residue codes, and NOT_A_LETTER for a gap."""
        return np.frombuffer("".join(self.rows).encode().translate(CODES), np.uint8).reshape(-1, self.width)


def require_size(n_rows: int, width: int, place: str) -> None:
    if n_rows * width > limits.ALIGNMENT_CELLS:
        size = f"{n_rows:,} sequences in {width:,} columns"
        raise DataError(f"{size} are too many: the limit is {limits.ALIGNMENT_CELLS:,} cells", place=place)


def read_alignments(path: PathLike) -> Iterator[Alignment]:
    r"""Read Stockholm or aligned FASTA, whichever the file holds.

    Args:
        path: A file, which may be compressed, or "-" for standard input.

    Returns:
        An iterator of the alignments, of which Stockholm may hold many. One without a `#=GF ID` line is
        named after the file.

    Examples:
        >>> from pathlib import Path
        >>> _ = Path("demo.afa").write_text(">a\nMK-L\n>b\nMRVL\n")
        >>> [(alignment.name, alignment.rows) for alignment in read_alignments("demo.afa")]
        [('demo', ['MK-L', 'MRVL'])]
    """
    title, texts = input_name(path), fasta.blocks(path)
    stem = "_".join(Path(re.sub(r"\.(gz|bz2|xz)$", "", title)).stem.split())
    opening = next(texts, "")
    if opening.lstrip().upper().startswith("# STOCKHOLM"):
        lines = (line for text in chain([opening], texts) for line in text.removesuffix("\n").split("\n"))
        yield from _stockholm(enumerate(lines, 1), title, stem)
    elif (first := opening.lstrip()[:20].partition("\n")[0])[:1] in ">#":
        yield _aligned_fasta(fasta.pieces(chain([opening], texts), title), title, stem)
    else:
        cause = f"not an alignment: it begins {first!r}, not with '# STOCKHOLM 1.0' or '>'"
        raise DataError(cause, place=title)


def _aligned_fasta(pieces: Iterable[fasta.Piece], title: str, stem: str) -> Alignment:
    names: list[str] = []
    rows: list[str] = []
    for piece in pieces:
        if rows:
            rows[-1] += "".join(piece.continued.split())
        names += (header.split()[0] for header in piece.headers)
        rows += ("".join(body.split()) for body in piece.bodies)
    filled = [name for name, row in zip(names, rows, strict=True) if row]
    return Alignment(filled, list(filter(None, rows)), stem, place=title)


def _stockholm(lines: Iterator[tuple[int, str]], title: str, stem: str) -> Iterator[Alignment]:
    count = 0
    for number, line in lines:
        if line.strip():
            if not line.lstrip().upper().startswith("# STOCKHOLM"):
                cause = f"an alignment begins with '# STOCKHOLM 1.0', not {line[:20]!r}"
                raise DataError(cause, place=f"{title}, line {number}")
            count += 1
            yield _one_stockholm(lines, title, number, stem if count == 1 else f"{stem}-{count}")


def _one_stockholm(lines: Iterator[tuple[int, str]], title: str, number: int, name: str) -> Alignment:
    """The alignment whose header was line `number`, up to its closing line."""
    place = f"{title}, line {number}"
    parts: dict[str, list[str]] = {}
    notes: dict[str, list[str]] = {}
    thresholds: dict[str, tuple[float, float]] = {}
    block: list[tuple[int, str, str]] = []
    for number, line in lines:
        fields = line.split()
        if not fields or fields == ["//"]:
            _check_block(block, title)
            for _, row_name, letters in block:
                parts.setdefault(row_name, []).append(letters)
            block = []
            if fields:
                return Alignment(
                    list(parts),
                    list(map("".join, parts.values())),
                    "_".join(notes.get("ID", [])) or name,
                    "_".join(notes.get("AC", [])),
                    " ".join(notes.get("DE", [])),
                    thresholds,
                    place=place,
                )
        elif fields[0] == "#=GF" and len(fields) > 2:
            notes.setdefault(fields[1], []).extend(fields[2:])
            if fields[1] in THRESHOLDS:
                thresholds[fields[1]] = _read_thresholds(fields[2:], f"{title}, line {number}")
        elif not fields[0].startswith("#"):
            block.append((number, fields[0], "".join(fields[1:])))
    raise DataError(
        "the alignment has no closing '//': the file may be cut short", place=f"{title}, line {number}"
    )


def _check_block(block: list[tuple[int, str, str]], title: str) -> None:
    """Refuse a line of another width than the rest of its block. A name that comes again begins a block."""
    widths: dict[int, Counter[int]] = {}
    seen: Counter[str] = Counter()
    turns = []
    for _, name, letters in block:
        turns.append(seen[name])
        widths.setdefault(seen[name], Counter())[len(letters)] += 1
        seen[name] += 1
    usual = {turn: counts.most_common(1)[0][0] for turn, counts in widths.items()}
    for (number, name, letters), turn in zip(block, turns, strict=True):
        if len(letters) != usual[turn]:
            cause = f"{name!r} has {len(letters):,} columns where others have {usual[turn]:,}"
            raise DataError(f"{cause}, so they are not aligned", place=f"{title}, line {number}")


def _read_thresholds(words: list[str], place: str) -> tuple[float, float]:
    try:
        scores = [float(word) for word in " ".join(words).replace(";", " ").split()[:2]]
    except ValueError:
        scores = []
    if not (scores and all(map(math.isfinite, scores))):
        raise DataError(f"{' '.join(words)[:40]!r} is not a pair of scores", place=place)
    return scores[0], scores[-1]


def write_alignment(alignment: Alignment, path: PathLike | None, format: str | None = None) -> None:
    """Write an alignment.

    Args:
        alignment: Stockholm keeps its annotations, and needs its rows to have different names.
        path: A file, or None for standard output.
        format: "stockholm" or "fasta". By default FASTA if the name ends as in .afa or .fa.

    Examples:
        >>> write_alignment(Alignment(["a", "b"], ["MK-L", "MRVL"], "demo"), None)
        # STOCKHOLM 1.0
        #=GF ID demo
        <BLANKLINE>
        a MK-L
        b MRVL
        //
    """
    format = format or ("fasta" if path and _FASTA_NAME.search(os.fspath(path)) else "stockholm")
    is_fasta = require_choice("format", format, "stockholm", "fasta") == "fasta"
    write_lines(_fasta_lines(alignment) if is_fasta else _stockholm_lines(alignment), path)


def _fasta_lines(alignment: Alignment) -> Iterator[str]:
    for name, row, description in zip_longest(alignment.names, alignment.rows, alignment.descriptions):
        yield f">{name} {description}" if description else f">{name}"
        yield from (row[first : first + _FASTA_WIDTH] for first in range(0, len(row), _FASTA_WIDTH))


def _stockholm_lines(alignment: Alignment) -> Iterator[str]:
    for name, count in Counter(alignment.names).items():
        if count > 1 or name.startswith(("#", "//")):
            why = f"{count} sequences named {name!r}" if count > 1 else f"the name {name!r}"
            raise DataError(
                f"Stockholm cannot hold {why}; write aligned FASTA instead", place=alignment.place
            )
    labelled = []
    for number, name in enumerate(alignment.names):
        labelled.append((name, alignment.rows[number]))
        if alignment.sureness:
            labelled.append((f"#=GR {name} PP", alignment.sureness[number]))
    if alignment.reference:
        labelled.append(("#=GC RF", alignment.reference))
    notes = {"ID": alignment.name, "AC": alignment.accession, "DE": alignment.description}
    notes |= {kind: "{:.2f} {:.2f};".format(*scores) for kind, scores in alignment.thresholds.items()}
    margin = max(len(label) for label, _ in labelled)
    yield "# STOCKHOLM 1.0"
    yield from (f"#=GF {tag} {note}" for tag, note in notes.items() if note)
    described = zip(alignment.names, alignment.descriptions, strict=False)
    yield from (f"#=GS {name} DE {description}" for name, description in described if description)
    yield ""
    yield from (f"{label:{margin}} {text}" for label, text in labelled)
    yield "//"
