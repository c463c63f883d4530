"""What every plot shares: a colour for each state, and names drawn as plain text."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.patches import Patch

# Okabe and Ito's palette, which colour-blind readers can tell apart; grey stands in for its black.
_PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#999999")
_MAX_LEGEND_ENTRIES = 16


def state_colors(n_states: int) -> list[str]:
    """One colour for each state. Beyond eight they run along viridis, which is colour-blind safe too."""
    if n_states <= len(_PALETTE):
        return list(_PALETTE[:n_states])
    return [to_hex(color) for color in colormaps["viridis"](np.linspace(0, 1, n_states))]


def as_text(name: object) -> str:
    """Escaped, so that Matplotlib does not take `$x_1$` for mathematics."""
    return str(name).replace("$", r"\$")


def add_state_legend(ax: Axes, names: Sequence[object], alpha: float) -> None:
    """A row of the states' colours above the axes."""
    if len(names) > _MAX_LEGEND_ENTRIES:
        return
    patches = [Patch(color=color, alpha=alpha, linewidth=0) for color in state_colors(len(names))]
    labels = [f" {as_text(name)}" for name in names]  # the space keeps a name like `_low` from being hidden
    ax.legend(
        patches, labels, loc="lower right", bbox_to_anchor=(1, 1), ncols=8, frameon=False, handletextpad=0.3
    )


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # only here, as it may start a window system

    return pyplot.subplots(figsize=(10, 3), layout="constrained")[1]
