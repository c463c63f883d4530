"""The speed suite: `python benchmarks/speed.py [WORKLOAD...] [--alone] [--plot FILE]`."""

import argparse
import statistics
import time

import contenders
import numpy as np
from contenders import JOBS
from workloads import EXTRAS, OTHER_SIZES, SUITE

import sojourn as sj

# Passes over the K x K matrix in each job, at 2 K^2 operations a row. EM also scores its result.
MATRIX_PASSES = {"likelihood": 1, "viterbi": 1, "smoothing": 2, "em": 3 * contenders.EM_STEPS + 1}


def timed(function, seconds=0.5):
    """The answer, and the median of at least three warm runs, in milliseconds."""
    answer, times = np.asarray(function()), []
    time.sleep(0.2)  # lets the last library's idle threads stop spinning
    while len(times) < 3 or sum(times) < seconds:
        began = time.perf_counter()
        function()
        times.append(time.perf_counter() - began)
    return answer, 1000 * statistics.median(times)


def matrix_product_rate():
    """GFLOP/s of a large float64 product on all cores."""
    square = np.random.default_rng(0).random((2000, 2000))
    return 2 * 2000**3 / timed(lambda: square @ square, seconds=2)[1] / 1e6


def agree(job, ours, theirs, model, data):
    if job == "viterbi":  # paths may differ where they tie
        scores = (model.log_likelihood(sj.Sequences(*data, labels=path)) for path in (ours, theirs))
        return bool(np.isclose(*scores, rtol=1e-11, atol=0))
    # hmmlearn's mixture M-step centres variances on the old means, so its later steps drift from ours.
    slack = 1e-3 if job == "em" and isinstance(model.emission, sj.Mixture) else 1e-6
    return np.allclose(ours, theirs, rtol=1e-9, atol=slack)


def measure(workload, peers, rate):
    """Print a line for each job, and yield its ratio to the fastest peer that got the same answer."""
    model, *data = case = workload.build()
    ours, others = contenders.sojourn(workload, *case), [peer(workload, *case) for peer in peers]
    for job in JOBS:
        answer, our_time = timed(ours[job])
        cells, right = [], []
        for other in others:
            try:
                theirs, their_time = timed(other[job])
            except ValueError:
                cells.append("fails")
                continue
            right += [their_time] * (same := agree(job, answer, theirs, model, data))
            cells.append(f"{their_time:.1f}" if same else "differs")
        if others and not right:
            raise SystemExit(f"{workload.name} {job}: no peer agrees with sojourn")
        ratio = min(right, default=np.nan) / our_time
        edges = np.count_nonzero(model.transitions.matrix)
        limit = 2 * edges * len(data[0]) * MATRIX_PASSES[job] / rate / 1e6
        line = [workload.name, job, f"{our_time:.2f}", *cells, f"{ratio:.1f}", f"{limit / our_time:.0%}"]
        print("|", " | ".join(line), "|", flush=True)
        yield (workload.name, job), ratio


def table(workloads, peers, rate):
    titles = [
        "Workload",
        "Job",
        "sojourn, ms",
        *(f"{peer.__name__}, ms" for peer in peers),
        "Ratio",
        "Of limit",
    ]
    print("\n|", " | ".join(titles), "|\n|---|---" + "|--:" * (len(titles) - 2) + "|")
    ratios = dict(cell for workload in workloads for cell in measure(workload, peers, rate))
    if peers:
        worst = min(ratios, key=ratios.get)
        mean = statistics.geometric_mean(ratios.values())
        print(f"\nGeometric mean {mean:.1f}x; worst cell {ratios[worst]:.1f}x ({' '.join(worst)})")
    return ratios


def plot(ratios, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 3.6), layout="constrained")
    axes, names = figure.subplots(), list(dict.fromkeys(name for name, _ in ratios))
    for place, (job, colour) in enumerate(
        zip(JOBS, ("#0072B2", "#E69F00", "#009E73", "#CC79A7"), strict=True)
    ):
        heights = [ratios[name, job] for name in names]
        bars = axes.bar(np.arange(len(names)) + 0.21 * (place - 1.5), heights, 0.2, color=colour, label=job)
        axes.bar_label(bars, fmt="%.0f", fontsize=8)
    mean = statistics.geometric_mean(ratios.values())
    axes.axhline(
        mean, color="0.3", linestyle="--", linewidth=1, zorder=0, label=f"geometric mean, {mean:.1f}"
    )
    axes.set(xticks=range(len(names)), xticklabels=names, ylabel="times as fast as the faster peer")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=5, frameon=False)
    figure.savefig(path, dpi=120)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help="all of them by default")
    parser.add_argument("--alone", action="store_true", help="leave out the peers")
    parser.add_argument("--plot", metavar="FILE", help="draw the suite's ratios")
    options = parser.parse_args()
    rate = matrix_product_rate()
    print(f"Matrix product on all cores: {rate:.0f} GFLOP/s")
    for workloads, peers in (
        (SUITE, (contenders.hmmlearn, contenders.dynamax)),
        (EXTRAS, (contenders.hmmlearn, contenders.hmmlearn_log)),
        (OTHER_SIZES, (contenders.hmmlearn,)),
    ):
        if chosen := [each for each in workloads if each.name in (options.names or [each.name])]:
            ratios = table(chosen, () if options.alone else peers, rate)
            if options.plot and workloads is SUITE:
                plot(ratios, options.plot)


if __name__ == "__main__":
    main()
