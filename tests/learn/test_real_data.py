"""Published and independently measured results, with default settings."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import sojourn as sj


@pytest.fixture(scope="module")
def returns(shared_data):
    return np.log(pd.read_csv(shared_data / "sp500_1999_2018.csv", index_col="date").close).diff().dropna()


def sds(fit):
    return np.sort(np.sqrt(fit.model.emission.variance.ravel()))


def test_casino(shared_data):
    table = pd.read_csv(shared_data / "casino.csv")
    coins = sj.Categorical([[0.5, 0.5], [0.8, 0.2]], symbols="HT")
    model = sj.HMM([[0.95, 0.05], [0.1, 0.9]], coins, states=["fair", "loaded"])
    viterbi, posterior = model.decode(table.toss), model.decode(table.toss, "posterior")
    assert_allclose([model.log_likelihood(table.toss), viterbi.log_probability], [-250.565121, -284.748483])
    assert [(path.names == table.true_state).mean() for path in (posterior, viterbi)] == [0.79, 0.7625]
    assert (viterbi.states != posterior.states).sum() == 51


def test_two_coins(shared_data):
    fit = sj.fit(pd.read_csv(shared_data / "two_coins.csv").toss, sj.Bernoulli(), states=2, start="free")
    assert fit.log_likelihood == pytest.approx(-97.7934, abs=1e-4)
    found = [*fit.model.emission.p, *fit.model.transitions.matrix.diagonal()]
    assert_allclose(found, [0.0807, 0.8741, 0.9363, 0.8746], atol=2e-4)


def test_two_regimes(shared_data):
    table = pd.read_csv(shared_data / "two_regimes.csv")
    fit = sj.fit(table["return"], sj.Gaussian(), states=2, start="free")
    assert fit.log_likelihood == pytest.approx(5140.120, abs=1e-3)
    assert_allclose(sds(fit), [0.004917, 0.020022], atol=1e-6)
    volatile = fit.model.decode(table["return"]).states == fit.model.emission.variance.argmax()
    assert (volatile == table.true_state).mean() == pytest.approx(0.9987, abs=1e-4)


def test_sp500_regimes(returns):
    fit = sj.fit(returns, sj.Gaussian(), states=2, start="free")
    assert_allclose(sds(fit), [0.006846, 0.018056], atol=1e-6)
    assert_allclose(np.sort(fit.model.transitions.matrix.diagonal()), [0.97745, 0.98798], atol=2e-5)
    volatile = fit.model.decode(returns).names == fit.model.emission.variance.argmax()
    assert volatile["2008-09-15":"2009-03-31"].all()
    assert not volatile["2017-01-01":"2017-12-31"].any()


def test_a_calm_month_filters_as_calm(returns):
    model = sj.fit(returns[:"2016-12-31"], sj.Gaussian(), states=2).model
    calm = model.emission.variance.argmin()
    assert model.filter(returns["2017-06-01":"2017-06-30"])[calm].min() > 0.7


@pytest.mark.parametrize(("states", "best"), [(2, 16032.353), (3, 16263.269)])
def test_sp500_from_any_seed(returns, states, best):
    assert all(
        sj.fit(returns, sj.Gaussian(), states, seed=seed, start="free").log_likelihood > best - 1e-3
        for seed in range(5)
    )


@pytest.mark.parametrize(("states", "best"), [(2, -341.8787), (3, -328.5275), (4, -326.6749)])
def test_earthquakes_from_any_seed(shared_data, states, best):
    counts = pd.read_csv(shared_data / "earthquakes.csv")["count"]
    fits = [sj.fit(counts, sj.Poisson(), states, seed=seed, start="free") for seed in range(5)]
    assert min(fit.log_likelihood for fit in fits) > best - 1e-4
    if states == 3:
        assert_allclose(fits[0].model.emission.rate, [13.134, 19.713, 29.710], atol=2e-3)
