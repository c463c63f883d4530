"""`sojourn forecast`."""

from pathlib import Path
from typing import Annotated

from typer import Option, echo

from sojourn.cli import options, outputs
from sojourn.cli.messages import print_json

_DEFAULT_STEPS = 10


def forecast(
    model_path: options.Model,
    data: options.Data,
    steps: Annotated[
        int | None,
        Option(metavar="N", min=1, help=f"Rows to look ahead: {_DEFAULT_STEPS}, or as many as --future has."),
    ] = None,
    quantiles: Annotated[
        list[float] | None,
        Option("--quantile", "-q", metavar="P", help="A quantile, such as 0.05; repeat it for several."),
    ] = None,
    future: Annotated[
        Path | None, Option(metavar="FILE", help="A table of the covariates, with a row for each step.")
    ] = None,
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

    from sojourn.analysis.forecast.result import LEVELS
    from sojourn.analysis.forecast.result import forecast as look_ahead
    from sojourn.cli import inputs, models
    from sojourn.cli.support import forecast
    from sojourn.common import formatting

    model, recipe = models.read_model(model_path)
    reader = models.ModelReader(table.recipe(), model, recipe)
    with inputs.open_series(data, reader, after) as series:
        covariates, given_steps = forecast.read_future(future, model, series, steps)
        result = look_ahead(
            model,
            models.as_sequences(series, model),
            given_steps or _DEFAULT_STEPS,
            quantiles=quantiles or LEVELS,
            covariates=covariates,
            seed=seed,
        )
        if output or not as_json:
            forecast.write_forecast(result, series, output)
        if as_json:
            print_json(forecast.as_json(result, series))
            return
    if transform := series.recipe.transform:
        echo(
            f"The forecast is of the {transform} of {formatting.printable(', '.join(result.columns))}.",
            err=True,
        )
    if lines := result.long_run(series.recipe.unit):
        echo(formatting.by_state(result.states, lines).text(), err=True)
