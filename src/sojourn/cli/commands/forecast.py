"""`sojourn forecast`."""

from typing import Annotated

from typer import Option, echo

from sojourn.cli import options, outputs
from sojourn.cli.messages import print_json


def forecast(
    model_path: options.Model,
    data: options.Data,
    steps: options.Steps = None,
    quantiles: options.Quantiles = None,
    is_summed: Annotated[
        bool,
        Option("--sum", help="Forecast the sum up to each step, with value at risk and expected shortfall."),
    ] = False,
    weights: Annotated[
        list[str] | None,
        Option("--weight", metavar="COL=W", help="Add the columns with these weights. It implies --sum."),
    ] = None,
    future: options.Future = None,
    output: options.TableOutput = None,
    as_json: options.Json = False,
    seed: options.Seed = 0,
    after: options.After = None,
    *,
    table: options.TableOptions,
) -> None:
    """Write the state probabilities, mean and quantiles of the rows that follow each sequence.

    The stationary distribution and the expected durations go to standard error, or into the JSON. The table
    is read as the model's training data were, unless options say otherwise.
    """
    output = outputs.destination(output, reads=[data, model_path, after, future])

    from sojourn.analysis.forecast import result as rows
    from sojourn.analysis.forecast import sums
    from sojourn.cli import inputs, models
    from sojourn.cli.support import forecast
    from sojourn.common import formatting

    model, recipe = models.read_model(model_path)
    reader = models.ModelReader(table.recipe(), model, recipe)
    with inputs.open_series(data, reader, after) as series:
        covariates, steps = forecast.read_future(future, model, series.recipe, series.sequence_names(), steps)
        past = forecast.dated_sequences(series, model)
        result: rows.Forecast | sums.SumForecast
        if is_summed or weights:
            by_name, levels = forecast.read_weights(weights, series, model), quantiles or sums.RISK_LEVELS
            result = sums.forecast_sums(
                model, past, steps, weights=by_name, levels=levels, covariates=covariates, seed=seed
            )
        else:
            result = rows.forecast(
                model, past, steps, quantiles=quantiles or rows.LEVELS, covariates=covariates, seed=seed
            )
        if output or not as_json:
            forecast.write_forecast(result, series, output)
        if as_json:
            print_json(forecast.as_json(result, series))
            return
    if transform := series.recipe.transform:
        names = formatting.printable(", ".join(series.recipe.columns))
        echo(f"The forecast is of the {transform} of {names}.", err=True)
    if isinstance(result, rows.Forecast) and (
        lines := result.long_run(models.duration_unit(series.recipe, model))
    ):
        echo(formatting.by_state(result.states, lines).text(), err=True)
