"""The layouts of transition probabilities, and in each one step of the chain and one step back."""

import math
from typing import Any, NamedTuple

from sojourn.common.arrays import Array
from sojourn.kernels.simd.jit import chosen_by_type, kernel
from sojourn.kernels.simd.lanes import (
    assume,
    equal,
    gather,
    load,
    load_numbers,
    maximum,
    numbers,
    prefetch_lanes,
    store,
    sum_of_lanes,
    where,
    zero,
)
from sojourn.kernels.simd.semirings import MaxPlus, Semiring
from sojourn.kernels.simd.tiles import ACROSS, multiply_narrow, multiply_wide

PADDING = 4 * ACROSS
"""The most states past the last that a move may write."""

# Paths with the same factors in another order differ by rounding alone. They tie, and the lowest state wins.
TIE = 1e-12

_ONE_LANE = MaxPlus((0,))
_FEW_STATES = 4  # among which choosing by masks is quicker than looking up


class DenseTiles(NamedTuple):
    """A dense matrix, its columns cut into `wide` and then `narrow` panels (panels, S, `tile_sizes`).

    For the traceback, `into[j, i]` also leads from state i to state j.
    """

    wide: Array
    narrow: Array
    into: Array


@kernel
def fill_tiles(sources: Array, targets: Array, weights: Array, zero: float, tiles: DenseTiles) -> None:
    """Lay out a chain's edges (E,), with `zero` for the cells that have none."""
    wide, narrow, into = tiles
    for cells in (wide.flat, narrow.flat):
        for cell in range(len(cells)):
            cells[cell] = zero
    for j in range(len(into)):
        for i in range(len(into)):
            into[j, i] = zero
    split = len(wide) * wide.shape[2]
    for edge in range(len(weights)):
        i, j = sources[edge], targets[edge]
        panels, column = (wide, j) if j < split else (narrow, j - split)
        panel = column // panels.shape[2]
        panels[panel, i, column - panel * panels.shape[2]] = weights[edge]
        if len(into):
            into[j, i] = weights[edge]


class SparseEdges(NamedTuple):
    """Sparse rows: edges `offsets[j]` to `offsets[j + 1]` lead from `sources` into state j.

    `weights` is (edges,), or (edges, n) if it changes from row to row of the block.
    """

    offsets: Array
    sources: Array
    weights: Array


class GroupedEdges(NamedTuple):
    """Sparse rows for a lone chunk, whose states go in groups of ACROSS.

    Lines `offsets[g]` to `offsets[g + 1]` of `sources` and `weights` each hold an edge into every state of
    group g, with a weight of zero where a state has no more.
    """

    offsets: Array
    sources: Array
    weights: Array


class LaneEdges(NamedTuple):
    """Sparse rows with a model in each lane. Edges may share their weights.

    Those of edge e begin at `weights[0, places[e]]`: one for each lane, and if it `varies`, for each row.
    If every state leads to every state, the places of constant weights are `j * strides[0] + i * strides[1]`
    for the edge from i into j, which is quicker to compute than to look up. Otherwise `strides` are 0.
    """

    offsets: Array
    sources: Array
    places: Array
    weights: Array
    varies: bool
    strides: tuple[int, int]


Moves = DenseTiles | SparseEdges | GroupedEdges | LaneEdges


@chosen_by_type
def move(semiring: Any, moves: Any, before: Any, after: Any, row: Any) -> Any:
    """after[j] = sum over i of before[i] * weight(i, j). Both are (S + PADDING, lanes)."""
    across = semiring.instance_class((0,) * ACROSS)

    def by_tiles(semiring: Semiring, moves: Any, before: Array, after: Array, row: int) -> None:
        multiply_wide(semiring, before, moves.wide, after, 0)
        multiply_narrow(semiring, before, moves.narrow, after, len(moves.wide) * moves.wide.shape[2])

    def by_edges(semiring: Semiring, moves: Any, before: Array, after: Array, row: int) -> None:
        offsets, sources, weights = moves
        for j in range(len(offsets) - 1):
            total = zero(semiring)
            for edge in range(offsets[j], offsets[j + 1]):
                total += load(semiring, before, sources[edge], 0) * load(semiring, weights, edge, row)
            store(after, j, 0, total)

    def by_groups(semiring: Semiring, moves: Any, before: Array, after: Array, row: int) -> None:
        offsets, sources, weights = moves
        assume(sources.shape[1] == ACROSS and weights.shape[1] == ACROSS)
        for group in range(len(offsets) - 1):
            total = zero(across)
            for line in range(offsets[group], offsets[group + 1]):
                own = sources[line, 0], sources[line, 1], sources[line, 2], sources[line, 3]
                total += gather(across, before, own, 0) * load(across, weights, line, 0)
            store(after, ACROSS * group, 0, total)

    def by_lanes(semiring: Semiring, moves: Any, before: Array, after: Array, row: int) -> None:
        offsets, sources, places, weights, varies, (by_target, by_source) = moves
        if by_source:
            for j in range(len(offsets) - 1):
                total = zero(semiring)
                for i in range(len(offsets) - 1):
                    total += load(semiring, before, i, 0) * load(
                        semiring, weights, 0, j * by_target + i * by_source
                    )
                store(after, j, 0, total)
            return
        at = row if varies else 0
        for j in range(len(offsets) - 1):
            total = zero(semiring)
            for edge in range(offsets[j], offsets[j + 1]):
                total += load(semiring, before, sources[edge], 0) * load(
                    semiring, weights, 0, places[edge] + at
                )
            store(after, j, 0, total)

    versions = {DenseTiles: by_tiles, SparseEdges: by_edges, GroupedEdges: by_groups, LaneEdges: by_lanes}
    return versions[moves.instance_class]


def _source_by_tiles(
    semiring: Semiring, moves: Any, scores: Array, row: int, states: Any, scratch: Array
) -> Any:
    into, best, chosen = moves.into, numbers(semiring, -math.inf), numbers(semiring, 0.0)
    for i in range(len(scores) - 1, -1, -1):
        prefetch_lanes(semiring, scores, i, row, -1)
        if len(scores) <= _FEW_STATES and len(semiring.lanes) > 1:
            weight = numbers(semiring, into[0, i])
            for j in range(1, len(scores)):
                weight = where(equal(states, j), into[j, i], weight)
        else:
            weight = numbers(semiring, gather(semiring, into, states, i))
        score = load_numbers(semiring, scores, i, row) + weight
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
