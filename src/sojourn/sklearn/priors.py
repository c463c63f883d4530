"""hmmlearn's priors add to the top and bottom of a ratio. These functions say the same as a `Prior`."""

from typing import Any

import numpy as np

from sojourn.common.arrays import Array
from sojourn.errors import ModelError
from sojourn.parameters.constraints import Positive, Real
from sojourn.parameters.parameter import Prior, as_floats

# A `Prior` is a valid value with a weight. These stand in, negligibly, for no weight or a singular value.
_NO_WEIGHT, _RIDGE, _NO_VARIANCE = 1e-30, 1e-12, 1e-250


def read_prior(estimator: Any, name: str, shape: tuple[int, ...], signed: bool = False) -> Array:
    """An argument that broadcasts to `shape`, in its own shape; None is 0."""
    given = getattr(estimator, name)
    value = as_floats(name, 0.0 if given is None else given)
    try:
        np.broadcast_to(value, shape)
    except ValueError:
        raise ModelError(f"{name} has shape {value.shape}, but must broadcast to {shape}") from None
    return (Real() if signed else Positive(or_zero=True)).check(name, value)


def spread_prior(scatter: Array, weight: Array, n_columns: int | None = None) -> dict[str, Prior]:
    """The prior that adds these to the squares and to the rows. Give `n_columns` for matrices."""
    if not (scatter.any() or weight.any()):
        return {}
    weight = np.maximum(weight, _NO_WEIGHT)
    diagonal = np.eye(n_columns) if n_columns else 1.0
    scatter = scatter * (1 + _RIDGE * diagonal) + _NO_VARIANCE * diagonal
    return {"covariance": Prior(scatter / weight, weight)}
