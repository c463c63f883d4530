"""What `sojourn fit` saves, draws and prints, and what `sojourn decode` draws."""

from pathlib import Path
from typing import Any

from typer import echo

from sojourn.analysis.selection import Selection
from sojourn.cli import inputs
from sojourn.cli.messages import print_json
from sojourn.common.arrays import Array
from sojourn.data.sequences import Sequences
from sojourn.errors import DataError
from sojourn.files import model_file
from sojourn.learn.result import Fit
from sojourn.model import HMM
from sojourn.tables.series import Series


def deliver(
    result: Fit | Selection,
    series: Series,
    sequences: Sequences,
    output: Path | None,
    plot: Path | None,
    as_json: bool,
) -> None:
    """Of a selection, the best fit is the one saved and drawn."""
    fit = result.best if isinstance(result, Selection) else result
    model = fit.model
    if output:
        model_file.save(model, output, recipe=series.recipe.to_dict())
    if plot:
        draw_states(plot, series, model, model.decode(sequences).states, model.smooth(sequences), "smoothed")
    if as_json:
        counts = {
            "n_rows": sequences.n_rows,
            "n_sequences": len(sequences),
            "recipe": series.recipe.to_dict(),
        }
        print_json(fit_fields(result) | counts)
    else:
        missing = f"; {series.n_missing:,} missing" if series.n_missing else ""
        echo(f"{series.table.name}: {inputs.describe_recipe(series.recipe)}{missing}")
        echo(fit_summary(result))


def fit_summary(result: Fit | Selection) -> str:
    if isinstance(result, Selection):
        return f"\n{result.summary()}\n\n{result.best.summary()}"
    return result.summary()


def fit_fields(result: Fit | Selection) -> dict[str, Any]:
    if isinstance(result, Selection):
        table = {name: values.tolist() for name, values in result.table.items()}
        rows = [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]
        return fit_fields(result.best) | {"criterion": result.criterion, "table": rows}
    return {
        "log_likelihood": result.log_likelihood,
        "converged": result.converged,
        "aic": result.aic,
        "bic": result.bic,
        "states": result.model.n_states,
        "n_parameters": result.n_parameters,
        "n_iterations": result.n_iterations,
    }


def draw_states(path: Path, series: Series, model: HMM, states: Array, chances: Array, kind: str) -> None:
    from sojourn.cli.drawing import draw

    if not len(series.by_row.rows):
        raise DataError("no window has ended yet, so there is nothing to plot", place=series.table.name)
    draw(path, series.as_drawn(), model, series.for_rows(states), series.for_rows(chances), kind)
