"""The Forward score of many proteins, with a protein in each of eight lanes.

A lane takes the next protein as soon as its own ends. Values are float32 odds. A lane whose end state passes
_LARGE is scaled down by that power of two. Nothing underflows: any domain may follow the one before, so no
cell that matters is far below the row's largest.

Memory is two vectors for each node: what flows into its match state in the next row, and its insert state in
that row. N and J lead to B alike and are held as one sum.
"""

import math
from typing import Any

import numpy as np

from sojourn.common.arrays import Array
from sojourn.kernels.profile.layout import (
    DD,
    FIRST,
    II,
    IM,
    MD,
    MM,
    scratch,
    stop_of,
)
from sojourn.kernels.profile.vectors import (
    FLOAT_LANES,
    filled,
    flush_denormals,
    gather_four,
    largest,
    load,
    repeat,
    restore_denormals,
    store,
)
from sojourn.kernels.simd.jit import inlined, kernel

_LARGE = 2.0**50
_INTO_MATCH, _INSERT = 0, FLOAT_LANES  # where a node's two vectors lie in its row of `cells`
# The rows of `cells` before FIRST belong to no node, and hold each lane's special states and their moves.
_LEAVE, _LOOP, _OUTSIDE, _AFTER = range(4)  # 3 / (L + 3); 1 less that; N + J; C
_PROTEIN, _PLACE, _STRIDE, _LEFT, _SCALINGS = range(5)  # the rows of `lanes`
_IDLE = 1 << 62  # the residues left to a lane without a protein


def forward_scores(odds: Array, weights: Array, codes: Array, starts: Array, lengths: Array) -> Array:
    """The log of each protein's odds, summed over local paths with any number of domains.

    No protein may be empty. The lanes end together if the longest come first.
    """
    cells, out = scratch(np.float32, odds.shape[1], 2 * FLOAT_LANES), np.empty(len(starts))
    cells[:] = 0
    _forward_scores(odds, weights, codes, starts, lengths, cells, np.zeros((5, FLOAT_LANES), np.intp), out)
    return out


@kernel
def _forward_scores(
    odds: Array,
    weights: Array,
    codes: Array,
    starts: Array,
    lengths: Array,
    cells: Array,
    lanes: Array,
    out: Array,
) -> None:
    mode, waiting = flush_denormals(), 0
    while True:
        steps = _IDLE
        for lane in range(FLOAT_LANES):
            if lanes[_LEFT, lane] == 0:
                _scale(cells, lane, 0.0)
                lanes[_PLACE, lane] = lanes[_STRIDE, lane] = lanes[_SCALINGS, lane] = 0
                lanes[_LEFT, lane] = _IDLE
                if waiting < len(starts):
                    lanes[_PROTEIN, lane], lanes[_PLACE, lane] = waiting, starts[waiting]
                    lanes[_STRIDE, lane], lanes[_LEFT, lane] = 1, lengths[waiting]
                    leave = 3 / (lengths[waiting] + 3)
                    cells[_LEAVE, lane], cells[_LOOP, lane], cells[_OUTSIDE, lane] = leave, 1 - leave, 1
                    waiting += 1
            steps = min(steps, lanes[_LEFT, lane])
        if steps == _IDLE:
            break
        for _ in range(steps):
            if largest(_row(odds, weights, _next_residues(codes, lanes), cells)) > _LARGE:
                for lane in range(FLOAT_LANES):
                    if cells[_AFTER, lane] > _LARGE:
                        _scale(cells, lane, 1 / _LARGE)
                        lanes[_SCALINGS, lane] += 1
        for lane in range(FLOAT_LANES):
            lanes[_LEFT, lane] -= steps * lanes[_STRIDE, lane]
            if lanes[_LEFT, lane] == 0:
                ending = float(cells[_AFTER, lane]) * cells[_LEAVE, lane]
                out[lanes[_PROTEIN, lane]] = math.log(ending) + lanes[_SCALINGS, lane] * math.log(_LARGE)
    restore_denormals(mode)


@inlined
def _scale(cells: Array, lane: int, factor: float) -> None:
    for k in range(_OUTSIDE, len(cells)):
        cells[k, _INTO_MATCH + lane] *= np.float32(factor)
        cells[k, _INSERT + lane] *= np.float32(factor)


@inlined
def _next_residues(codes: Array, lanes: Array) -> Any:
    def take(lane: int) -> Any:
        place = lanes[_PLACE, lane]
        lanes[_PLACE, lane] = place + lanes[_STRIDE, lane]
        return np.intp(codes[np.uintp(place)])

    return take(0), take(1), take(2), take(3), take(4), take(5), take(6), take(7)


@inlined
def _row(odds: Array, weights: Array, residues: Any, cells: Array) -> Any:
    """Advance every lane by one residue, and return C."""
    outside, loop = load(cells, _OUTSIDE, 0), load(cells, _LOOP, 0)
    begin = outside * load(cells, _LEAVE, 0)
    zero = filled(cells, 0)
    carried = zero, zero, zero
    for k in range(FIRST, stop_of(odds), 4):
        a, b, c, d = gather_four(odds, residues, k)
        carried = _node(weights, cells, k, a, begin, carried)
        carried = _node(weights, cells, k + 1, b, begin, carried)
        carried = _node(weights, cells, k + 2, c, begin, carried)
        carried = _node(weights, cells, k + 3, d, begin, carried)
    half_of_end = carried[2] * 0.5
    after = load(cells, _AFTER, 0) * loop + half_of_end
    store(cells, _OUTSIDE, 0, outside * loop + half_of_end)
    store(cells, _AFTER, 0, after)
    return after


@inlined
def _node(weights: Array, cells: Array, k: int, odds: Any, begin: Any, carried: Any) -> Any:
    """`carried` holds what flows into this match in the next row, this node's delete, and E so far."""
    into_match, delete, end = carried
    match, insert = (load(cells, k, _INTO_MATCH) + begin) * odds, load(cells, k, _INSERT)
    store(cells, k, _INTO_MATCH, into_match)
    store(cells, k, _INSERT, match + insert * repeat(weights, II, k))
    return (
        delete + insert * repeat(weights, IM, k) + match * repeat(weights, MM, k),
        delete * repeat(weights, DD, k) + match * repeat(weights, MD, k),
        end + match,
    )
