"""`sojourn residuals`."""

from sojourn.cli import options, outputs


def residuals(
    model_path: options.Model,
    data: options.Data,
    output: options.TableOutput = None,
    seed: options.Seed = 0,
    after: options.After = None,
    columns: options.Columns = None,
    by: options.By = None,
    time: options.Time = None,
    file_order: options.FileOrder = False,
    decimal: options.Decimal = None,
    dates: options.Dates = None,
) -> None:
    """Write a table's rows with their one-step-ahead pseudo-residuals.

    If the model is right, they are standard normal and independent from row to row. Those of counts and
    symbols are randomised. The table is read as the model's training data were, unless options say otherwise.
    """
    output = outputs.destination(output)
    outputs.check(output, data=data, model=model_path)
    outputs.check(output, data=after)

    from sojourn.analysis.residuals import by_column
    from sojourn.cli import inputs
    from sojourn.tables.recipe import Recipe
    from sojourn.tables.write_states import write_steps

    model, recipe = inputs.read_model(model_path)
    changes = Recipe(tuple(columns or ()), by, time, file_order, decimal=decimal, dates=dates)
    with inputs.open_series(data, model, recipe, changes, after) as series:
        found = by_column(model, inputs.as_sequences(series, model), seed)
        added = {"residual" + f"_{name}" * (len(found) > 1): found[name] for name in found}
        write_steps(series, added, output)
