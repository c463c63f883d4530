"""A user's family that lacks a method."""

import numpy as np
import pytest

import sojourn as sj

WAITS = np.random.default_rng(0).exponential(np.repeat([1, 20], 100))


class Waits(sj.Emission):
    rate = sj.Parameter(sj.Positive(), "state")
    n_columns = 1

    def __init__(self, rate=None):
        super().__init__(rate=rate)

    def log_density(self, block):
        return np.where(np.isnan(block), 0.0, np.log(self.rate) - self.rate * block)

    def guess(self, block, n_states, rng):
        return self.filled(rate=rng.lognormal(size=n_states) / np.nanmean(block))


class Unfinished(sj.Emission):
    rate = sj.Parameter(sj.Positive(), "state")

    def __init__(self, rate=None):
        super().__init__(rate=rate)


@pytest.mark.parametrize(
    "family", [sj.Independent(wait=Waits()), sj.Mixture(Waits()), sj.Mixture(sj.ZeroInflated(Waits()))]
)
def test_a_wrapped_family_without_an_m_step_is_fitted_directly(family):
    data = {"wait": WAITS}
    with pytest.raises(sj.ModelError, match="method='direct'"):
        sj.fit(data, family, states=2)
    fit = sj.fit(data, family, states=2, method="direct", restarts=2, max_iter=60)
    assert abs(fit.model.decode(data).states[:100].mean() - fit.model.decode(data).states[100:].mean()) > 0.9


def test_a_missing_method_is_named():
    model = sj.HMM(np.full((2, 2), 0.5), Unfinished([1, 2]))
    with pytest.raises(NotImplementedError, match="Unfinished has no log_density method"):
        model.log_likelihood(WAITS)
    with pytest.raises(NotImplementedError, match="Unfinished has no sample method"):
        model.sample(5)
    with pytest.raises(NotImplementedError, match="Unfinished has no guess method"):
        sj.fit(WAITS, Unfinished(), states=2, method="direct")
    with pytest.raises(sj.ModelError, match="Waits has no update method"):
        sj.OnlineEM(sj.HMM(np.full((2, 2), 0.5), Waits([1, 2])))
