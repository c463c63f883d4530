"""Corpora of words and their tags: word/TAG with a sentence a line, or columns with a word a line.

Nothing in such a file names its layout, so that is told from its opening lines.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from sojourn.errors import DataError

_COMMENT = re.compile(r"# ?[\w ]+ =")  # a bare # is a word, and a tag of the Penn Treebank
_POSITION = re.compile(r"[0-9]+([-.][0-9]+)?")
_LEAST_WELL_FORMED = 2 / 3  # of the tokens; the others are then errors that name their line
_FEWEST_TO_COUNT, _MOST_TAGS_PER_WORD = 10, 0.75

Lines = Iterable[tuple[int, str]]


class Token(NamedTuple):
    """A word, its tag and the number of its line. With no tag, `word` is whatever stood there."""

    line: int
    word: str
    tag: str = ""


@dataclass(frozen=True)
class Joined:
    """A sentence a line. A word's tag follows its last `mark`, so that 1/2/CD is the word 1/2."""

    mark: str

    def __str__(self) -> str:
        return f"word{self.mark}TAG"

    def sentences(self, lines: Lines) -> Iterator[list[Token]]:
        for number, line in lines:
            if line.strip() and not _COMMENT.match(line):
                yield [self._token(number, text) for text in line.split()]

    def _token(self, line: int, text: str) -> Token:
        word, _, tag = text.rpartition(self.mark)
        word = word.replace("\\" + self.mark, self.mark)  # the Penn Treebank writes 1\/2
        return Token(line, word, tag) if word and tag else Token(line, text)


@dataclass(frozen=True)
class Columns:
    """A word a line, then its tag and any other columns, with a blank line between sentences."""

    n_columns: int
    has_tabs: bool

    def __str__(self) -> str:
        return f"a word and its tag in {self.n_columns} columns"

    @classmethod
    def of(cls, line: str) -> "Columns":
        return cls(len(_cells(line)), "\t" in line.strip())

    def sentences(self, lines: Lines) -> Iterator[list[Token]]:
        rows = ((number, line) for number, line in lines if not _COMMENT.match(line))
        for is_blank, group in groupby(rows, lambda row: row[1].isspace()):
            if not is_blank:
                yield [self._token(number, line) for number, line in group]

    def _token(self, line: int, text: str) -> Token:
        cells = _cells(text)
        return Token(line, cells[0], cells[1]) if len(cells) == self.n_columns else Token(line, text.strip())


Layout = Joined | Columns


def read_tokens(lines: Lines, layout: Layout, name: str) -> Iterator[list[Token]]:
    """The sentences of a corpus, in which every word must have a tag."""
    for sentence in layout.sentences(lines):
        for token in sentence:
            if not token.tag:
                cause = f"{token.word[:60]!r} is not {layout}, as the rest of the file is"
                raise DataError(cause, place=f"{name}, line {token.line}")
        yield sentence


def find_layout(
    opening: Sequence[tuple[int, str]], name: str, known_tags: Collection[str] | None
) -> Layout | None:
    """The layout of a corpus that begins with these numbered lines, or None if they are not of one.

    `known_tags` is None if the user has said that the file is a corpus. Otherwise it may be plain text, which
    takes more to rule out, and these are tags that would not be taken for words.
    """
    joined = [layout for layout in (Joined("/"), Joined("_")) if _fits(layout, opening, known_tags)]
    if len(joined) > 1:
        raise DataError(f"this could be {joined[0]} or {joined[1]}; write it in two columns", place=name)
    if joined:
        return joined[0]
    shapes = Counter(Columns.of(line) for _, line in opening if len(_cells(line)) > 1)
    usual = max(shapes, key=shapes.__getitem__, default=None)
    return usual if usual and _fits(usual, opening, known_tags) else None


def _cells(line: str) -> list[str]:
    """Where there are tabs, a word may hold spaces."""
    cells = line.split("\t") if "\t" in line.strip() else line.split()
    return [cell.strip() for cell in cells if cell.strip()]


def _fits(layout: Layout, opening: Lines, known_tags: Collection[str] | None) -> bool:
    """Whether the lines have this layout, and what stands in the place of tags is like tags."""
    sentences = list(layout.sentences(opening))
    tokens = [token for sentence in sentences for token in sentence if token.tag]
    if not tokens or len(tokens) < _LEAST_WELL_FORMED * sum(map(len, sentences)):
        return False
    words = [token.word for token in tokens]
    if isinstance(layout, Columns) and _most(map(_POSITION.fullmatch, words)):
        return False  # the first column numbers the words, as in CoNLL-U
    tags = [token.tag for token in tokens if any(map(str.isalnum, token.tag))]  # "." may be word or tag
    if known_tags and _most(tag in known_tags for tag in tags):
        return True
    # A list of addresses has one token a line, and one of short phrases has no tabs and no blank lines.
    has_sentences = any(len(sentence) > 1 for sentence in sentences) and (
        isinstance(layout, Joined) or layout.has_tabs or len(sentences) > 1
    )
    are_capitals = _most(map(str.isupper, tags)) and not _most(map(str.isupper, words))
    are_few = len(tags) >= _FEWEST_TO_COUNT and len(set(tags)) <= _MOST_TAGS_PER_WORD * len(set(words))
    if known_tags is not None:
        return has_sentences and (are_capitals or are_few)
    has_other_columns = isinstance(layout, Columns) and layout.n_columns > 2  # the second may hold lemmas
    return are_capitals or are_few or (has_sentences and not has_other_columns)


def _most(answers: Iterable[object]) -> bool:
    """Whether more than half are true."""
    counts = Counter(map(bool, answers))
    return counts[True] > counts[False]
