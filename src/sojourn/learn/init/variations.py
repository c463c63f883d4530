"""Guesses near a fitted model: one state is merged into another, and a third is split in two."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np

from sojourn.common.arrays import Array
from sojourn.learn.init.clusterings import CLUSTERINGS, Features
from sojourn.learn.init.initial_models import Guess


def variations(weights: Array, features: Features, count: int, rng: np.random.Generator) -> Iterator[Guess]:
    """Up to `count` guesses, from the (K, n) smoothed probabilities of the sample's rows."""
    squares = np.square(weights).sum(axis=1) + 1e-12
    overlap = weights @ weights.T / np.sqrt(np.outer(squares, squares))
    np.fill_diagonal(overlap, -1)
    # Spare states overlap with another or hold few rows; states worth splitting hold many.
    share = weights.mean(axis=1)
    spare = overlap.max(axis=1) + 0.02 / (1 + 20 * share * len(share))
    pairs = np.array(list(permutations(range(len(share)), 2)))
    appeal = np.log(spare[pairs[:, 0]] * share[pairs[:, 1]] + 1e-12) + rng.gumbel(size=len(pairs))
    for freed, split in np.resize(pairs[np.argsort(-appeal)], (count, 2)).tolist():
        moved = weights.copy()
        moved[overlap[freed].argmax()] += moved[freed]
        moved[freed] = 0
        members = np.flatnonzero(moved[split] > 0.3)
        if len(members) > 1:
            clustering = CLUSTERINGS[rng.integers(len(CLUSTERINGS))]
            leaving = members[clustering(Features(features.values[members]), 2, rng) == 1]
            moved[freed, leaving], moved[split, leaving] = moved[split, leaving], 0
            yield Guess(moved, rng.random() < 0.5)
