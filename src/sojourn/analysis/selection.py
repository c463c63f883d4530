"""Choosing the number of states."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal, get_args

import numpy as np

from sojourn.common import formatting, limits
from sojourn.common.arrays import Array
from sojourn.common.checks import require_count
from sojourn.data.sequences import Sequences
from sojourn.data.types import PartitionedData
from sojourn.emissions.base import Emission
from sojourn.errors import DataError, FitWarning, ModelError, SojournError
from sojourn.learn.fit import fit
from sojourn.learn.result import Fit
from sojourn.model import HMM
from sojourn.partitions.resolve import in_memory

Criterion = Literal["bic", "aic", "held_out"]

TITLES = {
    "states": "states",
    "n_parameters": "parameters",
    "log_likelihood": "log-likelihood",
    "aic": "AIC",
    "bic": "BIC",
    "held_out": "held-out",
}
MOST_CANDIDATES = 200
_USUAL_SHARE = 0.2


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """What `select` returns. It prints as a table of the criteria.

    Examples:
        >>> compared = sj.select([1, 0, 2, 9, 11, 10] * 3, sj.Poisson(), states=[1, 2], restarts=2)
        >>> compared.table["n_parameters"]
        array([1, 4])
    """

    fits: dict[int, Fit]
    """By number of states. Each was fitted to all the data."""
    criterion: Criterion
    """What chooses `best`."""
    held_out: Array | None = None
    """For each fit, the log-likelihood of the later data under a model fitted to the earlier."""

    @property
    def table(self) -> dict[str, Array]:
        """Columns with a row for each fit, as a data frame takes them."""
        fits = list(self.fits.values())
        criteria = ("n_parameters", "log_likelihood", "aic", "bic")
        return {
            "states": np.array(list(self.fits)),
            **{name: np.array([getattr(each, name) for each in fits]) for name in criteria},
            **({} if self.held_out is None else {"held_out": self.held_out}),
            "converged": np.array([each.converged for each in fits]),
            "collapsed": np.array([each.collapsed for each in fits]),
        }

    @property
    def best(self) -> Fit:
        """The fit that the criterion prefers. One whose likelihood a collapsed state inflates comes last."""
        table = self.table
        if self.criterion == "held_out":
            loss = -table["held_out"]
        else:
            loss = table[self.criterion] + 2 * np.array([each.inflation for each in self.fits.values()])
        return self.fits[table["states"][np.lexsort([loss, table["collapsed"], np.isinf(loss)])[0]]]

    def summary(self) -> str:
        """`table` as text, and the choice."""
        return f"{formatting.grid(self._cells())}\n\n{self._verdict()}"

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return formatting.html_grid(self._cells()) + formatting.html_paragraph(self._verdict())

    def _cells(self) -> list[list[str]]:
        table, chosen = self.table, self.best.model.n_states
        names = [name for name in TITLES if name in table]
        rows = [[*map(TITLES.__getitem__, names), ""]]
        for i, count in enumerate(self.fits):
            notes = {
                "best": count == chosen,
                "not converged": not table["converged"][i],
                "collapsed": table["collapsed"][i],
            }
            cells = [format(table[name][i], ".2f" if table[name].dtype == float else ",") for name in names]
            rows.append([*cells, ", ".join(note for note, applies in notes.items() if applies)])
        return rows

    def _verdict(self) -> str:
        count = self.best.model.n_states
        judge = "The held-out likelihood" if self.criterion == "held_out" else TITLES[self.criterion]
        verdict = f"{judge} chooses {count} {'state' if count == 1 else 'states'}"
        if count == max(self.fits) and len(self.fits) > 1:
            verdict += ", the most that were tried"
        if self.best.model.is_stationary:
            verdict += ". Each fit has a stationary start"
        return f"{verdict}."


def select(
    x: PartitionedData,
    emission: Emission,
    states: Iterable[int] = range(1, 7),
    *,
    criterion: Criterion = "bic",
    held_out: float | None = None,
    **options: Any,
) -> Selection:
    """Fit each number of states, and compare the fits.

    Args:
        x: The data, in any form that `fit` takes. With `held_out`, they must be in memory.
        emission: The family, such as `Poisson()`.
        states: The numbers of states to try.
        criterion: What chooses the best fit.
        held_out: The share of rows on which to score models fitted to the rest: the last sequences, or the
            end of a lone one. It is 0.2 for `criterion="held_out"`, unless given.
        **options: Those of `fit`, apart from `checkpoint`.

    Returns:
        Every fit, and the best.

    Examples:
        >>> counts = [1, 0, 2, 1, 1, 9, 11, 10, 8, 12] * 3
        >>> sj.select(counts, sj.Poisson(), states=[1, 2, 3], restarts=2).best.model.n_states
        2
    """
    if isinstance(emission, HMM):
        raise ModelError("select takes an emission such as Poisson(), as a whole model has its own states")
    if criterion not in get_args(Criterion):
        raise SojournError(f"criterion is {criterion!r}, but must be 'bic', 'aic' or 'held_out'")
    if options.get("checkpoint") is not None:
        raise SojournError("a checkpoint keeps one fit, so it goes with fit, not with select")
    counts = _require_counts(states)
    if held_out is None and criterion == "held_out":
        held_out = _USUAL_SHARE
    split = None if held_out is None else _Split(in_memory(x, "a held-out likelihood"), held_out)
    _quiet_fit(x, emission, counts[-1], options | {"restarts": 1, "max_iter": 0})  # fail early on too many

    fits, caught, scores = {}, {}, []
    for count in counts:
        with warnings.catch_warnings(record=True) as caught[count]:
            warnings.simplefilter("always", FitWarning)
            fits[count] = fit(x, emission, count, **options)
        if split:
            scores.append(split.score(emission, count, options))
    if criterion == "held_out" and max(scores) == -np.inf:
        raise DataError(
            "the held-out rows are impossible under every model, as when a symbol occurs only there; "
            "choose by BIC, or give the emission a prior or smoothing"
        )
    selection = Selection(fits, criterion, np.array(scores) if split else None)
    for warning in caught[selection.best.model.n_states]:
        warnings.warn(warning.message, stacklevel=2)
    return selection


def _require_counts(states: object) -> list[int]:
    if isinstance(states, str) or not isinstance(states, Iterable):
        raise SojournError(f"states is {states!r}, but must be the numbers to try, such as range(1, 5)")
    counts = list(islice(states, MOST_CANDIDATES + 1))
    if not 0 < len(counts) <= MOST_CANDIDATES:
        raise SojournError(f"states must hold from 1 to {MOST_CANDIDATES} numbers to try")
    for count in counts:
        require_count("a number of states", count, 1, limits.CHAIN_STATES)
    return sorted(set(map(int, counts)))


def _quiet_fit(x: PartitionedData, emission: Emission, count: int, options: dict[str, Any]) -> Fit:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FitWarning)
        return fit(x, emission, count, **options)


class _Split:
    """Earlier rows to fit and later ones to score. Order is kept, since shuffling would destroy the chain."""

    def __init__(self, data: Sequences, share: float) -> None:
        if not (isinstance(share, int | float | np.floating) and 0 < share < 1):
            raise SojournError(f"held_out is {share!r}, but must be a share between 0 and 1, such as 0.2")
        self.data, self.cut = data, round((1 - share) * data.n_rows)
        if len(data) > 1:
            kept = int(np.abs(data.stops[:-1] - self.cut).argmin()) + 1
            self.cut, lengths = int(data.stops[kept - 1]), data.lengths[:kept]
        elif 0 < self.cut < data.n_rows:
            lengths = np.array([self.cut])
        else:
            raise DataError(f"{data.n_rows:,} rows are too few to hold out a share of {share}")
        self.earlier = data.take(np.arange(self.cut), lengths)

    def score(self, emission: Emission, count: int, options: dict[str, Any]) -> float:
        """log P(later rows | earlier rows). Later rows take no part in the fit, not even by their symbols."""
        model = _quiet_fit(self.earlier, emission, count, options).model
        try:
            whole = model.log_likelihood(self.data, engine=options.get("engine"))
        except DataError:  # the whole data have been fitted, so this is a symbol that the earlier rows lack
            return -np.inf
        return whole - model.log_likelihood(self.earlier, engine=options.get("engine"))
