import threading

import pytest

from sojourn.engine.threads import Threads, unless_stopped


def test_the_earliest_error_is_the_one_raised():
    def fail_from_three(item):
        if item >= 3:
            raise KeyError(item)

    with pytest.raises(KeyError, match="3"):
        Threads(4).map(fail_from_three, range(50))


def test_an_interrupt_stops_the_other_threads():
    caller, working, stopped = threading.current_thread(), threading.Event(), threading.Event()

    def task(_):
        if threading.current_thread() is caller:
            working.wait(60)
            raise KeyboardInterrupt
        try:
            for _ in unless_stopped(iter(int, 1)):
                working.set()
        finally:
            stopped.set()

    with pytest.raises(KeyboardInterrupt):
        Threads(2).map(task, range(2))
    assert stopped.wait(60)
