"""A source of parts gives what the same data give in memory."""

import weakref
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sojourn as sj


def divided(data, cuts):
    return [data.subset(np.arange(*pair)) for pair in pairwise([0, *sorted(cuts), len(data)])]


@pytest.fixture(scope="module")
def data(events):
    return sj.Sequences.from_table(events, by="id", time="t", columns="x")


@settings(max_examples=10)
@given(cuts=st.sets(st.integers(1, 11)))
def test_any_division_gives_the_same_results(data, start, assert_same_fit, cuts):
    parts = divided(data, cuts)
    assert_same_fit(sj.fit(parts, start, max_iter=4, tol=0), sj.fit(data, start, max_iter=4, tol=0))
    assert start.log_likelihood(parts) == pytest.approx(start.log_likelihood(data), rel=1e-12)
    np.testing.assert_allclose(start.log_likelihoods(parts), start.log_likelihoods(data), rtol=1e-12)
    ours, theirs = start.decode(parts), start.decode(data)
    assert ours.segments() == theirs.segments()
    assert ours.log_probability == pytest.approx(theirs.log_probability, rel=1e-12)


def test_the_search_sees_the_same_rows_and_finds_a_rare_state_in_a_late_part(assert_same_fit):
    x = np.random.default_rng(0).normal(np.tile(np.repeat([0, 3], 50), 600))
    x[51_300:51_330] += 40
    data = sj.Sequences(x, [1000] * 60)
    whole, parted = (
        sj.fit(own, sj.Gaussian(), 3, restarts=2, max_iter=8) for own in (data, divided(data, [1, 30]))
    )
    assert_same_fit(parted, whole)
    assert parted.model.emission.mean.max() > 39


def test_symbols_and_labels_come_from_every_part(assert_same_fit):
    rng = np.random.default_rng(0)
    symbols, labels = rng.choice(["a", "b"], 8000).astype(object), np.full(8000, None)
    symbols[:10], symbols[7990], labels[[20, 7000]] = None, "rare", ["early", "late"]
    data = sj.Sequences(symbols, [10, 3990, 4000], labels)
    parts = [sj.Sequences(symbols[:10]), *divided(data, [1, 2])[1:]]
    whole, parted = (sj.fit(own, sj.Categorical(), restarts=2, max_iter=3) for own in (data, parts))
    assert (parted.model.emission.symbols, parted.model.states) == (("a", "b", "rare"), ("early", "late"))
    assert_same_fit(parted, whole)


def test_lags_and_covariates_need_no_one_part_to_be_long(assert_same_fit):
    rng = np.random.default_rng(0)
    data = sj.Sequences({"y": rng.normal(size=301), "z": rng.normal(size=301)}, [1, 200, 100])
    options = {"transitions": sj.Logistic(["z"]), "restarts": 1, "max_iter": 3}
    fits = [sj.fit(own, sj.Regression("y", lags=2), 2, **options) for own in (divided(data, [1, 2]), data)]
    assert_same_fit(*fits)


def test_parts_are_not_kept(data, start):
    alive, most = weakref.WeakSet(), 0

    def source():
        nonlocal most
        for number in range(len(data)):
            alive.add(part := data.subset(np.array([number])))
            most = max(most, len(alive))
            yield part

    sj.fit(source, start, max_iter=2)
    assert 1 <= most <= 2


def test_select_takes_a_source(data):
    assert sj.select(divided(data, [4]), sj.Gaussian(), [1, 2], restarts=2).best.model.n_states == 2


def test_a_bad_row_is_named_by_its_part(start):
    parts = [sj.Sequences([0.0, 1.0]), sj.Sequences([0.0, 1.0, 2.0, np.inf], [2, 2])]
    for call in (
        start.log_likelihood,
        start.decode,
        lambda x: sj.fit(x, start),
        lambda x: sj.fit(x, sj.Gaussian(), 2),
    ):
        with pytest.raises(sj.DataError, match=r"^part 1, row 3 \(row 1 of sequence 1\): column 0 has inf"):
            call(parts)


def test_a_sequence_in_two_parts_is_refused(events, start):
    parts = [
        sj.Sequences.from_table(own, by="id", time="t", columns="x") for own in (events[:900], events[900:])
    ]
    for call in (start.log_likelihood, start.decode, lambda x: sj.fit(x, start)):
        with pytest.raises(sj.SojournError, match=r"the sequence 'u\d+' has rows in parts 0 and 1"):
            call(parts)


class Spent:
    def __init__(self, parts):
        self.parts = iter(parts)

    def __iter__(self):
        yield from self.parts


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (iter, "can be read only once"),
        (lambda parts: (part for part in parts), "a generator can be read only once"),
        (Spent, "gave other parts when it was read again"),
        (lambda parts: Spent([]), "gave no parts"),
        (lambda parts: [*parts, np.zeros(3)], "part 2 of the source is a ndarray"),
        (lambda parts: [*parts, sj.Sequences({"y": [1.0]})], r"part 2 has columns \('y',\), but part 0"),
    ],
)
def test_bad_sources(data, start, make, message):
    with pytest.raises(sj.SojournError, match=message):
        sj.fit(make(divided(data, [5])), start)


def test_gradients_add_over_parts(data, start):
    parts, model = divided(data, [5]), sj.fit(data, start).model
    whole, by_part = (sj.fit(x, start, method="direct", max_iter=3) for x in (data, parts))
    np.testing.assert_allclose(by_part.history, whole.history, rtol=1e-7)
    whole, by_part = (sj.standard_errors(model, x) for x in (data, parts))
    np.testing.assert_allclose(by_part["mean"], whole["mean"], rtol=1e-5)


def test_what_parts_cannot_do_is_refused(data, start):
    with pytest.raises(sj.DataError, match="must be in memory as one whole"):
        start.smooth([data])


def test_an_unknown_engine_is_refused(data, start):
    for call in (start.log_likelihood, start.smooth, lambda x, engine: sj.fit(x, start, engine=engine)):
        with pytest.raises(sj.SojournError, match=r"engine is 'gpu', but must be .* 'cuda'"):
            call(data, engine="gpu")
