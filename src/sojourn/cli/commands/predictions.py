"""`sojourn predictions`."""

from sojourn.cli import options, outputs


def predictions(
    model_path: options.Model,
    data: options.Data,
    quantiles: options.Quantiles = None,
    output: options.TableOutput = None,
    seed: options.Seed = 0,
    after: options.After = None,
    *,
    table: options.TableOptions,
) -> None:
    """Write a table's rows with what the model expected of each, from the rows before it.

    That is the state probabilities, the mean, any quantiles, and the log score of what then came. The table
    is read as the model's training data were, unless options say otherwise.
    """
    output = outputs.destination(output, reads=[data, model_path, after])

    from sojourn.analysis.predictions import predictions as predict
    from sojourn.cli import inputs, models
    from sojourn.tables.write_states import write_steps

    model, recipe = models.read_model(model_path)
    reader = models.ModelReader(table.recipe(filtered=True), model, recipe)
    with inputs.open_series(data, reader, after) as series:
        added = predict(model, models.as_sequences(series, model), quantiles or (), seed=seed).table()
        added = {title: cells for title, cells in added.items() if title not in ("sequence", "time")}
        write_steps(series, added, output)
