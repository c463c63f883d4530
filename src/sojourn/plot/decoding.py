"""The observations above the true and the decoded paths."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.ticker import FixedLocator

from sojourn.common.arrays import Array, ArrayLike
from sojourn.data.column import UNKNOWN, Column
from sojourn.data.labels import read_labels
from sojourn.data.sequences import Sequences
from sojourn.data.types import SequenceData
from sojourn.model import HMM, require_model
from sojourn.plot.axis import TimeAxis, times_of
from sojourn.plot.columns import observed, position_of, title_of
from sojourn.plot.style import INK, add_state_legend, as_text, axes_or_new
from sojourn.plot.timeline import divide_sequences, mark_symbols, paint_states, series

TrueStates: TypeAlias = ArrayLike | Sequence[object] | Column
"""A state's name or number for each row, with None where it is not known."""

_BAND = 0.09  # of the axes' height
_LETTERS_ACROSS = 22  # a longer line would run into the bands' titles


def paths(
    model: HMM,
    x: SequenceData,
    true: TrueStates | None = None,
    *,
    column: str | int = 0,
    column_titles: Mapping[str, str] | None = None,
    times: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a column above the Viterbi path, the posterior path, and marks at the rows where they differ.

    Args:
        model: A model with all its parameters.
        x: T rows, in any form that `Sequences` takes.
        true: (T,) the real states, by name or number. It adds their path, and each decoded path's errors.
        column: The name or the position of a modelled column.
        column_titles: What to call the columns, by name, such as `{"close": "log-return of close"}`.
        times: (T,) numbers or dates; by default, those of a pandas index, or else the row numbers.
        ax: Where to draw; by default, a new figure.

    Returns:
        The axes.

    Examples:
        >>> from sojourn import plot
        >>> model = sj.HMM([[0.9, 0.1], [0.1, 0.9]], sj.Poisson([2, 9]))
        >>> ax = plot.paths(model, [1, 5, 11], column_titles={"x": "calls"})
        >>> ax.get_ylabel()
        'calls'
    """
    require_model(model, "plot.paths")
    given = Sequences.of(x)
    data, times = given.as_stacked(), times_of(given, times)
    decoded = {"Viterbi": model.decode(data).states, "posterior": model.decode(data, "posterior").states}
    differ = decoded["Viterbi"] != decoded["posterior"]
    bands = decoded | {f"differ: {_percentage(differ.mean())}": differ}
    if true is not None:
        truth = _state_numbers(model, read_labels(true, np.array([data.n_rows])))
        truth = truth if given.order is None else truth[given.order]
        bands = {"true": truth} | bands
        for name, path in decoded.items():
            wrong = (path != truth) & (truth != UNKNOWN)
            bands[f"{name} wrong: {_percentage(wrong.sum() / max(1, (truth != UNKNOWN).sum()))}"] = wrong

    columns = observed(model, data)
    d = position_of(column, list(columns))
    name, support = list(columns)[d], model.emission.column_schema.support(d)
    axis, ax = TimeAxis.of(data.n_rows, times), axes_or_new(ax, (10, 4))
    if isinstance(support, tuple):
        mark_symbols(ax, axis, columns[name], support)
    else:
        series(columns[name], times=times, ax=ax)
    _make_room_below(ax, _BAND * len(bands), title_of(name, column_titles))
    for level, (title, values) in enumerate(reversed(bands.items())):
        band = (_BAND * (level + 0.1), _BAND * 0.8)
        if values.dtype == bool:
            _mark(ax, axis, values, band)
        else:
            paint_states(ax, axis, values, model.n_states, band, 1.0)
        ax.annotate(
            title,
            (0, _BAND * (level + 0.5)),
            (-5, 0),
            xycoords="axes fraction",
            textcoords="offset points",
            ha="right",
            va="center",
        )
    divide_sequences(ax, axis, data.lengths)
    add_state_legend(ax, model.states)
    axis.label(ax)
    return ax


def _percentage(share: float) -> str:
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"


def _state_numbers(model: HMM, labels: Column) -> Array:
    """Each label as a state's number, or UNKNOWN if it is missing. A name takes precedence over a number."""
    codes = labels.encode(model.states, missing=model.n_states)
    if (strange := codes == UNKNOWN).any():
        numbers = labels.encode(range(model.n_states), missing=model.n_states)
        if (strange := strange & (numbers == UNKNOWN)).any():
            raise labels.fault(int(strange.argmax()), f"which is not among the states {list(model.states)}")
        codes = np.where(codes == UNKNOWN, numbers, codes)
    return np.where(codes == model.n_states, UNKNOWN, codes)


def _make_room_below(ax: Axes, share: float, title: str) -> None:
    """Free this share of the axes' height, below the data."""
    low, high = ax.get_ylim()
    ax.yaxis.set_major_locator(FixedLocator([tick for tick in ax.get_yticks() if low <= tick <= high]))
    ax.set_ylim(low - (high - low) * share / (1 - share), high)
    ax.axhline(low, color=INK, linewidth=0.8)
    ax.set_ylabel(textwrap.fill(as_text(title), _LETTERS_ACROSS, break_long_words=False), y=(1 + share) / 2)


def _mark(ax: Axes, axis: TimeAxis, marked: Array, band: tuple[float, float]) -> None:
    """Darker where more of a bin's rows are marked; a single one still shows."""
    shares = axis.means(marked)
    bins = np.flatnonzero(shares)
    spans = list(zip(axis.edges[bins], np.diff(axis.edges)[bins], strict=True))
    colors = to_rgba_array([INK] * len(bins))
    colors[:, 3] = 0.15 + 0.85 * shares[bins]
    ax.broken_barh(spans, band, transform=ax.get_xaxis_transform(), color=colors, linewidth=0.3)
