"""The means and quantiles of future rows: by formula where there is one, and otherwise by simulation."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from sojourn.analysis.forecast.propagate import Propagation
from sojourn.analysis.forecast.quantiles import invert
from sojourn.analysis.predictive import Predictor
from sojourn.common import limits
from sojourn.common.arrays import Array, log
from sojourn.data.column import Symbol
from sojourn.emissions.base import as_numbers
from sojourn.inference.sequential import blocks
from sojourn.parameters.constraints import wrapped

_CELLS_TO_SEARCH = 8  # for each state, in the search for one quantile


class ForecastSummary:
    """The steps of all `futures`, stacked.

    `states` is (rows, K), `continuing` (rows,), `mean` and `exact` (rows, D), and `quantiles`
    (levels, rows, D). `symbols` is as in `Forecast`.
    """

    def __init__(
        self,
        predictor: Predictor,
        futures: list[Propagation],
        levels: Array,
        n_draws: int,
        rng: np.random.Generator,
    ) -> None:
        self._predictor, self._emission, self._futures = predictor, predictor.model.emission, futures
        self._levels, self._n_draws, self._rng = levels, n_draws, rng
        self._block = np.asfortranarray(np.vstack([future.known() for future in futures]))
        states, going_on = zip(*(future.states() for future in futures), strict=True)
        self.states = np.vstack(states)
        can_end = predictor.model.end is not None
        self.continuing = np.cumprod(going_on, axis=1).ravel() if can_end else np.ones(len(self.states))
        supports = predictor.columns.supports
        self._is_angle = np.array([support == "circle" for support in supports])
        is_number = np.array([not isinstance(support, tuple) for support in supports])
        wanted = ~np.isnan(self.states[:, :1]) & is_number  # a sequence may be sure to have ended

        if self._emission.has_expectation:
            mean, self.exact = self._exact_means(), np.ones(wanted.shape, bool)
        else:
            mean, self.exact = self._simulated_means(), ~wanted
        # An angle's mean comes as that of exp(i angle).
        self.mean = np.where(wanted, np.where(self._is_angle, np.angle(mean), mean.real), np.nan)
        self.quantiles = np.full((len(levels), *wanted.shape), np.nan)
        self.symbols: dict[str, dict[Symbol, Array]] = {}
        for column, support in enumerate(supports):
            if isinstance(support, tuple):
                self._add_symbols(column, support)
            elif self._emission.has_cdf(column):
                self.quantiles[..., column] = self._exact_quantiles(column)
        self._simulate_quantiles(wanted & np.isnan(self.quantiles).any(axis=0))

    def _exact_means(self) -> Array:
        if self._futures[0].lagged:
            return np.vstack([future.means_with_lags() for future in self._futures])
        means = []
        for rows in blocks(self._predictor.problem, 0, len(self._block)):
            weights, by_state = self.states[rows, :, None], self._emission.expectation(self._block[rows])
            means.append((np.where(weights > 0, by_state, 0) * weights).sum(axis=1))
        return np.vstack(means)

    def _exact_quantiles(self, column: int) -> Array:
        """(levels, rows), NaN where a regressor is not known. A circle is cut opposite its mean."""
        result = np.empty((len(self._levels), len(self._block)))
        for cells in blocks(
            self._predictor.problem, 0, result.size, extra_cells=_CELLS_TO_SEARCH * self.states.shape[1]
        ):
            which, rows = np.divmod(np.arange(cells.start, cells.stop), len(self._block))
            levels, tails = self._levels[which], partial(self._log_tails, column, rows)
            if self._is_angle[column]:
                centre = self.mean[rows, column]
                skipped = np.exp(tails(wrapped(np.nan_to_num(centre) + np.pi), np.arange(len(rows)))[0])
                result[which, rows] = centre + wrapped(invert(tails, (levels + skipped) % 1) - centre)
            else:
                result[which, rows] = invert(tails, levels)
        return result

    def _log_tails(self, column: int, rows: Array, values: Array, which: Array) -> Array:
        """`Predictor.log_tails` of each value, in the row `rows[which]`."""
        rows = rows[which]
        return self._predictor.log_tails(values, self._block[rows], column, log(self.states[rows]))

    def _add_symbols(self, column: int, symbols: tuple[Symbol, ...]) -> None:
        """Record the probabilities of a column's symbols; if they are numbers, its mean and quantiles too."""
        limits.require(len(symbols) * len(self.states), limits.RESULT_CELLS, "probabilities of symbols")
        blank = np.full((len(symbols), len(self._predictor.columns.in_block)), np.nan)
        by_state = self._emission.log_tails(np.arange(len(symbols), dtype=float), blank, column)[1]
        probabilities = self.states @ np.exp(by_state).T
        self.symbols[self._predictor.columns.modelled[column]] = dict(
            zip(symbols, probabilities.T, strict=True)
        )
        if not np.isnan(values := as_numbers(symbols)).any():
            self.mean[:, column] = probabilities @ values
            cdf = probabilities[:, values.argsort()].cumsum(axis=1)
            reached = cdf >= self._levels[:, None, None] * (1 - 1e-12)
            found = np.sort(values)[reached.argmax(axis=2)]
            self.quantiles[..., column] = np.where(reached.any(axis=2), found, np.nan)

    def _draws(self, needed: Array) -> Iterator[tuple[int, Array, Array | None]]:
        """Each row's number, draws and their weights, for the sequences in which any row is needed."""
        for number, future in enumerate(self._futures):
            first = number * future.steps
            if needed[first : first + future.steps].any():
                for row, (values, weights) in enumerate(future.draws(self._n_draws, self._rng), first):
                    yield row, values, weights

    def _simulated_means(self) -> Array:
        mean = np.full((len(self._block), len(self._is_angle)), np.nan, complex)
        for row, values, weights in self._draws(np.ones(len(mean), bool)):
            mean[row] = np.average(np.where(self._is_angle, np.exp(1j * values), values), 0, weights)
        return mean

    def _simulate_quantiles(self, needed: Array) -> None:
        self.exact &= ~needed
        for row, values, weights in self._draws(needed):
            for d in np.flatnonzero(needed[row]):
                cells, centre = values[:, d], self.mean[row, d]
                cells = centre + wrapped(cells - centre) if self._is_angle[d] else cells
                self.quantiles[:, row, d] = _quantiles_of(cells, weights, self._levels)


def _quantiles_of(draws: Array, weights: Array | None, levels: Array) -> Array:
    """The least draws at which the share so far reaches each level; NaN if any draw is."""
    if weights is not None:
        return np.asarray(np.quantile(draws, levels, weights=weights, method="inverted_cdf"))
    ordered = np.sort(draws)  # far quicker than np.quantile
    return np.where(np.isnan(ordered[-1]), np.nan, ordered[np.ceil(levels * len(draws)).astype(int) - 1])
