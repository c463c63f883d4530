"""The tags that words have had, and from them the probability of each tag for any word."""

from collections.abc import Mapping, Sequence
from itertools import compress

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array, divide
from sojourn.errors import ModelError
from sojourn.tasks.tagging.smoothing import witten_bell
from sojourn.tasks.tagging.spelling import Spelling

Counts = Mapping[str, Mapping[str, int]]
"""For each tag, how often each word had it."""

_RARE = 10  # words seen no more often than this stand in for those never seen
_DOUBT = 0.3
_TRACE = 0.01


class Lexicon:
    """`counts` is (words, tags), and `folded` the same for lower-cased words. Both end in a row of zeros."""

    def __init__(self, by_tag: Counts) -> None:
        _check(by_tag)
        self.tags = tuple(by_tag)
        self.rows = _numbered([word for own in by_tag.values() for word in own])
        limits.require(len(self.rows) * len(self.tags), limits.PARAMETERS, "pairs of a word and a tag")
        self.counts = np.zeros((len(self.rows) + 1, len(self.tags)))
        for column, own in enumerate(by_tag.values()):
            self.counts[[self.rows[word] for word in own], column] = list(own.values())
        self.folded_rows = _numbered([word.lower() for word in self.rows])
        folds = [self.folded_rows[word.lower()] for word in self.rows]
        self.folded = np.zeros((len(self.folded_rows) + 1, len(self.tags)))
        np.add.at(self.folded, folds, self.counts[:-1])
        self._spelling, self._lending = self._learn_from_rare_words()

    def frequency(self, word: str) -> float:
        """How often the word occurred, in any letter case."""
        return float(self.folded[self.folded_rows.get(word.lower(), -1)].sum())

    def probabilities(self, words: Sequence[str], is_first: Array) -> Array:
        """(words, tags): P(tag | word), from its own counts, then those in other cases, then its spelling.

        `is_first` marks words that begin a sentence, whose capitals say little.
        """
        own, others = self._counts_of(words)
        lent = np.where(_is_capitalised(words)[:, None], others @ self._lending[1], others @ self._lending[0])
        guess = self._spelling.probabilities(words)
        guess = witten_bell(np.where(is_first[:, None], others, lent), guess, _DOUBT)
        return witten_bell(own, guess, _DOUBT)

    def _counts_of(self, words: Sequence[str]) -> tuple[Array, Array]:
        """Their counts as they are written, and in other letter cases."""
        own = self.counts[[self.rows.get(word, -1) for word in words]]
        return own, self.folded[[self.folded_rows.get(word.lower(), -1) for word in words]] - own

    def _learn_from_rare_words(self) -> tuple[Spelling, list[Array]]:
        """Their spelling; and P(tag | tag in another case), without and with a capital.

        If `bush` is NOUN, `Bush` is likely to be PROPN.
        """
        totals = self.counts[:-1].sum(axis=1)
        words = list(compress(self.rows, totals <= max(_RARE, totals.min())))
        own, others = map(_shares, self._counts_of(words))
        capitalised, unchanged = _is_capitalised(words), np.eye(len(self.tags)) + _TRACE
        lending = [_shares(others[kind].T @ own[kind] + unchanged) for kind in (~capitalised, capitalised)]
        return Spelling(words, own), lending


def _check(by_tag: Counts) -> None:
    if not (isinstance(by_tag, Mapping) and by_tag):
        raise ModelError("the lexicon must give, for each tag, how often each word had it")
    for tag, own in by_tag.items():
        if not (isinstance(tag, str) and tag and tag.isprintable()):
            raise ModelError(f"the tag {tag!r} must be printable text")
        if not (isinstance(own, Mapping) and own):
            raise ModelError(f"the lexicon must give words and their counts for the tag {tag!r}")
        for word, count in own.items():
            if not (isinstance(word, str) and word and isinstance(count, int) and 0 < count < 2**53):
                raise ModelError(f"{tag} has {word!r}: {count!r}, but needs a word and a count from 1")


def _numbered(words: list[str]) -> dict[str, int]:
    return {word: row for row, word in enumerate(dict.fromkeys(words))}


def _is_capitalised(words: Sequence[str]) -> Array:
    return np.array([word[:1].isupper() for word in words])


def _shares(counts: Array) -> Array:
    return divide(counts, counts.sum(axis=1, keepdims=True))
