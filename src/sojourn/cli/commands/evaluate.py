"""`sojourn evaluate`."""

from typing import Annotated

from typer import Option, echo

from sojourn.cli import options
from sojourn.cli.messages import print_json


def evaluate(
    model_path: options.Model,
    data: options.Data,
    labels: options.Labels = None,
    only: Annotated[
        list[str] | None,
        Option(
            metavar="LABEL", help="Count only the rows with this label; repeat it, or list several as a,b,c."
        ),
    ] = None,
    method: options.Method = "viterbi",
    as_json: options.Json = False,
    after: options.After = None,
    *,
    table: options.TableOptions,
) -> None:
    """Print accuracy and the confusion table against known labels.

    The table is decoded without its labels. By default they are in the column that the model was fitted with.
    """
    from sojourn.cli import inputs, models
    from sojourn.cli.support import evaluate

    model, recipe = models.read_model(model_path)
    reader = models.ModelReader(table.recipe(labels=labels), model, recipe)
    with inputs.open_series(data, reader, after) as series:
        states = model.decode(models.as_sequences(series, model), method=method).states
        found = evaluate.compare(series, states, model, only or ())

    if as_json:
        fields = ("accuracy", "n_rows", "names", "confusion", "recall", "precision")
        print_json({name: getattr(found, name) for name in fields})
    else:
        echo(found.summary())
