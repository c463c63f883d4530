"""The driver that all optimisers share, and the settings that travel beside the model."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sojourn as sj
from sojourn.learn.direct import LBFGSRun
from sojourn.learn.em import EMRun
from sojourn.learn.run import RunOptions
from sojourn.learn.training_set import TrainingSet
from sojourn.parameters.estimation import NO_SETTINGS, FitSettings

X = np.random.default_rng(0).normal(np.tile(np.repeat([0, 2.0], 10), 10))
MATRIX = [[0.6, 0.4], [0.4, 0.6]]
MODEL = sj.HMM(MATRIX, sj.Gaussian(mean=[0.3, 0.6], variance=[1.0, 1.0]))

every_kind = pytest.mark.parametrize("kind", [EMRun, LBFGSRun])


def begin(kind, callback):
    data = TrainingSet.of_rows(MODEL.prepare(sj.Sequences(X)), MODEL)
    return kind(MODEL, data, RunOptions(NO_SETTINGS, sj.Threads(1), 1e-6, callback))


@every_kind
def test_a_callback_stops_a_run(kind):
    def stop_at_three(run):
        if run.n_iterations == 3:
            run.stop()

    stopped = begin(kind, stop_at_three).advance(100)
    assert stopped.history == begin(kind, lambda run: None).advance(3).history
    assert not stopped.converged


@every_kind
def test_a_callback_moves_a_run(kind):
    def back_at_two(run):
        if run.n_iterations == 2:
            run.move_to(MODEL)

    history = begin(kind, back_at_two).advance(4).history
    assert len(history) == 5
    assert history[2:4] == history[:2]


def test_a_child_sees_only_its_own_settings():
    prior = sj.Prior(1.0)
    settings = FitSettings(frozenset({"start", "emission.a.mean"}), {"emission.ab.rate": prior})
    a, ab = (settings.child("emission").child(name) for name in ("a", "ab"))
    assert (a.fixed, a.priors) == ({"mean"}, {})
    assert (ab.fixed, ab.priors) == (set(), {"rate": prior})


def test_a_fit_leaves_nothing_but_values_on_its_model():
    fitted = sj.fit(X, MODEL, fixed="mean", priors={"transitions": 1.0}).model
    for (_, before), (_, after) in zip(MODEL.walk_components(), fitted.walk_components(), strict=True):
        assert vars(after).keys() - {"_derived"} == vars(before).keys() - {"_derived"}


@pytest.mark.filterwarnings("ignore::sojourn.errors.FitWarning")
def test_a_subclass_that_calls_our_update_keeps_its_priors_and_floor():
    calls = []

    class Counted(sj.Gaussian):
        def update(self, statistics):
            calls.append(1)
            return super().update(statistics)

    x = np.append(X, np.full(30, 9.0))
    ours, own = (
        sj.fit(x, sj.HMM(MATRIX, family([0, 9], [1, 1])), priors={"mean": sj.Prior([[5], [9]], 50)})
        for family in (sj.Gaussian, Counted)
    )
    assert calls
    assert_array_equal(own.model.to_vector(), ours.model.to_vector())


def test_a_built_in_update_works_by_itself():
    emission, block = sj.Gaussian([0.0], [1.0]), X[:, None]
    updated = emission.update(emission.statistics(block, np.ones((len(X), 1))))
    assert_allclose([updated.mean.item(), updated.variance.item()], [X.mean(), X.var()])


@pytest.mark.parametrize("kind", ["free", "stationary", "uniform"])
def test_only_a_free_start_is_a_parameter(kind):
    model = MODEL.with_start(kind)
    paths = [item.path for item in model.walk()]
    others = ["transitions.matrix", "emission.mean", "emission.variance"]
    assert paths == (["start", *others] if kind == "free" else others)
    assert sj.HMM(**model.arguments()).start_kind == kind


def test_momentum_needs_far_fewer_steps_than_plain_em_and_never_falls():
    x = np.random.default_rng(0).normal(np.tile(np.repeat([0, 0.5], 10), 50))
    quick = sj.fit(x, MODEL)
    assert quick.converged
    assert np.diff(quick.history).min() > -1e-9
    assert sj.fit(x, MODEL, max_iter=3 * quick.n_iterations, tol=0).log_likelihood < quick.log_likelihood


@pytest.mark.filterwarnings("ignore::sojourn.errors.FitWarning")
@pytest.mark.parametrize("structure", ["diag", "full"])
def test_momentum_never_leaves_a_variance_below_its_floor(structure):
    x = np.append(X, np.full(30, 9.0))
    model = sj.HMM(MATRIX, sj.Gaussian([0, 7], [1, 9], structure=structure))
    floor = sj.fit(x, model, max_iter=100, tol=0).model.emission.variance.min()
    assert floor < 1e-3
    for max_iter in range(1, 25):
        fit = sj.fit(x, model, max_iter=max_iter)
        assert fit.model.emission.variance.min() >= floor
        assert fit.log_likelihood == fit.history[-1] == pytest.approx(fit.model.log_likelihood(x))
    assert fit.converged
    assert np.diff(fit.history).min() > -1e-9
