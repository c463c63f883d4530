"""Seconds to compute, draw and save each plot: python benchmarks/plots.py [--rows N]."""

import argparse
import io
import time
from functools import partial

from matplotlib.figure import Figure

import sojourn as sj
from sojourn import plot

MODEL = sj.HMM(
    [[0.99, 0.008, 0.002], [0.01, 0.98, 0.01], [0.005, 0.015, 0.98]], sj.Gaussian([0, 2, 5], [1, 1, 2])
)


def saved(draw, *arguments):
    figure = Figure((10, 4), layout="constrained")
    draw(*arguments, ax=figure.add_subplot())
    figure.savefig(io.BytesIO(), format="png")


def jobs(n_rows):
    x, states = MODEL.sample(n_rows, seed=0)
    residuals = sj.residuals(MODEL, x)
    return {
        "series": partial(saved, plot.series, x),
        "paths": partial(saved, plot.paths, MODEL, x, states),
        **{table: partial(saved, plot.heat_map, MODEL, x, table) for table in ("alpha", "beta", "gamma")},
        "trellis": partial(saved, plot.trellis, MODEL, x),
        "densities": partial(saved, plot.densities, MODEL, x),
        "qq": partial(saved, plot.qq, residuals),
        "autocorrelation": partial(saved, plot.autocorrelation, residuals),
        "forecast and fan": lambda: saved(plot.fan, sj.forecast(MODEL, x), x),
        "report": partial(plot.report, MODEL, x),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    n_rows = parser.parse_args().rows
    jobs(5000)["report"]()  # compiles the kernels and loads the fonts
    print(f"| Plot of {n_rows:,} rows, 3 states | Seconds |\n|---|---|")
    for name, job in jobs(n_rows).items():
        began = time.perf_counter()
        job()
        print(f"| {name} | {time.perf_counter() - began:.2f} |", flush=True)


if __name__ == "__main__":
    main()
