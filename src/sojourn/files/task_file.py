"""The JSON files of taggers and classifiers: a model file's layout and checks, under another format name."""

import json
import pathlib
from collections.abc import Callable
from typing import Any, TypeVar

from sojourn.errors import ModelError, SojournError
from sojourn.files.atomic import PathLike, replacing
from sojourn.files.model_file import FORMAT, _build, _layout, _without_repeats, encode

VERSION = 1

Built = TypeVar("Built")


def write(path: PathLike, kind: str, fields: dict[str, Any]) -> None:
    """Write atomically. Components among the fields are written as in a model file."""
    written = _layout({"format": f"{FORMAT}-{kind}", "version": VERSION, **encode(fields)})
    with replacing(path) as temporary:
        temporary.write_text(written + "\n", encoding="utf-8")


def read(path: PathLike, kind: str, build: Callable[..., Built]) -> Built:
    """Call `build` with the file's fields as keywords. Any error names the file."""
    try:
        document = json.loads(pathlib.Path(path).read_bytes(), object_pairs_hook=_without_repeats)
        if not isinstance(document, dict) or document.pop("format", None) != f"{FORMAT}-{kind}":
            raise ModelError(f'this is not a {kind} file: it lacks "format": "{FORMAT}-{kind}"')
        if (version := document.pop("version", None)) != VERSION:
            raise ModelError(f"the format version is {version!r}, but this sojourn reads version {VERSION}")
        return _build(build, document)  # type: ignore[no-any-return]
    except SojournError as error:
        raise ModelError(f"{path}: {error}") from None
    except (ValueError, RecursionError) as error:
        raise ModelError(f"{path} is not a JSON {kind} file: {error}") from None
