"""Small jobs, against hmmlearn with each library's defaults: `python benchmarks/everyday.py [FSDD_FOLDER]`.

hmmlearn makes one start of ten steps. sojourn makes its whole search, and runs the best start to convergence.
"""

import argparse
import logging
import statistics
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from contenders import estimator_for
from hmmlearn import hmm
from workloads import Workload

import sojourn as sj
import sojourn.sklearn as ours

SIZES = [(60, 4, 3), (200, 1, 2), (1000, 1, 3), (5000, 1, 3), (2000, 5, 6)]  # rows, columns, states
DRAWS = 5


def by_turns(*functions, seconds=0.4):
    """The median milliseconds of each, warm."""
    times = []
    while len(times) < 4 or np.sum(times[1:]) < seconds:
        times.append([])
        for function in functions:
            began = time.perf_counter()
            function()
            times[-1].append(time.perf_counter() - began)
    return 1000 * np.median(times[1:], axis=0)


def line(title, times, digits=1):
    """Print hmmlearn's time, then each of ours with its ratio to that; and return the ratios."""
    ratios = times[1:] / times[0]
    cells = (f"{own:.{digits}f} ({ratio:.2f})" for own, ratio in zip(times[1:], ratios, strict=True))
    print(f"| {title} | {times[0]:.{digits}f} |", " | ".join(cells), "|", flush=True)
    return ratios


def fitters(x, size, lengths=None):
    return (
        lambda: hmm.GaussianHMM(size, random_state=0).fit(x, lengths),
        lambda: ours.GaussianHMM(size).fit(x, lengths),
        lambda: sj.fit(sj.Sequences(x, lengths), sj.Gaussian(structure="diag"), size),
        lambda: sj.fit(sj.Sequences(x, lengths), sj.Gaussian(), size),
    )


def fits():
    print("| Rows, columns, states | hmmlearn, ms | `sojourn.sklearn` | `fit`, diagonal | `fit`, full |")
    print("|---|--:|--:|--:|--:|")
    ratios = []
    for n_rows, width, size in SIZES:
        workload = Workload("", size, "diag", width, 1, n_rows)
        times = [by_turns(*fitters(workload.build(draw)[1], size)) for draw in range(DRAWS)]
        ratios.append(line(f"{n_rows:,}, {width}, {size}", np.exp(np.log(times).mean(axis=0))))
    means = (f"{statistics.geometric_mean(column):.2f}" for column in np.transpose(ratios))
    print("| Geometric mean | |", " | ".join(means), "|")


def each_of(functions):
    return lambda: [function() for function in functions]


def loops(folder):
    x = Workload("", 3, "diag", 1, 1, 1000).build()[1]
    cases = {
        "1 to 6 states on 1,000 rows": [fitters(x, size) for size in range(1, 7)],
        "20 refits on 250 rows": [fitters(x[first : first + 250], 2) for first in range(0, 400, 20)],
    }
    if folder:
        from sojourn.files.audio import read_features

        words = (
            [read_features(path)[:, :13] for path in sorted(folder.glob(f"{digit}_*"))] for digit in range(10)
        )
        cases["10 spoken words, 5 states"] = [
            fitters(np.concatenate(takes), 5, list(map(len, takes))) for takes in words
        ]
    for title, case in cases.items():
        line(title, by_turns(*map(each_of, zip(*case, strict=True))), digits=0)


def calls():
    print("\n| A call on 20 rows | hmmlearn, ms | `sojourn.sklearn` | Native |\n|---|--:|--:|--:|")
    workload = Workload("", 3, "diag", 1, 1, 20)
    model, x, _ = workload.build()
    estimators = [estimator_for(module, workload, model) for module in (hmm, ours)]
    for name, native in (
        ("score", model.log_likelihood),
        ("predict", model.decode),
        ("predict_proba", model.smooth),
    ):
        methods = [*(getattr(estimator, name) for estimator in estimators), native]
        line(f"`{name}`", by_turns(*(partial(method, x) for method in methods)), digits=3)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="recordings of digits, named as 0_speaker_0.wav")
    logging.getLogger("hmmlearn").setLevel(logging.CRITICAL)
    warnings.simplefilter("ignore")
    fits()
    loops(parser.parse_args().folder)
    calls()
