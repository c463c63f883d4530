"""From `X`, with `lengths` or `groups`, to `Sequences`. A numeric array is not copied, widened or scanned."""

from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from sojourn.common.arrays import Array
from sojourn.data.sequences import Sequences
from sojourn.errors import DataError


def read_rows(estimator: Any, X: Any, lengths: Any, groups: Any, reset: bool) -> Sequences:
    """With `reset`, the estimator learns the columns' number and names; otherwise they are checked."""
    if lengths is not None and groups is not None:
        raise DataError("give lengths or groups, not both")
    if not holds_sequences(X):
        rows = _table(estimator, X, reset)
        if groups is not None:
            lengths = _lengths_of_groups(groups, len(rows))
        return Sequences(rows, None if lengths is None else np.ravel(lengths))
    if lengths is not None:
        raise DataError("lengths go with stacked rows, but X is already separate sequences")
    return Sequences([_table(estimator, table, reset and number == 0) for number, table in enumerate(X)])


def holds_sequences(X: Any) -> bool:
    """Whether the items of X are tables, rather than rows."""
    if isinstance(X, np.ndarray) and X.dtype != object:
        return X.ndim == 3 and len(X) > 0
    is_listed = isinstance(X, list | tuple) or (isinstance(X, np.ndarray) and X.ndim > 0)
    return is_listed and len(X) > 0 and np.ndim(X[0]) == 2


def choose_lengths(X: Any, y: Any, lengths: Any) -> Any:
    """hmmlearn passes lengths second, where scikit-learn passes a target for each item of X."""
    if y is None:
        return lengths
    second = np.asarray(y)
    if second.shape[:1] == (_count(X),) and (holds_sequences(X) or not (second == 1).all()):
        return lengths
    if lengths is not None:
        raise DataError("lengths were given twice: as the second argument, and by name")
    return second


def _count(X: Any) -> int:
    return len(X) if isinstance(X, list | tuple) else np.shape(X if hasattr(X, "shape") else np.asarray(X))[0]


def _table(estimator: Any, X: Any, reset: bool) -> Array:
    known = vars(estimator)
    is_plain = type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "iuf"
    if (
        is_plain
        and not (reset or "feature_names_in_" in known)
        and known.get("n_features_in_") in (None, X.shape[1])
    ):
        return np.asarray(X)  # scikit-learn would find nothing to say, and take as long as a short call
    if isinstance(X, np.ma.MaskedArray):
        X = np.where(np.ma.getmaskarray(X), np.nan, X.data)
    if isinstance(X, list | tuple) and len(X) > 1 and np.shape(X[0]) != np.shape(X[1]):
        raise DataError("the rows differ in length; give each of several sequences as rows by columns")
    table: Array = validate_data(estimator, X, reset=reset, ensure_all_finite=False)
    return table


def _lengths_of_groups(groups: Any, n_rows: int) -> Array:
    ids = np.asarray(groups)
    if ids.shape != (n_rows,):
        raise DataError(f"groups has shape {ids.shape}, but must name a sequence for each of {n_rows} rows")
    if (missing := ids != ids).any():
        raise DataError("its group is missing", int(missing.argmax()))
    begins = np.append(0, np.flatnonzero(ids[1:] != ids[:-1]) + 1)
    seen = set()
    for row, name in zip(begins.tolist(), ids[begins].tolist(), strict=True):
        if name in seen:
            raise DataError(
                f"group {name!r} comes back after another; sort the rows by group, then time", row
            )
        seen.add(name)
    return np.diff(begins, append=n_rows)
