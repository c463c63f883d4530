"""From the options of `sojourn fit` to its data and the arguments of the library's `fit`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sojourn.analysis.selection import MOST_CANDIDATES, Selection, select
from sojourn.cli import inputs
from sojourn.cli.support.fit_emission import EmissionOptions
from sojourn.cli.support.fit_transitions import ChainOptions
from sojourn.data.sequences import Sequences
from sojourn.emissions.base import Emission
from sojourn.errors import SojournError
from sojourn.files.fasta import is_fasta
from sojourn.learn.fit import fit
from sojourn.learn.result import Fit
from sojourn.model import HMM
from sojourn.tables.genome import open_genome
from sojourn.tables.labels import step_labels
from sojourn.tables.open import open_table
from sojourn.tables.recipe import Recipe, listed_columns
from sojourn.tables.series import Series, read_series
from sojourn.transitions.base import Transitions


@dataclass(frozen=True)
class Training:
    """`model` is a whole model to start from, or an emission that goes with `transitions`."""

    series: Series
    sequences: Sequences
    model: HMM | Emission
    transitions: Transitions | None


def read_states(given: str | None) -> int | list[int] | None:
    """One number of states, or those to compare, as in 2-6 or 2,4,8."""
    if given is None:
        return None
    counts: list[int] = []
    for part in given.split(","):
        found = re.fullmatch(r"\s*(\d{1,18})\s*(?:(?:-|\u2013|\.\.)\s*(\d{1,18})\s*)?", part)
        if not found or not 0 < int(found[1]) <= int(found[2] or found[1]):
            raise SojournError(f"--states is {given!r}, but must be a number from 1, or a range such as 2-6")
        counts += range(int(found[1]), int(found[2] or found[1]) + 1)[: MOST_CANDIDATES + 1]
    return counts[0] if given.strip().isdecimal() else counts


@contextmanager
def open_training(
    data: str, asked: Recipe, emission: EmissionOptions, chain: ChainOptions, origin: Path | None
) -> Iterator[Training]:
    """With an `origin`, the fit starts from that model file. Errors inside name the file's rows."""
    if origin:
        if (emission, chain) != (EmissionOptions(), ChainOptions()):
            raise SojournError(
                f"--from takes the whole model from {origin}, so leave out the options that build one"
            )
        model, remembered = inputs.read_model(origin)
        with inputs.open_series(data, model, replace(remembered, labels=None), asked) as series:
            yield Training(series, _labelled(series, model), model, None)
        return
    with (
        _open_new(
            data, replace(asked, covariates=emission.covariates + chain.covariates), emission
        ) as series,
        series.naming_rows(),
    ):
        yield Training(series, _labelled(series, None), emission.build(series), chain.build(series.table))


def run(
    job: Training,
    states: int | list[int] | None,
    start: str | None,
    choice: dict[str, Any],
    search: dict[str, Any],
) -> Fit | Selection:
    """`search` holds further keywords of `fit`, and `choice` those of `select`."""
    options: dict[str, Any] = search | {"transitions": job.transitions}
    if isinstance(states, list) and isinstance(job.model, Emission):
        return select(job.sequences, job.model, states, start=start, **choice, **options)
    if isinstance(states, list) or (isinstance(job.model, HMM) and states not in (None, job.model.n_states)):
        raise SojournError("the model of --from has its own states, so leave out --states")
    return fit(job.sequences, job.model, states, start=start, **options)


@contextmanager
def _open_new(data: str, asked: Recipe, emission: EmissionOptions) -> Iterator[Series]:
    if is_fasta(data):
        with open_genome(data, asked) as genome:
            yield genome
        return
    with open_table(data) as table:
        columns = [column.name for column in listed_columns(table, asked.columns)]
        columns += [name for name in emission.by_column(table) if name not in columns]
        recipe = replace(asked, columns=tuple(columns)).completed(table)
        yield read_series(table, recipe, emission.symbolic_columns(table, recipe))


def _labelled(series: Series, model: HMM | None) -> Sequences:
    labels = step_labels(series, model.states if model else ()) if series.recipe.labels else None
    return inputs.as_sequences(series, model, labels)
