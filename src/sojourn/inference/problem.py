"""`Problem`: what an engine is given. Data as numbers, and a model as a chain and an emission."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from sojourn.common.arrays import Array, ranges, slices
from sojourn.emissions.base import Emission
from sojourn.errors import DataError, ModelError
from sojourn.kernels.chain import Chain
from sojourn.kernels.emission.lookup import as_entries
from sojourn.kernels.emission.mahalanobis import Squares
from sojourn.kernels.simd.semirings import Semiring

_SMALL_TABLE = 256  # codes


@dataclass(frozen=True, eq=False)
class Rows:
    """Stacked sequences: the emission's `values` and the transitions' `covariates`, both (rows, columns).

    `labels` holds the known states, and -1 elsewhere. `titles` name the values' columns in errors.
    `start_covariates` (rows, columns) are NaN in all but the first row of a sequence. `weights` (sequences,)
    say how many times each counts in a likelihood or an E-step.
    """

    values: Array
    stops: Array
    titles: list[str]
    covariates: Array | None = None
    labels: Array | None = None
    start_covariates: Array | None = None
    weights: Array | None = None
    plans: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.values)

    def __sizeof__(self) -> int:
        """Dask goes by this when it decides what to move or spill."""
        arrays = self.values, self.stops, self.covariates, self.labels, self.start_covariates
        return sum(array.nbytes for array in arrays if array is not None)

    @property
    def begins(self) -> Array:
        return np.asarray(self.stops - self.lengths)

    @property
    def lengths(self) -> Array:
        lengths = self.stops.copy()  # far quicker than np.diff with prepend
        lengths[1:] -= self.stops[:-1]
        return lengths

    @cached_property
    def is_last(self) -> Array:
        """(T,): which rows end a sequence."""
        is_last = np.zeros(len(self), bool)
        is_last[self.stops - 1] = True
        return is_last

    @cached_property
    def finite_covariates(self) -> Array | None:
        """The covariates, with 0 for any that a first row lacks: no move leads into it."""
        if self.covariates is None or np.isfinite(self.covariates[self.begins]).all():
            return self.covariates
        covariates = self.covariates.copy()
        covariates[self.begins] = np.nan_to_num(covariates[self.begins], posinf=0.0, neginf=0.0)
        return covariates

    @cached_property
    def row_weights(self) -> Array | None:
        """(T,): the weight of each row's sequence."""
        return None if self.weights is None else self.weights.repeat(self.lengths)

    def weighted_total(self, by_row: Array) -> float:
        """The sum of a number for each row, with each sequence counted by its weight."""
        by_sequence = np.add.reduceat(by_row, self.begins)
        if self.weights is None:
            return float(by_sequence.sum())
        return float(self.weights @ np.where(self.weights > 0, by_sequence, 0.0))

    def taken(self, rows: Array | slice, stops: Array, weights: Array | None = None) -> "Rows":
        """These rows, as sequences with these stops."""
        by_row = self.covariates, self.labels, self.start_covariates
        covariates, labels, start_covariates = (None if own is None else own[rows] for own in by_row)
        return Rows(self.values[rows], stops, self.titles, covariates, labels, start_covariates, weights)

    def pieces(self, begins: Array, lengths: Array) -> "Rows":
        """These runs of rows, each as a sequence of its own."""
        weights = None if self.weights is None else self.weights[self.stops.searchsorted(begins, "right")]
        return self.taken(ranges(begins, lengths), lengths.cumsum(), weights)

    def check(self, emission: Emission) -> None:
        """Raise a DataError at the first value that the emission's family does not allow."""
        for rows in slices(len(self), max(1, (1 << 20) // self.values.shape[1])):
            try:
                emission.check(self.values[rows].astype(float), self.titles)
            except DataError as error:
                raise DataError(error.cause, rows.start + (error.row or 0)) from None


def ruled_out_by(labels: Array, states: Array) -> Array:
    """(states, n): -inf where a row's known label is another state's, and otherwise 0."""
    return np.where((labels < 0) | (labels == states[:, None]), 0, -np.inf)


@dataclass(frozen=True, eq=False)
class Problem:
    """Data under a model: the one source of their log-densities and of the weights of each row's move.

    A start that follows covariates is a factor on the densities of a first row, as a label is a mask on them.
    `log_start_factors` gives its logs (n, K) from (n, C) start covariates, and zeros where those are NaN.

    Engines speak of the K columns of the log-densities. Those are the model's states, unless the emission
    has `memory`: then each state has a column for each of its histories, and `Chain.by_state` adds them up.
    """

    rows: Rows
    chain: Chain
    emission: Emission
    log_start_factors: Callable[[Array], Array] | None = None
    _tables: dict[type, Array] = field(default_factory=dict, init=False, repr=False)

    def log_densities(self, rows: slice, states: Array | None = None) -> Array:
        """(n, K) for a run of rows, in C order; or (n, len(states)), if the emission `can_select_states`."""
        values = np.asfortranarray(self.rows.values[rows], dtype=float)
        by_row = self.rows.labels, self.rows.start_covariates
        labels, start_covariates = (None if own is None else own[rows] for own in by_row)
        log_densities = self.log_densities_of(values, labels, start_covariates, states)
        return np.array(log_densities, dtype=float, order="C")

    @property
    def has_plain_densities(self) -> bool:
        """Whether the log-densities are the emission's alone, with no labels and no factors of a start."""
        return self.rows.labels is None and self.log_start_factors is None

    def log_densities_of(
        self,
        block: Array,
        labels: Array | None = None,
        start_covariates: Array | None = None,
        states: Array | None = None,
    ) -> Array:
        """(n, K) for a block of values (n, D), with -inf for each state that a known label (n,) rules out."""
        emission = self.emission if states is None else self.emission.reorder(states)
        states = np.arange(self.chain.n_emitters) if states is None else states
        log_densities = np.asarray(emission.log_density(block))
        if log_densities.shape != (shape := (len(block), len(states))):
            family = type(self.emission).__name__
            raise ModelError(f"{family}.log_density gave shape {log_densities.shape}, not {shape}")
        if labels is not None:
            log_densities = (log_densities.T + ruled_out_by(labels, self.chain.states_of(states))).T
        if self.log_start_factors is not None and start_covariates is not None:
            factors = self.log_start_factors(start_covariates)
            log_densities = log_densities + factors[:, self.chain.states_of(states)]
        return np.asarray(log_densities)

    def log_transitions_into(self, rows: slice | Array) -> Array:
        """The edges' log-weights for the move into each of these rows: (n, E), or (1, E) for all of them."""
        covariates = self.rows.finite_covariates
        return self.chain.log_probabilities_into(None if covariates is None else covariates[rows])

    def without_end(self) -> "Problem":
        """The same problem, for sequences that are still going on."""
        return replace(self, chain=self.chain.without_end)

    def reversed(self) -> "Problem":
        """The same problem from its last row to its first, so that a forward pass is this one's backward."""
        rows, covariates = self.rows, self.rows.covariates
        backwards = Rows(
            rows.values[::-1],
            rows.lengths[::-1].cumsum(),
            rows.titles,
            None if covariates is None else np.roll(covariates[::-1], 1, axis=0),
            None if rows.labels is None else rows.labels[::-1],
        )
        return Problem(backwards, self.chain.reversed(), self.emission)

    @property
    def squares(self) -> Squares | None:
        """The emission's, if it has them and they suit the rows and the chain. Kernels check no bounds."""
        squares, shape = self.emission.squares(), (self.chain.n_emitters, self.rows.values.shape[1])
        return (
            squares
            if self.has_plain_densities and squares is not None and squares.terms.shape[:2] == shape
            else None
        )

    def density_table(self, semiring: Semiring) -> Array | None:
        """The table of a `DensityTable`, if the emission has one and it is no larger than the data."""
        if (table := self._tables.get(type(semiring))) is not None:
            return table
        logs = self.emission.log_table()
        if logs is None or not self.has_plain_densities or logs.shape[1] > max(len(self.rows), _SMALL_TABLE):
            return None
        peaks = logs.max(axis=0)
        peaks[peaks == -np.inf] = 0.0
        table = as_entries(np.concatenate([semiring.encode(logs - peaks), peaks[None]]))
        return self._tables.setdefault(type(semiring), table)
