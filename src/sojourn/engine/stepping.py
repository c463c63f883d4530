"""What the recursions that go row by row need of a problem: densities, moves, and the cause of a failure."""

import math
from typing import NoReturn

import numpy as np

from sojourn.arrays import Array
from sojourn.engine.problem import Problem, label_mask
from sojourn.errors import DataError, ImpossibleSequenceError, ModelError

_BLOCK_CELLS, _FEWEST_ROWS = 1 << 18, 16

NO_PATH = "the sequence is impossible under this model: no path of states is left here"


def rows_at_once(problem: Problem, extra_cells: int = 0) -> int:
    chain = problem.chain
    cells = len(chain.sources) if chain.probabilities is None else chain.n_emitters
    return max(_FEWEST_ROWS, _BLOCK_CELLS // (cells + problem.rows.values.shape[1] + extra_cells))


def densities(problem: Problem, part: slice | Array) -> Array:
    """(rows, K) log-densities, with known labels masking the other states."""
    emission, rows, size = problem.emission, problem.rows, problem.chain.n_emitters
    block = np.asfortranarray(rows.values[part], dtype=float)
    density = np.array(emission.log_density(block), dtype=float, order="C")
    if density.shape != (shape := (len(block), size)):
        raise ModelError(f"{type(emission).__name__}.log_density gave shape {density.shape}, not {shape}")
    if rows.labels is not None:
        density += label_mask(rows.labels[part, None], np.arange(size))
    return density


def moves_into(problem: Problem, rows: slice | Array, order: Array) -> Array:
    """(rows, edges): the probabilities that covariates give the edges in `order`."""
    assert problem.rows.covariates is not None
    covariates = np.nan_to_num(problem.rows.covariates[rows], posinf=0, neginf=0)  # only in first rows
    return np.ascontiguousarray(problem.transitions.probabilities_by_row(covariates)[:, order])


def fail(problem: Problem, row: int, gain: float, cause: str = NO_PATH) -> NoReturn:
    """Say why a row's gain in log-probability is not finite."""
    problem.rows.check(problem.emission)
    if math.isnan(gain):
        raise DataError(f"{type(problem.emission).__name__} gave a log-density of NaN or +inf", row)
    raise ImpossibleSequenceError(cause, row)
