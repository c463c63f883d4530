import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from chains import KINDS, case, draw, levels
from families import FAMILIES
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from outside import SHARED
from reference import by_recursion, salted_rows

import sojourn as sj

STICKY = [[0.9, 0.1], [0.2, 0.8]]
COINS = sj.HMM(STICKY, sj.Categorical([[0.5, 0.5, 0], [0.9, 0.1, 0]], symbols="HTE"))


def joined(updates):
    return [np.concatenate(parts) for parts in zip(*updates, strict=True)]


def assert_like_batch(model, x, lag=3):
    """Row by row, and in chunks with a trip through JSON between them."""
    live = sj.Filter(model, lag)
    filtered, smoothed, surprise = map(np.array, zip(*map(live.update, x), strict=True))
    assert_allclose(filtered, model.filter(x), atol=1e-12)
    assert_allclose(live.probabilities, filtered[-1])
    assert_allclose(live.log_likelihood, -surprise.sum())
    assert np.isnan(smoothed[:lag]).all()
    ending = 0 if model.end is None else np.log(filtered[-1] @ model.end)
    assert_allclose(live.log_likelihood + ending, model.log_likelihood(x), rtol=1e-12)
    if model.end is None:
        for stop in (lag + 1, len(x) - 4):
            assert_allclose(smoothed[stop - 1], model.smooth(x[:stop])[-1 - lag], atol=1e-12)
            assert_allclose(-surprise[:stop].sum(), model.log_likelihood(x[:stop]), atol=1e-12)
        assert_allclose(live.recent(), model.smooth(x)[-1 - lag :], atol=1e-12)

    live, updates = sj.Filter(model, lag), []
    for chunk in np.split(x, [1, 3, 4, 11]):
        live = sj.Filter.resume(model, json.loads(json.dumps(live.snapshot(), allow_nan=False)))
        updates.append(live.update(chunk))
    for found, right in zip(joined(updates), (filtered, smoothed, surprise), strict=True):
        assert_allclose(found, right, atol=1e-12)
    assert live.n_rows == len(x)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_transitions(kind):
    model = case(kind).model(levels())
    assert_like_batch(model, draw(model, 20)[0])


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("kind", ["dense", "logistic"])
def test_every_family(kind, family):
    model = case(kind, size=2, seed=1).model(FAMILIES[family])
    assert_like_batch(model, draw(model, 20)[0])


def test_lags_and_gaps_cross_chunks():
    emission = sj.Regression(lags=3, intercept=[0, 1], coefficients=[[0.5, -0.2, 0.1]] * 2, variance=[1, 2])
    model = sj.HMM(STICKY, emission)
    x = model.sample(24, seed=0)[0]
    x[[3, 12]] = np.nan
    assert_like_batch(model, x)


@given(st.integers(0, 10**6), st.integers(0, 6), st.sampled_from([1.0, 60.0]))
def test_zeros_and_outliers(seed, lag, spread):
    rng = np.random.default_rng(seed)
    start, matrix, x = salted_rows(rng, (1, 3))[0], salted_rows(rng, (3, 3), 0.5), rng.normal(0, spread, 15)
    means = np.array([-10.0, 0, 10])
    right = by_recursion(start, matrix, -((x[:, None] - means) ** 2 + np.log(2 * np.pi)) / 2)
    live = sj.Filter(sj.HMM(matrix, sj.Gaussian(means, np.ones(3)), start), lag)
    update = live.update(x)
    assert_allclose(update.filtered, right.filtered, atol=1e-9)
    assert_allclose(update.smoothed[-1], right.smoothed[-1 - lag], atol=1e-9)
    assert_allclose(live.log_likelihood, right.log_likelihood, rtol=1e-12)


def test_a_state_that_underflows_comes_back_even_through_a_snapshot():
    model, x = sj.HMM(np.eye(2), sj.Gaussian([0, 10], [1, 1])), np.repeat([0.0, 10.0], [30, 40])
    live = sj.Filter(model, lag=69)
    assert live.update(x[:30]).filtered[-1, 1] == 0
    live = sj.Filter.resume(model, json.loads(json.dumps(live.snapshot())))
    assert_allclose(live.update(x[30:]).smoothed[-1], [0, 1], atol=1e-12)
    assert_allclose(live.log_likelihood, model.log_likelihood(x), rtol=1e-13)
    assert (model.sample_paths(x, 5, seed=0) == 1).all()
    assert [path.states[0] for path in model.best_paths(x, 5)] == [1, 0]


def test_the_shared_underflow_case(shared_data):
    spec = json.loads((SHARED / "cases" / "underflow_state_comes_back.json").read_text())
    given, x = spec["model"], np.array(spec["data"]["values"])
    emission = sj.Gaussian(given["means"], given["variances"])
    live = sj.Filter(model := sj.HMM(given["trans"], emission, given["start"]), lag=len(x) - 1)
    for value in x.ravel():
        live.update(value)
    right = next(step for step in spec["steps"] if step["op"] == "loglik")["expect"][0]["equals"]
    assert_allclose(live.log_likelihood, right, rtol=1e-9)
    assert_allclose(live.recent(), model.smooth(x), atol=1e-9)


@pytest.mark.parametrize(
    ("model", "good", "bad", "message"),
    [
        (COINS, "HTH", "E", "row 3 of the stream: the sequence is impossible"),
        (COINS, "HTH", "HHTTE", "row 7 of the stream: the sequence is impossible"),
        (COINS, "HTH", "HX", "row 4 of the stream: .*'X'"),
        (sj.HMM(STICKY, levels(2)), [1, 2, 0], np.inf, "row 3 of the stream: .*inf"),
        (sj.HMM(STICKY, levels(2)), [1, 2, 0], "abc", "row 3 of the stream: .*not a number"),
        (sj.HMM(STICKY, levels(2)), [1, 2, 0], [[1, 2]], "expects 1 column"),
        (sj.HMM(STICKY, levels(2)), [1, 2, 0], [np.ones(2), np.ones(3)], "one sequence"),
        (sj.HMM(STICKY, sj.Poisson([1, 5])), [1, 2, 0], 1.5, "row 3 of the stream: .*1.5"),
        (
            case("logistic").model(levels()),
            {"x": [1, 2, 0], "z": [None, 1, 2]},
            {"x": 1, "z": None},
            "row 3 of the stream: column 'z' has nan",
        ),
    ],
)
def test_a_bad_row_changes_nothing(model, good, bad, message):
    live, untouched = sj.Filter(model, 2), sj.Filter(model, 2)
    live.update(good), untouched.update(good)
    with pytest.raises(sj.DataError, match=message):
        live.update(bad)
    assert_array_equal(live.recent(), untouched.recent())
    assert (live.n_rows, live.log_likelihood) == (3, untouched.log_likelihood)
    later = {"x": [1, 0], "z": [0, 1]} if isinstance(good, dict) else good
    assert_array_equal(live.update(later).smoothed, untouched.update(later).smoothed)


@pytest.mark.parametrize("lags", [0, 1])
def test_the_forms_of_a_row(lags):
    emission = sj.Gaussian([[0, 1], [1, 0]], np.ones((2, 2)))
    if lags:
        emission = sj.Regression(
            lags=1, intercept=emission.mean, coefficients=[np.eye(2) / 2] * 2, variance=np.ones((2, 2))
        )
    model = sj.HMM(STICKY, emission, columns=["a", "b"], states=["low", "high"])
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(9, 2)), columns=["a", "b"], index=range(5, 14))
    frame.iloc[6, 0] = np.nan
    values, swapped, live = frame.to_numpy(), frame[["b", "a"]], sj.Filter(model)
    rows = [values[0], list(values[1]), tuple(values[2]), swapped.iloc[3], swapped.iloc[4].to_dict()]
    rows += [list(swapped.itertuples())[5], [None, values[6, 1]]]
    assert_allclose([live.update(row).filtered for row in rows], model.filter(frame)[:7])
    update = live.update(swapped[7:])
    pd.testing.assert_frame_equal(update.filtered, model.filter(frame)[7:])
    assert list(update.surprise.index) == [12, 13]


def test_words_are_rows_and_a_string_of_letters_is_a_chunk():
    words = sj.HMM(STICKY, sj.Categorical([[0.5, 0.5], [0.9, 0.1]], symbols=["heads", "tails"]))
    live = sj.Filter(words)
    found = [live.update(word).filtered for word in ("heads", "tails", None, "heads")]
    assert_allclose(found, COINS.filter(["H", "T", None, "H"]))
    assert sj.Filter(COINS).update("HTH").filtered.shape == (3, 2)


def test_labels_are_taken_as_known():
    model = case("logistic").model(levels())
    data = sj.Sequences(draw(model, 4)[0], labels=[None, 2, None, 0])
    assert_allclose(sj.Filter(model).update(data).filtered, model.filter(data), atol=1e-12)


def test_memory_is_constant():
    live, x = (
        sj.Filter(sj.HMM(STICKY, levels(2)), lag=20),
        np.random.default_rng(0).normal(size=3000).tolist(),
    )
    live.update(0.0)
    tracemalloc.start()
    for value in x:
        live.update(value)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 20_000


def test_refusals():
    snapshot = sj.Filter(COINS, 2).snapshot()
    with pytest.raises(sj.ModelError, match="another model"):
        sj.Filter.resume(sj.HMM([[0.8, 0.2], [0.2, 0.8]], COINS.emission), snapshot)
    for damage in ({"origins": [0.5]}, {"log_probabilities": [0, 0]}, {"n_rows": -1}, {"tail": [[1]]}):
        with pytest.raises(sj.SojournError, match="damaged"):
            sj.Filter.resume(COINS, snapshot | damage)
    with pytest.raises(sj.SojournError, match="lag is -1"):
        sj.Filter(COINS, -1)
    with pytest.raises(sj.SojournError, match="too many"):
        sj.Filter(COINS, 10**9)


def test_online_em_says_why_it_cannot_resume_a_chain_that_grew():
    model = sj.HMM(sj.Durations("poisson", duration=[4, 5]), sj.Gaussian([0, 3], [1, 1]))
    live = sj.Filter(model)
    assert sj.OnlineEM.resume(model, live.snapshot()).n_rows == 0
    live.update(np.full(100, -20.0))
    with pytest.raises(sj.ModelError, match="longer stays than OnlineEM can"):
        sj.OnlineEM.resume(model, live.snapshot())
