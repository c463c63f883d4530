"""Hamilton's (1989) model of the business cycle: `python examples/hamilton.py GNP.csv`.

The file has the columns `quarter` and `gnp_growth`. Growth is an AR(4) around a mean that switches:

    y[t] - mean[s[t]] = ar[0] (y[t-1] - mean[s[t-1]]) + ... + ar[3] (y[t-4] - mean[s[t-4]]) + noise

So y[t] depends on five regimes, and the hidden state is that history: 32 states, which share 9 parameters.
"""

import itertools
import sys

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

import sojourn as sj

LAGS = 4
HISTORIES = np.array(list(itertools.product([0, 1], repeat=LAGS + 1)))  # oldest regime first
NOW = HISTORIES[:, -1]
CAN_FOLLOW = (HISTORIES[:, None, 1:] == HISTORIES[None, :, :-1]).all(axis=2)


def unpack(vector):
    """The means, the probabilities of staying, the AR coefficients and the log sd, from free numbers."""
    return vector[:2], expit(vector[2:4]), vector[4:-1], vector[-1]


def model_and_data(vector, growth):
    """With the lags moved to the left side, the data are Gaussian around a mean for each history."""
    mean, stay, ar, log_sd = unpack(vector)
    regimes = np.array([[stay[0], 1 - stay[0]], [1 - stay[1], stay[1]]])
    weights = np.append(-ar[::-1], 1)
    emission = sj.Gaussian(mean=mean[HISTORIES] @ weights, variance=np.full(len(NOW), np.exp(2 * log_sd)))
    model = sj.HMM(CAN_FOLLOW * regimes[np.ix_(NOW, NOW)], emission, start="stationary")
    return model, np.correlate(growth, weights)


def loss(vector, growth):
    model, data = model_and_data(vector, growth)
    return -model.log_likelihood(data)


def main(path):
    table = np.genfromtxt(path, delimiter=",", names=True, dtype=None, encoding="utf-8-sig")
    growth, quarters = table["gnp_growth"], table["quarter"][LAGS:]

    guess = np.r_[np.quantile(growth, [0.1, 0.7]), 1, 1, np.zeros(LAGS), np.log(growth.std())]
    best = minimize(loss, guess, args=(growth,))
    print(f"log-likelihood {-best.fun:.5f}")
    for name, value in zip(["mean", "stay", "ar", "log sd"], unpack(best.x), strict=True):
        print(f"{name:14}", value.round(4))

    model, data = model_and_data(best.x, growth)
    in_recession = model.smooth(data)[:, NOW == 0].sum(axis=1) > 0.5
    for first, stop in np.flatnonzero(np.diff(in_recession, prepend=False, append=False)).reshape(-1, 2):
        print(f"recession      {quarters[first]} to {quarters[stop - 1]}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
