"""The jobs that the engine runs: likelihood, filtering, smoothing, decoding and the E-step."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sojourn import limits
from sojourn.arrays import Array, divide
from sojourn.engine import bracket
from sojourn.engine.block import Block
from sojourn.engine.problem import Problem
from sojourn.engine.sequential import NO_PATH
from sojourn.engine.sweep import Job, Sweep
from sojourn.engine.threads import Threads
from sojourn.errors import DataError, ImpossibleSequenceError
from sojourn.kernels.primitives.layouts import TIE
from sojourn.kernels.primitives.rings import SAFE, Log

_BOTH_WAYS = ("filtered", "predicted")


class Expectations(NamedTuple):
    """The E-step's sums. The last three count, by chain state or edge, first rows, moves and last rows."""

    emission: Any
    transitions: Any
    firsts: Array
    uses: Array
    lasts: Array


def log_likelihood(problem: Problem, engine: Threads, must_be_possible: bool = False) -> float:
    return _run(problem, Job(), engine, must_be_possible)[0]


def row_log_likelihoods(problem: Problem, engine: Threads) -> Array:
    """(T,): log P(row | the rows before it in its sequence); a last row's includes the end probability."""
    result = np.empty((len(problem.rows), 1))
    job = Job(lambda block: block.scatter(block.row_evidence, result), ("row_evidence",))
    _run(problem, job, engine, must_be_possible=False)
    return result[:, 0]


def filtered(problem: Problem, engine: Threads) -> Array:
    result = _table_for(problem)

    def collect(block: Block) -> None:
        held = block.filtered
        if isinstance(block.ring, Log):
            np.exp(held - np.nan_to_num(held.max(axis=0)), out=held)
        held *= divide(1.0, held.sum(axis=0))
        if not isinstance(block.ring, Log):
            held *= held > SAFE  # anything smaller may be only the ring's floor
        block.scatter(block.by_state(held), result)

    _run(problem.unending(), Job(collect, ("filtered",)), engine)
    return result


def smoothed(problem: Problem, engine: Threads) -> Array:
    result = _table_for(problem)
    job = Job(lambda block: block.scatter(block.by_state(block.smoothed), result), _BOTH_WAYS, goes_back=True)
    _run(problem, job, engine)
    return result


def viterbi(problem: Problem, engine: Threads) -> tuple[Array, float]:
    """The most probable path, and its joint log-probability with the data."""
    path = np.empty((len(problem.rows), 1), np.int32)
    job = Job(lambda block: block.scatter(block.path, path), ("filtered",), best=True, goes_back=True)
    return path[:, 0], _run(problem, job, engine)[0]


def posterior_path(problem: Problem, engine: Threads) -> tuple[Array, float]:
    """The most probable state in each row, and that path's joint log-probability, which may be -inf."""
    path = np.empty((len(problem.rows), 1), np.int32)

    def collect(block: Block) -> None:
        probabilities = block.by_state(block.smoothed)
        best = probabilities >= probabilities.max(axis=0) - TIE
        block.scatter(best.argmax(axis=0)[None].astype(float), path)

    _run(problem, Job(collect, _BOTH_WAYS, goes_back=True), engine)
    along_path = replace(problem, rows=replace(problem.rows, labels=path[:, 0]))
    return path[:, 0], log_likelihood(along_path, engine)


def expectations(
    problem: Problem,
    engine: Threads,
    of_emission: Callable[[Array, Array], Any] | None = None,
    of_moves: Callable[[Array | None, Array], Any] | None = None,
) -> tuple[float, Expectations]:
    """The E-step. `of_moves` is the transitions' `statistics`; `of_emission` stands in for the emission's."""
    emission_statistics = of_emission or problem.emission.statistics

    def collect(block: Block) -> Expectations:
        uses, (firsts, lasts) = block.edge_uses(), block.firsts_and_lasts()
        return Expectations(
            emission_statistics(block.values, block.by_state(block.smoothed).T),
            None if of_moves is None else of_moves(block.covariates, uses),
            firsts,
            uses if uses.ndim == 1 else uses.sum(axis=0),
            lasts,
        )

    return _run(problem, Job(collect, _BOTH_WAYS, goes_back=True, adds=True), engine)


def _table_for(problem: Problem) -> Array:
    shape = len(problem.rows), problem.chain.n_emitters
    limits.require(math.prod(shape), limits.RESULT_CELLS, "state probabilities (rows times states)")
    return np.empty(shape)


def _run(problem: Problem, job: Job, engine: Threads, must_be_possible: bool = True) -> tuple[float, Any]:
    """The log-likelihood and the job's statistics.

    A bad value makes the likelihood -inf or NaN, so only then are the data searched for one.
    """
    sweep = bracket.sweep(problem, job, engine)
    if sweep.is_possible:
        return math.fsum(sweep.evidence.tolist()), sweep.total
    problem.rows.check(problem.emission)
    if (broken := ~(sweep.evidence < np.inf)).any():
        family = type(problem.emission).__name__
        row, gains = _rows_of_first(sweep, broken)
        raise DataError(f"{family} gave a log-density of NaN or +inf", row + int(np.argmin(gains < np.inf)))
    if must_be_possible:
        row, gains = _rows_of_first(sweep, sweep.evidence == -np.inf)
        raise ImpossibleSequenceError(NO_PATH, row + int(np.argmin(np.isfinite(gains))))
    return -math.inf, None


def _rows_of_first(sweep: Sweep, failed: Array) -> tuple[int, Array]:
    """The first failed stretch's first row, and the evidence of each of its rows."""
    stretch = [np.argmax(failed)]
    block = Block(sweep.problem, sweep.plan.begins[stretch], sweep.plan.lengths[stretch], sweep.job.best)
    block.forward(sweep.enters[stretch], ("row_evidence",))
    return int(block.spans[0, 0]), block.row_evidence[0]
