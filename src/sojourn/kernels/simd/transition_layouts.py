"""The layouts of transition probabilities, and in each one step of the chain and one step back."""

import math
from typing import Any, NamedTuple

from sojourn.common.arrays import Array
from sojourn.kernels.simd.jit import chosen_by_type
from sojourn.kernels.simd.lanes import (
    assume,
    gather,
    load,
    load_numbers,
    maximum,
    numbers,
    prefetch,
    store,
    sum_of_lanes,
    where,
    zero,
)
from sojourn.kernels.simd.semirings import MaxPlus, Semiring

TILE = 4

# Paths with the same factors in another order differ by rounding alone. They tie, and the lowest state wins.
TIE = 1e-12

_ONE_LANE = MaxPlus((0,))


class DenseTiles(NamedTuple):
    """A dense matrix, twice: `panels[p, i, c]` and `into[j, i]` lead from state i to state j = TILE p + c."""

    panels: Array
    into: Array


class SparseEdges(NamedTuple):
    """Sparse rows: edges `offsets[j]` to `offsets[j + 1]` lead from `sources` into state j.

    `weights` is (edges,), or (edges, n) if it changes from row to row of the block.
    """

    offsets: Array
    sources: Array
    weights: Array


class LaneMatrices(NamedTuple):
    """A dense matrix for each lane: `weights[j K + i, lane]` leads from state i to state j."""

    weights: Array


Moves = DenseTiles | SparseEdges | LaneMatrices


def _move_by_tiles(semiring: Semiring, moves: Any, before: Array, after: Array, row: int) -> None:
    panels = moves.panels
    assume(panels.shape[2] == TILE)
    for p in range(panels.shape[0]):
        a = b = c = d = zero(semiring)
        for i in range(panels.shape[1]):
            mass = load(semiring, before, i, 0)
            a += mass * panels[p, i, 0]
            b += mass * panels[p, i, 1]
            c += mass * panels[p, i, 2]
            d += mass * panels[p, i, 3]
        store(after, TILE * p, 0, a)
        store(after, TILE * p + 1, 0, b)
        store(after, TILE * p + 2, 0, c)
        store(after, TILE * p + 3, 0, d)


def _move_alone_by_tiles(across: Semiring) -> Any:
    """A lone chunk leaves the lanes free for a panel's states. Panels past the last repeat it."""

    def move_alone(semiring: Semiring, moves: Any, before: Array, after: Array, row: int) -> None:
        panels, last = moves.panels, len(moves.panels) - 1
        assume(panels.shape[2] == TILE)
        for p in range(0, len(panels), 4):
            q, r, s = min(p + 1, last), min(p + 2, last), min(p + 3, last)
            a = b = c = d = zero(across)
            for i in range(panels.shape[1]):
                a += load(across, panels[p], i, 0) * before[i, 0]
                b += load(across, panels[q], i, 0) * before[i, 0]
                c += load(across, panels[r], i, 0) * before[i, 0]
                d += load(across, panels[s], i, 0) * before[i, 0]
            store(after, TILE * p, 0, a)
            store(after, TILE * q, 0, b)
            store(after, TILE * r, 0, c)
            store(after, TILE * s, 0, d)

    return move_alone


def _move_by_edges(semiring: Semiring, moves: Any, before: Array, after: Array, row: int) -> None:
    offsets, sources, weights = moves
    for j in range(len(offsets) - 1):
        total = zero(semiring)
        for edge in range(offsets[j], offsets[j + 1]):
            total += load(semiring, before, sources[edge], 0) * load(semiring, weights, edge, row)
        store(after, j, 0, total)


def _move_by_lanes(semiring: Semiring, moves: Any, before: Array, after: Array, row: int) -> None:
    weights, size = moves.weights, len(before) - TILE
    assume(weights.shape[1] == len(semiring.lanes))
    for j in range(size):
        total = zero(semiring)
        for i in range(size):
            total += load(semiring, before, i, 0) * load(semiring, weights, j * size + i, 0)
        store(after, j, 0, total)


@chosen_by_type
def move(semiring: Any, moves: Any, before: Any, after: Any, row: Any) -> Any:
    """after[j] = sum over i of before[i] * weight(i, j). `after` is padded to whole tiles."""
    if moves.instance_class is SparseEdges:
        return _move_by_edges
    if moves.instance_class is LaneMatrices:
        return _move_by_lanes
    return (
        _move_by_tiles
        if len(semiring.types[0]) > 1
        else _move_alone_by_tiles(semiring.instance_class((0,) * TILE))
    )


def _source_by_tiles(
    semiring: Semiring, moves: Any, scores: Array, row: int, states: Any, scratch: Array
) -> Any:
    best, chosen = numbers(semiring, -math.inf), numbers(semiring, 0.0)
    for i in range(len(scores) - 1, -1, -1):
        prefetch(scores, i, row - 32)
        score = load_numbers(semiring, scores, i, row) + numbers(
            semiring, gather(semiring, moves.into, states, i)
        )
        chosen = where(best - TIE > score, chosen, i)
        best = maximum(best, score)
    return chosen


def _source_by_edges(
    semiring: Semiring, moves: Any, scores: Array, row: int, states: Any, scratch: Array
) -> Any:
    offsets, sources, weights = moves
    store(scratch, 0, 0, states)
    for lane in range(len(semiring.lanes)):
        best, chosen, state = -math.inf, 0, int(scratch[0, lane])
        for edge in range(int(offsets[state + 1]) - 1, int(offsets[state]) - 1, -1):
            score = scores[sources[edge], row + lane] + sum_of_lanes(
                load(_ONE_LANE, weights, edge, row + lane)
            )
            chosen = sources[edge] if score >= best - TIE else chosen
            best = max(best, score)
        scratch[0, lane] = chosen
    return load_numbers(semiring, scratch, 0, 0)


@chosen_by_type
def best_source(semiring: Any, moves: Any, scores: Any, row: Any, states: Any, scratch: Any) -> Any:
    """For each lane, the state in `row` from which its state in the next row is best reached."""
    return _source_by_tiles if moves.instance_class is DenseTiles else _source_by_edges
