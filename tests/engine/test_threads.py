import subprocess
import sys
import threading

import pytest

from sojourn.engine.cpu import pool
from sojourn.engine.cpu.pool import unless_stopped
from sojourn.engine.cpu.threads import Threads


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


@pytest.mark.parametrize(
    ("cores", "limit", "expected"), [(3, None, 3), (3, 8, 3), (8, 3, 3), (999, None, 256)]
)
def test_the_default_count_keeps_to_the_quota_and_the_limit(monkeypatch, cores, limit, expected):
    monkeypatch.setattr("joblib.cpu_count", lambda: cores)
    monkeypatch.setattr(pool, "THREAD_LIMIT", limit)
    assert pool._default_count.__wrapped__() == expected


AFTER_MAIN = """
import atexit, threading
import sojourn as sj

def work():
    print(sj.Threads(2).map(abs, [-1, -2]), sj.Threads().map(abs, [-3, -4]))

def work_later():
    threading.main_thread().join()
    work()

threading.Thread(target=work_later).start()
atexit.register(work)
"""


@pytest.mark.parametrize("earlier", ["", "sj.Threads(2).map(abs, [1, 2])"])
def test_work_goes_on_after_the_main_thread_has_ended(earlier):
    done = subprocess.run([sys.executable, "-c", AFTER_MAIN + earlier], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("[1, 2] [3, 4]\n" * 2, "")
