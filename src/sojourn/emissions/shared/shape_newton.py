"""What the families share whose shape parameter, such as `df`, has no sufficient statistics."""

from collections.abc import Mapping
from typing import ClassVar, Self

import numpy as np

from sojourn.common.arrays import Array, divide
from sojourn.emissions.base import Limits
from sojourn.emissions.shared.univariate import Univariate
from sojourn.parameters.constraints import Positive
from sojourn.parameters.estimation import NO_DATA, FitSettings
from sojourn.parameters.parameter import Parameter

LARGEST_SHAPE = 1e8  # stands for infinity
DIFFERENCE_STEP = 1e-2  # the relative distance between the two gradients that give a curvature

_SHARED = Parameter(Positive())


class ShapeByNewton(Univariate):
    """A family that tends to a simpler one as its parameter `shape_name` tends to infinity.

    That parameter is fitted by Newton steps on its inverse, for which the limit is a boundary that one step
    can reach. Given as one number, it is shared by all states.
    """

    shape_name: ClassVar[str]
    smallest_shape: ClassVar[float]
    n_initial_updates = 4

    @property
    def _is_shared(self) -> bool:
        value = vars(self).get(self.shape_name)
        return value is not None and not isinstance(value, list | tuple) and np.ndim(value) == 0

    def declared(self) -> Mapping[str, Parameter]:
        return {**self._declared, self.shape_name: _SHARED} if self._is_shared else self._declared

    def by_column(self, name: str) -> Array:
        if name == self.shape_name and self._is_shared:
            return np.full((self.n_states or 1, self.n_columns or 1), getattr(self, name))
        return super().by_column(name)

    @property
    def inverse_shape(self) -> Array:
        """(K, D): 1 over the shape parameter."""
        return np.asarray(1 / np.minimum(self.by_column(self.shape_name), LARGEST_SHAPE))

    def cell_limits(self, settings: FitSettings) -> Limits:
        return {self.shape_name: (self.smallest_shape, LARGEST_SHAPE)}

    def shape_gradient(self, by_inverse: Array) -> dict[str, Array]:
        """The shape parameter's entry in a `gradient`, from the derivatives (K, D) by its inverse."""
        shape = getattr(self, self.shape_name)
        total = by_inverse.sum() if self._is_shared else by_inverse.reshape(shape.shape)
        return {self.shape_name: np.asarray(-total / shape / shape)}

    def with_newton_step(
        self, settings: FitSettings, gradient: Array, curvature: Array, max_step: Array
    ) -> Self:
        """A copy with the inverse moved by at most `max_step`. All are (K, D); no curvature means no step."""
        if self.shape_name in settings.fixed:
            return self
        old, gradient = getattr(self, self.shape_name), np.where(curvature > 0, gradient, 0.0)
        if self._is_shared:
            gradient, curvature, max_step = gradient.sum(), curvature.sum(), max_step.min()
        else:
            gradient, curvature, max_step = (
                each.reshape(old.shape) for each in (gradient, curvature, max_step)
            )
        step = np.clip(divide(gradient, curvature), -max_step, max_step)
        inverse = 1 / np.minimum(old, LARGEST_SHAPE) + step
        lowest, highest = 1 / np.maximum(old, LARGEST_SHAPE), 1 / np.minimum(old, self.smallest_shape)
        inverse = np.clip(inverse, lowest, highest)
        return self.replace(**{self.shape_name: np.where(step == 0, old, 1 / inverse)})


def usable_curvature(curvature: Array, weight: Array, is_settled: Array) -> Array:
    """The curvature, but none for a state without data, or one whose other parameters are still far off."""
    return np.where((weight > NO_DATA) & is_settled, curvature, 0.0)
