"""`sojourn decode`."""

import warnings
from pathlib import Path
from typing import Annotated, Literal

from typer import BadParameter, Option

from sojourn.cli import options, outputs
from sojourn.errors import SojournError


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
    *,
    table: options.TableOptions,
    partitioning: options.PartitionOptions,
) -> None:
    """Write a table's rows, or a FASTA file's bases, with a `state` column.

    The table is read as the model's training data were, unless options say otherwise. For a genomic track
    or a FASTA file, an output named .bed gets the segments as BED. With --scheduler, an output without a
    suffix is a folder of Parquet files.
    """
    import numpy as np

    from sojourn.cli import inputs, models
    from sojourn.files.bed import is_bed
    from sojourn.files.fasta import is_fasta
    from sojourn.tables.observations import Observations
    from sojourn.tables.partitioned.glob import files_of
    from sojourn.tables.write_states import write_intervals, write_segments, write_states

    if folder := partitioning.output_folder(output):
        outputs.check_folder(folder)
    else:
        output = outputs.destination(output, plot=plot, reads=[*files_of(data), model_path, after])
    if partitioning.scheduler and output is None:
        raise SojournError("with --scheduler the workers write the states, so pass -o a folder or a file")
    segments = segments or is_bed(output)
    if segments and probabilities == "smoothed" and not plot:
        raise BadParameter("smoothed --probabilities are for each row, so they do not go with segments")
    is_filtered = probabilities == "filtered"
    if is_filtered and beam is not None:
        warnings.warn("filtered states need no search for a path, so --beam has no effect", stacklevel=1)
    model, recipe = models.read_model(model_path)
    names = models.state_names(model)
    reader = models.ModelReader(table.recipe(filtered=is_filtered), model, recipe)

    def write(series: Observations, path: Path | None) -> None:
        states: np.ndarray
        posteriors: np.ndarray | None
        if not len(series.rows):  # differences leave nothing of sequences of one row
            states, posteriors = np.empty(0, np.int64), np.empty((0, model.n_states))
        elif is_filtered:
            posteriors = model.filter(models.as_sequences(series, model))
            states = posteriors.argmax(axis=1)
        else:
            sequences = models.as_sequences(series, model)
            states = model.decode(sequences, method=method, beam=beam).states
            posteriors = model.smooth(sequences) if probabilities or plot else None
        if plot and posteriors is not None:
            from sojourn.cli import drawing

            drawing.draw(plot, series, model, states, posteriors, probabilities or "smoothed")
        if is_bed(output):
            write_intervals(series, states, names, path)
        elif segments:
            write_segments(series, states, names, path)
        else:
            write_states(series, states, names, posteriors if probabilities else None, path)

    with inputs.open_input(
        data, reader, partitioning, after=after, in_memory_for={"--plot": plot}, copies_rows=not segments
    ) as source:
        if is_bed(output) and not (source.recipe.bins or is_fasta(data)):
            raise SojournError(
                f"{output}: BED is for a FASTA file, or for bins with a chromosome, a start and an end, "
                "read in order of their starts; for this table, write --segments to a .csv file"
            )
        source.write(write, output)
