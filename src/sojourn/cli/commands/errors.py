"""`sojourn errors`."""

from typing import Annotated

from typer import Option, echo

from sojourn.cli import options
from sojourn.cli.messages import as_records, print_json


def errors(
    model_path: options.Model,
    data: options.Data,
    level: Annotated[float, Option(metavar="P", help="The confidence level of the intervals.")] = 0.95,
    fixed: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="What the fit held fixed, if the model does not remember it."),
    ] = None,
    shared: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="What the fit shared, if the model does not remember it."),
    ] = None,
    labels: options.Labels = None,
    as_json: options.Json = False,
    *,
    table: options.TableOptions,
) -> None:
    """Print a model's standard errors and confidence intervals.

    DATA is the table that the model was fitted to, with the same labels if it had any.
    """
    from sojourn.analysis.standard_errors import standard_errors
    from sojourn.cli import inputs, models
    from sojourn.tables.labels import step_labels

    model, recipe = models.read_model(model_path)
    reader = models.ModelReader(table.recipe(labels=labels), model, recipe)
    with inputs.open_series(data, reader) as series:
        known = step_labels(series, model.states)
        held = models.restrictions([*recipe.fixed, *(fixed or ())], [*recipe.shared, *(shared or ())])
        found = standard_errors(model, models.as_sequences(series, model, known), level=level, **held)

    if as_json:
        print_json({"level": level, "at_maximum": found.at_maximum, "estimates": as_records(found.table)})
    else:
        echo(found.summary())
