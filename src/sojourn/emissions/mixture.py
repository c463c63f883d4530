"""Several components of one family in each state."""

from typing import Self

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array, ArrayLike, divide, log
from sojourn.common.checks import require_count
from sojourn.emissions.base import Emission, Statistics, log_sum, require_emission
from sojourn.emissions.shared.symbols import draw_from_rows
from sojourn.emissions.shared.wrapper import Wrapper
from sojourn.errors import ModelError
from sojourn.kernels.clustering import k_means, standardise
from sojourn.kernels.emission.mixture import log_sums, responsibilities
from sojourn.parameters.constraints import Simplex
from sojourn.parameters.estimation import FitSettings, prefixed
from sojourn.parameters.parameter import Parameter, derived
from sojourn.parameters.registry import built_in

_SMALLEST_WEIGHT = 1e-300
_SHARED_WEIGHT = 0.1  # of each row, spread over all components at first, so that none sits on a few rows
_SPLITS_BY_SPREAD = 0.35  # the share of initial models that cluster rows by their distance from the mean


@built_in
class Mixture(Wrapper, separable_states=True):
    """A mixture of M components of one family in each state.

    Args:
        family: An emission with K M states of its own: component m of state k is its state `k * M + m`. So
            whatever it ties, such as the covariance of a tied Gaussian, is one value for all components of
            all states.
        components: M. By default that of `weights`, or 2.
        weights: (K, M), with rows that sum to 1.

    Examples:
        >>> mixture = sj.Mixture(sj.Poisson([1, 2, 10, 20]), weights=[[0.5, 0.5], [0.9, 0.1]])
        >>> mixture.by_component("rate")
        array([[ 1.,  2.],
               [10., 20.]])
    """

    takes_priors = ("weights",)
    weights = Parameter(Simplex(), "state", "component")
    components: int

    def __init__(
        self, family: Emission, components: int | None = None, weights: ArrayLike | None = None
    ) -> None:
        super().__init__(
            family=require_emission("a mixture's family", family), components=None, weights=weights
        )
        default = 2 if self.weights is None else self.weights.shape[1]
        size = require_count("components", default if components is None else components, 1)
        self._assign(components=size)
        limits.require(size, limits.DENSE_STATES, "components")
        if self.weights is not None and size != default:
            raise ModelError(f"there are {size} components but weights for {default}")
        if family.n_states and family.n_states != size * (self.n_states or 0):
            states = "" if self.weights is None else f" {len(self.weights)}"
            raise ModelError(
                f"the family has values for {family.n_states} components, "
                f"but needs {size} for each of the{states} states"
            )

    @property
    def n_states(self) -> int | None:
        if self.weights is not None:
            return len(self.weights)
        return (self.family.n_states or 0) // self.components or None

    def by_component(self, name: str) -> Array:
        """The family's parameter of this name, reshaped from (K M, ...) to (K, M, ...)."""
        value: Array = getattr(self.family, name)
        return value.reshape(-1, self.components, *value.shape[1:])

    def order_of_children(self, order: Array) -> Array:
        return np.asarray(np.asarray(order)[:, None] * self.components + np.arange(self.components)).ravel()

    @derived
    def _log_weights(self) -> Array:
        return np.ascontiguousarray(log(self.weights))

    def log_density(self, block: Array) -> Array:
        return log_sums(self.family.log_density(block), self._log_weights)

    def statistics(self, block: Array, weights: Array) -> Statistics:
        scored = self.scored_rows(block)
        if not scored.all():  # unscored rows would only slow the weights' convergence
            weights = (weights.T * scored).T
        shares = responsibilities(self.family.log_density(block), self._log_weights, weights)
        return shares.sum(axis=0).reshape(self.weights.shape), self.family.statistics(block, shares)

    def gradient(self, statistics: Statistics) -> dict[str, Array]:
        inner = self.family.gradient(statistics[1])  # type: ignore[attr-defined]
        return {"weights": divide(statistics[0], self.weights), **prefixed("family", inner)}

    def _reestimate(self, statistics: Statistics, settings: FitSettings) -> Self:
        weights = settings.estimate_rows(self, "weights", statistics[0])
        # An emptied component must not pass for a structural zero.
        weights = np.where(self.weights > 0, np.maximum(weights, _SMALLEST_WEIGHT), 0.0)
        return self.replace(
            weights=weights, family=self.family.m_step(statistics[1], settings.child("family"))
        )

    def share_at_floor(self, settings: FitSettings) -> Array:
        each = self.family.share_at_floor(settings.child("family")).reshape(*self.weights.shape, -1)
        return np.asarray((self.weights[..., None] * each).sum(axis=1))

    def log_tails(self, values: Array, block: Array, column: int) -> Array:
        each = self.family.log_tails(values, block, column).reshape(3, -1, *self.weights.shape)
        return log_sum(each + self._log_weights, axis=3)

    def expectation(self, block: Array) -> Array:
        each, weights = self.family.expectation(block), self.weights[..., None]
        each = each.reshape(len(block), *self.weights.shape, -1)
        return np.asarray((np.where(weights > 0, each, 0) * weights).sum(axis=2))

    def sample(self, states: Array, block: Array, rng: np.random.Generator) -> Array:
        chosen = states * self.components + draw_from_rows(self.weights, states, rng)
        return self.family.sample(chosen, block, rng)

    def guess(self, block: Array, n_states: int, rng: np.random.Generator) -> Self:
        return self._with_family(self.family.guess(block, n_states * self.components, rng), n_states)

    def _with_family(self, family: Emission, n_states: int) -> Self:
        even = np.full((n_states, self.components), 1 / self.components)
        return self.replace(family=family).filled(weights=even)

    def initialise(
        self, block: Array, weights: Array, rng: np.random.Generator, settings: FitSettings
    ) -> Self:
        """Split each state's own rows among its components."""
        size, features = self.components, self.clustering_features(block, rng)
        shares = np.repeat(weights.T / size, size, axis=0)
        for state, weight in enumerate(weights.T):
            own = np.flatnonzero(weight >= weight.max() / 2)
            points = standardise(features[own])
            if rng.random() < _SPLITS_BY_SPREAD:
                points = np.sqrt(np.linalg.norm(points, axis=1, keepdims=True))
            members = k_means(points, size, rng) == np.arange(size)[:, None]
            shares[state * size : (state + 1) * size, own] *= (
                _SHARED_WEIGHT + (1 - _SHARED_WEIGHT) * size * members
            )
        family = self.family.initialise(block, shares.T, rng, settings.child("family"))
        mixture, counts = self._with_family(family, weights.shape[1]), shares.sum(axis=1).reshape(-1, size)
        return mixture.replace(weights=settings.estimate_rows(mixture, "weights", counts))

    def sort_key(self) -> Array:
        return np.asarray((self.weights * self.family.sort_key().reshape(self.weights.shape)).sum(axis=1))

    def describe(self, columns: tuple[str, ...] | None) -> dict[str, Array]:
        inner, lines = self.family.describe(columns), {}
        for m in range(self.components):
            lines[f"component {m} weight"] = self.weights[:, m]
            for title, values in inner.items():
                each = np.broadcast_to(values, self.weights.size, subok=True)
                lines[f"component {m} {title}"] = each[m :: self.components]
        return lines
