"""Real numbers with heavy tails."""

from typing import Self

import numpy as np

from sojourn.common.arrays import Array, ArrayLike, divide
from sojourn.emissions.shared import log_cdf
from sojourn.emissions.shared.covariance import column_moments, random_rows, variance_floor
from sojourn.emissions.shared.shape_newton import DIFFERENCE_STEP, ShapeByNewton, usable_curvature
from sojourn.emissions.shared.special import log_rising, log_rising_slope
from sojourn.emissions.shared.univariate import weighted_sums
from sojourn.parameters.constraints import Positive, Real
from sojourn.parameters.estimation import FitSettings
from sojourn.parameters.parameter import Parameter, derived
from sojourn.parameters.registry import built_in

_FIRST_DF = 8.0
_FARTHEST = 1e150  # in scales; its square must not overflow
_TRIMMED = 0.02  # the share of cells at each end that are winsorised for an initial model
_NEARLY_NORMAL = 200.0  # past this, the information is at its limit, and its formula loses its digits


@built_in
class StudentT(ShapeByNewton, separable_states=True):
    """Real numbers with heavy tails, by Student's t distribution.

    Args:
        location: (K,), or (K, D) for D independent columns.
        scale: In the same shape.
        df: The degrees of freedom, in the same shape, or one number that all states share. A fit keeps it
            between 0.5 and 1e8.

    Examples:
        >>> x = np.append(np.random.default_rng(0).normal(5, 1, 100), 500)
        >>> fitted = sj.fit(x, sj.StudentT(), states=1).model.emission
        >>> fitted.location.round(0)
        array([5.])
    """

    short_name = "student-t"
    domain = "finite numbers"
    shape_name, smallest_shape = "df", 0.5
    location = Parameter(Real(), "state", "column?")
    scale = Parameter(Positive(), "state", "column?")
    df = Parameter(Positive(), "state", "column?")
    _central: Array | None = None  # (K, D): the share of a state's rows near its location, at the last update

    def __init__(
        self, location: ArrayLike | None = None, scale: ArrayLike | None = None, df: ArrayLike | None = None
    ) -> None:
        super().__init__(location=location, scale=scale, df=df)

    @property
    def mean(self) -> Array:
        """The location, or NaN where `df` is at most 1."""
        return np.where(self.by_column("df").reshape(self.location.shape) > 1, self.location, np.nan)

    @derived
    def _constants(self) -> Array:
        return np.asarray(
            log_rising(self.by_column("df") / 2, 0.5) - np.log(np.sqrt(2 * np.pi) * self.by_column("scale"))
        )

    def _standard(self, cells: Array, column: int) -> Array:
        location, scale = (self.by_column(name)[:, column, None] for name in ("location", "scale"))
        return np.asarray((cells - location) / scale)

    def cell_log_density(self, cells: Array, column: int) -> Array:
        df = self.by_column("df")[:, column, None]
        distance = np.abs(self._standard(cells, column))
        logs = np.log1p(np.square(np.minimum(distance, _FARTHEST)) / df)
        if distance.max(initial=0) > _FARTHEST:
            logs += 2 * np.log(np.maximum(distance / _FARTHEST, 1))
        return np.asarray(self._constants[:, column, None] - (df + 1) / 2 * logs)

    def cell_statistics(self, cells: Array, weights: Array, column: int) -> Array:
        """Moments weighted by each row's latent precision, then the gradient and curvature for 1 / df."""
        standard = np.clip(self._standard(cells, column), -_FARTHEST, _FARTHEST)
        inverse = self.inverse_shape[:, column, None]
        squares, delta = np.square(standard), DIFFERENCE_STEP * (inverse + 0.01)
        precision = (1 + inverse) / (1 + inverse * squares)
        moments = weighted_sums(weights, precision, precision * standard, precision * squares)
        here, near = (_gradient(squares, weights, at) for at in (inverse, inverse + delta))
        return np.vstack([moments, here, (here - near) / delta[:, 0]])

    def _reestimate(self, statistics: Array, settings: FitSettings) -> Self:
        weight, precision, first, second, gradient, curvature = statistics
        scale, inverse = self.by_column("scale"), self.inverse_shape
        shift = np.zeros(first.shape) if "location" in settings.fixed else divide(first, precision)
        # Dividing by the latent precisions, not the weights, reaches the same fixed point sooner.
        ratio = divide(second - shift * first, precision, 1.0)
        coupling, shared, information = _information(np.minimum(1 / inverse, _NEARLY_NORMAL))
        if "scale" in settings.fixed:
            ratio, coupling = np.ones(ratio.shape), np.zeros(ratio.shape)
        # The scale and df are strongly correlated, so the step allows for the scale's following it.
        curvature = np.maximum(curvature, weight * information) - weight * coupling * shared
        is_settled = (np.abs(shift) < 1) & (ratio > 0.5) & (ratio < 2)
        stepped = self.with_newton_step(
            settings,
            gradient - coupling * (second - weight),
            usable_curvature(curvature, weight, is_settled),
            inverse / 2 + 0.1,
        )
        ratio *= np.exp(-2 * coupling * (stepped.inverse_shape - inverse))
        variance = self.floored(settings, ratio * scale**2)
        location = self.by_column("location") + shift * scale
        # A row at the location has the most precision, 1 + 1 / df, and one far out has none.
        stepped = stepped.replace(_central=divide(precision, weight * (1 + inverse)))
        return stepped.with_estimates(settings, weight, location=location, scale=np.sqrt(variance))

    def share_at_floor(self, settings: FitSettings) -> Array:
        """Heavy tails let a state hold other rows besides the repeats on which its scale has shrunk."""
        at_floor = self.is_at_floor(settings, self.by_column("scale") ** 2, "scale")
        return at_floor if self._central is None else np.asarray(at_floor * self._central)

    def reorder(self, order: Array) -> Self:
        return (
            super().reorder(order).replace(_central=None if self._central is None else self._central[order])
        )

    def log_tails(self, values: Array, block: Array, column: int) -> Array:
        df = self.by_column("df")[:, column]
        return log_cdf.continuous(*log_cdf.student(self._standard(values, column).T, df))

    def sample(self, states: Array, block: Array, rng: np.random.Generator) -> Array:
        location, scale, df = (self.by_column(name)[states] for name in ("location", "scale", "df"))
        return np.asarray(location + scale * rng.standard_t(df))

    def guess(self, block: Array, n_states: int, rng: np.random.Generator) -> Self:
        winsorised = self.clustering_features(block, rng)
        spread = column_moments(np.abs(winsorised - column_moments(winsorised)[0]))[0]
        scale = np.maximum(spread, np.sqrt(variance_floor(block)))
        location = random_rows(winsorised, n_states, rng)
        return self.with_guesses(n_states, block.shape[1], location=location, scale=scale, df=_FIRST_DF)

    def fit_constants(self, block: Array) -> dict[str, Array]:
        return self.floor_for(block, self.by_column("scale") ** 2)

    def clustering_features(self, block: Array, rng: np.random.Generator) -> Array:
        """The winsorised cells: an outlier is for the tails to explain, and needs no state."""
        winsorised = np.array(block, order="F")
        for cells in winsorised.T:
            if len(present := np.sort(cells[~np.isnan(cells)])) > 2:
                trimmed = int(np.ceil(_TRIMMED * len(present)))
                np.clip(cells, present[trimmed], present[-1 - trimmed], out=cells)
        return winsorised


def _gradient(squares: Array, weights: Array, inverse: Array) -> Array:
    """(K,): the derivative of the weighted log-density by 1 / df."""
    excess = inverse * squares
    share = excess / (1 + excess)
    weight, total = weighted_sums(weights, np.log1p(excess) - (1 + inverse) * share)
    return np.asarray(
        2 * weight * log_rising_slope(0.5 / inverse[:, 0], 0.5) + total / (2 * inverse[:, 0] ** 2)
    )


def _information(df: Array) -> tuple[Array, Array, Array]:
    """Of one row's Fisher information on log scale (s) and 1 / df (t): I_st / I_ss, I_st and I_tt."""
    from scipy.special import zeta

    own = (zeta(2, df / 2) - zeta(2, (df + 1) / 2)) / 4 - (df + 5) / (2 * df * (df + 1) * (df + 3))
    return df / (df + 1), 2 * df**2 / ((df + 1) * (df + 3)), df**4 * own
