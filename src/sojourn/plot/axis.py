"""The horizontal axis of a timeline, cut into few enough bins that any length draws quickly."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator
from numpy.typing import ArrayLike, NDArray

from sojourn.data.sequences import Sequences
from sojourn.errors import DataError

MAX_BINS = 6000  # several to a pixel


@dataclass(frozen=True)
class TimeAxis:
    """Bin i holds the rows from `starts[i]` on, and spans `edges[i]` to `edges[i + 1]` about `positions[i]`.

    Times that do not rise, as in stacked sequences, only label the rows, which are then evenly spaced.
    """

    starts: NDArray[np.int64]
    sizes: NDArray[np.int64]
    positions: NDArray[np.float64]
    edges: NDArray[np.float64]
    times: NDArray[Any] | None
    is_to_scale: bool

    @classmethod
    def of(cls, n_rows: int, times: ArrayLike | None, n_bins: int = MAX_BINS) -> Self:
        if n_rows == 0:
            raise DataError("there is nothing to plot")
        stamps = None if times is None else np.asarray(_local_times(times))
        if stamps is not None and stamps.dtype.kind not in "iufM":
            stamps = stamps.astype("datetime64[us]")
        if stamps is not None and stamps.shape != (n_rows,):
            raise DataError(f"there are {n_rows} steps but times has shape {stamps.shape}")
        is_to_scale = stamps is not None and bool((stamps[1:] > stamps[:-1]).all())

        def coordinates(rows: NDArray[np.int64]) -> NDArray[np.float64]:
            at = stamps[rows] if stamps is not None and is_to_scale else rows
            return np.asarray(dates.date2num(at) if at.dtype.kind == "M" else at, dtype=np.float64)  # type: ignore[no-untyped-call]

        bounds = np.linspace(0, n_rows, min(n_rows, n_bins) + 1).astype(np.int64)
        firsts, lasts = coordinates(bounds[:-1]), coordinates(bounds[1:] - 1)
        margin = (lasts[-1] - firsts[0]) / (n_rows - 1) / 2 if n_rows > 1 else 0.5
        edges = np.r_[firsts[0] - margin, (lasts[:-1] + firsts[1:]) / 2, lasts[-1] + margin]
        return cls(bounds[:-1], np.diff(bounds), (firsts + lasts) / 2, edges, stamps, is_to_scale)

    def means(self, values: NDArray[Any]) -> NDArray[np.float64]:
        """The mean of each bin's rows."""
        sums = np.add.reduceat(values, self.starts, dtype=np.float64)
        return np.asarray((sums.T / self.sizes).T)

    def label(self, ax: Axes) -> None:
        """Set the limits and the ticks."""
        ax.set_xlim(self.edges[0], self.edges[-1])
        if self.times is not None and not self.is_to_scale:
            ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
            ax.xaxis.set_major_formatter(FuncFormatter(lambda row, _: _time_at(self.times, round(row))))
        elif self.times is not None and self.times.dtype.kind == "M":
            locator = dates.AutoDateLocator()  # type: ignore[no-untyped-call]
            ax.xaxis.set_major_locator(locator)
            ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
        elif self.times is None or self.times.dtype.kind in "iu":
            ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))


def times_of(data: Sequences, times: ArrayLike | None) -> Any:
    """The time of each stacked row, or None.

    It comes from `times`, which go with the rows as they were given, or else from a pandas index of times or
    numbers.
    """
    if times is not None:
        if data.order is None:
            return times
        if np.shape(times) != (data.n_rows,):
            raise DataError(f"there are {data.n_rows} steps but times has shape {np.shape(times)}")
        return np.asarray(_local_times(times))[data.order]
    stamps = _local_times(data.index)
    return stamps if getattr(getattr(stamps, "dtype", None), "kind", "O") in "iufM" else None


def _local_times(times: Any) -> Any:
    """pandas' periods and zoned times as plain local times."""
    if getattr(times, "tz", None) is not None:
        return times.tz_localize(None)
    return times.to_timestamp() if type(times).__name__ == "PeriodIndex" else times


def _time_at(times: Any, row: int) -> str:
    if not 0 <= row < len(times):
        return ""
    if times.dtype.kind == "M":
        return str(np.datetime_as_string(times[row], unit="auto")).replace("T", "\n")
    return f"{times[row]:.10g}"
