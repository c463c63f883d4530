"""What the families share whose tails are set by a parameter that has no sufficient statistics."""

from collections.abc import Mapping
from typing import ClassVar, Self

import numpy as np

from sojourn.common.arrays import Array, divide
from sojourn.emissions.shared.univariate import Univariate
from sojourn.parameters.constraints import Positive
from sojourn.parameters.estimation import NO_DATA, FitSettings
from sojourn.parameters.parameter import Parameter

LARGEST_TAIL = 1e8  # stands for infinity
NUDGE = 1e-2  # the relative distance between the two gradients that give a curvature

_SHARED = Parameter(Positive())


class ShapeByNewton(Univariate):
    """The parameter named `tail` gives a simpler family as it tends to infinity. One number is shared by all.

    It is fitted by Newton steps on its inverse, for which that limit is a boundary that one step can reach.
    """

    tail: ClassVar[str]
    smallest_tail: ClassVar[float]
    passes = 4

    @property
    def _is_shared(self) -> bool:
        value = vars(self).get(self.tail)
        return value is not None and not isinstance(value, list | tuple) and np.ndim(value) == 0

    def declared(self) -> Mapping[str, Parameter]:
        return {**self._declared, self.tail: _SHARED} if self._is_shared else self._declared

    def by_column(self, name: str) -> Array:
        if name == self.tail and self._is_shared:
            return np.full((self.n_states or 1, self.n_columns or 1), getattr(self, name))
        return super().by_column(name)

    @property
    def inverse_tail(self) -> Array:
        """(K, D)."""
        return np.asarray(1 / np.minimum(self.by_column(self.tail), LARGEST_TAIL))

    def with_newton_step(
        self, settings: FitSettings, gradient: Array, curvature: Array, reach: Array
    ) -> Self:
        """A copy with the inverse moved by at most `reach`. All are (K, D); no curvature means no step."""
        if self.tail in settings.fixed:
            return self
        old, gradient = getattr(self, self.tail), np.where(curvature > 0, gradient, 0.0)
        if self._is_shared:
            gradient, curvature, reach = gradient.sum(), curvature.sum(), reach.min()
        else:
            gradient, curvature, reach = (each.reshape(old.shape) for each in (gradient, curvature, reach))
        step = np.clip(divide(gradient, curvature), -reach, reach)
        inverse = 1 / np.minimum(old, LARGEST_TAIL) + step
        inverse = np.clip(inverse, 1 / np.maximum(old, LARGEST_TAIL), 1 / np.minimum(old, self.smallest_tail))
        return self.replace(**{self.tail: np.where(step == 0, old, 1 / inverse)})


def usable(curvature: Array, weight: Array, is_settled: Array) -> Array:
    """The curvature, but none for a state without data, or one whose other parameters are still far off."""
    return np.where((weight > NO_DATA) & is_settled, curvature, 0.0)
