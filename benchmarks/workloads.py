"""The models and data of the speed suite."""

from dataclasses import dataclass

import numpy as np

import sojourn as sj


@dataclass(frozen=True)
class Workload:
    name: str
    states: int
    kind: str  # symbols, diag, full or mixture
    width: int  # symbols or columns
    sequences: int
    length: int  # the mean, if ragged
    ragged: bool = False
    left_to_right: bool = False

    def build(self, seed=0):
        """The model, the stacked data, and the lengths."""
        rng, size = np.random.default_rng(seed), self.states
        matrix, start = 0.9 * np.eye(size) + 0.1 * rng.dirichlet(np.ones(size), size), None
        if self.left_to_right:
            leave = 1.25 * size / self.length
            matrix, start = (1 - leave) * np.eye(size) + leave * np.eye(size, k=1), np.eye(size)[0]
            matrix[-1, -1] = 1
        model = sj.HMM(matrix, self._emission(rng), start=start)
        lengths = np.full(self.sequences, self.length)
        if self.ragged:
            lengths = rng.integers(1, 2 * self.length, self.sequences)
        data = np.concatenate([model.sample(length, seed=rng)[0] for length in lengths])
        return model, data.reshape(len(data), -1), lengths

    def _emission(self, rng):
        size, shape = self.states, (self.states, self.width)
        if self.kind == "symbols":
            return sj.Categorical(rng.dirichlet(np.ones(self.width), size))
        if self.kind == "diag":
            return sj.Gaussian(
                mean=rng.normal(0, 1 + 4 * self.left_to_right, shape), variance=rng.uniform(0.5, 2, shape)
            )
        if self.kind == "full":
            roots = rng.normal(size=(*shape, 2 * self.width))
            return sj.Gaussian(mean=rng.normal(size=shape), covariance=roots @ roots.mT / (2 * self.width))
        shape = (size * COMPONENTS, self.width)
        parts = sj.Gaussian(mean=rng.normal(size=shape), variance=rng.uniform(0.5, 2, shape))
        return sj.Mixture(parts, weights=rng.dirichlet(np.full(COMPONENTS, 5), size))


COMPONENTS = 3

SUITE = [
    Workload("coin", 2, "symbols", 4, 1, 1_000_000),
    Workload("dna", 8, "symbols", 4, 1, 1_000_000),
    Workload("contest", 50, "symbols", 50, 1, 100_000),
    Workload("wide", 256, "symbols", 50, 1, 10_000),
    Workload("regimes", 3, "diag", 1, 1, 1_000_000),
    Workload("speech", 16, "diag", 39, 200, 500),
    Workload("short", 4, "diag", 1, 5000, 100),
]

# Beside the suite, against hmmlearn alone.
EXTRAS = [
    Workload("full", 8, "full", 10, 1, 100_000),
    Workload("mixture", 5, "mixture", 13, 200, 500),
    Workload("underflow", 10, "diag", 1, 1, 100_000, left_to_right=True),
    Workload("tiny", 4, "diag", 1, 50, 100),
]
OTHER_SIZES = [
    Workload("five", 5, "diag", 2, 1, 500_000),
    Workload("ragged", 13, "symbols", 20, 1000, 300, ragged=True),
    Workload("hundred", 100, "symbols", 50, 1, 30_000),
]
