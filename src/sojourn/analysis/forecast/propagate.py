"""The rows that follow one sequence: their states, their means, and draws of them."""

from collections.abc import Iterator

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array, divide
from sojourn.inference.futures import Moves, Step, draw_steps
from sojourn.inference.next_rows import NextRows


class Propagation:
    """The rows after a sequence's last, each conditional on the sequence lasting so long.

    `filtered` (S,) has the chain states' probabilities in the last row, and `last_row` is that row of the
    emission's block.
    """

    def __init__(self, moves: Moves, rows: NextRows, filtered: Array, last_row: Array) -> None:
        self._moves, self._rows, self._filtered = moves, rows, filtered
        self._chain, self.steps, self._last_row = moves.chain, moves.steps, last_row.astype(float)[None]
        # How many steps have states that follow no draw, and so have exact probabilities.
        self.exact_steps = 1 if moves.depth else moves.steps

    def known(self) -> Array:
        """The emission's block for the future rows, with NaN for what is not known yet."""
        rows = [self._last_row]
        for step in range(self.steps):
            rows.append(self._rows.after(rows[-1], step))
        return np.vstack(rows[1:])

    def states(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """The states' probabilities (steps, K), and that of making each step given the one before (steps,).

        After `exact_steps` both come from `count` futures. The states are NaN once the sequence has ended.
        """
        chain, current = self._chain, self._filtered
        states, going_on = np.zeros((self.steps, chain.n_emitters)), np.zeros(self.steps)
        if self.exact_steps < self.steps:
            for step, (drawn, weights, share) in enumerate(self._weighted_steps(count, rng)):
                counts = np.bincount(drawn.emitters, weights, chain.n_emitters)
                states[step], going_on[step] = counts / counts.sum(), share
        for step in range(self.exact_steps):
            transitions = self._moves.probabilities(step)
            current = np.bincount(chain.targets, current[chain.sources] * transitions, chain.size)
            going_on[step] = current.sum()
            current = divide(current, going_on[step])
            states[step] = np.bincount(chain.emits, current)
        return np.where(going_on[:, None] > 0, states, np.nan), going_on

    def means_with_lags(self) -> Array:
        """(steps, D). A mean is linear in the lags, so it is enough to track their means by chain state.

        That holds only if the moves follow no draw.
        """
        chain, current, means = self._chain, self._filtered, []
        limits.require(chain.size * chain.n_emitters, limits.PARAMETERS, "means of states to track")
        block = np.repeat(self._last_row, chain.size, axis=0)
        for step in range(self.steps):
            flows = current[chain.sources] * self._moves.probabilities(step)
            block = self._rows.after(block, step)
            current = np.bincount(chain.targets, flows, chain.size)
            for position in self._rows.lagged:
                totals = np.bincount(chain.targets, flows * block[chain.sources, position], chain.size)
                block[:, position] = divide(totals, current)
            by_chain_state = self._rows.emission.expectation(block)[np.arange(chain.size), chain.emits]
            self._rows.put_means(block, by_chain_state.real)
            current = divide(current, current.sum())
            means.append(current @ by_chain_state)
        return np.array(means)

    def draws(self, count: int, rng: np.random.Generator) -> Iterator[Step]:
        """Each step of `count` futures, none of which ends. The steps stop once none would go on."""
        states = rng.choice(self._chain.size, count, p=self._filtered)
        block = np.broadcast_to(self._last_row, (count, self._last_row.size))
        return draw_steps(self._moves, self._rows, states, block, rng)

    def weighted_draws(self, count: int, rng: np.random.Generator) -> Iterator[tuple[Array, Array | None]]:
        """Each step's values (count, D), with each future's relative chance of lasting so long, or None."""
        return ((drawn.values, weights) for drawn, weights, _ in self._weighted_steps(count, rng))

    def _weighted_steps(
        self, count: int, rng: np.random.Generator
    ) -> Iterator[tuple[Step, Array | None, float]]:
        """Each step, the futures' weights, and the probability of making it given the step before."""
        weights = None
        for drawn in self.draws(count, rng):
            share = 1.0
            if drawn.lasting is not None:
                share = float(np.average(drawn.lasting, weights=weights))
                weights = drawn.lasting if weights is None else weights * drawn.lasting
                if not weights.any():
                    return
                weights = weights / weights.max()
            yield drawn, weights, share
