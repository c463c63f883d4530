"""Protein-coding transcripts from GFF3 and GTF files, as Ensembl, NCBI and gene finders write them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Self
from urllib.parse import unquote

from sojourn.common.atomic import PathLike
from sojourn.common.standard_input import input_name
from sojourn.errors import DataError
from sojourn.files.text import numbered_lines, open_bytes

Span = tuple[int, int]
"""The bases from the first number to the second less 1, counted from 0."""

_N_COLUMNS, _MOST_DIGITS = 9, 18
_CODING = {"cds", "stop_codon"}  # GTF leaves the stop codon out of the CDS
_TRANSCRIBED = {"exon", "utr", "five_prime_utr", "three_prime_utr", "5utr", "3utr", "5'-utr", "3'-utr"}
_FIRST_GFF3_TAG = re.compile(r'[^"=]*=')
_GFF3_TAG = re.compile(r"(?:^|;)\s*(ID|Parent)=([^;]*)", re.IGNORECASE)
_GTF_TAG = re.compile(r'(?:^|;)\s*(gene_id|transcript_id) +(?:"([^"]*)"|([^;\s]*))', re.IGNORECASE)


@dataclass(frozen=True)
class Transcript:
    """One protein-coding transcript. Spans count from 0, leave out their end, and rise along the record.

    Args:
        record: The name of its sequence.
        strand: "+" or "-"; or "." if an annotation gives neither, or both.
        cds: Its coding spans, with the stop codon.
        exons: Those spans with their UTRs, and the exons that are all UTR.
        name: Its identifier.
        gene: That of its gene.

    Examples:
        >>> Transcript("chr1", "+", ((10, 40), (90, 120)), ((0, 40), (90, 150))).coding_length
        60
    """

    record: str
    strand: str
    cds: tuple[Span, ...]
    exons: tuple[Span, ...]
    name: str = ""
    gene: str = ""

    @property
    def begin(self) -> int:
        """The first coding base along the record."""
        return self.cds[0][0]

    @property
    def end(self) -> int:
        """The base after the last coding one."""
        return self.cds[-1][1]

    @property
    def coding_length(self) -> int:
        """The number of coding bases."""
        return sum(end - begin for begin, end in self.cds)

    def shifted(self, by: int) -> Self:
        """The transcript on a sequence that has `by` more bases before it."""
        cds, exons = (tuple((a + by, b + by) for a, b in spans) for spans in (self.cds, self.exons))
        return replace(self, cds=cds, exons=exons)

    def mirrored(self, length: int) -> Self:
        """The transcript on the reverse complement of a sequence of this length."""
        cds, exons = (
            tuple((length - b, length - a) for a, b in spans[::-1]) for spans in (self.cds, self.exons)
        )
        return replace(self, cds=cds, exons=exons, strand={"+": "-", "-": "+"}.get(self.strand, "."))


@dataclass
class _Rows:
    coding: list[Span] = field(default_factory=list)
    transcribed: list[Span] = field(default_factory=list)
    strands: set[str] = field(default_factory=set)


def read_annotation(path: PathLike) -> list[Transcript]:
    r"""Read the transcripts that have a CDS, with every isoform. UTRs come from exon rows or from UTR rows.

    Args:
        path: A GFF3 or GTF file, which may be compressed, or "-" for standard input.

    Returns:
        The transcripts, by record and position.

    Examples:
        >>> from pathlib import Path
        >>> _ = Path("demo.gff3").write_text("chr1\t.\tCDS\t11\t70\t.\t+\t0\tParent=one\n")
        >>> [(transcript.name, transcript.cds) for transcript in read_annotation("demo.gff3")]
        [('one', ((10, 70),))]
    """
    title = input_name(path)
    rows: dict[tuple[str, str], _Rows] = defaultdict(_Rows)
    gene_of: dict[tuple[str, str], str] = {}
    for place, cells in _features(path, title):
        record, kind = unquote(cells[0]), cells[2].lower()
        own, parents, gene = _identifiers(cells[8])
        if kind not in _CODING and kind not in _TRANSCRIBED:
            if own and parents:
                gene_of[record, own] = parents[0]
            continue
        if kind == "cds" and not (parents or own):
            raise DataError("a CDS has no Parent, ID or transcript_id to say whose it is", place=place)
        span = _span(cells[3], cells[4], place)
        for parent in parents or [own]:
            found = rows[record, parent]
            (found.coding if kind in _CODING else found.transcribed).append(span)
            found.strands.add(cells[6])
            if gene:
                gene_of[record, parent] = gene
    transcripts = [
        Transcript(
            record,
            min(found.strands) if found.strands in ({"+"}, {"-"}) else ".",
            merged(found.coding),
            merged(found.coding + found.transcribed),
            name,
            gene_of.get((record, name), name),
        )
        for (record, name), found in rows.items()
        if found.coding
    ]
    if not transcripts:
        raise DataError("the file has no CDS rows, so there are no coding genes to read", place=title)
    return sorted(transcripts, key=lambda own: (own.record, own.cds, own.exons, own.strand))


def _features(path: PathLike, title: str) -> Iterator[tuple[str, list[str]]]:
    with open_bytes(path) as file:
        for number, line in numbered_lines(file, title, errors="replace"):
            text, place = line.strip(), f"{title}, line {number}"
            if text.upper().startswith("##FASTA"):
                return
            if not text or text.startswith(("#", "track ", "browser ")):
                continue
            cells = text.split("\t", _N_COLUMNS - 1) if "\t" in text else text.split(None, _N_COLUMNS - 1)
            if len(cells) < _N_COLUMNS - 1:  # the attributes may be empty
                raise DataError(f"{text[:40]!r} is not GFF3 or GTF: nine columns between tabs", place=place)
            yield place, [*map(str.strip, cells), ""]


def _identifiers(attributes: str) -> tuple[str, list[str], str]:
    """A row's own identifier, those of its parents, and that of its gene if the row says."""
    if _FIRST_GFF3_TAG.match(attributes):
        tags = {name.lower(): value.strip() for name, value in _GFF3_TAG.findall(attributes)}
        return tags.get("id", ""), [parent for parent in tags.get("parent", "").split(",") if parent], ""
    tags = {name.lower(): quoted or bare for name, quoted, bare in _GTF_TAG.findall(attributes)}
    parent = tags.get("transcript_id") or tags.get("gene_id")
    return "", [parent] if parent else [], tags.get("gene_id", "")


def _span(first: str, last: str, place: str) -> Span:
    for cell in (first, last):
        if not cell.isdecimal() or len(cell) > _MOST_DIGITS or not int(cell):
            raise DataError(f"{cell[:40]!r} is not a position: a whole number from 1", place=place)
    if int(last) < int(first):
        raise DataError(f"the end, {last}, comes before the start, {first}", place=place)
    return int(first) - 1, int(last)


def merged(spans: Iterable[Span]) -> tuple[Span, ...]:
    """The spans in order, with those that touch or overlap joined."""
    joined: list[Span] = []
    for begin, end in sorted(spans):
        if joined and begin <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((begin, end))
    return tuple(joined)
