"""How often the 95% intervals hold the true value: python benchmarks/interval_coverage.py [--repeats N]."""

import argparse

import numpy as np

import sojourn as sj

MATRIX = [[0.9, 0.1], [0.2, 0.8]]
NORMAL = sj.Gaussian([0.0, 3.0], [1.0, 2.0])
CORRELATED = sj.Gaussian([[0, 0], [3, 2]], covariance=[[[1, 0.6], [0.6, 2]], [[1.5, -0.5], [-0.5, 0.5]]])
MOVEMENT = sj.Independent(
    step=sj.ZeroInflated(sj.Gamma([2, 9], [0.3, 1]), [0.3, 0.05]), angle=sj.VonMises([2, 0], [1, 4])
)
AUTOREGRESSION = sj.Regression(lags=1, intercept=[0, 2], coefficients=[0.5, 0.2], variance=[0.3, 1])
LOGISTIC = sj.Logistic(["z"], [[0, -2], [-1, 0]], [[0, 1], [-1, 0]])
MODELS = {
    "Gaussian": sj.HMM(MATRIX, NORMAL, "stationary"),
    "Gaussian, 2 columns": sj.HMM(MATRIX, CORRELATED, "stationary"),
    "Poisson": sj.HMM(MATRIX, sj.Poisson([2, 8]), "stationary"),
    "Steps and angles": sj.HMM(MATRIX, MOVEMENT, "stationary"),
    "Autoregression": sj.HMM(MATRIX, AUTOREGRESSION, "stationary"),
    "Poisson durations": sj.HMM(sj.Durations("poisson", duration=[5, 8], longest=30), NORMAL),
    "Logistic transitions": sj.HMM(LOGISTIC, NORMAL, columns=["y", "z"]),
}


def parameters(model):
    return np.concatenate([item.value.ravel() for item in model.walk() if item.path != "start"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=400)
    parser.add_argument("--rows", type=int, default=1000)
    options = parser.parse_args()
    print("| Model | All parameters | Lowest | Highest |\n|---|---|---|---|")
    for name, truth in MODELS.items():
        covariates = {"z": np.cos(2.0 * np.arange(options.rows))} if truth.transitions is LOGISTIC else None
        covered, given = 0, False
        for seed in range(options.repeats):
            data = truth.sample(options.rows, seed=seed, covariates=covariates)[0]
            found = sj.standard_errors(sj.fit(data, truth, progress=False).model, data).estimate(parameters)
            covered += (found.lower <= parameters(truth)) & (parameters(truth) <= found.upper)
            given |= found.note == ""
        shares = covered[given] / options.repeats  # an interval that was withheld counts as a miss
        print(f"| {name} | {shares.mean():.1%} | {shares.min():.1%} | {shares.max():.1%} |", flush=True)


if __name__ == "__main__":
    main()
