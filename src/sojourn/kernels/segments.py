"""The recursion over whole segments, for sums over all parses and for the best parse.

Layout. The input is E boundaries in order of position. At each, a segment of the kind `sources[e]` may end
and one of the kind `targets[e]` begin. OUTSIDE stands for what is before the first row and after the last.
A segment's content is a difference of running sums, so its two terms are already in the scores of the
boundaries at its ends. Only its length is left, and

    before[e] = sum over boundaries d into sources[e], with earliest[e] <= positions[d] < positions[e], of
                before[d] * score[d] * length(positions[e] - positions[d])

with max in place of the sum for Viterbi. The backward pass is this kernel on the mirrored boundaries.

Time. Each kind has a queue of the places where an open segment may have begun. Those within the kind's table
of lengths are visited one by one. Older ones all decay at the tail's rate, so they are folded into one
number, and no length is capped. The time is E times the number of beginnings within a table's reach.

Scaling and memory. Everything is a logarithm in float64. The queues take E entries in all.
"""

from math import exp, inf, log, log1p
from typing import NamedTuple

from sojourn.common.arrays import Array
from sojourn.kernels.simd.jit import inlined, kernel

OUTSIDE = -1
NONE = -1


class Lengths(NamedTuple):
    """Kind k's table, for the lengths from 1, is `offsets[k]:offsets[k + 1]` of `whole` and of `cut`."""

    offsets: Array
    whole: Array
    cut: Array
    """For a censored segment: one that begins at `cut_begin` or ends at `cut_end`."""
    log_tails: Array
    """(K,): what each row beyond the table adds."""
    cut_begin: int
    """0, or NONE if the first segment is not censored."""
    cut_end: int
    """The number of rows, or NONE if the last is not."""


class Queues(NamedTuple):
    """Scratch. Kind k's entries `oldest[k]:unfolded[k]` are in its tail, and the rest end at `free[k]`."""

    position: Array  # (E,)
    weight: Array  # (E,)
    boundary: Array  # (E,): the best way into the entry
    oldest: Array  # (K,)
    unfolded: Array  # (K,)
    free: Array  # (K,)
    tail: Array  # (K,): as of position 0
    tail_boundary: Array  # (K,)
    last_end: Array  # (K,): the latest boundary out of the kind


@inlined
def _plus(left: float, right: float, is_max: bool) -> float:
    high, low = max(left, right), min(left, right)
    return high if is_max or low == -inf else high + log1p(exp(low - high))


@inlined
def _log_length(lengths: Lengths, kind: int, length: int, is_cut: bool) -> float:
    first, size = lengths.offsets[kind], lengths.offsets[kind + 1] - lengths.offsets[kind]
    at = first + min(length, size) - 1
    value: float = lengths.cut[at] if is_cut else lengths.whole[at]
    if length > size:
        value += (length - size) * lengths.log_tails[kind]
    return value


@inlined
def _term(queues: Queues, lengths: Lengths, kind: int, entry: int, end: int) -> float:
    """The weight of the parses whose last segment runs from an entry to `end`."""
    begin = queues.position[entry]
    if begin == end:
        return -inf
    is_cut = begin == lengths.cut_begin or end == lengths.cut_end
    return float(queues.weight[entry] + _log_length(lengths, kind, end - begin, is_cut))


@inlined
def _advance(queues: Queues, lengths: Lengths, kind: int, end: int, earliest: int, is_max: bool) -> None:
    """Drop the entries before `earliest`, and fold those that are beyond the table into the tail."""
    oldest, free = queues.oldest[kind], queues.free[kind]
    while oldest < free and queues.position[oldest] < earliest:
        oldest += 1
    # A tail cannot give an entry back, and holds none at the weight of a segment that the end cuts.
    if oldest > queues.oldest[kind] or end == lengths.cut_end:
        queues.oldest[kind], queues.unfolded[kind], queues.tail[kind] = oldest, oldest, -inf
    size, rate = lengths.offsets[kind + 1] - lengths.offsets[kind], lengths.log_tails[kind]
    entry = queues.unfolded[kind]
    while end != lengths.cut_end and entry < free and end - queues.position[entry] > size:
        if rate > -inf:
            weight = _term(queues, lengths, kind, entry, end) - end * rate
            if weight > queues.tail[kind]:
                queues.tail_boundary[kind] = queues.boundary[entry]
            queues.tail[kind] = _plus(queues.tail[kind], weight, is_max)
        entry += 1
    queues.unfolded[kind] = entry


@inlined
def _tail_term(queues: Queues, lengths: Lengths, kind: int, end: int) -> float:
    return float(queues.tail[kind] + end * lengths.log_tails[kind]) if queues.tail[kind] > -inf else -inf


@inlined
def _close(queues: Queues, lengths: Lengths, kind: int, end: int, is_max: bool) -> tuple[float, int]:
    """The weight of the parses that end a segment of this kind here, and the best one's last boundary."""
    peak, best, total = _tail_term(queues, lengths, kind, end), queues.tail_boundary[kind], 1.0
    for entry in range(queues.unfolded[kind], queues.free[kind]):
        term = _term(queues, lengths, kind, entry, end)
        if term > peak:
            if not is_max:
                total = total * exp(peak - term) + 1.0
            peak, best = term, queues.boundary[entry]
        elif not is_max and term > -inf:
            total += exp(term - peak)
    return peak + log(total), best


@inlined
def _open(queues: Queues, kind: int, begin: int, weight: float, boundary: int, is_max: bool) -> None:
    """Add a way into a segment. All the ways in at one position share an entry."""
    last = queues.free[kind] - 1
    if last >= queues.oldest[kind] and queues.position[last] == begin:
        if weight > queues.weight[last]:
            queues.boundary[last] = boundary
        queues.weight[last] = _plus(queues.weight[last], weight, is_max)
    else:
        queues.position[last + 1], queues.weight[last + 1], queues.boundary[last + 1] = (
            begin,
            weight,
            boundary,
        )
        queues.free[kind] += 1


@inlined
def _count(queues: Queues, lengths: Lengths, kind: int, end: int, rest: float, counts: Array) -> None:
    """Add the probability of each length. `rest` is the weight of what follows, over that of all parses."""
    first, last = lengths.offsets[kind], lengths.offsets[kind + 1] - 1
    counts[last] += exp(_tail_term(queues, lengths, kind, end) + rest)
    for entry in range(queues.unfolded[kind], queues.free[kind]):
        length = end - queues.position[entry]
        if length > 0:
            counts[min(first + length - 1, last)] += exp(_term(queues, lengths, kind, entry, end) + rest)


@kernel
def sweep(
    positions: Array,
    sources: Array,
    targets: Array,
    earliest: Array,
    scores: Array,
    lengths: Lengths,
    queues: Queues,
    is_max: bool,
    before: Array,
    previous: Array,
    rest: Array,
    length_counts: Array,
) -> None:
    """Fill `before` (E,) and, if `is_max`, the `previous` (E,) boundary of the best parse up to each.

    `earliest` must not fall along the boundaries out of one kind. Unless `rest` is empty, it holds the weight
    of each boundary and all that follows it, over that of all parses, and `length_counts` are added to.
    """
    for e in range(len(positions)):
        position, kind = positions[e], sources[e]
        if kind == OUTSIDE:
            before[e], previous[e] = 0.0, NONE
        else:
            twin = queues.last_end[kind]
            if twin != NONE and positions[twin] == position:
                before[e], previous[e] = before[twin], previous[twin]
            else:
                _advance(queues, lengths, kind, position, earliest[e], is_max)
                before[e], previous[e] = _close(queues, lengths, kind, position, is_max)
                queues.last_end[kind] = e
            if len(rest) and rest[e] > -inf:
                _count(queues, lengths, kind, position, rest[e], length_counts)
        if targets[e] != OUTSIDE and before[e] + scores[e] > -inf:
            _open(queues, targets[e], position, before[e] + scores[e], e, is_max)
