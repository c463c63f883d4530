import numpy as np
import pytest
from chains import KINDS, ONE_OF_EACH_CLASS, ONE_OF_EACH_FAMILY, case, draw, levels
from numpy.testing import assert_allclose
from scipy import stats

import sojourn as sj
from sojourn.parameters.estimation import FitSettings


def simulate(model, n_rows):
    """Several sequences where one would say little: of ends, or of moves that are made only once."""
    if model.end is not None:
        rng, sequences = np.random.default_rng(0), []
        for seed in range(n_rows // 15):
            x, _, states = draw(model, 60, seed)
            sequences.append(x[: np.argmax(np.append(rng.random(60) < model.end[states], True)) + 1])
        return sequences
    if isinstance(model.transitions, sj.LeftToRight):
        return [draw(model, 25, seed)[0] for seed in range(n_rows // 25)]
    return draw(model, n_rows)[0]


def assert_recovered(fit, model, x):
    """Wilks: the fit beats the truth, but by no more than its free parameters allow."""
    gain = fit.log_likelihood - model.log_likelihood(x)
    assert 0 < 2 * gain < stats.chi2.isf(1e-4, fit.n_parameters)
    assert np.diff(fit.history).min() > -1e-7
    assert_allclose(fit.log_likelihood, fit.model.log_likelihood(x), rtol=1e-10)


def blank(transitions):
    end = transitions.end is not None
    match transitions:
        case sj.LeftToRight():
            return sj.LeftToRight(1, end=end)
        case sj.Sparse():
            return sj.Sparse(transitions.matrix > 0, end=end)
        case sj.Logistic():
            return sj.Logistic("z", end=end)
        case sj.Durations():
            return sj.Durations(
                transitions.family, longest=3 if transitions.family == "free" else 25, end=end
            )
    return type(transitions)(end=end)


@pytest.mark.parametrize("kind", KINDS)
def test_recovers_each_kind_without_starting_values(kind):
    model = case(kind, size=2).model(levels(2, gap=4))
    x, start = simulate(model, 800), "stationary" if model.is_stationary else None
    fit = sj.fit(x, sj.Gaussian(), 2, transitions=blank(model.transitions), start=start, restarts=1)
    assert_recovered(fit, model, x)
    order = np.argsort(fit.model.emission.mean[:, 0])
    assert_allclose(fit.model.emission.mean[order, 0], [0, 4], atol=0.4)


@pytest.mark.parametrize("kind", ONE_OF_EACH_CLASS)
@pytest.mark.parametrize("family", ONE_OF_EACH_FAMILY)
def test_recovers_every_pairing_with_an_emission(kind, family):
    model = case(kind, size=2, seed=2).model(ONE_OF_EACH_FAMILY[family])
    x, vector = simulate(model, 500), model.to_vector()
    rough = model.from_vector(vector + np.random.default_rng(0).normal(0, 0.05, len(vector)))
    assert_recovered(sj.fit(x, rough, max_iter=5, tol=0), model, x)


@pytest.mark.parametrize("kind", KINDS)
def test_em_settles_where_the_likelihood_is_flat(kind):
    """So each M-step maximises the right thing: the stationary start's term and censored stays included."""
    model = case(kind, seed=3).model(levels(gap=5))
    plain = model.end is None and kind != "left-to-right"
    if isinstance(model.transitions, sj.Durations) and model.transitions.family != "free":
        fixed_ages = model.transitions.arguments() | {"ages": None, "longest": 8}
        model = model.replace(transitions=sj.Durations(**fixed_ages))
    x = sj.Sequences(simulate(model, 480), lengths=[8] * 60) if plain else sj.Sequences(simulate(model, 480))
    fitted = sj.fit(x, model, fixed=["emission"], tol=1e-7).model
    settings = FitSettings(frozenset({"emission.mean", "emission.variance"}))
    vector, best = fitted.to_vector(settings), fitted.log_likelihood(x)
    for step in np.vstack([np.eye(len(vector)), -np.eye(len(vector))]) * 0.01:
        assert fitted.from_vector(vector + step, settings).log_likelihood(x) < best + 1e-4


def test_ice_cream(shared_data):
    x = np.loadtxt(shared_data / "eisner_icecream.csv", delimiter=",", skiprows=1, usecols=-1)
    cones = sj.Categorical([[0.7, 0.2, 0.1], [0.1, 0.2, 0.7]], symbols=[1, 2, 3])
    model = sj.HMM([[0.8, 0.1], [0.1, 0.8]], cones, end=[0.1, 0.1])
    assert_allclose(np.exp(model.log_likelihood(x)), 9.12756e-19, rtol=1e-6)
    fitted = sj.fit(x, model, max_iter=10, tol=0).model
    assert_allclose(fitted.transitions.matrix, [[0.9337, 0.0663], [0.0718, 0.8650]], atol=1e-4)
    assert_allclose(fitted.end, [0, 0.0632], atol=1e-4)
    assert_allclose(
        fitted.emission.probabilities, [[0.6407, 0.1481, 0.2112], [0.0002, 0.5341, 0.4657]], atol=1e-4
    )


@pytest.mark.parametrize(("states", "best"), [(2, -342.3183), (3, -329.4603), (4, -327.8316)])
def test_stationary_earthquakes(shared_data, states, best):
    x = np.loadtxt(shared_data / "earthquakes.csv", delimiter=",", skiprows=1, usecols=-1)
    fit = sj.fit(x, sj.Poisson(), states, start="stationary")
    assert fit.log_likelihood > best - 1e-4
    assert_allclose(fit.model.start @ fit.model.transitions.matrix, fit.model.start, atol=1e-12)
    if states == 3:
        assert_allclose(fit.model.emission.rate, [13.146, 19.721, 29.714], atol=2e-3)
        assert_allclose([fit.aic, fit.bic], [676.92, 700.98], atol=0.01)
