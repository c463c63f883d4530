"""Time an EM step on two one-thread Dask workers against two local threads, and estimate 100 workers.

python benchmarks/cluster_step.py [--rows 20000000] [--states 4] [--steps 15]
"""

import argparse
import pickle
import time

import numpy as np
from distributed import Client, LocalCluster

import sojourn as sj
from sojourn.learn.em import EMRun
from sojourn.learn.run import RunOptions
from sojourn.learn.training_set import TrainingSet
from sojourn.parameters.estimation import NO_SETTINGS
from sojourn.partitions.resolve import resolve

LENGTH, WORKERS, NETWORK = 1000, 100, 125e6  # the network is 1 Gbit/s, in bytes
ROWS_ESTIMATED = 20_000_000, 1_000_000_000, 10_000_000_000


def make_model(n_states):
    matrix = 0.9 * np.eye(n_states) + 0.1 / n_states
    return sj.HMM(matrix, sj.Gaussian(mean=2.0 * np.arange(n_states), variance=np.ones(n_states)))


def begin(x, model, engine):
    """A run as `fit` makes it, with the data already where the engine wants them."""
    given, threads = resolve(x, engine)
    rows = given.mapped(model.prepare)
    return EMRun(model, TrainingSet(rows, model), RunOptions(NO_SETTINGS, threads)).advance(2)


def step_seconds(runs, steps):
    """The median for each run. They take turns, so that a change in the machine's load touches all alike."""
    seconds = np.empty((steps, len(runs)))
    for step, number in np.ndindex(seconds.shape):
        began = time.perf_counter()
        runs[number].advance(len(runs[number].history))
        seconds[step, number] = time.perf_counter() - began
    return np.median(seconds, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--states", type=int, default=4)
    parser.add_argument("--steps", type=int, default=15)
    options = parser.parse_args()
    model, n_rows = make_model(options.states), options.rows // LENGTH * LENGTH
    x = model.sample(n_rows, seed=0)[0]
    data = sj.Sequences(x, [LENGTH] * (n_rows // LENGTH))

    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**settings) as cluster, Client(cluster) as client:
        runs = [begin(data, model, engine) for engine in (sj.Threads(2), client)]
        local, remote = step_seconds(runs, options.steps)
        tiny = [[sj.Sequences(x[:50])] * count for count in (2, WORKERS)]
        few, many = step_seconds([begin(parts, model, client) for parts in tiny], options.steps)
        n_parts = runs[1].data.partitions.count()

    sent = len(pickle.dumps(runs[1].model))
    returned = len(pickle.dumps(runs[1].expectations))
    per_part = (many - few) / (WORKERS - 2)
    fixed, per_row = max(few - 2 * per_part, 0.0), 2 * local / n_rows
    apart = abs(runs[1].history[-1] / runs[0].history[-1] - 1)
    print(f"{n_rows:,} rows, {options.states} Gaussian states, {n_parts} parts")
    print(f"a step on two threads   {local * 1e3:9.1f} ms")
    print(f"a step on two workers   {remote * 1e3:9.1f} ms  ({remote / local - 1:+.0%}; target +30% at most)")
    print(f"the log-likelihoods differ by {apart:.1e} of their size")
    print(f"r, a row on one thread  {per_row * 1e9:9.2f} ns")
    print(f"a, overhead of a step   {fixed * 1e3:9.2f} ms")
    print(f"b, overhead of a part   {per_part * 1e3:9.2f} ms")
    print(f"B, bytes for a part     {sent + returned:9,}     ({sent:,} out, {returned:,} back)")
    for rows in ROWS_ESTIMATED:
        parts = WORKERS * -(-rows // (WORKERS * 2**24))
        seconds = rows * per_row / WORKERS + fixed + parts * (per_part + (sent + returned) / NETWORK)
        speed_up = rows * per_row / seconds
        print(
            f"ESTIMATE, {WORKERS} workers, {rows:,} rows: {seconds:.2f} s a step, {speed_up:.0f}x one thread"
        )


if __name__ == "__main__":
    main()
