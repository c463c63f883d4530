"""How surely and how soon the default fit finds the optimum: `python benchmarks/searches.py DATA_FOLDER`.

The best known is the highest of every seed's fit, a fit from the true model, and a published value.
"""

import argparse
import csv
import time
import warnings
from functools import cache
from pathlib import Path

import numpy as np
from release import Release, serve

import sojourn as sj

CLOSE = 0.1  # in log-likelihood


def last_column(path):
    with Path(path).open(newline="") as file:
        return np.array([row[-1] for row in csv.reader(file)][1:], float)


def letters(folder):
    lines = Path(folder, "ud_ewt", "en_ewt-ud-dev.conllu").read_text(encoding="utf-8").splitlines()
    cells = (line.split("\t") for line in lines)
    words = (row[1] for row in cells if len(row) > 1 and row[1].isascii() and row[1].isalpha())
    return " ".join(words).lower()[:20_000]


def simulated(rng, n_rows, stay, emission):
    size = emission.n_states
    truth = sj.HMM(stay * np.eye(size) + (1 - stay) * rng.dirichlet(np.full(size, 0.5), size), emission)
    return truth.sample(n_rows, seed=rng)[0], truth


def returns(folder):
    return np.diff(np.log(last_column(Path(folder, "sp500_1999_2018.csv"))))


def quakes(folder):
    return last_column(Path(folder, "earthquakes.csv"))


REAL = {
    "earthquakes-2": (quakes, sj.Poisson, 2, -341.8787),
    "earthquakes-3": (quakes, sj.Poisson, 3, -328.5275),
    "returns-2": (returns, sj.Gaussian, 2, 16032.353),
    "returns-3": (returns, sj.Gaussian, 3, 16263.269),
    "returns-5": (returns, sj.Gaussian, 5, 16342.167),
    "letters-2": (letters, sj.Categorical, 2, -55175.143),
}
SIMULATED = {
    "symbols-8": lambda rng: simulated(rng, 10_000, 0, sj.Categorical(rng.dirichlet(np.full(30, 0.1), 8))),
    "blurred-8": lambda rng: simulated(rng, 10_000, 0, sj.Categorical(rng.dirichlet(np.full(20, 0.3), 8))),
    "marks-15": lambda rng: simulated(rng, 40_000, 0.9, sj.Bernoulli(rng.beta(0.4, 0.8, (15, 9)))),
    "counts-20": lambda rng: simulated(rng, 10_000, 0.9, sj.Poisson(rng.gamma(1, 1.5, (20, 20)))),
    "gaussian-30": lambda rng: simulated(
        rng, 30_000, 0.9, sj.Gaussian(rng.normal(0, 1.5, (30, 5)), rng.uniform(0.5, 2, (30, 5)))
    ),
}


@cache
def problem(folder, name, draw):
    """The data, the family, the number of states, and a log-likelihood that is known to be within reach."""
    if name in REAL:
        read, family, size, best = REAL[name]
        return read(folder), family(), size, best
    x, truth = SIMULATED[name](np.random.default_rng(int(draw)))
    family = sj.Gaussian(structure="diag") if name.startswith("gaussian") else type(truth.emission)()
    return x, family, truth.n_states, sj.fit(x, truth).log_likelihood


def measure(folder, name, draw, seed):
    """The log-likelihood of a fit with a free start, and its seconds."""
    x, family, size, _ = problem(folder, name, draw)
    sj.fit(x[:2000], family, size, restarts=2, max_iter=2)
    start = np.full(size, 1 / size)
    began = time.perf_counter()
    return sj.fit(x, family, size, start=start, seed=int(seed)).log_likelihood, time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", help="holds earthquakes.csv, sp500_1999_2018.csv and ud_ewt")
    parser.add_argument("names", nargs="*", metavar="PROBLEM", help=", ".join([*REAL, *SIMULATED]))
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--draw", type=int, default=0, help="the seed of the simulated data")
    parser.add_argument("--alone", action="store_true", help="leave out the first release, which fits seed 0")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    warnings.simplefilter("ignore", sj.FitWarning)
    if options.serve:
        return serve(measure)
    release = None if options.alone else Release()
    print(f"| Problem | Best known | Seeds within {CLOSE} | Worst miss | Seconds | The release's |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in options.names or [*REAL, *SIMULATED]:
        case = options.folder, name, options.draw
        scores, seconds = np.transpose([measure(*case, seed) for seed in range(options.seeds)])
        old_score, old_seconds = release.measure(*case, 0) if release else (-np.inf, np.nan)
        best = max(*scores, old_score, problem(*case)[-1])
        hits = f"{(scores > best - CLOSE).sum()} of {len(scores)}"
        times = f"{seconds.mean():.3f} | {old_seconds:.2f}"
        print(f"| {name} | {best:.2f} | {hits} | {best - scores.min():.2f} | {times} |", flush=True)
    return None


if __name__ == "__main__":
    main()
