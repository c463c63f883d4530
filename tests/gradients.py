"""A user's family with a gradient, and an engine that counts its passes over the data."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

import sojourn as sj


class Bells(sj.Emission):
    """Independent normal columns."""

    centre = sj.Parameter(sj.Real(), "state", "column")
    width = sj.Parameter(sj.Positive(), "state", "column")

    def __init__(self, centre=None, width=None):
        super().__init__(centre=centre, width=width)

    def _scores(self, block):
        return np.nan_to_num((block[:, None] - self.centre) / self.width)

    def log_density(self, block):
        constants = ~np.isnan(block) @ np.log(self.width * np.sqrt(2 * np.pi)).T
        return -0.5 * (self._scores(block) ** 2).sum(axis=2) - constants

    def statistics(self, block, weights):
        scores = self._scores(block)
        return weights.T @ ~np.isnan(block), *(np.einsum("nk,nkd->kd", weights, scores**n) for n in (1, 2))

    def update(self, statistics):
        count, first, second = statistics
        spread = np.sqrt(second / count - (first / count) ** 2)
        return self.replace(centre=self.centre + self.width * first / count, width=self.width * spread)

    def gradient(self, statistics):
        count, first, second = statistics
        return {"centre": first / self.width, "width": (second - count) / self.width}

    def sample(self, states, block, rng):
        return rng.normal(self.centre[states], self.width[states])

    def guess(self, block, n_states, rng):
        rows = block[rng.integers(len(block), size=n_states)]
        return self.filled(centre=rows, width=np.tile(np.nanstd(block, axis=0), (n_states, 1)))


@dataclass(frozen=True)
class CountingEngine(sj.Threads):
    calls: Counter = field(default_factory=Counter, compare=False)

    def expectations(self, *arguments):
        self.calls["expectations"] += 1
        return super().expectations(*arguments)

    def log_likelihood(self, *arguments, **keywords):
        self.calls["log_likelihood"] += 1
        return super().log_likelihood(*arguments, **keywords)
