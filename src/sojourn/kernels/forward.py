"""The forward recursion, in any semiring and any layout. In `MaxPlus` it is the first half of Viterbi."""

import math
from typing import Any

from sojourn.common.arrays import Array
from sojourn.kernels.interleave import ENDS_CHUNK, ENDS_SEQUENCE
from sojourn.kernels.simd.density_layouts import DensityTable, LogDensities, density_of, read_row
from sojourn.kernels.simd.jit import inlined, kernel
from sojourn.kernels.simd.lanes import (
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
from sojourn.kernels.simd.semirings import Semiring, UnderflowPolicy
from sojourn.kernels.simd.transition_layouts import DenseTiles, SparseEdges, move

FAILED, EXACT, BOUNDED = 0, 1, 2


@inlined
def _observe(
    semiring: Semiring,
    densities: LogDensities | DensityTable,
    found: Any,
    density: Array,
    emits: Array,
    prior: Array,
    shift: Any,
    scale: Any,
    joint: Array,
) -> Any:
    """joint[j] = prior[j] * density[j] * shift * scale. Return their sum, or in logs the largest."""
    total = zero(semiring)
    for j in range(len(emits)):
        shifted = density_of(semiring, densities, emits[j], found, density) * shift
        mass = load(semiring, prior, j, 0) * (shifted * scale)
        store(joint, j, 0, mass)
        total = rough_sum(total, mass)
    return total


@inlined
def _density_of_likeliest(
    semiring: Semiring,
    densities: LogDensities | DensityTable,
    found: Any,
    density: Array,
    emits: Array,
    prior: Array,
) -> Any:
    """The density of the state with the largest prior times density."""
    best = chosen = zero(semiring)
    for j in range(len(emits)):
        own = density_of(semiring, densities, emits[j], found, density)
        mass = load(semiring, prior, j, 0) * own
        chosen, best = where(mass > best, own, chosen), maximum(best, mass)
    return chosen


@kernel
def forward(
    semiring: Semiring,
    moves: DenseTiles | SparseEdges,
    min_transition: float,
    underflow: UnderflowPolicy,
    start: Array,
    end: Array,
    emits: Array,
    densities: LogDensities | DensityTable,
    marks: Array,
    follows_on: bool,
    boundary: Array,
    log_likelihoods: Array,
    filtered: Array,
    predicted: Array,
    log_normalizers: Array,
    scratch: Array,
) -> int:
    """Filter the chunks of a block. Return EXACT, RESCUED, or at once FAILED if the semiring will not do.

    `boundary` (states, chunks) brings each chunk's log prediction for its first row, and takes away the
    one for the row after its last. `log_likelihoods` (1, chunks) takes the log-likelihoods: NaN if a density was.
    The next three are filled unless they are empty: the state given the rows so far and the next state given
    the same rows, both up to one factor for each row; and each row's share of the evidence.
    With `follows_on`, each lane group enters as the one before it left. No move is less likely than `min_transition`.
    """
    width, n_states, n_chunks = len(semiring.lanes), len(start), boundary.shape[1]
    assume(scratch.shape[2] == width)
    prior, joint, density = scratch[0], scratch[1], scratch[2]
    steps, outcome = len(marks) // n_chunks, EXACT

    for first in range(0, n_chunks, width):
        entry = first - width if follows_on and first else first
        for j in range(n_states):
            store(prior, j, 0, from_log(semiring, load_numbers(semiring, boundary, j, entry)))
        scale = product = one(semiring)  # the likelihood so far is exp(running) * product
        running = numbers(semiring, 0.0)

        for row in range(first * steps, (first + width) * steps, width):
            peak, found = read_row(semiring, densities, row, density)
            total = _observe(semiring, densities, found, density, emits, prior, one(semiring), scale, joint)
            if any_lane(is_far(total)):
                # The largest density was that of a state that cannot be reached, or all but.
                shift = _density_of_likeliest(semiring, densities, found, density, emits, prior)
                shift = where(is_far(total), shift, one(semiring))
                total = _observe(
                    semiring, densities, found, density, emits, prior, inverse(shift), scale, joint
                )
                peak += to_log(shift)
            move(semiring, moves, joint, prior, row)

            if filtered.size:
                for j in range(n_states):
                    prefetch(filtered, j, row + 32)
                    store(filtered, j, row, load(semiring, joint, j, 0))
            if predicted.size:
                for j in range(n_states):
                    prefetch(predicted, j, row + 32)
                    store(predicted, j, row, load(semiring, prior, j, 0))
            if any_lane(unsafe_part(total * min_transition) > 0.0):
                unsafe = numbers(semiring, 0.0)
                for j in range(n_states):
                    mass = load_numbers(semiring, prior, j, 0)
                    tiny = where(mass > underflow.limit, 0.0, mass)
                    unsafe = maximum(unsafe, tiny)
                    store(prior, j, 0, where(tiny > 0.0, underflow.stand_in, mass))
                if any_lane(where(flagged(semiring, marks, row, ENDS_SEQUENCE), 0.0, unsafe) > 0.0):
                    if math.isnan(underflow.stand_in):
                        return FAILED
                    outcome = BOUNDED

            if log_normalizers.size or any_lane(flagged(semiring, marks, row, ENDS_SEQUENCE | ENDS_CHUNK)):
                restarts, total = flagged(semiring, marks, row, ENDS_SEQUENCE), zero(semiring)
                for j in range(n_states):
                    total += load(semiring, joint, j, 0) * where(restarts, end[j], one(semiring))
                    store(prior, j, 0, where(restarts, start[j], load(semiring, prior, j, 0)))
                if any_lane(where(restarts, unsafe_part(total), 0.0) > 0.0):
                    return FAILED
                scale = where(restarts, one(semiring), inverse(total))
                if log_normalizers.size:
                    store(log_normalizers, 0, row, to_log(total) + peak)
            else:
                scale = inverse(total)
            running += peak + coarse_log(product * total)
            product = fine_part(product * total)

            leaves = flagged(semiring, marks, row, ENDS_CHUNK)
            if any_lane(leaves):
                kept = load_numbers(semiring, log_likelihoods, 0, first)
                store(log_likelihoods, 0, first, where(leaves, running + to_log(product), kept))
                for j in range(n_states):
                    mass, kept = load(semiring, prior, j, 0), load_numbers(semiring, boundary, j, first)
                    store(boundary, j, first, where(leaves, to_log(mass * scale), kept))
                    store(prior, j, 0, where(leaves, zero(semiring), mass))  # so that padding carries no mass
    return outcome
