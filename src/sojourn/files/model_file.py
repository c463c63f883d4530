"""Models as JSON. docs/model-file.md describes the format."""

from typing import Any

from sojourn.common.atomic import PathLike
from sojourn.errors import ModelError
from sojourn.files import json_format
from sojourn.model import HMM, require_model


def save(model: HMM, path: PathLike, recipe: dict[str, Any] | None = None) -> None:
    """Write a model, atomically. `recipe` is how the command line gets its data from a table."""
    require_model(model, "save")
    json_format.write(path, "model", model.arguments() | ({"recipe": recipe} if recipe else {}))


def load(path: PathLike) -> HMM:
    """Read a model. No code is run or imported: a family of your own must be defined before the call."""
    return read(path)[0]


def read(path: PathLike) -> tuple[HMM, dict[str, Any]]:
    """A model and its recipe, which is empty if the file has none."""
    return json_format.read(path, "model", _with_recipe)


def _with_recipe(**fields: Any) -> tuple[HMM, dict[str, Any]]:
    if not isinstance(recipe := fields.pop("recipe", {}), dict):
        raise ModelError(f"recipe is {recipe!r}, but must be an object")
    return json_format.call(HMM, fields), recipe
