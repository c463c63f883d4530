"""Forward-backward for a stack: R small models with one graph, on the same rows, a model in each lane."""

from functools import cache

import numpy as np

from sojourn.common.arrays import Array
from sojourn.engine.base import Engine
from sojourn.inference.problem import Rows
from sojourn.kernels.buffers import ROW_MULTIPLE, aligned
from sojourn.kernels.chain import Chain
from sojourn.kernels.densities import strip_shape
from sojourn.kernels.interleave import ENDS_CHUNK, ENDS_SEQUENCE
from sojourn.kernels.models_in_lanes import Room, expect_in_lanes
from sojourn.kernels.simd.semirings import Log, Scaled
from sojourn.kernels.simd.transition_layouts import PADDING, LaneEdges

LANES = 8

_SCALED, _LOG = Scaled((0,) * LANES), Log((0,) * LANES)
_WORTH_A_THREAD = 8000  # rows times states


class ModelsInLanes:
    """Runs stacks of models whose chains have the S states and the possible edges of `chain`.

    The edges of all the histories of a move share its weight, so a model has M moves.

    Attributes:
        padded: (n,): the numbers of the rows, with the last repeated to fill whole vectors.
    """

    def __init__(self, rows: Rows, chain: Chain, engine: Engine) -> None:
        self._chain, self._engine = chain, engine
        self.padded = np.minimum(np.arange(len(rows) + -len(rows) % ROW_MULTIPLE), len(rows) - 1)
        marks = np.zeros(len(self.padded), np.uint8)
        marks[rows.stops - 1] = ENDS_SEQUENCE
        marks[len(rows) - 1] |= ENDS_CHUNK
        self._marks, self._emits = marks.repeat(LANES), np.arange(chain.size, dtype=np.uint32)
        self._weights = np.zeros(0 if rows.row_weights is None else len(marks))
        if rows.row_weights is not None:
            self._weights[: len(rows)] = rows.row_weights
        self._rooms: list[Room] = []

    def run(self, ends: Array, log_moves: Array, by_state: Array) -> tuple[Array, Array]:
        """The (R,) log-likelihoods, -inf for a model that is broken or impossible; and the expected moves.

        Args:
            ends: (R S, 2): each state's start and end probability.
            log_moves: (R M, 1); or if the chain varies (R M, n), for the moves out of each row. The expected
                moves have the same shape.
            by_state: (R S, n) log-densities, which are overwritten with the smoothed probabilities.
        """
        counts, scores = np.empty(log_moves.shape), np.empty((len(ends) // len(self._emits), 1))
        given = ends, log_moves, self._emits, self._marks, self._weights, by_state, counts, scores

        def run_group(models: Array) -> None:
            room = self._take_room()
            if not expect_in_lanes(_SCALED, models, *given, room):
                expect_in_lanes(_LOG, models, *given, room)
            self._rooms.append(room)

        groups = _lane_groups(len(scores))
        if len(self.padded) * len(self._emits) > _WORTH_A_THREAD:
            self._engine.map(run_group, groups)
        else:
            for group in groups:
                run_group(group)
        return scores[:, 0], counts

    def _take_room(self) -> Room:
        try:
            return self._rooms.pop()
        except IndexError:
            return self._new_room()

    def _new_room(self) -> Room:
        chain, size, cells = self._chain, self._chain.size, len(self._marks)
        span = cells if chain.varies else LANES  # of one move's weights
        weights, pairs = aligned(2, 1, len(chain.sources) // chain.n_histories * span)
        is_matrix = not chain.varies and len(chain.possible) == size * size
        strides = (LANES * is_matrix, LANES * size * is_matrix)
        incoming, outgoing = (
            LaneEdges(offsets, others, order // chain.n_histories * span, weights, chain.varies, own)
            for (order, offsets, others), own in ((chain.incoming, strides), (chain.outgoing, strides[::-1]))
        )
        return Room(
            incoming,
            outgoing,
            pairs,
            aligned(3, size, cells),
            aligned(min(len(self._weights), 1), cells),
            aligned(4, size, LANES),
            aligned(*strip_shape(size)),
            aligned(3, size + PADDING, LANES),
        )


@cache
def _lane_groups(n_models: int) -> list[Array]:
    """The models' numbers as (1, LANES) groups. The last repeats its last."""
    numbers = np.minimum(np.arange(n_models + -n_models % LANES, dtype=float), n_models - 1)
    return list(numbers.reshape(-1, 1, LANES))
