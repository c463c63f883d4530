"""Real numbers with heavy tails."""

from typing import Self

import numpy as np

from sojourn.common.arrays import Array, ArrayLike, divide
from sojourn.emissions.shared import log_cdf
from sojourn.emissions.shared.covariance import column_moments, random_rows, variance_floor
from sojourn.emissions.shared.shape_newton import DIFFERENCE_STEP, ShapeByNewton, usable_curvature
from sojourn.emissions.shared.special import log_rising, log_rising_slope
from sojourn.kernels.emission.log_squares import damped_moments, log_squares
from sojourn.parameters.constraints import Positive, Real
from sojourn.parameters.estimation import FitSettings
from sojourn.parameters.parameter import Parameter, derived
from sojourn.parameters.registry import built_in

_FIRST_DF = 8.0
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

    @property
    def sd(self) -> Array:
        """The standard deviation, which is infinite where `df` is at most 2."""
        df = self.by_column("df").reshape(self.scale.shape)
        return np.asarray(self.scale * np.sqrt(np.where(df > 2, divide(df, df - 2), np.inf)))

    @derived
    def _density_terms(self) -> Array:
        location, scale, df = (self.by_column(name) for name in ("location", "scale", "df"))
        constant = log_rising(df / 2, 0.5) - np.log(np.sqrt(2 * np.pi) * scale)
        return np.array([location, scale, 1 / df, (df + 1) / -2, constant])

    @derived
    def _moment_terms(self) -> Array:
        """Location, scale, 1 / df, and a value near the last, for a second gradient and so a curvature."""
        inverse = self.inverse_shape
        near = inverse + DIFFERENCE_STEP * (inverse + 0.01)
        return np.array([self.by_column("location"), self.by_column("scale"), inverse, near])

    def log_density(self, block: Array) -> Array:
        return log_squares(block, self._density_terms)

    def statistics(self, block: Array, weights: Array) -> Array:
        """(6, K, D): the weight, three moments weighted by each row's latent precision, and two for df."""
        return damped_moments(block, weights, self._moment_terms)

    def _by_inverse_df(self, statistics: Array) -> Array:
        """(2, K, D): the derivative of the weighted log-density by 1 / df, here and at the near value."""
        inverses, weight = self._moment_terms[2:], statistics[0]
        return np.asarray(
            2 * weight * log_rising_slope(0.5 / inverses, 0.5) + statistics[4:] / (2 * inverses**2)
        )

    def gradient(self, statistics: Array) -> dict[str, Array]:
        (weight, _, first, second), scale = statistics[:4], self.by_column("scale")
        by_others = self.as_stored(location=first / scale, scale=(second - weight) / scale)
        return by_others | self.shape_gradient(self._by_inverse_df(statistics)[0])

    def _reestimate(self, statistics: Array, settings: FitSettings) -> Self:
        weight, precision, first, second = statistics[:4]
        _, scale, inverse, near = self._moment_terms
        gradient, near_gradient = self._by_inverse_df(statistics)
        curvature = (gradient - near_gradient) / (near - inverse)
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
        location, scale, df = (self.by_column(name)[:, column] for name in ("location", "scale", "df"))
        standard = (values - location[:, None]) / scale[:, None]
        return log_cdf.continuous(*log_cdf.student(standard.T, df))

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


def _information(df: Array) -> tuple[Array, Array, Array]:
    """Of one row's Fisher information on log scale (s) and 1 / df (t): I_st / I_ss, I_st and I_tt."""
    from scipy.special import zeta

    own = (zeta(2, df / 2) - zeta(2, (df + 1) / 2)) / 4 - (df + 5) / (2 * df * (df + 1) * (df + 3))
    return df / (df + 1), 2 * df**2 / ((df + 1) * (df + 3)), df**4 * own
