"""`sojourn score`."""

from typer import echo

from sojourn.cli import options
from sojourn.cli.messages import print_json


def score(
    model_path: options.Model,
    data: options.Data,
    as_json: options.Json = False,
    columns: options.Columns = None,
    by: options.By = None,
    time: options.Time = None,
    file_order: options.FileOrder = False,
    decimal: options.Decimal = None,
    dates: options.Dates = None,
) -> None:
    """Print the log-likelihood of a table or a FASTA file under a model.

    The table is read as the model's training data were, unless options say otherwise.
    """
    from sojourn.cli import inputs
    from sojourn.files.recipe import Recipe

    model, recipe = inputs.read_model(model_path)
    changes = Recipe(tuple(columns or ()), by, time, file_order, decimal=decimal, dates=dates)
    with inputs.open_series(data, model, recipe, changes) as series:
        sequences = inputs.as_sequences(series, model)
        total = model.log_likelihood(sequences)

    if as_json:
        print_json(
            {
                "log_likelihood": total,
                "possible": total > float("-inf"),
                "n_rows": sequences.n_rows,
                "n_sequences": len(sequences),
            }
        )
    else:
        step, count = "window" if series.windows else "row", sequences.n_rows
        echo(f"log-likelihood {total:.6f} ({total / count:.6f} a {step}, over {count:,} {step}s)")
