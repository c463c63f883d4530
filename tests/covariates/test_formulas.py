import json
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sojourn as sj
from sojourn.covariates.formula import Formula

RNG = np.random.default_rng(0)
N = 120
TABLE = pd.DataFrame(
    {
        "y": RNG.normal(size=N),
        "a": RNG.uniform(1, 5, N),
        "b": RNG.normal(size=N),
        "hour": RNG.integers(24, size=N),
        "site": RNG.choice(["fen", "moor", "wood"], N),
        "dose": pd.Categorical(RNG.choice([10, 20, 40], N)),
        "temp (C)": RNG.normal(size=N),
    }
)
A, B, TURN = TABLE.a, TABLE.b, 2 * np.pi * TABLE.hour / 24
MOOR, WOOD = TABLE.site == "moor", TABLE.site == "wood"
DESIGNS = {
    "a + b": [A, B],
    "a * b": [A, B, A * B],
    "a:b": [A * B],
    "site": [MOOR, WOOD],
    "site * b": [MOOR, WOOD, B, MOOR * B, WOOD * B],
    "dose": [TABLE.dose == 20, TABLE.dose == 40],
    "factor(hour)": [TABLE.hour == hour for hour in sorted(set(TABLE.hour))[1:]],
    "log(a) + sqrt(a)": [np.log(A), np.sqrt(A)],
    "poly(a, 3)": [A, A**2, A**3],
    "cyclic(hour, 24, 2)": [np.sin(TURN), np.cos(TURN), np.sin(2 * TURN), np.cos(2 * TURN)],
    "lag(a) + lag(y, 2)": [A.shift(1), TABLE.y.shift(2)],
    "temp (C) + `a`": [TABLE["temp (C)"], A],
}


def regress(formula, table=TABLE):
    return sj.fit(table, sj.Regression("y", formula=formula), states=1)


@pytest.mark.parametrize("formula", DESIGNS)
def test_a_formula_spans_the_columns_that_it_stands_for(formula):
    design = np.column_stack([np.ones(N), *DESIGNS[formula]]).astype(float)
    known = ~np.isnan(design).any(axis=1)
    squares = np.linalg.lstsq(design[known], TABLE.y[known])[1][0]
    fit = regress(formula)
    assert fit.log_likelihood == pytest.approx(
        -known.sum() / 2 * np.log(2 * np.pi * np.e * squares / known.sum())
    )
    assert fit.n_parameters == design.shape[1] + 1


def test_a_spline_follows_a_curve_that_a_line_cannot():
    curved = TABLE.assign(y=np.sin(1.5 * A) + TABLE.y / 20)
    assert regress("spline(a, 6)", curved).model.emission.variance.item() < 1.5 / 400
    assert regress("a", curved).model.emission.variance.item() > 0.1


def test_levels_and_knots_are_saved_as_data_and_serve_other_rows(tmp_path):
    model = regress("spline(a) + site + dose").model
    sj.save(model, tmp_path / "m.json")
    saved = json.loads((tmp_path / "m.json").read_text())["emission"]
    assert saved["levels"] == {"site": ["fen", "moor", "wood"], "dose": [10, 20, 40]}
    loaded, is_part = sj.load(tmp_path / "m.json"), WOOD & (A > 3)
    parts = loaded.log_likelihood(TABLE[is_part]) + loaded.log_likelihood(TABLE[~is_part])
    assert parts == pytest.approx(model.log_likelihood(TABLE), abs=1e-9)


def test_an_unseen_level_is_named():
    with pytest.raises(sj.DataError, match=r"row 0.*'heath'.*'fen', 'moor', 'wood'"):
        regress("site").model.log_likelihood(TABLE.assign(site="heath"))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("exp(a)", "exp"),
        ("__import__('os').getcwd()", "__import__"),
        ("a + ", "a \\+"),
        ("poly(a)", "degree"),
        ("missing", "missing"),
        ("log(b)", r"log\(b\) is no finite number"),
        ("(" * 500 + "a" + ")" * 500, "formula"),
    ],
)
def test_a_bad_formula_is_an_error_that_names_its_cause(formula, message):
    with pytest.raises(sj.SojournError, match=message):
        regress(formula)


@given(st.lists(st.sampled_from([*"ab+*:(),` 2", "lag(", "poly(", "offset(", "spline(", "-1"]), max_size=9))
def test_any_text_is_a_formula_or_a_clear_error(pieces):
    try:
        terms = sj.Linear("".join(pieces)).terms
    except sj.ModelError:
        return
    assert len(set(terms)) == len(terms)


def fit_with_warnings(*arguments, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit = sj.fit(*arguments, **options)
    assert all(warning.category is sj.FitWarning for warning in caught)
    assert np.isfinite(fit.log_likelihood)
    return fit, " ".join(str(warning.message) for warning in caught)


PLACES = {
    "emission": lambda formula: {"emission": sj.Poisson(sj.Linear(formula))},
    "moves": lambda formula: {"transitions": sj.Logistic(formula)},
    "rates": lambda formula: {"transitions": sj.Rates(covariates=formula)},
    "start": lambda formula: {"start": sj.Linear(formula)},
}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(("extra", "kind"), [("one", "constant"), ("twice", "collinear")])
def test_a_useless_covariate_is_named_and_changes_nothing(place, extra, kind):
    rng = np.random.default_rng(1)
    x, is_high = rng.normal(size=400), np.repeat(rng.random(100) < 0.5, 4)
    table = pd.DataFrame({"n": rng.poisson(2 + 15 * is_high), "x": x, "one": 1.0, "twice": 2 * x})
    table = table.assign(id=np.arange(400) // 10, time=np.arange(400))

    def fit(formula, columns):
        options = PLACES[place](formula)
        data = sj.Sequences.from_table(table, by="id", time="time", columns=columns)
        return fit_with_warnings(data, options.pop("emission", sj.Poisson()), 2, restarts=3, **options)

    (plain, silence), (padded, message) = fit("x", ["n", "x"]), fit(f"x + {extra}", ["n", "x", extra])
    assert not silence
    assert extra in message
    assert kind in message
    assert padded.log_likelihood == pytest.approx(plain.log_likelihood, abs=1e-3)
    assert padded.n_parameters == plain.n_parameters


@pytest.mark.parametrize("place", ["emission", "moves", "start"])
def test_a_covariate_that_separates_is_named(place):
    rng = np.random.default_rng(2)
    x = rng.normal(size=300)
    data = sj.Sequences(
        {"n": x > 0 if place == "emission" else rng.poisson(1 + 40 * (x > 0)), "x": x}, [5] * 60
    )
    if place == "emission":
        _, message = fit_with_warnings(data, sj.Bernoulli(sj.Linear("x")), 1)
    else:
        _, message = fit_with_warnings(data, sj.Poisson(), 2, restarts=3, **PLACES[place]("x"))
    assert "'x' may separate" in message


def test_text_among_numbers_is_a_level_only_of_a_named_factor():
    data = sj.Sequences({"dose": [*map(str, range(12)), "high"]})
    with pytest.raises(sj.DataError, match=r"row 12: .*'high', which is not a number; .*factor\(dose\)"):
        Formula.of("dose").bound(data)
    assert Formula.of("factor(dose)").bound(data).titles[-1] == "dose=high"
