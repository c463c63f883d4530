"""Whole processes: help, the first fit, the contest format, and Ctrl-C."""

import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

GDP = Path(__file__).parents[1] / "examples" / "us_gdp.csv"

INTERRUPTED = """
import numpy as np, sojourn as sj
rng = np.random.default_rng(0)
model = sj.HMM(rng.dirichlet(np.ones(400), 400), sj.Categorical(rng.dirichlet(np.ones(4), 400)))
x = rng.integers(4, size=10_000_000)
{call}(x[:20_000])
print(flush=True)
{call}(x)
"""


def seconds(*arguments, **options):
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "sojourn", *arguments], check=True, capture_output=True, **options)
    return time.perf_counter() - began


def warm_seconds(*arguments, **options):
    return statistics.median([seconds(*arguments, **options) for _ in range(6)][1:])


def contest_problem(size=50, length=100_000):
    rng = np.random.default_rng(0)
    tables = rng.dirichlet(np.ones(size), 1 + 2 * size).round(6)
    return " ".join(map(str, [size, size, length, *tables.flat, *rng.integers(1, size + 1, length)])).encode()


def seconds_to_stop(call):
    command = [sys.executable, "-c", INTERRUPTED.format(call=call)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        time.sleep(1.5)
        began = time.perf_counter()
        process.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in process.communicate()[1]
    return time.perf_counter() - began


if __name__ == "__main__":
    fit = "fit", GDP, "--transform", "log-return", "--states", "2"
    print(f"--help: {warm_seconds('--help'):.2f} s")
    with tempfile.TemporaryDirectory() as empty:
        print(f"The first fit, compiling: {seconds(*fit, env=os.environ | {'NUMBA_CACHE_DIR': empty}):.1f} s")
    print(f"The same fit later: {warm_seconds(*fit):.1f} s")
    print(f"solve, 50 states and 100,000 steps: {warm_seconds('solve', input=contest_problem()):.2f} s")
    for call in ("model.log_likelihood", "model.decode", "(lambda x: sj.fit(x, model, max_iter=1))"):
        print(f"Ctrl-C in {call}: {seconds_to_stop(call):.2f} s")
