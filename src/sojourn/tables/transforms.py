"""Differences and windows of one sequence's next rows, given what was carried over from the rows before."""

import numpy as np

from sojourn.common.arrays import Array
from sojourn.tables.windows import Windows


def last_known(values: Array, is_first: Array | bool = False) -> Array:
    """The values (n,) with each NaN replaced by the one before, but never from before a sequence's first."""
    kept = np.where(is_first | ~np.isnan(values), np.arange(len(values)), 0)
    return np.asarray(values[np.maximum.accumulate(kept)])


def differenced(previous: Array | None, rows: Array) -> tuple[Array, Array]:
    """Each of the rows (n, D) less its columns' last known values; and those values (D,) after the rows.

    With no `previous` values the sequence begins here, and its first row gives no difference.
    """
    rows = rows if previous is None else np.concatenate([previous[None], rows])
    known = np.column_stack([last_known(column) for column in rows.T])
    with np.errstate(over="ignore"):
        return rows[1:] - known[:-1], known[-1]


def windowed(rows: dict[str, Array], covariates: tuple[str, ...], size: int) -> dict[str, Array]:
    """The features of each window of `size` rows, and the covariates' means. The rows fill whole windows."""
    windows = Windows(np.array([len(next(iter(rows.values())))]), size)
    modelled = {name: values for name, values in rows.items() if name not in covariates}
    return windows.features(modelled) | {name: windows.mean(rows[name]) for name in covariates}
