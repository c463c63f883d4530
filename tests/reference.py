"""Slow, obvious inference for one sequence, sharing no code with the library.

Both functions take `start` (K,), `matrix` (K, K) or one for each move (T - 1, K, K), `log_density` (T, K) and
optional `end` (K,) weights.
"""

from itertools import product
from typing import NamedTuple

import numpy as np


class Answer(NamedTuple):
    log_likelihood: float
    filtered: np.ndarray
    smoothed: np.ndarray
    moves: np.ndarray  # (T - 1, K, K)
    path: np.ndarray
    path_log_probability: float


IMPOSSIBLE = Answer(-np.inf, None, None, None, None, -np.inf)


def _logs(start, matrix, log_density, end):
    n_rows, size = log_density.shape
    with np.errstate(divide="ignore"):
        matrices = np.broadcast_to(np.log(matrix), (n_rows - 1, size, size))
        return np.log(start), matrices, np.log(np.ones(size) if end is None else end)


def _total(logs, axis=None):
    return np.logaddexp.reduce(logs, axis=axis) if axis is not None else np.logaddexp.reduce(logs.ravel())


def by_enumeration(start, matrix, log_density, end=None):
    """Add up every path."""
    start, matrices, end = _logs(start, matrix, log_density, end)
    n_rows, size = log_density.shape
    rows = np.arange(n_rows)
    paths = np.array(list(product(range(size), repeat=n_rows)))
    steps = log_density[rows, paths]
    steps[:, 0] += start[paths[:, 0]]
    steps[:, 1:] += matrices[rows[:-1], paths[:, :-1], paths[:, 1:]]
    prefixes = steps.cumsum(axis=1)
    scores = prefixes[:, -1] + end[paths[:, -1]]
    if scores.max() == -np.inf:
        return IMPOSSIBLE
    weights = np.exp(scores - _total(scores))
    filtered, smoothed = np.zeros((2, n_rows, size))
    moves = np.zeros((n_rows - 1, size, size))
    for t in rows:
        np.add.at(filtered[t], paths[:, t], np.exp(prefixes[:, t] - _total(prefixes[:, t])))
        np.add.at(smoothed[t], paths[:, t], weights)
        if t:
            np.add.at(moves[t - 1], (paths[:, t - 1], paths[:, t]), weights)
    best = min(paths[scores >= scores.max() - 1e-12].tolist(), key=lambda path: path[::-1])
    return Answer(_total(scores), filtered, smoothed, moves, np.array(best), scores.max())


def by_recursion(start, matrix, log_density, end=None):
    """Forward, backward and Viterbi in log space, one row at a time."""
    start, matrices, end = _logs(start, matrix, log_density, end)
    n_rows, size = log_density.shape
    peaks = log_density.max(axis=1)
    if peaks.min() == -np.inf:
        return IMPOSSIBLE
    density = log_density - peaks[:, None]
    alpha, beta, delta = np.zeros((3, n_rows, size))
    scales, bests = np.zeros((2, n_rows))
    for t in range(n_rows):
        alpha[t] = density[t] + (_total(alpha[t - 1][:, None] + matrices[t - 1], 0) if t else start)
        delta[t] = density[t] + ((delta[t - 1][:, None] + matrices[t - 1]).max(axis=0) if t else start)
        scales[t], bests[t] = _total(alpha[t]), delta[t].max()
        if scales[t] == -np.inf:
            return IMPOSSIBLE
        alpha[t] -= scales[t]
        delta[t] -= bests[t]
    if (ending := _total(alpha[-1] + end)) == -np.inf:
        return IMPOSSIBLE

    def lowest_best(scores):
        return np.argmax(scores >= scores.max() - 1e-12)

    beta[-1] = end
    moves, path = np.zeros((n_rows - 1, size, size)), np.zeros(n_rows, int)
    path[-1] = lowest_best(delta[-1] + end)
    for t in reversed(range(n_rows - 1)):
        onward = matrices[t] + density[t + 1] + beta[t + 1]
        joint = alpha[t][:, None] + onward
        moves[t] = np.exp(joint - _total(joint))
        beta[t] = _total(onward, 1) - _total(joint)
        path[t] = lowest_best(delta[t] + matrices[t][:, path[t + 1]])
    smoothed = np.exp(alpha + beta - _total(alpha + beta, 1)[:, None])
    best = bests.sum() + peaks.sum() + (delta[-1] + end).max()
    return Answer(scales.sum() + peaks.sum() + ending, np.exp(alpha), smoothed, moves, path, best)


def salted_rows(rng, shape, zeros=0.3):
    """Random rows of probabilities, some of them exactly zero."""
    rows = rng.exponential(size=shape) * (rng.random(shape) >= zeros)
    rows[rows.sum(axis=-1) == 0] = 1
    return rows / rows.sum(axis=-1, keepdims=True)
