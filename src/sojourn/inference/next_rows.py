"""An emission's block, carried from one row to the next for futures that run side by side."""

import numpy as np

from sojourn.common.arrays import Array
from sojourn.emissions.base import Emission
from sojourn.emissions.independent import Independent
from sojourn.emissions.schema import ColumnSchema
from sojourn.emissions.shared.regressors import as_regressor


class NextRows:
    """Each column of a block is modelled, is a covariate, or is a lag that the row before holds too.

    `given` is the block of the coming rows, with only their own covariates known, or None if there are none.
    """

    def __init__(self, emission: Emission, columns: ColumnSchema, given: Array | None) -> None:
        self.emission, in_block = emission, columns.in_block
        self._modelled = _modelled_positions(emission, columns)
        self._given = {
            position: given[:, position]
            for position, (name, lag) in enumerate(in_block)
            if given is not None and not lag and name not in columns.modelled
        }
        self.lagged = [position for position, (_, lag) in enumerate(in_block) if lag]
        self._unlagged = [position for position, (_, lag) in enumerate(in_block) if not lag]
        # A formula keeps its own copy of a modelled column, just before the lags.
        own = {(name, 0): position for name, position in zip(columns.modelled, self._modelled, strict=True)}
        self._lagged_from = [
            position - 1
            if in_block[position - 1] == (name, lag - 1)
            else own.get((name, lag - 1), columns.position(name, lag - 1))
            for position, (name, lag) in enumerate(in_block)
            if lag
        ]
        modelled = {name: (column, columns.supports[column]) for column, name in enumerate(columns.modelled)}
        self._copies = [
            (position, *modelled[name])
            for position, (name, lag) in enumerate(in_block)
            if not lag and name in modelled and position not in self._modelled
        ]

    def after(self, block: Array, step: int) -> Array:
        """The row that follows each row of a block: its lags and covariates, and NaN for what is modelled."""
        rows = np.empty(block.shape, order="F")
        rows[:, self._unlagged] = np.nan
        for position, source in zip(self.lagged, self._lagged_from, strict=True):
            rows[:, position] = block[:, source]
        for position, values in self._given.items():
            rows[:, position] = values[step]
        return rows

    def hold(self, block: Array) -> None:
        """Give each lag in a block the value of its own row, as if that had always held."""
        for position, source in zip(self.lagged, self._lagged_from, strict=True):
            block[:, position] = block[:, source]

    def draw(self, emitters: Array, block: Array, rng: np.random.Generator) -> Array:
        """(n, D): the modelled columns, drawn for each row of a block and also put into it."""
        values = self.emission.sample(emitters, block, rng).reshape(len(block), -1)
        block[:, self._modelled] = values
        for position, column, support in self._copies:
            block[:, position] = as_regressor(values[:, column], support)
        return values

    def put_means(self, block: Array, means: Array) -> None:
        """Put the (n, D) means of the modelled columns into a block. That of symbols is of their numbers."""
        block[:, self._modelled] = means
        for position, column, _ in self._copies:
            block[:, position] = means[:, column]


def _modelled_positions(emission: Emission, columns: ColumnSchema) -> list[int]:
    """Where a block holds each modelled column for its own family. An earlier part's formula may copy it."""
    parts = next((own for _, own in emission.walk_components() if isinstance(own, Independent)), None)
    if parts is None:
        return [columns.position(name) for name in columns.modelled]
    positions, begin = [], 0
    for name, part in parts.columns.items():
        schema = part.column_schema.named([name])
        positions += [begin + position for position in _modelled_positions(part, schema)]
        begin += len(schema.in_block)
    return positions
