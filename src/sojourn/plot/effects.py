"""What follows a covariate, against it, with confidence bands."""

import math
import textwrap
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from sojourn.analysis.effects.result import Effects
from sojourn.analysis.uncertainty import Estimate
from sojourn.common import formatting, limits
from sojourn.common.arrays import Array
from sojourn.errors import SojournError
from sojourn.plot.style import as_text, state_colors, state_title

MOST_PANELS = 48
_PANEL, _ACROSS, _NARROWEST = (3.4, 2.6), 3, 5.0  # inches; panels; inches
_MOST_MARKS = 4  # more points of a number than these are joined into a curve
_BAND_ALPHA, _DODGE = 0.2, 0.4
_HEADROOM = 3.0  # times the largest estimate, beyond which a band runs off its panel
_TITLES = {"stationary": "stationary probability", "start": "start probability"}


class _Panel(NamedTuple):
    title: str
    curves: Estimate
    """(n, K)."""
    states: Array
    """Those to draw."""


def effects(
    found: Effects, names: str | Iterable[str] | None = None, *, figure: Figure | None = None
) -> list[Axes]:
    """Draw each quantity against the covariate: as curves with bands, or for a factor as marks with bars.

    A matrix has a panel for each state that is left, in which a move has the colour of the state that it
    enters. A dashed curve or a hollow mark has no interval.

    Args:
        found: What `sojourn.effects` returns.
        names: The quantities to draw, such as "stationary". By default, all.
        figure: An empty figure, which is given its size; by default, a new one.

    Returns:
        The axes of the panels.

    Examples:
        >>> from sojourn import plot
        >>> data = {"count": [2, 2, 8, 8], "lit": ["no", "no", "yes", "yes"]}
        >>> found = sj.effects(sj.fit(data, sj.Poisson(rate=sj.Linear("lit")), states=1), "lit")
        >>> [ax.get_ylabel() for ax in plot.effects(found)]
        ['rate']
    """
    if not isinstance(found, Effects):
        raise SojournError(f"plot.effects draws what sojourn.effects returns, not a {type(found).__name__}")
    chosen = list(found) if names is None else [names] if isinstance(names, str) else list(names)
    if strange := [name for name in chosen if name not in found]:
        raise SojournError(
            f"{strange[0]!r} does not follow {found.covariate!r}; these do: {', '.join(found)}"
        )
    panels = [panel for name in chosen for panel in _panels(found, name) if len(panel.states)]
    if not panels:
        raise SojournError(f"there is nothing to draw against {found.covariate!r}")
    limits.require(len(panels), MOST_PANELS, "panels of effects")
    if figure is None:
        from matplotlib import pyplot  # only here, as it may start a window system

        figure = pyplot.figure()
    across = 2 if len(panels) == 4 else min(len(panels), _ACROSS)
    down, width = math.ceil(len(panels) / across), max(across * _PANEL[0], _NARROWEST)
    figure.set_size_inches(width, down * _PANEL[1] + 0.8)
    figure.set_layout_engine("constrained")
    axes = [figure.add_subplot(down, across, 1 + number) for number in range(len(panels))]
    colors = state_colors(len(found.states))
    for ax, panel in zip(axes, panels, strict=True):
        draw = _marks if found.is_factor or len(found.points) <= _MOST_MARKS else _curves
        draw(ax, found.points, panel, colors)
        _keep_estimates_in_view(ax, panel)
        ax.set(xlabel=as_text(found.covariate), ylabel=panel.title)
    patches = [Patch(color=color, linewidth=0) for color in colors]
    labels = [f" {as_text(state_title(name))}" for name in found.states]
    figure.legend(patches, labels, loc="outside upper center", ncols=int(width // 1.4), frameon=False)
    caption = formatting.printable(f"{100 * found.level:g}% intervals {found.conditions}".strip())
    if any(found[name].value.ndim == 3 for name in chosen):
        caption += "; a move has the colour of the state that it enters"
    figure.supxlabel(textwrap.fill(caption, int(14 * width), max_lines=4).replace("$", r"\$"), size="small")
    return axes


def _panels(found: Effects, name: str) -> Iterator[_Panel]:
    estimate, is_present = found[name], found.is_present(name)
    if is_present.ndim == 1:
        yield _Panel(as_text(_TITLES.get(name, name)), estimate, np.flatnonzero(is_present))
        return
    for state, targets in enumerate(is_present):
        # Staying would dwarf the moves of one step. Over an interval, it is as telling as they are.
        is_drawn = targets & ((np.arange(len(targets)) != state) | found.in_continuous_time)
        kind = "rate" if name == "rates" else "probability"
        title = f"{kind} from {as_text(state_title(found.states[state]))}"
        if targets.sum() > 1 or name == "rates":
            yield _Panel(title, Estimate(*(field[:, state] for field in estimate)), np.flatnonzero(is_drawn))


def _curves(ax: Axes, points: Array, panel: _Panel, colors: list[str]) -> None:
    order = np.argsort(points)
    for k in panel.states:
        value, _, lower, upper, note = (field[order, k] for field in panel.curves)
        ax.plot(points[order], value, "-" if (note == "").any() else "--", color=colors[k], linewidth=1.6)
        ax.fill_between(points[order], lower, upper, color=colors[k], alpha=_BAND_ALPHA, linewidth=0)
    ax.margins(x=0)


def _marks(ax: Axes, points: Array, panel: _Panel, colors: list[str]) -> None:
    at, count = np.arange(len(points)), len(panel.states)
    for rank, k in enumerate(panel.states):
        value, _, lower, upper, note = (field[:, k] for field in panel.curves)
        beside = at + _DODGE * (rank - (count - 1) / 2) / count
        ax.vlines(beside, lower, upper, color=colors[k], linewidth=1.6)
        ax.scatter(
            beside, value, 24, np.where(note == "", colors[k], "white"), edgecolors=colors[k], zorder=3
        )
    labels = [as_text(formatting.number(point) if isinstance(point, float) else point) for point in points]
    ax.set_xticks(at, labels, rotation=90 if sum(map(len, labels)) > 30 else 0)
    ax.set_xlim(-0.5, len(points) - 0.5)


def _keep_estimates_in_view(ax: Axes, panel: _Panel) -> None:
    """The band of a rate that the data hardly settle may reach powers of ten above all else."""
    values, lower = panel.curves.value[:, panel.states], panel.curves.lower[:, panel.states]
    top = _HEADROOM * values.max(initial=0, where=np.isfinite(values))
    if not (lower < 0).any() and 0 < top < ax.get_ylim()[1]:
        ax.set_ylim(-top / 25, top)
