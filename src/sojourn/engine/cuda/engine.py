"""`Cuda`: each job of an engine, as what to run on a batch and what to take from its tables."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import torch

from sojourn.common import limits
from sojourn.common.arrays import Array
from sojourn.common.tensors import ArrayOrTensor, beside, is_tensor, library, on_host
from sojourn.engine.base import Counting, Engine, Expectations, Marginals, add
from sojourn.engine.cpu.threads import Threads
from sojourn.engine.cuda.card import Card
from sojourn.engine.cuda.passes import run_batches
from sojourn.engine.cuda.potentials import Potentials
from sojourn.engine.cuda.sweep import Job, Sweep
from sojourn.inference.forward_tables import ForwardTables
from sojourn.inference.problem import Problem


@dataclass(frozen=True)
class Cuda(Engine):
    """The engine for one NVIDIA card, which `engine="cuda"` chooses."""

    card: Card
    takes_tensors = True

    def log_likelihood(self, problem: Problem, must_be_possible: bool = False) -> float:
        job = Job(must_be_possible=must_be_possible)
        scores = run_batches(problem, self.card, job, lambda sweep, _: _weighted_total(problem, sweep))
        return math.fsum(scores)

    def log_normalizers(self, problem: Problem) -> Array:
        return self._by_row(problem, Job(must_be_possible=False), (), lambda sweep: sweep.log_normalizers)

    def filtered(self, problem: Problem) -> Array:
        job, shape = Job(filters=True), _by_state(problem)
        return self._by_row(problem.without_end(), job, shape, Sweep.filtered_probabilities)

    def forward_tables(self, problem: Problem, tables: ForwardTables) -> float:
        """On the processor, where residuals and forecasts do the rest of their work on each row."""
        return Threads().forward_tables(problem, tables)

    def smoothed(self, problem: Problem) -> Array:
        job = Job(backward=True)
        return self._by_row(problem, job, _by_state(problem), lambda sweep: sweep.by_state(sweep.smoothed))

    def _by_row(
        self, problem: Problem, job: Job, shape: tuple[int, ...], take: Callable[[Sweep], torch.Tensor]
    ) -> Array:
        result = _empty(problem, len(problem.rows), *shape)
        run_batches(problem, self.card, job, lambda sweep, _: _put(result[sweep.plan.run], take(sweep)))
        return result  # type: ignore[no-any-return]

    def viterbi(
        self, problem: Problem, out: Array | None = None, progress: Callable[[float], None] | None = None
    ) -> tuple[Array, float]:
        chain, n_rows, n_done = problem.chain, len(problem.rows), 0
        path = _empty(problem, n_rows, dtype="int32") if out is None else out

        def collect(sweep: Sweep, _: Potentials) -> float:
            nonlocal n_done
            states = sweep.path
            if not chain.is_plain:
                states = self.card.upload(chain.emits.astype(np.int32))[states]
            path[sweep.plan.run] = beside(states, path)
            n_done += len(states)
            if progress:
                progress(min(n_done / n_rows, 1.0))
            return float(sweep.log_normalizers.sum())

        return path, math.fsum(run_batches(problem, self.card, Job(maximises=True, backward=True), collect))

    def expectations(
        self,
        problem: Problem,
        of_emission: Callable[[Array, Array], Any] | None = None,
        of_moves: Callable[[Array | None, Array], Any] | None = None,
        of_starts: Callable[[Array, Array], Any] | None = None,
    ) -> tuple[float, Expectations]:
        card, chain = self.card, problem.chain

        def collect(sweep: Sweep, potentials: Potentials) -> tuple[float, Expectations]:
            batch = sweep.plan
            if problem.rows.weights is not None:
                sweep.weigh(batch.on_card("weights").double())
            by_row = card.empty(batch.n_rows, len(chain.sources)) if of_moves and chain.varies else None
            counts, transitions, start = on_host(sweep.counts_in_total(by_row)), None, None
            if of_moves and by_row is not None:
                transitions = potentials.move_statistics(batch, by_row, of_moves)
            elif of_moves:
                transitions = of_moves(None, counts)
            firsts, lasts = (sweep.smoothed[card.upload(rows)] for rows in (batch.firsts, batch.lasts))
            if of_starts and (covariates := potentials.start_covariates(batch)) is not None:
                start = of_starts(covariates, on_host(sweep.by_state(firsts)))
            emission = potentials.emission_statistics(batch, sweep.by_state(sweep.smoothed), of_emission)
            starts, ends = on_host(firsts.sum(0)), on_host(lasts.sum(0))
            expected = Expectations(emission, transitions, starts, counts, ends, start)
            return _weighted_total(problem, sweep), expected

        scores, sums = zip(*run_batches(problem, card, Job(backward=True, counts=True), collect), strict=True)
        return math.fsum(scores), reduce(add, sums)

    def marginals(self, problem: Problem, counting: Counting) -> Marginals:
        n_rows, n_edges = len(problem.rows), len(problem.chain.sources)
        log_normalizers, smoothed = _empty(problem, n_rows), _empty(problem, n_rows, *_by_state(problem))
        # By row, row t + 1 takes the moves out of row t. None leaves a last row, so a first row gets zeros.
        height = {"total": 1, "by_sequence": len(problem.rows.stops), "by_row": n_rows + 1}[counting]
        counts = _empty(problem, height, n_edges)
        counts[: 1 if counting == "by_row" else None] = 0.0

        def collect(sweep: Sweep, _: Potentials) -> tuple[slice, ArrayOrTensor] | None:
            batch = sweep.plan
            _put(log_normalizers[batch.run], sweep.log_normalizers)
            _put(smoothed[batch.run], sweep.by_state(sweep.smoothed))
            if counting == "total":
                return slice(1), beside(sweep.counts_in_total(), counts)
            if counting == "by_sequence":
                return batch.sequences, beside(sweep.counts_by_sequence(), counts)
            sweep.counts_in_total(by_row := self.card.empty(batch.n_rows, n_edges))
            _put(counts[1:][batch.run], by_row)
            return None

        # They are added only now, since a batch may be run again if memory runs out.
        shares = run_batches(problem, self.card, Job(backward=True, counts=True), collect)
        for place, share in filter(None, shares):
            counts[place] += share
        shaped = {"total": counts[0], "by_sequence": counts, "by_row": counts[:-1]}[counting]
        return Marginals(log_normalizers, smoothed, shaped)


def _weighted_total(problem: Problem, sweep: Sweep) -> float:
    """The batch's log-likelihood. A sequence of weight 0 adds nothing, even if it is impossible."""
    if problem.rows.weights is None:
        return float(sweep.log_normalizers.sum())
    weights = sweep.plan.on_card("weights")
    return float(torch.where(weights > 0, sweep.log_normalizers * weights, 0.0).sum())


def _by_state(problem: Problem) -> tuple[int]:
    """The shape of a row of state probabilities. A table of them on the host has a limit."""
    size = problem.chain.n_emitters
    if not is_tensor(problem.rows.values):
        limits.require(
            len(problem.rows) * size, limits.RESULT_CELLS, "state probabilities (rows times states)"
        )
    return (size,)


def _empty(problem: Problem, *shape: int, dtype: str = "float64") -> ArrayOrTensor:
    """Room for a result, where the problem's rows are."""
    values = problem.rows.values
    arrays = library(values)
    return arrays.empty(shape, dtype=getattr(arrays, dtype), device=values.device)


def _put(target: ArrayOrTensor, table: torch.Tensor) -> None:
    """Copy from the card straight into part of a result."""
    (target if is_tensor(target) else torch.from_numpy(target)).copy_(table)
