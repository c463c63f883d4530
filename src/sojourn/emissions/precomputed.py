"""Log-densities that were computed elsewhere, such as a network's outputs."""

from typing import Self

import numpy as np

from sojourn.common.arrays import Array, ArrayLike
from sojourn.data.schema import Schema
from sojourn.emissions.base import Emission, refuse_cells
from sojourn.emissions.schema import ColumnSchema
from sojourn.errors import DataError, ModelError
from sojourn.kernels.emission.lookup import look_up
from sojourn.parameters.estimation import FitSettings
from sojourn.parameters.parameter import as_floats, derived
from sojourn.parameters.registry import built_in


@built_in
class Precomputed(Emission, separable_states=True):
    """Each row of the data holds its own log-densities, a column for each state.

    They need not be normalised, and -inf rules a state out. A row of NaN is missing. There is nothing to
    learn, so a fit finds only the start and the transitions.

    Args:
        table: (V, K) log-densities, for data in which the same rows recur. The data are then one column that
            holds the numbers of the table's rows.
        order: (K,) the column for each state. By default state k reads column k.

    Examples:
        >>> scores = np.log(np.repeat([[0.9, 0.1], [0.2, 0.8]], 20, axis=0))
        >>> model = sj.fit(scores, sj.Precomputed(), states=2).model
        >>> [(stay.state, stay.start) for stay in model.decode(scores).segments()]
        [(0, 0), (1, 20)]
    """

    column_schema = ColumnSchema(is_plain=False)
    table: Array | None
    order: Array | None

    def __init__(self, table: ArrayLike | None = None, order: ArrayLike | None = None) -> None:
        table = None if table is None else as_floats("table", table)
        if table is not None and not (table.ndim == 2 and table.size and table.max() < np.inf):
            raise ModelError("table must be rows by states, with no NaN and no +inf")
        order = None if order is None else np.array(order)
        if order is not None:
            size = len(order) if table is None else table.shape[1]
            if order.dtype.kind not in "iu" or sorted(order.tolist()) != list(range(size)):
                raise ModelError(f"order is {order.tolist()}, but must list each of 0 to {size - 1} once")
        super().__init__(table=table, order=order)

    @property
    def n_states(self) -> int | None:
        if self.order is not None:
            return len(self.order)
        return None if self.table is None else int(self.table.shape[1])

    @property
    def n_columns(self) -> int | None:
        return self.n_states if self.table is None else 1

    def bind(self, data: Schema) -> Self:
        return self.replace(order=np.arange(data.n_columns)) if self.n_states is None else self

    def reorder(self, order: Array) -> Self:
        return self.replace(order=np.asarray(order if self.order is None else self.order[order]))

    @derived
    def _padded_table(self) -> Array:
        """(K, V + 2), as `look_up` takes it: with a missing row's log-density, and an invalid code's."""
        assert self.table is not None
        by_state = (self.table if self.order is None else self.table[:, self.order]).T
        return np.hstack([by_state, np.tile([0.0, -np.inf], (len(by_state), 1))])

    def log_table(self) -> Array | None:
        if self.table is None or type(self).log_density is not Precomputed.log_density:
            return None
        return self._padded_table

    def log_density(self, block: Array) -> Array:
        if self.table is not None:
            return look_up(block, self._padded_table)
        log_densities = block if self.order is None else block.T[self.order].T
        if np.isnan(block[:, 0]).any():
            return np.where(np.isnan(block).all(axis=1, keepdims=True), 0.0, log_densities)
        return log_densities

    def check(self, block: Array, titles: list[str]) -> None:
        if self.table is None:
            is_missing = np.isnan(block).all(axis=1, keepdims=True)
            refuse_cells(block, ~(block < np.inf) & ~is_missing, titles, "which is no log-density")
        else:
            is_row = np.isnan(block) | ((block >= 0) & (block < len(self.table)) & (block == np.floor(block)))
            refuse_cells(block, ~is_row, titles, f"but the table's rows are 0 to {len(self.table) - 1}")

    def statistics(self, block: Array, weights: Array) -> Array:
        return np.zeros(0)

    def gradient(self, statistics: Array) -> dict[str, Array]:
        return {}

    def _reestimate(self, statistics: Array, settings: FitSettings) -> Self:
        return self

    def guess(self, block: Array, n_states: int, rng: np.random.Generator) -> Self:
        if self.n_states not in (None, n_states):
            raise DataError(f"there are log-densities for {self.n_states} states, not for {n_states}")
        return self

    def clustering_features(self, block: Array, rng: np.random.Generator) -> Array:
        return np.zeros((len(block), 1))  # there is nothing for a division of the rows to initialise
