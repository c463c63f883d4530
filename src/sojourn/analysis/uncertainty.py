"""From the information about the free parameters to the uncertainty of any smooth function of a model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from sojourn.analysis.delta import DeltaMethod
from sojourn.analysis.information import Information
from sojourn.common.arrays import Array, ArrayLike
from sojourn.covariates.links import Link
from sojourn.errors import SojournError
from sojourn.model import HMM
from sojourn.parameters.constraints import Angle, Real
from sojourn.parameters.estimation import FitSettings
from sojourn.parameters.restricted import Restricted

Reader = Callable[[HMM], ArrayLike]

NOTES = {
    "boundary": "at the edge of its range, where a standard error has no meaning",
    "undetermined": "the data do not settle it",
    "fixed": "not estimated",
}
_TINY = 1e-290  # below it, a number is only a stand-in for zero


class Estimate(NamedTuple):
    """What `StandardErrors.estimate` returns: five arrays of one shape.

    Examples:
        >>> rate = sj.standard_errors(sj.fit([3, 5, 4, 4], sj.Poisson(), states=1)).estimate("rate")
        >>> rate.value.round(2), rate.error.round(2)
        (array([4.]), array([1.]))
    """

    value: Array
    """In the fitted model."""
    error: Array
    """The standard error."""
    lower: Array
    """The lower end of the confidence interval."""
    upper: Array
    """Its upper end."""
    note: Array
    """Why the error is NaN: "boundary", "undetermined" or "fixed". Otherwise it is empty."""


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """A fitted model, and the information about the parameters that `settings` leave free."""

    model: HMM
    information: Information
    settings: FitSettings

    def estimate(self, read: Reader, level: float, link: Link | None = None) -> Estimate:
        """The values that `read` gives, by the delta method.

        An interval is symmetric on the scale of `link`. Without one, its ends are the values in two whole
        models, which takes two calls of `read` for each of the values that share a parameter.
        """
        shaped, width, information = np.array(read(self.model), float), half_width(level), self.information
        value = shaped.ravel()

        def at(step: Array) -> Array:
            return np.ravel(read(self.moved(step))).astype(float)

        with np.errstate(all="ignore"):
            delta = DeltaMethod(at, information.scales, self.model.free(self.settings))
            axes, outward = delta.split(information.axes), information.outward
            by_axis = delta.slopes(axes)
            error, note = _norms(by_axis), np.full(value.size, "", "U12")
            # On the boundary, what is left of a value's error is less than a step further out would change.
            left = _norms(delta.slopes(axes, outward)) if outward.any() else error
            note[~(left > np.abs(at(outward) - at(outward / 2)) + _TINY)] = "boundary"
            note[_norms(delta.slopes(delta.split(information.flat))) > error / 3 + _TINY] = "undetermined"
            # Rounding can give a constant, such as a probability of 1, a tiny error.
            if (is_suspect := (note != "") | (error < 1e-12 * np.abs(value))).any():
                elsewhere = np.ravel(read(_elsewhere(self.model, self.settings)))
                note[is_suspect & _are_same(elsewhere, value)] = "fixed"
            error[note != ""] = np.nan
            if link is None:
                ends = delta.either_way(axes, width * by_axis / error, note == "")
            else:
                ends = link.inverse(
                    link.forward(value) + np.outer([-width, width], link.by_value(error, value))
                )
            ends = np.where(note == "", np.sort([*ends, value], axis=0)[::2], np.nan)
        return Estimate(shaped, *(each.reshape(shaped.shape) for each in (error, *ends, note)))

    def moved(self, step: Array) -> HMM:
        """The model a step from the fit. Angles are left unwrapped, so that an interval may reach past pi."""
        vector = self.information.origin + step
        moved, angles, begin = self.model.from_vector(vector, self.settings), {}, 0
        for item in self.model.free(self.settings):
            stop, constraint = begin + item.n_free, item.constraint
            if isinstance(constraint, Angle):
                angles[item.path] = Real().unpack(vector[begin:stop], item.value)
            elif isinstance(constraint, Restricted) and isinstance(constraint.inner, Angle):
                angles[item.path] = replace(constraint, inner=Real()).unpack(vector[begin:stop], item.value)
            begin = stop
        return moved.with_values(angles) if angles else moved


def are_absent(model: HMM, read: Reader) -> Array:
    """Which of the values stand for nothing: those that are 0, infinite or NaN whatever the parameters.

    Such are a forbidden move, the log-odds of staying, and the stay in a state that cannot be left.
    """
    value = np.asarray(read(model), float)
    is_empty = (value == 0) | ~np.isfinite(value)
    if not is_empty.any():
        return np.asarray(is_empty)
    with np.errstate(all="ignore"):
        return np.asarray(is_empty & _are_same(np.asarray(read(_elsewhere(model, FitSettings()))), value))


def half_width(level: float) -> float:
    """That of an interval with this coverage, in standard errors."""
    if not (isinstance(level, int | float | np.floating) and 0 < level < 1):
        raise SojournError(f"level is {level!r}, but must lie between 0 and 1, as 0.95 does")
    return -NormalDist().inv_cdf((1 - float(level)) / 2)


def _elsewhere(model: HMM, settings: FitSettings) -> HMM:
    """A copy whose free parameters are all different and far from any boundary, to show what they move."""
    size = len(model.to_vector(settings))
    return model.from_vector(np.random.default_rng(0).uniform(1e-4, 1e-3, size), settings)


def _are_same(one: Array, other: Array) -> Array:
    return np.asarray(np.isclose(one, other, rtol=1e-12, atol=0, equal_nan=True))


def _norms(columns: Array) -> Array:
    """Each column's Euclidean norm, without the squares that would underflow in small units."""
    return np.asarray(np.hypot.reduce(columns, axis=0, initial=0.0))
