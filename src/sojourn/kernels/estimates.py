"""Small pieces of M-steps. On the arrays of a small fit, each NumPy call would cost more than all of one."""

import math

import numpy as np

from sojourn.common.arrays import Array
from sojourn.kernels.simd.jit import brief_kernel


def normalised_rows(counts: Array, old: Array, least_total: float, least: float) -> Array:
    """`counts` over their total along the last axis, and `old` where that total is `least_total` or less.

    A probability that was positive is raised to `least`.
    """
    rows = np.array(counts, float, order="C")
    if rows.shape != old.shape:
        rows = np.array(np.broadcast_to(rows, old.shape), order="C")
    _normalise(rows.reshape(-1), old.astype(float, order="C").reshape(-1), old.shape[-1], least_total, least)
    return rows


@brief_kernel
def _normalise(cells: Array, old: Array, width: int, least_total: float, least: float) -> None:
    for first in range(0, len(cells), width):
        total = 0.0
        for i in range(first, first + width):
            total += cells[i]
        for i in range(first, first + width):
            cells[i] = cells[i] / total if total > least_total else old[i]
            if old[i] > 0 and cells[i] < least:
                cells[i] = least


@brief_kernel
def finish_normal_terms(terms: Array, constants: Array) -> None:
    """Turn the means and variances in `terms[..., :2]` into the `Squares` of normal log-densities."""
    for k in range(len(terms)):
        constants[k] = 0.0
        for term in terms[k]:
            term[1], term[2] = -0.5 / term[1], -0.5 * (math.log(2 * math.pi) + math.log(term[1]))
            constants[k] += term[2]
