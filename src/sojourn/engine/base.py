"""`Engine`: the interface between a problem and the hardware that solves it.

An engine must define seven jobs, each of one `Problem`:

| Job | Gives |
|---|---|
| `log_likelihood` | log P(rows) |
| `log_normalizers` | log P(row, given the rows before it), for each row |
| `filtered`, `smoothed` | The states' probabilities in each row |
| `viterbi` | The most probable path |
| `expectations` | The E-step's sums |
| `marginals` | Smoothed probabilities with the counts of moves, which are the likelihood's gradients |

That buys every method of a model, fitting, and `sojourn.functional`, on data in memory or in partitions.
`tests/engine/test_conformance.py` holds every engine to the same answers and the same errors.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np

from sojourn.common.arrays import Array
from sojourn.inference.forward_tables import ForwardTables, fill_row_by_row
from sojourn.inference.problem import Problem
from sojourn.kernels.simd.transition_layouts import TIE

Item = TypeVar("Item")
Result = TypeVar("Result")

Counting: TypeAlias = Literal["total", "by_sequence", "by_row"]
"""Whether the expected counts of moves are added over all rows, over each sequence, or not at all."""


class Expectations(NamedTuple):
    """The E-step's sums, for a chain of S states and E edges."""

    emission: Any
    """The emission's statistics."""
    transitions: Any
    """The transitions' statistics, if they were asked for."""
    start_counts: Array
    """(S,): the expected number of sequences that begin in each chain state."""
    transition_counts: Array
    """(E,): the expected number of moves along each edge."""
    end_counts: Array
    """(S,): the expected number of sequences that end in each chain state."""
    start: Any = None
    """The statistics of a start that follows covariates, if they were asked for."""


class Marginals(NamedTuple):
    log_normalizers: Array
    """(T,), as `Engine.log_normalizers` gives them."""
    smoothed: Array
    """(T, K)."""
    transition_counts: Array
    """(E,), (sequences, E), or (T, E) for the move into each row."""


class Engine(ABC):
    """Runs the recursions. Every job is exact in float64, and takes known labels as certain.

    A log-density of NaN or +inf is a `DataError`, and an impossible sequence an `ImpossibleSequenceError`
    unless the job says otherwise. Both name the first row at fault.

    `log_likelihood` and `expectations` count each sequence by its weight, if the rows have any.
    """

    @abstractmethod
    def log_likelihood(self, problem: Problem, must_be_possible: bool = False) -> float:
        """log P(rows), over all sequences; -inf if one is impossible, unless it `must_be_possible`."""

    @abstractmethod
    def log_normalizers(self, problem: Problem) -> Array:
        """(T,): log P(row | the rows before it in its sequence), with the end weight in a last row.

        An impossible sequence has -inf in the row at which no path is left.
        """

    @abstractmethod
    def filtered(self, problem: Problem) -> Array:
        """(T, K): P(state | the rows so far), for sequences that are still going on."""

    @abstractmethod
    def smoothed(self, problem: Problem) -> Array:
        """(T, K): P(state | the whole sequence)."""

    @abstractmethod
    def viterbi(
        self, problem: Problem, out: Array | None = None, progress: Callable[[float], None] | None = None
    ) -> tuple[Array, float]:
        """The most probable path (T,), in `out` if given, and log P(path, rows). Low states win ties.

        `progress` may be told the share of the path that is done, on the calling thread.
        """

    @abstractmethod
    def expectations(
        self,
        problem: Problem,
        of_emission: Callable[[Array, Array], Any] | None = None,
        of_moves: Callable[[Array | None, Array], Any] | None = None,
        of_starts: Callable[[Array, Array], Any] | None = None,
    ) -> tuple[float, Expectations]:
        """The log-likelihood and the E-step's sums.

        `of_emission(block, smoothed)` stands in for the emission's `statistics`, and
        `of_moves(covariates, transition_counts)` is the transitions'. If the rows have start covariates,
        `of_starts(start_covariates, smoothed)` is the start's. What they give is added over blocks.
        """

    @abstractmethod
    def marginals(self, problem: Problem, counting: Counting) -> Marginals:
        """One forward and backward pass. Only a chain whose weights vary is counted "by_row"."""

    # The rest is optional.

    takes_tensors = False
    """Whether a problem from `functional` may hold PyTorch tensors. Its results are then tensors too."""

    def forward_tables(self, problem: Problem, tables: ForwardTables) -> float:
        """Fill the tables that are given from one forward pass, and return the log-likelihood.

        Residuals, forecasts, draws of paths and a `Filter`'s long chunks rest on it. The default goes row by
        row on the processor.
        """
        return fill_row_by_row(problem, tables)

    def likeliest_states(self, problem: Problem) -> Array:
        """(T,): the model's state with the largest smoothed probability in each row."""
        return first_of_largest(problem.chain.by_state(self.smoothed(problem)).T).astype(np.int32)

    def posterior_path(self, problem: Problem) -> tuple[Array, float]:
        """`likeliest_states`, and log P(that path, rows), which may be -inf."""
        path = self.likeliest_states(problem)
        return path, self.log_likelihood(replace(problem, rows=replace(problem.rows, labels=path)))

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """The results of independent tasks, such as restarts, in order. An engine may run them at once."""
        return [function(item) for item in items]


def first_of_largest(probabilities: Array) -> Array:
    """(n,): the lowest state among those that tie for the largest of `probabilities` (K, n)."""
    return np.asarray((probabilities >= probabilities.max(axis=0) - TIE).argmax(axis=0))


def add(left: Any, right: Any) -> Any:
    """The sum of two statistics: arrays, in nested tuples, lists or dicts. None counts as zero."""
    if left is None or right is None:
        return right if left is None else left
    if isinstance(left, dict):
        return {name: add(value, right[name]) for name, value in left.items()}
    if isinstance(left, tuple | list):
        sums = [add(*pair) for pair in zip(left, right, strict=True)]
        return getattr(left, "_make", type(left))(sums)
    return left + right
