"""Against real hmmlearn, over random models."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sojourn import sklearn as ours

theirs = pytest.importorskip("hmmlearn.hmm")

TYPES = ("spherical", "diag", "full", "tied")
KINDS = [(name, kind) for name in ("GaussianHMM", "GMMHMM") for kind in TYPES] + [
    (name, None) for name in ("CategoricalHMM", "MultinomialHMM", "PoissonHMM")
]
every_kind = pytest.mark.parametrize(("name", "kind"), KINDS)


def covariances(rng, shape, width):
    roots = rng.normal(size=(*shape, width, 2 * width + 1))
    return roots @ roots.mT / (2 * width)


class Case:
    """Random attributes and priors, and data from a model near them."""

    def __init__(self, name, kind, seed):
        self.name, self.kind = name, kind
        self.rng = rng = np.random.default_rng(seed)
        size, width, mix = int(rng.integers(2, 5)), int(rng.integers(1, 4)), int(rng.integers(2, 4))
        self.options = {"n_components": size, "init_params": ""}
        self.values = {
            "startprob_": rng.dirichlet(np.full(size, 3)),
            "transmat_": 0.5 * np.eye(size) + 0.5 * rng.dirichlet(np.full(size, 3), size),
        }
        self.priors = {"startprob_prior": 2.5, "transmat_prior": rng.uniform(1, 4, (size, size))}
        self.no_priors = {}
        if name == "GaussianHMM":
            self._gaussian((size,), width)
        elif name == "GMMHMM":
            self._gaussian((size, mix), width)
            self._mixture(size, mix, width)
        elif name == "PoissonHMM":
            self.values["lambdas_"] = rng.uniform(0.5, 12, (size, width))
            self.priors |= {"lambdas_prior": rng.uniform(5, 50, (size, width)), "lambdas_weight": 8.0}
        else:
            self.values["emissionprob_"] = rng.dirichlet(np.full(width + 2, 2), size)
            if name == "MultinomialHMM":
                self.options["n_trials"] = 6
            else:
                self.priors["emissionprob_prior"] = rng.uniform(1, 3, width + 2)
        self.lengths = [1, *rng.integers(100, 200, 3)]
        self.X = self.build(ours).sample(sum(self.lengths), random_state=seed)[0]
        if "means_" in self.values:
            self.values["means_"] += rng.normal(0, 0.3, self.values["means_"].shape)

    def _gaussian(self, parts, width):
        rng = self.rng
        spreads = {
            "spherical": rng.uniform(0.5, 2, parts),
            "diag": rng.uniform(0.5, 2, (*parts, width)),
            "full": covariances(rng, parts, width),
            "tied": covariances(rng, parts[:-1], width),
        }
        self.options["covariance_type"] = self.kind
        self.values |= {"means_": rng.normal(0, 2, (*parts, width)), "covars_": spreads[self.kind]}
        self.no_priors = {"covars_prior": 0}
        self.priors |= {
            "means_prior": self.values["means_"] + 0.5,
            "means_weight": 2.0,
            "covars_prior": spreads["diag" if self.kind == "spherical" else self.kind],
            "covars_weight": width + 2.5,
        }

    def _mixture(self, size, mix, width):
        self.options["n_mix"] = mix
        self.values["weights_"] = self.rng.dirichlet(np.full(mix, 8), size)
        self.priors |= {"weights_prior": 3.0, "covars_prior": self.values["covars_"]}
        self.no_priors = {"covars_prior": -(width + 2) / 2} if self.kind == "spherical" else {}

    def build(self, module, **options):
        estimator = getattr(module, self.name)(**self.options | options)
        for attribute, value in self.values.items():
            setattr(estimator, attribute, value.copy())
        if module is theirs and self.name == "GMMHMM":
            estimator._init = lambda *_: None  # it runs k-means even when nothing is to be initialised
        return estimator

    def compare_fits(self, **options):
        one, other = (self.build(module, **options).fit(self.X, self.lengths) for module in (ours, theirs))
        for attribute in self.values:
            wanted = getattr(other, attribute)
            if (self.name, self.kind, attribute) == ("GaussianHMM", "spherical", "covars_"):
                wanted = wanted[:: len(wanted) // other.n_components]  # it repeats each once for each column
            assert getattr(one, attribute).shape == wanted.shape
            assert_allclose(getattr(one, attribute), wanted, rtol=1e-7, atol=1e-8, err_msg=attribute)
        assert_allclose(one.monitor_.history, other.monitor_.history, rtol=1e-9)
        return one


@every_kind
@pytest.mark.parametrize("seed", range(3))
def test_inference(name, kind, seed):
    case = Case(name, kind, seed)
    one, other, data = case.build(ours), case.build(theirs), (case.X, case.lengths)
    assert one.score(*data) == pytest.approx(other.score(*data), abs=1e-9)
    assert one.score(case.X) == pytest.approx(other.score(case.X), abs=1e-9)
    for mine, wanted in zip(one.score_samples(*data), other.score_samples(*data), strict=True):
        assert_allclose(mine, wanted, rtol=0, atol=1e-9)
    assert_allclose(one.predict_proba(*data), other.predict_proba(*data), rtol=0, atol=1e-9)
    for algorithm in ("viterbi", "map"):
        (score, path), (wanted_score, wanted_path) = (each.decode(*data, algorithm) for each in (one, other))
        assert score == pytest.approx(wanted_score, abs=1e-9)
        assert_array_equal(path, wanted_path)
    assert_allclose(one.get_stationary_distribution(), other.get_stationary_distribution(), atol=1e-12)
    uncounted = (one.n_components - 1) * (getattr(one, "n_mix", 1) - 1)  # it counts one state's weights
    assert one.aic(*data) == pytest.approx(other.aic(*data) + 2 * uncounted, abs=1e-8)
    assert one.bic(*data) == pytest.approx(other.bic(*data) + np.log(len(case.X)) * uncounted, abs=1e-8)
    assert one.n_features == other.n_features
    assert_allclose(*(each._compute_log_likelihood(case.X) for each in (one, other)), atol=1e-9, strict=True)


def test_of_tied_paths_ours_is_as_probable_as_hmmlearns():
    one, other = (module.CategoricalHMM(2, n_features=2) for module in (ours, theirs))
    for each in (one, other):
        each.startprob_ = np.array([0.5, 0.5])
        each.transmat_ = each.emissionprob_ = np.array([[0.7, 0.3], [0.3, 0.7]])
    symbols = np.random.default_rng(0).integers(2, size=200)
    (score, path), (wanted_score, wanted_path) = (each.decode(symbols[:, None]) for each in (one, other))
    joint = np.log([0.5, *one.transmat_[path[:-1], path[1:]], *one.emissionprob_[path, symbols]]).sum()
    assert (path != wanted_path).any()
    assert_allclose([score, joint], wanted_score, rtol=1e-12)


@pytest.mark.parametrize(("name", "kind"), KINDS[:8])
def test_min_covar_does_nothing_to_given_covariances(name, kind):
    case = Case(name, kind, 0)
    case.compare_fits(n_iter=2, tol=-np.inf, min_covar=50.0, **case.no_priors)


@every_kind
@pytest.mark.parametrize("seed", range(2))
def test_steps_without_priors(name, kind, seed):
    case = Case(name, kind, seed)
    case.compare_fits(n_iter=5, tol=-np.inf, **case.no_priors)


@every_kind
@pytest.mark.parametrize("seed", range(3, 5))
def test_steps_with_priors(name, kind, seed):
    case = Case(name, kind, seed)
    case.compare_fits(n_iter=6, tol=-np.inf, **case.priors)


@pytest.mark.parametrize(("name", "kind"), [KINDS[0], KINDS[3], KINDS[4], KINDS[7]])
def test_a_search_with_priors_ends_where_hmmlearn_would_stay(name, kind):
    case = Case(name, kind, 11)
    found = case.build(ours, n_iter=60, **case.priors).set_params(init_params="c").fit(case.X, case.lengths)
    case.values = {attribute: getattr(found, attribute) for attribute in case.values}
    if name == "GaussianHMM":
        case.values["covars_"] = found._covars_
    stepped = case.build(theirs, n_iter=1, **case.priors).fit(case.X, case.lengths)
    assert stepped.score(case.X, case.lengths) == pytest.approx(found.score(case.X, case.lengths), abs=0.01)


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize(("prior", "weight"), [(1e-2, 1), (0, 9)])
def test_scalar_priors_on_the_spread(kind, prior, weight):
    Case("GaussianHMM", kind, 0).compare_fits(n_iter=4, tol=-np.inf, covars_prior=prior, covars_weight=weight)


@every_kind
def test_each_letter_can_be_held(name, kind):
    case = Case(name, kind, 5)
    letters = case.build(ours).params
    for letter in letters:
        # hmmlearn's GaussianHMM cannot learn covariances without means.
        held = "mc" if (name, letter) == ("GaussianHMM", "m") else letter
        params = "".join(code for code in letters if code not in held)
        case.compare_fits(n_iter=2, tol=-np.inf, params=params, **case.priors)


@pytest.mark.parametrize("seed", range(2))
def test_dirichlet_priors_below_one(seed):
    """With these seeds no state is emptied, which would leave hmmlearn with a row of zeros."""
    case = Case("CategoricalHMM", None, seed)
    priors = {"startprob_prior": 0.4, "transmat_prior": case.values["transmat_"], "emissionprob_prior": 0.2}
    assert case.compare_fits(n_iter=25, tol=-np.inf, **priors).startprob_.min() < 1e-100
    Case("GMMHMM", "diag", seed).compare_fits(n_iter=3, tol=-np.inf, weights_prior=0.7)


@pytest.mark.parametrize(("tol", "verbose"), [(1.0, False), (1e-2, False), (1e-3, False), (1e-2, True)])
def test_a_given_tolerance_stops_at_the_same_step(tol, verbose):
    fitted = Case("PoissonHMM", None, 1).compare_fits(n_iter=500, tol=tol, verbose=verbose)
    assert fitted.monitor_.converged
    assert 2 < fitted.monitor_.iter < 500


@pytest.mark.parametrize("name", sorted({name for name, _ in KINDS}))
def test_arguments_come_in_the_same_order(name):
    from inspect import signature

    one, other = (signature(getattr(module, name)).parameters.values() for module in (ours, theirs))
    assert [(p.name, p.kind) for p in one] == [(p.name, p.kind) for p in other]
    changed = {mine.name for mine, wanted in zip(one, other, strict=True) if mine.default != wanted.default}
    assert changed <= {"n_iter", "tol", "min_covar", "covars_prior"}
