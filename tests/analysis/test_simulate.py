import itertools

import numpy as np
import pandas as pd
import pytest
from families import FULL, MEANS, drawn, every_family
from scipy import optimize, stats

import sojourn as sj

MATRIX = np.array([[0.95, 0.05], [0.1, 0.9]])
MODEL = sj.HMM(MATRIX, sj.Gaussian([1, -2], [1, 9]))
X = np.array([0.5, -7.0, 1.5, 0.7])


@every_family
def test_futures_have_the_means_of_the_forecast_from_data_and_from_a_filter(emission):
    model, data, _ = drawn(emission, 30)
    given = {name: [0.5, -1, 2] for name in emission.column_schema.covariates} or None
    ahead, live = sj.forecast(model, data, 3, covariates=given), sj.Filter(model)
    live.update(data)
    np.testing.assert_allclose(sj.forecast(model, live, 3, covariates=given).mean, ahead.mean, atol=1e-9)
    futures = sj.simulate(model, live, 3, 20_000, covariates=given, seed=0)
    assert futures.shape == (20_000, 3, len(ahead.columns))
    for d, name in enumerate(ahead.columns):
        for symbol, chances in ahead.symbols.get(name, {}).items():
            np.testing.assert_allclose((futures[..., d] == symbol).mean(axis=0), chances, atol=0.02)
        if name not in ahead.symbols and emission.column_schema.support(d) == "line":
            own = futures[..., d].astype(float)
            error = own.std(axis=0) / np.sqrt(len(own))
            assert (abs(own.mean(axis=0) - ahead.mean.reshape(3, -1)[:, d]) < 5 * error).all()


def test_any_share_of_the_futures_is_a_fair_sample():
    first, second = np.split(sj.simulate(MODEL, [-1.0], 1, 20_000, seed=0)[:, 0, 0], 2)
    assert stats.ks_2samp(first, second).pvalue > 0.001


def test_draws_are_fresh_unless_seeded():
    assert (sj.simulate(MODEL, X, 2, 5) != sj.simulate(MODEL, X, 2, 5)).all()
    assert (sj.simulate(MODEL, X, 2, 5, seed=1) == sj.simulate(MODEL, X, 2, 5, seed=1)).all()


def test_the_age_of_the_stay_counts():
    model = sj.HMM(sj.Durations("poisson", [[0, 1], [1, 0]], duration=[10, 10]), sj.Gaussian([0, 9], [1, 1]))
    young, old = (sj.simulate(model, [9] + [0] * age, 1, seed=0).mean() for age in (1, 16))
    assert young < 0.2 < 3 < old


def test_futures_end_as_often_as_the_forecast_says():
    model = sj.HMM([[0.5, 0.1], [0.2, 0.75]], MODEL.emission, end=[0.4, 0.05])
    futures, ahead = sj.simulate(model, X, 4, 100_000, seed=0)[..., 0], sj.forecast(model, X, 4)
    np.testing.assert_allclose(np.isfinite(futures).mean(axis=0), ahead.continuing, atol=0.01)
    np.testing.assert_allclose(np.nanmean(futures, axis=0), ahead.mean, atol=0.06)
    lasting = futures.sum(axis=1)[np.isfinite(futures[:, -1])]
    assert sj.forecast_sums(model, X, 4).mean[-1] == pytest.approx(lasting.mean(), abs=0.2)


def test_each_sequence_goes_on_from_its_own_end():
    table = {"id": ["b", "a", "b", "a"], "x": [0.0, 0, -9, 1]}
    data = sj.Sequences.from_table(table, by="id")
    futures, ahead = sj.simulate(MODEL, data, 1, 50_000, seed=0), sj.forecast(MODEL, data, 1)
    np.testing.assert_allclose(futures.mean(axis=1).ravel(), ahead.mean, atol=0.05)
    assert ahead.keys.tolist() == ahead.table()["sequence"].tolist() == ["b", "a"]


def test_a_filter_must_have_rows_and_this_model():
    with pytest.raises(sj.DataError, match="seen no row"):
        sj.simulate(MODEL, sj.Filter(MODEL))
    with pytest.raises(sj.ModelError, match="another model"):
        sj.simulate(MODEL.reorder([1, 0]), sj.Filter(MODEL))


@pytest.mark.parametrize("level", [0.01, 0.95])
def test_risk_of_a_weighted_sum_matches_all_paths(level):
    model = sj.HMM(MATRIX, sj.Gaussian(MEANS, covariance=FULL), columns=["a", "b"])
    x, weights = np.array([[0.0, 1], [2, 1]]), np.array([0.7, -0.4])
    paths = np.array(list(itertools.product([0, 1], repeat=4)))
    chances = (model.filter(x)[-1] @ MATRIX)[paths[:, 0]] * MATRIX[paths[:, :-1], paths[:, 1:]].prod(axis=1)
    means = (np.array(MEANS) @ weights)[paths].sum(axis=1)
    sds = np.sqrt((np.array(FULL) @ weights @ weights)[paths].sum(axis=1))
    cut = optimize.brentq(lambda value: chances @ stats.norm.cdf(value, means, sds) - level, -50, 50)
    below = chances @ (means * stats.norm.cdf(cut, means, sds) - sds * stats.norm.pdf((cut - means) / sds))
    shortfall = below / level if level < 0.5 else (chances @ means - below) / (1 - level)

    found = sj.forecast_sums(model, x, 4, weights={"b": -0.4, "a": 0.7}, levels=level, draws=400_000)
    assert found.mean[-1] == pytest.approx(chances @ means)
    assert found.value_at_risk[level][-1] == pytest.approx(cut, abs=0.04)
    assert found.expected_shortfall[level][-1] == pytest.approx(shortfall, abs=0.04)


def test_the_shortfall_of_counts_takes_only_its_share_of_the_quantile():
    found = sj.forecast_sums(sj.HMM([[1]], sj.Bernoulli([0.02])), [0], 1, levels=0.95)
    assert found.value_at_risk[0.95] == 0
    assert found.expected_shortfall[0.95] == pytest.approx(0.4, abs=0.03)


def test_a_distribution_without_a_mean_has_no_shortfall():
    found = sj.forecast_sums(sj.HMM([[1]], sj.StudentT([0], [1], [1])), [0], 2, levels=0.25)
    assert np.isnan([found.mean, found.expected_shortfall[0.25]]).all()
    np.testing.assert_allclose(found.value_at_risk[0.25], [-1, -2], atol=0.05)


@pytest.mark.parametrize(
    ("weights", "message"),
    [({"c": 1}, "weight for 'c'"), ([1], "a number for each"), ([1, 1], "'b' has angles")],
)
def test_bad_weights(weights, message):
    model = sj.HMM([[1]], sj.Independent(a=sj.Poisson([1]), b=sj.VonMises([0], [1])))
    with pytest.raises(sj.SojournError, match=message):
        sj.forecast_sums(model, {"a": [1], "b": [0.5]}, weights=weights)


@pytest.mark.parametrize(
    "index",
    [
        *(
            pd.date_range("2023-01-04", periods=24, freq=frequency)
            for frequency in ("D", "B", "W", "15min", "MS", "ME", "BME", "BMS", "QE", "YS", "28D")
        ),
        pd.date_range("2024-02-09 16:00", periods=24, freq="B", tz="America/New_York"),
        pd.date_range("2024-03-09 05:00", periods=24, freq="h", tz="America/New_York"),
        pd.period_range("2020Q1", periods=24, freq="Q"),
        pd.timedelta_range(0, periods=24, freq="5s"),
    ],
    ids=lambda index: f"{index.freqstr} {index.dtype}",
)
def test_forecasts_carry_regular_times(index):
    x = pd.Series(np.zeros(20), index[:20])[::-1]
    assert list(sj.forecast(MODEL, x, 4).times) == list(sj.forecast_sums(MODEL, x, 4, draws=9).times)
    assert list(sj.forecast(MODEL, x, 4).times) == list(index[20:])


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ([2001, 2003, 2005], ["2007", "2009"]),
        ([0.1, 0.2, 0.3], ["0.4", "0.5"]),
        (["2020-11", "2020-12", "2021-01"], ["2021-02", "2021-03"]),
        (pd.bdate_range("2018-12-10", "2018-12-28").drop("2018-12-25").date, ["2018-12-31", "2019-01-01"]),
        ([1, 2, 4], None),
        ([1, 2], None),
        (np.array(["2020-01-01", "2020-01-09", "2020-03-03"], "M8[D]"), None),
    ],
)
def test_times_from_a_column(times, expected):
    found = sj.forecast(MODEL, sj.Sequences.from_table({"t": times, "x": np.zeros(len(times))}, time="t"), 2)
    assert (None if found.times is None else list(map(str, found.times))) == expected
