"""The default fit of long data: `python benchmarks/default_fit.py`."""

import time

import numpy as np
from contenders import estimator_for
from hmmlearn import hmm
from workloads import SUITE

import sojourn as sj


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
    long_data()
