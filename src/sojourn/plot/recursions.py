"""The tables of the forward, backward and Viterbi recursions."""

from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array

from sojourn.analysis.by_state import viterbi_tables
from sojourn.analysis.predictive import relative_beta
from sojourn.common import limits
from sojourn.common.arrays import ArrayLike
from sojourn.common.checks import require_choice, require_count
from sojourn.data.sequences import Sequences
from sojourn.data.types import SequenceData
from sojourn.model import HMM, require_model
from sojourn.plot.axis import TimeAxis, times_of
from sojourn.plot.style import FAINT, INK, axes_or_new, label_states, legend_above, state_colors
from sojourn.plot.timeline import divide_sequences

_TITLES = {
    "alpha": "alpha, scaled: P(state | rows so far)",
    "beta": "beta, scaled: P(later rows | state)",
    "gamma": "gamma: P(state | all rows)",
}
_BINS, _MOST_CELLS = 1500, 500_000
_NUMBERED_ROWS, _NUMBERED_STATES, _MOST_NODES = 16, 8, 20_000


def heat_map(
    model: HMM,
    x: SequenceData,
    table: Literal["alpha", "beta", "gamma"] = "gamma",
    *,
    times: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a table, scaled to sum to 1 in each row: white is 0, and the state's full colour is 1.

    Args:
        model: A model with all its parameters.
        x: T rows, in any form that `Sequences` takes.
        table: The forward, the backward or the smoothed probabilities.
        times: (T,) numbers or dates; by default, those of a pandas index, or else the row numbers.
        ax: Where to draw; by default, a new figure.

    Returns:
        The axes.

    Examples:
        >>> from sojourn import plot
        >>> model = sj.HMM([[0.9, 0.1], [0.1, 0.9]], sj.Poisson([2, 9]))
        >>> plot.heat_map(model, [1, 5, 11], "alpha").get_title("left")
        'alpha, scaled: P(state | rows so far)'
    """
    require_model(model, "plot.heat_map")
    require_choice("table", table, *_TITLES)
    data, size = Sequences.of(x), model.n_states
    infer: Any = {"alpha": HMM.filter, "beta": relative_beta, "gamma": HMM.smooth}[table]
    values, times = np.asarray(infer(model, data.as_stacked())), times_of(data, times)
    axis = TimeAxis.of(data.n_rows, times, max(1, min(_BINS, _MOST_CELLS // size)))
    means, ax = axis.means(values).T.clip(0, 1), axes_or_new(ax, (10, 1.2 + 0.35 * min(size, 12)))
    tints = 1 - means[..., None] * (1 - to_rgba_array(state_colors(size))[:, None, :3])
    ax.pcolormesh(axis.edges, np.arange(size + 1) - 0.5, tints, rasterized=True)
    if data.n_rows <= _NUMBERED_ROWS and size <= _NUMBERED_STATES:
        for (k, t), value in np.ndenumerate(means):
            color = "white" if tints[k, t].mean() < 0.45 else INK
            ax.text(
                axis.positions.item(t), k, f"{value:.2f}", ha="center", va="center", color=color, size="small"
            )
    ax.set_title(_TITLES[table], loc="left", size="medium")
    divide_sequences(ax, axis, data.lengths)
    label_states(ax, model.states)
    axis.label(ax)
    return ax


def trellis(model: HMM, x: SequenceData, steps: int = 30, *, ax: Axes | None = None) -> Axes:
    """Draw the start of the Viterbi trellis, with the best path through the whole first sequence.

    Lines are back-pointers. A node is larger the nearer its delta comes to the best in its row. On a short
    trellis, log delta is written above it.

    Args:
        model: A model with all its parameters.
        x: T rows, in any form that `Sequences` takes.
        steps: How many rows to draw.
        ax: Where to draw; by default, a new figure.

    Returns:
        The axes.

    Examples:
        >>> from sojourn import plot
        >>> model = sj.HMM([[0.9, 0.1], [0.1, 0.9]], sj.Poisson([2, 9]))
        >>> plot.trellis(model, [1, 5, 11]).lines[0].get_ydata().tolist()  # the best path
        [0, 1, 1]
    """
    require_model(model, "plot.trellis")
    data = Sequences.of(x).as_stacked()
    data = data if len(data) == 1 else data.subset(np.array([0]))
    steps, size = min(require_count("steps", steps, 1), data.n_rows), model.n_states
    limits.require(steps * size, _MOST_NODES, "nodes to draw (steps times states)")
    best = model.decode(data).states[:steps]
    delta, pointers = viterbi_tables(model, data, steps)

    ax = axes_or_new(ax, (10, 1.2 + 0.6 * min(size, 10)))
    t, k = np.nonzero(delta > -np.inf)
    links = [[(i - 1, pointers[i, j]), (i, j)] for i, j in zip(t, k, strict=True) if i]
    ax.add_collection(LineCollection(links, colors=FAINT, linewidths=1, zorder=1, label="back-pointers"))
    ax.plot(best, color=INK, linewidth=2.5, zorder=2, label="best path")
    areas = (20 + 130 * np.exp(delta[t, k] - delta.max(axis=1)[t])) * min(1, 30 / steps, 10 / size)
    ax.scatter(t, k, areas, np.array(state_colors(size))[k].tolist(), edgecolors="white", zorder=3)
    if steps <= _NUMBERED_ROWS and size <= _NUMBERED_STATES:
        paper = {"facecolor": "white", "edgecolor": "none", "pad": 0.5, "alpha": 0.8}
        style: dict[str, Any] = {
            "textcoords": "offset points",
            "ha": "center",
            "size": "small",
            "bbox": paper,
        }
        for i, j in zip(t, k, strict=True):
            ax.annotate(f"{delta[i, j]:.4g}", (i, j), (0, 9), **style)
    legend_above(ax, ncols=2)
    ax.set_xlabel("step")
    label_states(ax, model.states)
    TimeAxis.of(steps, None).label(ax)
    return ax
