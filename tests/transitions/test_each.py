"""What is particular to each kind of transitions."""

from itertools import groupby

import numpy as np
import pytest
from chains import case, draw, levels
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import sojourn as sj


@pytest.mark.parametrize(("mean", "shape"), [(1, 2), (3, 0.2), (40, 8), (700, 2), (6000, np.inf)])
def test_given_durations_are_followed_however_long(mean, shape):
    counts = np.arange(10_000)
    if shape == np.inf:
        durations, right = sj.Durations("poisson", duration=[mean, 2]), stats.poisson.pmf(counts, mean - 1)
    else:
        durations = sj.Durations(duration=[mean, 2], regularity=[shape, 1])
        right = stats.nbinom.pmf(counts, shape, shape / (shape + mean - 1))
    assert_allclose(durations.duration_probabilities(10_000)[0], right, atol=1e-12, rtol=1e-8)
    assert_allclose(durations.expected_durations(), [mean, 2])


def test_a_fit_counts_as_many_ages_as_the_stays_need():
    model = sj.HMM(sj.Durations(duration=[30, 8], regularity=[20, 2]), levels(2, gap=4))
    x, states = model.sample(1500, seed=0)
    fitted = sj.fit(x, sj.Gaussian(), 2, transitions=sj.Durations(), restarts=1).model.transitions
    stays = np.array([(state, len(list(rows))) for state, rows in groupby(states)][:-1])
    assert_allclose(fitted.duration, [stays[stays[:, 0] == k, 1].mean() for k in (0, 1)], rtol=0.03)
    assert fitted.regularity[0] > 8 > fitted.regularity[1]
    assert fitted.ages[0] > stays[:, 1].max()


def test_a_last_stay_is_censored():
    """State 0 has whole stays of 1 and 3 rows, and one cut off at 2, which by Kaplan and Meier lasts 3."""
    labels = np.array([0, 1, 0, 0, 0, 1, 0, 0])
    data = sj.Sequences(labels + np.arange(8) / 100, labels=labels)
    bare = {"start": "free", "priors": {"dwell": 0}}
    fitted = sj.fit(data, sj.Gaussian(), transitions=sj.Durations("free", longest=4), **bare).model
    assert_allclose(fitted.transitions.dwell[0], [1 / 3, 0, 2 / 3, 0], atol=1e-9)


@pytest.mark.parametrize("kind", ["dense", "sparse", "second-order", "negative-binomial", "free"])
def test_expected_durations_and_long_run_shares(kind):
    model = case(f"{kind} stationary").model(levels())
    states = model.sample(200_000, seed=0)[1]
    rows, entries = np.bincount(states), np.bincount(states[1:][np.diff(states) != 0])
    assert_allclose(model.expected_durations(), rows / entries, rtol=0.04)
    assert_allclose(model.stationary_distribution(), rows / len(states), atol=0.01)


def test_logistic_is_free_of_the_covariates_units_and_origin():
    model = case("logistic", size=2).model(levels(2, gap=4))
    x, z, _ = draw(model, 600)
    plain, moved = (
        sj.fit({"x": x["x"], "z": values}, sj.Gaussian(), 2, transitions=sj.Logistic("z"), restarts=1)
        for values in (z, 1.7e12 + 1e6 * z)
    )
    assert_allclose(moved.log_likelihood, plain.log_likelihood, atol=1e-4)
    assert_allclose(
        moved.model.transitions.matrix_at(1.7e12 + 1e6), plain.model.transitions.matrix_at(1), atol=1e-3
    )


def test_left_to_right_keeps_its_order_and_ends_in_the_last_state():
    rng = np.random.default_rng(0)
    x = [np.repeat([5.0, 0, 9], rng.integers(3, 9, 3)) for _ in range(20)]
    x = [own + rng.normal(0, 0.3, len(own)) for own in x]
    model = sj.fit(x, sj.Gaussian(), 3, transitions=sj.LeftToRight(end="last")).model
    assert_allclose(model.emission.mean[:, 0], [5, 0, 9], atol=0.1)
    assert_array_equal(model.end > 0, [False, False, True])
    assert model.log_likelihood(x[0][:2]) == -np.inf
    assert model.sample(seed=0)[1][-1] == 2


def test_a_fit_keeps_the_numbering_of_a_sparse_pattern():
    matrix = np.array([[0.8, 0.1, 0.1], [0.2, 0.8, 0], [0.2, 0, 0.8]])
    x = sj.HMM(matrix, sj.Gaussian([4, 0, 8], [1, 1, 1])).sample(600, seed=0)[0]
    model = sj.fit(x, sj.Gaussian(), transitions=sj.Sparse(matrix > 0)).model
    assert_array_equal(model.transitions.matrix.toarray() > 0, matrix > 0)
    assert_allclose(model.emission.mean[0], 4, atol=0.3)


def test_a_sticky_or_periodic_chain_has_an_exact_stationary_start():
    assert_allclose(sj.HMM([[1, 1e-18], [3e-18, 1]], levels(2), "stationary").start, [0.75, 0.25])
    assert_allclose(sj.HMM([[0, 1], [1, 0]], levels(2), "stationary").start, [0.5, 0.5])


def test_names_stay_text_in_a_notebook():
    html = sj.HMM(np.eye(2), levels(2), states=["<script>", "b"], columns=["<i>"])._repr_html_()
    assert "&lt;script&gt;" in html
    assert "<script>" not in html
    assert "<i>" not in html


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: sj.Durations("poisson", duration=[1e6, 2]), "state 0 are too long to follow"),
        (lambda: sj.Durations("poisson", duration=[0.5, 2]), "at least 1 row"),
        (lambda: sj.Durations("poisson", np.eye(2), duration=[2, 2]), "followed by another state"),
        (lambda: sj.Durations("weibull"), "no duration family"),
        (lambda: sj.LeftToRight(matrix=[[0.5, 0.5], [0.1, 0.9]]), "allows no such move"),
        (lambda: sj.Sparse(sources=[0, 0, 1], targets=[1, 1, 0]), "listed twice"),
        (lambda: sj.Sparse(sources=[0], targets=[1]), "no edge leaves state 1"),
        (lambda: sj.Logistic("z", np.ones((2, 2))), "against staying"),
        (lambda: sj.HMM(np.eye(2), levels(2), "stationary").start, "no single stationary"),
        (lambda: sj.HMM(sj.LeftToRight(), levels(2), "stationary"), "no meaning"),
        (lambda: case("logistic").model(levels()).expected_durations(), "covariates"),
    ],
)
def test_refusals(build, message):
    with pytest.raises(sj.ModelError, match=message):
        build()


def test_an_exact_state_given_by_name_is_quoted_whole():
    with pytest.raises(sj.ModelError, match="exact state is 'dead', but must be a whole number"):
        sj.Rates(exact="dead")
