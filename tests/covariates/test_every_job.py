"""Each kind of model with covariates does every job, and the jobs agree with each other."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sojourn as sj

MATRIX, L = [[0.9, 0.1], [0.2, 0.8]], sj.Linear
SITES = {"site": ["fen", "moor"]}
MOVES = sj.Logistic(
    "lag(x) + site", [[0, -2], [-1, 0]], [[[0, 0], [1, 0.5]], [[-1, 0], [0, 0]]], levels=SITES
)
RATES = sj.Rates([[0, 0.2], [0.3, 0]], covariates="x", coefficients=[[0, 0.7], [-0.5, 0]])
MODELS = {
    "Poisson": sj.HMM(MATRIX, sj.Poisson(L("x + site", [0, 2.5], [[0.5, 0.4], [-0.3, 0]], levels=SITES))),
    "Student": sj.HMM(MATRIX, sj.StudentT(L("x", [0, 6], [1, -1]), [1, 1], 6)),
    "joint t": sj.HMM(
        MATRIX,
        sj.StudentT(
            L("x + lag(a) + lag(b)", [[0, 0], [6, 3]], [[[1, 0.3, 0], [0, 0.1, 0.2]]] * 2),
            df=L("x", [2, 2], [0.2, 0]),
            scatter=[[[1, 0.5], [0.5, 1]]] * 2,
        ).with_response(("a", "b")),
    ),
    "own past": sj.HMM(MATRIX, sj.Independent(y=sj.Weibull([3, 3], L("log(lag(y))", [0, 1], [0.3, 0.5])))),
    "symbols": sj.HMM(
        MATRIX,
        sj.Independent(
            y=sj.Poisson(L("lag(s)", [0, 2], [0.1, 0.05])), s=sj.Categorical([[0.8, 0.2], [0.3, 0.7]], [5, 9])
        ),
    ),
    "binomial": sj.HMM(MATRIX, sj.Binomial(L("x", [-2, 1], [0.5, 0.5]), trials="n")),
    "moves": sj.HMM(MOVES, sj.Gaussian([0, 4], [1, 1])),
    "start": sj.HMM(MATRIX, sj.Gaussian([0, 4], [1, 1]), start=L("x", [0, 0.3], [0, 1.5])),
    "rates": sj.HMM(RATES, sj.Gaussian([0, 4], [1, 1])),
    "mean-adjusted": sj.HMM(MATRIX, sj.MeanAdjusted(2, [0, 5], [0.4, -0.2], 1.0)),
}
every_model = pytest.mark.parametrize("kind", MODELS)


def covariates(model, n_rows, seed, after=0.0):
    rng = np.random.default_rng(seed)
    every = {
        "x": rng.normal(size=n_rows),
        "site": rng.choice(SITES["site"], n_rows),
        "n": rng.integers(10, 20, n_rows),
        "time": after + rng.uniform(0.2, 2, n_rows).cumsum(),
    }
    wanted = {*model.chain_covariates, *model.emission.column_schema.covariates}
    return {name: values for name, values in every.items() if name in wanted} or None


def drawn(model, n_rows=40, seed=0):
    table = model.sample(n_rows, covariates=covariates(model, n_rows, seed), seed=seed)[0]
    return pd.DataFrame(table) if isinstance(table, dict) or table.dtype.names else pd.DataFrame({"y": table})


@every_model
def test_a_fit_to_draws_beats_the_truth_by_what_chance_allows(kind, tmp_path):
    truth = MODELS[kind]
    data = [drawn(truth, seed=seed) for seed in range(25)]
    blank = {name: part.with_values(dict.fromkeys(own.path for own in part.walk())) for name, part in
             (("emission", truth.emission), ("transitions", truth.transitions))}  # fmt: skip
    start = L("x") if kind == "start" else None
    fit = sj.fit(data, blank["emission"], 2, transitions=blank["transitions"], start=start, restarts=4)
    assert fit.converged
    assert 0 < 2 * (fit.log_likelihood - truth.log_likelihood(data)) < stats.chi2(fit.n_parameters).isf(1e-3)
    assert sj.fit(data, fit.model, method="direct").log_likelihood == pytest.approx(
        fit.log_likelihood, abs=1e-3
    )
    sj.save(fit.model, tmp_path / "m.json")
    assert sj.load(tmp_path / "m.json").log_likelihood(data) == fit.model.log_likelihood(data)
    assert fit.model.reorder([1, 0]).log_likelihood(data) == pytest.approx(fit.log_likelihood)


@every_model
def test_data_in_parts_give_the_same_steps(kind):
    model = MODELS[kind]
    data = [drawn(model, seed=seed) for seed in range(4)]
    whole, parts = (
        sj.fit(x, model, max_iter=3, tol=0) for x in (data, lambda: map(sj.Sequences, [data[:1], data[1:]]))
    )
    np.testing.assert_allclose(parts.history, whole.history, rtol=1e-6)


@every_model
def test_residuals_of_draws_are_normal(kind):
    z = np.asarray(sj.residuals(MODELS[kind], drawn(MODELS[kind], 1500))).ravel()
    z = z[~np.isnan(z)]
    assert abs(z.mean()) < 0.1
    assert 0.85 < z.std() < 1.1


@every_model
def test_live_rows_and_later_rows_agree_with_the_whole(kind):
    model = MODELS[kind]
    table = drawn(model)
    table.iloc[17, table.columns.get_loc(model.modelled_columns(tuple(table.columns))[0])] = np.nan
    expected, live = np.asarray(model.filter(table)), sj.Filter(model)
    for t, row in enumerate(table.to_dict("records")):
        np.testing.assert_allclose(live.update(row).filtered, expected[t], atol=1e-10)
    np.testing.assert_allclose(model.filter(table[25:], after=table[:25]), expected[25:], atol=1e-10)


@every_model
def test_a_forecast_has_the_states_of_rows_that_are_missing(kind):
    model = MODELS[kind]
    table = drawn(model)
    future = covariates(model, 3, 9, after=100.0) if kind != "start" else None
    ahead = sj.forecast(model, table, steps=3, covariates=future)
    blank = pd.DataFrame(future or {}, index=range(3))
    longer = pd.concat([table, blank], ignore_index=True)
    np.testing.assert_allclose(ahead.probabilities, np.asarray(model.filter(longer))[-3:], atol=1e-9)
    draws = sj.simulate(model, table, steps=3, draws=4000, covariates=future, seed=0)[..., 0]
    assert (
        np.abs(draws.mean(axis=0) - ahead.mean.reshape(3, -1)[:, 0]) < 6 * draws.std(axis=0) / np.sqrt(4000)
    ).all()
