"""What the engine is given: data as numbers, and a model as a chain and an emission."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sojourn.arrays import Array, ranges, slices
from sojourn.emissions.base import Emission, refuse_cells
from sojourn.engine.parts import Only
from sojourn.errors import DataError
from sojourn.kernels.chain import Chain
from sojourn.kernels.primitives.rings import Ring
from sojourn.transitions.base import Transitions

_SMALL_TABLE = 256  # codes


@dataclass(frozen=True, eq=False)
class Rows:
    """Stacked sequences: the emission's `values` and the transitions' `covariates`, both (rows, columns).

    `labels` holds the known states, and -1 elsewhere. `titles` name the values' columns in errors.
    """

    values: Array
    stops: Array
    titles: list[str]
    covariates: Array | None = None
    labels: Array | None = None
    plans: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.values)

    def __sizeof__(self) -> int:
        """Dask goes by this when it decides what to move or spill."""
        arrays = self.values, self.stops, self.covariates, self.labels
        return sum(array.nbytes for array in arrays if array is not None)

    def map(self, function: Callable[..., Any], only: Only = None) -> Iterator[Any]:
        """As `Parts.map`, with these rows as the only part."""
        return iter([function(self)] if only is None else [function(self, own) for own in only.values()])

    @property
    def lengths(self) -> Array:
        return np.diff(self.stops, prepend=0)

    def pieces(self, begins: Array, lengths: Array) -> "Rows":
        """These runs of rows, each as a sequence of its own."""
        rows = ranges(begins, lengths)
        return replace(
            self,
            values=self.values[rows],
            stops=lengths.cumsum(),
            covariates=None if self.covariates is None else self.covariates[rows],
            labels=None if self.labels is None else self.labels[rows],
        )

    def check(self, emission: Emission) -> None:
        """Raise a DataError at the first value that the emission's family does not allow."""
        for rows in slices(len(self), max(1, (1 << 20) // self.values.shape[1])):
            try:
                emission.check(self.values[rows].astype(float), self.titles)
            except DataError as error:
                raise DataError(error.cause, rows.start + (error.row or 0)) from None

    def check_covariates(self, titles: list[str]) -> None:
        """Every move needs its covariates; a sequence's first row has no move into it."""
        if self.covariates is not None:
            bad = ~np.isfinite(self.covariates)
            bad[self.stops - self.lengths] = False
            refuse_cells(self.covariates, bad, titles, "but the move into this row needs a finite number")


def label_mask(labels: Array, states: Array) -> Array:
    """What labels add to log-densities: -inf for a state that a known label rules out. The two broadcast."""
    return np.where((labels < 0) | (labels == states), 0, -np.inf)


@dataclass(frozen=True, eq=False)
class Problem:
    rows: Rows
    chain: Chain
    emission: Emission
    transitions: Transitions
    _tables: dict[type, Array] = field(default_factory=dict, init=False, repr=False)

    def table(self, ring: Ring) -> Array | None:
        """The rows of a `Table` of densities, where there can be one and it repays the making."""
        logs = self.emission.log_table()
        if logs is None or self.rows.labels is not None or logs.shape[1] > max(len(self.rows), _SMALL_TABLE):
            return None
        if type(ring) not in self._tables:
            peaks = logs.max(axis=0)
            peaks[peaks == -np.inf] = 0.0
            self._tables[type(ring)] = np.vstack([ring.encode_logs(logs - peaks), peaks]).T.copy()
        return self._tables[type(ring)]
