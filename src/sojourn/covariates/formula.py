"""`Formula`: from columns of the data to a design matrix.

It takes two steps. `read` gives each row the cells that it needs, from itself and the rows before. `design`
expands those row by row, so it serves blocks in any order, and rows that a forecast makes up.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any, Self

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array
from sojourn.covariates import bases
from sojourn.covariates.syntax import Term, Variable, parse, quoted
from sojourn.data.column import UNKNOWN, Column, Symbol, read_symbols, sorted_symbols, spells_number
from sojourn.data.schema import Schema, SchemaColumn
from sojourn.data.sequences import Sequences
from sojourn.errors import DataError, ModelError

_MOST_LEVELS, _MOST_COLUMNS, _LEVELS_SHOWN = 1000, 5000, 20


@dataclass(frozen=True, eq=False)
class Formula:
    """Terms, and what they have learnt from the training data. The design has P columns and no intercept.

    Attributes:
        written: As it is saved: its text, or the names if it is no more than a list of columns.
        levels: By name, those of each column that is a factor. The first is the reference.
        knots: By `Variable.key`, those of each spline, and the centre of each polynomial.
    """

    written: str | tuple[str, ...]
    terms: tuple[Term, ...]
    offsets: tuple[Variable, ...] = ()
    levels: Mapping[str, tuple[Symbol, ...]] = field(default_factory=dict)
    knots: Mapping[str, tuple[float, ...]] = field(default_factory=dict)

    @classmethod
    def of(cls, given: str | Iterable[str], levels: Any = None, knots: Any = None) -> Self:
        """From a formula's text, or from a list of names that are taken as they stand."""
        if isinstance(given, str):
            terms = parse(given)
        else:
            terms = tuple((Variable(str(name)),) for name in read_symbols("covariates", given))
        is_list = all(term == (Variable(term[0].name),) for term in terms)
        formula = cls(
            tuple(term[0].name for term in terms) if is_list else str(given),
            tuple(term for term in terms if term[0].basis != "offset"),
            tuple(term[0] for term in terms if term[0].basis == "offset"),
        )
        return formula._remembering(levels or {}, knots or {})

    def _remembering(self, levels: Mapping[str, Any], knots: Mapping[str, Any]) -> Self:
        """A copy with these levels and knots, checked."""
        sizes = {v.key: int(v.numbers[0]) + 1 if v.basis == "spline" else 1 for v in self._with_knots}
        if strange := [*(levels.keys() - set(self.names)), *(knots.keys() - sizes.keys())]:
            raise ModelError(f"there are levels or knots for {strange[0]!r}, which the formula lacks")
        for key, own in knots.items():
            if np.shape(own) != (sizes[key],) or not (np.isfinite(own).all() and (np.diff(own) > 0).all()):
                raise ModelError(
                    f"the knots of {key} are {own!r:.80}, but must be {sizes[key]} rising numbers"
                )
        formula = replace(
            self,
            levels={name: read_symbols(f"the levels of {name!r}", own) for name, own in levels.items()},
            knots={key: tuple(map(float, own)) for key, own in knots.items()},
        )
        if empty := [name for name, own in formula.levels.items() if not own]:
            raise ModelError(f"the factor {empty[0]!r} has no levels")
        sizes_of_terms = (math.prod(len(formula._titles_of(v, term)) for v in term) for term in self.terms)
        limits.require(sum(sizes_of_terms), _MOST_COLUMNS, "columns in a formula's design")
        return formula

    def remembered(self) -> dict[str, Any]:
        """The keywords of `of` that hold what was learnt, as plain data."""
        return {name: dict(own) for name, own in (("levels", self.levels), ("knots", self.knots)) if own}

    # What it reads.

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        return tuple(dict.fromkeys([*(variable for term in self.terms for variable in term), *self.offsets]))

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Those of the columns."""
        return tuple(dict.fromkeys(variable.name for variable in self.variables))

    @cached_property
    def unlagged(self) -> tuple[str, ...]:
        """The columns that are used in their own row."""
        return tuple(dict.fromkeys(variable.name for variable in self.variables if not variable.lag))

    @cached_property
    def named_factors(self) -> frozenset[str]:
        """The columns that are written in `factor(...)`, so that any value of theirs is a level."""
        return frozenset(variable.name for variable in self.variables if variable.basis == "factor")

    @cached_property
    def cells(self) -> tuple[tuple[str, int], ...]:
        """The R cells that `read` gives a row: each column at every lag from 0 to its longest."""
        longest = {name: max(v.lag for v in self.variables if v.name == name) for name in self.names}
        return tuple((name, lag) for name, most in longest.items() for lag in range(most + 1))

    @property
    def max_lag(self) -> int:
        return max((variable.lag for variable in self.variables), default=0)

    @cached_property
    def is_linear(self) -> bool:
        """Whether each term is just a column of numbers, perhaps lagged."""
        are_bare = all(variable == Variable(variable.name, variable.lag) for variable in self.variables)
        return are_bare and not self.levels and all(len(term) == 1 for term in self.terms)

    @cached_property
    def is_plain(self) -> bool:
        """Whether the design is the cells themselves."""
        return self.is_linear and not self.max_lag

    @property
    def _with_knots(self) -> list[Variable]:
        return [variable for variable in self.variables if variable.basis in ("poly", "spline")]

    def _is_factor(self, variable: Variable) -> bool:
        return variable.basis == "factor" or (variable.name in self.levels and not any(variable[2:]))

    # Learning from the training data.

    def bound(self, data: Schema, finds_factors: bool = True) -> Self:
        """A copy with the levels and knots that it lacks. Text and categories are factors, if it may."""
        levels, knots = dict(self.levels), dict(self.knots)
        for variable in self.variables:
            column = data.select([variable.name]).columns[0]
            may_be_factor = finds_factors and not any(variable[2:])
            is_factor = variable.basis == "factor" or (may_be_factor and column.is_categorical)
            if is_factor and variable.name not in levels:
                levels[variable.name] = _levels_of(column, variable.name, variable.name in self.named_factors)
            if variable in self._with_knots and variable.key not in knots:
                knots[variable.key] = _knots_of(variable, column, finds_factors)
        return self._remembering(levels, knots)

    # From data to the design.

    def read(self, data: Sequences, holds_first: bool = False) -> Array:
        """(T, R), with NaN for a missing cell. Text is its rank among the sorted levels.

        A lag from before a sequence is missing; or with `holds_first`, it is the sequence's first value.
        """
        limits.require(data.n_rows * len(self.cells), limits.RESULT_CELLS, "lagged values")
        cells = np.empty((data.n_rows, len(self.cells)), order="F")
        for position, (name, lag) in enumerate(self.cells):
            if not lag:
                cells[:, position] = self.numbers_of(name, data.column(name))
                continue
            earlier = cells[:, position - 1]
            cells[1:, position] = earlier[:-1]
            cells[data.begins, position] = earlier[data.begins] if holds_first else np.nan
        return cells

    def numbers_of(self, name: str, column: Column) -> Array:
        """(n,): the cells of the column with this name. Refuses a value that the terms cannot take."""
        if (levels := self.levels.get(name)) is None:
            values = column.numbers().astype(float, copy=False)
        else:
            codes = column.encode(levels, missing=len(levels))
            if column.is_numeric and not any(map(spells_number, levels)):  # a number is no position here
                codes[~np.isnan(column.cells)] = UNKNOWN
            if (is_unseen := codes == UNKNOWN).any():
                shown = ", ".join(map(repr, levels[:_LEVELS_SHOWN])) + ", ..." * (len(levels) > _LEVELS_SHOWN)
                raise column.fault(int(is_unseen.argmax()), f"which is not among the model's levels: {shown}")
            values = np.append(level_numbers(levels), np.nan)[codes]
        for variable in [own for own in self.variables if own.name == name and own.transforms]:
            if (bad := ~np.isfinite(_transformed(variable, values)) & ~np.isnan(values)).any():
                raise column.fault(int(bad.argmax()), f"for which {variable.title} is no finite number")
        return values

    def design(self, cells: Array) -> Array:
        """(P, n), from the (n, R) cells of `read`. It is NaN wherever a cell that it needs is."""
        if self.is_plain:
            return cells.T
        columns = [np.empty((0, len(cells)))]
        for term in self.terms:
            products = self._expanded(term[0], term, cells)
            for variable in term[1:]:
                products = (products[:, None] * self._expanded(variable, term, cells)).reshape(-1, len(cells))
            columns.append(products)
        return np.concatenate(columns)

    def offset(self, cells: Array) -> Array | float:
        """(n,): the sum of the offsets, or 0 if there are none."""
        return sum((self._values(variable, cells) for variable in self.offsets), 0.0)

    def held_at(self, table: Sequences) -> Array:
        """(n, R): the cells of a table's rows, each as if its values had held for as long as any lag."""
        return self.read(
            table.take(np.arange(table.n_rows), np.ones(table.n_rows, np.intp)), holds_first=True
        )

    def _values(self, variable: Variable, cells: Array) -> Array:
        return _transformed(variable, cells[:, self.cells.index((variable.name, variable.lag))])

    def _expanded(self, variable: Variable, term: Term, cells: Array) -> Array:
        values = self._values(variable, cells)
        if self._is_factor(variable):
            shown = level_numbers(self._learnt(self.levels, variable.name))[
                self._first_level(variable, term) :
            ]
            return np.where(np.isnan(values), np.nan, values == shown[:, None])
        if variable.basis == "poly":
            return bases.powers(values, self.knots.get(variable.key, (0.0,))[0], int(variable.numbers[0]))
        if variable.basis == "cyclic":
            return bases.harmonics(values, variable.numbers[0], int(variable.numbers[1]))
        if variable.basis == "spline":
            return bases.natural_spline(values, self._learnt(self.knots, variable.key))
        return values[None]

    @staticmethod
    def _learnt(found: Mapping[str, tuple[Any, ...]], key: str) -> tuple[Any, ...]:
        if key not in found:
            raise ModelError(f"the formula has no levels or knots for {key!r}: give them, or fit the model")
        return found[key]

    def _first_level(self, variable: Variable, term: Term) -> int:
        """1 if the rest of the term is in the model too, and stands for the reference level; otherwise 0."""
        rest = set(term) - {variable}
        return int(not rest or any(set(other) == rest for other in self.terms))

    # Naming the design's columns.

    @cached_property
    def titles(self) -> tuple[str, ...]:
        """(P,), such as "temp", "habitat=forest" and "temp:habitat=forest"."""
        each = (product(*(self._titles_of(variable, term) for variable in term)) for term in self.terms)
        return tuple(":".join(parts) for own in each for parts in own)

    def columns_called(self, label: str) -> list[int]:
        """The design's columns with this title; or else those of the term, as written or by its column."""
        if label in self.titles:
            return [self.titles.index(label)]
        found, begin = [], 0
        for term in self.terms:
            count = math.prod(len(self._titles_of(variable, term)) for variable in term)
            spellings = (":".join(v.title for v in term), ":".join(v.key for v in term))
            found += list(range(begin, begin + count)) if label in spellings else []
            begin += count
        return found

    def _titles_of(self, variable: Variable, term: Term) -> list[str]:
        title, count = variable.title, int(variable.numbers[-1]) if variable.numbers else 0
        if self._is_factor(variable):
            levels = self.levels.get(variable.name, ())[self._first_level(variable, term) :]
            return [f"{title}={level}" for level in levels]
        if variable.basis == "poly":
            centre = self.knots.get(variable.key, (0.0,))[0]
            title = f"({title} {'-' if centre > 0 else '+'} {abs(centre):.15g})" if centre else title
            return [title, *(f"{title}^{power}" for power in range(2, count + 1))]
        if variable.basis == "cyclic":
            periods = (variable.numbers[0] / harmonic for harmonic in range(1, count + 1))
            return [f"{wave}({title}, {period:.6g})" for period in periods for wave in ("cos", "sin")]
        if variable.basis == "spline":
            return [f"spline({title}) {number}" for number in range(1, count + 1)]
        return [title]


def level_numbers(levels: tuple[Symbol, ...]) -> Array:
    """What stands for each level among a row's cells: its value, or if any is text, its rank."""
    if not any(isinstance(level, str) for level in levels):
        return np.array(levels, float)
    ranks = {level: rank for rank, level in enumerate(sorted_symbols(levels))}
    return np.array([ranks[level] for level in levels], float)


def _transformed(variable: Variable, values: Array) -> Array:
    for transform in variable.transforms:
        with np.errstate(all="ignore"):
            values = np.log(values) if transform == "log" else np.sqrt(values)
    return values


def factor_advice(name: str) -> str:
    """What to tell the user whose column of numbers has some text."""
    return f"if the column's values are levels, write factor({quoted(name)})"


def _levels_of(column: SchemaColumn, name: str, is_named_factor: bool) -> tuple[Symbol, ...]:
    """Those that occur: in the order of the column's categories if it has any, and otherwise sorted."""
    found = column.distinct()
    if not found:
        raise DataError(f"{column.title} has no values, only missing cells")
    if column.categories is not None:
        places = {level: place for place, level in enumerate(column.categories)}
        found.sort(key=lambda level: places.get(level, len(places)))
    elif not is_named_factor:
        words = [level for level in found if not spells_number(level)]
        if 0 < len(words) < len(found) / 10:  # more likely a slip than a level
            raise column.fault_of(words[0], f"which is not a number; {factor_advice(name)}")
    limits.require(len(found), _MOST_LEVELS, f"levels of {column.title}")
    return read_symbols(f"the levels of {column.title}", found)


def _knots_of(variable: Variable, column: SchemaColumn, may_centre: bool) -> tuple[float, ...]:
    values = _transformed(variable, column.sketch())
    values, count = values[np.isfinite(values)], int(variable.numbers[0])
    if variable.basis == "poly":
        return (bases.centre_for_powers(values) if may_centre and len(values) else 0.0,)
    if len(values) <= count:
        raise DataError(f"{variable.key} needs {count + 1} distinct values, but there are {len(values)}")
    return bases.knots_for(values, count)
