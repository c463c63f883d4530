"""`sojourn score`."""

from typer import echo

from sojourn.cli import large_options, options
from sojourn.cli.messages import print_json


def score(
    model_path: options.Model,
    data: options.Data,
    as_json: options.Json = False,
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
    """Print the log-likelihood of a table or a FASTA file under a model.

    The table is read as the model's training data were, unless options say otherwise.
    """
    from sojourn.cli import inputs, large_jobs
    from sojourn.cli.large_inputs import Request
    from sojourn.cli.support import score
    from sojourn.tables.recipe import Recipe

    model, recipe = inputs.read_model(model_path)
    changes = Recipe(tuple(columns or ()), by, time, file_order, decimal=decimal, dates=dates)
    if (request := Request(data, scheduler, part_rows)).is_in_parts({"--after": after}):
        total, (count, n_sequences, *_) = large_jobs.score(request, model, recipe, changes)
    else:
        with inputs.open_series(data, model, recipe, changes, after) as series:
            total, count = score.score(model, series)
            n_sequences = len(series.lengths)

    if as_json:
        print_json(
            {
                "log_likelihood": total,
                "possible": total > float("-inf"),
                "n_rows": count,
                "n_sequences": n_sequences,
            }
        )
    else:
        step = "window" if recipe.window else "row"
        echo(f"log-likelihood {total:.6f} ({total / count:.6f} a {step}, over {count:,} {step}s)")
