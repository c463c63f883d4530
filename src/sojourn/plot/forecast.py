"""The forecast fan."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from sojourn.analysis.forecast.result import Forecast
from sojourn.common.arrays import Array, ArrayLike
from sojourn.data.sequences import Sequences
from sojourn.errors import DataError, SojournError
from sojourn.plot.columns import position_of, title_of
from sojourn.plot.style import INK, as_text, axes_or_new, legend_above

_MOST_SYMBOLS = 6
_MARKERS = "os^vDx"


def fan(
    forecast: Forecast,
    past: ArrayLike | None = None,
    *,
    column: str | int = 0,
    column_titles: Mapping[str, str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a forecast's mean, within bands between its quantiles; for symbols, the likeliest's probabilities.

    Args:
        forecast: What `sojourn.forecast` gives. Of several sequences, the last is drawn.
        past: (T,) the column's earlier values, of which the latest are drawn before the forecast.
        column: The name or the position of a modelled column.
        column_titles: What to call the columns, by name, such as `{"close": "log-return of close"}`.
        ax: Where to draw; by default, a new figure.

    Returns:
        The axes.

    Examples:
        >>> from sojourn import plot
        >>> model = sj.HMM([[0.9, 0.1], [0.1, 0.9]], sj.Poisson([2, 9]))
        >>> plot.fan(sj.forecast(model, [1, 5, 11]), past=[1, 5, 11]).get_xlabel()
        'steps ahead'
    """
    if not isinstance(forecast, Forecast):
        raise SojournError(f"plot.fan needs what sojourn.forecast gives, not a {type(forecast).__name__}")
    d, ax = position_of(column, forecast.columns), axes_or_new(ax, (6, 3.5))
    name, steps = forecast.columns[d], np.arange(1, forecast.steps[-1] + 1)
    title = as_text(title_of(name, column_titles))
    ax.set(xlabel="steps ahead", ylabel=title)
    ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))

    def drawn(cells: Array) -> Array:
        """This column, for the last sequence."""
        return cells.reshape(len(cells), -1)[-len(steps) :, d]

    if symbols := forecast.symbols.get(name):
        likeliest = sorted(symbols, key=lambda symbol: -symbols[symbol][-len(steps)])[:_MOST_SYMBOLS]
        for symbol, marker in zip(likeliest, _MARKERS, strict=False):
            probabilities = symbols[symbol][-len(steps) :]
            ax.plot(steps, probabilities, marker=marker, ms=4, lw=1, color=INK, label=f" {as_text(symbol)}")
        ax.set(ylabel=f"probability of {title}", ylim=(0, 1.05 * ax.get_ylim()[1]))
    else:
        levels = sorted(forecast.quantiles)
        edges = np.r_[0.5, steps + 0.5]
        for depth, (low, high) in enumerate(zip(levels[: len(levels) // 2], levels[::-1], strict=False)):
            shade = str(0.9 - 0.3 * depth / max(1, len(levels) // 2 - 1))
            lower, upper = (drawn(forecast.quantiles[level]) for level in (low, high))
            label = f"{100 * (high - low):.4g}%"
            ax.stairs(upper, edges, baseline=lower, fill=True, color=shade, label=label)
        if len(levels) % 2:
            middle = levels[len(levels) // 2]
            label = "median" if middle == 0.5 else f"quantile {middle:g}"
            ax.plot(
                steps, drawn(forecast.quantiles[middle]), color=INK, lw=1, linestyle="dotted", label=label
            )
        marker = "." if len(steps) == 1 else ""  # one point makes no line
        ax.plot(steps, drawn(forecast.mean), color=INK, marker=marker, lw=2, label="mean")
        if past is not None:
            if np.ndim(past) != 1:
                raise DataError(f"past must be the one column {name!r}, but has shape {np.shape(past)}")
            recent = Sequences(past).numbers()[-max(30, 3 * len(steps)) :, 0]
            ax.plot(np.arange(1 - len(recent), 1), recent, color=INK, linewidth=0.8)
        ax.use_sticky_edges = False
    legend_above(ax, ncols=6)
    return ax
