"""Sums over the rows of tables on the card: expected moves, and the products that statistics are made of.

A program adds one tile of sums over one run of rows, and PyTorch adds the runs. Nothing is added atomically,
so the order is fixed and a fit repeats exactly. `runs` is (n, 2) int64: a first row and a number of rows.
"""

import math

import numpy as np
import torch
import triton
import triton.language as tl

from sojourn.common.arrays import Array
from sojourn.engine.cuda.card import Card
from sojourn.engine.cuda.semirings import LEAST_DOT, NEVER

_RUN_ROWS = 2048
_ROWS_AT_ONCE = 32
_WIDEST_PRODUCT, _EDGES_AT_ONCE = 64, 32
_MOST_TALLY_CELLS, _TALLY_ROWS = 1 << 22, 256


def even_runs(n_rows: int) -> Array:
    """Runs that cover some rows, for sums that take no notice of sequences."""
    begins = np.arange(0, n_rows, _RUN_ROWS)
    return np.column_stack([begins, np.minimum(n_rows - begins, _RUN_ROWS)])


def products(card: Card, left: torch.Tensor, right: torch.Tensor, runs: Array) -> torch.Tensor:
    """(runs, A, B): `left.T @ right` over each run, for (rows, A) and (rows, B)."""
    height, width = left.shape[1], right.shape[1]
    widest = _WIDEST_PRODUCT if card.has_fast_dot else 2 * LEAST_DOT.value
    side = min(max(triton.next_power_of_2(min(height, width)), LEAST_DOT.value), widest)
    sums = card.empty(len(runs), height, width)
    grid = len(runs), triton.cdiv(height, side), triton.cdiv(width, side)
    arguments = card.upload(runs), left.contiguous(), height, right.contiguous(), width, sums
    card.launch(_products, grid, *arguments, ROWS=_ROWS_AT_ONCE, SIDE=side, num_warps=side // LEAST_DOT.value)
    return sums


def total_products(card: Card, left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    """`left.mT @ right`, for (..., rows, A) and (..., rows, B). The rows are shared out over the card."""
    *stack, n_rows, _ = left.shape
    runs = np.concatenate([even_runs(n_rows) + np.array([n * n_rows, 0]) for n in range(math.prod(stack))])
    return products(card, left.flatten(0, -2), right.flatten(0, -2), runs).unflatten(0, (*stack, -1)).sum(-3)


def count_edges(
    card: Card,
    filtered: torch.Tensor,
    ratios: torch.Tensor,
    weights: torch.Tensor,
    ends: torch.Tensor,
    runs: Array,
    by_row: torch.Tensor | None,
) -> torch.Tensor:
    """(runs, E): the expected moves along each edge, from tables of logs. It fills `by_row` (rows, E) too.

    `ends` (2, E) are the edges' sources and targets, and `weights` are (E,) or (rows, E).
    """
    n_edges = ends.shape[1]
    sums, row_stride = card.empty(len(runs), n_edges), n_edges if weights.ndim == 2 else 0
    tables = filtered, ratios, filtered.shape[1], weights, row_stride, ends, n_edges
    outputs = sums, sums if by_row is None else by_row, int(by_row is not None)
    grid = len(runs), triton.cdiv(n_edges, _EDGES_AT_ONCE)
    constants = {"ROWS": _ROWS_AT_ONCE, "EDGES": _EDGES_AT_ONCE, "num_warps": 4}
    card.launch(_count_edges, grid, card.upload(runs), *tables, *outputs, **constants)
    return sums


def tally(codes: torch.Tensor, weights: torch.Tensor, n_codes: int) -> torch.Tensor:
    """(V, K): the total of `weights` (n, K) on each of the codes (n,), which are from 0 to V - 1.

    `index_put_` adds the rows of one code one after another, so each code has many counters if it can.
    """
    n_counters = max(min(len(codes) // _TALLY_ROWS, _MOST_TALLY_CELLS // (n_codes * weights.shape[1])), 1)
    counter = torch.arange(len(codes), device=codes.device) % n_counters
    totals = weights.new_zeros(n_counters, n_codes, weights.shape[1])
    return totals.index_put_((counter, codes), weights, accumulate=True).sum(0)


@triton.jit(do_not_specialize=["height", "width"])
def _products(
    runs: tl.tensor,
    left: tl.tensor,
    height: tl.tensor,
    right: tl.tensor,
    width: tl.tensor,
    sums: tl.tensor,
    ROWS: tl.constexpr,
    SIDE: tl.constexpr,
) -> None:
    run = tl.program_id(0).to(tl.int64)
    i = tl.program_id(1) * SIDE + tl.arange(0, SIDE)[:, None]
    j = tl.program_id(2) * SIDE + tl.arange(0, SIDE)[None, :]
    first = tl.load(runs + 2 * run)
    stop = first + tl.load(runs + 2 * run + 1)
    total = tl.zeros([SIDE, SIDE], tl.float64)
    while first < stop:
        row = first + tl.arange(0, ROWS)
        across = tl.load(left + row[None, :] * height + i, (row[None, :] < stop) & (i < height), other=0.0)
        down = tl.load(right + row[:, None] * width + j, (row[:, None] < stop) & (j < width), other=0.0)
        total = tl.dot(across, down, total, out_dtype=tl.float64)
        first += ROWS
    tl.store(sums + (run * height + i) * width + j, total, (i < height) & (j < width))


@triton.jit(do_not_specialize=["n_states", "row_stride", "n_edges", "keeps_rows"])
def _count_edges(
    runs: tl.tensor,
    filtered: tl.tensor,
    ratios: tl.tensor,
    n_states: tl.tensor,
    weights: tl.tensor,
    row_stride: tl.tensor,
    ends: tl.tensor,
    n_edges: tl.tensor,
    sums: tl.tensor,
    by_row: tl.tensor,
    keeps_rows: tl.tensor,
    ROWS: tl.constexpr,
    EDGES: tl.constexpr,
) -> None:
    run = tl.program_id(0).to(tl.int64)
    edge = tl.program_id(1) * EDGES + tl.arange(0, EDGES)[None, :]
    is_edge, keeps_rows = edge < n_edges, tl.full([1, 1], keeps_rows, tl.int32)
    source, target = tl.load(ends + edge, is_edge, other=0), tl.load(ends + n_edges + edge, is_edge, other=0)
    first = tl.load(runs + 2 * run)
    stop = first + tl.load(runs + 2 * run + 1)
    total = tl.zeros([ROWS, EDGES], tl.float64)
    while first < stop:
        row = first + tl.arange(0, ROWS)[:, None]
        is_cell = (row < stop) & is_edge
        ratio = tl.load(ratios + row * n_states + target, is_cell, other=NEVER)
        # No move leaves a sequence's last row, and there may be no weights for one.
        weight = tl.load(weights + row * row_stride + edge, ratio > NEVER, other=NEVER)
        count = tl.exp(tl.load(filtered + row * n_states + source, is_cell, other=NEVER) + weight + ratio)
        tl.store(by_row + row * n_edges + edge, count, is_cell & (keeps_rows > 0))
        total += count
        first += ROWS
    tl.store(sums + run * n_edges + edge, tl.sum(total, 0, keep_dims=True), is_edge)
