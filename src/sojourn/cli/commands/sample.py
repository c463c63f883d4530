"""`sojourn sample`."""

from typing import Annotated

from typer import Option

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
            help=f"Rows in each sequence. By default {_DEFAULT_ROWS}, unless the model has end probabilities.",
        ),
    ] = None,
    sequences: Annotated[
        int, Option(metavar="N", min=1, max=_MAX_SEQUENCES, help="How many sequences to draw.")
    ] = 1,
    seed: options.Seed = 0,
    output: options.TableOutput = None,
) -> None:
    """Draw observations from a model, with the states that gave them."""
    output = outputs.destination(output)
    outputs.check(output, model=model_path)

    import numpy as np

    from sojourn import limits
    from sojourn.cli import inputs
    from sojourn.files.draws import write_draws

    model, recipe = inputs.read_model(model_path)
    if n_rows is None and model.end is None:
        n_rows = _DEFAULT_ROWS
    limits.require(
        sequences * (n_rows or 1) * (model.emission.n_columns or 1), limits.RESULT_CELLS, "values to draw"
    )
    rng = np.random.default_rng(seed)
    write_draws(
        [model.sample(n_rows, seed=rng) for _ in range(sequences)], inputs.state_names(model), recipe, output
    )
