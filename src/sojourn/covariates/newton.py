"""A Newton step for coefficients, which is free of units and cannot run away."""

import numpy as np

from sojourn.common.arrays import Array, divide

LONGEST_STEP = 2.0  # the root mean square change in the linear predictors

_COLLINEAR = 1e-12  # the share of its square below which a direction among the terms is only rounding
_RIDGES = 4.0 ** np.arange(24)[:, None, None]
_FAR = 100  # spreads from zero, beyond which a term is measured from its median


def newton_steps(
    gradient: Array,
    curvature: Array,
    moments: Array,
    reach: Array | float = LONGEST_STEP,
    ridge: float = 1e-12,
) -> Array:
    """(U, p): a step uphill for each of U separate problems, with as little ridge as keeps it within reach.

    Args:
        gradient: (U, p), as a mean over the rows.
        curvature: (U, p, p): minus the second derivatives, likewise.
        moments: (U, p, p), such that `step @ moments @ step` is the mean square change in the predictors.
            A direction that changes none of them is left alone; so zeros here hold a coefficient still.
        reach: The root of the most that this may be.
        ridge: The least curvature that can be told from none.
    """
    scale = divide(1.0, np.sqrt(moments.diagonal(axis1=1, axis2=2)))
    spreads, axes = np.linalg.eigh(moments * scale[:, :, None] * scale[:, None])
    basis = scale[:, :, None] * axes * np.sqrt(divide(1.0, spreads, above=_COLLINEAR))[:, None]
    bends, directions = np.linalg.eigh(basis.mT @ curvature @ basis)
    basis = basis @ directions
    steps = (gradient[:, None] @ basis)[:, 0] / (np.abs(bends) + ridge * _RIDGES)
    excess = np.sqrt(np.square(steps).sum(axis=2)) / reach
    chosen = np.minimum((excess > 1).sum(axis=0), len(steps) - 1), np.arange(len(gradient))
    return np.asarray((basis @ (steps[chosen] / np.maximum(excess[chosen], 1)[:, None])[..., None])[..., 0])


def softmax_steps(weights: Array, moments: Array, gradient: Array, curvature: Array, is_free: Array) -> Array:
    """(U, K, D): `newton_steps` for U multinomial logits with these `weights`, on a design of D columns.

    The other arguments are sums over rows, as `Softmax.derivatives` gives them, and a mask like `weights`.
    """
    count, size, width = weights.shape
    share, is_free = divide(1.0, moments[:, :1, :1], above=1e-10), is_free.reshape(count, 1, -1)
    each = (np.eye(size)[:, None, :, None] * (moments * share)[:, None, :, None]).reshape(
        count, size * width, -1
    )
    each = each * is_free * is_free.mT
    flat = weights.reshape(count, 1, -1)
    # Log-odds that are large already may move as far again.
    reach = np.sqrt(np.maximum((flat @ each @ flat.mT)[:, 0, 0], LONGEST_STEP**2))
    curvature = curvature.swapaxes(2, 3).reshape(each.shape) * share
    return newton_steps(gradient.reshape(count, -1) * share[:, 0], curvature, each, reach).reshape(
        weights.shape
    )


def far_centre(design: Array) -> Array | None:
    """(P,), for (n, P) rows: the median of each term that lies so far from zero that digits would be lost.

    It is zero for the other terms, and None if there is no such term.
    """
    if not len(known := design[np.isfinite(design).all(axis=1)]):
        return None
    middle = np.median(known, axis=0)
    is_far = np.abs(middle) > _FAR * np.quantile(np.abs(known - middle), 0.9, axis=0)
    is_far &= np.abs(middle) > 1  # a term of 0 and 1 is not far, however seldom it is 0
    return middle * is_far if is_far.any() else None
