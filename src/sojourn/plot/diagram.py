"""The states as circles, and the moves between them as arrows."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle, Polygon

from sojourn.analysis.by_state import mean_transitions
from sojourn.analysis.effects.covariates import covariates_of, survey
from sojourn.common import limits
from sojourn.common.arrays import Array, divide
from sojourn.data.sequences import Sequences
from sojourn.data.types import SequenceData
from sojourn.errors import ModelError
from sojourn.model import HMM, require_model
from sojourn.plot.style import INK, as_text, axes_or_new, state_colors
from sojourn.transitions.rates import Rates

_MOST_STATES, _LABELLED_ARROWS, _FAINTEST = 20, 12, 5e-5
_ALONG = np.linspace(0, 1, 200)  # the points of an arrow's curve


def diagram(model: HMM, x: SequenceData | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw the states as circles, and the probabilities of the next row's state as arrows.

    The stays and the twelve likeliest moves are labelled. Arrows below 0.00005 are left out. In continuous
    time the arrows are the rates, with any covariates at their typical values in the data.

    Args:
        model: A model with all its parameters, and at most 20 states.
        x: With durations, a second order or covariates, the arrows are averages over these data, or else
            in the long run. Covariates need data.
        ax: Where to draw; by default, a new figure.

    Returns:
        The axes.

    Examples:
        >>> from sojourn import plot
        >>> model = sj.HMM([[0.9, 0.1], [0.1, 0.9]], sj.Poisson([2, 9]))
        >>> [label.get_text() for label in plot.diagram(model).texts[:4]]
        ['0.9', '0.1', '0.1', '0.9']
    """
    require_model(model, "plot.diagram")
    size = model.n_states
    limits.require(size, _MOST_STATES, "states for a diagram")
    are_rates = model.transitions.in_continuous_time
    matrix, caption = _rates(model, x) if are_rates else _transitions(model, x)
    strengths = divide(matrix, matrix.max()) if are_rates else matrix
    ax, colors = axes_or_new(ax, (6, 3 if size < 3 else 5.5)), state_colors(size)
    # Points are complex numbers. The states go clockwise round the unit circle.
    outward = np.exp(1j * (np.pi / (1 if size == 2 else 2) - 2 * np.pi * np.arange(size) / size))
    centres, radius = outward * (0.7 if size < 3 else 1), min(0.3, 1.7 / (size + 2))
    between = np.sort(matrix[~np.eye(size, dtype=bool)])
    least_labelled = between[-_LABELLED_ARROWS - 1] if len(between) > _LABELLED_ARROWS else 0
    for i, j in np.argwhere(strengths >= _FAINTEST):
        span, label = centres[j] - centres[i], f"{matrix[i, j]:.2g}" if are_rates else _rounded(matrix[i, j])
        if i == j:
            curve = centres[i] + outward[i] * radius * (1.3 - 0.6 * np.exp(2j * np.pi * _ALONG))
            _write(ax, label, curve[100], 16 * outward[i].real + 9j * outward[i].imag, "none")
        else:
            curve = centres[i] + span * _ALONG + 0.6j * span / abs(span) * _ALONG * (1 - _ALONG)
            if matrix[i, j] > least_labelled:
                _write(ax, label, curve[100 if size < 3 else 76], 0j, colors[i])
        outside = (np.abs(curve - centres[i]) > radius) & (np.abs(curve - centres[j]) > radius)
        _arrow(ax, curve[outside], colors[i], strengths[i, j], radius / 3)
    for k, centre in enumerate(centres):
        ax.add_patch(Circle((centre.real, centre.imag), radius, color=colors[k], alpha=0.3))
        ax.add_patch(Circle((centre.real, centre.imag), radius, fill=False, edgecolor=colors[k], linewidth=2))
        ending = f"\nend {_rounded(model.end[k])}" if model.end is not None and model.end[k] else ""
        name = textwrap.fill(as_text(model.states[k]), 11, break_long_words=False) + ending
        ax.text(centre.real, centre.imag, name, ha="center", va="center", color=INK, size="small")
    ax.set_title(caption, size="medium")
    ax.set_aspect("equal")
    ax.margins(0.08)
    ax.set_axis_off()
    return ax


def _transitions(model: HMM, x: SequenceData | None) -> tuple[Array, str]:
    """The (K, K) probabilities to draw, and a caption that says what they are averages over."""
    chain = model.chain
    if chain.is_plain and not chain.varies:
        return chain.matrix(chain.probabilities), ""
    if x is not None:
        return mean_transitions(model, Sequences.of(x)), "on average, over the data"
    if chain.varies:
        raise ModelError("covariates drive the transitions, so a diagram needs data to average them over")
    return mean_transitions(model, None), "on average, in the long run"


def _rates(model: HMM, x: SequenceData | None) -> tuple[Array, str]:
    """The (K, K) rates to draw, and a caption."""
    assert isinstance(model.transitions, Rates)
    if not (names := covariates_of(model.transitions)):
        return model.transitions.rates_at().clip(min=0), "rates"
    if x is None:
        raise ModelError("covariates drive the rates, so a diagram needs data to find their typical values")
    surveyed = survey(model, x)
    generator = model.transitions.rates_at({name: surveyed[name].typical for name in names})
    return generator.clip(min=0), "rates, at typical covariates"


def _write(ax: Axes, words: str, at: complex, offset: complex, edge: str) -> None:
    paper = {"facecolor": "white", "edgecolor": edge, "boxstyle": "round,pad=0.15", "linewidth": 0.6}
    style: dict[str, Any] = {"ha": "center", "va": "center", "size": "small", "bbox": paper}
    ax.annotate(words, (at.real, at.imag), (offset.real, offset.imag), textcoords="offset points", **style)


def _arrow(ax: Axes, curve: Array, color: str, strength: float, head: float) -> None:
    tip = curve[-1]
    line = curve[: np.flatnonzero(np.abs(curve - tip) >= head)[-1] + 1]
    ax.plot(line.real, line.imag, color=color, linewidth=0.6 + 3 * strength**0.5, solid_capstyle="butt")
    corners = tip + (line[-1] - tip) * np.array([0, 1.1 + 0.45j, 1.1 - 0.45j])
    ax.add_patch(Polygon(np.column_stack([corners.real, corners.imag]), color=color, linewidth=0))


def _rounded(probability: float) -> str:
    """To two significant digits; near 1, to two of its distance from 1."""
    nearest = max(min(probability, 1 - probability), 1e-5)
    return np.format_float_positional(probability, 1 - int(np.floor(np.log10(nearest))), trim="-")
