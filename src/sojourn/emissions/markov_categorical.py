"""One symbol in each row, conditional on the previous few.

A word is a symbol with the `order` symbols before it. It is numbered in base V with the oldest symbol first,
so that a table of words, reshaped to (contexts, V), has a row for each context.
"""

from bisect import bisect_right
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array, ArrayLike, divide, log
from sojourn.common.checks import require_count
from sojourn.data.column import Symbol, read_symbols
from sojourn.data.schema import Schema
from sojourn.data.sequences import Sequences
from sojourn.emissions.base import Emission, refuse_cells, require_columns
from sojourn.emissions.categorical import (
    Categorical,
    draw_from_rows,
    initialise_without_zeros,
    scatter_around,
)
from sojourn.emissions.schema import ColumnSchema
from sojourn.errors import DataError, ModelError
from sojourn.kernels.emission.lookup import look_up, tally
from sojourn.parameters.component import log_dirichlet
from sojourn.parameters.constraints import Positive, Simplex
from sojourn.parameters.estimation import FitSettings
from sojourn.parameters.parameter import Parameter, derived
from sojourn.parameters.registry import built_in

MOST_ORDER = 24
_ROWS_SHOWN = 4


def words(codes: Array, order: int, n_symbols: int) -> Array:
    """The number of the word that ends at each of a sequence's codes.

    A code of `n_symbols` is missing. A word that lacks a symbol has the number after the last word's.
    """
    padded = np.pad(codes, (order, 0), constant_values=n_symbols)
    numbers, is_broken = np.zeros(len(codes), np.int32), np.zeros(len(codes), bool)
    for lag in range(order + 1):
        lagged = padded[lag : lag + len(codes)]
        numbers *= n_symbols
        numbers += lagged
        is_broken |= lagged == n_symbols
    numbers[is_broken] = n_symbols ** (order + 1)
    return numbers


def count_words(
    numbers: Array, phases: Array | int, period: int, n_contexts: int, weights: Array, size: int
) -> Array:
    """(K, period * contexts, V): the total of `weights` (n, K) on each word in each phase.

    A number or a phase that is NaN, or a number past the last word's, is not counted.
    """
    n_words = n_contexts * size
    cells = np.where(numbers < n_words, phases * n_words + numbers, np.nan)
    return tally(cells[:, None], weights, period * n_words).reshape(weights.shape[1], -1, size)


def interpolated(counts: Array, smoothing: float) -> Array:
    """Probabilities from counts (..., contexts, V), smoothed towards those of ever shorter contexts."""
    return _normalised(counts + smoothing * _backed_off(counts, smoothing))


def shortened(counts: Array) -> Array:
    """Counts (..., contexts, V), summed over the oldest symbol of the context."""
    size = counts.shape[-1]
    return np.asarray(counts.reshape(*counts.shape[:-2], size, -1, size).sum(axis=-3))


def _backed_off(counts: Array, smoothing: float) -> Array:
    """For each context, the interpolated probabilities given all but its oldest symbol."""
    n_contexts, size = counts.shape[-2:]
    if n_contexts == 1:
        return np.full(counts.shape, 1 / size)
    return np.concatenate([interpolated(shortened(counts), smoothing)] * size, axis=-2)


def _normalised(counts: Array) -> Array:
    return divide(counts, counts.sum(axis=-1, keepdims=True), 1 / counts.shape[-1])


@built_in
class MarkovCategorical(Emission, separable_states=True):
    """One of V symbols in each row, with probabilities that depend on the `order` symbols before it.

    A row with a missing context, such as the first `order` of each sequence, is conditioned on, not scored.

    Args:
        order: How many earlier symbols make the context.
        probabilities: (K, period * V ** order, V): a row for each context, in the order of a dictionary with
            the oldest symbol first, for each phase in turn.
        symbols: V strings or numbers. By default 0 to V - 1, and in a fit those of the data, sorted.
        smoothing: A fit adds this many imagined rows to each context. They follow the context without its
            oldest symbol, in all states together, which is smoothed in the same way, down to the uniform.
        period: How many phases there are, each with its own table, such as 3 for codons.
        columns: With a period, the names of two columns: the symbols, and their positions. A row's phase is
            its position modulo the period.

    Examples:
        >>> fitted = sj.fit("aababababab", sj.MarkovCategorical(order=1), states=1).model.emission
        >>> fitted.probabilities.round(2)
        array([[[0.17, 0.83],
                [1.  , 0.  ]]])
    """

    is_discrete = True
    takes_priors = ("probabilities",)
    probabilities = Parameter(Simplex(), "state", "context", "symbol")
    order: int
    symbols: tuple[Symbol, ...] | None
    smoothing: float
    period: int
    columns: tuple[str, ...] | None

    def __init__(
        self,
        order: int = 1,
        probabilities: ArrayLike | None = None,
        symbols: Iterable[Symbol] | None = None,
        smoothing: float = 0.0,
        period: int = 1,
        columns: Iterable[str] | None = None,
    ) -> None:
        super().__init__(
            order=require_count("order", order, 0),
            probabilities=probabilities,
            symbols=None if symbols is None else read_symbols("symbols", symbols),
            smoothing=float(Parameter(Positive(or_zero=True)).read("smoothing", smoothing, {})),
            period=require_count("period", period, 1),
            columns=None if columns is None else tuple(map(str, read_symbols("columns", columns))),
        )
        limits.require(self.order, MOST_ORDER, "symbols of context")
        if len(self.columns or ()) != (2 if self.period > 1 else 0):
            raise ModelError('a period above 1 goes with two columns, as in columns=["base", "position"]')
        if self.probabilities is not None and self.probabilities.shape[1:] != self._shape:
            raise ModelError(
                f"probabilities has shape {self.probabilities.shape}, but order {self.order} and period "
                f"{self.period} need states by {self._shape[0]} contexts by {self._size} symbols"
            )

    @property
    def n_columns(self) -> int:
        return 2 if self.columns else 1

    @derived
    def _plain(self) -> Categorical:
        """The family without a context, which reads and writes the symbols."""
        if self.symbols or self.probabilities is None:
            return Categorical(symbols=self.symbols)
        return Categorical(symbols=range(self.probabilities.shape[2]))

    @property
    def _size(self) -> int:
        return len(self._plain.symbols or ())

    @property
    def _n_contexts(self) -> int:
        return int(self._size**self.order)

    @property
    def _shape(self) -> tuple[int, int]:
        return self.period * self._n_contexts, self._size

    @derived
    def column_schema(self) -> ColumnSchema:
        supports, covariates = self._plain.column_schema.supports, (self.columns or ())[1:]
        schema = ColumnSchema(covariates=covariates, supports=supports, max_lag=self.order, is_linear=False)
        return schema.named(self.columns) if self.columns else schema

    def bind(self, data: Schema) -> Self:
        require_columns(self, data, self.n_columns)
        if self.order >= data.longest:
            raise DataError(
                f"order {self.order} leaves nothing to fit: the longest sequence has {data.longest} rows"
            )
        if self._size:
            return self
        return self.replace(symbols=self._plain.bind(self._symbol_column(data)).symbols)

    def _symbol_column(self, data: Any) -> Any:
        return data.select(self.columns[:1]) if self.columns else data

    def prepare(self, data: Sequences) -> Array:
        """The symbol's code, its position if there is a period, and the codes 1 to `order` rows back."""
        require_columns(self, data, self.n_columns)
        codes = self._plain.prepare(self._symbol_column(data))[:, 0]
        limits.require(len(codes) * self.order, limits.RESULT_CELLS, "lagged values")
        prepared = np.empty((len(codes), self.n_columns + self.order))
        prepared[:, 0] = codes
        if self.columns:
            prepared[:, 1] = data.select(self.columns[1:]).numbers()[:, 0]
        row_in_sequence = np.arange(len(codes)) - data.begins.repeat(data.lengths)
        for lag in range(1, self.order + 1):
            prepared[:, self.n_columns + lag - 1] = np.where(
                row_in_sequence < lag, np.nan, np.roll(codes, lag)
            )
        return prepared

    def check(self, block: Array, titles: list[str]) -> None:
        self._plain.check(block[:, :1], titles[:1])
        refuse_cells(block, np.isinf(block), self.column_schema.block_titles(titles), "which is not finite")

    def scored_rows(self, values: Array) -> Array:
        return np.asarray(~np.isnan(values).any(axis=1))

    def _contexts(self, block: Array) -> Array:
        return np.asarray(block[:, self.n_columns :] @ float(self._size) ** np.arange(self.order))

    def _phases(self, block: Array) -> Array:
        with np.errstate(invalid="ignore"):  # `check` names an infinite position
            return np.floor(block[:, 1]) % self.period if self.columns else np.zeros(len(block))

    def _table_rows(self, block: Array) -> Array:
        return np.asarray(self._phases(block) * self._n_contexts + self._contexts(block))

    @derived
    def _table(self) -> Array:
        logs = log(self.probabilities).reshape(len(self.probabilities), -1)
        return np.hstack([logs, np.tile([0, -np.inf], (len(logs), 1))])

    def log_density(self, block: Array) -> Array:
        codes = block[:, 0]
        is_stranger = (codes < 0) | (codes >= self._size) | np.isinf(block).any(axis=1)
        with np.errstate(invalid="ignore"):
            cells = np.where(is_stranger, -1, self._table_rows(block) * self._size + codes)
        return look_up(cells[:, None], self._table)

    def statistics(self, block: Array, weights: Array) -> Array:
        numbers = self._contexts(block) * self._size + block[:, 0]
        return count_words(numbers, self._phases(block), self.period, self._n_contexts, weights, self._size)

    def gradient(self, statistics: Array) -> dict[str, Array]:
        return {"probabilities": divide(statistics, self.probabilities)}

    def _pooled_counts(self, block: Array) -> Array:
        """(period, contexts, V), over all states."""
        return self.statistics(block, np.ones((len(block), 1))).reshape(self.period, -1, self._size)

    def fit_constants(self, block: Array) -> dict[str, Array]:
        """What smoothing draws towards is fixed for a fit, so that it is a prior and EM still climbs."""
        if not self.smoothing:
            return {}
        return {"back_off": _backed_off(self._pooled_counts(block), self.smoothing).reshape(self._shape)}

    def _smoothing_counts(self, settings: FitSettings) -> Array:
        back_off = settings.constants.get("back_off", 1 / self._size)
        return np.asarray(self.smoothing * back_off * (self.probabilities > 0))

    def _reestimate(self, statistics: Array, settings: FitSettings) -> Self:
        counts = statistics + self._smoothing_counts(settings)
        return self.replace(probabilities=settings.estimate_rows(self, "probabilities", counts))

    def log_prior(self, settings: FitSettings) -> float:
        own = log_dirichlet(self._smoothing_counts(settings), self.probabilities) if self.smoothing else 0.0
        return own + super().log_prior(settings)

    def prior_gradient(self, settings: FitSettings) -> dict[str, Array]:
        counts = self._smoothing_counts(settings) + settings.pseudo_counts(self, "probabilities")
        return {"probabilities": divide(counts, self.probabilities)}

    def log_tails(self, values: Array, block: Array, column: int) -> Array:
        """As for `Categorical`, with each row of the table in the place of a state."""
        rows = self._table_rows(block)
        by_row = self._rows_as_states._tails.reshape(3, *self.probabilities.shape)
        tails = by_row[:, :, np.nan_to_num(rows).astype(np.intp), values.astype(np.intp)].swapaxes(1, 2)
        return np.where(np.isnan(rows)[:, None], np.nan, tails)

    @derived
    def _rows_as_states(self) -> Categorical:
        return Categorical(self.probabilities.reshape(-1, self._size))

    def sample(self, states: Array, block: Array, rng: np.random.Generator) -> Array:
        """A sequence's first context is drawn uniformly, and so is a missing one of a row on its own."""
        size, n_contexts = self._size, self._n_contexts
        tables = (states * self.period + np.nan_to_num(self._phases(block)).astype(np.intp)) * n_contexts
        rows = self.probabilities.reshape(-1, size)
        if not np.isnan(block[:, self.n_columns :]).all() or not self.order:
            contexts = self._contexts(block)
            contexts = np.where(np.isnan(contexts), rng.integers(n_contexts, size=len(states)), contexts)
            return draw_from_rows(rows, tables + contexts.astype(np.intp), rng)
        cumulative = rows.cumsum(axis=1)
        thresholds = (cumulative[:, :-1] / cumulative[:, -1:]).tolist()
        context, draws = int(rng.integers(n_contexts)), []
        for table, uniform in zip(tables.tolist(), rng.random(len(states)).tolist(), strict=True):
            draws.append(bisect_right(thresholds[table + context], uniform))
            context = (context * size + draws[-1]) % n_contexts
        return np.array(draws)

    def format_draws(self, draws: Array) -> Any:
        return self._plain.format_draws(draws)

    def guess(self, block: Array, n_states: int, rng: np.random.Generator) -> Self:
        if self.probabilities is not None:
            return self
        limits.require(n_states * self._shape[0] * self._size, limits.PARAMETERS, "emission probabilities")
        scattered = scatter_around(self._pooled_counts(block).ravel(), n_states, rng)
        return self.replace(probabilities=_normalised(scattered.reshape(n_states, *self._shape)))

    def initialise(
        self, block: Array, weights: Array, rng: np.random.Generator, settings: FitSettings
    ) -> Self:
        return initialise_without_zeros(self, block, weights, rng, settings)

    def clustering_features(self, block: Array, rng: np.random.Generator) -> Array:
        """The symbol and the one before it."""
        own = [block[:, :1], block[:, self.n_columns :][:, :1]][: self.order + 1]
        return np.hstack([self._plain.clustering_features(codes, rng) for codes in own])

    def sort_key(self) -> Array:
        return np.asarray(self.probabilities.mean(axis=1) @ np.arange(self._size))

    def describe(self, columns: tuple[str, ...] | None) -> dict[str, Array]:
        """The first few contexts."""
        symbols, lines = self._plain.symbols or (), {}
        for row in range(min(self._shape[0], _ROWS_SHOWN)):
            phase, *codes = np.unravel_index(row, (self.period, *[self._size] * self.order))
            given = [f"phase {phase}"] * (self.period > 1) + [str(symbols[code]) for code in codes]
            for code, symbol in enumerate(symbols[:_ROWS_SHOWN]):
                title = f"P({symbol} | {' '.join(given)})" if given else f"P({symbol})"
                lines[title] = self.probabilities[:, row, code]
        return lines
