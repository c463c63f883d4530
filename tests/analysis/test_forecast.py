from itertools import product

import numpy as np
import pytest
from chains_ahead import CHAINS, DRIVER, EMISSION, future_states, with_covariates
from families import drawn, every_family
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import sojourn as sj

MATRIX = np.array([[0.9, 0.1], [0.2, 0.8]])
LEVELS = [0.05, 0.5, 0.9]
AR = sj.Regression(
    "y", ["x"], 2, intercept=[0, 2], coefficients=[[1, 0.8, -0.2], [-1, 0.1, 0.5]], variance=[1, 4]
)


@pytest.mark.parametrize("model", CHAINS.values(), ids=CHAINS)
def test_agrees_with_enumerating_paths(model):
    x = np.array([0.3, 2.5, np.nan, 1.1])
    covariates = {"u": DRIVER[4:7]} if model.transitions.covariate_names() else None
    found, states = (
        sj.forecast(model, with_covariates(model, x), 3, covariates=covariates),
        future_states(model, x, 3),
    )
    assert_allclose(found.probabilities, states, atol=1e-12)
    assert_allclose(found.mean, states @ [0, 2])
    for level, values in found.quantiles.items():
        assert_allclose((states * stats.norm.cdf(values[:, None], [0, 2], [1, 2])).sum(axis=1), level)
    assert found.exact.all()


@every_family
def test_the_first_step_agrees_with_draws(emission):
    model, data, _ = drawn(emission, 31)
    covariates = {name: data[name][30:] for name in emission.column_schema.covariates} or None
    found = sj.forecast(model, data[:30], 1, quantiles=LEVELS, covariates=covariates)
    assert_allclose(found.probabilities[0], model.filter(data[:30])[-1] @ MATRIX)
    rng, count = np.random.default_rng(1), 20_000
    block = np.repeat(model.prepare(sj.Sequences(data)).values[30:].astype(float), count, axis=0)
    draws = emission.sample(rng.choice(2, count, p=found.probabilities[0]), block, rng).reshape(count, -1)
    for d, (name, cells) in enumerate(zip(found.columns, draws.T, strict=True)):
        mean = found.mean.ravel()[d]
        if name in found.symbols:
            assert_allclose(
                np.ravel([*found.symbols[name].values()]), np.bincount(cells.astype(int)) / count, atol=0.02
            )
            assert np.isnan(mean)
            continue
        if emission.column_schema.support(d) == "circle":
            cells = mean + np.angle(np.exp(1j * (cells - mean)))
            assert abs(np.sin(cells - mean).mean()) < 0.02 < np.cos(cells - mean).mean()
        else:
            assert abs(cells.mean() - mean) < 5 * cells.std() / np.sqrt(count)
        for level, values in found.quantiles.items():
            assert (
                (cells < values.ravel()[d]).mean() - 0.02 < level < (cells <= values.ravel()[d]).mean() + 0.02
            )


@pytest.mark.parametrize("end", [None, np.array([0.05, 0.5])])
def test_an_autoregression_agrees_with_the_normal_of_each_path(end):
    matrix = MATRIX if end is None else MATRIX * (1 - end[:, None])
    model, ahead = sj.HMM(matrix, AR, end=end), [1.0, -1.0, 0.5]
    data = {"y": [0.5, 1, 3, 2], "x": [0, 1, -1, 0.3]}
    found = sj.forecast(model, data, 3, quantiles=LEVELS, covariates={"x": ahead})
    assert found.exact.tolist() == [True, False, False]
    for step in range(3):
        weights, means, sds = [], [], []
        for path in product((0, 1), repeat=step + 1):
            weight, terms = model.filter(data)[-1] @ matrix[:, path[0]], [3 * np.eye(4)[0], 2 * np.eye(4)[0]]
            for t, k in enumerate(path):  # each value as a constant, and its share of each step's noise
                weight *= matrix[path[t - 1], k] if t else 1
                slope, first, second = AR.coefficients[k, 0]
                own = (AR.intercept[k, 0] + slope * ahead[t]) * np.eye(4)[0] + (1 + k) * np.eye(4)[t + 1]
                terms.append(own + first * terms[-1] + second * terms[-2])
            weights, means, sds = (
                [*weights, weight],
                [*means, terms[-1][0]],
                [*sds, np.linalg.norm(terms[-1][1:])],
            )
        assert_allclose(found.continuing[step], sum(weights))
        assert_allclose(found.mean[step], np.average(means, weights=weights))
        for level, values in found.quantiles.items():
            reached = np.average(stats.norm.cdf(values[step], means, sds), weights=weights)
            assert_allclose(reached, level, atol=0.006 if step else 1e-12)
    again = sj.forecast(model, data, 3, quantiles=LEVELS, covariates={"x": ahead})
    assert_array_equal(again.quantiles[0.9], found.quantiles[0.9])


def test_quantiles_are_exact_for_counts_zeros_far_levels_and_any_units():
    def quantiles(emission, levels, x=1):
        return np.ravel([*sj.forecast(sj.HMM([[1]], emission), [x], 1, quantiles=levels).quantiles.values()])

    levels = np.array([1e-12, 0.01, 0.5, 0.999999])
    assert_array_equal(quantiles(sj.Poisson([12345]), levels), stats.poisson.ppf(levels, 12345))
    assert_allclose(quantiles(sj.StudentT([0], [1], [1]), levels), stats.cauchy.ppf(levels), atol=1e-7)
    for unit in (1e-100, 1e100):
        found = quantiles(sj.Gaussian([5 * unit], [unit**2]), levels, 5 * unit)
        assert_allclose(found / unit, 5 + special.ndtri(levels))
    found = quantiles(sj.ZeroInflated(sj.Gamma([2], [3]), [0.4]), [0.39, 0.7])
    assert_allclose(found, [0, stats.gamma.median(2, scale=3)], rtol=1e-12)


def test_symbols_that_are_numbers_have_a_mean():
    found = sj.forecast(
        sj.HMM([[1]], sj.Categorical([[0.2, 0.5, 0.3]], [10, 1, 3])), [3], 1, quantiles=LEVELS
    )
    assert_allclose([found.mean, *found.quantiles.values()], [[3.4], [1], [1], [10]])
    assert_allclose(found.table()["P(x=10)"], [0.2])


def test_a_table_lists_only_the_likeliest_of_many_symbols():
    words = sj.Categorical([np.arange(1, 1001) / 500500], [f"w{i}" for i in range(1000)])
    found = sj.forecast(sj.HMM([[1]], words), ["w5"], 2)
    assert list(found.table()) == ["step", "p_0", *(f"P(x=w{i})" for i in range(950, 1000))]
    assert len(found.symbols["x"]) == 1000


def test_the_long_run():
    found = sj.forecast(sj.HMM(MATRIX, EMISSION), [0.0], 200)
    assert_allclose([found.stationary, found.probabilities[-1]], [[2 / 3, 1 / 3]] * 2)
    assert_allclose(found.expected_durations, [10, 5])
    assert "expected duration" in str(found)
    assert sj.forecast(sj.HMM(np.eye(2), EMISSION), [0.0]).stationary is None
    driven = sj.forecast(CHAINS["logistic"], {"x": [0.0], "u": [0.0]}, 1, covariates={"u": [1]})
    assert (driven.stationary, driven.expected_durations) == (None, None)


@pytest.mark.parametrize(
    "emission", [EMISSION, sj.Regression(lags=1, intercept=[0, 2], coefficients=[0.5, 0], variance=[1, 1])]
)
def test_nothing_follows_a_certain_end(emission):
    found = sj.forecast(sj.HMM([[0, 1], [0, 0]], emission, start=[1, 0], end=[0, 1]), [0.0], 2)
    assert_allclose([found.continuing, found.mean, found.quantiles[0.5]], [[1, 0], [2, np.nan], [2, np.nan]])


def test_several_sequences_are_stacked():
    model, parts = sj.HMM(MATRIX, AR), [{"y": [0, 1, 2], "x": [1, 1, 0]}, {"y": [5, 4], "x": [0, 2]}]
    both = sj.Sequences({name: parts[0][name] + parts[1][name] for name in "yx"}, lengths=[3, 2])
    for ahead in ([0, 1, 2, 3], [0, 1]):
        found = sj.forecast(model, both, 2, covariates={"x": ahead}, draws=10)
        each = zip(parts, (ahead[:2], ahead[-2:]), strict=True)
        alone = [sj.forecast(model, part, 2, covariates={"x": own}, draws=10).mean for part, own in each]
        assert_allclose(found.mean, np.concatenate(alone))
        assert found.steps.tolist() == [1, 2, 1, 2]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"covariates": None}, "give covariates= with 2 future rows of x"),
        ({"covariates": {"x": [1]}}, "have 1 rows, but 2 steps need 2"),
        ({"covariates": {"x": [1, np.nan]}}, "row 1: future covariate 'x' has nan"),
        ({"covariates": {"z": [1, 2]}}, "no column 'x'"),
        ({"x": {"y": [1, np.nan, 3], "x": [0, 0, 0]}}, "row 1: column 'y' is missing, .* last 2 values"),
        ({"x": {"y": [1], "x": [0]}}, "begins too late"),
        ({"steps": 0}, "steps is 0"),
        ({"steps": 10**9}, "steps are too many"),
        ({"quantiles": [5, 95]}, "a quantile is 5, but must lie between 0 and 1"),
    ],
)
def test_errors(changes, message):
    usual = {"x": {"y": [1, 2, 3], "x": [0, 0, 0]}, "steps": 2, "covariates": {"x": [1, 2]}}
    with pytest.raises(sj.SojournError, match=message):
        sj.forecast(sj.HMM(MATRIX, AR), **usual | changes)


@pytest.mark.parametrize("analyse", [sj.forecast, sj.residuals])
def test_the_engine_that_is_given_does_the_work(analyse):
    seen = []

    class Watched(sj.Threads):
        def forward_tables(self, problem, tables):
            seen.append(len(problem.rows))
            return super().forward_tables(problem, tables)

    model = sj.HMM([[0.9, 0.1], [0.1, 0.9]], sj.Poisson([2, 9]))
    analyse(model, [1, 5, 11], engine=Watched(1))
    assert seen == [3]
    with pytest.raises(sj.SojournError, match="engine is 'fast'"):
        analyse(model, [1, 5, 11], engine="fast")


def test_future_times_under_another_name_are_not_passed_over_in_silence():
    moves = sj.Rates([[0, 0.2], [0.5, 0]], covariates="dose", coefficients=[[0, 1], [0, 0]])
    model = sj.HMM(moves, sj.Poisson([2, 9]), start=[1, 0])
    visits = sj.Sequences.from_table({"years": [0, 0.5], "count": [1, 3], "dose": [0, 1]}, time="years")
    with pytest.warns(UserWarning, match="one unit of time apart; if 'years' holds their times"):
        ahead = sj.forecast(model, visits, steps=2, covariates={"years": [5, 10], "dose": [1, 1]})
    assert_array_equal(ahead.times, [1.5, 2.5])
    ahead = sj.forecast(model, visits, steps=2, covariates={"time": [5, 10], "dose": [1, 1]})
    assert_array_equal(ahead.times, [5, 10])
