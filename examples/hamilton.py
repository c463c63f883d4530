"""Hamilton's (1989) model of the business cycle: `python examples/hamilton.py GNP.csv`.

The file has the columns `quarter` and `gnp_growth`. Growth is an AR(4) around a mean that switches:

    y[t] - mean[s[t]] = ar[0] (y[t-1] - mean[s[t-1]]) + ... + ar[3] (y[t-4] - mean[s[t-4]]) + noise
"""

import sys

import numpy as np

import sojourn as sj

RECESSION = 0  # states come in order of their means


def main(path):
    table = np.genfromtxt(path, delimiter=",", names=True, dtype=None, encoding="utf-8-sig")
    growth, quarters = table["gnp_growth"], table["quarter"]

    fit = sj.fit(growth, sj.MeanAdjusted(lags=4), states=2)
    print(fit, end="\n\n")

    for stay in fit.model.decode(growth, "posterior").segments():
        if stay.state == RECESSION:
            print(f"recession from {quarters[stay.start]} to {quarters[stay.stop - 1]}")
    return fit


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
