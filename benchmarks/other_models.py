"""Every kind of model, against the first release: `python benchmarks/other_models.py [MODEL...]`.

Each model has 3 states, and its data 200,000 rows.
"""

import argparse
from functools import cache

import numpy as np
from release import Release, fastest, serve

import sojourn as sj

ROWS, STEPS, LIVE_ROWS = 200_000, 4, 2000
MATRIX = 0.9 * np.eye(3) + 0.1 / 3
NORMAL = sj.Gaussian(mean=[-2, 0, 2], variance=[1, 0.5, 2])
GAMMA, ANGLES = sj.Gamma([1, 2, 5], [0.2, 1, 2]), sj.VonMises([3, 0.5, 0], [0.5, 1, 6])
MODELS = {
    "gaussian": (MATRIX, NORMAL),
    "poisson": (MATRIX, sj.Poisson([2, 6, 15])),
    "student-t": (MATRIX, sj.StudentT([-2, 0, 2], [1, 0.7, 1.4], [4, 6, 9])),
    "gamma": (MATRIX, GAMMA),
    "von-mises": (MATRIX, ANGLES),
    "movement": (MATRIX, sj.Independent(step=sj.ZeroInflated(GAMMA, [0.2, 0.05, 0.01]), angle=ANGLES)),
    "lags": (
        MATRIX,
        sj.Regression(
            lags=2,
            intercept=[-1, 0, 1],
            coefficients=[[0.5, 0.2], [-0.3, 0.1], [0, 0.4]],
            variance=[1, 0.5, 2],
        ),
    ),
    "logistic": (
        sj.Logistic("z", intercept=3 * np.eye(3) - 3, slopes=0.5 * (1 - np.eye(3))[..., None]),
        NORMAL,
    ),
    "durations": (
        sj.Durations("negative_binomial", (1 - np.eye(3)) / 2, duration=[10, 20, 30], regularity=[2, 3, 4]),
        NORMAL,
    ),
}
UNITS = {"ms": 1e3, "µs": 1e6}
JOBS = dict.fromkeys(["em", "residuals", "forecast", "paths", "chunk", "errors"], "ms") | {"row": "µs"}


@cache
def case(name):
    """The model, and its data as an array or as named columns."""
    model, rng = sj.HMM(*MODELS[name]), np.random.default_rng(0)
    if name == "logistic":
        model = sj.HMM(*MODELS[name], columns=["x", "z"])
        x = model.sample(covariates={"z": rng.normal(size=ROWS)}, seed=rng)[0]
    else:
        x = model.sample(ROWS, seed=rng)[0]
    return model, {name: x[name].copy() for name in x.dtype.names} if x.dtype.names else x


def feed(live, rows):
    for row in rows:
        live.update(row)


def measure(name, job):
    """Seconds for one EM step, one live row, or one whole job."""
    model, x = case(name)
    if job == "em":
        return [fastest(lambda: sj.fit(x, model, max_iter=STEPS, tol=0)) / (STEPS + 1)]
    if job == "row":
        is_named = isinstance(x, dict)
        rows = [{key: float(x[key][t]) for key in x} if is_named else float(x[t]) for t in range(LIVE_ROWS)]
        return [fastest(lambda: feed(sj.Filter(model), rows)) / LIVE_ROWS]
    if job == "errors":
        model = sj.fit(x, model, max_iter=20).model
    ahead = {"covariates": {"z": np.zeros(5)}} if name == "logistic" else {}
    jobs = {
        "residuals": lambda: sj.residuals(model, x),
        "forecast": lambda: sj.forecast(model, x, 5, **ahead),
        "paths": lambda: model.sample_paths(x, 1, seed=0),
        "chunk": lambda: sj.Filter(model).update(x),
        "errors": lambda: sj.standard_errors(model, x),
    }
    return [fastest(jobs[job])]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="MODEL", help=", ".join(MODELS))
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--alone", action="store_true", help="leave out the release")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        return serve(measure)
    release = None if options.alone else Release()
    print("| Model |", " | ".join(f"{job}, {JOBS[job]}" for job in options.jobs), "|")
    print("|---" + "|--:" * len(options.jobs) + "|")
    for name in options.names or MODELS:
        cells = []
        for job in options.jobs:
            (ours,) = measure(name, job)
            gain = f" ({release.measure(name, job)[0] / ours:.1f}×)" if release else ""  # noqa: RUF001
            cells.append(f"{ours * UNITS[JOBS[job]]:,.1f}{gain}")
        print(f"| {name} |", " | ".join(cells), "|", flush=True)
    return None


if __name__ == "__main__":
    main()
