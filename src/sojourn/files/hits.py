"""What a profile search finds, and the two tables in which HMMER lists it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from sojourn.common.atomic import PathLike
from sojourn.files.hmmer3 import ProfileFields
from sojourn.files.lines import write_lines


class Domain(NamedTuple):
    """One match to the profile within a protein. Each span is a first and a last position, counted from 1.

    Attributes:
        envelope: The residues that probably belong to the domain.
        alignment: Those that its most accurate alignment covers.
        nodes: The part of the profile to which they align.
        bits: Its score, as if it were the protein's only domain.
        bias: The bits taken off that for its composition.
        accuracy: The mean posterior probability of the envelope's residues in that alignment.
        e_value: The domains this good that chance would give in the whole search.
        conditional_e_value: Those that it would give in just the proteins reported.
        is_significant: Whether it and its protein have E-values of at most 0.01, or pass a curated threshold.
    """

    envelope: tuple[int, int]
    alignment: tuple[int, int]
    nodes: tuple[int, int]
    bits: float
    bias: float
    accuracy: float
    e_value: float
    conditional_e_value: float
    is_significant: bool


class DomainCounts(NamedTuple):
    """How a protein was divided: the columns exp, reg, clu, ov and env of HMMER's table."""

    expected: float
    regions: int
    clustered: int
    overlaps: int
    envelopes: int


class Hit(NamedTuple):
    """A protein that matches a profile.

    Attributes:
        target: The protein's name. `description` and `length` are also its own.
        profile: The profile that it matches.
        bits: Its Forward score over all domains, less the `bias` of its composition.
        e_value: The proteins this good that chance would give in the whole search.
        domains: Those that pass the search's threshold, from left to right.
        best_domain: The one with the highest score, whether or not it passes.
    """

    target: str
    description: str
    length: int
    profile: ProfileFields
    bits: float
    bias: float
    e_value: float
    domains: tuple[Domain, ...]
    best_domain: Domain
    counts: DomainCounts


# Each column's title and least width. Names go to the left, and numbers to the right.
_TARGET, _QUERY = (("target name", -20), ("accession", -10)), (("query name", -20), ("accession", -10))
_SCORES = (("E-value", 9), ("score", 6), ("bias", 5))
_COUNTS = (("exp", 5), *((title, 3) for title in ("reg", "clu", "ov", "env", "dom", "rep", "inc")))
_SPAN = (("from", 5), ("to", 5))
_BY_PROTEIN = {
    "": (*_TARGET, *_QUERY),
    "full sequence": _SCORES,
    "best 1 domain": _SCORES,
    "domain number estimation": _COUNTS,
}
_BY_DOMAIN = {
    "": (*_TARGET, ("tlen", 5), *_QUERY, ("qlen", 5)),
    "full sequence": _SCORES,
    "this domain": (("#", 3), ("of", 3), ("c-Evalue", 9), ("i-Evalue", 9), *_SCORES[1:]),
    "hmm coord": _SPAN,
    "ali coord": _SPAN,
    "env coord": _SPAN,
    " ": (("acc", 4),),
}


def write_protein_table(hits: Iterable[Hit], path: PathLike | None) -> None:
    """A row for each hit, as `hmmsearch --tblout` writes.

    Args:
        hits: As `search` gives them.
        path: A file, or None for standard output.

    Examples:
        >>> write_protein_table([], "hits.txt")
    """
    rows = [
        (
            *(hit.target, "-", hit.profile.name, hit.profile.accession or "-"),
            *_scores(hit),
            *_scores(hit.best_domain),
            *(f"{hit.counts.expected:.1f}", *hit.counts[1:], hit.counts.envelopes),
            *(len(hit.domains), sum(domain.is_significant for domain in hit.domains)),
            hit.description or "-",
        )
        for hit in hits
    ]
    write_lines(_table(_BY_PROTEIN, rows), path)


def write_domain_table(hits: Iterable[Hit], path: PathLike | None) -> None:
    """A row for each domain, as `hmmsearch --domtblout` writes.

    Args:
        hits: As `search` gives them.
        path: A file, or None for standard output.

    Examples:
        >>> write_domain_table([], "hits.txt")
    """
    rows = [
        (
            *(hit.target, "-", hit.length, hit.profile.name, hit.profile.accession or "-", len(hit.profile)),
            *_scores(hit),
            *(number, len(hit.domains), f"{domain.conditional_e_value:.2g}", *_scores(domain)),
            *(*domain.nodes, *domain.alignment, *domain.envelope, f"{domain.accuracy:.2f}"),
            hit.description or "-",
        )
        for hit in hits
        for number, domain in enumerate(hit.domains, 1)
    ]
    write_lines(_table(_BY_DOMAIN, rows), path)


def _scores(scored: Hit | Domain) -> tuple[str, str, str]:
    return f"{scored.e_value:.2g}", f"{scored.bits:.1f}", f"{scored.bias:z.1f}"


def _table(
    groups: Mapping[str, Sequence[tuple[str, int]]], rows: Sequence[Sequence[object]]
) -> Iterator[str]:
    """Three lines of headings, and then the rows, each of which ends in a description of any length."""
    titles, least = zip(*chain(*groups.values()), strict=True)
    widths = [max([abs(width), *(len(str(row[at])) for row in rows)]) for at, width in enumerate(least)]

    def line(cells: Sequence[object]) -> str:
        columns = zip(cells, widths, least, strict=False)
        padded = (f"{cell!s:{'<' if side < 0 else '>'}{width}}" for cell, width, side in columns)
        return " ".join([*padded, str(cells[-1])])

    spans, remaining = [], iter(widths)
    for title, columns in groups.items():
        width = sum(next(remaining) + 1 for _ in columns) - 1
        spans.append(f" {title} ".center(width, "-") if title.strip() else " " * width)
    yield "#" + " ".join(spans)[1:].rstrip()
    yield line([f"# {titles[0]}", *titles[1:], "description of target"])
    yield "#" + line([*("-" * width for width in widths), "-" * 21])[1:]
    yield from map(line, rows)
