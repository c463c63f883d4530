"""`Restricted`: a constraint under which some entries of a parameter are held still, and some are equal."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sojourn.common.arrays import Array, divide
from sojourn.errors import ModelError
from sojourn.parameters.component import Declared
from sojourn.parameters.constraints import Covariance, Real, Simplex, Tied


@dataclass(frozen=True, eq=False)
class Restricted(Real):
    """Its vector has one number for each group of the `inner` constraint's numbers.

    Attributes:
        is_held: In the parameter's shape: the entries that keep their values in `like`.
        groups: For each of the inner numbers, its group; or -1 if it is held.
    """

    inner: Real
    is_held: Array
    groups: Array

    @classmethod
    def of(cls, item: Declared, is_held: Array, ties: list[list[Array]]) -> Self:
        """`ties` has lists of masks, whose entries are to be equal in order."""
        from scipy.sparse import coo_array, csgraph

        inner = item.constraint
        size = inner.count(like := _without_held(inner, is_held, item.value))
        generic = inner.unpack(np.random.default_rng(0).uniform(0.1, 1, size), like)

        def numbers_behind(mask: Array) -> Array:
            weights = mask * np.random.default_rng(1).uniform(1, 2, mask.shape)
            return np.flatnonzero(inner.pull_back(weights, generic, like))

        pairs = [np.zeros((2, 0), np.intp)]
        if not isinstance(inner, Simplex):  # node `size` stands for whatever is held
            pairs.append(np.array(np.broadcast_arrays(numbers_behind(is_held), size)))
        for masks in ties:
            each = [own for own in map(numbers_behind, masks) if len(own)]
            if len(set(map(len, each))) > 1:
                raise ModelError(
                    f"{item.path} cannot be shared, as its states differ in which entries are free"
                )
            pairs += [np.array([each[0], other]) for other in each[1:]]
        ends = np.hstack(pairs)
        graph = coo_array((np.ones(ends.shape[1]), tuple(ends)), shape=(size + 1, size + 1))
        labels = csgraph.connected_components(graph, directed=False)[1]
        groups = np.unique(np.where(labels == labels[-1], -1, labels), return_inverse=True)[1][:-1] - 1
        return cls(inner, is_held, groups)

    @property
    def has_units(self) -> bool:
        return self.inner.has_units

    def _visible(self, value: Array) -> Array:
        return _without_held(self.inner, self.is_held, value)

    def _by_group(self, numbers: Array) -> Array:
        return np.bincount(self.groups + 1, numbers, 1)[1:]

    def count(self, value: Array) -> int:
        return int(self.groups.max(initial=-1)) + 1

    def pack(self, value: Array, like: Array) -> Array:
        """A value whose entries are not equal where they should be gets their mean."""
        numbers = self.inner.pack(self._visible(value), self._visible(like))
        return np.asarray(self._by_group(numbers) / self._by_group(np.ones(len(numbers))))

    def unpack(self, vector: Array, like: Array) -> Array:
        visible, is_free = self._visible(like), self.groups >= 0
        numbers = self.inner.pack(visible, visible).copy()
        numbers[is_free] = vector[self.groups[is_free]]
        value = self.inner.unpack(numbers, visible)
        if isinstance(self.inner, Simplex):
            value = value * visible.sum(axis=-1, keepdims=True)
        return np.where(self.is_held, like, value)

    def pull_back(self, gradient: Array, value: Array, like: Array) -> Array:
        return self._by_group(self.inner.pull_back(gradient, self._visible(value), self._visible(like)))


def _without_held(inner: Real, is_held: Array, value: Array) -> Array:
    """A simplex is kept off its held entries by taking them for structural zeros."""
    return np.where(is_held, 0.0, value) if isinstance(inner, Simplex) else value


def count_joint_axes(constraint: Real) -> int:
    """How many of a parameter's last axes its constraint binds together."""
    inner = constraint.inner if isinstance(constraint, Tied) else constraint
    return 2 if isinstance(inner, Covariance) else int(isinstance(inner, Simplex))


def with_held(item: Declared, is_held: Array, held: Array) -> Array:
    """The parameter's value with these entries of `held`, checked. The rest of a simplex makes room."""
    value = item.value
    if isinstance(item.constraint, Simplex):
        room = value.sum(axis=-1, keepdims=True) - np.sum(held, axis=-1, where=is_held, keepdims=True)
        value = value * divide(room, np.sum(value, axis=-1, where=~is_held, keepdims=True))
    return item.constraint.check(item.path, np.where(is_held, held, value))
