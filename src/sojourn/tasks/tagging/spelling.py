"""What a word's spelling says of its tag: its shape, such as Aa or 9.9, and its last letters."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from sojourn.arrays import Array
from sojourn.tasks.tagging.smoothing import add_rows, witten_bell

_SHAPE_LENGTH, _LONGEST_SUFFIX = 4, 6
_DOUBT = 3.0
_REPEATS = re.compile(r"(?<=(.))\1+")


class _LetterKinds(dict[int, str]):
    """A table for `str.translate`: A for capitals, a for other letters of any script, 9 for digits."""

    def __missing__(self, point: int) -> str:
        category = unicodedata.category(chr(point))
        kind = "A" if category in ("Lu", "Lt") else {"L": "a", "M": "a", "N": "9"}.get(category[0])
        return self.setdefault(point, kind or chr(point))


_KINDS = _LetterKinds()


def _clues(word: str) -> list[str]:
    """Ever narrower descriptions: none, the first letter's kind, the shape, the shape with each suffix."""
    shape, lower = _REPEATS.sub("", word.translate(_KINDS))[:_SHAPE_LENGTH], word.lower()
    suffixes = range(1, min(len(lower), _LONGEST_SUFFIX) + 1)
    return ["", shape[:1], f"{shape}\t", *[f"{shape}\t{lower[-length:]}" for length in suffixes]]


class Spelling:
    """Learns from `words` with these `shares` (words, tags). Each clue is smoothed towards the one before."""

    def __init__(self, words: Sequence[str], shares: Array) -> None:
        clues, n_tags = list(map(_clues, words)), shares.shape[1]
        self._rows: dict[str, int] = {}
        levels, parents = [np.full((1, n_tags), 1 / n_tags)], np.zeros(len(words), np.intp)
        for depth in range(max(map(len, clues))):
            members = [position for position, own in enumerate(clues) if len(own) > depth]
            level: dict[str, int] = {}
            rows = np.array([level.setdefault(clues[member][depth], len(level)) for member in members])
            broader = np.empty((len(level), n_tags))
            broader[rows] = levels[-1][parents[members]]
            levels.append(witten_bell(add_rows(rows, shares[members], len(level)), broader, _DOUBT))
            self._rows.update(zip(level, range(len(self._rows), len(self._rows) + len(level)), strict=True))
            parents[members] = rows
        self._table = np.concatenate(levels[1:])

    def probabilities(self, words: Sequence[str]) -> Array:
        """(words, tags): P(tag | the narrowest clue that training showed)."""
        known = self._rows
        return self._table[[next(known[c] for c in reversed(_clues(word)) if c in known) for word in words]]
