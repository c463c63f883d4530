"""`Tagger`: a second-order HMM whose states are tags, and a few common words with their tags."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Self, TypeVar

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array, ArrayLike, batches, log
from sojourn.common.atomic import PathLike
from sojourn.errors import DataError, ModelError
from sojourn.files import json_format
from sojourn.files.conllu import TAG_COLUMNS, TagColumn
from sojourn.functional import Graph
from sojourn.tasks.tagging.lexicon import Counts, Lexicon, number_words
from sojourn.tasks.tagging.tokens import split_words
from sojourn.tasks.tagging.trigrams import count_trigrams, estimate_chain, read_trigrams

_MOST_STATES = 256
_WORD_STATES, _FEWEST_USES = 48, 30
_BEAM = 10.0
WORDS_AT_ONCE = 20_000  # enough to be decoded quickly, and few enough to take little memory

Given = TypeVar("Given")


class Tagger:
    """A part-of-speech tagger: a second-order HMM over tags, made of counts. `fit` makes one.

    The states are the lexicon's tags and then `word_states`.

    Args:
        lexicon: For each tag, how often each word had it.
        word_states: Pairs of a lower-case word and a tag that have a state of their own, so that what follows
            "to" as ADP need not be what follows any ADP.
        trigrams: (n, 4): three states in a row, and their count. -1 is outside the sentence.
        column: The CoNLL-U column of the tags.

    Examples:
        >>> tagger = sj.Tagger.fit([[("the", "DET"), ("dog", "NOUN")], [("a", "DET"), ("cat", "NOUN")]])
        >>> tagger.tags
        ('DET', 'NOUN')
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
        self._graph = Graph.of(transitions, start)

    @classmethod
    def fit(cls, sentences: Iterable[Sequence[tuple[str, str]]], column: TagColumn = "upos") -> Self:
        """Learn a tagger by counting.

        Args:
            sentences: Lists of (word, tag) pairs, such as `sojourn.files.treebank.read_tagged` gives.
            column: The CoNLL-U column that the command line is to fill with the tags.

        Examples:
            >>> sj.Tagger.fit([[("the", "DET"), ("dog", "NOUN"), ("barks", "VERB")]])
            <Tagger of 3 tags and 3 words>
        """
        sentences = [sentence for sentence in _refuse_name(sentences) if len(_refuse_name(sentence))]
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
        """The most probable tags. Pass all sentences at once, as each call has a fixed cost.

        Args:
            sentences: Each is a list of words, or text that `split` is to cut.

        Returns:
            For each sentence, a tag for each word.

        Examples:
            >>> tagger = sj.Tagger.fit([[("the", "DET"), ("dog", "NOUN")], [("a", "DET"), ("cat", "NOUN")]])
            >>> tagger.tag([["the", "fox"], "A dog"])
            [['DET', 'NOUN'], ['DET', 'NOUN']]
        """
        if isinstance(sentences, str):
            raise DataError("give a list of sentences, not one text")
        tagged: list[list[str]] = []
        cut = (self.split(own) if isinstance(own, str) else own for own in sentences)
        for batch in batches(cut, WORDS_AT_ONCE):
            tags = iter(self._decode([sentence for sentence in batch if len(sentence)]))
            tagged += [[next(tags) for _ in sentence] for sentence in batch]
        return tagged

    def split(self, text: str) -> list[str]:
        """Cut the text of a sentence into words, in the manner of the training data.

        Examples:
            >>> sj.Tagger.fit([[("do", "AUX"), ("n't", "PART"), ("go", "VERB")]]).split("Don't go!")
            ['Do', "n't", 'go', '!']
        """
        return split_words(text, self.lexicon)

    def save(self, path: PathLike) -> None:
        """Write the tagger as JSON, atomically.

        Examples:
            >>> sj.Tagger.fit([[("the", "DET"), ("dog", "NOUN")]]).save("tagger.json")
            >>> sj.Tagger.load("tagger.json")
            <Tagger of 2 tags and 2 words>
        """
        fields = {"column": self.column, "word_states": self.word_states, "lexicon": self._counts}
        json_format.write(path, "tagger", fields | {"trigrams": self._trigrams})

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read what `save` or `sojourn tag train` wrote. No code is run."""
        return json_format.read(path, "tagger", cls)

    def __repr__(self) -> str:
        return f"<Tagger of {len(self.tags)} tags and {len(self.lexicon.rows):,} words>"

    def _decode(self, sentences: list[Sequence[str]]) -> list[str]:
        """The tags of all the words, end to end."""
        if not sentences:
            return []
        words, lengths = list(chain(*sentences)), np.array(list(map(len, sentences)))
        # The table has a row for each distinct word, and then one for each sentence's first.
        distinct, firsts = number_words(words), [sentence[0] for sentence in sentences]
        is_first = np.repeat([False, True], [len(distinct), len(firsts)])
        table = self._log_densities([*distinct, *firsts], is_first)
        rows = np.array([distinct[word] for word in words])
        rows[lengths.cumsum() - lengths] = np.flatnonzero(is_first)
        states = self._graph.viterbi(table, lengths, rows=rows, beam=_BEAM)
        return [self.tags[tag] for tag in self._tag_of[states].tolist()]

    def _log_densities(self, words: list[str], is_first: Array) -> Array:
        """(words, states): log P(state | word) - log P(state), or log P(word | state) up to a constant."""
        for word in words:
            if not (isinstance(word, str) and word):
                raise DataError(f"{word!r} is not a word: a sentence is a list of texts that are not empty")
        probabilities = np.zeros((len(words), len(self._tag_of)))
        probabilities[:, : len(self.tags)] = self.lexicon.probabilities(words, is_first)
        for row, word in enumerate(words):
            for state in self._states_of.get(word.lower(), ()):  # a word state takes its tag's place
                tag = self._tag_of[state]
                probabilities[row, state], probabilities[row, tag] = probabilities[row, tag], 0.0
        return log(probabilities / self._shares)


def _refuse_name(given: Given) -> Given:
    """A likely slip is to give a file's name, or a list of them, in place of sentences."""
    if isinstance(given, str | bytes | os.PathLike):
        raise DataError(
            f"{str(given)[:60]!r} is not a list of (word, tag) pairs; "
            "to learn from a file, pass sojourn.files.treebank.read_tagged(path)"
        )
    return given


def _as_pair(item: object) -> tuple[str, str]:
    match item:
        case [str(word), str(tag)]:
            return word, tag
    raise DataError(f"{item!r} is not a pair of a word and its tag")


def _choose_word_states(lexicon: Lexicon) -> list[tuple[str, str]]:
    """Frequent (word, tag) pairs: first of the words that most often have another tag than their usual."""
    folded, words = lexicon.folded, list(lexicon.folded_rows)
    room = min(_WORD_STATES, _MOST_STATES - len(lexicon.tags))
    chosen: list[tuple[str, str]] = []
    # A tenth of the usual tag's count stays in, so that common words with one tag come next.
    priority = folded.sum(axis=1) - 0.9 * folded.max(axis=1)
    for row in np.argsort(-priority, kind="stable")[: 8 * room]:
        uses = [(words[row], lexicon.tags[tag]) for tag in np.flatnonzero(folded[row] >= _FEWEST_USES)]
        if len(chosen) + len(uses) <= room:
            chosen += uses
    return chosen
