import numpy as np
import pytest

import sojourn as sj

MODEL = sj.HMM([[0.9, 0.1], [0.03, 0.97]], sj.Gaussian([-2, 1], [9, 1]))
X = MODEL.sample(1000, seed=0)[0]


@pytest.mark.parametrize(
    ("name", "means"), [("mean", [-2, 1]), ("sd", [1, -2]), ("variance", [1, -2]), ("-duration", [1, -2])]
)
def test_fitted_states_and_their_shares_come_in_order(name, means):
    fit = sj.fit(X, sj.Gaussian(), ["first", "second"], order_by=name)
    assert fit.model.states == ("first", "second")
    np.testing.assert_allclose(fit.model.emission.mean.ravel(), means, atol=0.5)
    np.testing.assert_allclose(fit.shares, fit.model.smooth(X).mean(axis=0), atol=1e-3)
    assert MODEL.reorder(name).emission.mean.ravel().tolist() == means


def test_names_that_were_given_with_values_stay_with_them():
    assert sj.fit(X, MODEL.replace(states=("bear", "bull")), order_by="sd").model.states == ("bull", "bear")


def test_a_column_or_a_derived_value_may_be_named():
    both = sj.Independent(a=sj.Poisson([1, 2]), b=sj.Gaussian([0, 0], [4, 1]))
    assert sj.HMM(np.eye(2), both).reorder("b sd").emission.a.rate.tolist() == [2, 1]
    heavy = sj.HMM(np.eye(2), sj.StudentT([0, 1], [1, 1.2], [2.5, 30]))
    assert (heavy.reorder("sd").emission.df[0], heavy.reorder("scale").emission.df[0]) == (30, 2.5)


def test_refusals():
    with pytest.raises(sj.ModelError, match=r"no 'rate' .* 'mean', 'sd'"):
        sj.fit(X, sj.Gaussian(), 2, order_by="rate")
    with pytest.raises(sj.SojournError, match="labels say which"):
        sj.fit(sj.Sequences(X, labels=(X > 0) * 1), sj.Gaussian(), order_by="sd")
