"""A model's covariates in its data: the typical value of each, and the values that span its range."""

from functools import partial
from typing import NamedTuple

import numpy as np

from sojourn.common.arrays import Array
from sojourn.covariates.formula import Formula, level_numbers
from sojourn.covariates.linear import WithFormula
from sojourn.data.column import Symbol
from sojourn.data.sequences import Sequences
from sojourn.data.types import PartitionedData
from sojourn.emissions.linked import Linked
from sojourn.emissions.regression import Regression
from sojourn.errors import DataError
from sojourn.model import HMM
from sojourn.parameters.component import Component
from sojourn.partitions.base import Partitions
from sojourn.partitions.resolve import resolve
from sojourn.transitions.base import TIME

_POINTS = 50  # on a curve

Levels = tuple[Symbol, ...] | None


class Covariate(NamedTuple):
    typical: Symbol
    """Its mean over the rows, or a factor's commonest level."""
    values: Array
    """Even steps from its least to its greatest; or a factor's levels, or its only two values."""
    levels: Levels = None


def covariates_of(component: Component) -> dict[str, Levels]:
    """The columns that parameters follow, here or in a child, each with its levels if it is a factor."""
    found: dict[str, Levels] = {}
    for _, own in component.walk_components():
        read: dict[str, Levels] = {}
        if isinstance(own, Linked):
            read = covariates_of(own.family)
        elif isinstance(own, WithFormula) and (formula := own.design_formula).names:
            lagged = own.response if isinstance(own, Regression) and own.lags else None
            read = {name: formula.levels.get(name) for name in (*formula.names, *(lagged or ()))}
        found |= {name: levels or found.get(name) for name, levels in read.items()}
    return found


def interval_name(model: HMM) -> str | None:
    """In continuous time, what to call the time that the matrix spans, which varies as a covariate does."""
    if not model.transitions.in_continuous_time:
        return None
    return "matrix interval" if "interval" in covariates_of(model) else "interval"


def survey(model: HMM, x: PartitionedData) -> dict[str, Covariate]:
    """Each of the model's covariates, and then any interval, whose range is that of the longest sequence."""
    partitions = resolve(x, None)[0]
    with partitions.locating_errors():
        read = partitions.mapped(model.columns_read)
        found = {name: _covariate(read, name, levels) for name, levels in covariates_of(model).items()}
        if interval := interval_name(model):
            found[interval] = Covariate(1, np.linspace(0, max(read.map(_longest_time)), _POINTS))
    return found


def _covariate(partitions: Partitions, name: str, levels: Levels) -> Covariate:
    totals = np.sum(list(partitions.map(partial(_totals, name, levels))), axis=0)
    if not totals.any():
        raise DataError(f"column {name!r} has no values, only missing cells")
    if levels:
        return Covariate(levels[totals.argmax()], np.array(levels, object), levels)
    seen = partitions.schema().select([name]).columns[0].sketch()
    values = seen if len(seen) <= 2 else np.linspace(seen[0], seen[-1], _POINTS)
    return Covariate(float(totals[1] / totals[0]), values)


def _totals(name: str, levels: Levels, data: Sequences) -> Array:
    """The weight of the rows at each level; or for numbers, that of all rows and the weighted sum."""
    cells = Formula.of([name], {name: levels} if levels else None).read(data)[:, 0]
    weights = np.ones(data.n_rows) if data.weights is None else data.weights.repeat(data.lengths)
    if levels:
        return np.array([weights[cells == number].sum() for number in level_numbers(levels)])
    is_known = np.isfinite(cells)
    return np.array([weights[is_known].sum(), weights[is_known] @ cells[is_known]])


def _longest_time(data: Sequences) -> float:
    times = data.column(TIME).numbers()
    return float((times[data.stops - 1] - times[data.begins]).max())
