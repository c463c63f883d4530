"""`sojourn sample`."""

from typing import Annotated

from typer import BadParameter, Option

from sojourn.cli import options, outputs

_DEFAULT_ROWS = 100
_MAX_SEQUENCES = 1_000_000


def sample(
    model_path: options.Model,
    n_rows: Annotated[
        int | None,
        Option(
            "--rows",
            "-n",
            metavar="N",
            min=1,
            help=f"Rows in each sequence. By default {_DEFAULT_ROWS}, unless sequences end by themselves.",
        ),
    ] = None,
    sequences: Annotated[
        int, Option(metavar="N", min=1, max=_MAX_SEQUENCES, help="How many sequences to draw.")
    ] = 1,
    covariates: Annotated[
        str | None,
        Option(
            metavar="DATA",
            help="A table of the covariates, and for rates the times. A row is drawn for each of its rows.",
        ),
    ] = None,
    seed: options.DrawSeed = None,
    output: options.TableOutput = None,
) -> None:
    """Draw observations from a model, with the states that gave them."""
    output = outputs.destination(output, reads=[covariates, model_path])

    from sojourn.cli import models
    from sojourn.cli.support import sample

    model, recipe = models.read_model(model_path)
    if covariates or recipe.covariates or model.transitions.in_continuous_time:
        if n_rows:
            raise BadParameter(
                "a model with covariates or rates draws a row for each row of --covariates, not --rows"
            )
        draws = sample.draw_given(model, recipe, covariates, sequences, seed)
    else:
        draws = sample.draw(model, n_rows or (_DEFAULT_ROWS if model.end is None else None), sequences, seed)
    sample.write_draws(draws, models.state_names(model), recipe, model.columns, output)
