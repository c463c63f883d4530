"""Long chunks go to the engine, and plain rows skip `Sequences`. Neither may change an answer."""

import json

import numpy as np
import pytest
from chains import KINDS, case, draw, levels
from families import FAMILIES
from numpy.testing import assert_allclose, assert_array_equal

import sojourn as sj
from sojourn.engine.cpu import chunking
from sojourn.inference import fixed_lag, forward_tables, sequential
from sojourn.stream.rows import RowReader

STICKY = [[0.9, 0.1], [0.2, 0.8]]


def shrink(monkeypatch, slice_cells=700):
    """So that a few hundred rows are sliced, cut and blocked as millions would be."""
    monkeypatch.setattr(fixed_lag, "_FEWEST_TO_FILL", 2)
    monkeypatch.setattr(fixed_lag, "_LEAST_GROWING_CELLS", 1)
    monkeypatch.setattr(forward_tables, "_SLICE_CELLS", slice_cells)
    monkeypatch.setattr(sequential, "_BLOCK_CELLS", 300)
    for name, value in {"_LONGEST": 30, "_SHORTEST_CUT": 15, "_WORTH_CUTTING": 0}.items():
        monkeypatch.setattr(chunking, name, value)


def assert_like_row_by_row(monkeypatch, model, x, lag, slice_cells=700):
    slow = sj.Filter(model, lag)
    right = slow.update(x)
    shrink(monkeypatch, slice_cells)
    live, updates = sj.Filter(model, lag), []
    for chunk in np.split(x, [3, 4, len(x) - 6, len(x) - 1]):
        live = sj.Filter.resume(model, json.loads(json.dumps(live.snapshot(), allow_nan=False)))
        updates.append(live.update(chunk))
    for parts, wanted in zip(zip(*updates, strict=True), right, strict=True):
        assert_allclose(np.concatenate(parts), wanted, rtol=1e-10, atol=1e-10)
    assert_allclose(live.recent(), slow.recent(), atol=1e-10)
    assert_allclose(live.log_likelihood, slow.log_likelihood, rtol=1e-11)
    return live, slow


@pytest.mark.parametrize("lag", [0, 1, 40])
@pytest.mark.parametrize("kind", KINDS)
def test_chunks_for_every_kind_of_transitions(monkeypatch, kind, lag):
    model = case(kind).model(levels())
    assert_like_row_by_row(monkeypatch, model, draw(model, 300)[0], lag, 5000)


@pytest.mark.parametrize("lag", [0, 5, 250])
@pytest.mark.parametrize("matrix", [np.eye(2), [[0.9, 0.1], [0, 1]], STICKY])
def test_a_state_comes_back_from_below_any_float(monkeypatch, matrix, lag):
    model, x = sj.HMM(matrix, sj.Gaussian([0, 40], [1, 1])), np.repeat([40.0, 0.0], [140, 160])
    live, slow = assert_like_row_by_row(monkeypatch, model, x, lag, 200)
    assert_allclose(live.log_filter, slow.log_filter, rtol=1e-11, atol=1e-11)


@pytest.mark.parametrize("lag", [0, 3])
@pytest.mark.parametrize("most_in_lanes", [1, 512])
def test_a_long_stay_in_a_chunk_grows_the_chain(monkeypatch, lag, most_in_lanes):
    monkeypatch.setattr(chunking, "_MOST_STATES_IN_LANES", most_in_lanes)
    model = sj.HMM(sj.Durations("poisson", duration=[4, 5]), sj.Gaussian([0, 3], [1, 1]))
    x = np.r_[model.sample(30, seed=0)[0], np.full(100, -20.0), model.sample(30, seed=1)[0]]
    live = assert_like_row_by_row(monkeypatch, model, x, lag, 20_000)[0]
    assert len(live.log_filter) > model.chain.size
    assert_allclose(live.log_likelihood, model.log_likelihood(x), rtol=1e-11)


@pytest.mark.parametrize(("bad", "message"), [(2, "the sequence is impossible"), (7, ".*7")])
def test_an_error_deep_in_a_chunk_changes_nothing(monkeypatch, bad, message):
    shrink(monkeypatch, 100)
    live = sj.Filter(sj.HMM(STICKY, sj.Categorical([[0.5, 0.5, 0], [0.9, 0.1, 0]])), 2)
    live.update([0, 1, 1])
    before, x = live.snapshot(), np.arange(300) % 2
    x[234] = bad
    with pytest.raises(sj.DataError, match=f"row 237 of the stream: {message}"):
        live.update(x)
    assert live.snapshot() == before


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("kind", ["dense", "logistic"])
def test_plain_rows_of_every_family_take_the_short_cut(monkeypatch, kind, family):
    model = case(kind, size=2, seed=1).model(FAMILIES[family])
    x = draw(model, 12)[0]
    rows = [dict(zip(x.dtype.names, row, strict=True)) if x.dtype.names else row for row in x.tolist()]
    live, chunked = sj.Filter(model, 2), sj.Filter(model, 2)
    live.update(x[:4])
    right = chunked.update(x)
    if model.emission.column_schema.is_linear:  # the others' blocks are more than the cells
        monkeypatch.delattr(RowReader, "read")
    for found, wanted in zip(zip(*map(live.update, rows[4:]), strict=True), right, strict=True):
        assert_allclose(found, wanted[4:], atol=1e-12)
    assert live.snapshot()["tail"] == chunked.snapshot()["tail"]


def test_symbols_lags_and_gaps_side_by_side():
    emission = sj.Independent(
        side=sj.Categorical([[0.2, 0.8], [0.6, 0.4]], symbols=[5, 3]),
        word=sj.Categorical([[0.3, 0.7], [0.9, 0.1]], symbols=["up", "down"]),
        y=sj.Regression(
            "y", ["side"], 1, intercept=[0, 1], coefficients=[[1, 0.5], [-1, 0]], variance=[9, 4]
        ),
    )
    model = sj.HMM(STICKY, emission)
    table = {
        "y": [0.1, 2, None, -1.5, 0.3, 4.0],
        "word": ["up", "down", "up", None, "down", "up"],
        "side": [3, 5, 5, 3.0, np.nan, 3],
    }
    live = sj.Filter(model)
    found = [live.update({name: cells[t] for name, cells in table.items()}).filtered for t in range(6)]
    assert_allclose(found, model.filter(table), atol=1e-12)
    for bad in ({"word": "left"}, {"y": "1.5"}, {"side": 4}):
        with pytest.raises(sj.DataError, match="row 6 of the stream"):
            live.update({"y": 0.0, "word": "up", "side": 3} | bad)


def test_a_family_that_prepares_its_own_rows_is_asked_to():
    class Doubled(sj.Gaussian):
        def prepare(self, data):
            return 2 * super().prepare(data)

    model = sj.HMM(STICKY, sj.Independent(x=Doubled([0, 2], [1, 1])))
    assert_array_equal(
        sj.Filter(model).update({"x": 0.7}).filtered, sj.Filter(model).update({"x": [0.7]})[0][0]
    )
