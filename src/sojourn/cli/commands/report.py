"""`sojourn report`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from sojourn.cli import options, outputs
from sojourn.common.standard_input import input_name


def report(
    model_path: options.Model,
    data: options.Data,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The .html file to write.")],
    labels: options.Labels = None,
    *,
    table: options.TableOptions,
) -> None:
    """Write one self-contained web page: summary, intervals, segments and plots.

    With --labels, the decoded paths are compared with the true one. The labels do not steer the decoding.
    """
    path = outputs.destination(output, reads=[data, model_path])

    import numpy as np

    from sojourn import plot
    from sojourn.cli import inputs, models
    from sojourn.common.atomic import replacing
    from sojourn.tables.labels import step_labels

    model, recipe = models.read_model(model_path)
    reader = models.ModelReader(table.recipe(labels=labels), model, recipe)
    with inputs.open_series(data, reader) as series:
        times = series.times
        if times is None:
            times = series.positions(np.arange(len(series.rows)))  # as in `decode --segments`
        page = plot.report(
            model,
            models.as_sequences(series, model),
            true=step_labels(series, model.states) if labels else None,
            times=times,
            column_titles=models.column_titles(series, model),
            sequence_names=series.sequence_names(),
            title=f"{model_path.name} on {Path(input_name(data)).name}",
            source=f"Data: {models.describe(series.recipe, model)}",
            **models.restrictions(recipe.fixed, recipe.shared),
        )
    if path is None:
        sys.stdout.buffer.write(page.encode())
        return
    with replacing(path) as temporary:
        temporary.write_text(page, encoding="utf-8")
