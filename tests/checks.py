"""Comparing a dense model's answers with the slow reference."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from reference import by_recursion

import sojourn as sj


def densities(model, x):
    """Log-densities of a Categorical or diagonal Gaussian model, from their definitions."""
    x, emission = np.asarray(x, dtype=float), model.emission
    if isinstance(emission, sj.Categorical):
        with np.errstate(divide="ignore"):
            logs = np.log(emission.probabilities.T[np.nan_to_num(x).astype(int)])
        return np.where(np.isnan(x)[:, None], 0, logs)
    offsets = x.reshape(len(x), 1, -1) - emission.mean
    return -0.5 * np.nansum(offsets**2 / emission.variance + np.log(2 * np.pi * emission.variance), axis=2)


def answers(model, sequences, solve=by_recursion):
    return [solve(model.start, model.transitions.matrix, densities(model, x), model.end) for x in sequences]


def assert_exact(model, sequences, solve=by_recursion, atol=1e-10, engine=None):
    right = answers(model, sequences, solve)
    total = sum(answer.log_likelihood for answer in right)
    assert_allclose(model.log_likelihood(sequences, engine=engine), total, rtol=1e-12, atol=1e-12)
    assert_allclose(
        model.log_likelihoods(sequences, engine=engine),
        [a.log_likelihood for a in right],
        rtol=1e-12,
        atol=1e-12,
    )
    if total == -np.inf:
        return
    assert_allclose(
        model.filter(sequences, engine=engine), np.concatenate([a.filtered for a in right]), rtol=0, atol=atol
    )
    assert_allclose(
        model.smooth(sequences, engine=engine), np.concatenate([a.smoothed for a in right]), rtol=0, atol=atol
    )
    path = model.decode(sequences, engine=engine)
    assert_array_equal(path.states, np.concatenate([a.path for a in right]))
    assert_allclose(path.log_probability, sum(a.path_log_probability for a in right), rtol=1e-12, atol=1e-12)

    _, expected = (engine or sj.Threads()).expectations(model.problem(model.prepare(sj.Sequences(sequences))))
    assert_allclose(
        expected.transition_counts, sum(a.moves.sum(axis=0) for a in right).ravel(), rtol=1e-9, atol=atol
    )
    assert_allclose(expected.start_counts, sum(a.smoothed[0] for a in right), rtol=1e-9, atol=atol)
    assert_allclose(expected.end_counts, sum(a.smoothed[-1] for a in right), rtol=1e-9, atol=atol)


def sticky(rng, size, stay=0.9):
    return stay * np.eye(size) + (1 - stay) * rng.dirichlet(np.ones(size), size)


def two_levels(n_rows=200):
    """Stays of 25 rows at 0 and at 5, with unit noise."""
    return (5 * (np.arange(n_rows) // 25 % 2) + np.random.RandomState(0).randn(n_rows)).round(3)
