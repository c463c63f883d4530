"""A profile as a sequence logo."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.textpath import TextPath
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Affine2D

from sojourn.common import limits
from sojourn.common.checks import require_count
from sojourn.errors import ModelError
from sojourn.files.proteins import AMINO_ACIDS
from sojourn.plot.style import INK, as_text, axes_or_new, state_colors
from sojourn.tasks.profiles import Profile

_BLUE, _ORANGE, _GREEN, _PINK, _, _RED = state_colors(6)
# Basic, small, polar, aromatic, acidic and aliphatic.
_KINDS = {"KRH": _BLUE, "GPC": _ORANGE, "STNQ": _GREEN, "FWY": _PINK, "DE": _RED, "AVILM": INK}
_COLORS = {acid: color for acids, color in _KINDS.items() for acid in acids}
_LETTER_WIDTH, _LEAST_HEIGHT = 0.9, 0.005  # in nodes, and in bits
_NODES_IN_A_LINE, _MOST_NODES = 60, 3000
_INCHES_PER_NODE, _INCHES_PER_LINE = 0.17, 1.5


def logo(profile: Profile, first: int = 1, last: int | None = None, ax: Axes | None = None) -> Axes:
    """A stack of letters for each match state, as high as its information and shared by its probabilities.

    Args:
        profile: From `sojourn.tasks.profiles`.
        first: The first node to show, counted from 1.
        last: The last; by default the profile's.
        ax: Where to draw; by default a new figure.

    Returns:
        The axes.

    Examples:
        >>> from sojourn import plot
        >>> from sojourn.tasks.profiles import Alignment, build
        >>> plot.logo(build(Alignment(["a", "b"], ["MKWVYC", "MRWIYC"]))).get_ylabel()
        'bits'
    """
    if not isinstance(profile, Profile):
        raise ModelError(f"a logo needs one profile, not {profile!r:.40}")
    first = require_count("first", first, 1, len(profile))
    last = require_count("last", len(profile) if last is None else last, first, len(profile))
    limits.require(last - first + 1, _MOST_NODES, "nodes in a logo")
    ax = axes_or_new(ax, (min(2 + _INCHES_PER_NODE * (last - first), 30), 2.5))
    heights, paths, colors = profile.match * profile.information[:, None], [], []
    for node in range(first, last + 1):
        bottom = 0.0
        for code in np.argsort(heights[node - 1]):
            if (height := heights[node - 1, code]) >= _LEAST_HEIGHT:
                place = Affine2D().scale(_LETTER_WIDTH, height).translate(node, bottom)
                paths.append(place.transform_path(_outline(AMINO_ACIDS[code])))
                colors.append(_COLORS[AMINO_ACIDS[code]])
            bottom += height
    ax.add_collection(PathCollection(paths, facecolors=colors, linewidths=0), autolim=False)
    top = max(profile.information.max(), 1.0)
    ax.set(xlim=(first - 0.5, last + 0.5), ylim=(0, top), xlabel="node", ylabel="bits")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def logo_page(profile: Profile) -> Figure:
    """A whole logo, in as many lines as keep its letters legible."""
    limits.require(len(profile), _MOST_NODES, "nodes in a logo")
    n_lines = math.ceil(len(profile) / _NODES_IN_A_LINE)
    per_line = math.ceil(len(profile) / n_lines)
    size = 2 + _INCHES_PER_NODE * per_line, 0.6 + _INCHES_PER_LINE * n_lines
    figure = Figure(figsize=size, layout="constrained")
    lines: Sequence[Axes] = figure.subplots(n_lines, squeeze=False)[:, 0].tolist()
    for first, ax in zip(range(1, len(profile) + 1, per_line), lines, strict=True):
        logo(profile, first, min(first + per_line - 1, len(profile)), ax)
        ax.set(xlim=(first - 0.5, first + per_line - 0.5), xlabel="node" if ax is lines[-1] else "")
    lines[0].set_title(as_text(profile.name))
    return figure


@cache
def _outline(letter: str) -> Path:
    """One unit high, centred on x = 0, and one unit wide unless it is an I."""
    outline = TextPath((0, 0), letter, prop=FontProperties(family="DejaVu Sans", weight="bold"))
    box = outline.get_extents()
    width = box.height if letter == "I" else box.width
    centred = Affine2D().translate(-(box.x0 + box.x1) / 2, -box.y0)
    return centred.scale(1 / width, 1 / box.height).transform_path(outline)
