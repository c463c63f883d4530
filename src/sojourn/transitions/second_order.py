"""Moves that depend on the last two states."""

from typing import Self

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array, ArrayLike, divide, log
from sojourn.errors import ModelError
from sojourn.kernels.chain import Chain
from sojourn.parameters.constraints import Simplex
from sojourn.parameters.estimation import FitSettings
from sojourn.parameters.parameter import Parameter
from sojourn.parameters.registry import built_in
from sojourn.transitions.base import Ending, Transitions, describe_moves
from sojourn.transitions.dense import random_matrix
from sojourn.transitions.stationary import StationaryDistribution

_STATES_IN_FULL = 6


@built_in
class SecondOrder(Transitions):
    """`moves[i, j, k]` is the probability of state k after states i and then j.

    `first_move[j, k]` is that of k in a sequence's second row, after j in its first; a stationary start needs
    none. Both are for a sequence that goes on, so their rows sum to 1 even with end probabilities.
    """

    takes_priors = ("moves", "first_move", "end")
    moves = Parameter(Simplex(), "state", "state", "state")
    first_move = Parameter(Simplex(), "state", "state")
    _has_first_row = True

    def __init__(
        self, moves: ArrayLike | None = None, first_move: ArrayLike | None = None, end: Ending = None
    ) -> None:
        super().__init__(moves=moves, first_move=first_move, end=end)
        _require_size(self.n_states or 0)

    def declared(self) -> dict[str, Parameter]:
        declared = super().declared()
        return {name: item for name, item in declared.items() if self._has_first_row or name != "first_move"}

    def beginning(self, stationary: bool) -> Self:
        return self.replace(_has_first_row=not stationary, first_move=None if stationary else self.first_move)

    def chain(self, start: Array) -> Chain:
        """A chain state is the present state and the one before, which in a first row is none."""
        size = len(start)
        pasts = size + self._has_first_row
        rows = np.concatenate([self.moves, self.first_move[None]]) if self._has_first_row else self.moves
        present, _, following = np.indices((size, pasts, size)).reshape(3, -1)
        firsts = np.zeros((size, pasts))
        firsts[:, -1] = start
        return self.weigh_ends(
            Chain(
                log(firsts.ravel()),
                np.zeros(size * pasts),
                np.repeat(np.arange(size), pasts),
                np.repeat(np.arange(size * pasts), size),
                following * pasts + present,
                log(rows.swapaxes(0, 1).ravel()),
            )
        )

    def rows_to_inform(self, name: str) -> int:
        return 3 if name == "moves" and self._has_first_row else super().rows_to_inform(name)

    def path_chain(self, settled: Chain) -> Chain:
        pairs = settled.start.reshape(self.moves.shape[:2])  # the present state, then the one before
        start = pairs.sum(axis=1)
        first_move = divide(np.einsum("ji,ijk->jk", pairs, self.moves), start[:, None])
        return self.replace(_has_first_row=True, first_move=first_move).chain(start)

    def update(self, statistics: Array, lasts: Array, settings: FitSettings) -> Self:
        size = len(self.moves)
        counts = statistics.reshape(size, -1, size).swapaxes(0, 1)
        return self.replace(
            moves=self.estimate_rows(settings, "moves", counts[:size].copy()),
            first_move=self.estimate_rows(settings, "first_move", counts[size])
            if self._has_first_row
            else None,
            end=self.estimate_end(settings, counts.sum(axis=(0, 2)), lasts.reshape(size, -1).sum(axis=1)),
        )

    def guess(
        self, block: Array | None, n_states: int, rng: np.random.Generator, settings: FitSettings
    ) -> Self:
        _require_size(n_states)
        matrix = random_matrix(n_states, rng)
        moves = 0.9 * matrix + 0.1 * rng.dirichlet(np.ones(n_states), (n_states, n_states))
        return self.replace(
            moves=moves if self.moves is None else self.moves,
            first_move=matrix if self.first_move is None and self._has_first_row else self.first_move,
            end=self.guess_end(n_states),
        )

    def expected_durations(self) -> Array | None:
        """In the long run, since the length of a stay depends on the state it was entered from."""
        size = len(self.moves)
        try:
            settled = StationaryDistribution(self.beginning(stationary=True), size).chain
        except ModelError:
            return None
        entries = settled.start.reshape(size, size).T * (1 - np.eye(size))
        stays = self.moves.diagonal(axis1=1, axis2=2) * (1 if self.end is None else 1 - self.end)
        lasting = divide((entries * stays).sum(axis=0), entries.sum(axis=0), np.nan)
        return 1 + divide(lasting, 1 - stays.diagonal(), np.where(lasting == 0, 0, np.inf))

    def describe(self, states: list[str]) -> dict[str, Array]:
        lines = describe_moves("P({} second)", self.first_move, states) if self._has_first_row else {}
        if len(states) > _STATES_IN_FULL:
            lines = {"P(stay | stayed)": np.einsum("kkk->k", self.moves)}
        for past, matrix in zip(states, self.moves, strict=True) if len(states) <= _STATES_IN_FULL else ():
            lines |= {f"move to {name} after {past}": matrix[:, k] for k, name in enumerate(states)}
        return lines | super().describe(states)


def _require_size(n_states: int) -> None:
    limits.require(n_states**3, limits.DENSE_STATES**2, "second-order moves (states cubed)")
