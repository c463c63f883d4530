"""`sojourn report`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from sojourn.cli import options, outputs


def report(
    model_path: options.Model,
    data: options.Data,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The .html file to write.")],
    labels: options.Labels = None,
    columns: options.Columns = None,
    by: options.By = None,
    time: options.Time = None,
    file_order: options.FileOrder = False,
    decimal: options.Decimal = None,
    dates: options.Dates = None,
) -> None:
    """Write one self-contained web page: summary, intervals, segments and plots.

    With --labels, the decoded paths are compared with the true one. The labels do not steer the decoding.
    """
    outputs.check(outputs.destination(output), data=data, model=model_path)

    import sys

    from sojourn import plot
    from sojourn.cli import inputs
    from sojourn.common.atomic import replacing
    from sojourn.tables.genome import Genome
    from sojourn.tables.labels import step_labels
    from sojourn.tables.recipe import Recipe

    model, recipe = inputs.read_model(model_path)
    changes = Recipe(tuple(columns or ()), by, time, file_order, decimal=decimal, dates=dates, labels=labels)
    with inputs.open_series(data, model, recipe, changes) as series:
        times = series.times
        if times is None and not isinstance(series, Genome):
            times = series.rows + 1  # the table's data rows, as in `decode --segments`
        page = plot.report(
            model,
            inputs.as_sequences(series, model),
            true=step_labels(series, model.states) if labels else None,
            times=times,
            sequence_names=series.sequence_names(),
            title=f"{model_path.name} on {'standard input' if data == '-' else Path(data).name}",
            source=f"Data: {inputs.describe_recipe(series.recipe)}",
        )
    if outputs.destination(output) is None:
        sys.stdout.buffer.write(page.encode())
        return
    with replacing(output) as temporary:
        temporary.write_text(page, encoding="utf-8")
