"""Rows are read in order of time, and results come back in the order of the rows given."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sojourn as sj

STICKY = [[0.9, 0.1], [0.3, 0.7]]
MODEL = sj.HMM(STICKY, sj.Gaussian(mean=[0, 3], variance=[1, 2]), states=["low", "high"])
X = MODEL.sample(24, seed=1)[0]
STACKED = sj.Sequences(X, [8, 8, 8])
# The sequences first appear in the order a, b, c; all the other rows are shuffled.
ROWS = np.r_[3, 12, 16, np.random.default_rng(0).permutation(np.delete(np.arange(24), [3, 12, 16]))]
TABLE = {"id": np.repeat(list("abc"), 8)[ROWS], "t": np.tile(np.arange(8), 3)[ROWS], "x": X[ROWS]}
DAYS = pd.date_range("2020-01-01", periods=24)


def panel(table=TABLE):
    return sj.Sequences.from_table(table, by="id", time="t")


@pytest.mark.parametrize("form", [dict, pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    "result",
    [
        MODEL.filter,
        MODEL.smooth,
        lambda x: MODEL.decode(x).states,
        lambda x: MODEL.decode(x, "posterior").names,
        lambda x: MODEL.best_paths(x, 3)[2].states,
        lambda x: MODEL.sample_paths(x, 4, seed=0).T,
        lambda x: MODEL.trellis(x).log_alpha,
        lambda x: sj.residuals(MODEL, x),
    ],
)
def test_results_follow_the_table(form, result):
    found = result(panel(form(TABLE)))
    assert_array_equal(found, result(STACKED)[ROWS])
    if isinstance(found, pd.DataFrame | pd.Series):
        assert found.index.tolist() == list(range(24))


def test_a_move_goes_with_the_row_that_it_leaves():
    tables = MODEL.trellis(panel())
    assert_allclose(tables.xi.sum(axis=2), tables.gamma[TABLE["t"] < 7])


def test_a_table_in_order_has_no_permutation():
    assert panel(pd.DataFrame(TABLE).sort_values(["id", "t"])).order is None


@pytest.mark.parametrize("index", [None, np.arange(24) * 10])
def test_segments_point_at_the_table(index):
    path = MODEL.decode(panel(TABLE if index is None else pd.DataFrame(TABLE, index)))
    for ours, stacked in zip(path.segments(), MODEL.decode(STACKED).segments(), strict=True):
        rows = path.rows_of(ours)
        assert ours[:5] == stacked[:5]
        assert ROWS[rows].tolist() == list(range(stacked.start, stacked.stop))
        assert [ours.first, ours.last] == (rows if index is None else index[rows])[[0, -1]].tolist()


def test_parts_keep_their_own_orders():
    path, states = MODEL.decode([STACKED, panel()]), MODEL.decode(STACKED).states
    assert_array_equal(path.states, np.r_[states, states[ROWS]])
    assert_array_equal(path.rows_of(path.segments()[-1])[-1], 24 + ROWS.argmax())


def test_what_has_no_rows_is_unchanged():
    assert_array_equal(sj.forecast(MODEL, panel()).mean, sj.forecast(MODEL, STACKED).mean)
    scores = [sj.select(x, sj.Gaussian(), [1], held_out=0.3).held_out for x in (panel(), STACKED)]
    assert_allclose(*scores)
    fits = [sj.SequenceClassifier.fit(x, "uvu", sj.Gaussian(), 1) for x in (panel(), STACKED)]
    assert_allclose(fits[0].log_likelihoods(panel()), fits[1].log_likelihoods(STACKED))


def test_an_error_names_the_row_of_the_table():
    with pytest.raises(sj.DataError, match=r"^row 1 \(row 4 of sequence 1\): "):
        MODEL.filter(panel(TABLE | {"x": np.where(np.arange(24) == 1, np.inf, 0)}))


@pytest.mark.parametrize(
    "index", [DAYS, DAYS.tz_localize("UTC"), DAYS.to_period(), DAYS - DAYS[0], pd.Index(DAYS.date)]
)
def test_newest_first(index):
    series, expected = pd.Series(X, index)[::-1], MODEL.filter(X)[::-1]
    for x in (series, series.to_frame("x"), sj.Sequences.from_table(series.to_frame("x"))):
        assert MODEL.filter(x).index.equals(series.index)
        assert_array_equal(MODEL.filter(x), expected)
    assert_array_equal(MODEL.filter({"x": series}), expected)
    assert_array_equal(sj.forecast(MODEL, series).mean, sj.forecast(MODEL, X).mean)
    pd.testing.assert_frame_equal(sj.Filter(MODEL).update(series).filtered, MODEL.filter(series))


def test_a_matrix_for_each_row_needs_no_order():
    driven = sj.Logistic(["x"], intercept=[[0, -2], [-2, 0]], slopes=[[0, 1.5], [-1, 0]])
    expected = driven.matrix_at({"x": TABLE["x"]})
    assert_allclose(driven.matrix_at(pd.DataFrame(TABLE, DAYS[TABLE["t"]])), expected)


def test_each_sequence_is_sorted_by_itself():
    first, second, third = (pd.Series(own, DAYS[:8]) for own in X.reshape(3, 8))
    rows = np.r_[7:-1:-1, 8:16, 23:15:-1]
    expected, parts = MODEL.filter(STACKED)[rows], [first[::-1], second, third[::-1]]
    assert_array_equal(MODEL.filter(parts), expected)
    assert_array_equal(MODEL.filter([parts[0], second.reset_index(drop=True), parts[2]]), expected)
    assert_array_equal(MODEL.filter(sj.Sequences(pd.concat(parts), [8, 8, 8])), expected)
    table = pd.DataFrame(TABLE).set_index(DAYS[TABLE["t"]])
    assert_array_equal(MODEL.filter(sj.Sequences.from_table(table, "id", columns="x")), MODEL.filter(panel()))


def test_labels_and_covariates_move_with_their_rows():
    series = pd.Series([0.0, 1.0, 2.0], DAYS[:3][::-1])
    assert MODEL.smooth(sj.Sequences(series, labels=["high", None, None]))["high"].iloc[0] == 1
    model = sj.HMM([[1]], sj.Regression("y", ["z"], intercept=[0], coefficients=[1], variance=[1e-12]))
    assert_allclose(model.sample(covariates=series.to_frame("z"), seed=0)[0]["y"], [0, 1, 2], atol=1e-4)
    past, future = [pd.DataFrame({"y": [0.0], "z": 0.0})] * 2, pd.concat([series, series + 5]).to_frame("z")
    assert_allclose(sj.forecast(model, past, 3, covariates=future).mean, [2, 1, 0, 7, 6, 5])


def test_only_an_ambiguous_index_is_refused():
    for days in (DAYS[[0, 0, 1]], DAYS[:2].insert(1, pd.NaT)):
        assert_array_equal(MODEL.filter(pd.Series(X[:3], days)), MODEL.filter(X[:3]))
    table = pd.DataFrame({"x": X[:4], "t": range(4)}, DAYS[[0, 1, 0, 1]])
    with pytest.raises(sj.DataError, match=r"^row 2, at index 2020-01-01.*twice.*by=.*reset_index"):
        MODEL.filter(table.x)
    with pytest.raises(sj.DataError, match=r"^row 1, at index NaT: .*no time"):
        MODEL.filter(pd.Series(X[:3], DAYS[[1, 0]].insert(1, pd.NaT)))
    assert_array_equal(MODEL.filter(sj.Sequences.from_table(table, time="t")), MODEL.filter(X[:4]))
