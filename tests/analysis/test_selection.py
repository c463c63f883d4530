import warnings

import numpy as np
import pytest

import sojourn as sj

TRUTH = sj.HMM([[0.9, 0.1], [0.2, 0.8]], sj.Poisson([2.0, 12.0]))
COUNTS = TRUTH.sample(300, seed=1)[0]
QUICK = {"restarts": 2, "max_iter": 50}


def test_the_earthquakes_have_three_states(shared_data):
    counts = np.loadtxt(shared_data / "earthquakes.csv", delimiter=",", skiprows=1)[:, -1]
    chosen = sj.select(counts, sj.Poisson(), states=range(1, 5))
    assert chosen.best.model.n_states == 3
    assert chosen.table["aic"].argmin() == 2
    assert (chosen.table["aic"][2], chosen.table["bic"][2]) == pytest.approx((676.92, 700.98), abs=0.01)


def test_the_table_holds_each_fit_in_order():
    chosen = sj.select(COUNTS, sj.Poisson(), [3, 1, 2, 2], start="free", **QUICK)
    assert chosen.table["states"].tolist() == [1, 2, 3]
    assert chosen.best is chosen.fits[2]
    assert chosen.table["bic"][1] == sj.fit(COUNTS, sj.Poisson(), 2, start="free", **QUICK).bic
    assert "BIC chooses 2 states." in repr(chosen)
    assert "<td>best</td>" in chosen._repr_html_()


def test_a_lone_sequence_holds_out_its_end():
    chosen = sj.select(COUNTS, sj.Poisson(), [1, 2], criterion="held_out", **QUICK)
    earlier = sj.fit(COUNTS[:240], sj.Poisson(), 2, start="stationary", **QUICK).model
    assert chosen.table["held_out"][1] == pytest.approx(earlier.trellis(COUNTS).log_scales[240:].sum())
    assert (chosen.best.model.n_states, chosen.best.n_rows) == (2, 300)


def test_several_sequences_hold_out_the_last_whole():
    parts = np.split(COUNTS, [100, 190])
    chosen = sj.select(parts, sj.Poisson(), [2], held_out=0.3, **QUICK)
    earlier = sj.fit(parts[:2], sj.Poisson(), 2, **QUICK).model
    assert chosen.table["held_out"][0] == pytest.approx(earlier.log_likelihood(parts[2]))


def test_a_source_of_parts_is_fitted_like_the_same_sequences_but_cannot_be_split():
    parts = np.split(COUNTS, [100])
    source = [sj.Sequences(part) for part in parts]
    expected = sj.select(parts, sj.Poisson(), [1, 2], **QUICK).table["bic"]
    assert sj.select(source, sj.Poisson(), [1, 2], **QUICK).table["bic"] == pytest.approx(expected, abs=1e-3)
    with pytest.raises(sj.SojournError, match="needs the data in memory"):
        sj.select(source, sj.Poisson(), held_out=0.2)


def test_a_collapsed_fit_loses_whatever_its_likelihood():
    values = np.random.default_rng(0).normal(size=140)
    values[::20] = 9
    with warnings.catch_warnings():
        warnings.simplefilter("error", sj.FitWarning)
        chosen = sj.select(values, sj.Gaussian(), [1, 2], **QUICK)
    assert chosen.table["collapsed"].tolist() == [False, True]
    assert chosen.table["bic"].argmin() == 1
    assert chosen.best is chosen.fits[1]


def test_exact_levels_are_counted_as_states():
    values = np.choose(np.arange(300) // 25 % 3, [0, 5, np.random.default_rng(0).normal(1500, 40, 300)])
    with pytest.warns(sj.FitWarning, match="exact level"):
        chosen = sj.select(values, sj.Gaussian(), range(1, 5), restarts=4)
    assert chosen.best is chosen.fits[3]


def test_rounding_adds_no_states():
    values = np.random.default_rng(1).normal(np.arange(600) // 50 % 2 * 5, 0.3).round()
    assert sj.select(values, sj.Gaussian(), range(1, 5), restarts=6).best.model.n_states == 2


def test_a_symbol_only_in_the_held_out_rows_cannot_decide():
    with pytest.raises(sj.DataError, match="impossible under every model"):
        sj.select("abba" * 10 + "c", sj.Categorical(), [1, 2], criterion="held_out", **QUICK)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"states": 3}, "numbers to try"),
        ({"states": []}, "from 1 to 200"),
        ({"states": range(1, 10**12)}, "from 1 to 200"),
        ({"states": [0, 1]}, "states is 0"),
        ({"criterion": "hqc"}, "'hqc'"),
        ({"checkpoint": sj.Checkpoint("fit.json")}, "keeps one fit"),
        ({"held_out": 20}, "between 0 and 1"),
        ({"held_out": 1e-9}, "too few"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(sj.SojournError, match=message):
        sj.select(COUNTS, sj.Poisson(), **arguments)
