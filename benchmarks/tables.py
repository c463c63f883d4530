"""Reading and writing tables, as whole processes: `python benchmarks/tables.py [--rows N]`."""

import argparse
import os
import subprocess
import sys
import tempfile
import time

import duckdb
import numpy as np

import sojourn as sj


def cost(*arguments, repeats=3):
    """The least seconds of several runs after a first, and the last run's peak memory in MB."""
    times = []
    for _ in range(1 + repeats):
        began = time.perf_counter()
        process = subprocess.Popen([sys.executable, "-m", "sojourn", *arguments], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, arguments
        times.append(time.perf_counter() - began)
    return min(times[1:]), usage.ru_maxrss / 1024


def write(name, columns):
    with duckdb.connect() as connection:
        connection.register("columns", columns)
        connection.execute(f"COPY columns TO '{name}'")


def timed_rows(n_rows, rng):
    times = np.datetime64("2020-01-01T00:00:00", "us") + np.arange(n_rows) * 10**6
    return {"time": times, "value": rng.normal(size=n_rows) * (1 + np.arange(n_rows) // 100 % 2)}


def long_table(n_rows, rng):
    write("long.csv", timed_rows(n_rows, rng))
    began = time.perf_counter()
    duckdb.sql("FROM 'long.csv'").fetchnumpy()
    print(f"{n_rows:,} rows of time and value; DuckDB reads them in {time.perf_counter() - began:.2f} s")
    for command in (["score"], ["decode", "-o", "states.csv"]):
        print("  {}: {:.2f} s, {:.0f} MB".format(command[0], *cost(*command, "model.json", "long.csv")))


def wide_table(n_columns, rng):
    header = ",".join(["value", *(f"v{i}" for i in range(1, n_columns))])
    np.savetxt("wide.csv", rng.normal(size=(30, n_columns)), "%.4f", ",", header=header, comments="")
    print(f"{n_columns:,} columns of 30 rows")
    for command in (["score"], ["decode", "-o", "states.csv"]):
        seconds, memory = cost(*command, "model.json", "wide.csv", "--file-order", repeats=1)
        print(f"  {command[0]}: {seconds:.2f} s, {memory:.0f} MB")


def microseconds_a_row(model, columns):
    """The cost of a waiting row in `watch`, less the start-up."""
    write("few.csv", {name: cells[:100] for name, cells in columns.items()})
    write("many.csv", columns)
    few, many = (cost("watch", model, name)[0] for name in ("few.csv", "many.csv"))
    return 1e6 * (many - few) / (len(next(iter(columns.values()))) - 100)


def live_rows(n_rows, rng):
    print(f"watch, time and value: {microseconds_a_row('model.json', timed_rows(n_rows, rng)):.1f} µs a row")
    words = np.array([f"w{i}" for i in range(100_000)], dtype=object)
    emission = sj.Categorical(rng.dirichlet(np.ones(len(words)), 2), symbols=words.tolist())
    sj.save(sj.HMM([[0.9, 0.1], [0.1, 0.9]], emission), "words.json")
    each = microseconds_a_row("words.json", {"word": rng.choice(words, n_rows)})
    print(f"watch, {len(words):,} words: {each:.1f} µs a row")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    n_rows, rng = parser.parse_args().rows, np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write("first.csv", timed_rows(2000, rng))
        cost("fit", "first.csv", "--states", "2", "-o", "model.json", repeats=1)
        long_table(n_rows, rng)
        wide_table(10_000, rng)
        live_rows(n_rows // 10, rng)
