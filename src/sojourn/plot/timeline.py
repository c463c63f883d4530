"""Observations, states and state probabilities against time."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike, NDArray

from sojourn.errors import DataError
from sojourn.plot.axis import TimeAxis
from sojourn.plot.style import add_state_legend, as_text, axes_or_new, state_colors

_SHADE_ALPHA = 0.3
_MAX_SYMBOL_TICKS = 20
_MAX_DIVIDERS = 100


def series(values: ArrayLike, *, times: ArrayLike | None = None, ax: Axes | None = None) -> Axes:
    """Draw one column of numbers as a line, or of symbols as dots. Missing values leave gaps."""
    heights = np.asarray(values)
    if heights.ndim != 1:
        raise DataError(f"plot one column at a time, not an array of shape {heights.shape}")
    axis, ax = TimeAxis.of(len(heights), times), axes_or_new(ax)
    style: dict[str, Any] = {"linewidth": 0.8}
    if heights.dtype.kind in "OUS":
        heights, symbols = _number_symbols(heights)
        style = {"linestyle": "none", "marker": "|", "markersize": 8}
        ax.set_ylim(-0.5, len(symbols) - 0.5)
        ticked = symbols if len(symbols) <= _MAX_SYMBOL_TICKS else []
        ax.set_yticks(range(len(ticked)), [as_text(symbol) for symbol in ticked])
    # Each bin's lowest and highest value, so that no spike is lost.
    extremes = [extreme.reduceat(heights, axis.starts) for extreme in (np.fmin, np.fmax)]
    ax.plot(np.repeat(axis.positions, 2), np.column_stack(extremes).ravel(), color="0.1", **style)
    drawn = np.r_[False, ~np.isnan(extremes[0]), False]
    if (alone := drawn[1:-1] & ~drawn[:-2] & ~drawn[2:]).any():  # a line cannot show a value between gaps
        ax.plot(axis.positions[alone], extremes[0][alone], ".", color="0.1", markersize=2)
    axis.label(ax)
    return ax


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
    commonest = np.array([np.bincount(steps).argmax() for steps in np.split(path, axis.starts[1:])])
    changes = np.flatnonzero(np.r_[True, np.diff(commonest) != 0, True])
    spans = list(zip(axis.edges[changes[:-1]], np.diff(axis.edges[changes]), strict=True))
    colors = np.array(state_colors(n_states))[commonest[changes[:-1]]].tolist()
    ax.broken_barh(
        spans,
        (0, 1),
        transform=ax.get_xaxis_transform(),
        facecolors=colors,
        alpha=_SHADE_ALPHA,
        linewidth=0,
        zorder=0,
    )
    if names is not None:
        add_state_legend(ax, names, _SHADE_ALPHA)
    axis.label(ax)
    return ax


def probabilities(values: ArrayLike, *, times: ArrayLike | None = None, ax: Axes | None = None) -> Axes:
    """Stack the states' probabilities, of shape (T, K), from state 0 upwards."""
    table = np.asarray(values, dtype=np.float64)
    if table.ndim != 2:
        raise DataError(f"probabilities must have shape (steps, states), not {table.shape}")
    axis, ax = TimeAxis.of(len(table), times), axes_or_new(ax)
    means = np.add.reduceat(table, axis.starts) / axis.sizes[:, None]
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
    if lengths is not None and np.size(lengths) <= _MAX_DIVIDERS:
        axis = TimeAxis.of(np.size(states), times)
        dividers = axis.edges[np.searchsorted(axis.starts, np.cumsum(lengths)[:-1])]
        for ax in axes:
            ax.vlines(dividers, 0, 1, transform=ax.get_xaxis_transform(), color="0.1", linestyle="dashed")
    return list(axes)


def panels(figure: Figure, n_columns: int) -> list[Axes]:
    """Size `figure` and give it the axes that `regimes` draws on."""
    heights = [3 if n_columns == 1 else 2] * n_columns + [1.3]
    figure.set_size_inches(10, sum(heights) + 0.5)
    figure.set_layout_engine("constrained")
    return list(figure.subplots(len(heights), sharex=True, height_ratios=heights, squeeze=False)[:, 0])


def _number_symbols(cells: NDArray[Any]) -> tuple[NDArray[np.float64], list[Any]]:
    listed = cells.tolist()
    symbols = sorted((symbol for symbol in set(listed) if symbol is not None and symbol == symbol), key=str)
    heights = {symbol: height for height, symbol in enumerate(symbols)}
    return np.array(list(map(heights.get, listed)), dtype=np.float64), symbols
