"""What a fit says of its covariates and times: terms that the data cannot settle, and uneven gaps."""

import warnings
from collections.abc import Iterator
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from sojourn.common.arrays import Array, divide, slices
from sojourn.covariates.linear import WithFormula, with_ones
from sojourn.data.calendar import uneven_gaps
from sojourn.data.sequences import Sequences
from sojourn.errors import FitWarning
from sojourn.inference.problem import Rows
from sojourn.learn.run import BROKEN, Run
from sojourn.learn.training_set import TrainingSet
from sojourn.model import HMM
from sojourn.parameters.component import Declared
from sojourn.parameters.estimation import prefixed
from sojourn.partitions.base import Partitions

_COLLINEAR = 1e-10  # the share of a term's variance that the terms before it leave, below which it is none
_SUSPICIOUS = 10.0  # in log-odds, over the range of a term
_NO_LOSS = 1e-3  # in log-likelihood
_MOST_PROBES = 24
_OF_TRACKS = (
    "; a track's steps and turning angles depend on the interval even with Rates, "
    "so resample the track at even intervals"
)


class _Spread(NamedTuple):
    """Of the P terms of a design, over the rows that have them all."""

    n_rows: int
    mean: Array
    scatter: Array
    lowest: Array
    highest: Array


def warn_of_uneven_times(partitions: Partitions, template: HMM) -> None:
    """The first partition stands for all."""
    if not template.transitions.in_continuous_time and (gaps := partitions.one(0, _uneven_gaps, None)):
        # Rates would mend the moves, but not a track's steps and angles.
        has_angles = "circle" in template.emission.column_schema.supports
        warnings.warn(
            f"the times between rows are uneven (most from {gaps[0]:.3g} to {gaps[1]:.3g}), but this model "
            "takes every row as one step; for visits at any times, use Rates (on the command line, --rates)"
            + (_OF_TRACKS if has_angles else ""),
            FitWarning,
            stacklevel=3,
        )


def _uneven_gaps(data: Sequences, _: None) -> tuple[float, float] | None:
    return None if data.times is None else uneven_gaps(data.times, data.stops)


def inspect_covariates(run: Run, data: TrainingSet) -> list[str]:
    """Warn of terms that are constant, collinear or separating. Return the first two kinds' entries."""
    model, settings, uninformed = run.model, run.options.settings, []
    items = [
        item
        for item in model.free(settings)
        if isinstance(item.owner, WithFormula) and item.name == item.owner.slopes_name and item.owner.terms
    ]
    by_partition = list(data.partitions.map(partial(_spreads, model))) if items else []
    for item in items:
        assert isinstance(item.owner, WithFormula)
        if not (found := [own[item.path] for own in by_partition if item.path in own]):
            continue
        spread, terms = reduce(_pooled, found), item.owner.terms
        redundant = dict(_redundant(spread, terms))
        for position, cause in redundant.items():
            _warn(f"the term {terms[position]!r} {cause}, so the data cannot settle its {item.path}")
            uninformed.append(f"{item.path}[{':, ' * (item.value.ndim - 1)}{position}]")
        if separating := [terms[at] for at in _separating(run, data, item, spread) if at not in redundant]:
            _warn(
                f"{' and '.join(map(repr, separating))} may separate the outcomes perfectly: the likelihood "
                f"does not fall as {item.path} grow, so their size means nothing"
            )
    return uninformed


def _warn(message: str) -> None:
    warnings.warn(message, FitWarning, stacklevel=5)


def _spreads(model: HMM, rows: Rows) -> dict[str, _Spread]:
    found: dict[str, _Spread] = {}
    for run in slices(len(rows)):
        designs = prefixed("emission", model.emission.designs(np.asfortranarray(rows.values[run], float)))
        if rows.covariates is not None:
            is_moved_into = ~np.roll(rows.is_last, 1)[run]
            designs |= prefixed("transitions", model.transitions.designs(rows.covariates[run][is_moved_into]))
        if rows.start_covariates is not None:
            designs["start.coefficients"] = rows.start_covariates[run].T
        for path, design in designs.items():
            if (known := design[:, np.isfinite(design).all(axis=0)]).size:
                mean = known.mean(axis=1)
                offsets = with_ones(known, mean)[1:]
                own = _Spread(known.shape[1], mean, offsets @ offsets.T, known.min(axis=1), known.max(axis=1))
                found[path] = _pooled(found[path], own) if path in found else own
    return found


def _pooled(one: _Spread, other: _Spread) -> _Spread:
    count, apart = one.n_rows + other.n_rows, other.mean - one.mean
    return _Spread(
        count,
        one.mean + apart * other.n_rows / count,
        one.scatter + other.scatter + np.outer(apart, apart) * one.n_rows * other.n_rows / count,
        np.minimum(one.lowest, other.lowest),
        np.maximum(one.highest, other.highest),
    )


def _redundant(spread: _Spread, terms: tuple[str, ...]) -> Iterator[tuple[int, str]]:
    """Each term that adds nothing to the intercept and the terms before it, and why."""
    scale = divide(1.0, np.sqrt(spread.scatter.diagonal()))
    correlation, kept = spread.scatter * np.outer(scale, scale), list[int]()
    left = correlation.copy()  # of each term's residual on those kept
    for position in range(len(terms)):
        if spread.lowest[position] == spread.highest[position]:
            yield position, "is constant"
        elif left[position, position] < _COLLINEAR:
            loadings = np.linalg.solve(correlation[np.ix_(kept, kept)], correlation[kept, position])
            others = [
                repr(terms[at]) for at, loading in zip(kept, loadings, strict=True) if abs(loading) > 1e-4
            ]
            yield position, f"is collinear with {' and '.join(others)}"
        else:
            kept.append(position)
            left -= np.outer(left[position], left[position]) / left[position, position]


def _separating(run: Run, data: TrainingSet, item: Declared, spread: _Spread) -> list[int]:
    """The terms with a huge coefficient that could be doubled at no loss."""
    owner, slopes, found = item.owner, item.value, []
    if (
        not isinstance(owner, WithFormula)
        or not owner.is_on_log_scale
        or item.path in run.options.settings.restricted
    ):
        return []
    effects = np.abs(slopes) * (spread.highest - spread.lowest)
    level = next(own for own in run.model.walk() if own.owner is owner)
    centre = np.zeros(len(spread.mean)) if (given := vars(owner).get("centre")) is None else np.array(given)
    largest = np.argsort(-effects, axis=None)[:_MOST_PROBES]
    for *entry, position in zip(
        *np.unravel_index(largest[effects.ravel()[largest] > _SUSPICIOUS], slopes.shape), strict=True
    ):
        if position in found:
            continue
        row, is_log = tuple(entry), not level.constraint.has_units
        intercept = np.log(level.value[row]) if is_log else level.value[row]
        alone = slopes[row] * (np.arange(slopes.shape[-1]) == position)
        ends = np.array([spread.lowest[position], spread.highest[position]]) - centre[position]
        # All of the predictor is doubled; or the term's effect, about either end of its range.
        for more, shift in [(slopes[row], intercept), *((alone, -alone[position] * end) for end in ends)]:
            values = {item.path: slopes.copy(), level.path: level.value.copy()}
            values[item.path][row] += more
            with np.errstate(all="ignore"):
                values[level.path][row] = np.exp(intercept + shift) if is_log else intercept + shift
                try:
                    score = data.log_likelihood(run.model.with_values(values), run.options.engine)
                except BROKEN:
                    continue
            if score > run.current.log_likelihood - _NO_LOSS:
                found.append(int(position))
                break
    return found
