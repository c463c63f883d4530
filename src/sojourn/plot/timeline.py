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
_MOST_LEVELS = 20
_BINS_APART = 700  # more than these overlap, and are drawn fainter
_MOST_DIVIDERS = 100


def series(values: ArrayLike, *, times: ArrayLike | None = None, ax: Axes | None = None) -> Axes:
    """Draw one column of numbers as a line, or of symbols as marks. Missing values leave gaps.

    Args:
        values: (T,).
        times: (T,) numbers or dates; by default, the row numbers.
        ax: Where to draw; by default, a new figure.

    Returns:
        The axes.

    Examples:
        >>> from sojourn import plot
        >>> plot.series([1, 5, 11], times=[2001, 2002, 2003]).get_xlim() == (2000.5, 2003.5)
        True
    """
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
    alone = drawn[1:-1] & ~drawn[:-2] & ~drawn[2:]
    if alone.any():  # a line cannot show a value between gaps
        ax.plot(axis.positions[alone], extremes[0][alone], ".", color=INK, markersize=2)
    return ax


def mark_symbols(ax: Axes, axis: TimeAxis, codes: NDArray[Any], symbols: Sequence[object]) -> None:
    """A level for each symbol, marked more darkly where it fills more of a bin. Code -1 is missing."""
    n_levels = min(len(symbols), _MOST_LEVELS)  # beyond which neighbours in the list share a level
    levels = np.r_[np.arange(len(symbols)) * n_levels // max(1, len(symbols)), n_levels]
    counts = [
        np.bincount(levels[cells], minlength=n_levels + 1) for cells in np.split(codes, axis.starts[1:])
    ]
    shares = np.array(counts)[:, :-1] / axis.sizes[:, None]
    bins, heights = np.nonzero(shares)
    colors = to_rgba_array(INK).repeat(len(bins), axis=0)
    colors[:, 3] = shares[bins, heights] * min(1, _BINS_APART / len(shares) + 0.1)
    ax.scatter(axis.positions[bins], heights, 64, colors, marker="|", linewidths=1, rasterized=True)
    ax.set_ylim(-0.5, max(1, n_levels) - 0.5)
    ticked = symbols if len(symbols) <= _MOST_LEVELS else []
    ax.set_yticks(range(len(ticked)), [as_text(symbol) for symbol in ticked])


def shade(
    states: ArrayLike,
    names: Sequence[object] | None = None,
    *,
    times: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Colour the background by state.

    Args:
        states: (T,) the states' numbers.
        names: One for each state, for a legend.
        times: (T,) numbers or dates; by default, the row numbers.
        ax: Where to draw; by default, a new figure.

    Returns:
        The axes.

    Examples:
        >>> from sojourn import plot
        >>> ax = plot.shade([0, 1, 1], ["quiet", "busy"], ax=plot.series([1, 5, 11]))
        >>> len(ax.get_legend().texts)
        2
    """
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
    commonest = np.array([np.bincount(rows + 1).argmax() - 1 for rows in np.split(path, axis.starts[1:])])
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
    """Stack the states' probabilities, from state 0 upwards.

    Args:
        values: (T, K), as `filter` or `smooth` gives them.
        times: (T,) numbers or dates; by default, the row numbers.
        ax: Where to draw; by default, a new figure.

    Returns:
        The axes.

    Examples:
        >>> from sojourn import plot
        >>> plot.probabilities([[0.9, 0.1], [0.4, 0.6]]).get_ylabel()
        'probability'
    """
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
    """Draw each column with the states shaded, above the states' probabilities.

    Args:
        columns: (T,) values, by title.
        states: (T,) the states' numbers.
        state_probabilities: (T, K).
        names: One for each state; by default, their numbers.
        times: (T,) numbers or dates; by default, the row numbers.
        lengths: The rows in each of the stacked sequences, between which a line is drawn.
        axes: One more than the columns, as `panels` makes them; by default, a new figure.

    Returns:
        The axes, from top to bottom.

    Examples:
        >>> from sojourn import plot
        >>> model = sj.HMM([[0.9, 0.1], [0.1, 0.9]], sj.Poisson([2, 9]))
        >>> x = [1, 5, 11]
        >>> axes = plot.regimes({"calls": x}, model.decode(x).states, model.smooth(x))
        >>> [ax.get_ylabel() for ax in axes]
        ['calls', 'probability']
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
    if lengths is not None:
        axis = TimeAxis.of(np.size(states), times)
        for ax in axes:
            divide_sequences(ax, axis, np.asarray(lengths))
    return list(axes)


def divide_sequences(ax: Axes, axis: TimeAxis, lengths: NDArray[Any]) -> None:
    """A dashed line between stacked sequences, unless there are too many."""
    if 1 < len(lengths) <= _MOST_DIVIDERS:
        dividers = axis.edges[np.searchsorted(axis.starts, np.cumsum(lengths)[:-1])]
        ax.vlines(dividers, 0, 1, transform=ax.get_xaxis_transform(), color=INK, linestyle="dashed", lw=0.8)


def panels(figure: Figure, n_columns: int) -> list[Axes]:
    """Size a figure, and give it the axes that `regimes` draws on.

    Args:
        figure: An empty figure.
        n_columns: How many columns are to be drawn.

    Returns:
        `n_columns + 1` axes, from top to bottom.

    Examples:
        >>> from sojourn import plot
        >>> from matplotlib.figure import Figure
        >>> len(plot.panels(Figure(), 2))
        3
    """
    heights = [3 if n_columns == 1 else 2] * n_columns + [1.3]
    figure.set_size_inches(10, sum(heights) + 0.5)
    figure.set_layout_engine("constrained")
    return list(figure.subplots(len(heights), sharex=True, height_ratios=heights, squeeze=False)[:, 0])
