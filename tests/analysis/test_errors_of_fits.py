"""Standard errors of fits with covariates, restrictions, weights and continuous time."""

import pickle

import numpy as np
import pytest
from scipy.stats import norm

import sojourn as sj

MATRIX = [[0.9, 0.1], [0.2, 0.8]]
ILLNESS = np.array([[0, 0.3, 0.1], [0, 0, 0.4], [0, 0, 0]])
SEEN = sj.Categorical(np.eye(4), symbols=[1, 2, 3, 4])


def drawn(truth, n_sequences, n_rows, weights=None):
    rng, tables = np.random.default_rng(1000), []
    for seed in range(n_sequences):
        covariates = {"z": rng.normal(size=n_rows), "time": rng.uniform(0.5, 1.5, n_rows).cumsum()}
        has_covariates = truth.chain_covariates or truth.emission.column_schema.covariates
        tables.append(truth.sample(n_rows, seed, covariates if has_covariates else None)[0])
    return sj.Sequences(np.concatenate(tables), [len(own) for own in tables], weights=weights)


def brute_force(log_likelihood, origin, step=1e-3):
    """The standard errors of a function's arguments, from its second differences."""
    origin, steps = np.array(origin, float), step * np.eye(len(origin))
    hessian = [
        [
            sum(a * b * log_likelihood(origin + a * one + b * two) for a in (1, -1) for b in (1, -1))
            for two in steps
        ]
        for one in steps
    ]
    return np.sqrt(np.linalg.inv(-np.array(hessian) / (4 * step**2)).diagonal())


def check(fit, build, entries):
    """`build` makes the model from these entries of the fit, which are all that it left free."""
    estimates = [(sj.standard_errors(fit).estimate(name), index) for name, index in entries]
    assert len(entries) == fit.n_parameters
    origin = [own.value[index] for own, index in estimates]
    expected = brute_force(lambda v: build(v).log_likelihood(fit.given.x), origin)
    assert [own.error[index] for own, index in estimates] == pytest.approx(expected, rel=5e-3)


def rows(table, *names):
    return list(zip(*(table[name].tolist() for name in names), strict=True))


def illness(v):
    rates = np.array([[0, v[0], v[1]], [0, 0, v[2]], [0, 0, 0]])
    moves = sj.Rates(rates, covariates="z", coefficients=v[3] * (ILLNESS > 0))
    breath = sj.Coded(sj.Gaussian(v[4:6], [1, 1]), [999])
    return sj.HMM(moves, breath, start=[1, 0, 0], columns=["y", "z", "time"])


@pytest.fixture(scope="module")
def illness_fit():
    truth = illness([0.3, 0.1, 0.4, 0.5, 0, 3])
    return sj.fit(drawn(truth, 150, 6), truth, fixed="variance", shared="coefficients")


def test_rates_with_a_shared_hazard_ratio_match_second_differences(illness_fit):
    rates = [("rates", move) for move in [(0, 1), (0, 2), (1, 2)]]
    check(illness_fit, illness, [*rates, ("coefficients", (0, 1, 0)), ("mean", (0, 0)), ("mean", (1, 0))])


def test_what_does_not_exist_has_no_row_and_what_was_held_is_fixed(illness_fit):
    assert rows(sj.standard_errors(illness_fit).table, "parameter", "state", "note") == [
        ("mean", "0", ""),
        ("mean", "1", ""),
        ("sd", "0", "fixed"),
        ("sd", "1", "fixed"),
        ("start", "0", "fixed"),
        ("rate to 1", "0", ""),
        ("log rate to 1 per z", "0", ""),
        ("rate to 2", "0", ""),
        ("rate to 2", "1", ""),
        ("log rate to 2 per z", "0", ""),
        ("log rate to 2 per z", "1", ""),
    ]


@pytest.mark.parametrize("kind", [sj.Dense, sj.Sparse])
def test_a_forbidden_move_is_no_boundary(kind):
    truth = sj.HMM(kind([[0.9, 0.1], [0, 1]]), sj.Gaussian([0, 3], [1, 1]), start=[1, 0])
    errors = sj.standard_errors(sj.fit(drawn(truth, 20, 20), truth))
    listed = rows(errors.table, "parameter", "state")
    assert ("move to 0", "0") in listed
    assert not {("move to 0", "1"), ("expected duration", "1")} & set(listed)
    assert "boundary" not in repr(errors)
    assert errors.estimate("matrix").note.tolist() == [["", ""], ["fixed", "fixed"]]


def test_a_linked_family_with_a_held_slope_matches_second_differences():
    def build(v):
        rate = sj.Linear("z", intercept=v[:2], coefficients=[0, v[2]])
        return sj.HMM(MATRIX, sj.Poisson(rate=rate), start="uniform", columns=["y", "z"])

    truth = build([0, 2, 0.4])
    fit = sj.fit(drawn(truth, 1, 300), truth, fixed=["matrix", "coefficients[0]"])
    check(fit, build, [("intercept", 0), ("intercept", 1), ("coefficients", (1, 0))])
    ratios = sj.standard_errors(fit).ratios
    assert rows(ratios, "kind", "state", "note") == [("rate ratio", "0", "fixed"), ("rate ratio", "1", "")]


def test_a_start_by_covariates_under_weights_matches_second_differences():
    def build(v):
        start = sj.Linear("z", intercept=[0, v[0]], coefficients=[0, v[1]])
        return sj.HMM(MATRIX, sj.Gaussian(v[2:], [1, 1]), start=start, columns=["y", "z"])

    truth = build([0.5, 1, 0, 3])
    data = drawn(truth, 100, 3, weights=np.arange(100) % 4)
    fit = sj.fit(data, truth, fixed=["matrix", "variance"])
    check(fit, build, [("intercept", 1), ("coefficients", (1, 0)), ("mean", (0, 0)), ("mean", (1, 0))])


def test_a_mean_adjusted_autoregression_matches_second_differences():
    def build(v):
        return sj.HMM(
            [[v[0], 1 - v[0]], [1 - v[1], v[1]]], sj.MeanAdjusted(1, v[2:4], [v[4]], v[5]), "stationary"
        )

    truth = build([0.9, 0.8, 0, 3, 0.4, 1])
    entries = [("matrix", (0, 0)), ("matrix", (1, 1)), ("mean", 0), ("mean", 1), ("coefficients", (0, 0))]
    check(sj.fit(drawn(truth, 1, 400), truth), build, [*entries, ("variance", 0)])


def test_a_held_angle_is_fixed_and_the_other_may_pass_pi():
    truth = sj.HMM(MATRIX, sj.VonMises([0, np.pi], [5, 5]), start="uniform")
    mean = sj.standard_errors(sj.fit(drawn(truth, 1, 300), truth, fixed="mean[0]")).estimate("mean")
    assert mean.note.tolist() == ["fixed", ""]
    assert mean.upper[1] - mean.lower[1] == pytest.approx(2 * 1.96 * mean.error[1], rel=1e-3)
    assert max(-mean.lower[1], mean.upper[1]) > np.pi


def test_an_odds_ratio_is_that_of_the_two_by_two_table():
    counts = np.array([30, 10, 15, 25])
    data = {"y": np.repeat([0, 1, 0, 1], counts), "group": np.repeat(["a", "a", "b", "b"], counts)}
    errors = sj.standard_errors(sj.fit(data, sj.Bernoulli(sj.Linear("group")), 1, tol=1e-12))
    log_odds, error = np.log(5), np.sqrt((1 / counts).sum())
    (found,) = rows(errors.ratios, "value", "lower", "upper", "p_value")
    expected = [5, *np.exp(norm.interval(0.95, log_odds, error)), 2 * norm.sf(log_odds / error)]
    assert found == pytest.approx(expected, rel=1e-3)
    assert np.isnan(errors.table["p_value"]).sum() == len(errors.table["p_value"]) - 1
    assert "odds ratio, the exp of" in repr(errors)
    assert "0.0010" in errors._repr_html_()


def test_a_fit_brings_its_priors_and_needs_its_data_again_after_pickling():
    fit = sj.fit([1, 1], sj.Poisson(), 1, priors={"rate": sj.Prior(10.0, weight=2)})
    assert sj.standard_errors(fit)["rate"] == pytest.approx([(5.5 / 4) ** 0.5], rel=1e-3)
    again = pickle.loads(pickle.dumps(fit))
    assert sj.standard_errors(again, [1, 1])["rate"] == pytest.approx(sj.standard_errors(fit)["rate"])
    for subject in (again, fit.model):
        with pytest.raises(sj.SojournError, match="does not keep the data"):
            sj.standard_errors(subject)
    with pytest.raises(sj.ModelError, match="not of a list"):
        sj.standard_errors([1, 1])


def test_a_model_takes_the_restrictions_of_its_fit_and_no_others(illness_fit):
    model, data = illness_fit.model, illness_fit.given.x
    errors = sj.standard_errors(model, data, fixed="variance", shared="coefficients")
    assert errors["rates"] == pytest.approx(sj.standard_errors(illness_fit)["rates"], nan_ok=True)
    with pytest.raises(sj.ModelError, match=r"transitions\.rates is not as fixed= and shared= say"):
        sj.standard_errors(model, data, shared="rates")


def moves(*pairs):
    allowed = np.zeros((4, 4), bool)
    allowed[tuple(np.array(pairs).T - 1)] = True
    return allowed


def test_heart_transplants_match_msm(shared_data):
    table = np.genfromtxt(shared_data / "cav.csv", delimiter=",", names=True)
    data = sj.Sequences.from_table(table, by="PTNUM", time="years", columns="state")
    allowed = moves((1, 2), (1, 4), (2, 1), (2, 3), (2, 4), (3, 2), (3, 4))
    errors = sj.standard_errors(sj.fit(data, sj.HMM(sj.Rates(0.2 * allowed, exact=3), SEEN, [1, 0, 0, 0])))
    of_rates = [0.009023, 0.004763, 0.033922, 0.039583, 0.026055, 0.033081, 0.039389]
    assert errors["rates"][allowed] == pytest.approx(of_rates, rel=2e-3)
    assert errors["expected duration"][:3] == pytest.approx([0.33082, 0.12882, 0.27435], rel=2e-3)


def test_the_hazard_ratios_of_psoriatic_arthritis_match_msm(shared_data):
    table = np.genfromtxt(shared_data / "psor.csv", delimiter=",", names=True)
    data = sj.Sequences.from_table(table[~np.isnan(table["ollwsdrt"])], by="ptnum", time="months")
    model = sj.HMM(sj.Rates(0.1 * moves((1, 2), (2, 3), (3, 4)), covariates="hieffusn + ollwsdrt"), SEEN)
    fit = sj.fit(data, model, shared=["coefficients[hieffusn]", "coefficients[0:2, ollwsdrt]"])
    found = np.array(rows(sj.standard_errors(fit).ratios, "value", "lower", "upper"))
    expected = [[1.64597, 1.14831, 2.35933], [0.56520, 0.38535, 0.82898], [1.64085, 0.81544, 3.30176]]
    assert found[[0, 1, 5]] == pytest.approx(np.array(expected), rel=1e-3)


def test_a_taylor_rule_with_shared_slopes_matches_statsmodels(shared_data):
    table = np.genfromtxt(shared_data / "fedfunds.csv", delimiter=",", names=True)[3:]
    rule = sj.Regression("fedfunds", ["ogap", "inf"], lags=1)
    errors = sj.standard_errors(
        sj.fit(table, rule, 2, shared=["coefficients[ogap]", "coefficients[inf]", "variance"])
    )
    expected = [[0.028077, 0.030701, 0.034901], [0.028077, 0.030701, 0.033386]]
    assert errors["coefficients"][:, 0] == pytest.approx(np.array(expected), rel=1e-3)
    assert errors.table["p_value"][errors.table["parameter"] == "slope on ogap"] == pytest.approx(
        0.001476, rel=0.01
    )


def test_a_probability_estimated_at_zero_is_on_the_boundary():
    fit = sj.fit("aaab" * 10, sj.Categorical(symbols="abc"), 1)
    errors = sj.standard_errors(fit)
    assert fit.model.emission.probabilities[0, 2] == 0
    assert ("P(c)", 0, "boundary") in rows(errors.table, "parameter", "value", "note")
    assert errors.estimate("probabilities").note.tolist() == [["", "", "boundary"]]
    assert errors["probabilities"][0, :2] == pytest.approx((0.75 * 0.25 / 40) ** 0.5, rel=1e-3)
    assert errors.at_maximum


def test_a_state_that_shows_one_symbol_has_all_its_probabilities_on_the_boundary():
    data = sj.Sequences("aaaabcbb" * 10, labels=[0, 0, 0, 0, 1, 1, 1, 1] * 10)
    table = sj.standard_errors(sj.fit(data, sj.Categorical())).table
    notes = [note for title, note in rows(table, "parameter", "note") if title.startswith("P(")]
    assert notes == ["boundary", "boundary", "boundary", "", "boundary", ""]


def test_a_probability_given_as_zero_has_no_row():
    fit = sj.fit("aaab" * 10, sj.Categorical([[0.5, 0.5, 0]], "abc"), 1)
    assert [title for title in sj.standard_errors(fit).table["parameter"] if "P(" in title] == [
        "P(a)",
        "P(b)",
    ]


def test_given_and_estimated_zeros_are_told_apart_after_reordering():
    data = sj.Sequences("aabbddda" * 10, labels=[0, 0, 0, 0, 1, 1, 1, 1] * 10)
    given = sj.HMM(MATRIX, sj.Categorical([[0.4, 0.4, 0.2, 0], [0.4, 0, 0.2, 0.4]], "abcd"))
    found = rows(sj.standard_errors(sj.fit(data, given)).table, "parameter", "state", "note")
    assert {("P(c)", "0", "boundary"), ("P(c)", "1", "boundary")} <= set(found)
    assert not {("P(d)", "0"), ("P(b)", "1")} & {row[:2] for row in found}
    turned = sj.standard_errors(sj.fit("aabbddda" * 10, given, order_by="-P(d)")).table
    assert not {("P(d)", "1"), ("P(b)", "0")} & set(rows(turned, "parameter", "state"))
