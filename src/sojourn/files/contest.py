"""Read a Viterbi problem in the format of programming contests."""

import codecs
from itertools import accumulate, pairwise

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import FloatArray, IntArray
from sojourn.errors import DataError


def read_problem(text: bytes) -> tuple[FloatArray, FloatArray, FloatArray, IntArray]:
    """Parse `K V T`, K start probabilities, K*K transitions, K*V emissions and T symbols counted from 1.

    Probabilities come back exactly as given, since answers are judged on the rounded rows. Symbols come back
    counted from 0.
    """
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
    is_valid = (codes >= 1) & (codes <= v) & (codes == np.floor(codes))
    if not is_valid.all():
        i = int(is_valid.argmin())
        raise DataError(f"symbol {i + 1} is {_shown(symbols[i])}, but must be a whole number from 1 to {v}")
    return (
        _probabilities(start, k, "start probabilities")[0],
        _probabilities(transitions, k, "transitions"),
        _probabilities(emissions, v, "emissions"),
        codes.astype(np.int64) - 1,
    )


def _probabilities(words: list[bytes], width: int, what: str) -> FloatArray:
    values = _numbers(words)
    is_valid = (values >= 0) & (values <= 1)
    if not is_valid.all():
        i = int(is_valid.argmin())
        place = f"{what}, row {i // width + 1}, entry {i % width + 1}"
        raise DataError(f"{_shown(words[i])} is not a probability from 0 to 1", place=place)
    return values.reshape(-1, width)


def _numbers(words: list[bytes]) -> FloatArray:
    """NaN stands for a word that is not a number, so that the range checks name it."""

    def number(word: bytes) -> float:
        try:
            return float(word)
        except ValueError:
            return np.nan

    return np.fromiter(map(number, words), np.float64, len(words))


def _shown(word: bytes) -> str:
    return repr(word[:40].decode(errors="replace"))
