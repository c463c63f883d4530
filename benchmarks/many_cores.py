"""The GIL's share of an EM step, and the gain that it leaves many cores: `python benchmarks/many_cores.py`.

py-spy samples a one-thread fit twice: always, and only while it holds the GIL. Amdahl's law gives the rest.
"""

import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from workloads import SUITE

import sojourn as sj

SECONDS, STEPS, CORES = 2, 10, (16, 64)


def steps(model, data, seconds):
    """EM steps, until so many seconds have passed."""
    fit, end = None, time.perf_counter() + seconds
    while fit is None or time.perf_counter() < end:
        fit = sj.fit(data, model, max_iter=STEPS, tol=0, engine=sj.Threads(1))


def work():
    """Run each workload on a thread of its name, and print how long that took."""
    threads = [ThreadPoolExecutor(1, workload.name) for workload in SUITE]  # py-spy names an id only once
    for workload, thread in zip(SUITE, threads, strict=True):
        model, x, lengths = workload.build()
        steps(model, data := sj.Sequences(x, lengths), 0)
        began = time.perf_counter()
        thread.submit(steps, model, data, SECONDS).result()
        print("took", workload.name, time.perf_counter() - began, flush=True)


def samples_a_second(*options):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "stacks")
        spy = ["py-spy", "record", "--threads", "--nonblocking", "-r", "300", "-f", "raw", "-o", path]
        done = subprocess.run(
            [*spy, *options, "--", sys.executable, __file__, "--work"], capture_output=True, text=True
        )
        stacks = path.read_text().splitlines()
    counts = Counter()
    for stack in stacks:
        if ";steps (" in stack:
            counts[stack.partition(";")[0].split()[-1].removesuffix("_0")] += int(stack.split()[-1])
    lines = (line.split() for line in done.stdout.splitlines() if line.startswith("took"))
    return {name: counts[name] / float(seconds) for _, name, seconds in lines}


def main():
    held, total = samples_a_second("--gil"), samples_a_second("--idle")
    print("| Workload | Holding the GIL |", " | ".join(f"{count} cores" for count in CORES), "|")
    print("|---|--:" + "|--:" * len(CORES) + "|")
    for name, rate in held.items():
        share = rate / total[name]
        gains = (f"{1 / (share + (1 - share) / count):.0f}" for count in CORES)
        print(f"| {name} | {share:.1%} |", " | ".join(gains), "|")


if __name__ == "__main__":
    work() if "--work" in sys.argv else main()
