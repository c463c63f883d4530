"""What every plot shares: a colour for each state, and names drawn as plain text."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.patches import Patch

from sojourn.common.formatting import printable

INK, FAINT = "0.1", "0.75"  # for what belongs to no one state

# Okabe and Ito's palette, which colour-blind readers can tell apart; grey stands in for its black.
_PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#999999")
_MAX_LEGEND_ENTRIES, _LETTERS_PER_INCH, _LONGEST_NAME = 16, 14, 32


def state_colors(n_states: int) -> list[str]:
    """One colour for each state. Beyond eight they run along viridis, which is colour-blind safe too."""
    if n_states <= len(_PALETTE):
        return list(_PALETTE[:n_states])
    return [to_hex(color) for color in colormaps["viridis"](np.linspace(0, 1, n_states))]


def as_text(name: object) -> str:
    """Escaped, so that Matplotlib does not take `$x_1$` for mathematics, and cut if long."""
    words = printable(name)
    return (words if len(words) <= _LONGEST_NAME else words[: _LONGEST_NAME - 1] + "…").replace("$", r"\$")


def add_state_legend(ax: Axes, names: Sequence[object], alpha: float = 1.0) -> None:
    """A row of the states' colours above the axes."""
    if len(names) > _MAX_LEGEND_ENTRIES:
        return
    patches = [Patch(color=color, alpha=alpha, linewidth=0) for color in state_colors(len(names))]
    # The space keeps a name like `_low` from being hidden.
    labels = [f" {as_text(state_title(name))}" for name in names]
    inches = ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi
    across = max(1, int(_LETTERS_PER_INCH * inches / (4 + max(map(len, labels)))))
    ax.legend(
        patches,
        labels,
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=across,
        frameon=False,
        borderaxespad=0.1,
        handlelength=1.2,
        handletextpad=0.2,
        columnspacing=1.2,
    )


def state_title(name: object) -> str:
    return f"state {name}" if str(name).isdecimal() else str(name)


def label_states(ax: Axes, names: Sequence[object]) -> None:
    """Give each state a row at its own number, with state 0 on top."""
    ticks = range(0, len(names), -(-len(names) // 20))
    ax.set_yticks(ticks, [as_text(state_title(names[k])) for k in ticks])
    ax.set_ylim(len(names) - 0.5, -0.5)


def axes_or_new(ax: Axes | None, size: tuple[float, float] = (10, 3)) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # only here, as it may start a window system

    return pyplot.subplots(figsize=size, layout="constrained")[1]
