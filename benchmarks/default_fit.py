"""The default fit: how often it finds the best optimum, and how long it takes on long data."""

import argparse
import csv
import time
from pathlib import Path

import numpy as np
from contenders import estimator_for
from hmmlearn import hmm
from workloads import SUITE

import sojourn as sj

SEEDS = range(20)


def last_column(path):
    with path.open(newline="") as file:
        return np.array([row[-1] for row in csv.reader(file)][1:], float)


def reliability(folder):
    quakes = last_column(folder / "earthquakes.csv")
    returns = np.diff(np.log(last_column(folder / "sp500_1999_2018.csv")))
    for name, x, family, states, best in [
        ("Earthquakes", quakes, sj.Poisson, 2, -341.8787),
        ("Earthquakes", quakes, sj.Poisson, 3, -328.5275),
        ("S&P 500", returns, sj.Gaussian, 2, 16032.353),
        ("S&P 500", returns, sj.Gaussian, 3, 16263.269),
    ]:
        began = time.perf_counter()
        hits = sum(sj.fit(x, family(), states, seed=seed).log_likelihood > best - 0.1 for seed in SEEDS)
        each = (time.perf_counter() - began) / len(SEEDS)
        print(
            f"{name}, {states} states: {hits} of {len(SEEDS)} seeds within 0.1 of {best}; {each:.2f} s a fit"
        )


def long_data():
    workload = next(each for each in SUITE if each.name == "regimes")
    model, x, _ = workload.build()
    sj.fit(x[:100_000], sj.Gaussian(), 3)
    began = time.perf_counter()
    fit = sj.fit(x, sj.Gaussian(), 3)
    print(f"Default fit of 1,000,000 rows: {time.perf_counter() - began:.2f} s, to {fit.log_likelihood:.2f}")

    peer = estimator_for(hmm, workload, model, implementation="scaling", n_iter=1000, tol=0.01)
    peer.means_ += 0.1 * np.sqrt(model.emission.variance)
    began = time.perf_counter()
    peer.fit(x)
    took, steps = time.perf_counter() - began, peer.monitor_.iter
    print(f"hmmlearn from near the truth: {took:.2f} s and {steps} steps, to {peer.score(x):.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds earthquakes.csv and sp500_1999_2018.csv")
    reliability(parser.parse_args().folder)
    long_data()
