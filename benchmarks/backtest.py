"""A walk-forward backtest against a loop over hmmlearn: `python benchmarks/backtest.py PRICES.csv`.

Two Gaussian states on 750 rows, refitted every 21. The loop makes one converged start for each refit, and a
forward pass for each day. sojourn also tries fresh starts, fits one state, and finds four quantiles a day.
"""

import logging
import sys
import time

import numpy as np
from hmmlearn import hmm
from scipy.stats import norm
from searches import last_column

import sojourn as sj

WINDOW, EVERY = 750, 21


def loop(x):
    """The log scores. hmmlearn's prior on variances is made for values near 1, so it gets per cent."""
    x, scores = 100 * x[:, None], []
    for origin in range(WINDOW, len(x), EVERY):
        model = hmm.GaussianHMM(2, n_iter=1000, random_state=0).fit(x[origin - WINDOW : origin])
        means, sds = model.means_.ravel(), np.sqrt(model.covars_.ravel())
        for row in range(origin, min(origin + EVERY, len(x))):
            states = model.predict_proba(x[row - WINDOW : row])[-1] @ model.transmat_
            scores.append((states, x[row, 0], means, sds))
    states, values, means, sds = map(np.array, zip(*scores, strict=True))
    return np.log(100 * (states * norm.pdf(values[:, None], means, sds)).sum(axis=1))


def ours(x):
    return sj.backtest(x, sj.Gaussian(), 2, window=WINDOW, every=EVERY).log_score


if __name__ == "__main__":
    logging.getLogger("hmmlearn").setLevel(logging.CRITICAL)
    returns, seconds = np.diff(np.log(last_column(sys.argv[1]))), []
    for name, job in (("sojourn", ours), ("hmmlearn", loop)):
        job(returns[: WINDOW + 3 * EVERY])
        began = time.perf_counter()
        score = job(returns).mean()
        seconds.append(time.perf_counter() - began)
        print(f"{name}: {seconds[-1]:.2f} s, mean log score {score:.4f}")
    print(f"{seconds[1] / seconds[0]:.1f} times as fast")
