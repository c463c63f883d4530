"""Make the signals that end a command unwind its stack, so that it cleans up and saves what it should."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from sojourn.tables import queries

# By name, since Windows has no SIGHUP.
_SIGNALS = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")]


class Interruptions:
    """While this is entered, Ctrl-C, SIGTERM and SIGHUP unwind the stack and exit with 128 + their number."""

    _is_busy, _status = False, 0

    def __enter__(self) -> Self:
        # A signal that the parent process has turned off, as nohup does, stays off.
        heeded = [number for number in _SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
        self._before = {number: signal.signal(number, self._arrive) for number in heeded}
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)
        # DuckDB puts an exception of its own in place of our exit. A failure to save is still reported.
        if self._status and not isinstance(error, OSError):
            sys.exit(self._status)

    def _arrive(self, number: int, _: object) -> None:
        if self._status and sys.exception() is not None:
            return  # a closing terminal sends two signals, and the second must not stop the clean-up
        self._status = 128 + number
        if not self._is_busy:
            queries.stop_all()
            sys.exit(self._status)

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """Hold a signal back until the end of a block that must not be left half done."""
        before, self._is_busy = self._status, True
        try:
            yield
        finally:
            self._is_busy = False
            if self._status != before:
                sys.exit(self._status)
