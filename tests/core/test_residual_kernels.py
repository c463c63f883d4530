"""The kernels behind correlated noise and heavy tails, against plain NumPy and SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from sojourn.common.arrays import divide
from sojourn.emissions.shared import linear_gaussian
from sojourn.emissions.shared.linear_gaussian import LinearGaussian
from sojourn.kernels.emission import cholesky, log_squares, mahalanobis, moments

SEEDS, STATES, SIZES = st.integers(0, 10**6), st.integers(1, 5), st.integers(1, 6)


def with_gaps(rng, shape):
    return np.where(rng.random(shape) < rng.choice([0, 0.01, 0.3]), np.nan, rng.normal(size=shape))


def covariances(rng, n_states, size):
    factors = rng.normal(size=(n_states, size, size + 2))
    return factors @ factors.mT


@given(SEEDS, STATES, SIZES)
def test_cholesky_in_any_units(seed, n_states, size):
    rng = np.random.default_rng(seed)
    matrices, units = covariances(rng, n_states, size), 10 ** rng.uniform(-100, 100, size)
    scaled = matrices * units * units[:, None]
    inverses, logs = cholesky.inverse_factors(scaled)
    assert_allclose(inverses * units, np.linalg.inv(np.linalg.cholesky(matrices)), atol=1e-9)
    assert_allclose(logs + np.log(units).sum(), -np.linalg.slogdet(matrices)[1] / 2, atol=1e-9)
    assert_array_equal(cholesky.is_definite(scaled, 0.7 * units**2), np.linalg.eigvalsh(matrices)[:, 0] > 0.7)


@pytest.mark.parametrize("bad", [2.0, np.nan])
def test_a_matrix_that_is_not_definite_is_refused(bad):
    with pytest.raises(np.linalg.LinAlgError):
        cholesky.inverse_factors(np.array([np.eye(2), [[1, bad], [bad, 1]]]))


@given(SEEDS, st.integers(1, 600), STATES, SIZES, st.integers(0, 4))
def test_residual_products(seed, n, n_states, size, count):
    rng = np.random.default_rng(seed)
    block, weights = with_gaps(rng, (n, size + count)), rng.random((n, n_states))
    intercepts, slopes = rng.normal(size=(n_states, size)), rng.normal(size=(n_states, size, count))
    centres, whole = rng.normal(size=(n_states, count)), ~np.isnan(block).any(axis=1)
    found, has_gaps = moments.residual_products(block, weights, intercepts, slopes, centres)
    assert has_gaps == (not whole.all())
    y, x = block[whole, :size], block[whole, size:]
    for k in range(n_states):
        terms = np.column_stack([np.ones(len(y)), x - centres[k], y - intercepts[k] - x @ slopes[k].T])
        assert_allclose(found[k], (terms.T * weights[whole, k]) @ terms, atol=1e-9)


@pytest.mark.parametrize("cells_at_once", [1, 1 << 20])
@pytest.mark.parametrize(("size", "count"), [(1, 2), (2, 0), (4, 1)])
def test_missing_cells_are_integrated_out_row_by_row(size, count, cells_at_once, monkeypatch):
    monkeypatch.setattr(linear_gaussian, "CELLS_AT_ONCE", cells_at_once)
    rng = np.random.default_rng(0)
    block, weights = rng.normal(size=(50, size + count)), rng.random((50, 3))
    block[rng.random(block.shape) < 0.3] = np.nan
    intercepts, slopes = rng.normal(size=(3, size)), rng.normal(size=(3, size, count))
    covariance, centres = covariances(rng, 3, size), rng.normal(size=(3, count))
    density, sums = np.zeros((50, 3)), np.zeros((3, 1 + count + size, 1 + count + size))
    for t, k in np.ndindex(50, 3):
        residuals = block[t, :size] - intercepts[k] - slopes[k] @ block[t, size:]
        if (seen := ~np.isnan(residuals)).any():
            own = covariance[k][np.ix_(seen, seen)]
            density[t, k] = stats.multivariate_normal.logpdf(residuals[seen], cov=own)
            gain = covariance[k][:, seen] @ np.linalg.inv(own)
            terms = np.r_[1, block[t, size:] - centres[k], gain @ residuals[seen]]
            sums[k] += weights[t, k] * np.outer(terms, terms)
            sums[k, -size:, -size:] += weights[t, k] * (covariance[k] - gain @ covariance[k][seen])
    noise = LinearGaussian(intercepts, slopes, covariance)
    assert_allclose(noise.log_density(block), density, atol=1e-10)
    assert_allclose(noise.moments(block, weights, centres), sums, atol=1e-9)


def test_an_infinite_cell_cannot_occur_even_beside_a_missing_one():
    noise = LinearGaussian(np.zeros((1, 2)), np.zeros((1, 2, 1)), np.eye(2)[None])
    block = np.array([[np.inf, 0, 0], [0, 0, -np.inf], [np.nan, np.inf, 0], [np.inf, 0, np.nan], [0, 0, 0]])
    assert_allclose(noise.log_density(block)[:, 0], [*[-np.inf] * 4, -np.log(2 * np.pi)])


def test_tight_states_far_apart_keep_their_digits():
    centres, offsets = np.array([[1e9], [-1e9], [0.0]]), np.arange(-8.0, 9)[:, None] * 2.0**-20
    terms = np.stack([centres, np.full((3, 1), -(2.0**40) / 3), np.zeros((3, 1))], axis=2)
    for k, centre in enumerate(centres):
        found = mahalanobis.weighted_squares(
            centre + offsets, mahalanobis.Squares(terms, terms[..., 2].sum(axis=1))
        )[:, k]
        assert_allclose(found, -(np.arange(-8, 9) ** 2) / 3, rtol=1e-15)
        sums = moments.centred_moments(centre + offsets, np.ones((17, 3)), centres)[:, k, 0]
        assert sums.tolist() == [17, 0, (offsets**2).sum()]


@given(SEEDS, st.integers(1, 100), STATES, SIZES)
def test_log_squares_and_their_moments(seed, n, n_states, size):
    rng = np.random.default_rng(seed)
    block, weights = with_gaps(rng, (n, size)) ** 5, rng.random((n, n_states))
    centre, factor, constant = rng.normal(size=(3, n_states, size))
    scale, ratio, other = 10 ** rng.uniform(-8, 1, (3, n_states, size))
    z = (block[:, None] - centre) / scale
    found = log_squares.log_squares(block, np.array([centre, scale, ratio, factor, constant]))
    assert_allclose(found, np.nansum(constant + factor * np.log1p(ratio * z**2), axis=2), atol=1e-11)

    u = (1 + ratio) / (1 + ratio * z**2)
    gaps = [np.log1p(r * z**2) - (1 + r) * r * z**2 / (1 + r * z**2) for r in (ratio, other)]
    expected = np.nansum(np.array([z * 0 + 1, u, u * z, u * z**2, *gaps]) * weights[..., None], axis=1)
    found = log_squares.damped_moments(block, weights, np.array([centre, scale, ratio, other]))
    assert_allclose(found, expected, rtol=1e-9, atol=1e-10)


def test_a_block_of_the_wrong_width_is_refused():
    with pytest.raises(ValueError, match=r"shape \(4, 2\), not \(4, 3\)"):
        mahalanobis.weighted_squares(np.zeros((4, 3)), mahalanobis.Squares(np.zeros((1, 2, 3)), np.zeros(1)))


def test_divide_broadcasts_alike_with_and_without_zeros():
    otherwise = np.full((2, 2), 7.0)
    assert divide([1, 2], [2, 4], otherwise).tolist() == [[0.5, 0.5]] * 2
    assert divide([1, 2], [2, 0], otherwise).tolist() == [[0.5, 7]] * 2
    assert divide([1, 2], [2, 4], above=2).tolist() == [0, 0.5]
