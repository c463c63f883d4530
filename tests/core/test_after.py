"""Going on from earlier rows gives what the joined rows give."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sojourn as sj

STICKY = [[0.9, 0.1], [0.2, 0.8]]
NORMAL = sj.Gaussian(mean=[0, 1], variance=[1, 2])
LEVELS = sj.HMM(STICKY, NORMAL)
COIN = sj.HMM(STICKY, sj.Categorical([[0.5, 0.5], [0.8, 0.2]], symbols=["H", "T"]), states=["fair", "loaded"])
LAGGED = sj.Regression(
    "y", ["z"], lags=2, intercept=[0, 1], coefficients=[[1, 0.5, 0.2], [-1, 0.1, 0.3]], variance=[1, 2]
)
DRIVEN = sj.Logistic(["z"], intercept=[[0, -2], [-2, 0]], slopes=[[0, 1.5], [-1, 0]])
MODELS = {
    "plain": sj.HMM(STICKY, NORMAL, columns=["y"]),
    "ends": sj.HMM(STICKY, NORMAL, end=[0.05, 0.3], columns=["y"]),
    "lags": sj.HMM(STICKY, LAGGED),
    "covariates": sj.HMM(DRIVEN, NORMAL),
    "durations": sj.HMM(sj.Durations("poisson", [[0, 1], [1, 0]], duration=[3, 6]), NORMAL, columns=["y"]),
}
FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=["y", "z"])


@pytest.mark.parametrize("cut", [1, 17, 29])
@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_as_if_joined(model, cut):
    earlier, x = FRAME[:cut][["z", "y"]], FRAME[cut:]
    for method in (model.filter, model.smooth):
        pd.testing.assert_frame_equal(method(x, after=earlier), method(FRAME)[cut:], rtol=1e-12)
    for kind in ("viterbi", "posterior"):
        assert_array_equal(
            model.decode(x, kind, after=earlier).states, model.decode(FRAME, kind).states[cut:]
        )
    live = sj.Filter(model)
    live.update(earlier)
    expected = model.log_likelihood(FRAME) - live.log_likelihood
    assert model.log_likelihood(x, after=earlier) == pytest.approx(expected, rel=1e-10)


def test_a_path_is_scored_given_the_earlier_rows():
    path = COIN.decode("HHT", after="HHHH")
    start = COIN.filter("HHHH")[-1] @ np.array(STICKY)
    along = sj.Sequences("HHT", labels=path.states)
    assert path.log_probability == pytest.approx(COIN.replace(start=start).log_likelihood(along))


def test_a_huge_past_costs_no_digits():
    expected = LEVELS.replace(start=np.array(STICKY[1])).log_likelihood([0.3])
    assert LEVELS.log_likelihood([0.3], after=[1e9]) == pytest.approx(expected, rel=1e-12)


def test_the_two_may_differ_in_form():
    expected = COIN.smooth("HHTTH")[3:]
    for earlier in ("HHT", list("HHT"), [0, 0, 1], pl.Series("toss", list("HHT"))):
        assert_allclose(COIN.smooth("TH", after=earlier), expected)


def test_labels_on_either_side_count():
    earlier, x = sj.Sequences("HT", labels=[-1, "loaded"]), sj.Sequences("TT", labels=[None, "fair"])
    joined = sj.Sequences("HTTT", labels=[None, "loaded", None, "fair"])
    assert_allclose(COIN.smooth(x, after=earlier), COIN.smooth(joined)[2:])
    assert_allclose(COIN.filter([None], after=earlier), [STICKY[1]])


def test_sequences_pair_in_order_or_by_key():
    each = [LEVELS.log_likelihood([1, 2], after=[0, 0, 0]), LEVELS.log_likelihood([3], after=[5])]
    assert_allclose(LEVELS.log_likelihoods([[1, 2], [3]], after=[[0, 0, 0], [5]]), each)
    earlier = sj.Sequences.from_table({"id": list("gbaaa"), "x": [9, 5, 0, 0, 0]}, by="id")
    x = sj.Sequences.from_table({"id": list("abna"), "x": [1, 3, 4, 2]}, by="id")
    assert_allclose(LEVELS.log_likelihoods(x, after=earlier), [*each, LEVELS.log_likelihood([4])])
    rows = LEVELS.filter([[0, 0, 0, 1, 2], [5, 3], [4]])[[3, 6, 7, 4]]
    assert_allclose(LEVELS.filter(x, after=earlier), rows)


def test_impossible_rows():
    model = sj.HMM(np.eye(2), sj.Categorical(np.eye(2)))
    assert model.log_likelihoods([[1, 1], [1]], after=[[0], [1, 1]]).tolist() == [-np.inf, 0]
    for method in (model.log_likelihood, model.filter):
        with pytest.raises(sj.ImpossibleSequenceError, match=r"^after=, row 1: "):
            method([1], after=[0, 1])


@pytest.mark.parametrize(
    ("x", "after", "message"),
    [
        ([0, np.inf], [0, 0, 0], "^row 1: column 0 has inf"),
        ([0, 0], [0, 0, np.inf], "^after=, row 2: column 0 has inf"),
        ([0, 0], [], "^after=: the data are empty"),
        ([0, 0], np.zeros((3, 2)), "^after=: there are 2 columns, but the new rows have 1"),
        ([[0, 0], [0]], [0], "sequences is 1 in after=, but 2"),
        ([sj.Sequences([0])], [0], "after= needs the data in this machine's memory"),
        (*(sj.Sequences.from_table({"id": [key], "x": [0]}, by="id") for key in (7, "7")), "one type"),
    ],
)
def test_errors_say_which_rows(x, after, message):
    with pytest.raises(sj.SojournError, match=message):
        LEVELS.log_likelihood(x, after=after)
