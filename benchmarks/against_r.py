"""The worked examples of statsmodels, msm and depmixS4, fitted by them and by sojourn.

    python benchmarks/against_r.py [--rscript PATH] [--cpu-time]

It needs the data in ../shared/data, and R with msm and depmixS4. Each peer makes one run, from the starting
values of its own example or its default ones, and leaves out standard errors. sojourn makes its whole search,
with no starting values. Times are warm, and the least of three.
"""

import argparse
import subprocess
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from statsmodels.tsa.regime_switching.markov_autoregression import MarkovAutoregression
from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression

import sojourn as sj

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
NAMES = "traffic", "speed", "balance", "fedfunds", "hamilton_gnp", "filardo", "cav", "psor", "fev"
TABLES = {name: pd.read_csv(DATA / f"{name}.csv") for name in NAMES}
from_table, L, SEEN = sj.Sequences.from_table, sj.Linear, sj.Categorical(np.eye(4), symbols=[1, 2, 3, 4])

R_SETUP = """
suppressMessages({library(msm); library(depmixS4)}); options(warn = -1)
for (name in c("traffic", "speed", "balance"))
    assign(name, read.csv(paste0(name, ".csv"), stringsAsFactors = TRUE))
two_way <- rbind(c(0, .25, 0, .25), c(.166, 0, .166, .166), c(0, .25, 0, .25), 0)
one_way <- rbind(c(0, .148, 0, .0171), c(0, 0, .202, .081), c(0, 0, 0, .126), 0)
misread <- rbind(c(0, .1, 0, 0), c(.1, 0, .1, 0), c(0, .1, 0, 0), 0)
em <- function(model) { set.seed(1); capture.output(found <- fit(model, verbose = FALSE)); found }
"""
CAV = "msm(hessian = FALSE, formula = state ~ years, subject = PTNUM, data = cav, deathexact = 4, "


def allowed(*moves, size=4):
    mask = np.zeros((size, size), bool)
    mask[tuple(np.array(np.divmod(moves, 10)) - 1)] = True
    return mask


def cav(*moves, emission=SEEN, covariates=()):
    data = from_table(TABLES["cav"], by="PTNUM", time="years", columns=["state", *covariates])
    rates = sj.Rates(allowed=allowed(*moves), exact=3, covariates=covariates)
    return sj.fit(data, emission, transitions=rates, start=[1, 0, 0, 0])


def cav_misread():
    misread = np.eye(4) + 0.1 * allowed(12, 21, 23, 32)
    emission = sj.Categorical(misread / misread.sum(axis=1, keepdims=True), symbols=[1, 2, 3, 4])
    return cav(12, 14, 23, 24, 34, emission=emission)


def fev():
    return sj.fit(
        from_table(TABLES["fev"], by="ptnum", time="days"),
        sj.Coded(sj.Gaussian(mean=L("acute")), codes=[999]),
        transitions=sj.Rates(allowed=allowed(12, 13, 23, size=3), exact=2),
        start=[1, 0, 0],
        shared=["coefficients"],
    )


def psor():
    table = TABLES["psor"].dropna()
    table = table[table.groupby("ptnum").state.transform("size") > 1]
    rates = sj.Rates(allowed=allowed(12, 23, 34), covariates="hieffusn + ollwsdrt")
    shared = ["coefficients[hieffusn]", "coefficients[0:2, ollwsdrt]"]
    return sj.fit(from_table(table, by="ptnum", time="months"), SEEN, transitions=rates, shared=shared)


def their_filardo():
    model = MarkovAutoregression(FILARDO.dlip[1:].to_numpy(), 2, 4, exog_tvtp=LEADING, switching_ar=False)
    return model.fit(search_reps=20, rng=0, cov_type="none")


def filardo():
    table = FILARDO[["dlip", "dmdlleading"]].assign(dlip=FILARDO.dlip[1:])
    moves = sj.Logistic("lag(dmdlleading)")
    return sj.fit(table, sj.MeanAdjusted(4), 2, transitions=moves, start="stationary")


def speed():
    data = from_table(TABLES["speed"].assign(corr=TABLES["speed"]["corr"] == "cor"), by="series")
    family = sj.Independent(rt=sj.Gaussian(), corr=sj.Bernoulli())
    return sj.fit(data, family, 2, transitions=sj.Logistic("lag(Pacc)"))


def balance():
    table = TABLES["balance"][["d1", "d2", "d3", "d4", "age"]]
    return sj.fit(sj.Sequences(table, [1] * len(table)), sj.Bernoulli(), 3, start=L("age"))


RATE, GNP, FILARDO = (
    TABLES["fedfunds"].fedfunds.to_numpy(),
    TABLES["hamilton_gnp"].gnp_growth,
    TABLES["filardo"],
)
LEADING = np.column_stack([np.ones(len(FILARDO) - 1), FILARDO.dmdlleading[:-1]])
CAV_MOVES = 12, 14, 21, 23, 24, 32, 34
# For each: our fit, and the peer's as a function or as R code.
EXAMPLES = {
    "Federal funds on one lag | statsmodels": (
        lambda: sj.fit(RATE, sj.Regression(lags=1, structure="tied"), 2),
        lambda: MarkovRegression(RATE[1:], 2, exog=RATE[:-1]).fit(cov_type="none"),
    ),
    "The same, with the lag shared | statsmodels": (
        lambda: sj.fit(RATE[3:], sj.Regression(lags=1), 2, shared=["coefficients"]),
        lambda: MarkovRegression(
            RATE[4:], 2, exog=RATE[3:-1], switching_exog=False, switching_variance=True
        ).fit(cov_type="none"),
    ),
    "Hamilton's GNP | statsmodels": (
        lambda: sj.fit(GNP, sj.MeanAdjusted(4), 2),
        lambda: MarkovAutoregression(GNP, 2, 4, switching_ar=False).fit(cov_type="none"),
    ),
    "Filardo's production | statsmodels": (filardo, their_filardo),
    "Traffic deaths | depmixS4": (
        lambda: sj.fit(
            TABLES["traffic"][["NDead", "Temp", "Prec"]], sj.Poisson(L("Temp + Prec")), 2, start="free"
        ),
        "em(depmix(NDead ~ Temp + Prec, traffic, 2, family = poisson()))",
    ),
    "Speed and accuracy | depmixS4": (
        speed,
        "em(depmix(list(rt ~ 1, corr ~ 1), speed, 2, transition = ~Pacc, ntimes = c(168, 134, 137),"
        " family = list(gaussian(), multinomial('identity'))))",
    ),
    "Balance scale | depmixS4": (
        balance,
        "em(mix(list(d1 ~ 1, d2 ~ 1, d3 ~ 1, d4 ~ 1), balance, 3, prior = ~age, initdata = balance,"
        " family = rep(list(multinomial('identity')), 4)))",
    ),
    "Transplants | msm": (lambda: cav(*CAV_MOVES), CAV + "qmatrix = two_way)"),
    "The same, by sex | msm": (
        lambda: cav(*CAV_MOVES, covariates=["sex"]),
        CAV + "qmatrix = two_way, covariates = ~sex)",
    ),
    "The same, by age | msm": (
        lambda: cav(*CAV_MOVES, covariates=["age"]),
        CAV + "qmatrix = two_way, covariates = ~age, control = list(fnscale = 4000, maxit = 1000))",
    ),
    "The same, misread | msm": (cav_misread, CAV + "qmatrix = one_way, ematrix = misread)"),
    "Psoriatic arthritis | msm": (
        psor,
        "msm(hessian = FALSE, formula = state ~ months, subject = ptnum, data = psor,"
        " qmatrix = rbind(c(0, .1, 0, 0), c(0, 0, .1, 0), c(0, 0, 0, .1), 0),"
        " covariates = ~ollwsdrt + hieffusn,"
        " constraint = list(hieffusn = c(1, 1, 1), ollwsdrt = c(1, 1, 2)))",
    ),
    "Lung function | msm": (
        fev,
        "msm(hessian = FALSE, formula = fev ~ days, subject = ptnum, data = fev,"
        " qmatrix = rbind(c(0, exp(-6), exp(-9)), c(0, 0, exp(-6)), 0),"
        " hmodel = list(hmmNorm(100, 16), hmmNorm(54, 18), hmmIdent(999)), deathexact = 3,"
        " hcovariates = list(~acute, ~acute, NULL), hcovinits = list(-8, -8, NULL),"
        " hconstraint = list(acute = c(1, 1)))",
    ),
}


def measure(job, clock):
    times = []
    for _ in range(3):
        began, found = clock(), job()
        times.append(clock() - began)
    return min(times), found


def in_r(code, rscript, column):
    """The least time, and the log-likelihood."""
    timed = f"times <- replicate(3, system.time(found <<- {code})[{column}]); cat(min(times), logLik(found))"
    done = subprocess.run([rscript, "-"], input=R_SETUP + timed, cwd=DATA, text=True, capture_output=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return map(float, done.stdout.split()[-2:])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="the examples whose lines hold this text")
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine, with OMP_NUM_THREADS=1")
    options = parser.parse_args()
    clock = time.process_time if options.cpu_time else time.perf_counter
    warnings.simplefilter("ignore")
    print("| Example | Peer | sojourn, s | Peer, s | Times as fast | Log-likelihood | The peer's |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for title, (ours, theirs) in EXAMPLES.items():
        if options.only not in title:
            continue
        seconds, fit = measure(ours, clock)
        if isinstance(theirs, str):
            peer, reached = in_r(theirs, options.rscript, 1 if options.cpu_time else 3)
        else:
            peer, found = measure(theirs, clock)
            reached = found.llf
        times = f"{seconds:.3f} | {peer:.3f} | {peer / seconds:.1f}"
        print(f"| {title} | {times} | {fit.log_likelihood:.2f} | {reached:.2f} |", flush=True)


if __name__ == "__main__":
    main()
