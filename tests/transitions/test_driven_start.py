"""The stationary start under `Logistic` and `Rates`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, optimize, stats

import sojourn as sj

RATES = np.array([[0, 0.4, 0], [0.1, 0, 0.3], [0.2, 0.5, 0]])
SLOPES = np.array([[0, 1.0, 0], [-0.5, 0, 0.3], [0.4, 0, 0]])
COUNTS = sj.Poisson([1, 6, 15])
KINDS = {
    "logistic": sj.Logistic("z", -(RATES > 0).astype(float), SLOPES, allowed=RATES + np.eye(3) > 0),
    "ending": sj.Logistic("z", np.eye(3) - 1, SLOPES, end=[0.2, 0.3, 0.4]),
    "rates": sj.Rates(RATES),
    "rates by z": sj.Rates(RATES, covariates="z", coefficients=SLOPES),
}


def panel(model, count, length=3):
    """Sequences so short that their first rows are much of the evidence."""
    rng, tables = np.random.default_rng(0), []
    for number in range(count):
        given = {"z": rng.normal(size=length), "time": rng.exponential(size=length).cumsum()}
        drawn, _ = model.sample(covariates={name: given[name] for name in model.chain_covariates}, seed=rng)
        tables.append(pd.DataFrame(drawn).assign(id=number))
    return sj.Sequences.from_table(pd.concat(tables, ignore_index=True), by="id")


@pytest.mark.parametrize("z", [-1.0, 2.0])
def test_rates_begin_in_the_null_vector_of_their_generator(z):
    rates = RATES * np.exp(SLOPES * z)
    first = linalg.null_space((rates - np.diag(rates.sum(axis=1))).T)[:, 0]
    joint = first / first.sum() * stats.poisson(COUNTS.rate).pmf(4)
    model = sj.HMM(KINDS["rates by z"], COUNTS, start="stationary")
    data = {"x": [4, 9], "z": [z, 0.0], "time": [0, 1.5]}
    assert_allclose(model.filter(data)[0], joint / joint.sum())
    assert_allclose(sj.Filter(model).update({"x": 4, "z": z, "time": 0}).filtered, joint / joint.sum())


@pytest.mark.parametrize("kind", KINDS)
def test_em_and_the_gradient_reach_the_maximum(kind, tmp_path):
    truth, held = sj.HMM(KINDS[kind], COUNTS, start="stationary"), ["emission"]
    data = panel(truth, 120)
    fits = [sj.fit(data, truth, fixed=held, method=method, tol=1e-9) for method in ("em", "direct")]
    model = fits[0].model

    def loss(vector):
        return -model.replace(transitions=model.transitions.from_vector(vector)).log_likelihood(data)

    assert fits[0].converged
    assert fits[0].log_likelihood == pytest.approx(fits[1].log_likelihood, abs=1e-5)
    assert_allclose(optimize.approx_fprime(model.transitions.to_vector(), loss, 1e-6), 0, atol=2e-3)
    sj.save(model, tmp_path / "model.json")
    assert sj.load(tmp_path / "model.json").log_likelihood(data) == pytest.approx(fits[0].log_likelihood)


def test_a_lone_sequence_begins_stationary_only_if_its_chain_has_one_such_distribution():
    given = {"time": np.arange(150.0), "z": np.sin(np.arange(150))}
    data, _ = sj.HMM(KINDS["rates by z"], COUNTS).sample(covariates=given, seed=0)

    def start_of(**options):
        table = data if options.get("covariates") else data[["x", "time"]]
        return sj.fit(table, sj.Poisson(), 2, transitions=sj.Rates(**options), restarts=2).model

    plain = start_of()
    assert_allclose(plain.start, plain.transitions.stationary_at())
    assert start_of(covariates="z").start_kind == start_of(allowed=[[0, 1], [0, 0]]).start_kind == "uniform"


def test_refusals():
    model = sj.HMM(KINDS["logistic"], COUNTS, start="stationary")
    with pytest.raises(sj.DataError, match=r"row 0.*'z' has nan, but the start needs"):
        model.log_likelihood({"x": [1, 2], "z": [np.nan, 1]})
    with pytest.raises(sj.ModelError, match="one row"):
        sj.fit(sj.Sequences({"x": [1, 2], "z": [0, 1]}, [1, 1]), model)
    two_ends = sj.HMM(sj.Rates([[0, 1, 1], [0, 0, 0], [0, 0, 0]]), COUNTS, start="stationary")
    with pytest.raises(sj.ModelError, match="once in state 1, or in state 2"):
        two_ends.log_likelihood({"x": [1, 2], "time": [0, 1]})
