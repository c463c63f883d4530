"""Every form of data gives the same answer."""

import pickle
import warnings
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from checks import two_levels
from numpy.testing import assert_allclose, assert_array_equal

import sojourn as sj

STICKY = [[0.9, 0.1], [0.2, 0.8]]
COIN = sj.HMM(STICKY, sj.Categorical([[0.5, 0.5], [0.8, 0.2]], symbols=["H", "T"]), states=["fair", "loaded"])
LEVELS = sj.HMM(STICKY, sj.Gaussian(mean=[0, 5], variance=[1, 2]))
PLANE = sj.HMM(STICKY, sj.Gaussian(mean=[[0, 1], [5, 3]], variance=[[1, 2], [3, 4]]), columns=["a", "b"])
VALUES = [0, 1, 5, 6, 4]
GAPPY = [0, None, 5, 6, 4]


@pytest.mark.parametrize(
    "x",
    [
        VALUES,
        tuple(VALUES),
        [[value] for value in VALUES],
        *(np.array(VALUES, dtype) for dtype in ("u1", "i8", "f2", "f4", ">f8", object)),
        np.repeat(VALUES, 2)[::2],
        [np.array(VALUES)],
        pd.Series(VALUES, dtype="Int64"),
        pd.DataFrame({"x": VALUES}),
        pl.Series(VALUES),
        pl.DataFrame({"x": VALUES}),
        pa.table({"x": VALUES}),
        {"x": VALUES},
        sj.Sequences(VALUES, lengths=[5]),
    ],
    ids=lambda x: type(x).__name__,
)
def test_numbers(x):
    assert LEVELS.log_likelihood(x) == LEVELS.log_likelihood(np.array(VALUES, float))


@pytest.mark.parametrize(
    "x",
    [
        GAPPY,
        np.ma.masked_equal([0, 99, 5, 6, 4], 99),
        [np.ma.masked_equal([0, 99, 5, 6, 4], 99)],
        pd.Series(GAPPY, dtype="Int64"),
        pd.Series([0, pd.NA, 5, 6, 4], dtype=object),
        pl.Series(GAPPY),
    ],
    ids=lambda x: type(x).__name__,
)
def test_missing_numbers(x):
    assert LEVELS.log_likelihood(x) == LEVELS.log_likelihood([0, np.nan, 5, 6, 4])


@pytest.mark.parametrize(
    ("x", "codes"),
    [
        ("HTTH", [0, 1, 1, 0]),
        (list("HTTH"), [0, 1, 1, 0]),
        (np.array(list("HTTH")), [0, 1, 1, 0]),
        (np.array(list("HTTH"), "S1"), [0, 1, 1, 0]),
        (["T", None, np.nan, "H"], [1, None, None, 0]),
        (pd.Series(["T", None, "H"], dtype="category"), [1, None, 0]),
        (pd.Series(["T", None, "H"], dtype="string"), [1, None, 0]),
        (pl.Series(["T", None, "H"], dtype=pl.Categorical), [1, None, 0]),
    ],
)
def test_symbols(x, codes):
    assert COIN.log_likelihood(x) == sj.HMM(STICKY, sj.Categorical([[0.5, 0.5], [0.8, 0.2]])).log_likelihood(
        codes
    )


def test_numbered_symbols_are_matched_by_value():
    for symbols in ([2, 1], ["2", "1"]):
        model = sj.HMM(STICKY, sj.Categorical([[0.5, 0.5], [0.8, 0.2]], symbols=symbols))
        for x in ([1, 1, 2], np.array([1.0, 1.0, 2.0]), "112"):
            assert model.log_likelihood(x) == COIN.log_likelihood("TTH")


def test_several_sequences_are_stacked_in_order():
    parts = [np.array([0.0, 1.0]), np.array([5.0]), np.array([6.0, 4.0])]
    alone = np.concatenate([LEVELS.smooth(part) for part in parts])
    for x in (parts, sj.Sequences(VALUES, lengths=[2, 1, 2]), [pl.DataFrame({"x": part}) for part in parts]):
        assert_allclose(LEVELS.smooth(x), alone)
    assert LEVELS.log_likelihood(np.ones((3, 4, 1))) == pytest.approx(3 * LEVELS.log_likelihood(np.ones(4)))


def test_columns_are_found_by_name():
    frame = pd.DataFrame({"note": list("xyz"), "b": [1, 2, 3], "a": [0.5, 4, 6]})
    assert PLANE.log_likelihood(frame) == PLANE.log_likelihood([[0.5, 1], [4, 2], [6, 3]])
    with pytest.raises(sj.DataError, match=r"no column 'a'.*'note', 'b'"):
        PLANE.log_likelihood(frame[["note", "b"]])
    fitted = sj.fit(pd.DataFrame({"v": two_levels(), "u": two_levels()[::-1]}), sj.Gaussian(), states=1).model
    assert fitted.columns == ("v", "u")


def test_a_pandas_index_comes_back():
    tosses = pd.Series(list("HHHHHHHHTTTT"), pd.date_range("2020-01-01", periods=12))
    for table in (COIN.filter(tosses), COIN.smooth([tosses[:5], tosses[5:]])):
        assert table.index.equals(tosses.index)
        assert list(table.columns) == ["fair", "loaded"]
    path = COIN.decode(tosses)
    assert path.names.index.equals(tosses.index)
    assert (path.segments()[0].first, path.segments()[-1].last) == (tosses.index[0], tosses.index[-1])


@pytest.mark.parametrize("frame_type", [pd.DataFrame, pl.DataFrame])
def test_from_table_groups_and_sorts(frame_type):
    dates = ["2020-03-01", "2020-01-02", "2020-01-01", "2020-01-01", "2020-02-01"]
    frame = frame_type(
        {"id": list("zazaz"), "date": dates, "x": [3, 5, 1, 4, 2], "y": ["p", None, "q", "p", None]}
    )
    data = sj.Sequences.from_table(frame, by="id", time="date", labels="y")
    assert (data.names, data.lengths.tolist()) == (("x",), [3, 2])
    assert data.numbers().ravel().tolist() == [1, 2, 3, 4, 5]
    assert data.labels.cells.tolist() == ["q", None, "p", "p", None]


def test_labels_by_sequence():
    data = sj.Sequences([np.zeros(2), np.zeros(1), np.zeros(2)], labels=[["fair", "loaded"], None, "loaded"])
    assert COIN.prepare(data).labels.tolist() == [0, 1, -1, 1, 1]


def test_narrow_and_mapped_input_is_not_copied(tmp_path):
    np.array([0, 1, 1], np.uint8).tofile(tmp_path / "x")
    x = np.memmap(tmp_path / "x", np.uint8, "r")
    model = sj.HMM(STICKY, sj.Categorical([[0.5, 0.5], [0.8, 0.2]]))
    assert np.shares_memory(model.prepare(sj.Sequences(x)).values, x)
    assert model.log_likelihood(x) == COIN.log_likelihood("HTT")


def test_a_model_is_immutable_and_can_be_pickled():
    matrix = np.array(STICKY)
    model = sj.HMM(matrix, sj.Poisson([1, 2]))
    score = model.log_likelihood([1, 2])
    matrix[0] = 0.5
    assert_array_equal(model.transitions.matrix, STICKY)
    with pytest.raises(ValueError, match="read-only"):
        model.emission.rate[0] = 3
    with pytest.raises(AttributeError, match="immutable"):
        model.start = [1, 0]
    assert pickle.loads(pickle.dumps(model)).log_likelihood([1, 2]) == score


def test_ragged_lists_are_sequences():
    assert sj.Sequences([[0, 1, None], (5, 6), np.zeros(1)]).lengths.tolist() == [3, 2, 1]
    assert_allclose(
        COIN.log_likelihoods([list("HT"), list("TTH")]), [*map(COIN.log_likelihood, ("HT", "TTH"))]
    )
    assert sj.Sequences([[[0, 1], [2, 3]], [[4, 5]]]).numbers().tolist() == [[0, 1], [2, 3], [4, 5]]


def test_a_few_different_strings_are_doubted():
    strings, cure = ["HTTH", "HHT", "TTTTH"], r"np.array\(list\(text\)\) for text in strings"
    with pytest.warns(sj.FitWarning, match=f"3 strings, all different.*{cure}"):
        sj.fit(strings, sj.Categorical(), states=1)
    with pytest.raises(sj.DataError, match=cure):
        COIN.log_likelihood(strings)
    with pytest.warns(sj.FitWarning, match=cure):
        COIN.replace(emission=COIN.emission.replace(unseen="missing")).log_likelihood(strings)
    with warnings.catch_warnings(action="error"):
        assert sj.fit(["to", "be", "to"], sj.Categorical(), states=1).model.emission.symbols == ("be", "to")


@pytest.mark.parametrize("blank", [pd.NA, pd.NaT, np.datetime64("NaT", "D")], ids=repr)
def test_every_blank_is_missing(blank):
    for form in (list, lambda cells: np.array(cells, object)):
        assert LEVELS.log_likelihood(form([0.0, blank, 5, 6, 4])) == LEVELS.log_likelihood(GAPPY)
        assert COIN.log_likelihood(form(["H", blank])) == COIN.log_likelihood("H")
        assert COIN.prepare(sj.Sequences("HT", labels=form([blank, "loaded"]))).labels.tolist() == [-1, 1]
    lagged = sj.HMM([[1]], sj.Regression("y", lags=1, intercept=[0], coefficients=[1], variance=[1]))
    for model, row, plain in ((COIN, blank, None), (lagged, blank, None), (PLANE, [1, blank], [1, None])):
        ours, theirs = sj.Filter(model), sj.Filter(model)
        ours.update(row)
        theirs.update(plain)
        assert ours.snapshot() == theirs.snapshot()


@pytest.mark.parametrize(
    "form",
    [
        list,
        lambda cells: [np.nan if cell is None else cell for cell in cells],
        lambda cells: np.ma.masked_equal([cell or 0 for cell in cells], 0),
        *(partial(pd.Series, dtype=dtype) for dtype in ("Int64", "UInt64", "int64[pyarrow]")),
        lambda cells: pd.Series(cells, dtype="Int64").astype("category"),
        pl.Series,
        lambda cells: pa.chunked_array([cells]),
    ],
)
def test_huge_integers_stay_distinct(form):
    a, b = 2**60 + 1, 2**60 + 2
    coin = sj.HMM(STICKY, sj.Categorical(COIN.emission.probabilities, symbols=[a, b]))
    assert coin.log_likelihood(form([a, None, b])) == COIN.log_likelihood(["H", None, "T"])
    assert coin.log_likelihood(form([b, b]), after=form([a, None])) == pytest.approx(
        COIN.log_likelihood("TT", after=["H", None])
    )
    assert sj.Sequences([form([a, b]), form([None, 1, 1])]).columns[0].distinct() == [1, a, b]
    data = sj.Sequences.from_table({"id": form([a, b, a]), "t": form([b, a, a]), "x": [1, 2, 3]}, "id", "t")
    assert (data.keys.tolist(), data.numbers().ravel().tolist()) == ([a, b], [3, 1, 2])


def test_a_fit_is_not_a_model(tmp_path):
    fit = sj.fit(VALUES, sj.Gaussian(), states=1)
    for call in (sj.forecast, sj.residuals, lambda fit, _: sj.save(fit, tmp_path / "m")):
        with pytest.raises(sj.ModelError, match=r"needs an HMM, not a Fit; of a fit, give fit\.model"):
            call(fit, VALUES)
