import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from sojourn.analysis.forecast.quantiles import invert
from sojourn.kernels.futures import draw_moves

LEVELS = np.array([1e-12, 0.025, 0.3, 0.5, 0.9, 1 - 1e-9])


def inverted(law, levels=LEVELS):
    """The quantiles, and the number of calls that they took."""
    calls = []

    def log_tails(values, which):
        calls.append(which)
        with np.errstate(all="ignore"):
            if hasattr(law, "logpmf"):
                return np.array([law.logcdf(np.ceil(values) - 1), law.logpmf(values), law.logsf(values)])
            return np.array([law.logcdf(values), np.full(len(values), -np.inf), law.logsf(values)])

    return invert(log_tails, levels), len(calls)


@pytest.mark.parametrize(
    "law", [stats.norm(), stats.norm(1e9, 1e-3), stats.norm(0, 1e-30), stats.gamma(0.3), stats.t(1.5, -4)]
)
def test_smooth_quantiles_are_found_to_rounding(law):
    assert_allclose(inverted(law)[0], law.ppf(LEVELS), rtol=1e-9, atol=1e-15 * (law.ppf(0.9) - law.ppf(0.1)))


@pytest.mark.parametrize("law", [stats.poisson(0.1), stats.poisson(7), stats.poisson(1e6)])
def test_counts_are_exact(law):
    assert_array_equal(inverted(law, LEVELS[1:-1])[0], law.ppf(LEVELS[1:-1]))


def test_a_level_on_a_step_takes_the_least_value():
    assert inverted(stats.bernoulli(0.5), np.array([0.5]))[0] == 0


@pytest.mark.parametrize("law", [stats.norm(2, 3), stats.gamma(2), stats.poisson(7)])
def test_few_calls_are_needed(law):
    assert inverted(law, LEVELS[1:-1])[1] < 20


def test_moves_are_those_of_a_search_in_the_running_sum():
    rng = np.random.default_rng(0)
    offsets, targets = np.array([0, 1, 1, 8, 12]), rng.integers(4, size=12).astype(np.uint32)
    cumulative = np.append(0, (rng.random(12) * (np.arange(12) % 4 != 3)).cumsum())
    before, uniforms = rng.integers(4, size=500), rng.random(500)
    draw_moves(offsets, targets, cumulative, uniforms, after := before.copy())
    low, high = cumulative[offsets[before]], cumulative[offsets[before + 1]]
    edges = cumulative.searchsorted(low + (high - low) * uniforms, "right") - 1
    assert_array_equal(after, np.where(before == 1, 1, targets[edges]))
