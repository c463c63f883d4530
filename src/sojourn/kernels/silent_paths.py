"""Sums over the paths through silent states.

A route is a pair of a state and an exit: an emitting state, or the final one, that it reaches by silent
states alone. A step is one way to begin a route: an edge, and then the rest, which is a route from that
edge's target. Route 0 is the empty rest, of probability 1. Every step comes after all the steps of its rest,
so one pass gives the sums, and one pass backwards shares counts out again. All is in logs, so no run of
deletes is too long.
"""

import math

from sojourn.common.arrays import Array
from sojourn.kernels.simd.jit import kernel


@kernel
def sum_routes(
    routes: Array, edges: Array, rests: Array, log_moves: Array, is_best: bool, out: Array
) -> None:
    """Each route's log-probability over all its paths or, if `is_best`, that of the likeliest."""
    out[:] = -math.inf
    out[0] = 0
    for step in range(len(routes)):
        new, old = log_moves[edges[step]] + out[rests[step]], out[routes[step]]
        high, low = max(new, old), min(new, old)
        out[routes[step]] = high if is_best or low == -math.inf else high + math.log1p(math.exp(low - high))


@kernel
def share_counts(
    routes: Array, edges: Array, rests: Array, log_moves: Array, sums: Array, counts: Array, out: Array
) -> None:
    """Add to `out` each edge's expected uses, given the routes' `counts`, which are overwritten."""
    for step in range(len(routes) - 1, -1, -1):
        own = log_moves[edges[step]] + sums[rests[step]]
        if own > -math.inf:
            share = counts[routes[step]] * math.exp(own - sums[routes[step]])
            out[edges[step]] += share
            counts[rests[step]] += share
