"""Profiles in HMMER3's text format, which Pfam uses. The file holds probabilities as -ln p, and `*` for 0."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array, log
from sojourn.common.atomic import PathLike
from sojourn.common.standard_input import input_name
from sojourn.errors import DataError, ModelError
from sojourn.files.lines import write_lines
from sojourn.files.proteins import AMINO_ACIDS
from sojourn.files.text import numbered_lines, open_bytes

MOVES = ("MM", "MI", "MD", "IM", "II", "DM", "DD")
FROM_MATCH, FROM_INSERT, FROM_DELETE = slice(0, 3), slice(3, 5), slice(5, 7)
THRESHOLDS = ("GA", "TC", "NC")

_SCORES = ("MSV", "VITERBI", "FORWARD")
_ANNOTATIONS = ("RF", "MM", "CS")
_ROUNDING = 0.01  # how far probabilities may be from summing to 1
_SURE = 0.5  # the probability from which a consensus letter is a capital
_N_LETTERS = len(AMINO_ACIDS)

Lines = Iterator[tuple[int, str]]


class Tail(NamedTuple):
    """How the scores of unrelated proteins fall off, in bits: HMMER's mu or tau, and its lambda."""

    location: float
    slope: float


class Calibration(NamedTuple):
    ungapped: Tail
    viterbi: Tail
    forward: Tail


@dataclass(frozen=True, eq=False, repr=False)
class ProfileFields:
    """What a file says of one profile. `sojourn.tasks.profiles.Profile` describes the fields."""

    name: str
    match: Array
    insert: Array
    moves: Array
    accession: str = ""
    description: str = ""
    calibration: Calibration | None = None
    thresholds: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    composition: Array | None = None
    n_sequences: int | None = None
    effective_sequences: float | None = None
    columns: Sequence[int] = ()
    annotations: Mapping[str, str] = field(default_factory=dict)
    place: str = ""

    def __post_init__(self) -> None:
        if len(self.name.split()) != 1:
            raise ModelError(f"a profile's name must be one word, not {self.name!r}")
        length = len(self.match)
        if not 1 <= length <= limits.PROFILE_NODES:
            raise ModelError(f"a profile has from 1 to {limits.PROFILE_NODES:,} nodes, not {length:,}")
        shapes = {"match": (length, _N_LETTERS), "insert": (length + 1, _N_LETTERS), "moves": (length + 1, 7)}
        for name, shape in shapes.items():
            values = np.array(getattr(self, name), float)
            if values.shape != shape:
                raise ModelError(f"{name} has shape {values.shape}, but must have {shape}")
            values.flags.writeable = False
            object.__setattr__(self, name, values)
        _check_rows("match emissions", self.match, 1)
        _check_rows("insert emissions", self.insert, 0)
        for state, moves in (("match", FROM_MATCH), ("insert", FROM_INSERT), ("delete", FROM_DELETE)):
            _check_rows(f"moves from the {state} state", self.moves[:, moves], 0)

    def __len__(self) -> int:
        return len(self.match)

    @property
    def consensus(self) -> str:
        """Each match state's likeliest residue, as a capital if its probability is at least a half."""
        best = zip(self.match.argmax(axis=1), self.match.max(axis=1), strict=True)
        return "".join(AMINO_ACIDS[code] if p >= _SURE else AMINO_ACIDS[code].lower() for code, p in best)


def _check_rows(title: str, rows: Array, first_node: int) -> None:
    is_good = (np.abs(rows.sum(axis=1) - 1) <= _ROUNDING) & (rows >= 0).all(axis=1)
    if not is_good.all():
        row = is_good.argmin()
        fault = "include a negative one" if (rows[row] < 0).any() else f"sum to {rows[row].sum():.4g}, not 1"
        raise ModelError(f"the {title} of node {row + first_node} {fault}")


Kind = TypeVar("Kind", bound=ProfileFields)


def read(path: PathLike, kind: type[Kind]) -> list[Kind]:
    """Every profile in a file, which may be compressed, as this subclass."""
    title, profiles = input_name(path), []
    with open_bytes(path) as file:
        lines = (pair for pair in numbered_lines(file, title, errors="replace") if not pair[1].isspace())
        for number, line in lines:
            place = f"{title}, line {number}"
            if line.lstrip().startswith("#"):
                continue
            if not line.lstrip().startswith("HMMER3/"):
                raise DataError(f"a profile begins with 'HMMER3/', not {line.strip()[:20]!r}", place=place)
            try:
                profiles.append(kind(**_Reader(lines, title, number).fields(), place=place))
            except ModelError as error:
                raise DataError(str(error), place=place) from None
    if not profiles:
        raise DataError("the file is empty", place=title)
    return profiles


class _Reader:
    """Reads one profile, from the line after its first."""

    def __init__(self, lines: Lines, title: str, number: int) -> None:
        self.lines, self.title, self.number = lines, title, number

    def fault(self, cause: str, number: int | None = None) -> DataError:
        return DataError(cause, place=f"{self.title}, line {number or self.number}")

    def line(self) -> str:
        self.number, line = next(self.lines, (self.number, ""))
        if not line:
            raise self.fault("the profile has no closing '//': the file is cut short")
        return line.strip()

    def numbers(self, words: Sequence[str], count: int) -> list[float]:
        try:
            numbers = [float(word.rstrip(";")) for word in words]
        except ValueError:
            numbers = []
        if len(numbers) != count or not all(map(math.isfinite, numbers)):
            raise self.fault(f"expected {count} number{'s' * (count > 1)}, not {' '.join(words)[:40]!r}")
        return numbers

    def fields(self) -> dict[str, Any]:
        fields: dict[str, Any] = {"thresholds": {}}
        tails, length = {}, 0
        while (words := self.line().split())[0] != "HMM":
            tag, *rest = words
            if name := {"NAME": "name", "ACC": "accession", "DESC": "description"}.get(tag):
                fields[name] = (" " if tag == "DESC" else "_").join(rest)
            elif tag == "LENG":
                if not 1 <= (length := int(self.numbers(rest, 1)[0])) <= limits.PROFILE_NODES:
                    raise self.fault(
                        f"LENG is {rest[0][:20]}, but must be from 1 to {limits.PROFILE_NODES:,}"
                    )
            elif tag == "ALPH" and "".join(rest).lower() != "amino":
                raise self.fault(
                    f"the alphabet is {' '.join(rest)[:20]!r}, but only proteins ('amino') are read"
                )
            elif tag == "NSEQ":
                fields["n_sequences"] = int(self.numbers(rest, 1)[0])
            elif tag == "EFFN":
                fields["effective_sequences"] = self.numbers(rest, 1)[0]
            elif tag in THRESHOLDS:
                fields["thresholds"][tag] = tuple(self.numbers(rest, 2))
            elif tag == "STATS":
                tail = tails["".join(rest[1:2])] = Tail(*self.numbers(rest[2:], 2))
                if tail.slope <= 0:
                    raise self.fault(f"lambda is {tail.slope:g}, but must be positive")
        if not (length and fields.get("name")):
            raise self.fault("the profile has no NAME or no LENG before its HMM line")
        if tails.keys() >= set(_SCORES):
            fields["calibration"] = Calibration(*(tails[score] for score in _SCORES))
        self.line()  # the names of the moves
        return fields | self.nodes(length)

    def nodes(self, length: int) -> dict[str, Any]:
        """Node 0 has a line of insert emissions and one of moves. The others first have a match line."""
        rows, fields = [], dict[str, Any]()
        while (line := self.line()) != "//":
            if line.startswith("COMPO"):
                fields["composition"] = self.probabilities([(self.number, line[5:])], _N_LETTERS)[0]
                continue
            rows.append((self.number, line))
            if len(rows) > 3 * length + 2:
                raise self.fault(f"expected '//' after the {length:,} nodes that LENG gives")
        matches = [(number, line.split()) for number, line in rows[2::3]]
        for node, (number, words) in enumerate(matches, 1):
            if words[0] != str(node):
                raise self.fault(f"expected node {node}, not {words[0][:20]!r}", number)
        if len(rows) < 3 * length + 2:
            raise self.fault(f"the profile ends after {max(len(rows) - 2, 0) // 3:,} of its {length:,} nodes")
        emissions = [(number, " ".join(words[1 : 1 + _N_LETTERS])) for number, words in matches]
        fields["match"] = self.probabilities(emissions, _N_LETTERS)
        fields["insert"] = self.probabilities(rows[::3], _N_LETTERS)
        fields["moves"] = self.probabilities(rows[1::3], len(MOVES))
        return fields | _annotations([words[1 + _N_LETTERS :] for _, words in matches])

    def probabilities(self, rows: list[tuple[int, str]], count: int) -> Array:
        """From numbered lines of `count` costs each."""
        with suppress(ValueError):
            costs = np.loadtxt([line.replace("*", "inf") or "?" for _, line in rows], comments=None, ndmin=2)
            if costs.shape == (len(rows), count) and (costs >= 0).all():
                return np.asarray(np.exp(-costs))
        for number, line in rows:  # find the one at fault
            self.number = number
            if min(self.numbers(line.replace("*", "0").split(), count)) < 0:
                break
        raise self.fault("a number is not minus the logarithm of a probability")


def _annotations(rows: list[list[str]]) -> dict[str, Any]:
    """From what follows each node's match emissions. Older formats have fewer columns."""
    tags = {5: ("MAP", "CONS", *_ANNOTATIONS), 4: ("MAP", "CONS", "RF", "CS"), 3: ("MAP", "RF", "CS")}
    by_tag = dict(zip(tags.get(min(map(len, rows)), ()), zip(*rows, strict=False), strict=False))
    is_mapped = all(word.isdecimal() and len(word) < 19 for word in by_tag.get("MAP", "-"))
    marks = {tag: "".join(word[0] for word in by_tag.get(tag, "-")) for tag in _ANNOTATIONS}
    return {
        "columns": tuple(map(int, by_tag["MAP"])) if is_mapped else (),
        "annotations": {tag: text for tag, text in marks.items() if text.strip("-")},
    }


def write(profiles: Iterable[ProfileFields], path: PathLike | None) -> None:
    """Write format 3/f, to standard output if there is no path."""
    write_lines((line for profile in profiles for line in _lines(profile)), path)


def _lines(profile: ProfileFields) -> Iterator[str]:
    marks, effective = profile.annotations, profile.effective_sequences
    flags = {"RF": "RF" in marks, "MM": "MM" in marks, "CONS": True, "CS": "CS" in marks}
    header = {
        "NAME": profile.name,
        "ACC": "_".join(profile.accession.split()),
        "DESC": " ".join(profile.description.split()),
        "LENG": len(profile),
        "ALPH": "amino",
        **{tag: "yes" if has else "no" for tag, has in (flags | {"MAP": len(profile.columns) > 0}).items()},
        "NSEQ": profile.n_sequences,
        "EFFN": effective and f"{effective:f}",
        **{kind: "{:.2f} {:.2f}".format(*scores) for kind, scores in profile.thresholds.items()},
    }
    yield "HMMER3/f [sojourn]"
    yield from (f"{tag:5} {value}" for tag, value in header.items() if value)
    for score, tail in zip(_SCORES, profile.calibration or (), strict=False):
        yield f"STATS LOCAL {score:8} {tail.location:8.4f} {tail.slope:8.5f}"
    yield "HMM     " + "".join(f"     {letter}   " for letter in AMINO_ACIDS)
    yield " " * 8 + "".join(f"{'->'.join(move.lower()):>8} " for move in MOVES).rstrip()
    if profile.composition is not None:
        yield _row("COMPO", profile.composition)
    consensus = profile.consensus
    for node in range(len(profile) + 1):
        if node:
            column = profile.columns[node - 1] if len(profile.columns) else "-"
            notes = " ".join(marks[tag][node - 1] if tag in marks else "-" for tag in _ANNOTATIONS)
            yield f"{_row(node, profile.match[node - 1])} {column:>6} {consensus[node - 1]} {notes}"
        yield _row("", profile.insert[node])
        yield _row("", profile.moves[node])
    yield "//"


def _row(label: object, probabilities: Array) -> str:
    costs = np.abs(log(probabilities)).tolist()
    return f"{label!s:>7} " + "".join(f" {cost:8.5f}" if cost < math.inf else f" {'*':>8}" for cost in costs)
