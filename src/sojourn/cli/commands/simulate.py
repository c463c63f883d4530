"""`sojourn simulate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from sojourn.cli import options, outputs


def simulate(
    model_path: options.Model,
    data: Annotated[
        str | None, Argument(metavar="[DATA]", help="The rows so far: a table or a FASTA file.")
    ] = None,
    steps: options.Steps = None,
    draws: Annotated[int, Option(metavar="N", min=1, help="How many futures of each sequence.")] = 10_000,
    future: options.Future = None,
    state: Annotated[
        Path | None, Option(metavar="FILE", help="In place of DATA, go on from what `watch --state` saved.")
    ] = None,
    output: options.TableOutput = None,
    seed: options.DrawSeed = None,
    after: options.After = None,
    *,
    table: options.TableOptions,
) -> None:
    """Draw futures that go on from where each sequence ends, with a row for each step of each.

    The table is read as the model's training data were, unless options say otherwise.
    """
    if (data is None) == (state is None) or (state and after):
        raise BadParameter("give either DATA, perhaps with --after, or --state FILE")
    output = outputs.destination(output, reads=[data, model_path, after, future, state])

    from sojourn.cli import inputs, models
    from sojourn.cli.support import simulate

    model, recipe = models.read_model(model_path)
    if data is None:
        assert state is not None
        futures = simulate.from_filters(model, recipe, state, future, steps)
        simulate.write_futures(futures, recipe, draws, seed, output)
        return
    with inputs.open_series(data, models.ModelReader(table.recipe(), model, recipe), after) as series:
        futures = simulate.from_series(model, series, future, steps)
        simulate.write_futures(futures, series.recipe, draws, seed, output)
