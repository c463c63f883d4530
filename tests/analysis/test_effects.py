import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.linalg import expm
from scipy.special import expit, logit

import sojourn as sj
from sojourn import plot

MATRIX = [[0.9, 0.1], [0.2, 0.8]]
WIDTH = 1.959964
RNG = np.random.default_rng(7)  # not the seed of the draws, whose moves would follow the covariates exactly
COVARIATES = {
    "z": RNG.uniform(-1, 2, 400),
    "site": RNG.choice(["bog", "fen", "mire"], 400, p=[0.2, 0.5, 0.3]),
    "time": RNG.uniform(0.5, 1.5, 400).cumsum(),
}
SITES = {"site": ["bog", "fen", "mire"]}


def slope(low, high):
    return sj.Linear("z", intercept=[low, high], coefficients=[0.3, -0.2])


def fitted(transitions, emission, columns=("y", "z"), **options):
    truth = sj.HMM(transitions, emission, start="uniform", columns=columns)
    return sj.fit(truth.sample(seed=0, covariates=COVARIATES)[0], truth, **options)


@pytest.fixture(scope="module")
def driven():
    slopes = [[[0, 0, 0], [1, 0.5, 0]], [[-1, 0, 0.5], [0, 0, 0]]]
    moves = sj.Logistic("z + site", [[0, -2], [-1, 0]], slopes, levels=SITES)
    return fitted(moves, sj.Poisson(rate=slope(0, 2.5)), ("y", "z", "site"))


@pytest.fixture(scope="module")
def visits():
    moves = sj.Rates([[0, 0.2], [0.4, 0]], covariates="z", coefficients=[[0, 0.5], [0, 0]])
    return fitted(moves, sj.Coded(sj.Gaussian([0], [1]), [999]), ("y", "z", "time"), fixed="coefficients[1]")


def test_a_band_is_that_of_a_poisson_regression():
    z = COVARIATES["z"]
    fit = sj.fit(
        {"y": np.random.default_rng(1).poisson(np.exp(z)), "z": z}, sj.Poisson(rate=sj.Linear("z")), 1
    )
    found, weights = sj.effects(fit, "z"), fit.model.emission.rate.weights[0, 0]
    assert found.points == pytest.approx(np.linspace(z.min(), z.max(), 50))
    design, grid = np.vander(z, 2, increasing=True), np.vander(found.points, 2, increasing=True)
    covariance = np.linalg.inv(design.T * np.exp(design @ weights) @ design)
    spread = WIDTH * np.sqrt(np.einsum("ni,ij,nj->n", grid, covariance, grid))
    value, _, lower, upper, _ = (field[:, 0] for field in found["rate"])
    assert np.log([lower, value, upper]) == pytest.approx(
        grid @ weights + np.outer([-1, 0, 1], spread), abs=1e-3
    )


def test_the_values_are_the_models_own_with_the_other_covariates_held(driven):
    found, model = sj.effects(driven, "z", points=[0, 1]), driven.model
    assert (list(found), found.at) == (["rate", "matrix", "stationary"], {"site": "fen"})
    here = {"z": 1.0, "site": "fen"}
    assert found["rate"].value[1] == pytest.approx(model.emission.at(here).rate)
    assert found["matrix"].value[1] == pytest.approx(model.transitions.matrix_at(here))
    assert found["stationary"].value[1] == pytest.approx(model.transitions.stationary_at(here))
    by_site = sj.effects(driven, "site", at={"z": 1})
    assert (list(by_site), by_site.points.tolist()) == (["matrix", "stationary"], SITES["site"])
    assert by_site["matrix"].upper[1] == pytest.approx(found["matrix"].upper[1], rel=1e-4)
    assert sj.effects(driven, "site").at == {"z": pytest.approx(COVARIATES["z"].mean())}


def test_a_moves_band_at_zero_is_the_interval_of_its_intercept(driven):
    errors = sj.standard_errors(driven, level=0.8)
    matrix = sj.effects(errors, "z", driven.given.x, points=0, at={"site": "bog"})["matrix"]
    ends = np.array(errors.interval("transitions.intercept"))[:, 0, 1]
    assert [matrix.lower[0, 0, 1], matrix.upper[0, 0, 1]] == pytest.approx(expit(ends), rel=1e-3)


def test_the_stationary_band_agrees_with_draws_of_the_parameters(driven):
    errors, here = sj.standard_errors(driven), {"z": 0.5, "site": "fen"}
    axes = errors.uncertainty.information.axes
    steps = np.random.default_rng(0).normal(size=(500, len(axes))) @ axes
    shares = [errors.uncertainty.moved(step).transitions.stationary_at(here)[0] for step in steps]
    band = sj.effects(driven, "z", points=0.5)["stationary"]
    width = logit(band.upper[0, 0]) - logit(band.lower[0, 0])
    assert width == pytest.approx(2 * WIDTH * np.std(logit(shares)), rel=0.1)


def test_rates_give_stays_and_the_matrix_over_an_interval(visits):
    found, rates = sj.effects(visits, "z", points=[0, 1], at={"interval": 3}), visits.model.transitions
    assert list(found) == ["rates", "expected duration", "matrix", "stationary"]
    assert found["matrix"].value[1] == pytest.approx(expm(3 * rates.rates_at(1.0)))
    lower, upper = sj.standard_errors(visits).interval("rates")
    stay = found["expected duration"]
    assert [stay.lower[0, 0], stay.upper[0, 0]] == pytest.approx([1 / upper[0, 1], 1 / lower[0, 1]], rel=1e-3)
    over_time = sj.effects(visits, "interval")
    assert list(over_time) == ["matrix"]
    assert over_time.points[[0, -1]] == pytest.approx([0, np.ptp(COVARIATES["time"])])


def test_forbidden_moves_have_no_rows_and_an_absorbing_chain_no_stationary_curve():
    table = {"time": [0, 1, 2, 3] * 3, "y": [0, 0, 1, 1, 0, 1, 1, 1, 0, 0, 0, 0], "z": [0] * 4 + [1] * 8}
    model = sj.HMM(sj.Rates([[0, 1], [0, 0]], covariates="z"), sj.Categorical(np.eye(2)), [1, 0])
    found = sj.effects(sj.fit(sj.Sequences(table, [4] * 3), model), "z")
    assert "stationary" not in found
    assert found.points.tolist() == [0, 1]
    assert sorted(set(zip(found.table["parameter"], found.table["state"], strict=True))) == [
        ("expected duration", "0"),
        ("move to 0", "0"),
        ("move to 1", "0"),
        ("move to 1", "1"),
        ("rate to 1", "0"),
    ]


def test_the_start_follows_its_covariate_and_weights_count_in_the_typical_values():
    table = {"y": [0, 9, 0, 9], "old": [0, 0, 1, 1], "z": [1, 1, 1, 1]}
    data = sj.Sequences(table, [1] * 4, weights=[30, 10, 15, 45])
    fit = sj.fit(
        data,
        sj.HMM(MATRIX, sj.Gaussian([0, 9], [1, 1]), sj.Linear("old"), columns=["y", "old"]),
        fixed="emission",
    )
    start = sj.effects(fit, "old")["start"]
    assert start.value[:, 1] == pytest.approx([0.25, 0.75], abs=1e-4)
    assert start.error[:, 1] == pytest.approx(np.sqrt(0.25 * 0.75 / np.array([40, 60])), rel=1e-3)
    table = {"y": [1, 2, 4, 3], "a": [0, 1, 0, 1], "b": [0, 0, 1, 1]}
    fit = sj.fit(sj.Sequences(table, [2, 2], weights=[1, 3]), sj.Poisson(rate=sj.Linear("a + b")), 1)
    assert sj.effects(fit, "a").at == {"b": 0.75}


EMISSIONS = {
    "gamma": (sj.Gamma(shape=[4, 4], scale=slope(0, 2)), ["scale", "mean"]),
    "regression": (sj.Gaussian(mean=slope(0, 4), variance=[1, 1]), ["mean"]),
    "autoregression": (
        sj.Regression("y", "z", lags=1, intercept=[0, 4], coefficients=[[1, 0.3], [0, 0.1]], variance=[1, 1]),
        ["mean"],
    ),
    "named column": (sj.Independent(y=sj.Poisson(rate=slope(0, 2))), ["y rate"]),
    "coded": (sj.Coded(sj.Gaussian(mean=sj.Linear("z", [0], [1]), variance=[1]), [999]), ["mean"]),
    "zero-inflated": (sj.ZeroInflated(sj.Poisson(rate=slope(1, 3)), zero=[0.2, 0.1]), ["rate"]),
    "mixture": (
        sj.Mixture(sj.Poisson(rate=sj.Linear("z", [0, 2, 3, 4], [0.1] * 4)), 2, weights=[[0.5, 0.5]] * 2),
        ["component 0 rate", "component 1 rate"],
    ),
    "symbols": (
        sj.Categorical(sj.Linear("z", [[-1, -1], [2, 0]], [[1, 0], [0, 1]]), symbols=list("abc")),
        ["P(a)", "P(b)", "P(c)"],
    ),
}


@pytest.mark.parametrize(("emission", "names"), EMISSIONS.values(), ids=EMISSIONS)
def test_every_kind_of_emission_has_effects(emission, names):
    found = sj.effects(fitted(MATRIX, emission, fixed="matrix"), "z")
    assert list(found) == names
    for name in names:
        value, _, lower, upper, _ = (field[:, found.is_present(name)] for field in found[name])
        assert found[name].value.shape == (50, 2)
        assert ((lower < value) & (value < upper)).all()
        assert np.ptp(value, axis=0).all()


def test_an_autoregressions_mean_holds_its_lags_at_the_responses_mean():
    fit = fitted(MATRIX, EMISSIONS["autoregression"][0])
    found, own = sj.effects(fit, "z", points=2), fit.model.emission
    assert found.at == {"y": pytest.approx(fit.given.x["y"].mean())}
    assert found["mean"].value[0] == pytest.approx(
        own.intercept[:, 0] + own.coefficients[:, 0] @ [2, found.at["y"]]
    )


def test_a_mean_angle_goes_on_past_pi():
    fit = fitted([[1]], sj.VonMises(sj.Linear("z", [3.0], [0.4]), [9]))
    mean = sj.effects(fit, "z")["mean"]
    assert np.abs(np.diff(mean.value[:, 0])).max() < 0.1
    assert mean.error.max() < 0.1


def test_data_in_parts_give_the_same(driven):
    table = driven.given.x
    parts = [sj.Sequences(table[:150]), sj.Sequences(table[150:])]
    whole = sj.Sequences(table, [150, 250])
    model = sj.fit(whole, driven.model).model
    one, other = sj.effects(model, "z", whole), sj.effects(model, "z", parts)
    assert one.at == other.at
    assert one["stationary"].lower == pytest.approx(other["stationary"].lower, rel=1e-4)


@pytest.mark.parametrize(
    ("covariate", "options", "message"),
    [
        ("wind", {}, "no covariate 'wind'; the model has z, site"),
        ("z", {"at": {"wind": 1}}, "no covariate 'wind'"),
        ("z", {"at": {"z": 1}}, "cannot both vary and be held"),
        ("z", {"at": {"site": "moor"}}, "no level 'moor'; it has bog, fen, mire"),
        ("z", {"at": {"site": ["bog", "fen"]}}, "single numbers or levels"),
        ("z", {"points": [0, np.nan]}, "finite numbers"),
        ("z", {"points": "high"}, "finite numbers"),
        ("z", {"points": []}, "single numbers or levels"),
        ("z", {"points": np.zeros(300_000)}, "too many"),
        ("z", {"level": 95}, "level is 95"),
    ],
)
def test_bad_requests_are_named(driven, covariate, options, message):
    with pytest.raises(sj.SojournError, match=message):
        sj.effects(driven, covariate, **options)


def test_a_model_without_covariates_has_no_effects():
    with pytest.raises(sj.ModelError, match="no covariates"):
        sj.effects(sj.fit([1, 2], sj.Poisson(), 1), "z")


def test_the_plot_draws_the_estimates(driven):
    found = sj.effects(driven, "z")
    axes = plot.effects(found, figure=Figure())
    titles = ["rate", "probability from state 0", "probability from state 1", "stationary probability"]
    assert [ax.get_ylabel() for ax in axes] == titles
    (move,), (band,) = axes[1].lines, axes[1].collections
    assert move.get_ydata() == pytest.approx(found["matrix"].value[:, 0, 1])
    assert band.get_paths()[0].vertices[:, 1].max() == pytest.approx(found["matrix"].upper[:, 0, 1].max())
    (ax,) = plot.effects(sj.effects(driven, "site"), "stationary", figure=Figure())
    assert [label.get_text() for label in ax.get_xticklabels()] == SITES["site"]
    with pytest.raises(sj.SojournError, match="'start' does not follow 'z'"):
        plot.effects(found, "start")


def test_the_report_has_effects_and_keeps_the_fits_restrictions(visits):
    page = plot.report(visits, visits.given.x)
    assert all(f'alt="the effects of {name}"' in page for name in ("z", "interval"))
    assert all(words in page for words in ("5 parameters", "hazard ratio", "<td>fixed</td>"))
    assert page.count("Not shown") == 1  # the forecast


def test_plots_show_rates_and_leave_out_codes(visits):
    model, data = visits.model, visits.given.x
    generator = model.transitions.rates_at(COVARIATES["z"].mean())
    labels = [text.get_text() for text in plot.diagram(model, data, ax=Figure().add_subplot()).texts]
    assert labels == [f"{generator[0, 1]:.2g}", f"{generator[1, 0]:.2g}", "0", "1"]
    assert plot.densities(model, data, ax=Figure().add_subplot()).get_xlim()[1] < 5
    assert plot.paths(model, data, ax=Figure().add_subplot()).get_ylim()[1] < 5
