"""From the data and options of `sojourn fit` to a call of the library's `fit` or `select`."""

import re
from dataclasses import fields, replace
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from sojourn.analysis.selection import MOST_CANDIDATES, Selection, select
from sojourn.cli.fit_options import EmissionOptions, SearchOptions, SelectionOptions, TransitionOptions
from sojourn.cli.inputs import Input, Reader
from sojourn.cli.models import ModelReader, as_sequences, read_model
from sojourn.cli.support import fit_transitions
from sojourn.cli.support.fit_emission import NewModelReader
from sojourn.data.sequences import Sequences
from sojourn.emissions.base import Emission
from sojourn.errors import DataError, SojournError
from sojourn.learn.checkpoint import Checkpoint
from sojourn.learn.fit import fit
from sojourn.learn.result import Fit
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
from sojourn.tables.recipe import Recipe
from sojourn.transitions.base import Transitions

_COUNT_OR_RANGE = re.compile(r"\s*(\d{1,18})\s*(?:(?:-|\u2013|\.\.)\s*(\d{1,18})\s*)?")


class DataSummary(NamedTuple):
    """What the training data hold, in one partition or in all."""

    n_rows: int
    n_sequences: int
    n_missing: int
    kinds: dict[str, ColumnKind]
    has_labels: bool
    spellings: dict[str, set[str]]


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


def choose_reader(
    asked: Recipe, emission: EmissionOptions, transitions: TransitionOptions, origin: Path | None
) -> tuple[HMM | None, Reader]:
    """The model in the file `origin`, if there is one to start from; and how to read the data."""
    fit_transitions.check(transitions)
    if not origin:
        covariates = (*(emission.covariates or ()), *(transitions.covariates or ()))
        return None, NewModelReader(replace(asked, covariates=covariates), emission)
    if (emission, transitions) != (EmissionOptions(), TransitionOptions()):
        raise SojournError(
            f"--from takes the whole model from {origin}, so leave out the options that build one"
        )
    initial, remembered = read_model(origin)
    return initial, ModelReader(asked, initial, replace(remembered, labels=None))


def read_training_data(source: Input, model: HMM | None) -> tuple[Partitions, DataSummary]:
    """The data as partitions of labelled `Sequences`, and their summary. Each partition is read once."""
    read = source.partitions.mapped(partial(_read_partition, model))
    summaries, coverages = zip(*read.map(itemgetter(1, 2)), strict=True)
    require_coverage(coverages, source.recipe, source.table.name)
    total = DataSummary(
        n_rows=sum(summary.n_rows for summary in summaries),
        n_sequences=sum(summary.n_sequences for summary in summaries),
        n_missing=sum(summary.n_missing for summary in summaries),
        kinds={name: max(summary.kinds[name] for summary in summaries) for name in summaries[0].kinds},
        has_labels=any(summary.has_labels for summary in summaries),
        spellings=spellings_by_column(coverages),
    )
    if source.recipe.labels and not total.has_labels:
        raise DataError(no_labels(source.recipe.labels), place=source.table.name)
    sequences = read.mapped(itemgetter(0))
    filled = [number for number, summary in enumerate(summaries) if summary.n_rows]
    return sequences if len(filled) == len(summaries) else Subset(sequences, filled), total


def _read_partition(
    model: HMM | None, series: Observations
) -> tuple[Sequences | None, DataSummary, Coverage]:
    if not len(series.rows):  # differences leave nothing of sequences of one row
        return None, DataSummary(0, 0, 0, series.kinds(), False, {}), series.coverage
    labels = step_labels(series, model.states if model else (), required=False)
    sequences = as_sequences(series, model, labels)
    summary = DataSummary(
        sequences.n_rows, len(sequences), series.count_missing(), series.kinds(), labels is not None, {}
    )
    return sequences, summary, series.coverage


def search_arguments(search: SearchOptions) -> dict[str, Any]:
    """The options as arguments of the library's `fit`."""
    return {own.name: getattr(search, own.name) for own in fields(SearchOptions)} | {
        "fixed": search.fixed or ()
    }


def run(
    sequences: Partitions,
    model: HMM | Emission,
    states: int | list[int] | None,
    search: SelectionOptions,
    *,
    transitions: Transitions | None,
    start: str | None,
    checkpoint: Path | None,
) -> Fit | Selection:
    """Fit one number of `states`, or compare several. `model` is an emission, or a model to start from."""
    options = search_arguments(search)
    options.update(transitions=transitions, start=start)
    if isinstance(states, list) and isinstance(model, Emission):
        options["criterion"] = (search.criterion or "bic").replace("-", "_")
        return select(sequences, model, states, held_out=search.held_out, **options)
    if isinstance(states, list) or (isinstance(model, HMM) and states not in (None, model.n_states)):
        raise SojournError("the model of --from has its own states, so leave out --states")
    return fit(sequences, model, states, checkpoint=Checkpoint(checkpoint) if checkpoint else None, **options)
