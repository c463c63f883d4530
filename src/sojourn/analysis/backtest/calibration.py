"""Judging predictions: how often their quantiles were passed, and how much better they scored."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.special import chdtrc, ndtri, xlogy

from sojourn.analysis.predictions import Predicted
from sojourn.common.arrays import Array, divide
from sojourn.emissions.schema import ColumnSchema
from sojourn.parameters.constraints import wrapped

COVERAGE_COLUMNS = (
    "column",
    "level",
    "rows",
    "passed",
    "rate",
    "expected_rate",
    "p_coverage",
    "p_independence",
)


def passes(found: Predicted, columns: ColumnSchema, levels: Array) -> Array:
    """(n, L, D): 1 if a value fell below a level up to 0.5, or above a higher one; NaN if it is not known.

    A count that equals its quantile passes by its randomised residual, so the nominal rate holds for it too.
    """
    is_angle = np.array([support == "circle" for support in columns.supports])
    values = np.where(is_angle, found.mean + wrapped(found.observed - found.mean), found.observed)[:, None]
    sign = np.where(levels <= 0.5, -1, 1)[:, None]
    excess = sign * (values - found.quantiles)
    by_lot = sign * (found.residuals[:, None] - ndtri(levels)[:, None]) > 0
    is_symbolic = np.array([isinstance(support, tuple) for support in columns.supports])
    return np.where(np.isnan(excess) | is_symbolic, np.nan, np.where(excess == 0, by_lot, excess > 0))


def coverage(passed: Array, sequences: Array, names: tuple[str, ...], levels: Array) -> dict[str, Array]:
    """A row for each column and level, from `passes` and the number of each stacked row's sequence."""

    def lines() -> Iterator[tuple[object, ...]]:
        for d, name in enumerate(names):
            for i, level in enumerate(levels.tolist()):
                if (is_known := ~np.isnan(passed[:, i, d])).any():
                    own, rate = passed[is_known, i, d].astype(np.intp), round(min(level, 1 - level), 15)
                    tests = _kupiec(own, rate), _christoffersen(own, sequences[is_known])
                    yield name, level, len(own), own.sum(), own.mean(), rate, *tests

    found = list(lines())
    return {title: np.array([line[i] for line in found]) for i, title in enumerate(COVERAGE_COLUMNS)}


def _p_value(counts: Array, expected: Array) -> float:
    """Of the likelihood-ratio test of counts, with one degree of freedom."""
    return float(chdtrc(1, max(2 * xlogy(counts, divide(counts, expected)).sum(), 0.0)))


def _kupiec(passed: Array, rate: float) -> float:
    """Whether passes come at this rate."""
    return _p_value(np.bincount(passed, minlength=2), len(passed) * np.array([1 - rate, rate]))


def _christoffersen(passed: Array, sequences: Array) -> float:
    """Whether a pass is as likely after a pass as after none. NaN if one of the two never came."""
    pairs = (2 * passed[:-1] + passed[1:])[sequences[:-1] == sequences[1:]]
    counts = np.bincount(pairs, minlength=4).reshape(2, 2)
    if not counts.sum(axis=1).all():
        return math.nan
    return _p_value(counts, np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum())


def mean_and_error(values: Array, ticks: Array) -> tuple[float, float]:
    """The mean, and a standard error from about √n spells of time, within which values may be correlated."""
    if len(values) == 0:
        return math.nan, math.nan
    ranks = np.unique(ticks, return_inverse=True)[1]
    n_spells = math.isqrt(int(ranks.max()) + 1)
    sums = np.bincount(ranks * n_spells // (ranks.max() + 1), values - values.mean())
    error = math.sqrt(sums @ sums * n_spells / (n_spells - 1)) / len(values) if n_spells > 1 else math.nan
    return float(values.mean()), error
