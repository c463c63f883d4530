"""What `sojourn profile` reads and writes beyond HMMER's formats."""

from collections.abc import Iterable
from pathlib import Path

from sojourn.common.formatting import printable
from sojourn.common.standard_input import input_name
from sojourn.errors import DataError
from sojourn.files.lines import write_lines
from sojourn.tables.formula_escaping import escape_formula
from sojourn.tasks.profiles import Hit, Profile, read_profiles

_COLUMNS = (
    "target",
    "profile",
    "bits",
    "e_value",
    "bias",
    "n_domains",
    "domains",
    "domain_bits",
    "description",
)


def read_named(path: str, name: str | None) -> list[Profile]:
    """A file's profiles, or just those with this name or accession."""
    profiles = [profile for profile in read_profiles(path) if name in (None, profile.name, profile.accession)]
    if not profiles:
        raise DataError(f"no profile is named {name!r}", place=input_name(path))
    return profiles


def read_one(path: str, name: str | None) -> Profile:
    first, *others = read_named(path, name)
    if others:
        cause = f"there are {len(others) + 1:,} profiles; choose one, as with --name {printable(first.name)}"
        raise DataError(cause, place=input_name(path))
    return first


def write_hits(hits: Iterable[Hit], path: Path | None) -> None:
    """A row for each hit, between tabs or, for a name in .csv, commas."""
    separator = "," if path and ".csv" in map(str.lower, path.suffixes) else "\t"

    def cell(text: str) -> str:
        text = escape_formula(text)
        return '"' + text.replace('"', '""') + '"' if separator in text or '"' in text else text

    def row(hit: Hit) -> Iterable[str]:
        numbers = f"{hit.bits:.2f}", f"{hit.e_value:.3g}", f"{hit.bias:.2f}", str(len(hit.domains))
        spans = ";".join("{}-{}".format(*domain.envelope) for domain in hit.domains)
        scores = ";".join(f"{domain.bits:.1f}" for domain in hit.domains)
        return cell(hit.target), cell(hit.profile.name), *numbers, spans, scores, cell(hit.description)

    write_lines(map(separator.join, [_COLUMNS, *map(row, hits)]), path)
