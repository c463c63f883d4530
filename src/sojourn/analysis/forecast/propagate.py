"""The rows that follow one sequence: their states, their means, and draws of them."""

from collections.abc import Iterator
from itertools import repeat

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array, divide
from sojourn.emissions.base import Emission
from sojourn.emissions.schema import ColumnSchema
from sojourn.emissions.shared.regressors import as_regressor
from sojourn.kernels.chain import Chain
from sojourn.kernels.futures import draw_moves

_ROUNDING = 1e-9  # in the total probability of the moves out of a state


class Propagation:
    """The `steps` rows after a sequence's last, each conditional on the sequence lasting so long.

    `filtered` (S,) has the chain states' probabilities in the last row, and `last_row` is that row of the
    emission's block. `given` is that block for the future rows, with only their own covariates known, or None
    if it has none. `driving` (steps, C) has the covariates of their moves, or is None.
    """

    def __init__(
        self,
        chain: Chain,
        emission: Emission,
        columns: ColumnSchema,
        filtered: Array,
        last_row: Array,
        given: Array | None,
        driving: Array | None,
        steps: int,
    ) -> None:
        self._chain, self._emission, self._filtered, self.steps = chain, emission, filtered, steps
        self._last_row = last_row.astype(float)[None]
        self._driving = np.zeros((steps, 0)) if driving is None else driving
        # Each column of a block is modelled, is a covariate, or is a lag that the row before holds too.
        self._modelled = [columns.position(name) for name in columns.modelled]
        self._given = {
            position: given[:, position]
            for position, (name, lag) in enumerate(columns.in_block)
            if given is not None and not lag and name not in columns.modelled
        }
        self.lagged = [position for position, (_, lag) in enumerate(columns.in_block) if lag]
        self._unlagged = [position for position, (_, lag) in enumerate(columns.in_block) if not lag]
        # A formula keeps its own copy of a modelled column, just before the lags.
        self._lagged_from = [
            position - 1
            if columns.in_block[position - 1] == (name, lag - 1)
            else columns.position(name, lag - 1)
            for position, (name, lag) in enumerate(columns.in_block)
            if lag
        ]
        modelled = {name: (column, columns.supports[column]) for column, name in enumerate(columns.modelled)}
        self._copies = [
            (position, *modelled[name])
            for position, (name, lag) in enumerate(columns.in_block)
            if not lag and name in modelled and position not in self._modelled
        ]
        self.has_feedback = any(lag and name in columns.modelled for name, lag in columns.in_block)

    def _transitions(self) -> Iterator[Array]:
        """The probabilities (E,) of the chain's edges, for each step."""
        if not self._chain.varies:
            return repeat(self._chain.probabilities, self.steps)
        return (np.exp(self._chain.log_probabilities_into(row[None])[0]) for row in self._driving)

    def _next_rows(self, block: Array, step: int) -> Array:
        """The row that follows each row of a block: its lags and covariates, and NaN for what is modelled."""
        rows = np.empty(block.shape, order="F")
        rows[:, self._unlagged] = np.nan
        for position, source in zip(self.lagged, self._lagged_from, strict=True):
            rows[:, position] = block[:, source]
        for position, values in self._given.items():
            rows[:, position] = values[step]
        return rows

    def _fill_in(self, block: Array, values: Array) -> None:
        """Put the (n, D) values of the modelled columns into a block."""
        block[:, self._modelled] = values
        for position, column, support in self._copies:
            block[:, position] = as_regressor(values[:, column], support)

    def known(self) -> Array:
        """The emission's block for the future rows, with NaN for what is not known yet."""
        rows = [self._last_row]
        for step in range(self.steps):
            rows.append(self._next_rows(rows[-1], step))
        return np.vstack(rows[1:])

    def states(self) -> tuple[Array, Array]:
        """The states' probabilities (steps, K), and that of making each step given the one before (steps,).

        The states are NaN once the sequence is sure to have ended.
        """
        chain, current = self._chain, self._filtered
        states, going_on = np.empty((self.steps, chain.n_emitters)), np.empty(self.steps)
        for step, transitions in enumerate(self._transitions()):
            current = np.bincount(chain.targets, current[chain.sources] * transitions, chain.size)
            going_on[step] = current.sum()
            current = divide(current, going_on[step])
            states[step] = np.bincount(chain.emits, current)
        return np.where(going_on[:, None] > 0, states, np.nan), going_on

    def means_with_lags(self) -> Array:
        """(steps, D). A mean is linear in the lags, so it is enough to track their means by chain state."""
        chain, current, means = self._chain, self._filtered, []
        limits.require(chain.size * chain.n_emitters, limits.PARAMETERS, "means of states to track")
        block = np.repeat(self._last_row, chain.size, axis=0)
        for step, transitions in enumerate(self._transitions()):
            flows, block = current[chain.sources] * transitions, self._next_rows(block, step)
            current = np.bincount(chain.targets, flows, chain.size)
            for position in self.lagged:
                totals = np.bincount(chain.targets, flows * block[chain.sources, position], chain.size)
                block[:, position] = divide(totals, current)
            by_chain_state = self._emission.expectation(block)[np.arange(chain.size), chain.emits]
            self._fill_in(block, by_chain_state.real)
            current = divide(current, current.sum())
            means.append(current @ by_chain_state)
        return np.array(means)

    def draws(self, count: int, rng: np.random.Generator) -> Iterator[tuple[Array, Array | None]]:
        """For each step, the values (count, D) of `count` futures, none of which ends.

        With them comes each one's chance (count,) that it would have made this step, or None if all would.
        The steps stop once none would.
        """
        chain, (order, offsets, targets) = self._chain, self._chain.outgoing
        offsets = offsets.astype(np.intp)
        states = rng.choice(chain.size, count, p=self._filtered).astype(np.intp)
        block = np.broadcast_to(self._last_row, (count, self._last_row.size))
        for step, transitions in enumerate(self._transitions()):
            cumulative = np.append(0.0, transitions[order].cumsum())
            by_state = np.diff(cumulative[offsets])
            lasting = by_state[states] if np.abs(by_state - 1).max() > _ROUNDING else None
            if lasting is not None and not lasting.any():
                return
            draw_moves(offsets, targets, cumulative, rng.random(count), states)
            block, emitting = self._next_rows(block, step), states if chain.is_plain else chain.emits[states]
            values = self._emission.sample(emitting, block, rng).reshape(count, -1)
            self._fill_in(block, values)
            yield values, lasting

    def weighted_draws(self, count: int, rng: np.random.Generator) -> Iterator[tuple[Array, Array | None]]:
        """As `draws`, with each future's relative chance of lasting so long, or None if all are alike."""
        weights = None
        for values, lasting in self.draws(count, rng):
            if lasting is not None:
                weights = lasting if weights is None else weights * lasting
                if not weights.any():
                    return
                weights = weights / weights.max()
            yield values, weights
