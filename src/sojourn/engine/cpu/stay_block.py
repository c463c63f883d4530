"""A block on a chain that counts the ages of stays, which `kernels.stays` runs without large tables."""

import math

import numpy as np

from sojourn.common.arrays import Array
from sojourn.engine.cpu.block import Block
from sojourn.kernels import stays
from sojourn.kernels.buffers import aligned
from sojourn.kernels.chain import Chain
from sojourn.kernels.densities import fill_whole
from sojourn.kernels.simd.semirings import LOWER_BOUND, SAFE, UnderflowPolicy

_MOST_STATES, _MOST_EDGES = 1 << 13, 1 << 18  # beyond which a block's vectors would take too much memory


class StayBlock(Block):
    """It gives likelihoods, posteriors and counts, and only under a bound on underflow."""

    chain: stays.StayChain
    was_bounded = True

    @staticmethod
    def suits(chain: Chain) -> bool:
        """The kernels put no floor under a move, and a chain with one age for each state needs no help."""
        return (
            isinstance(chain, stays.StayChain)
            and chain.n_emitters < chain.size <= _MOST_STATES
            and len(chain.sources) <= _MOST_EDGES
            and chain.least_log_probability >= math.log(SAFE)
        )

    def _vectors(self, count: int) -> Array:
        return aligned(count, self.chain.size + self.chain.n_emitters + 2, self.width)

    def forward(
        self,
        entries: Array,
        keep: tuple[str, ...] = (),
        underflow: UnderflowPolicy = LOWER_BOUND,
        checks_bound: bool = False,
    ) -> tuple[Array, Array]:
        """Anything in `keep` makes it save what `backward` needs. Its bound is left for others to check."""
        self._segment = math.isqrt(self.n // self.width)  # which takes the least memory
        n_segments = math.ceil(self._n_steps / self._segment) * self._n_lanes // self.width
        self._saved = self._vectors(n_segments if keep else 0)
        densities = aligned(self.chain.n_emitters + 2, self.n)
        fill_whole(self._numbers, self._densities, densities)
        self._inputs = self._numbers, self.chain.stays, underflow, densities, self._marks
        boundary, log_likelihoods = self._in_lanes(entries), np.zeros((1, self._n_lanes))
        stays.forward(
            *self._inputs,
            self.consecutive,
            boundary,
            log_likelihoods,
            self._segment,
            self._saved,
            self._vectors(4),
        )
        return boundary.T[: self.n_chunks], log_likelihoods[0, : self.n_chunks]

    def backward(self, after: Array, keep_filtered: bool) -> Array:
        chain, boundary = self.chain, self._in_lanes(after)
        self._posteriors, self._at_ends = aligned(chain.n_emitters, self.n), np.zeros((2, chain.size))
        self._counts = aligned(len(chain.sources), self.width)
        self._counts.fill(0.0)
        stays.backward(
            *self._inputs,
            boundary,
            self._saved,
            self._vectors(self._segment + 1),
            self._posteriors,
            self._counts,
            self._at_ends,
            self._vectors(4),
        )
        return boundary.T[: self.n_chunks]

    def posteriors(self) -> Array:
        return self._posteriors

    def transition_counts(self) -> Array:
        return np.asarray(self._counts.sum(axis=1).reshape(-1, self.chain.size).T.ravel())

    def start_and_end_counts(self) -> Array:
        return self._at_ends
