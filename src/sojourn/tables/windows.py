"""Summarise a quickly sampled signal, such as a sensor's, as a few features for each window of rows."""

from collections import deque
from collections.abc import Mapping

import numpy as np

from sojourn.common.arrays import Array, divide, ranges


class Windows:
    """Each sequence is cut into windows of `size` rows. Its last window also takes the rows left over."""

    def __init__(self, lengths: Array, size: int) -> None:
        self.counts = np.maximum(lengths // size, 1)
        within = ranges(np.zeros_like(self.counts), self.counts)
        self.firsts = np.repeat(np.cumsum(lengths) - lengths, self.counts) + size * within
        self.sizes = np.diff(self.firsts, append=lengths.sum())

    def mean(self, values: Array) -> Array:
        """The mean of each window's observed values; NaN if it has none."""
        observed = ~np.isnan(values)
        sums = np.add.reduceat(np.where(observed, values, 0.0), self.firsts)
        return divide(sums, np.add.reduceat(observed, self.firsts), np.nan)

    def features(self, columns: Mapping[str, Array]) -> dict[str, Array]:
        """Each column's level and shape in each window, and its correlation with the two columns before it.

        Roughness is the size of a change from one row to the next, in standard deviations. A constant window
        has a roughness, skew and correlations of 0.
        """
        found: list[tuple[str, Array]] = []
        earlier: deque[tuple[str, Array]] = deque(maxlen=2)
        for name, values in columns.items():
            mean, sd, standard = self._standardised(values)
            changes = np.diff(standard, prepend=np.nan)
            changes[self.firsts] = np.nan
            found += [
                (f"{name}_mean", mean),
                (f"{name}_sd", sd),
                (f"{name}_roughness", np.sqrt(self.mean(np.square(changes)))),
                (f"{name}_skew", self.mean(np.square(standard) * standard)),
                *((f"{other}_{name}_correlation", self.mean(own * standard)) for other, own in earlier),
            ]
            earlier.append((name, standard))
        return dict(found)

    def _standardised(self, values: Array) -> tuple[Array, Array, Array]:
        """Each window's mean and standard deviation, and each row's z-score within its window."""
        least = np.fmin.reduceat(values, self.firsts)  # taken off first, so that a constant leaves exactly 0
        deviations = values - np.repeat(least, self.sizes)
        excess = self.mean(deviations)
        deviations -= np.repeat(excess, self.sizes)
        sd = np.sqrt(self.mean(np.square(deviations)))
        return least + excess, sd, deviations / np.repeat(np.where(sd > 0, sd, 1.0), self.sizes)

    def commonest(self, codes: Array) -> Array:
        """Each window's most frequent code, which is a whole number from -1. Ties go to the highest."""
        span = int(codes.max()) + 2
        windows = np.repeat(np.arange(len(self.sizes)), self.sizes)
        pairs, counts = np.unique(windows * span + codes + 1, return_counts=True)
        ranked = pairs[np.lexsort((counts, pairs // span))]
        return np.asarray(ranked[np.diff(ranked // span, append=-1) != 0] % span - 1)
