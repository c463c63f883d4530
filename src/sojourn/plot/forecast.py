"""The forecast fan."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from sojourn.analysis.forecast.result import Forecast
from sojourn.common.arrays import Array, ArrayLike
from sojourn.data.sequences import Sequences
from sojourn.errors import DataError, SojournError
from sojourn.plot.columns import position_of
from sojourn.plot.style import INK, as_text, axes_or_new

_MOST_SYMBOLS = 6
_MARKERS = "os^vDx"


def fan(
    forecast: Forecast, past: ArrayLike | None = None, *, column: str | int = 0, ax: Axes | None = None
) -> Axes:
    """The mean, within bands between the quantiles; for symbols, the probabilities of the likeliest.

    `past` is that column's history, whose end is drawn before it. Of several sequences, the last is shown.
    """
    if not isinstance(forecast, Forecast):
        raise SojournError(f"plot.fan needs what sojourn.forecast gives, not a {type(forecast).__name__}")
    d, ax = position_of(column, forecast.columns), axes_or_new(ax, (6, 3.5))
    name, steps = forecast.columns[d], np.arange(1, forecast.steps[-1] + 1)
    ax.set(xlabel="steps ahead", ylabel=as_text(name))
    ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))

    def own(cells: Array) -> Array:
        return cells.reshape(len(cells), -1)[-len(steps) :, d]

    if symbols := forecast.symbols.get(name):
        likeliest = sorted(symbols, key=lambda symbol: -symbols[symbol][-len(steps)])[:_MOST_SYMBOLS]
        for symbol, marker in zip(likeliest, _MARKERS, strict=False):
            chances = symbols[symbol][-len(steps) :]
            ax.plot(steps, chances, marker=marker, ms=4, lw=1, color=INK, label=f" {as_text(symbol)}")
        ax.set(ylabel=f"probability of {as_text(name)}", ylim=(0, None))
    else:
        levels = sorted(forecast.quantiles)
        edges = np.r_[0.5, steps + 0.5]
        for depth, (low, high) in enumerate(zip(levels[: len(levels) // 2], levels[::-1], strict=False)):
            shade = str(0.9 - 0.3 * depth / max(1, len(levels) // 2 - 1))
            lower, upper = (own(forecast.quantiles[level]) for level in (low, high))
            title = f"{100 * (high - low):.4g}%"
            ax.stairs(upper, edges, baseline=lower, fill=True, color=shade, label=title)
        if len(levels) % 2:
            middle = levels[len(levels) // 2]
            title = "median" if middle == 0.5 else f"quantile {middle:g}"
            ax.plot(steps, own(forecast.quantiles[middle]), color=INK, lw=1, linestyle="dotted", label=title)
        ax.plot(steps, own(forecast.mean), color=INK, marker="." * (len(steps) == 1), lw=2, label="mean")
        if past is not None:
            if np.ndim(past) != 1:
                raise DataError(f"past must be the one column {name!r}, but has shape {np.shape(past)}")
            recent = Sequences(past).numbers()[-max(30, 3 * len(steps)) :, 0]
            ax.plot(np.arange(1 - len(recent), 1), recent, color=INK, linewidth=0.8)
        ax.use_sticky_edges = False
    ax.legend(
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=6,
        frameon=False,
        borderaxespad=0.1,
        columnspacing=1,
        handlelength=1.2,
    )
    return ax
