"""What a word's spelling says of its tag: its shape, such as Aa or 9.9, and its last letters."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from sojourn.common.arrays import Array
from sojourn.tasks.tagging.smoothing import witten_bell

_SHAPE_LENGTH, _KEY_LENGTH = 4, 10
_PREFIX_LENGTHS = (1, *range(_SHAPE_LENGTH, _KEY_LENGTH + 1))  # first letter's kind, shape, each suffix
_SMOOTHING = 3.0
_REPEATS = re.compile(r"(?<=(.))\1+")


class _LetterKinds(dict[int, str]):
    """A table for `str.translate`: A for capitals, a for other letters of any script, 9 for digits."""

    def __missing__(self, point: int) -> str:
        category = unicodedata.category(chr(point))
        kind = "A" if category in ("Lu", "Lt") else {"L": "a", "M": "a", "N": "9"}.get(category[0])
        return self.setdefault(point, kind or chr(point))


_KINDS = _LetterKinds()


def _keys(words: Sequence[str]) -> Array:
    """The shape, padded to one length, and then the last letters backwards: `Running` is `Aa  gninnu`."""
    shapes = (_REPEATS.sub("", word.translate(_KINDS))[:_SHAPE_LENGTH].ljust(_SHAPE_LENGTH) for word in words)
    keys = [shape + word.lower()[::-1] for shape, word in zip(shapes, words, strict=True)]
    return np.array(keys, dtype=f"U{_KEY_LENGTH}")


class Spelling:
    """P(tag | spelling), learnt from `words` and their tags' `shares` (words, tags).

    Once sorted, the keys with one prefix are neighbours, so their counts are a difference of running totals.
    """

    def __init__(self, words: Sequence[str], shares: Array) -> None:
        keys = _keys(words)
        order = keys.argsort(kind="stable")
        self._totals = np.pad(shares[order].cumsum(axis=0), ((1, 0), (0, 0)))
        self._prefixes = {length: keys[order].astype(f"U{length}") for length in _PREFIX_LENGTHS}

    def probabilities(self, words: Sequence[str]) -> Array:
        """(words, tags): P(tag | key). Each longer prefix of the key is smoothed towards the one before."""
        keys, totals = _keys(words), self._totals
        probabilities = np.tile(witten_bell(totals[-1], 1 / totals.shape[1], _SMOOTHING), (len(words), 1))
        for length, known in self._prefixes.items():
            rows = np.flatnonzero(np.strings.str_len(keys) >= length)
            prefixes = keys[rows].astype(known.dtype)
            first, stop = known.searchsorted(prefixes, "left"), known.searchsorted(prefixes, "right")
            counts = totals[stop] - totals[first]
            probabilities[rows] = witten_bell(counts, probabilities[rows], _SMOOTHING)
        return probabilities
