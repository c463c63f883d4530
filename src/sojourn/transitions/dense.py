"""One transition matrix, held in full."""

from typing import Any, Self

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array, ArrayLike, divide, log
from sojourn.common.formatting import STATES_SHOWN
from sojourn.kernels.chain import Chain
from sojourn.parameters.component import log_dirichlet
from sojourn.parameters.constraints import Real, Simplex
from sojourn.parameters.estimation import FitSettings
from sojourn.parameters.parameter import Parameter
from sojourn.parameters.registry import built_in
from sojourn.transitions.base import MoveTable, Transitions
from sojourn.transitions.ends import EndArgument

_STAYS, _STAY_CHANCES = np.array([0.0, 0.5, 0.8, 0.9, 0.97]), np.array([0.2, 0.3, 0.55, 0.85])  # cumulative


@built_in
class Dense(Transitions):
    """Any state may follow any other, by one transition matrix.

    Args:
        matrix: (K, K): `matrix[i, j]` is the probability of moving from state i to j. Zeros stay zero in a
            fit. With `end`, row i sums to `1 - end[i]`; rows that sum to 1 are scaled down to that.
        end: (K,) probabilities of stopping after each state, or True for a fit to find them.

    Examples:
        >>> sj.Dense([[0.9, 0.1], [0.5, 0.5]], end=[0, 0.2]).matrix.tolist()
        [[0.9, 0.1], [0.4, 0.4]]
    """

    takes_priors = ("matrix", "end")
    matrix = Parameter(Simplex(), "state", "state")

    def __init__(self, matrix: ArrayLike | None = None, end: EndArgument = None) -> None:
        super().__init__(matrix=None, end=end)
        self._read_matrix(matrix)

    def _read_matrix(self, matrix: ArrayLike | None) -> None:
        if matrix is not None:
            name = self._display_name("matrix")
            sizes = {} if self.end is None else {"state": len(self.end)}
            rows = Parameter(Real(), "state", "state").read(name, matrix, sizes)
            limits.require(len(rows), limits.DENSE_STATES, "states for a dense matrix")
            rows = Simplex().check(name, rows, intended_sums(rows.sum(axis=-1), self.end))
            self._assign(matrix=rows if self.end is None else _scaled_for_end(rows, self.end))

    def replace(self, **changes: Any) -> Self:
        other = super().replace(**changes)
        if other.end is None or other.matrix is None:
            return other
        return Transitions.replace(other, matrix=_scaled_for_end(other.matrix, other.end))

    def chain(self, start: Array) -> Chain:
        return Chain.complete(log(start), log(self.matrix), None if self.end is None else log(self.end))

    def update(self, statistics: Array, end_counts: Array, settings: FitSettings) -> Self:
        counts = statistics.reshape(self.matrix.shape)
        end = None if self.end is None else self.estimate_end(settings, counts.sum(axis=1), end_counts)
        return self.replace(matrix=self._estimate_rows(settings, "matrix", counts), end=end)

    def gradient(self, statistics: Array, start_counts: Array, end_counts: Array) -> dict[str, Array]:
        counts = statistics.reshape(self.matrix.shape)
        return {"matrix": divide(counts, self.matrix)} | self.end_gradient(counts.sum(axis=1), end_counts)

    def guess(
        self, covariates: Array | None, n_states: int, rng: np.random.Generator, settings: FitSettings
    ) -> Self:
        limits.require(n_states, limits.DENSE_STATES, "states for a dense matrix")
        matrix = random_matrix(n_states, rng) if self.matrix is None else self.matrix
        return self.replace(matrix=matrix, end=self.guess_end(n_states))

    def _log_prior(self, name: str, settings: FitSettings) -> float:
        if name == "end":
            return super()._log_prior(name, settings)
        going_on = divide(self.matrix, self.matrix.sum(axis=1, keepdims=True))
        return log_dirichlet(settings.pseudo_counts(self, name), going_on)

    # Scaling a row adds only a constant to its Dirichlet prior.
    prior_gradient = Transitions.prior_gradient

    def expected_durations(self) -> Array:
        return divide(1.0, 1 - self.matrix.diagonal(), np.inf)

    def describe(self, states: list[str]) -> dict[str, Array]:
        stay = {"stay": self.matrix.diagonal()} if len(states) > STATES_SHOWN else {}
        return stay | super().describe(states)

    def move_tables(self, states: list[str]) -> list[MoveTable]:
        return [MoveTable("transition matrix", self.matrix)]


def intended_sums(sums: Array, end: Array | None) -> Array:
    """What rows with these sums were meant to sum to: all to 1, or all to what `end` leaves."""
    if end is None:
        return np.ones_like(sums)
    whole = np.where((end == 1) & (sums == 0), 0.0, 1.0)
    return whole if (np.abs(sums - whole) <= np.abs(sums + end - 1)).all() else 1 - end


def _scaled_for_end(rows: Array, end: Array) -> Array:
    """Scale each row to sum to `1 - end`, leaving alone those that do."""
    sums = rows.sum(axis=-1)
    return np.asarray(rows * np.where(np.abs(sums + end - 1) < 1e-12, 1.0, divide(1 - end, sums))[..., None])


def random_matrix(n_states: int, rng: np.random.Generator) -> Array:
    """(K, K): one of `random_matrices`."""
    return np.asarray(random_matrices(1, n_states, rng)[0])


def random_matrices(count: int, n_states: int, rng: np.random.Generator) -> Array:
    """Starting matrices: most stay put, and some have no memory but a random pattern."""
    stay = _STAYS[_STAY_CHANCES.searchsorted(rng.random((count, 1, 1)))]
    moves = rng.gamma(np.where(stay > 0, 10.0, 1.0), size=(count, n_states, n_states))
    moves = moves / moves.sum(axis=2, keepdims=True) + 0.01 / n_states
    return np.asarray(stay * np.eye(n_states) + (1 - stay) * moves / 1.01)
