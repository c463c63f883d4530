"""The forward recursion, vectorised over chunks. In the max-plus semiring it is the first half of Viterbi.

For each row t, with `+` and `*` those of the semiring:

    filtered[t, j]  = predicted[t - 1, j] * density[t, j] / total[t - 1]
    total[t]        = sum_j filtered[t, j]
    predicted[t, k] = sum_j filtered[t, j] * transition[j, k]

Scaling. Each row's densities are divided by their largest, whose log is `shift[t]`. Dividing by the total of
the row before, and not by the row's own, keeps the division off the path from one row to the next. So both
tables are normalised only up to `total[t]`, and

    log P(row t | rows before) = shift[t] + log total[t].

The totals are multiplied up, and only the product's binary exponent is moved into the running logarithm, so a
chunk costs one real logarithm. In a sequence's last row the total is weighted by `end`, and the prediction
for the next row is `start`.

Layout. A block's chunks run side by side, one in each lane of a vector. Arrays are (states, n), and row
`step * width + lane` is that step of that lane's chunk: see `interleave`. Every operation is on whole
vectors, and lanes never mix, so a chunk's result does not depend on its neighbours in the block. Sequences
and chunks end in different rows of different lanes; `marks` says where, and those lanes are patched under a
mask.

Versions. Numba compiles one version for each combination that is used, and none for a number of states:

| Argument | Choices |
|---|---|
| `semiring` | `Scaled`, `Log` or `MaxPlus`, with 1 or 8 lanes |
| `moves` | `DenseTiles`, or `SparseEdges`, whose weights may change from row to row |
| `densities` | `LogDensities` for each state and row, or a `DensityTable` that needs no `exp` |

Memory. The kernel allocates nothing. Unless the tables are asked for, it works in three vectors of states.

Underflow. `engine/cpu/underflow.py` gives the argument that `Scaled` is exact unless it returns FAILED.
"""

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
from sojourn.kernels.simd.transition_layouts import Moves, move

FAILED, EXACT, BOUNDED = 0, 1, 2


@inlined
def _observe(
    semiring: Semiring,
    densities: LogDensities | DensityTable,
    entries: Any,
    relative: Array,
    emits: Array,
    prior: Array,
    correction: Any,
    scale: Any,
    joint: Array,
) -> Any:
    """joint[j] = prior[j] * density[j] * correction * scale. Return their sum, or in logs the largest."""
    total = zero(semiring)
    for j in range(len(emits)):
        shifted = density_of(semiring, densities, emits[j], entries, relative) * correction
        mass = load(semiring, prior, j, 0) * (shifted * scale)
        store(joint, j, 0, mass)
        total = rough_sum(total, mass)
    return total


@inlined
def _density_of_likeliest(
    semiring: Semiring,
    densities: LogDensities | DensityTable,
    entries: Any,
    relative: Array,
    emits: Array,
    prior: Array,
) -> Any:
    """The density of the state with the largest prior times density."""
    best = chosen = zero(semiring)
    for j in range(len(emits)):
        own = density_of(semiring, densities, emits[j], entries, relative)
        mass = load(semiring, prior, j, 0) * own
        chosen, best = where(mass > best, own, chosen), maximum(best, mass)
    return chosen


@kernel
def forward(
    semiring: Semiring,
    moves: Moves,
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
    """Filter the C chunks of a block of n rows, on a chain of S states.

    Args:
        min_transition: A lower bound on every transition, which spares most rows the test for underflow.
        underflow: What to do with a prediction that is too small for `Scaled` to be sure of.
        start, end: (S,) in the semiring.
        emits: (S,) the row of `densities` for each chain state.
        marks: (n,) flags for the rows that end a sequence or a chunk.
        follows_on: Whether each group of lanes begins where the one before it ended, not from `boundary`.
        boundary: (S, C) brings each chunk's log-prediction for its first row, and takes the one for the row
            after its last.
        log_likelihoods: (1, C) takes each chunk's; NaN if a log-density was.
        filtered, predicted, log_normalizers: (S, n), (S, n) and (1, n), filled unless they are empty.
        scratch: (3, S + TILE, lanes).

    Returns:
        EXACT; BOUNDED, if `underflow` replaced a prediction; or at once FAILED, if logs are needed.
    """
    width, n_states, n_chunks = len(semiring.lanes), len(start), boundary.shape[1]
    assume(scratch.shape[2] == width)
    prior, joint, relative = scratch[0], scratch[1], scratch[2]
    steps, outcome = len(marks) // n_chunks, EXACT

    for first in range(0, n_chunks, width):
        entry = first - width if follows_on and first else first
        for j in range(n_states):
            store(prior, j, 0, from_log(semiring, load_numbers(semiring, boundary, j, entry)))
        scale = product = one(semiring)  # the likelihood so far is exp(running) * product
        running = numbers(semiring, 0.0)

        for row in range(first * steps, (first + width) * steps, width):
            shift, entries = read_row(semiring, densities, row, relative)
            total = _observe(
                semiring, densities, entries, relative, emits, prior, one(semiring), scale, joint
            )
            if any_lane(is_far(total)):
                # The largest density was that of a state that cannot be reached, or all but.
                correction = _density_of_likeliest(semiring, densities, entries, relative, emits, prior)
                correction = where(is_far(total), correction, one(semiring))
                total = _observe(
                    semiring, densities, entries, relative, emits, prior, inverse(correction), scale, joint
                )
                shift += to_log(correction)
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
                is_last, total = flagged(semiring, marks, row, ENDS_SEQUENCE), zero(semiring)
                for j in range(n_states):
                    total += load(semiring, joint, j, 0) * where(
                        is_last, load(semiring, end, j, 0), one(semiring)
                    )
                    store(
                        prior, j, 0, where(is_last, load(semiring, start, j, 0), load(semiring, prior, j, 0))
                    )
                if any_lane(where(is_last, unsafe_part(total), 0.0) > 0.0):
                    return FAILED
                scale = where(is_last, one(semiring), inverse(total))
                if log_normalizers.size:
                    store(log_normalizers, 0, row, to_log(total) + shift)
            else:
                scale = inverse(total)
            running += shift + coarse_log(product * total)
            product = fine_part(product * total)

            is_done = flagged(semiring, marks, row, ENDS_CHUNK)
            if any_lane(is_done):
                kept = load_numbers(semiring, log_likelihoods, 0, first)
                store(log_likelihoods, 0, first, where(is_done, running + to_log(product), kept))
                for j in range(n_states):
                    mass, kept = load(semiring, prior, j, 0), load_numbers(semiring, boundary, j, first)
                    store(boundary, j, first, where(is_done, to_log(mass * scale), kept))
                    store(
                        prior, j, 0, where(is_done, zero(semiring), mass)
                    )  # so that padding carries no mass
    return outcome
