"""Every kind of transitions against the sum over all paths of the probability that its definition gives."""

import numpy as np
import pytest
from chains import KINDS, ONE_OF_EACH_CLASS, case, draw, every_path, levels, marginals
from families import FAMILIES
from numpy.testing import assert_allclose, assert_array_equal

import sojourn as sj

every_kind = pytest.mark.parametrize("kind", KINDS)


def assert_exact(made, model, n_rows):
    x, z, _ = draw(model, n_rows)
    paths, joint = every_path(made, model, x, z)
    assert_allclose(model.log_likelihood(x), np.log(joint.sum()), atol=1e-9)
    assert_allclose(model.smooth(x), marginals(paths, joint), atol=1e-9)
    best = model.decode(x)
    assert_allclose(best.log_probability, np.log(joint.max()), atol=1e-9)
    assert_allclose(joint[(paths == best.states).all(axis=1)], joint.max(), rtol=1e-9)
    return x, z, paths, joint


@every_kind
@pytest.mark.parametrize("n_rows", [1, 2, 5])
def test_inference(kind, n_rows):
    made = case(kind, seed=n_rows)
    model = made.model(levels())
    x, z, paths, joint = assert_exact(made, model, n_rows)
    assert_allclose(model.filter(x)[-1], marginals(*every_path(made, model, x, z, ends=False))[-1], atol=1e-9)
    pruned = model.decode(x, beam=np.inf)
    assert_array_equal(pruned.states, paths[joint.argmax()])
    assert_allclose(pruned.log_probability, np.log(joint.max()), atol=1e-9)


@pytest.mark.parametrize("kind", ONE_OF_EACH_CLASS)
@pytest.mark.parametrize("family", FAMILIES)
def test_every_pairing_with_an_emission(kind, family):
    made = case(kind, size=2)
    assert_exact(made, made.model(FAMILIES[family]), 5)


@every_kind
def test_best_paths_are_all_paths_in_order(kind):
    made = case(kind)
    model = made.model(levels())
    x, z, _ = draw(model, 5)
    paths, joint = every_path(made, model, x, z)
    order = np.argsort(-joint)[: np.count_nonzero(joint)]
    for count in (1, 7, 1000):
        found = model.best_paths(x, count)
        assert_array_equal([path.states for path in found], paths[order[:count]])
        assert_allclose([path.log_probability for path in found], np.log(joint[order[:count]]), atol=1e-8)


def assert_drawn_from(draws, paths, joint):
    """Each path's count is within five standard deviations, and no impossible path is drawn."""
    digits = (paths.max() + 1) ** np.arange(paths.shape[1])[::-1]
    counts, expected = np.bincount(draws @ digits, minlength=len(paths)), joint / joint.sum() * len(draws)
    assert not counts[joint == 0].any()
    assert (np.abs(counts - expected) < 5 * np.sqrt(expected) + 2).all()


@every_kind
def test_sampled_paths_follow_the_posterior(kind):
    made = case(kind)
    model = made.model(levels())
    x, z, _ = draw(model, 4)
    assert_drawn_from(model.sample_paths(x, 50_000, seed=0), *every_path(made, model, x, z))


@every_kind
def test_several_sequences_are_independent(kind):
    made = case(kind, size=2)
    model = made.model(levels(2))
    drawn = [draw(model, n_rows, seed=n_rows) for n_rows in (3, 1, 2)]
    first, second, third = (every_path(made, model, x, z)[1] for x, z, _ in drawn)
    joint, paths = np.kron(np.kron(first, second), third), np.indices((2,) * 6).reshape(6, -1).T
    data, order = [x for x, _, _ in drawn], np.argsort(-joint)[: np.count_nonzero(joint)]
    assert_allclose(model.log_likelihood(data), np.log(joint.sum()), atol=1e-9)
    assert_array_equal([path.states for path in model.best_paths(data, 100)], paths[order])
    assert_array_equal(model.decode(data, beam=1e3).states, paths[order[0]])
    assert_drawn_from(model.sample_paths(data, 20_000, seed=0), paths, joint)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if "ending" not in kind])
def test_sampled_states_follow_the_definition(kind):
    made, z = case(kind, size=2), np.array([0.3, -1.0, 2.0, 0.5])
    model, rng = made.model(levels(2)), np.random.default_rng(0)
    covariates = {"z": z} if kind.startswith("logistic") else None
    draws = np.array([model.sample(4, rng, covariates)[1] for _ in range(400)])
    paths = np.indices((2,) * 4).reshape(4, -1).T
    assert_drawn_from(draws, paths, np.array([made.probability(tuple(path), z) for path in paths]))


@every_kind
def test_saving_reordering_and_showing(kind, tmp_path):
    model = case(kind).model(levels())
    x = draw(model, 30)[0]
    sj.save(model, tmp_path / "model.json")
    loaded, shuffled = sj.load(tmp_path / "model.json"), model.reorder([2, 0, 1])
    assert loaded.log_likelihood(x) == model.log_likelihood(x)
    assert (str(loaded), loaded.n_parameters) == (str(model), model.n_parameters)
    assert_allclose(shuffled.smooth(x), model.smooth(x)[:, [2, 0, 1]], atol=1e-12)
    assert_allclose(model.from_vector(model.to_vector()).log_likelihood(x), model.log_likelihood(x))
