import numpy as np
import pytest
from families import FAMILIES
from gradients import Bells, CountingEngine
from scipy.stats import norm

import sojourn as sj
from sojourn.parameters.estimation import FitSettings

MATRIX = [[0.9, 0.1], [0.2, 0.8]]
NORMAL = sj.Gaussian([0.0, 3.0], [1.0, 2.0])
TRANSITIONS = {
    "left to right": sj.LeftToRight(matrix=[[0.9, 0.1], [0, 1]]),
    "sparse": sj.Sparse(MATRIX),
    "second order": sj.SecondOrder([MATRIX, [[0.6, 0.4], [0.3, 0.7]]], MATRIX),
    "durations": sj.Durations("negative-binomial", duration=[5, 8], regularity=[2, 2], longest=10),
    "free durations": sj.Durations(dwell=[[0.3, 0.3, 0.4], [0.2, 0.3, 0.5]], tail=[0.4, 0.3]),
    "logistic": sj.Logistic(["z"], [[0, -2], [-1, 0]], [[0, 1], [-1, 0]]),
    "ending": sj.Dense(MATRIX, end=[0.03, 0.05]),
}


def fitted(truth, n_sequences=1, n_rows=300):
    names = (*truth.emission.column_schema.covariates, *truth.transitions.covariate_names())
    covariates = {name: np.cos(np.arange(n_rows) * 2.0) for name in names} or None
    length = n_rows if truth.end is None else None
    data = [truth.sample(length, seed=seed, covariates=covariates)[0] for seed in range(n_sequences)]
    return sj.fit(data, truth).model, data


def errors_by_second_differences(model, data, step=3e-4):
    """Of every parameter, from nothing but the log-likelihood. The start is held."""
    settings, data = FitSettings(frozenset({"start"})), sj.Sequences(data)
    origin = model.to_vector(settings)
    steps = step * np.eye(len(origin))

    def height(move):
        return model.from_vector(origin + move, settings).log_likelihood(data)

    def values(move):
        return np.concatenate(
            [item.value.ravel() for item in model.from_vector(origin + move, settings).free(settings)]
        )

    pairs = np.zeros((len(origin),) * 2)
    for i, j in zip(*np.triu_indices(len(origin)), strict=True):
        pairs[i, j] = pairs[j, i] = height(steps[i] + steps[j]) + height(-steps[i] - steps[j])
    singles = np.array([height(each) + height(-each) for each in steps])
    hessian = (pairs - singles - singles[:, None] + 2 * height(0)) / (2 * step**2)
    slopes = np.array([values(each) - values(-each) for each in steps]) / (2 * step)
    return np.sqrt(np.diag(slopes.T @ np.linalg.inv(-hessian) @ slopes))


def check_against_differences(model, data):
    errors = sj.standard_errors(model, data, fixed="start")
    estimates = [errors.estimate(path) for path in errors if path != "start"]
    value, error, lower, upper, _ = (np.concatenate(each, axis=None) for each in zip(*estimates, strict=True))
    assert np.nan_to_num(error) == pytest.approx(
        errors_by_second_differences(model, data), rel=0.02, abs=1e-4
    )
    assert ((lower < value) & (value < upper))[~np.isnan(error)].all()


@pytest.mark.parametrize("name", [name for name, family in FAMILIES.items() if family.n_parameters <= 8])
def test_every_family_matches_second_differences(name):
    check_against_differences(*fitted(sj.HMM(MATRIX, FAMILIES[name]), n_rows=600))


@pytest.mark.parametrize("transitions", TRANSITIONS.values(), ids=TRANSITIONS)
def test_every_kind_of_transitions_matches_second_differences(transitions):
    columns = ["y", "z"] if transitions.covariate_names() else None
    check_against_differences(*fitted(sj.HMM(transitions, NORMAL, columns=columns), 40, 25))


def test_a_family_without_a_gradient_matches_second_differences():
    plain = type("Plain", (sj.Gaussian,), {})([0.0, 3.0], [1.0, 2.0])
    check_against_differences(*fitted(sj.HMM(MATRIX, plain), n_rows=600))


def test_the_federal_funds_rate_matches_stata(shared_data):
    rate = np.genfromtxt(shared_data / "fedfunds.csv", delimiter=",", names=True)["fedfunds"]
    model = sj.fit(rate, sj.Gaussian(structure="tied"), 2, start="stationary").model
    errors = sj.standard_errors(model, rate)
    assert errors["mean"].ravel() == pytest.approx([0.1767, 0.3000], abs=5e-5)
    assert errors["matrix"].diagonal() == pytest.approx([0.0104, 0.0268], abs=5e-5)


def test_one_state_gives_the_textbook_formulas():
    values = np.random.default_rng(0).normal(5, 2, 200)
    errors = sj.standard_errors(sj.fit(values, sj.Gaussian(), 1).model, values, level=0.9)
    error = values.std() / 200**0.5
    assert errors["mean"].item() == pytest.approx(error)
    assert errors["variance"].shape == (1, 1)
    assert errors["variance"].item() == pytest.approx(values.var() * (2 / 200) ** 0.5, rel=1e-4)
    assert errors["sd"].item() == pytest.approx(error / 2**0.5, rel=1e-4)
    assert np.ravel(errors.interval("mean")) == pytest.approx(norm.interval(0.9, values.mean(), error))
    assert errors.estimate(lambda model: 3 * model.emission.mean).error.item() == pytest.approx(3 * error)


@pytest.mark.parametrize(("scale", "offset"), [(1e-40, 0), (1e-6, 0), (1e12, 0), (1, 1e9)])
def test_units_do_not_matter(scale, offset):
    model, (values,) = fitted(sj.HMM(MATRIX, NORMAL))
    normal = sj.Gaussian(model.emission.mean * scale + offset, model.emission.variance * scale**2)
    usual = sj.standard_errors(model, values)
    other = sj.standard_errors(model.replace(emission=normal), values * scale + offset)
    for name, power in {"mean": 1, "variance": 2, "matrix": 0}.items():
        assert other[name] / scale**power == pytest.approx(usual[name], rel=2e-3)


@pytest.mark.parametrize(("scale", "offset"), [(1e-7, 0), (1e7, 0), (1, 50), (1, 1e5)])
def test_the_units_of_a_covariate_do_not_matter(scale, offset):
    emission = sj.Regression("y", ["z"], intercept=[0, 3], coefficients=[1, -1], variance=[1, 2])
    model, (table,) = fitted(sj.HMM(TRANSITIONS["logistic"], emission))
    slopes, coefficients = model.transitions.slopes / scale, model.emission.coefficients / scale
    moved = model.with_values(
        {
            "transitions.slopes": slopes,
            "transitions.intercept": model.transitions.intercept - offset * slopes[..., 0],
            "emission.coefficients": coefficients,
            "emission.intercept": model.emission.intercept - offset * coefficients[..., 0],
        }
    )
    usual = sj.standard_errors(model, table)
    other = sj.standard_errors(moved, {"y": table["y"], "z": table["z"] * scale + offset})
    for name in ("slopes", "coefficients"):
        assert other[name] * scale == pytest.approx(usual[name], rel=5e-3, nan_ok=True)
    assert other.estimate("slopes").note[..., 0].tolist() == [["fixed", ""], ["", "fixed"]]


def test_boundaries_are_marked():
    counts = np.r_[np.zeros(50), np.random.default_rng(0).poisson(20, 50)]
    errors = sj.standard_errors(sj.fit(counts, sj.Poisson(), 2, start="free").model, counts)
    assert errors.estimate("rate").note.tolist() == ["boundary", ""]
    assert errors.estimate("matrix").note.tolist() == [["", ""], ["boundary", "boundary"]]
    assert np.isnan([errors["start"], *errors.interval("start")]).all()
    assert errors["rate"][1] == pytest.approx((counts[50:].mean() / 50) ** 0.5, rel=1e-3)
    assert "boundary: at the edge" in repr(errors)


def test_infinite_degrees_of_freedom_are_a_boundary():
    values = np.random.default_rng(0).uniform(size=200)
    errors = sj.standard_errors(sj.fit(values, sj.StudentT(), 1).model, values)
    assert errors.estimate("df").note.tolist() == ["boundary"]
    assert errors["location"].item() == pytest.approx(values.std() / 200**0.5, rel=1e-3)


def test_what_the_data_do_not_settle_is_marked():
    y, a, c = np.random.default_rng(0).normal(size=(3, 200))
    table = {"y": y, "a": a, "b": 2 * a, "c": c}
    errors = sj.standard_errors(sj.fit(table, sj.Regression("y", ["a", "b", "c"]), 1).model, table)
    assert errors.estimate("coefficients").note.ravel().tolist() == ["undetermined", "undetermined", ""]

    unused = sj.HMM(np.eye(2), sj.Gaussian([y.mean(), 9], [y.var(), 1]), start=[1, 0])
    assert sj.standard_errors(unused, y).estimate("mean").note.ravel().tolist() == ["", "undetermined"]


def test_a_move_that_a_covariate_predicts_perfectly_has_no_errors_but_spoils_no_others():
    rng = np.random.default_rng(0)
    z, states = rng.uniform(0, 3, 300), np.zeros(300, int)
    for t in range(1, 300):
        states[t] = rng.random() < 0.5 if states[t - 1] else z[t] > 2
    data = {"y": rng.normal(30 * states), "z": z}
    model = sj.fit(data, sj.Gaussian(), states=2, transitions=sj.Logistic(["z"]), restarts=2).model
    errors = sj.standard_errors(model, data)
    assert errors.at_maximum
    assert np.isnan([errors["slopes"][0, 1, 0], errors["intercept"][0, 1]]).all()
    assert errors["slopes"][1, 0, 0] < 1


def test_a_model_that_is_not_at_a_maximum_is_noticed_unless_that_part_was_fixed():
    values = sj.HMM(MATRIX, NORMAL).sample(300, seed=0)[0]
    model = sj.fit(values, sj.HMM(MATRIX, sj.Gaussian([0.5, 2.5], [1, 1])), fixed="mean").model
    with pytest.warns(sj.FitWarning, match="not at a maximum"):
        assert not sj.standard_errors(model, values).at_maximum
    errors = sj.standard_errors(model, values, fixed="mean")
    assert errors.at_maximum
    assert set(errors.estimate("mean").note.ravel()) == {"fixed"}


def test_an_interval_for_an_angle_may_pass_pi():
    angles = np.pi + np.random.default_rng(0).vonmises(0, 2, 100) * [[1], [-1]]
    errors = sj.standard_errors(sj.fit(angles.ravel(), sj.VonMises(), 1).model, angles.ravel())
    lower, upper = errors.interval("mean")
    assert (upper - lower).item() == pytest.approx(2 * 1.96 * errors["mean"].item(), rel=1e-3)
    assert errors["mean"].item() < 0.1


def test_intervals_cover_the_truth_95_times_in_100():
    truth, covered = sj.HMM(MATRIX, NORMAL, start="stationary"), []
    for seed in range(40):
        values = truth.sample(400, seed=seed)[0]
        errors = sj.standard_errors(sj.fit(values, truth, tol=1e-3).model, values)
        for item in truth.walk():
            lower, upper = errors.interval(item.path)
            covered.extend(((lower < item.value) & (item.value < upper))[:, 0])
    assert 0.91 < np.mean(covered) < 0.99


def test_bad_requests_are_named():
    model, data = fitted(sj.HMM(MATRIX, NORMAL))
    with pytest.raises(KeyError, match="no parameter 'rate'"):
        sj.standard_errors(model, data)["rate"]
    with pytest.raises(KeyError, match=r"any of emission\.mean"):
        sj.standard_errors(model, data)["emission"]
    with pytest.raises(sj.SojournError, match="level is 95"):
        sj.standard_errors(model, data, level=95)
    with pytest.raises(sj.SojournError, match="parameters for standard errors are too many"):
        sj.standard_errors(sj.HMM(np.full((71, 71), 1 / 71), sj.Poisson(np.ones(71))), [1])
    plain = type("Plain", (sj.Poisson,), {})(np.ones((1, 501)))
    with pytest.raises(sj.SojournError, match="501 parameters for standard errors without a gradient"):
        sj.standard_errors(sj.HMM([[1]], plain), np.ones((2, 501)))


def test_the_work_is_an_e_step_for_each_parameter():
    model, data = fitted(
        sj.HMM(MATRIX, Bells([[0.0], [3.0]], [[1.0], [1.5]]), start="stationary"), n_rows=3000
    )
    engine = CountingEngine()
    assert sj.standard_errors(model, data, engine=engine).at_maximum
    assert engine.calls["expectations"] <= model.n_parameters + 3
    assert engine.calls["log_likelihood"] == 0


def test_many_parameters_take_few_calls_of_a_function():
    x = np.random.default_rng(0).normal(size=(100, 300)) * np.logspace(-20, 20, 300)
    errors = sj.standard_errors(sj.HMM([[1]], Bells([x.mean(axis=0)], [x.std(axis=0)])), x)
    calls = []

    def read(model):
        calls.append(model)
        return np.r_[model.emission.centre[0], model.emission.width[0]]

    found = errors.estimate(read)
    assert found.error == pytest.approx(np.r_[x.std(axis=0) / 100**0.5, x.std(axis=0) / 200**0.5], rel=1e-4)
    assert found.upper[:300] == pytest.approx(x.mean(axis=0) + norm.isf(0.025) * found.error[:300], rel=1e-6)
    assert len(calls) < 40


def test_values_found_together_are_those_found_alone():
    matrix = 0.7 * np.eye(3) + 0.1
    model, data = fitted(sj.HMM(matrix, Bells([[0.0], [2.0], [5.0]], np.ones((3, 1)))), n_rows=600)
    errors = sj.standard_errors(model, data)

    def read(model):
        centre = model.emission.centre.ravel()
        return np.r_[centre[:2], centre[1] - centre[2], model.transitions.matrix[1], model.start, 7.0]

    together = errors.estimate(read)
    axes = errors.uncertainty.information.axes
    rises = [
        read(errors.uncertainty.moved(1e-3 * each)) - read(errors.uncertainty.moved(-1e-3 * each))
        for each in axes
    ]
    known = together.note == ""
    assert known.tolist() == [True] * 6 + [False] * 4
    assert together.error[known] == pytest.approx(np.linalg.norm(rises, axis=0)[known] / 2e-3, rel=1e-3)
    for i in np.flatnonzero(known):
        alone = errors.estimate(lambda model, i=i: read(model)[i])
        assert [each[i] for each in together[:4]] == pytest.approx(
            [each.item() for each in alone[:4]], rel=1e-3
        )
