"""A backtest against time."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sojourn.analysis.backtest.result import Backtest
from sojourn.common.arrays import Array
from sojourn.errors import DataError, SojournError
from sojourn.plot.axis import TimeAxis
from sojourn.plot.columns import position_of, title_of
from sojourn.plot.style import INK, add_state_legend, as_text, legend_above
from sojourn.plot.timeline import probabilities, series

_PASS, _QUANTILE = "#D55E00", "#0072B2"
_DASHES = ("solid", "dashed", "dotted", "dashdot")
_MOST_MARKS = 20_000


def backtest(
    result: Backtest,
    *,
    column: str | int = 0,
    sequence: Any = None,
    column_titles: Mapping[str, str] | None = None,
    figure: Figure | None = None,
) -> list[Axes]:
    """Draw the values within their outermost quantiles, the passes, the predicted states and the gain.

    The second panel counts each quantile's passes so far, less the number expected. It stays near 0 if the
    quantile is right, and jumps where passes cluster.

    Args:
        result: What `sojourn.backtest` gives.
        column: The name or the position of a modelled column.
        sequence: The key, or else the number, of the sequence to draw. By default, the first.
        column_titles: What to call the columns, by name, such as `{"close": "log-return of close"}`.
        figure: An empty figure; by default, a new one.

    Returns:
        The axes, from top to bottom. A column of symbols has only the last two.

    Examples:
        >>> from sojourn import plot
        >>> x, _ = sj.HMM([[0.9, 0.1], [0.1, 0.9]], sj.Poisson([2, 9])).sample(300, seed=0)
        >>> len(plot.backtest(sj.backtest(x, sj.Poisson(), states=2, window=100, every=100)))
        4
    """
    if not isinstance(result, Backtest):
        raise SojournError(f"plot.backtest needs what sojourn.backtest gives, not a {type(result).__name__}")
    d, rows = position_of(column, result.columns), np.arange(len(result.rows))
    if result.keys is not None:
        sequence = result.keys[0] if sequence is None else sequence
        if not len(rows := rows[result.keys == sequence]):
            raise DataError(f"no row of a sequence {sequence!r} was predicted")
    rows = rows[result.positions[rows].argsort()]
    times = result.positions[rows] if result.times is None else result.times[rows]
    axis = TimeAxis.of(len(rows), times)

    def own(cells: Any, d: int = d) -> Array:
        return np.asarray(np.asarray(cells).reshape(len(result.rows), -1)[rows, d])

    passed = {level: own(cells) for level, cells in result.passed.items() if np.isfinite(own(cells)).any()}
    has_values = bool(np.isfinite(own(result.observed)).any())
    heights = [3] * has_values + [1.6] * bool(passed) + [1.1, 1.3]
    if figure is None:
        from matplotlib import pyplot  # only here, as it may start a window system

        figure = pyplot.figure()
    figure.set_size_inches(10, sum(heights) + 0.8)
    figure.set_layout_engine("constrained")
    axes = list(figure.subplots(len(heights), sharex=True, height_ratios=heights))
    if has_values:
        series(own(result.observed), times=times, ax=axes[0])
        axes[0].lines[0].set(color="0.55", linewidth=0.5)
        axes[0].set_ylabel(as_text(title_of(result.columns[d], column_titles)))
    if passed:
        outer = {level: own(result.quantiles[level]) for level in (min(passed), max(passed))}
        _quantiles(axes[0], axis, own(result.observed), outer, [passed[level] for level in outer])
        _excess(axes[1], axis, passed)
    probabilities(np.asarray(result.probabilities)[rows], times=times, ax=axes[-2])
    axes[-2].set_ylabel("predicted\nprobability")
    add_state_legend(axes[-2], result.states, 0.8)
    with np.errstate(invalid="ignore"):
        gains = own(result.log_score, 0) - own(result.one_state_log_score, 0)
    axes[-1].plot(
        axis.positions, axis.means(np.where(np.isfinite(gains), gains, 0).cumsum()), color=INK, lw=1
    )
    axes[-1].axhline(0, color="0.6", lw=0.6, zorder=0)
    axes[-1].set(ylabel="log score gained\non one state", xlabel="row" if result.times is None else "")
    if result.keys is not None:
        axes[0].set_title(as_text(sequence), loc="left")
    axis.label(axes[-1])
    return axes


def _quantiles(
    ax: Axes, axis: TimeAxis, values: Array, quantiles: Mapping[float, Array], passed: Sequence[Array]
) -> None:
    for cells in quantiles.values():
        (line,) = ax.plot(axis.positions, axis.means(cells), color=_QUANTILE, lw=0.8)
    line.set_label(f"predicted quantile {' and '.join(format(level, 'g') for level in quantiles)}")
    marked = np.flatnonzero((np.array(passed) == 1).any(axis=0))
    marked = marked[:: 1 + len(marked) // _MOST_MARKS]
    places = axis.positions[axis.starts.searchsorted(marked, "right") - 1]
    ax.plot(places, values[marked], "o", color=_PASS, ms=2.5, label="passed")
    legend_above(ax, ncols=2)


def _excess(ax: Axes, axis: TimeAxis, passed: Mapping[float, Array]) -> None:
    rates = sorted({round(min(level, 1 - level), 12) for level in passed})
    for level, cells in passed.items():
        rate = round(min(level, 1 - level), 12)
        ax.plot(
            axis.positions,
            axis.means(np.nancumsum(cells - rate)),
            color=_PASS if level <= 0.5 else INK,
            linestyle=_DASHES[rates.index(rate) % len(_DASHES)],
            lw=1,
            label=f"{'below' if level <= 0.5 else 'above'} {level:g}",
        )
    ax.axhline(0, color="0.6", lw=0.6, zorder=0)
    ax.set_ylabel("passes, less\nthose expected")
    legend_above(ax, ncols=6)
    for handle in ax.get_legend().get_lines():  # type: ignore[union-attr]
        handle.set_linewidth(0.8)
