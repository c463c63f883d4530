"""The spread of Gaussian noise: its four structures, its floor, and its estimate."""

from typing import ClassVar, Self

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array, ArrayLike, divide, spaced_indices
from sojourn.emissions.base import FLOOR_MARGIN, Emission, refuse_cells
from sojourn.errors import ModelError
from sojourn.kernels.emission.cholesky import is_definite
from sojourn.parameters.constraints import Covariance, Positive, Tied
from sojourn.parameters.estimation import FitSettings
from sojourn.parameters.parameter import Parameter, as_floats, derived

STRUCTURES = {
    "full": ("covariance", Parameter(Covariance(), "state", "column", "column")),
    "tied": ("covariance", Parameter(Tied(Covariance()), "state", "column", "column")),
    "diag": ("variance", Parameter(Positive(), "state", "column")),
    "spherical": ("variance", Parameter(Tied(Positive(), axis=1), "state", "column")),
}

_FLOOR_ROWS, _NEIGHBOURS, _FLOOR_SHARE = 2048, 8, 0.01
# At the floor, a density is this many times that of a value spread over the gap to its neighbour.
FLOOR_EXCESS = 1 / (np.sqrt(2 * np.pi) * _FLOOR_SHARE * _NEIGHBOURS)
_SAME_BUT_FOR_ROUNDING = 1e-5  # of the span, as for 0.1 + 0.2 and 0.3
_CANCELLATION = 1e-13
_TINY, _LARGEST = np.finfo(float).tiny, 1e152
_CONSTANT_COLUMN_VARIANCE = 1e-6
_SMALLEST_CORRELATION_EIGENVALUE = 1e-10
_LEAST_LOADING = 1e-3  # of the largest, for a column to count towards a direction
_MOST_COLUMNS_CORRELATED = 6  # in a summary, where more would crowd out the rest


def variance_floor(block: Array) -> Array:
    """(D,): the smallest variance that the data can resolve in each column.

    Its root is a hundredth of the shortest span of nine neighbouring values. That follows the data's units,
    ignores their offset, and lies far below the spread of any real state, however tight or distant.
    Where values are few and far apart, the span is capped so that two that repeat can still be told apart.
    """
    sample = block[spaced_indices(len(block), _FLOOR_ROWS)] if len(block) > _FLOOR_ROWS else block
    ordered = np.array(sample.T, order="C")
    ordered.sort()
    is_new = np.isfinite(ordered)
    is_new[:, 1:] &= ordered[:, 1:] > ordered[:, :-1]
    floor = np.full(len(ordered), _CONSTANT_COLUMN_VARIANCE)
    for column, values in enumerate(ordered):
        distinct = values[is_new[column]]
        has_repeats = len(distinct) < len(values)
        if len(distinct) == 1 and len(block) > _FLOOR_ROWS:
            distinct = np.unique(block[np.isfinite(block[:, column]), column])
        if (reach := min(_NEIGHBOURS, len(distinct) - 1)) > 0:
            span = (distinct[reach:] - distinct[:-reach]).min()
            if has_repeats:
                repeats = values[1:][values[1:] == values[:-1]]
                gaps = repeats[1:] - repeats[:-1]  # between the values that repeat, or 0
                span = min(span, _NEIGHBOURS * gaps[gaps > _SAME_BUT_FOR_ROUNDING * span].min(initial=np.inf))
            floor[column] = (_FLOOR_SHARE * span) ** 2
    return np.asarray(np.maximum(floor, _TINY))


def column_moments(block: Array) -> tuple[Array, Array]:
    """The mean and variance of the cells present in each column."""
    cells = np.array(block.T, float, order="C")  # NumPy is slow to sum down a few columns
    missing = np.isnan(cells)
    count = len(block) - missing.sum(axis=1) if np.count_nonzero(missing) else len(block)
    cells[missing] = 0.0
    mean = divide(cells.sum(axis=1), count)
    cells -= mean[:, None]
    cells[missing] = 0.0
    return mean, divide(np.square(cells, out=cells).sum(axis=1), count)


def random_rows(block: Array, count: int, rng: np.random.Generator) -> Array:
    """Rows drawn at random, with their missing cells at the column's mean."""
    rows = np.asarray(block[rng.choice(len(block), count, replace=count > len(block))], float)
    missing = np.isnan(rows)
    return np.where(missing, column_moments(block)[0], rows) if np.count_nonzero(missing) else rows


def resolved(scatter: Array, cancelled: Array) -> Array:
    """A mean that leaps far beyond its new spread leaves only rounding in the scatter. Such a column gets a
    bound on that instead, and the next step, centred nearer, finds the truth.
    """
    bound = _CANCELLATION * cancelled
    if scatter.shape[-1] == 1 or scatter.ndim == 2:
        return np.asarray(np.maximum(scatter, bound.reshape(scatter.shape)))
    if not np.count_nonzero(lost := scatter.diagonal(axis1=1, axis2=2) < bound):
        return scatter
    return np.where(lost[:, :, None] | lost[:, None], bound[:, None] * np.eye(lost.shape[1]), scatter)


def _raise_eigenvalues(matrices: Array, units: Array | float, least: float) -> Array:
    """Raise to `least` the eigenvalues of the matrices, as measured against the variances `units` (K, D)."""
    if np.count_nonzero(is_high := is_definite(matrices, least * units)) == len(matrices):
        return matrices
    low, raised = ~is_high, matrices.copy()
    scale = np.sqrt(np.broadcast_to(units, matrices.shape[:2])[low])
    outer = scale[:, :, None] * scale[:, None]
    values, vectors = np.linalg.eigh(matrices[low] / outer)
    lift = (vectors * np.maximum(least - values, 0)[:, None]) @ vectors.swapaxes(1, 2)
    raised[low] += (lift + lift.swapaxes(1, 2)) / 2 * outer
    return raised


class GaussianNoise(Emission):
    """A family with Gaussian noise: it stores `variance` (K, D) or `covariance` (K, D, D), and has both."""

    takes_priors: ClassVar[tuple[str, ...]] = ("variance", "covariance")
    structure: str

    @staticmethod
    def read_spread(
        variance: ArrayLike | None,
        covariance: ArrayLike | None,
        structure: str | None,
        shape: tuple[int, ...] | None,
    ) -> dict[str, object]:
        """Keywords for `Component.__init__`, from any usual spelling. `shape` is (K, D), if known."""
        if variance is not None and covariance is not None:
            raise ModelError("give variance or covariance, not both")
        structure = structure or ("full" if variance is None else "diag")
        if not isinstance(structure, str) or structure not in STRUCTURES:
            raise ModelError(f"structure is {structure!r}, but must be one of {', '.join(STRUCTURES)}")
        stored, value = STRUCTURES[structure][0], None
        if variance is not None:
            value = as_floats("variance", variance)
            value = value[:, None] if value.ndim == 1 else value
            if shape and (value.ndim == 0 or (structure == "spherical" and value.shape == (shape[0], 1))):
                value = np.broadcast_to(value, shape)
            if stored == "covariance":
                value = STRUCTURES["diag"][1].read("variance", value, {})
                value = value[..., None] * np.eye(value.shape[-1])
        elif covariance is not None:
            if stored == "variance":
                raise ModelError(f"the {structure} structure takes variance, not covariance")
            value = as_floats("covariance", covariance)
            if shape and structure == "tied" and value.ndim == 2:
                value = np.broadcast_to(value, (shape[0], *value.shape))
        return {stored: value, "structure": structure}

    @property
    def covariance_name(self) -> str:
        return STRUCTURES[self.structure][0]

    @property
    def is_diagonal(self) -> bool:
        return STRUCTURES[self.structure][0] == "variance"

    def declared(self) -> dict[str, Parameter]:
        return {**self._declared, self.covariance_name: STRUCTURES[self.structure][1]}

    def aliases(self, name: str) -> tuple[str, ...]:
        return ("variance", "covariance") if name == self.covariance_name else (name,)

    @derived
    def variance(self) -> Array:
        stored = vars(self)["covariance"]
        return stored if stored is None else stored.diagonal(axis1=1, axis2=2)  # type: ignore[return-value]

    @derived
    def covariance(self) -> Array:
        stored = vars(self)["variance"]
        return stored if stored is None else stored[..., None] * np.eye(stored.shape[1])  # type: ignore[return-value]

    @derived
    def cholesky(self) -> Array:
        return np.linalg.cholesky(self.covariance)

    def check(self, block: Array, titles: list[str]) -> None:
        super().check(block, titles)
        refuse_cells(
            block, np.abs(block) > _LARGEST, titles, "which is too large to square; use NaN if missing"
        )

    def _pooled_residuals(self, block: Array) -> Array:
        """(n, D): the noise, up to a constant, if one state held all these rows."""
        return block

    def _floor_of_columns(self, block: Array, residuals: Array) -> Array:
        """(D,): the least variance of the noise that these rows can resolve."""
        return variance_floor(residuals)

    def _floor(self, block: Array, residuals: Array) -> Array:
        floor = self._floor_of_columns(block, residuals)
        return np.full_like(floor, floor.min()) if self.structure == "spherical" else floor

    def fit_constants(self, block: Array) -> dict[str, Array]:
        return {"floor": self._lowered(self._floor(block, self._pooled_residuals(block)))}

    def with_guessed_spread(self, block: Array, residuals: Array, n_states: int) -> Self:
        """A copy with the variance of a block's `residuals` (n, D), if it has none."""
        if getattr(self, self.covariance_name) is not None:
            return self
        spread = np.maximum(column_moments(residuals)[1], self._floor(block, residuals))
        if self.structure == "spherical":
            spread[:] = spread.mean()
        if not self.is_diagonal:
            limits.require(n_states * len(spread) ** 2, limits.PARAMETERS, "covariances")
            spread = np.diag(spread)
        return self.replace(**{self.covariance_name: np.repeat(spread[None], n_states, 0)})

    def _lowered(self, floor: Array) -> Array:
        """The floor, but not above the present spread, so that imposing it cannot lower the likelihood."""
        variance, least = self.variance, self.variance.min(axis=0)
        if not self.is_diagonal and len(least) > 1:
            if (floor < least).all() and is_definite(self.covariance, (floor / least).max() * variance).all():
                return floor
            root = np.sqrt(variance)
            least = least * np.linalg.eigvalsh(self.covariance / (root[:, None] * root[..., None])).min()
        return np.asarray(np.minimum(floor, least))

    def with_estimated_covariance(self, settings: FitSettings, scatter: Array, weight: Array) -> Self:
        """A copy whose spread fits the weighted squared residuals: (K, D) twice, or (K, D, D) and (K,)."""
        if self.covariance_name in settings.fixed:
            return self
        if self.structure == "spherical":
            scatter, weight = scatter.sum(axis=1, keepdims=True), weight.sum(axis=1, keepdims=True)
        if self.structure == "tied":
            scatter, weight = settings.pooled(scatter), settings.pooled(weight)
        free = settings.estimate(
            self, self.covariance_name, scatter, weight if self.is_diagonal else weight[:, None, None]
        )
        return self.replace(**{self.covariance_name: self._floored(settings, free)})

    def _floored(self, settings: FitSettings, spread: Array, margin: float = 1.0) -> Array:
        """Variances or covariances, raised where they are below `margin` times the floor."""
        floor = settings.constants.get("floor", _TINY)
        if self.structure in ("diag", "full"):
            floor = np.maximum(floor, self.rounding_variance())
        if self.is_diagonal:
            return np.asarray(np.maximum(spread, margin * floor))
        if spread.shape[1] == 1:
            return np.asarray(np.maximum(spread[..., 0], margin * floor)[..., None])
        floored = _raise_eigenvalues((spread + spread.swapaxes(1, 2)) * 0.5, floor, margin)
        own = floored.diagonal(axis1=1, axis2=2)
        return _raise_eigenvalues(floored, own, margin * _SMALLEST_CORRELATION_EIGENVALUE)

    def share_at_floor(self, settings: FitSettings) -> Array:
        """A covariance may be at the floor in a direction. That counts for the columns that make it up."""
        if "floor" not in settings.constants or self.covariance_name in settings.fixed:
            return np.full(self.variance.shape, np.nan)
        floored = self._floored(settings, getattr(self, self.covariance_name), FLOOR_MARGIN)
        raised = floored if self.is_diagonal else floored.diagonal(axis1=1, axis2=2)
        is_raised = raised > self.variance
        if self.is_diagonal or raised.shape[1] == 1 or not np.count_nonzero(is_raised):
            return np.asarray(is_raised, float)
        lift = (raised - self.variance) / self.variance
        return np.asarray(lift > _LEAST_LOADING * lift.max(axis=1, keepdims=True), float)

    def rounding_variance(self) -> Array | float:
        """(K, D): a smaller variance would measure only how a state's centre was rounded."""
        return 0.0

    def noise(self, states: Array, rng: np.random.Generator) -> Array:
        """(n, D): zero-mean draws."""
        draws = rng.standard_normal((len(states), self.variance.shape[1]))
        if self.is_diagonal or draws.shape[1] == 1:
            draws *= np.sqrt(self.variance).take(states, axis=0)
            return draws
        for state, factor in enumerate(self.cholesky):
            rows = np.flatnonzero(states == state)
            draws[rows] = draws[rows] @ factor.T
        return draws

    def describe_spread(self, names: list[str]) -> dict[str, Array]:
        sd = np.sqrt(self.variance)
        lines = {f"sd {name}".strip(): sd[:, d] for d, name in enumerate(names)}
        if not self.is_diagonal and len(names) <= _MOST_COLUMNS_CORRELATED:
            for i, j in zip(*np.triu_indices(len(names), 1), strict=True):
                lines[f"correlation {names[i]}, {names[j]}"] = self.covariance[:, i, j] / (
                    sd[:, i] * sd[:, j]
                )
        return lines

    def _log_prior(self, name: str, settings: FitSettings) -> float:
        prior, spread = settings.priors[name], getattr(self, name)
        if self.is_diagonal:
            terms = prior.weight * (np.log(spread) + np.divide(prior.value, spread))
            return -0.5 * float(terms[:, 0].sum() if self.structure == "spherical" else terms.sum())
        trace = (np.linalg.inv(spread) * prior.value).sum(axis=(1, 2))
        terms = prior.weight * (np.linalg.slogdet(spread)[1] + trace)[:, None, None]
        return -0.5 * float(terms[0].sum() if self.structure == "tied" else terms.sum())

    def prior_gradient(self, settings: FitSettings) -> dict[str, Array]:
        name = "variance" if self.is_diagonal else "covariance"
        if not (prior := settings.priors.get(name)):
            return {}
        spread = getattr(self, name)
        if self.is_diagonal:
            gradient = 0.5 * np.multiply(prior.weight, np.divide(prior.value, spread) - 1) / spread
            counted = np.arange(spread.shape[1]) == 0 if self.structure == "spherical" else True
            return {name: gradient * counted}
        inverse = np.linalg.inv(spread)
        weights = np.multiply(prior.weight, np.ones((len(spread), 1, 1))).sum(axis=(1, 2), keepdims=True)
        if self.structure == "tied":
            weights[1:] = 0
        return {
            name: 0.5 * weights * (inverse @ np.broadcast_to(prior.value, spread.shape) @ inverse - inverse)
        }
