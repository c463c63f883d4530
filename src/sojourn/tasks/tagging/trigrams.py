"""From counts of three states in a row to a second-order model.

A trigram is [state, state, state, count], in which EDGE stands for what is outside the sentence.
"""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from sojourn.common.arrays import Array, ArrayLike
from sojourn.errors import ModelError
from sojourn.parameters.parameter import as_floats
from sojourn.tasks.tagging.smoothing import witten_bell
from sojourn.transitions.second_order import SecondOrder

EDGE = -1

_SMOOTHING = 8.0
_PSEUDO_COUNT = 0.5  # added to each state's count, and to that of its ends


def count_trigrams(paths: Iterable[Sequence[int]]) -> list[list[int]]:
    counts: Counter[tuple[int, int, int]] = Counter()
    for path in paths:
        padded = [EDGE, EDGE, *path, EDGE]
        counts.update(zip(padded, padded[1:], padded[2:], strict=False))
    return [[*states, count] for states, count in sorted(counts.items())]


def read_trigrams(given: ArrayLike, n_states: int) -> Array:
    trigrams = as_floats("trigrams", given)
    if trigrams.ndim != 2 or trigrams.shape[1] != 4:
        raise ModelError("trigrams must be rows of three states and a count")
    lowest, highest = [EDGE] * 3 + [1], [n_states - 1] * 3 + [2**53]
    bad = (trigrams != np.clip(trigrams, lowest, highest).round()).any(axis=1)
    if bad.any():
        raise ModelError(f"trigrams[{bad.argmax()}] must be three of the {n_states} states and a count")
    return trigrams.astype(np.int64)


def estimate_chain(trigrams: Array, n_states: int) -> tuple[SecondOrder, Array, Array]:
    """The transitions, the start probabilities, and each state's share of the words. None has a zero."""
    counts = np.zeros((n_states + 1,) * 3)  # EDGE indexes the last place
    np.add.at(counts, tuple(trigrams.T[:3]), trigrams[:, 3])
    moves, ends = counts[:, :, :EDGE], counts[:, :EDGE, EDGE].sum(axis=0)
    visits = moves.sum(axis=(0, 1)) + _PSEUDO_COUNT
    shares = visits / visits.sum()
    moves = witten_bell(moves, witten_bell(moves.sum(axis=0), shares, _SMOOTHING), _SMOOTHING)
    end = (ends + _PSEUDO_COUNT) / (np.maximum(visits, ends) + 2 * _PSEUDO_COUNT)
    return SecondOrder(moves[:EDGE, :EDGE], moves[EDGE, :EDGE], end), moves[EDGE, EDGE], shares
