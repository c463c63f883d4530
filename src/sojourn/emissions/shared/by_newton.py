"""What the families share that have no closed M-step. Each gives only its density, and rough estimates."""

from typing import ClassVar, Self

import numpy as np

from sojourn.common.arrays import Array, divide
from sojourn.emissions.shared.link_scale import NO_DESIGNS, LinkScale, Sums
from sojourn.emissions.shared.univariate import Univariate
from sojourn.parameters.estimation import FitSettings
from sojourn.parameters.parameter import derived

_TILT = 1.0  # how far a guess favours each state's own stretch of the values, in standard deviations


class ByNewton(Univariate):
    """A family of independent cells that defines `cell_log_density`, `_rough`, `_spread` and `_features`."""

    spread_name: ClassVar[str]
    """The parameter that `_spread` follows."""

    def _features(self, cells: Array) -> Array:
        """The cells on a scale on which the family is roughly normal."""
        raise NotImplementedError

    def _rough(self, cells: Array, weights: Array) -> dict[str, Array]:
        """Estimates (K,), from n valid cells and weights (K, n) whose rows sum to 1."""
        raise NotImplementedError

    @property
    def _spread(self) -> Array:
        """(K, D): about the variance of the features, in a tight state."""
        raise NotImplementedError

    @derived
    def _scale(self) -> LinkScale:
        return LinkScale(self, {})

    def log_density(self, block: Array) -> Array:
        return self._scale.log_density(block, NO_DESIGNS)

    def statistics(self, block: Array, weights: Array) -> Sums:
        return self._scale.statistics(block, NO_DESIGNS, weights)

    def gradient(self, statistics: Sums) -> dict[str, Array]:
        return self._scale.gradient(statistics)

    def _reestimate(self, statistics: Sums, settings: FitSettings) -> Self:
        return self.replace(**self._scale.stepped(statistics, settings))

    def guess(self, block: Array, n_states: int, rng: np.random.Generator) -> Self:
        if not self.unset():
            return self
        ranks = np.nan_to_num(block[:, 0]).argsort().argsort() / len(block) - 0.5
        return self._fitted_roughly(block, np.exp(np.outer(12**0.5 * ranks, rng.normal(0, _TILT, n_states))))

    def initialise(
        self, block: Array, weights: Array, rng: np.random.Generator, settings: FitSettings
    ) -> Self:
        rough = self._fitted_roughly(block, weights)
        return rough.m_step(rough.statistics(block, weights), settings)

    def _fitted_roughly(self, block: Array, weights: Array) -> Self:
        found = []
        for cells, valid in zip(*self.split(block), strict=True):
            own = weights.T * valid
            found.append(self._rough(cells, divide(own, own.sum(axis=1, keepdims=True), 1 / len(cells))))
        values = {name: np.column_stack([own[name] for own in found]) for name in found[0]}
        return self.with_guesses(weights.shape[1], block.shape[1], **values)

    def clustering_features(self, block: Array, rng: np.random.Generator) -> Array:
        return self._features(block)

    def fit_constants(self, block: Array) -> dict[str, Array]:
        return self.floor_for(self._features(block), self._spread)

    def share_at_floor(self, settings: FitSettings) -> Array:
        return self.is_at_floor(settings, self._spread, self.spread_name)


def weighted_moments(values: Array, weights: Array, least: float = 1e-6) -> tuple[Array, Array]:
    """(K,) means and variances of n values, under weights (K, n) whose rows sum to 1."""
    mean = weights @ values
    return mean, np.maximum((weights * np.square(values - mean[:, None])).sum(axis=1), least)
