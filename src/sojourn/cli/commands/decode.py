"""`sojourn decode`."""

from typing import Annotated, Literal

from typer import BadParameter, Option

from sojourn.cli import options, outputs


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
            help="Add each state's probability, given all rows (smoothed) or only those so far (filtered)."
        ),
    ] = None,
    segments: Annotated[
        bool, Option("--segments", help="Write one row for each stay in a state instead.")
    ] = False,
    plot: options.Plot = None,
    columns: options.Columns = None,
    by: options.By = None,
    time: options.Time = None,
    file_order: options.FileOrder = False,
    decimal: options.Decimal = None,
    dates: options.Dates = None,
) -> None:
    """Write a table's rows, or a FASTA file's bases, with a `state` column.

    The table is read as the model's training data were, unless options say otherwise. For a FASTA file, an
    output named .bed gets the segments as BED.
    """
    output = outputs.destination(output)
    outputs.check(output, plot, data=data, model=model_path)

    from sojourn.cli import inputs, results
    from sojourn.files.recipe import Recipe
    from sojourn.files.states import is_bed, write_intervals, write_segments, write_states

    if (segments or is_bed(output)) and probabilities and not plot:
        raise BadParameter("--probabilities are for each row, so they do not go with segments")
    model, recipe = inputs.read_model(model_path)
    names = inputs.state_names(model)
    changes = Recipe(tuple(columns or ()), by, time, file_order, decimal=decimal, dates=dates)
    with inputs.open_series(data, model, recipe, changes) as series:
        sequences = inputs.as_sequences(series, model)
        path = model.decode(sequences, method=method, beam=beam)
        infer = model.filter if probabilities == "filtered" else model.smooth
        chances = infer(sequences) if probabilities or plot else None
        if plot and chances is not None:
            results.draw_states(plot, series, model, path.states, chances, probabilities or "smoothed")
        if is_bed(output):
            write_intervals(series, path.states, names, output)
        elif segments:
            write_segments(series, path.states, names, output)
        else:
            write_states(series, path.states, names, chances if probabilities else None, output)
