"""Real numbers, normally distributed."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from sojourn.common.arrays import Array, ArrayLike, divide
from sojourn.covariates.linear import Linear
from sojourn.emissions.base import Emission, Limits
from sojourn.emissions.regression import Regression
from sojourn.emissions.shared import log_cdf
from sojourn.emissions.shared.covariance import GaussianNoise, random_rows, resolved
from sojourn.emissions.shared.linear_gaussian import LinearGaussian
from sojourn.emissions.shared.special import log_normal_density
from sojourn.kernels.emission.mahalanobis import Squares, weighted_squares
from sojourn.kernels.emission.moments import centred_moments
from sojourn.kernels.estimates import finish_normal_terms
from sojourn.parameters.constraints import Real
from sojourn.parameters.estimation import NO_DATA, FitSettings
from sojourn.parameters.parameter import Parameter, as_floats, derived
from sojourn.parameters.registry import built_in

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
    def _squares(self) -> Squares:
        squares = Squares(np.empty((*self.mean.shape, 3)), np.empty(len(self.mean)))
        squares.terms[..., 0], squares.terms[..., 1] = self.mean, self.variance
        finish_normal_terms(*squares)
        return squares

    @derived
    def _correlated(self) -> LinearGaussian:
        return LinearGaussian(self.mean, np.empty((*self.mean.shape, 0)), self.covariance)

    def log_density(self, block: Array) -> Array:
        if self._is_cellwise:
            return weighted_squares(block, self._squares)
        return self._correlated.log_density(block)

    def cell_log_density(self, cells: Array, linked: Mapping[str, Array]) -> Array:
        return log_normal_density(cells[0] - linked["mean"], linked["variance"])

    def cell_units(self, linked: Mapping[str, Array]) -> dict[str, Array | float]:
        return {"mean": np.exp(linked["variance"] / 2)}

    def cell_limits(self, settings: FitSettings) -> Limits:
        return {"variance": (settings.constants.get("floor", 0.0), np.inf)}

    @classmethod
    def linked(cls, arguments: dict[str, Any], links: dict[str, Linear]) -> Emission:
        """A mean alone is found by least squares, under any structure."""
        if cls is Gaussian and list(links) == ["mean"]:
            return Regression.of_mean(links["mean"], **arguments)
        return super().linked({"structure": "diag"} | arguments, links)

    def squares(self) -> Squares | None:
        # A subclass with its own density is more than that.
        return self._squares if self._is_cellwise and type(self).log_density is Gaussian.log_density else None

    def statistics(self, block: Array, weights: Array) -> Moments:
        """Weights, and first and second moments about the present means, where no digits cancel."""
        if self._is_cellwise:
            sums = centred_moments(block, weights, self.mean)
            return sums[0], sums[1], sums[2] if self.is_diagonal else sums[2, ..., None]
        moments = self._correlated.moments(block, weights, np.empty((len(self.mean), 0)))
        return moments[:, 0, :1].copy(), moments[:, 0, 1:].copy(), moments[:, 1:, 1:].copy()

    def gradient(self, statistics: Moments) -> dict[str, Array]:
        weight, first, second = statistics
        if self.is_diagonal:
            variance = self.variance
            return {"mean": first / variance, "variance": (second / variance - weight) / (2 * variance)}
        by_mean, by_covariance = self._correlated.gradient(weight[:, 0], first[..., None], second)
        return {"mean": by_mean[..., 0], "covariance": by_covariance}

    def _reestimate(self, statistics: Moments, settings: FitSettings) -> Self:
        weight, first, second = statistics
        product = np.multiply if self.is_diagonal else _outer
        pull, total = first, weight
        if prior := settings.priors.get("mean"):
            pseudo_count, prior_offset = np.asarray(prior.weight), np.subtract(prior.value, self.mean)
            pull, total = first + pseudo_count * prior_offset, weight + pseudo_count
        shift = np.zeros(first.shape) if "mean" in settings.fixed else divide(pull, total, above=NO_DATA)
        scatter = second - product(shift, first)
        if prior:  # then the new mean is not that of the rows
            to_prior = prior_offset - shift
            scatter += product(pseudo_count * to_prior, to_prior) - product(first - weight * shift, shift)
        moved, scatter = self.replace(mean=self.mean + shift), resolved(scatter, weight * shift * shift)
        return moved.with_estimated_covariance(
            settings, scatter, weight if self.is_diagonal else weight[:, 0]
        )

    def log_tails(self, values: Array, block: Array, column: int) -> Array:
        standard = (values - self.mean[:, column, None]) / np.sqrt(self.variance[:, column, None])
        return log_cdf.continuous(*log_cdf.normal(standard.T))

    def rounding_variance(self) -> Array:
        return np.asarray(np.square(4 * np.spacing(self.mean)))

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
        return -0.5 * float(np.einsum("ki,kij,kj->", to_prior, self._correlated.precisions, to_prior))

    def prior_gradient(self, settings: FitSettings) -> dict[str, Array]:
        gradient = super().prior_gradient(settings)
        if not (prior := settings.priors.get("mean")):
            return gradient
        root = np.sqrt(prior.weight)
        to_prior = root * (prior.value - self.mean)
        if self.is_diagonal:
            pull = to_prior / self.variance
            name, by_spread = "variance", pull**2
        else:
            pull = np.einsum("kij,kj->ki", self._correlated.precisions, to_prior)
            name, by_spread = "covariance", _outer(pull, pull)
        return {"mean": root * pull, name: gradient.get(name, 0.0) + by_spread / 2}


def _outer(left: Array, right: Array) -> Array:
    return np.asarray(left[:, :, None] * right[:, None, :])
