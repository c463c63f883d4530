"""Moves that follow earlier rows of a modelled column, so that each future has its own."""

from collections.abc import Sequence

import numpy as np

from sojourn.common.arrays import Array, slices
from sojourn.data.column import Column
from sojourn.data.sequences import Sequences
from sojourn.emissions.schema import ColumnSchema
from sojourn.errors import DataError, ModelError
from sojourn.inference.futures import Moves, may_end
from sojourn.kernels.chain import Chain
from sojourn.kernels.simulate import move_each
from sojourn.transitions.base import Transitions
from sojourn.transitions.driven import Driven

_WEIGHTS_AT_ONCE = 1 << 18
_CANNOT_FOLLOW = "the moves cannot follow a value that the model drew"


def followed_columns(transitions: Transitions, modelled: tuple[str, ...]) -> tuple[str, ...]:
    """The modelled columns whose earlier rows the moves follow. Refuses any that a move cannot wait for."""
    names = tuple(name for name in transitions.covariate_names() if name in modelled and transitions.max_lag)
    variables = _rows_back(transitions) if isinstance(transitions, Driven) else []
    for name in names:
        if not min((back for own, _, back in variables if own == name), default=0):
            raise ModelError(
                f"the move into a row follows that row's own {name!r}, which the model also emits, so it "
                f"cannot be simulated; it may follow lag({name})"
            )
    return names


def _rows_back(transitions: Driven) -> list[tuple[str, int, int]]:
    """For each cell that the terms use: its column, its position, and how far it lies behind a move's row."""
    formula = transitions.design_formula
    used = dict.fromkeys((variable.name, variable.lag) for variable in formula.variables)
    return [(name, formula.cells.index((name, lag)), lag + _delay(transitions)) for name, lag in used]


def _delay(transitions: Transitions) -> int:
    """A row's terms govern the move into it; but in continuous time, the move out of it."""
    return int(transitions.in_continuous_time)


def cells_of_moves(transitions: Transitions, data: Sequences, rows: Array) -> Array:
    """(n, R): the formula's cells for the moves into these n rows, none of which begins a sequence."""
    assert isinstance(transitions, Driven)
    return np.asarray(transitions.design_formula.read(data, holds_first=True)[rows - _delay(transitions)])


def drawn_column(values: Array, columns: ColumnSchema, name: str) -> Column:
    """One column of (n, D) draws, as data would have it."""
    position = columns.modelled.index(name)
    cells, support, title = values[:, position], columns.supports[position], f"column {name!r}"
    return (
        Column(cells.astype(np.intp), title, support) if isinstance(support, tuple) else Column(cells, title)
    )


def read_draws(transitions: Transitions, name: str, column: Column) -> Array:
    """(n,): a `drawn_column` as the formula's cells. A fault is the model's, and in no row of the user's."""
    assert isinstance(transitions, Driven)
    try:
        return transitions.design_formula.numbers_of(name, column)
    except DataError as error:
        raise ModelError(f"{_CANNOT_FOLLOW}: {error.cause}") from None


class Feedback(Moves):
    """`Moves`, for transitions that have `followed_columns`.

    `driving` (steps, C) and `cells` (steps, R), from `cells_of_moves`, are made from rows in which any valid
    value stands for each that is still to be drawn.
    """

    def __init__(
        self, chain: Chain, driving: Array, cells: Array, transitions: Transitions, columns: ColumnSchema
    ) -> None:
        super().__init__(chain, driving, len(driving))
        assert isinstance(transitions, Driven)
        self._transitions, self._formula = transitions, transitions.design_formula
        self._cells, self._columns = cells, columns
        self._fed = [cell for cell in _rows_back(transitions) if cell[0] in columns.modelled]
        self.depth = max(back for *_, back in self._fed)
        # Each symbol is read when it is first drawn, since one that never is may be no level of the formula.
        self._by_symbol = {
            name: np.full(len(support), np.nan)
            for name, support in zip(columns.modelled, columns.supports, strict=True)
            if isinstance(support, tuple)
        }

    def draw(
        self, step: int, states: Array, earlier: Sequence[Array], rng: np.random.Generator
    ) -> Array | None:
        uniforms, lasting = rng.random(len(states)), np.empty(len(states))
        for own in slices(len(states), _WEIGHTS_AT_ONCE // len(self._order) + 1):
            drawn = {at: (name, earlier[-back][own]) for name, at, back in self._fed if back <= len(earlier)}
            logs = self.chain.log_probabilities_into(self._covariates(step, drawn, own.stop - own.start))
            weights = np.ascontiguousarray(np.exp(logs[:, self._order]))
            move_each(self._offsets, self._targets, weights, uniforms[own], states[own], lasting[own])
        return lasting if may_end(lasting) else None

    def _covariates(self, step: int, drawn: dict[int, tuple[str, Array]], count: int) -> Array:
        """(count, C). `drawn` has, by the position of a cell, its column and the values of its row."""
        cells, covariates = (own[step][None].repeat(count, axis=0) for own in (self._cells, self._driving))
        for position, (name, values) in drawn.items():
            cells[:, position] = self._numbers_of(name, values)
        terms = self._formula.design(cells)
        if not np.isfinite(terms).all():
            title = self._formula.titles[np.isfinite(terms).all(axis=1).argmin()]
            raise ModelError(f"{_CANNOT_FOLLOW}: {title} is no finite number")
        covariates[:, -len(terms) :] = terms.T  # in continuous time, the interval comes before them
        return np.asarray(covariates)

    def _numbers_of(self, name: str, values: Array) -> Array:
        """(n,): one column of (n, D) draws, as the formula reads it."""
        column = drawn_column(values, self._columns, name)
        if (known := self._by_symbol.get(name)) is None:
            return read_draws(self._transitions, name, column)
        if len(new := np.isnan(known[column.cells]).nonzero()[0]):
            known[column.cells[new]] = read_draws(self._transitions, name, column.take(new))
        return np.asarray(known[column.cells])
