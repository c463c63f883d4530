"""Files of sentences: CoNLL-U, word/TAG, columns or plain text, told apart by their contents."""

import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import IO

from sojourn.common.atomic import PathLike, replacing
from sojourn.common.checks import require_choice
from sojourn.common.standard_input import input_name
from sojourn.errors import DataError
from sojourn.files import conllu, tagged_text
from sojourn.files.conllu import NO_VALUE, TAG_COLUMNS, Sentence, TagColumn
from sojourn.files.text import numbered_lines, open_bytes

_OPENING_LINES = 500
_CONLLU_NAME = re.compile(r"\.conll(u|up)?(\.(gz|bz2|xz))?$", re.IGNORECASE)


def read_tagged(path: PathLike, column: TagColumn = "upos") -> Iterator[list[tuple[str, str]]]:
    r"""Read a tagged corpus in the form that `Tagger.fit` takes.

    Args:
        path: CoNLL-U, word/TAG with a sentence a line, or a word and its tag on each line. It may be
            compressed; "-" is standard input.
        column: The column of the tags, in CoNLL-U.

    Returns:
        An iterator of sentences, each a list of (word, tag) pairs.

    Examples:
        >>> from pathlib import Path
        >>> _ = Path("demo.conllu").write_text("1\tGo\tgo\tVERB\tVB\t_\t0\troot\t_\t_\n\n")
        >>> list(read_tagged("demo.conllu"))
        [[('Go', 'VERB')]]
        >>> _ = Path("demo.txt").write_text("Add/VB 1/2/CD")
        >>> list(read_tagged("demo.txt"))
        [[('Add', 'VB'), ('1/2', 'CD')]]
    """
    require_choice("column", column, *TAG_COLUMNS)
    for sentence in read_sentences(path, column):
        pairs = list(zip(sentence.words, sentence.tags(column), strict=True))
        for line, (word, tag) in zip(sentence.line_numbers, pairs, strict=True):
            if tag in (NO_VALUE, ""):
                place = f"{input_name(path)}, line {line}"
                raise DataError(f"the word {word!r} has no {column.upper()} tag to learn from", place=place)
        yield pairs


def read_sentences(
    path: PathLike,
    column: TagColumn,
    split: Callable[[str], list[str]] | None = None,
    known_tags: Collection[str] = (),
) -> Iterator[Sentence]:
    """The sentences of a file, as CoNLL-U.

    Args:
        path: The file, or "-" for standard input.
        column: Where the tags go, if the file has tags and is not CoNLL-U.
        split: Cuts a line of plain text into words. Without it, plain text is an error.
        known_tags: Tags that are not also words, which help to tell a corpus from plain text.
    """
    name, rest = input_name(path), _lines(path)
    opening = list(islice(rest, _OPENING_LINES))
    lines = chain(opening, rest)
    if layout := tagged_text.find_layout(opening, name, known_tags if split else None):
        for tokens in tagged_text.read_tokens(lines, layout, name):
            numbers, words, tags = zip(*tokens, strict=True)
            sentence = conllu.untagged_sentence(" ".join(words), words, name, numbers[0])
            sentence.line_numbers = list(numbers)
            sentence.set_tags(column, tags)
            yield sentence
    elif conllu.begins_as_conllu(line for _, line in opening) or _CONLLU_NAME.search(name):
        yield from conllu.read_conllu(lines, name)
    elif split:
        for number, line in lines:
            if text := " ".join(line.split()):
                yield conllu.untagged_sentence(text, split(text), name, number)
    else:
        cause = "no tags were found: give CoNLL-U, word/TAG, or a word and then its tag on each line"
        raise DataError(cause, place=name)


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


def _lines(path: PathLike) -> Iterator[tuple[int, str]]:
    """The numbered lines of a file, which must be text and not blank."""
    name, has_text = input_name(path), False
    with open_bytes(path) as file:
        for number, line in numbered_lines(file, name, errors="strict"):
            if "\0" in line:
                raise DataError("this is not UTF-8 text", place=name)
            has_text = has_text or not line.isspace()
            yield number, line
    if not has_text:
        raise DataError("the file is empty", place=name)
