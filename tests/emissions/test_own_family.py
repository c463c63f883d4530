"""The family that docs/own-family.md builds, and what `check_emission` says of faulty versions of it."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sojourn as sj
from sojourn.testing import check_emission

PAGE = (Path(__file__).parents[2] / "docs" / "own-family.md").read_text("utf-8")
exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], NAMES := {"__name__": "docs"})
Exponential = NAMES["Exponential"]
MATRIX, MEANS = [[0.9, 0.1], [0.2, 0.8]], [1.0, 10.0]


def variant(**methods):
    return type("Variant", (Exponential,), methods)(1 / np.array(MEANS))


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"log_density": lambda self, block: Exponential.log_density(self, block) + 0.2}, "sums to 1.2"),
        ({"log_density": lambda self, block: np.log(self.rate) - self.rate * block}, "missing cells"),
        (
            {"statistics": lambda self, b, w: np.divide(Exponential.statistics(self, b, w), len(b))},
            "do not add",
        ),
        ({"update": lambda self, s: self.replace(rate=1.2 * s[0] / s[1])}, "falls|stop short"),
        (
            {"sample": lambda self, states, block, rng: rng.exponential(1.3 / self.rate[states])},
            "not recovered",
        ),
        ({"guess": lambda self, block, n, rng: self.replace(rate=np.ones(n))}, "guess changes values"),
        ({"cdf": lambda self, values, column: 1 - Exponential.cdf(self, values, column) ** 2}, "the cdf"),
        ({"mean": property(lambda self: self.rate)}, "the mean of state 1"),
    ],
)
def test_the_check_names_each_fault(methods, message):
    with pytest.raises(AssertionError, match=message):
        check_emission(variant(**methods))


def test_a_cdf_and_a_mean_give_what_the_librarys_gamma_does():
    own, gamma = sj.HMM(MATRIX, variant()), sj.HMM(MATRIX, sj.Gamma([1, 1], MEANS))
    x = own.sample(50, seed=0)[0]
    assert_allclose(sj.residuals(own, x), sj.residuals(gamma, x), atol=1e-9)
    found, right = sj.forecast(own, x), sj.forecast(gamma, x)
    assert_allclose([found.mean, *found.quantiles.values()], [right.mean, *right.quantiles.values()])


def test_without_them_forecasts_are_simulated_and_residuals_refused():
    bare, x = sj.HMM(MATRIX, variant(cdf=sj.Emission.cdf, mean=None)), [0.5, 12.0]
    found, right = sj.forecast(bare, x, 2), sj.forecast(sj.HMM(MATRIX, variant()), x, 2)
    assert not found.exact.any()
    assert_allclose([found.mean, found.quantiles[0.9]], [right.mean, right.quantiles[0.9]], rtol=0.02)
    with pytest.raises(sj.ModelError, match="no residuals for column 'x': Variant has no cdf"):
        sj.residuals(bare, x)
