"""Let Ctrl-C, or a request to terminate, end a command only where its state is fit to be saved."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self


class Interruptions:
    """While this is entered, both signals unwind the stack."""

    _is_busy, _pending = False, 0

    def __enter__(self) -> Self:
        self._before = {own: signal.signal(own, self._arrive) for own in (signal.SIGINT, signal.SIGTERM)}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)

    def _arrive(self, number: int, _: object = None) -> None:
        self._pending = number if self._is_busy else 0
        if not self._is_busy:
            sys.exit(128 + number)

    @contextmanager
    def deferred(self) -> Iterator[None]:
        self._is_busy = True
        try:
            yield
        finally:
            self._is_busy = False
            if self._pending:
                self._arrive(self._pending)
