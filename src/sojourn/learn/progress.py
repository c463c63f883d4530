"""A progress bar that appears only in a terminal, and only once the work has proved long."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_PATIENCE = 1.0  # seconds


@contextmanager
def progress_bar(wanted: bool) -> Iterator[Callable[[float], None]]:
    """Yield a function to call, from any thread, with the log-likelihood after each iteration."""
    began, lock, steps = time.monotonic(), threading.Lock(), 0
    bar: Any = None

    def on_step(log_likelihood: float) -> None:
        nonlocal bar, steps
        with lock:
            steps += 1
            if bar is None and time.monotonic() - began > _PATIENCE:
                bar = _show()
            if bar is not None:
                bar.update(
                    bar.task_ids[0], description=f"fitting: {steps:,} iterations, at {log_likelihood:.2f}"
                )

    try:
        yield on_step if wanted and sys.stderr is not None and sys.stderr.isatty() else lambda _: None
    finally:
        if bar is not None:
            bar.stop()


def _show() -> Any:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    columns = BarColumn(20), TimeElapsedColumn(), "{task.description}"
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    bar.add_task("fitting", total=None)  # the number of iterations is not known in advance
    bar.start()
    return bar
