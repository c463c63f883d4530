"""One random move for each of many simulated futures."""

from sojourn.common.arrays import Array
from sojourn.kernels.simd.jit import kernel


@kernel
def draw_moves(offsets: Array, targets: Array, cumulative: Array, uniforms: Array, states: Array) -> None:
    """Replace each of `states` (n,) by the target of one of its edges. A state without any stays.

    `offsets`, which are signed, and `targets` are the chain's E edges, grouped by source. `cumulative`
    (E + 1,) is the running sum of their weights, from 0.
    """
    for future in range(len(states)):
        first, stop = offsets[states[future]], offsets[states[future] + 1]
        wanted = cumulative[first] + (cumulative[stop] - cumulative[first]) * uniforms[future]
        count = stop - first
        while count > 1:  # a bisection with no branch for the processor to guess
            half = count >> 1
            first, count = first + half * (cumulative[first + half] <= wanted), count - half
        if count:
            states[future] = targets[first]
