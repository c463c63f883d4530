"""`gradient` of `Logistic` and `Durations`, against differences of the expected log-probability."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sojourn as sj

NEXT = [[0, 0.3, 0.7], [1, 0, 0], [0.5, 0.5, 0]]
DWELL = [[0.1, 0.2, 0.3, 0.4], [0.5, 0, 0.4, 0.1], [0.3, 0.7, 0, 0]]
ODDS = np.random.default_rng(0).normal(size=(3, 3, 3)) * (1 - np.eye(3))[..., None]
KINDS = {
    "logistic": sj.Logistic(["a", "b"], ODDS[..., 0], ODDS[..., 1:], centre=[1, 0]),
    "poisson": sj.Durations("poisson", NEXT, duration=[1.5, 6, 90]),
    "negative binomial": sj.Durations(None, NEXT, duration=[3, 6, 20], regularity=[0.4, 1, 300]),
    "few ages": sj.Durations(None, NEXT, duration=[3, 6, 9], regularity=[0.4, 2, 5], ages=[1, 2, 8]),
    "free": sj.Durations("free", NEXT, dwell=DWELL, tail=[0.2, 0.6, 1]),
    "one free age": sj.Durations("free", NEXT, dwell=np.ones((3, 1)), tail=[0.2, 0.6, 0.5]),
}


@pytest.mark.parametrize("end", [None, [0.1, 0, 0.4]])
@pytest.mark.parametrize("kind", KINDS)
def test_gradient(kind, end):
    transitions, rng, start = KINDS[kind].with_end(end), np.random.default_rng(0), np.ones(3) / 3
    z = rng.normal(size=(50, 2)) if transitions.covariate_names() else None

    def logs(vector):
        chain = transitions.from_vector(vector).chain(start)
        return chain.log_probabilities_into(z), chain.log_start, chain.log_end

    vector, chain = transitions.to_vector(), transitions.chain(start)
    reached = chain.start
    for _ in range(chain.size * (z is None)):
        reached = np.maximum(reached, reached @ chain.matrix(chain.probabilities))
    moves, starts, ends = counts = [rng.random(own.shape) * (own > -np.inf) for own in logs(vector)]
    moves *= reached[chain.sources] > 0
    found = transitions.gradient(transitions.statistics(z, moves[0] if z is None else moves), starts, ends)
    assert transitions.has_gradient
    assert {path: own.shape for path, own in found.items()} == {
        item.path: item.value.shape for item in transitions.walk()
    }

    def objective(vector):
        return sum(n[n > 0] @ own[n > 0] for n, own in zip(counts, logs(vector), strict=True))

    def linear(vector):
        return sum((found[item.path] * item.value).sum() for item in transitions.from_vector(vector).walk())

    for step in 1e-5 * np.eye(len(vector)):
        ours, right = ((f(vector + step) - f(vector - step)) / 2e-5 for f in (linear, objective))
        assert_allclose(ours, right, rtol=1e-6, atol=1e-6)
