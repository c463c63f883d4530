"""Online EM, by blocks: the parameters stand still while a block's statistics add up, then move.

Statistics are centred on the parameters of their day, so those of different blocks cannot be averaged. The
parameters are: each goes halfway to the block's M-step. Blocks lengthen as rows come, so the noise dies away.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from sojourn.common.arrays import Array
from sojourn.common.checks import require_count
from sojourn.engine.base import add
from sojourn.engine.cpu.threads import Threads
from sojourn.errors import DataError, ModelError
from sojourn.inference.problem import Problem, Rows
from sojourn.learn.em import occupancy
from sojourn.learn.template import with_settings
from sojourn.model import HMM
from sojourn.parameters.component import Declared
from sojourn.parameters.constraints import Angle, Tied, wrapped
from sojourn.stream import Filter

_SHORTEST_BLOCK, _ROWS_PER_PARAMETER, _GROWTH = 100, 25, 0.1
_BLOCKS_REMEMBERED = 3  # weights of 1/2, 1/4, ... are as precise as this many equal ones
_MOST_ROWS_HELD = 4096
_FEWEST_ROWS, _DOUBT = 5, 30  # a state with few rows in a block moves less, or not at all
_HALVINGS = 6


class OnlineEM(Filter):
    """A `Filter` whose `model` learns from the rows. Each row is answered before it is learnt from.

    `seen` is how many rows the model stands on, by default its `n_rows_seen`: the more, the longer the
    blocks. With `memory`, about so many of the latest rows count, and the model follows a drift. `fixed` is
    as for `fit`. The start and end probabilities are never learnt, as one stream says nothing of them.
    """

    _takes_shortcuts = False
    _CHANGED_IN_PLACE = (*Filter._CHANGED_IN_PLACE, "_held")

    def __init__(
        self,
        model: HMM,
        lag: int = 0,
        *,
        seen: int | None = None,
        memory: int | None = None,
        fixed: Iterable[str] | str = (),
    ) -> None:
        super().__init__(model, lag)
        if not model.emission.has_m_step:
            raise ModelError(f"{type(model.emission).__name__} has no update method, which online EM needs")
        self._seen = (model.n_rows_seen or 0) if seen is None else require_count("seen", seen, 0)
        least = _SHORTEST_BLOCK * _BLOCKS_REMEMBERED
        self._longest = (
            np.inf if memory is None else require_count("memory", memory, least) / _BLOCKS_REMEMBERED
        )
        names = [fixed] if isinstance(fixed, str) else list(fixed)
        self._learner = with_settings(model, names + ["transitions.end"] * (model.end is not None), {})
        self.n_updates = 0
        self._held: list[Rows] = []  # the rows of the piece of the block that is arriving
        self._n_held = self._piece = self._pieces_left = 0
        self._entry: Array | None = None  # the filter before that piece
        self._sums: Any = None

    def _advance(self, rows: Rows, results: Array) -> None:
        done = 0
        while done < len(rows):
            if not self._pieces_left:
                self._plan_block()
            if not self._n_held:
                self._entry = self.log_filter if self.n_rows else None
            count = min(len(rows) - done, self._piece - self._n_held)
            part = rows.pieces(np.array([done]), np.array([count]))
            try:
                super()._advance(part, results[done : done + count])
            except DataError as error:
                raise type(error)(error.cause, done + (error.row or 0)) from None
            self._held.append(part)
            done, self._n_held = done + count, self._n_held + count
            if self._n_held == self._piece:
                self._learn_from(self._take_piece())

    def _plan_block(self) -> None:
        least = max(_SHORTEST_BLOCK, _ROWS_PER_PARAMETER * self._learner.n_parameters)
        length = int(min(max(least, _GROWTH * (self._seen + self.n_rows)), self._longest))
        self._pieces_left = -(-length // _MOST_ROWS_HELD)
        self._piece = length // self._pieces_left

    def _take_piece(self) -> Rows:
        """The rows held, after a blank one that stands for the row before, so that its move counts too."""
        held, blanks = self._held, int(self._entry is not None)
        self._held, self._n_held = [], 0

        def stacked(parts: list[Any], blank: float) -> Array:
            return np.concatenate([np.full((blanks, *parts[0].shape[1:]), blank), *parts])

        values = stacked([part.values for part in held], np.nan)
        labels = [np.full(len(part), -1) if part.labels is None else part.labels for part in held]
        return Rows(
            values,
            np.array([len(values)]),
            held[0].titles,
            None if held[0].covariates is None else stacked([part.covariates for part in held], np.nan),
            stacked(labels, -1) if any(part.labels is not None for part in held) else None,
        )

    def _problem(self, model: HMM, rows: Rows) -> Problem:
        chain = model.chain.without_end
        if self._entry is not None:
            chain = replace(chain, log_start=self._entry)
        return replace(model.problem(rows), chain=chain)

    def _learn_from(self, rows: Rows) -> None:
        model = self._learner
        if not model.emission.scored(rows.values).any():
            return
        if self._sums is None and not self.n_updates:  # sets the floors of the spreads
            emission = model.emission.guess(rows.values, model.n_states, np.random.default_rng(0))
            self._learner = model = model.replace(emission=emission)
        log_likelihood, expected = Threads(1).expectations(
            self._problem(model, rows), of_moves=model.transitions.statistics
        )
        sums = expected.emission, expected.transitions, occupancy(model, expected)
        self._sums = add(self._sums, sums)
        self._pieces_left -= 1
        if not self._pieces_left:
            self._move(rows, log_likelihood)

    def _move(self, rows: Rows, log_likelihood: float) -> None:
        """The M-step, shortened while it loses more on the latest rows than chance could explain."""
        model, (emission, transitions, weights), self._sums = self._learner, self._sums, None
        target = model.replace(
            emission=model.emission.update(emission),
            transitions=model.transitions.update(transitions, np.zeros(model.chain.size)),
        )
        goals = {item.path: item.value for item in target.walk()}
        for halvings in range(_HALVINGS):
            values = {
                item.path: _towards(item, goals[item.path], weights, 0.5**halvings) for item in model.free()
            }
            moved = target.with_values({item.path: item.value for item in model.walk()} | values)
            try:
                gain = Threads(1).log_likelihood(self._problem(moved, rows)) - log_likelihood
            except (DataError, ModelError, np.linalg.LinAlgError):
                continue
            if gain >= -model.n_parameters:
                self._switch(moved)
                return

    def _switch(self, model: HMM) -> None:
        self._learner, self.n_updates = model, self.n_updates + 1
        self._switch_to(model.fitting().replace(n_rows_seen=self._seen + self.n_rows))


def _towards(item: Declared, goal: Array, weights: Array, reach: float) -> Array:
    """Part of the way to `goal`. As that is at most half, a probability that was positive stays so."""
    value = item.value
    if item.axes[:1] == ("state",) and not isinstance(item.constraint, Tied):
        rows = np.repeat(weights, len(value) // len(weights)).reshape(-1, *[1] * (value.ndim - 1))
    else:
        rows = weights.sum()
    share = reach * np.maximum(rows - _FEWEST_ROWS, 0) / (2 * rows + _DOUBT)
    if isinstance(item.constraint, Angle):
        return wrapped(value + share * wrapped(goal - value))
    return np.asarray(value + share * (goal - value))
