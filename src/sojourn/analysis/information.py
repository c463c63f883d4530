"""The observed information at a fit: where the log-likelihood is curved, flat, or on a boundary."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sojourn.common.arrays import Array
from sojourn.errors import SojournError
from sojourn.learn.gradient import Objective
from sojourn.learn.run import evaluate

STEP = 0.03  # of a direction's length, for central differences
_SHORT_STEP = 1e-4  # in scales, for one-sided differences of an exact gradient
FAR = 15.0  # in a logarithm or a logit, as good as infinite

_NO_LOSS, _CLEAR_GAIN, _CLEAR_LOSS = 1e-3, 0.1, 5.0  # in log-likelihood
_FLAT = 0.02  # the curvature below which a direction is measured again, and at last given up
_SLIGHT = 0.2  # that below which it is measured again, if the gradient itself comes from differences
_STRETCH, _STRETCHES = 100.0, 3
_LONGEST_LOG = 5.0


@dataclass(frozen=True, eq=False)
class Information:
    """Directions in the unconstrained vector of P free parameters."""

    origin: Array
    scales: Array
    """(P,): as `Objective.scales`."""
    axes: Array
    """(A, P): each is one standard error long, and `axes.T @ axes` is the covariance."""
    flat: Array
    """(F, P): along these, the data prefer no point to another."""
    outward: Array
    """(P,): a step to the boundary in the coordinates that lie on it, and zero in the others."""
    at_maximum: bool

    @classmethod
    def of(cls, objective: Objective) -> Self:
        """The information at the objective's origin."""
        fitted, gradient = objective.at_origin(STEP)
        scales = objective.scales
        edges = _Edges(objective, fitted.objective, gradient)
        edges.probe(1.0)  # about the most that a curvature can be, as hiding the states only lowers it
        products = np.zeros((len(scales),) * 2)
        for i in np.flatnonzero(edges.outward == 0).tolist():
            products[i] = _product_along_coordinate(objective, gradient, i)
        edges.probe(products.diagonal() * scales)
        inside = edges.outward == 0
        products = products[inside]
        curvatures, directions = _principal_directions(objective, gradient, np.diag(scales)[inside], products)
        curved = curvatures > _FLAT
        axes = directions[curved] / np.sqrt(curvatures[curved, None])
        newton_gain = np.square(axes @ gradient).sum() / 2
        flat = directions[~curved]
        off_saddle = [_value_after(objective, step) - fitted.objective for step in (*flat, *-flat)]
        at_maximum = max([newton_gain, *edges.gains.flat, *off_saddle]) < _CLEAR_GAIN
        return cls(objective.origin, scales, axes, flat, edges.outward, bool(at_maximum))


class _Edges:
    """Which coordinates lie on a boundary: those that lose nothing by going all the way up, or down."""

    def __init__(self, objective: Objective, height: float, gradient: Array) -> None:
        self._objective, self._height, self._gradient = objective, height, gradient
        self._reach = FAR * np.where(objective.has_units, objective.scales, 1.0)
        self._is_probed = np.zeros(len(gradient), bool)
        self.gains = np.full((2, len(gradient)), -np.inf)  # of going up, and down

    def probe(self, curvatures: Array | float) -> None:
        """Go all the way in each coordinate whose gradient and scaled curvature promise no clear loss."""
        scales = self._objective.scales
        # A step of 1 in a logarithm is most of the way to zero, and beyond it a parabola says nothing.
        trusted = np.where(self._objective.has_units, FAR, 1 / np.minimum(scales, 1))
        loss = trusted * (curvatures * trusted / 2 - 2 * np.abs(self._gradient * scales))
        for i in np.flatnonzero(~(loss > _CLEAR_LOSS) & ~self._is_probed).tolist():
            step = _along(i, self._reach)
            self.gains[:, i] = [_value_after(self._objective, way) - self._height for way in (step, -step)]
            self._is_probed[i] = True

    @property
    def outward(self) -> Array:
        """As `Information.outward`."""
        has_units, origin = self._objective.has_units, self._objective.origin
        up, down = (self.gains > -_NO_LOSS) & ~(has_units & (self.gains > _CLEAR_GAIN))
        already_there = up & down & ~has_units & (np.abs(origin) > FAR)
        return np.asarray(self._reach * np.where(already_there, np.sign(origin), up.astype(float) - down))


def _along(coordinate: int, lengths: Array) -> Array:
    return np.where(np.arange(len(lengths)) == coordinate, lengths, 0.0)


def _value_after(objective: Objective, step: Array) -> float:
    """The objective a step from its origin; -inf if the model there is broken."""
    try:
        with np.errstate(all="ignore"):
            model = objective.model_at(objective.origin + step)
            return evaluate(model, objective.data, objective.options, with_expectations=False).objective
    except (SojournError, np.linalg.LinAlgError):
        return -np.inf


def _product_along_coordinate(objective: Objective, gradient: Array, i: int) -> Array:
    """(P,): minus the Hessian times one scale of a coordinate. With exact gradients, it takes one E-step."""
    origin, direction = objective.origin, _along(i, objective.scales)
    if not objective.is_exact:
        return _product(objective, gradient, direction)[0]
    ahead = origin.copy()
    ahead[i] += max(_SHORT_STEP * direction[i], np.spacing(abs(origin[i])))
    step = (ahead[i] - origin[i]) / direction[i]  # as it was rounded
    return np.asarray((gradient - objective.at(ahead, STEP)[1]) / step)


def _product(objective: Objective, gradient: Array, direction: Array) -> tuple[Array, bool]:
    """Minus the Hessian times a direction, and whether the differences on both sides agree."""
    ahead, behind = (objective.at(objective.origin + side * STEP * direction, STEP)[1] for side in (1, -1))
    product, skew = (behind - ahead) / (2 * STEP), (ahead + behind - 2 * gradient) / (2 * STEP)
    return product, abs(skew @ direction) < max(abs(product @ direction) / 2, _FLAT / 2)


def _principal_directions(
    objective: Objective, gradient: Array, directions: Array, products: Array
) -> tuple[Array, Array]:
    """Curvatures (A,), and directions (A, P) that span the given ones and make the Hessian diagonal.

    `products` (A, P) are minus the Hessian times each. Differences cannot tell a slight curvature from none,
    as between an intercept and the slope on a calendar year. So a direction that looks flat is measured again
    with a longer step, unless that meets a wall.
    """
    slight = _FLAT if objective.is_exact else _SLIGHT
    for stretches_left in range(_STRETCHES, -1, -1):
        information = products @ directions.T
        curvatures, rotation = np.linalg.eigh((information + information.T) / 2)
        directions, products = rotation.T @ directions, rotation.T @ products
        in_logs = np.abs(directions[:, ~objective.has_units]).max(axis=1, initial=0)
        room = 1 / np.maximum(np.maximum(in_logs / _LONGEST_LOG, np.sqrt(np.abs(curvatures))), 1 / _STRETCH)
        doubtful = np.flatnonzero((np.abs(curvatures) <= slight) & (room > 1.5))
        if not (stretches_left and len(doubtful)):
            break
        for i in doubtful:
            product, is_smooth = _product(objective, gradient, longer := directions[i] * room[i])
            if is_smooth:
                directions[i], products[i] = longer, product
    return curvatures, directions
