"""Ways back through a whole table of forward scores: the best one, and random ones.

`edges` has the offsets and sources of the chain's edges, grouped by target, and their log-weights: one row of
them, or one for the move out of each row of data. A sequence's last row includes the end weights.
"""

import math

from sojourn.common.arrays import Array
from sojourn.kernels.simd.jit import inlined, kernel
from sojourn.kernels.simd.lanes import exp, numbers, sum_of_lanes
from sojourn.kernels.simd.semirings import Scaled
from sojourn.kernels.simd.transition_layouts import TIE

Edges = tuple[Array, Array, Array]

_ONE_LANE = Scaled((0,))  # its `exp` is compiled in place, and a call would cost as much again


@inlined
def _choices(
    offsets: Array, sources: Array, logs: Array, held: Array, following: int, states: Array, scores: Array
) -> int:
    """List the states that may come before `following` (-1: the end), and their scores. Return the count."""
    if following < 0:
        for state in range(len(held)):
            states[state], scores[state] = state, held[state]
        return len(held)
    count = 0
    for edge in range(offsets[following], offsets[following + 1]):
        states[count], scores[count] = sources[edge], held[sources[edge]] + logs[edge]
        count += 1
    return count


choices = kernel(_choices)


@kernel
def trace_best(
    edges: Edges,
    table: Array,
    is_last: Array,
    first: int,
    stop: int,
    path: Array,
    regrets: Array,
    states: Array,
    scores: Array,
) -> None:
    """Continue `path` back over rows `stop - 1` to `first`; `regrets` takes the cost of each second choice.

    The edges' log-probabilities are those of the moves out of these rows.
    """
    offsets, sources, weights = edges
    for row in range(stop - 1, first - 1, -1):
        logs, following = weights[min(row - first, len(weights) - 1)], -1 if is_last[row] else path[row + 1]
        count = _choices(offsets, sources, logs, table[row], following, states, scores)
        best, second, chosen = -math.inf, -math.inf, 0
        for score in scores[:count]:
            best, second = max(best, score), max(second, min(best, score))
        while scores[chosen] < best - TIE:
            chosen += 1
        path[row], regrets[row] = states[chosen], best - second


@kernel
def trace_random(
    edges: Edges,
    table: Array,
    is_last: Array,
    first: int,
    uniforms: Array,
    paths: Array,
    states: Array,
    scores: Array,
) -> None:
    """As `trace_best`, for several paths, each drawing with its own column of `uniforms` (rows, paths)."""
    offsets, sources, weights = edges
    for step in range(len(uniforms) - 1, -1, -1):
        row, logs, listed, count = first + step, weights[min(step, len(weights) - 1)], -2, 0
        for draw in range(len(paths)):
            following = -1 if is_last[row] else paths[draw, row + 1]
            if following != listed:
                count = _choices(offsets, sources, logs, table[row], following, states, scores)
                listed, best, total = following, -math.inf, 0.0
                for at in range(count):
                    best = max(best, scores[at])
                for at in range(count):
                    total += sum_of_lanes(exp(numbers(_ONE_LANE, scores[at] - best)))
                    scores[at] = total
            wanted, chosen = (1 - uniforms[step, draw]) * scores[count - 1], 0
            while scores[chosen] < wanted:
                chosen += 1
            paths[draw, row] = states[chosen]
