"""Each kind of model with covariates, against densities from SciPy and a sum over all paths."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from reference import by_enumeration
from scipy import special, stats

import sojourn as sj

X = np.array([0.3, -1.2, 0.8, 2.0, -0.5, 0.1])
MATRIX, START = np.array([[0.8, 0.2], [0.3, 0.7]]), np.array([0.4, 0.6])
LINE = sj.Linear("x", [0.2, 1.1], [0.7, -0.4])
ETA = np.array([0.2, 1.1]) + np.outer(X, [0.7, -0.4])
EXP, EXPIT = np.exp(ETA), special.expit(ETA)
COUNTS, SIZES, SHARES = (
    [1, 0, 4, 2, np.nan, 3],
    [0.4, 2.2, 1.0, np.nan, 0.1, 3.0],
    [0.2, 0.9, 0.5, 0.7, np.nan, 0.1],
)
TRIALS = np.array([3, 1, 9, 2, 5, 4])


def ordinal(y):
    past = special.expit(ETA[..., None] - np.array([-np.inf, 0, 1.5, np.inf]))
    return np.log(np.take_along_axis(-np.diff(past), np.nan_to_num(y).astype(int)[:, None], 2)[..., 0])


LINKED = {
    "Poisson": (sj.Poisson(LINE), COUNTS, stats.poisson(EXP).logpmf),
    "offset": (
        sj.Poisson(sj.Linear("x + offset(log(n))", [0.2, 1.1], [0.7, -0.4])),
        COUNTS,
        stats.poisson(EXP * TRIALS[:, None]).logpmf,
    ),
    "Bernoulli": (sj.Bernoulli(LINE), [1, 0, 0, np.nan, 1, 1], stats.bernoulli(EXPIT).logpmf),
    "binomial": (sj.Binomial(LINE, trials="n"), COUNTS, stats.binom(TRIALS[:, None], EXPIT).logpmf),
    "negative binomial": (
        sj.NegativeBinomial(LINE, [2, 5]),
        COUNTS,
        stats.nbinom([2, 5], np.array([2, 5]) / (EXP + np.array([2, 5]))).logpmf,
    ),
    "Gaussian mean": (sj.Gaussian(LINE, [1, 4]), SIZES, stats.norm(ETA, [1, 2]).logpdf),
    "Gaussian variance": (sj.Gaussian([0, 2], LINE), SIZES, stats.norm([0, 2], np.sqrt(EXP)).logpdf),
    "Student": (sj.StudentT(LINE, [1, 2], [3, 8]), SIZES, stats.t([3, 8], ETA, [1, 2]).logpdf),
    "gamma": (sj.Gamma([2, 5], LINE), SIZES, stats.gamma([2, 5], scale=EXP).logpdf),
    "Weibull, both": (sj.Weibull(LINE, LINE), SIZES, stats.weibull_min(EXP, scale=EXP).logpdf),
    "log-normal": (sj.LogNormal(LINE, [1, 2]), SIZES, stats.lognorm([1, 2], scale=EXP).logpdf),
    "beta": (sj.Beta(LINE, [4, 9]), SHARES, stats.beta(EXPIT * [4, 9], (1 - EXPIT) * [4, 9]).logpdf),
    "von Mises": (sj.VonMises([0, 3], LINE), SIZES, stats.vonmises(EXP, [0, 3]).logpdf),
    "wrapped Cauchy": (sj.WrappedCauchy([0, 0], LINE), SIZES, stats.wrapcauchy(EXPIT).logpdf),
    "ordinal": (sj.Ordinal(LINE, [1.5], symbols=[0, 1, 2]), [0, 2, 1, np.nan, 2, 0], ordinal),
    "zero-inflated": (
        sj.ZeroInflated(sj.Poisson([2, 5]), LINE),
        COUNTS,
        lambda y: np.log(EXPIT * (y == 0) + (1 - EXPIT) * stats.poisson([2, 5]).pmf(y)),
    ),
}


def assert_agrees(model, data, expected):
    assert model.log_likelihood(data) == pytest.approx(expected.log_likelihood, abs=1e-10)
    np.testing.assert_allclose(model.smooth(data), expected.smoothed, atol=1e-10)
    np.testing.assert_allclose(model.filter(data), expected.filtered, atol=1e-10)
    np.testing.assert_array_equal(model.decode(data).states, expected.path)


@pytest.mark.parametrize("kind", LINKED)
def test_a_parameter_follows_its_link(kind):
    emission, y, log_density = LINKED[kind]
    y = np.array(y, float)
    columns = {"y": y, "x": X} | ({"n": TRIALS} if "n" in emission.column_schema.covariates else {})
    densities = np.where(np.isnan(y)[:, None], 0, log_density(y[:, None]))
    assert_agrees(sj.HMM(MATRIX, emission, start=START), columns, by_enumeration(START, MATRIX, densities))


def test_a_row_without_its_covariate_is_not_scored():
    y, x = np.nan_to_num(COUNTS), np.where(X == 0.8, np.nan, X)
    densities = stats.poisson(EXP).logpmf(y[:, None]) * (X != 0.8)[:, None]
    model = sj.HMM(MATRIX, sj.Poisson(LINE), start=START)
    assert_agrees(model, {"y": y, "x": x}, by_enumeration(START, MATRIX, densities))


def test_each_sequence_starts_by_the_covariates_of_its_first_row():
    y = np.nan_to_num(COUNTS)
    model = sj.HMM(MATRIX, sj.Poisson([1, 3]), start=sj.Linear("x", [0, -0.5], [0, 2]))
    data, densities = sj.Sequences({"y": y, "x": X}, [1, 2, 3]), stats.poisson([1, 3]).logpmf(y[:, None])
    answers = [
        by_enumeration(special.softmax([0, -0.5 + 2 * X[rows[0]]]), MATRIX, densities[rows])
        for rows in ([0], [1, 2], [3, 4, 5])
    ]
    np.testing.assert_allclose(model.log_likelihoods(data), [own.log_likelihood for own in answers])
    np.testing.assert_allclose(model.smooth(data), np.vstack([own.smoothed for own in answers]))
    np.testing.assert_array_equal(model.decode(data).states, np.hstack([own.path for own in answers]))


def test_moves_follow_a_lagged_factor_and_some_are_forbidden():
    allowed = np.array([[1, 1, 0], [0, 1, 1], [1, 1, 1]], bool)
    intercept, slopes = np.random.default_rng(0).normal(size=(2, 3, 3)) * (allowed & ~np.eye(3, dtype=bool))
    moves = sj.Logistic("lag(site)", intercept, slopes, allowed=allowed, levels={"site": ["fen", "moor"]})
    y, start = np.nan_to_num(COUNTS), np.full(3, 1 / 3)
    odds = np.exp(intercept + slopes * (X[:-1, None, None] > 0)) * allowed
    expected = by_enumeration(
        start, odds / odds.sum(axis=2, keepdims=True), stats.poisson([1, 2, 4]).logpmf(y[:, None])
    )
    assert_agrees(
        sj.HMM(moves, sj.Poisson([1, 2, 4])), {"y": y, "site": np.where(X > 0, "moor", "fen")}, expected
    )


def test_mean_adjusted_autoregression():
    mean, lags, variance = np.array([-1, 1.5]), np.array([[0.5, -0.2], [0.1, 0.3]]), np.array([0.6, 1.4])
    paths = np.array(list(product(range(2), repeat=len(X))))
    gaps, now = X - mean[paths], paths[:, 2:]
    errors = gaps[:, 2:] - lags[now, 0] * gaps[:, 1:-1] - lags[now, 1] * gaps[:, :-2]
    weights = START[paths[:, 0]] * MATRIX[paths[:, :-1], paths[:, 1:]].prod(axis=1)
    weights *= stats.norm(0, np.sqrt(variance[now])).pdf(errors).prod(axis=1)
    family = sj.MeanAdjusted(2, mean, lags, variance, switching=["coefficients", "variance"])
    model = sj.HMM(MATRIX, family, start=START)
    assert model.log_likelihood(X) == pytest.approx(np.log(weights.sum()))
    np.testing.assert_allclose(model.smooth(X)[:, 1], weights @ paths / weights.sum())
    np.testing.assert_array_equal(model.decode(X).states, paths[weights.argmax()])


@pytest.mark.parametrize("method", ["em", "direct"])
def test_a_weight_counts_a_sequence_so_many_times(method):
    truth = sj.HMM(MATRIX, sj.Poisson([1, 6]), start=START)
    sequences, weights = [truth.sample(30, seed=seed)[0] for seed in range(4)], [3, 1, 0, 2]
    repeated = [own for own, count in zip(sequences, weights, strict=True) for _ in range(count)]
    weighted = sj.Sequences(sequences, weights=weights)
    assert truth.log_likelihood(weighted) == pytest.approx(truth.log_likelihood(repeated))
    one, other = (sj.fit(data, truth, method=method) for data in (weighted, repeated))
    assert (one.log_likelihood, one.bic) == pytest.approx((other.log_likelihood, other.bic))
    np.testing.assert_allclose(one.model.emission.rate, other.model.emission.rate, rtol=1e-4)


def test_a_weight_in_a_table_must_not_change_within_a_sequence():
    table = pd.DataFrame({"id": [1, 1, 2], "y": [0, 1, 1], "n": [2, 3, 1]})
    with pytest.raises(sj.DataError, match="'n'"):
        sj.Sequences.from_table(table, by="id", weights="n")


@pytest.mark.parametrize(
    ("emission", "y"),
    [
        (sj.Poisson(LINE), COUNTS),
        (sj.Bernoulli(LINE), [1, 0, 0, np.nan, 1, 1]),
        (sj.Binomial(LINE, trials="n"), COUNTS),
    ],
    ids=["poisson", "bernoulli", "binomial"],
)
def test_canonical_links_give_the_sums_that_differences_do(emission, y, monkeypatch):
    data = sj.Sequences({"y": y, "x": X, "n": TRIALS}).select(["y", *emission.column_schema.covariates])
    emission, weights = emission.bind(data), np.random.default_rng(0).dirichlet([1, 1], len(X))
    block = np.asfortranarray(emission.prepare(data))
    exact = emission.statistics(block, weights)
    monkeypatch.setattr(type(emission.family), "cell_moments", sj.Emission.cell_moments)
    for found, expected in zip(exact, emission.statistics(block, weights), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)
