"""`Objective`'s gradient and scales, against differences of the likelihood itself."""

import chains
import numpy as np
import pytest
from families import FAMILIES, FULL, drawn, every_family
from gradients import Bells, CountingEngine
from numpy.testing import assert_allclose

import sojourn as sj
from sojourn.learn.gradient import Objective
from sojourn.learn.run import RunOptions
from sojourn.learn.template import read_settings
from sojourn.learn.training_set import TrainingSet
from sojourn.parameters.component import Component
from sojourn.parameters.constraints import Angle
from sojourn.testing import check_emission, check_transitions
from sojourn.transitions.sparse import EdgeProbabilities

MATRIX = [[0.9, 0.1], [0.2, 0.8]]
BELLS = Bells([[0.0], [3.0]], [[1.0], [2.0]])
RNG = np.random.default_rng(0)
ROOTS = RNG.normal(size=(2, 3, 3))


class Ascending(sj.Real):
    """A user's constraint, with no chain rule of its own."""

    def pack(self, value, like):
        return np.r_[value[0], np.log(np.diff(value))]

    def unpack(self, vector, like):
        return np.cumsum(np.r_[vector[0], np.exp(vector[1:])])


class AboveTwo(sj.Positive):
    def pack(self, value, like):
        return 2 * super().pack(value - 2, like)

    def unpack(self, vector, like):
        return 2 + super().unpack(vector / 2, like)


CONSTRAINED = {
    "real": (sj.Real(), [[1.0, -2.0]]),
    "angle": (Angle(), [1.0, -3.0]),
    "positive": (sj.Positive(), [[0.1, 4.0]]),
    "one number": (sj.Probability(), 0.3),
    "probability": (sj.Probability(structural=True), [0.0, 0.2, 1.0, 0.9]),
    "simplex": (sj.Simplex(), [[0.2, 0.0, 0.8], [0.5, 0.3, 0.2]]),
    "covariance": (sj.Covariance(), ROOTS @ ROOTS.swapaxes(1, 2) + np.eye(3)),
    "tied": (sj.Tied(sj.Covariance()), [ROOTS[0] @ ROOTS[0].T + np.eye(3)] * 2),
    "spherical": (sj.Tied(sj.Positive(), axis=1), [[2.0, 2.0], [3.0, 3.0]]),
    "edges": (EdgeProbabilities(np.array([0, 1, 0, 1, 1])), [0.3, 0.6, 0.7, 0.0, 0.4]),
    "own": (Ascending(), [-1.0, 0.5, 4.0]),
    "own, from a built-in": (AboveTwo(), [2.5, 9.0]),
    "own, tied": (sj.Tied(AboveTwo()), [2.5, 2.5]),
}


def differences(function, vector, step=1e-5):
    return [
        (function(vector + move) - function(vector - move)) / (2 * step)
        for move in step * np.eye(len(vector))
    ]


def objective_of(model, x, fixed=(), priors=None, engine=None):
    data = TrainingSet.of_rows(model.prepare(sj.Sequences(x)), model)
    settings = read_settings(model, fixed, priors or {}, has_labels=False)
    return Objective(model, data, RunOptions(settings, engine or sj.Threads()))


def check(model, x, **options):
    """Away from the origin, where the model that packs the vector is not the one that is scored."""
    objective, data = objective_of(model, x, **options), sj.Sequences(x)
    vector = objective.origin + np.random.default_rng(0).normal(0, 0.05, len(objective.origin))

    def score(vector):
        moved = objective.model_at(vector)
        return moved.log_likelihood(data) + moved.log_prior(objective.options.settings)

    iterate, gradient = objective.at(vector)
    assert iterate.objective == pytest.approx(score(vector))
    assert_allclose(gradient, differences(score, vector), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(("constraint", "value"), CONSTRAINED.values(), ids=CONSTRAINED)
def test_the_chain_rule_of_each_constraint(constraint, value):
    value = np.array(value)
    gradient = np.random.default_rng(0).normal(size=value.shape)
    expected = differences(
        lambda v: np.sum(gradient * constraint.unpack(v, value)), constraint.pack(value, value)
    )
    assert_allclose(constraint.pull_back(gradient, value, value), expected, rtol=1e-6, atol=1e-9)


@every_family
def test_every_family(emission):
    model, x, _ = drawn(emission, 60)
    check(model, x)


@pytest.mark.parametrize("kind", chains.KINDS)
def test_every_kind_of_transitions(kind):
    model = chains.case(kind).model(Bells(np.arange(3.0)[:, None], np.ones((3, 1))))
    if model.transitions.covariate_names():
        model = model.replace(columns=("y", "z"))
    check(model, [chains.draw(model, 15, seed)[0] for seed in range(4)])


@pytest.mark.parametrize("start", ["stationary", "uniform", [0.3, 0.7]], ids=str)
@pytest.mark.parametrize("fixed", [(), "matrix", "end", "centre", "emission", "transitions"], ids=str)
def test_ends_with_each_start_and_what_is_fixed(start, fixed):
    model = sj.HMM(MATRIX, BELLS, start=start, end=[0.1, 0.05])
    check(model, [model.sample(12, seed=seed)[0] for seed in range(3)], fixed=fixed)


@pytest.mark.parametrize(
    ("transitions", "emission", "priors"),
    [
        (sj.Dense(MATRIX, end=[0.1, 0.05]), BELLS, {"matrix": 3, "end": 2, "start": 4}),
        (sj.Sparse(MATRIX), sj.Poisson([1, 4]), {"moves": 3, "rate": sj.Prior(2, 5)}),
        (MATRIX, sj.Gaussian([0, 3], [1, 2]), {"mean": sj.Prior(1, 2), "variance": sj.Prior(3, 4)}),
        (MATRIX, FAMILIES["spherical"], {"mean": sj.Prior(1, [2, 3]), "variance": sj.Prior(3, 4)}),
        (MATRIX, FAMILIES["full"], {"mean": sj.Prior(1, 2), "covariance": sj.Prior(FULL[1], 4)}),
        (MATRIX, FAMILIES["tied"], {"covariance": sj.Prior(FULL[1], 4)}),
        (MATRIX, FAMILIES["bernoulli"], {"p": sj.Prior(0.3, 4)}),
        (MATRIX, FAMILIES["zero Poisson"], {"zero": sj.Prior(0.3, 4), "rate": sj.Prior(2, 5)}),
        (MATRIX, sj.Categorical([[0.7, 0.3, 0], [0.1, 0.2, 0.7]], smoothing=2), {}),
        (
            MATRIX,
            sj.Mixture(sj.Poisson([1, 9, 30, 60]), weights=[[0.3, 0.7], [0.6, 0.4]]),
            {"weights": 2, "rate": sj.Prior(2, 5)},
        ),
    ],
)
def test_priors(transitions, emission, priors):
    model = sj.HMM(transitions, emission)
    check(model, [model.sample(12, seed=seed)[0] for seed in range(3)], priors=priors)


def test_the_work_does_not_grow_with_the_parameters(monkeypatch):
    built, build = [], Component.from_vector
    monkeypatch.setattr(Component, "from_vector", lambda *given: built.append(1) or build(*given))
    model = sj.HMM(0.7 * np.eye(30) + 0.01, Bells(RNG.normal(size=(30, 20)), np.ones((30, 20))))
    engine = CountingEngine()
    objective = objective_of(model, model.sample(600, seed=0)[0], priors={"matrix": 1}, engine=engine)
    assert len(built) < 40
    built.clear(), engine.calls.clear()
    objective.at(objective.origin)
    assert (len(built), engine.calls.total()) == (1, 1)


@pytest.mark.parametrize("family", [Bells, type("Plain", (Bells,), {})])
@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-40, 0), (1e30, 0), (1, 1e9)])
def test_scales_follow_the_units(family, unit, offset):
    model = sj.HMM([[1]], family([[offset]], [[unit]]))
    scales = objective_of(model, model.sample(400, seed=0)[0]).scales
    assert_allclose(scales, [unit / 400**0.5, 1 / 800**0.5], rtol=0.2)


def test_direct_maximisation_of_thousands_of_parameters():
    x = RNG.normal(size=(50, 1500)) * np.logspace(-5, 5, 1500)
    begun = Bells([x.mean(axis=0) + x.std(axis=0) / 2], [2 * x.std(axis=0)])
    fit = sj.fit(x, sj.HMM([[1]], begun), method="direct")
    assert_allclose(fit.model.emission.width[0], x.std(axis=0), rtol=1e-3)


def test_a_parameter_named_gradient_is_not_a_method():
    assert not type("Sloping", (sj.Emission,), {"gradient": sj.Parameter(sj.Real())})(gradient=1).has_gradient


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda found: found | {"width": 2 * found["width"]}, "gradient by emission.width is wrong"),
        (lambda found: found | {"centre": 0 * found["centre"]}, "gradient by emission.centre is wrong"),
        (lambda found: {"centre": found["centre"]}, r"must give 'width' an array of shape \(2, 1\)"),
    ],
)
def test_a_wrong_gradient_of_a_family_is_named(spoil, message):
    wrong = type("Wrong", (Bells,), {"gradient": lambda self, sums: spoil(Bells.gradient(self, sums))})
    with pytest.raises(AssertionError, match=message):
        check_emission(wrong(BELLS.centre, BELLS.width), n_rows=500)


def test_a_wrong_gradient_of_transitions_is_named():
    wrong = type(
        "Wrong", (sj.Dense,), {"gradient": lambda self, counts, *_: {"matrix": counts.reshape(2, 2)}}
    )
    with pytest.raises(AssertionError, match=r"gradient by transitions\.matrix is wrong"):
        check_transitions(wrong(MATRIX), n_rows=300)
