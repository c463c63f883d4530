"""The array kernels against plain NumPy."""

import numba
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sojourn.kernels.emission import lookup, mahalanobis, moments
from sojourn.kernels.simd.lanes import exp, load, store, to_log
from sojourn.kernels.simd.semirings import Log, Scaled

SHAPES = given(st.integers(0, 10**6), st.integers(1, 1200), st.integers(1, 9), st.integers(1, 7))
NUMBERS, LOGS = Scaled((0,) * 4), Log((0,) * 4)


@numba.njit
def apply_primitives(x, out):
    for row in range(0, x.shape[1], 4):
        store(out, 0, row, exp(load(NUMBERS, x, 0, row)))
        store(out, 1, row, to_log(load(NUMBERS, x, 1, row)))
        store(out, 2, row, load(LOGS, x, 0, row) + load(LOGS, x, 2, row))


def test_vector_exp_and_log_are_accurate():
    rng = np.random.default_rng(0)
    exponents = np.r_[0, -np.inf, -np.inf, -800, -(10 ** rng.uniform(-9, 2.84, 19_996))]
    positives = np.r_[1, 0, 2, 0.5, 10 ** rng.uniform(-300, 300, 10_000), rng.uniform(0.5, 2, 9996)]
    others = np.r_[0, -np.inf, -3, -801, rng.permutation(exponents[4:])]
    out = np.empty((3, 20_000))
    apply_primitives(np.array([exponents, positives, others]), out)
    assert out[0, :4].tolist() == [1, 0, 0, 0]
    assert (np.abs(out[0, 4:] / np.exp(exponents[4:]) - 1) <= 6e-16 * (1 - exponents[4:])).all()
    with np.errstate(divide="ignore"):
        assert_allclose(out[1], np.log(positives), rtol=1e-15)
    assert_allclose(out[2], np.logaddexp(exponents, others), rtol=1e-15, atol=1e-15)


def with_gaps(rng, shape):
    return np.where(rng.random(shape) < rng.choice([0, 0.01, 0.5]), np.nan, rng.normal(size=shape))


@SHAPES
def test_products_and_moments(seed, n, size, width):
    rng = np.random.default_rng(seed)
    block, weights, centres = (
        with_gaps(rng, (n, width)),
        rng.random((n, size)),
        rng.normal(size=(size, width)),
    )
    assert_allclose(
        moments.products(weights, np.nan_to_num(block)), weights.T @ np.nan_to_num(block), atol=1e-11
    )
    offsets = block[:, None] - centres
    powers = [np.where(np.isnan(offsets), 0, offsets**power) for power in range(3)]
    expected = np.einsum("nk,pnkd->pkd", weights, powers)
    assert_allclose(moments.centred_moments(block, weights, centres), expected, atol=1e-10)


@SHAPES
def test_distances(seed, n, size, width):
    rng = np.random.default_rng(seed)
    block, terms = with_gaps(rng, (n, width)), rng.normal(size=(size, width, 3))
    cells = terms[..., 2] + terms[..., 1] * (block[:, None] - terms[..., 0]) ** 2
    assert_allclose(
        mahalanobis.weighted_squares(block, mahalanobis.Squares(terms, terms[..., 2].sum(axis=1))),
        np.nansum(cells, axis=2),
        atol=1e-11,
    )

    block, whiteners = np.nan_to_num(block), np.tril(rng.normal(size=(size, width, width)))
    centres, constants = terms[..., 0], terms[:, 0, 1]
    squares = np.square(np.einsum("kij,nkj->nki", whiteners, block[:, None] - centres)).sum(axis=2)
    found = mahalanobis.whitened_squares(block, centres, whiteners, constants)
    assert_allclose(found, constants - squares / 2, atol=1e-11)


@SHAPES
def test_look_up_and_tally(seed, n, size, n_codes):
    rng = np.random.default_rng(seed)
    choices = np.r_[np.arange(n_codes), np.nan, -1, 0.5, n_codes, np.inf, 1e30]
    picks = rng.integers(len(choices), size=n)
    table, weights = rng.random((size, n_codes + 2)), rng.random((n, size))
    assert_array_equal(lookup.look_up(choices[picks, None], table), table.T[np.minimum(picks, n_codes + 1)])
    expected = weights.T @ (picks[:, None] == np.arange(n_codes))
    assert_allclose(lookup.tally(choices[picks, None], weights, n_codes), expected, atol=1e-11)
