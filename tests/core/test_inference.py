"""Likelihood, filtering, smoothing, decoding and the trellis on small data."""

import numpy as np
import pytest
from checks import answers, assert_exact, densities
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from reference import by_enumeration, salted_rows

import sojourn as sj

UMBRELLA = sj.HMM([[0.7, 0.3], [0.3, 0.7]], sj.Bernoulli([0.9, 0.2]), states=["rain", "dry"])
UNIT = sj.Gaussian(mean=[0, 5], variance=[1, 1])


def random_case(seed, size, n_sequences, kind, ends):
    rng = np.random.default_rng(seed)
    matrix = salted_rows(rng, (size, size))
    if kind == "extreme":  # factors far below what scaled arithmetic holds
        matrix = np.where((matrix == 0) & (rng.random(matrix.shape) < 0.5), 1e-200, matrix)
        emission = sj.Gaussian(mean=rng.normal(0, 20, size), variance=np.ones(size))
    elif kind == "gaussian":
        emission = sj.Gaussian(mean=rng.normal(size=(size, 2)), variance=rng.uniform(0.2, 2, (size, 2)))
    else:
        emission = sj.Categorical(salted_rows(rng, (size, 3), zeros=0.2))
    end = salted_rows(rng, size) / 2 if ends else None
    model = sj.HMM(matrix, emission, start=salted_rows(rng, size), end=end)
    sequences = []
    for n_rows in rng.integers(1, 6, n_sequences):
        x = (
            rng.normal(0, 20, n_rows)
            if kind == "extreme"
            else model.sample(n_rows, seed=rng)[0].astype(float)
        )
        sequences.append(np.where(rng.random(x.shape) < 0.15, np.nan, x))
    return model, sequences


CASES = given(
    st.integers(0, 10**6),
    st.integers(1, 5),
    st.sampled_from([1, 2, 3, 11]),
    st.sampled_from(["categorical", "gaussian", "extreme"]),
    st.booleans(),
)


@settings(max_examples=200)
@CASES
def test_all_jobs_equal_enumeration(seed, size, n_sequences, kind, ends):
    assert_exact(*random_case(seed, size, n_sequences, kind, ends), by_enumeration)


@CASES
def test_trellis_equals_enumeration(seed, size, n_sequences, kind, ends):
    model, sequences = random_case(seed, size, n_sequences, kind, ends)
    right = answers(model, sequences, by_enumeration)
    if any(answer.log_likelihood == -np.inf for answer in right):
        with pytest.raises(sj.ImpossibleSequenceError):
            model.trellis(sequences)
        return
    tables = model.trellis(sequences)
    assert_allclose(tables.scaled_alpha, np.concatenate([a.filtered for a in right]), atol=1e-10)
    assert_allclose(tables.gamma, np.concatenate([a.smoothed for a in right]), atol=1e-10)
    assert_allclose(tables.xi, np.concatenate([a.moves for a in right]), atol=1e-10)
    each_row = np.repeat([a.log_likelihood for a in right], list(map(len, sequences)))
    assert_allclose(np.logaddexp.reduce(tables.log_alpha + tables.log_beta, axis=1), each_row, atol=1e-9)

    last = len(sequences[0]) - 1
    with np.errstate(divide="ignore"):
        final = tables.delta[last] + (0 if model.end is None else np.log(model.end))
    assert_allclose(final.max(), right[0].path_log_probability, atol=1e-9)
    assert_array_equal(tables.back_pointers[np.arange(1, last + 1), right[0].path[1:]], right[0].path[:-1])


def test_scaled_tables_and_their_constants():
    tables = UMBRELLA.trellis([1, 1, 0, 1, 1])
    assert tables.scales[0] == pytest.approx(0.55)
    assert tables.log_scales.sum() == pytest.approx(tables.log_likelihood)
    assert_allclose(tables.scaled_alpha * tables.scaled_beta, tables.gamma)
    assert_allclose(tables.scaled_alpha * tables.scales.cumprod()[:, None], np.exp(tables.log_alpha))


def test_contest_sample():
    model = sj.HMM([[0.7, 0.3], [0.4, 0.6]], sj.Categorical([[0.5, 0.5], [0.4, 0.6]]), start=[0.6, 0.4])
    path = model.decode([0, 1, 0, 1])
    assert path.states.tolist() == [0, 0, 0, 0]
    assert path.log_probability == pytest.approx(np.log(0.6 * 0.7**3 * 0.5**4))
    assert model.log_likelihood([0, 1, 0, 1]) == pytest.approx(-2.78955520, abs=1e-8)


def test_umbrella():
    assert_allclose(
        UMBRELLA.smooth([1, 1, 0, 1, 1])[:, 0], [0.8673, 0.8204, 0.3075, 0.8204, 0.8673], atol=5e-5
    )
    days = [True, False, True, False, True]
    assert UMBRELLA.decode(days).names.tolist() == ["rain", "dry", "dry", "dry", "rain"]
    assert UMBRELLA.smooth(days)[2, 0] == pytest.approx(0.6072, abs=5e-5)
    by_row = UMBRELLA.decode(days, method="posterior")
    assert by_row.states.tolist() == [0, 1, 0, 1, 0]
    assert by_row.log_probability == pytest.approx(np.log(0.5 * 0.3**4 * 0.9**3 * 0.8**2))


def test_segments_stop_at_the_end_of_a_sequence():
    segments = UMBRELLA.decode([np.array([1, 1, 1]), np.array([1, 1, 0, 0, 0])]).segments()
    found = [(s.name, s.start, s.stop, s.sequence) for s in segments]
    assert found == [("rain", 0, 3, 0), ("rain", 3, 5, 1), ("dry", 5, 8, 1)]


@pytest.mark.parametrize("n_rows", [7, 30_000])
def test_ties_go_to_the_lowest_state(n_rows):
    model = sj.HMM(np.full((3, 3), 1 / 3), sj.Categorical([[0.1, 0.9], [0.3, 0.7], [0.3, 0.7]]))
    x = np.arange(n_rows) % 2
    for method in ("viterbi", "posterior"):
        assert_array_equal(model.decode(x, method).states, 1 - x)


def test_outliers_do_not_spoil_their_neighbours():
    model, x = sj.HMM([[0.9, 0.1], [0.1, 0.9]], UNIT), [0, 0.1, 1000, 0.2, 0, 0.1, 1e9, 0.2, 0]
    assert model.log_likelihood(x) == pytest.approx(-4.9999999500049504e17, rel=1e-12)
    assert model.smooth(x)[7, 1] == pytest.approx(1.0130326541451352e-05, rel=1e-9)
    assert model.smooth(x)[6, 0] == model.filter(x)[6, 0] == 0
    assert model.decode(x).states.tolist() == [0, 0, 1, 0, 0, 0, 1, 0, 0]


@pytest.mark.parametrize("back", [0, 1e-320, 1e-150])
def test_a_state_that_underflows_comes_back(back):
    model = sj.HMM([[0.9, 0.1], [back, 1]], UNIT, start=[1, 0])
    x = np.array([0] * 5 + [5] * 70 + [0] * 200)
    assert_exact(model, [x])
    if back == 0:
        assert model.log_likelihood(x) == pytest.approx(-1156.5768775074553, rel=1e-12)


def test_a_tiny_start_or_end_probability_is_exact():
    far = sj.Gaussian(mean=[0, 40], variance=[1, 1])
    assert_exact(sj.HMM(np.eye(2), far, start=[1, 1e-300]), [np.array([40.0, 40.0])])
    assert_exact(sj.HMM(np.eye(2) / 2, far, end=[0.5, 0.5]), [np.array([40.0, 0.0, 0.0])])
    assert_exact(sj.HMM([[0.5, 0.5], [0.25, 0.25]], far, end=[1e-250, 0.5]), [np.zeros(3)])


def test_labels_mask_the_other_states():
    model = sj.HMM([[0.9, 0.1], [0.2, 0.8]], UNIT, states=["low", "high"])
    x, labels = np.array([0.0, 2.0, 3.0, 5.0]), [None, "high", None, "low"]
    density = densities(model, x)
    density[1, 0] = density[3, 1] = -np.inf
    right = by_enumeration(model.start, model.transitions.matrix, density)
    for known in (labels, [-1, 1, -1, 0], np.array([np.nan, 1, np.nan, 0])):
        assert_allclose(model.smooth(sj.Sequences(x, labels=known)), right.smoothed, atol=1e-12)


def test_samples_follow_the_model():
    model = sj.HMM([[0.9, 0.1, 0], [0, 0.5, 0.5], [0.3, 0, 0.7]], sj.Poisson([1, 5, 20]), start=[0, 0, 1])
    x, states = model.sample(300_000, seed=1)
    moves = np.bincount(3 * states[:-1] + states[1:]).reshape(3, 3)
    assert states[0] == 2
    assert_array_equal(moves == 0, model.transitions.matrix == 0)
    assert_allclose(moves / moves.sum(axis=1, keepdims=True), model.transitions.matrix, atol=0.01)
    assert_allclose(np.bincount(states, x) / np.bincount(states), [1, 5, 20], rtol=0.02)
    x = model.sample(500, seed=0)[0]
    for draw in (
        lambda **seed: model.sample(500, **seed)[0],
        lambda **seed: model.sample_paths(x, 50, **seed),
    ):
        assert_array_equal(draw(seed=1), draw(seed=1))
        assert not np.array_equal(draw(), draw())
