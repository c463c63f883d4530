"""The options of `sojourn fit` that name states or symbols: moves, sets, and states that are observed."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from sojourn.cli.fit_options import EmissionOptions
from sojourn.common import limits
from sojourn.common.arrays import Array
from sojourn.data.column import Symbol, plain, spells_number
from sojourn.data.schema import SchemaColumn
from sojourn.emissions import Categorical
from sojourn.errors import DataError, SojournError

_OFF_DIAGONAL = 0.2  # the share of each row that a first guess gives to moves, or to misreadings
_STATES_SHOWN = 20


def listed(texts: Iterable[str] | None) -> list[str]:
    """The items of an option that may be repeated, or written a,b,c."""
    return [item.strip() for text in texts or () for item in text.split(",")]


def read_symbols(texts: Iterable[str] | None, are_text: bool) -> list[Symbol]:
    """Listed symbols, as numbers unless the column holds text."""
    return [plain(float(item)) if spells_number(item) and not are_text else item for item in listed(texts)]


def read_sets(texts: Iterable[str] | None, are_text: bool) -> dict[Symbol, list[Symbol]]:
    """The members of each VALUE=A,B of --set."""
    sets = {}
    for text in texts or ():
        name, _, members = text.partition("=")
        if not (name and members) or "," in name:
            raise SojournError(f"--set is {text!r}, but must be a value and what it stands for, as in 99=1,2")
        sets[read_symbols([name], are_text)[0]] = read_symbols([members], are_text)
    return sets


def state_numbers(option: str, texts: Iterable[str] | None, states: Sequence[Symbol]) -> list[int]:
    """The positions of the states that an option lists by name."""
    positions = _positions(states)
    if unknown := [name for name in listed(texts) if name not in positions]:
        raise SojournError(f"{option} has {unknown[0]!r}, but {_listing(states)}")
    return [positions[name] for name in listed(texts)]


def read_moves(option: str, texts: Iterable[str] | None, states: Sequence[Symbol]) -> Array:
    """(K, K): True on the diagonal, and for each FROM-TO that an option lists. Names may hold hyphens."""
    limits.require(len(states), limits.DENSE_STATES, f"states with {option}")
    positions, moves = _positions(states), np.eye(len(states), dtype=bool)
    for move in listed(texts):
        cuts = ((move[: dash.start()].strip(), move[dash.end() :].strip()) for dash in re.finditer("-", move))
        pairs = [(positions[a], positions[b]) for a, b in cuts if a in positions and b in positions]
        if len(pairs) != 1:
            raise SojournError(f"{option} has {move!r}, which is not FROM-TO; {_listing(states)}")
        moves[pairs[0]] = True
    return moves


def observed(options: EmissionOptions, column: SchemaColumn, are_text: bool) -> Categorical:
    """The emission of states that show as themselves, or as --misread allows. Its symbols name them."""
    sets = read_sets(options.sets, are_text)
    symbols = read_symbols(options.symbols, are_text) or [s for s in column.distinct() if s not in sets]
    if not symbols:
        raise DataError(f"{column.title} shows no state")
    if odd := next((symbol for symbol in symbols if isinstance(symbol, float)), None):
        raise column.fault_of(odd, "but the states of --observed must be text or whole numbers")
    return Categorical(first_guess(read_moves("--misread", options.misread, symbols)), symbols, sets=sets)


def first_guess(allowed: Array) -> Array:
    """(K, K) rows of probabilities, with zeros where `allowed` is False. A fit keeps those zeros."""
    others = allowed & ~np.eye(len(allowed), dtype=bool)
    shares = _OFF_DIAGONAL * others / np.maximum(others.sum(axis=1, keepdims=True), 1)
    return np.asarray(shares + np.diag(1 - shares.sum(axis=1)))


def _positions(states: Sequence[Symbol]) -> dict[str, int]:
    return {str(state): position for position, state in enumerate(states)}


def _listing(states: Sequence[Symbol]) -> str:
    more = ", ..." if len(states) > _STATES_SHOWN else ""
    return f"the states are {', '.join(map(repr, states[:_STATES_SHOWN]))}{more}"
