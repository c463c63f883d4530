"""A progress bar that appears only in a terminal, and only once the work has proved long."""

import sys
import threading
import time
from typing import Any, Self

_PATIENCE = 1.0  # seconds


class ProgressBar:
    """A context manager, whose `show` may be called from any thread."""

    def __init__(self, wanted: bool = True) -> None:
        self.is_wanted = wanted and sys.stderr is not None and sys.stderr.isatty()
        self._began, self._lock = time.monotonic(), threading.Lock()
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.stop()

    def show(self, title: str, share: float | None = None) -> None:
        """Say what is going on, and what share of it is done if that is known."""
        if not self.is_wanted or time.monotonic() - self._began < _PATIENCE:
            return
        with self._lock:
            self._bar = self._bar or _start(has_total=share is not None)
            self._bar.update(self._bar.task_ids[0], description=title, completed=share)


def _start(has_total: bool) -> Any:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    title = TextColumn("{task.description}", markup=False)
    columns = BarColumn(20), TaskProgressColumn(), TimeElapsedColumn(), title
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    bar.add_task("", total=1 if has_total else None)
    bar.start()
    return bar
