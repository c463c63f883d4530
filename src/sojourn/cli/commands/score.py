"""`sojourn score`."""

from typer import echo

from sojourn.cli import options
from sojourn.cli.messages import print_json


def score(
    model_path: options.Model,
    data: options.Data,
    as_json: options.Json = False,
    after: options.After = None,
    *,
    table: options.TableOptions,
    partitioning: options.PartitionOptions,
) -> None:
    """Print the log-likelihood of a table or a FASTA file under a model.

    The table is read as the model's training data were, unless options say otherwise.
    """
    from sojourn.cli import inputs, models
    from sojourn.cli.support import score

    model, recipe = models.read_model(model_path)
    reader = models.ModelReader(table.recipe(), model, recipe)
    with inputs.open_input(data, reader, partitioning, after=after) as source:
        total, n_steps, n_sequences, n_counted = score.score(model, source, is_continued=after is not None)

    if as_json:
        counts = {"n_rows": n_steps, "n_sequences": n_sequences}
        print_json({"log_likelihood": total, "possible": total > float("-inf"), **counts})
    else:
        step = "window" if recipe.window else "row"
        mean, weighted = total / (n_counted or 1), " weighted" if source.recipe.weights else ""
        echo(f"log-likelihood {total:.6f} ({mean:.6f} a {step}, over {n_steps:,}{weighted} {step}s)")
