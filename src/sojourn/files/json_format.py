"""Versioned JSON that holds components: what the files of models, taggers and classifiers share."""

import inspect
import json
import os
import pathlib
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from sojourn.common.atomic import PathLike, replacing
from sojourn.errors import ModelError, SojournError
from sojourn.files.migration import from_version_1
from sojourn.parameters import registry
from sojourn.parameters.component import Component

VERSIONS = {"model": 2, "classifier": 2, "tagger": 1}
"""The format version that is written for each kind of file. Earlier ones are still read."""

_LARGEST_FILE = 4 << 30

Built = TypeVar("Built")


def write(path: PathLike, kind: str, fields: dict[str, Any]) -> None:
    written = _layout({"format": _format(kind), "version": VERSIONS[kind], **encode(fields)})
    with replacing(path) as temporary:
        temporary.write_text(written + "\n", encoding="utf-8")


def read(path: PathLike, kind: str, build: Callable[..., Built]) -> Built:
    """Call `build` with the file's fields as keywords. Any error names the file."""
    try:
        if os.path.getsize(path) > _LARGEST_FILE:
            raise ModelError(f"a {kind} file cannot be larger than {_LARGEST_FILE >> 30} GB")
        document = json.loads(pathlib.Path(path).read_bytes(), object_pairs_hook=_without_repeats)
        if not isinstance(document, dict) or document.pop("format", None) != _format(kind):
            raise ModelError(f'this is not a {kind} file: it lacks "format": "{_format(kind)}"')
        version, latest = document.pop("version", None), VERSIONS[kind]
        if version not in range(1, latest + 1):
            raise ModelError(
                f"the format version is {version!r}, but this sojourn reads up to version {latest}"
            )
        return _build(build, document if version == latest else from_version_1(document))
    except SojournError as error:
        raise ModelError(f"{path}: {error}") from None
    except (ValueError, RecursionError) as error:
        raise ModelError(f"{path} is not a JSON {kind} file: {error}") from None


def _format(kind: str) -> str:
    return "sojourn" if kind == "model" else f"sojourn-{kind}"


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    names = [name for name, _ in pairs]
    if len(set(names)) < len(names):
        raise ModelError(f"the key {max(names, key=names.count)!r} appears twice")
    return dict(pairs)


def encode(value: Any) -> Any:
    """A component, or one of its arguments, as plain JSON values."""
    if isinstance(value, Component):
        return {"type": registry.name_of(type(value)), **encode(value.arguments())}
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
    return _build(registry.find(kind), {name: item for name, item in value.items() if name != "type"})


def _build(kind: Callable[..., Built], written: dict[str, Any]) -> Built:
    return call(kind, {name: decode(value) for name, value in written.items()})


def call(kind: Callable[..., Built], arguments: dict[str, Any]) -> Built:
    """Keywords from a file may be missing, unknown or of any type."""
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
