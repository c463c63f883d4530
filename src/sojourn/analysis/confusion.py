"""How well decoded states agree with known labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from sojourn.common import formatting, limits
from sojourn.common.arrays import Array, divide

_MOST_SHOWN = 40


@dataclass(frozen=True, eq=False)
class Confusion:
    """`confusion[i, j]` counts the rows labelled `names[i]` that were decoded as `names[j]`."""

    names: Sequence[str]
    confusion: Array

    @classmethod
    def of(cls, labels: Array, states: Array, names: Sequence[str]) -> Self:
        """`labels` and `states`, both (T,), are positions in `names`.

        A label of -1 is unknown, and its row is not counted.
        """
        size, known = len(names), labels >= 0
        limits.require(size, limits.DENSE_STATES, "states and labels for a confusion table")
        pairs = labels[known].astype(np.int64) * size + states[known]
        return cls(names, np.bincount(pairs, minlength=size * size).reshape(size, size))

    @property
    def n_rows(self) -> int:
        return int(self.confusion.sum())

    @property
    def accuracy(self) -> float:
        return float(divide(self.confusion.trace(), self.n_rows, np.nan))

    @property
    def recall(self) -> Array:
        """The share of each label's rows that were decoded as it; NaN if it has none."""
        return divide(self.confusion.diagonal(), self.confusion.sum(axis=1), np.nan)

    @property
    def precision(self) -> Array:
        """The share of the rows decoded as each state that have its label; NaN if there are none."""
        return divide(self.confusion.diagonal(), self.confusion.sum(axis=0), np.nan)

    def summary(self) -> str:
        """The accuracy, and the table. Its columns are numbered like its lines: names would be too wide."""
        correct = self.confusion.trace()
        verdict = f"accuracy {self.accuracy:.2%} ({correct:,} of {self.n_rows:,} labelled rows)"
        used = np.flatnonzero(self.confusion.any(axis=0) | self.confusion.any(axis=1)).tolist()
        shown = used if len(used) <= _MOST_SHOWN else []
        rows = [["label \\ decoded as", *(f"[{n}]" for n in range(1, len(shown) + 1)), "recall", "precision"]]
        shares = np.column_stack([self.recall, self.precision])
        for number, k in enumerate(used, 1):
            counts = (f"{count:,}" if count else "." for count in self.confusion[k, shown])
            percentages = ("-" if np.isnan(share) else f"{share:.1%}" for share in shares[k])
            rows.append([f"[{number}] {self.names[k]}", *counts, *percentages])
        return f"{verdict}\n\n{formatting.grid(rows)}"
