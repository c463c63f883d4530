"""`sojourn show`."""

from typer import echo

from sojourn.cli import options


def show(model_path: options.Model) -> None:
    """Print a model's parameters, and how it reads a table."""
    from sojourn import summary
    from sojourn.cli import models

    model, recipe = models.read_model(model_path)
    if recipe.columns:
        echo(f"{model_path}: {models.describe(recipe, model)}")
    echo(repr(model) if model.unset() else f"{model.title}\n\n{summary.as_text(model, unit=recipe.unit)}")
