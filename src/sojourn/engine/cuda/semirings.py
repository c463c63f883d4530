"""The arithmetic of the card's kernels, on tiles of (LANES, WIDTH): a vector of chain states in each lane.

The semirings, FLOOR and SAFE are those of `kernels/simd/semirings.py`. Triton makes a Python number float32
where it can, so each one that float32 would round goes through `exactly`.
"""

import math

import triton
import triton.language as tl

from sojourn.kernels.simd import semirings, transition_layouts

SCALED, LOG, MAX_PLUS = tl.constexpr(0), tl.constexpr(1), tl.constexpr(2)
DENSE = tl.constexpr(0)  # the DEPTH of moves that are a matrix
LEAST_DOT = tl.constexpr(16)  # the shortest side of a matrix that `tl.dot` takes

NEVER = tl.constexpr(-math.inf)
LOG_FLOOR, SAFE = tl.constexpr(math.log(semirings.FLOOR)), tl.constexpr(semirings.SAFE)
SIGNIFICANT = tl.constexpr(math.sqrt(semirings.FLOOR * semirings.SAFE))  # any less may be only the floor
TIE = tl.constexpr(transition_layouts.TIE)


@triton.jit
def exactly(number: tl.constexpr) -> tl.tensor:
    return tl.full([1, 1], number, tl.float64)


@triton.jit
def floored_exp(logs: tl.tensor) -> tl.tensor:
    """Probabilities as SCALED holds them: a positive one is at least FLOOR."""
    return tl.where(logs > NEVER, tl.exp(tl.maximum(logs, exactly(LOG_FLOOR))), 0.0)


@triton.jit
def largest(logs: tl.tensor) -> tl.tensor:
    """(LANES, 1): a shift for each lane, which is 0 where all are -inf."""
    peak = tl.max(logs, 1, keep_dims=True)
    return tl.where(peak > NEVER, peak, 0.0)


@triton.jit
def normalise_logs(logs: tl.tensor, SEMIRING: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """Each lane's logs less their total, and that total (LANES, 1)."""
    total = tl.max(logs, 1, keep_dims=True)
    logs -= tl.where(total > NEVER, total, 0.0)
    if SEMIRING == LOG:
        rest = tl.log(tl.sum(tl.exp(logs), 1, keep_dims=True))
        logs -= tl.where(total > NEVER, rest, 0.0)
        total += rest
    return logs, total


@triton.jit
def first_of_best(scores: tl.tensor, states: tl.tensor, n_states: tl.tensor) -> tl.tensor:
    """(LANES, 1): the lowest of the `states` that tie for the best score. It is a state whatever they are."""
    is_best = scores >= tl.max(scores, 1, keep_dims=True) - exactly(TIE)
    return tl.min(tl.where(is_best, states, n_states - 1), 1, keep_dims=True)


@triton.jit
def load_matrix(weights: tl.tensor, WIDTH: tl.constexpr, DEPTH: tl.constexpr) -> tl.tensor:
    """The (WIDTH, WIDTH) matrix of dense moves, which stays in registers. Other moves do not use it."""
    if DEPTH == DENSE:
        state = tl.arange(0, WIDTH)
        matrix = tl.load(weights + state[:, None] * WIDTH + state[None, :])
    else:
        matrix = tl.zeros([1, 1], tl.float64)
    return matrix


@triton.jit
def move_by_matrix(vectors: tl.tensor, matrix: tl.tensor, SEMIRING: tl.constexpr) -> tl.tensor:
    """result[lane, j] = sum_i vectors[lane, i] * matrix[i, j], in the semiring."""
    if SEMIRING == SCALED:
        if vectors.shape[0] >= LEAST_DOT and matrix.shape[0] >= LEAST_DOT:
            result = tl.dot(vectors, matrix, out_dtype=tl.float64)
        else:
            result = tl.sum(vectors[:, :, None] * matrix[None, :, :], 1)
    else:
        terms = vectors[:, :, None] + matrix[None, :, :]
        result = tl.max(terms, 1)
        if SEMIRING == LOG:
            shift = tl.where(result > NEVER, result, 0.0)
            result = shift + tl.log(tl.sum(tl.exp(terms - shift[:, None, :]), 1))
    return result


@triton.jit
def move_by_edges(
    vectors: tl.tensor,
    links: tl.tensor,
    degree: tl.tensor,
    weights: tl.tensor,
    moves_on: tl.tensor,
    scratch: tl.tensor,
    SEMIRING: tl.constexpr,
    DEPTH: tl.constexpr,
) -> tl.tensor:
    """The same for lists of edges, DEPTH of each state's at a time. Lanes that do not move on read no weight.

    `links` is (degree, WIDTH, 2), as `moves.py` describes. `weights` and `scratch` point to each lane's own.
    A state needs values that other threads hold, so the vectors pass through `scratch`. The first barrier
    keeps any thread from reading before all have written, and the second from writing before all have read.
    """
    WIDTH: tl.constexpr = vectors.shape[1]
    state = tl.arange(0, WIDTH)[None, :]
    tl.store(scratch + state, vectors)
    tl.debug_barrier()
    total, peak = tl.zeros(vectors.shape, tl.float64), tl.full(vectors.shape, NEVER, tl.float64)
    first = 0
    while first < degree:
        link = links + 2 * ((first + tl.arange(0, DEPTH))[:, None] * WIDTH + state)[None, :, :]
        masses, edge = tl.load(scratch[:, :, None] + tl.load(link)), tl.load(link + 1)
        is_taken = moves_on[:, :, None] & (edge >= 0)
        if SEMIRING == SCALED:
            total += tl.sum(masses * tl.load(weights[:, :, None] + edge, is_taken, other=0.0), 1)
        else:
            terms = masses + tl.load(weights[:, :, None] + edge, is_taken, other=NEVER)
            higher = tl.maximum(peak, tl.max(terms, 1))
            if SEMIRING == LOG:  # `total` is relative to the highest term so far
                shift = tl.where(higher > NEVER, higher, 0.0)
                total = total * tl.exp(peak - shift) + tl.sum(tl.exp(terms - shift[:, None, :]), 1)
            peak = higher
        first += DEPTH
    tl.debug_barrier()
    if SEMIRING == LOG:
        total = peak + tl.log(total)
    elif SEMIRING == MAX_PLUS:
        total = peak
    return total
