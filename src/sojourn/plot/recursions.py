"""The tables of the forward, backward and Viterbi recursions."""

from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array

from sojourn.analysis.backward import relative_beta
from sojourn.common import limits
from sojourn.common.arrays import ArrayLike
from sojourn.common.checks import require_count
from sojourn.data.sequences import Sequences
from sojourn.engine.choice import choose_engine
from sojourn.errors import SojournError
from sojourn.inference import trellis as textbook
from sojourn.inference.problem import Problem
from sojourn.model import HMM, require_model
from sojourn.plot.axis import TimeAxis, times_of
from sojourn.plot.style import FAINT, INK, axes_or_new, label_states, state_colors
from sojourn.plot.timeline import divide_sequences

_TITLES = {
    "alpha": "alpha, scaled: P(state | rows so far)",
    "beta": "beta, scaled: P(later rows | state)",
    "gamma": "gamma: P(state | all rows)",
}
_BINS, _MOST_CELLS = 1500, 500_000
_NUMBERED_STEPS, _NUMBERED_STATES, _MOST_NODES = 16, 8, 20_000


def heat_map(
    model: HMM,
    x: Any,
    table: Literal["alpha", "beta", "gamma"] = "gamma",
    *,
    times: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A table, scaled to sum to 1 at each step: from white for 0 to the state's full colour for 1."""
    require_model(model, "plot.heat_map")
    if table not in _TITLES:
        raise SojournError(f"table is {table!r}, but must be 'alpha', 'beta' or 'gamma'")
    data, size = Sequences.of(x), model.n_states
    infer: Any = {"alpha": HMM.filter, "beta": relative_beta, "gamma": HMM.smooth}[table]
    values, times = np.asarray(infer(model, data.as_stacked())), times_of(data, times)
    axis = TimeAxis.of(data.n_rows, times, max(1, min(_BINS, _MOST_CELLS // size)))
    means, ax = axis.means(values).T.clip(0, 1), axes_or_new(ax, (10, 1.2 + 0.35 * min(size, 12)))
    tints = 1 - means[..., None] * (1 - to_rgba_array(state_colors(size))[:, None, :3])
    ax.pcolormesh(axis.edges, np.arange(size + 1) - 0.5, tints, rasterized=True)
    if data.n_rows <= _NUMBERED_STEPS and size <= _NUMBERED_STATES:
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


def trellis(model: HMM, x: Any, steps: int = 30, *, ax: Axes | None = None) -> Axes:
    """The first `steps` rows: each state's back-pointer, and the best path through the whole first sequence.

    A node is larger the nearer its best path, delta, comes to the best at that step. On a short trellis,
    the logarithm of delta is written above it.
    """
    require_model(model, "plot.trellis")
    data = Sequences.of(x).as_stacked()
    data = data if len(data) == 1 else data.subset(np.array([0]))
    steps, size = min(require_count("steps", steps, 1), data.n_rows), model.n_states
    limits.require(steps * size, _MOST_NODES, "nodes to draw (steps times states)")
    best = model.decode(data).states[:steps]
    rows = model.prepare(data).pieces(np.array([0]), np.array([steps]))
    problem = Problem(rows, model.path_chain.without_end, model.emission)
    tables = textbook.trellis(problem, choose_engine().log_likelihood(problem, must_be_possible=True))
    # With durations or a second order, a node stands for the best of its state's chain states.
    members = [np.flatnonzero(tables.emits == k) for k in range(size)]
    leaders = np.column_stack([own[tables.delta[:, own].argmax(axis=1)] for own in members])
    delta, pointers = (np.take_along_axis(each, leaders, 1) for each in (tables.delta, tables.back_pointers))

    ax = axes_or_new(ax, (10, 1.2 + 0.6 * min(size, 10)))
    t, k = np.nonzero(delta > -np.inf)
    links = [[(i - 1, tables.emits[pointers[i, j]]), (i, j)] for i, j in zip(t, k, strict=True) if i]
    ax.add_collection(LineCollection(links, colors=FAINT, linewidths=1, zorder=1, label="back-pointers"))
    ax.plot(best, color=INK, linewidth=2.5, zorder=2, label="best path")
    areas = (20 + 130 * np.exp(delta[t, k] - delta.max(axis=1)[t])) * min(1, 30 / steps, 10 / size)
    ax.scatter(t, k, areas, np.array(state_colors(size))[k].tolist(), edgecolors="white", zorder=3)
    if steps <= _NUMBERED_STEPS and size <= _NUMBERED_STATES:
        paper = {"facecolor": "white", "edgecolor": "none", "pad": 0.5, "alpha": 0.8}
        style: dict[str, Any] = {
            "textcoords": "offset points",
            "ha": "center",
            "size": "small",
            "bbox": paper,
        }
        for i, j in zip(t, k, strict=True):
            ax.annotate(f"{delta[i, j]:.4g}", (i, j), (0, 9), **style)
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, borderaxespad=0.1)
    ax.set_xlabel("step")
    label_states(ax, model.states)
    TimeAxis.of(steps, None).label(ax)
    return ax
