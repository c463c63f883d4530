"""A default fit must not mislead on data that it has not seen."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sojourn as sj

TRUTH = sj.HMM([[0.97, 0.03], [0.06, 0.94]], sj.Gaussian([0, 0], [1, 16]), start=[0, 1])
X = TRUTH.sample(600, seed=1)[0]


@pytest.mark.parametrize(
    "transitions", [None, sj.SecondOrder(), sj.Durations("poisson"), np.full((2, 2), 0.5)]
)
def test_a_lone_sequence_gets_a_stationary_start(transitions):
    fit = sj.fit(X[:300], sj.Gaussian(), states=2, transitions=transitions, restarts=3)
    assert fit.model.is_stationary
    assert fit.model.start.min() > 0.05
    assert fit.log_likelihood == pytest.approx(fit.model.log_likelihood(X[:300]), abs=1e-8)


def test_a_free_start_is_there_for_the_asking_and_for_several_sequences():
    usual, free = (sj.fit(X, sj.Gaussian(), states=2, start=start) for start in (None, "free"))
    assert (usual.n_parameters, free.n_parameters) == (6, 7)
    assert free.model.start.min() < 1e-6 < free.log_likelihood - usual.log_likelihood
    assert sj.fit([X[:300], X[300:]], sj.Gaussian(), states=2).n_parameters == 7
    assert_allclose(sj.fit(X, sj.Gaussian(), states=2, fixed=["start"]).model.start, 0.5)


def test_a_chain_with_no_stationary_start_rules_nothing_out_even_after_a_refit(tmp_path):
    table = {"x": X, "z": np.random.default_rng(0).normal(size=len(X))}
    driven = sj.fit(table, sj.Gaussian(), states=2, transitions=sj.Logistic("z"), restarts=2)
    sj.save(driven.model, tmp_path / "model.json")
    refit = sj.fit(table, sj.load(tmp_path / "model.json"))
    one_way = sj.fit(X, sj.Gaussian(), states=2, transitions=[[0.9, 0.1], [0, 1]], restarts=2)
    for fit, count in ((driven, 8), (refit, 8), (one_way, 5)):
        assert_allclose(fit.model.start, 0.5)
        assert fit.n_parameters == count
    staged = sj.fit(X, sj.Gaussian(), states=2, transitions=sj.LeftToRight(), restarts=2)
    assert staged.model.start.tolist() == [1, 0]


def test_refits_from_the_last_model_keep_their_kind_of_start():
    model = sj.fit(X[:300], sj.Gaussian(), states=2).model
    for first in range(50, 301, 50):
        model = sj.fit(X[first : first + 300], model).model
    assert model.is_stationary
    assert model.start.min() > 0.1
    assert not sj.fit(X, TRUTH).model.is_stationary


KINDS = [
    None,
    sj.SecondOrder(),
    sj.Logistic("z"),
    sj.Durations("free", longest=4),
    sj.Sparse(np.ones((3, 3), bool)),
]


@pytest.mark.parametrize("transitions", KINDS)
@pytest.mark.parametrize("lengths", [[60], [30, 30]])
def test_labels_forbid_no_move_that_merely_did_not_occur(transitions, lengths):
    def table(states):
        rng = np.random.default_rng(0)
        columns = {"x": rng.normal(8.0 * states), "z": rng.normal(50, 5, len(states))}
        return columns if isinstance(transitions, sj.Logistic) else columns["x"]

    seen, unseen = np.tile(np.repeat([0, 1, 2], 10), 2), np.array([2, 2, 1, 0, 2, 2])
    data = sj.Sequences(table(seen), lengths, labels=seen)
    fit = sj.fit(data, sj.Gaussian(), transitions=transitions)
    assert fit.converged
    assert fit.model.decode(table(unseen)).states.tolist() == unseen.tolist()


def test_smoothing_is_one_imagined_move_and_keeps_the_users_zeros():
    labels = np.array([0, 0, 0, 1, 1, 0, 0, 0, 2, 2])
    data = sj.Sequences(np.random.default_rng(0).normal(5.0 * labels), [5, 5], labels)
    fit = sj.fit(data, sj.Gaussian())
    assert_allclose(fit.model.transitions.matrix[0], (np.array([4, 1, 1]) + 1 / 3) / 7)
    assert_allclose(fit.model.start, (np.array([2, 0, 0]) + 1 / 3) / 3)
    assert fit.n_iterations == 1
    assert sj.standard_errors(fit.model, data).at_maximum
    given = [[0.4, 0.3, 0.3], [0.5, 0.5, 0], [0.4, 0.3, 0.3]]
    assert (sj.fit(data, sj.Gaussian(), transitions=given).model.transitions.matrix > 0).tolist() == (
        (np.array(given) > 0).tolist()
    )
    counted = sj.fit(data, sj.Gaussian(), priors={"start": 0, "transitions": 0}).model
    assert_allclose(counted.transitions.matrix[1], [0, 1, 0], atol=1e-12)


@pytest.mark.parametrize("start", [None, "stationary"])
def test_one_row_sequences_neither_count_nor_print_transitions(start, tmp_path):
    rng = np.random.default_rng(0)
    rows = (rng.random((300, 4)) < np.where(rng.random((300, 1)) < 0.3, 0.9, 0.2)).astype(int)
    fit = sj.fit(sj.Sequences(rows, [1] * 300), sj.Bernoulli(), states=2, start=start)
    sj.save(fit.model, tmp_path / "model.json")
    loaded = sj.load(tmp_path / "model.json")
    assert fit.n_parameters == loaded.n_parameters == 9
    assert not {"move", "duration"} & set(f"{fit.summary()} {loaded}".split())
    assert loaded.log_likelihood(rows) == pytest.approx(fit.log_likelihood)


def test_the_balance_data_choose_three_classes(shared_data):
    table = np.genfromtxt(shared_data / "balance.csv", delimiter=",", names=True)
    data = sj.Sequences(np.column_stack([table[f"d{item}"] for item in "1234"]), [1] * len(table))
    two, three = (sj.fit(data, sj.Bernoulli(), states=count) for count in (2, 3))
    assert three.n_parameters == 14
    assert_allclose([two.bic, three.bic], [2226.0, 2218.0], atol=0.1)


def test_online_em_knows_how_many_rows_a_fitted_model_has_seen(tmp_path):
    x = TRUTH.sample(21_000, seed=2)[0]
    sj.save(sj.fit(x[:20_000], TRUTH).model, tmp_path / "model.json")
    model = sj.load(tmp_path / "model.json")
    assert model.n_rows_seen == 20_000
    steady, hasty = sj.OnlineEM(model), sj.OnlineEM(model, seen=0)
    steady.update(x[20_000:])
    hasty.update(x[20_000:])
    assert steady.n_updates == 0 < hasty.n_updates
    assert hasty.model.n_rows_seen == 900  # six blocks of 25 rows for each of 6 parameters
