"""How long a stay lasts: 1 plus a negative binomial count, or with an infinite shape a Poisson one."""

import numpy as np

from sojourn.common.arrays import Array, log

_LOWEST, _HIGHEST = np.log([1e-8, 1e-3]), np.log([1e12, 1e6])  # of the count's mean, and its shape
_NUDGE, _LONGEST_STEP, _MOST_STEPS = 1e-4, 2.0, 30
_SURE_STEP, _LAST_STEP = 1e-2, 1e-4  # Newton steps that need no line search, and that leave an error of 1e-8
# A first derivative to fourth order: where to look, and the weight of each value.
_OFFSETS, _WEIGHTS = np.array([-2, -1, 1, 2]) * 1e-3, np.array([1, -8, 8, -1]) / 12e-3


def log_hazards(mean: Array, shape: Array, n_ages: int) -> Array:
    """(2, n, ages): the log-probabilities of staying and of leaving at each age, for n counts' parameters.

    The last age stands for all later ones too. Its chance of leaving is the one that keeps the mean exact.
    """
    from scipy.special import betainc, gammainc

    is_one_row = mean[:, None] == 0  # the formulas below need a positive mean
    mean, shape, last = np.where(is_one_row, 1.0, mean[:, None]), shape[:, None], n_ages - 1
    counts, spread, poisson = np.arange(n_ages), mean / shape, np.isinf(shape).all()
    ratios = np.log(mean / (counts + 1)) + np.log1p(counts / shape) - np.log1p(spread)
    masses = np.hstack([-mean if poisson else -shape * np.log1p(spread), ratios[:, :-1]]).cumsum(axis=1)

    def at_least(count: int, shape: Array) -> Array:
        if count <= 0:
            return np.ones_like(mean)
        return np.asarray(gammainc(count, mean) if poisson else betainc(count, shape, spread / (1 + spread)))

    # Where the survival function underflows, it falls off all but geometrically.
    survival = at_least(last, shape)
    faint, falling = survival < 1e-250, np.minimum(np.exp(ratios[:, -1:]), 1 - 1e-16)
    beyond = mean * at_least(last - 1, shape + 1) / np.where(faint, 1.0, survival) - last
    beyond = np.where(faint | (beyond < 1e-6), falling / (1 - falling), beyond)
    masses[:, -1:] = np.where(faint, masses[:, -1:] - np.log1p(-falling), log(survival))

    surviving = np.logaddexp.accumulate(masses[:, ::-1], axis=1)[:, ::-1]
    staying = np.hstack([np.diff(surviving, axis=1), -np.log1p(1 / beyond)])
    leaving = np.hstack([(masses - surviving)[:, :-1], -np.log1p(beyond)])
    return np.array([np.where(is_one_row, -np.inf, staying), np.where(is_one_row, 0.0, leaving)])


def ages_needed(mean: float, shape: float, tolerance: float, most: int) -> int:
    """How many ages to count, at most `most`, for the constant chance of leaving after them not to matter.

    That is, until the chance of lasting so long, times the squared relative change still to come in the
    chance of leaving, is below the tolerance.
    """
    staying, leaving = log_hazards(np.array([mean]), np.array([shape]), 2 * most + 1)[:, 0]
    surviving = np.exp(np.append(0, staying[: most - 1].cumsum()))
    change = np.expm1(np.minimum(leaving[1 : 2 * most : 2] - leaving[:most], 1)) ** 2
    change = np.where(np.arange(most) < mean, np.maximum(change, shape != 1), change)
    matters = np.flatnonzero(surviving * change > tolerance)
    return min(most, int(matters[-1]) + 2) if len(matters) else 1


def gradient(mean: float, shape: float, counts: Array) -> Array:
    """(2,): the derivatives by the mean and by the shape of the log-probability of (2, ages) counts.

    The incomplete beta function has no closed derivative by its shape, so these are differences of the
    hazards, good to about ten digits. They take no pass over the data.
    """
    if mean == 0:
        return np.zeros(2)
    point = np.array([mean, shape])
    means, shapes = (point * np.exp(np.kron(np.eye(2), _OFFSETS).T)).T
    logs = log_hazards(means, shapes, counts.shape[1]).reshape(2, 2, len(_OFFSETS), -1)
    return np.asarray(np.einsum("spa,sa->p", _WEIGHTS @ logs, counts) / point)


def best_fit(mean: float, shape: float, counts: Array, free: Array) -> tuple[float, float]:
    """The parameters that best explain (2, ages) counts of staying and of leaving, by Newton's method.

    A censored stay adds only to the counts of staying, so nothing more is needed for it.
    """
    if mean == 0 and not free[0]:  # every stay is one row, whatever the shape
        return mean, shape
    point, axes = log([mean, shape]), np.eye(2)[free]
    point[free] = np.clip(point, _LOWEST, _HIGHEST)[free]

    def scores(points: Array) -> Array:
        means, shapes = np.exp(points).T
        return np.asarray(np.einsum("snt,st->n", log_hazards(means, shapes, counts.shape[1]), counts))

    stencil = (np.indices((3,) * len(axes)).reshape(len(axes), -1).T - 1) @ axes * _NUDGE
    for _ in range(_MOST_STEPS):
        around = scores(point + stencil).reshape((3,) * len(axes))
        here, gradient, curvature = _differences(around)
        bends, directions = np.linalg.eigh(-curvature)
        along = directions.T @ gradient
        step = directions @ (along / np.maximum(bends, np.abs(along) / _LONGEST_STEP + 1e-12))
        trials = point + np.outer(0.5 ** np.arange(8), step @ axes)
        trials[:, free] = np.clip(trials, _LOWEST, _HIGHEST)[:, free]
        if bends[0] > 0 and (length := np.abs(step).max()) < _SURE_STEP:
            point = trials[0]
            if length < _LAST_STEP:
                break
            continue
        gains = scores(trials) - here
        if not gains.max() > 1e-13 * (abs(here) + 1):
            break
        point = trials[gains.argmax()]
    best = np.where(free, np.exp(point), [mean, shape])
    return float(best[0]), float(best[1])


def _differences(grid: Array) -> tuple[float, Array, Array]:
    """The value, gradient and curvature at the middle of a grid of 3, or of 3 by 3."""
    lines = np.array([grid] if grid.ndim == 1 else [grid[:, 1], grid[1]])
    curvature = np.diag(lines @ [1, -2, 1])
    if grid.ndim == 2:
        curvature[0, 1] = curvature[1, 0] = (grid[0, 0] + grid[2, 2] - grid[0, 2] - grid[2, 0]) / 4
    return float(lines[0, 1]), lines @ [-0.5, 0, 0.5] / _NUDGE, curvature / _NUDGE**2
