"""What to cluster rows by, for an initial model whose states follow regressors."""

import numpy as np

from sojourn.common.arrays import Array
from sojourn.kernels.clustering import standardise


def regression_features(responses: Array, regressors: Array, rng: np.random.Generator) -> Array:
    """States may differ in their level, in their residuals, or in their slopes: take one of these.

    `responses` (n, F) are the family's own features, and `regressors` are (n, P).
    """
    kind = rng.integers(3)
    if kind == 0 or not regressors.shape[1]:
        return responses
    is_missing = np.isnan(responses) | np.isnan(regressors.sum(axis=1, keepdims=True))
    responses = standardise(np.where(is_missing, np.nan, responses))
    regressors = standardise(np.where(is_missing.all(axis=1, keepdims=True), np.nan, regressors))
    residuals = responses - regressors @ np.linalg.lstsq(regressors, responses, rcond=1e-6)[0]
    residuals[is_missing] = np.nan
    if kind == 1:
        return np.asarray(residuals)
    return np.asarray(np.cbrt(residuals[:, rng.integers(residuals.shape[1]), None] * regressors))
