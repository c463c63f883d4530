import numpy as np
import pandas as pd
import pytest
from families import drawn, every_family
from scipy import stats

import sojourn as sj

MATRIX = np.array([[0.9, 0.1], [0.2, 0.8]])
MODEL = sj.HMM(MATRIX, sj.Gaussian([0, 3], [1, 4]), start=[0.3, 0.7])
X = MODEL.sample(300, seed=0)[0]


def test_each_figure_follows_from_the_filter_of_the_row_before():
    said = sj.predictions(MODEL, X, [0.01, 0.7])
    states = np.vstack([MODEL.start, MODEL.filter(X)[:-1] @ MATRIX])
    np.testing.assert_allclose(said.probabilities, states, atol=1e-12)
    np.testing.assert_allclose(said.mean, 3 * states[:, 1], atol=1e-12)
    densities = stats.norm.pdf(X[:, None], [0, 3], [1, 2])
    np.testing.assert_allclose(said.log_score, np.log((states * densities).sum(axis=1)))
    for level, found in said.quantiles.items():
        np.testing.assert_allclose(
            (states * stats.norm.cdf(found[:, None], [0, 3], [1, 2])).sum(axis=1), level
        )


@every_family
def test_a_prediction_is_the_forecast_from_the_rows_before(emission):
    model, data, _ = drawn(emission, 30)
    said, given = sj.predictions(model, data, [0.2, 0.9], draws=50_000), emission.column_schema.covariates
    ahead = sj.forecast(model, data[:-1], 1, quantiles=[0.2, 0.9], covariates=data[-1:] if given else None)
    np.testing.assert_allclose(said.probabilities[-1], ahead.probabilities[0])
    np.testing.assert_allclose(said.mean[-1], ahead.mean[0], atol=1e-9)
    for level in (0.2, 0.9):
        slack = 1e-9 if ahead.exact.all() else 0.1
        np.testing.assert_allclose(said.quantiles[level][-1], ahead.quantiles[level][0], atol=slack)
    assert np.nansum(said.log_score) == pytest.approx(model.log_likelihood(data))
    np.testing.assert_allclose(said.residuals, sj.residuals(model, data), atol=1e-9)


@pytest.mark.parametrize(
    "transitions",
    [
        sj.Durations("poisson", [[0, 1], [1, 0]], duration=[4, 9]),
        sj.Dense([[0.8, 0.1], [0.2, 0.7]], [0.1, 0.1]),
    ],
)
def test_other_chains_score_as_a_filter_does(transitions):
    model = sj.HMM(transitions, MODEL.emission)
    going_on = 1 if model.end is None else np.append(1, np.full(len(X) - 1, 0.9))  # a score is given that
    expected = -sj.Filter(model).update(X).surprise - np.log(going_on)
    np.testing.assert_allclose(sj.predictions(model, X).log_score, expected)


def test_after_goes_on_from_earlier_rows():
    whole, later = sj.predictions(MODEL, X, 0.1), sj.predictions(MODEL, X[200:], 0.1, after=X[:200])
    for title, cells in later.table().items():
        np.testing.assert_allclose(cells, whole.table()[title][200:])


def test_results_keep_the_order_the_index_the_keys_and_the_times():
    days = pd.date_range("2020-01-01", periods=150)
    table = pd.DataFrame({"id": np.repeat(["a", "b"], 150), "day": days.append(days), "x": X})
    shuffled = table.sample(frac=1, random_state=0)
    said = sj.predictions(MODEL, sj.Sequences.from_table(shuffled, by="id", time="day"), 0.5)
    expected = np.concatenate([sj.predictions(MODEL, half).mean for half in np.split(X, 2)])
    np.testing.assert_allclose(said.mean.sort_index(), expected)
    found = said.table()
    assert (found["sequence"] == shuffled["id"]).all()
    assert (found["time"] == shuffled["day"]).all()
    assert (found["observed"] == shuffled["x"]).all()


def test_a_missing_row_is_predicted_but_not_scored():
    said = sj.predictions(MODEL, [1.0, np.nan, 2.0], 0.5)
    assert np.isnan(said.log_score).tolist() == [False, True, False]
    assert np.isfinite([said.mean, said.quantiles[0.5]]).all()


def test_a_family_with_only_draws_is_simulated_and_one_without_has_scores_alone():
    class Bare(sj.Emission):
        centre = sj.Parameter(sj.Real(), "state")

        def log_density(self, block):
            return stats.norm.logpdf(block, self.centre, [1, 2])

    class Drawn(Bare):
        def sample(self, states, block, rng):
            return rng.normal(self.centre[states], states + 1)

    exact = sj.predictions(MODEL, X[:20], 0.3)
    bare, simulated = (
        sj.predictions(sj.HMM(MATRIX, kind(centre=[0, 3]), MODEL.start), X[:20], 0.3)
        for kind in (Bare, Drawn)
    )
    np.testing.assert_allclose(simulated.mean, exact.mean, atol=0.1)
    np.testing.assert_allclose(simulated.quantiles[0.3], exact.quantiles[0.3], atol=0.1)
    np.testing.assert_allclose(bare.log_score, exact.log_score)
    assert np.isnan([bare.mean, bare.quantiles[0.3]]).all()


def test_a_bad_row_is_named():
    with pytest.raises(sj.DataError, match="row 2"):
        sj.predictions(MODEL, [0, 1, np.inf])
