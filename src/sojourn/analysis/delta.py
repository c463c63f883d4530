"""Differences of a function with many values, in few calls.

Most values depend on few coordinates: a mean on one, a probability on those of its row. So the coordinates
fall into groups that share no value, and one call can move every group along a direction of its own. The
number of calls goes with the size of the largest group.
"""

from collections.abc import Callable

import numpy as np

from sojourn.analysis.information import STEP
from sojourn.common.arrays import Array
from sojourn.parameters.component import Declared


class DeltaMethod:
    """`at(step)` gives M values, a step from the origin in the P coordinates of the parameters `items`.

    `scales` (P,) are steps that are long enough to change any value that depends on them.
    """

    def __init__(self, at: Callable[[Array], Array], scales: Array, items: list[Declared]) -> None:
        self._at, self._n_coordinates = at, len(scales)
        self._groups, self._n_values = _independent_groups(at, scales, _subsets(items))

    def split(self, directions: Array) -> Array:
        """From (A, P) directions, as few as give each group the same `directions.T @ directions`."""
        factors = [np.linalg.qr(directions[:, own], mode="r") for own, _ in self._groups if len(directions)]
        joined = np.zeros((max(map(len, factors), default=0), self._n_coordinates))
        for (own, _), factor in zip(self._groups, factors, strict=False):
            joined[: len(factor), own] = factor
        return joined

    def slopes(self, directions: Array, base: Array | float = 0.0) -> Array:
        """(A, M): each value's slope along the (A, P) directions, at a step `base` from the origin."""
        rises = [self._at(base + STEP * each) - self._at(base - STEP * each) for each in directions]
        return np.reshape(rises, (len(directions), self._n_values)) / (2 * STEP)

    def either_way(self, directions: Array, weights: Array, wanted: Array) -> Array:
        """(2, M): each `wanted` value i after the step `weights[:, i] @ directions`, back and forth."""
        turns = np.full(self._n_values, -1)  # which call reads each value
        steps = np.zeros(
            (max((wanted[values].sum() for _, values in self._groups), default=0), self._n_coordinates)
        )
        for own, values in self._groups:
            chosen = values[wanted[values]]
            turns[chosen] = np.arange(len(chosen))
            steps[: len(chosen), own] = weights[:, chosen].T @ directions[:, own]
        ends = np.full((2, self._n_values), np.nan)
        for turn, step in enumerate(steps):
            ends[:, turns == turn] = [self._at(way)[turns == turn] for way in (-step, step)]
        return ends


def _subsets(items: list[Declared]) -> Array:
    """(about 2 log2 P, P) booleans: for each bit of an address, the coordinates with it and without it.

    An address is a parameter, a row of it, and a place in the row. Rows are only a guess at what belongs
    together: a wrong one costs calls, and changes no result.
    """
    addresses = [np.zeros((3, 0), int)]
    for number, item in enumerate(items):
        count = item.n_free
        n_rows = len(item.value) if item.value.ndim and count % len(item.value) == 0 else 1
        addresses.append(
            np.array([np.full(count, number), *np.divmod(np.arange(count), max(count // n_rows, 1))])
        )
    fields = np.hstack(addresses)
    bits = np.array(
        [
            field >> bit & 1
            for field in fields
            for bit in range(max(int(field.max(initial=0)).bit_length(), 1))
        ],
        bool,
    )
    return np.unique(np.vstack([bits, ~bits]), axis=0)


def _independent_groups(
    at: Callable[[Array], Array], scales: Array, subsets: Array
) -> tuple[list[tuple[Array, Array]], int]:
    """Each group's coordinates and values, and M.

    A value that stays put while a subset moves depends on no coordinate in that subset.
    """
    from scipy.sparse import block_array, csgraph, csr_array

    step = STEP * scales * np.random.default_rng(0).uniform(0.5, 1, len(scales))  # unequal, so none cancel
    here = at(0 * step)
    is_still = np.array([at(step * subset) == here for subset in subsets]) | ~np.isfinite(here)
    patterns, of_value = np.unique(is_still.T, axis=0, return_inverse=True)
    may_need = csr_array(patterns.astype(np.float32) @ subsets.astype(np.float32) == 0)
    labels = csgraph.connected_components(block_array([[None, may_need], [may_need.T, None]]))[1]
    of_value, of_coordinate = labels[of_value.ravel()], labels[len(patterns) :]
    groups = [
        (np.flatnonzero(of_coordinate == label), np.flatnonzero(of_value == label))
        for label in np.intersect1d(of_value, of_coordinate)
    ]
    return groups, len(here)
