"""Online EM, by batches: the parameters stand still while a batch's statistics add up, then move.

Statistics are centred on the current parameters, so those of different batches cannot be averaged. The
parameters are averaged instead: each goes halfway to the batch's M-step. Batches lengthen as rows come, so
the noise dies away. A long batch is taken in windows, each with its own E-step, to bound the rows held.
"""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from sojourn.common.arrays import Array
from sojourn.common.checks import require_count
from sojourn.engine.base import Expectations, add
from sojourn.engine.cpu.threads import Threads
from sojourn.errors import DataError, ModelError
from sojourn.inference.problem import Rows
from sojourn.kernels.chain import Chain
from sojourn.learn.em import m_step, occupancy
from sojourn.learn.restrictions import Restrictions, read_names
from sojourn.learn.run import Iterate, Run, RunOptions, halve_step
from sojourn.learn.template import read_settings
from sojourn.learn.training_set import TrainingSet
from sojourn.model import HMM
from sojourn.parameters.component import Declared
from sojourn.parameters.constraints import Angle, Tied, wrapped
from sojourn.stream import Filter
from sojourn.transitions.start import UniformStart

_SHORTEST_BATCH, _ROWS_PER_PARAMETER, _GROWTH = 100, 25, 0.1
_BATCHES_REMEMBERED = 3  # weights of 1/2, 1/4, ... are as precise as this many equal ones
_MOST_ROWS_HELD = 4096
_FEWEST_ROWS, _DAMPING_ROWS = 5, 30  # a state with few rows in a batch moves less, or not at all
_TRIES = 6


class OnlineEM(Filter):
    """A `Filter` whose `model` learns from the rows. Each row is answered before it is learnt from.

    The start and end probabilities are never learnt, as one stream says nothing of them. `n_updates` counts
    the times that the parameters have moved.

    Args:
        model: The model to begin with.
        lag: As for `Filter`.
        seen: How many rows the model stands on, by default its `n_rows_seen`. The more, the longer the
            batches between updates.
        memory: About how many of the latest rows count, so that the model follows a drift. By default, all.
        fixed: As for `fit`.

    Examples:
        >>> learner = sj.OnlineEM(sj.HMM([[1.0]], sj.Poisson([1.0])))
        >>> _ = learner.update([4, 6] * 500)
        >>> learner.model.emission.rate.round()
        array([5.])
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
        if model.emission.memory or Restrictions.read(model, fixed := read_names(fixed), ()):
            raise ModelError(
                "online EM takes no family that remembers states, and fixes only whole parameters"
            )
        self._seen = (model.n_rows_seen or 0) if seen is None else require_count("seen", seen, 0)
        least = _SHORTEST_BATCH * _BATCHES_REMEMBERED
        self._longest = (
            np.inf if memory is None else require_count("memory", memory, least) / _BATCHES_REMEMBERED
        )
        ends = [] if model.end is None else ["transitions.end"]
        if ends and "end" not in model.transitions.declared():
            raise ModelError("a stream never ends, so online EM cannot learn the moves into a final state")
        starts = ["start"] if model.initial.covariate_names() else []
        self._options = RunOptions(read_settings(model, [*fixed, *ends, *starts], {}), Threads(1))
        self.n_updates = 0
        self._held: list[Rows] = []  # the rows so far of the window that is arriving
        self._n_held = self._window_rows = self._windows_left = 0
        self._entry = self.log_filter  # the filter before that window
        self._sums: Expectations | None = None  # over the batch's earlier windows

    def _advance(self, rows: Rows, results: Array) -> None:
        done = 0
        while done < len(rows):
            if not self._windows_left:
                self._plan_batch()
            if not self._n_held:
                self._entry = self.log_filter
            count = min(len(rows) - done, self._window_rows - self._n_held)
            arrived = rows.pieces(np.array([done]), np.array([count]))
            try:
                super()._advance(arrived, results[done : done + count])
            except DataError as error:
                raise type(error)(error.cause, done + (error.row or 0)) from None
            self._held.append(arrived)
            done, self._n_held = done + count, self._n_held + count
            if self._n_held == self._window_rows:
                self._learn_from(self._take_window())

    def _plan_batch(self) -> None:
        least = max(_SHORTEST_BATCH, _ROWS_PER_PARAMETER * self.model.count_free(self._options.settings))
        length = int(min(max(least, _GROWTH * (self._seen + self.n_rows)), self._longest))
        self._windows_left = math.ceil(length / _MOST_ROWS_HELD)
        self._window_rows = length // self._windows_left

    def _take_window(self) -> Rows:
        """The rows held, after a blank one that stands for any row before, so that its move counts too."""
        held, blanks = self._held, int(self.n_rows > self._n_held)
        self._held, self._n_held = [], 0

        def stacked(arrays: list[Any], blank: float) -> Array:
            return np.concatenate([np.full((blanks, *arrays[0].shape[1:]), blank), *arrays])

        values = stacked([rows.values for rows in held], np.nan)
        labels = [np.full(len(rows), -1) if rows.labels is None else rows.labels for rows in held]
        return Rows(
            values,
            np.array([len(values)]),
            held[0].titles,
            None if held[0].covariates is None else stacked([rows.covariates for rows in held], np.nan),
            stacked(labels, -1) if any(rows.labels is not None for rows in held) else None,
        )

    def _learn_from(self, window: Rows) -> None:
        data = TrainingSet.of_rows(window, self.model)
        if not data.counts.scored.any():
            return
        if self._sums is None and not self.n_updates:
            self._prepare_emission(window.values)
        run = _OnlineRun(self.model.replace(initial=_MidStream(log_filter=self._entry)), data, self._options)
        self._sums = run.batch_sums = add(self._sums, run.expectations)
        self._windows_left -= 1
        if self._windows_left:
            return
        self._sums, before = None, run.current
        if run.advance(1).current is not before:
            self.n_updates += 1
            self._switch_to(
                run.model.replace(initial=self.model.initial, n_rows_seen=self._seen + self.n_rows)
            )

    def _prepare_emission(self, block: Array) -> None:
        """Do on the first rows what every fit begins with: call `guess`, and derive the variance floors."""
        emission = self.model.emission.guess(block, self.model.n_states, np.random.default_rng(0))
        settings = self._options.settings.with_constants("emission", emission.fit_constants(block))
        self._options = replace(self._options, settings=settings)
        self._switch_to(self.model.replace(emission=emission))


class _MidStream(UniformStart):
    """The start of a window: the filter's log-probabilities of the chain states. The stream has no end."""

    log_filter: Array

    def chain(self, model: HMM) -> Chain:
        return replace(super().chain(model).without_end, log_start=self.log_filter)


class _OnlineRun(Run):
    """One step on a batch's sums. Its data are the batch's last window, on which the step is tested."""

    batch_sums: Expectations

    def _iterate(self, max_iter: int) -> None:
        model, settings = self.model, self.options.settings
        target, weights = m_step(model, self.batch_sums, settings), occupancy(model, self.batch_sums)
        goals = {item.path: item.value for item in target.walk()}

        def attempt(share: float) -> Iterate | None:
            moved = {
                item.path: _towards(item, goals[item.path], weights, share) for item in model.free(settings)
            }
            return self._try(target.with_values(moved), with_expectations=False)

        # The window is only part of the batch, so a step may lose on it what chance could explain.
        least = self.current.objective - model.count_free(settings)
        self._accept(halve_step(attempt, least, _TRIES) or self.current)
        self._end_iteration()


def _towards(item: Declared, goal: Array, weights: Array, length: float) -> Array:
    """A parameter moved at most `length / 2` of the way to `goal`, so a positive probability stays so."""
    value = item.value
    if item.axes[:1] == ("state",) and not isinstance(item.constraint, Tied):
        rows = np.repeat(weights, len(value) // len(weights)).reshape(-1, *[1] * (value.ndim - 1))
    else:
        rows = weights.sum()
    share = length * np.maximum(rows - _FEWEST_ROWS, 0) / (2 * rows + _DAMPING_ROWS)
    if isinstance(item.constraint, Angle):
        return wrapped(value + share * wrapped(goal - value))
    return np.asarray(value + share * (goal - value))
