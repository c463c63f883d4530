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
_SMOOTHING = 0.3
_CASE_PSEUDO_COUNT = 0.01


class Lexicon:
    """`counts` (words + 1, tags) has the row `rows[word]` for each word, and a last of zeros for any other.

    `folded` and `folded_rows` are the same for words in lower case.
    """

    def __init__(self, by_tag: Counts) -> None:
        _check(by_tag)
        self.tags = tuple(by_tag)
        self.rows = number_words([word for own in by_tag.values() for word in own])
        limits.require(len(self.rows) * len(self.tags), limits.PARAMETERS, "pairs of a word and a tag")
        self.counts = np.zeros((len(self.rows) + 1, len(self.tags)))
        for column, own in enumerate(by_tag.values()):
            self.counts[[self.rows[word] for word in own], column] = list(own.values())
        self.folded_rows = number_words([word.lower() for word in self.rows])
        folds = [self.folded_rows[word.lower()] for word in self.rows]
        self.folded = np.zeros((len(self.folded_rows) + 1, len(self.tags)))
        np.add.at(self.folded, folds, self.counts[:-1])
        self._spelling, self._case_changes = self._learn_from_rare_words()

    def frequency(self, word: str) -> float:
        """How often the word occurred, in any letter case."""
        return float(self.folded[self.folded_rows.get(word.lower(), -1)].sum())

    def probabilities(self, words: Sequence[str], is_first: Array) -> Array:
        """(words, tags): P(tag | word), from its own counts, then those in other cases, then its spelling.

        `is_first` marks words that begin a sentence, whose capitals say little.
        """
        own, others = self._counts_of(words)
        to_lower, to_capital = self._case_changes
        adjusted = np.where(_is_capitalised(words)[:, None], others @ to_capital, others @ to_lower)
        by_spelling = self._spelling.probabilities(words)
        by_other_cases = witten_bell(np.where(is_first[:, None], others, adjusted), by_spelling, _SMOOTHING)
        return witten_bell(own, by_other_cases, _SMOOTHING)

    def _counts_of(self, words: Sequence[str]) -> tuple[Array, Array]:
        """(words, tags) twice: the counts of the words as they are written, and in other letter cases."""
        own = self.counts[[self.rows.get(word, -1) for word in words]]
        return own, self.folded[[self.folded_rows.get(word.lower(), -1) for word in words]] - own

    def _learn_from_rare_words(self) -> tuple[Spelling, list[Array]]:
        """The model of spelling, and P(tag | tag in another case) for words without and with a capital.

        If `bush` is NOUN, `Bush` is likely to be PROPN.
        """
        totals = self.counts[:-1].sum(axis=1)
        words = list(compress(self.rows, totals <= max(_RARE, totals.min())))
        own, others = map(_shares, self._counts_of(words))
        capitalised, unchanged = _is_capitalised(words), np.eye(len(self.tags)) + _CASE_PSEUDO_COUNT
        changes = [_shares(others[kind].T @ own[kind] + unchanged) for kind in (~capitalised, capitalised)]
        return Spelling(words, own), changes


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


def number_words(words: list[str]) -> dict[str, int]:
    """A number for each distinct word, in order of first appearance."""
    return {word: row for row, word in enumerate(dict.fromkeys(words))}


def _is_capitalised(words: Sequence[str]) -> Array:
    return np.array([word[:1].isupper() for word in words])


def _shares(counts: Array) -> Array:
    return divide(counts, counts.sum(axis=1, keepdims=True))
