"""The eight-state model of CpG islands, and Durbin's tables for it."""

import numpy as np

from sojourn.common.arrays import Array
from sojourn.emissions.categorical import Categorical
from sojourn.errors import ModelError
from sojourn.files.fasta import BASES
from sojourn.model import HMM

# P(next base | base) in human DNA: Durbin, Eddy, Krogh and Mitchison, Biological Sequence Analysis, 1998.
DURBIN_INSIDE = (
    (0.180, 0.274, 0.426, 0.120),
    (0.171, 0.368, 0.274, 0.188),
    (0.161, 0.339, 0.375, 0.125),
    (0.079, 0.355, 0.384, 0.182),
)
DURBIN_OUTSIDE = (
    (0.300, 0.205, 0.285, 0.210),
    (0.322, 0.298, 0.078, 0.302),
    (0.248, 0.246, 0.298, 0.208),
    (0.177, 0.239, 0.292, 0.292),
)


def durbin_model() -> HMM:
    """Durbin's tables, with an island of a thousand bases in every hundred thousand.

    Examples:
        >>> durbin_model().states
        ('A+', 'C+', 'G+', 'T+', 'A-', 'C-', 'G-', 'T-')
    """
    return island_model(_pairs(np.array(DURBIN_INSIDE)), _pairs(np.array(DURBIN_OUTSIDE)), 1e-5, 1e-3)


def island_model(inside: Array, outside: Array, enter: float, leave: float) -> HMM:
    """A state for each base inside (A+ to T+) and outside (A- to T-) islands.

    Each pair of bases is pooled with its reverse complement, as an island belongs to both strands.

    Args:
        inside: (4, 4) frequencies of adjacent bases in islands, in the order A, C, G, T.
        outside: (4, 4), the same elsewhere.
        enter: The probability, at each base outside, that an island begins.
        leave: The probability, at each base inside, that it ends.

    Examples:
        >>> island_model(np.ones((4, 4)), np.ones((4, 4)), 0.04, 0.2).transitions.matrix[0].round(2).tolist()
        [0.2, 0.2, 0.2, 0.2, 0.05, 0.05, 0.05, 0.05]
    """
    plus, minus = (_normalised(pairs + pairs[::-1, ::-1].T) for pairs in (inside, outside))
    return HMM(
        np.block([[(1 - leave) * plus, leave * minus], [enter * plus, (1 - enter) * minus]]),
        Categorical(np.tile(np.eye(len(BASES)), (2, 1)), symbols=BASES, unseen="missing"),
        start="stationary",
        states=[base + sign for sign in "+-" for base in BASES],
    )


def _normalised(weights: Array) -> Array:
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def _pairs(table: Array) -> Array:
    """How often each pair of bases occurs in a long run of this chain."""
    moves = _normalised(table)
    return np.asarray(np.linalg.matrix_power(moves, 64)[0][:, None] * moves)


def base_probabilities(model: HMM) -> Array:
    """(K, 4): each state's probabilities of A, C, G and T."""
    emission = model.emission
    symbols = emission.symbols if isinstance(emission, Categorical) else None
    letters = [str(symbol).upper() for symbol in symbols or ()]
    if not isinstance(emission, Categorical) or any(letters.count(base) != 1 for base in BASES):
        raise ModelError(f"a model of islands must emit the symbols A, C, G and T; this is a {model.title}")
    return np.asarray(emission.probabilities[:, [letters.index(base) for base in BASES]])


def island_states(model: HMM) -> Array:
    """Which states are islands: those named so or with a +, or else the one richest in C and G."""
    names = [str(state).lower() for state in model.states]
    chosen = np.array([name.endswith("+") or name.startswith("island") for name in names])
    if chosen.any() and not chosen.all():
        return chosen
    richness = base_probabilities(model)[:, 1:3].sum(axis=1)
    richest = richness == richness.max()
    if richest.sum() > 1 or richest.all():
        raise ModelError("the model does not say which states are islands: end their names, only, with +")
    return np.asarray(richest)
