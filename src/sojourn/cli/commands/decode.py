"""`sojourn decode`."""

import warnings
from pathlib import Path
from typing import Annotated, Literal

from typer import BadParameter, Option

from sojourn.cli import large_options, options, outputs


def decode(
    model_path: options.Model,
    data: options.Data,
    output: options.TableOutput = None,
    method: options.Method = "viterbi",
    beam: Annotated[
        float | None,
        Option(
            metavar="WIDTH",
            help="Drop paths this far below the best log-probability: quicker, but not exact.",
        ),
    ] = None,
    probabilities: Annotated[
        Literal["smoothed", "filtered"] | None,
        Option(
            help="Add each state's probability, given all rows (smoothed) or only those so far (filtered). "
            "With filtered, the state is the likeliest so far, in place of --method."
        ),
    ] = None,
    segments: Annotated[
        bool, Option("--segments", help="Write one row for each stay in a state instead.")
    ] = False,
    plot: options.Plot = None,
    after: options.After = None,
    columns: options.Columns = None,
    by: options.By = None,
    time: options.Time = None,
    file_order: options.FileOrder = False,
    decimal: options.Decimal = None,
    dates: options.Dates = None,
    scheduler: large_options.Scheduler = None,
    part_rows: large_options.PartRows = None,
) -> None:
    """Write a table's rows, or a FASTA file's bases, with a `state` column.

    The table is read as the model's training data were, unless options say otherwise. For a FASTA file, an
    output named .bed gets the segments as BED. With --scheduler, an output without a suffix is a folder of
    Parquet files.
    """
    output = outputs.destination(output)
    file = None if scheduler and output and not output.suffix else output
    outputs.check(file, plot, data=data, model=model_path)
    outputs.check(file, plot, data=after)

    from sojourn.cli import inputs, large_jobs
    from sojourn.cli.large_inputs import Request
    from sojourn.cli.support import fit_output
    from sojourn.data.sequences import Sequences
    from sojourn.tables.recipe import Recipe
    from sojourn.tables.series import Series
    from sojourn.tables.write_states import is_bed, write_intervals, write_segments, write_states

    if (segments or is_bed(output)) and probabilities == "smoothed" and not plot:
        raise BadParameter("smoothed --probabilities are for each row, so they do not go with segments")
    is_filtered = probabilities == "filtered"
    if is_filtered and beam is not None:
        warnings.warn("filtered states need no search for a path, so --beam has no effect", stacklevel=1)
    model, recipe = inputs.read_model(model_path)
    names = inputs.state_names(model)
    changes = Recipe(
        tuple(columns or ()), by, time, file_order, decimal=decimal, dates=dates, filtered=is_filtered
    )

    def write(series: Series, sequences: Sequences, to: Path | None) -> None:
        if is_filtered:
            chances = model.filter(sequences)
            states = chances.argmax(axis=1)
        else:
            states = model.decode(sequences, method=method, beam=beam).states
            chances = model.smooth(sequences) if probabilities or plot else None
        if plot and chances is not None:
            fit_output.draw_states(plot, series, model, states, chances, probabilities or "smoothed")
        if is_bed(to):
            write_intervals(series, states, names, to)
        elif segments:
            write_segments(series, states, names, to)
        else:
            write_states(series, states, names, chances if probabilities else None, to)

    request = Request(data, scheduler, part_rows)
    if request.is_in_parts({"--plot": plot, "BED": is_bed(output), "--after": after}):
        large_jobs.decode(request, model, recipe, changes, write, segments, output)
        return
    with inputs.open_series(data, model, recipe, changes, after) as series:
        write(series, inputs.as_sequences(series, model), output)
