"""Time and memory from 1e6 to 1e8 symbols at 8 states, and sampling. Memory is read from Linux's /proc."""

import re
import time
from pathlib import Path

import numpy as np
from workloads import SUITE

import sojourn as sj


def megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def measure(job, x):
    """Seconds, and the process's peak memory beyond what it held before and beyond the output."""
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, began = megabytes("VmRSS"), time.perf_counter()
    output = np.asarray(job(x))
    return time.perf_counter() - began, megabytes("VmHWM") - before - output.nbytes / 1e6


if __name__ == "__main__":
    workloads = {workload.name: workload for workload in SUITE}
    model = workloads["dna"].build()[0]
    symbols = np.concatenate([model.sample(10**7, seed)[0].astype(np.uint8) for seed in range(10)])
    jobs = {
        "likelihood": model.log_likelihood,
        "viterbi": lambda x: model.decode(x).states,
        "smoothing": model.smooth,
        "one EM step": lambda x: sj.fit(x, model, max_iter=1, tol=0).log_likelihood,
    }
    print(
        "| Job | 1e6 rows, ms | 1e7 rows, ms | 1e8 rows, ms | Extra memory at 1e8, MB |\n|---"
        + "|--:" * 4
        + "|"
    )
    for name, job in jobs.items():
        job(symbols[: 10**6])
        seconds, memory = zip(*(measure(job, symbols[: 10**power]) for power in (6, 7, 8)), strict=True)
        print(f"| {name} |", *(f"{1000 * each:,.0f} |" for each in seconds), f"{memory[-1]:.0f} |")

    regimes = workloads["regimes"].build()[0]
    print(f"\nSampling 10,000,000 Gaussian rows: {measure(lambda n: regimes.sample(n)[0], 10**7)[0]:.2f} s")
