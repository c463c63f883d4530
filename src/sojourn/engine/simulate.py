"""Drawing states from a chain."""

import numpy as np

from sojourn import limits
from sojourn.arrays import Array, slices
from sojourn.errors import ModelError
from sojourn.kernels.chain import Chain
from sojourn.kernels.walk import walk
from sojourn.transitions.base import Transitions

_CELLS_AT_ONCE = 1 << 18


def draw_states(
    chain: Chain, transitions: Transitions, n_rows: int, covariates: Array | None, rng: np.random.Generator
) -> Array:
    """Chain states for one sequence that goes on for `n_rows`, or until a state that must end it."""
    order, offsets, targets = chain.outgoing
    path = np.empty(n_rows, np.int32)
    path[0] = rng.choice(chain.size, p=chain.start)
    for moves in slices(
        n_rows - 1, _CELLS_AT_ONCE if covariates is None else _CELLS_AT_ONCE // len(order) + 1
    ):
        if covariates is not None:
            by_row = transitions.probabilities_by_row(covariates[1:][moves])
        else:
            by_row = np.asarray(chain.probabilities)[None]
        weights, uniforms = np.ascontiguousarray(by_row[:, order]), rng.random(moves.stop - moves.start)
        made = walk(offsets, targets, weights, uniforms, int(path[moves.start]), path[1:][moves])
        if made < len(uniforms):
            return path[: moves.start + made + 1]
    return path


def draw_until_end(chain: Chain, transitions: Transitions, rng: np.random.Generator) -> Array:
    """Chain states for one sequence, which stops as the end probabilities say."""
    if transitions.end is None:
        raise ModelError("say how many rows to draw: this model has no end probabilities")
    moving, stopping = rng.integers(1 << 62, size=2)
    n_rows = 64
    while True:  # the same seeds give the same path, only longer
        path = draw_states(chain, transitions, n_rows, None, np.random.default_rng(moving))
        stops = np.random.default_rng(stopping).random(len(path)) < chain.end[path]
        if stops.any():
            return path[: stops.argmax() + 1]
        n_rows *= 4
        limits.require(n_rows, limits.RESULT_CELLS // 64, "rows without reaching an end")
