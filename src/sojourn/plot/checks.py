"""Plots by which to judge a fit: its convergence, its number of states, and its residuals."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, StrMethodFormatter
from scipy.special import betaincinv, ndtri

from sojourn.analysis.selection import TITLES, Selection
from sojourn.common.arrays import Array, ArrayLike, divide
from sojourn.common.checks import require_count
from sojourn.data.sequences import Sequences
from sojourn.data.types import SequenceData
from sojourn.errors import DataError, SojournError
from sojourn.learn.result import Fit
from sojourn.plot.style import FAINT, INK, axes_or_new

_SIZE, _BAND = (6, 3.5), "0.9"
_LONG_DATA = 20_000  # on fewer rows, every run covers them all
_RANKS = 600  # in each half of a Q-Q plot
_LINES = {"aic": ("o", "dotted"), "bic": ("s", "solid"), "held_out": ("^", "dashed")}


def convergence(fit: Fit, *, ax: Axes | None = None) -> Axes:
    """Draw how far each run of a fit was below the final log-likelihood, at each iteration.

    On long data, most runs cover under half of the rows. They are measured against the best of such runs.

    Args:
        fit: What `sojourn.fit` gives.
        ax: Where to draw; by default, a new figure.

    Returns:
        The axes.

    Examples:
        >>> from sojourn import plot
        >>> fit = sj.fit([1, 2, 0, 9, 11, 8], sj.Poisson(), states=2, restarts=2)
        >>> plot.convergence(fit).get_xlabel()
        'iteration'
    """
    if not isinstance(fit, Fit):
        raise SojournError(f"plot.convergence needs what sojourn.fit gives, not a {type(fit).__name__}")
    ax, top = axes_or_new(ax, _SIZE), fit.log_likelihood
    others = [run for run in fit.restarts if not np.array_equal(run, fit.history)]
    on_all: list[Array] = []
    on_subsample: list[Array] = []
    for run in others:
        is_far = fit.n_rows > _LONG_DATA and abs(run[-1] - top) > abs(top) / 2
        (on_subsample if is_far else on_all).append(run)
    _draw_runs(ax, on_all, top, "solid", "other runs")
    best = max((run[-1] for run in on_subsample), default=top)
    _draw_runs(ax, on_subsample, best, "dashed", "runs on part of the data")
    ax.plot(top - fit.history, color=INK, linewidth=2, marker=".", markevery=[-1], label="the run kept")
    _from_best(ax, 0.1)
    ax.invert_yaxis()
    ax.set(xlabel="iteration", ylabel="log-likelihood below the best")
    ax.legend(frameon=False, loc="lower right")
    return ax


def _draw_runs(ax: Axes, runs: list[Array], best: float, line: str, title: str) -> None:
    for number, run in enumerate(runs):
        label = None if number else title
        ax.plot(best - run, color=FAINT, lw=0.8, linestyle=line, marker=".", markevery=[-1], label=label)


def selection(compared: Selection, *, ax: Axes | None = None) -> Axes:
    """Draw each criterion's excess over its own best, by the number of states.

    A held-out log-likelihood is doubled, to share the scale of the others.

    Args:
        compared: What `sojourn.select` gives.
        ax: Where to draw; by default, a new figure.

    Returns:
        The axes.

    Examples:
        >>> from sojourn import plot
        >>> compared = sj.select([1, 2, 0, 9, 11, 8], sj.Poisson(), states=[1, 2], restarts=2)
        >>> plot.selection(compared).get_xlabel()
        'states'
    """
    if not isinstance(compared, Selection):
        raise SojournError(f"plot.selection needs what sojourn.select gives, not a {type(compared).__name__}")
    ax, table = axes_or_new(ax, _SIZE), compared.table
    sound = ~table["collapsed"] | table["collapsed"].all()
    for name in (name for name in _LINES if name in table):
        loss = np.where(sound, -2 * table[name] if name == "held_out" else table[name], np.inf)
        if np.isfinite(loss).any():
            marker, line = _LINES[name]
            excess = np.where(np.isfinite(loss), loss - loss.min(), np.nan)
            color = INK if name == compared.criterion else "0.5"
            ax.plot(table["states"], excess, marker=marker, linestyle=line, color=color, label=TITLES[name])
    chosen = compared.best.model.n_states
    ax.axvspan(chosen - 0.15, chosen + 0.15, color=_BAND, zorder=0, label="chosen")
    _from_best(ax, 10)
    ax.set(xlabel="states", ylabel="excess over the best")
    ax.legend(frameon=False)
    return ax


def _from_best(ax: Axes, linear_up_to: float) -> None:
    """Axes for distances from a best value: logarithmic, except near 0."""
    ax.set_yscale("symlog", linthresh=linear_up_to)
    ax.autoscale()
    ax.yaxis.set_major_formatter(StrMethodFormatter("{x:,.12g}"))
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))


def qq(residuals: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Draw sorted residuals against normal quantiles. Under the true model, 95% lie in the band.

    Args:
        residuals: (T,), as `sojourn.residuals` gives them. NaN is left out.
        ax: Where to draw; by default, a new figure.

    Returns:
        The axes.

    Examples:
        >>> from sojourn import plot
        >>> model = sj.HMM([[0.9, 0.1], [0.1, 0.9]], sj.Poisson([2, 9]))
        >>> plot.qq(sj.residuals(model, [1, 5, 11])).get_xlabel()
        'normal quantile'
    """
    values = _one_column(residuals)
    values = np.sort(values[np.isfinite(values)])
    count, ax = len(values), axes_or_new(ax, _SIZE)
    ranks = np.arange(1, count + 1)
    if count > 2 * _RANKS:  # thinned in the middle, where the points overlap, and whole in the tails
        half = np.geomspace(1, count // 2, _RANKS).astype(int)
        ranks = np.union1d(half, count + 1 - half)
    lower, middle, upper = ndtri(betaincinv(ranks, count + 1 - ranks, np.array([[0.025], [0.5], [0.975]])))
    ax.fill_between(middle, lower, upper, color=_BAND, linewidth=0)
    ax.plot(middle[[0, -1]], middle[[0, -1]], color="0.5", linewidth=1)
    ax.plot(middle, values[ranks - 1], ".", color=INK, markersize=4)
    ax.set(xlabel="normal quantile", ylabel="residual")
    return ax


def autocorrelation(
    residuals: ArrayLike,
    lags: int = 20,
    *,
    x: SequenceData | None = None,
    lengths: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the residuals' correlation at each lag, with the 95% band for no correlation.

    Args:
        residuals: (T,), as `sojourn.residuals` gives them. NaN is left out.
        lags: The longest lag.
        x: The data that the residuals came from, so that pairs follow its sequences in time.
        lengths: In place of `x`, the rows in each sequence of stacked residuals.
        ax: Where to draw; by default, a new figure.

    Returns:
        The axes.

    Examples:
        >>> from sojourn import plot
        >>> model = sj.HMM([[0.9, 0.1], [0.1, 0.9]], sj.Poisson([2, 9]))
        >>> plot.autocorrelation(sj.residuals(model, [1, 5, 11])).get_xlabel()
        'lag'
    """
    values = _one_column(residuals)
    if x is not None and lengths is not None:
        raise DataError("give x or lengths, not both")
    data = Sequences(residuals, lengths) if x is None else Sequences.of(x)
    if data.n_rows != len(values):
        raise DataError(f"the data have {data.n_rows} rows, but there are {len(values)} residuals")
    values = values if data.order is None else values[data.order]
    present = np.isfinite(values)
    centred = np.where(present, values - values.mean(where=present), 0.0)
    lags = min(require_count("lags", lags, 1), len(values) - 1)
    if len(data) > 1:  # gaps keep every pair within one sequence
        gaps = np.repeat(data.stops[:-1], lags)
        centred, present = np.insert(centred, gaps, 0.0), np.insert(present, gaps, False)
    steps, ax = np.arange(1, lags + 1), axes_or_new(ax, _SIZE)
    pairs = np.array([np.count_nonzero(present[lag:] & present[:-lag]) for lag in steps])
    correlations = divide([centred[lag:] @ centred[:-lag] for lag in steps], centred @ centred)
    reach = 1.96 * np.sqrt(pairs) / present.sum()
    ax.bar(steps, 2 * reach, 1, -reach, color=_BAND, linewidth=0)
    ax.axhline(0, color="0.5", linewidth=1)
    ax.vlines(steps, 0, correlations, color=INK)
    ax.plot(steps, correlations, ".", color=INK)
    ax.use_sticky_edges = False
    ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    ax.set(xlabel="lag", ylabel="autocorrelation")
    return ax


def _one_column(residuals: ArrayLike) -> Array:
    values = np.asarray(residuals, dtype=float)
    if values.ndim != 1:
        raise DataError(f"plot one column of residuals at a time, not an array of shape {values.shape}")
    if np.isfinite(values).sum() < 2:
        raise DataError("there are fewer than 2 residuals to plot")
    return values
