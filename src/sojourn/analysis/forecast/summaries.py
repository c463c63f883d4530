"""The means and quantiles of rows not yet seen: by formula where there is one, or else by simulation."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeAlias

import numpy as np

from sojourn.analysis.forecast.quantiles import invert
from sojourn.analysis.predictive import mixed_tails
from sojourn.common import limits
from sojourn.common.arrays import Array, log, slices
from sojourn.data.column import Symbol
from sojourn.emissions.base import Emission, as_numbers
from sojourn.emissions.schema import ColumnSchema
from sojourn.parameters.constraints import wrapped

_BLOCK_CELLS, _FEWEST_ROWS = 1 << 16, 16
_CELLS_TO_SEARCH = 8  # for each state, in the search for one quantile

Draws: TypeAlias = tuple[int, Array, Array | None]
"""A row's number, its simulated values (draws, D), and their weights (draws,) or None."""


class RowSummary:
    """Rows whose `states` have these probabilities (rows, K), and whose `block` has NaN for what is unknown.

    `simulate` gives draws for at least those rows in which a mask (rows, D) is set, if it can. `means` are
    the exact ones, where the block alone does not give them.

    `mean` and `exact` are (rows, D), and `quantiles` (levels, rows, D). `symbols` is as in `Forecast`, for
    columns of up to `most_symbols`.
    """

    def __init__(
        self,
        emission: Emission,
        columns: ColumnSchema,
        states: Array,
        block: Array,
        levels: Array,
        simulate: Callable[[Array], Iterator[Draws]],
        means: Array | None = None,
        most_symbols: float = math.inf,
    ) -> None:
        self._emission, self._columns, self._levels, self._simulate = emission, columns, levels, simulate
        self.states, self._block, supports = states, np.asfortranarray(block), columns.supports
        self._is_angle = np.array([support == "circle" for support in supports])
        is_number = np.array([not isinstance(support, tuple) for support in supports])
        wanted = ~np.isnan(self.states[:, :1]) & is_number  # a sequence may be sure to have ended

        if self._emission.has_expectation:
            mean, self.exact = self._exact_means() if means is None else means, np.ones(wanted.shape, bool)
            if (
                not columns.is_linear and (unknown := wanted & np.isnan(mean)).any()
            ):  # it follows rows to come
                mean, self.exact = np.where(unknown, self._simulated_means(unknown), mean), ~unknown
        else:
            mean, self.exact = self._simulated_means(wanted), ~wanted
        # An angle's mean comes as that of exp(i angle).
        self.mean = np.where(wanted, np.where(self._is_angle, np.angle(mean), mean.real), np.nan)
        self.quantiles = np.full((len(levels), *wanted.shape), np.nan)
        self.symbols: dict[str, dict[Symbol, Array]] = {}
        for column, support in enumerate(supports):
            if isinstance(support, tuple):
                if len(support) <= most_symbols:
                    self._add_symbols(column, support)
            elif self._emission.has_cdf(column):
                self.quantiles[..., column] = self._exact_quantiles(column)
        self._simulate_quantiles(wanted & np.isnan(self.quantiles).any(axis=0))

    def _slices(self, length: int, cells_by_state: int) -> Iterator[slice]:
        cells = cells_by_state * self.states.shape[1] + self._block.shape[1]
        return slices(length, max(_BLOCK_CELLS // cells, _FEWEST_ROWS))

    def _exact_means(self) -> Array:
        means = []
        for rows in self._slices(len(self._block), len(self._is_angle)):
            weights, by_state = self.states[rows, :, None], self._emission.expectation(self._block[rows])
            means.append((np.where(weights > 0, by_state, 0) * weights).sum(axis=1))
        return np.vstack(means)

    def _exact_quantiles(self, column: int) -> Array:
        """(levels, rows), NaN where a regressor is not known. A circle is cut opposite its mean."""
        result = np.empty((len(self._levels), len(self._block)))
        for cells in self._slices(result.size, _CELLS_TO_SEARCH):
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
        """`mixed_tails` of each value, in the row `rows[which]`."""
        rows = rows[which]
        return mixed_tails(self._emission, values, self._block[rows], column, log(self.states[rows]))

    def _add_symbols(self, column: int, symbols: tuple[Symbol, ...]) -> None:
        """Record the probabilities of a column's symbols; if they are numbers, its mean and quantiles too."""
        limits.require(len(symbols) * len(self.states), limits.RESULT_CELLS, "probabilities of symbols")
        probabilities = self._probabilities_of_symbols(column, len(symbols))
        self.symbols[self._columns.modelled[column]] = dict(zip(symbols, probabilities.T, strict=True))
        if not np.isnan(values := as_numbers(symbols)).any():
            self.mean[:, column] = probabilities @ values
            cdf = probabilities[:, values.argsort()].cumsum(axis=1)
            reached = cdf >= self._levels[:, None, None] * (1 - 1e-12)
            found = np.sort(values)[reached.argmax(axis=2)]
            self.quantiles[..., column] = np.where(reached.any(axis=2), found, np.nan)

    def _probabilities_of_symbols(self, column: int, count: int) -> Array:
        """(rows, V)."""
        codes = np.arange(count, dtype=float)
        if self._columns.is_linear:  # then no regressor bears on a symbol
            blank = np.full((count, len(self._columns.in_block)), np.nan)
            return np.asarray(self.states @ np.exp(self._emission.log_tails(codes, blank, column)[1]).T)
        rows = np.arange(len(self._block))
        found = np.exp([self._log_tails(column, rows, np.full(len(rows), code), rows)[1] for code in codes]).T
        unknown = np.zeros(self.exact.shape, bool)
        unknown[:, column] = np.isnan(found[:, 0]) & ~np.isnan(self.states[:, 0])
        self.exact &= ~unknown
        for row, values, weights in self._simulate(unknown):
            if unknown[row, column]:
                counts = np.bincount(values[:, column].astype(np.intp), weights, count)
                found[row] = counts / counts.sum()
        return np.asarray(found)

    def _simulated_means(self, needed: Array) -> Array:
        mean = np.full(needed.shape, np.nan, complex)
        for row, values, weights in self._simulate(needed):
            mean[row] = np.average(np.where(self._is_angle, np.exp(1j * values), values), 0, weights)
        return mean

    def _simulate_quantiles(self, needed: Array) -> None:
        self.exact &= ~needed
        for row, values, weights in self._simulate(needed):
            for d in np.flatnonzero(needed[row]):
                cells, centre = values[:, d], self.mean[row, d]
                cells = centre + wrapped(cells - centre) if self._is_angle[d] else cells
                self.quantiles[:, row, d] = quantiles_of(cells, weights, self._levels)


def quantiles_of(draws: Array, weights: Array | None, levels: Array) -> Array:
    """The least draws at which the share so far reaches each level; NaN if any draw is."""
    if weights is not None:
        return np.asarray(np.quantile(draws, levels, weights=weights, method="inverted_cdf"))
    ordered = np.sort(draws)  # far quicker than np.quantile
    return np.where(np.isnan(ordered[-1]), np.nan, ordered[np.ceil(levels * len(draws)).astype(int) - 1])
