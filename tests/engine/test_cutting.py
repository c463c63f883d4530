"""Long and ragged data, which the engine cuts into chunks, against the serial reference."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from checks import answers, assert_exact, sticky
from numpy.testing import assert_array_equal

import sojourn as sj
from sojourn.engine.cpu import block, chunking, sweep


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    """Cut a few thousand rows as often as millions would be."""
    for name, value in {
        "_LONGEST": 100,
        "_SHORTEST_CUT": 50,
        "_WORTH_CUTTING": 0,
        "_LEAST_WARM_UP": 40,
    }.items():
        monkeypatch.setattr(chunking, name, value)


def gaussian(size, gap=1.0):
    return sj.Gaussian(mean=gap * np.arange(size), variance=np.ones(size))


def left_to_right(size, stay):
    matrix = stay * np.eye(size) + (1 - stay) * np.eye(size, k=1)
    matrix[-1, -1] = 1
    return matrix


RNG = np.random.default_rng(0)
MODELS = {
    "forgets quickly": sj.HMM(sticky(RNG, 3, 0.5), gaussian(3, 3)),
    "forgets slowly": sj.HMM(sticky(RNG, 5), sj.Categorical(RNG.dirichlet(np.ones(4), 5))),
    "13 states": sj.HMM(sticky(RNG, 13), gaussian(13)),
    "nearly the identity": sj.HMM(sticky(RNG, 3, 1 - 1e-9), gaussian(3, 0.02)),
    "identity": sj.HMM(np.eye(2), gaussian(2)),
    "block-diagonal": sj.HMM(np.kron(np.eye(2), sticky(RNG, 2)), gaussian(4, 0.1)),
    "periodic": sj.HMM(np.roll(np.eye(3), 1, axis=1), gaussian(3, 0.05)),
    "periodic, known phase": sj.HMM(np.roll(np.eye(3), 1, axis=1), gaussian(3), start=[1, 0, 0]),
    "left to right": sj.HMM(left_to_right(6, 0.997), gaussian(6, 4), start=np.eye(6)[0]),
    "ring": sj.HMM(0.98 * np.eye(12) + 0.02 * np.roll(np.eye(12), 1, axis=1), gaussian(12, 6)),
    "with ends": sj.HMM(sticky(RNG, 3), gaussian(3), end=[0.01, 0, 0.2]),
}


@pytest.mark.parametrize("name", MODELS)
def test_one_long_sequence(name):
    x = MODELS[name].sample(2500, seed=1)[0].astype(float)
    x[1200:1650] = np.nan
    assert_exact(MODELS[name], [x])


@pytest.mark.parametrize("name", MODELS)
def test_ragged_sequences(name):
    rng = np.random.default_rng(2)
    lengths = rng.permutation([1, 1, 2, 700, 201, 200, 450, *rng.integers(1, 60, 25)])
    assert_exact(MODELS[name], [MODELS[name].sample(n, seed=rng)[0] for n in lengths])


@pytest.mark.parametrize("long_sequences", [0, 1, 4])
def test_states_that_underflow_for_good_need_no_logs(monkeypatch, long_sequences):
    model = sj.HMM(left_to_right(4, 0.97), gaussian(4, 5), start=np.eye(4)[0])
    lengths = [900] * long_sequences or [90] * 9
    data = [model.sample(n, seed=seed)[0] for seed, n in enumerate(lengths)]
    expected = model.trellis(data)
    monkeypatch.setattr(block, "Log", type("Unused", (), {}))  # cannot be made from lanes
    assert model.log_likelihood(data) == pytest.approx(expected.log_scales.sum(), rel=1e-13)
    np.testing.assert_allclose(model.smooth(data), expected.gamma, atol=1e-11)


@pytest.mark.parametrize("copies", [1, 4])
@pytest.mark.parametrize("length", [40, 700])
def test_a_dropped_state_that_comes_back_is_noticed(length, copies):
    model = sj.HMM(left_to_right(3, 0.9), gaussian(3, 5), start=np.eye(3)[0])
    assert_exact(model, [np.repeat([0.0, 5, 0], [5, length, 2 * length])] * copies)


def test_wrong_guesses_are_mended_without_running_in_order(monkeypatch):
    monkeypatch.setattr(sweep.Sweep, "_forward_in_order", None)
    model = sj.HMM(sticky(np.random.default_rng(0), 3), gaussian(3, 3))
    x = model.sample(4000, seed=0)[0]
    x[1000:1300] = np.nan
    assert_exact(model, [x])


def test_many_states_run_one_chunk_at_a_time(monkeypatch):
    monkeypatch.setattr(chunking, "_MOST_STATES_IN_LANES", 4)
    monkeypatch.setattr(chunking, "_SERIAL_BLOCK_CELLS", 500)
    assert_exact(MODELS["13 states"], [MODELS["13 states"].sample(n, seed=n)[0] for n in (400, 3, 150)])


@pytest.mark.parametrize("row", [0, 99, 100, 1234, 2999])
@pytest.mark.parametrize("matrix", [[[0.5, 0.5], [0.5, 0.5]], [[0.999, 0.001], [0, 1]]])
def test_the_first_impossible_row_is_named(row, matrix):
    model = sj.HMM(matrix, sj.Categorical([[0.5, 0.5, 0], [0.9, 0.1, 0]]))
    x = model.sample(3000, seed=0)[0]
    x[[row, min(row + 500, 2999)]] = 2
    assert model.log_likelihood(x) == -np.inf
    assert np.isfinite(model.log_likelihoods([x, np.zeros(300), np.ones(2)])).tolist() == [False, True, True]
    for job in (model.filter, model.smooth, model.decode, lambda x: sj.fit(x, model)):
        with pytest.raises(sj.ImpossibleSequenceError) as caught:
            job(x)
        assert caught.value.row == row


def everything(engine=None):
    model = MODELS["forgets slowly"]
    x = model.sample(6000, seed=0)[0]
    fitted = sj.fit(x, model, max_iter=2, tol=0, engine=engine)
    tables = model.smooth(x, engine=engine).ravel(), model.decode(x, engine=engine).states
    return np.concatenate([[model.log_likelihood(x, engine=engine)], *tables, fitted.model.to_vector()])


def test_results_are_identical_on_any_number_of_threads_and_callers():
    alone = everything(sj.Threads(1))
    with ThreadPoolExecutor(4) as callers:
        for result in callers.map(everything, [sj.Threads(2), sj.Threads(3), sj.Threads(7), None]):
            assert_array_equal(result, alone)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork here")
def test_threads_work_after_a_fork():
    before = everything()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(everything).get(timeout=120), before)


@pytest.mark.parametrize("name", ["forgets quickly", "forgets slowly", "13 states"])
@pytest.mark.parametrize("lengths", [[700], [3], [1, 1, 2, 700, 45, 200, *range(1, 30)]], ids=len)
def test_dense_moves_are_counted_for_each_sequence(name, lengths):
    model = MODELS[name]
    x = [model.sample(length, seed=seed)[0] for seed, length in enumerate(lengths)]
    found = sj.Threads(2).marginals(model.problem(model.prepare(sj.Sequences(x))), "by_sequence")
    right = [answer.moves.sum(axis=0).ravel() for answer in answers(model, x)]
    np.testing.assert_allclose(found.transition_counts, right, rtol=1e-9, atol=1e-11)
