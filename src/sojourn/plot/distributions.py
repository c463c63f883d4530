"""What each state emits, over a histogram of the data."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from sojourn.analysis.predictive import Predictor
from sojourn.common.arrays import Array, divide, spaced_indices
from sojourn.data.sequences import Sequences
from sojourn.data.types import SequenceData
from sojourn.emissions.base import log_sum
from sojourn.errors import DataError, ModelError
from sojourn.model import HMM, require_model
from sojourn.parameters.constraints import wrapped
from sojourn.plot.columns import codes_in, position_of, title_of
from sojourn.plot.style import INK, add_state_legend, as_text, axes_or_new, state_colors

_ROWS_AVERAGED, _ROWS_FOR_RANGE, _MOST_BARS, _MOST_SYMBOLS, _CURVE_POINTS = 500, 100_000, 60, 30, 240
_BARS: dict[str, Any] = {"color": "0.87", "edgecolor": "white", "linewidth": 0.5}


def densities(
    model: HMM,
    x: SequenceData,
    *,
    column: str | int = 0,
    column_titles: Mapping[str, str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each state's distribution of a column, and their sum in black, over a histogram.

    Each is weighted by the state's share of the rows. With regressors, it is averaged over those rows.

    Args:
        model: A model with all its parameters.
        x: T rows, in any form that `Sequences` takes.
        column: The name or the position of a modelled column.
        column_titles: What to call the columns, by name, such as `{"close": "log-return of close"}`.
        ax: Where to draw; by default, a new figure.

    Returns:
        The axes.

    Examples:
        >>> from sojourn import plot
        >>> model = sj.HMM([[0.9, 0.1], [0.1, 0.9]], sj.Poisson([2, 9]))
        >>> plot.densities(model, [1, 5, 11]).get_ylabel()
        'share of rows'
    """
    require_model(model, "plot.densities")
    data = Sequences.of(x).as_stacked()
    states = _States(model, data, column)
    values, support = states.values, model.emission.column_schema.support(states.column)
    ax, title = axes_or_new(ax, (6, 3.5)), as_text(title_of(states.name, column_titles))
    nonzero = values[values != 0][:1]  # zeros may have a probability of their own among real numbers too
    if isinstance(support, tuple):
        at, curves = _symbols(ax, states, support)
    elif not len(nonzero) or (nonzero[0] % 1 == 0 and states.has_mass_at(nonzero[0])):
        at, curves = _counts(ax, states)
    else:
        without_zeros = states.has_mass_at(0.0)
        if without_zeros:
            title += f" (without its zeros, {np.mean(values == 0):.1%} of rows)"
        at, curves = _numbers(ax, states, support == "circle", without_zeros)

    style: dict[str, Any] = {"linewidth": 1.8}
    if len(at) <= _MOST_BARS:
        style = {"marker": "o", "markersize": 4, "linewidth": 0 if isinstance(support, tuple) else 1}
    for curve, color in zip(curves.T, state_colors(model.n_states), strict=True):
        ax.plot(at, curve, color=color, **style)
    total = {"marker": "_", "markersize": 12, "linewidth": 0} if isinstance(support, tuple) else {"lw": 1}
    ax.plot(at, curves.sum(axis=1), color=INK, **total)
    ax.set_xlabel(title)
    ax.set_ylim(bottom=0)
    add_state_legend(ax, model.states)
    return ax


class _States:
    """One column's values, and the states' distributions of it."""

    def __init__(self, model: HMM, data: Sequences, column: str | int) -> None:
        predictor = Predictor(model, data)
        columns, block = predictor.columns, predictor.problem.rows.values
        self.emission, self.column = model.emission, position_of(column, columns.modelled)
        self.name = columns.modelled[self.column]
        position = columns.position(self.name)
        cells = block[:, position]
        is_measured = ~np.isnan(cells) & ~np.isin(cells, codes_in(self.emission, self.name))
        present = np.flatnonzero(is_measured & self.emission.scored_rows(block))
        if not len(present):
            raise DataError(f"column {self.name!r} has no values to plot")
        self.values, smoothed = (
            block[present, position].astype(float),
            predictor.engine.smoothed(predictor.problem),
        )
        self._by_state = predictor.problem.chain.by_state
        self._shares = np.bincount(present, minlength=len(block)) @ smoothed / len(present)
        chosen = present[spaced_indices(len(present), _ROWS_AVERAGED)]
        self._rows, self._weights = block[chosen].astype(float), smoothed[chosen] + 1e-300
        trial = self._by_row(self.values[spaced_indices(len(present), 5)])
        if (trial == trial[:, :, :1]).all():  # without regressors, one row stands for all
            self._rows, self._weights = self._rows[:1], self._weights[:1]

    def tails(self, values: Array) -> Array:
        """(3, n, K): the share of rows that are in each state and below, at and above each value."""
        tails = self._by_row(values)
        weights = np.where(np.isnan(tails), 0.0, self._weights)
        means = divide((np.nan_to_num(tails) * weights).sum(axis=2), weights.sum(axis=2))
        return self._by_state(self._shares * means)

    def has_mass_at(self, value: float) -> bool:
        """Whether the value has a probability of its own, as a count does."""
        return bool(self.tails(np.array([value]))[1].any())

    def between(self, edges: Array) -> Array:
        """(n - 1, K): the share of rows that are in each state and from one edge up to the next."""
        return np.asarray(np.diff(self.tails(edges)[0], axis=0))

    def _by_row(self, values: Array) -> Array:
        """(3, n, rows, K): the probabilities below, at and above n values, given each row's regressors."""
        block = np.asfortranarray(np.tile(self._rows, (len(values), 1)))
        with np.errstate(all="ignore"):
            try:
                logs = self.emission.log_tails(values.repeat(len(self._rows)), block, self.column)
            except NotImplementedError as lack:
                raise ModelError(f"column {self.name!r} has no distribution to plot: {lack}") from None
            tails = np.asarray(np.exp(logs - log_sum(logs, axis=0)))
        return tails.reshape(3, len(values), len(self._rows), -1)


# Each of the next three draws the histogram, and returns n positions with the states' curves (n, K) there.


def _symbols(ax: Axes, states: _States, symbols: tuple[Any, ...]) -> tuple[Array, Array]:
    shares = np.bincount(states.values.astype(np.intp), minlength=len(symbols))[: len(symbols)] / len(
        states.values
    )
    shown = np.sort(np.argsort(-shares, kind="stable")[:_MOST_SYMBOLS])
    labels, at = [as_text(symbols[code]) for code in shown], np.arange(len(shown))
    ax.bar(at, shares[shown], **_BARS)
    ax.set_xticks(at, labels, rotation=90 if sum(map(len, labels)) > 50 else 0)
    ax.set_ylabel("share of rows")
    return at, states.tails(shown.astype(float))[1]


def _counts(ax: Axes, states: _States) -> tuple[Array, Array]:
    low, high = np.round(_range_of(states.values))
    width = np.ceil((high - low + 1) / _MOST_BARS)
    edges = np.arange(low, high + width + 1, width) - 0.5
    _histogram(ax, states.values, edges, len(states.values))
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    ax.set_ylabel("share of rows")
    return edges[:-1] + width / 2, states.between(edges) / width


def _numbers(ax: Axes, states: _States, are_angles: bool, without_zeros: bool) -> tuple[Array, Array]:
    values = states.values[states.values != 0] if without_zeros else states.values
    values = wrapped(values) if are_angles else values
    low, high = (-np.pi, np.pi) if are_angles else _range_of(values)
    if low == high:
        low, high = low - (abs(low) or 1) / 2, high + (abs(low) or 1) / 2
    n_bars = int(np.clip(2 * len(values) ** 0.5, 8, _MOST_BARS))
    tallest = _histogram(ax, values, np.linspace(low, high, n_bars + 1), len(states.values))
    edges = np.linspace(low, high, _CURVE_POINTS + 1)
    masses = states.between(edges)
    if without_zeros:
        masses[(edges[:-1] <= 0) & (edges[1:] > 0)] -= states.tails(np.zeros(1))[1]
    curves = masses / np.diff(edges)[:, None]
    top = np.clip(curves.sum(axis=1).max(), tallest, 2 * tallest)  # a density may be unbounded
    ax.set_ylim(0, 1.05 * top)
    ax.set_ylabel("density")
    return (edges[:-1] + edges[1:]) / 2, curves


def _range_of(values: Array) -> Array:
    """Among thousands of values, the furthest few are left out, or they would squeeze the rest."""
    share = 0.001 if len(values) > 2000 else 0.0
    return np.asarray(np.quantile(values[spaced_indices(len(values), _ROWS_FOR_RANGE)], [share, 1 - share]))


def _histogram(ax: Axes, values: Array, edges: Array, n_rows: int) -> float:
    """Draw the values as a density among `n_rows`. Return the tallest bar's height."""
    heights = np.histogram(values, len(edges) - 1, (edges[0], edges[-1]))[0] / n_rows / np.diff(edges)
    ax.bar(edges[:-1], heights, np.diff(edges), align="edge", **_BARS)
    return float(heights.max())
