"""Drawing states and observations row by row, for any number of futures side by side."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sojourn.common.arrays import Array
from sojourn.inference.next_rows import NextRows
from sojourn.kernels.chain import Chain
from sojourn.kernels.futures import draw_moves

_ROUNDING = 1e-9  # in the total probability of the moves out of a state


class Moves:
    """A chain's moves into `steps` coming rows. `driving` (steps, C) has their covariates, or is None."""

    depth = 0
    """How many rows back a move follows the draws."""

    def __init__(self, chain: Chain, driving: Array | None, steps: int) -> None:
        self.chain, self.steps = chain, steps
        self._driving = np.zeros((steps, 0)) if driving is None else driving
        self._order, offsets, self._targets = chain.outgoing
        self._offsets = offsets.astype(np.intp)

    def probabilities(self, step: int) -> Array:
        """(E,): those of the chain's edges, in a step that follows no draw."""
        if not self.chain.varies:
            return self.chain.probabilities
        return np.asarray(np.exp(self.chain.log_probabilities_into(self._driving[step][None])[0]))

    def draw(
        self, step: int, states: Array, earlier: Sequence[Array], rng: np.random.Generator
    ) -> Array | None:
        """Move each of `states` (n,) on, in place. `earlier` has the latest steps' values, each (n, D).

        Return each one's chance (n,) that it would have made the move and not ended, or None if all would.
        """
        cumulative = np.append(0.0, self.probabilities(step)[self._order].cumsum())
        by_state = np.diff(cumulative[self._offsets])
        lasting = by_state[states] if may_end(by_state) else None
        if lasting is None or lasting.any():
            draw_moves(self._offsets, self._targets, cumulative, rng.random(len(states)), states)
        return lasting


def may_end(totals: Array) -> bool:
    """Whether any of these total probabilities of moving on is not 1."""
    return bool(np.abs(totals - 1).max() > _ROUNDING)


class Step(NamedTuple):
    """One row of n futures."""

    emitters: Array
    """(n,): the states, as the emission numbers them."""
    values: Array
    """(n, D), with each symbol as its position."""
    lasting: Array | None
    """(n,): each one's chance that it would have made this step, or None if all would."""


def draw_steps(
    moves: Moves, rows: NextRows, states: Array, block: Array, rng: np.random.Generator
) -> Iterator[Step]:
    """The rows that follow n chain `states`, whose own rows are the emission's `block`.

    No future ends, but the steps stop once none would go on.
    """
    chain, states, earlier = moves.chain, states.astype(np.intp), deque[Array](maxlen=moves.depth)
    for step in range(moves.steps):
        lasting = moves.draw(step, states, earlier, rng)
        if lasting is not None and not lasting.any():
            return
        block, emitters = rows.after(block, step), states.copy() if chain.is_plain else chain.emits[states]
        values = rows.draw(emitters, block, rng)
        earlier.append(values)
        yield Step(emitters, values, lasting)
