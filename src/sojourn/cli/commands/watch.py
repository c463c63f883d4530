"""`sojourn watch`."""

import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from sojourn.cli import options, outputs
from sojourn.cli.interruptions import Interruptions
from sojourn.common.standard_input import STANDARD_INPUT, input_name
from sojourn.errors import SojournError


@dataclass(frozen=True)
class _LiveTableOptions(options.TableOptions):
    """Rows that are answered as they come cannot be sorted, so --time only checks their order."""

    time: Annotated[
        list[str] | None,
        Option(
            "--time", metavar="COL", help="Check that this column, or such as date,time, never goes back."
        ),
    ] = None
    sheet: None = field(default=None, init=False)  # a workbook is no stream, so this is no option
    max_gap: None = field(default=None, init=False)  # nor are rows read as the bins of a track
    bin_size: None = field(default=None, init=False)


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
    from sojourn.cli.support.watch_output import AnswerWriter
    from sojourn.files import model_file
    from sojourn.learn.restrictions import is_entry
    from sojourn.stream import Filter
    from sojourn.stream.online_em import OnlineEM

    model, recipe = models.read_model(model_path)
    kind, settings = (
        (OnlineEM, {"seen": seen, "memory": memory, "fixed": recipe.fixed})
        if learn
        else (Filter, dict[str, Any]())
    )
    if learn and (recipe.shared or any(is_entry(model, name) for name in recipe.fixed)):
        raise SojournError("--learn cannot keep shared or single fixed entries; use `sojourn fit` for them")
    kind(model, lag, **settings)  # refuses bad settings before any waiting

    def opener(snapshot: Any) -> Filter:
        live = kind(model, lag, **settings) if snapshot is None else kind.resume(model, snapshot, **settings)
        if live.lag != lag:
            raise SojournError(f"it was saved with --lag {live.lag}, not {lag}")
        return live

    def save() -> None:
        with interruptions.deferred():
            if output and watcher.sequences:
                model_file.save(watcher.model, output, recipe.to_dict())
            if state and watcher.sequences:
                watcher.save(state)

    stream = sys.stdin.buffer if data == STANDARD_INPUT else Path(data).open("rb")  # noqa: SIM115
    with stream, Interruptions() as interruptions:
        watcher = Watcher(stream, input_name(data), model, recipe, table.recipe(), opener, learns=learn)
        if state and state.exists():
            watcher.restore(state)
        writer, saved = AnswerWriter(watcher.feed, models.state_names(model), has_lag=lag > 0), model
        try:
            for batch in watcher.feed.batches(writer.most_rows):
                # A signal waits for the answers too, so that the saved state is that of the rows answered.
                with interruptions.deferred():
                    answers = watcher.take(batch, keep_going)
                    for fault in answers.skipped:
                        print(f"warning: {fault}", file=sys.stderr)
                    writer.write(batch.rows[: answers.n_rows], answers.steps)
                if answers.error:
                    raise answers.error
                if output and answers.steps and watcher.model is not saved:
                    saved = watcher.model
                    save()
        finally:
            save()
