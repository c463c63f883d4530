"""The backward table, for data of any length."""

import numpy as np

from sojourn import limits
from sojourn.analysis.prediction import Past
from sojourn.arrays import Array, log
from sojourn.engine import stepping
from sojourn.kernels.prediction import predict
from sojourn.model import HMM
from sojourn.sequences import Sequences


def relative_beta(model: HMM, data: Sequences) -> Array:
    """(T, K): P(later rows | state), scaled to sum to 1 in each row; averaged over a state's chain states.

    It is the forward prediction, with the rows and the edges reversed.
    """
    limits.require(data.n_rows * model.n_states, limits.RESULT_CELLS, "cells (rows times states)")
    past = Past(model, data)
    rows, chain, result = past.rows, past.chain, np.empty((data.n_rows, model.n_states))
    order, offsets, targets = chain.outgoing
    is_last = np.zeros(len(rows), bool)
    is_last[rows.stops - 1] = True
    belief, scratch = np.zeros(chain.size), np.empty((2, chain.size))
    for piece in reversed(past.pieces(0, len(rows))):
        back = np.arange(piece.start, piece.stop)[::-1]
        density = stepping.densities(model.problem(rows), back)
        if rows.covariates is None:
            weights = np.asarray(chain.probabilities)[None]
        else:
            following = rows.covariates.take(back + 1, axis=0, mode="clip")
            weights = model.transitions.probabilities_by_row(np.where(is_last[back, None], 0.0, following))
        logs, moves = np.empty(density.shape), (offsets, targets, weights.take(order, axis=1))
        predict(*moves, chain.emitters, log(chain.end), is_last[back], density, belief, logs, scratch)
        by_state = np.ascontiguousarray(logs.T)
        odds = np.exp(by_state - by_state.max(axis=0)) / np.bincount(chain.emits)[:, None]
        result[piece] = (odds / odds.sum(axis=0)).T[::-1]
    return result
