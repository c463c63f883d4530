"""The little that code needs to serve both NumPy arrays and PyTorch tensors. It never imports PyTorch."""

import sys
from typing import Any, TypeAlias

import numpy as np

from sojourn.common.arrays import Array

ArrayOrTensor: TypeAlias = Any

_TYPES_IN_COMMON = tuple(map(np.dtype, ("f8", "f4", "i8", "i4", "i2", "i1", "u1", "?")))


def is_tensor(array: object) -> bool:
    return not isinstance(array, np.ndarray) and isinstance(
        array, getattr(sys.modules.get("torch"), "Tensor", ())
    )


def library(array: ArrayOrTensor) -> Any:
    """The module `numpy` or `torch`, for the functions that the two spell alike."""
    return sys.modules["torch"] if is_tensor(array) else np


def on_host(array: ArrayOrTensor) -> Array:
    """As a NumPy array. A tensor that is in the processor's memory is not copied."""
    return array.detach().cpu().numpy() if is_tensor(array) else array  # type: ignore[no-any-return]


def on_device(array: ArrayOrTensor, device: Any) -> Any:
    """As a tensor on a device. Its type is kept, unless PyTorch can do little with that."""
    if is_tensor(array):
        return array.to(device)
    array = np.asarray(array, None if array.dtype in _TYPES_IN_COMMON else float, order="C")
    if min(array.strides, default=0) < 0:  # NumPy ignores the stride of an axis of length 1
        array = array.copy()
    return sys.modules["torch"].tensor(array, device=device)


def beside(array: ArrayOrTensor, other: ArrayOrTensor) -> ArrayOrTensor:
    """`array`, in the library and on the device of `other`."""
    return on_device(array, other.device) if is_tensor(other) else on_host(array)


def as_float64(array: ArrayOrTensor) -> ArrayOrTensor:
    return array.double() if is_tensor(array) else array.astype(float, copy=False)


def sums_of_runs(values: ArrayOrTensor, lengths: Array) -> ArrayOrTensor:
    """The sum of each run of consecutive rows, for `lengths` from 1. The order of addition is fixed."""
    if not is_tensor(values):
        return np.add.reduceat(values, lengths.cumsum() - lengths)
    return library(values).segment_reduce(values, "sum", lengths=beside(lengths, values), unsafe=True)
