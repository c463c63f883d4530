"""The kernels behind `Logistic`, against the formulas in NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import log_softmax

import sojourn as sj
from sojourn.kernels.simd.semirings import Log, Scaled


def driven(size, width, spread, rng, **options):
    weights = rng.normal(0, spread, (size, size, 1 + width)) * (1 - np.eye(size))[..., None]
    return sj.Logistic(list("abc"[:width]), weights[..., 0], weights[..., 1:], **options), weights


@pytest.mark.parametrize("n_rows", [1, 16, 301])
@pytest.mark.parametrize("spread", [1, 500])
def test_weights(n_rows, spread):
    rng, end = np.random.default_rng(0), np.array([0, 0.3, 1])
    transitions, weights = driven(3, 2, spread, rng, end=end, centre=[5, 0])
    z = rng.normal(size=(n_rows, 2))
    logs = log_softmax(weights @ np.vstack([np.ones(n_rows), z.T]), axis=1)
    with np.errstate(divide="ignore"):
        logs = (logs + np.log(1 - end)[:, None, None]).reshape(9, -1)
    chain, z = transitions.chain(np.ones(3) / 3), np.add(z, [5, 0])
    assert_allclose(chain.log_probabilities_into(z), logs.T, rtol=1e-11, atol=1e-14)
    assert_allclose(chain.weights_into(Log((0,)), z), logs, rtol=1e-11, atol=1e-14)
    assert_allclose(chain.weights_into(Scaled((0,)), z), Scaled.encode(logs), rtol=1e-11)


@pytest.mark.parametrize(("size", "width", "n_rows"), [(1, 1, 5), (2, 1, 1), (3, 2, 256), (4, 3, 601)])
def test_statistics(size, width, n_rows):
    rng = np.random.default_rng(0)
    transitions, weights = driven(size, width, 1, rng)
    z, counts = rng.normal(size=(n_rows, width)), rng.random((n_rows, size, size))
    x, leaving = np.column_stack([np.ones(n_rows), z]), counts.sum(axis=2)
    p = np.exp(log_softmax(np.einsum("ijd,td->tij", weights, x), axis=2))
    expected = (
        np.einsum("ti,ta,tb->iab", leaving, x, x),
        np.einsum("tij,ta->ija", counts - leaving[..., None] * p, x),
        np.einsum("ti,tij,tijk,ta,tb->ijkab", leaving, p, np.eye(size) - p[:, :, None], x, x),
    )
    for found, right in zip(transitions.statistics(z, counts.reshape(n_rows, -1)), expected, strict=True):
        assert_allclose(found, right, atol=1e-10)
