"""States that are passed through in order."""

from typing import Any, Self

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array, ArrayLike
from sojourn.errors import ModelError
from sojourn.parameters.constraints import refuse
from sojourn.parameters.estimation import FitSettings
from sojourn.parameters.registry import built_in
from sojourn.transitions.base import Transitions
from sojourn.transitions.dense import Dense
from sojourn.transitions.ends import EndArgument

_FIRST_STAY = 0.85
_SKIP_ODDS = 0.3


@built_in
class LeftToRight(Dense):
    """A sequence begins in state 0, and each state either stays or moves to a later one.

    Args:
        skips: How many states a move may jump over.
        end: "last" makes sequences finish in the last state. Otherwise as for `Dense`.
        matrix: (K, K) probabilities, with zeros for the moves that are not allowed.

    Examples:
        >>> takes = [[9, 8, 1, 0, 1], [10, 9, 9, 0]]
        >>> model = sj.fit(takes, sj.Poisson(), states=2, transitions=sj.LeftToRight()).model
        >>> model.transitions.matrix.round(1).tolist()
        [[0.6, 0.4], [0.0, 1.0]]
    """

    skips: int
    _ends_in_last = False

    def __init__(self, skips: int = 0, end: EndArgument = None, matrix: ArrayLike | None = None) -> None:
        if not isinstance(skips, int | np.integer) or skips < 0:
            raise ModelError(f"skips is {skips!r}, but must be a whole number from 0")
        if isinstance(end, str):
            if end != "last":
                raise ModelError(f'end is {end!r}, but must be probabilities, True or "last"')
            self._assign(_ends_in_last=True)
            end = True
        Transitions.__init__(self, skips=int(skips), matrix=None, end=end)
        self._read_matrix(matrix)
        if self.matrix is not None:
            barred = (self.matrix > 0) & (self._odds_of_moving(len(self.matrix)) == 0)
            np.fill_diagonal(barred, False)
            refuse(
                self._display_name("matrix"), self.matrix, barred, f"but skips={skips} allows no such move"
            )

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | ({"end": "last"} if self._ends_in_last and self.end is None else {})

    def _odds_of_moving(self, n_states: int) -> Array:
        jumped = np.arange(n_states) - np.arange(n_states)[:, None] - 1
        return np.where(jumped == 0, 1.0, _SKIP_ODDS * ((jumped > 0) & (jumped <= self.skips)))

    def for_start(self, stationary: bool) -> Self:
        if stationary:
            raise ModelError('start="stationary" has no meaning for LeftToRight, which never comes back')
        return self

    def guess(
        self, covariates: Array | None, n_states: int, rng: np.random.Generator, settings: FitSettings
    ) -> Self:
        limits.require(n_states, limits.DENSE_STATES, "states for a dense matrix")
        matrix, end = self.matrix, self.guess_end(n_states)
        if matrix is None:
            odds = self._odds_of_moving(n_states) + np.eye(n_states) * _FIRST_STAY / (1 - _FIRST_STAY)
            matrix = odds / odds.sum(axis=1, keepdims=True)
        if self._ends_in_last and self.end is None:
            end = (1 - _FIRST_STAY) * (np.arange(n_states) == n_states - 1)
        return self.replace(matrix=matrix, end=end)

    def initial_states(self, position: Array, n_states: int) -> Array:
        return np.asarray(np.minimum(position * n_states, n_states - 1), dtype=int)

    def initial_start(self, n_states: int) -> Array:
        return np.eye(1, n_states).ravel()

    def reorder(self, order: Array) -> Dense:  # type: ignore[override]
        """In any other order the states no longer run from left to right, and the result is `Dense`."""
        return self if (np.diff(order) > 0).all() else Dense(self.matrix, self.end).reorder(order)
