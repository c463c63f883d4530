"""Sparse models with many states, beams, and other paths over several blocks of rows."""

import numpy as np
import pytest
from chains import case, draw, levels
from families import FAMILIES
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import sojourn as sj
from sojourn.inference import sequential


def band(size):
    return sparse.csr_array(
        sum(share * sparse.csr_array(np.roll(np.eye(size), k, 1)) for k, share in enumerate((0.5, 0.3, 0.2)))
    )


def along(model, x, states):
    return model.log_likelihood(sj.Sequences(x, labels=states))


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(sequential, "_BLOCK_CELLS", 1)


@pytest.mark.filterwarnings("ignore:no data fell")
def test_sparse_equals_dense():
    emission = sj.Gaussian(np.random.default_rng(0).normal(0, 3, 200), np.ones(200))
    model, dense = sj.HMM(band(200), emission), sj.HMM(band(200).toarray(), emission)
    x = model.sample(300, seed=0)[0]
    assert_allclose(model.smooth(x), dense.smooth(x), atol=1e-10)
    assert_array_equal(model.decode(x).states, dense.decode(x).states)
    one, other = (sj.fit(x, m, fixed="emission", max_iter=2, tol=0).model for m in (model, dense))
    assert_allclose(one.transitions.matrix.toarray(), other.transitions.matrix, atol=1e-8)


@pytest.mark.parametrize("family", ["full", "categorical", "mixture", "chained", "zero gamma"])
def test_a_wide_beam_is_exact_though_it_scores_only_the_states_in_reach(small_blocks, family):
    emission = FAMILIES[family].reorder(np.random.default_rng(0).integers(2, size=150))
    odds = band(150) * np.random.default_rng(1).uniform(0.5, 1, (150, 150))
    model = sj.HMM(sparse.csr_array(odds / odds.sum(axis=1)[:, None]), emission, start=np.eye(150)[0])
    x = [draw(model, 40, seed)[0] for seed in range(2)]
    pruned, exact = model.decode(x, beam=200), model.decode(x)
    assert_allclose([pruned.log_probability, along(model, x, pruned.states)], exact.log_probability)


def test_a_beam_leaves_a_users_family_whole(small_blocks):
    class Ruler(sj.Emission):
        def log_density(self, block):
            return -np.abs(block - np.arange(150))

    model = sj.HMM(band(150), Ruler(), start=np.eye(150)[70])
    assert_array_equal(model.decode(np.arange(70, 110), beam=5).states, np.arange(70, 110))


def test_a_narrow_beam_reports_the_path_that_it_found_or_says_that_it_lost_all():
    model = sj.HMM(band(50), sj.Gaussian(np.random.default_rng(0).normal(size=50), np.ones(50)))
    x = model.sample(200, seed=0)[0]
    greedy = model.decode(x, beam=0)
    assert_allclose(greedy.log_probability, along(model, x, greedy.states))
    assert greedy.log_probability < model.decode(x).log_probability
    trap = sj.HMM(np.eye(2), sj.Categorical([[1, 0], [0.1, 0.9]]))
    with pytest.raises(sj.ImpossibleSequenceError, match=r"row 2: .*widen the beam"):
        trap.decode([0, 0, 1], beam=1)
    with pytest.raises(sj.SojournError, match="beam is -1"):
        trap.decode([0], beam=-1)


@pytest.mark.parametrize("kind", ["dense", "logistic ending", "free stationary"])
def test_paths_over_several_blocks(small_blocks, kind):
    model = case(kind).model(levels())
    x = [draw(model, n_rows, seed=n_rows)[0] for n_rows in (16, 37)]
    found = model.best_paths(x, 12)
    assert_array_equal(found[0].states, model.decode(x).states)
    assert_array_equal(found[0].states, model.decode(x, beam=np.inf).states)
    assert_allclose([p.log_probability for p in found], [along(model, x, p.states) for p in found])
    assert_allclose(np.eye(3)[model.sample_paths(x, 4000, seed=0)].mean(axis=0), model.smooth(x), atol=0.04)


def test_tied_paths_are_all_found_and_the_first_is_viterbis():
    model = sj.HMM(np.full((3, 3), 1 / 3), sj.Poisson([1, 1, 1]), states=["a", 2, "c"])
    found = model.best_paths([1, 2, 0, 1], 100)
    assert len({tuple(path.states) for path in found}) == len(found) == 81
    assert_array_equal(found[0].states, 0)
    assert {name for path in found for name in path.names} == {"a", 2, "c"}


def test_paths_keep_to_labels_and_seeds_and_refuse_bad_input():
    model, x = sj.HMM([[0.9, 0.1], [0, 1]], sj.Categorical([[1, 0], [0.5, 0.5]])), [0, 0, 0, 0]
    labelled = sj.Sequences(x, labels=[None, 0, None, 1])
    assert [path.states.tolist() for path in model.best_paths(labelled, 9)] == [[0, 0, 0, 1], [0, 0, 1, 1]]
    assert_array_equal(model.sample_paths(x, 50, seed=0), model.sample_paths(x, 50, seed=0))
    assert (model.sample_paths(x, 50, seed=0) != model.sample_paths(x, 50, seed=1)).any()
    for method in (model.best_paths, model.sample_paths):
        with pytest.raises(sj.ImpossibleSequenceError, match="row 1"):
            method(sj.Sequences([0, 1], labels=[0, 0]), 2)
        with pytest.raises(sj.SojournError, match="number of paths is 0"):
            method(x, 0)
        with pytest.raises(sj.SojournError, match="too many"):
            method(x, 10**10)
