"""`sojourn fit`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option, echo

from sojourn.cli import options, outputs
from sojourn.cli.messages import print_json


def fit(
    data: options.Data,
    states: Annotated[int, Option("--states", "-k", metavar="K", min=1, help="The number of hidden states.")],
    columns: options.Columns = None,
    by: options.By = None,
    time: options.Time = None,
    transform: Annotated[
        Literal["log-return", "diff", "log"] | None, Option(help="Model this function of each column.")
    ] = None,
    emission: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="A family such as gaussian, poisson or multinomial. "
            "By default categorical for text, bernoulli for 0 and 1, and otherwise gaussian.",
        ),
    ] = None,
    structure: Annotated[
        Literal["full", "diag", "tied", "spherical"] | None,
        Option(help="The covariances of a gaussian. By default, full."),
    ] = None,
    seed: options.Seed = 0,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="MODEL", help="Save the model here.")
    ] = None,
    plot: options.Plot = None,
    as_json: options.Json = False,
    file_order: options.FileOrder = False,
    decimal: options.Decimal = None,
    dates: options.Dates = None,
) -> None:
    """Fit a model to a table, and print a summary."""
    outputs.check(output, plot, data=data)

    import sojourn as sj
    from sojourn.cli import families, inputs
    from sojourn.files import model_file
    from sojourn.files.reading import open_table
    from sojourn.files.recipe import Recipe
    from sojourn.files.series import read_series

    family = families.named(emission)
    with open_table(data) as table:
        recipe = Recipe(tuple(columns or ()), by, time, file_order, transform, decimal, dates).completed(
            table
        )
        series = read_series(table, recipe, families.symbolic_columns(table, recipe, family))
        sequences = inputs.as_sequences(series)
        blank = families.blank_emission(family or families.default(series), structure)
        with series.naming_rows():
            result = sj.fit(sequences, blank, states=states, seed=seed)

    model = result.model
    if output:
        model_file.save(model, output, recipe=recipe.to_dict())
    if plot:
        from sojourn.cli.drawing import draw

        draw(plot, series, model, model.decode(sequences).states, model.smooth(sequences), "smoothed")
    if as_json:
        print_json(
            {
                "log_likelihood": result.log_likelihood,
                "converged": result.converged,
                "aic": result.aic,
                "bic": result.bic,
                "n_parameters": result.n_parameters,
                "n_rows": sequences.n_rows,
                "n_sequences": len(sequences),
                "recipe": recipe.to_dict(),
            }
        )
    else:
        missing = f"; {series.n_missing:,} missing" if series.n_missing else ""
        echo(f"{table.name}: {inputs.describe_recipe(recipe)}{missing}\n{result.summary()}")
