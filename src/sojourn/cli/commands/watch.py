"""`sojourn watch`."""

import codecs
import csv
import io
import math
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from sojourn.cli import options, outputs
from sojourn.cli.interruptions import Interruptions
from sojourn.common.standard_input import STANDARD_INPUT, input_name
from sojourn.errors import DataError, SojournError


@dataclass(frozen=True)
class _LiveTableOptions(options.TableOptions):
    """Rows that are answered as they come cannot be sorted, so --time only checks their order."""

    time: Annotated[
        list[str] | None, Option("--time", metavar="COL", help="Check that this column never goes back.")
    ] = None


def watch(
    model_path: options.Model,
    data: Annotated[
        str, Argument(metavar="[DATA]", help="CSV or TSV text; by default, standard input.")
    ] = STANDARD_INPUT,
    lag: Annotated[
        int, Option(metavar="N", min=0, help="Also say how the state N rows ago looks in hindsight.")
    ] = 0,
    state: Annotated[
        Path | None,
        Option(metavar="FILE", help="Carry on from this file if it exists, and save to it at the end."),
    ] = None,
    keep_going: Annotated[
        bool, Option("--keep-going", help="Warn of a bad row and leave it out, instead of stopping.")
    ] = False,
    learn: Annotated[bool, Option("--learn", help="Learn from the rows by online EM.")] = False,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="MODEL", help="With --learn: save the model here.")
    ] = None,
    seen: Annotated[
        int | None,
        Option(
            metavar="N", min=0, help="With --learn: how many rows the model rests on. By default, as it says."
        ),
    ] = None,
    memory: Annotated[
        int | None, Option(metavar="N", help="With --learn: follow a drift, from about the latest N rows.")
    ] = None,
    *,
    table: _LiveTableOptions,
) -> None:
    """Answer each row at once, with the state's probabilities given the rows so far.

    Rows are read as the model's training data were, oldest first.
    """
    if not learn and (output or seen or memory):
        raise BadParameter("--output, --seen and --memory go with --learn; the answers go to standard output")
    outputs.check(output, state, reads=[data, model_path])

    from sojourn.cli import models
    from sojourn.cli.support.watch import Watcher
    from sojourn.files import model_file
    from sojourn.stream import Filter
    from sojourn.stream.online_em import OnlineEM
    from sojourn.tables.formula_escaping import escape_formula
    from sojourn.tables.write import distinct_names

    model, recipe = models.read_model(model_path)
    kind, settings = (OnlineEM, {"seen": seen, "memory": memory}) if learn else (Filter, dict[str, Any]())
    kind(model, lag, **settings)  # refuses bad settings before any waiting

    def opener(snapshot: Any) -> Filter:
        if learn and watcher.sequences:
            raise SojournError(
                "--learn follows one sequence, but there are several; use `sojourn fit` for them"
            )
        live = kind(model, lag, **settings) if snapshot is None else kind.resume(model, snapshot, **settings)
        if live.lag != lag:
            raise SojournError(f"it was saved with --lag {live.lag}, not {lag}")
        return live

    def save() -> None:
        with interruptions.deferred():
            if output and watcher.sequences:
                model_file.save(next(iter(watcher.sequences.values())).live.model, output, recipe.to_dict())
            if state and watcher.sequences:
                watcher.save(state)

    names = models.state_names(model)
    titles = ["state", *(f"p_{name}" for name in names)]
    added = [*titles, "surprise", "log_likelihood", *(f"lagged_{title}" for title in titles if lag)]

    def state_cells(probabilities: Any) -> list[Any]:
        """The likeliest state and the probabilities; nothing while those are unknown."""
        if math.isnan(probabilities[0]):
            return []
        return [names[probabilities.argmax()], *probabilities.tolist()]

    stream = sys.stdin.buffer if data == STANDARD_INPUT else Path(data).open("rb")  # noqa: SIM115
    with io.TextIOWrapper(stream, "utf-8-sig") as source, Interruptions() as interruptions:
        watcher = Watcher(source, input_name(data), model, recipe, table.recipe())
        if state and state.exists():
            watcher.restore(state, opener)
        header, saved = watcher.feed.header, model
        sink = codecs.getwriter("utf-8")(sys.stdout.buffer, "backslashreplace")
        writer = csv.writer(sink, delimiter=watcher.feed.separator, lineterminator="\n")

        def write(row: list[Any]) -> None:
            writer.writerow(escape_formula(cell) if isinstance(cell, str) else cell for cell in row)
            sink.flush()

        write(distinct_names([name or f"column{i + 1}" for i, name in enumerate(header)] + added))
        try:
            for cells in watcher.feed:
                answer: list[Any] = []
                try:
                    with interruptions.deferred():
                        taken = watcher.take(cells, opener)
                except DataError as error:
                    if not keep_going:
                        raise
                    print(f"warning: {error}", file=sys.stderr)
                    taken = None
                if taken:
                    update, live = taken
                    answer = [*state_cells(update.filtered), update.surprise, live.log_likelihood]
                    answer += state_cells(update.smoothed) if lag else []
                    if output and live.model is not saved:
                        saved = live.model
                        save()
                write(_padded(cells, len(header)) + _padded(answer, len(added)))
        finally:
            save()


def _padded(cells: list[Any], width: int) -> list[Any]:
    return cells[:width] + [""] * (width - len(cells))
