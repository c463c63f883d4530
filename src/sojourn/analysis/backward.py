"""The backward table, for data of any length."""

import numpy as np

from sojourn.analysis.predictive import Predictor
from sojourn.common import limits
from sojourn.common.arrays import Array
from sojourn.data.sequences import Sequences
from sojourn.inference.sequential import LogFilter
from sojourn.model import HMM


def relative_beta(model: HMM, data: Sequences) -> Array:
    """(T, K): P(later rows | state), scaled to sum to 1 in each row; averaged over a state's chain states.

    It is the forward prediction, with the rows and the edges reversed.
    """
    limits.require(data.n_rows * model.n_states, limits.RESULT_CELLS, "cells (rows times states)")
    problem, result = Predictor(model, data).problem, np.empty((data.n_rows, model.n_states))
    for rows, predicted in LogFilter(problem.reversed()).predictions():
        by_state = np.ascontiguousarray(predicted.T)
        odds = np.exp(by_state - by_state.max(axis=0)) / np.bincount(problem.chain.emits)[:, None]
        result[rows] = (odds / odds.sum(axis=0)).T
    return result[::-1]
