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
from sojourn.transitions.base import MoveTable, Transitions
from sojourn.transitions.dense import random_matrix
from sojourn.transitions.ends import EndArgument
from sojourn.transitions.stationary import StationaryDistribution

_STATES_IN_FULL = 6


@built_in
class SecondOrder(Transitions):
    """A move depends on the last two states.

    The probabilities are for a sequence that goes on, so their rows sum to 1 even with `end`.

    Args:
        moves: (K, K, K): `moves[i, j, k]` is the probability of state k after states i and then j.
        first_move: (K, K): that of k in a sequence's second row, after j. A stationary start needs none.
        end: As for `Dense`.

    Examples:
        >>> in_pairs = sj.SecondOrder([[[0, 1], [0, 1]], [[1, 0], [1, 0]]], first_move=np.eye(2))
        >>> sj.HMM(in_pairs, sj.Poisson([1, 9]), start=[1, 0]).sample(6, seed=0)[1].tolist()
        [0, 0, 1, 1, 0, 0]
    """

    takes_priors = ("moves", "first_move", "end")
    moves = Parameter(Simplex(), "state", "state", "state")
    first_move = Parameter(Simplex(), "state", "state")
    _has_first_move = True

    def __init__(
        self, moves: ArrayLike | None = None, first_move: ArrayLike | None = None, end: EndArgument = None
    ) -> None:
        super().__init__(moves=moves, first_move=first_move, end=end)
        _require_size(self.n_states or 0)

    def declared(self) -> dict[str, Parameter]:
        declared = super().declared()
        return {name: item for name, item in declared.items() if self._has_first_move or name != "first_move"}

    def for_start(self, stationary: bool) -> Self:
        return self.replace(
            _has_first_move=not stationary, first_move=None if stationary else self.first_move
        )

    def chain(self, start: Array) -> Chain:
        """A chain state is the present state and the one before, which in a first row is none."""
        size = len(start)
        pasts = size + 1 if self._has_first_move else size
        rows = np.concatenate([self.moves, self.first_move[None]]) if self._has_first_move else self.moves
        present, _, following = np.indices((size, pasts, size)).reshape(3, -1)
        start_probabilities = np.zeros((size, pasts))
        start_probabilities[:, -1] = start
        return self.chain_with_end(
            Chain(
                log(start_probabilities.ravel()),
                np.zeros(size * pasts),
                np.repeat(np.arange(size), pasts),
                np.repeat(np.arange(size * pasts), size),
                following * pasts + present,
                log(rows.swapaxes(0, 1).ravel()),
            )
        )

    def min_sequence_length(self, name: str) -> int:
        return 3 if name == "moves" and self._has_first_move else super().min_sequence_length(name)

    def path_chain(self, stationary: Chain) -> Chain:
        pairs = stationary.start.reshape(self.moves.shape[:2])  # the present state, then the one before
        start = pairs.sum(axis=1)
        first_move = divide(np.einsum("ji,ijk->jk", pairs, self.moves), start[:, None])
        return self.replace(_has_first_move=True, first_move=first_move).chain(start)

    def update(self, statistics: Array, end_counts: Array, settings: FitSettings) -> Self:
        size = len(self.moves)
        counts = statistics.reshape(size, -1, size).swapaxes(0, 1)
        first_move = (
            self._estimate_rows(settings, "first_move", counts[size]) if self._has_first_move else None
        )
        return self.replace(
            moves=self._estimate_rows(settings, "moves", counts[:size].copy()),
            first_move=first_move,
            end=self.estimate_end(
                settings, counts.sum(axis=(0, 2)), end_counts.reshape(size, -1).sum(axis=1)
            ),
        )

    def gradient(self, statistics: Array, start_counts: Array, end_counts: Array) -> dict[str, Array]:
        size = len(self.moves)
        counts = statistics.reshape(size, -1, size).swapaxes(0, 1)
        of_first = {"first_move": divide(counts[size], self.first_move)} if self._has_first_move else {}
        of_end = self.end_gradient(counts.sum(axis=(0, 2)), end_counts.reshape(size, -1).sum(axis=1))
        return {"moves": divide(counts[:size], self.moves)} | of_first | of_end

    def guess(
        self, covariates: Array | None, n_states: int, rng: np.random.Generator, settings: FitSettings
    ) -> Self:
        _require_size(n_states)
        matrix = random_matrix(n_states, rng)
        moves = 0.9 * matrix + 0.1 * rng.dirichlet(np.ones(n_states), (n_states, n_states))
        return self.replace(
            moves=moves if self.moves is None else self.moves,
            first_move=matrix if self.first_move is None and self._has_first_move else self.first_move,
            end=self.guess_end(n_states),
        )

    def expected_durations(self) -> Array | None:
        """In the long run, since the length of a stay depends on the state it was entered from."""
        size = len(self.moves)
        try:
            stationary = StationaryDistribution(self.for_start(stationary=True), size).chain
        except ModelError:
            return None
        entries = stationary.start.reshape(size, size).T * (1 - np.eye(size))
        stays = self.moves.diagonal(axis1=1, axis2=2) * (1 if self.end is None else 1 - self.end)
        lasting = divide((entries * stays).sum(axis=0), entries.sum(axis=0), np.nan)
        return 1 + divide(lasting, 1 - stays.diagonal(), np.where(lasting == 0, 0, np.inf))

    def describe(self, states: list[str]) -> dict[str, Array]:
        stay = {"P(stay | stayed)": np.einsum("kkk->k", self.moves)} if len(states) > _STATES_IN_FULL else {}
        return stay | super().describe(states)

    def move_tables(self, states: list[str]) -> list[MoveTable]:
        if len(states) > _STATES_IN_FULL:
            return []
        first = [MoveTable("first move", self.first_move, "P(", " second)")] if self._has_first_move else []
        return first + [
            MoveTable(f"moves (previous state {past})", matrix, suffix=f" after {past}")
            for past, matrix in zip(states, self.moves, strict=True)
        ]


def _require_size(n_states: int) -> None:
    limits.require(n_states**3, limits.DENSE_STATES**2, "second-order moves (states cubed)")
