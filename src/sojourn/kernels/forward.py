"""The forward recursion, in any ring and any layout. In `Best` it is the first half of Viterbi."""

import math
from typing import Any

from sojourn.arrays import Array
from sojourn.kernels.primitives.compiling import inlined, kernel
from sojourn.kernels.primitives.densities import Cells, Table, density_of, read_row
from sojourn.kernels.primitives.lanes import (
    any_lane,
    assume,
    coarse_log,
    fine_part,
    flagged,
    from_log,
    inverse,
    is_far,
    load,
    load_numbers,
    maximum,
    numbers,
    one,
    prefetch,
    rough_sum,
    store,
    to_log,
    unsafe_part,
    where,
    zero,
)
from sojourn.kernels.primitives.layouts import Edges, Tiles, move
from sojourn.kernels.primitives.rings import Rescue, Ring
from sojourn.kernels.rows import ENDS_SEQUENCE, ENDS_STRETCH

FAILED, EXACT, RESCUED = 0, 1, 2


@inlined
def _observe(
    ring: Ring,
    densities: Cells | Table,
    found: Any,
    density: Array,
    emits: Array,
    prior: Array,
    shift: Any,
    scale: Any,
    joint: Array,
) -> Any:
    """joint[j] = prior[j] * density[j] * shift * scale. Return their sum, or in logs the largest."""
    total = zero(ring)
    for j in range(len(emits)):
        shifted = density_of(ring, densities, emits[j], found, density) * shift
        mass = load(ring, prior, j, 0) * (shifted * scale)
        store(joint, j, 0, mass)
        total = rough_sum(total, mass)
    return total


@inlined
def _density_of_likeliest(
    ring: Ring, densities: Cells | Table, found: Any, density: Array, emits: Array, prior: Array
) -> Any:
    """The density of the state with the largest prior times density."""
    best = chosen = zero(ring)
    for j in range(len(emits)):
        own = density_of(ring, densities, emits[j], found, density)
        mass = load(ring, prior, j, 0) * own
        chosen, best = where(mass > best, own, chosen), maximum(best, mass)
    return chosen


@kernel
def forward(
    ring: Ring,
    moves: Tiles | Edges,
    weakest: float,
    rescue: Rescue,
    start: Array,
    end: Array,
    emits: Array,
    densities: Cells | Table,
    marks: Array,
    follows_on: bool,
    boundary: Array,
    evidence: Array,
    filtered: Array,
    predicted: Array,
    row_evidence: Array,
    scratch: Array,
) -> int:
    """Filter the stretches of a block. Return EXACT, RESCUED, or at once FAILED if the ring will not do.

    `boundary` (states, stretches) brings each stretch's log prediction for its first row, and takes away the
    one for the row after its last. `evidence` (1, stretches) takes the log-likelihoods: NaN if a density was.
    The next three are filled unless they are empty: the state given the rows so far and the next state given
    the same rows, both up to one factor for each row; and each row's share of the evidence.
    With `follows_on`, each bundle enters as the one before it left. No move is less likely than `weakest`.
    """
    width, n_states, n_stretches = len(ring.lanes), len(start), boundary.shape[1]
    assume(scratch.shape[2] == width)
    prior, joint, density = scratch[0], scratch[1], scratch[2]
    steps, outcome = len(marks) // n_stretches, EXACT

    for first in range(0, n_stretches, width):
        entry = first - width if follows_on and first else first
        for j in range(n_states):
            store(prior, j, 0, from_log(ring, load_numbers(ring, boundary, j, entry)))
        scale = product = one(ring)  # the likelihood so far is exp(running) * product
        running = numbers(ring, 0.0)

        for row in range(first * steps, (first + width) * steps, width):
            peak, found = read_row(ring, densities, row, density)
            total = _observe(ring, densities, found, density, emits, prior, one(ring), scale, joint)
            if any_lane(is_far(total)):
                # The largest density was that of a state that cannot be reached, or all but.
                shift = _density_of_likeliest(ring, densities, found, density, emits, prior)
                shift = where(is_far(total), shift, one(ring))
                total = _observe(ring, densities, found, density, emits, prior, inverse(shift), scale, joint)
                peak += to_log(shift)
            move(ring, moves, joint, prior, row)

            if filtered.size:
                for j in range(n_states):
                    prefetch(filtered, j, row + 32)
                    store(filtered, j, row, load(ring, joint, j, 0))
            if predicted.size:
                for j in range(n_states):
                    prefetch(predicted, j, row + 32)
                    store(predicted, j, row, load(ring, prior, j, 0))
            if any_lane(unsafe_part(total * weakest) > 0.0):
                unsafe = numbers(ring, 0.0)
                for j in range(n_states):
                    mass = load_numbers(ring, prior, j, 0)
                    tiny = where(mass > rescue.limit, 0.0, mass)
                    unsafe = maximum(unsafe, tiny)
                    store(prior, j, 0, where(tiny > 0.0, rescue.stand_in, mass))
                if any_lane(where(flagged(ring, marks, row, ENDS_SEQUENCE), 0.0, unsafe) > 0.0):
                    if math.isnan(rescue.stand_in):
                        return FAILED
                    outcome = RESCUED

            if row_evidence.size or any_lane(flagged(ring, marks, row, ENDS_SEQUENCE | ENDS_STRETCH)):
                restarts, total = flagged(ring, marks, row, ENDS_SEQUENCE), zero(ring)
                for j in range(n_states):
                    total += load(ring, joint, j, 0) * where(restarts, end[j], one(ring))
                    store(prior, j, 0, where(restarts, start[j], load(ring, prior, j, 0)))
                if any_lane(where(restarts, unsafe_part(total), 0.0) > 0.0):
                    return FAILED
                scale = where(restarts, one(ring), inverse(total))
                if row_evidence.size:
                    store(row_evidence, 0, row, to_log(total) + peak)
            else:
                scale = inverse(total)
            running += peak + coarse_log(product * total)
            product = fine_part(product * total)

            leaves = flagged(ring, marks, row, ENDS_STRETCH)
            if any_lane(leaves):
                kept = load_numbers(ring, evidence, 0, first)
                store(evidence, 0, first, where(leaves, running + to_log(product), kept))
                for j in range(n_states):
                    mass, kept = load(ring, prior, j, 0), load_numbers(ring, boundary, j, first)
                    store(boundary, j, first, where(leaves, to_log(mass * scale), kept))
                    store(prior, j, 0, where(leaves, zero(ring), mass))  # so that padding carries no mass
    return outcome
