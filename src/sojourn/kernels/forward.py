"""The forward recursion, vectorised over chunks. In the max-plus semiring it is the first half of Viterbi.

For each row t, with `+` and `*` those of the semiring:

    filtered[t, j]  = predicted[t - 1, j] * density[t, j] / total[t - 1]
    total[t]        = sum_j filtered[t, j]
    predicted[t, k] = sum_j filtered[t, j] * transition[j, k]

Scaling. Each row's densities are divided by their largest, whose log is `shift[t]`. Dividing by the total of
the row before, and not by the row's own, keeps that off the path from one row to the next. So both tables are
normalised only up to `total[t]`, and

    log P(row t | rows before) = shift[t] + log total[t].

Unless that is wanted for each row, the division is by the total's power of two alone, and the rest stays in
the vector: only the end of a sequence or chunk costs a division and a logarithm. In a sequence's last row the
total is weighted by `end`, and the prediction for the next row is `start`.

Layout. A block's chunks run side by side, one in each lane of a vector. Arrays are (states, n), and row
`step * width + lane` is that step of that lane's chunk: see `interleave`. Every operation is on whole
vectors, and lanes never mix. Sequences and chunks end in different rows of different lanes; `marks` says
where, and those lanes are patched under a mask. A lone chunk fills its vectors with states instead.

Versions. Numba compiles one version for each combination that is used, and none for a number of states:

| Argument | Choices |
|---|---|
| `semiring` | `Scaled`, `Log` or `MaxPlus`, with 1, 8 or 16 lanes |
| `moves` | Those of `simd/transition_layouts.py` |
| `densities` | Those of `densities.py`, which are computed a strip at a time, just ahead of the recursion |

Memory. The kernel allocates nothing. Unless the tables are asked for, it works in a strip and two vectors.

Underflow. `engine/cpu/underflow.py` gives the argument that `Scaled` is exact unless it returns FAILED.
"""

import math
from typing import Any

from sojourn.common.arrays import Array
from sojourn.kernels.densities import Densities, fill_strip
from sojourn.kernels.interleave import ENDS_CHUNK, ENDS_SEQUENCE
from sojourn.kernels.simd.jit import chosen_by_type, inlined, kernel
from sojourn.kernels.simd.lanes import (
    any_lane,
    assume,
    coarse_log,
    flagged,
    from_log,
    gather,
    inverse,
    is_far,
    is_in_logs,
    load,
    load_numbers,
    maximum,
    numbers,
    one,
    prefetch_lanes,
    rescaling,
    rough_sum,
    rough_sum_of_lanes,
    store,
    sum_of_lanes,
    to_log,
    unsafe_part,
    where,
    zero,
)
from sojourn.kernels.simd.semirings import SAFE, Semiring, UnderflowPolicy
from sojourn.kernels.simd.tiles import ACROSS
from sojourn.kernels.simd.transition_layouts import PADDING, Moves, move

FAILED, EXACT, BOUNDED = 0, 1, 2


@chosen_by_type
def _observe(semiring: Any, strip: Any, at: Any, emits: Any, prior: Any, scale: Any, joint: Any) -> Any:
    """joint[j] = prior[j] * density[j] * scale. Return their sum, or in logs the largest."""
    across = semiring.instance_class((0,) * ACROSS)

    def in_lanes(semiring: Any, strip: Any, at: Any, emits: Any, prior: Any, scale: Any, joint: Any) -> Any:
        total = zero(semiring)
        for j in range(len(prior) - PADDING):
            mass = load(semiring, prior, j, 0) * (load(semiring, strip, emits[j], at) * scale)
            store(joint, j, 0, mass)
            total = rough_sum(total, mass)
        return total

    def alone(semiring: Any, strip: Any, at: Any, emits: Any, prior: Any, scale: Any, joint: Any) -> Any:
        total = zero(across)
        for j in range(0, len(prior) - PADDING, ACROSS):
            own = emits[j:]
            densities = gather(across, strip, (own[0], own[1], own[2], own[3]), at)
            mass = load(across, prior, j, 0) * (densities * sum_of_lanes(scale))
            store(joint, j, 0, mass)
            total = rough_sum(total, mass)
        return one(semiring) * rough_sum_of_lanes(total)

    return alone if len(semiring.types[0]) == 1 else in_lanes


@chosen_by_type
def _replace_tiny(semiring: Any, underflow: Any, prior: Any) -> Any:
    """Put the stand-in for each positive prediction below the limit. Return a positive number if any was."""
    is_lone = len(semiring.types[0]) == 1
    lanes, step = (
        semiring.instance_class((0,) * (ACROSS if is_lone else len(semiring.types[0]))),
        ACROSS if is_lone else 1,
    )

    def replace(semiring: Any, underflow: Any, prior: Any) -> Any:
        unsafe = numbers(lanes, 0.0)
        for j in range(0, len(prior) - PADDING, step):
            mass = load_numbers(lanes, prior, j, 0)
            tiny = where(mass > underflow.limit, 0.0, mass)
            unsafe = maximum(unsafe, tiny)
            store(prior, j, 0, where(tiny > 0.0, underflow.stand_in, mass))
        return numbers(semiring, sum_of_lanes(unsafe) if is_lone else unsafe)

    return replace


@inlined
def _shift_to_likeliest(
    semiring: Semiring, strip: Array, at: int, emits: Array, prior: Array, lanes: Any
) -> None:
    """In some `lanes`, make the row's densities relative to that of the largest prior times density."""
    best = chosen = zero(semiring)
    for j in range(len(prior) - PADDING):
        own = load(semiring, strip, emits[j], at)
        mass = load(semiring, prior, j, 0) * own
        chosen, best = where(mass > best, own, chosen), maximum(best, mass)
    chosen, size = where(lanes, chosen, one(semiring)), len(strip) - 2
    for k in range(size):
        store(strip, k, at, load(semiring, strip, k, at) * inverse(chosen))
    store(strip, size, at, load_numbers(semiring, strip, size, at) + to_log(chosen))


@inlined
def _keep(semiring: Semiring, vector: Array, table: Array, row: int) -> None:
    for j in range(len(table)):
        prefetch_lanes(semiring, table, j, row, 1)
        store(table, j, row, load(semiring, vector, j, 0))


@kernel
def forward(
    semiring: Semiring,
    moves: Moves,
    min_transition: float,
    underflow: UnderflowPolicy,
    start: Array,
    end: Array,
    emits: Array,
    densities: Densities,
    marks: Array,
    follows_on: bool,
    boundary: Array,
    log_likelihoods: Array,
    filtered: Array,
    predicted: Array,
    log_normalizers: Array,
    strip: Array,
    scratch: Array,
) -> int:
    """Filter the C chunks of a block of n rows, on a chain of S states.

    Args:
        min_transition: A lower bound on every transition, which spares most rows the test for underflow.
        underflow: What to do with a prediction that is too small for `Scaled` to be sure of.
        start, end: (S,) in the semiring, or (S, lanes).
        emits: The line of `densities` for each chain state, and then zeros up to a multiple of ACROSS.
        marks: (n,) flags for the rows that end a sequence or a chunk.
        follows_on: Whether each group of lanes begins where the one before it ended, not from `boundary`.
        boundary: (S, C) brings each chunk's log-prediction for its first row, and takes the one for the row
            after its last.
        log_likelihoods: (1, C) takes each chunk's; NaN if a log-density was.
        filtered, predicted, log_normalizers: (S, n), (S, n) and (1, n), filled unless they are empty.
        strip, scratch: Room for a strip of densities, and (2 or more, S + PADDING, lanes).

    Returns:
        EXACT; BOUNDED, if `underflow` replaced a prediction; or at once FAILED, if logs are needed.
    """
    width, n_states, n_chunks = len(semiring.lanes), len(start), boundary.shape[1]
    assume(scratch.shape[2] == width)
    prior, joint, shifts = scratch[0], scratch[1], len(strip) - 2
    steps, outcome, least_safe = len(marks) // n_chunks, EXACT, SAFE / min_transition
    for j in range(n_states, len(prior)):
        store(prior, j, 0, zero(semiring))

    for first in range(0, n_chunks, width):
        entry = first - width if follows_on and first else first
        for j in range(n_states):
            store(prior, j, 0, from_log(semiring, load_numbers(semiring, boundary, j, entry)))
        scale, running, stop = one(semiring), numbers(semiring, 0.0), (first + width) * steps

        for begin in range(first * steps, stop, strip.shape[1]):
            count = min(strip.shape[1], stop - begin)
            fill_strip(semiring, densities, begin, count, strip)
            for at in range(0, count, width):
                row, total = begin + at, _observe(semiring, strip, at, emits, prior, scale, joint)
                if any_lane(is_far(total)):
                    # The largest density was that of a state that cannot be reached, or all but.
                    _shift_to_likeliest(semiring, strip, at, emits, prior, is_far(total))
                    total = _observe(semiring, strip, at, emits, prior, scale, joint)
                move(semiring, moves, joint, prior, row)
                _keep(semiring, joint, filtered, row)
                _keep(semiring, prior, predicted, row)

                if not is_in_logs(semiring) and any_lane(numbers(semiring, least_safe) > total):
                    unsafe = _replace_tiny(semiring, underflow, prior)
                    if any_lane(where(flagged(semiring, marks, row, ENDS_SEQUENCE), 0.0, unsafe) > 0.0):
                        if math.isnan(underflow.stand_in):
                            return FAILED
                        outcome = BOUNDED

                shift = load_numbers(semiring, strip, shifts, at)
                is_end = any_lane(flagged(semiring, marks, row, ENDS_SEQUENCE | ENDS_CHUNK))
                if not (is_end or len(log_normalizers)):
                    scale = rescaling(total)
                    running += coarse_log(total) + shift
                    continue

                is_last, total = flagged(semiring, marks, row, ENDS_SEQUENCE), zero(semiring)
                for j in range(n_states):
                    weight = where(is_last, load(semiring, end, j, 0), one(semiring))
                    total += load(semiring, joint, j, 0) * weight
                    afresh = load(semiring, start, j, 0)
                    store(prior, j, 0, where(is_last, afresh, load(semiring, prior, j, 0)))
                if any_lane(where(is_last, unsafe_part(total), 0.0) > 0.0):
                    return FAILED
                scale, log_normalizer = where(is_last, one(semiring), inverse(total)), to_log(total) + shift
                running += log_normalizer
                if len(log_normalizers):
                    store(log_normalizers, 0, row, log_normalizer)

                is_done = flagged(semiring, marks, row, ENDS_CHUNK)
                if any_lane(is_done):
                    kept = load_numbers(semiring, log_likelihoods, 0, first)
                    store(log_likelihoods, 0, first, where(is_done, running, kept))
                    for j in range(n_states):
                        mass, kept = load(semiring, prior, j, 0), load_numbers(semiring, boundary, j, first)
                        store(boundary, j, first, where(is_done, to_log(mass * scale), kept))
                        store(prior, j, 0, where(is_done, zero(semiring), mass))  # padding carries no mass
    return outcome
