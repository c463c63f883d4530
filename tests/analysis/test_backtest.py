import numpy as np
import pandas as pd
import pytest
from families import drawn, every_family
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import sojourn as sj
from sojourn.analysis.backtest import calibration

pytestmark = pytest.mark.filterwarnings("ignore::sojourn.errors.FitWarning")

MATRIX = [[0.97, 0.03], [0.05, 0.95]]
MODEL = sj.HMM(MATRIX, sj.Gaussian([0, 0], [1, 9]))
X, STATES = MODEL.sample(1500, seed=0)


@pytest.mark.parametrize("growing", [False, True])
def test_each_row_is_predicted_by_the_best_fit_to_the_window_before_it(growing):
    tested = sj.backtest(X[:700], sj.Gaussian(), 2, window=300, every=150, growing=growing)
    assert tested.rows.tolist() == list(range(300, 700))
    for number, origin in enumerate((300, 450, 600)):
        past, later = X[0 if growing else origin - 300 : origin], X[origin:700][:150]
        model, own = tested.models[number], tested.refit == number
        assert model.log_likelihood(past) > sj.fit(past, sj.Gaussian(), 2).log_likelihood - 2e-3
        assert tested.log_score[own].sum() == pytest.approx(model.log_likelihood(later, after=past))
        one_state = stats.norm.logpdf(later, past.mean(), past.std())
        np.testing.assert_allclose(tested.one_state_log_score[own], one_state)
    assert tested.gain == pytest.approx((tested.log_score - tested.one_state_log_score).mean())


def test_states_keep_their_identity_although_their_means_cross():
    tested = sj.backtest(X, sj.Gaussian(), 2, window=300, every=60)
    variances, means = (
        np.array([getattr(m.emission, n).ravel() for m in tested.models]) for n in ("variance", "mean")
    )
    assert len(set(variances.argmax(axis=1))) == 1
    assert len(set(means.argmax(axis=1))) == 2


def test_states_may_be_named_in_order_of_a_parameter():
    tested = sj.backtest(X, sj.Gaussian(), ["wild", "calm"], window=300, every=400, order_by="-sd")
    assert all(
        m.states == ("wild", "calm") and np.diff(m.emission.variance.ravel()) < 0 for m in tested.models
    )
    assert np.corrcoef(tested.table()["p_wild"], STATES[300:])[0, 1] > 0.5


CASES = {
    "student": (sj.StudentT(), {}, ["y"]),
    "symbols": (sj.Categorical(), {}, ["count"]),
    "lags": (sj.Regression("y", ["z"], lags=1), {}, ["y", "z"]),
    "logistic": (sj.Gaussian(), {"transitions": sj.Logistic("z")}, ["y", "z"]),
    "chained": (sj.Independent(z=sj.Gaussian(), y=sj.Regression("y", ["z"])), {}, ["y", "z"]),
}


@pytest.mark.parametrize("case", CASES)
@settings(max_examples=4)
@given(st.integers(41, 69), st.integers(1, 2), st.booleans(), st.booleans())
def test_changing_later_rows_never_changes_earlier_output(case, cut, n_sequences, growing, is_dropped):
    (emission, options, columns), rng = CASES[case], np.random.default_rng(cut)
    days = np.concatenate([np.arange(5 * k, 70) for k in range(n_sequences)])
    table = pd.DataFrame({"id": np.cumsum(np.diff(days, prepend=0) < 0), "day": days, "y": X[: len(days)]})
    table = table.assign(z=rng.normal(size=len(days)), count=rng.poisson(1, len(days)))
    is_earlier, changed = table["day"] < cut, table.copy()
    changed.loc[~is_earlier, ["y", "z", "count"]] = 50 + 7 * changed.loc[~is_earlier, ["y", "z", "count"]]

    def earlier_output(frame):
        data = sj.Sequences.from_table(frame, by="id", time="day", columns=columns)
        tested = sj.backtest(
            data, emission, 2, window=40, every=12, growing=growing, restarts=3, max_iter=15, **options
        )
        return pd.DataFrame(tested.table()).drop(columns="row").query(f"time < {cut}").reset_index(drop=True)

    before, after = earlier_output(table), earlier_output(table[is_earlier] if is_dropped else changed)
    shared = before.columns.intersection(after.columns)
    assert len(before) == n_sequences * (cut - 40)
    pd.testing.assert_frame_equal(before[shared], after[shared], rtol=1e-9)
    assert not before.drop(columns=shared).any(axis=None)  # symbols that were still to come
    assert not after.drop(columns=shared).any(axis=None)


@pytest.mark.parametrize(
    "emission",
    [
        MODEL.emission,
        sj.Poisson([0.5, 4]),
        sj.VonMises([3, 0], [2, 5]),
        sj.ZeroInflated(sj.Gamma([2, 9], [1, 1]), [0.4, 0.1]),
        sj.Regression(lags=1, intercept=[0, 1], coefficients=[[0.8], [-0.3]], variance=[1, 4]),
    ],
    ids=lambda emission: type(emission).__name__,
)
def test_under_the_true_model_quantiles_are_passed_at_their_nominal_rate(emission):
    model = sj.HMM(MATRIX, emission, "stationary")
    x = model.sample(20_500, seed=1)[0]
    tested = sj.backtest(x, model, window=500, every=10_000, fixed=["transitions", "emission"])
    table = tested.coverage
    assert table["expected_rate"].tolist() == [0.01, 0.05, 0.05, 0.01]
    assert (abs(table["rate"] - table["expected_rate"]) < 4 * np.sqrt(table["expected_rate"] / 20_000)).all()
    assert min(*table["p_coverage"], *table["p_independence"]) > 1e-3
    assert tested.gain > 4 * tested.gain_error > 0


def test_one_state_fails_the_tests_on_data_with_regimes():
    table = sj.backtest(MODEL.sample(10_000, seed=2)[0], sj.Gaussian(), 1, window=2000, every=4000).coverage
    assert table["p_coverage"][0] < 1e-6
    assert table["p_independence"][1] < 1e-6


def test_the_tests_are_the_likelihood_ratios_of_their_tables():
    passed = np.array([0, 0, 1, 1, 1, 0, 0, 0, 0, 1, 1, np.nan, 0, 0, 0, 0])
    table = calibration.coverage(passed[:, None, None], np.arange(16) // 10, ("x",), np.array([0.9]))
    assert (table["rows"], table["passed"]) == (15, 5)
    assert table["p_coverage"] == pytest.approx(
        stats.power_divergence([10, 5], [13.5, 1.5], lambda_=0).pvalue
    )
    pairs = stats.chi2_contingency([[7, 2], [2, 2]], correction=False, lambda_=0)
    assert table["p_independence"] == pytest.approx(pairs.pvalue)


def test_the_standard_error_allows_for_correlation():
    values = np.random.default_rng(0).normal(size=(200, 2000)).repeat(5, axis=1)
    means, errors = np.transpose([calibration.mean_and_error(own, np.arange(10_000)) for own in values])
    assert errors.mean() == pytest.approx(means.std(), rel=0.15)


@every_family
def test_every_family(emission):
    model, data, _ = drawn(emission, 260)
    tested = sj.backtest(data, model, window=200, every=30, max_iter=5, quantiles=0.1)
    assert np.isfinite([tested.log_score, tested.one_state_log_score]).all()
    assert all(len(cells) == 60 for cells in tested.table().values())
    assert "60 rows predicted by 2 fits" in str(tested)


def test_a_row_that_was_given_no_chance_is_counted_and_the_walk_goes_on():
    tested = sj.backtest("abbaabab" + "abca" + "cabc", sj.Categorical(), 2, window=8, every=4)
    assert np.flatnonzero(~np.isfinite(tested.log_score)).tolist() == [2]
    assert tested.symbols["x"]["c"][:4].tolist() == [0] * 4
    assert "no chance: 1 by this model, and 1 by one state" in str(tested)
    flags = sj.backtest([0] * 6 + [1, 0], sj.Bernoulli(), 1, window=6, every=2)
    assert flags.log_score.tolist() == flags.one_state_log_score.tolist() == [-np.inf, 0]


def test_a_window_with_nothing_to_fit_keeps_the_last_model():
    x = np.concatenate([X[:100], np.full(100, np.nan), X[:50]])
    tested = sj.backtest(x, sj.Gaussian(), 2, window=100, every=100)
    assert tested.models[1] is tested.models[0]
    assert np.isfinite(tested.log_score).sum() == tested.coverage["rows"][0] == 50


def test_results_follow_a_newest_first_series():
    x = pd.Series(X[:400], pd.bdate_range("2020-01-01", periods=400))
    forward, backward = (sj.backtest(own, sj.Gaussian(), 2, window=300, every=50) for own in (x, x[::-1]))
    pd.testing.assert_series_equal(forward.log_score, backward.log_score[::-1], check_freq=False)
    assert backward.rows.tolist() == list(range(100))
    assert (backward.times == x.index[:299:-1]).all()


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        ([1, 2, 3], {"window": 3}, "leaves none of the 3"),
        ([1, 2, 3, 4, -1], {}, "row 4.*-1"),
        ([1, 2, 3, 4], {"every": 0}, "every is 0"),
        ([1, 2, 3, 4], {"order_by": "sd"}, "no 'sd'.*'rate'"),
        (sj.Sequences([1, 2, 3, 4], labels=[0, 1, 0, 1]), {}, "without labels"),
    ],
)
def test_refusals(x, options, message):
    with pytest.raises(sj.SojournError, match=message):
        sj.backtest(x, sj.Poisson(), 2, **{"window": 3, "every": 1} | options)
