"""The share of native speed that `sojourn.sklearn` keeps: `python benchmarks/interface.py [WORKLOAD...]`."""

import argparse
import dataclasses
import statistics
import time

import contenders
import numpy as np
from workloads import EXTRAS, SUITE

from sojourn import sklearn as hmm

TARGET = 0.8


def timed_in_turn(functions, seconds):
    """Median milliseconds of each. They take turns, so that a change in the machine's load falls on all."""
    times = []
    while len(times) < 5 or np.sum(times) < seconds:
        times.append([])
        for function in functions:
            began = time.perf_counter()
            function()
            times[-1].append(time.perf_counter() - began)
    return 1000 * np.median(times, axis=0)


def measure(workload, seconds):
    model, *data = workload.build()
    native = contenders.sojourn(workload, model, *data)
    wrapped = contenders.estimator_jobs(contenders.estimator_for(hmm, workload, model), *data)
    for job in contenders.JOBS:
        # On mixtures the interface takes hmmlearn's M-step, which centres the spread on the old means.
        slack = 1e-3 if (job, workload.kind) == ("em", "mixture") else 1e-9
        if not np.allclose(native[job](), wrapped[job](), rtol=1e-12, atol=slack):
            raise SystemExit(f"{workload.name} {job}: the answers differ")
        direct, through = timed_in_turn((native[job], wrapped[job]), seconds)
        print(
            f"| {workload.name} | {job} | {direct:.2f} | {through:.2f} | {direct / through:.0%} |", flush=True
        )
        yield f"{workload.name} {job}", direct / through


def main():
    workloads = {workload.name: workload for workload in SUITE + EXTRAS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help="the suite by default")
    parser.add_argument("--small", action="store_true", help="a quick trial, on short sequences")
    options = parser.parse_args()
    if unknown := set(options.names) - workloads.keys():
        parser.error(f"there is no workload {min(unknown)!r}; choose from {', '.join(workloads)}")
    chosen = [workloads[name] for name in options.names] or SUITE
    if options.small:
        chosen = [
            dataclasses.replace(w, sequences=min(w.sequences, 10), length=min(w.length, 2000)) for w in chosen
        ]
    print("| Workload | Job | Native, ms | Interface, ms | Share |\n|---|---|--:|--:|--:|")
    shares = dict(cell for workload in chosen for cell in measure(workload, 0 if options.small else 1))
    worst, mean = min(shares, key=shares.get), statistics.geometric_mean(shares.values())
    print(
        f"\nGeometric mean {mean:.0%}; worst cell {shares[worst]:.0%} ({worst}); the target is {TARGET:.0%}"
    )


if __name__ == "__main__":
    main()
