"""What the families share whose columns are independent given the state: missing cells, and the domain."""

from typing import ClassVar

import numpy as np

from sojourn.arrays import Array, divide
from sojourn.emissions.base import Emission, refuse_cells
from sojourn.kernels.sums import products


class Cellwise(Emission):
    """A family with the same kind of density for each cell. Its parameters are (K,), or (K, D).

    A subclass sees cells as (D, n), all valid: the others are replaced by `ordinary`, and left out after.
    """

    domain: ClassVar[str]
    ordinary: ClassVar[float] = 1.0

    def allows(self, cells: Array) -> Array:
        """Which finite cells are in the domain."""
        raise NotImplementedError

    def cell_log_density(self, cells: Array, column: int) -> Array:
        """(K, n) for the n cells of one column."""
        raise NotImplementedError

    def by_column(self, name: str) -> Array:
        """A parameter as (K, D)."""
        value: Array = getattr(self, name)
        return value.reshape(len(value), -1)

    def split(self, block: Array) -> tuple[Array, Array]:
        """The cells as (D, n), made valid, and which of them were."""
        finite = np.isfinite(block.T)
        valid = finite & self.allows(np.where(finite, block.T, self.ordinary))
        return block.T if valid.all() else np.where(valid, block.T, self.ordinary), valid

    def log_density(self, block: Array) -> Array:
        total = None
        for column, (cells, valid) in enumerate(zip(*self.split(block), strict=True)):
            density = self.cell_log_density(cells, column)
            if not valid.all():
                density = np.where(valid, density, np.where(np.isnan(block[:, column]), 0.0, -np.inf))
            total = density if total is None else total + density
        assert total is not None
        return total.T

    def check(self, block: Array, titles: list[str]) -> None:
        bad = ~self.split(block)[1].T & ~np.isnan(block)
        refuse_cells(block, bad, titles, f"but {type(self).__name__} needs {self.domain}")

    @staticmethod
    def sums(weights: Array, valid: Array, *terms: Array) -> Array:
        """(1 + terms, K, D): the weight on the valid cells, then the weighted sum of each (D, n) term."""
        stacked = np.concatenate([valid, *(term * valid for term in terms)])
        return products(weights, stacked.T).reshape(weights.shape[1], -1, len(valid)).swapaxes(0, 1)

    def shaped(self, name: str, value: Array) -> Array:
        """A (K, D) value in the shape that the parameter has, or should have."""
        old = getattr(self, name)
        return value.reshape(old.shape) if old is not None else value[:, 0] if value.shape[1] == 1 else value

    def column_means(self, block: Array) -> Array:
        cells, valid = self.split(block)
        return divide((cells * valid).sum(axis=1), valid.sum(axis=1), self.ordinary)


def is_count(cells: Array) -> Array:
    return np.asarray((cells >= 0) & (cells == np.floor(cells)))


def times_log(factor: Array, value: Array) -> Array:
    """factor * log(value), with 0 log 0 = 0."""
    if (value > 0).all():
        return np.asarray(factor * np.log(value))
    return np.where((value == 0) & (factor > 0), -np.inf, factor * np.log(np.where(value > 0, value, 1.0)))
