"""Where animals went, coloured by state."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import ScalarFormatter

from sojourn.common import limits
from sojourn.common.arrays import Array, ArrayLike
from sojourn.data.column import UNKNOWN
from sojourn.data.types import SequenceData
from sojourn.errors import DataError
from sojourn.plot.style import FAINT, INK, add_state_legend, as_text, axes_or_new, state_colors
from sojourn.tasks.movement import Positions

_STEPS_IN_A_LINE = 5000  # Matplotlib can fail to render a much longer line that crosses itself
_MOST_AS_VECTORS = 20_000  # rows; more would make a huge SVG or PDF
_LABELS_ACROSS = 5  # coordinates are long numbers, and more would run together
_MOST_STRETCH = 10.0  # of latitude against longitude, which would grow without bound at a pole


def state_map(
    positions: SequenceData,
    states: ArrayLike,
    names: Sequence[object] | None = None,
    *,
    columns: Sequence[str] | None = None,
    geographic: bool | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each position, and the step from it, in the colour of its state. A ring marks each animal's first.

    Args:
        positions: As for `steps_and_angles`. Missing positions leave gaps.
        states: (T,) the states' numbers, in the order of the given rows. -1 is drawn in grey.
        names: One for each state; by default, their numbers.
        columns: As for `steps_and_angles`.
        geographic: Likewise.
        ax: Where to draw; by default, a new figure.

    Returns:
        The axes.

    Examples:
        >>> from sojourn import plot
        >>> ax = plot.state_map({"lon": [7.1, 7.2, 7.9], "lat": [46.0, 46.1, 46.5]}, [0, 1, 1])
        >>> ax.get_xlabel()
        'lon'
    """
    places = Positions.of(positions, columns, geographic)
    data, is_known = places.data, ~np.isnan(places.x)
    path = _read_states(states, data.n_rows, limits.CHAIN_STATES if names is None else len(names))
    path = path if data.order is None else path[data.order]
    names = range(path.max() + 1) if names is None else names
    if not is_known.any():
        raise DataError("every position is missing, so there is nothing to draw")

    here = np.column_stack([_side_by_side(places.x) if places.is_geographic else places.x, places.y])
    steps = np.diff(here, axis=0, append=np.nan)
    steps[data.stops - 1] = np.nan
    if places.is_geographic:
        steps[:, 0] = _wrapped(steps[:, 0])
    strokes = np.stack([here, here + steps, np.full_like(here, np.nan)], axis=1)

    ax, colors = axes_or_new(ax, (7, 6)), [*state_colors(len(names)), FAINT]
    is_large = data.n_rows > _MOST_AS_VECTORS
    for state in np.unique(path):
        own = strokes[path == state]
        for first in range(0, len(own), _STEPS_IN_A_LINE):
            line = own[first : first + _STEPS_IN_A_LINE].reshape(-1, 2)
            ax.plot(*line.T, color=colors[state], linewidth=0.8, rasterized=is_large)
        # Above all lines, so that long steps do not hide the places where an animal stayed.
        ax.plot(*own[:, 0].T, ".", color=colors[state], markersize=2.5, zorder=2.1, rasterized=is_large)
    animals = np.arange(len(data)).repeat(data.lengths)[is_known]
    firsts = here[is_known][np.diff(animals, prepend=-1) > 0]
    ax.plot(*firsts.T, "o", color=INK, fillstyle="none", zorder=2.2)
    _label_axes(ax, places)
    add_state_legend(ax, names)
    return ax


def _read_states(states: ArrayLike, n_rows: int, n_states: int) -> Array:
    path = np.asarray(states)
    if path.shape != (n_rows,) or path.dtype.kind not in "iu":
        raise DataError(f"states must be {n_rows:,} whole numbers, one for each position, not {states!r:.60}")
    if (bad := (path < UNKNOWN) | (path >= n_states)).any():
        at = bad.argmax()
        raise DataError(f"states[{at}] is {path[at]}, but must be from -1 to {n_states - 1}")
    return path.astype(np.intp)


def _wrapped(degrees: Array | float) -> Array:
    """The same angles, above -180 and up to 180."""
    return np.asarray(180 - (180 - degrees) % 360)


def _side_by_side(longitudes: Array) -> Array:
    """The same longitudes, with the map's edge in the widest gap between them and not at the date line."""
    wrapped = _wrapped(longitudes)
    distinct = np.unique(wrapped[~np.isnan(wrapped)])
    west = distinct[np.diff(distinct, prepend=distinct[-1] - 360).argmax()]
    return np.where(wrapped < west, wrapped + 360, wrapped)


class _LongitudeFormatter(ScalarFormatter):
    """Labels 181 degrees east as -179."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return super().__call__(float(_wrapped(x)), pos)


class _LatitudeFormatter(ScalarFormatter):
    """Leaves the margin beyond a pole without labels."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return super().__call__(x, pos) if abs(x) <= 90 else ""


def _label_axes(ax: Axes, places: Positions) -> None:
    """Name the coordinates, and give a distance the same length on both axes at the middle latitude."""
    titles, stretch = ("x", "y"), 1.0
    if places.is_geographic:
        middle = (np.nanmin(places.y) + np.nanmax(places.y)) / 2
        titles, stretch = ("longitude", "latitude"), min(1 / np.cos(np.radians(middle)), _MOST_STRETCH)
        ax.xaxis.set_major_formatter(_LongitudeFormatter())
        ax.yaxis.set_major_formatter(_LatitudeFormatter())
    east, north = map(as_text, places.data.names or titles)
    ax.set(xlabel=east, ylabel=north)
    ax.ticklabel_format(style="plain", useOffset=False)
    ax.locator_params("x", nbins=_LABELS_ACROSS)
    ax.set_aspect(stretch, adjustable="datalim")
