import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import by_enumeration
from scipy import linalg, stats

import sojourn as sj
from sojourn.transitions import intervals

RATES = np.array([[0, 0.3, 0.05], [0.2, 0, 0.4], [0, 0, 0]])
EFFECTS = np.array([[0, 0.5, -0.4], [0.3, 0, 0.8], [0, 0, 0]])
MISREAD = np.array([[0.9, 0.1, 0], [0.2, 0.8, 0], [0, 0, 1]])


def generator(rates):
    return rates - np.diag(np.sum(rates, axis=1))


def visits(times, **columns):
    return sj.Sequences.from_table(pd.DataFrame({"t": times, **columns}), time="t")


@given(st.integers(0, 10_000), st.integers(2, 6))
def test_the_matrix_over_an_interval_is_the_exponential(seed, size):
    rng = np.random.default_rng(seed)
    rates = rng.lognormal(0, 2, (size, size)) * (rng.random((size, size)) < 0.6) * (1 - np.eye(size))
    times = np.append(0, rng.lognormal(0, 1.5, 3))
    expected = [linalg.expm(generator(rates) * time) for time in times]
    np.testing.assert_allclose(sj.Rates(rates).matrix_over(times), expected, atol=1e-10)


def test_a_defective_matrix_gives_poisson_counts_to_the_last_digits():
    found = sj.Rates(np.eye(30, k=1) * 0.5).matrix_over([1e-3, 8.0])[:, 0, :-1]
    np.testing.assert_allclose(found, stats.poisson([[5e-4], [4.0]]).pmf(np.arange(29)), rtol=1e-11)


def test_a_stiff_matrix_keeps_its_slow_rate():
    # Two states swap so fast that each holds half of what has not yet leaked away.
    found = sj.Rates([[0, 1e9, 0], [1e9, 0, 2e-3], [0, 0, 0]]).matrix_over(500.0)
    np.testing.assert_allclose(found[0], [np.exp(-0.5) / 2, np.exp(-0.5) / 2, 1 - np.exp(-0.5)], rtol=1e-6)


def test_a_stay_too_unlikely_for_a_float_keeps_its_log():
    model = sj.HMM(sj.Rates([[0, 5], [0, 0]]), sj.Categorical(np.eye(2)), start=[1, 0])
    assert model.log_likelihood(visits([0, 400], y=[0, 0])) == pytest.approx(-2000)


@pytest.mark.parametrize("exact", [(), (2,)])
@pytest.mark.parametrize("last", ["dead", "alive", "ill"])
def test_inference_agrees_with_enumeration(exact, last):
    times, z = np.array([0, 0.4, 1.9, 2.3, 4.0, 4.7]), np.array([0, 1, 1, 0.5, -1, np.nan])
    seen = ["well", None, "ill", "alive", "well", last]
    chances = dict(zip(["well", "ill", "dead"], MISREAD.T, strict=True)) | {
        "alive": [1, 1, 0],
        None: [1, 1, 1],
    }
    matrices = []
    for gap, value, symbol in zip(np.diff(times), z, seen[1:], strict=False):
        rates = RATES * np.exp(EFFECTS * value)
        matrices.append(matrix := linalg.expm(generator(rates) * gap))
        if exact and symbol:
            matrix[:2, 2] = matrix[:2, :2] @ rates[:2, 2]
    with np.errstate(divide="ignore"):
        expected = by_enumeration([0.7, 0.3, 0], np.array(matrices), np.log([chances[own] for own in seen]))
    model = sj.HMM(
        sj.Rates(RATES, exact, "z", coefficients=EFFECTS),
        sj.Categorical(MISREAD, ["well", "ill", "dead"], sets={"alive": ["well", "ill"]}),
        start=[0.7, 0.3, 0],
    )
    data = visits(times, state=seen, z=z)
    assert model.log_likelihood(data) == pytest.approx(expected.log_likelihood, abs=1e-12)
    np.testing.assert_allclose(model.smooth(data), expected.smoothed, atol=1e-12)
    np.testing.assert_array_equal(model.decode(data).states, expected.path)


def test_exact_deaths_give_the_rate_of_survival_analysis():
    rng = np.random.default_rng(0)
    group = np.arange(200) % 2
    lives = rng.exponential(1 / (0.2 * 3.0**group))
    ends, died = np.minimum(lives, 4), lives < 4
    table = pd.DataFrame({"t": np.c_[0 * ends, ends].ravel(), "y": np.c_[0 * died, died].ravel()})
    data = sj.Sequences.from_table(table.assign(id=np.arange(400) // 2, g=group.repeat(2)), by="id", time="t")
    moves = sj.Rates(allowed=[[0, 1], [0, 0]], exact=1, covariates="g")
    fitted = sj.fit(data, sj.Categorical(np.eye(2)), transitions=moves, start=[1, 0], tol=1e-10)
    expected = np.bincount(group, died) / np.bincount(group, ends)
    np.testing.assert_allclose(fitted.model.transitions.rates_at({"g": [0, 1]})[:, 0, 1], expected, rtol=1e-5)
    assert fitted.n_parameters == 2


def test_a_sample_has_the_time_of_an_exact_entry():
    model = sj.HMM(sj.Rates([[0, 0.5], [0, 0]], exact=1), sj.Categorical(np.eye(2)), start=[1, 0])
    draws = [model.sample(covariates={"time": [0, 3, 60]}, seed=seed) for seed in range(300)]
    lives = [drawn["time"][states.argmax()] for drawn, states in draws]
    assert stats.kstest(lives, stats.expon(scale=2).cdf).pvalue > 0.001
    with pytest.raises(sj.ModelError, match="without exact"):
        sj.HMM(sj.Rates(RATES, exact=1), sj.Poisson([1, 2, 3])).sample(covariates={"time": [0, 1]})


def test_a_code_is_a_state_of_its_own():
    model = sj.HMM(
        sj.Rates(RATES, exact=2), sj.Coded(sj.Gaussian([90, 50], [100, 100]), 999), start=[1, 0, 0]
    )
    matrix = linalg.expm(generator(RATES) * 2)
    alive = stats.norm(90, 10).pdf(85) * matrix[0, :2] * stats.norm([90, 50], 10).pdf(70)
    expected = np.log(alive @ matrix[:2, :2] @ RATES[:2, 2])
    assert model.log_likelihood(visits([0, 2, 4], y=[85, 70, 999])) == pytest.approx(expected)


def test_dates_are_read_in_the_given_unit():
    dates, y = pd.to_datetime(["2020-01-01", "2020-01-15", "2020-02-05"]), [1, 4, 2]
    model = sj.HMM(sj.Rates([[0, 0.2], [0.3, 0]], unit="weeks"), sj.Poisson([1, 3]))
    assert model.log_likelihood(visits(dates, y=y)) == pytest.approx(
        model.log_likelihood(visits([0, 2, 5], y=y))
    )
    assert model.log_likelihood(pd.Series(y, dates)) == pytest.approx(
        model.log_likelihood(visits(dates, y=y))
    )


@pytest.mark.parametrize("family", [sj.VonMises(), sj.WrappedCauchy(), sj.Gaussian()])
def test_uneven_times_of_a_track_bring_advice_to_resample(family):
    rng = np.random.default_rng(0)
    track = visits(rng.exponential(size=200).cumsum(), step=rng.gamma(2, size=200), y=rng.uniform(-3, 3, 200))
    with pytest.warns(sj.FitWarning, match="uneven.*Rates") as caught:
        sj.fit(track, sj.Independent(step=sj.Gamma(), y=family), 1)
    has_advice = "resample the track at even intervals" in str(caught[0].message)
    assert has_advice != isinstance(family, sj.Gaussian)


def test_uneven_times_are_pointed_out_and_calendars_are_not():
    y = np.tile([0, 1, 9, 8], 50)
    with pytest.warns(sj.FitWarning, match="uneven.*Rates"):
        sj.fit(visits(np.random.default_rng(0).exponential(size=200).cumsum(), y=y), sj.Poisson(), 1)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for frequency in ("B", "MS", "bh"):
            sj.fit(visits(pd.date_range("2020-01-01", periods=200, freq=frequency), y=y), sj.Poisson(), 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sj.Rates([[0, -1], [1, 0]]), r"rates\[0, 1\] is -1"),
        (lambda: sj.Rates(RATES, exact=[3]), "exact state is 3"),
        (lambda: sj.fit([1, 2, 3], sj.Poisson(), 2, transitions=sj.Rates()), "each row's time"),
        (
            lambda: sj.fit({"y": [1, 2], "time": [5, 4]}, sj.Poisson(), 2, transitions=sj.Rates()),
            "row 1.*earlier",
        ),
    ],
)
def test_errors(call, message):
    with pytest.raises(sj.SojournError, match=message):
        call()


@pytest.mark.parametrize("most_in_lanes", [32, 0], ids=["in lanes", "one by one"])
def test_the_gradient_is_that_of_the_weights(most_in_lanes, monkeypatch):
    """Only some intervals share their rates, need squarings, or end in exact entries."""
    monkeypatch.setattr(intervals, "_MOST_IN_LANES", most_in_lanes)
    rng, rates = np.random.default_rng(0), sj.Rates(RATES, exact=[1, 2], covariates="z", coefficients=EFFECTS)
    z = np.where(rng.random(60) < 0.6, 0.5, rng.normal(size=60))
    rows = np.column_stack([rng.lognormal(0.5, 1.2, 60), rng.random(60) < 0.4, z])
    counts = rng.random((60, 7)) * (rates.log_moves(rows) > -np.inf)

    def objective(vector):
        return counts[counts > 0] @ rates.from_vector(vector).log_moves(rows)[counts > 0]

    vector, steps = rates.to_vector(), 1e-5 * np.eye(8)
    expected = [(objective(vector + step) - objective(vector - step)) / 2e-5 for step in steps]
    found = rates.pull_back(rates.gradient(rates.statistics(rows, counts), None, None))
    np.testing.assert_allclose(found, expected, rtol=1e-6)
    matrices = [linalg.expm(generator(RATES * np.exp(EFFECTS * own)) * time) for time, _, own in rows]
    np.testing.assert_allclose(rates.matrix_over(rows[:, 0], {"z": z}), matrices, atol=1e-12)


def test_an_interval_has_the_same_bits_whatever_shares_its_vector():
    rates = sj.Rates(RATES)
    np.testing.assert_array_equal(rates.matrix_over([0.01, 3.0, 900.0])[0], rates.matrix_over(0.01))


@pytest.mark.parametrize(("means", "n_restarts"), [([2, 9], 4), ([2, 9, 20], 24)])
def test_few_restarts_are_trusted_only_among_two_stages(means, n_restarts):
    size, rng = len(means) + 1, np.random.default_rng(0)
    moves, start = np.eye(size, k=1), np.eye(size)[0]
    truth = sj.HMM(sj.Rates(0.3 * moves), sj.Coded(sj.Poisson(means), [999]), start=start)
    drawn = [truth.sample(covariates={"time": np.arange(8.0)}, seed=rng)[0] for _ in range(30)]
    data = sj.Sequences(np.concatenate(drawn), [8] * 30)
    fit = sj.fit(data, sj.Coded(sj.Poisson(), [999]), transitions=sj.Rates(allowed=moves), start=start)
    assert n_restarts <= len(fit.restarts) < 3 * n_restarts
    assert fit.log_likelihood == pytest.approx(sj.fit(data, truth).log_likelihood, abs=1e-3)


@pytest.mark.parametrize(
    ("n_stages", "n_visits", "rate"), [(9, 20, 0.6), (3, 400, 0.015)], ids=["many", "long"]
)
def test_stages_that_end_in_one_of_two_codes_are_found(n_stages, n_visits, rate):
    size, rng, codes = n_stages + 2, np.random.default_rng(0), [998, 999]
    moves, start = np.eye(size, k=1), np.eye(size)[0]
    moves[n_stages:], moves[n_stages - 1, n_stages:] = 0, 1
    levels = sj.Gaussian(4.0 * np.arange(n_stages), np.ones(n_stages))
    truth = sj.HMM(sj.Rates(rate * moves), sj.Coded(levels, codes), start=start)
    drawn = [truth.sample(covariates={"time": np.arange(n_visits)}, seed=rng)[0] for _ in range(25)]
    data = sj.Sequences(np.concatenate(drawn), [n_visits] * 25)
    fit = sj.fit(data, sj.Coded(sj.Gaussian(), codes), transitions=sj.Rates(allowed=moves), start=start)
    assert fit.log_likelihood > truth.log_likelihood(data)
