"""The estimators among scikit-learn's own tools."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import sojourn as sj
from sojourn.sklearn import GMMHMM, CategoricalHMM, GaussianHMM, HMMClassifier, MultinomialHMM, PoissonHMM

pytestmark = pytest.mark.filterwarnings("ignore::sojourn.errors.FitWarning")

ROWS_DEPEND = dict.fromkeys(
    ("check_methods_sample_order_invariance", "check_methods_subset_invariance"),
    "a row's result depends on its neighbours",
)
OWN_WORDS = {"check_positive_only_tag_during_fit": "the refusal is in our own words"}
ANY_LENGTH = dict.fromkeys(
    ("check_n_features_in", "check_n_features_in_after_fitting", "check_classifiers_train"),
    "the width of a 2-D X is the sequences' length, which may change after the fit",
)


class FirstColumn(CategoricalHMM):
    """The checks' data have several columns."""

    def _data(self, X, *arguments, **options):
        data = super()._data(X, *arguments, **options)
        return sj.Sequences(data.numbers()[:, :1], data.lengths)


@pytest.mark.parametrize(
    ("estimator", "exempt"),
    [
        (GaussianHMM(n_iter=1), ROWS_DEPEND),
        (GMMHMM(n_iter=1), ROWS_DEPEND),
        (PoissonHMM(n_iter=1), ROWS_DEPEND | OWN_WORDS),
        (MultinomialHMM(n_iter=1), ROWS_DEPEND | OWN_WORDS),
        (FirstColumn(n_iter=1), ROWS_DEPEND | OWN_WORDS),
        (HMMClassifier(1, restarts=1, n_iter=1), ANY_LENGTH),
    ],
    ids=lambda value: type(value).__name__,
)
def test_estimator_checks(estimator, exempt):
    results = estimator_checks.check_estimator(estimator, on_fail=None, on_skip=None)
    failed = {each["check_name"]: each["exception"] for each in results if each["status"] == "failed"}
    assert failed.keys() == exempt.keys(), failed


@pytest.fixture(scope="module")
def sequences():
    model = sj.HMM([[0.9, 0.1], [0.1, 0.9]], sj.Gaussian(mean=[[0, 0], [4, 4]], variance=1.0))
    return [model.sample(40 + 7 * seed, seed=seed)[0] for seed in range(6)]


def stacked(sequences):
    return np.concatenate(sequences), np.repeat(np.arange(len(sequences)), list(map(len, sequences)))


def test_every_way_of_marking_sequences_agrees(sequences):
    (X, groups), lengths = stacked(sequences), list(map(len, sequences))
    model = GaussianHMM(2, n_iter=3).fit(sequences)
    wanted = sum(map(model.score, sequences))
    assert wanted != pytest.approx(model.score(X))
    scores = (
        model.score(X, lengths),
        model.score(X, lengths=lengths),
        model.score(X, groups=groups),
        model.score(X, groups=np.array(list("fedcba"))[groups]),
        model.score(X, groups % 2, lengths=lengths),
        model.score(sequences, np.ones(6)),
        model.score(list(map(pd.DataFrame, sequences))),
    )
    assert_allclose(scores, wanted)
    assert model.score(list(X)) == model.score(X.tolist()) == model.score(X, len(X)) == model.score(X)
    assert model.score(X[:80].reshape(2, 40, 2)) == model.score(X[:80], [40, 40])
    assert model.score(X[:3], [1, 1, 1]) == pytest.approx(sum(model.score([row]) for row in X[:3]))


def test_cross_validation_keeps_sequences_whole(sequences):
    (X, groups), model, splitter = stacked(sequences), GaussianHMM(2, n_iter=3), GroupKFold(2)
    subjects = np.array([0, 0, 1, 1, 2, 3])

    def by_hand(train, test):
        return clone(model).fit([sequences[i] for i in train]).score([sequences[i] for i in test])

    wanted = [by_hand(*split) for split in splitter.split(sequences, groups=subjects)]
    assert_allclose(cross_val_score(model, sequences, groups=subjects, cv=splitter), wanted)
    wanted = [
        by_hand(*(np.unique(groups[rows]) for rows in split)) for split in splitter.split(X, groups=groups)
    ]
    with sklearn.config_context(enable_metadata_routing=True):
        assert_allclose(cross_val_score(model, X, params={"groups": groups}, cv=splitter), wanted)


def test_grid_search_over_a_pipeline(sequences):
    X, groups = stacked(sequences)
    pipeline = make_pipeline(StandardScaler(), GaussianHMM(n_iter=3))
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(
            pipeline, {"gaussianhmm__n_components": [1, 2]}, cv=GroupKFold(2), error_score="raise"
        )
        best = search.fit(X, groups=groups).best_estimator_
        assert best[-1].n_components == 2
        assert best.score(X, groups=groups) == best[-1].score(best[0].transform(X), np.bincount(groups))
        assert_array_equal(
            best.predict(X, groups=groups), best[-1].predict(best[0].transform(X), groups=groups)
        )


@pytest.mark.parametrize("library", [pd, pl])
def test_frames(sequences, library):
    frame = library.DataFrame({"a": sequences[0][:, 0], "b": sequences[0][:, 1]})
    model = GaussianHMM(2, n_iter=3).fit(frame)
    assert_array_equal(model.means_, GaussianHMM(2, n_iter=3).fit(sequences[0]).means_)
    assert model.model_.columns == ("a", "b")
    assert type(model.predict_proba(frame)) is np.ndarray
    with pytest.raises(ValueError, match="same order"):
        model.score(frame[["b", "a"]])


def test_column_names_are_checked_as_usual():
    estimator_checks.check_dataframe_column_names_consistency("GaussianHMM", GaussianHMM(n_iter=1))


def test_pickles_keep_the_fit_and_clones_forget_it():
    X = np.arange(60)[:, None] % 3
    model = CategoricalHMM(2, n_iter=2).fit(X)
    copy = pickle.loads(pickle.dumps(model))
    assert (copy.score(X), copy.monitor_.history) == (model.score(X), model.monitor_.history)
    assert (model.n_features, clone(model).n_features) == (3, None)
    assert model.fit(X + 1).n_features == 4
    assert "CategoricalHMM" in model._repr_html_()


@pytest.mark.parametrize("classes", [["up", "down"], [True, False], [7, 3], [2.0, 1.0]], ids=str)
def test_classifier_tells_sequences_apart_by_their_order(classes):
    rng = np.random.default_rng(0)
    ramps = [np.linspace(-2, 2, n) + rng.normal(0, 0.3, n) for n in rng.integers(10, 30, 12)]
    X, y = [ramp[:: (-1) ** i] for i, ramp in enumerate(ramps)], np.array(classes * 6)
    classifier = HMMClassifier(2, transitions=sj.LeftToRight(), restarts=1, n_iter=5)
    assert_array_equal(cross_val_score(classifier, X, y, cv=2), 1)
    classifier.fit(X, y)
    assert_array_equal(classifier.classes_, sorted(classes), strict=True)
    assert_allclose(classifier.predict_proba(X), classifier.model_.probabilities(X))


def test_classifier_takes_strings():
    X, y = pd.Series(["aab", "aaab", "baa", "bba", "abbb", "bb"]), [0, 0, 0, 1, 1, 1]
    classifier = HMMClassifier(1, sj.Categorical(), restarts=1).fit(X, y)
    assert classifier.predict(["aaaa", "b"]).tolist() == [0, 1]
