"""Cutting stacked rows into batches that fit the card's memory, and a batch into chunks that fill its lanes.

A batch ends with a sequence where it can. A chunk is one sequence, or a piece of a long one. The rows keep
their batches, and a batch keeps its data on the card if there is room, so EM uploads them once.
"""

import math
from functools import cached_property

import numpy as np
import torch

from sojourn.common.arrays import Array
from sojourn.common.tensors import is_tensor
from sojourn.engine.cuda.card import CELL_BYTES, Card
from sojourn.inference.problem import Problem, Rows

_LANES_TO_FILL = 16384  # about as many as a large card runs at once
_SHORTEST_CUT, _WARM_UP = 512, 256
_MOST_ROWS = 1 << 30  # kernels count the steps of a span in 32 bits
_TABLES, _VECTORS = 5, 4  # of chain states, for each row and for each chunk
_SINGLE_CELLS = 4  # for each row: its log-normaliser, label, weight and state
_TABLES_OF_EDGES = 3  # if their weights vary


def batches_for(problem: Problem, card: Card) -> list["Batch"]:
    rows, chain = problem.rows, problem.chain
    cells = (
        _SINGLE_CELLS + rows.values.shape[1] + chain.size * (_TABLES + _VECTORS * len(rows.stops) / len(rows))
    )
    cells += _TABLES_OF_EDGES * len(chain.sources) * chain.varies
    most = min(max(int(card.memory / (CELL_BYTES * cells)), 1), _MOST_ROWS, len(rows))
    # The rows keep one plan, so that the card holds one copy of them. It serves any model that it fits.
    planned_for, longest, batches = rows.plans.get(Batch, (None, 0, []))
    if planned_for != card or not most / 2 < longest <= most:
        stays = rows.values.nbytes + _SINGLE_CELLS * CELL_BYTES * len(rows) <= card.memory
        batches = [Batch(card, rows, run, stays) for run in _runs(rows.stops, most)]
        rows.plans[Batch] = card, most, batches
    return batches  # type: ignore[no-any-return]


def _runs(stops: Array, most: int) -> list[slice]:
    runs, begin = [], 0
    while begin < stops[-1]:
        n_ended = int(stops.searchsorted(begin + most, "right"))
        stop = int(stops[n_ended - 1]) if n_ended and stops[n_ended - 1] > begin else begin + most
        runs.append(slice(begin, stop))
        begin = stop
    return runs


class Batch:
    """A run of the rows. Its own row numbers count from the run's first.

    Attributes:
        sequences: The numbers of the sequences that have rows here.
        follows_on, goes_on: Whether the first of those began in an earlier batch, and the last ends later.
        firsts, lasts: The rows that begin a sequence, and those that end one.
        begins, lengths, cuts: The chunks, as `speculate.Chunks` describes them.
        n_chunks: How many each sequence has.
    """

    def __init__(self, card: Card, rows: Rows, run: slice, stays: bool) -> None:
        self.card, self.run, self.n_rows, self._stays = card, run, run.stop - run.start, stays
        first, last = rows.stops.searchsorted([run.start, run.stop - 1], "right").tolist()
        self.sequences = slice(first, last + 1)
        self.follows_on = bool(run.start > (rows.stops[first - 1] if first else 0))
        self.goes_on = bool(run.stop < rows.stops[last])
        stops = np.minimum(rows.stops[self.sequences], run.stop).astype(np.int64) - run.start
        sizes = np.diff(stops, prepend=0)
        self.firsts, self.lasts = (stops - sizes)[self.follows_on :], stops[: len(stops) - self.goes_on] - 1

        length = max(math.ceil(self.n_rows / _LANES_TO_FILL), _SHORTEST_CUT)
        self.n_chunks = np.where(sizes > 2 * length, -(-sizes // length), 1)
        sequence = np.arange(len(sizes)).repeat(self.n_chunks)
        n_later = self.n_chunks.cumsum()[sequence] - np.arange(1, len(sequence) + 1)  # in its sequence
        ends = stops[sequence] - sizes[sequence] * n_later // self.n_chunks[sequence]
        self.lengths = np.diff(ends, prepend=0)
        self.begins, self.cuts = ends - self.lengths, np.flatnonzero(n_later)
        self._moves_on = n_later > 0
        self._moves_on[-1] = self.goes_on

        # Not `rows`, which holds this batch: a cycle would keep the card's memory until it is collected.
        self._by_row = {"values": rows.values, "labels": rows.labels, "weights": rows.row_weights}
        self._uploaded: dict[str, torch.Tensor] = {}

    @property
    def warm_up(self) -> int:
        return _WARM_UP

    def on_card(self, name: str) -> torch.Tensor:
        """These rows' "values", "labels" or "weights"."""
        if name in self._uploaded:
            return self._uploaded[name]
        whole = self._by_row[name]
        assert whole is not None
        uploaded = self.card.upload(whole[self.run])
        if self._stays and not is_tensor(whole):
            self._uploaded[name] = uploaded
        return uploaded

    def spans(self, firsts: Array, lasts: Array) -> Array:
        """The spans from these chunks to those, for a forward pass. `recursions.py` gives their fields."""
        lengths = self.begins[lasts] + self.lengths[lasts] - self.begins[firsts]
        spans = np.column_stack(
            [self.begins[firsts], lengths, lengths - 1 + self._moves_on[lasts], firsts, lasts]
        )
        return spans[np.argsort(-lengths, kind="stable")]  # so that the lanes of a program end together

    @cached_property
    def chunk_spans(self) -> torch.Tensor:
        """A span for each chunk, on the card."""
        chunks = np.arange(len(self.begins))
        return self.card.upload(self.spans(chunks, chunks))

    def sequence_spans(self) -> Array:
        """A span for each sequence."""
        stops = self.n_chunks.cumsum()
        return self.spans(stops - self.n_chunks, stops - 1)
