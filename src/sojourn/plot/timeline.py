"""Observations, states and state probabilities against time."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from numpy.typing import ArrayLike, NDArray

from sojourn.data.column import UNKNOWN, Column
from sojourn.errors import DataError
from sojourn.plot.axis import TimeAxis
from sojourn.plot.style import INK, add_state_legend, as_text, axes_or_new, state_colors

_SHADE_ALPHA = 0.3
_MAX_SYMBOL_ROWS = 20
_BINS_APART = 700  # more than these overlap, and are drawn fainter
_MAX_DIVIDERS = 100


def series(values: ArrayLike, *, times: ArrayLike | None = None, ax: Axes | None = None) -> Axes:
    """Draw one column of numbers as a line, or of symbols as dots. Missing values leave gaps."""
    heights = np.asarray(values)
    if heights.ndim != 1:
        raise DataError(f"plot one column at a time, not an array of shape {heights.shape}")
    axis, ax = TimeAxis.of(len(heights), times), axes_or_new(ax)
    axis.label(ax)
    if heights.dtype.kind in "OUS":
        column = Column(heights, "the series")
        symbols = column.distinct()
        mark_symbols(ax, axis, column.encode(symbols, missing=UNKNOWN), symbols)
        return ax
    # Each bin's lowest and highest value, so that no spike is lost.
    extremes = [extreme.reduceat(heights, axis.starts) for extreme in (np.fmin, np.fmax)]
    ax.plot(np.repeat(axis.positions, 2), np.column_stack(extremes).ravel(), color=INK, linewidth=0.8)
    drawn = np.r_[False, ~np.isnan(extremes[0]), False]
    if (alone := drawn[1:-1] & ~drawn[:-2] & ~drawn[2:]).any():  # a line cannot show a value between gaps
        ax.plot(axis.positions[alone], extremes[0][alone], ".", color=INK, markersize=2)
    return ax


def mark_symbols(ax: Axes, axis: TimeAxis, codes: NDArray[Any], symbols: Sequence[object]) -> None:
    """A row for each symbol, marked more darkly where it fills more of a bin. Code -1 is missing."""
    n_rows = min(len(symbols), _MAX_SYMBOL_ROWS)  # beyond which neighbours in the list share a row
    rows = np.r_[np.arange(len(symbols)) * n_rows // max(1, len(symbols)), n_rows]
    counts = [np.bincount(rows[steps], minlength=n_rows + 1) for steps in np.split(codes, axis.starts[1:])]
    shares = np.array(counts)[:, :-1] / axis.sizes[:, None]
    bins, heights = np.nonzero(shares)
    colors = to_rgba_array(INK).repeat(len(bins), axis=0)
    colors[:, 3] = shares[bins, heights] * min(1, _BINS_APART / len(shares) + 0.1)
    ax.scatter(axis.positions[bins], heights, 64, colors, marker="|", linewidths=1, rasterized=True)
    ax.set_ylim(-0.5, max(1, n_rows) - 0.5)
    ticked = symbols if len(symbols) <= _MAX_SYMBOL_ROWS else []
    ax.set_yticks(range(len(ticked)), [as_text(symbol) for symbol in ticked])


def shade(
    states: ArrayLike,
    names: Sequence[object] | None = None,
    *,
    times: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Colour the background by state. With `names`, one for each state, add a legend."""
    path = np.asarray(states)
    axis, ax = TimeAxis.of(len(path), times), axes_or_new(ax)
    n_states = int(path.max()) + 1 if names is None else len(names)
    paint_states(ax, axis, path, n_states, (0, 1), _SHADE_ALPHA)
    if names is not None:
        add_state_legend(ax, names, _SHADE_ALPHA)
    axis.label(ax)
    return ax


def paint_states(
    ax: Axes, axis: TimeAxis, path: NDArray[Any], n_states: int, band: tuple[float, float], alpha: float
) -> None:
    """Colour a band, (bottom, height) in the axes, by each bin's commonest state; -1 is blank."""
    commonest = np.array([np.bincount(steps + 1).argmax() - 1 for steps in np.split(path, axis.starts[1:])])
    changes = np.flatnonzero(np.r_[True, np.diff(commonest) != 0, True])
    spans = list(zip(axis.edges[changes[:-1]], np.diff(axis.edges[changes]), strict=True))
    colors = np.array([*state_colors(n_states), "white"])[commonest[changes[:-1]]].tolist()
    ax.broken_barh(
        spans,
        band,
        transform=ax.get_xaxis_transform(),
        facecolors=colors,
        alpha=alpha,
        linewidth=0,
        zorder=0,
    )


def probabilities(values: ArrayLike, *, times: ArrayLike | None = None, ax: Axes | None = None) -> Axes:
    """Stack the states' probabilities, of shape (T, K), from state 0 upwards."""
    table = np.asarray(values, dtype=np.float64)
    if table.ndim != 2:
        raise DataError(f"probabilities must have shape (steps, states), not {table.shape}")
    axis, ax = TimeAxis.of(len(table), times), axes_or_new(ax)
    means = axis.means(table)
    layers = np.vstack([means, means[-1]]).T
    ax.stackplot(axis.edges, layers, step="post", colors=state_colors(len(layers)), alpha=0.8, linewidth=0)
    ax.set(ylim=(0, 1), ylabel="probability")
    axis.label(ax)
    return ax


def regimes(
    columns: Mapping[str, ArrayLike],
    states: ArrayLike,
    state_probabilities: ArrayLike,
    names: Sequence[object] | None = None,
    *,
    times: ArrayLike | None = None,
    lengths: ArrayLike | None = None,
    axes: Sequence[Axes] | None = None,
) -> list[Axes]:
    """Each named column with the states shaded, above the probabilities. `axes` is one more than the columns.

    With `lengths`, a line divides the stacked sequences.
    """
    if axes is None:
        from matplotlib import pyplot  # only here, as it may start a window system

        axes = panels(pyplot.figure(), len(columns))
    for ax, (name, values) in zip(axes[:-1], columns.items(), strict=True):
        series(values, times=times, ax=ax).set_ylabel(as_text(name))
        shade(states, range(np.shape(state_probabilities)[1]) if names is None else names, times=times, ax=ax)
        if ax is not axes[0] and (legend := ax.get_legend()):
            legend.remove()
    probabilities(state_probabilities, times=times, ax=axes[-1])
    for ax in axes if lengths is not None else ():
        divide_sequences(ax, TimeAxis.of(np.size(states), times), np.asarray(lengths))
    return list(axes)


def divide_sequences(ax: Axes, axis: TimeAxis, lengths: NDArray[Any]) -> None:
    if 1 < len(lengths) <= _MAX_DIVIDERS:
        dividers = axis.edges[np.searchsorted(axis.starts, np.cumsum(lengths)[:-1])]
        ax.vlines(dividers, 0, 1, transform=ax.get_xaxis_transform(), color=INK, linestyle="dashed", lw=0.8)


def panels(figure: Figure, n_columns: int) -> list[Axes]:
    """Size `figure` and give it the axes that `regimes` draws on."""
    heights = [3 if n_columns == 1 else 2] * n_columns + [1.3]
    figure.set_size_inches(10, sum(heights) + 0.5)
    figure.set_layout_engine("constrained")
    return list(figure.subplots(len(heights), sharex=True, height_ratios=heights, squeeze=False)[:, 0])
