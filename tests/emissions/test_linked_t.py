"""A multivariate t whose location or df follows covariates."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference import by_enumeration
from scipy import optimize, stats

import sojourn as sj
from sojourn import Linear
from sojourn.testing import check_emission

MATRIX = np.array([[0.95, 0.05], [0.1, 0.9]])
SCATTER = np.array([[[1, 0.6], [0.6, 2]], [[0.5, -0.3], [-0.3, 1]]])
LEVELS, SLOPES = np.array([[0.0, 1], [6, -4]]), np.array([[1, -0.5], [-1, 2]])
LAGS = np.array([[[0.5, 0.2], [0, 0.3]], [[-0.3, 0], [0.2, 0.1]]])
LOCATION, DF = Linear("x", LEVELS, SLOPES), Linear("x", [1.6, 2], [0.4, -0.3])
FAMILIES = {
    "location": sj.StudentT(LOCATION, df=[4, 7], scatter=SCATTER),
    "shared df": sj.StudentT(LOCATION, df=5, scatter=SCATTER),
    "lags": sj.StudentT(Linear("lag(a) + lag(b)", LEVELS, LAGS), df=[4, 7], scatter=SCATTER),
    "df": sj.StudentT(LEVELS, df=DF, scatter=SCATTER),
    "both": sj.StudentT(LOCATION, df=DF, scatter=SCATTER),
}
FAMILIES = {kind: family.with_response(("a", "b")) for kind, family in FAMILIES.items()}
every_kind = pytest.mark.parametrize("kind", FAMILIES)


def drawn(kind, n_rows, missing=0.0):
    rng, family = np.random.default_rng(0), FAMILIES[kind]
    covariates = {name: rng.normal(size=n_rows) for name in family.column_schema.covariates}
    table = pd.DataFrame(sj.HMM(MATRIX, family).sample(n_rows, covariates=covariates or None, seed=1)[0])
    return table.mask(rng.random(table.shape) < missing)


def parameters(kind, table):
    """Each row's location (n, K, D) and df (n, K), from their definitions."""
    if kind == "lags":
        location = LEVELS + np.einsum("kdp,np->nkd", LAGS, table[["a", "b"]].shift())
    else:
        location = LEVELS + table.x.to_numpy()[:, None, None] * SLOPES * (kind != "df")
    if kind in ("df", "both"):
        return location, np.exp(DF.intercept + np.outer(table.x, DF.coefficients))
    return location, np.broadcast_to(FAMILIES[kind].df, (len(table), 2))


def by_scipy(kind, table):
    (location, df), values = parameters(kind, table), table[["a", "b"]].to_numpy()
    logs = np.zeros(df.shape)
    for t, k in np.ndindex(logs.shape):
        if (kept := ~np.isnan(values[t])).any() and not np.isnan(location[t]).any():
            marginal = stats.multivariate_t(location[t, k, kept], SCATTER[k][np.ix_(kept, kept)], df[t, k])
            logs[t, k] = marginal.logpdf(values[t, kept])
    return logs


def block_of(family, table):
    return np.asfortranarray(family.prepare(sj.Sequences(table)))


@every_kind
def test_densities_and_the_likelihood_with_gaps(kind):
    family, table = FAMILIES[kind], drawn(kind, 40, missing=0.25)
    table.loc[5, ["a", "b"]] = np.nan
    right, block = by_scipy(kind, table), block_of(family, table)
    assert_allclose(family.log_density(block), right, rtol=1e-11)
    assert_allclose([family.log_density(row[None])[0] for row in block], right, rtol=1e-11)
    assert (family.scored_rows(block) == right.any(axis=1)).all()
    paths = by_enumeration([0.3, 0.7], MATRIX, right[:9])
    assert sj.HMM(MATRIX, family, [0.3, 0.7]).log_likelihood(table[:9]) == pytest.approx(paths.log_likelihood)


@every_kind
def test_tails_and_means_are_those_of_each_columns_t(kind):
    family, table = FAMILIES[kind], drawn(kind, 30, missing=0.1)
    (location, df), block, values = parameters(kind, table), block_of(family, table), np.linspace(-9, 9, 30)
    right = stats.t(df, location[..., 1], np.sqrt(SCATTER[:, 1, 1]))
    tails = family.log_tails(values, block, 1)
    assert_allclose(tails[::2], [right.logcdf(values[:, None]), right.logsf(values[:, None])])
    assert_allclose(family.expectation(block), location)


@pytest.mark.parametrize("kind", ["shared df", "lags", "both"])
def test_passes_the_check(kind):
    check_emission(FAMILIES[kind], n_rows=500)


@pytest.mark.parametrize("df_follows", [False, True])
def test_the_fit_and_its_errors_are_those_of_a_direct_maximisation(df_follows):
    rng = np.random.default_rng(3)
    x = rng.normal(size=300)
    y = np.outer(x, [1, -2]) + stats.multivariate_t([0, 3], SCATTER[0], 3).rvs(300, rng)
    y[:30, 0] = np.nan

    def loss(v):
        factor = np.array([[np.exp(v[4]), 0], [v[5], np.exp(v[6])]])
        residuals, scatter = y - v[:2] - np.outer(x, v[2:4]), factor @ factor.T
        df = np.exp(v[7] + (v[8] if df_follows else 0) * x)
        # A row is its second cell's t, times the first's given that: a t with one more degree of freedom.
        standard = residuals[:, 1] / scatter[1, 1] ** 0.5
        left = np.linalg.det(scatter) / scatter[1, 1] * (df + standard**2) / (df + 1)
        given = stats.t.logpdf(
            residuals[:, 0], df + 1, residuals[:, 1] * scatter[0, 1] / scatter[1, 1], left**0.5
        )
        return -stats.t.logpdf(residuals[:, 1], df, scale=scatter[1, 1] ** 0.5).sum() - given[30:].sum()

    best = optimize.minimize(loss, [0, 3, 1, -2, 0, 0, 0, 1, 0][: 8 + df_follows])
    family = sj.StudentT(Linear("x"), df=Linear("x") if df_follows else None)
    fit = sj.fit({"a": y[:, 0], "b": y[:, 1], "x": x}, family, 1, restarts=1, tol=1e-9)
    assert (fit.n_parameters, fit.log_likelihood) == (len(best.x), pytest.approx(-best.fun, abs=1e-6))
    assert_allclose(fit.model.emission.location.weights[0].T.ravel(), best.x[:4], atol=1e-4)
    steps = 1e-3 * np.eye(len(best.x))
    signs = list(product([1, -1], repeat=2))
    hessian = [[sum(a * b * loss(best.x + a * u + b * v) for a, b in signs) for u in steps] for v in steps]
    right = np.sqrt(np.linalg.inv(np.array(hessian) / 4e-6).diagonal())
    assert_allclose(sj.standard_errors(fit)["location.coefficients"].ravel(), right[2:4], rtol=2e-3)


@every_kind
def test_whole_steps_never_fall(kind):
    """A fit would hide a fall by halving the step."""
    table, rng = drawn(kind, 300, missing=0.1), np.random.default_rng(0)
    block, weights = block_of(FAMILIES[kind], table), rng.dirichlet([0.3, 0.3], 300)
    family, scores = FAMILIES[kind], []
    for _ in range(25):
        scores.append((weights * family.log_density(block)).sum())
        family = family.update(family.statistics(block, weights))
    assert np.diff(scores).min() > -1e-9
    assert scores[-1] > scores[0] + 100


@pytest.mark.parametrize("name", ["location.intercept", "location.coefficients", "scale", "df.coefficients"])
def test_what_is_fixed_stays_and_the_rest_reaches_the_maximum(name):
    model, table = sj.HMM(MATRIX, FAMILIES["both"]), drawn("both", 300)
    fit = sj.fit(table, model, fixed=name)
    assert (fit.model.find(name)[0].value == model.find(name)[0].value).all()
    direct = sj.fit(table, fit.model, fixed=name, method="direct")
    assert direct.log_likelihood == pytest.approx(fit.log_likelihood, abs=1e-3)


def test_units_a_far_covariate_and_an_offset_change_nothing():
    table = drawn("location", 300)
    plain = sj.fit(table, sj.StudentT(Linear("x")), 2, restarts=2)
    z = np.cos(np.arange(300))
    moved = pd.DataFrame({"a": table.a * 1e3 + z, "b": table.b * 1e-3 + z, "x": table.x + 1e7, "z": z})
    other = sj.fit(moved, sj.StudentT(Linear("x + offset(z)")), 2, restarts=2)
    assert other.log_likelihood == pytest.approx(plain.log_likelihood, abs=1e-3)
    assert_allclose(plain.model.emission.coefficients[..., 0], SLOPES, atol=0.3)
    assert_allclose(other.model.emission.scale, plain.model.emission.scale * [1e3, 1e-3], rtol=1e-2)


def test_a_df_is_found_though_a_strong_covariate_hides_the_tails():
    rng = np.random.default_rng(2)
    x = rng.choice([0.0, 1.0], 600)
    a, b = (np.outer(x, [30, 5]) + stats.multivariate_t([0, 0], df=8).rvs(600, rng)).T
    fit = sj.fit({"a": a, "b": b, "x": x}, sj.StudentT(Linear("x"), df=Linear("x")), 1, restarts=1)
    assert 4 < fit.model.emission.at({"x": 0.5}).df[0] < 16


def test_effects_are_the_family_at_each_point():
    model, table = sj.HMM(MATRIX, FAMILIES["both"]), drawn("both", 300)
    fit = sj.fit(table, model)
    found, fitted = sj.effects(fit, "x", points=[0, 2]), fit.model.emission.at({"x": 2})
    assert list(found) == ["location a", "location b", "df"]
    assert_allclose(found["location b"].value[1], fitted.location[:, 1])
    assert_allclose(found["df"].value[1], fitted.df)
    assert_allclose(found["location b"].error[0], sj.standard_errors(fit)["location.intercept"][:, 1], 1e-4)


@pytest.mark.parametrize(
    ("emission", "structure"),
    [
        (sj.StudentT(Linear("x")), "full"),
        (sj.StudentT(df=Linear("x")), "full"),
        (sj.StudentT(Linear("x"), structure="diag"), "diag"),
        (sj.StudentT(Linear("x"), Linear("x")), "diag"),
        (sj.StudentT(LEVELS, Linear("x")), "diag"),
        (sj.StudentT(LEVELS, df=Linear("x", np.ones((2, 2)))), "diag"),
    ],
)
def test_the_structure_of_a_fit(emission, structure):
    fit = sj.fit(drawn("location", 100), emission, 2, restarts=1, max_iter=2)
    assert fit.model.emission.structure == structure
    assert ("correlation a, b" in fit.summary()) == (structure == "full")


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: sj.StudentT(scale=Linear("x"), structure="full"), "scale of a multivariate t cannot follow"),
        (lambda: sj.StudentT(scale=Linear("x"), scatter=SCATTER), "scale of a multivariate t cannot follow"),
        (lambda: sj.Linked(sj.StudentT(), {"scale": Linear("x")}), "scale cannot follow"),
        (lambda: sj.ZeroInflated(sj.StudentT(Linear("x"))), "structure='diag'"),
        (lambda: sj.StudentT(Linear("x", np.ones((2, 3)), np.ones((2, 3))), df=4, scatter=SCATTER), "for 3"),
    ],
)
def test_errors(build, message):
    with pytest.raises(sj.ModelError, match=message):
        sj.fit(drawn("location", 50), build(), 2)


def test_the_full_structure_has_one_df_for_all_columns():
    model = sj.HMM(MATRIX, sj.StudentT(LEVELS, df=Linear("x", LEVELS, SLOPES), scatter=SCATTER))
    with pytest.raises(sj.ModelError, match="one df for all"):
        model.log_likelihood(drawn("location", 5))
