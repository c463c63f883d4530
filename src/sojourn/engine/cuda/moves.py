"""A chain's moves, laid out on the card for one semiring, and the shape of the tile that suits them.

Dense moves are (2, WIDTH, WIDTH): the matrix and its transpose, which stay in registers. That serves chains
of few states whose weights do not vary.

Any other chain has `links` (degree, WIDTH, 2) in each direction. `links[n, j]` is the other end and the
number of state j's nth edge, in order of that end; the number is -1 where j has no more. Weights are (E,), or
(rows, E) for the move out of each row.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
import triton

from sojourn.engine.cuda.card import Card
from sojourn.engine.cuda.semirings import DENSE, LEAST_DOT, LOG, MAX_PLUS, SCALED
from sojourn.kernels.chain import Chain, SortedEdges
from sojourn.kernels.simd.semirings import Scaled

MOST_STATES = 1024  # a vector of them is held in one program's registers

_MOST_DENSE_STATES = 64
_THREADS_IN_WARP, _MOST_WARPS = 32, 16
_MATRIX_CELLS_IN_THREAD, _EDGES_IN_THREAD = 16, 4  # with more, registers spill
_COLUMNS_IN_WARP = 8  # of a `tl.dot`; likewise
_MOST_DEPTH = 8


class Tile(NamedTuple):
    """What a kernel is compiled for, besides its semiring."""

    LANES: int
    WIDTH: int
    DEPTH: int
    num_warps: int


def tile_for(width: int, is_dense: bool, may_dot: bool) -> Tile:
    """Few lanes to a program, for many programs; and one warp if that will do, as it waits for no other."""
    if is_dense and may_dot and width >= LEAST_DOT:
        return Tile(LEAST_DOT.value, width, DENSE.value, width // _COLUMNS_IN_WARP)
    lanes = max(_THREADS_IN_WARP // width, 1)
    if is_dense:
        depth, n_threads = DENSE.value, lanes * width * width // _MATRIX_CELLS_IN_THREAD
    else:
        depth = min(width, _MOST_DEPTH, _MOST_WARPS * _THREADS_IN_WARP * _EDGES_IN_THREAD // width)
        n_threads = lanes * depth * width // _EDGES_IN_THREAD
    return Tile(lanes, width, depth, max(n_threads // _THREADS_IN_WARP, 1))


def first_semiring(chain: Chain, maximises: bool) -> int:
    """The semiring to try. Weights that vary need an exponential each in any case, and may be above 1."""
    if maximises:
        return int(MAX_PLUS.value)
    may_scale = not chain.varies and (chain.size <= _MOST_DENSE_STATES or chain.is_dense)
    return int((SCALED if may_scale else LOG).value)


class Moves:
    """The moves of `chain`. If its weights vary, `by_row` (rows, E) has their logs."""

    def __init__(self, card: Card, chain: Chain, semiring: int, by_row: torch.Tensor | None) -> None:
        self.card, self.chain, self.semiring = card, chain, semiring
        self.is_dense = not chain.varies and chain.size <= _MOST_DENSE_STATES
        may_dot = semiring == SCALED and card.has_fast_dot
        self.tile = tile_for(max(triton.next_power_of_2(chain.size), 2), self.is_dense, may_dot)
        self.row_stride = 0 if by_row is None else len(chain.sources)
        self.weights = self._constant_weights() if by_row is None else by_row

    def _constant_weights(self) -> torch.Tensor:
        chain, is_scaled = self.chain, self.semiring == SCALED
        weights = Scaled.encode(chain.log_probabilities) if is_scaled else chain.log_probabilities
        if self.is_dense:
            matrix = np.full((self.tile.WIDTH, self.tile.WIDTH), 0.0 if is_scaled else -math.inf)
            matrix[chain.sources, chain.targets] = weights
            weights = np.stack([matrix, matrix.T])
        return self.card.upload(np.asarray(weights, float))

    @cached_property
    def incoming(self) -> torch.Tensor:
        return self._no_links() if self.is_dense else self._links(self.chain.incoming)

    @cached_property
    def outgoing(self) -> torch.Tensor:
        return self._no_links() if self.is_dense else self._links(self.chain.outgoing)

    def _no_links(self) -> torch.Tensor:
        return self.card.empty(1, dtype=torch.int32)

    def _links(self, edges: SortedEdges) -> torch.Tensor:
        offsets, depth = edges.offsets.astype(np.intp), self.tile.DEPTH
        counts = np.diff(offsets)
        states = np.arange(len(counts)).repeat(counts)
        degree = depth * max(math.ceil(counts.max() / depth), 1)
        links = np.tile(np.array([0, -1], np.int32), (degree, self.tile.WIDTH, 1))
        links[np.arange(len(states)) - offsets[states], states] = np.column_stack([edges.others, edges.order])
        return self.card.upload(links)
