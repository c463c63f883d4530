"""Read a Viterbi problem in the format of programming contests."""

import codecs
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sojourn.common import limits
from sojourn.errors import DataError


class Problem(NamedTuple):
    """Probabilities exactly as given, since answers are judged on the rounded rows. Symbols count from 0."""

    start: NDArray[np.float64]
    transitions: NDArray[np.float64]
    emissions: NDArray[np.float64]
    symbols: NDArray[np.int64]


def read_problem(text: bytes) -> Problem:
    """Parse `K V T`, K start probabilities, K*K transitions, K*V emissions and T symbols counted from 1."""
    words = text.removeprefix(codecs.BOM_UTF8).split()
    if len(words) < 3 or not all(word.isdigit() and len(word) < 19 and int(word) > 0 for word in words[:3]):
        found = _shown(b" ".join(words[:3]))
        raise DataError(f"the input must begin with K V T, three positive whole numbers, not {found}")
    k, v, t = map(int, words[:3])
    limits.require(k, limits.DENSE_STATES, "states")
    bounds = list(accumulate([3, k, k * k, k * v, t]))
    if len(words) != bounds[-1]:
        raise DataError(
            f"K V T = {k} {v} {t} calls for {bounds[-1] - 3:,} more numbers ({k} start, {k * k:,} transition "
            f"and {k * v:,} emission probabilities, and {t:,} symbols), but there are {len(words) - 3:,}"
        )
    start, transitions, emissions, symbols = (words[a:b] for a, b in pairwise(bounds))
    codes = _numbers(symbols)
    if (bad := ~((codes >= 1) & (codes <= v) & (codes == np.floor(codes)))).any():
        i = int(bad.argmax())
        raise DataError(f"symbol {i + 1} is {_shown(symbols[i])}, but must be a whole number from 1 to {v}")
    return Problem(
        _probabilities(start, k, "start probabilities")[0],
        _probabilities(transitions, k, "transitions"),
        _probabilities(emissions, v, "emissions"),
        codes.astype(np.int64) - 1,
    )


def _probabilities(words: list[bytes], width: int, what: str) -> NDArray[np.float64]:
    values = _numbers(words)
    if (bad := ~((values >= 0) & (values <= 1))).any():
        i = int(bad.argmax())
        place = f"{what}, row {i // width + 1}, entry {i % width + 1}"
        raise DataError(f"{_shown(words[i])} is not a probability from 0 to 1", place=place)
    return values.reshape(-1, width)


def _numbers(words: list[bytes]) -> NDArray[np.float64]:
    """NaN stands for a word that is not a number, so that the range checks name it."""

    def number(word: bytes) -> float:
        try:
            return float(word)
        except ValueError:
            return np.nan

    return np.fromiter(map(number, words), np.float64, len(words))


def _shown(word: bytes) -> str:
    return repr(word[:40].decode(errors="replace"))
