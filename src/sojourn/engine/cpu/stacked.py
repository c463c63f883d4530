"""The E-step of a stack: R small models of K states each, on the same rows, a model in each lane."""

from functools import cache
from typing import NamedTuple

import numpy as np

from sojourn.common.arrays import Array
from sojourn.emissions.base import Emission
from sojourn.engine.base import Engine, Expectations
from sojourn.inference.problem import Rows, ruled_out_by
from sojourn.kernels.buffers import ROW_MULTIPLE, aligned
from sojourn.kernels.densities import strip_shape
from sojourn.kernels.interleave import ENDS_CHUNK, ENDS_SEQUENCE
from sojourn.kernels.models_in_lanes import expect_in_lanes
from sojourn.kernels.simd.semirings import Log, Scaled
from sojourn.kernels.simd.transition_layouts import PADDING

LANES = 8

_SCALED, _LOG = Scaled((0,) * LANES), Log((0,) * LANES)
_WORTH_A_THREAD = 8000  # rows times states


class _Room(NamedTuple):
    """What `expect_in_lanes` works in."""

    tables: Array
    vectors: Array
    matrices: Array
    strip: Array
    scratch: Array


class StackedRows:
    """Rows, laid out once for the E-steps of many stacks."""

    def __init__(self, rows: Rows, n_states: int, engine: Engine) -> None:
        self._size, self._engine = n_states, engine
        padded = np.minimum(np.arange(len(rows) + -len(rows) % ROW_MULTIPLE), len(rows) - 1)
        self._block = np.asfortranarray(rows.values[padded], dtype=float)
        self._begins, self._lasts = rows.begins, rows.stops - 1
        marks = np.zeros(len(padded), np.uint8)
        marks[self._lasts] = ENDS_SEQUENCE
        marks[len(rows) - 1] |= ENDS_CHUNK
        self._marks, self._emits = marks.repeat(LANES), np.arange(n_states, dtype=np.uint32)
        labels = rows.labels
        self._ruled_out = None if labels is None else ruled_out_by(labels[padded], self._emits)
        self._rooms: list[_Room] = []

    def expectations(self, probabilities: Array, emission: Emission) -> tuple[Array, Expectations]:
        """The (R,) log-likelihoods, -inf for a model that is broken or impossible; and the E-step's sums.

        Args:
            probabilities: (R K, K + 2): each state's moves, then its start and its end probability.
            emission: One of R K states. The sums by state have as many.
        """
        size = self._size
        by_state = np.ascontiguousarray(emission.log_density(self._block).T)
        if self._ruled_out is not None:
            by_state.reshape(-1, *self._ruled_out.shape)[:] += self._ruled_out
        counts, scores = np.empty((len(by_state), size)), np.empty((len(by_state) // size, 1))
        given = probabilities, self._emits, self._marks, by_state, counts, scores

        def run(models: Array) -> None:
            room = self._take_room()
            if not expect_in_lanes(_SCALED, models, *given, *room):
                expect_in_lanes(_LOG, models, *given, *room)
            self._rooms.append(room)

        groups = _lane_groups(len(scores))
        if len(self._block) * size > _WORTH_A_THREAD:
            self._engine.map(run, groups)
        else:
            for group in groups:
                run(group)
        starts, ends = (np.add.reduce(by_state[:, rows], axis=1) for rows in (self._begins, self._lasts))
        statistics = emission.statistics(self._block, by_state.T)
        return scores[:, 0], Expectations(statistics, counts.ravel(), starts, counts.ravel(), ends)

    def _take_room(self) -> _Room:
        try:
            return self._rooms.pop()
        except IndexError:
            size = self._size
            return _Room(
                aligned(3, size, len(self._marks)),
                aligned(4, size, LANES),
                aligned(3, size * size, LANES),
                aligned(*strip_shape(size)),
                aligned(3, size + PADDING, LANES),
            )


@cache
def _lane_groups(n_models: int) -> list[Array]:
    """The models' numbers as (1, LANES) groups. The last repeats its last."""
    numbers = np.minimum(np.arange(n_models + -n_models % LANES, dtype=float), n_models - 1)
    return list(numbers.reshape(-1, 1, LANES))
