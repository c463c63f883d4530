"""Decoding with beam pruning, which trades the certainty of the best path for time and memory."""

import math

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array
from sojourn.errors import SojournError
from sojourn.inference import sequential
from sojourn.inference.problem import Problem
from sojourn.kernels.beam import advance, reach, trace


def beam_viterbi(problem: Problem, beam: float, out: Array | None = None) -> tuple[Array, float]:
    """The best path among those that never fall more than `beam` below the best log-probability so far."""
    if isinstance(beam, bool) or not (isinstance(beam, int | float | np.number) and beam >= 0):
        raise SojournError(f"beam is {beam!r}, but must be a difference in log-probability, from 0")
    return _Search(problem, float(beam)).run(out)


class _Search:
    """The tokens and scratch of `kernels.beam`, carried from block to block."""

    def __init__(self, problem: Problem, beam: float) -> None:
        self.problem, self.chain, self.rows, self.beam = problem, problem.chain, problem.rows, beam
        size = self.chain.size
        self.tokens = np.empty((2, 2 * size + len(self.rows)), np.int32)
        self.front = np.array([0, 0, 1])
        self.scores, self.links = np.empty((2, size)), np.full((2, size), -1, np.int32)
        self.log_normalizers = np.zeros(len(self.rows))
        self.is_last = self.rows.is_last
        self.start_states = np.flatnonzero(self.chain.log_start > -np.inf)
        # Scoring only the states in reach cannot pay if a density is one look-up, or one move reaches most.
        is_sparse = 2 * len(self.chain.sources) < size**2
        emission = problem.emission
        self.selects_states = is_sparse and emission.can_select_states and emission.log_table() is None

    def run(self, out: Array | None) -> tuple[Array, float]:
        chain, rows = self.chain, self.rows
        _, offsets, targets = chain.outgoing
        starts, end = (self.start_states, chain.log_start[self.start_states]), chain.log_end
        weights = None if chain.varies else self._weights(slice(0))
        for block in sequential.blocks(self.problem):
            (density, columns), done = self._densities(block), 0
            while done < len(density):
                left = slice(block.start + done, block.stop)
                done += advance(
                    (offsets, targets, self._weights(left) if weights is None else weights),
                    starts,
                    end,
                    density[done:],
                    columns,
                    self.is_last[left],
                    self.beam,
                    self.tokens,
                    self.front,
                    self.scores,
                    self.links,
                    self.log_normalizers[left],
                )
                if done < len(density):
                    self._make_room_or_fail(block.start + done)
        path = np.empty(len(rows), np.int32) if out is None else out
        trace(self.tokens, int(self.front[0]), chain.emitters, path)
        return path, float(self.log_normalizers.sum())

    def _weights(self, block: slice) -> Array:
        return self.problem.log_transitions_into(block).take(self.chain.outgoing.order, axis=1)

    def _densities(self, block: slice) -> tuple[Array, Array]:
        """Log-densities of the states that the beam can reach in these rows; each chain state's column."""
        chain, (first, stop, ended) = self.chain, self.front
        if not self.selects_states:
            return self.problem.log_densities(block), chain.emits
        seen, found = np.zeros(chain.size, bool), np.empty(chain.size, np.intp)
        seen[self.tokens[0, first:stop]] = True
        seen[self.start_states] |= bool(ended) or self.is_last[block][:-1].any()
        count = int(seen.sum())
        found[:count] = np.flatnonzero(seen)
        count = reach(*chain.outgoing[1:], block.stop - block.start, found, count, seen)
        needed = np.zeros(chain.n_emitters, bool)
        needed[chain.emits[found[:count]]] = True
        if 2 * needed.sum() < len(needed):
            columns = (needed.cumsum() - 1)[chain.emits]
            return self.problem.log_densities(block, np.flatnonzero(needed)), columns
        return self.problem.log_densities(block), chain.emits

    def _make_room_or_fail(self, row: int) -> None:
        if math.isfinite(self.log_normalizers[row]):
            room = 2 * self.tokens.shape[1]
            limits.require(room // 2, limits.RESULT_CELLS // 2, "states within the beam, over all rows,")
            tokens, used = np.empty((2, room), np.int32), self.front[1]
            tokens[:, :used] = self.tokens[:, :used]
            self.tokens = tokens
            return
        cause = (
            f"no path within the beam of {self.beam:g} is left here: widen the beam, or decode without one"
        )
        sequential.fail(self.problem, row, self.log_normalizers[row], cause)
