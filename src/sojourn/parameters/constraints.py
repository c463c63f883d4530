"""The sets that parameters live in: how to check a value, count its freedom, and map it to the real line."""

from dataclasses import dataclass

import numpy as np

from sojourn.common.arrays import Array, divide
from sojourn.errors import ModelError
from sojourn.kernels.emission.cholesky import is_definite
from sojourn.kernels.estimates import normalised_rows

_LARGEST_LOG = 700.0
_SMALLEST = float(np.exp(-_LARGEST_LOG))
_LEAST_EXTRAPOLATED = 1e-20  # a smaller probability changes no likelihood, and would be slow to come back
_STEP = 1e-4  # for differences of `unpack`


def refuse(name: str, value: Array, bad: Array, why: str) -> None:
    """Raise an error that names the first bad entry, if there is one."""
    if bad.any():
        index = np.unravel_index(np.argmax(bad), bad.shape)
        raise ModelError(f"{_entry(name, index)} is {value[index]:.10g}, {why}")


def _entry(name: str, index: tuple[np.intp, ...]) -> str:
    return f"{name}[{', '.join(map(str, index))}]" if index else name


def _exp(vector: Array) -> Array:
    return np.asarray(np.exp(np.minimum(np.maximum(vector, -_LARGEST_LOG), _LARGEST_LOG)))


def _log(value: Array) -> Array:
    return np.asarray(np.log(np.maximum(value, _SMALLEST)))


class Real:
    """Any finite number; the base of all constraints.

    `pack` and `unpack` map a value to and from a vector of `count` unconstrained numbers. Both are given a
    value `like`, which supplies the shape and the structural zeros.

    Examples:
        >>> sj.Real().count(np.zeros((2, 3)))
        6
    """

    def __init_subclass__(cls) -> None:
        # An inherited chain rule or shortcut would be that of another `unpack`.
        for name, general in (("pull_back", _pull_back_by_differences), ("extrapolate", Real.extrapolate)):
            maker = next(base for base in cls.__mro__ if {"unpack", name} & vars(base).keys())
            if name not in vars(maker):
                setattr(cls, name, general)

    @property
    def has_units(self) -> bool:
        """Whether the vector holds the values themselves, rather than logarithms, logits or angles."""
        return True

    def check(self, name: str, value: Array) -> Array:
        """Return the value, tidied if need be, or raise a ModelError."""
        refuse(name, value, ~np.isfinite(value), "not a finite number")
        return value

    def count(self, value: Array) -> int:
        """How many of the value's numbers are free."""
        return value.size

    def pack(self, value: Array, like: Array) -> Array:
        """The value as `count` unconstrained numbers."""
        return value.ravel()

    def unpack(self, vector: Array, like: Array) -> Array:
        """The inverse of `pack`."""
        return vector.reshape(like.shape)

    def pull_back(self, gradient: Array, value: Array, like: Array) -> Array:
        """The chain rule: from a derivative by each entry of `value`, to one by its packed vector.

        A subclass that defines `unpack` and not this gets it from differences of `unpack`.
        """
        return gradient.ravel()

    def extrapolate(self, before: Array, after: Array, shares: Array, like: Array) -> Array:
        """A value beyond `after`, by a share of the step from `before` among the unconstrained numbers.

        `shares` (R, 1) has one for each of R equal slices along the values' first axis.
        """
        vector = _beyond(self.pack(before, like), self.pack(after, like), shares)
        return self.unpack(vector, like)


def _beyond(before: Array, after: Array, shares: Array) -> Array:
    return np.asarray(after + ((after - before).reshape(len(shares), -1) * shares).reshape(after.shape))


def _pull_back_by_differences(constraint: Real, gradient: Array, value: Array, like: Array) -> Array:
    vector = constraint.pack(value, like)
    pulled = np.empty(len(vector))
    for i, step in enumerate(_STEP * np.maximum(1, _STEP * np.abs(vector))):
        up, down = vector.copy(), vector.copy()
        up[i] += step
        down[i] -= step
        rise = constraint.unpack(up, like) - constraint.unpack(down, like)
        pulled[i] = np.sum(gradient * rise, where=rise != 0) / (up[i] - down[i])
    return pulled


def wrapped(angle: Array) -> Array:
    """The same direction, between -pi and pi."""
    return np.asarray(angle - 2 * np.pi * np.round(angle / (2 * np.pi)))


class Angle(Real):
    """A direction in radians. It is packed as the turn nearest to `like`, so that steps stay short."""

    has_units = False

    def pack(self, value: Array, like: Array) -> Array:
        return np.asarray(like + wrapped(value - like)).ravel()

    def unpack(self, vector: Array, like: Array) -> Array:
        return wrapped(vector).reshape(like.shape)

    def pull_back(self, gradient: Array, value: Array, like: Array) -> Array:
        return gradient.ravel()


@dataclass(frozen=True)
class Positive(Real):
    """Numbers above zero. Optimisers see their logarithms.

    Args:
        or_zero: Whether zero is allowed too.

    Examples:
        >>> sj.Positive().unpack(np.zeros(2), like=np.empty(2))
        array([1., 1.])
    """

    or_zero: bool = False
    has_units = False

    def check(self, name: str, value: Array) -> Array:
        refuse(name, super().check(name, value), value < 0, "but must not be negative")
        if not self.or_zero:
            refuse(name, value, value == 0, "but must be positive")
        return value

    def pack(self, value: Array, like: Array) -> Array:
        return _log(value).ravel()

    def unpack(self, vector: Array, like: Array) -> Array:
        return _exp(vector).reshape(like.shape)

    def pull_back(self, gradient: Array, value: Array, like: Array) -> Array:
        return np.ravel(gradient * value)


@dataclass(frozen=True)
class Probability(Real):
    """Each entry lies in [0, 1]. Optimisers see their logits.

    Args:
        structural: Whether entries of exactly 0 or 1 are kept, and not counted.

    Examples:
        >>> sj.Probability(structural=True).count(np.array([0.0, 0.3]))
        1
    """

    structural: bool = False
    has_units = False

    def check(self, name: str, value: Array) -> Array:
        refuse(name, super().check(name, value), value < 0, "but a probability cannot be negative")
        refuse(name, value, value > 1, "but a probability cannot exceed 1")
        return value

    def _free(self, like: Array) -> Array:
        return (like > 0) & (like < 1) if self.structural else np.ones(like.shape, bool)

    def count(self, value: Array) -> int:
        return int(self._free(value).sum())

    def pack(self, value: Array, like: Array) -> Array:
        return np.asarray((_log(value) - np.log(np.maximum(1 - value, 2.0**-50)))[self._free(like)])

    def unpack(self, vector: Array, like: Array) -> Array:
        value = like.copy()
        value[self._free(like)] = 1 / (1 + _exp(-vector))
        return value

    def pull_back(self, gradient: Array, value: Array, like: Array) -> Array:
        # A large logit rounds to a probability of 1, where the gradient need not be finite.
        return np.asarray(np.where(value < 1, gradient, 0.0) * value * (1 - value))[self._free(like)]


class Simplex(Real):
    """Probabilities that sum to 1 along the last axis. Zeros are structural: kept, and not counted.

    Examples:
        >>> sj.Simplex().count(np.array([[0.9, 0.1], [0.0, 1.0]]))
        1
    """

    has_units = False

    def check(self, name: str, value: Array, total: Array | float = 1.0) -> Array:
        refuse(name, super().check(name, value), value < 0, "but a probability cannot be negative")
        sums = value.sum(axis=-1)
        error = np.abs(sums - total)
        if (error < 1e-12).all():  # left alone, so that a saved model comes back bit for bit
            return value
        if (bad := error > _rounding_slack(value)).any():
            index = np.unravel_index(np.argmax(bad), bad.shape)
            wanted = np.broadcast_to(total, sums.shape)[index]
            raise ModelError(f"{_entry(name, index)} sums to {sums[index]:.10g}, not {wanted:.10g}")
        return np.asarray(value * np.where(error < 1e-12, 1.0, divide(total, sums))[..., None])

    @staticmethod
    def _free(like: Array) -> tuple[Array, Array]:
        """Each row's largest entry is its reference; the other positive ones are free."""
        reference = np.arange(like.shape[-1]) == like.argmax(axis=-1)[..., None]
        return (like > 0) & ~reference, reference

    def count(self, value: Array) -> int:
        return int(self._free(value)[0].sum())

    def pack(self, value: Array, like: Array) -> Array:
        free, reference = self._free(like)
        logs = _log(value)
        return np.asarray((logs - logs[reference].reshape(*like.shape[:-1], 1))[free])

    def unpack(self, vector: Array, like: Array) -> Array:
        logs = np.zeros(like.shape)
        logs[self._free(like)[0]] = vector
        odds = np.where(like > 0, _exp(logs - logs.max(axis=-1, keepdims=True)), 0.0)
        return divide(odds, odds.sum(axis=-1, keepdims=True))

    def extrapolate(self, before: Array, after: Array, shares: Array, like: Array) -> Array:
        """Ratios serve as well as the packed log-odds, and take less work."""
        factors = (after / np.maximum(before, _SMALLEST)).reshape(len(shares), -1) ** shares
        return normalised_rows(after * factors.reshape(after.shape), after, 0.0, _LEAST_EXTRAPOLATED)

    def pull_back(self, gradient: Array, value: Array, like: Array) -> Array:
        """Rows of `value` may be scaled to another sum, as those of a matrix with end probabilities are."""
        by_log, shares = gradient * value, divide(value, value.sum(axis=-1, keepdims=True))
        return np.asarray((by_log - shares * by_log.sum(axis=-1, keepdims=True))[self._free(like)[0]])


def _rounding_slack(rows: Array) -> Array:
    """How far each row's sum may be off, if the row was rounded to the decimals that it shows."""
    slack, rows = np.zeros(rows.shape[:-1]), np.minimum(rows, 2.0)  # a huge entry would overflow in rounding
    for decimals in (6, 5, 4, 3, 2):
        shown = np.isclose(rows, rows.round(decimals), rtol=1e-7, atol=0).all(axis=-1)
        slack[shown] = rows.shape[-1] * 0.5 * 10.0**-decimals
    return np.asarray(np.clip(slack, 1e-3, 0.05) + 1e-9)


class Covariance(Real):
    """Symmetric, positive definite matrices on the last two axes. Optimisers see their Cholesky factors.

    Examples:
        >>> sj.Covariance().count(np.eye(3))
        6
    """

    has_units = False

    def check(self, name: str, value: Array) -> Array:
        variances = super().check(name, value).diagonal(axis1=-2, axis2=-1)
        refuse(name, value, (value <= 0) & np.eye(value.shape[-1], dtype=bool), "but must be positive")
        scale = np.sqrt(variances)[..., None] * np.sqrt(variances)[..., None, :]
        mirrored = value.swapaxes(-1, -2)
        refuse(name, value, np.abs(value - mirrored) > 1e-6 * scale, "so the matrix is not symmetric")
        smallest = np.linalg.eigvalsh(value / scale)[..., 0]
        if (bad := smallest < 1e-15).any():
            index = np.unravel_index(np.argmax(bad), bad.shape)
            raise ModelError(f"{_entry(name, index)} is not positive definite")
        return np.asarray((value + mirrored) / 2)

    def count(self, value: Array) -> int:
        return int(value.size * (value.shape[-1] + 1) // (2 * value.shape[-1]))

    def pack(self, value: Array, like: Array) -> Array:
        factor = np.linalg.cholesky(value)
        diagonal = factor.diagonal(axis1=-2, axis2=-1)[..., None]
        free = np.where(np.eye(value.shape[-1], dtype=bool), np.log(diagonal), factor / diagonal)
        return np.asarray(free[..., *np.tril_indices(value.shape[-1])].ravel())

    def unpack(self, vector: Array, like: Array) -> Array:
        size, free = like.shape[-1], np.zeros(like.shape)
        free[..., *np.tril_indices(size)] = vector.reshape(*like.shape[:-2], -1)
        diagonal = _exp(2 * free.diagonal(axis1=-2, axis2=-1))[..., None] ** 0.5
        factor = np.where(np.eye(size, dtype=bool), 1.0, free) * diagonal
        return np.asarray(factor @ factor.swapaxes(-1, -2))

    def extrapolate(self, before: Array, after: Array, shares: Array, like: Array) -> Array:
        """A straight line spares the factoring. A matrix that it would halve in some direction stays put."""
        beyond, size = _beyond(before, after, shares), after.shape[-1]
        is_safe = is_definite((beyond - after / 2).reshape(-1, size, size), 0.0)
        return np.where(is_safe.reshape(*after.shape[:-2], 1, 1), beyond, after)

    def pull_back(self, gradient: Array, value: Array, like: Array) -> Array:
        size, factor = value.shape[-1], np.linalg.cholesky(value)
        by_factor = (gradient + gradient.swapaxes(-1, -2)) @ factor
        by_log_diagonal = (by_factor * factor).sum(axis=-1, keepdims=True)  # it scales a whole row
        diagonal = factor.diagonal(axis1=-2, axis2=-1)[..., None]
        free = np.where(np.eye(size, dtype=bool), by_log_diagonal, by_factor * diagonal)
        return np.asarray(free[..., *np.tril_indices(size)].ravel())


@dataclass(frozen=True)
class Tied(Real):
    """Another constraint, with one value shared along an axis.

    Args:
        inner: The constraint on the shared value.
        axis: The axis along which it repeats. The default suits one value for all states.

    Examples:
        >>> sj.Tied(sj.Positive()).count(np.ones((4, 2)))
        2
    """

    inner: Real
    axis: int = 0

    @property
    def has_units(self) -> bool:
        return self.inner.has_units

    def _shared(self, value: Array) -> Array:
        return value.take([0], axis=self.axis)

    def check(self, name: str, value: Array) -> Array:
        value = self.inner.check(name, value)
        refuse(name, value, value != self._shared(value), "but is tied to a different value")
        return value

    def count(self, value: Array) -> int:
        return self.inner.count(self._shared(value))

    def pack(self, value: Array, like: Array) -> Array:
        return self.inner.pack(self._shared(value), self._shared(like))

    def unpack(self, vector: Array, like: Array) -> Array:
        return np.broadcast_to(self.inner.unpack(vector, self._shared(like)), like.shape).copy()

    def extrapolate(self, before: Array, after: Array, shares: Array, like: Array) -> Array:
        """Equal values stay equal, so each slice keeps its own."""
        return self.inner.extrapolate(before, after, shares, like)

    def pull_back(self, gradient: Array, value: Array, like: Array) -> Array:
        total = gradient.sum(axis=self.axis, keepdims=True)
        return self.inner.pull_back(total, self._shared(value), self._shared(like))
