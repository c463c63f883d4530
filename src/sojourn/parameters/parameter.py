"""The declaration of parameters.

A parameter states its constraint and its axes once. Checking, counting, fixing, reordering, saving, printing
and the vector that optimisers see all derive from that.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar, overload

import numpy as np

from sojourn.common.arrays import Array, ArrayLike
from sojourn.errors import ModelError
from sojourn.parameters.constraints import Real

Value = TypeVar("Value")


class Parameter:
    """Declares a parameter in a component's class. An unset parameter reads as None.

    Args:
        constraint: The set in which its values lie.
        *axes: A name for each axis. Axes of one name have one length within a component, and those named
            "state" are permuted when states are reordered. A last axis marked "?" may be left out if its
            length is 1.

    Examples:
        >>> class Waits(sj.Emission):
        ...     rate = sj.Parameter(sj.Positive(), "state", "column?")
        >>> Waits(rate=[1, 5]).n_states
        2
    """

    def __init__(self, constraint: Real, *axes: str) -> None:
        self.constraint, self.axes = constraint, axes

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type) -> Array: ...
    def __get__(self, instance: object, owner: type) -> Any:
        return self if instance is None else None

    def read(self, name: str, given: ArrayLike, sizes: dict[str, int]) -> Array:
        """The value as checked floats. `sizes` holds the axes' lengths so far, and gains the new ones."""
        value = as_floats(name, given)
        shape = value.shape
        if self.axes and self.axes[-1].endswith("?") and value.ndim == len(self.axes) - 1:
            shape += (1,)
        axes = [axis.rstrip("?") for axis in self.axes]
        wanted = " by ".join(f"{sizes[axis]} {axis}s" if axis in sizes else f"{axis}s" for axis in axes)
        fits = len(shape) == len(axes) and all(
            0 < length == sizes.setdefault(axis, length) for axis, length in zip(axes, shape, strict=True)
        )
        if not fits:
            raise ModelError(f"{name} has shape {value.shape}, but must be {wanted or 'one number'}")
        return self.constraint.check(name, value)


def as_floats(name: str, given: ArrayLike) -> Array:
    try:
        return np.array(given, dtype=float, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise ModelError(f"{name} must be numbers in rows of equal length ({error})") from None


class derived(Generic[Value]):
    """A property computed once from the parameters, and forgotten when they are replaced."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self.compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: type) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        known = instance.__dict__.setdefault("_derived", {})
        if self.compute not in known:
            known[self.compute] = self.compute(instance)
        return known[self.compute]  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Prior:
    """A conjugate prior on a parameter: as if each state had `weight` more rows, which showed `value`.

    Args:
        value: Broadcasts to the parameter's shape. For probabilities, `weight * value` adds to each count.
        weight: The number of imagined rows, from 0. It also broadcasts to the parameter's shape.

    Examples:
        >>> prior = sj.Prior(10.0, weight=2)
        >>> sj.fit([1, 1], sj.Poisson(), states=1, priors={"rate": prior}).model.emission.rate.round(3)
        array([5.5])
    """

    value: ArrayLike
    weight: ArrayLike = 1.0
