"""Cutting plain text into words as the training data were cut, with no rules for any one language."""

import re
import unicodedata
from itertools import groupby

from sojourn.tasks.tagging.lexicon import Lexicon

_APOSTROPHE = re.compile("['\u2019]")


def split_words(text: str, lexicon: Lexicon) -> list[str]:
    """Cut at spaces; then split punctuation and clitics off whatever the lexicon does not know whole."""
    tokens = text.split()
    return [word for at, token in enumerate(tokens, 1) for word in _split(token, lexicon, at == len(tokens))]


def _split(token: str, lexicon: Lexicon, ends_line: bool) -> list[str]:
    if token in lexicon.rows and not (ends_line and token.endswith(".")):
        return [token]
    inside = [at for at, letter in enumerate(token) if unicodedata.category(letter)[0] in "LMN"]
    if not inside:
        return _runs(token)
    first, stop = inside[0], inside[-1] + 1
    core, following = token[first:stop], token[stop:]
    is_abbreviation = following.startswith(".") and lexicon.frequency(f"{core}.") > lexicon.frequency(core)
    if is_abbreviation and not (ends_line and following == "."):
        core, following = f"{core}.", following[1:]
    return [*_runs(token[:first]), *_split_clitic(core, lexicon), *_runs(following)]


def _runs(punctuation: str) -> list[str]:
    """A word for each run of one mark: `...?` is `...` and `?`."""
    return ["".join(run) for _, run in groupby(punctuation)]


def _split_clitic(word: str, lexicon: Lexicon) -> list[str]:
    """The commonest way to cut near an apostrophe: do|n't, John|'s, l'|homme."""

    def commonness(parts: list[str]) -> float:
        """The count of the rarest part. A part with no apostrophe is favoured, and may be a new word."""
        counts = [
            max(lexicon.frequency(part), lexicon.frequency(_APOSTROPHE.sub("'", part))) for part in parts
        ]
        return min(
            count if _APOSTROPHE.search(part) else 2 * count + 1
            for part, count in zip(parts, counts, strict=True)
        )

    found = [mark.start() for mark in _APOSTROPHE.finditer(word)]
    cuts = [at + shift for at in found[:1] + found[-1:] for shift in (-1, 0, 1) if at + shift > 0]
    return max([[word], *([word[:cut], word[cut:]] for cut in cuts)], key=commonness)
