"""Cutting plain text into words as the training data were cut, with no rules for any one language."""

import re
import unicodedata
from itertools import groupby

from sojourn.tasks.tagging.lexicon import Lexicon

_APOSTROPHE = re.compile("['\u2019]")


def split_words(text: str, lexicon: Lexicon) -> list[str]:
    """Cut at spaces; then part punctuation and clitics from whatever the lexicon does not know whole."""
    chunks = text.split()
    return [word for at, chunk in enumerate(chunks, 1) for word in _split(chunk, lexicon, at == len(chunks))]


def _split(chunk: str, lexicon: Lexicon, ends_line: bool) -> list[str]:
    if chunk in lexicon.rows and not (ends_line and chunk.endswith(".")):
        return [chunk]
    inside = [at for at, letter in enumerate(chunk) if unicodedata.category(letter)[0] in "LMN"]
    if not inside:
        return _runs(chunk)
    first, stop = inside[0], inside[-1] + 1
    core, following = chunk[first:stop], chunk[stop:]
    is_abbreviation = following.startswith(".") and lexicon.frequency(f"{core}.") > lexicon.frequency(core)
    if is_abbreviation and not (ends_line and following == "."):
        core, following = f"{core}.", following[1:]
    return [*_runs(chunk[:first]), *_split_clitic(core, lexicon), *_runs(following)]


def _runs(punctuation: str) -> list[str]:
    return ["".join(run) for _, run in groupby(punctuation)]


def _split_clitic(word: str, lexicon: Lexicon) -> list[str]:
    """The commonest way to cut near an apostrophe: do|n't, John|'s, l'|homme."""

    def commonness(parts: list[str]) -> float:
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
