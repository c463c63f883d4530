"""Large sparse models and live filtering: `python benchmarks/sparse_and_live.py [--small]`.

Targets: 10,000 states of 3 edges decode 10,000 rows in under 2 s and 1 GB; at 4 states, `Filter.update` takes
one row in under 20 microseconds.
"""

import argparse
import resource
import sys
import time
from functools import partial

import numpy as np
from scipy import sparse

import sojourn as sj


def fastest(function, repeats=3):
    """Seconds, after a run that loads the kernels."""
    function()
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        function()
        times.append(time.perf_counter() - began)
    return min(times)


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def sparse_decoding(size):
    rng, sources = np.random.default_rng(0), np.repeat(np.arange(size), 3)
    edges = np.tile([0.5, 0.3, 0.2], size), (sources, (sources + np.tile([0, 1, 2], size)) % size)
    model = sj.HMM(sparse.csr_array(edges), sj.Gaussian(rng.normal(0, 5, size), np.ones(size)))
    x = model.sample(size, seed=0)[0]
    print(f"{size:,} states of 3 edges, {size:,} rows (targets: 2 s, 1,000 MB)")
    for title, beam in (("beam of 30", 30), ("exact", None)):  # the smaller first, as the peak only rises
        seconds, score = (
            fastest(partial(model.decode, x, beam=beam)),
            model.decode(x, beam=beam).log_probability,
        )
        print(f"  {title:12}{seconds:8.3f} s{peak_megabytes():8,.0f} MB at most   log P {score:.4f}")


def feed(live, rows):
    for row in rows:
        live.update(row)


def filter_latency(n_rows):
    emissions = {
        "Gaussian": sj.Gaussian(np.arange(4), np.ones(4)),
        "Gaussian, 3 columns": sj.Gaussian(np.arange(12).reshape(4, 3), covariance=[np.eye(3)] * 4),
        "Categorical": sj.Categorical(np.eye(4) * 0.6 + 0.1, symbols="ACGT"),
        "Poisson": sj.Poisson([1, 5, 10, 20]),
        "Gamma": sj.Gamma([1, 2, 3, 4], np.ones(4)),
        "Regression, 1 lag": sj.Regression(
            lags=1, intercept=range(4), coefficients=[0.5] * 4, variance=[1] * 4
        ),
    }
    print("Microseconds a row at 4 states (target: 20)      lag 0   lag 20   lag 20, in one chunk")
    for name, emission in emissions.items():
        model = sj.HMM(np.eye(4) * 0.9 + 0.025, emission)
        x = model.sample(n_rows, seed=0)[0]
        runs = [partial(feed, sj.Filter(model, lag), x.tolist()) for lag in (0, 20)]
        runs.append(partial(sj.Filter(model, 20).update, x))
        print(f"  {name:43}" + "".join(f"{1e6 * fastest(run) / n_rows:9.2f}" for run in runs))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="only check that it runs")
    is_small = parser.parse_args().small
    sparse_decoding(500 if is_small else 10_000)
    filter_latency(500 if is_small else 10_000)
