"""Gaussian responses whose mean follows covariates and their own past."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array, ArrayLike, divide
from sojourn.common.checks import require_count
from sojourn.covariates.formula import Formula
from sojourn.covariates.linear import Knots, Levels, Linear, Slopes, WithFormula
from sojourn.data.schema import Schema
from sojourn.data.sequences import Sequences
from sojourn.emissions.base import require_columns
from sojourn.emissions.schema import ColumnSchema
from sojourn.emissions.shared import log_cdf
from sojourn.emissions.shared.covariance import (
    GaussianNoise,
    column_moments,
    random_rows,
    variance_floor,
)
from sojourn.emissions.shared.least_squares import least_squares
from sojourn.emissions.shared.linear_gaussian import LinearGaussian
from sojourn.emissions.shared.regression_features import regression_features
from sojourn.emissions.shared.regressors import WithRegressors, draw_in_order, read_names
from sojourn.errors import DataError, ModelError
from sojourn.kernels.simulate import add_lags
from sojourn.parameters.constraints import Real
from sojourn.parameters.estimation import NO_DATA, FitSettings
from sojourn.parameters.parameter import Parameter, as_floats, derived
from sojourn.parameters.registry import built_in

_ROUNDING = 2e-15  # a residual this small, relative to the response, is none
_VARIANCE_FIXED = FitSettings(fixed=frozenset({"variance"}))


@built_in
class Regression(WithFormula, WithRegressors, GaussianNoise, separable_states=True):
    """Responses that are normal about `intercept + coefficients @ regressors`.

    It is the same thing as `Gaussian(mean=Linear(...))`. The P regressors are the covariates, then the
    responses one row back, and so on up to `lags`. A row with a missing regressor, such as the first `lags`
    of each sequence, is conditioned on, not scored.

    Args:
        response: The name of a column, or a list of D. By default, all that are not covariates.
        covariates: The names of columns that are read but not modelled.
        lags: How many earlier rows of the responses are regressors.
        structure: That of the noise, as for `Gaussian`.
        intercept: (K, D), or (K,) for one response.
        coefficients: (K, D, P), or (K, P) for one response.
        variance: That of the noise: (K, D), or (K,) for one response.
        covariance: (K, D, D), in place of `variance`.
        formula: In place of `covariates`, as for `Linear`.
        levels: As for `Linear`.
        knots: Likewise.

    Examples:
        >>> data = {"x": [0, 1, 2, 3], "y": [1.1, 2.9, 4.9, 7.1]}
        >>> fitted = sj.fit(data, sj.Regression("y", ["x"]), states=1).model.emission
        >>> fitted.coefficients.round(2)
        array([[[2.]]])
    """

    n_initial_updates = 3
    is_on_log_scale = False
    intercept = Parameter(Real(), "state", "column")
    coefficients = Parameter(Real(), "state", "column", "regressor")
    response: tuple[str, ...] | None
    covariates: tuple[str, ...]
    lags: int
    _centre: Array | None = None  # (K, P), for precision: each state's mean regressors, to take moments about

    def __init__(
        self,
        response: str | Iterable[str] | None = None,
        covariates: str | Iterable[str] = (),
        lags: int = 0,
        structure: str | None = None,
        intercept: ArrayLike | None = None,
        coefficients: ArrayLike | None = None,
        variance: ArrayLike | None = None,
        covariance: ArrayLike | None = None,
        formula: str | None = None,
        levels: Levels = None,
        knots: Knots = None,
    ) -> None:
        names, listed = read_names("response", response), read_names("covariates", covariates) or ()
        if names == () or (listed and formula):
            raise ModelError('give a response and covariates or a formula, as in Regression("y", ["x"])')
        self._assign(_formula=Formula.of(formula or listed, levels, knots))
        written, lags = self._formula.written, require_count("lags", lags, 0)
        if coefficients is not None and not (self._formula.terms or lags):
            raise ModelError("there are coefficients, but no covariates or lags")
        level = _with_column_axis("intercept", intercept, 2)
        slopes = _with_column_axis("coefficients", coefficients, 3)
        super().__init__(
            response=names,
            covariates=() if isinstance(written, str) else written,
            formula=written if isinstance(written, str) else None,
            lags=lags,
            intercept=level,
            coefficients=slopes,
            **self.read_spread(variance, covariance, structure, None if level is None else level.shape),
        )
        self._with_checked_response()
        if slopes is not None and slopes.shape[2] != (needed := len(self.terms) + lags * slopes.shape[1]):
            raise ModelError(
                f"there are {slopes.shape[2]} coefficients for each response, but the covariates and lags "
                f"need {needed}"
            )

    @classmethod
    def of_mean(cls, mean: Linear, **spread: Any) -> Self:
        """What `Gaussian(mean=mean, **spread)` is."""
        formula, intercept = mean.design_formula, mean.intercept
        if mean.centre is not None and intercept is not None and mean.coefficients is not None:
            intercept = intercept - mean.coefficients @ mean.centre
        terms: dict[str, Any] = {
            "formula" if isinstance(formula.written, str) else "covariates": formula.written
        }
        return cls(
            intercept=intercept, coefficients=mean.coefficients, **terms, **formula.remembered(), **spread
        )

    def declared(self) -> dict[str, Parameter]:
        has_regressors = bool(self._formula.terms or self.lags)
        return {
            name: item
            for name, item in super().declared().items()
            if name != "coefficients" or has_regressors
        }

    @property
    def _formulas(self) -> list[Formula]:
        return [self._formula]

    def _unnamed_schema(self) -> ColumnSchema:
        schema = super()._unnamed_schema()
        return replace(schema, lags=self.lags, max_lag=max(schema.max_lag, self.lags))

    def positions_called(self, axis: str, label: str) -> list[int]:
        """The responses' lags are also called "lag", or "lag 2"."""
        if axis != "regressor":
            return []
        count, size = len(self.terms), self.intercept.shape[1]
        lags = enumerate(np.arange(1, self.lags + 1).repeat(size).tolist(), count)
        names = (self.response or ()) * self.lags or ("",) * (size * self.lags)
        return self.terms_called(label) or [
            at for at, lag in lags if label in ("lag", f"lag {lag}", f"{names[at - count]} lag {lag}")
        ]

    def prepare(self, data: Sequences) -> Array:
        """The responses, the formula's cells, and then the responses' lags."""
        if self._formula.cells:
            responses = data.select(self._named_for(data).response or ()).numbers()
            values = np.hstack([responses, self._formula.read(data)])
        else:
            require_columns(self, data, self.n_columns)
            values = data.numbers()
        if not self.lags:
            return values
        n_rows, read = values.shape
        size = read - len(self._formula.cells)
        limits.require(n_rows * size * self.lags, limits.RESULT_CELLS, "lagged values")
        prepared = np.empty((n_rows, read + size * self.lags))
        prepared[:, :read] = values
        for lag in range(1, self.lags + 1):
            lagged = prepared[:, read + (lag - 1) * size : read + lag * size]
            lagged[lag:] = values[:-lag, :size]
            position = np.arange(lag)
            lagged[(data.begins[:, None] + position)[position < data.lengths[:, None]]] = np.nan
        return prepared

    def bind(self, data: Schema) -> Self:
        if self.lags >= (longest := data.longest):
            raise DataError(f"{self.lags} lags leave nothing to fit: the longest sequence has {longest} rows")
        return self._named_for(data).with_bound_formula(data)

    def check(self, block: Array, titles: list[str]) -> None:
        super().check(block, self.column_schema.block_titles(titles))

    def _n_responses(self, block: Array) -> int:
        return int((block.shape[1] - len(self._formula.cells)) // (1 + self.lags))

    def _offset(self, block: Array) -> Array | float:
        """(n, 1), or 0."""
        if not self._formula.offsets:
            return 0.0
        return np.reshape(self._formula.offset(block[:, self._n_responses(block) :]), (-1, 1))

    def _designed(self, block: Array) -> Array:
        """The responses less any offset, and then the regressors."""
        if self._formula.is_plain:
            return block
        size = self._n_responses(block)
        stop = size + len(self._formula.cells)
        responses = block[:, :size] - self._offset(block)
        return np.vstack([responses.T, self._formula.design(block[:, size:stop]), block.T[stop:]]).T

    def designs(self, block: Array) -> dict[str, Array]:
        size = self._n_responses(block)
        return {"coefficients": self._designed(block).T[size : size + len(self.terms)]}

    def scored_rows(self, values: Array) -> Array:
        missing = np.isnan(
            self._designed(values).T, order="C"
        )  # NumPy is slow to reduce across a few columns
        size = self._n_responses(values)
        return np.asarray(~(missing[:size].all(axis=0) | missing[size:].any(axis=0)))

    @property
    def _slopes(self) -> Array:
        return np.zeros((*self.intercept.shape, 0)) if self.coefficients is None else self.coefficients

    @derived
    def _linear(self) -> LinearGaussian:
        return LinearGaussian(self.intercept, self._slopes, self.covariance)

    def log_density(self, block: Array) -> Array:
        return self._linear.log_density(self._designed(block))

    def statistics(self, block: Array, weights: Array) -> Array:
        """(K, 1 + P + D, 1 + P + D): weighted products of 1, the centred regressors and the residuals."""
        return self._linear.moments(self._designed(block), weights, self._centres)

    def gradient(self, statistics: Array) -> dict[str, Array]:
        by_mean, by_spread = self._linear.gradient_of_moments(statistics[:, 0, 0], statistics, self._centres)
        gradient = {
            "intercept": by_mean[..., 0],
            "coefficients": by_mean[..., 1:],
            "variance": by_spread.diagonal(axis1=1, axis2=2).copy(),
            "covariance": by_spread,
        }
        return {name: gradient[name] for name in self.declared()}

    @property
    def _centres(self) -> Array:
        return np.zeros(self._slopes[:, 0].shape) if self._centre is None else self._centre

    def _reestimate(self, statistics: Array, settings: FitSettings) -> Self:
        weight, fixed = statistics[:, 0, 0], settings.fixed
        moments = divide(statistics, weight[:, None, None], above=NO_DATA)
        step = least_squares(moments, self._centres, "intercept" in fixed, "coefficients" in fixed)
        scatter = step.scatter * weight[:, None, None]
        moved = self.replace(
            _centre=step.centres,
            intercept=self.intercept + step.intercept_change,
            coefficients=None if self.coefficients is None else self.coefficients + step.slope_change,
        )
        if self.is_diagonal:
            return moved.with_estimated_covariance(
                settings,
                scatter.diagonal(axis1=1, axis2=2),
                np.broadcast_to(weight[:, None], self.intercept.shape),
            )
        return moved.with_estimated_covariance(settings, scatter, weight)

    def _pooled(self, block: Array) -> tuple["Regression", Array]:
        """One regression for all the rows, and its residuals."""
        block, size = np.asfortranarray(block), self._n_responses(block)
        scored, designed = self.scored_rows(block), self._designed(block).T
        responses, regressors = (
            np.where(scored, designed[:size], np.nan),
            np.where(scored, designed[size:], 0.0),
        )
        count = len(regressors)
        pooled = Regression(self.response, lags=self.lags, structure="diag").replace(
            _formula=self._formula,
            intercept=column_moments(responses.T)[0][None],
            coefficients=np.zeros((1, size, count)) if count else None,
            variance=np.ones((1, size)),
            _centre=divide(regressors.sum(axis=1), np.count_nonzero(scored))[None],
        )
        pooled = pooled.m_step(pooled.statistics(block, np.ones((len(block), 1))), _VARIANCE_FIXED)
        return pooled, (responses - pooled.intercept.T - np.dot(pooled._slopes[0], regressors)).T

    def _floor_of_columns(self, block: Array, residuals: Array) -> Array:
        responses = block[:, : self._n_responses(block)]
        rank = int(0.99 * (len(block) - 1))
        large = np.partition(np.fmax(np.abs(responses), 0.0), rank, axis=0)[rank]
        # One wild response spoils every pooled residual, but not the spacing of the other responses.
        floor = np.minimum(variance_floor(residuals), variance_floor(responses))
        return np.asarray(np.maximum(floor, (_ROUNDING * large) ** 2))

    def rounding_variance(self) -> Array:
        return np.asarray(np.square(4 * np.spacing(self.intercept)))

    def _pooled_residuals(self, block: Array) -> Array:
        return self._pooled(block)[1]

    def guess(self, block: Array, n_states: int, rng: np.random.Generator) -> Self:
        pooled, residuals = self._pooled(block)
        limits.require(
            n_states * (1 + block.shape[1] + len(self.terms)) ** 2, limits.PARAMETERS, "regression moments"
        )
        centre = np.repeat(pooled._centres, n_states, axis=0)
        guessed = self.with_guessed_spread(block, residuals, n_states)
        level = pooled._mean_responses + random_rows(residuals, n_states, rng)
        if pooled.coefficients is not None:
            guessed = guessed.filled(coefficients=np.repeat(pooled.coefficients, n_states, axis=0))
            level -= np.einsum("kdp,kp->kd", guessed.coefficients, centre)
        return guessed.filled(intercept=level).replace(_centre=centre)

    def clustering_features(self, block: Array, rng: np.random.Generator) -> Array:
        block, size = self._designed(block), self._n_responses(block)
        return regression_features(block[:, :size], block[:, size:], rng)

    def expectation(self, block: Array) -> Array:
        slopes, regressors = self._slopes, self._designed(block)[:, self._n_responses(block) :]
        means = self.intercept + np.einsum("np,kdp->nkd", regressors, slopes)
        return np.asarray(means + np.reshape(self._offset(block), (-1, 1, 1)))

    def log_tails(self, values: Array, block: Array, column: int) -> Array:
        standard = np.dot(self._slopes[:, column], self._designed(block).T[self._n_responses(block) :])
        np.subtract(
            values - np.ravel(self._offset(block)) - self.intercept[:, column, None], standard, out=standard
        )
        standard /= np.sqrt(self.variance[:, column, None])
        return log_cdf.continuous(*log_cdf.normal(standard.T))

    def sample(self, states: Array, block: Array, rng: np.random.Generator) -> Array:
        """The response is missing where a covariate is. Lags begin at the first state's level, if any."""
        if not self._formula.max_lag:
            return self._draw(states, block, rng)
        return draw_in_order(self, states, block, lambda own, rows: self._draw(own, rows, rng))

    def _draw(self, states: Array, block: Array, rng: np.random.Generator) -> Array:
        size, count, offset = self.intercept.shape[1], len(self.terms), self._offset(block)
        block = self._designed(block)
        stand_alone = block.shape[1] > size + count and not np.isnan(block[:, size + count :]).all()
        covariates = block[:, size : None if stand_alone else size + count]
        missing = np.isnan(covariates)
        drift = self.intercept[states] + offset
        for column, cells in enumerate(np.where(missing, column_moments(covariates)[0], covariates).T):
            drift += self.coefficients[states, :, column] * cells[:, None]
        draws = drift + self.noise(states, rng)
        if self.lags and not stand_alone:
            effects = self.coefficients[:, :, count:].reshape(-1, size, self.lags, size).copy()
            draws = np.vstack([np.tile(_resting_level(effects[states[0]], drift[0]), (self.lags, 1)), draws])
            add_lags(draws, effects, states.astype(np.intp))
            draws = draws[self.lags :]
        return np.where(missing.any(axis=1, keepdims=True), np.nan, draws)

    @property
    def _mean_responses(self) -> Array:
        return np.asarray(self.intercept + np.einsum("kdp,kp->kd", self._slopes, self._centres))

    def sort_key(self) -> Array:
        return self._mean_responses[:, 0]

    def reorder(self, order: Array) -> Self:
        return super().reorder(order).replace(_centre=None if self._centre is None else self._centre[order])

    def describe(self, columns: tuple[str, ...] | None) -> dict[str, Array]:
        size = self.intercept.shape[1]
        names = [""] if size == 1 else list(self.response or columns or map(str, range(size)))
        regressors = [
            *self.terms,
            *(f"{name} lag {lag}" for lag in range(1, self.lags + 1) for name in names),
        ]
        lines = {}
        for d, name in enumerate(names):
            lines[f"intercept {name}".strip()] = self.intercept[:, d]
            for p, regressor in enumerate(regressors):
                lines[f"{name or 'slope'} on {regressor.strip()}"] = Slopes.of(self.coefficients[:, d, p])
        return lines | self.describe_spread(names)


def _with_column_axis(name: str, given: ArrayLike | None, n_axes: int) -> Array | None:
    """A parameter for one response may leave out that axis, and for one regressor that one too."""
    if given is None:
        return None
    value = as_floats(name, given)
    return value.reshape(len(value), *[1] * (n_axes - value.ndim), *value.shape[1:]) if value.ndim else value


def _resting_level(effects: Array, drift: Array) -> Array:
    """Where an autoregression with `effects` (D, L, D) settles, or zero if it does not."""
    size = len(effects)
    companion = np.eye(effects[0].size, k=-size)
    companion[:size] = effects.reshape(size, -1)
    if np.abs(np.linalg.eigvals(companion)).max() > 1 - 1e-9:
        return np.zeros(size)
    return np.asarray(np.linalg.solve(np.eye(size) - effects.sum(axis=1), drift))
