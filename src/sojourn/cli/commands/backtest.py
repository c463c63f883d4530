"""`sojourn backtest`."""

from typing import Annotated

from typer import BadParameter, Option, echo

from sojourn.cli import fit_options, options, outputs
from sojourn.cli.messages import print_json


def backtest(
    data: options.Data,
    *,
    states: Annotated[
        int | None, Option("--states", "-k", metavar="K", min=1, help="The number of hidden states.")
    ] = None,
    window: Annotated[int, Option(metavar="ROWS", min=2, help="How many rows each fit sees.")],
    every: Annotated[int, Option(metavar="ROWS", min=1, help="How many rows each fit predicts.")],
    growing: Annotated[
        bool, Option("--growing", help="Let each fit see all the earlier rows; --window is the first fit's.")
    ] = False,
    quantiles: options.Quantiles = None,
    output: options.TableOutput = None,
    plot: options.Plot = None,
    as_json: options.Json = False,
    table: options.TableOptions,
    transform: fit_options.Transform = None,
    step_rows: Annotated[
        int | None,
        Option(
            metavar="ROWS",
            min=4,
            help="As --window in fit: make one step of every ROWS rows. --window and --every count steps.",
        ),
    ] = None,
    emission: fit_options.EmissionOptions,
    transitions: fit_options.TransitionOptions,
    origin: fit_options.Origin = None,
    search: fit_options.SearchOptions,
) -> None:
    """Predict each row as it could have been on the day, refitting as time goes on.

    It writes a row for each predicted row. The summary has the log score against one state, and how often
    each quantile was passed. It goes to standard error if the rows take standard output.
    """
    if not (states or origin or emission.observed):
        raise BadParameter("say how many states there are, as in --states 2")
    output = outputs.destination(output, plot=plot, reads=[data, origin])

    from sojourn.analysis.backtest import walk
    from sojourn.cli import inputs, models
    from sojourn.cli.support import backtest, fit

    asked = table.recipe(transform=transform, window=step_rows, filtered=True)
    initial, reader = fit.choose_reader(asked, emission, transitions, search, origin)
    with inputs.open_series(data, reader) as series:
        steps = backtest.Steps(series, initial)
        if transitions.rates:
            models.visit_times(series)
        wanted = fit.model_arguments(
            reader, series, series.kinds(), lambda: steps.sequences, states, fit.is_dated(series)
        )
        result = walk.backtest(
            steps.sequences,
            window=window,
            every=every,
            growing=growing,
            quantiles=quantiles or walk.TAIL_LEVELS,
            **wanted,
            **fit.search_arguments(search),
        )
        if plot:
            steps.draw(result, plot)
        if output or not as_json:
            steps.write(result, output)
    if as_json:
        print_json(backtest.as_json(result))
    else:
        echo(f"{series.table.name}: {series.recipe.describe()}\n{result.summary()}", err=output is None)
