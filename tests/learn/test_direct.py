import numpy as np
import pytest
from checks import two_levels
from numpy.testing import assert_allclose

import sojourn as sj
from sojourn.learn.gradient import Objective
from sojourn.learn.run import RunOptions
from sojourn.learn.training_set import TrainingSet
from sojourn.parameters.estimation import NO_SETTINGS

STICKY = [[0.8, 0.2], [0.3, 0.7]]


class Mirrored(sj.Emission):
    """Two states at plus and minus one distance, with one spread: parameters tied by a formula."""

    distance = sj.Parameter(sj.Positive())
    sd = sj.Parameter(sj.Positive())

    def log_density(self, block):
        return -0.5 * ((block - self.distance * np.array([-1, 1])) / self.sd) ** 2 - np.log(
            self.sd * 2.5066282746
        )

    def guess(self, block, n_states, rng):
        return self.filled(distance=block.std() * rng.random(()), sd=np.array(block.std()))


def test_the_gradient_is_that_of_the_likelihood():
    emission = sj.Gaussian([[0, 1], [2, 0]], covariance=[[1, 0.3], [0.3, 2]], structure="tied")
    model = sj.HMM(STICKY, emission, start=[0.4, 0.6], end=[0.1, 0.05])
    x = [model.sample(n, seed=n)[0] for n in (20, 9)]
    data = TrainingSet.of_rows(model.prepare(sj.Sequences(x)), model)
    surface = Objective(model, data, RunOptions(NO_SETTINGS, sj.Threads()))
    steps = 1e-5 * np.eye(model.n_parameters)
    scores = [
        [model.from_vector(surface.origin + sign * step).log_likelihood(x) for step in steps]
        for sign in (1, -1)
    ]
    assert_allclose(surface.at(surface.origin)[1], np.subtract(*scores) / 2e-5, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-8, 0), (1, 1e9)])
@pytest.mark.parametrize("options", [{}, {"fixed": "start"}, {"priors": {"transitions": 5}}], ids=str)
def test_it_ends_where_em_does(scale, offset, options):
    x = two_levels() * scale + offset
    emission = sj.Gaussian(offset + scale * np.array([1, 3]), [4 * scale**2] * 2, structure="tied")
    direct, em = (
        sj.fit(x, sj.HMM(STICKY, emission), method=method, **options) for method in ("direct", "em")
    )
    assert direct.converged
    assert direct.log_likelihood == pytest.approx(em.log_likelihood, abs=1e-3)
    assert direct.n_parameters == em.n_parameters


def test_the_cap_is_not_convergence():
    fit = sj.fit(two_levels(), sj.HMM(STICKY, sj.Gaussian([1, 3], [4, 4])), method="direct", max_iter=2)
    assert (fit.converged, fit.n_iterations) == (False, 2)


def test_a_family_needs_only_a_density():
    x = two_levels() - 2.5
    fit = sj.fit(x, Mirrored(), states=2, method="direct", restarts=3)
    assert_allclose([fit.model.emission.distance, fit.model.emission.sd], [2.43, 1.02], atol=0.01)
    with pytest.raises(sj.ModelError, match="method='direct'"):
        sj.fit(x, Mirrored(), states=2)
