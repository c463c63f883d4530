"""`Threads`: each job of an engine, as what to keep of a block's recursions and what to take from them."""

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array
from sojourn.engine.base import Counting, Engine, Expectations, Item, Marginals, Result, first_of_largest
from sojourn.engine.cpu import pool
from sojourn.engine.cpu.block import Block
from sojourn.engine.cpu.chunking import plan_for
from sojourn.engine.cpu.forward_tables import TableFiller
from sojourn.engine.cpu.sweep import Job, Sweep
from sojourn.engine.cpu.underflow import run_exactly
from sojourn.errors import SojournError
from sojourn.inference.forward_tables import ForwardTables
from sojourn.inference.problem import Problem
from sojourn.inference.sequential import fail

_FOR_BACKWARD = ("filtered", "predicted")


@dataclass(frozen=True)
class Threads(Engine):
    """The engine for one machine's processor. Its results are the same on any number of threads.

    Args:
        count: The most threads to use. By default, the cores that the process's affinity and its container's
            quota allow, and no more than `OMP_NUM_THREADS`.

    Examples:
        >>> model = sj.HMM([[0.9, 0.1], [0.2, 0.8]], sj.Poisson([1, 9]))
        >>> model.log_likelihood([0, 8], engine=sj.Threads(1)) == model.log_likelihood([0, 8])
        True
    """

    count: int | None = None

    def __post_init__(self) -> None:
        most = pool.MOST_THREADS
        if self.count is not None and not (isinstance(self.count, int) and 1 <= self.count <= most):
            raise SojournError(f"the number of threads is {self.count!r}, but must be from 1 to {most}")

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        return pool.parallel_map(function, items, self.count)

    def log_likelihood(self, problem: Problem, must_be_possible: bool = False) -> float:
        if problem.rows.weights is None:
            return self._run(problem, Job(), must_be_possible)[0]
        return problem.rows.weighted_total(self.log_normalizers(problem, must_be_possible))

    def log_normalizers(self, problem: Problem, must_be_possible: bool = False) -> Array:
        result = np.empty((len(problem.rows), 1))
        job = Job(lambda block: block.scatter(block.log_normalizers, result), ("log_normalizers",))
        self._run(problem, job, must_be_possible)
        return result[:, 0]

    def filtered(self, problem: Problem) -> Array:
        result = _table_for(problem)
        job = Job(lambda block: block.scatter(block.filtered_probabilities(), result), ("filtered",))
        self._run(problem.without_end(), job)
        return result

    def forward_tables(self, problem: Problem, tables: ForwardTables) -> float:
        # Too many ages of stays for the lanes. Old ones underflow, and in logs one lane is the slower way.
        if not problem.chain.is_plain and plan_for(problem).lanes == 1:
            return super().forward_tables(problem, tables)
        filler = TableFiller(problem, tables)
        log_likelihood = self._run(problem, filler.job)[0]
        filler.finish()
        return log_likelihood

    def smoothed(self, problem: Problem) -> Array:
        result = _table_for(problem)
        job = Job(lambda block: block.scatter(block.posteriors(), result), _FOR_BACKWARD, backward=True)
        self._run(problem, job)
        return result

    def likeliest_states(self, problem: Problem) -> Array:
        """Block by block, so that the smoothed probabilities are never held whole."""
        path = np.empty((len(problem.rows), 1), np.int32)

        def collect(block: Block) -> None:
            by_state = problem.chain.by_state(block.posteriors().T).T
            block.scatter(first_of_largest(by_state)[None].astype(float), path)

        self._run(problem, Job(collect, _FOR_BACKWARD, backward=True))
        return path[:, 0]

    def viterbi(
        self, problem: Problem, out: Array | None = None, progress: Callable[[float], None] | None = None
    ) -> tuple[Array, float]:
        path = np.empty(len(problem.rows), np.int32) if out is None else out
        column, caller, n_written = path.reshape(-1, 1), threading.get_ident(), 0

        def collect(block: Block) -> None:
            nonlocal n_written
            block.scatter(block.path, column)
            n_written += block.n  # with padding and repairs, so a little too many
            if progress and threading.get_ident() == caller:
                progress(min(n_written / len(path), 1.0))

        return path, self._run(problem, Job(collect, ("filtered",), maximises=True, backward=True))[0]

    def expectations(
        self,
        problem: Problem,
        of_emission: Callable[[Array, Array], Any] | None = None,
        of_moves: Callable[[Array | None, Array], Any] | None = None,
        of_starts: Callable[[Array, Array], Any] | None = None,
    ) -> tuple[float, Expectations]:
        emission_statistics, rows = of_emission or problem.emission.statistics, problem.rows
        log_normalizers = None if rows.weights is None else np.empty((len(rows), 1))

        def collect(block: Block) -> Expectations:
            if log_normalizers is not None:
                block.scatter(block.log_normalizers, log_normalizers)
                block.weigh()
            counts, smoothed = block.transition_counts(), block.posteriors().T
            start_counts, end_counts = block.start_and_end_counts()
            start_covariates = block.start_covariates
            return Expectations(
                emission_statistics(block.values, smoothed),
                None if of_moves is None else of_moves(block.covariates, counts),
                start_counts,
                counts.sum(axis=0) if problem.chain.varies else counts,
                end_counts,
                of_starts(start_covariates, smoothed) if of_starts and start_covariates is not None else None,
            )

        keep = _FOR_BACKWARD if log_normalizers is None else (*_FOR_BACKWARD, "log_normalizers")
        score, expected = self._run(problem, Job(collect, keep, backward=True, reduces=True))
        return score if log_normalizers is None else rows.weighted_total(log_normalizers[:, 0]), expected

    def marginals(self, problem: Problem, counting: Counting) -> Marginals:
        rows, n_edges = problem.rows, len(problem.chain.sources)
        smoothed, log_normalizers = _table_for(problem), np.empty((len(rows), 1))
        # Row t + 1 takes the moves out of row t. Nothing leaves a last row, so a first row gets zeros.
        by_row = np.zeros((len(rows) + 1, n_edges)) if counting == "by_row" else None

        def collect(block: Block) -> Any:
            block.scatter(block.posteriors(), smoothed)
            block.scatter(block.log_normalizers, log_normalizers)
            if counting == "by_sequence":
                return _Listed([block.transition_counts_by_sequence()])
            counts = block.transition_counts()
            if by_row is not None:
                return block.scatter(counts.T, by_row[1:])
            return counts.sum(axis=0) if problem.chain.varies else counts

        job = Job(collect, (*_FOR_BACKWARD, "log_normalizers"), backward=True, reduces=True)
        counts = self._run(problem, job)[1]
        if counting == "by_sequence":
            shares, counts = counts.items, np.zeros((len(rows.stops), n_edges))
            for sequences, share in shares:
                counts[sequences] += share
        return Marginals(log_normalizers[:, 0], smoothed, counts if by_row is None else by_row[:-1])

    def _run(self, problem: Problem, job: Job, must_be_possible: bool = True) -> tuple[float, Any]:
        """The log-likelihood, and the sum of what the job collected.

        A bad value makes the likelihood -inf or NaN, so only then are the data searched for one.
        """
        sweep = run_exactly(problem, job, self)
        if sweep.is_possible:
            return math.fsum(sweep.log_likelihoods.tolist()), sweep.total
        if (is_broken := ~(sweep.log_likelihoods < np.inf)).any():
            row, log_normalizers = _rows_of_first(sweep, is_broken)
            fail(problem, row + int(np.argmin(log_normalizers < np.inf)), math.nan)
        if must_be_possible:
            row, log_normalizers = _rows_of_first(sweep, sweep.log_likelihoods == -np.inf)
            fail(problem, row + int(np.argmin(np.isfinite(log_normalizers))), -math.inf)
        problem.rows.check(problem.emission)
        return -math.inf, None


@dataclass(frozen=True)
class _Listed:
    """Blocks' results that are to be kept apart: adding them only lists them."""

    items: list[Any]

    def __add__(self, other: "_Listed") -> "_Listed":
        return _Listed(self.items + other.items)


def _table_for(problem: Problem) -> Array:
    shape = len(problem.rows), problem.chain.n_emitters
    limits.require(math.prod(shape), limits.RESULT_CELLS, "state probabilities (rows times states)")
    return np.empty(shape)


def _rows_of_first(sweep: Sweep, has_failed: Array) -> tuple[int, Array]:
    """The first failed chunk's first row, and the log-normaliser of each of its rows."""
    chunk = np.argmax(has_failed, keepdims=True)
    block = sweep.block(chunk)
    block.forward(sweep.entries[chunk], ("log_normalizers",))
    return int(sweep.plan.begins[chunk[0]]), block.log_normalizers[0]
