"""`Tagger`: a second-order HMM whose states are tags, and a few common words with their tags."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Sized
from itertools import chain
from typing import Self, TypeVar

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array, ArrayLike, log
from sojourn.common.atomic import PathLike
from sojourn.data.sequences import Sequences
from sojourn.emissions.base import Emission
from sojourn.errors import DataError, ModelError
from sojourn.files import json_format
from sojourn.files.treebank import TAG_COLUMNS, TagColumn
from sojourn.model import HMM
from sojourn.tasks.tagging.lexicon import Counts, Lexicon
from sojourn.tasks.tagging.tokens import split_words
from sojourn.tasks.tagging.trigrams import count_trigrams, estimate_chain, read_trigrams

_MOST_STATES = 256
_WORD_STATES, _FEWEST_USES = 48, 30
_BEAM = 10.0
_WORDS_AT_ONCE = 20_000

Sentence = TypeVar("Sentence", bound=Sized)


class Tagger:
    """Made of counts alone. `fit` takes them from tagged sentences.

    The states are the lexicon's tags and then `word_states`, pairs of a lower-case word and a tag, so that
    what follows `to` as ADP need not be what follows any ADP. `column` is the CoNLL-U column of the tags.
    """

    def __init__(
        self,
        lexicon: Counts,
        word_states: Sequence[Sequence[str]],
        trigrams: ArrayLike,
        column: TagColumn = "upos",
    ) -> None:
        if column not in TAG_COLUMNS:
            raise ModelError(f"column is {column!r}, but must be one of {', '.join(TAG_COLUMNS)}")
        self._counts, self.lexicon, self.column = lexicon, Lexicon(lexicon), column
        self.tags = self.lexicon.tags
        for pair in word_states:
            if not (len(pair) == 2 and isinstance(pair[0], str) and pair[1] in self.tags):
                raise ModelError(f"word_states has {pair!r}, which is not a word and one of the tags")
        self.word_states = [(word, tag) for word, tag in word_states]
        if len(set(self.word_states)) < len(word_states):
            raise ModelError("word_states has a pair twice")
        self._tag_of = np.array([*range(len(self.tags)), *(self.tags.index(tag) for _, tag in word_states)])
        limits.require(len(self._tag_of), _MOST_STATES, "tags and word states")
        self._states_of: dict[str, list[int]] = {}
        for state, (word, _) in enumerate(self.word_states, len(self.tags)):
            self._states_of.setdefault(word, []).append(state)
        self._trigrams = read_trigrams(trigrams, len(self._tag_of))
        transitions, start, self._shares = estimate_chain(self._trigrams, len(self._tag_of))
        self._model = HMM(transitions, _Evidence(np.arange(len(start))), start)

    @classmethod
    def fit(cls, sentences: Iterable[Sequence[tuple[str, str]]], column: TagColumn = "upos") -> Self:
        """Count sentences of (word, tag) pairs."""
        sentences = [sentence for sentence in sentences if len(sentence)]
        pairs = Counter(_as_pair(item) for sentence in sentences for item in sentence)
        if not pairs:
            raise DataError("there are no tagged words to learn from")
        counts: dict[str, dict[str, int]] = {tag: {} for tag in sorted({tag for _, tag in pairs})}
        limits.require(len(counts), _MOST_STATES, "different tags")
        for (word, tag), count in pairs.most_common():
            counts[tag][word] = count
        word_states = _choose_word_states(Lexicon(counts))
        states = {state: number for number, state in enumerate([*counts, *word_states])}
        paths = ([states.get((word.lower(), tag), states[tag]) for word, tag in own] for own in sentences)
        return cls(counts, word_states, count_trigrams(paths), column)

    def tag(self, sentences: Iterable[Sequence[str] | str]) -> list[list[str]]:
        """The most probable tags of each sentence: a list of words, or text that `split` is to cut."""
        if isinstance(sentences, str):
            raise DataError("give a list of sentences, not one text")
        tagged: list[list[str]] = []
        cut = (self.split(own) if isinstance(own, str) else own for own in sentences)
        for batch in batches(cut):
            tags = iter(self._decode([sentence for sentence in batch if len(sentence)]))
            tagged += [[next(tags) for _ in sentence] for sentence in batch]
        return tagged

    def split(self, text: str) -> list[str]:
        """Cut a sentence into words, in the manner of the training data."""
        return split_words(text, self.lexicon)

    def save(self, path: PathLike) -> None:
        fields = {"column": self.column, "word_states": self.word_states, "lexicon": self._counts}
        json_format.write(path, "tagger", fields | {"trigrams": self._trigrams})

    @classmethod
    def load(cls, path: PathLike) -> Self:
        return json_format.read(path, "tagger", cls)

    def __repr__(self) -> str:
        return f"<Tagger of {len(self.tags)} tags and {len(self.lexicon.rows):,} words>"

    def _decode(self, sentences: list[Sequence[str]]) -> list[str]:
        """Evidence is found once for each different word, and again for each sentence's first."""
        if not sentences:
            return []
        words, lengths = list(chain(*sentences)), np.array(list(map(len, sentences)))
        different, firsts = list(dict.fromkeys(words)), [sentence[0] for sentence in sentences]
        rows = np.array(list(map({word: row for row, word in enumerate(different)}.get, words)))
        rows[lengths.cumsum() - lengths] = len(different) + np.arange(len(firsts))
        evidence = self._evidence(different + firsts, np.repeat([False, True], [len(different), len(firsts)]))
        path = self._model.decode(Sequences(evidence.astype(np.float32)[rows], lengths), beam=_BEAM)
        return [self.tags[tag] for tag in self._tag_of[path.states].tolist()]

    def _evidence(self, words: list[str], is_first: Array) -> Array:
        """(words, states): log P(state | word) / P(state), by Bayes' rule as good as P(word | state)."""
        for word in words:
            if not (isinstance(word, str) and word):
                raise DataError(f"{word!r} is not a word: a sentence is a list of texts that are not empty")
        chances = np.zeros((len(words), len(self._tag_of)))
        chances[:, : len(self.tags)] = self.lexicon.probabilities(words, is_first)
        for row, word in enumerate(words):
            for state in self._states_of.get(word.lower(), ()):
                tag = self._tag_of[state]
                chances[row, state], chances[row, tag] = chances[row, tag], 0.0
        return log(chances / self._shares)


class _Evidence(Emission):
    """Rows that hold their own log-densities: state k's is in column `columns[k]`."""

    columns: Array

    def __init__(self, columns: Array) -> None:
        super().__init__(columns=columns)

    def log_density(self, block: Array) -> Array:
        return block[:, self.columns]

    def reorder(self, order: Array) -> Self:
        return self.replace(columns=self.columns[order])


def batches(sentences: Iterable[Sentence]) -> Iterator[list[Sentence]]:
    """Runs of sentences, long enough to be decoded quickly and short enough to take little memory."""
    batch, n_words = [], 0
    for sentence in sentences:
        batch.append(sentence)
        if (n_words := n_words + len(sentence)) >= _WORDS_AT_ONCE:
            yield batch
            batch, n_words = [], 0
    if batch:
        yield batch


def _as_pair(item: object) -> tuple[str, str]:
    match item:
        case [str(word), str(tag)]:
            return word, tag
    raise DataError(f"{item!r} is not a pair of a word and its tag")


def _choose_word_states(lexicon: Lexicon) -> list[tuple[str, str]]:
    """The common uses of the words that are most often ambiguous, and after them simply common."""
    folded, words = lexicon.folded, list(lexicon.folded_rows)
    room = min(_WORD_STATES, _MOST_STATES - len(lexicon.tags))
    chosen: list[tuple[str, str]] = []
    for row in np.argsort(0.9 * folded.max(axis=1) - folded.sum(axis=1), kind="stable")[: 8 * room]:
        uses = [(words[row], lexicon.tags[tag]) for tag in np.flatnonzero(folded[row] >= _FEWEST_USES)]
        if len(chosen) + len(uses) <= room:
            chosen += uses
    return chosen
