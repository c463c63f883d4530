"""`sojourn effects`."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option, echo

from sojourn.cli import options, outputs
from sojourn.cli.messages import as_records, print_json
from sojourn.errors import SojournError

if TYPE_CHECKING:
    from sojourn.analysis.effects.result import Effects


def effects(
    model_path: options.Model,
    data: options.Data,
    covariate: Annotated[
        str | None,
        Option(
            "--covariate",
            metavar="COL",
            help="The one to vary, if the model has several. With rates it may be `interval`, the time that "
            "the matrix spans.",
        ),
    ] = None,
    points: Annotated[
        list[str] | None,
        Option("--point", metavar="VALUE", help="A value of it; repeat it. By default, its range in DATA."),
    ] = None,
    held: Annotated[
        list[str] | None,
        Option(
            "--at", metavar="COL=VALUE", help="Hold another here, and not at its mean or commonest level."
        ),
    ] = None,
    level: Annotated[float, Option(metavar="P", help="The confidence level of the bands.")] = 0.95,
    labels: options.Labels = None,
    output: options.TableOutput = None,
    plot_path: options.Plot = None,
    as_json: options.Json = False,
    *,
    table: options.TableOptions,
) -> None:
    """Show a model's parameters, moves and stationary probabilities against a covariate.

    DATA is the table that the model was fitted to, with the same labels if it had any. Of a long range, five
    points are printed; --output and --json have them all.
    """
    path = outputs.destination(output, reads=[data, model_path], plot=plot_path)
    if malformed := [text for text in held or () if "=" not in text]:
        raise SojournError(f"--at {malformed[0]}: give a covariate and its value, as in --at age=40")

    from sojourn.analysis.effects import result
    from sojourn.analysis.effects.covariates import covariates_of
    from sojourn.analysis.standard_errors import standard_errors
    from sojourn.cli import inputs, models
    from sojourn.tables.labels import step_labels
    from sojourn.tables.table import normalise_name
    from sojourn.tables.write import write_columns

    model, recipe = models.read_model(model_path)
    known = result.covariate_names(model)
    choices = list(covariates_of(model)) or known
    if covariate is None and len(choices) > 1:
        raise SojournError(f"choose one with --covariate: {', '.join(known)}")

    def spelt(name: str) -> str:
        alike = (own for own in known if normalise_name(own) == normalise_name(name))
        return name if name in known else next(alike, name)

    varied = spelt(covariate or next(iter(choices), ""))
    at = {spelt(name.strip()): value.strip() for name, value in (text.split("=", 1) for text in held or ())}
    result.require_covariates(model, varied, at)
    reader = models.ModelReader(table.recipe(labels=labels), model, recipe)
    with inputs.open_series(data, reader) as series:
        x = models.as_sequences(series, model, step_labels(series, model.states))
        errors = standard_errors(model, x, level=level, **models.restrictions(recipe.fixed, recipe.shared))
        found = result.effects(errors, varied, x, points=points, at=at)
        if output:
            write_columns(series.table.database, _columns(found), path)
    if plot_path:
        from matplotlib.figure import Figure

        from sojourn import plot
        from sojourn.cli.drawing import save

        plot.effects(found, figure=(figure := Figure()))
        save(figure, plot_path)
    if as_json:
        heading = {"covariate": varied, "at": found.at, "level": level, "at_maximum": found.at_maximum}
        print_json(heading | {"estimates": as_records(found.table)})
    elif not output:
        echo(found.summary())


def _columns(found: "Effects") -> dict[str, Any]:
    """The table, with its text as the writer takes it."""
    import numpy as np

    from sojourn.tables.write import Labels

    columns: dict[str, Any] = dict(found.table)
    for title, cells in found.table.items():
        if cells.dtype.kind != "f":
            names, codes = np.unique(cells.astype(str), return_inverse=True)
            columns[title] = Labels(np.where(names[codes] == "", -1, codes), names.tolist())
    return columns
