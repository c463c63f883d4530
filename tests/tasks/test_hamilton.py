"""Hamilton's and Filardo's published models of the business cycle."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import sojourn as sj

FILARDO_LOG_LIKELIHOOD = -586.571831
FILARDO_GROWTH = sj.MeanAdjusted(
    lags=4,
    mean=[-0.865888, 0.517298],
    coefficients=[0.189474, 0.079344, 0.110944, 0.122251],
    variance=np.exp(2 * -0.362469),
)
FILARDO_MOVES = sj.Logistic(
    "lag(dmdlleading)",
    intercept=[[0, -1.6493936], [-4.35941747, 0]],
    slopes=[[0, 0.9945672], [-1.7702123, 0]],
)


def test_the_example_reaches_the_published_estimates(shared_data, capsys):
    example = runpy.run_path(Path(__file__).parents[2] / "examples" / "hamilton.py")
    fit = example["main"](shared_data / "hamilton_gnp.csv")
    growth = fit.model.emission
    assert (fit.log_likelihood, fit.n_parameters) == (pytest.approx(-181.26339, abs=1e-5), 9)
    assert_allclose(growth.mean, [-0.358811, 1.163516], atol=2e-4)
    assert_allclose(fit.model.transitions.matrix.diagonal(), [0.754673, 0.904085], atol=2e-4)
    assert_allclose(growth.coefficients, [[0.013486, -0.057521, -0.246983, -0.212923]] * 2, atol=2e-4)
    assert_allclose(np.log(growth.variance) / 2, -0.262658, atol=2e-4)
    printed = capsys.readouterr().out
    assert printed.count("recession from") == 7
    assert "1974Q1 to 1975Q1" in printed


def test_filardos_estimates_give_the_published_likelihood_and_probabilities(shared_data):
    """The published start is the stationary distribution at the first value of the indicator."""
    table = pd.read_csv(shared_data / "filardo.csv")
    start = FILARDO_MOVES.stationary_at([table.dmdlleading[0]])
    model = sj.HMM(FILARDO_MOVES, FILARDO_GROWTH, start=start.ravel())
    data = table.loc[1:, ["dlip", "dmdlleading"]]
    assert model.log_likelihood(data) == pytest.approx(FILARDO_LOG_LIKELIHOOD, abs=1e-5)
    assert_allclose(model.filter(data).loc[5:, 1], table.filtered_0[5:], atol=1e-4)
    assert_allclose(model.smooth(data).loc[5:, 1], table.smoothed_0[5:], atol=1e-4)


def test_one_call_fits_filardos_model(shared_data):
    """The series' first row serves only for the indicator that governs the next."""
    data = pd.read_csv(shared_data / "filardo.csv")[["dlip", "dmdlleading"]]
    data.loc[0, "dlip"] = np.nan
    moves = sj.Logistic("lag(dmdlleading)")
    fit = sj.fit(data, sj.MeanAdjusted(lags=4), states=2, transitions=moves, start="stationary")
    assert (fit.log_likelihood, fit.n_parameters) == (pytest.approx(FILARDO_LOG_LIKELIHOOD, abs=1e-5), 11)
    assert_allclose(fit.model.emission.to_vector(), FILARDO_GROWTH.to_vector(), atol=2e-4)
    assert_allclose(fit.model.transitions.to_vector(), FILARDO_MOVES.to_vector(), atol=1e-3)
