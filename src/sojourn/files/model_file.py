"""Models as JSON. docs/model-file.md describes the format."""

import inspect
import json
import os
import pathlib
from typing import Any

import numpy as np

from sojourn.component import Component
from sojourn.errors import ModelError, SojournError
from sojourn.files.atomic import replacing
from sojourn.model import HMM

FORMAT, VERSION = "sojourn", 1

_LARGEST_FILE = 4 << 30
_ENVELOPE = ("format", "version", "recipe")

FilePath = str | os.PathLike[str]


def save(model: HMM, path: FilePath, recipe: dict[str, Any] | None = None) -> None:
    """Write a model, atomically. `recipe` is how the command line gets its data from a table."""
    if not isinstance(model, HMM):
        raise ModelError(f"only an HMM can be saved, not a {type(model).__name__}; of a fit, save fit.model")
    document = {"format": FORMAT, "version": VERSION, **encode(model.arguments())}
    written = _layout(document | ({"recipe": recipe} if recipe else {}))
    with replacing(pathlib.Path(path)) as temporary:
        temporary.write_text(written + "\n", encoding="utf-8")


def load(path: FilePath) -> HMM:
    """Read a model. No code is run or imported: a family of your own must be defined before the call."""
    return read(path)[0]


def read(path: FilePath) -> tuple[HMM, dict[str, Any]]:
    """A model and its recipe, which is empty if the file has none."""
    try:
        if os.path.getsize(path) > _LARGEST_FILE:
            raise ModelError(f"a model file cannot be larger than {_LARGEST_FILE >> 30} GB")
        return _from_document(json.loads(pathlib.Path(path).read_bytes(), object_pairs_hook=_without_repeats))
    except SojournError as error:
        raise ModelError(f"{path}: {error}") from None
    except (ValueError, RecursionError) as error:
        raise ModelError(f"{path} is not a JSON model file: {error}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    names = [name for name, _ in pairs]
    if len(set(names)) < len(names):
        raise ModelError(f"the key {max(names, key=names.count)!r} appears twice")
    return dict(pairs)


def _from_document(document: Any) -> tuple[HMM, dict[str, Any]]:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ModelError(f'this is not a model file: it lacks "format": "{FORMAT}"')
    if (version := document.get("version")) != VERSION:
        raise ModelError(f"the format version is {version!r}, but this sojourn reads version {VERSION}")
    if not isinstance(recipe := document.get("recipe", {}), dict):
        raise ModelError(f"recipe is {recipe!r}, but must be an object")
    model = _build(HMM, {name: value for name, value in document.items() if name not in _ENVELOPE})
    return model, recipe


def encode(value: Any) -> Any:
    """A component, or one of its arguments, as plain JSON values."""
    if isinstance(value, Component):
        return {"type": type(value).__name__, **encode(value.arguments())}
    if isinstance(value, dict):
        return {name: encode(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(encode, value))
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def decode(value: Any) -> Any:
    """The inverse of `encode`. An object is a component if it has a "type" that is text."""
    if not isinstance(value, dict):
        return value
    if not isinstance(kind := value.get("type"), str):
        return {name: decode(item) for name, item in value.items()}
    kinds = {name.lower(): known for name, known in Component.kinds.items()} | Component.kinds
    if (component := kinds.get(kind) or kinds.get(kind.lower())) is None:
        raise ModelError(f"there is no type {kind!r}; if it is your own, define it before loading")
    return _build(component, {name: item for name, item in value.items() if name != "type"})


def _build(kind: Any, written: dict[str, Any]) -> Any:
    arguments = {name: decode(value) for name, value in written.items()}
    try:
        inspect.signature(kind).bind(**arguments)
        return kind(**arguments)
    except (TypeError, AttributeError) as error:
        raise ModelError(f"{kind.__name__}: {error}") from None


def _layout(value: Any, indent: str = "") -> str:
    """JSON with each innermost list on one line, so that a matrix looks like one."""
    inner = indent + "  "
    if isinstance(value, dict) and value:
        lines = (f"{inner}{_layout(name)}: {_layout(item, inner)}" for name, item in value.items())
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list) and value and isinstance(value[0], list | dict):
        return "[\n" + ",\n".join(inner + _layout(item, inner) for item in value) + f"\n{indent}]"
    return json.dumps(value, ensure_ascii=False, allow_nan=False)
