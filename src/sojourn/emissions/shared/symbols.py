"""What the families share that emit one of V symbols: reading them, and looking up their probabilities."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any, Self, TypeAlias

import numpy as np

from sojourn.common.arrays import Array, log
from sojourn.data.column import UNKNOWN, Alphabet, Symbol, read_symbols
from sojourn.data.schema import Schema, SchemaColumn
from sojourn.data.sequences import Sequences
from sojourn.emissions.base import Emission, as_numbers, in_every_row, refuse_cells, require_columns
from sojourn.emissions.schema import ColumnSchema
from sojourn.emissions.shared import log_cdf
from sojourn.emissions.shared.univariate import COUNTS, is_within
from sojourn.errors import DataError, FitWarning, ModelError
from sojourn.kernels.emission.lookup import look_up
from sojourn.parameters.parameter import derived

Sets: TypeAlias = Mapping[Symbol, Iterable[Symbol]] | Iterable[Any] | None

_MOST_FEATURES = 24
SYMBOLS_SHOWN = 20
_STRINGS_AS_SEQUENCES = "if each string is a sequence, give [np.array(list(text)) for text in strings]"


class Symbols(Emission):
    """A family with `probabilities` (K, V). A block holds a symbol's position; sets come after those."""

    is_discrete = True
    n_columns = 1
    probabilities: Array
    symbols: tuple[Symbol, ...] | None
    sets: tuple[tuple[Symbol, tuple[Symbol, ...]], ...] | None = None
    unseen = "error"

    @property
    def _n_symbols(self) -> int | None:
        """V, if the parameters say."""
        raise NotImplementedError

    def _ordered(self, found: list[Any], column: SchemaColumn) -> list[Any]:
        """The symbols that a fit takes, from the sorted ones of a column."""
        return found

    @derived
    def _members(self) -> Array:
        """(V + sets, V): 1 where a position in a block allows a symbol."""
        for name, members in self.sets or ():
            if name in self._alphabet or not set(members) <= set(self._alphabet):
                raise ModelError(
                    f"the set {name!r} must have a new name, and members among {self._alphabet!r:.200}"
                )
        sets = [[symbol in members for symbol in self._alphabet] for _, members in self.sets or ()]
        return np.vstack([np.eye(len(self._alphabet)), *sets])

    def are_valid(self, cells: Array) -> Array:
        return np.asarray(is_within(COUNTS, cells[0]) & (cells[0] < len(self._lookup)))

    def positions_called(self, axis: str, label: str) -> list[int]:
        return [at for at, symbol in enumerate(self._alphabet) if axis == "symbol" and symbol == label]

    @derived
    def column_schema(self) -> ColumnSchema:
        has_alphabet = self.symbols or self._n_symbols
        return ColumnSchema(supports=(self._alphabet if has_alphabet else (),))

    @derived
    def _alphabet(self) -> tuple[Symbol, ...]:
        return self.symbols or tuple(range(self._n_symbols or 0))

    @derived
    def _lookup(self) -> Alphabet:
        return Alphabet([*self._alphabet, *(name for name, _ in self.sets or ())])

    @derived
    def _counts_from_zero(self) -> bool:
        return self._lookup == tuple(range(len(self._lookup)))

    @derived
    def _table(self) -> Array:
        probabilities = self.probabilities @ self._members.T if self.sets else self.probabilities
        table = np.zeros((len(probabilities), probabilities.shape[1] + 2))
        table[:, :-2], table[:, -1] = log(probabilities), -np.inf
        return table

    def bind(self, data: Schema) -> Self:
        require_columns(self, data, 1)
        if self.symbols or self._n_symbols:
            return self
        column = data.columns[0]
        symbols = [symbol for symbol in column.distinct() if symbol not in dict(self.sets or ())]
        if not symbols:
            raise DataError(f"{column.title} has no values, only missing cells")
        if odd := next((symbol for symbol in symbols if not isinstance(symbol, str | int)), None):
            raise column.fault_of(odd, "but symbols to be learnt must be text or whole numbers")
        _warn_if_strings_are_sequences(data, symbols)
        return self.replace(symbols=tuple(self._ordered(symbols, column)))

    def prepare(self, data: Sequences) -> Array:
        require_columns(self, data, 1)
        column, size = data.columns[0], len(self._lookup)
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
        shown = ", ".join(map(repr, self._alphabet[:SYMBOLS_SHOWN]))
        more = ", ..." if len(self._alphabet) > SYMBOLS_SHOWN else ""
        return f"which is not among the model's symbols: {shown}{more}"

    def check(self, block: Array, titles: list[str]) -> None:
        bad = ~np.isnan(block) & ~self.are_valid(block.T)[:, None]
        refuse_cells(block, bad, titles, self._not_a_symbol)

    def log_density(self, block: Array) -> Array:
        return look_up(block, self._table)

    def log_table(self) -> Array | None:
        # A subclass with its own density is more than a look-up.
        return self._table if type(self).log_density is Symbols.log_density else None

    def log_tails(self, values: Array, block: Array, column: int) -> Array:
        """Symbols are in the order in which the model lists them. A set has no place in it, and gives NaN."""
        return log_cdf.by_code(self._tails, np.minimum(values, len(self._alphabet)).astype(np.intp))

    @derived
    def _tails(self) -> Array:
        """(3, K, V + 1): the log-probability of the symbols before each, of itself, and of those after it."""
        padded = np.pad(self.probabilities, ((0, 0), (1, 1)))
        before, after = padded.cumsum(axis=1)[:, :-2], padded[:, ::-1].cumsum(axis=1)[:, ::-1][:, 2:]
        return np.pad(
            log([before, self.probabilities, after]), ((0, 0), (0, 0), (0, 1)), constant_values=np.nan
        )

    def expectation(self, block: Array) -> Array:
        return in_every_row(self.probabilities @ as_numbers(self._alphabet), block)

    def sample(self, states: Array, block: Array, rng: np.random.Generator) -> Array:
        return draw_from_rows(self.probabilities, states, rng)

    def format_draws(self, draws: Array) -> Any:
        mixed = len(set(map(type, self._alphabet))) > 1
        return np.array(self._alphabet, dtype=object if mixed else None)[draws.ravel().astype(np.intp)]

    def clustering_features(self, block: Array, rng: np.random.Generator) -> Array:
        size = len(self._alphabet)
        codes = np.fmin(block[:, 0], size).astype(np.intp)
        directions = (
            np.eye(size + 1, size)
            if size <= _MOST_FEATURES
            else rng.standard_normal((size + 1, _MOST_FEATURES))
        )
        return np.asarray(directions[codes])


def read_sets(given: Sets) -> tuple[tuple[Symbol, tuple[Symbol, ...]], ...] | None:
    """As pairs, since the keys in a model file could only be text."""
    if not given:
        return None
    names, members = zip(*(given.items() if isinstance(given, Mapping) else given), strict=True)
    each = (read_symbols("a set's members", own) for own in members)
    return tuple(zip(read_symbols("sets", names), each, strict=True))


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
