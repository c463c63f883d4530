"""What every plot shares: a colour for each state, and names drawn as plain text."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.patches import Patch

from sojourn.common.formatting import printable

INK, FAINT = "0.1", "0.75"  # for what belongs to no one state

# Okabe and Ito's palette, which colour-blind readers can tell apart; grey stands in for its black.
_PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#999999")
_MOST_LEGEND_ENTRIES, _MOST_TICKS = 16, 20
_LETTERS_PER_INCH, _LONGEST_NAME = 14, 32


def state_colors(n_states: int) -> list[str]:
    """One colour for each state, the same in every plot.

    Up to eight are Okabe and Ito's colour-blind-safe palette; more run along viridis.

    Args:
        n_states: K.

    Returns:
        K colours, as hexadecimal text.

    Examples:
        >>> from sojourn import plot
        >>> plot.state_colors(2)
        ['#0072B2', '#E69F00']
    """
    if n_states <= len(_PALETTE):
        return list(_PALETTE[:n_states])
    return [to_hex(color) for color in colormaps["viridis"](np.linspace(0, 1, n_states))]


def as_text(name: object) -> str:
    """Escaped, so that Matplotlib does not take `$x_1$` for mathematics, and cut if long."""
    words = printable(name)
    return (words if len(words) <= _LONGEST_NAME else words[: _LONGEST_NAME - 1] + "…").replace("$", r"\$")


def add_state_legend(ax: Axes, names: Sequence[object], alpha: float = 1.0) -> None:
    """A row of the states' colours above the axes."""
    if len(names) > _MOST_LEGEND_ENTRIES:
        return
    patches = [Patch(color=color, alpha=alpha, linewidth=0) for color in state_colors(len(names))]
    # The space keeps a name like `_low` from being hidden.
    labels = [f" {as_text(state_title(name))}" for name in names]
    inches = ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi
    across = max(1, int(_LETTERS_PER_INCH * inches / (4 + max(map(len, labels)))))
    legend_above(ax, patches, labels, ncols=across, handletextpad=0.2)


def legend_above(ax: Axes, *entries: Any, **style: Any) -> None:
    """As `ax.legend`, without a frame and above the top right corner."""
    spacing = {"borderaxespad": 0.1, "handlelength": 1.2, "columnspacing": 1.2}
    ax.legend(*entries, loc="lower right", bbox_to_anchor=(1, 1), frameon=False, **spacing, **style)


def state_title(name: object) -> str:
    return f"state {name}" if str(name).isdecimal() else str(name)


def label_states(ax: Axes, names: Sequence[object]) -> None:
    """Give each state a row at its own number, with state 0 on top."""
    ticks = range(0, len(names), math.ceil(len(names) / _MOST_TICKS))
    ax.set_yticks(ticks, [as_text(state_title(names[k])) for k in ticks])
    ax.set_ylim(len(names) - 0.5, -0.5)


def axes_or_new(ax: Axes | None, size: tuple[float, float] = (10, 3)) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # only here, as it may start a window system

    return pyplot.subplots(figsize=size, layout="constrained")[1]
