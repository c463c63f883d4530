"""The envelope of every JSON file that sojourn writes, a format and a version, and components inside it."""

import inspect
import json
import os
import re
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from sojourn.common.atomic import PathLike, replacing
from sojourn.common.formatting import printable
from sojourn.errors import ModelError, SojournError
from sojourn.files.migration import from_version_1
from sojourn.parameters import registry
from sojourn.parameters.component import Component

_LARGEST_FILE = 4 << 30
_OPENING_BYTES = 256
_LONGEST_MESSAGE = 600
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]|\xed[\xa0-\xbf]")  # half of a character, escaped or raw

Built = TypeVar("Built")


class _Kind(NamedTuple):
    format: str
    version: int | None
    """The version that is written; earlier ones are still read. None if `format` itself ends in one."""
    refusal: str = ""
    """For a state file, which a command reads and then rewrites: what to say of any other file."""


_KINDS = {
    "model": _Kind("sojourn", 2),
    "classifier": _Kind("sojourn-classifier", 2),
    "tagger": _Kind("sojourn-tagger", 1),
    "gene model": _Kind("sojourn-genes", 1),
    "checkpoint": _Kind("sojourn checkpoint", 2, "is not a whole checkpoint, and is left alone"),
    "watch": _Kind("sojourn watch 1", None, "is not a state file of sojourn watch"),
}


def write(path: PathLike, kind: str, fields: dict[str, Any]) -> None:
    """Write `fields` after the kind's format and version, atomically.

    They may hold components and arrays, except in a state file, which takes plain JSON values on one line.
    """
    format_name, version, is_state_file = _KINDS[kind]
    envelope = {"format": format_name} if version is None else {"format": format_name, "version": version}
    text = json.dumps(envelope | fields) if is_state_file else _indented(envelope | encode(fields))
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8") as file:
        file.write(text + "\n")
        if kind == "checkpoint":  # the machine itself may be what stops
            file.flush()
            os.fsync(file.fileno())


def read(path: PathLike, kind: str, build: Callable[..., Built]) -> Built:
    """Call `build` with the fields that `write` was given, as keywords. Any error names the file."""
    refusal = _KINDS[kind].refusal
    try:
        fields = _fields(path, kind)
        return build(**fields) if refusal else _build(build, fields)
    except SojournError as error:
        raise ModelError(f"{path}: {_one_line(error)}") from None
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
        cause = (
            f"{refusal}; choose another name" if refusal else f"is not a JSON {kind} file: {_one_line(error)}"
        )
        raise ModelError(f"{path} {cause}") from None


def _one_line(error: Exception) -> str:
    """A message may quote a damaged value of any size. Its two ends say what is wrong, and where."""
    text, half = printable(error), _LONGEST_MESSAGE // 2
    return text if len(text) <= _LONGEST_MESSAGE else f"{text[:half]} ... {text[-half:]}"


def _fields(path: PathLike, kind: str) -> dict[str, Any]:
    """What is inside a file's envelope, brought up to the latest version."""
    format_name, latest, is_state_file = _KINDS[kind]
    with open(path, "rb") as file:
        # A state file's name may be a slip for that of the data, which are then not read whole.
        if is_state_file and json.dumps(format_name).encode() not in file.peek()[:_OPENING_BYTES]:
            raise ValueError("the format is missing")
        if os.path.getsize(path) > _LARGEST_FILE:
            raise ModelError(f"a {kind} file cannot be larger than {_LARGEST_FILE >> 30} GB")
        content = file.read()
    document = json.loads(content, object_pairs_hook=_without_repeats)
    if not is_state_file and _SURROGATE.search(content):
        json.dumps(document, ensure_ascii=False).encode()  # fails on a lone half, which no output could hold
    if not isinstance(document, dict) or document.pop("format", None) != format_name:
        raise ModelError(f'this is not a {kind} file: it lacks "format": "{format_name}"')
    version = document.pop("version", None)
    if version == latest or (kind == "checkpoint" and version == 1):  # which is migrated as it resumes
        return document
    if is_state_file:
        raise ModelError("it is from another version of sojourn; delete it to begin again")
    if version == 1:
        return from_version_1(document)
    raise ModelError(f"the format version is {version!r}, but this sojourn reads up to version {latest}")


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
    kind = value.get("type")
    if not isinstance(kind, str):
        return {name: decode(item) for name, item in value.items()}
    return _build(registry.find(kind), {name: item for name, item in value.items() if name != "type"})


def _build(kind: Callable[..., Built], written: dict[str, Any]) -> Built:
    return call(kind, {name: decode(value) for name, value in written.items()})


def call(kind: Callable[..., Built], arguments: dict[str, Any]) -> Built:
    """`kind(**arguments)`, with a `ModelError` for keywords that are missing, unknown or mistyped."""
    try:
        inspect.signature(kind).bind(**arguments)
        return kind(**arguments)
    except (TypeError, AttributeError) as error:
        raise ModelError(f"{kind.__name__}: {error}") from None


def _indented(value: Any, indent: str = "") -> str:
    """JSON with each innermost list on one line, so that a matrix looks like one."""
    inner = indent + "  "
    if isinstance(value, dict) and value:
        lines = (f"{inner}{_indented(name)}: {_indented(item, inner)}" for name, item in value.items())
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list) and value and isinstance(value[0], list | dict):
        return "[\n" + ",\n".join(inner + _indented(item, inner) for item in value) + f"\n{indent}]"
    return json.dumps(value, ensure_ascii=False, allow_nan=False)
