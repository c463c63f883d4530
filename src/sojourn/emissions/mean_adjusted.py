"""Hamilton's (1989) autoregression, in deviations from a mean that switches."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Self

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array, ArrayLike, divide
from sojourn.common.checks import require_choice, require_count
from sojourn.covariates.linear import Slopes
from sojourn.data.schema import Schema
from sojourn.data.sequences import Sequences
from sojourn.emissions.base import FLOOR_MARGIN, Emission, require_columns
from sojourn.emissions.regression import Regression
from sojourn.emissions.schema import ColumnSchema
from sojourn.emissions.shared.covariance import column_moments, random_rows, variance_floor
from sojourn.parameters.constraints import Positive, Real, Tied
from sojourn.parameters.estimation import NO_DATA, FitSettings
from sojourn.parameters.parameter import Parameter, as_floats, derived
from sojourn.parameters.registry import built_in

_MOST_LAGS = 16
_COLLINEAR = 1e-12
_BY_STATE = {"coefficients": Parameter(Real(), "state", "lag"), "variance": Parameter(Positive(), "state")}
_TIED = {name: Parameter(Tied(own.constraint), *own.axes) for name, own in _BY_STATE.items()}


@built_in
class MeanAdjusted(Emission):
    """One column whose deviations from its state's mean are an autoregression, as in Hamilton (1989).

    With s the states, `y[t] - mean[s[t]]` is normal about the sum over l of
    `coefficients[l - 1] * (y[t - l] - mean[s[t - l]])`. So the level moves at once when the state does, where
    in a `Regression` it drifts. The first `lags` rows of a sequence are conditioned on.

    Args:
        lags: L. Inference runs on K to the power L + 1 joint states, but results speak of the K.
        mean: (K,).
        coefficients: (L,), or (K, L).
        variance: One number, or (K,).
        switching: Which of "coefficients" and "variance" differ between the states. By default neither.

    Examples:
        >>> growth = sj.MeanAdjusted(lags=1, mean=[-1, 1], coefficients=[0.3], variance=0.1)
        >>> sj.HMM([[0.8, 0.2], [0.1, 0.9]], growth).decode([1.1, 0.9, -1.2, -0.8]).states.tolist()
        [1, 1, 0, 0]
    """

    n_columns = 1
    mean = Parameter(Real(), "state")
    coefficients: Array
    variance: Array
    lags: int
    switching: tuple[str, ...]
    _states_per_model: int | None = None  # in a stack

    def __init__(
        self,
        lags: int,
        mean: ArrayLike | None = None,
        coefficients: ArrayLike | None = None,
        variance: ArrayLike | None = None,
        switching: Iterable[str] | str = (),
    ) -> None:
        names = [switching] if isinstance(switching, str) else list(switching)
        given = {"coefficients": coefficients, "variance": variance}
        values = {name: None if own is None else as_floats(name, own) for name, own in given.items()}
        for name, value in values.items():
            if value is not None and mean is not None and value.ndim < len(_BY_STATE[name].axes):
                values[name] = np.repeat(value[None], np.size(mean), axis=0)
        super().__init__(
            lags=require_count("lags", lags, 1, _MOST_LAGS),
            switching=tuple(require_choice("what is switching", name, *_BY_STATE) for name in names),
            mean=mean,
            **values,
        )
        if self.coefficients is not None:
            _BY_STATE["coefficients"].read("coefficients", self.coefficients, {"lag": self.lags})

    def declared(self) -> Mapping[str, Parameter]:
        return self._declared | {
            name: (_BY_STATE if name in self.switching else _TIED)[name] for name in _TIED
        }

    @property
    def memory(self) -> int:  # type: ignore[override]
        return self.lags

    @property
    def can_stack(self) -> bool:
        return type(self) is MeanAdjusted

    def for_stack(self, n_states: int) -> Self:
        return self.replace(_states_per_model=n_states)

    @property
    def _size(self) -> int:
        """K."""
        return self._states_per_model or len(self.mean)

    @property
    def _histories(self) -> Array:
        return _all_histories(len(self.mean), self._size, self.lags)

    @derived
    def _filters(self) -> Array:
        """(S, 1 + L): what the deviations are multiplied by, to add up to the noise."""
        return _lag_polynomials(self.coefficients)[self._histories[:, 0]]

    @derived
    def _joint(self) -> Regression:
        """In each joint state, it is an ordinary autoregression. Its moments are about the lags' means."""
        means = self.mean[self._histories]
        return _autoregression(self.lags).replace(
            intercept=(self._filters * means).sum(axis=1, keepdims=True),
            coefficients=-self._filters[:, None, 1:],
            variance=self.variance[self._histories[:, :1]],
            _centre=means[:, 1:],
        )

    @derived
    def column_schema(self) -> ColumnSchema:
        return _autoregression(self.lags).column_schema

    def bind(self, data: Schema) -> Self:
        _autoregression(self.lags).bind(data)
        return self

    def prepare(self, data: Sequences) -> Array:
        require_columns(self, data, 1)
        return _autoregression(self.lags).prepare(data)

    def check(self, block: Array, titles: list[str]) -> None:
        _autoregression(self.lags).check(block, titles)

    def scored_rows(self, values: Array) -> Array:
        return np.asarray(~np.isnan(values).any(axis=1))

    def log_density(self, block: Array) -> Array:
        return self._joint.log_density(block)

    def statistics(self, block: Array, weights: Array) -> Array:
        """(S, L + 2, L + 2): the weighted products of 1, and the deviations in this row and those before."""
        # The joint statistics are of 1, the lags and the noise.
        recover = np.zeros((len(self._filters), self.lags + 2, self.lags + 2))
        recover[:, 0, 0] = recover[:, 1, -1] = 1
        recover[:, 1, 1:-1], recover[:, 2:, 1:-1] = -self._filters[:, 1:], np.eye(self.lags)
        return np.asarray(recover @ self._joint.statistics(block, weights) @ recover.mT)

    def _by_state(self, by_history: Array) -> Array:
        return np.asarray(by_history.reshape(len(self.mean), -1, *by_history.shape[1:]).sum(axis=1))

    def _mean_equations(self, statistics: Array) -> tuple[Array, Array]:
        """For each of R models: the gradient (R, K, 1) by the means, and minus the curvature (R, K, K)."""
        size, shape = self._size, (len(self.mean) // self._size, -1, self._size)
        loadings = (self._filters[:, None] @ np.eye(size)[self._histories % size]).reshape(shape)
        scaled = (loadings / self._joint.variance.reshape(len(loadings), -1, 1)).mT
        noise = np.einsum("sl,sl->s", self._filters, statistics[:, 0, 1:]).reshape(len(loadings), -1, 1)
        return scaled @ noise, (scaled * statistics[:, 0, 0].reshape(len(loadings), 1, -1)) @ loadings

    def gradient(self, statistics: Array) -> dict[str, Array]:
        sums, filters = self._by_state(statistics), _lag_polynomials(self.coefficients)
        with_noise = (sums[:, 1:, 1:] @ filters[..., None])[..., 0] / self.variance[:, None]
        return {
            "mean": self._mean_equations(statistics)[0].ravel(),
            "coefficients": with_noise[:, 1:],
            "variance": ((with_noise * filters).sum(axis=1) - sums[:, 0, 0]) / (2 * self.variance),
        }

    def _reestimate(self, statistics: Array, settings: FitSettings) -> Self:
        """The means, the coefficients and the variance in turn, each given the others."""
        shift, coefficients, variance = np.zeros(len(self.mean)), self.coefficients, self.variance
        if "mean" not in settings.fixed:
            slope, bend = self._mean_equations(statistics)
            shift = (np.linalg.pinv(bend, _COLLINEAR, hermitian=True) @ slope).ravel()
        recentre = np.tile(np.eye(self.lags + 2), (len(statistics), 1, 1))
        recentre[:, 1:, 0] = -shift[self._histories]
        sums = self._by_state(recentre @ statistics @ recentre.mT)
        if "coefficients" not in settings.fixed:
            own = self._pooled("coefficients", sums / variance[:, None, None], settings)
            slope = own[:, 2:, 1:2] - own[:, 2:, 2:] @ coefficients[..., None]
            coefficients = (
                coefficients + (np.linalg.pinv(own[:, 2:, 2:], _COLLINEAR, hermitian=True) @ slope)[..., 0]
            )
        if "variance" not in settings.fixed:
            filters = _lag_polynomials(coefficients)
            squares = np.einsum("ki,kij,kj->k", filters, sums[:, 1:, 1:], filters)
            squares, rows = self._pooled("variance", np.column_stack([squares, sums[:, 0, 0]]), settings).T
            variance = divide(squares, rows, variance, above=NO_DATA)
            variance = np.maximum(variance, settings.constants.get("floor", np.finfo(float).tiny))
        return self.replace(mean=self.mean + shift, coefficients=coefficients, variance=variance)

    def _pooled(self, name: str, by_state: Array, settings: FitSettings) -> Array:
        return by_state if name in self.switching else settings.pooled(by_state)

    def guess(self, block: Array, n_states: int, rng: np.random.Generator) -> Self:
        variance = np.maximum(column_moments(block[:, :1])[1], variance_floor(block[:, :1]))
        mean = random_rows(block[:, :1], n_states, rng)[:, 0]
        return self.filled(
            mean=mean, coefficients=np.zeros((n_states, self.lags)), variance=variance.repeat(n_states)
        )

    def initialise(
        self, block: Array, weights: Array, rng: np.random.Generator, settings: FitSettings
    ) -> Self:
        """With no autoregression at first, so that the states must explain what lasts."""
        guessed = self.guess(block, weights.shape[1], rng)
        joint = np.zeros((len(block), len(guessed._histories)), order="F")
        joint[:, (guessed._histories == guessed._histories[:, :1]).all(axis=1)] = weights
        held = replace(settings, fixed=settings.fixed | {"coefficients"})
        return guessed.m_step(guessed.statistics(block, joint), held)

    def clustering_features(self, block: Array, rng: np.random.Generator) -> Array:
        return block[:, :1]

    def fit_constants(self, block: Array) -> dict[str, Array]:
        return {"floor": np.minimum(variance_floor(block[:, :1]), self.variance.min())}

    def share_at_floor(self, settings: FitSettings) -> Array:
        if "floor" not in settings.constants or "variance" in settings.fixed:
            return super().share_at_floor(settings)
        return np.asarray(self.variance[:, None] < FLOOR_MARGIN * settings.constants["floor"], float)

    def log_tails(self, values: Array, block: Array, column: int) -> Array:
        return self._joint.log_tails(values, block, column)

    def expectation(self, block: Array) -> Array:
        return self._joint.expectation(block)

    def sample(self, states: Array, block: Array, rng: np.random.Generator) -> Array:
        return self._joint.sample(states, block, rng)

    def describe(self, columns: tuple[str, ...] | None) -> dict[str, Array]:
        slopes = {f"slope on lag {lag}": Slopes.of(own) for lag, own in enumerate(self.coefficients.T, 1)}
        return {"mean": self.mean, **slopes, "sd": np.sqrt(self.variance)}


def _lag_polynomials(coefficients: Array) -> Array:
    """(K, 1 + L): each state's 1, and then minus its (K, L) coefficients."""
    return np.column_stack([np.ones(len(coefficients)), -coefficients])


@lru_cache(maxsize=_MOST_LAGS)
def _autoregression(lags: int) -> Regression:
    return Regression(lags=lags, structure="diag")


@lru_cache(maxsize=16)
def _all_histories(n_states: int, size: int, lags: int) -> Array:
    """(S, 1 + L): for each joint state, its state and those before. Each model has `size` of the states."""
    limits.require(size ** (lags + 1), limits.DENSE_STATES * 16, "joint states")
    of_one = np.indices((size,) * (lags + 1)).reshape(lags + 1, -1).T
    return np.asarray((np.arange(0, n_states, size)[:, None, None] + of_one).reshape(-1, lags + 1))
