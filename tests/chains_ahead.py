"""A model with each kind of transitions, and the slow way to its future states."""

from itertools import product

import numpy as np
from scipy import sparse, stats

import sojourn as sj

EMISSION = sj.Gaussian([0, 2], [1, 4])
DRIVER = np.sin(np.arange(12.0))
CHAINS = {
    "dense": sj.HMM([[0.9, 0.1], [0.3, 0.7]], EMISSION, start=[0.3, 0.7]),
    "stationary": sj.HMM([[0.9, 0.1], [0.3, 0.7]], EMISSION, start="stationary"),
    "sparse": sj.HMM(sparse.csr_array([[0.8, 0.2], [0, 1]]), EMISSION, start=[1, 0]),
    "ends": sj.HMM([[0.8, 0.1], [0.2, 0.4]], EMISSION, end=[0.1, 0.4]),
    "durations": sj.HMM(sj.Durations(dwell=[[0.1, 0.3, 0.6], [0.5, 0.4, 0.1]]), EMISSION),
    "second order": sj.HMM(
        sj.SecondOrder([[[0.9, 0.1], [0.2, 0.8]], [[0.5, 0.5], [0.6, 0.4]]], [[0.7, 0.3], [0.4, 0.6]]),
        EMISSION,
    ),
    "logistic": sj.HMM(sj.Logistic("u", [[0, -1], [-0.5, 0]], [[0, 2], [-1, 0]]), EMISSION),
}


def with_covariates(model, x):
    return {"x": x, "u": DRIVER[: len(x)]} if model.transitions.covariate_names() else x


def path_probability(model, path):
    """That a sequence begins with these states, from the model's parameters alone."""
    moves, total, age = model.transitions, model.start[path[0]], 0
    for t in range(1, len(path)):
        before, now = path[t - 1], path[t]
        if isinstance(moves, sj.Durations):
            leaving = moves.dwell[before, age] / moves.dwell[before, age:].sum() if age < 3 else 1
            total, age = (total * (1 - leaving), age + 1) if now == before else (total * leaving, 0)
        elif isinstance(moves, sj.SecondOrder):
            total *= moves.moves[path[t - 2], before, now] if t > 1 else moves.first_move[before, now]
        else:
            total *= (moves.matrix_at(DRIVER[t]) if moves.covariate_names() else moves.matrix)[before, now]
    return total


def future_states(model, x, steps):
    """(steps, 2), by adding up every path."""
    density = np.nan_to_num(stats.norm.pdf(np.reshape(x, (-1, 1)), [0, 2], [1, 2]), nan=1)
    states = np.zeros((steps, 2))
    for step in range(steps):
        for path in product((0, 1), repeat=len(x) + step + 1):
            seen = np.prod([density[t, path[t]] for t in range(len(x))])
            states[step, path[-1]] += path_probability(model, path) * seen
    return states / states.sum(axis=1, keepdims=True)
