"""Cholesky factors of many small matrices, for which calling LAPACK costs more than the arithmetic.

Neither the factoring nor the substitution depends on the columns' units, so nothing is rescaled first.
"""

import math

import numpy as np

from sojourn.common.arrays import Array
from sojourn.kernels.simd.jit import brief_kernel


def is_definite(matrices: Array, less: Array | float) -> Array:
    """(K,): which symmetric matrices (K, D, D) are positive definite with `less` (K, D) off the diagonal."""
    return _factors(matrices, less)[1]


def inverse_factors(matrices: Array) -> tuple[Array, Array]:
    """The inverses (K, D, D) of the lower Cholesky factors, and the logarithms (K,) of their determinants."""
    factors, succeeded = _factors(matrices, 0.0)
    if np.count_nonzero(succeeded) < len(succeeded):
        raise np.linalg.LinAlgError("Matrix is not positive definite")
    inverses, log_determinants = np.zeros(factors.shape), np.zeros(len(factors))
    _invert(factors, inverses, log_determinants)
    return inverses, log_determinants


def _factors(matrices: Array, less: Array | float) -> tuple[Array, Array]:
    factors, shifts = np.array(matrices, float, order="C"), np.empty(matrices.shape[:2])
    shifts[:], succeeded = less, np.empty(len(factors), bool)
    _factorise(factors, shifts, succeeded)
    return factors, succeeded


@brief_kernel
def _factorise(matrices: Array, shifts: Array, succeeded: Array) -> None:
    """Overwrite each lower triangle with its factor."""
    for k in range(len(matrices)):
        succeeded[k] = True
        for j in range(matrices.shape[1]):
            pivot = matrices[k, j, j] - shifts[k, j]
            for m in range(j):
                pivot -= matrices[k, j, m] * matrices[k, j, m]
            if not pivot > 0.0:
                succeeded[k] = False
                break
            matrices[k, j, j] = root = math.sqrt(pivot)
            for i in range(j + 1, matrices.shape[1]):
                rest = matrices[k, i, j]
                for m in range(j):
                    rest -= matrices[k, i, m] * matrices[k, j, m]
                matrices[k, i, j] = rest / root


@brief_kernel
def _invert(factors: Array, inverses: Array, log_determinants: Array) -> None:
    for k in range(len(factors)):
        for i in range(factors.shape[1]):
            inverses[k, i, i] = diagonal = 1.0 / factors[k, i, i]
            log_determinants[k] += math.log(diagonal)
            for j in range(i):
                total = 0.0
                for m in range(j, i):
                    total -= factors[k, i, m] * inverses[k, m, j]
                inverses[k, i, j] = total * diagonal
