"""Spreads at their floor: telling a level that lasts from a collapse onto scattered repeats, and saying so.

A spread is a state's variance in one column, or whatever plays that part in its family. A level is a value
that the data hold exactly for long stays, such as a setpoint. `share` is always `Emission.share_at_floor`.

A level and a collapse both have a likelihood that only the floor bounds. The difference lies in time, so the
E-step's counts of moves show it, whatever the transitions are.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sojourn.common.arrays import Array, divide
from sojourn.emissions.base import Emission, log_sum
from sojourn.emissions.shared.covariance import FLOOR_EXCESS
from sojourn.engine.base import Expectations
from sojourn.inference.problem import Rows
from sojourn.learn.training_set import TrainingSet
from sojourn.model import HMM
from sojourn.parameters.estimation import FitSettings

_SAMPLE_ROWS = 3000
_NO_ROWS = 0.1  # expected; a spread that holds fewer adds nothing to the likelihood
_NEARLY_ALL = 0.9
_TIMES_CHANCE, _STANDARD_ERRORS = 2, 3  # how much longer than chance a level's runs are, and how surely
_FEW_ROWS = 7.5  # expected; a week of one value, carried forward, is no level
_FEWEST_LABELS = 5  # so many labelled rows do not agree by accident
_NOTABLE_SHARE, _FEWEST_REPEATS = 0.1, 10
_MOST_NAMED = 4


class Verdict(NamedTuple):
    """Why each spread that is at its floor is there. The arrays are for K states and D modelled columns."""

    collapsed: Array
    """(K, D): the state picks off scattered repeats, or too few rows to have a spread."""
    levels: Array
    """(K, D): the state is an exact level."""
    redundant: Array
    """(D,): the column is constant or follows from others, in all rows."""
    inflation: float
    """What the log-likelihood gains on rounded data, where every value repeats, by a floor finer than the
    rounding. Runs are compared without it.
    """


class _Moves(NamedTuple):
    """Expected counts between the model's states, whatever chain states lie behind them. Each is (K,)."""

    rows: Array
    followed: Array
    """The rows that are not the last of a sequence."""
    stay: Array
    """The probability that the next row is in the same state."""
    comeback: Array
    """The probability of coming back after one row away."""


class _Sample(NamedTuple):
    """Rows from all over the data: as a block, and as the D modelled columns with their titles."""

    block: Array
    cells: Array
    titles: list[str]


def judge(model: HMM, expected: Expectations, data: TrainingSet, settings: FitSettings) -> Verdict:
    """Sort the spreads at the floor, given the E-step on `data`. If there are none, no row is read."""
    share = np.fmax(model.emission.share_at_floor(settings.child("emission")), 0.0)  # 0 for NaN
    if not share.any():
        return Verdict(share > 0, share > 0, np.zeros(share.shape[1], bool), 0.0)
    moves, sample = _count_moves(model, expected), _sample_of(model.emission, data)
    rows_at_floor = moves.rows[:, None] * share * (~np.isnan(sample.cells)).mean(axis=0)
    is_exact = share > _NEARLY_ALL
    is_always_exact = np.asarray(is_exact[moves.rows > _NO_ROWS].all(axis=0))
    redundant = is_always_exact
    if redundant.any():
        redundant = redundant & _exact_when_pooled(model, sample, settings.child("emission"))

    # Any few rows fit exactly in some direction, if there are as many columns and regressors.
    is_level = _lasts(moves, share) & (rows_at_floor > max(_FEW_ROWS, 2 * sample.block.shape[1]))
    at_floor = (rows_at_floor > _NO_ROWS) & ~redundant
    held = _values_held(model.emission, share, at_floor, sample)
    # States that share out the repeats of one row hide how soon those come back.
    is_level &= ~_is_repeated(np.where(is_exact, held, np.nan))[:, None]
    is_level |= is_exact & (data.counts.labels.sum(axis=0) >= _FEWEST_LABELS)[:, None]
    is_level |= is_always_exact.all()  # the data hold no more distinct rows than there are states
    is_rounded = _has_near_neighbour(held, sample)
    inflation = float(rows_at_floor[is_rounded].sum() * np.log(FLOOR_EXCESS))
    return Verdict(at_floor & ~is_level, at_floor & is_level, redundant, inflation)


def _is_repeated(rows: Array) -> Array:
    """(K,): which rows equal an earlier one. A row with a NaN equals none."""
    firsts: dict[tuple[float, ...], int] = {}
    return np.array([firsts.setdefault(tuple(row), k) < k for k, row in enumerate(rows.tolist())])


def _count_moves(model: HMM, expected: Expectations) -> _Moves:
    chain, size = model.chain, model.n_states
    pairs, edges = np.unique(
        chain.emits[chain.sources] * size + chain.emits[chain.targets], return_inverse=True
    )
    counts, (sources, targets) = np.bincount(edges, expected.transition_counts), np.divmod(pairs, size)
    exits, reverses = counts * (sources != targets), targets * size + sources
    followed, left = np.bincount(sources, counts, size), np.bincount(sources, exits, size)
    places = pairs.searchsorted(reverses).clip(max=len(pairs) - 1)
    back = divide(exits[places] * (pairs[places] == reverses), followed[targets], above=_NO_ROWS)
    rows = followed + np.bincount(chain.emits, expected.end_counts, size)
    return _Moves(
        rows,
        followed,
        divide(followed - left, followed),
        divide(np.bincount(sources, exits * back, size), left),
    )


def _lasts(moves: _Moves, share: Array) -> Array:
    """(K, D): whether the rows at the floor come in runs clearly longer than chance would give.

    By chance, such a row follows another as often as it follows any row. Repeats that are scattered over one
    regime only are more common there than overall, which shows in how soon they come back.
    """
    entering = np.maximum(moves.rows / moves.rows.sum(), moves.comeback).clip(max=1)
    chance = entering[:, None] * share.clip(max=1)
    followed = moves.followed[:, None] * share
    ends = followed * (1 - moves.stay[:, None] * share)
    ends_by_chance = followed * (1 - chance)
    is_sure = ends + _STANDARD_ERRORS * np.sqrt(ends_by_chance * chance) < ends_by_chance
    return np.asarray(is_sure & (_TIMES_CHANCE * ends < ends_by_chance))


def _exact_when_pooled(model: HMM, sample: _Sample, settings: FitSettings) -> Array:
    """(D,): whether a column stays at the floor when every state is given all the rows."""
    emission = model.emission
    if emission.has_m_step:
        weights = np.ones((len(sample.block), model.joint_chain.n_emitters), order="F")
        emission = emission.m_step(emission.statistics(sample.block, weights), settings)
    return np.asarray((emission.share_at_floor(settings) > _NEARLY_ALL).all(axis=0))


def _values_held(emission: Emission, share: Array, spreads: Array, sample: _Sample) -> Array:
    """(K, D): the value on which each of these spreads sits, where the sample shows one; otherwise NaN."""
    density = emission.log_density(sample.block)
    density = density.reshape(len(density), len(spreads), -1).max(axis=2)  # over any histories
    suits = density > density.max(axis=1, keepdims=True) - 1  # two states may sit on the same value
    held = np.full(spreads.shape, np.nan)
    for state, column in np.argwhere(spreads):
        values, counts = _tally(sample.cells[suits[:, state], column])
        if len(values) and counts.max() > share[state, column] * counts.sum() / 2:
            held[state, column] = values[counts.argmax()]
    return held


def _has_near_neighbour(held: Array, sample: _Sample) -> Array:
    """(K, D): whether a held value is one step of rounding from a value that no spread sits on."""
    is_near = np.zeros(held.shape, bool)
    for column in np.flatnonzero(~np.isnan(held).all(axis=0)):
        values = _tally(sample.cells[:, column])[0]
        if len(others := np.setdiff1d(values, held[:, column])):
            distance = np.abs(held[:, column, None] - others).min(axis=1)
            is_near[:, column] = distance < 1.5 * _rounding_step(values)
    return is_near


def _tally(cells: Array) -> tuple[Array, Array]:
    """The distinct values in ascending order, and how often each occurs."""
    return np.unique(cells[~np.isnan(cells)], return_counts=True)


def _rounding_step(values: Array) -> float:
    """The usual gap between two or more distinct values in ascending order."""
    return float(np.median(np.diff(values)))


def _sample_of(emission: Emission, data: TrainingSet) -> _Sample:
    rows = data.spread_over(_SAMPLE_ROWS).rows
    block = np.asfortranarray(rows.values, dtype=float)
    positions, titles = _modelled_columns(emission, rows.titles)
    return _Sample(block, block[:, positions], titles)


def _modelled_columns(emission: Emission, titles: list[str]) -> tuple[list[int], list[str]]:
    """From the titles of the columns read: where the modelled ones lie in a block, and their titles."""
    schema = emission.column_schema.numbered(len(titles))
    positions = [schema.position(name) for name in schema.modelled]
    return positions, [titles[schema.inputs.index(name)] for name in schema.modelled]


def rows_by_level(emission: Emission, rows: Rows, settings: FitSettings) -> Array:
    """(levels, n): the rows that bear each value that lasts, commonest first, in the column with the most."""
    found = np.zeros((0, len(rows)), bool)
    positions = _modelled_columns(emission, rows.titles)[0]
    for column in np.flatnonzero(~np.isnan(emission.share_at_floor(settings)[0])):
        cells = rows.values[:, positions[column]]
        values, stays = _tally(cells[1:][cells[1:] == cells[:-1]])
        is_common = stays + 1 > _FEW_ROWS
        bears = cells == values[is_common, None]
        counts = bears.sum(axis=1)
        lasts = _TIMES_CHANCE * (counts - stays[is_common]) < counts * (1 - counts / len(cells))
        if lasts.sum() > len(found):
            found = bears[lasts][np.argsort(-counts[lasts], kind="stable")]
    return found


def floor_warnings(
    verdict: Verdict, model: HMM, expected: Expectations, data: TrainingSet, settings: FitSettings
) -> Iterator[str]:
    """What to tell the user of spreads at the floor, and of repeats that the model does not explain."""
    emission, share = model.emission, model.emission.share_at_floor(settings.child("emission"))
    if np.isnan(share).all():
        return
    sample = _sample_of(emission, data)
    if verdict.redundant.any():
        titles = [sample.titles[column] for column in np.flatnonzero(verdict.redundant)]
        yield (
            f"a spread is at its floor in every state, so the likelihood depends on the floor: "
            f"{_listed(titles)} is constant or follows from other columns"
        )
    if verdict.levels.any() and not verdict.collapsed.any():
        repeats = _repeats_held(emission, share, verdict.levels, sample)
        yield (
            f"a state is an exact level{_in_brackets(repeats)}, and its spread is at the floor. That is "
            "no fault, but the likelihood, AIC and BIC depend on the floor"
        )
    if verdict.collapsed.any():
        repeats = _repeats_held(emission, share, verdict.collapsed, sample)
        yield (
            f"a state has collapsed onto a few rows or scattered repeats{_in_brackets(repeats)}. Its spread "
            f"is at the floor, so the likelihood is inflated and regimes may be lost; {_cure(repeats)}"
        )
    elif repeats := _repeats_unexplained(model, expected, share, sample):
        yield (
            f"a value repeats far more often than the model allows{_in_brackets(repeats)}, which distorts "
            f"the states; {_cure(repeats)}"
        )


class _Repeat(NamedTuple):
    title: str
    value: float
    share: float

    def __str__(self) -> str:
        return f"{self.title} is {self.value:.10g} in {100 * self.share:.3g}% of rows"


def _repeat(sample: _Sample, column: int, value: float) -> _Repeat:
    cells = sample.cells[:, column]
    return _Repeat(sample.titles[column], value + 0.0, float((cells == value).sum() / (cells == cells).sum()))


def _repeats_held(emission: Emission, share: Array, spreads: Array, sample: _Sample) -> list[_Repeat]:
    held = _values_held(emission, share, spreads, sample).T
    return [_repeat(sample, column, value) for column, own in enumerate(held) for value in _tally(own)[0]]


def _repeats_unexplained(model: HMM, expected: Expectations, share: Array, sample: _Sample) -> list[_Repeat]:
    """The values that are far more common than the model, rounded as the data are, would make them."""
    found, ordered = [], np.sort(sample.cells.T)
    may_repeat = (ordered[:, _FEWEST_REPEATS - 1 :] == ordered[:, : 1 - _FEWEST_REPEATS]).any(axis=1)
    for column in np.flatnonzero(~np.isnan(share[0])).tolist():
        if not may_repeat[column]:
            continue
        values, counts = _tally(sample.cells[:, column])
        common = values[counts >= max(_FEWEST_REPEATS, _NOTABLE_SHARE * counts.sum())]
        for value in common if len(values) > 1 else ():
            half_gap = _rounding_step(values) / 2
            low, high = (_below(model.emission, sample, column, value + way * half_gap) for way in (-1, 1))
            rows = _count_moves(model, expected).rows
            between = np.abs(high - low).reshape(len(rows), -1).mean(axis=1)  # over any histories
            allowed, repeat = between @ rows / rows.sum(), _repeat(sample, column, value)
            if repeat.share > max(_TIMES_CHANCE * allowed, allowed + _NOTABLE_SHARE):
                found.append(repeat)
    return found


def _below(emission: Emission, sample: _Sample, column: int, value: float) -> Array:
    """(K,): the probability that a column is below a value, averaged over the sample's regressors."""
    tails = emission.log_tails(np.full(len(sample.block), value), sample.block, column)
    known = tails[:, ~np.isnan(tails).any(axis=(0, 2))]
    return np.asarray(np.exp(known[0] - log_sum(known, axis=0)).mean(axis=0))


def _cure(repeats: list[_Repeat]) -> str:
    if any(repeat.value == 0 for repeat in repeats):
        return "wrap the family in ZeroInflated, or make the zeros missing if they stand for no reading"
    if repeats:
        return "make the value missing if it stands for no reading, or try fewer states or another family"
    return "try fewer states or another family"


def _listed(items: list[str]) -> str:
    more = [f"{len(items) - _MOST_NAMED} more"] if len(items) > _MOST_NAMED else []
    return ", ".join(items[:_MOST_NAMED] + more)


def _in_brackets(repeats: list[_Repeat]) -> str:
    return f" ({_listed(list(map(str, repeats)))})" if repeats else ""
