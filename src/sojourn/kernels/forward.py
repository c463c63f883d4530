"""The forward recursion, in any ring and either layout. In `Best` it is the first half of Viterbi."""

import math
import sys

from sojourn.arrays import Array
from sojourn.kernels.primitives.compiling import kernel
from sojourn.kernels.primitives.lanes import (
    any_lane,
    flagged,
    from_log,
    inverse,
    is_nan,
    load,
    load_numbers,
    maximum,
    numbers,
    prefetch,
    store,
    to_log,
    unsafe_part,
    where,
    zero,
)
from sojourn.kernels.primitives.layouts import Edges, Tiles, move
from sojourn.kernels.primitives.rings import Ring
from sojourn.kernels.rows import ENDS_SEQUENCE, ENDS_STRETCH

_LOWEST = -sys.float_info.max


@kernel
def forward(
    ring: Ring,
    moves: Tiles | Edges,
    start: Array,
    end: Array,
    emits: Array,
    log_density: Array,
    marks: Array,
    boundary: Array,
    evidence: Array,
    filtered: Array,
    predicted: Array,
    row_evidence: Array,
    scratch: Array,
) -> bool:
    """Filter the stretches of a block. Return False, at once, if the ring cannot do so exactly.

    `boundary` (states, lanes) brings each stretch's log prediction for its first row, and takes away the
    one for the row after its last. `evidence` (1, lanes) takes the stretches' log-likelihoods: NaN if a
    density was. The next three are filled unless they are empty: the state given the rows so far, the
    next state given the same rows, and each row's share of the evidence.
    """
    width, n_states = len(ring.lanes), len(start)
    prior, joint, density = scratch[0], scratch[1], scratch[2]
    for j in range(n_states):
        store(prior, j, 0, from_log(ring, load_numbers(ring, boundary, j, 0)))
    running = numbers(ring, 0.0)

    for row in range(0, len(marks), width):
        peak, nan_catcher = numbers(ring, _LOWEST), numbers(ring, 0.0)
        for k in range(log_density.shape[0]):
            prefetch(log_density, k, row + 16)
            value = load_numbers(ring, log_density, k, row)
            peak = maximum(peak, value)
            nan_catcher += value
        for k in range(log_density.shape[0]):
            store(density, k, 0, from_log(ring, load_numbers(ring, log_density, k, row) - peak))

        total = zero(ring)
        for j in range(n_states):
            mass = load(ring, prior, j, 0) * load(ring, density, emits[j], 0)
            store(joint, j, 0, mass)
            total += mass
        scale = inverse(total)
        if filtered.size:
            for j in range(n_states):
                store(filtered, j, row, load(ring, joint, j, 0) * scale)

        move(ring, moves, joint, prior, row)
        unsafe = numbers(ring, 0.0)
        for j in range(n_states):
            mass = load(ring, prior, j, 0)
            unsafe = maximum(unsafe, unsafe_part(mass))
            store(prior, j, 0, mass * scale)

        restarts = flagged(ring, marks, row, ENDS_SEQUENCE)
        if any_lane(restarts):
            ending = zero(ring)
            for j in range(n_states):
                ending += load(ring, joint, j, 0) * end[j]
                store(prior, j, 0, where(restarts, start[j], load(ring, prior, j, 0)))
            total = where(restarts, ending, total)
            unsafe = where(restarts, unsafe_part(ending), unsafe)
        if any_lane(unsafe > 0.0):
            return False

        gain = where(is_nan(nan_catcher), math.nan, to_log(total) + peak)
        running += gain
        if row_evidence.size:
            store(row_evidence, 0, row, gain)
        if predicted.size:
            for j in range(n_states):
                store(predicted, j, row, load(ring, prior, j, 0))

        leaves = flagged(ring, marks, row, ENDS_STRETCH)
        if any_lane(leaves):
            store(evidence, 0, 0, where(leaves, running, load_numbers(ring, evidence, 0, 0)))
            for j in range(n_states):
                mass = load(ring, prior, j, 0)
                store(boundary, j, 0, where(leaves, to_log(mass), load_numbers(ring, boundary, j, 0)))
                store(prior, j, 0, where(leaves, zero(ring), mass))  # so that padding carries no mass
    return True
