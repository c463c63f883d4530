"""The file in which a long fit keeps its progress."""

import json
import os
from pathlib import Path
from typing import Any

from sojourn.common.atomic import PathLike, check_writable, replacing
from sojourn.errors import SojournError
from sojourn.learn.checkpoint import digest

FORMAT, VERSION = "sojourn checkpoint", 1


class Checkpoint:
    """A JSON file that `fit` rewrites as it goes on. If it exists, the fit resumes from it."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        check_writable(self.path)

    def __str__(self) -> str:
        return f"the checkpoint {self.path}"

    def read(self) -> dict[str, Any] | None:
        if not self.path.exists():
            return None
        try:
            with self.path.open(encoding="utf-8") as file:
                opening = file.read(len(_OPENING))
                document = json.loads(opening + file.read()) if opening == _OPENING else None
        except (ValueError, RecursionError):
            document = None
        if document is None:
            raise SojournError(
                f"{self.path} is not a whole checkpoint, and is left alone; choose another name"
            )
        if document.get("version") != VERSION:
            raise SojournError(f"{self} is from another version of sojourn; delete it to begin again")
        if document.get("sha256") != digest(content := document.get("content")):
            raise SojournError(f"{self} has been damaged or edited; delete it to begin again")
        return dict(content)

    def write(self, content: dict[str, Any]) -> None:
        document = {"format": FORMAT, "version": VERSION, "sha256": digest(content), "content": content}
        with replacing(self.path) as temporary, temporary.open("w", encoding="utf-8") as file:
            file.write(json.dumps(document, allow_nan=False) + "\n")
            file.flush()
            os.fsync(file.fileno())  # the machine itself may be what stops


_OPENING = json.dumps({"format": FORMAT})[:-1]  # so that a large file of another kind is not read
