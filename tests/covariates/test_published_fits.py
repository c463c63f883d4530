"""The worked examples of depmixS4, LMest, statsmodels, momentuHMM, hmmTMB and msm, with default settings."""

import numpy as np
import pandas as pd
import pytest

import sojourn as sj

from_table, L = sj.Sequences.from_table, sj.Linear
SEEN = sj.Categorical(np.eye(4), symbols=[1, 2, 3, 4])
CAV_MOVES = 12, 14, 21, 23, 24, 32, 34


@pytest.fixture
def read(shared_data):
    return lambda name: pd.read_csv(shared_data / f"{name}.csv")


def assert_reaches(fit, log_likelihood, n_parameters, tolerance=1e-3):
    assert fit.converged
    assert fit.log_likelihood == pytest.approx(log_likelihood, abs=tolerance)
    assert fit.n_parameters == n_parameters


def allowed(*moves, size=4):
    """From moves written as 12, for state 1 to state 2."""
    mask = np.zeros((size, size), bool)
    mask[tuple(np.array(np.divmod(moves, 10)) - 1)] = True
    return mask


def test_traffic(read):
    fit = sj.fit(read("traffic")[["NDead", "Temp", "Prec"]], sj.Poisson(L("Temp + Prec")), 2, start="free")
    assert_reaches(fit, -850.648501, 9)
    np.testing.assert_allclose(fit.model.emission.intercept, [0.7305, 1.5538], atol=2e-3)


def test_speed(read):
    table = read("speed").assign(corr=lambda table: table["corr"] == "cor")
    family = sj.Independent(rt=sj.Gaussian(), corr=sj.Bernoulli())
    fit = sj.fit(from_table(table, by="series"), family, 2, transitions=sj.Logistic("lag(Pacc)"))
    assert_reaches(fit, -248.972202, 11)


def test_balance(read):
    table = read("balance")[["d1", "d2", "d3", "d4", "age"]]
    fit = sj.fit(sj.Sequences(table, [1] * len(table)), sj.Bernoulli(), 3, start=L("age"))
    assert_reaches(fit, -917.5, 16, 0.05)


def test_psid(read):
    table = read("psid")
    formula = " + ".join(table.columns[4:])
    data = from_table(table, by="id", time="time")
    fit = sj.fit(data, sj.Bernoulli(), 2, start=L(formula), transitions=sj.Logistic(formula))
    assert_reaches(fit, -6782.13, 34, 0.005)


def test_drug_use(read):
    rows = read("drug").to_numpy()
    assert_reaches(
        sj.fit(sj.Sequences(list(rows[:, :5]), weights=rows[:, 5]), sj.Categorical(), 3), -658.5924, 14
    )


@pytest.mark.parametrize(
    ("covariates", "shared", "expected", "n_parameters"),
    [
        ([], ["coefficients", "variance"], -278.10976, 6),
        ([], ["coefficients"], -227.00478, 7),
        (["ogap", "inf"], ["coefficients[ogap]", "coefficients[inf]", "variance"], -243.77037, 9),
    ],
)
def test_federal_funds(read, covariates, shared, expected, n_parameters):
    table = read("fedfunds")[3:][["fedfunds", *covariates]]
    fit = sj.fit(table, sj.Regression("fedfunds", covariates, lags=1), 2, shared=shared)
    assert_reaches(fit, expected, n_parameters)


def test_pilot_whales(read):
    families = {
        "dive.dur": sj.Weibull(),
        "dive.depth": sj.Gamma(),
        "GR.speed2": sj.Gamma(),
        "dive.pitchvar2": sj.Beta(),
        "breath.headchange": sj.VonMises(mean=[0] * 4),
        "GR.size": sj.Poisson(),
    } | dict.fromkeys(["GR.tight", "dive.CS.pres", "dive.SS.pres", "presurf", "postsurf"], sj.Bernoulli())
    data = from_table(read("pilot_whales"), by="ind")
    fit = sj.fit(data, sj.Independent(families), 4, start="stationary", fixed=["breath.headchange.mean"])
    assert_reaches(fit, -18510.4, 72, 0.05)


def test_energy(read):
    fit = sj.fit(
        read("energy")[["Price", "Oil"]], sj.Gaussian(), 2, transitions=sj.Logistic("lag(Oil)"), start="free"
    )
    low = fit.model.transitions.stationary_at({"Oil": [20, 80]})[:, 0]
    np.testing.assert_allclose(low, [0.96478, 0.01321], atol=1e-3)


def fit_cav(read, rates, emission=SEEN):
    data = from_table(read("cav"), by="PTNUM", time="years", columns=["state", *rates.terms])
    return sj.fit(data, emission, transitions=rates, start=[1, 0, 0, 0])


def test_cav(read):
    assert_reaches(fit_cav(read, sj.Rates(allowed=allowed(*CAV_MOVES))), -3986.087077 / 2, 7)
    exact = fit_cav(read, sj.Rates(allowed=allowed(*CAV_MOVES), exact=3))
    assert_reaches(exact, -3968.797893 / 2, 7)
    np.testing.assert_allclose(
        exact.model.transitions.expected_durations()[:3], [5.8699, 1.6448, 2.2879], atol=2e-3
    )


def test_cav_by_sex(read):
    with pytest.warns(sj.FitWarning, match="sex"):  # no woman is likely to have died from the second state
        fit = fit_cav(read, sj.Rates(allowed=allowed(*CAV_MOVES), exact=3, covariates="sex"))
    assert_reaches(fit, -3954.777004 / 2, 14, 0.01)
    assert np.exp(fit.model.transitions.coefficients[0, 1, 0]) == pytest.approx(0.5633, abs=1e-3)


def test_cav_misread(read):
    misread = np.eye(4) + 0.1 * allowed(12, 21, 23, 32)
    emission = sj.Categorical(misread / misread.sum(axis=1, keepdims=True), symbols=[1, 2, 3, 4])
    fit = fit_cav(read, sj.Rates(allowed=allowed(12, 14, 23, 24, 34), exact=3), emission)
    assert_reaches(fit, -3951.8292 / 2, 9)


def test_psoriatic_arthritis(read):
    table, moves = read("psor").dropna(), allowed(12, 23, 34)
    table = table[table.groupby("ptnum").state.transform("size") > 1]
    fit = sj.fit(
        from_table(table, by="ptnum", time="months"),
        SEEN,
        transitions=sj.Rates(allowed=moves, covariates="hieffusn + ollwsdrt"),
        shared=["coefficients[hieffusn]", "coefficients[0:2, ollwsdrt]"],
    )
    expected = [[1.645968, 0.565202], [1.645968, 0.565202], [1.645968, 1.640818]]
    np.testing.assert_allclose(np.exp(fit.model.transitions.coefficients[moves]), expected, rtol=1e-3)
    # msm takes each patient's first state as given.
    firsts = np.log(fit.model.start[table.groupby("ptnum").state.first() - 1]).sum()
    assert -2 * (fit.log_likelihood - firsts) == pytest.approx(1114.899461, abs=1e-3)


def test_lung_function(read):
    fit = sj.fit(
        from_table(read("fev"), by="ptnum", time="days"),
        sj.Coded(sj.Gaussian(mean=L("acute")), codes=[999]),
        transitions=sj.Rates(allowed=allowed(12, 13, 23, size=3), exact=2),
        start=[1, 0, 0],
        shared=["coefficients"],
    )
    assert_reaches(fit, -51597.890914 / 2, 8, 0.01)


def test_weibull_steps_and_a_fixed_angle(shared_data):
    folder = shared_data.parent / "cases" / "files"
    steps, angles = pd.read_csv(folder / "track.csv").step, pd.read_csv(folder / "angles.csv").angle
    assert_reaches(sj.fit(steps, sj.Weibull(), 2, start="free"), -75.045, 7)
    assert_reaches(
        sj.fit(angles, sj.VonMises(mean=[np.pi, 0]), 2, start="free", fixed=["mean[0]"]), -518.293, 6
    )
