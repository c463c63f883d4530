"""Timing a job here and in the first release, 3ddaa91, by turns, so that both meet the same machine."""

import os
import subprocess
import sys
import tarfile
import tempfile
import time
from io import BytesIO
from pathlib import Path

RELEASE = "3ddaa91"
_ROOT = Path(__file__).parents[1]


def fastest(function, seconds=0.5):
    """The least of some warm runs, in seconds. A job that takes over five seconds runs once."""
    times = []
    while len(times) < 2 or sum(times[1:]) < seconds:
        began = time.perf_counter()
        function()
        times.append(time.perf_counter() - began)
        if times[-1] > 5 and len(times) > 1:
            break
    return min(times[1:])


def _release_source():
    folder = Path(tempfile.gettempdir()) / f"sojourn-{RELEASE}"
    if not folder.exists():
        archive = subprocess.run(
            ["git", "archive", RELEASE, "src"], cwd=_ROOT, check=True, capture_output=True
        )
        with tarfile.open(fileobj=BytesIO(archive.stdout)) as files:
            files.extractall(folder, filter="data")
    return folder / "src"


class Release:
    """The calling script, run again with `--serve` on the release's source. There it must call `serve`."""

    def __init__(self):
        self._process = subprocess.Popen(
            [sys.executable, sys.argv[0], "--serve"],
            env=os.environ | {"PYTHONPATH": str(_release_source())},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self._process.stdout.readline()  # its start-up must not slow our first measurement

    def measure(self, *words):
        """The numbers that the release gives for these words."""
        print(*words, file=self._process.stdin, flush=True)
        return [float(number) for number in self._process.stdout.readline().split()]


def serve(measure):
    """Answer each `Release.measure(*words)` with the numbers in `measure(*words)`."""
    print(flush=True)
    for line in sys.stdin:
        print(*measure(*line.split()), flush=True)
