"""Real numbers, normally distributed."""

from typing import Self

import numpy as np

from sojourn.common.arrays import Array, ArrayLike, divide
from sojourn.emissions.base import refuse_cells
from sojourn.emissions.shared import log_cdf
from sojourn.emissions.shared.covariance import GaussianNoise, random_rows, resolved
from sojourn.emissions.shared.missing_gaussian import complete
from sojourn.kernels.emission.mahalanobis import weighted_squares, whitened_squares
from sojourn.kernels.emission.moments import centred_moments, products
from sojourn.parameters.constraints import Real
from sojourn.parameters.estimation import NO_DATA, FitSettings
from sojourn.parameters.parameter import Parameter, as_floats, derived
from sojourn.parameters.registry import built_in

_LOG_TAU = np.log(2 * np.pi)
_LARGEST = 1e152

Moments = tuple[Array, Array, Array]


@built_in
class Gaussian(GaussianNoise, separable_states=True):
    """Normally distributed numbers, in one column or D.

    Args:
        mean: (K,) or (K, D).
        variance: In the same shape, or one number for all.
        covariance: (K, D, D), in place of `variance`; or (D, D), if tied.
        structure: "full", "diag", "tied" (one covariance for all states) or "spherical" (one variance for all
            columns). It defaults to "diag" if `variance` is given, and otherwise to "full".

    Examples:
        >>> fitted = sj.fit([1.0, 2.0, 6.0], sj.Gaussian(), states=1).model.emission
        >>> fitted.mean.round(2), fitted.variance.round(2)
        (array([[3.]]), array([[4.67]]))
    """

    short_name = "gaussian"
    takes_priors = ("mean", *GaussianNoise.takes_priors)
    mean = Parameter(Real(), "state", "column")

    def __init__(
        self,
        mean: ArrayLike | None = None,
        variance: ArrayLike | None = None,
        covariance: ArrayLike | None = None,
        structure: str | None = None,
    ) -> None:
        centres = None if mean is None else as_floats("mean", mean)
        if centres is not None and centres.ndim == 1:
            centres = centres[:, None]
        shape = None if centres is None else centres.shape
        super().__init__(mean=centres, **self.read_spread(variance, covariance, structure, shape))

    @property
    def _is_cellwise(self) -> bool:
        return self.is_diagonal or self.mean.shape[1] == 1

    @derived
    def _terms(self) -> Array:
        terms = np.empty((*self.mean.shape, 3))
        terms[..., 0], terms[..., 1] = self.mean, -0.5 / self.variance
        terms[..., 2] = -0.5 * (_LOG_TAU + np.log(self.variance))
        return terms

    @derived
    def _whiteners(self) -> Array:
        scale = np.sqrt(self.variance)  # inverting a well-scaled factor keeps the result free of units
        return np.asarray(np.tril(np.linalg.inv(self.cholesky / scale[..., None])) / scale[:, None])

    @derived
    def _constants(self) -> Array:
        return np.asarray((np.log(self._whiteners.diagonal(axis1=1, axis2=2)) - _LOG_TAU / 2).sum(axis=1))

    @derived
    def _precisions(self) -> Array:
        return np.asarray(self._whiteners.swapaxes(1, 2) @ self._whiteners)

    def log_density(self, block: Array) -> Array:
        if self._is_cellwise:
            return weighted_squares(block, self._terms)
        density = whitened_squares(block, self.mean, self._whiteners, self._constants)
        if np.isnan(density[:, 0]).any():
            empty, partial = _incomplete_rows(block)
            density[empty] = 0.0
            for k, whitener in enumerate(self._whiteners if len(partial) else ()):
                offsets, correction, _ = complete(
                    block[partial] - self.mean[k], self._precisions[k], np.zeros(len(partial))
                )
                density[partial, k] = (
                    self._constants[k] + correction - np.square(offsets @ whitener.T).sum(axis=1) / 2
                )
        return density

    def statistics(self, block: Array, weights: Array) -> Moments:
        """Weights, and first and second moments about the present means, where no digits cancel."""
        if self._is_cellwise:
            weight, first, second = centred_moments(block, weights, self.mean)
            return (weight, first, second) if self.is_diagonal else (weight, first, second[..., None])
        incomplete = _incomplete_rows(block)
        if len(incomplete[0]):
            weights = weights.copy(order="F")
            weights[incomplete[0]] = 0.0
        first, second = np.zeros(self.mean.shape), np.zeros(self.covariance.shape)
        for k, weight in enumerate(weights.T):
            offsets, uncertainty = self.completed(block, k, weight, incomplete)
            weighted = offsets * weight[:, None]
            first[k], second[k] = weighted.sum(axis=0), uncertainty + products(weighted, offsets)
        return weights.sum(axis=0)[:, None], first, second

    def completed(
        self, block: Array, state: int, weight: Array, incomplete: tuple[Array, Array] | None = None
    ) -> tuple[Array, Array | float]:
        """Offsets from a state's mean with missing cells imputed, and the imputations' weighted covariance.

        Rows that are wholly missing must have no weight.
        """
        empty, partial = incomplete or _incomplete_rows(block)
        offsets = np.subtract(block, self.mean[state], order="F")
        offsets[empty] = 0.0
        if not len(partial):
            return offsets, 0.0
        offsets[partial], _, uncertainty = complete(
            offsets[partial], self._precisions[state], weight[partial]
        )
        return offsets, uncertainty

    def _reestimate(self, statistics: Moments, settings: FitSettings) -> Self:
        weight, first, second = statistics
        pseudo_count, prior_offset = 0.0, np.zeros(self.mean.shape)
        if prior := settings.priors.get("mean"):
            pseudo_count, prior_offset = prior.weight, prior.value - self.mean  # type: ignore[assignment]
        total = weight + pseudo_count
        shift = divide(first + pseudo_count * prior_offset, np.where(total > NO_DATA, total, 0.0))
        if "mean" in settings.fixed:
            shift[:] = 0.0
        to_prior = prior_offset - shift
        if self.is_diagonal:
            scatter = second - shift * (2 * first - weight * shift) + pseudo_count * to_prior**2
        else:
            scatter = (
                second
                - _outer(shift, first)
                - _outer(first - weight * shift, shift)
                + _outer(pseudo_count * to_prior, to_prior)
            )
        moved, scatter = self.replace(mean=self.mean + shift), resolved(scatter, weight * shift**2)
        return moved.with_estimated_covariance(
            settings, scatter, weight if self.is_diagonal else weight[:, 0]
        )

    def log_tails(self, values: Array, block: Array, column: int) -> Array:
        standard = (values[:, None] - self.mean[:, column]) / np.sqrt(self.variance[:, column])
        return log_cdf.continuous(*log_cdf.normal(standard))

    def rounding_variance(self) -> Array:
        return np.asarray(np.square(4 * np.spacing(self.mean)))

    def check(self, block: Array, titles: list[str]) -> None:
        super().check(block, titles)
        refuse_cells(
            block, np.abs(block) > _LARGEST, titles, "which is too large to square; use NaN if missing"
        )

    def sample(self, states: Array, block: Array, rng: np.random.Generator) -> Array:
        draws = self.noise(states, rng)
        draws += self.mean.take(states, axis=0)
        return draws

    def guess(self, block: Array, n_states: int, rng: np.random.Generator) -> Self:
        guessed = self.with_guessed_spread(block, block, n_states)
        if self.mean is not None:
            return guessed
        return guessed.replace(mean=random_rows(block, n_states, rng))

    def describe(self, columns: tuple[str, ...] | None) -> dict[str, Array]:
        size = self.mean.shape[1]
        names = [""] if size == 1 else list(columns or map(str, range(size)))
        return {
            f"mean {name}".strip(): self.mean[:, d] for d, name in enumerate(names)
        } | self.describe_spread(names)

    def _log_prior(self, name: str, settings: FitSettings) -> float:
        if name != "mean":
            return super()._log_prior(name, settings)
        to_prior = np.sqrt(settings.priors[name].weight) * (settings.priors[name].value - self.mean)
        if self.is_diagonal:
            return -0.5 * float((to_prior**2 / self.variance).sum())
        return -0.5 * float(np.einsum("ki,kij,kj->", to_prior, self._precisions, to_prior))


def _incomplete_rows(block: Array) -> tuple[Array, Array]:
    """The rows that are wholly missing, and those that are partly so."""
    n_missing, size = np.isnan(block).sum(axis=1), block.shape[1]
    return np.flatnonzero(n_missing == size), np.flatnonzero((n_missing > 0) & (n_missing < size))


def _outer(left: Array, right: Array) -> Array:
    return np.asarray(left[:, :, None] * right[:, None, :])
