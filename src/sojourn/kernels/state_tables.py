"""From a table of a forward pass, (states, n), to what callers want of it. n is a multiple of the lanes."""

from sojourn.common.arrays import Array
from sojourn.kernels.buffers import ROW_MULTIPLE, aligned
from sojourn.kernels.simd.jit import kernel
from sojourn.kernels.simd.lanes import (
    inverse,
    load,
    load_numbers,
    numbers,
    prefetch,
    rough_sum,
    significant,
    store,
    to_log,
    to_probability,
    zero,
)
from sojourn.kernels.simd.semirings import Log, Scaled, Semiring

SCALED, LOG = Scaled((0,) * ROW_MULTIPLE), Log((0,) * ROW_MULTIPLE)


def as_table(rows: Array) -> Array:
    """A copy of (n, states) as (states, n), padded with zeros for the lanes."""
    table = aligned(rows.shape[1], len(rows) + -len(rows) % ROW_MULTIPLE)
    table[:, : len(rows)], table[:, len(rows) :] = rows.T, 0.0
    return table


def add_logs_by_group(logs: Array, groups: Array) -> Array:
    """(G, n): the log of each group's total. `groups` (states,) numbers them from 0, as uint32."""
    n_groups = int(groups.max()) + 1
    totals = aligned(n_groups, logs.shape[1])
    _add_logs_by_group(logs, groups, totals, aligned(n_groups, ROW_MULTIPLE))
    return totals


@kernel
def _add_logs_by_group(logs: Array, groups: Array, totals: Array, shares: Array) -> None:
    """Each group is summed relative to its own largest term, so one far below the rest stays exact."""
    for row in range(0, logs.shape[1], ROW_MULTIPLE):
        for group in range(len(totals)):
            store(totals, group, row, zero(LOG))
            store(shares, group, 0, zero(SCALED))
        for state, group in enumerate(groups):
            prefetch(logs, state, row + 2 * ROW_MULTIPLE)
            prefetch(logs, state, row + 2 * ROW_MULTIPLE + 8)
            store(totals, group, row, rough_sum(load(LOG, totals, group, row), load(LOG, logs, state, row)))
        for state, group in enumerate(groups):
            share = to_probability(load(LOG, logs, state, row) * inverse(load(LOG, totals, group, row)))
            store(shares, group, 0, load(SCALED, shares, group, 0) + share)
        for group in range(len(totals)):
            peak = load_numbers(LOG, totals, group, row)
            store(totals, group, row, peak + to_log(load(SCALED, shares, group, 0)))


@kernel
def take_logs(table: Array, logs: Array) -> None:
    """Fill `logs`, which may be `table`, with the logarithms of a table in `Scaled`."""
    for state in range(len(table)):
        for row in range(0, table.shape[1], ROW_MULTIPLE):
            store(logs, state, row, to_log(load(SCALED, table, state, row)))


@kernel
def normalise(semiring: Semiring, table: Array) -> None:
    """Turn each column into probabilities that sum to 1, with 0 for any that may be only `Scaled`'s floor."""
    for row in range(0, table.shape[1], ROW_MULTIPLE):
        peak, total = zero(semiring), numbers(semiring, 0.0)
        for state in range(len(table)):
            peak = rough_sum(peak, load(semiring, table, state, row))
        scale = inverse(peak)
        for state in range(len(table)):
            share = to_probability(significant(load(semiring, table, state, row) * scale))
            store(table, state, row, share)
            total += share
        total = inverse(total)
        for state in range(len(table)):
            store(table, state, row, load_numbers(semiring, table, state, row) * total)
