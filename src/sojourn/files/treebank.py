"""Sentences in CoNLL-U files, and in plain text with one sentence a line.

A sentence keeps its lines as they were read, so that writing it back changes only the tags.
"""

import io
import re
import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from typing import IO, Literal

from sojourn.common.atomic import PathLike, replacing
from sojourn.common.checks import require_choice
from sojourn.common.standard_input import STANDARD_INPUT, input_name
from sojourn.errors import DataError

TagColumn = Literal["upos", "xpos"]
TAG_COLUMNS = {"upos": 3, "xpos": 4}
NO_VALUE = "_"

_ID, _FORM, _HEAD, _N_COLUMNS = 0, 1, 6, 10
_MOST_WORDS = 1_000_000
_SUFFIXES = (".conllu", ".conllup", ".conll")
_TOKEN_LINE = re.compile(r"1(-\d+)?\t.*\t|0\.1\t")
_WORD_ID = re.compile(r"0|[1-9][0-9]*")
_MULTIWORD_ID = re.compile(r"([1-9][0-9]{0,17})-([1-9][0-9]{0,17})")
_EMPTY_NODE_ID = re.compile(r"[0-9]+\.[1-9][0-9]*")


@dataclass
class Sentence:
    """`lines` are split at tabs and keep their line ends. `rows` are those of them that are words."""

    first_line: int
    lines: list[list[str]] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)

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


def read_tagged(path: PathLike, column: TagColumn = "upos") -> Iterator[list[tuple[str, str]]]:
    r"""Read a CoNLL-U file in the form that `Tagger.fit` takes.

    Args:
        path: A file in which every word has a tag, or "-" for standard input.
        column: The column of the tags.

    Returns:
        An iterator of sentences, each a list of (word, tag) pairs.

    Examples:
        >>> from pathlib import Path
        >>> _ = Path("demo.conllu").write_text("1\tGo\tgo\tVERB\tVB\t_\t0\troot\t_\t_\n\n")
        >>> list(read_tagged("demo.conllu"))
        [[('Go', 'VERB')]]
    """
    require_choice("column", column, *TAG_COLUMNS)
    for sentence in _conllu_sentences(_numbered_lines(path), input_name(path)):
        pairs = list(zip(sentence.words, sentence.tags(column), strict=True))
        for row, (word, tag) in zip(sentence.rows, pairs, strict=True):
            if tag in (NO_VALUE, ""):
                place = f"{input_name(path)}, line {sentence.first_line + sentence.lines.index(row)}"
                raise DataError(f"the word {word!r} has no {column.upper()} tag to learn from", place=place)
        yield pairs


def read_sentences(path: PathLike, split: Callable[[str], list[str]] = str.split) -> Iterator[Sentence]:
    """The sentences of a CoNLL-U file, known by its name or its first word, or of lines that `split` cuts."""
    lines, opening = _numbered_lines(path), []
    for number, line in lines:
        opening.append((number, line))
        if line.strip() and not line.startswith("#"):
            break
    begins_as_conllu = any(_TOKEN_LINE.match(line) or line.startswith("# sent_id") for _, line in opening)
    if begins_as_conllu or str(path).lower().endswith(_SUFFIXES):
        return _conllu_sentences(chain(opening, lines), input_name(path))
    return _text_sentences(chain(opening, lines), input_name(path), split)


@contextmanager
def writing(path: PathLike | None) -> Iterator[IO[bytes]]:
    """A file whose contents reach `path`, or standard output if there is none, only on success."""
    if path is not None:
        with replacing(path) as temporary, temporary.open("wb") as file:
            yield file
        return
    with tempfile.TemporaryFile() as held:
        yield held
        held.seek(0)
        shutil.copyfileobj(held, sys.stdout.buffer)


def _numbered_lines(path: PathLike) -> Iterator[tuple[int, str]]:
    has_text = False
    try:
        with io.TextIOWrapper(
            sys.stdin.buffer if str(path) == STANDARD_INPUT else open(path, "rb"), "utf-8-sig", newline=""
        ) as file:
            for number, line in enumerate(file, 1):
                if "\0" in line:
                    raise UnicodeError
                has_text = has_text or not line.isspace()
                yield number, line
    except UnicodeError:
        raise DataError("this is not UTF-8 text", place=input_name(path)) from None
    if not has_text:
        raise DataError("the file is empty", place=input_name(path))


def _text_sentences(
    lines: Iterable[tuple[int, str]], name: str, split: Callable[[str], list[str]]
) -> Iterator[Sentence]:
    """Each line that is not blank, as a sentence of CoNLL-U with no tags."""
    unknown = [NO_VALUE] * (_N_COLUMNS - 3)  # all columns but the first two and the last
    for number, line in lines:
        if text := " ".join(line.split()):
            sentence, stop = Sentence(number), 0
            for position, word in enumerate(split(text), 1):
                _check_length(position, name, number)
                stop = text.index(word, stop) + len(word)
                notes = "SpaceAfter=No" if text[stop : stop + 1].strip() else NO_VALUE
                sentence.rows.append([str(position), word, *unknown, f"{notes}\n"])
            sentence.lines = [[f"# sent_id = {number}\n"], [f"# text = {text}\n"], *sentence.rows, ["\n"]]
            yield sentence


def _conllu_sentences(lines: Iterable[tuple[int, str]], name: str) -> Iterator[Sentence]:
    """The sentences of CoNLL-U, checked. Blank lines go with the sentence before them."""
    sentence, has_ended = Sentence(1), False
    for number, line in lines:
        if line.isspace():
            has_ended = bool(sentence.rows)
            sentence.lines.append([line])
            continue
        if has_ended:
            yield sentence
            sentence, has_ended = Sentence(number), False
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
    if not has_ended:
        _check_ending(sentence, name)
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


def _check_ending(sentence: Sentence, name: str) -> None:
    """For a file without its last blank line, which may have been cut or only trimmed by an editor."""
    place = f"{name}, line {sentence.first_line + len(sentence.lines) - 1}"
    if _lacks_words(sentence):
        raise DataError("the last sentence lacks words: the file is cut short", place=place)
    warnings.warn(f"{place}: no blank line ends the last sentence; is the file complete?", stacklevel=2)


def _lacks_words(sentence: Sentence) -> bool:
    """Whether a head, a multiword token or the `text` comment shows that more words were to come."""
    tokens = [cells for cells in sentence.lines if cells[0][0].isdigit()]
    mentioned = [cell for cells in tokens for cell in (cells[_HEAD], cells[_ID].rpartition("-")[2])]
    if not sentence.rows or any(cell.isdecimal() and int(cell) > len(sentence.rows) for cell in mentioned):
        return True
    last = tuple(cells[_FORM] for cells in tokens if cells[_ID].split("-")[-1] == str(len(sentence.rows)))
    texts = (cells[0].strip() for cells in sentence.lines if cells[0].startswith("# text ="))
    return not all(text.endswith(last) for text in texts)
