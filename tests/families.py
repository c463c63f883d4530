"""An instance of every emission family, and of their compositions."""

import numpy as np
import pytest

import sojourn as sj

FULL = [[[1, 0.6], [0.6, 2]], [[1.5, -0.5], [-0.5, 0.5]]]
MEANS = [[0, 0], [3, 2]]
FAMILIES = {
    "bernoulli": sj.Bernoulli([[0.1, 0.3], [0.8, 0.9]]),
    "poisson": sj.Poisson([2, 11]),
    "categorical": sj.Categorical([[0.7, 0.2, 0.1], [0.1, 0.2, 0.7]], symbols=["a", "b", "c"]),
    "markov categorical": sj.MarkovCategorical(
        1,
        [
            [[0.8, 0.1, 0.1], [0.6, 0.3, 0.1], [0.5, 0.2, 0.3]],
            [[0.1, 0.5, 0.4], [0.1, 0.2, 0.7], [0.1, 0.6, 0.3]],
        ],
        symbols=["a", "b", "c"],
    ),
    "multinomial": sj.Multinomial([[0.6, 0.3, 0.1], [0.2, 0.2, 0.6]], trials=8),
    "full": sj.Gaussian(MEANS, covariance=FULL),
    "tied": sj.Gaussian(MEANS, covariance=FULL[0], structure="tied"),
    "diag": sj.Gaussian(MEANS, [[1, 2], [0.5, 3]]),
    "spherical": sj.Gaussian(MEANS, [1, 2], structure="spherical"),
    "student": sj.StudentT([0, 5], [1, 2], [3, 10]),
    "student, shared df": sj.StudentT(MEANS, [[1, 2], [0.5, 1]], 4),
    "joint student": sj.StudentT(MEANS, df=[4, 9], scatter=FULL),
    "joint student, shared df": sj.StudentT(MEANS, df=5, scatter=FULL),
    "zero joint student": sj.ZeroInflated(
        sj.StudentT(MEANS, df=[4, 9], scatter=FULL), [[0.3, 0.2], [0.1, 0.5]]
    ),
    "gamma": sj.Gamma([0.7, 9], [1, 0.8]),
    "log-normal": sj.LogNormal([[0, 1], [2, -1]], [[0.5, 1], [0.3, 0.6]]),
    "von Mises": sj.VonMises([3.1, 0.2], [2, 9]),
    "wrapped Cauchy": sj.WrappedCauchy([3.0, 0.2], [0.4, 0.8]),
    "Weibull": sj.Weibull([0.8, 4], [1, 6]),
    "beta": sj.Beta([[0.2, 0.4], [0.8, 0.6]], [[9, 3], [12, 20]]),
    "binomial": sj.Binomial([0.2, 0.7], trials=12),
    "ordinal": sj.Ordinal([-0.5, 3], gaps=[1, 1.5], symbols=["none", "mild", "bad", "worst"]),
    "linked Poisson": sj.Poisson(sj.Linear("x", [0.5, 2.5], [0.6, -0.3])),
    "linked gamma": sj.Gamma([2, 9], sj.Linear("x", [-1, 0], [0.5, -0.3])),
    "linked student": sj.StudentT(sj.Linear("x", [0, 5], [1, -1]), [1, 2], 5),
    "negative binomial": sj.NegativeBinomial([2, 40], [0.8, 6]),
    "zero gamma": sj.ZeroInflated(sj.Gamma([2, 9], [0.3, 1]), [0.3, 0.05]),
    "zero Poisson": sj.ZeroInflated(sj.Poisson([[2, 3], [9, 1.5]]), [[0.3, 0.2], [0.1, 0.5]]),
    "zero negative binomial": sj.ZeroInflated(sj.NegativeBinomial([5, 40], [4, 6]), [0.4, 0.1]),
    "zero Gaussian": sj.ZeroInflated(sj.Gaussian(MEANS, covariance=FULL), [[0.3, 0.2], [0.1, 0.5]]),
    "mixture": sj.Mixture(sj.Gaussian([0, 4, 10, 15], [1, 0.5, 2, 1]), weights=[[0.3, 0.7], [0.6, 0.4]]),
    "tied mixture": sj.Mixture(
        sj.Gaussian([[0, 0], [5, 0], [9, 9], [9, 15]], covariance=FULL[0], structure="tied"),
        weights=[[0.3, 0.7], [0.6, 0.4]],
    ),
    "Poisson mixture": sj.Mixture(sj.Poisson([1, 9, 30, 60]), weights=[[0.3, 0.7], [0.6, 0.4]]),
    "regression": sj.Regression(
        "y", ["x"], 2, intercept=[0, 2], coefficients=[[1, 0.5, -0.2], [-1, 0.1, 0.3]], variance=[1, 0.5]
    ),
    "vector autoregression": sj.Regression(
        lags=1,
        intercept=MEANS,
        coefficients=[[[0.5, 0.2], [0, 0.3]], [[-0.3, 0], [0.2, 0.1]]],
        covariance=FULL,
    ),
    "no regressors": sj.Regression(["u", "v"], intercept=MEANS, variance=[[1, 2], [0.5, 3]]),
    "independent": sj.Independent(
        {"step.km": sj.ZeroInflated(sj.Gamma([2, 9], [0.3, 1]), [0.3, 0.05])},
        type=sj.Categorical([[0.8, 0.2], [0.3, 0.7]], symbols=["rest", "walk"]),
        self=sj.Mixture(sj.Poisson([1, 9, 20, 40]), weights=[[0.3, 0.7], [0.6, 0.4]]),
    ),
    "chained": sj.Independent(
        x=sj.StudentT([0, 2], [1, 1], 6),
        y=sj.Regression(
            "y", ["x", "z"], 1, intercept=[0, 2], coefficients=[[1, 1, 0.3], [-1, 0, 0.1]], variance=[2, 2]
        ),
    ),
    "mixture of independent": sj.Mixture(
        sj.Independent(a=sj.Poisson([1, 9, 20, 40]), b=sj.VonMises([0, 2, -2, 1], [3, 3, 3, 3])),
        weights=[[0.3, 0.7], [0.6, 0.4]],
    ),
}
every_family = pytest.mark.parametrize("emission", FAMILIES.values(), ids=FAMILIES)


def drawn(emission, n_rows=200):
    model = sj.HMM([[0.9, 0.1], [0.2, 0.8]], emission)
    covariates = {name: np.cos(np.arange(n_rows) * 2.0) for name in emission.column_schema.covariates}
    data, _ = model.sample(n_rows, covariates=covariates or None, seed=0)
    return model, data, model.prepare(sj.Sequences(data)).values.astype(float)
