"""`sojourn errors`."""

from typing import Annotated

from typer import Option, echo

from sojourn.cli import options
from sojourn.cli.messages import print_json


def errors(
    model_path: options.Model,
    data: options.Data,
    level: Annotated[float, Option(metavar="P", help="The confidence level of the intervals.")] = 0.95,
    fixed: Annotated[
        list[str] | None, Option(metavar="NAME", help="A parameter that the fit held fixed; repeat it.")
    ] = None,
    labels: options.Labels = None,
    as_json: options.Json = False,
    columns: options.Columns = None,
    by: options.By = None,
    time: options.Time = None,
    file_order: options.FileOrder = False,
    decimal: options.Decimal = None,
    dates: options.Dates = None,
) -> None:
    """Print a model's standard errors and confidence intervals.

    DATA is the table that the model was fitted to, with the same labels if it had any.
    """
    import math

    from sojourn.analysis.standard_errors import standard_errors
    from sojourn.cli import inputs
    from sojourn.tables.labels import step_labels
    from sojourn.tables.recipe import Recipe

    model, recipe = inputs.read_model(model_path)
    changes = Recipe(
        tuple(columns or ()),
        by,
        time,
        file_order,
        decimal=decimal,
        dates=dates,
        labels=labels,
    )
    with inputs.open_series(data, model, recipe, changes) as series:
        known = step_labels(series, model.states) if series.recipe.labels else None
        found = standard_errors(
            model, inputs.as_sequences(series, model, known), level=level, fixed=fixed or ()
        )

    if not as_json:
        echo(found.summary())
        return
    table = {
        name: [
            None if isinstance(cell, float) and not math.isfinite(cell) else cell for cell in column.tolist()
        ]
        for name, column in found.table.items()
    }
    rows = [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]
    print_json({"level": level, "at_maximum": found.at_maximum, "estimates": rows})
