"""One symbol in each row."""

import warnings
from collections.abc import Iterable
from typing import Any, Self, TypeVar

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array, ArrayLike, divide, log
from sojourn.data.column import UNKNOWN, Alphabet, Symbol, read_symbols
from sojourn.data.schema import Schema
from sojourn.data.sequences import Sequences
from sojourn.emissions.base import Emission, as_numbers, in_every_row, refuse_cells, require_columns
from sojourn.emissions.schema import ColumnSchema
from sojourn.emissions.shared import log_cdf
from sojourn.emissions.shared.univariate import COUNTS, is_within
from sojourn.errors import DataError, FitWarning, ModelError
from sojourn.kernels.emission.lookup import look_up, tally
from sojourn.parameters.component import log_dirichlet
from sojourn.parameters.constraints import Positive, Simplex
from sojourn.parameters.estimation import FitSettings
from sojourn.parameters.parameter import Parameter, derived
from sojourn.parameters.registry import built_in

Family = TypeVar("Family", bound=Emission)

_UNSEEN_OPTIONS = ("error", "missing")
_MOST_FEATURES = 24
_SYMBOLS_SHOWN = 20
_STRINGS_AS_SEQUENCES = "if each string is a sequence, give [np.array(list(text)) for text in strings]"


@built_in
class Categorical(Emission, separable_states=True):
    """One of V symbols in each row.

    Args:
        probabilities: (K, V), with rows that sum to 1.
        symbols: V strings or numbers. By default 0 to V - 1, and in a fit those of the data, sorted.
        smoothing: A pseudo-count that a fit adds to every count.
        unseen: What a symbol that is not in the model is: an "error", or "missing", which says nothing about
            the state.

    Examples:
        >>> fitted = sj.fit("abaa", sj.Categorical(), states=1).model.emission
        >>> fitted.symbols, fitted.probabilities.round(2)
        (('a', 'b'), array([[0.75, 0.25]]))
    """

    short_name = "categorical"
    is_discrete = True
    n_columns = 1
    takes_priors = ("probabilities",)
    probabilities = Parameter(Simplex(), "state", "symbol")
    symbols: tuple[Symbol, ...] | None
    smoothing: float
    unseen: str

    def __init__(
        self,
        probabilities: ArrayLike | None = None,
        symbols: Iterable[Symbol] | None = None,
        smoothing: float = 0.0,
        unseen: str = "error",
    ) -> None:
        if unseen not in _UNSEEN_OPTIONS:
            raise ModelError(f"unseen is {unseen!r}, but must be one of {_UNSEEN_OPTIONS}")
        super().__init__(
            probabilities=probabilities,
            symbols=None if symbols is None else read_symbols("symbols", symbols),
            smoothing=float(Parameter(Positive(or_zero=True)).read("smoothing", smoothing, {})),
            unseen=unseen,
        )
        size = None if self.probabilities is None else self.probabilities.shape[1]
        if self.symbols and size not in (None, len(self.symbols)):
            raise ModelError(f"there are {len(self.symbols)} symbols but probabilities for {size}")

    @derived
    def column_schema(self) -> ColumnSchema:
        has_alphabet = self.symbols or self.probabilities is not None
        return ColumnSchema(supports=(self._alphabet if has_alphabet else (),))

    @derived
    def _alphabet(self) -> tuple[Symbol, ...]:
        return self.symbols or tuple(range(self.probabilities.shape[1]))

    @derived
    def _lookup(self) -> Alphabet:
        return Alphabet(self._alphabet)

    @derived
    def _counts_from_zero(self) -> bool:
        return self._alphabet == tuple(range(len(self._alphabet)))

    @derived
    def _table(self) -> Array:
        table = np.zeros((len(self.probabilities), self.probabilities.shape[1] + 2))
        table[:, :-2], table[:, -1] = log(self.probabilities), -np.inf
        return table

    def bind(self, data: Schema) -> Self:
        require_columns(self, data, 1)
        if self.symbols or self.probabilities is not None:
            return self
        column = data.columns[0]
        symbols = column.distinct()
        if not symbols:
            raise DataError(f"{column.title} has no values, only missing cells")
        if odd := next((symbol for symbol in symbols if not isinstance(symbol, str | int)), None):
            raise column.fault_of(odd, "but symbols to be learnt must be text or whole numbers")
        _warn_if_strings_are_sequences(data, symbols)
        return self.replace(symbols=tuple(symbols))

    def prepare(self, data: Sequences) -> Array:
        require_columns(self, data, 1)
        column, size = data.columns[0], len(self._alphabet)
        if column.is_numeric and self._counts_from_zero and self.unseen == "error":
            return column.cells[:, None]
        codes = column.encode(self._lookup, missing=size)
        if codes.min() == UNKNOWN:
            if self.unseen == "error":
                row = int(codes.argmin())
                cell = column.cell(row)
                known = self._lookup.positions.keys()
                is_spelled = isinstance(cell, str) and len(cell) > 1 and known >= set(cell)
                cure = f"; {_STRINGS_AS_SEQUENCES}" if is_spelled else ""
                raise column.fault(row, self._not_a_symbol + cure)
            if codes.max() == UNKNOWN and all(len(str(symbol)) == 1 for symbol in self._alphabet):
                _warn_if_strings_are_sequences(data, column.distinct())
            codes[codes == UNKNOWN] = size
        if codes.max() == size:
            codes = np.where(codes == size, np.float32(np.nan), codes)
        return codes[:, None]

    @property
    def _not_a_symbol(self) -> str:
        shown = ", ".join(map(repr, self._alphabet[:_SYMBOLS_SHOWN]))
        more = ", ..." if len(self._alphabet) > _SYMBOLS_SHOWN else ""
        return f"which is not among the model's symbols: {shown}{more}"

    def check(self, block: Array, titles: list[str]) -> None:
        bad = ~np.isnan(block) & ~(is_within(COUNTS, block) & (block < len(self._alphabet)))
        refuse_cells(block, bad, titles, self._not_a_symbol)

    def log_density(self, block: Array) -> Array:
        return look_up(block, self._table)

    def log_table(self) -> Array | None:
        # A subclass with its own density is more than a look-up.
        return self._table if type(self).log_density is Categorical.log_density else None

    def statistics(self, block: Array, weights: Array) -> Array:
        return tally(block, weights, self.probabilities.shape[1])

    def gradient(self, statistics: Array) -> dict[str, Array]:
        return {"probabilities": divide(statistics, self.probabilities)}

    @property
    def _smoothing_counts(self) -> Array:
        return np.asarray(self.smoothing * (self.probabilities > 0))

    def _reestimate(self, statistics: Array, settings: FitSettings) -> Self:
        counts = statistics + self._smoothing_counts if self.smoothing else statistics
        return self.replace(probabilities=settings.estimate_rows(self, "probabilities", counts))

    def log_prior(self, settings: FitSettings) -> float:
        own = log_dirichlet(self._smoothing_counts, self.probabilities) if self.smoothing else 0.0
        return own + super().log_prior(settings)

    def prior_gradient(self, settings: FitSettings) -> dict[str, Array]:
        counts = self._smoothing_counts + settings.pseudo_counts(self, "probabilities")
        return {"probabilities": divide(counts, self.probabilities)}

    def log_tails(self, values: Array, block: Array, column: int) -> Array:
        """Symbols are in the order in which the model lists them."""
        return log_cdf.by_code(self._tails, values.astype(np.intp))

    @derived
    def _tails(self) -> Array:
        """(3, K, V): the log-probability of the symbols before each, of itself, and of those after it."""
        padded = np.pad(self.probabilities, ((0, 0), (1, 1)))
        before, after = padded.cumsum(axis=1)[:, :-2], padded[:, ::-1].cumsum(axis=1)[:, ::-1][:, 2:]
        return log([before, self.probabilities, after])

    def expectation(self, block: Array) -> Array:
        return in_every_row(self.probabilities @ as_numbers(self._alphabet), block)

    def sample(self, states: Array, block: Array, rng: np.random.Generator) -> Array:
        return draw_from_rows(self.probabilities, states, rng)

    def format_draws(self, draws: Array) -> Any:
        mixed = len(set(map(type, self._alphabet))) > 1
        return np.array(self._alphabet, dtype=object if mixed else None)[draws.ravel().astype(np.intp)]

    def guess(self, block: Array, n_states: int, rng: np.random.Generator) -> Self:
        if self.probabilities is not None:
            return self
        limits.require(n_states * len(self._alphabet), limits.PARAMETERS, "emission probabilities")
        counts = tally(block, np.ones((len(block), 1)), len(self._alphabet))[0]
        return self.replace(probabilities=scatter_around(counts, n_states, rng))

    def initialise(
        self, block: Array, weights: Array, rng: np.random.Generator, settings: FitSettings
    ) -> Self:
        return initialise_without_zeros(self, block, weights, rng, settings)

    def clustering_features(self, block: Array, rng: np.random.Generator) -> Array:
        size = len(self._alphabet)
        codes = np.nan_to_num(block[:, 0], nan=size).astype(np.intp)
        directions = (
            np.eye(size + 1, size)
            if size <= _MOST_FEATURES
            else rng.standard_normal((size + 1, _MOST_FEATURES))
        )
        return np.asarray(directions[codes])

    def sort_key(self) -> Array:
        return np.asarray(self.probabilities @ np.arange(self.probabilities.shape[1]))

    def describe(self, columns: tuple[str, ...] | None) -> dict[str, Array]:
        commonest = np.sort(np.argsort(-self.probabilities.sum(axis=0), kind="stable")[:_SYMBOLS_SHOWN])
        return {f"P({self._alphabet[code]})": self.probabilities[:, code] for code in commonest}


def _warn_if_strings_are_sequences(data: Schema, symbols: list[Any]) -> None:
    """Words repeat. Long strings that are all different were more likely meant as a sequence each."""
    if data.longest < data.n_rows or len(symbols) < max(data.n_rows, 2):
        return
    if all(isinstance(symbol, str) for symbol in symbols) and max(map(len, symbols)) > 1:
        reading = f"the {len(symbols):,} strings, all different, are read as the symbols of one sequence"
        warnings.warn(f"{reading}; {_STRINGS_AS_SEQUENCES}", FitWarning, stacklevel=3)


def draw_from_rows(probabilities: Array, states: Array, rng: np.random.Generator) -> Array:
    """For each state, a position drawn from its row."""
    # State k's cumulative probabilities are laid along [k, k + 1], so that one search serves all states.
    size = probabilities.shape[1]
    cumulative = probabilities.cumsum(axis=1)
    laid_out = cumulative / cumulative[:, -1:] + np.arange(len(cumulative))[:, None]
    uniforms = np.minimum(states + rng.random(len(states)), np.nextafter(states + 1.0, 0))
    return np.asarray(laid_out.ravel().searchsorted(uniforms, side="right") % size)


def scatter_around(counts: Array, n_states: int, rng: np.random.Generator) -> Array:
    """Random rows of positive probabilities, in rough proportion to `counts`."""
    rows = (counts + 0.5) * (rng.exponential(size=(n_states, len(counts))) + 0.01)
    return np.asarray(rows / rows.sum(axis=1, keepdims=True))


def initialise_without_zeros(
    emission: Family, block: Array, weights: Array, rng: np.random.Generator, settings: FitSettings
) -> Family:
    """`initialise`, with pseudo-counts: the block may be a sample, and EM never raises a zero."""
    guessed = emission.guess(block, weights.shape[1], rng)
    return guessed.m_step(guessed.statistics(block, weights) + vars(guessed)["probabilities"], settings)
