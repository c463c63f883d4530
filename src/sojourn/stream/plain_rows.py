"""One live row of plain cells, turned into an emission's block without `Sequences`.

Only what is sure to be right is read here. Any other row, and any that proves impossible, is left to
`RowReader`, which also says what is wrong with it.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np

from sojourn.common.arrays import Array
from sojourn.data.column import Alphabet, Symbol
from sojourn.emissions.base import Emission
from sojourn.model import HMM

History: TypeAlias = tuple[Any, ...]
"""The cells of the latest rows, the newest row first, with NaN for missing ones."""

_NUMBERS = frozenset({float, int, np.float64, np.float32, np.int64, np.int32})
CELLS = _NUMBERS | {str, np.str_, type(None)}
_MOST_REMEMBERED = 1 << 14  # log-densities of discrete rows


def _picker(places: list[int]) -> Callable[[tuple[Any, ...]], tuple[Any, ...]]:
    """Picks a tuple of the cells in these places."""
    return itemgetter(*places) if len(places) > 1 else itemgetter(slice(places[0], places[0] + 1))


@lru_cache(maxsize=8)  # a model may have many symbols, and thousands of filters
def _codes_of(symbols: tuple[Symbol, ...]) -> dict[Any, int]:
    return Alphabet(symbols).positions


def follows_schema(emission: Emission) -> bool:
    """Whether `column_schema` tells all that `prepare` does. A user's own `prepare` may do anything."""
    children = [child for child in emission.children().values() if isinstance(child, Emission)]
    return type(emission).prepare.__module__.startswith("sojourn.") and all(map(follows_schema, children))


class PlainRows:
    """Scores rows whose cells have these `names`, in this order, for a model that needs `depth` earlier rows.

    A KeyError if the model reads a column that is not among them.
    """

    def __init__(self, model: HMM, names: tuple[str, ...], depth: int) -> None:
        emission, covariates = model.emission, model.transitions.covariate_names()
        schema = emission.column_schema.named(model.emission_columns(names) or ())
        place = {name: number for number, name in enumerate(names)}
        self._n_held = depth * len(names)
        self._pick_block = _picker([lag * len(names) + place[name] for name, lag in schema.in_block])
        self._pick_covariates = _picker([place[name] for name in covariates]) if covariates else None
        self._codes = [
            (schema.position(name), _codes_of(support))
            for name, support in zip(schema.modelled, schema.supports, strict=True)
            if isinstance(support, tuple)
        ]
        self._log_density, self._chain, self._shape = (
            emission.log_density,
            model.joint_chain,
            (1, model.joint_chain.n_emitters),
        )
        self._remembers = emission.is_discrete
        self._remembered: dict[tuple[Any, ...], Array] = {}

    def score(self, cells: tuple[Any, ...], history: History) -> tuple[Array, Array | None, History] | None:
        """Its log-densities (1, K), the edges' log-weights (1, E) if they vary, and the next history."""
        if len(history) < self._n_held:
            return None
        if not _NUMBERS.issuperset(map(type, cells)):
            if not CELLS.issuperset(map(type, cells)):
                return None
            cells = tuple(math.nan if cell is None else cell for cell in cells)
        latest, log_weights = cells + history, None
        if self._pick_covariates is not None:
            covariates = self._pick_covariates(cells)
            if not (_NUMBERS.issuperset(map(type, covariates)) and all(map(math.isfinite, covariates))):
                return None
            log_weights = self._chain.log_probabilities_into(np.array([covariates], float))
        row = self._pick_block(latest)
        log_densities = self._remembered.get(row) if self._remembers else None
        if log_densities is None and (log_densities := self._log_densities(row)) is None:
            return None
        return log_densities, log_weights, latest[: self._n_held]

    def _log_densities(self, row: tuple[Any, ...]) -> Array | None:
        numbers: Any = row
        if self._codes:
            numbers = list(row)
            for position, codes in self._codes:
                cell = row[position]
                numbers[position] = codes.get(cell) if cell == cell else cell
        if not _NUMBERS.issuperset(map(type, numbers)):
            return None
        log_densities = np.ascontiguousarray(self._log_density(np.array([numbers], float)), float)
        if log_densities.shape != self._shape:
            return None
        if self._remembers and len(self._remembered) * (len(row) + log_densities.size) < _MOST_REMEMBERED:
            self._remembered[row] = log_densities.copy()
        return log_densities
