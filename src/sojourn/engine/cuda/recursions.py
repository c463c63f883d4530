"""The forward, backward and traceback recursions in Triton. The formulas are those of `kernels/`.

Layout. Tables are (rows, S), in C order, for S chain states. A span is consecutive rows of one sequence, and
a program runs LANES spans side by side, as a (LANES, WIDTH) tile: WIDTH is S rounded up to a power of 2, and
the states beyond S hold no mass. Each step loads the next row before it works on this one, to hide the wait.
End weights, labels and what each chain state emits are already in the log-densities.

`spans` is (n, 5) int64: the first row, the rows, the moves, and two places. There is a move out of every row,
unless the span ends a sequence. A span takes its vector from the first place in `given`, and leaves one at
the second place in `found`. Both are (places, S) logs.

Moves are a matrix if DEPTH is DENSE, and otherwise lists of edges: see `moves.py`. The weights of the move
out of row t are `row_stride * t` further on.

Scaling. In SCALED, each row's densities are divided by their largest, and the filter by its total. A span is
`unsafe` if, before that division, a total or a prediction is positive and below SAFE. If none is, the result
is exact, by the argument in `engine/cpu/underflow.py`. In logs, the shift is the log-density of the likeliest
state that can be reached.

Memory. No kernel reads a table that it writes, and the spans that write do not overlap. So threads need no
order among them, and a span can be run again. Rows and offsets are 64-bit; only steps in a span are 32-bit.
"""

import triton
import triton.language as tl

from sojourn.engine.cuda.semirings import (
    DENSE,
    NEVER,
    SAFE,
    SCALED,
    SIGNIFICANT,
    exactly,
    first_of_best,
    floored_exp,
    largest,
    load_matrix,
    move_by_edges,
    move_by_matrix,
    normalise_logs,
)

SPAN_FIELDS = tl.constexpr(5)

# Triton would compile another version wherever one of these is 1, or a multiple of 16.
_SIZES = ["n_spans", "n_states", "row_stride", "keeps"]


@triton.jit
def _lanes(spans: tl.tensor, n_spans: tl.tensor, LANES: tl.constexpr) -> tuple[tl.tensor, ...]:
    """The number and the five fields of each lane's span, as (LANES, 1). A spare lane has no rows."""
    span = tl.program_id(0).to(tl.int64) * LANES + tl.arange(0, LANES)[:, None]
    own, exists = spans + span * SPAN_FIELDS, span < n_spans
    begin = tl.load(own, exists, other=0)
    length, n_moves = tl.load(own + 1, exists, other=0), tl.load(own + 2, exists, other=0)
    given_at, found_at = tl.load(own + 3, exists, other=0), tl.load(own + 4, exists, other=0)
    return span, begin, length.to(tl.int32), n_moves.to(tl.int32), given_at, found_at


@triton.jit(do_not_specialize=[*_SIZES, "in_degree"])
def forward(
    spans: tl.tensor,
    n_spans: tl.tensor,
    n_states: tl.tensor,
    given: tl.tensor,
    found: tl.tensor,
    weights: tl.tensor,
    row_stride: tl.tensor,
    incoming: tl.tensor,
    in_degree: tl.tensor,
    scratch: tl.tensor,
    log_densities: tl.tensor,
    log_normalizers: tl.tensor,
    filtered: tl.tensor,
    keeps: tl.tensor,
    unsafe: tl.tensor,
    SEMIRING: tl.constexpr,
    LANES: tl.constexpr,
    WIDTH: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """From the prediction for each span's first row, to that for the row after its last.

    It fills `log_normalizers` (rows,) if `keeps` is 1 or more, and `filtered`, in the semiring, if it is 2.
    In SCALED it fills `unsafe` (n,).
    """
    span, begin, length, n_moves, given_at, found_at = _lanes(spans, n_spans, LANES)
    keeps = tl.full([1, 1], keeps, tl.int32)  # the interpreter cannot mask by a scalar
    state = tl.arange(0, WIDTH)[None, :]
    is_real = (state < n_states) & (length > 0)
    matrix = load_matrix(weights, WIDTH, DEPTH)
    prior = tl.load(given + given_at * n_states + state, is_real, other=NEVER)
    if SEMIRING == SCALED:
        prior = floored_exp(prior)
    is_unsafe = tl.zeros([LANES, WIDTH], tl.int1)

    row, cell = begin, begin * n_states + state
    ahead = tl.load(log_densities + cell, is_real, other=NEVER)
    step, n_steps = 0, tl.max(length)
    while step < n_steps:
        logs, is_live, moves_on = ahead, step < length, step < n_moves
        ahead = tl.load(log_densities + cell + n_states, is_real & (step + 1 < length), other=NEVER)
        if SEMIRING == SCALED:
            shift = largest(logs)
            joint = prior * floored_exp(logs - shift)
            total = tl.sum(joint, 1, keep_dims=True)
            joint *= 1.0 / tl.where(total > 0, total, 1.0)
            log_normalizer = shift + tl.log(total)
        else:
            rough = prior + logs
            is_likeliest = (rough == tl.max(rough, 1, keep_dims=True)) & (prior > NEVER)
            shift = largest(tl.where(is_likeliest, logs, NEVER))
            joint, log_total = normalise_logs(prior + (logs - shift), SEMIRING)
            log_normalizer = shift + log_total

        if DEPTH == DENSE:
            predicted = move_by_matrix(joint, matrix, SEMIRING)
        else:
            own, room = weights + row * row_stride, scratch + span * WIDTH
            predicted = move_by_edges(joint, incoming, in_degree, own, moves_on, room, SEMIRING, DEPTH)
        if SEMIRING == SCALED:
            is_tiny = moves_on & (predicted > 0) & (predicted * total < exactly(SAFE))
            is_unsafe |= is_tiny | ((total > 0) & (total < exactly(SAFE)))
        prior = tl.where(moves_on, predicted, prior)

        tl.store(log_normalizers + row, log_normalizer, is_live & (keeps > 0))
        tl.store(filtered + cell, joint, is_real & is_live & (keeps > 1))
        row += 1
        cell += n_states
        step += 1

    if SEMIRING == SCALED:
        prior = tl.log(prior)
        tl.store(unsafe + span, tl.max(is_unsafe.to(tl.int32), 1, keep_dims=True), length > 0)
    tl.store(found + found_at * n_states + state, prior, is_real)


@triton.jit(do_not_specialize=[*_SIZES, "in_degree", "out_degree"])
def backward(
    spans: tl.tensor,
    n_spans: tl.tensor,
    n_states: tl.tensor,
    given: tl.tensor,
    found: tl.tensor,
    weights: tl.tensor,
    row_stride: tl.tensor,
    incoming: tl.tensor,
    in_degree: tl.tensor,
    scratch: tl.tensor,
    outgoing: tl.tensor,
    out_degree: tl.tensor,
    filtered: tl.tensor,
    smoothed: tl.tensor,
    ratios: tl.tensor,
    keeps: tl.tensor,
    SEMIRING: tl.constexpr,
    LANES: tl.constexpr,
    WIDTH: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """From the smoothed vector of the row after each span, to that of its first row.

    It fills `smoothed` with probabilities if `keeps` is 1 or more. If it is 2, it fills `ratios`, in the
    semiring, with the next row's smoothed over predicted, or zero where no move leaves a row. Predictions
    are computed again, which spares writing and reading a table of them.
    """
    span, begin, length, n_moves, given_at, found_at = _lanes(spans, n_spans, LANES)
    keeps = tl.full([1, 1], keeps, tl.int32)  # the interpreter cannot mask by a scalar
    state = tl.arange(0, WIDTH)[None, :]
    is_real = (state < n_states) & (length > 0)
    matrix, transposed = (
        load_matrix(weights, WIDTH, DEPTH),
        load_matrix(weights + WIDTH * WIDTH, WIDTH, DEPTH),
    )
    later = tl.load(given + given_at * n_states + state, is_real & (n_moves == length), other=NEVER)
    ZERO: tl.constexpr = 0.0 if SEMIRING == SCALED else NEVER
    if SEMIRING == SCALED:
        later = floored_exp(later)

    row = begin + length - 1
    cell = row * n_states + state
    ahead = tl.load(filtered + cell, is_real, other=ZERO)
    step, n_steps = 0, tl.max(length)
    while step < n_steps:
        now, is_live = ahead, step < length
        moves_on = is_live & (length - step <= n_moves)
        ahead = tl.load(filtered + cell - n_states, is_real & (step + 1 < length), other=ZERO)
        own, room = weights + row * row_stride, scratch + span * WIDTH
        if DEPTH == DENSE:
            predicted = move_by_matrix(now, matrix, SEMIRING)
        else:
            predicted = move_by_edges(now, incoming, in_degree, own, moves_on, room, SEMIRING, DEPTH)
        quotient = later / predicted if SEMIRING == SCALED else later - predicted
        ratio = tl.where(moves_on & (predicted > ZERO), quotient, ZERO)
        if DEPTH == DENSE:
            pulled = move_by_matrix(ratio, transposed, SEMIRING)
        else:
            pulled = move_by_edges(ratio, outgoing, out_degree, own, moves_on, room, SEMIRING, DEPTH)

        if SEMIRING == SCALED:
            mass = tl.where(moves_on, now * pulled, now)
            mass = tl.where(mass > exactly(SIGNIFICANT), mass, 0.0)
            probability = tl.where(mass > 1.0, 1.0, mass)
        else:  # large logarithms round coarsely, and the total would drift
            mass, _ = normalise_logs(tl.where(moves_on, now + pulled, now), SEMIRING)
            probability = tl.exp(mass)
        later = tl.where(is_live, mass, later)

        tl.store(smoothed + cell, probability, is_real & is_live & (keeps > 0))
        tl.store(ratios + cell, ratio, is_real & is_live & (keeps > 1))
        row -= 1
        cell -= n_states
        step += 1

    if SEMIRING == SCALED:
        later = tl.log(later)
    tl.store(found + found_at * n_states + state, later, is_real)


@triton.jit(do_not_specialize=[*_SIZES, "in_degree"])
def backtrace(
    spans: tl.tensor,
    n_spans: tl.tensor,
    n_states: tl.tensor,
    given: tl.tensor,
    found: tl.tensor,
    weights: tl.tensor,
    row_stride: tl.tensor,
    incoming: tl.tensor,
    in_degree: tl.tensor,
    scores: tl.tensor,
    path: tl.tensor,
    keeps: tl.tensor,
    LANES: tl.constexpr,
    WIDTH: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """Follow the best path back through each span, into `path` (rows,) if `keeps` is 1.

    The forward pass kept scores, not pointers; each pointer is found on demand. A vector in `given` or
    `found` stands for one state, with 0 there and -inf elsewhere.
    """
    _, begin, length, n_moves, given_at, found_at = _lanes(spans, n_spans, LANES)
    keeps = tl.full([1, 1], keeps, tl.int32)  # the interpreter cannot mask by a scalar
    state = tl.arange(0, WIDTH)[None, :]
    is_real = (state < n_states) & (length > 0)
    after = tl.load(given + given_at * n_states + state, is_real & (n_moves == length), other=NEVER)
    later = first_of_best(after, state, n_states)

    row = begin + length - 1
    ahead = tl.load(scores + row * n_states + state, is_real, other=NEVER)
    step, n_steps = 0, tl.max(length)
    while step < n_steps:
        now, is_live = ahead, step < length
        moves_on = is_live & (length - step <= n_moves)
        if DEPTH == DENSE:
            ahead = tl.load(scores + (row - 1) * n_states + state, is_real & (step + 1 < length), other=NEVER)
            into = tl.load(weights + (WIDTH + later) * WIDTH + state, is_real & moves_on, other=0.0)
            chosen = first_of_best(now + into, state, n_states)
        else:
            # Here `state` counts the edges into `later`; or in a sequence's last row, the states themselves.
            link, is_listed = incoming + 2 * (state * WIDTH + later), moves_on & (state < in_degree)
            edge = tl.load(link + 1, is_listed, other=-1)
            source = tl.where(moves_on, tl.load(link, is_listed, other=0), state)
            into = tl.load(weights + row * row_stride + edge, edge >= 0, other=0.0)
            is_choice = tl.where(moves_on, edge >= 0, is_real & is_live)
            now = tl.load(scores + row * n_states + source, is_choice, other=NEVER)
            chosen = first_of_best(now + into, source, n_states)
        later = tl.where(is_live, chosen, later)
        tl.store(path + row, later, is_live & (keeps > 0))
        row -= 1
        step += 1

    vector = tl.where(state == later, tl.zeros([LANES, WIDTH], tl.float64), NEVER)
    tl.store(found + found_at * n_states + state, vector, is_real)
