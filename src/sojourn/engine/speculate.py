"""Running a job on all chunks at once, exactly, although a chunk depends on its neighbours across a cut.

Only one vector crosses a cut in each direction. Forward, it is the prediction for the first row after the
cut; backward, the smoothed probabilities of that row (for Viterbi, its state). A filter forgets where it
began, so both can be guessed. The method uses that without assuming it:

1. Guess. Filter a short warm-up before the cut, from a uniform vector. To guess backward, smooth a short run
   after the cut as if nothing were known of the rows beyond it.
2. Run every chunk from its guesses, all at once.
3. Check each guess against what the neighbour really gave, to 1e-12.
4. Repair. Run each chunk whose guess was wrong again, from the neighbour's vector, and go back to 3.

When no check fails, the result is that of one pass in order. A sequence's first chunk begins from the true
start; so its exit is true, so the next chunk's entry is, and so on. The same holds backward from the last.

A reducible chain may never forget, and another may forget too slowly for the budget of repairs. The pass then
runs in order. `Speculation` makes these decisions, and each engine's subclass runs the chunks.
"""

from abc import ABC, abstractmethod
from typing import Any, Protocol, Self

import numpy as np

from sojourn.common.arrays import Array
from sojourn.common.tensors import on_host
from sojourn.kernels.guesses import find_wrong

FORWARD, BACKWARD = 1, -1  # the step from a chunk to the one that takes its vector

REPAIRS_PER_CHUNK = 2
# Best paths merge sooner than sums agree; and a wrong guess costs most in a job that sums both ways.
_VITERBI_WARM_UP, _BACKWARD_WARM_UP = 0.75, 1.25


class Chunks(Protocol):
    """Chunk i covers `lengths[i]` rows from `begins[i]`. `cuts` lists those that go on in the next."""

    begins: Array
    lengths: Array
    cuts: Array

    @property
    def warm_up(self) -> int:
        """The rows run on each side of a cut to guess what crosses it."""


class Speculation(ABC):
    """One job over all the chunks of a plan. Its vectors are (chunks, chain states) logs, arrays or tensors.

    Attributes:
        entries, exits: The prediction for each chunk's first row, and for the row after its last.
        smoothed_first, smoothed_after: The smoothed probabilities of the same two rows.
        maximises: Whether the semiring is max-plus.
        goes_backward: Whether a backward pass, or a traceback, follows the forward pass.
    """

    plan: Chunks
    entries: Any
    exits: Any
    smoothed_first: Any
    smoothed_after: Any
    maximises: bool
    goes_backward: bool
    repairs_per_chunk = REPAIRS_PER_CHUNK

    def run_across_cuts(self, is_irreducible: bool, may_guess: bool = True) -> Self:
        """Do the job, on a plan that has cuts."""
        if may_guess and is_irreducible and self._speculate(knows_entries=False):
            return self
        self._forward_in_order()
        if self.goes_backward and not (may_guess and self._speculate(knows_entries=True)):
            self._backward_in_order()
        return self

    def warm_ups_before(self, after_cuts: Array) -> tuple[Array, Array]:
        """The first rows and the lengths of the runs that guess these chunks' entries."""
        cut_rows = self.plan.begins[after_cuts]
        lengths = np.minimum(cut_rows, self._warm_up)
        return cut_rows - lengths, lengths

    def warm_ups_after(self, after_cuts: Array) -> tuple[Array, Array]:
        """Those of the runs that guess the smoothed probabilities of these chunks' first rows."""
        return self.plan.begins[after_cuts], np.minimum(self.plan.lengths[after_cuts], self._warm_up)

    @property
    def _warm_up(self) -> int:
        factor = _VITERBI_WARM_UP if self.maximises else _BACKWARD_WARM_UP if self.goes_backward else 1
        return int(factor * self.plan.warm_up)

    def _speculate(self, knows_entries: bool) -> bool:
        """Guess, run, check and repair. Return False if the repairs would cost too much."""
        self._run_from_guesses(knows_entries)
        repaired: set[int] = set()
        if not knows_entries and not self._repair(FORWARD, repaired):
            return False
        if self.goes_backward and self.is_possible:
            if repaired:
                self._run_again(np.array(sorted(repaired)), BACKWARD)
            if not self._repair(BACKWARD, repaired):
                return False
        self._finish(repaired)
        return True

    def _repair(self, step: int, repaired: set[int]) -> bool:
        """Run chunks again until each has taken the vector that its neighbour gives, and note them."""
        if step == FORWARD:
            senders, actual, guessed = self.plan.cuts, self.exits, self.entries
        else:
            senders, actual, guessed = self.plan.cuts + 1, self.smoothed_first, self.smoothed_after
        all_senders, budget = senders, self.repairs_per_chunk * len(actual)
        while True:
            wrong = np.empty_like(senders)
            wrong = wrong[: find_wrong(on_host(actual), on_host(guessed), senders, step, wrong)]
            budget -= len(wrong)
            if not len(wrong) or budget < 0:
                return not len(wrong)
            guessed[wrong] = actual[wrong - step]
            repaired.update(wrong.tolist())
            self._run_again(wrong, step)
            senders = np.intersect1d(wrong, all_senders, assume_unique=True)  # only theirs can have changed

    # What an engine writes.

    @property
    @abstractmethod
    def is_possible(self) -> bool:
        """Whether the forward pass found a path through every chunk."""

    @abstractmethod
    def _run_from_guesses(self, knows_entries: bool) -> None:
        """Guess what crosses each cut, unless it is known, and do the job on every chunk."""

    @abstractmethod
    def _run_again(self, chunks: Array, step: int) -> None:
        """From their present vectors, run these chunks as far as the end of the pass in this direction."""

    @abstractmethod
    def _finish(self, repaired: set[int]) -> None:
        """Called when every guess has held, with the chunks that ran more than once."""

    @abstractmethod
    def _forward_in_order(self) -> None:
        """Find every true entry. A job with no backward pass is done on the way."""

    @abstractmethod
    def _backward_in_order(self) -> None:
        """After that, do the job with each sequence's last chunk first."""
