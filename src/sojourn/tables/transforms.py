"""Differences and windows of one sequence's next rows, given what was carried over from the rows before."""

import numpy as np

from sojourn.common.arrays import Array
from sojourn.tables.windows import Windows


def differenced(previous: Array | None, rows: Array) -> tuple[Array, Array]:
    """Each of the rows (n, D) less its columns' last known values; and those values (D,) after the rows.

    With no `previous` values the sequence begins here, and its first row gives no difference.
    """
    rows = rows if previous is None else np.concatenate([previous[None], rows])
    last_known = np.maximum.accumulate(np.where(np.isnan(rows), 0, np.arange(len(rows))[:, None]))
    known = rows[last_known, np.arange(rows.shape[1])]
    with np.errstate(over="ignore"):
        return rows[1:] - known[:-1], known[-1]


def windowed(rows: dict[str, Array], covariates: tuple[str, ...], size: int) -> dict[str, Array]:
    """The features of each window of `size` rows, and the covariates' means. The rows fill whole windows."""
    windows = Windows(np.array([len(next(iter(rows.values())))]), size)
    modelled = {name: values for name, values in rows.items() if name not in covariates}
    return windows.features(modelled) | {name: windows.mean(rows[name]) for name in covariates}
