"""Arrays in the form that kernels take: a row for each state or column, holding the n rows of a block."""

import math
import sys
import threading

import numpy as np

from sojourn.common.arrays import Array

ROW_MULTIPLE = 16

_LINE = 8  # float64 values in a cache line
_WORTH_ALIGNING = 512
_MOST_KEPT, _MOST_BUFFERS = 6_000_000, 24  # values and buffers, for each thread


class _Pool(threading.local):
    """Memory that this thread has used before. Touching fresh pages would cost more than most kernels do."""

    def __init__(self) -> None:
        self.buffers: list[Array] = []  # the latest used comes last
        self.idle = self._references([_lined_up(1)][0])

    @staticmethod
    def _references(buffer: Array) -> int:
        """Every view refers to the array that owns the memory, so this shows whether any is still alive."""
        return sys.getrefcount(buffer.base)

    def take(self, size: int) -> Array:
        buffers = self.buffers
        for place in range(len(buffers) - 1, -1, -1):
            if size <= len(buffers[place]) <= 4 * size and self._references(buffers[place]) == self.idle:
                buffers.append(buffers.pop(place))
                return buffers[-1][:size]
        buffers.append(fresh := _lined_up(size + size // 16))  # blocks differ a little in length
        while len(buffers) > _MOST_BUFFERS or sum(map(len, buffers)) > _MOST_KEPT:
            del buffers[0]
        return fresh[:size]


def _lined_up(size: int) -> Array:
    flat = np.empty(size + _LINE)
    return flat[-flat.ctypes.data // flat.itemsize % _LINE :][:size]


_pool = _Pool()


def aligned(*shape: int) -> Array:
    """An uninitialised array that begins on a cache line, so that no vector straddles two.

    A small one is not worth that, unless its rows are whole vectors that a recursion uses at every step.
    """
    size = math.prod(shape)
    if size < _WORTH_ALIGNING and (len(shape) < 3 or shape[-1] < _LINE):
        return np.empty(shape)
    return _pool.take(size).reshape(shape)


def columns(block: Array) -> Array:
    """An (n, D) array as (D, n), padded with zeros to a multiple. The engine's blocks need no copy."""
    n, held = len(block), block.T
    if n % ROW_MULTIPLE == 0 and held.dtype == np.float64 and held.flags.carray:
        return held
    padded = np.zeros((len(held), n + -n % ROW_MULTIPLE))
    padded[:, :n] = held
    return padded
