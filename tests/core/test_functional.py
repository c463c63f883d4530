"""Inference on bare log-potentials."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import sojourn as sj
from sojourn import functional


def enumerated(start, moves, densities):
    """Every path and its log-weight. `moves` is (T, K, K)."""
    rows = np.arange(len(densities))
    paths = np.array(list(product(range(len(start)), repeat=len(rows))))
    along = moves[rows[1:], paths[:, :-1], paths[:, 1:]].sum(axis=1)
    return paths, start[paths[:, 0]] + along + densities[rows, paths].sum(axis=1)


@given(st.integers(0, 10**6), st.sampled_from([1, 30, 3000]), st.booleans(), st.integers(1, 5))
def test_potentials_of_any_range_agree_with_enumeration(seed, scale, varies, n_rows):
    rng = np.random.default_rng(seed)
    shapes = (3,), (n_rows, 3, 3) if varies else (3, 3), (n_rows, 3)
    start, moves, densities = (
        np.where(rng.random(shape) < 0.2, -np.inf, rng.normal(scale, scale, shape)) for shape in shapes
    )
    paths, weights = enumerated(start, np.broadcast_to(moves, (n_rows, 3, 3)), densities)
    total = np.logaddexp.reduce(weights)
    assert_allclose(functional.log_likelihoods(start, moves, densities), [total], rtol=1e-12, atol=1e-11)
    if total == -np.inf:
        with pytest.raises(sj.ImpossibleSequenceError):
            functional.forward_backward(start, moves, densities)
        return
    done, chances = functional.forward_backward(start, moves, densities), np.exp(weights - total)
    seen = np.eye(3)[paths]
    assert_allclose(done.log_likelihoods, [total], rtol=1e-12, atol=1e-11)
    assert_allclose(done.posteriors, np.einsum("p,ptk->tk", chances, seen), atol=1e-9)
    assert_allclose(
        done.transition_counts, np.einsum("p,pti,ptj->ij", chances, seen[:, :-1], seen[:, 1:]), atol=1e-9
    )
    states, scores = functional.viterbi(start, moves, densities)
    assert_array_equal(states, paths[weights.argmax()])
    assert_allclose(scores, [weights.max()], rtol=1e-12)


START, MOVES, DENSITIES = np.zeros(2), np.zeros((2, 2)), np.zeros((4, 2))


def spoilt(array, index, value):
    array = array.copy()
    array[index] = value
    return array


@pytest.mark.parametrize("function", [functional.forward_backward, functional.viterbi])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((spoilt(START, 1, np.nan), MOVES, DENSITIES), r"log_start\[1\] is nan"),
        ((START, spoilt(MOVES, (1, 0), np.inf), DENSITIES), r"log_transitions\[1, 0\] is inf"),
        (
            (START, spoilt(np.zeros((4, 2, 2)), (2, 0, 1), np.nan), DENSITIES),
            r"log_transitions\[2, 0, 1\] is nan",
        ),
        ((START, MOVES, spoilt(DENSITIES, 3, np.nan)), r"log_densities\[3, 0\] is nan"),
        ((MOVES, MOVES, DENSITIES), r"log_start has shape \(2, 2\)"),
        ((START, np.zeros((3, 3)), DENSITIES), r"log_transitions has shape \(3, 3\)"),
        ((START, np.zeros((3, 2, 2)), DENSITIES), r"shape \(3, 2, 2\), but there are 4 rows"),
        ((START, MOVES, DENSITIES.T), r"log_densities has shape \(2, 4\)"),
        ((START, MOVES, DENSITIES[:0]), r"log_densities has shape \(0, 2\)"),
        ((START, MOVES, [["a", "b"]]), "log_densities must be an array of real numbers"),
        ((START, MOVES, DENSITIES, [1, 2]), "the lengths add up to 3"),
        ((START, MOVES, DENSITIES, [4, 0]), r"lengths\[1\] is 0"),
    ],
)
def test_bad_input_is_named(function, arguments, message):
    with pytest.raises(sj.DataError, match=message):
        function(*arguments)


def test_the_move_into_a_first_row_is_not_read_and_no_input_is_changed():
    moves = np.random.default_rng(0).normal(size=(4, 2, 2))
    padded, densities = spoilt(moves, [0, 2], np.nan), DENSITIES.astype(np.float32)
    padded.flags.writeable = densities.flags.writeable = False
    for function in (functional.forward_backward, functional.viterbi):
        pairs = zip(*(function(START, own, densities, [2, 2]) for own in (moves, padded)), strict=True)
        for clean, other in pairs:
            assert_array_equal(clean, other)


def test_a_graph_of_any_transitions_reads_rows_of_a_table():
    rng = np.random.default_rng(0)
    transitions = sj.SecondOrder(rng.dirichlet(np.ones(3), (3, 3)), rng.dirichlet(np.ones(3), 3))
    model = sj.HMM(transitions, sj.Categorical(rng.dirichlet(np.ones(4), 3)))
    x, table = model.sample(50, seed=0)[0], np.log(model.emission.probabilities.T)
    graph, data = functional.Graph.of(transitions, model.start), sj.Sequences(x, [20, 30])
    done = graph.forward_backward(table, [20, 30], rows=x)
    assert_allclose(done.log_likelihoods, model.log_likelihoods(data))
    assert_allclose(done.transition_counts.sum(axis=0) + done.start_counts, model.smooth(data).sum(axis=0))
    for beam in (None, 100):
        states = graph.viterbi(table, [20, 30], rows=x, beam=beam, out=np.empty(50, np.int8))
        assert_array_equal(states, model.decode(data).states.astype(np.int8), strict=True)
    with pytest.raises(sj.DataError, match="row 1: rows has 4, but the table's rows are 0 to 3"):
        graph.viterbi(table, rows=[0, 4])


def test_a_graph_counts_a_stay_of_any_length_as_its_model_does():
    model = sj.HMM(sj.Durations("poisson", duration=[5, 3]), sj.Categorical([[1, 0], [0, 1]]), "stationary")
    x, table = np.repeat([0, 1], [150, 3]), np.array([[0, -np.inf], [-np.inf, 0]])
    graph = functional.Graph.of(model.transitions, "stationary")
    assert_allclose(graph.log_likelihoods(table, rows=x), [model.log_likelihood(x)], rtol=1e-12)
    assert_allclose(graph.forward_backward(table, rows=x).transition_counts, [[149, 1], [0, 2]], atol=1e-9)
    assert_array_equal(graph.viterbi(table, rows=x), x)


def test_transitions_are_fitted_under_precomputed_log_densities(tmp_path):
    truth = sj.HMM([[0.95, 0.05], [0.2, 0.8]], sj.Gaussian([0, 2], [1, 1]))
    x = truth.sample(1000, seed=0)[0]
    x[5] = np.nan
    scores = -0.5 * ((x[:, None] - [0, 2]) ** 2 + np.log(2 * np.pi))
    right = sj.fit(x, truth.emission, fixed=["emission"])
    fit = sj.fit(scores, sj.Precomputed(), states=2)
    assert (fit.log_likelihood, fit.n_parameters) == (pytest.approx(right.log_likelihood), 2)
    sj.save(fit.model.reorder([1, 0]), tmp_path / "model.json")
    assert_allclose(
        sj.load(tmp_path / "model.json").smooth(scores)[:, ::-1], right.model.smooth(x), atol=1e-3
    )
    assert fit.summary().startswith("Precomputed HMM with 2 states")
    with pytest.raises(sj.DataError, match="row 7: column 1 has nan, which is no log-density"):
        fit.model.smooth(spoilt(scores, (7, 1), np.nan))
    with pytest.raises(sj.SojournError, match="2 states, not for 3"):
        sj.fit(scores, sj.Precomputed(), states=3)
