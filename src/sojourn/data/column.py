"""One column of data, read as numbers or as symbols."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from numbers import Real
from typing import Any, Self, TypeAlias

import numpy as np

from sojourn.common.arrays import Array, slices
from sojourn.data.integers import HUGE, concatenate
from sojourn.errors import DataError, ModelError

Symbol: TypeAlias = str | int | float

UNKNOWN = -1

_SKETCH_SIZE = 4096
_ODD = np.uint64(0x9E3779B97F4A7C15)


def is_missing(cell: Any) -> bool:
    """Whether a cell is None, masked, NaN, NaT or pandas' NA."""
    if isinstance(cell, float | np.floating | np.datetime64 | np.timedelta64):
        return bool(cell != cell)
    return cell is None or cell is np.ma.masked or type(cell).__name__ in ("NAType", "NaTType")


def plain(cell: Any) -> Any:
    """A cell as Python would write it: no NumPy types, and whole numbers as integers."""
    cell = cell.item() if isinstance(cell, np.generic) else cell
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def read_symbols(name: str, given: Iterable[Any]) -> tuple[Symbol, ...]:
    """Check a model's symbols or state names: text or finite numbers, all different."""
    if not isinstance(given, Iterable):
        raise ModelError(f"{name} is {given!r}, but must be a list")
    symbols, seen = tuple(map(plain, given)), set()
    for position, symbol in enumerate(symbols):
        if not isinstance(symbol, str | int) and not (isinstance(symbol, float) and np.isfinite(symbol)):
            raise ModelError(f"{name}[{position}] is {symbol!r}, but must be text or a number")
        if symbol in seen:
            raise ModelError(f"{name}[{position}] is {symbol!r}, which appears twice")
        seen.add(symbol)
    return symbols


def sorted_symbols(symbols: Iterable[Any]) -> list[Any]:
    """Numbers in order, and then text."""
    return sorted(symbols, key=lambda symbol: (isinstance(symbol, str), symbol))


def _as_number(symbol: Any) -> float | None:
    """Whole numbers stay integers: floats would merge those past 2^53."""
    with suppress(ValueError):
        if isinstance(symbol, str | int):
            return int(symbol)
    try:
        number = float(symbol)
    except (TypeError, ValueError):
        return None
    return number if np.isfinite(number) else None


def spells_number(symbol: Any) -> bool:
    return _as_number(symbol) is not None


def sketch_of(values: Array) -> Array:
    """The distinct finite values in order; of many, the two ends and a sample of the rest.

    The sample goes by a hash of each value, so the sketch of several sketches is that of all their values.
    """
    distinct = np.unique(values[np.isfinite(values)].astype(float) + 0.0)
    if len(distinct) <= _SKETCH_SIZE:
        return distinct
    hashes = distinct.view(np.uint64)
    for _ in range(2):
        hashes = (hashes ^ (hashes >> np.uint64(32))) * _ODD
    return np.union1d(distinct[[0, -1]], distinct[hashes.argpartition(_SKETCH_SIZE)[:_SKETCH_SIZE]])


def _code_type(n_codes: int) -> type:
    return np.int8 if n_codes < 2**7 else np.int32


class Alphabet(tuple[Any, ...]):
    """Symbols that keep their lookup tables, so that encoding a few cells does not cost a pass over them."""

    @cached_property
    def _by_number(self) -> dict[float, int]:
        """The positions of the symbols that spell numbers. If none does, a number is its own position."""
        numbers = enumerate(map(_as_number, self))
        spelled = {number: position for position, number in numbers if number is not None}
        return spelled or {position: position for position in range(len(self))}

    @cached_property
    def positions(self) -> dict[Any, int]:
        """The position of each symbol, by itself, by its number and by its text."""
        own = {symbol: position for position, symbol in enumerate(self)}
        return {str(symbol): position for symbol, position in own.items()} | self._by_number | own

    @cached_property
    def sorted_numbers(self) -> tuple[Array, Array] | None:
        """The numbers in order, and their positions; None if a search among floats would merge some."""
        if any(abs(number) >= HUGE for number in self._by_number):
            return None
        numbers = sorted(self._by_number)
        return np.array(numbers), np.array([self._by_number[number] for number in numbers])


class Column:
    """Cells of any type. With `levels`, `cells` are positions in it, which keeps long text small.

    `categories` are those of a frame's categorical column, in their order.
    """

    def __init__(
        self,
        cells: Array,
        title: str,
        levels: Sequence[Any] | None = None,
        categories: Sequence[Any] | None = None,
    ) -> None:
        self.cells, self.title, self._levels, self.categories = cells, title, levels, categories

    @staticmethod
    def of_text(text: str) -> "Column":
        encoding, dtype = ("ascii", "u1") if text.isascii() else ("utf-32-le", "<u4")
        points = np.frombuffer(text.encode(encoding, "surrogatepass"), dtype)
        return Column(points, "the text", [chr(point) for point in range(points.max(initial=0) + 1)])

    @property
    def is_numeric(self) -> bool:
        return self._levels is None and self.cells.dtype.kind in "iuf"

    @property
    def is_categorical(self) -> bool:
        """Whether it holds text or categories."""
        if self.categories is not None or self.cells.dtype.kind in "mMc" or self.is_numeric:
            return self.categories is not None
        return any(isinstance(level, str) for level in self._factors[1])

    def sketch(self) -> Array:
        """`sketch_of` its numbers."""
        return sketch_of(self.numbers())

    def take(self, rows: Array) -> Self:
        return type(self)(self.cells[rows], self.title, self._levels, self.categories)

    def behind(self, earlier: "Column") -> "Column":
        """The cells of `earlier`, and then these. The two may be of any types."""
        are_plain = self._levels is None and earlier._levels is None
        are_alike = self.cells.dtype.kind == earlier.cells.dtype.kind
        if are_plain and (are_alike or (self.is_numeric and earlier.is_numeric)):
            return Column(concatenate([earlier.cells, self.cells]), self.title)
        return Column(np.concatenate([earlier.objects(), self.objects()]), self.title)

    def blanked(self, row: int) -> "Column":
        """A copy in which this cell is missing."""
        cells = self.cells.copy() if self.is_numeric and self.cells.dtype.kind == "f" else self.objects()
        cells[row] = np.nan
        return Column(cells, self.title, categories=self.categories)

    def objects(self) -> Array:
        if self._levels is None:
            return np.fromiter(self.cells, object, len(self.cells))
        return np.asarray(np.array(self._levels, dtype=object)[self.cells])

    def cell(self, row: int) -> Any:
        return plain(self.cells[row] if self._levels is None else self._levels[self.cells[row]])

    def fault(self, row: int, why: str) -> DataError:
        return DataError(f"{self.title} has {self.cell(row)!r}, {why}", row)

    def fault_of(self, value: Any, why: str) -> DataError:
        """As `fault`, at the first row that has this value."""
        return self.fault(int(np.argmax(self.encode([value], missing=UNKNOWN) == 0)), why)

    @cached_property
    def _factors(self) -> tuple[Array, Sequence[Any]]:
        """Codes and the levels they stand for, for a column that is not numeric."""
        if self._levels is not None:
            return self.cells, self._levels
        cells = self.cells.tolist()
        try:
            positions = {cell: position for position, cell in enumerate(dict.fromkeys(cells))}
        except TypeError:
            row = next(row for row, cell in enumerate(cells) if cell.__hash__ is None)
            raise self.fault(row, "not a single value; give several sequences as a list of arrays") from None
        return np.fromiter(map(positions.__getitem__, cells), np.int32, len(cells)), list(positions)

    def numbers(self) -> Array:
        """The cells as numbers, NaN where missing. A numeric column is not copied."""
        if self.is_numeric:
            return self.cells
        if self.cells.dtype.kind in "mMc":
            raise DataError(f"{self.title} holds {self.cells.dtype} values, not real numbers; leave it out")
        codes, levels = self._factors
        text = np.array([not (is_missing(level) or _is_number(level)) for level in levels])
        # Among digits read as text, the cell to blame is the one that is not a number at all.
        for suspects in (text & [_as_number(level) is None for level in levels], text):
            if (bad := suspects[codes]).any():
                raise self.fault(int(bad.argmax()), "which is not a number")
        return np.array([np.nan if is_missing(level) else float(level) for level in levels])[codes]

    def distinct(self) -> list[Any]:
        """The values that occur, in sorted order."""
        cells, levels = (self.cells, None) if self.is_numeric else self._factors
        seen = np.unique(np.concatenate([np.unique(cells[rows]) for rows in slices(len(cells))])).tolist()
        found = (plain(cell if levels is None else levels[cell]) for cell in seen)
        return sorted_symbols(cell for cell in found if not is_missing(cell))

    def encode(self, symbols: Sequence[Any], missing: int) -> Array:
        """Each cell's position in `symbols`: `missing` where there is no cell, and UNKNOWN if it is not one.

        Numbers match symbols that spell them. If no symbol does, numbers are taken to be positions.
        """
        alphabet = symbols if isinstance(symbols, Alphabet) else Alphabet(symbols)
        result: Array = np.empty(len(self.cells), _code_type(max(len(symbols), missing)))
        if self.is_numeric and alphabet.sorted_numbers is not None:
            keys, table = alphabet.sorted_numbers
            for rows in slices(len(result)):
                cells = self.cells[rows]
                nearest = np.minimum(keys.searchsorted(cells), len(keys) - 1)
                otherwise = np.where(cells != cells, missing, UNKNOWN)
                result[rows] = np.where(keys[nearest] == cells, table[nearest], otherwise)
            return result
        codes, levels = self._factors
        known = alphabet.positions
        table = np.array([missing if is_missing(level) else known.get(level, UNKNOWN) for level in levels])
        for rows in slices(len(result)):
            result[rows] = table[codes[rows]]
        return result


def _is_number(cell: Any) -> bool:
    return isinstance(cell, Real | np.bool_) or type(cell).__name__ == "Decimal"
