"""Defaults, arguments and errors: most of the differences that docs/hmmlearn.md lists."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

import sojourn as sj
from sojourn.sklearn import (
    GMMHMM,
    CategoricalHMM,
    ConvergenceMonitor,
    GaussianHMM,
    MultinomialHMM,
    PoissonHMM,
)

TESTS = Path(__file__).parents[1]
TYPES = ("spherical", "diag", "full", "tied")


def built(**options):
    model = GaussianHMM(2, init_params="", **options)
    model.startprob_, model.transmat_ = [0.5, 0.5], np.array([[0.9, 0.1], [0.2, 0.8]])
    model.means_, model.covars_ = np.array([[0.0, 0.0], [2.0, 1.0]]), [[1, 1], [2, 0.5]]
    return model


@pytest.fixture(scope="module")
def X():
    return built().sample(300, random_state=0)[0]


def test_the_default_fit_is_the_native_one_in_any_units(X):
    with_free_start = sj.HMM(sj.Dense(), sj.Gaussian(structure="diag"), states=range(2))
    model, native = GaussianHMM(2).fit(X * 1e-4), sj.fit(X, with_free_start)
    assert_allclose(model.covars_, native.model.emission.covariance * 1e-8, rtol=1e-3)
    assert model.monitor_.converged
    assert model.monitor_.history[-1] == pytest.approx(model.score(X * 1e-4))


def test_the_default_fit_finds_the_best_earthquake_model(shared_data):
    counts = np.loadtxt(shared_data / "earthquakes.csv", delimiter=",", skiprows=1)[:, -1:]
    assert PoissonHMM(3).fit(counts).score(counts) == pytest.approx(-328.5275, abs=1e-3)


@pytest.mark.parametrize("init_params", ["", "stmc"])
def test_set_params_takes_effect_and_the_cap_is_not_convergence(X, init_params):
    model = built()
    assert model.monitor_.n_iter == 1000
    model.set_params(n_iter=2, init_params=init_params).fit(X)
    assert (model.monitor_.iter, model.n_iter_, model.monitor_.converged) == (2, 2, False)
    assert model.set_params(tol=100.0).fit(X).monitor_.converged


def test_a_monitor_may_be_changed_or_replaced(X, capsys):
    class Third(ConvergenceMonitor):
        converged = property(lambda self: self.iter == 3)

    model = built()
    model.monitor_ = Third(0.01, 50, verbose=True)
    assert_allclose(model.fit(X).means_, built(n_iter=3).fit(X).means_)
    assert capsys.readouterr().err.count("\n") >= 3
    model = built()
    model.monitor_.tol = 100.0
    assert model.fit(X).monitor_.iter == 2


def test_changes_in_place_are_seen_and_leave_the_native_model_alone(X):
    model = built()
    before, native = model.score(X), model.model_
    assert model.model_ is native
    model.means_[0] += 1
    assert model.score(X) < before == native.log_likelihood(X)
    model.set_params(n_iter=1).fit(X).transmat_[0] = 0.5
    assert_array_equal(model.model_.transitions.matrix[0], 0.5)


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_the_data_are_not_copied(X, dtype):
    X = X.astype(dtype)
    assert built()._data(X, [100, 200], None).numbers() is X


@pytest.mark.parametrize("kind", TYPES)
def test_covars_read_as_matrices_and_can_be_assigned_back(X, kind):
    model = GaussianHMM(3, kind, n_iter=1).fit(X)
    before = model.score(X)
    assert_array_equal(model.covars_, model.model_.emission.covariance, strict=True)
    model.covars_ = model.covars_
    assert model.score(X) == before


@pytest.mark.parametrize(("kind", "spreads"), [("spherical", 6), ("diag", 12), ("full", 18), ("tied", 6)])
def test_mixtures_count_their_parameters_and_save(X, kind, spreads, tmp_path):
    model = GMMHMM(2, 3, covariance_type=kind, n_iter=1).fit(X)
    assert model.aic(X) / 2 + model.score(X) == pytest.approx(1 + 2 + 4 + 12 + spreads)
    assert model.monitor_.history[-1] == pytest.approx(model.score(X))
    sj.save(model.model_, tmp_path / "model.json")
    assert sj.load(tmp_path / "model.json").log_likelihood(X) == model.score(X)


def test_missing_values(X):
    gapped = np.vstack([X, np.full((50, 2), np.nan)])
    assert built().bic(gapped) == pytest.approx(built().bic(X))
    assert built().score(np.ma.masked_equal(np.nan_to_num(gapped), 0)) == built().score(gapped)
    symbols = np.array([[0], [2], [np.nan], [1]])
    assert_allclose(CategoricalHMM().fit(symbols).emissionprob_, [[1 / 3] * 3])


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("estimator", [GaussianHMM, partial(GMMHMM, n_mix=2)], ids=["gaussian", "mixture"])
@pytest.mark.parametrize("options", [{"n_iter": 0}, {"n_iter": 1, "params": "st"}], ids=["no step", "held"])
def test_min_covar_is_added_to_guessed_variances(X, kind, estimator, options):
    plain, raised = (estimator(2, covariance_type=kind, min_covar=v, **options).fit(X) for v in (None, 1.5))
    is_matrix = estimator is GaussianHMM or kind in ("full", "tied")
    assert_allclose(raised.covars_, plain.covars_ + 1.5 * (np.eye(2) if is_matrix else 1))


@pytest.mark.parametrize("scale", [1, 1e-4])
@pytest.mark.parametrize("estimator", [GaussianHMM, GMMHMM])
def test_hmmlearns_min_covar_leaves_small_returns_their_regimes(estimator, scale):
    returns = scale * np.loadtxt(TESTS / "cases" / "files" / "small_returns.csv", skiprows=1)[:, None]
    model = estimator(2, min_covar=0.001).fit(returns)
    assert model.score(returns) + len(returns) * np.log(scale) == pytest.approx(499.83, abs=0.01)
    assert_allclose(np.sort(np.sqrt(model.covars_.ravel())) / scale, [0.0043, 0.0233], atol=5e-5)


@pytest.mark.parametrize("estimator", [GaussianHMM, GMMHMM, PoissonHMM, CategoricalHMM, MultinomialHMM])
def test_a_lone_sequence_is_fitted_with_a_free_start(estimator):
    """It begins in the rarer state, which a stationary start would make the less probable."""
    rare = np.tile(np.arange(40) < 8, 3)
    counts = np.random.default_rng(0).binomial(20, np.where(rare, 0.9, 0.1))[:, None]
    X = {CategoricalHMM: counts // 11, MultinomialHMM: np.hstack([counts, 20 - counts])}.get(
        estimator, counts
    )
    model = estimator(2).fit(X)
    first = model.predict(X)[0]
    assert model.startprob_[first] > 0.999
    assert model.get_stationary_distribution()[first] < 0.3
    model.startprob_ = [0.5, 0.5]
    assert model.set_params(init_params="").fit(X).startprob_[first] > 0.999


def test_log_densities_are_zero_where_rows_are_missing():
    densities = built()._compute_log_likelihood([[0, 0], [np.nan, np.nan]])
    assert_allclose(densities, [-np.log(2 * np.pi) - np.array([0, 2]), [0, 0]])


def test_a_multinomial_with_assigned_parameters_refuses_symbols():
    model = MultinomialHMM()
    model.startprob_, model.transmat_, model.emissionprob_ = [1], [[1]], [[0.5, 0.5]]
    with pytest.raises(ValueError, match="use CategoricalHMM"):
        model.score([[0], [1]])


def test_letters_that_are_guessed_but_not_learnt(X):
    guessed = GaussianHMM(2, n_iter=0).fit(X)
    model = GaussianHMM(2, params="mc", n_iter=3).fit(X)
    assert_array_equal(model.transmat_, guessed.transmat_)
    assert model.score(X) > guessed.score(X)


def test_given_parameters_are_kept_while_the_rest_are_guessed(X, caplog):
    model = built(params="stc", n_iter=3).set_params(init_params="c")
    model.transmat_ = [[0.9, 0.1], [0, 1]]
    model.fit(X)
    assert_array_equal(model.means_, built().means_)
    assert model.transmat_[1, 0] == 0
    assert "covars_ will be overwritten" in caplog.text


def test_priors_hold_after_a_search_too():
    counts = np.random.default_rng(0).poisson(4, (100, 1))
    model = PoissonHMM(lambdas_prior=50, lambdas_weight=100).fit(counts)
    assert model.lambdas_.item() == pytest.approx((counts.sum() + 50) / 200)
    model = CategoricalHMM(emissionprob_prior=0.5).fit([[0], [0], [1]])
    assert_allclose(model.emissionprob_, [[0.75, 0.25]])


def test_sampling():
    model = built(random_state=3)
    assert_array_equal(model.sample(5)[0], model.sample(5, random_state=3)[0])
    assert not np.array_equal(built().sample(5)[0], built().sample(5)[0])
    assert {model.sample(1, seed, currstate=1)[1][0] for seed in range(20)} == {1}
    counts = MultinomialHMM().fit([[1, 3], [2, 2]])
    assert_array_equal(counts.sample(9)[0].sum(axis=1), 4)
    with pytest.raises(ValueError, match="set n_trials"):
        counts.fit([[1, 3], [2, 3]]).sample()


def test_a_random_state_moves_on_between_draws_and_an_integer_does_not():
    model = built(random_state=3)
    assert_array_equal(model.sample(5)[0], model.sample(5)[0])
    model, twin = (built(random_state=np.random.RandomState(3)) for _ in range(2))
    first = model.sample(5)[0]
    assert_array_equal(first, twin.sample(5)[0])
    assert not np.array_equal(first, model.sample(5)[0])


def test_symbols_may_come_as_one_row():
    model = CategoricalHMM().fit([[0, 1, 1, 2]])
    assert model.score(np.array([[0, 1]])) == model.score([[0], [1]]) == pytest.approx(np.log(1 / 8))


def changed(**attributes):
    model = built()
    for name, value in attributes.items():
        setattr(model, name, value)
    return model


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X: changed(startprob_=[1.0]).score(X), r"startprob_ has shape \(1,\), but must have \(2,\)"),
        (lambda X: changed(transmat_=[[1, 0], [0.5, 0.7]]).score(X), r"transmat_\[1\] sums to 1.2"),
        (lambda X: changed(covars_=[[1, 1], [1, -1]]), r"\[1, 1\] is -1"),
        (lambda X: changed(covars_=np.ones((2, 2, 2))), "covars_ has shape"),
        (lambda X: changed(covars_=np.ones((2, 3))).score(X), r"^covars_ has shape \(2, 3\)"),
        (lambda X: built().score(X[:, :1]), "expects 2 columns"),
        (lambda X: built().score(X[:, 0]), "Reshape your data"),
        (lambda X: built().score([X[:, 0], X[:9, 0]]), "as rows by columns"),
        (lambda X: built().score(X, [100, 100]), "add up to 200"),
        (lambda X: built().score(X, groups=np.arange(300) % 2), "row 2: group 0 comes back"),
        (lambda X: built().score(X, groups=[1, 2]), "each of 300 rows"),
        (lambda X: built().score(X, [300], groups=np.zeros(300)), "not both"),
        (lambda X: built().score([X, X], lengths=[300, 300]), "already separate"),
        (lambda X: built().score(np.where(X > 3, np.inf, X)), "not finite"),
        (lambda X: built().decode(X, algorithm="best"), "algorithm is 'best'"),
        (lambda X: built().sample(currstate=2), "currstate is 2"),
        (lambda X: built(params="stx").fit(X), "params has 'x'"),
        (lambda X: built(n_iter=-1).fit(X), "n_iter is -1"),
        (lambda X: built(transmat_prior=[1, 2, 3]).fit(X), "transmat_prior has shape"),
        (lambda X: built(covars_prior=-1).fit(X), "covars_prior is -1"),
        (lambda X: GaussianHMM(0).fit(X), "n_components is 0"),
        (lambda X: GaussianHMM(10**9).fit(X), "states"),
        (lambda X: GaussianHMM(covariance_type="round").fit(X), "covariance_type is 'round'"),
        (lambda X: GMMHMM(covars_prior=-2).fit(X), "covars_prior is below -1.5"),
        (lambda X: CategoricalHMM().fit([[0], [-1]]), "row 1.* -1"),
        (lambda X: CategoricalHMM().fit([[0], [0.5]]), "row 1.* 0.5"),
        (lambda X: CategoricalHMM().fit([[0], [10**12]]), "emission probabilities"),
        (lambda X: CategoricalHMM(n_features=2).fit([[0], [2]]), "row 1.* 2"),
        (lambda X: CategoricalHMM().fit([[0], [1]])._compute_log_likelihood([[0], [2]]), "row 1.* 2"),
        (lambda X: built(min_covar=-1).fit(X), "min_covar is -1"),
        (lambda X: MultinomialHMM(2).fit([[0], [2], [1]]), "use CategoricalHMM"),
        (lambda X: MultinomialHMM(n_trials=3).fit([[1, 2], [2, 2]]), "row 1: the counts add up to 4"),
    ],
)
def test_bad_input_is_named(X, call, message):
    with pytest.raises(ValueError, match=message):
        call(X)


def test_an_incomplete_model_says_what_it_lacks(X):
    model = GaussianHMM(2)
    model.transmat_ = [[0.9, 0.1], [0.2, 0.8]]
    assert_allclose(model.get_stationary_distribution(), [2 / 3, 1 / 3])
    with pytest.raises(NotFittedError, match="no startprob_, means_, covars_"):
        model.score(X)


def test_overriding_a_hook_is_refused():
    with pytest.raises(TypeError, match="_do_mstep"):
        type("Mine", (GaussianHMM,), {"_do_mstep": lambda self, stats: None})


def test_a_part_of_hmmlearns_own_tests():
    """The script, run without options, covers all of them."""
    pytest.importorskip("hmmlearn")
    chosen = "categorical or multinomial or (Diagonal and not criterion and not scaling)"
    command = [sys.executable, TESTS.parent / "benchmarks" / "hmmlearn_suite.py", "-k", chosen]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert " pass\n" in done.stdout
