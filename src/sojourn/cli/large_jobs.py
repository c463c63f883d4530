"""`sojourn fit`, `score` and `decode` on a table in parts."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
from typer import echo

from sojourn.analysis.selection import Selection
from sojourn.cli import inputs
from sojourn.cli.large_inputs import Reader, Request
from sojourn.cli.messages import print_json
from sojourn.cli.support import fit_output
from sojourn.cli.support.fit import Training
from sojourn.cli.support.fit_emission import EmissionOptions
from sojourn.cli.support.fit_transitions import ChainOptions
from sojourn.common.arrays import Array
from sojourn.data.sequences import Sequences
from sojourn.errors import DataError, SojournError
from sojourn.files import model_file
from sojourn.learn.result import Fit
from sojourn.model import HMM
from sojourn.tables.partitioned import write as output
from sojourn.tables.partitioned.series import Size
from sojourn.tables.recipe import Recipe, listed_columns
from sojourn.tables.series import Series
from sojourn.tables.table import Table
from sojourn.tables.windows import Windows


@contextmanager
def open_training(
    request: Request,
    asked: Recipe,
    emission: EmissionOptions,
    chain: ChainOptions,
    origin: Path | None,
    outputs: Sequence[Path | None],
) -> Iterator[tuple[Training, Size]]:
    """As `training.open_training`. The job's series holds only an example of each column."""
    if origin and (emission, chain) != (EmissionOptions(), ChainOptions()):
        raise SojournError(
            f"--from takes the whole model from {origin}, so leave out the options that build one"
        )
    model, remembered = inputs.read_model(origin) if origin else (None, asked)
    with request.open(*outputs) as files:
        head = files.head()
        if model:
            reader = Reader.for_model(head, model, replace(remembered, labels=None), asked)
        else:
            reader = _new_reader(
                head, replace(asked, covariates=emission.covariates + chain.covariates), emission
            )
        tables = reader.tables(files, request.part_rows)
        read = tables.mapped(reader._replace(with_labels=True).then(_described))
        sizes, examples, labelled = zip(*read.map(itemgetter(1)), strict=True)
        total = Size.total(sizes)
        if reader.recipe.labels and not any(labelled):
            raise DataError(f"the column {reader.recipe.labels!r} has no labels")
        values = {name: np.concatenate([own[name] for own in examples]) for name in examples[0]}
        one, size = np.ones(1, np.int64), reader.recipe.window
        series = Series(
            head, reader.recipe, values, one, one, None, windows=Windows(one, size) if size else None
        )
        parts: Any = read.mapped(itemgetter(0))
        del read
        yield Training(series, parts, model or emission.build(series), chain.build(head)), total


def deliver(result: Fit | Selection, series: Series, size: Size, path: Path | None, as_json: bool) -> None:
    recipe = series.recipe
    if path:
        fit = result.best if isinstance(result, Selection) else result
        model_file.save(fit.model, path, recipe=recipe.to_dict())
    if as_json:
        counts = {"n_rows": size.n_rows, "n_sequences": size.n_sequences, "recipe": recipe.to_dict()}
        print_json(fit_output.fit_fields(result) | counts)
    else:
        missing = f"; {size.n_missing:,} missing" if size.n_missing else ""
        echo(
            f"{series.table.name}: {inputs.describe_recipe(recipe)}{missing}\n{fit_output.fit_summary(result)}"
        )


def _new_reader(head: Table, asked: Recipe, emission: EmissionOptions) -> Reader:
    columns = [column.name for column in listed_columns(head, asked.columns)]
    columns += [name for name in emission.by_column(head) if name not in columns]
    recipe = replace(asked, columns=tuple(columns)).completed(head)
    families, common = emission.by_column(head), emission.common()
    # A column that begins empty may hold numbers, and text read as numbers is at least an error.
    symbolic = [
        name
        for name in emission.symbolic_columns(head, recipe)
        if families.get(name, common) or head.shares(head.column(name), ["true"])[0]
    ]
    return Reader(recipe, symbolic)


def _described(series: Series, sequences: Sequences) -> tuple[Sequences, tuple[Size, dict[str, Array], bool]]:
    """A default family goes by a column's type, and by whether it has a value other than 0 and 1."""
    examples = {
        name: cells[:1]
        if cells.dtype == object
        else cells[[np.argmax((cells != 0) & (cells != 1) & (cells == cells))]]
        for name, cells in series.values.items()
    }
    return sequences, (Size.of(series), examples, sequences.labels is not None)


def score(request: Request, model: HMM, remembered: Recipe, changes: Recipe) -> tuple[float, Size]:
    with request.open() as files:
        reader = Reader.for_model(files.head(), model, remembered, changes)
        found = reader.tables(files, request.part_rows).map(reader.then(partial(_score, model)))
        scores, sizes = zip(*found, strict=True)
        return math.fsum(scores), Size.total(sizes)


def _score(model: HMM, series: Series, sequences: Sequences) -> tuple[float, Size]:
    return model.log_likelihood(sequences), Size.of(series)


Write = Callable[[Series, Sequences, Path | None], None]
"""Decodes a series and writes it to a path."""


def decode(
    request: Request,
    model: HMM,
    remembered: Recipe,
    changes: Recipe,
    write: Write,
    segments: bool,
    path: Path | None,
) -> None:
    """The parts are written where they are. From a cluster, a `path` without a suffix is a folder of them."""
    is_folder = bool(request.scheduler and path and not path.suffix)
    if request.scheduler and path is None:
        raise SojournError("with --scheduler the workers write the states, so pass -o a folder or a file")
    if path and is_folder:
        output.check_folder(path)
    adapt = output.with_places if segments else None if is_folder else output.with_records

    with request.open(None if is_folder else path) as files:
        reader = Reader.for_model(files.head(), model, remembered, changes)
        tables = reader.tables(files, request.part_rows, whole_rows=not segments)
        with output.folder_beside(
            path if path and request.scheduler else files.database.scratch / "out"
        ) as folder:
            parts = [folder / f"part-{number:05}.parquet" for number in range(tables.count())]
            Size.total(list(tables.map(reader.then(partial(_decode, write, adapt)), dict(enumerate(parts)))))
            if path and is_folder:
                for stray in set(folder.iterdir()) - set(parts):  # from a worker that died while writing
                    stray.unlink()
                folder.replace(path.resolve())
            else:
                output.merge(files.database, parts, path, "," if segments else files.union.separator)


def _decode(write: Write, adapt: Any, series: Series, sequences: Sequences, path: Path) -> Size:
    if not path.parent.is_dir():
        raise SojournError(
            f"a worker has no folder {path.parent.parent}; all must see the output under the same path"
        )
    write(adapt(series) if adapt else series, sequences, path)
    return Size.of(series)
