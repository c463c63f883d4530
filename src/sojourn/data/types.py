"""The types of the data that public functions take, and of the tables that they give."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from sojourn.common.arrays import Array, FloatArray
from sojourn.data.frames import DaskFrame, DaskTable, Frame
from sojourn.data.sequences import Sequences

if TYPE_CHECKING:
    from pandas import DataFrame as PandasFrame
    from pandas import Series as PandasSeries

    from sojourn.partitions.base import Partitions
else:  # pandas is no dependency, partitions are a higher layer, and these are only named in annotations
    PandasFrame, PandasSeries = type("DataFrame", (), {}), type("Series", (), {})
    Partitions = type("Partitions", (), {})


PlainData: TypeAlias = Array | str | Sequence[float] | Sequence[str] | Sequence[Array]
"""Data that have no pandas index, so that their results are NumPy arrays."""

SequenceData: TypeAlias = Sequences | Frame | str | Sequence[object] | Mapping[str, Any]
"""Data in memory, in any form that `Sequences` takes."""

PartitionedData: TypeAlias = (
    SequenceData
    | Iterable[Sequences]
    | Callable[[], Iterable[Sequences]]
    | DaskFrame
    | DaskTable
    | Partitions
)
"""Data in memory, a source of `Sequences` that can be read again and again, a Dask frame, or partitions."""

ByRow: TypeAlias = FloatArray | PandasFrame
"""A row for each row of the data: a pandas frame if the data had a pandas index, and otherwise an array."""

__all__ = ["ByRow", "PandasFrame", "PandasSeries", "PartitionedData", "PlainData", "SequenceData"]
