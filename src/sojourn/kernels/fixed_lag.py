"""Fixed-lag smoothing of rows as they arrive.

Row `t % (lag + 1)` of `backward_weights` has P(edge | its target, rows before t) for the move into row t.
Smoothing needs no more; and as these lie between 0 and 1, nothing that matters underflows.

`fixed_lag` goes row by row. For rows whose filters are known, `backward_weights_of` and `smooth_rows` do the
same with consecutive rows in lanes; their tables are (edges or states, rows).
"""

import math

from sojourn.common.arrays import Array
from sojourn.kernels.buffers import ROW_MULTIPLE
from sojourn.kernels.log_filter import AHEAD, HELD, SCALED, exponentiate, log_filter
from sojourn.kernels.simd.jit import kernel
from sojourn.kernels.simd.lanes import inverse, load, rough_sum, significant, store, to_probability, zero
from sojourn.kernels.simd.semirings import Log, Scaled

ONE_ROW = Scaled((0,))
_ROWS, _LOG_ROWS = Scaled((0,) * ROW_MULTIPLE), Log((0,) * ROW_MULTIPLE)


@kernel
def step_back(
    lanes: Scaled,
    offsets: Array,
    sources: Array,
    weights: Array,
    row: int,
    work: Array,
    later: int,
    earlier: int,
) -> None:
    """From the smoothed probabilities of a row to those of the row before, by `weights[:, row]`.

    They are the columns `later` and `earlier` of `work` (S, ...). Further lanes take the columns after these.
    """
    for state in range(len(offsets) - 1):
        store(work, state, earlier, zero(lanes))
    for state in range(len(offsets) - 1):
        mass = significant(load(lanes, work, state, later))  # products of tiny numbers are very slow
        for edge in range(offsets[state], offsets[state + 1]):
            share = significant(load(lanes, weights, edge, row)) * mass
            store(work, sources[edge], earlier, load(lanes, work, sources[edge], earlier) + share)


@kernel
def fixed_lag(
    offsets: Array,
    sources: Array,
    emits: Array,
    weights: Array,
    log_densities: Array,
    n_before: int,
    log_likelihood: float,
    vectors: Array,
    backward_weights: Array,
    results: Array,
) -> tuple[int, float]:
    """Take in n rows after `n_before` others. Return n, and the log-likelihood with theirs added.

    The arguments are as for `log_filter`; before any row, `vectors[0]` holds the start. `results`
    (n, 2 K + 1) comes as zeros, and takes the filtered probabilities, the smoothed ones and the surprise.
    A row with no finite likelihood changes nothing: its number and its log-normaliser are returned.
    """
    size, lag = log_densities.shape[1], max(len(backward_weights) - 1, 0)
    for step in range(len(log_densities)):
        row, surprise = n_before + step, results[step, 2 * size :]
        at = min(step, len(weights) - 1)
        done = log_filter(
            offsets,
            sources,
            emits,
            vectors,  # as `ends`, of which only the start is read
            weights[at : at + 1],
            log_densities[step : step + 1],
            row == 0,
            None,
            False,
            vectors,
            surprise,
            None,
            None,
            backward_weights[row % (lag + 1)] if lag else surprise[:0],
        )
        if not done:
            return step, surprise[0]
        log_likelihood += surprise[0]
        surprise[0] = 0.0 - surprise[0]
        exponentiate(vectors, HELD, 0.0)
        _add_by_state(vectors[SCALED], emits, results[step])
        later, earlier, slot = SCALED, AHEAD, row % (lag + 1)
        for _ in range(lag if row >= lag else 0):
            step_back(ONE_ROW, offsets, sources, backward_weights.T, slot, vectors.T, later, earlier)
            later, earlier, slot = earlier, later, slot - 1 if slot else lag
        if lag and row >= lag:
            _add_by_state(vectors[later], emits, results[step, size:])
        else:
            for state in range(size):
                results[step, size + state] = math.nan if lag else results[step, state]
    return len(log_densities), log_likelihood


@kernel
def _add_by_state(probabilities: Array, emits: Array, totals: Array) -> None:
    total = 0.0  # of a run of chain states that emit alike
    for state in range(len(emits)):
        total += probabilities[state]
        if state + 1 == len(emits) or emits[state + 1] != emits[state]:
            totals[emits[state]] += total
            total = 0.0


@kernel
def backward_weights_of(
    offsets: Array, sources: Array, log_weights: Array, log_filters: Array, weights: Array, first: int
) -> None:
    """Fill `weights` (E, first + n) from column `first` on, for the moves into n rows.

    `log_filters` (S, n) are those of the row before each, and `log_weights` is (E,) or (E, n).
    """
    for row in range(0, log_filters.shape[1], ROW_MULTIPLE):
        for state in range(len(offsets) - 1):
            edges, peak, total = range(offsets[state], offsets[state + 1]), zero(_LOG_ROWS), zero(_ROWS)
            for edge in edges:
                term = load(_LOG_ROWS, log_filters, sources[edge], row) * load(
                    _LOG_ROWS, log_weights, edge, row
                )
                store(weights, edge, first + row, term)
                peak = rough_sum(peak, term)
            for edge in edges:
                share = to_probability(load(_LOG_ROWS, weights, edge, first + row) * inverse(peak))
                store(weights, edge, first + row, share)
                total += share
            scale = inverse(total)
            for edge in edges:
                store(weights, edge, first + row, load(_ROWS, weights, edge, first + row) * scale)


@kernel
def smooth_rows(
    offsets: Array, sources: Array, weights: Array, lag: int, n_skipped: int, table: Array, work: Array
) -> None:
    """Turn the filters of n rows, `table` (S, n), into the smoothed probabilities of the rows `lag` earlier.

    The first `n_skipped` rows need not be done. `weights` (E, lag + 1 + n) has those of the lag + 1 rows
    before these too. `work` is (S, 2 ROW_MULTIPLE).
    """
    for row in range(n_skipped - n_skipped % ROW_MULTIPLE, table.shape[1], ROW_MULTIPLE):
        later, earlier = 0, ROW_MULTIPLE
        for state in range(len(table)):
            store(work, state, later, load(_ROWS, table, state, row))
        for back in range(lag):
            step_back(_ROWS, offsets, sources, weights, lag + 1 + row - back, work, later, earlier)
            later, earlier = earlier, later
        for state in range(len(table)):
            store(table, state, row, load(_ROWS, work, state, later))
