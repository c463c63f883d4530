"""Fits from no starting values: to awkward data, and to the published examples."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import sojourn as sj

STATES = np.arange(400) // 40 % 2
RNG = np.random.default_rng(0)
LEVELS, SIZES = RNG.standard_t(4, 400) + 5 * STATES, RNG.gamma(3, 1 + 5 * STATES)


def quick_fit(x, emission, states=2):
    return sj.fit(x, emission, states, restarts=2)


@pytest.mark.parametrize(
    ("emission", "x"),
    [(sj.StudentT(), LEVELS), (sj.Gamma(), SIZES), (sj.LogNormal(), SIZES), (sj.Regression(lags=1), LEVELS)],
)
def test_units_change_nothing(emission, x):
    usual = quick_fit(x, emission)
    for unit in (1e-12, 1e12):
        scaled = quick_fit(x * unit, emission).log_likelihood + usual.n_rows * np.log(unit)
        assert scaled == pytest.approx(usual.log_likelihood, abs=1e-4)


@pytest.mark.parametrize(
    ("emission", "reference", "x", "held"),
    [
        (sj.StudentT(), stats.t, LEVELS[STATES == 0], {}),
        (sj.Gamma(), stats.gamma, SIZES, {"floc": 0}),
        (sj.LogNormal(), stats.lognorm, SIZES, {"floc": 0}),
        (sj.VonMises(), stats.vonmises, np.arctan(LEVELS), {"fscale": 1}),
    ],
)
def test_one_state_reaches_scipys_maximum(emission, reference, x, held):
    best = reference.logpdf(x, *reference.fit(x, **held)).sum()
    assert quick_fit(x, emission, 1).log_likelihood == pytest.approx(best, abs=1e-4)


@pytest.mark.parametrize("outlier", [1e3, -1e9, 1e200])
def test_student_gives_an_outlier_no_state(outlier):
    fit = quick_fit(np.where(np.arange(400) == 7, outlier, LEVELS), sj.StudentT())
    assert_allclose(fit.model.emission.location, [0, 5], atol=0.25)


def test_counts_without_extra_spread_end_as_poisson_counts():
    counts = np.random.default_rng(0).binomial(10, 0.2 + 0.6 * STATES)
    poisson = quick_fit(counts, sj.Poisson()).log_likelihood
    assert quick_fit(counts, sj.NegativeBinomial()).log_likelihood == pytest.approx(poisson, abs=1e-3)


def test_a_direction_at_the_seam_of_the_circle():
    angles = np.random.default_rng(0).vonmises(np.pi * STATES, 4)
    fits = [quick_fit(x, sj.VonMises()) for x in (angles, angles % (2 * np.pi))]
    assert fits[0].log_likelihood == pytest.approx(fits[1].log_likelihood)
    assert_allclose(np.sort(np.cos(fits[0].model.emission.mean)), [-1, 1], atol=0.01)


def test_a_state_of_nothing_but_zeros():
    fit = quick_fit(SIZES * STATES, sj.ZeroInflated(sj.Gamma()))
    assert_allclose(np.sort(fit.model.emission.zero), [0, 1], atol=1e-6)


@pytest.mark.parametrize("family", [sj.Gaussian(), sj.StudentT(), sj.Gamma(), sj.LogNormal()])
def test_a_component_on_a_repeated_value_is_held_up_and_reported(family):
    x = np.where(np.arange(200) % 2, 2.0, SIZES[:200])
    with pytest.warns(sj.FitWarning, match="floor"):
        fit = sj.fit(x, sj.Mixture(family), states=1, restarts=2, max_iter=60)
    assert fit.model.log_likelihood(x) == pytest.approx(fit.log_likelihood)
    assert fit.log_likelihood < 10 * len(x)


@pytest.mark.filterwarnings("ignore::sojourn.FitWarning")
def test_the_mixture_with_duplicate_rows(shared_data):
    x = np.array(
        json.loads((shared_data.parent / "cases/gmm_duplicate_rows.json").read_text())["data"]["values"]
    )
    model = sj.fit(x, sj.Mixture(sj.Gaussian(structure="full"), components=3), states=2, max_iter=100).model
    assert np.linalg.eigvalsh(model.emission.family.covariance).min() > 1e-12
    assert np.isfinite([model.log_likelihood(x), model.decode(x).log_probability]).all()


@pytest.fixture(scope="module")
def funds(shared_data):
    return pd.read_csv(shared_data / "fedfunds.csv", index_col="quarter")


def test_federal_funds_with_statas_probabilities(shared_data, funds):
    fit = sj.fit(funds.fedfunds, sj.Gaussian(structure="tied"), states=2, start="stationary")
    model, stata = fit.model, pd.read_csv(shared_data / "fedfunds_stata_probs.csv")
    mean, sd = model.emission.mean[:, 0], np.sqrt(model.emission.variance[0, 0])
    assert fit.log_likelihood == pytest.approx(-508.63592, abs=1e-5)
    found = [*mean, sd, *model.transitions.matrix.diagonal()]
    assert_allclose(found, [3.70877, 9.556793, 2.107562, 0.98209, 0.94964], rtol=1e-4)
    assert_allclose(model.filter(funds)[0], stata.filtered_low, atol=5e-4)
    assert_allclose(model.smooth(funds)[0], stata.smoothed_low, atol=5e-4)
    low, high = stats.norm.cdf(funds.fedfunds.to_numpy(), mean[:, None], sd)
    assert_allclose(
        special.ndtr(sj.residuals(model, funds)), high + stata.predicted_low * (low - high), atol=5e-4
    )


def test_federal_funds_with_a_lag(funds):
    fit = sj.fit(funds, sj.Regression("fedfunds", lags=1, structure="tied"), states=2, start="stationary")
    emission = fit.model.emission
    assert (fit.log_likelihood, fit.n_rows) == (pytest.approx(-264.71069, abs=1e-5), len(funds) - 1)
    order = emission.coefficients.ravel().argsort()
    found = [
        *emission.intercept[order, 0],
        *emission.coefficients[order, 0, 0],
        emission.variance[0, 0] ** 0.5,
    ]
    assert_allclose(found, [0.724457, -0.098876, 0.763142, 1.061174, 0.691576], atol=5e-4)


def test_federal_funds_with_covariates(funds):
    """statsmodels' MarkovRegression reaches -229.25614 on the rows from the fifth on."""
    emission = sj.Regression("fedfunds", covariates=["ogap", "inf"], lags=1, structure="tied")
    fit = sj.fit(funds, emission, states=2, start="stationary")
    assert (fit.log_likelihood, fit.n_rows) == (pytest.approx(-229.25614, abs=1e-5), len(funds) - 4)


def test_elk(shared_data):
    tracks = sj.Sequences.from_table(pd.read_csv(shared_data / "elk.csv"), by="id")
    emission = sj.Independent(step_km=sj.ZeroInflated(sj.Gamma()), angle=sj.VonMises())
    fit = sj.fit(tracks, emission, states=2, transitions=sj.Logistic(["dist_water_m"]))
    assert fit.log_likelihood > -1884.747 - 1e-3
    assert_allclose(fit.model.emission.step_km.family.mean, [0.355, 3.36], rtol=0.01)
