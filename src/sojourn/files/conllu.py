"""Sentences in CoNLL-U.

A sentence keeps its lines as they were read, so that writing it back changes only the tags.
"""

import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from sojourn.errors import DataError

TagColumn = Literal["upos", "xpos"]
TAG_COLUMNS = {"upos": 3, "xpos": 4}
NO_VALUE = "_"

_ID, _FORM, _HEAD, _N_COLUMNS = 0, 1, 6, 10
_MOST_WORDS = 1_000_000
_TOKEN_LINE = re.compile(r"1(-\d+)?\t.*\t|0\.1\t")
_WORD_ID = re.compile(r"0|[1-9][0-9]*")
_MULTIWORD_ID = re.compile(r"([1-9][0-9]{0,17})-([1-9][0-9]{0,17})")
_EMPTY_NODE_ID = re.compile(r"[0-9]+\.[1-9][0-9]*")


@dataclass
class Sentence:
    """`lines` are split at tabs and keep their line ends. `rows` are those of them that are words."""

    lines: list[list[str]] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)
    line_numbers: list[int] = field(default_factory=list)
    """Where each word is in the file that was read."""

    @property
    def words(self) -> list[str]:
        return [row[_FORM] for row in self.rows]

    def tags(self, column: TagColumn) -> list[str]:
        return [row[TAG_COLUMNS[column]] for row in self.rows]

    def set_tags(self, column: TagColumn, tags: Sequence[str]) -> None:
        for row, tag in zip(self.rows, tags, strict=True):
            row[TAG_COLUMNS[column]] = tag

    def __len__(self) -> int:
        return len(self.rows)

    def __str__(self) -> str:
        return "".join(map("\t".join, self.lines))


def begins_as_conllu(lines: Iterable[str]) -> bool:
    """Whether the opening comments, or the first line after them, are those of CoNLL-U."""
    for line in lines:
        if _TOKEN_LINE.match(line) or line.startswith("# sent_id"):
            return True
        if line.strip() and not line.startswith("#"):
            break
    return False


def untagged_sentence(text: str, words: Sequence[str], name: str, line: int) -> Sentence:
    """The sentence `text`, whose ID is to be its `line` in the file `name`, and which is cut into `words`."""
    _check_length(len(words), name, line)
    unknown = [NO_VALUE] * (_N_COLUMNS - 3)  # all columns but the first two and the last
    rows, stop = [], 0
    for position, word in enumerate(words, 1):
        stop = text.index(word, stop) + len(word)
        notes = "SpaceAfter=No" if text[stop : stop + 1].strip() else NO_VALUE
        rows.append([str(position), word, *unknown, f"{notes}\n"])
    return Sentence(
        [[f"# sent_id = {line}\n"], [f"# text = {text}\n"], *rows, ["\n"]], rows, [line] * len(rows)
    )


def read_conllu(lines: Iterable[tuple[int, str]], name: str) -> Iterator[Sentence]:
    """The sentences of CoNLL-U, checked. Blank lines go with the sentence before them."""
    sentence, has_ended, number = Sentence(), False, 0
    for number, line in lines:
        if line.isspace():
            has_ended = bool(sentence.rows)
            sentence.lines.append([line])
            continue
        if has_ended:
            yield sentence
            sentence, has_ended = Sentence(), False
        cells = line.split("\t")
        sentence.lines.append(cells)
        if line.startswith("#"):
            continue
        position = len(sentence.rows) + 1
        if complaint := _complaint(cells, position):
            raise DataError(complaint, place=f"{name}, line {number}")
        if cells[_ID].isdecimal():  # and not a multiword token or an empty node
            _check_length(position, name, number)
            sentence.rows.append(cells)
            sentence.line_numbers.append(number)
    if not has_ended:
        _check_ending(sentence, f"{name}, line {number}")
    yield sentence


def _complaint(cells: list[str], expected: int) -> str | None:
    """What is wrong with a line of tokens, if anything. `expected` is the position of the next word."""
    if len(cells) != _N_COLUMNS:
        cause = "is cut short or is not CoNLL-U"
        return f"the line has {len(cells)} of {_N_COLUMNS} tab-separated columns: the file {cause}"
    if cells[_ID] != str(expected) and not _is_id_of_no_word(cells[_ID]):
        shown = cells[_ID][:60]
        if _WORD_ID.fullmatch(cells[_ID]):
            return f"word {shown} comes where word {expected} should; is a line or a blank line missing?"
        return f"{shown!r} is not a CoNLL-U ID"
    return None if cells[_FORM] else "the word is empty"


def _is_id_of_no_word(text: str) -> bool:
    """Whether this is the ID of a multiword token, such as 2-3, or of an empty node, such as 2.1."""
    if span := _MULTIWORD_ID.fullmatch(text):
        return int(span[1]) <= int(span[2])
    return bool(_EMPTY_NODE_ID.fullmatch(text))


def _check_length(n_words: int, name: str, line: int) -> None:
    if n_words > _MOST_WORDS:
        raise DataError(f"a sentence cannot have over {_MOST_WORDS:,} words", place=f"{name}, line {line}")


def _check_ending(sentence: Sentence, place: str) -> None:
    """For a file without its last blank line, which may have been cut or only trimmed by an editor."""
    if _lacks_words(sentence):
        raise DataError("the last sentence lacks words: the file is cut short", place=place)
    warnings.warn(f"{place}: no blank line ends the last sentence; is the file complete?", stacklevel=2)


def _lacks_words(sentence: Sentence) -> bool:
    """Whether a head, a multiword token or the `text` comment shows that more words were to come."""
    tokens = [cells for cells in sentence.lines if cells[0][0].isdigit()]
    mentioned = [cell for cells in tokens for cell in (cells[_HEAD], cells[_ID].rpartition("-")[2])]
    # float, since int refuses a number of thousands of digits
    if not sentence.rows or any(cell.isdecimal() and float(cell) > len(sentence.rows) for cell in mentioned):
        return True
    last = tuple(cells[_FORM] for cells in tokens if cells[_ID].split("-")[-1] == str(len(sentence.rows)))
    texts = (cells[0].strip() for cells in sentence.lines if cells[0].startswith("# text ="))
    return not all(text.endswith(last) for text in texts)
