"""The kernels behind initial models and M-steps, against plain NumPy."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sojourn.kernels import clustering
from sojourn.kernels.estimates import normalised_rows
from sojourn.transitions.stationary import LongRun

SEEDS = st.integers(0, 10**6)


@given(SEEDS, st.integers(2, 80), st.integers(1, 4), st.integers(0, 90))
def test_standardising_and_moving_averages(seed, n, width, half):
    rng = np.random.default_rng(seed)
    raw = rng.normal(5, 3, (n + 1, width))
    raw[0, 0] = np.nan
    filled = np.where(np.isnan(raw), np.nanmean(raw, axis=0), raw)
    values = clustering.standardise(raw * 1e200)
    assert_allclose(values, (filled - filled.mean(axis=0)) / filled.std(axis=0), atol=1e-6)
    if half < n:  # otherwise every window holds all the rows
        means = np.array([values[max(t - half, 0) : t + half + 1].mean(axis=0) for t in range(n + 1)])
        assert_allclose(clustering.moving_average(values, half), clustering.standardise(means), atol=1e-5)


@given(SEEDS, st.integers(1, 6))
def test_k_means_finds_clusters_that_lie_far_apart(seed, size):
    rng = np.random.default_rng(seed)
    truth = rng.permutation(np.arange(70) % size)
    found = clustering.k_means(rng.normal(np.eye(size)[truth] * 1e6), size, rng)
    assert_array_equal(found[:, None] == found, truth[:, None] == truth)


def test_rows_without_counts_keep_their_values_and_only_zeros_stay_zero():
    old = np.array([[0.5, 0.5, 0], [0.2, 0.3, 0.5]])
    found = normalised_rows(np.array([[3, 0, 0], [0, 1e-12, 0]]), old, 1e-10, 1e-300)
    assert found.tolist() == [[1, 1e-300, 0], [0.2, 0.3, 0.5]]


def long_run(matrices):
    count, size, _ = matrices.shape
    chain, sources, targets = np.indices(matrices.shape).reshape(3, -1)
    return LongRun(chain * size + sources, chain * size + targets, matrices.ravel(), (count, size))


@given(SEEDS, st.integers(1, 4), st.integers(1, 6))
def test_stationary_distributions_and_their_gradient(seed, count, size):
    rng = np.random.default_rng(seed)
    matrices, first = rng.dirichlet(np.ones(size), (count, size)), rng.random((count, size))
    found = long_run(matrices)
    assert_allclose(found.start, np.linalg.matrix_power(matrices, 4096)[:, 0], rtol=1e-8)

    step = rng.normal(size=matrices.shape)
    step = 1e-6 * matrices * (step - (step * matrices).sum(axis=2, keepdims=True))
    up, down = (np.sum(first * np.log(long_run(matrices + way).start)) for way in (step, -step))
    assert_allclose(
        found.start_gradient(first.ravel()) @ step.ravel(), (up - down) / 2, atol=1e-13, rtol=1e-5
    )


def test_a_very_sticky_chain_keeps_its_digits_and_a_transient_state_gets_none():
    matrix = np.array([[[0.5, 0.5, 0], [0, 1, 1e-200], [0, 3e-300, 1]]])
    assert_allclose(long_run(matrix).start, [[0, 3e-100, 1]], rtol=1e-14)
