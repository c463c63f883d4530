import numpy as np
import pytest
from numpy.testing import assert_allclose

import sojourn as sj
from sojourn.data.column import Column

TRUTH = sj.HMM(0.85 * np.eye(3) + 0.05, sj.Gaussian(mean=[6, 0, 3], variance=[1, 1, 1]), states="abc")


def test_fully_labelled_data_are_counted_in_one_pass():
    x, states = TRUTH.sample(50_000, seed=0)
    fit = sj.fit(
        sj.Sequences(x + 1e9, lengths=[100] * 500, labels=np.array(list("abc"))[states]), sj.Gaussian()
    )
    rows = states.reshape(500, 100)
    moves = np.bincount((3 * rows[:, :-1] + rows[:, 1:]).ravel()).reshape(3, 3) + 1 / 3
    assert (fit.model.states, fit.n_iterations, fit.converged) == (("a", "b", "c"), 1, True)
    assert_allclose(fit.model.transitions.matrix, moves / moves.sum(axis=1, keepdims=True), rtol=1e-12)
    assert_allclose(fit.model.start, (np.bincount(rows[:, 0]) + 1 / 3) / 501, rtol=1e-12)
    assert_allclose(fit.model.emission.variance.ravel(), [x[states == k].var() for k in range(3)], rtol=1e-6)


@pytest.mark.parametrize("n_rows", [600, 60_000])
def test_one_label_for_each_state_names_them(n_rows):
    x, states = TRUTH.sample(n_rows, seed=0)
    labels = np.full(n_rows, None)
    for k, name in enumerate("abc"):
        labels[np.flatnonzero((states == k) & (np.abs(x - TRUTH.emission.mean[k]) < 0.5))[-1]] = name
    fit = sj.fit(sj.Sequences(x, labels=labels), sj.Gaussian())
    assert_allclose(fit.model.emission.mean.ravel(), [6, 0, 3], atol=0.3)


def test_some_sequences_labelled_and_a_state_with_no_label():
    (first, states), (second, _) = TRUTH.sample(300, seed=1), TRUTH.sample(900, seed=2)
    data = sj.Sequences([first, second], labels=[np.array(["a", "b", None])[states], None])
    fit = sj.fit(data, sj.Gaussian(), states=3)
    assert fit.model.states == ("a", "b", "other 1")
    assert_allclose(fit.model.emission.mean.ravel(), [6, 0, 3], atol=0.3)
    assert fit.log_likelihood == pytest.approx(fit.model.log_likelihood(data))


def test_more_labels_than_states():
    with pytest.raises(sj.ModelError, match="2 states, but 3 different labels"):
        sj.fit(sj.Sequences([1, 2, 3], labels=list("abc")), sj.Gaussian(), states=2)


SIGNS = {"x": [-5.0, -4.0, 0.0, 0.5, 4.0, 5.0, 4.5], "y": [-1, -1, 0, 0, 1, 1, None]}


@pytest.mark.parametrize(
    "data",
    [
        sj.Sequences.from_table(SIGNS, labels="y"),
        [sj.Sequences.from_table(SIGNS, labels="y")],
        sj.Sequences(SIGNS["x"], labels=Column(np.array(SIGNS["y"]), "y")),
    ],
)
def test_in_a_table_minus_one_is_a_label(data):
    model = sj.fit(data, sj.Gaussian()).model
    assert model.states == (-1, 0, 1)
    assert_allclose(model.emission.mean.ravel(), [-4.5, 0.25, 4.5], atol=1e-6)
    for two_states in ((sj.Gaussian(), 2), (sj.HMM(np.full((2, 2), 0.5), sj.Gaussian([0, 1], [1, 1])),)):
        with pytest.raises(sj.SojournError, match=r"-1 is a label like any other, so leave a cell empty"):
            sj.fit(data, *two_states)


def test_a_bare_minus_one_is_unknown_unless_it_names_a_state():
    data = sj.Sequences(SIGNS["x"], labels=SIGNS["y"])
    for x in (data, [data]):
        assert sj.fit(x, sj.Gaussian(), max_iter=1, restarts=1).model.states == (0, 1)
    assert TRUTH.prepare(data).labels.tolist() == [-1, -1, 0, 0, 1, 1, -1]
    assert TRUTH.replace(states=(1, 0, -1)).prepare(data).labels.tolist() == [2, 2, 1, 1, 0, 0, -1]
