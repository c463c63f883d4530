"""Models as JSON. docs/model-file.md describes the format."""

from typing import Any

from sojourn.common.atomic import PathLike
from sojourn.errors import ModelError
from sojourn.files import json_format
from sojourn.model import HMM, require_model


def save(model: HMM, path: PathLike, recipe: dict[str, Any] | None = None) -> None:
    """Write a model as JSON, atomically.

    Args:
        model: The model.
        path: The file to write or replace.
        recipe: How the command line is to read the model's data from a table.

    Examples:
        >>> sj.save(sj.HMM([[0.9, 0.1], [0.2, 0.8]], sj.Poisson([1, 9])), "model.json")
    """
    require_model(model, "save")
    json_format.write(path, "model", model.arguments() | ({"recipe": recipe} if recipe else {}))


def load(path: PathLike) -> HMM:
    """Read a model. No code is run or imported: a family of your own must be defined before the call.

    Args:
        path: A file that `save` or the command line wrote, in this or an earlier version.

    Returns:
        The model, with the same numbers bit for bit.

    Examples:
        >>> sj.save(sj.HMM([[0.9, 0.1], [0.2, 0.8]], sj.Poisson([1, 9])), "model.json")
        >>> sj.load("model.json").emission.rate.tolist()
        [1.0, 9.0]
    """
    return read(path)[0]


def read(path: PathLike) -> tuple[HMM, dict[str, Any]]:
    """A model and its recipe, which is empty if the file has none."""
    return json_format.read(path, "model", _with_recipe)


def _with_recipe(**fields: Any) -> tuple[HMM, dict[str, Any]]:
    recipe = fields.pop("recipe", {})
    if not isinstance(recipe, dict):
        raise ModelError(f"recipe is {recipe!r}, but must be an object")
    return json_format.call(HMM, fields), recipe
