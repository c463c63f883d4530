"""Counts of several outcomes in each row."""

from typing import Self

import numpy as np

from sojourn.common.arrays import Array, ArrayLike, divide
from sojourn.common.checks import require_count
from sojourn.emissions.base import in_every_row, refuse_cells
from sojourn.emissions.categorical import initialise_without_zeros, scatter_around
from sojourn.emissions.shared import log_cdf
from sojourn.emissions.shared.summed import Summed
from sojourn.emissions.shared.univariate import COUNTS, count_form, distinct, is_within, representatives
from sojourn.kernels.emission.cell_forms import Counts
from sojourn.kernels.emission.cells import add_log_densities, condition_on_totals
from sojourn.kernels.emission.moments import products
from sojourn.parameters.constraints import Simplex
from sojourn.parameters.estimation import FitSettings
from sojourn.parameters.parameter import Parameter, derived
from sojourn.parameters.registry import built_in


@built_in
class Multinomial(Summed, separable_states=True):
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

    def _add_log_density(self, held: Array, n: int, total: Array | None) -> Array:
        total = add_log_densities(self._form, COUNTS, held, total)
        condition_on_totals(self._form, held, total)
        return total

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
        totals = block.sum(axis=1)
        levels, keys = distinct(values)
        keys = keys + len(levels) * distinct(np.nan_to_num(totals))[1]
        # Complete rows with one value and one total have the same tails.
        rows, codes = representatives(np.where(np.isnan(totals), -1 - np.arange(len(block)), keys))
        return log_cdf.by_code(self._binomial_tails(values[rows], block[rows], column).swapaxes(1, 2), codes)

    def _binomial_tails(self, values: Array, block: Array, column: int) -> Array:
        is_missing = np.isnan(block[:, column, None])
        total = np.where(is_missing, self.trials or 1, np.nansum(block, axis=1, keepdims=True))
        others = (is_missing | ~np.isnan(block)) & (np.arange(block.shape[1]) != column)
        own, rest = self.probabilities[:, column], others @ self.probabilities.T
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


def _log_binomial(x: Array, total: Array, p: Array, q: Array) -> Array:
    from scipy.special import gammaln, xlogy

    counts = np.clip(np.floor(x), 0, total)
    ways = gammaln(total + 1) - gammaln(counts + 1) - gammaln(total - counts + 1)
    return np.where(x == counts, ways + xlogy(counts, p) + xlogy(total - counts, q), -np.inf)
