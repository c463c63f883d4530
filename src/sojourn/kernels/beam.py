"""Viterbi that follows only the states whose scores lie within a beam of the best.

Each state kept in a row is a token: a column of `tokens` (2, room), which holds the state and the token that
it came from.
"""

import math

from sojourn.common.arrays import Array
from sojourn.kernels.simd.jit import kernel
from sojourn.kernels.simd.transition_layouts import TIE


@kernel
def reach(offsets: Array, targets: Array, n_steps: int, found: Array, count: int, seen: Array) -> int:
    """Extend `found[:count]`, which `seen` marks, by the states within `n_steps` moves. Return the count."""
    first = 0
    for _ in range(n_steps):
        stop = count
        for at in range(first, stop):
            for edge in range(offsets[found[at]], offsets[found[at] + 1]):
                if not seen[targets[edge]]:
                    seen[targets[edge]], found[count] = True, targets[edge]
                    count += 1
        first = stop
    return count


@kernel
def advance(
    moves: tuple[Array, Array, Array],
    starts: tuple[Array, Array],
    end: Array,
    density: Array,
    columns: Array,
    is_last: Array,
    beam: float,
    tokens: Array,
    front: Array,
    scores: Array,
    links: Array,
    log_normalizers: Array,
) -> int:
    """Take the search through n rows. Everything is in logs.

    Args:
        moves: The offsets, targets and weights of the edges, grouped by source. The weights are (1, E), or
            (n, E) for the move into each row.
        starts: The states in which a sequence may begin, and their weights.
        density: (n, columns), of which chain state j reads `columns[j]`.
        front: Brings and takes the range of the latest row's tokens, and whether that row ended a sequence.
        scores: (2, S): those tokens' scores by state, then scratch.
        links: (2, S) scratch, whose first row is all -1.
        log_normalizers: (n,) takes each row's rise in the best score.

    Returns:
        The rows done: fewer than n if `tokens` may have no room for the next, or its rise is not finite.
    """
    offsets, targets, weights = moves
    held, arriving, origins, touched = scores[0], scores[1], links[0], links[1]
    for row in range(len(density)):
        first, stop, count = front[0], front[1], 0
        if stop + len(end) > tokens.shape[1]:
            return row
        if front[2]:
            for count in range(len(starts[0])):
                state = starts[0][count]
                touched[count], origins[state], arriving[state] = state, first, starts[1][count]
            count = len(starts[0])
        else:
            by_edge = weights[min(row, len(weights) - 1)]
            for token in range(first, stop):
                source = tokens[0, token]
                for edge in range(offsets[source], offsets[source + 1]):
                    state, score = targets[edge], held[source] + by_edge[edge]
                    if origins[state] < 0:
                        touched[count], origins[state], arriving[state] = state, token, score
                        count += 1
                    elif score >= arriving[state] - TIE:
                        if score > arriving[state] + TIE or source < tokens[0, origins[state]]:
                            origins[state] = token
                        arriving[state] = max(arriving[state], score)

        shift, best, broken = 0.0, -math.inf, False  # the shift is the likeliest state's log-density
        for state in touched[:count]:
            value = density[row, columns[state]]
            broken = broken or not value < math.inf
            if arriving[state] + value > best:
                shift, best = value, arriving[state] + value
        best = -math.inf
        for state in touched[:count]:
            arriving[state] += density[row, columns[state]] - shift + (end[state] if is_last[row] else 0.0)
            if arriving[state] > best:
                best = arriving[state]
        log_normalizers[row] = math.nan if broken else best + shift
        if not math.isfinite(log_normalizers[row]):
            return row

        kept = stop
        for state in touched[:count]:
            origin, origins[state], held[state] = origins[state], -1, arriving[state] - best
            if is_last[row]:  # one token is left, from which the next sequence's come
                if held[state] >= -TIE and (kept == stop or state < tokens[0, stop]):
                    tokens[0, stop], tokens[1, stop], kept = state, origin, stop + 1
            elif held[state] >= -beam and held[state] > -math.inf:
                tokens[0, kept], tokens[1, kept] = state, origin
                kept += 1
        front[0], front[1], front[2] = stop, kept, is_last[row]
    return len(density)


@kernel
def trace(tokens: Array, token: int, emits: Array, path: Array) -> None:
    """Fill `path` with the states of the tokens that lead to this one."""
    for row in range(len(path) - 1, -1, -1):
        path[row] = emits[tokens[0, token]]
        token = tokens[1, token]
