"""A job on one batch: its tables on the card, and the kernels that fill them.

The tables are held whole, so the forward and the backward pass are a launch each, and a repair writes over
the rows that it mends. The host waits for the card once after a forward pass, and once for each check of
guesses; never for a row or a chunk.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
import triton

from sojourn.common.arrays import Array
from sojourn.common.tensors import sums_of_runs
from sojourn.engine.cuda import recursions, sums
from sojourn.engine.cuda.batches import Batch
from sojourn.engine.cuda.moves import Moves
from sojourn.engine.cuda.semirings import LOG, SCALED
from sojourn.engine.speculate import FORWARD, REPAIRS_PER_CHUNK, Speculation
from sojourn.kernels.simd.semirings import SAFE

# A round of repairs on every chunk, with its check, is taken to cost as much as this many chunks in order.
_CHUNKS_PER_ROUND = 64
_TRACED_BY_WARP = 128  # states
_BACKWARD_FIELDS = [0, 1, 2, 4, 3]  # of a span, whose two places change roles


class UnderflowError(Exception):
    """Scaled probabilities may not be exact for this batch."""


@dataclass(frozen=True)
class Job:
    """What to run on each batch.

    Attributes:
        maximises: Whether the semiring is max-plus.
        filters: Whether the filtered table is wanted, with no backward pass.
        backward: Whether a backward pass, or a traceback, follows the forward pass.
        counts: Whether moves are to be counted.
        must_be_possible: Whether an impossible sequence is an error.
    """

    maximises: bool = False
    filters: bool = False
    backward: bool = False
    counts: bool = False
    must_be_possible: bool = True


class Sweep(Speculation):
    """The recursions on a batch with `log_densities` (rows, S).

    `entry` (S,) is the log-prediction for the batch's first row, if it follows on; and `after` the smoothed
    log-probabilities of the row after its last, if it goes on.
    """

    plan: Batch

    def __init__(
        self,
        batch: Batch,
        job: Job,
        moves: Moves,
        log_densities: torch.Tensor,
        entry: torch.Tensor | None,
        after: torch.Tensor | None,
    ) -> None:
        self.plan, self.moves, self.log_densities = batch, moves, log_densities
        self.card, self.chain, self.job = batch.card, moves.chain, job
        self.maximises, self.goes_backward = job.maximises, job.backward
        self.repairs_per_chunk = max(int(batch.n_chunks.max()) // _CHUNKS_PER_ROUND, REPAIRS_PER_CHUNK)

        card, n_rows, size = self.card, batch.n_rows, self.chain.size
        vectors = (card.empty(len(batch.begins), size).fill_(-math.inf) for _ in range(4))
        self.entries, self.exits, self.smoothed_first, self.smoothed_after = vectors
        self.entries[:] = card.upload(self.chain.log_start)
        if entry is not None:
            self.entries[0] = entry
        if after is not None:
            self.smoothed_after[-1] = after

        # A table that is not wanted has one row, which no kernel touches.
        self.log_normalizers = card.empty(n_rows)
        self.filtered = card.empty(n_rows if job.filters or job.backward else 1, size)
        self.smoothed = card.empty(n_rows if job.backward and not job.maximises else 1, size)
        self.ratios = card.empty(n_rows if job.counts else 1, size)
        self.path = card.empty(n_rows if job.maximises else 1, dtype=torch.int32)

    def run(self) -> Self:
        """Fill the job's tables. Raise an UnderflowError if the semiring cannot."""
        if len(self.plan.cuts):
            return self.run_across_cuts(self.chain.is_irreducible)
        self._forward(self.plan.chunk_spans)
        if self.goes_backward:
            self._backward(self.plan.chunk_spans)
        return self

    @property
    def is_possible(self) -> bool:
        return bool(self.log_normalizers.min() > -math.inf)

    def _run_from_guesses(self, knows_entries: bool) -> None:
        cuts, upload = self.plan.cuts, self.card.upload
        if not knows_entries:
            begins, lengths = self.warm_ups_before(cuts + 1)
            uniform = self.card.empty(1, self.chain.size).fill_(-math.log(self.chain.size))
            spans = np.column_stack([begins, lengths, lengths, np.zeros_like(cuts), cuts + 1])
            self._launch_forward(upload(spans), uniform, self.entries, keeps=0)
            self._forward(self.plan.chunk_spans)
        if self.goes_backward:
            begins, lengths = self.warm_ups_after(cuts + 1)
            spans = np.column_stack([begins, lengths, lengths - 1, cuts, cuts])
            self._launch_backward(upload(spans), self.smoothed_first, self.smoothed_after, keeps=0)
            self._backward(self.plan.chunk_spans)

    def _run_again(self, chunks: Array, step: int) -> None:
        spans = self.card.upload(self.plan.spans(chunks, chunks))
        (self._forward if step == FORWARD else self._backward)(spans)

    def _finish(self, repaired: set[int]) -> None:
        """The repairs have written over what was wrong, and nothing has been added up yet."""

    def _forward_in_order(self) -> None:
        self._forward(self.card.upload(self.plan.sequence_spans()))

    def _backward_in_order(self) -> None:
        self._backward(self.card.upload(self.plan.sequence_spans()[:, _BACKWARD_FIELDS]))

    def _forward(self, spans: torch.Tensor) -> None:
        keeps = 2 if self.job.filters or self.job.backward else 1
        unsafe = self._launch_forward(spans, self.entries, self.exits, keeps)
        if self.moves.semiring == SCALED and unsafe.any():
            raise UnderflowError

    def _backward(self, spans: torch.Tensor) -> None:
        self._launch_backward(spans, self.smoothed_after, self.smoothed_first, 2 if self.job.counts else 1)

    def _launch_forward(
        self, spans: torch.Tensor, given: torch.Tensor, found: torch.Tensor, keeps: int
    ) -> torch.Tensor:
        unsafe = self.card.empty(len(spans), dtype=torch.int32)
        tables = self.log_densities, self.log_normalizers, self.filtered, keeps, unsafe
        self._launch(recursions.forward, spans, given, found, *tables)
        return unsafe

    def _launch_backward(
        self, spans: torch.Tensor, given: torch.Tensor, found: torch.Tensor, keeps: int
    ) -> None:
        if self.maximises:
            self._launch(recursions.backtrace, spans, given, found, self.filtered, self.path, keeps)
            return
        outgoing, tables = self.moves.outgoing, (self.filtered, self.smoothed, self.ratios, keeps)
        self._launch(recursions.backward, spans, given, found, outgoing, len(outgoing), *tables)

    def _launch(
        self, kernel: Any, spans: torch.Tensor, given: torch.Tensor, found: torch.Tensor, *own: Any
    ) -> None:
        moves, tile = self.moves, self.moves.tile
        n_programs = triton.cdiv(len(spans), tile.LANES)
        chain = moves.weights, moves.row_stride, moves.incoming, len(moves.incoming)
        arguments = spans, len(spans), self.chain.size, given, found, *chain
        if kernel is recursions.backtrace:  # it holds no matrix, so a warp or a few are enough
            constants = tile._replace(num_warps=triton.cdiv(tile.WIDTH, _TRACED_BY_WARP))._asdict()
            self.card.launch(kernel, (n_programs,), *arguments, *own, **constants)
            return
        scratch = self.card.empty(1 if moves.is_dense else n_programs * tile.LANES, tile.WIDTH)
        self.card.launch(
            kernel, (n_programs,), *arguments, scratch, *own, SEMIRING=moves.semiring, **tile._asdict()
        )

    # What a job takes from the tables, which these may change.

    def filtered_probabilities(self) -> torch.Tensor:
        """(rows, K): P(state | rows so far)."""
        if self.moves.semiring == LOG:
            return self.by_state(self.filtered.exp_())
        return self.by_state(self.filtered.masked_fill_(self.filtered <= SAFE, 0.0))  # it may be the floor

    def by_state(self, probabilities: torch.Tensor) -> torch.Tensor:
        """The probabilities of chain states, added up into those of the model's states."""
        chain = self.chain
        if chain.is_plain:
            return probabilities
        return probabilities @ self.card.upload(np.eye(chain.n_emitters)[chain.emits])

    def weigh(self, weights: torch.Tensor) -> None:
        """Scale the smoothed table and the counts to come by a weight (rows,) for each row."""
        self.smoothed *= weights[:, None]
        if self.moves.semiring == LOG:
            self.ratios += weights.log()[:, None]
        else:
            self.ratios *= weights[:, None]

    def counts_in_total(self, by_row: torch.Tensor | None = None) -> torch.Tensor:
        """(E,): the expected moves along each edge. If they vary, `by_row` takes those out of each row."""
        return self._counts(sums.even_runs(self.plan.n_rows), by_row).sum(0)

    def counts_by_sequence(self) -> torch.Tensor:
        """(sequences, E)."""
        batch = self.plan
        by_chunk = self._counts(np.column_stack([batch.begins, batch.lengths]), None)
        return sums_of_runs(by_chunk, batch.n_chunks) if len(batch.cuts) else by_chunk

    def _counts(self, runs: Array, by_row: torch.Tensor | None) -> torch.Tensor:
        card, chain = self.card, self.chain
        if self.moves.semiring == SCALED:  # at the edges' true weights, not at the floor
            pairs = sums.products(card, self.filtered, self.ratios, runs).flatten(1)
            cells = card.upload(chain.sources.astype(np.int64) * chain.size + chain.targets)
            return pairs[:, cells].mul_(card.upload(chain.probabilities))
        weights = (
            self.moves.weights if chain.varies else card.upload(np.asarray(chain.log_probabilities, float))
        )
        ends = card.upload(np.array([chain.sources, chain.targets], np.int32))
        return sums.count_edges(card, self.filtered, self.ratios, weights, ends, runs, by_row)
