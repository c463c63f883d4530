"""The functions that expand one column of numbers into several. Each gives (columns, n) for (n,) values."""

import numpy as np

from sojourn.common.arrays import Array

_FAR = 2.0  # spreads from zero, beyond which the powers of a column are nearly collinear


def powers(values: Array, centre: float, degree: int) -> Array:
    return np.broadcast_to(values - centre, (degree, len(values))).cumprod(axis=0)


def centre_for_powers(values: Array) -> float:
    """Zero, or for values that lie far from it, a round number among them."""
    middle, spread = float(np.median(values)), float(np.ptp(values))
    if not spread or abs(middle) < _FAR * spread:
        return 0.0
    return round(middle, 1 - int(np.floor(np.log10(spread))))


def harmonics(values: Array, period: float, count: int) -> Array:
    """The cosine and the sine of the first harmonic, then of the second, and so on."""
    angles = np.arange(1, count + 1)[:, None] * (values % period * (2 * np.pi / period))
    return np.stack([np.cos(angles), np.sin(angles)], axis=1).reshape(2 * count, -1)


def natural_spline(values: Array, knots: tuple[float, ...]) -> Array:
    """Column j is the natural cubic spline that is 1 at knot j + 1, and 0 at the others.

    So a coefficient is the curve's height at its knot, above that at the first. Past the ends it is straight.
    """
    from scipy.interpolate import CubicSpline

    curves = CubicSpline(knots, np.eye(len(knots))[:, 1:], bc_type="natural")
    inside = np.clip(values, knots[0], knots[-1])
    first, last = curves([knots[0], knots[-1]], 1)
    beyond = np.outer(first, np.minimum(values - inside, 0)) + np.outer(last, np.maximum(values - inside, 0))
    return np.asarray(curves(inside).T + beyond)


def knots_for(values: Array, df: int) -> tuple[float, ...]:
    """The df + 1 quantiles of some distinct values, from the least to the greatest."""
    return tuple(np.quantile(values, np.linspace(0, 1, df + 1)).tolist())
