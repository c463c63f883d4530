"""The observed information at a fit: where the log-likelihood is curved, flat, or on a boundary."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sojourn.common.arrays import Array
from sojourn.errors import SojournError
from sojourn.learn.gradient import Objective
from sojourn.learn.run import evaluate

STEP = 0.03  # of a direction's length, for central differences
FAR = 15.0  # in a logarithm or a logit, as good as infinite

_NO_LOSS, _CLEAR_GAIN = 1e-3, 0.1  # in log-likelihood
_SLIGHT, _FLAT = 0.2, 0.02  # the curvatures below which a direction is measured again, and at last given up
_STRETCH, _STRETCHES = 100.0, 3
_LONGEST_LOG = 5.0


@dataclass(frozen=True, eq=False)
class Information:
    """Directions in the unconstrained vector of P free parameters."""

    origin: Array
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
        fitted, gradient = objective.at(objective.origin, STEP)
        reach = FAR * np.where(objective.has_units, objective.scales, 1.0)
        steps = np.vstack([np.diag(reach), -np.diag(reach)])
        gains = np.reshape([_value_after(objective, step) - fitted.objective for step in steps], (2, -1))
        outward = reach * _boundary_sides(objective, gains)
        curvatures, directions = _principal_directions(
            objective, gradient, np.diag(objective.scales)[outward == 0]
        )
        curved = curvatures > _FLAT
        axes = directions[curved] / np.sqrt(curvatures[curved, None])
        newton_gain = np.square(axes @ gradient).sum() / 2
        flat = directions[~curved]
        off_saddle = [_value_after(objective, step) - fitted.objective for step in (*flat, *-flat)]
        at_maximum = max([newton_gain, *gains.flat, *off_saddle]) < _CLEAR_GAIN
        return cls(objective.origin, axes, flat, outward, bool(at_maximum))


def _value_after(objective: Objective, step: Array) -> float:
    """The objective a step from its origin; -inf if the model there is broken."""
    try:
        with np.errstate(all="ignore"):
            model = objective.model_at(objective.origin + step)
            return evaluate(model, objective.data, objective.options, with_expectations=False).objective
    except (SojournError, np.linalg.LinAlgError):
        return -np.inf


def _boundary_sides(objective: Objective, gains: Array) -> Array:
    """(P,): 1 or -1 where going all the way up or down loses nothing, given (2, P) what each way gains."""
    up, down = (gains > -_NO_LOSS) & ~(objective.has_units & (gains > _CLEAR_GAIN))
    already_there = up & down & ~objective.has_units & (np.abs(objective.origin) > FAR)
    return np.where(already_there, np.sign(objective.origin), up.astype(float) - down)


def _principal_directions(objective: Objective, gradient: Array, directions: Array) -> tuple[Array, Array]:
    """Curvatures (A,), and directions (A, P) that span the given ones and make the Hessian diagonal.

    Differences cannot tell a slight curvature from none, as between an intercept and the slope on a calendar
    year. So a direction that looks flat is measured again with a longer step, unless that meets a wall.
    """

    def measure(direction: Array) -> tuple[Array, bool]:
        """Minus the Hessian times a direction, and whether the differences on both sides agree."""
        ahead, behind = (
            objective.at(objective.origin + side * STEP * direction, STEP)[1] for side in (1, -1)
        )
        product, skew = (behind - ahead) / (2 * STEP), (ahead + behind - 2 * gradient) / (2 * STEP)
        return product, abs(skew @ direction) < max(abs(product @ direction) / 2, _FLAT / 2)

    products = np.reshape([measure(direction)[0] for direction in directions], directions.shape)
    for stretches_left in range(_STRETCHES, -1, -1):
        information = products @ directions.T
        curvatures, rotation = np.linalg.eigh((information + information.T) / 2)
        directions, products = rotation.T @ directions, rotation.T @ products
        in_logs = np.abs(directions[:, ~objective.has_units]).max(axis=1, initial=0)
        room = 1 / np.maximum(np.maximum(in_logs / _LONGEST_LOG, np.sqrt(np.abs(curvatures))), 1 / _STRETCH)
        doubtful = np.flatnonzero((np.abs(curvatures) <= _SLIGHT) & (room > 1.5))
        if not (stretches_left and len(doubtful)):
            break
        for i in doubtful:
            product, is_smooth = measure(longer := directions[i] * room[i])
            if is_smooth:
                directions[i], products[i] = longer, product
    return curvatures, directions
