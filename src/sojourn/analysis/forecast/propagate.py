"""The rows that follow one sequence: their states, their means, and draws of them."""

from collections.abc import Iterator, Mapping

import numpy as np

from sojourn.analysis.predictive import Predictor
from sojourn.common import limits
from sojourn.common.arrays import Array, divide


class Propagation:
    """What follows the row `last`, which `past` has just passed, given the covariates of `steps` more rows.

    Everything is given that the sequence lasts so long. A cell that is not known is NaN.
    """

    def __init__(self, past: Predictor, last: int, covariates: Mapping[str, Array], steps: int) -> None:
        self.past, self.chain, self.emission = past, past.chain, past.model.emission
        self.covariates, self.steps = covariates, steps
        self.belief = np.exp(past.belief) / np.exp(past.belief).sum()
        self.last = past.rows.values[last].astype(float)[None]
        self.lagged = [cell for cell, (_, lag) in enumerate(past.sources) if lag]
        self._origins = [past.sources.index((name, lag - 1)) for name, lag in past.sources if lag]

    def _moves(self) -> Iterator[Array]:
        """The probabilities of the chain's edges at each step."""
        transitions = self.past.model.transitions
        driving = [self.covariates[name] for name in transitions.covariate_names()]
        for step in range(self.steps):
            if self.chain.varies:
                covariates = np.array([[cells[step] for cells in driving]])
                yield np.exp(self.chain.log_probabilities_into(covariates)[0])
            else:
                yield self.chain.probabilities

    def _following(self, block: Array, step: int) -> Array:
        """The row that follows each row of a block, with its lags and covariates."""
        rows = np.full(block.shape, np.nan, order="F")
        rows[:, self.lagged] = block[:, self._origins]
        for cell, (name, lag) in enumerate(self.past.sources):
            if not lag and name not in self.past.columns:
                rows[:, cell] = self.covariates[name][step]
        return rows

    def _fill(self, block: Array, values: Array) -> None:
        for cell, (name, lag) in enumerate(self.past.sources):
            if not lag and name in self.past.columns:
                block[:, cell] = values[:, self.past.columns.index(name)]

    def known(self) -> Array:
        """(steps, cells): the emission's block for these rows."""
        rows = [self.last]
        for step in range(self.steps):
            rows.append(self._following(rows[-1], step))
        return np.vstack(rows[1:])

    def states(self) -> tuple[Array, Array]:
        """The probabilities of the states (steps, K), and that the sequence lasts so long (steps,)."""
        chain, belief = self.chain, self.belief
        states, going_on = np.empty((self.steps, chain.n_emitters)), np.empty(self.steps)
        for step, moves in enumerate(self._moves()):
            belief = np.bincount(chain.targets, belief[chain.sources] * moves, chain.size)
            going_on[step] = belief.sum()
            belief = divide(belief, going_on[step])
            states[step] = np.bincount(chain.emits, belief)
        lasting = np.ones(self.steps) if self.past.model.end is None else going_on.cumprod()
        return np.where(going_on[:, None] > 0, states, np.nan), lasting

    def means_with_lags(self) -> Array:
        """(steps, D). A mean is linear in the lags, so it is enough to know theirs in each chain state."""
        chain, belief, means = self.chain, self.belief, []
        limits.require(chain.size * chain.n_emitters, limits.PARAMETERS, "means of states to track")
        block = np.repeat(self.last, chain.size, axis=0)
        for step, moves in enumerate(self._moves()):
            flows, block = belief[chain.sources] * moves, self._following(block, step)
            belief = np.bincount(chain.targets, flows, chain.size)
            for cell in self.lagged:
                totals = np.bincount(chain.targets, flows * block[chain.sources, cell], chain.size)
                block[:, cell] = divide(totals, belief)
            own = self.emission.expectation(block)[np.arange(chain.size), chain.emits]
            self._fill(block, own.real)
            belief = divide(belief, belief.sum())
            means.append(belief @ own)
        return np.array(means)

    def draws(self, count: int, rng: np.random.Generator) -> Iterator[tuple[Array, Array]]:
        """For each step, `count` draws (count, D), and their weights: the chance that each lasts so long."""
        chain, (order, offsets, targets) = self.chain, self.chain.outgoing
        states, weights = rng.choice(chain.size, count, p=self.belief), np.ones(count)
        block = np.repeat(self.last, count, axis=0)
        for step, moves in enumerate(self._moves()):
            ladder = np.append(0.0, moves[order].cumsum())
            bottom, top = ladder[offsets[states]], ladder[offsets[states + 1]]
            weights = weights * (top - bottom)
            if not weights.any():
                return
            weights /= weights.max()
            edges = ladder.searchsorted(bottom + (top - bottom) * rng.random(count), side="right") - 1
            states, block = targets.take(edges, mode="clip"), self._following(block, step)
            values = self.emission.sample(chain.emits[states], block, rng).reshape(count, -1)
            self._fill(block, values)
            yield values, weights
