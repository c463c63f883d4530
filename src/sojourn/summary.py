"""A model's parameters as tables: one with a column for each state, and then those of the moves."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from sojourn.common import formatting
from sojourn.common.arrays import Array
from sojourn.common.formatting import STATES_SHOWN, Table
from sojourn.transitions.base import MoveTable

if TYPE_CHECKING:
    from sojourn.model import HMM

_RANKS = ("likeliest", "second", "third")


def as_text(model: "HMM", more: Mapping[str, Array] | None = None, unit: str = "rows") -> str:
    """The tables. `more` adds titled (K,) lines to the first, and `unit` says what a row of data is."""
    return "\n\n".join(table.text() for table in _tables(model, more or {}, unit))


def as_html(model: "HMM", more: Mapping[str, Array] | None = None) -> str:
    """`as_text` as HTML."""
    return "".join(table.html() for table in _tables(model, more or {}, "rows"))


def _tables(model: "HMM", more: Mapping[str, Array], unit: str) -> list[Table]:
    states = list(map(str, model.states))
    in_move_tables = model.transitions.move_lines(states)
    lines = {
        f"{title} ({unit})"
        if title == "expected duration" and not model.transitions.in_continuous_time
        else title: values
        for title, values in model.describe().items()
        if title not in in_move_tables
    }
    moves = [] if model.longest_seen == 1 else model.transitions.move_tables(states)
    return [formatting.by_state(states, {**lines, **more}), *(_moves(table, states) for table in moves)]


def _moves(table: MoveTable, states: list[str]) -> Table:
    shown, values = states[:STATES_SHOWN], table.values[:STATES_SHOWN]
    note = f"(showing {len(shown)} of {len(states):,} states)" if len(shown) < len(states) else ""
    if note and table.are_probabilities:
        heading = list(_RANKS[: np.count_nonzero(values, axis=1).max(initial=1)])
        cells = [_likeliest_moves(row, states)[: len(heading)] for row in values]
    else:
        heading = [f"to {state}" for state in shown]
        values = values.round(formatting.DECIMALS) if table.are_probabilities else values
        cells = [list(map(formatting.number, row[:STATES_SHOWN])) for row in values]
    body = [[f"from {state}", *row] for state, row in zip(shown, cells, strict=True)]
    return Table([[table.title, *heading], *body], note)


def _likeliest_moves(row: Array, states: list[str]) -> list[str]:
    """In place of a row that is too wide to show. A cell is empty if no further move is possible."""
    targets = np.argsort(-row, kind="stable")[: len(_RANKS)]
    return [f"to {states[j]}: {formatting.number(row[j])}" if row[j] else "" for j in targets]
