"""Viterbi and the likelihood on bare tables."""

import numpy as np

from sojourn.arrays import Array, log
from sojourn.emissions.categorical import Categorical
from sojourn.engine import jobs
from sojourn.engine.problem import Problem, Rows
from sojourn.engine.threads import Threads
from sojourn.kernels.chain import Chain


def decode_tables(start: Array, matrix: Array, probabilities: Array, symbols: Array) -> tuple[Array, float]:
    """The best path and log P(symbols), with the tables used as given: rows need not sum to 1."""
    start, matrix, probabilities = (np.array(table, dtype=float) for table in (start, matrix, probabilities))
    rows = Rows(np.asarray(symbols)[:, None], np.array([len(symbols)]), ["the sequence"])
    emission = Categorical().replace(probabilities=probabilities)
    problem = Problem(rows, Chain.complete(log(start), log(matrix)), emission)
    return jobs.viterbi(problem, Threads())[0], jobs.log_likelihood(problem, Threads())
