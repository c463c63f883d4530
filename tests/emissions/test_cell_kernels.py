"""The kernels for independent cells and for tails, against SciPy and against exact arithmetic."""

from decimal import Decimal, localcontext

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import sojourn as sj
from sojourn.emissions.shared import log_cdf
from sojourn.kernels.emission.stirling import digamma_gap, stirling_error

A, B = np.random.default_rng(0).uniform(0.3, 6, (2, 5, 3))
P, RATE = A / 7, A.copy()
P[0, 0], P[1, 1], RATE[2, 2] = 0, 1, 0
CASES = {
    "gamma": (sj.Gamma(A, B), stats.gamma(A, scale=B), [0, -1]),
    "log-normal": (sj.LogNormal(A, B), stats.lognorm(B, scale=np.exp(A)), [0, -1]),
    "von Mises": (sj.VonMises(A, B), stats.vonmises(B, A), [-7, 6.4]),
    "poisson": (sj.Poisson(RATE), stats.poisson(RATE), [-1, 0.5]),
    "negative binomial": (sj.NegativeBinomial(A, B), stats.nbinom(B, B / (A + B)), [-1, 0.5]),
    "bernoulli": (sj.Bernoulli(P), stats.bernoulli(P), [-1, 0.5, 2]),
}


def draws(emission, n_rows, rng):
    block = emission.sample(rng.integers(5, size=n_rows), None, rng).astype(float)
    if isinstance(emission, sj.VonMises):
        block[::2] -= 2 * np.pi * np.sign(block[::2])  # the other way to write each angle
    return block


@pytest.mark.parametrize("n_rows", [1, 17, 1100])
@pytest.mark.parametrize(("emission", "reference", "bad"), CASES.values(), ids=CASES)
def test_densities_with_missing_and_invalid_cells(emission, reference, bad, n_rows):
    rng = np.random.default_rng(n_rows)
    block = draws(emission, n_rows, rng)
    cells = (reference.logpmf if emission.is_discrete else reference.logpdf)(block[:, None])
    assert_allclose(emission.log_density(block), cells.sum(axis=2), rtol=1e-12, atol=1e-13)
    for value in [np.nan, *bad, -np.inf, np.inf]:
        row, column = rng.integers(n_rows), rng.integers(3)
        block[row, column], cells[row, :, column] = value, 0 if np.isnan(value) else -np.inf
        assert_allclose(emission.log_density(block), cells.sum(axis=2), rtol=1e-12, atol=1e-13)


@pytest.mark.parametrize("missing", [0, 0.1])
@pytest.mark.parametrize(
    ("name", "terms"),
    [
        ("gamma", lambda x: [x / (A * B), x / (A * B) - 1 - np.log(x / (A * B))]),
        ("log-normal", lambda x: [np.log(x) - A, (np.log(x) - A) ** 2]),
        ("von Mises", lambda x: [np.sin(x - A), 1 - np.cos(x - A)]),
        ("poisson", lambda x: [x]),
        ("bernoulli", lambda x: [x]),
    ],
)
def test_statistics(name, terms, missing):
    emission, rng = CASES[name][0], np.random.default_rng(0)
    block, weights = draws(emission, 1100, rng), rng.random((1100, 5))
    block[rng.random(block.shape) < missing] = np.nan
    x = block[:, None]
    expected = [np.nansum(weights[..., None] * term, axis=0) for term in [~np.isnan(x), *terms(x)]]
    assert_allclose(emission.statistics(block, weights), expected, rtol=1e-11)


def test_a_block_of_another_width_is_refused():
    with pytest.raises(ValueError, match="2 columns, not 3"):
        sj.Poisson(A).log_density(np.ones((4, 2)))


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
@pytest.mark.parametrize("shape", [30, 1500, 1e6, 2.0**46])
def test_a_tight_gamma_keeps_its_digits_in_any_unit(shape, unit):
    emission = sj.Gamma([shape], [unit])
    cells = emission.mean * np.array([[1], [1 + 2 / np.sqrt(shape)]])
    with localcontext(prec=50):
        ratio = Decimal(cells[1, 0]) / Decimal(cells[0, 0])
        expected = float((Decimal(shape) - 1) * ratio.ln() - Decimal(shape) * (ratio - 1))
    found = np.diff(emission.log_density(cells)[:, 0])
    assert_allclose(found, expected, rtol=1e-12 + 1e-15 * np.sqrt(shape))


@pytest.mark.parametrize(
    ("mean", "offset"), [(0, 2.0**-40), (1, 2.0**-20), (np.pi, 2.0**-20), (-5, 2.0**-20)]
)
def test_a_tight_von_mises_keeps_its_digits(mean, offset):
    found = sj.VonMises([mean], [offset**-2]).log_density(np.array([[mean], [mean + offset]]))
    assert_allclose(np.diff(found[:, 0]), -0.5, rtol=1e-8)


def test_small_and_large_counts_in_one_block():
    counts, rate = np.array([[0.0], [3], [10_000], [10_001], [20_000], [np.nan]]), [0, 2, 1e4]
    expected = np.nan_to_num(stats.poisson.logpmf(counts, rate), neginf=-np.inf)
    assert_allclose(sj.Poisson(rate).log_density(counts), expected, rtol=1e-10)
    block, p = np.array([[20_000.0, 30_100, 0], [1, 2, 0]]), [0.4, 0.6, 0]
    expected = stats.multinomial.logpmf(block, block.sum(axis=1), p)
    assert_allclose(sj.Multinomial([p]).log_density(block)[:, 0], expected, rtol=1e-10)


def test_a_subnormal_cell_has_its_logarithm():
    assert_allclose(sj.Gamma([2], [1]).log_density(np.array([[1e-320]])), np.log(1e-320), rtol=1e-14)


def test_stirling_error():
    a = np.concatenate([[1e-300], np.geomspace(1e-6, 40, 300)])
    expected = special.gammaln(a) - (a - 0.5) * np.log(a) + a - np.log(2 * np.pi) / 2
    assert_allclose(stirling_error(a), expected, rtol=1e-14, atol=1e-13)
    assert_allclose(stirling_error(np.array(1e10)), 1 / 12e10, rtol=1e-15)


def test_digamma_gap():
    a = np.geomspace(1e-6, 100, 300)
    assert_allclose(digamma_gap(a), [np.log(a) - special.digamma(a), 1 / a - special.zeta(2, a)], rtol=1e-10)
    assert_allclose(digamma_gap(np.array(1e50)), [0.5e-50, -0.5e-100], rtol=1e-15)


@pytest.mark.parametrize("emission", [case[0] for case in CASES.values()], ids=CASES)
def test_an_update_of_each_state_is_independent_of_the_others(emission):
    rng = np.random.default_rng(0)
    block, weights = draws(emission, 200, rng), rng.random((200, 5))
    together = emission.update(emission.statistics(block, weights))
    for k in range(5):
        alone = emission.reorder(np.array([k]))
        alone = alone.update(alone.statistics(block, weights[:, [k]]))
        for own, shared in zip(alone.walk(), together.walk(), strict=True):
            assert_allclose(own.value[0], shared.value[k], rtol=1e-12)


def assert_tails(found, below, above, rtol):
    for logs, expected in zip(found, (below, above), strict=True):
        assert_allclose(np.exp(logs), expected, rtol=rtol, atol=1e-280)


def test_normal_tails():
    z = np.concatenate([np.linspace(-37, 37, 2001), [-np.inf, -1e200, -1e5, 1e-300, 300, np.inf, np.nan]])
    below, above = log_cdf.normal(z[:, None])
    assert_allclose([below[:, 0], above[:, 0]], special.log_ndtr([z, -z]), rtol=1e-12)
    assert_allclose(below[z < 0, 0], special.log_ndtr(z[z < 0]), rtol=1e-14)


def test_student_tails():
    df, far = np.array([0.5, 1, 2.5, 4, 30, 1e3, 1e8]), np.geomspace(1e-3, 1e3, 300)
    t = np.concatenate([-far, far, [0, -np.inf, np.inf, np.nan]])[:, None] * np.ones(len(df))
    assert_tails(log_cdf.student(t, df), special.stdtr(df, t), special.stdtr(df, -t), 1e-11)


def test_gamma_tails():
    shape = np.array([1e-6, 0.01, 0.3, 1, 2, 7.5, 60, 900, 1e5, 1e9])
    spread = np.maximum(shape + np.linspace(-4, 9, 131)[:, None] * np.sqrt(shape + 1), 0)
    edges = np.array([0, 1e-300, 1e-5, 1, 3, 4, 5, 200, np.inf, np.nan])[:, None] * np.ones(len(shape))
    x = np.vstack([spread, edges])
    assert_tails(log_cdf.gamma(shape, x), special.gammainc(shape, x), special.gammaincc(shape, x), 1e-10)


@pytest.mark.parametrize("b", [1e-4, 0.5, 1, 3, 41.5, 1e4, 1e7])
def test_beta_tails(b):
    a, x = np.array([1e-4, 0.5, 1, 2, 17, 1e4, 1e7]), np.arange(257)[:, None] / 256
    assert_tails(
        log_cdf.beta(a, np.array(b), x, 1 - x), special.betainc(a, b, x), special.betaincc(a, b, x), 1e-9
    )


def test_a_tail_does_not_depend_on_the_cells_beside_it():
    x, shape = np.random.default_rng(0).gamma(2, 3, (40, 1)), np.array([0.4, 6.0])
    for tails in (lambda x: log_cdf.gamma(shape, x), lambda x: log_cdf.student(x * np.ones(2), shape)):
        assert_array_equal(np.hstack([tails(row[None]) for row in x]), tails(x))


@pytest.mark.parametrize(
    "emission", [sj.Poisson([2, 9]), sj.NegativeBinomial([2, 9], 3), sj.Bernoulli([0.2, 1])]
)
def test_tails_of_repeated_counts(emission):
    block = np.random.default_rng(0).poisson(3, (300, 1)).astype(float)
    alone = [emission.log_tails(row, row[None], 0) for row in block[:20]]
    assert_allclose(emission.log_tails(block[:, 0], block, 0)[:, :20], np.hstack(alone), rtol=1e-14)


@pytest.mark.parametrize(
    "emission", [sj.Multinomial(A / A.sum(axis=1)[:, None], 9), sj.ZeroInflated(sj.Poisson(A), B / 7)]
)
def test_tails_of_repeated_rows(emission):
    rng = np.random.default_rng(0)
    block = np.where(rng.random((300, 3)) < 0.1, np.nan, rng.poisson(2, (300, 3)))
    values = np.nan_to_num(block[:, 1])
    alone = [emission.log_tails(values[[row]], block[[row]], 1) for row in range(60)]
    assert_allclose(emission.log_tails(values, block, 1)[:, :60], np.hstack(alone), rtol=1e-13)


def test_a_multinomial_row_with_an_invalid_cell_is_impossible():
    block = np.array([[-1, 2], [0.5, 2], [np.inf, 2], [np.inf, -np.inf], [np.nan, -3], [np.nan, np.nan]])
    assert_array_equal(sj.Multinomial([[0.3, 0.7]]).log_density(block)[:, 0], [-np.inf] * 5 + [0])


def test_a_subclass_keeps_its_own_density_inside_a_sum():
    class Tempered(sj.Gamma):
        def log_density(self, block):
            assert len(block) == 3  # and no padding
            return super().log_density(block) / 2

    block, gamma = np.array([[0.5, 1.0], [2, 0], [np.nan, 3]]), sj.Gamma([2, 3], [1, 2])
    tempered = Tempered(gamma.shape, gamma.scale)
    whole = sj.Independent(a=tempered, b=sj.ZeroInflated(tempered, [0.25, 0.25]))
    second = np.where(block[:, 1:] == 0, np.log(0.25), np.log(0.75) + gamma.log_density(block[:, 1:]) / 2)
    assert_allclose(whole.log_density(block), gamma.log_density(block[:, :1]) / 2 + second)
