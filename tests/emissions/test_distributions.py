"""Each family's density, tails and mean, against SciPy's or against sums in exact arithmetic."""

from decimal import Decimal, localcontext
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import sojourn as sj

NAN = np.nan
REALS, POSITIVES, COUNTS = [-30, -1.5, 0, 0.7, 12], [1e-6, 0.3, 2, 55], [0, 1, 4, 60]
A, B, C = np.array([[0.5, 4], [2, 0.7], [1.5, 30]])
PAIRS = {
    "Bernoulli": (sj.Bernoulli([0.2, 0.9]), stats.bernoulli([0.2, 0.9]), [0, 1], [2, 0.5]),
    "Poisson": (sj.Poisson(A), stats.poisson(A), COUNTS, [-1, 0.5]),
    "NegativeBinomial": (sj.NegativeBinomial(A, B), stats.nbinom(B, B / (A + B)), COUNTS, [-1, 0.5]),
    "Gaussian": (sj.Gaussian(A, B**2), stats.norm(A, B), [-20, 0, 0.7, 12], [np.inf]),
    "StudentT": (sj.StudentT(A, B, C), stats.t(C, A, B), REALS, [-np.inf]),
    "Gamma": (sj.Gamma(A, B), stats.gamma(A, scale=B), POSITIVES, [0, -1]),
    "LogNormal": (sj.LogNormal(A, B), stats.lognorm(B, scale=np.exp(A)), POSITIVES, [0, -1]),
}
every_pair = pytest.mark.parametrize(("emission", "reference", "values", "bad"), PAIRS.values(), ids=PAIRS)


def column(values):
    return np.array(values, float)[:, None]


def tails(emission, values):
    return emission.log_tails(np.array(values, float), column(values), 0)


@every_pair
def test_density_tails_and_mean(emission, reference, values, bad):
    x = column(values)
    density = reference.logpmf(x) if emission.is_discrete else reference.logpdf(x)
    assert_allclose(emission.log_density(x), density, rtol=1e-12)
    assert_allclose(emission.log_density(column([NAN])), 0)
    assert_allclose(emission.expectation(x)[0, :, 0], reference.mean())
    anywhere = column([*values, -2.5, 0.5])
    below, at, above = np.exp(tails(emission, anywhere[:, 0]))
    assert_allclose([below + at, above], [reference.cdf(anywhere), reference.sf(anywhere)], rtol=1e-10)
    assert_allclose(at, reference.pmf(anywhere) if emission.is_discrete else 0, rtol=1e-10)


@every_pair
def test_a_value_outside_the_domain_is_named(emission, reference, values, bad):
    for value in bad:
        data = {"v": [*values, value]}
        with pytest.raises(sj.DataError, match=f"row {len(values)}: column 'v' has {value:g},"):
            sj.HMM(np.full((2, 2), 0.5), emission).log_likelihood(data)
        with pytest.raises(sj.DataError, match=f"row {len(values)}: column 'v' has {value:g},"):
            sj.fit(data, type(emission)(), states=2)


def log_integral(emission, begin, end):
    """Of the density, which must be highest at `begin`."""
    peak = emission.log_density(column([begin]))[0, 0]
    area = integrate.quad(
        lambda x: np.exp(emission.log_density(column([x]))[0, 0] - peak), begin, end, epsabs=0
    )
    return peak + np.log(abs(area[0]))


@pytest.mark.parametrize(
    ("emission", "begin", "end"),
    [
        (sj.Gamma([3], [2]), 3000, 3100),
        (sj.Gamma([5000], [1]), 1500, 1470),
        (sj.Gamma([1e6], [1]), 1.04e6, 1.042e6),
        (sj.Gamma([1e6], [1]), 0.96e6, 0.958e6),
        (sj.StudentT([0], [1], [500]), 200, 230),
        (sj.StudentT([0], [1], [1e8]), -40, -42),
        (sj.LogNormal([0], [0.1]), 1000, 1100),
        (sj.VonMises([0.5], [2000]), 2, 2.1),
        (sj.VonMises([0.5], [2000]), -1, -1.1),
    ],
)
def test_tails_beyond_the_smallest_float(emission, begin, end):
    found = tails(emission, [begin])[2 if end > begin else 0, 0, 0]
    assert found < -700
    assert_allclose(found, log_integral(emission, begin, end), rtol=1e-9)


@pytest.mark.parametrize("emission", [sj.Poisson([2000]), sj.NegativeBinomial([2000], [3000])])
def test_tails_of_counts_beyond_the_smallest_float(emission):
    masses = emission.log_density(column(np.arange(8000)))[:, 0]
    found = tails(emission, [50, 6000])[..., 0]
    assert_allclose(
        [found[0, 0], found[2, 1]], [special.logsumexp(masses[:50]), special.logsumexp(masses[6001:])]
    )
    assert max(found[0, 0], found[2, 1]) < -700


def test_student_far_beyond_where_a_square_overflows():
    cauchy = sj.StudentT([0], [1], [1])
    assert_allclose(cauchy.log_density(column([1e200])), -np.log(np.pi) - 400 * np.log(10))
    assert_allclose(tails(cauchy, [1e300])[2], -np.log(np.pi) - 300 * np.log(10))
    assert np.isnan(cauchy.mean).all()


@pytest.mark.parametrize("mean", [3e4, 1e9, 1e14])
def test_large_counts_keep_their_digits(mean):
    def log_factorial(n):
        return (n + Decimal("0.5")) * n.ln() - n + Decimal(2 * np.pi).ln() / 2 + 1 / (12 * n)

    count = mean + 2 * round(np.sqrt(mean))
    with localcontext(prec=50):
        x, m = Decimal(count), Decimal(mean)
        poisson = x * m.ln() - m - log_factorial(x)
        two_failures = (x + 1).ln() + 2 * (2 / (2 + m)).ln() + x * (m / (2 + m)).ln()
    assert_allclose(sj.Poisson([mean]).log_density(column([count])), float(poisson), rtol=1e-9)
    assert_allclose(
        sj.NegativeBinomial([mean], [2]).log_density(column([count])), float(two_failures), rtol=1e-12
    )


@pytest.mark.parametrize(("mean", "concentration"), list(product([-3, 0, 1.2, 6], [0, 0.5, 40])))
def test_von_mises(mean, concentration):
    emission, angles = sj.VonMises([mean], [concentration]), [-3.1, -1, 0.2, 3]
    reference = stats.vonmises(concentration or 1e-300, mean)
    assert_allclose(emission.log_density(column(angles))[:, 0], reference.logpdf(angles), atol=1e-12)
    for angle, (below, _, above) in zip(angles, np.exp(tails(emission, angles)[..., 0].T), strict=True):
        areas = [
            integrate.quad(reference.pdf, *arc, epsabs=0)[0] for arc in ((-np.pi, angle), (angle, np.pi))
        ]
        assert_allclose([below, above], areas, rtol=1e-9)


def test_a_full_gaussian_integrates_out_every_pattern_of_missing_cells():
    mean, covariance = np.array([1.0, -2, 0]), np.array([[2, 0.8, -0.5], [0.8, 1, 0.1], [-0.5, 0.1, 3]])
    emission, row = sj.Gaussian([mean], covariance=[covariance]), np.array([0.3, -1, 2])
    for kept in map(np.array, list(product([True, False], repeat=3))[:-1]):
        right = stats.multivariate_normal.logpdf(row[kept], mean[kept], covariance[np.ix_(kept, kept)])
        assert_allclose(emission.log_density(np.where(kept, row, NAN)[None]), right)


def test_multinomial_is_given_the_total_of_the_cells_present():
    emission, block = sj.Multinomial([[0.5, 0.3, 0.2]]), np.array([[2, 1, 4], [2, NAN, 4]])
    right = [stats.multinomial.logpmf([2, 1, 4], 7, [0.5, 0.3, 0.2]), stats.binom.logpmf(2, 6, 5 / 7)]
    assert_allclose(emission.log_density(block)[:, 0], right)
    own = stats.binom([7, 6], [0.5, 5 / 7])
    assert_allclose(
        np.exp(emission.log_tails(block[:, 0], block, 0)[..., 0]), [own.cdf(1), own.pmf(2), own.sf(2)]
    )


def test_compositions():
    x, zero = column([0, 3, NAN]), np.array([0.3, 0.1])

    def assert_density(emission, block, right):
        assert_allclose(np.exp(emission.log_density(block)), np.nan_to_num(right, nan=1))

    assert_density(
        sj.ZeroInflated(sj.Poisson(A), zero), x, zero * (x == 0) + (1 - zero) * stats.poisson.pmf(x, A)
    )
    gamma = stats.gamma.pdf(x, C, scale=B)
    assert_density(sj.ZeroInflated(sj.Gamma(C, B), zero), x, np.where(x == 0, zero, (1 - zero) * gamma))
    weights, rates = np.array([[0.2, 0.8], [1, 0]]), np.array([1, 2, 3, 4])
    mixed = (stats.poisson.pmf(x, rates).reshape(3, 2, 2) * weights).sum(axis=2)
    assert_density(sj.Mixture(sj.Poisson(rates), weights=weights), x, mixed)
    y = column([NAN, 1.5, 0.2])
    both = np.nan_to_num(stats.poisson.pmf(x, A), nan=1) * np.nan_to_num(stats.norm.pdf(y, A, B), nan=1)
    assert_density(sj.Independent(n=sj.Poisson(A), y=sj.Gaussian(A, B**2)), np.hstack([x, y]), both)
