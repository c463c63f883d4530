"""Forward-backward on a chain that counts the ages of stays, with no table of its states by rows.

Such a chain has hundreds of states, so the tables of `forward` and `backward` would lie far outside the
cache. Its structure is simple, though. For state k of the model, at age a, in row t:

    filtered[t, k, a]      = predicted[t, k, a] * density[t, k] / total[t - 1]
    predicted[t + 1, k, a] = filtered[t, k, a - 1] * staying[k, a - 1]
    predicted[t + 1, j, 0] = sum_k matrix[k, j] * sum_a filtered[t, k, a] * leaving[k, a]

and the oldest age also stays in itself. An age between the first and the oldest has one source, so going
backward it hands all its smoothed probability to that source, with no division.

Memory. The forward pass saves its vector at the start of each segment of rows. The backward pass runs a
segment forward again into a small table, and adds up the counts and each state's probability as it goes.

Underflow. Old ages always underflow, so both passes need one of the bounds of `engine/cpu/underflow.py` as
their policy. Lanes, marks and scaling are those of `forward`.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sojourn.common.arrays import Array, divide
from sojourn.kernels.chain import Chain
from sojourn.kernels.interleave import BEGINS_SEQUENCE, ENDS_CHUNK, ENDS_SEQUENCE
from sojourn.kernels.simd.jit import inlined, kernel
from sojourn.kernels.simd.lanes import (
    any_lane,
    assume,
    coarse_log,
    flagged,
    from_log,
    inverse,
    load,
    minimum,
    one,
    rescaling,
    significant,
    store,
    sum_of_lanes,
    to_log,
    where,
    zero,
)
from sojourn.kernels.simd.semirings import Scaled, UnderflowPolicy


class Stays(NamedTuple):
    """State k's ages are `offsets[k]:offsets[k + 1]`. The rest are probabilities: (S,), or (K, K)."""

    offsets: Array
    staying: Array
    leaving: Array
    matrix: Array
    start: Array
    end: Array


class StayChain(Chain):
    """A chain whose states are the ages of state 0 from the youngest, then those of state 1, and so on.

    Edge j of a chain state leads to the youngest age of state j; or if that is its own state, to the next
    age, which for the oldest is itself. The state that follows a stay does not depend on its age.
    """

    @cached_property
    def stays(self) -> Stays:
        weights = self.probabilities.reshape(self.size, -1)
        offsets = self.emits.searchsorted(np.arange(self.n_emitters + 1))
        is_own = self.emits[:, None] == np.arange(self.n_emitters)
        moves = np.where(is_own, 0.0, weights)
        pooled = np.add.reduceat(moves, offsets[:-1])
        matrix = divide(pooled, pooled.sum(axis=1, keepdims=True))
        return Stays(offsets, weights[is_own], moves.sum(axis=1), matrix, *self.ends(Scaled(())))


@inlined
def _bounded(mass: Any, underflow: UnderflowPolicy) -> Any:
    return where(mass > underflow.limit, mass, where(mass > 0.0, underflow.stand_in, mass))


@inlined
def _step(
    lanes: Scaled,
    stays: Stays,
    underflow: UnderflowPolicy,
    densities: Array,
    marks: Array,
    row: int,
    before: Array,
    after: Array,
    scratch: Array,
) -> Any:
    """From one row's vector to the next row's. Return the row's shift and total.

    A vector holds S predictions; the K factors that turned the last row's into filtered probabilities; one
    over that row's total; and the scale for this row, which is the same unless a sequence or chunk has ended.
    """
    offsets, staying, leaving, matrix, start, end = stays
    size, n_states, left = len(start), len(matrix), scratch[1]
    total, scale = zero(lanes), load(lanes, before, size + n_states + 1, 0)
    for k in range(n_states):
        factor = load(lanes, densities, k, row) * scale
        arrived = stayed = gone = zero(lanes)
        for age in range(offsets[k], offsets[k + 1]):
            mass = load(lanes, before, age, 0) * factor
            total += mass
            gone += mass * load(lanes, leaving, age, 0)
            arrived, stayed = stayed, mass * load(lanes, staying, age, 0)
            store(after, age, 0, _bounded(arrived, underflow))
        store(after, offsets[k + 1] - 1, 0, _bounded(arrived + stayed, underflow))
        store(after, size + k, 0, factor)
        store(left, k, 0, gone)
    for j in range(n_states):
        mass = load(lanes, after, offsets[j], 0)
        for k in range(n_states):
            mass += load(lanes, left, k, 0) * matrix[k, j]
        store(after, offsets[j], 0, _bounded(mass, underflow))

    is_last = flagged(lanes, marks, row, ENDS_SEQUENCE)
    if any_lane(is_last):
        ending = zero(lanes)
        for k in range(n_states):
            for age in range(offsets[k], offsets[k + 1]):
                ending += load(lanes, before, age, 0) * load(lanes, after, size + k, 0) * end[age]
                first = _bounded(load(lanes, start, age, 0), underflow)
                store(after, age, 0, where(is_last, first, load(lanes, after, age, 0)))
        total = where(is_last, _bounded(ending, underflow), total)
    scale = inverse(total)
    store(after, size + n_states, 0, scale)
    scale = where(flagged(lanes, marks, row, ENDS_CHUNK), 0.0, where(is_last, 1.0, scale))
    store(after, size + n_states + 1, 0, scale)  # padding carries no mass
    return load(lanes, densities, n_states, row), total


@inlined
def _copy(lanes: Scaled, source: Array, target: Array) -> None:
    for i in range(len(source)):
        store(target, i, 0, load(lanes, source, i, 0))


@kernel
def forward(
    lanes: Scaled,
    stays: Stays,
    underflow: UnderflowPolicy,
    densities: Array,
    marks: Array,
    follows_on: bool,
    boundary: Array,
    log_likelihoods: Array,
    segment: int,
    saved: Array,
    scratch: Array,
) -> None:
    """Filter the chunks of a block. The arguments are those of `kernels.forward`, with V = S + K + 2, and:

    Args:
        densities: One strip for the whole block.
        segment: The number of steps from one saved vector to the next, in each group of lanes.
        saved: (segments, V, lanes), filled unless it is empty.
        scratch: (4, V, lanes).
    """
    width, (size, n_chunks) = len(lanes.lanes), boundary.shape
    assume(scratch.shape[2] == width)
    before, after, steps, n_saved = scratch[2], scratch[3], len(marks) // n_chunks, 0
    for first in range(0, n_chunks, width):
        entry = first - width if follows_on and first else first
        for age in range(size):
            store(before, age, 0, _bounded(from_log(lanes, load(lanes, boundary, age, entry)), underflow))
        store(before, len(before) - 1, 0, one(lanes))
        product, running = one(lanes), zero(lanes)  # the likelihood so far is exp(running) * product
        for step in range(steps):
            if len(saved) and step % segment == 0:
                _copy(lanes, before, saved[n_saved])
                n_saved += 1
            row = first * steps + step * width
            shift, total = _step(lanes, stays, underflow, densities, marks, row, before, after, scratch)
            running += shift + coarse_log(product * total)
            product = product * total * rescaling(product * total)

            is_done = flagged(lanes, marks, row, ENDS_CHUNK)
            if any_lane(is_done):
                kept = load(lanes, log_likelihoods, 0, first)
                store(log_likelihoods, 0, first, where(is_done, running + to_log(product), kept))
                scale = where(flagged(lanes, marks, row, ENDS_SEQUENCE), 1.0, inverse(total))
                for age in range(size):
                    leaves = to_log(load(lanes, after, age, 0) * scale)
                    store(boundary, age, first, where(is_done, leaves, load(lanes, boundary, age, first)))
            before, after = after, before


@inlined
def _add(lanes: Scaled, totals: Array, i: int, mass: Any) -> None:
    store(totals, i, 0, load(lanes, totals, i, 0) + mass)


@inlined
def _step_back(
    lanes: Scaled, stays: Stays, here: Array, ahead: Array, smoothed: Array, counts: Array, scratch: Array
) -> None:
    """Take `smoothed` back a row, and add the moves to `counts`. `scratch[1]` takes each state's total."""
    offsets, staying, leaving, matrix, start, _ = stays
    size, n_states, ratios = len(start), len(matrix), scratch[0]
    for j in range(n_states):
        later = significant(load(lanes, smoothed, offsets[j], 0))
        store(ratios, j, 0, later * inverse(load(lanes, ahead, offsets[j], 0)))
    for k in range(n_states):
        youngest, oldest = offsets[k], offsets[k + 1] - 1
        factor, pull, total = load(lanes, ahead, size + k, 0), zero(lanes), zero(lanes)
        for j in range(n_states):
            if matrix[k, j] > 0:
                own = load(lanes, ratios, j, 0) * matrix[k, j] * factor
                pull += own
                for age in range(youngest, oldest + 1):
                    mass = load(lanes, here, age, 0) * load(lanes, leaving, age, 0)
                    _add(lanes, counts, j * size + age, mass * own)
        # The oldest age has two sources, which share its probability.
        later = significant(load(lanes, smoothed, oldest, 0))
        to_oldest = later * inverse(load(lanes, ahead, oldest, 0)) * factor
        for age in range(youngest, oldest + 1):
            mass = load(lanes, here, age, 0)
            stayed = (
                load(lanes, smoothed, age + 1, 0) if age + 1 < oldest else mass * staying[age] * to_oldest
            )
            _add(lanes, counts, k * size + age, stayed)
            mass = stayed + mass * load(lanes, leaving, age, 0) * pull
            store(smoothed, age, 0, mass)
            total += mass
        store(scratch[1], k, 0, total)


@kernel
def backward(
    lanes: Scaled,
    stays: Stays,
    underflow: UnderflowPolicy,
    densities: Array,
    marks: Array,
    boundary: Array,
    saved: Array,
    table: Array,
    posteriors: Array,
    counts: Array,
    at_ends: Array,
    scratch: Array,
) -> None:
    """Smooth the chunks that `forward` has filtered. `boundary` is as in `kernels.backward`.

    Args:
        table: (segment + 1, V, lanes), to work in.
        posteriors: (K, n) takes the probabilities of the model's states.
        counts: (K S, lanes) comes as zeros. Row `j S + s` takes the expected moves along edge j of state s.
        at_ends: (2, S) comes as zeros, and takes the expected sequences that begin and end in each state.
    """
    width, (size, n_chunks), offsets = len(lanes.lanes), boundary.shape, stays.offsets
    assume(scratch.shape[2] == width)
    assume(table.shape[2] == width)
    assume(counts.shape[1] == width)
    steps, segment, n_saved = len(marks) // n_chunks, len(table) - 1, len(saved)
    totals, smoothed = scratch[1], scratch[2]
    for first in range(n_chunks - width, -1, -width):
        for age in range(size):
            store(smoothed, age, 0, zero(lanes))
        for step in range(steps - 1, -1, -1):
            row, place = first * steps + step * width, step % segment
            if step == steps - 1 or place == segment - 1:
                n_saved -= 1
                _copy(lanes, saved[n_saved], table[0])
                for i in range(place + 1):
                    earlier = row - (place - i) * width
                    _step(lanes, stays, underflow, densities, marks, earlier, table[i], table[i + 1], scratch)
            here, ahead = table[place], table[place + 1]

            enters, ends = flagged(lanes, marks, row, ENDS_CHUNK), flagged(lanes, marks, row, ENDS_SEQUENCE)
            if any_lane(enters) or any_lane(ends):
                for age in range(size):
                    given = from_log(lanes, load(lanes, boundary, age, first))
                    given = where(load(lanes, ahead, age, 0) > 0.0, given, 0.0)  # it may be only a guess
                    given = where(enters, given, load(lanes, smoothed, age, 0))
                    store(smoothed, age, 0, where(ends, 0.0, given))
            _step_back(lanes, stays, here, ahead, smoothed, counts, scratch)
            for k in range(len(posteriors)):
                if any_lane(ends):
                    factor = load(lanes, ahead, size + k, 0) * load(lanes, ahead, len(ahead) - 2, 0)
                    for age in range(offsets[k], offsets[k + 1]):
                        mass = significant(load(lanes, here, age, 0) * factor * stays.end[age])
                        mass = where(ends, mass, 0.0)
                        _add(lanes, smoothed, age, mass)
                        _add(lanes, totals, k, mass)
                        at_ends[1, age] += sum_of_lanes(mass)
                store(posteriors, k, row, minimum(significant(load(lanes, totals, k, 0)), 1.0))
            begins = flagged(lanes, marks, row, BEGINS_SEQUENCE)
            if any_lane(begins):
                for age in range(size):
                    at_ends[0, age] += sum_of_lanes(where(begins, load(lanes, smoothed, age, 0), 0.0))

        for age in range(size):
            store(boundary, age, first, to_log(significant(load(lanes, smoothed, age, 0))))
