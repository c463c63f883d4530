"""Models whose moves follow a modelled column: their draws and forecasts against the likelihood."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sojourn as sj

L, LEVELS = sj.Linear, {"s": ["win", "lose"]}
ODDS, OUTCOME = [[0, -0.5], [0.3, 0]], sj.Categorical([[0.15, 0.85], [0.8, 0.2]], ["lose", "win"])


def logistic(formula, up, down, **more):
    """Two states, with these slopes for the move from each."""
    return sj.Logistic(formula, ODDS, [[np.zeros(len(up)), up], [down, np.zeros(len(up))]], **more)


COIN = sj.Independent(s=sj.Bernoulli([0.1, 0.85]))
FOLLOWER = sj.Bernoulli(L("lag(s) + lag(s, 2)", [-1, 1], [[1.5, -1], [-1, 0.5]]))
MARKOV = sj.MarkovCategorical(1, [[[0.9, 0.1], [0.5, 0.5]], [[0.3, 0.7], [0.1, 0.9]]], symbols=[5, 9])
RATES = sj.Rates(
    [[0, 0.3], [0.4, 0]], covariates="s + lag(s)", coefficients=[[[0, 0], [2, -1]], [[-2, 1], [0, 0]]]
)
# Each with the values of its modelled column.
MODELS = {
    "text": (
        sj.HMM(logistic("lag(s) + x", [3, 1], [-2, -1], levels=LEVELS), sj.Independent(s=OUTCOME)),
        ["lose", "win"],
    ),
    "far lags": (sj.HMM(logistic("lag(s, 2) * lag(s, 3)", [3, -2, 1], [-2, 2, -1]), COIN), [0, 1]),
    "own lags": (sj.HMM(logistic("lag(s)", [2], [-3]), sj.Independent(s=FOLLOWER)), [0, 1]),
    "numbered symbols": (sj.HMM(logistic("lag(s)", [0.3], [-0.3]), sj.Independent(s=MARKOV)), [5, 9]),
    "rates": (sj.HMM(RATES, COIN), [0, 1]),
}
COVARIATES = {"x": np.array([0.5, -1, 0, 1, -1.5, 1, 0.3]), "time": np.array([0, 1, 1.5, 3, 3.7, 6, 6.5])}
every_model = pytest.mark.parametrize("kind", MODELS)


def covariates(model, rows):
    return {name: own[rows] for name, own in COVARIATES.items() if name in model.chain_covariates}


def past_of(model, values):
    return {"s": [values[at] for at in (0, 1, 0, 1)]} | covariates(model, slice(4))


def law(model, past, values, future, steps=3):
    """The probability of each continuation."""
    return {
        own: np.exp(model.log_likelihood({"s": list(own)} | future, after=past))
        for own in product(values, repeat=steps)
    }


def assert_follows(rows, probabilities):
    counts = pd.Series(list(map(tuple, rows))).value_counts()
    expected = np.array(list(probabilities.values())) * len(rows)
    assert stats.chisquare([counts.get(own, 0) for own in probabilities], expected).pvalue > 1e-3


@every_model
def test_futures_and_forecasts_have_the_law_of_the_likelihood(kind):
    model, values = MODELS[kind]
    past, future = past_of(model, values), covariates(model, slice(4, 7))
    exact = law(model, past, values, future)
    assert_follows(sj.simulate(model, past, 3, 20_000, covariates=future or None, seed=0)[..., 0], exact)

    ahead = sj.forecast(model, past, 3, covariates=future or None, draws=20_000)
    second = sum(p * (np.array(own) == values[1]) for own, p in exact.items())
    states = sum(p * model.filter({"s": list(own)} | future, after=past) for own, p in exact.items())
    found = ahead.symbols["s"][values[1]] if ahead.symbols else ahead.mean
    assert ahead.exact.tolist() == [True, False, False]
    for rows, tolerance in ((slice(1), 1e-12), (slice(3), 0.015)):
        np.testing.assert_allclose(found[rows], second[rows], atol=tolerance)
        np.testing.assert_allclose(ahead.probabilities[rows], states[rows], atol=tolerance)


@pytest.mark.parametrize("kind", ["text", "far lags", "rates"])
def test_samples_have_the_law_of_the_likelihood(kind):
    (model, values), rng = MODELS[kind], np.random.default_rng(0)
    given = covariates(model, slice(3))
    exact = {own: np.exp(model.log_likelihood({"s": list(own)} | given)) for own in product(values, repeat=3)}
    assert_follows([model.sample(3, rng, given or None)[0]["s"] for _ in range(400)], exact)


def test_each_sequence_and_a_filter_go_on_from_their_own_rows():
    model, values = MODELS["far lags"]
    pasts = [{"s": [1]}, {"s": [0, 1, 1, 0, 0]}]
    futures = sj.simulate(model, [pd.DataFrame(own) for own in pasts], 3, 5000, seed=0)
    for past, own in zip(pasts, futures, strict=True):
        assert_follows(own[..., 0], law(model, past, values, {}))
    live = sj.Filter(model)
    live.update(pd.DataFrame(pasts[1]))
    np.testing.assert_array_equal(*(sj.simulate(model, x, 3, 50, seed=0) for x in (live, pasts[1])))


def test_sequences_end_as_the_end_probabilities_say():
    model = sj.HMM(logistic("lag(s)", [3], [-3], end=[0.1, 0.6]), COIN)
    past, rng = {"s": [0, 1]}, np.random.default_rng(0)
    ending = np.array([sum(law(model, past, [0, 1], {}, steps).values()) for steps in (1, 2)])
    ahead = sj.forecast(model, past, 3, draws=20_000)
    # The likelihood is of going on from the past, and ending with the last row.
    np.testing.assert_allclose(-np.diff(ahead.continuing), ending, atol=0.01)
    lasted = ~np.isnan(sj.simulate(model, past, 3, 20_000, seed=0)[..., 0])
    np.testing.assert_allclose(lasted.mean(axis=0), ahead.continuing, atol=0.015)

    exact = {
        (n,): sum(np.exp(model.log_likelihood({"s": list(s)})) for s in product([0, 1], repeat=n))
        for n in (1, 2)
    }
    exact[3,] = 1 - sum(exact.values())
    assert_follows([[min(len(model.sample(seed=rng)[1]), 3)] for _ in range(300)], exact)


def test_a_fit_to_a_long_sample_recovers_the_slopes():
    level = {"intercept": [-1.5, 1.5], "coefficients": [[0.3, -0.2], [0.1, 0.2]], "variance": [0.3, 0.3]}
    truth = sj.HMM(logistic("lag(y) + x", [0.6, 1], [-0.5, -1]), sj.Regression("y", lags=2, **level))
    table, states = truth.sample(covariates={"x": np.random.default_rng(0).normal(size=4000)}, seed=0)
    assert (truth.decode(table).states == states).mean() > 0.95
    fitted = sj.fit(table, truth).model
    np.testing.assert_allclose(fitted.transitions.slopes, truth.transitions.slopes, atol=0.25)
    np.testing.assert_allclose(fitted.emission.coefficients, truth.emission.coefficients, atol=0.05)

    future = {"x": [1.0, -1.0, 0.0]}
    futures = sj.simulate(truth, table[:50], 3, 20_000, covariates=future, seed=0)[..., 0]
    ahead = sj.forecast(truth, table[:50], 3, covariates=future, draws=20_000)
    np.testing.assert_allclose(ahead.mean, futures.mean(axis=0), atol=0.07)
    sums = sj.forecast_sums(truth, table[:50], 3, covariates=future, draws=20_000)
    np.testing.assert_allclose(sums.mean, futures.mean(axis=0).cumsum(), atol=0.12)


def test_a_sample_begins_with_the_start_and_has_no_gap_for_lags():
    level = sj.Gaussian(L("lag(y, 2) + lag(x)", [0, 3], [[0.2, 1], [0.2, 1]]), [1, 1])
    moves = logistic("lag(y)", [1], [-1])
    model = sj.HMM(moves, sj.Independent(y=level), start=L("x", [0, 0], [0, 50]))
    for x, first in ((-1.0, 0), (1.0, 1)):
        for n_rows in (1, 5):
            table, states = model.sample(covariates={"x": np.full(n_rows, x)}, seed=0)
            assert (len(table), states[0]) == (n_rows, first)
            assert np.isfinite(table["y"]).all()


@pytest.mark.parametrize("order", [("y", "s"), ("s", "y")])
def test_an_emission_follows_the_numbers_of_drawn_symbols(order):
    parts = {
        "y": sj.Gaussian(L("lag(s)", [0, 0], [1, 1]), [1e-6, 1e-6]),
        "s": sj.Categorical([[0.5, 0.5], [0.5, 0.5]], [5, 9]),
    }
    model = sj.HMM([[0.9, 0.1], [0.2, 0.8]], sj.Independent({name: parts[name] for name in order}))
    past, y, s = {"y": [5.0, 5.0], "s": [5, 9]}, order.index("y"), order.index("s")
    futures = sj.simulate(model, past, 3, 20, seed=0)
    np.testing.assert_allclose(futures[:, 1:, y], futures[:, :-1, s], atol=0.01)
    np.testing.assert_allclose(sj.forecast(model, past, 3, draws=100).mean[:, y], [9, 7, 7])


NORMAL = sj.Independent(y=sj.Gaussian([0, 1], [1, 1]))
SLOPED = sj.Independent(y=sj.Gaussian(L("x", [0, 1], [1, 1]), [1, 1]))
LAGGED, LOGGED = logistic("lag(y)", [1], [1]), sj.HMM(logistic("log(lag(y))", [1], [1]), NORMAL)
COUNTED = logistic("factor(lag(y))", [1], [1], levels={"y": [0, 1]})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sj.HMM(logistic("y + lag(y)", [1, 1], [1, 1]), NORMAL).sample(5), "that row's own 'y'"),
        (lambda: sj.HMM(LAGGED, NORMAL, start=L("y", [0, 0], [0, 1])).sample(5), "the start follows 'y'"),
        (lambda: LOGGED.sample(50, seed=0), r"model drew: column 'y' has -.* log\(lag\(y\)\)"),
        (lambda: sj.forecast(LOGGED, {"y": [1.0]}, draws=100), "model drew: column 'y' has -"),
        (
            lambda: sj.HMM(COUNTED, sj.Independent(y=sj.Poisson([9, 9]))).sample(5, seed=0),
            "model drew: .* not among the model's levels",
        ),
        (lambda: sj.simulate(LOGGED, {"y": [1.0, np.nan]}), "the last before them: column 'y' has nan"),
        (lambda: sj.HMM(LAGGED, SLOPED).sample(covariates={"x": [1, np.nan]}), "row 1: column 'x' has nan"),
        (lambda: sj.HMM(LAGGED, NORMAL).sample(), "say how many rows"),
    ],
)
def test_what_cannot_be_drawn_is_refused(call, message):
    with pytest.raises(sj.SojournError, match=message):
        call()


def test_a_column_that_only_the_moves_read_is_to_be_named():
    data = {"y": np.arange(20.0), "t": np.arange(20) % 3}
    with pytest.raises(sj.DataError, match=r"name it, as in Independent\(\{'y'"):
        sj.fit(data, sj.Gaussian(), 2, transitions=sj.Logistic("lag(y) + t"))


def test_a_stationary_start_cannot_wait_for_a_draw():
    moves = sj.Logistic("lag(y)", np.zeros((2, 2)), [[0, 1], [1, 0]])
    model = sj.HMM(moves, sj.Independent(y=sj.Poisson([1, 5])), start="stationary")
    with pytest.raises(sj.ModelError, match="the start follows 'y'"):
        model.sample(5)
