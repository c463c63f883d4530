"""From the data and options of `sojourn fit` to a call of the library's `fit` or `select`."""

import re
import warnings
from collections.abc import Callable
from dataclasses import fields, replace
from functools import cache, partial
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from sojourn.analysis.selection import MOST_CANDIDATES, Selection, select
from sojourn.cli.fit_options import (
    EmissionOptions,
    SearchOptions,
    SelectionOptions,
    SequenceOptions,
    TransitionOptions,
)
from sojourn.cli.inputs import Input, Reader
from sojourn.cli.models import ModelReader, as_sequences, read_model, restrictions, visit_times
from sojourn.cli.support import fit_emission, fit_transitions
from sojourn.cli.support.fit_formulas import columns_read
from sojourn.cli.support.fit_reader import NewModelReader
from sojourn.data.schema import Schema
from sojourn.data.sequences import Sequences
from sojourn.errors import DataError, SojournError
from sojourn.learn.checkpoint import Checkpoint
from sojourn.learn.fit import fit
from sojourn.learn.result import Fit
from sojourn.learn.template import state_names
from sojourn.model import HMM
from sojourn.partitions.base import Partitions
from sojourn.partitions.subset import Subset
from sojourn.tables.labels import no_labels, step_labels
from sojourn.tables.observations import (
    ColumnKind,
    Coverage,
    Observations,
    require_coverage,
    spellings_by_column,
)
from sojourn.tables.recipe import OWN_UNIT, Recipe
from sojourn.tables.wide import ROW, STEP, VALUE
from sojourn.transitions import Rates

_COUNT_OR_RANGE = re.compile(r"\s*(\d{1,18})\s*(?:(?:-|\u2013|\.\.)\s*(\d{1,18})\s*)?")


class DataSummary(NamedTuple):
    """What the training data hold, in one partition or in all."""

    n_rows: int
    n_sequences: int
    n_missing: int
    kinds: dict[str, ColumnKind]
    has_labels: bool
    spellings: dict[str, set[str]]
    is_dated: bool = False


def read_states(given: str | None) -> int | list[int] | None:
    """One number of states, or those to compare, as in 2-6 or 2,4,8."""
    if given is None:
        return None
    counts: list[int] = []
    for item in given.split(","):
        found = _COUNT_OR_RANGE.fullmatch(item)
        if not found or not 0 < int(found[1]) <= int(found[2] or found[1]):
            raise SojournError(f"--states is {given!r}, but must be a number from 1, or a range such as 2-6")
        counts += range(int(found[1]), int(found[2] or found[1]) + 1)[: MOST_CANDIDATES + 1]
    return counts[0] if given.strip().isdecimal() else counts


def with_sequences(asked: Recipe, options: SequenceOptions) -> Recipe:
    """The recipe, with what these options add."""
    asked = replace(asked, each_row=options.each_row, weights=options.weights)
    if not options.wide:
        return asked
    if asked.columns or asked.by or asked.time or asked.file_order or asked.each_row:
        raise SojournError(
            "--wide gives the column, the sequences and their order, so leave out options for those"
        )
    return replace(asked, wide=tuple(options.wide), columns=(VALUE,), by=ROW, time=(STEP,))


def choose_reader(
    asked: Recipe,
    emission: EmissionOptions,
    transitions: TransitionOptions,
    search: SearchOptions,
    origin: Path | None,
) -> tuple[HMM | None, Reader]:
    """The model in the file `origin`, if there is one to start from; and how to read the data."""
    fit_emission.check(emission)
    fit_transitions.check(transitions)
    asked = replace(asked, fixed=tuple(search.fixed or ()), shared=tuple(search.shared or ()))
    if not origin:
        return None, NewModelReader(asked, emission, transitions)
    if (emission, transitions) != (EmissionOptions(), TransitionOptions()):
        raise SojournError(
            f"--from takes the whole model from {origin}, so leave out the options that build one"
        )
    initial, remembered = read_model(origin)
    for option, before, now in (
        ("--fixed", remembered.fixed, asked.fixed),
        ("--shared", remembered.shared, asked.shared),
    ):
        if before and not now:
            warnings.warn(
                f"{origin} was fitted with {option} {before[0]!r}; repeat that to keep it", stacklevel=2
            )
    return initial, ModelReader(asked, initial, replace(remembered, labels=None, fixed=(), shared=()))


def read_training_data(source: Input, model: HMM | None, has_rates: bool) -> tuple[Partitions, DataSummary]:
    """The data as partitions of labelled `Sequences`, and their summary. Each partition is read once."""
    read = source.partitions.mapped(partial(_read_partition, model, has_rates))
    summaries, coverages = zip(*read.map(itemgetter(1, 2)), strict=True)
    require_coverage(coverages, source.recipe, source.table.name)
    total = DataSummary(
        n_rows=sum(summary.n_rows for summary in summaries),
        n_sequences=sum(summary.n_sequences for summary in summaries),
        n_missing=sum(summary.n_missing for summary in summaries),
        kinds={name: max(summary.kinds[name] for summary in summaries) for name in summaries[0].kinds},
        has_labels=any(summary.has_labels for summary in summaries),
        spellings=spellings_by_column(coverages),
        is_dated=any(summary.is_dated for summary in summaries),
    )
    if source.recipe.labels and not total.has_labels:
        raise DataError(no_labels(source.recipe.labels), place=source.table.name)
    sequences = read.mapped(itemgetter(0))
    filled = [number for number, summary in enumerate(summaries) if summary.n_rows]
    return sequences if len(filled) == len(summaries) else Subset(sequences, filled), total


def _read_partition(
    model: HMM | None, has_rates: bool, series: Observations
) -> tuple[Sequences | None, DataSummary, Coverage]:
    if not len(series.rows):  # differences leave nothing of sequences of one row
        return None, DataSummary(0, 0, 0, series.kinds(), False, {}), series.coverage
    labels = step_labels(series, model.states if model else (), required=False)
    sequences = as_sequences(series, model, labels)
    if has_rates:
        sequences = sequences.with_times(visit_times(series))
    elif sequences.times is None and not (series.recipe.bins or series.recipe.window):
        sequences = sequences.with_times(series.times)  # by which the fit tells if they are uneven
    summary = DataSummary(
        sequences.n_rows,
        len(sequences),
        series.count_missing(),
        series.kinds(),
        labels is not None,
        {},
        is_dated(series),
    )
    return sequences, summary, series.coverage


def is_dated(series: Observations) -> bool:
    return series.times is not None and series.times.dtype.kind == "M"


def model_arguments(
    reader: Reader,
    source: Input | Observations,
    kinds: dict[str, ColumnKind],
    schema: Callable[[], Schema],
    states: int | list[int] | None,
    has_dates: bool,
) -> dict[str, Any]:
    """The `model`, `states`, `transitions` and `start` of the library's `fit` or `select`."""
    if isinstance(reader, ModelReader):
        if states not in (None, reader.model.n_states):
            raise SojournError("the model of --from has its own states, so leave out --states")
        return {"model": reader.model, "states": states}
    assert isinstance(reader, NewModelReader)
    table, moves, schema = source.table, reader.transitions, cache(schema)
    if moves.time_unit and not has_dates:
        raise SojournError("--time-unit is for dates; times that are numbers are in a unit of their own")
    driving = columns_read(fit_transitions.terms(moves, table), ())
    is_named = not kinds.keys().isdisjoint(driving)
    emission = fit_emission.build(reader.emission, table, source.recipe, kinds, schema, is_named)
    given: Any = states
    if reader.emission.observed:
        given = emission.column_schema.support(0)
        if states not in (None, len(given)):
            raise SojournError(f"--observed finds {len(given)} states in the column, so leave out --states")
    names: tuple[Any, ...] = ()
    if option := fit_transitions.option_naming_states(moves):
        if isinstance(states, list):
            raise SojournError(f"{option} names states, so give --states one number")
        names = given if reader.emission.observed else tuple(state_names(schema(), states) or ())
    return {
        "model": emission,
        "states": given,
        "transitions": fit_transitions.build(moves, table, names),
        "start": fit_transitions.start(moves, table, names),
    }


def search_arguments(search: SearchOptions) -> dict[str, Any]:
    """The options as arguments of the library's `fit`."""
    given = {own.name: getattr(search, own.name) for own in fields(SearchOptions)}
    return given | restrictions(search.fixed or (), search.shared or ())


def run(
    sequences: Partitions,
    search: SelectionOptions,
    checkpoint: Path | None,
    model: Any,
    states: Any,
    **chain: Any,
) -> Fit | Selection:
    """Fit one number of states, or compare several. The last arguments are those of `model_arguments`."""
    options = search_arguments(search) | chain
    if isinstance(states, list):
        options["criterion"] = (search.criterion or "bic").replace("-", "_")
        return select(sequences, model, states, held_out=search.held_out, **options)
    return fit(sequences, model, states, checkpoint=Checkpoint(checkpoint) if checkpoint else None, **options)


def remembered(recipe: Recipe, model: HMM, summary: DataSummary) -> Recipe:
    """The recipe to save with a fitted model."""
    if not isinstance(model.transitions, Rates):
        return recipe
    return replace(recipe, time_unit=model.transitions.unit if summary.is_dated else OWN_UNIT)
