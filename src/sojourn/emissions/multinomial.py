"""Counts of several outcomes in each row."""

import math
from functools import cache
from typing import Self

import numpy as np

from sojourn.common.arrays import Array, ArrayLike, divide
from sojourn.common.checks import require_count
from sojourn.emissions.base import Emission, in_every_row, refuse_cells
from sojourn.emissions.categorical import initialise_without_zeros, scatter_around
from sojourn.emissions.shared import log_cdf
from sojourn.emissions.shared.univariate import COUNTS, count_form, is_within
from sojourn.kernels.emission.cell_forms import Counts
from sojourn.kernels.emission.cells import log_densities
from sojourn.kernels.emission.moments import products
from sojourn.parameters.constraints import Simplex
from sojourn.parameters.estimation import FitSettings
from sojourn.parameters.parameter import Parameter, derived
from sojourn.parameters.registry import built_in


@built_in
class Multinomial(Emission, separable_states=True):
    """A column of counts for each of D outcomes.

    The likelihood is conditional on each row's total; with cells missing, on the total of the others.

    Args:
        probabilities: (K, D), with rows that sum to 1.
        trials: The total of each row that is drawn. If it is not given, a fit sets it to the median total.

    Examples:
        >>> fitted = sj.fit(np.array([[3, 1], [5, 1]]), sj.Multinomial(), states=1).model.emission
        >>> fitted.probabilities.round(2)
        array([[0.8, 0.2]])
    """

    short_name = "multinomial"
    is_discrete = True
    takes_priors = ("probabilities",)
    probabilities = Parameter(Simplex(), "state", "column")
    trials: int | None

    def __init__(self, probabilities: ArrayLike | None = None, trials: int | None = None) -> None:
        trials = None if trials is None else require_count("trials", trials, 1)
        super().__init__(probabilities=probabilities, trials=trials)

    @derived
    def _form(self) -> Counts:
        return count_form(np.zeros(self.probabilities.shape), self.probabilities)

    def log_density(self, block: Array) -> Array:
        density = log_densities(self._form, COUNTS, block).T
        orderings = _log_gamma()(np.einsum("nd->n", block) + 1)
        if not math.isfinite(np.einsum("n->", orderings)):  # a cell is missing or invalid
            totals = np.where(is_within(COUNTS, block), block, 0.0).sum(axis=1)
            share = self.probabilities @ ~np.isnan(block).T
            orderings = _log_gamma()(totals + 1) - totals * np.log(np.where(share > 0, share, 1.0))
        density += orderings
        return density.T

    def statistics(self, block: Array, weights: Array) -> Array:
        missing = np.isnan(block)
        counts = np.where(missing, 0.0, block)
        totals = products(weights, counts)
        if missing.any():  # add the counts that the missing cells are expected to have held
            share = ~missing @ self.probabilities.T
            trials = weights * counts.sum(axis=1, keepdims=True) / np.where(share > 0, share, 1.0)
            totals = totals + products(trials, missing) * self.probabilities
        return totals

    def gradient(self, statistics: Array) -> dict[str, Array]:
        return {"probabilities": divide(statistics, self.probabilities)}

    def _reestimate(self, statistics: Array, settings: FitSettings) -> Self:
        return self.replace(probabilities=settings.estimate_rows(self, "probabilities", statistics))

    def log_tails(self, values: Array, block: Array, column: int) -> Array:
        """Binomial, given the total of the cells present; or of `trials`, if this one is not."""
        is_missing = np.isnan(block[:, column, None])
        total = np.where(is_missing, self.trials or 1, np.nansum(block, axis=1, keepdims=True))
        others = (is_missing | ~np.isnan(block)) & (np.arange(block.shape[1]) != column)
        own, rest = self.probabilities[:, column], (self.probabilities @ others.T).T
        p, q, x = divide(own, own + rest), divide(rest, own + rest, 1.0), values[:, None]

        def split(counts: Array) -> log_cdf.Pair:
            lower, upper = log_cdf.beta(np.maximum(total - counts, 1), np.maximum(counts + 1, 1), q, p)
            outside = [counts < 0, counts >= total]
            return np.select(outside, [-np.inf, 0.0], lower), np.select(outside, [0.0, -np.inf], upper)

        return np.stack([split(np.ceil(x) - 1)[0], _log_binomial(x, total, p, q), split(np.floor(x))[1]])

    def expectation(self, block: Array) -> Array:
        return in_every_row((self.trials or 1) * self.probabilities, block)

    def sample(self, states: Array, block: Array, rng: np.random.Generator) -> Array:
        return rng.multinomial(self.trials or 1, self.probabilities[states])

    def guess(self, block: Array, n_states: int, rng: np.random.Generator) -> Self:
        guessed = self.filled(probabilities=scatter_around(np.nansum(block, axis=0), n_states, rng))
        return guessed.replace(trials=self.trials or max(1, int(np.median(np.nansum(block, axis=1)))))

    def initialise(
        self, block: Array, weights: Array, rng: np.random.Generator, settings: FitSettings
    ) -> Self:
        return initialise_without_zeros(self, block, weights, rng, settings)

    def check(self, block: Array, titles: list[str]) -> None:
        bad = ~np.isnan(block) & ~is_within(COUNTS, block)
        refuse_cells(block, bad, titles, "but Multinomial needs counts: whole numbers from 0")

    def clustering_features(self, block: Array, rng: np.random.Generator) -> Array:
        return np.asarray(np.sqrt(block / np.maximum(np.nansum(block, axis=1, keepdims=True), 1)))


@cache
def _log_gamma() -> np.ufunc:
    """SciPy's, imported on first use and not for every live row."""
    from scipy.special import gammaln

    return gammaln


def _log_binomial(x: Array, total: Array, p: Array, q: Array) -> Array:
    from scipy.special import gammaln, xlogy

    counts = np.clip(np.floor(x), 0, total)
    ways = gammaln(total + 1) - gammaln(counts + 1) - gammaln(total - counts + 1)
    return np.where(x == counts, ways + xlogy(counts, p) + xlogy(total - counts, q), -np.inf)
