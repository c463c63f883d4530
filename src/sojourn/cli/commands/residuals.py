"""`sojourn residuals`."""

from sojourn.cli import options, outputs


def residuals(
    model_path: options.Model,
    data: options.Data,
    output: options.TableOutput = None,
    seed: options.Seed = 0,
    after: options.After = None,
    *,
    table: options.TableOptions,
) -> None:
    """Write a table's rows with their one-step-ahead pseudo-residuals.

    If the model is right, they are standard normal and independent from row to row. Those of counts and
    symbols are randomised. The table is read as the model's training data were, unless options say otherwise.
    """
    output = outputs.destination(output, reads=[data, model_path, after])

    from sojourn.analysis.residuals import by_column
    from sojourn.cli import inputs, models
    from sojourn.tables.write_states import write_steps

    model, recipe = models.read_model(model_path)
    reader = models.ModelReader(table.recipe(), model, recipe)
    with inputs.open_series(data, reader, after) as series:
        found = by_column(model, models.as_sequences(series, model), seed)
        added = {f"residual_{name}" if len(found) > 1 else "residual": found[name] for name in found}
        write_steps(series, added, output)
