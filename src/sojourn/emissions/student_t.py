"""Real numbers with heavy tails."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array, ArrayLike, divide
from sojourn.common.checks import require_choice
from sojourn.covariates.linear import Linear
from sojourn.data.schema import Schema
from sojourn.emissions.base import FLOOR_MARGIN, Emission, Limits, Statistics
from sojourn.emissions.gaussian import Gaussian
from sojourn.emissions.shared import log_cdf
from sojourn.emissions.shared.covariance import column_moments, random_rows, variance_floor
from sojourn.emissions.shared.link_scale import LinkScale, Scale, WithOwnScale
from sojourn.emissions.shared.linked_t import LinkedT
from sojourn.emissions.shared.multivariate_t import MultivariateT, inverse_dfs, location_step
from sojourn.emissions.shared.shape_newton import ShapeByNewton, usable_curvature
from sojourn.emissions.shared.special import log_rising, log_rising_slope
from sojourn.emissions.shared.univariate import HeavyTailed
from sojourn.errors import ModelError
from sojourn.kernels.emission.cholesky import inverse_factors
from sojourn.kernels.emission.log_squares import damped_moments, log_squares
from sojourn.parameters.constraints import Covariance, Positive, Real
from sojourn.parameters.estimation import NO_DATA, FitSettings
from sojourn.parameters.parameter import Parameter, as_floats, derived
from sojourn.parameters.registry import built_in

_FIRST_DF = 8.0
_TRIMMED = 0.02  # the share of cells at each end that are winsorised for an initial model
_NEARLY_NORMAL = 200.0  # past this, the information is at its limit, and its formula loses its digits

_SCALE = Parameter(Positive(), "state", "column?")
_SCATTER = Parameter(Covariance(), "state", "column", "column")
_DF_BY_STATE = Parameter(Positive(), "state")


@built_in
class StudentT(ShapeByNewton, HeavyTailed, WithOwnScale, separable_states=True):
    """Real numbers with heavy tails, by Student's t distribution, in one column or D.

    Args:
        location: (K,) or (K, D).
        scale: In the same shape. In the full structure it reads as the root of the diagonal of `scatter`.
        df: The degrees of freedom: (K,), or (K, D) for independent columns, or one number that all states
            share. A fit keeps it between 0.5 and 1e8.
        structure: "full" for the multivariate t, whose columns are correlated and share their outliers, or
            "diag" for independent columns. It defaults to "diag" if `scale` or `df` is given as (K, D) or
            `scale` is a `Linear`, and otherwise to "full". One column needs neither, and leaves it None.
        scatter: (K, D, D), in place of `scale`, for the full structure. The covariance is
            `scatter * df / (df - 2)`.

    Examples:
        >>> x = np.append(np.random.default_rng(0).normal(5, 1, 100), 500)
        >>> fitted = sj.fit(x, sj.StudentT(), states=1).model.emission
        >>> fitted.location.round(0)
        array([5.])
        >>> pair = sj.StudentT([[0, 0]], df=[4], scatter=[[[2, 3], [3, 8]]])
        >>> pair.structure, pair.sd.round(2)
        ('full', array([[2., 4.]]))
    """

    short_name = "student-t"
    domain = "finite numbers"
    shape_name, smallest_shape = "df", 0.5
    location = Parameter(Real(), "state", "column?")
    df = Parameter(Positive(), "state", "column?")
    structure: str | None
    scatter: Array

    def __init__(
        self,
        location: ArrayLike | None = None,
        scale: ArrayLike | None = None,
        df: ArrayLike | None = None,
        structure: str | None = None,
        scatter: ArrayLike | None = None,
    ) -> None:
        if structure is not None:
            require_choice("the structure of a StudentT", structure, "full", "diag")
        if scatter is not None:
            if scale is not None or structure == "diag":
                raise ModelError("scatter takes the place of scale, and only in the full structure")
            structure = "full"
        elif scale is not None and not _has_several_columns("scale", scale):
            structure = None
        elif scale is not None and structure == "full":
            widths = _SCALE.read("scale", scale, {})
            scale, scatter = None, widths[..., None] ** 2 * np.eye(widths.shape[1])
        elif structure is None:
            if scale is not None or (df is not None and as_floats("df", df).ndim == 2):
                structure = "diag"
            elif location is not None and _has_several_columns("location", location):
                structure = "full"
        super().__init__(location=location, scale=scale, df=df, structure=structure, scatter=scatter)

    @property
    def _is_joint(self) -> bool:
        return self.structure == "full"

    def declared(self) -> Mapping[str, Parameter]:
        own = super().declared()
        if not self._is_joint:
            return {"location": own["location"], "scale": _SCALE, **own}
        df = own["df"] if self._is_shared else _DF_BY_STATE
        return {"location": own["location"], "scatter": _SCATTER, **own, "df": df}

    def aliases(self, name: str) -> tuple[str, ...]:
        return ("scale", "scatter") if name == "scatter" else (name,)

    def bind(self, data: Schema) -> Self:
        return self._for_columns(data.n_columns)

    def _for_columns(self, count: int) -> Self:
        """With the structure that so many columns call for, unless that is settled."""
        if self.structure == "diag" or self.scale is not None:
            return self
        return self.replace(structure="full" if count > 1 else None)

    def by_column(self, name: str) -> Array:
        """A parameter as (K, D), except that the full structure's `df` is (K, 1)."""
        value = super().by_column(name)
        return value[:, :1] if name == "df" and self._is_joint else value

    @property
    def scale(self) -> Array:
        """That of each column's own t distribution."""
        if self.scatter is None:
            return vars(self)["scale"]
        return self.shaped("location", np.sqrt(self.scatter.diagonal(axis1=1, axis2=2)))

    @property
    def _df_of_cells(self) -> Array:
        """(K, D)."""
        return np.broadcast_to(self.by_column("df"), self.by_column("location").shape)

    @property
    def mean(self) -> Array:
        """The location, or NaN where `df` is at most 1."""
        return np.where(self.shaped("location", self._df_of_cells) > 1, self.location, np.nan)

    @property
    def sd(self) -> Array:
        """The standard deviation, in the shape of `location`. It is infinite where `df` is at most 2."""
        df = self._df_of_cells
        return self.shaped("location", self.by_column("scale") * np.sqrt(divide(df, df - 2, np.inf)))

    @derived
    def _inverses(self) -> Array:
        return inverse_dfs(self.by_column("df"))

    @derived
    def _density_terms(self) -> Array:
        location, scale, df = (self.by_column(name) for name in ("location", "scale", "df"))
        constant = log_rising(df / 2, 0.5) - np.log(np.sqrt(2 * np.pi) * scale)
        return np.array([location, scale, 1 / df, (df + 1) / -2, constant])

    @derived
    def _moment_terms(self) -> Array:
        return np.array([self.by_column("location"), self.by_column("scale"), *self._inverses])

    @derived
    def _joint(self) -> MultivariateT:
        return MultivariateT(self.by_column("location"), self.scatter, self.by_column("df"))

    @derived
    def _normal(self) -> Gaussian:
        """The Gaussian whose covariance is `scatter`. It supplies the floors, the draws and the summary."""
        return Gaussian().replace(mean=self.by_column("location"), covariance=self.scatter)

    def log_density(self, block: Array) -> Array:
        return self._joint.log_density(block) if self._is_joint else log_squares(block, self._density_terms)

    def cell_log_density(self, cells: Array, linked: Mapping[str, Array]) -> Array:
        df, standard = np.exp(linked["df"]), (cells[0] - linked["location"]) * np.exp(-linked["scale"])
        constant = log_rising(df / 2, 0.5) - np.log(2 * np.pi) / 2 - linked["scale"]
        return np.asarray(constant - (df + 1) / 2 * np.log1p(standard**2 / df))

    def cell_units(self, linked: Mapping[str, Array]) -> dict[str, Array | float]:
        return {"location": np.exp(linked["scale"])}

    def cell_limits(self, settings: FitSettings) -> Limits:
        return super().cell_limits(settings) | {"scale": (np.sqrt(self.floored(settings, 0.0)), np.inf)}

    @classmethod
    def linked(cls, arguments: dict[str, Any], links: dict[str, Linear]) -> Emission:
        """A scale that follows covariates, like a `df` for each column, needs independent columns."""
        is_full = arguments.get("structure") == "full" or arguments.get("scatter") is not None
        if "scale" in links and is_full:
            raise ModelError(
                "the scale of a multivariate t cannot follow covariates, though its location and df can; "
                "for independent columns, give structure='diag'"
            )
        has_several_dfs = "df" in links and np.shape(links["df"].intercept)[1:] > (1,)
        if ("scale" in links or has_several_dfs) and not is_full and arguments.get("structure") is None:
            arguments = arguments | {"structure": "diag"}
        return super().linked(arguments, links)

    def link_scale(self, links: Mapping[str, Linear]) -> Scale:
        # A subclass with its own density has other derivatives.
        return LinkedT(self, links) if self._is_joint and self.has_cell_density else LinkScale(self, links)

    @property
    def _no_regressors(self) -> Array:
        return np.empty((len(self.location), 0))

    def statistics(self, block: Array, weights: Array) -> Statistics:
        """(6, K, D): the weight, three moments weighted by each row's latent precision, and two for df.

        Those of the full structure are `MultivariateT.moments`.
        """
        if self._is_joint:
            return self._joint.moments(block, weights, self._inverses, self._no_regressors)
        return damped_moments(block, weights, self._moment_terms)

    def _by_inverse_df(self, statistics: Array) -> Array:
        """(2, K, D): for independent columns, the derivative of the weighted log-density at `_inverses`."""
        inverses, weight = self._inverses, statistics[0]
        return np.asarray(
            2 * weight * log_rising_slope(0.5 / inverses, 0.5) + statistics[4:] / (2 * inverses**2)
        )

    def gradient(self, statistics: Statistics) -> dict[str, Array]:
        if self._is_joint:
            products, (weight, _, _, by_inverse, _) = statistics
            by_location, by_scatter = self._joint.normal.gradient_of_moments(
                weight[:, 0], products, self._no_regressors
            )
            by_others = self.as_stored(location=by_location[..., 0]) | {"scatter": by_scatter}
            return by_others | self.shape_gradient(by_inverse)
        (weight, _, first, second), scale = statistics[:4], self.by_column("scale")
        by_others = self.as_stored(location=first / scale, scale=(second - weight) / scale)
        return by_others | self.shape_gradient(self._by_inverse_df(statistics)[0])

    def _reestimate(self, statistics: Statistics, settings: FitSettings) -> Self:
        if self._is_joint:
            step = location_step(statistics, self._no_regressors, "location" in settings.fixed, True)
            location = self.by_column("location") + step.intercept_change
            return self.with_joint_estimates(settings, statistics, location, step.scatter)
        (weight, precision, first, second), scale = statistics[:4], self.by_column("scale")
        shift = np.zeros(first.shape) if "location" in settings.fixed else divide(first, precision)
        # Dividing by the latent precisions, not the weights, reaches the same fixed point sooner.
        is_free = "scale" not in settings.fixed
        ratio = divide(second - shift * first, precision, 1.0) if is_free else np.ones(first.shape)
        is_settled = (np.abs(shift) < 1) & (ratio > 0.5) & (ratio < 2)
        stepped, factor = self._with_df_step(
            settings, weight, self._by_inverse_df(statistics), second - weight, 1, is_free, is_settled
        )
        variance = self.floored(settings, ratio * factor * scale**2)
        location = self.by_column("location") + shift * scale
        # A row at the location has the most precision, 1 + 1 / df, and one far out has none.
        stepped = stepped.replace(_central=divide(precision, weight * (1 + self._inverses[0])))
        return stepped.with_estimates(settings, weight, location=location, scale=np.sqrt(variance))

    def with_joint_estimates(
        self,
        settings: FitSettings,
        moments: tuple[Array, Array],
        location: Array,
        left: Array,
        has_one_df: bool = True,
    ) -> Self:
        """The rest of the full structure's M-step, after `location_step` on these `moments`.

        That gave `location` (K, D), and `left` (K, D, D), the scatter of the residuals. `has_one_df` says
        whether all of a state's rows have the same `df`.
        """
        (products, totals), width = moments, location.shape[1]
        (weight, present, squares), of_normal = totals[:3], _settings_of_normal(settings)
        precision, whiteners = products[:, 0, :1], self._joint.normal.whiteners
        total = left * precision[..., None]
        # Both short cuts, in the divisor and in the step of df, need one df and a scatter that can shrink
        # as a whole.
        is_at_floor = (self._normal.share_at_floor(of_normal) > 0).any(axis=1, keepdims=True)
        is_free = np.asarray(~is_at_floor & ("scatter" not in settings.fixed and has_one_df))
        size = divide(present, weight, 1.0)
        ratio = np.where(is_free, divide(squares, size * precision, 1.0), 1.0)
        moved = (whiteners @ (products[:, -width:, -width:] - total) * whiteners).sum(axis=2)
        is_settled = (moved.max(axis=1, keepdims=True) < precision) & (ratio > 0.5) & (ratio < 2)
        stepped, factor = self._with_df_step(
            settings, weight, totals[3:], squares - present, size, is_free, is_settled
        )
        stepped = stepped.with_estimates(settings, weight, location=location)
        total = total * np.where(is_free, factor * divide(weight, precision, 1.0), 1.0)[..., None]
        scatter = stepped._normal.with_estimated_covariance(of_normal, total, weight[:, 0]).covariance
        unfloored = divide(total, weight[..., None], scatter, above=NO_DATA)
        central = _share_on_floor(unfloored, scatter, self.by_column("df") + size)
        return stepped.replace(scatter=scatter, _central=central)

    def _with_df_step(
        self,
        settings: FitSettings,
        weight: Array,
        by_inverse: Array,
        by_log_scale: Array,
        size: Array | int,
        is_free: Array | bool,
        is_settled: Array,
    ) -> tuple[Self, Array]:
        """A copy after a Newton step in 1 / df, and the factor by which the squared scale should follow it.

        `by_inverse` has the derivatives at both `_inverses`. A row has `size` cells that share a `df`, and
        `is_free` says where the scale can move.
        """
        (inverse, near), (gradient, near_gradient) = self._inverses, by_inverse
        coupling, shared, information = _information(np.minimum(1 / inverse, _NEARLY_NORMAL), size)
        coupling = coupling * is_free
        # The scale and df are strongly correlated, so the step allows for the scale's following it.
        curvature = np.maximum((gradient - near_gradient) / (near - inverse), weight * information)
        stepped = self.with_newton_step(
            settings,
            gradient - coupling * by_log_scale,
            usable_curvature(curvature - weight * coupling * shared, weight, is_settled),
            inverse / 2 + 0.1,
        )
        return stepped, np.exp(-2 * coupling * (stepped.inverse_shape - inverse))

    def share_at_floor(self, settings: FitSettings) -> Array:
        if self._is_joint:
            return self.central_share(self._normal.share_at_floor(_settings_of_normal(settings)))
        return self.central_share(self.is_at_floor(settings, self.by_column("scale") ** 2, "scale"))

    def log_tails(self, values: Array, block: Array, column: int) -> Array:
        location, scale = (self.by_column(name)[:, column] for name in ("location", "scale"))
        standard = (values - location[:, None]) / scale[:, None]
        return log_cdf.continuous(*log_cdf.student(standard.T, self._df_of_cells[:, column]))

    def sample(self, states: Array, block: Array, rng: np.random.Generator) -> Array:
        location, scale, df = (self.by_column(name)[states] for name in ("location", "scale", "df"))
        if self._is_joint:
            return np.asarray(location + self.joint_noise(states, df, rng))
        return np.asarray(location + scale * rng.standard_t(df))

    def joint_noise(self, states: Array, df: Array, rng: np.random.Generator) -> Array:
        """(n, D): draws about zero in the full structure, each with its own `df` (n, 1)."""
        return np.asarray(self._normal.noise(states, rng) * np.sqrt(df / rng.chisquare(df)))

    def guess(self, block: Array, n_states: int, rng: np.random.Generator) -> Self:
        winsorised, size = self.clustering_features(block, rng), block.shape[1]
        spread = column_moments(np.abs(winsorised - column_moments(winsorised)[0]))[0]
        scale = np.maximum(spread, np.sqrt(variance_floor(block)))
        location, settled = random_rows(winsorised, n_states, rng), self._for_columns(size)
        if not settled._is_joint:
            return settled.with_guesses(n_states, size, location=location, scale=scale, df=_FIRST_DF)
        limits.require(n_states * size**2, limits.PARAMETERS, "scatter matrices")
        scatter = np.tile(np.diag(scale**2), (n_states, 1, 1))
        return settled.filled(location=location, scatter=scatter, df=np.full(n_states, _FIRST_DF))

    def fit_constants(self, block: Array) -> dict[str, Array]:
        if self._is_joint:
            return self._normal.fit_constants(block)
        return self.floor_for(block, self.by_column("scale") ** 2)

    def clustering_features(self, block: Array, rng: np.random.Generator) -> Array:
        """The winsorised cells: an outlier is for the tails to explain, and needs no state."""
        winsorised = np.array(block, order="F")
        for cells in winsorised.T:
            if len(present := np.sort(cells[~np.isnan(cells)])) > 2:
                trimmed = int(np.ceil(_TRIMMED * len(present)))
                np.clip(cells, present[trimmed], present[-1 - trimmed], out=cells)
        return winsorised

    def describe(self, columns: tuple[str, ...] | None) -> dict[str, Array]:
        if not self._is_joint:
            return super().describe(columns)
        lines, words = {}, {"mean": "location", "sd": "scale"}
        for title, line in self._normal.describe(columns).items():
            word, space, names = title.partition(" ")
            lines[words.get(word, word) + space + names] = line
        return lines | {"df": self.df.reshape(-1)}


def _has_several_columns(name: str, given: ArrayLike) -> bool:
    return as_floats(name, given).shape[1:] > (1,)


def _settings_of_normal(settings: FitSettings) -> FitSettings:
    fixed = frozenset({"covariance"} if "scatter" in settings.fixed else ())
    return FitSettings(fixed, constants=settings.constants)


def _share_on_floor(unfloored: Array, floored: Array, far_row: Array) -> Array:
    """(K, 1): the share of a state's rows that lie at its location in the directions that the floor raised.

    Measured against the floored matrix, any other row adds about `far_row` (K, 1) to the scatter along them.
    """
    whiteners = inverse_factors(floored)[0]
    values = np.linalg.eigvalsh(whiteners @ unfloored @ whiteners.mT)
    along_raised = values.sum(axis=1, where=values * FLOOR_MARGIN < 1, keepdims=True)
    return np.asarray(np.clip(1 - along_raised / far_row, 0, 1))


def _information(df: Array, size: Array | int) -> tuple[Array, Array, Array]:
    """Of the Fisher information in `size` cells on log scale (s) and 1 / df (t): I_st / I_ss, I_st, I_tt."""
    from scipy.special import zeta

    both = df + size
    own = (zeta(2, df / 2) - zeta(2, both / 2)) / 4 - size * (both + 4) / (2 * df * both * (both + 2))
    return df / both, 2 * size * df**2 / (both * (both + 2)), df**4 * own
