import copy
import pickle
import warnings

import numpy as np
import pytest
from families import FAMILIES, drawn, every_family

import sojourn as sj
from sojourn.parameters.estimation import FitSettings
from sojourn.testing import check_emission


def test_no_public_family_is_left_out():
    # These three have tests of their own: one has no parameters, and two have states that differ in kind.
    public = set(sj.emissions.__all__) - {"Emission", "Precomputed", "Coded", "MeanAdjusted"}
    assert public == {type(emission).__name__ for emission in FAMILIES.values()}


@every_family
def test_passes_the_check(emission):
    check_emission(emission, n_rows=2000)


@every_family
def test_a_state_without_data_keeps_its_parameters(emission):
    block = drawn(emission)[2]
    ready = emission.guess(block, 2, np.random.default_rng(0))
    settings = FitSettings(constants=ready.fit_constants(block))
    updated = ready.m_step(ready.statistics(block, np.tile([1.0, 0.0], (len(block), 1))), settings)
    assert not (updated.share_at_floor(settings) > 0).any()
    for old, new in zip(ready.walk(), updated.walk(), strict=True):
        if "state" in old.axes and not isinstance(old.constraint, sj.Tied):
            half = len(old.value) // 2
            np.testing.assert_allclose(new.value[half:], old.value[half:], rtol=1e-12)


@every_family
def test_updates_leave_a_fixed_parameter_and_reach_the_maximum_in_the_others(emission):
    block = drawn(emission, 400)[2]
    weights = np.exp(emission.log_density(block))
    weights /= weights.sum(axis=1, keepdims=True)

    def score(candidate):
        return (weights * candidate.log_density(block)).sum()

    for held in emission.walk():
        fitted = emission.guess(block, 2, np.random.default_rng(0))
        settings = FitSettings(frozenset({held.path}), constants=fitted.fit_constants(block))
        for _ in range(200):
            before, fitted = score(fitted), fitted.m_step(fitted.statistics(block, weights), settings)
            if abs(score(fitted) - before) < 1e-7:
                break
        np.testing.assert_array_equal(fitted.find(held.path)[0].value, held.value)
        vector = fitted.to_vector(settings)
        for step in np.vstack([np.eye(len(vector)), -np.eye(len(vector))]) * 0.003:
            assert score(fitted.from_vector(vector + step, settings)) < score(fitted) + 1e-4, held.path


@every_family
def test_copies_and_pickles(emission):
    model, data, _ = drawn(emission)
    for other in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert other.log_likelihood(data) == model.log_likelihood(data)


@every_family
def test_one_repeated_row_gives_a_usable_model(emission):
    data = drawn(emission)[1][[5] * 30]
    blank = emission.with_values(dict.fromkeys(item.path for item in emission.walk()))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sj.FitWarning)
        fit = sj.fit(data, blank, states=2, restarts=2, max_iter=10)
    assert np.isfinite(fit.log_likelihood)
    assert fit.model.log_likelihood(data) == pytest.approx(fit.log_likelihood)
    for item in fit.model.walk():
        item.constraint.check(item.path, item.value)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: sj.Gamma([1, -2], [1, 1]), r"shape\[1\] is -2"),
        (lambda: sj.StudentT([0, 1], [1, 1, 1]), "scale has shape .* 2 states"),
        (lambda: sj.Mixture(sj.Gaussian), "must be an emission"),
        (lambda: sj.Mixture(sj.Gaussian(), components=0), "components is 0"),
        (lambda: sj.Mixture(sj.Poisson([1, 2, 3])), "values for 3 components, but needs 2"),
        (lambda: sj.ZeroInflated(sj.Categorical()), "plain numbers, not Categorical"),
        (lambda: sj.ZeroInflated(sj.Poisson([1, 2]), [0.1]), "must be 2 states"),
        (lambda: sj.Independent(), "a family for each column"),
        (lambda: sj.Independent(a=sj.Poisson([1]), b=sj.Poisson([1, 2])), "1 in 'a', 2 in 'b'"),
        (lambda: sj.Independent(y=sj.Regression("y", "x"), x=sj.Gaussian()), "must come before it"),
        (lambda: sj.fit([10.0, 200.0], sj.VonMises(), 2), "row 0: .* convert degrees"),
    ],
)
def test_errors(build, message):
    with pytest.raises(sj.SojournError, match=message):
        build()
