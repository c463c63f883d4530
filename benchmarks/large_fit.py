"""Fit Parquet files far larger than a memory cap, and check the streamed fit against one in memory.

    python benchmarks/large_fit.py [--rows 100000000] [--cap-mb 1500] [--check-rows 2000000]

Each file holds a stretch of time, so every sequence spans all the files. Linux only.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb
import numpy as np

import sojourn as sj

LENGTH, FILES = 1000, 20
TRUE = sj.HMM(
    [[0.95, 0.03, 0.02], [0.04, 0.92, 0.04], [0.02, 0.08, 0.9]],
    sj.Gaussian(mean=[-2.0, 0.0, 3.0], variance=[1.0, 0.5, 2.0]),
)
FIT = ["--by", "id", "--time", "t", "--states", "3"]


def write_events(folder, n_rows):
    """All sequences take each step together, so only a file's rows are in memory."""
    folder.mkdir()
    rng, n_sequences, steps = np.random.default_rng(0), n_rows // LENGTH, LENGTH // FILES
    ladders, states = TRUE.transitions.matrix.cumsum(axis=1), rng.integers(3, size=n_sequences)
    mean, sd = TRUE.emission.mean[:, 0], np.sqrt(TRUE.emission.variance[:, 0])
    for number in range(FILES):
        x = np.empty((steps, n_sequences))
        for step in range(steps):
            x[step] = rng.normal(mean[states], sd[states])
            states = (rng.random((n_sequences, 1)) > ladders[states, :-1]).sum(axis=1)
        t, ids = np.divmod(np.arange(x.size), n_sequences)
        with duckdb.connect() as connection:
            connection.register("events", {"id": ids, "t": t + number * steps, "x": x.ravel()})
            connection.table("events").write_parquet(str(folder / f"{number}.parquet"))


def sojourn(*arguments, cap_mb=None):
    """A command's output, seconds and peak resident MB. The cap is on all writable private memory."""

    def cap():
        if cap_mb:
            resource.setrlimit(resource.RLIMIT_DATA, (cap_mb * 10**6,) * 2)

    began = time.perf_counter()
    command = [sys.executable, "-m", "sojourn", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, preexec_fn=cap) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"sojourn {arguments[0]} failed")
    return output, time.perf_counter() - began, usage.ru_maxrss * 1024 / 1e6


def compare(folder, n_rows):
    write_events(folder / "few", n_rows)
    files = [str(folder / "few" / f"{number}.parquet") for number in range(FILES)]
    duckdb.read_parquet(files).write_parquet(str(folder / "few.parquet"))
    parts = "--part-rows", n_rows // 7
    sojourn("fit", folder / "few" / "*.parquet", *FIT, *parts, "-o", folder / "streamed.json")
    sojourn("fit", folder / "few.parquet", *FIT, "-o", folder / "whole.json")
    pairs = zip(*(sj.load(folder / name).walk() for name in ("streamed.json", "whole.json")), strict=True)
    apart = max(np.abs(ours.value - theirs.value).max() for ours, theirs in pairs)
    print(f"{n_rows:,} rows: the streamed and in-memory parameters differ by at most {apart:.1e}")


def measure(folder, n_rows, cap_mb):
    write_events(folder / "many", n_rows)
    pattern, model = folder / "many" / "*.parquet", folder / "model.json"
    print(f"{n_rows:,} rows in {FILES} files, under a cap of {cap_mb:,} MB:")
    for arguments in (
        ["fit", pattern, *FIT, "-o", model, "--json"],
        ["score", model, pattern],
        ["decode", model, pattern, "-o", folder / "states.parquet"],
    ):
        output, seconds, peak = sojourn(*arguments, cap_mb=cap_mb)
        note = f", {json.loads(output)['n_iterations']} iterations" if arguments[0] == "fit" else ""
        print(f"  {arguments[0]:7}{seconds:7.1f} s, peak {peak:,.0f} MB resident{note}")
    error = np.abs(sj.load(model).emission.mean - TRUE.emission.mean).max()
    print(f"  the fitted means are within {error:.1e} of those that made the data")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=100_000_000)
    parser.add_argument("--cap-mb", type=int, default=1500)
    parser.add_argument("--check-rows", type=int, default=2_000_000, help="0 leaves the comparison out")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.check_rows:
            compare(Path(folder), options.check_rows)
        measure(Path(folder), options.rows, options.cap_mb)


if __name__ == "__main__":
    main()
