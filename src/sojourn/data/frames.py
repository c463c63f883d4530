"""pandas, Polars and Arrow objects, read through narwhals so that none of them is a dependency."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from sojourn.common.arrays import Array
from sojourn.data.integers import concatenate, has_huge
from sojourn.errors import DataError

_TIMES = ("datetime64", "datetime", "date", "period", "timedelta64", "timedelta")  # as pandas infers them


class Frame(Protocol):
    """A pandas, Polars or Arrow table or series."""

    def __array__(self) -> Array: ...

    def __len__(self) -> int: ...


class DaskFrame(Protocol):
    """A Dask frame or series."""

    @property
    def npartitions(self) -> int: ...

    def __getattr__(self, name: str) -> Any: ...


@dataclass(eq=False)
class DaskTable:
    """A Dask frame, with the roles that `Sequences.from_table` gave its columns. No row has been read."""

    frame: DaskFrame = field(repr=False)
    by: str | None
    time: str | None
    names: tuple[str, ...]
    labels: str | None
    weights: str | None = None
    on_workers: Any = field(default=None, repr=False)
    """The frame's partitions once a cluster has shuffled them, kept for as long as this is."""


def is_frame(data: object) -> bool:
    """Whether `data` is a data frame or a series."""
    if type(data).__module__.partition(".")[0] in ("builtins", "numpy", "sojourn"):
        return False
    import narwhals as nw

    return isinstance(nw.from_native(data, allow_series=True, pass_through=True), nw.DataFrame | nw.Series)


def is_dask_frame(data: object) -> bool:
    return type(data).__module__.startswith("dask.dataframe")


def is_series(frame: Any) -> bool:
    import narwhals as nw

    return isinstance(nw.from_native(frame, allow_series=True), nw.Series)


def read(frames: Sequence[Any]) -> tuple[dict[Any, Array], list[Any]]:
    """Stack frames or series into named arrays. Also give each one's pandas index, or None.

    A series without a name has the key None. Missing cells become NaN among numbers, and None elsewhere.
    """
    import narwhals as nw

    tables: list[dict[Any, Array]] = []
    indexes: list[Any] = []
    for frame in frames:
        try:
            held = nw.from_native(frame, allow_series=True, eager_only=True)
        except (TypeError, ValueError) as error:
            raise DataError(f"sequence {len(tables)} cannot be read as a frame: {error}") from None
        series = [held] if isinstance(held, nw.Series) else held.iter_columns()
        tables.append({column.name if column.name != "" else None: _to_array(column) for column in series})
        indexes.append(nw.maybe_get_index(held))
    if len(tables) == 1:
        return tables[0], indexes
    if all(len(table) == 1 for table in tables) and len({name for table in tables for name in table}) > 1:
        tables = [{None: next(iter(table.values()))} for table in tables]
    for number, table in enumerate(tables):
        if table.keys() != tables[0].keys():
            raise DataError(
                f"sequence {number} has columns {list(table)}, but sequence 0 has {list(tables[0])}"
            )
    return {name: concatenate([table[name] for table in tables]) for name in tables[0]}, indexes


def _to_array(series: Any) -> Array:
    values = np.asarray(series.to_numpy())
    if values.dtype.kind == "f" and not series.dtype.is_float() and has_huge(values):
        values = np.array(series.to_list(), dtype=object)  # integers, which a missing cell made floats
    if values.dtype.kind in "OUT" and (missing := series.is_null().to_numpy()).any():
        return np.where(missing, np.array(None), values.astype(object))
    return values


def categories(frame: Any) -> dict[Any, list[Any]]:
    """By name, the categories of each categorical column of a frame or series, in their order."""
    import narwhals.stable.v2 as nw  # the main namespace no longer lists a Categorical's categories

    held = nw.from_native(frame, allow_series=True, eager_only=True)
    kinds = {held.name: held.dtype} if isinstance(held, nw.Series) else held.schema
    return {
        name: (held if isinstance(held, nw.Series) else held.get_column(name)).cat.get_categories().to_list()
        for name, kind in kinds.items()
        if kind in (nw.Categorical, nw.Enum)
    }


def stack_indexes(indexes: Sequence[Any]) -> Any:
    """One pandas index from several; None if any of them is."""
    if any(index is None for index in indexes):
        return None
    return indexes[0].append(list(indexes[1:])) if len(indexes) > 1 else indexes[0]


def shared_index(columns: Iterable[Any]) -> Any:
    """The index of the pandas series among `columns`, if they have the same one."""
    series = [column for column in columns if is_frame(column)]
    if not series:
        return None
    import narwhals as nw

    first, *others = (nw.maybe_get_index(nw.from_native(own, allow_series=True)) for own in series)
    return first if first is not None and all(map(first.equals, others)) else None


def holds_times(index: Any) -> bool:
    return index is not None and index.inferred_type in _TIMES


def time_ranks(index: Any) -> Array | None:
    """Each row's rank in time, and -1 for NaT. None unless `index` holds times that may be out of order."""
    if not holds_times(index) or index.is_monotonic_increasing:
        return None
    try:
        return np.asarray(index.factorize(sort=True)[0])
    except TypeError as error:
        raise DataError(f"the times in the index cannot be put in order: {error}") from None


def tabulate(values: Array, index: Any, names: Sequence[Any]) -> Any:
    """`values` as a pandas frame if the data came with a pandas index, else as they are."""
    if index is None:
        return values
    import narwhals as nw

    pandas = nw.dependencies.get_pandas()
    return pandas.DataFrame(values, index=index, columns=list(names), copy=False)
