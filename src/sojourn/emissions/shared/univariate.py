"""What the families share whose columns are independent given the state: missing cells, and the domain."""

import math
import sys
from functools import cache
from typing import ClassVar, Self

import numpy as np

from sojourn.common.arrays import Array, ArrayLike, divide, log
from sojourn.emissions.base import FLOOR_MARGIN, Emission, refuse_cells
from sojourn.emissions.shared.covariance import variance_floor
from sojourn.emissions.shared.summed import Summed
from sojourn.kernels.emission.cell_forms import Counts, Form
from sojourn.kernels.emission.cells import Bounds, add_log_densities, deviation_sums
from sojourn.parameters.estimation import NO_DATA, FitSettings
from sojourn.parameters.parameter import Prior, derived

COUNTS, FLAGS = Bounds(0.0, sys.float_info.max, is_whole=True), Bounds(0.0, 1.0, is_whole=True)

_LEAST_VARIANCE = 1e-300
_LARGE_COUNT = 10_000  # past it, x log(rate) and log x! cancel too many digits


class Univariate(Emission):
    """A family with the same kind of density for each cell. Its parameters are (K,), or (K, D)."""

    domain: ClassVar[str]
    cell_bounds: ClassVar[Bounds] = Bounds(-sys.float_info.max, sys.float_info.max)
    placeholder: ClassVar[float] = 1.0

    def with_guesses(self, n_states: int, n_columns: int, **values: ArrayLike) -> Self:
        """A copy with the unset parameters filled from values that broadcast to (K, D)."""
        unset = {name: value for name, value in values.items() if getattr(self, name) is None}
        ones = np.ones((n_states, n_columns))
        return self.replace(
            **{name: self.shaped(name, ones * np.asarray(value)) for name, value in unset.items()}
        )

    def floor_for(self, values: Array, variance: Array) -> dict[str, Array]:
        """`fit_constants`: the floor that `values` (n, D) call for, but not above `variance` (K, D)."""
        return {"floor": np.minimum(variance_floor(values), variance.min(axis=0))}

    def floored(self, settings: FitSettings, variance: Array | float) -> Array:
        """An estimated variance (K, D), raised to the floor."""
        return np.asarray(np.maximum(variance, settings.constants.get("floor", _LEAST_VARIANCE)))

    def is_at_floor(self, settings: FitSettings, variance: Array, *names: str) -> Array:
        """`share_at_floor` for this variance (K, D), which has no floor if any of `names` is fixed."""
        if "floor" not in settings.constants or settings.fixed.intersection(names):
            return np.full(variance.shape, np.nan)
        return np.asarray(variance < FLOOR_MARGIN * settings.constants["floor"], float)

    def with_estimates(self, settings: FitSettings, weight: Array, **values: Array) -> Self:
        """A copy with these (K, D) values, except where they are fixed or there were no data."""
        changes = {
            name: self.shaped(name, np.where(weight > NO_DATA, value, self.by_column(name)))
            for name, value in values.items()
            if name not in settings.fixed
        }
        return self.replace(**changes)

    def by_column(self, name: str) -> Array:
        """A parameter as (K, D)."""
        value: Array = getattr(self, name)
        return value.reshape(len(value), -1)

    def split(self, block: Array) -> tuple[Array, Array]:
        """The cells as (D, n), made valid, and which of them were."""
        valid = is_within(self.cell_bounds, block.T)
        return block.T if valid.all() else np.where(valid, block.T, self.placeholder), valid

    def are_valid(self, cells: Array) -> Array:
        return is_within(self.cell_bounds, cells[0])

    def check(self, block: Array, titles: list[str]) -> None:
        bad = ~self.split(block)[1].T & ~np.isnan(block)
        refuse_cells(block, bad, titles, f"but {type(self).__name__} needs {self.domain}")

    def shaped(self, name: str, value: Array) -> Array:
        """A (K, D) value in the shape that the parameter has, or should have."""
        old = getattr(self, name)
        if old is not None:
            return value.reshape(old.shape)
        return value[:, 0] if value.shape[1] == 1 else value

    def as_stored(self, **values: Array) -> dict[str, Array]:
        """(K, D) values by parameter, such as a gradient, each in the shape that its parameter has."""
        return {name: self.shaped(name, value) for name, value in values.items()}

    def column_means(self, block: Array) -> Array:
        cells, valid = self.split(block)
        return divide((cells * valid).sum(axis=1), valid.sum(axis=1), self.placeholder)


class HeavyTailed(Univariate):
    """A family whose state can hold other rows besides the repeats on which its spread has shrunk."""

    _central: Array | None = None  # (K, D) or (K, 1): the share of rows near the centre, at the last update

    def central_share(self, at_floor: Array) -> Array:
        """`share_at_floor`, given which spreads (K, D) are at the floor."""
        return at_floor if self._central is None else np.asarray(at_floor * self._central)

    def reorder(self, order: Array) -> Self:
        return (
            super().reorder(order).replace(_central=None if self._central is None else self._central[order])
        )


class InCellForm(Summed, Univariate):
    """A family whose log-density is one of the forms in `kernels.emission.cell_forms`.

    It defines `cell_form` and `cell_bounds`. By default, its statistics sum the form's deviations.
    """

    def cell_form(self) -> Form:
        """The coefficients, from the parameters."""
        raise self._lacks("cell_form", "scoring rows needs one")

    @derived
    def _form(self) -> Form:
        return self.cell_form()

    def _add_log_density(self, held: Array, n: int, total: Array | None) -> Array:
        return add_log_densities(self._form, self.cell_bounds, held, total)

    def statistics(self, block: Array, weights: Array) -> Array:
        return deviation_sums(self._form, self.cell_bounds, block, weights)


class PositiveCells(InCellForm):
    """A family of positive numbers that has a `mean`."""

    domain = "positive numbers; for zeros, wrap it in ZeroInflated"
    cell_bounds = Bounds(math.ulp(0.0), sys.float_info.max)

    def clustering_features(self, block: Array, rng: np.random.Generator) -> Array:
        return np.asarray(np.log(block) if rng.random() < 0.5 else np.cbrt(block))

    def describe(self, columns: tuple[str, ...] | None) -> dict[str, Array]:
        lines, means = super().describe(columns), self.by_column("mean").T
        names = [""] if len(means) == 1 else columns or range(len(means))
        return {f"mean {name}".strip(): mean for name, mean in zip(names, means, strict=True)} | lines


def is_within(bounds: Bounds, cells: Array) -> Array:
    within = (cells >= bounds.lowest) & (cells <= bounds.highest)
    return np.asarray(within & (cells == np.floor(cells)) if bounds.is_whole else within)


def distinct(cells: Array) -> tuple[Array, Array]:
    """Values in order, and each cell's position among them: special functions are dear, and counts repeat."""
    if cells.min(initial=0) >= 0 and (largest := cells.max(initial=0)) < len(cells) / 4:
        codes = cells.astype(np.intp)
        if (codes == cells).all():
            return np.arange(largest + 1.0), codes
    return np.unique(cells, return_inverse=True)


def representatives(keys: Array) -> tuple[Array, Array]:
    """Some rows, among which each of `keys` occurs, and for each row the position of one with its key."""
    levels, codes = distinct(keys)
    rows = np.zeros(len(levels), np.intp)
    rows[codes] = np.arange(len(codes))
    return rows, codes


def count_form(constant: Array, centre: Array) -> Counts:
    """The form `constant + x log(centre) - log x!`, for coefficients (K, D)."""
    terms = np.array([constant, centre])
    return Counts(terms, log(terms[1]), constant.sum(axis=1), _log_factorials())


@cache
def _log_factorials() -> Array:
    from scipy.special import gammaln

    return np.asarray(gammaln(np.arange(_LARGE_COUNT + 1) + 1.0))


def flag_gradient(weight: Array, ones: Array, p: Array) -> Array:
    """The derivative of `ones log p + (weight - ones) log(1 - p)` by p."""
    return np.asarray(divide(ones, p) - divide(weight - ones, 1 - p))


def times_log(factor: Array, value: Array) -> Array:
    """factor * log(value), with 0 log 0 = 0."""
    if (value > 0).all():
        return np.asarray(factor * np.log(value))
    return np.where((value == 0) & (factor > 0), -np.inf, factor * np.log(np.where(value > 0, value, 1.0)))


def log_beta_prior(prior: Prior, p: Array) -> float:
    """The log-density, up to a constant, of a prior on probabilities that stand alone."""
    share = np.asarray(prior.value)
    return float(np.sum(prior.weight * (times_log(share, p) + times_log(1 - share, 1 - p))))


def beta_prior_gradient(prior: Prior, p: Array) -> Array:
    """The derivative of `log_beta_prior` by each probability."""
    share = np.asarray(prior.value)
    return np.asarray(prior.weight * (divide(share, p) - divide(1 - share, 1 - p)))
