"""Integers past 2^53, such as ids and nanosecond times, which conversion to floats would merge."""

from collections.abc import Sequence

import numpy as np

from sojourn.common.arrays import Array

HUGE = 2**53


def has_huge(values: Array) -> bool:
    """Whether any finite number is so large that a float cannot tell it from the next integer."""
    return bool((((values >= HUGE) | (values <= -HUGE)) & np.isfinite(values)).any())


def concatenate(arrays: Sequence[Array]) -> Array:
    """As `np.concatenate`, but giving objects where that would turn huge integers into floats."""
    joined = np.concatenate(arrays)
    if joined.dtype.kind == "f" and any(own.dtype.kind in "iu" and has_huge(own) for own in arrays):
        return np.concatenate(arrays, dtype=object)
    return joined
