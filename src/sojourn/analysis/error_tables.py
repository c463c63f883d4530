"""Estimates as tables: of the parameters, with tests of the slopes; and of the ratios that slopes imply."""

import math

import numpy as np

from sojourn.analysis.uncertainty import NOTES, Estimate, Uncertainty, are_absent
from sojourn.common import formatting
from sojourn.common.arrays import Array
from sojourn.covariates.linear import Slopes
from sojourn.model import HMM

Columns = dict[str, Array]

_ZERO = 1e-9  # a value on the boundary that is smaller is shown as 0


def parameters(model: HMM, uncertainty: Uncertainty, level: float) -> Columns:
    """As `StandardErrors.table`. The only zeros in `uncertainty.model` are those that get no row."""
    lines = model.describe()
    labels = [
        (title, str(state) if len(line) == model.n_states else "all")
        for title, line in lines.items()
        for state in model.states[: len(line)]
    ]
    found = uncertainty.estimate(_all_lines, level)._replace(value=_all_lines(model))
    is_slope = np.concatenate([[isinstance(line, Slopes)] * len(line) for line in lines.values()])
    p_values = np.full(len(labels), np.nan)
    p_values[is_slope] = [math.erfc(abs(z) / 2**0.5) for z in found.value[is_slope] / found.error[is_slope]]
    columns = dict(zip(("parameter", "state"), np.array(labels).T, strict=True)) | found._asdict()
    return rows_of(columns | {"p_value": p_values}, ~are_absent(uncertainty.model, _all_lines))


def ratios(model: HMM, table: Columns) -> Columns:
    """As `StandardErrors.ratios`, from the `parameters` of that model."""
    by_title = {title: line.ratio for title, line in model.describe().items() if isinstance(line, Slopes)}
    kinds = np.array([by_title.get(title, "") for title in table["parameter"]], str)
    slopes = rows_of({"kind": kinds} | table, kinds != "")
    with np.errstate(over="ignore"):
        raised = {name: np.exp(slopes[name]) for name in ("value", "lower", "upper")}
    return slopes | raised | {"error": raised["value"] * slopes["error"]}


def grids(table: Columns, of_ratios: Columns, level: float) -> list[list[list[str]]]:
    """The cells to print: those of the parameters, and then those of each kind of ratio."""
    kinds = dict.fromkeys(of_ratios["kind"])
    return [
        _grid("parameter", table, level),
        *(
            _grid(f"{kind}, the exp of", rows_of(of_ratios, of_ratios["kind"] == kind), level)
            for kind in kinds
        ),
    ]


def estimate_heading(level: float) -> list[str]:
    """The titles of `estimate_cells`."""
    return ["estimate", "std. error", f"{100 * level:g}% from", "to"]


def estimate_cells(table: Columns) -> list[list[str]]:
    """For each row, the value, and then its error and interval or else its note."""
    rows = []
    for value, error, lower, upper, note in zip(*(table[name] for name in Estimate._fields), strict=True):
        shown = [formatting.number(each, error) for each in (value, lower, upper)]
        cells = [str(note), "", ""] if note else [f"{error:.4g}", *shown[1:]]
        rows.append(["0" if note == "boundary" and abs(value) < _ZERO else shown[0], *cells])
    return rows


def legend(table: Columns) -> list[str]:
    """The meaning of each note that the table has."""
    return [f"{note}: {meaning}" for note, meaning in NOTES.items() if note in table["note"]]


def rows_of(table: Columns, chosen: Array) -> Columns:
    return {name: column[chosen] for name, column in table.items()}


def _grid(corner: str, table: Columns, level: float) -> list[list[str]]:
    labelled = zip(table["parameter"], table["state"], estimate_cells(table), strict=True)
    rows = [[corner, "state", *estimate_heading(level)]]
    rows += [[str(title), str(state), *cells] for title, state, cells in labelled]
    if np.isnan(table["p_value"]).all():
        return rows
    tests = ["p", *map(_p_value, table["p_value"])]
    return [[*row, test] for row, test in zip(rows, tests, strict=True)]


def _p_value(p: float) -> str:
    return "" if np.isnan(p) else "<0.0001" if p < 0.0001 else f"{p:.4f}"


def _all_lines(model: HMM) -> Array:
    return np.concatenate(list(model.describe().values()))
