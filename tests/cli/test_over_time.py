"""What a row's result may depend on: no later row if it is filtered, and the earlier file with --after."""

import datetime
import json
from pathlib import Path

import numpy as np
import pytest

import sojourn as sj
from sojourn.files import model_file

HEADER = "day,shop,x,z"
MOVES = [[0.8, 0.2], [0.3, 0.7]]
WINDOW = 5
SUMMARIES = ["x_mean", "x_sd", "x_roughness", "x_skew"]
LEVELS = sj.Gaussian([9, 11], [9, 9])
CHANGES = sj.Gaussian([0, 0], [0.1, 4])
SHAPES = sj.Gaussian([[9, 1, 1, 0], [11, 2, 1.5, 0]], np.full((2, 4), 30.0))
LAGGED = sj.Regression("x", ["z"], 2, None, [0, 0.1], [[0.1, 0.3, 0.1], [0, -0.5, 0.2]], [0.05, 0.2])
DRIVEN = sj.Logistic("z", [[0, -1], [-1, 0]], [[0, 1], [-1, 0]])

MODELS = {
    "levels": (sj.HMM(MOVES, LEVELS), {}),
    "ends": (sj.HMM([[0.8, 0.19], [0.2, 0.3]], LEVELS, end=[0.01, 0.5]), {}),
    "diff": (sj.HMM(MOVES, CHANGES), {"transform": "diff"}),
    "lags": (sj.HMM(MOVES, LAGGED), {"transform": "log-return", "covariates": ["z"]}),
    "driven": (sj.HMM(DRIVEN, CHANGES, columns=["x", "z"]), {"transform": "diff", "covariates": ["z"]}),
    "window": (sj.HMM(MOVES, SHAPES, columns=SUMMARIES), {"window": WINDOW}),
    "diff window": (sj.HMM(MOVES, SHAPES, columns=SUMMARIES), {"window": WINDOW, "transform": "diff"}),
}


def save_model(name, by):
    model, recipe = MODELS[name]
    model_file.save(model, "m.json", recipe={"columns": ["x"], "time": "day", "by": by, **recipe})


def draw_rows(rng, count=60):
    """Oldest first. Shop c opens late, and a tenth of the values are blank."""
    rows = []
    for at in range(count):
        day = datetime.date(2024, 1, 1) + datetime.timedelta(at)
        shop = rng.choice(["a", "b", "c"][: 2 if at < 40 else 3])
        x = "" if at > 3 and rng.random() < 0.1 else f"{rng.uniform(6, 14):.3f}"
        rows.append(f"{day},{shop},{x},{rng.normal():.3f}")
    return rows


def save(name, rows, header=HEADER):
    Path(name).write_text("\n".join([header, *rows, ""]), "utf-8")


def assert_same(found, expected):
    assert len(found) == len(expected) > 0
    for one, other in zip(found, expected, strict=True):
        assert list(one) == list(other)
        for name, cell in one.items():
            if cell != other[name]:
                assert name.startswith(("p_", "residual", "mean", "q")), (name, one, other)
                assert float(cell) == pytest.approx(float(other[name]), abs=1e-10)


@pytest.mark.parametrize("by", [None, "shop"])
@pytest.mark.parametrize("name", MODELS)
def test_no_filtered_column_depends_on_a_later_row(run, name, by):
    rng = np.random.default_rng(list(MODELS).index(name))
    save_model(name, by)

    def filtered(rows):
        save("t.csv", rows)
        return run("decode m.json t.csv --probabilities filtered").rows

    rows = draw_rows(rng)
    whole = filtered(rows)
    for cut in (4, *rng.integers(5, len(rows), 2)):
        assert_same(filtered(rows[:cut]), whole[:cut])
        assert_same(filtered(rows[:cut] + draw_rows(rng)[cut:])[:cut], whole[:cut])
    answered = [row for row in whole if row["state"]]
    assert len(answered) >= len(rows) - 3 * WINDOW
    assert all(float(row[f"p_{row['state']}"]) >= 0.5 for row in answered)


def test_a_filtered_row_shows_the_last_window_to_have_ended(run):
    save_model("diff window", None)
    save("t.csv", draw_rows(np.random.default_rng(0), 24))
    live = run("watch m.json t.csv").rows
    assert [at for at, row in enumerate(live) if row["state"]] == [5, 10, 15, 20]
    found = run("decode m.json t.csv --probabilities filtered").rows
    assert [row["state"] + row["p_0"] for row in found[:5]] == [""] * 5
    held = [float(live[at - at % 5]["p_0"]) for at in range(5, 24)]
    assert [float(row["p_0"]) for row in found[5:]] == pytest.approx(held)


@pytest.mark.parametrize("name", ["diff", "window"])
def test_segments_pictures_and_parts_have_the_filtered_states(run, monkeypatch, name):
    save_model(name, "shop")
    save("t.csv", draw_rows(np.random.default_rng(1)))
    command = "decode m.json t.csv --probabilities filtered"
    rows = run(command).rows
    states = [
        row["state"] for row in sorted(rows, key=lambda row: row["shop"] != rows[0]["shop"]) if row["state"]
    ]
    assert [row["state"] for row in rows] != [row["state"] for row in run("decode m.json t.csv").rows]
    assert_same(run(f"{command} --part-rows 10").rows, rows)

    segments = run(f"{command} --segments").rows
    assert run(f"{command} --segments --part-rows 10").rows == segments
    assert sum(int(stay["length"]) for stay in segments) == len(states)
    for stay in segments:
        own = [r for r in rows if r["shop"] == stay["shop"] and stay["first"] <= r["day"] <= stay["last"]]
        assert [row["state"] for row in own] == [stay["state"]] * int(stay["length"])

    drawn = []
    monkeypatch.setattr("sojourn.plot.regimes", lambda columns, states, *_, **__: drawn.extend(states))
    assert run(f"{command} --plot p.png").status == 0
    assert list(map(str, drawn)) == [stay["state"] for stay in segments for _ in range(int(stay["length"]))]


def test_a_file_shorter_than_a_window_has_no_filtered_states(run):
    save_model("window", None)
    save("t.csv", draw_rows(np.random.default_rng(0), 3))
    assert run("decode m.json t.csv --probabilities filtered --segments").rows == []
    assert "no window has ended" in run("decode m.json t.csv --probabilities filtered --plot p.png").error


@pytest.mark.parametrize("transform", ["diff", "log-return"])
def test_a_difference_is_taken_from_the_last_known_value(run, transform):
    prices = {"a": [10, "", "", 8, 9, ""], "b": ["", 5, "", 6]}
    save("t.csv", [f"{shop},{x}" for shop, own in prices.items() for x in own], "shop,x")
    model = sj.HMM(MOVES, CHANGES)
    model_file.save(model, "m.json", recipe={"columns": ["x"], "by": "shop", "transform": transform})
    scale = np.log if transform == "log-return" else np.asarray
    (fall, rise), (jump,) = np.diff(scale([10, 8, 9])), np.diff(scale([5, 6]))
    each = [np.array([np.nan, np.nan, fall, rise, np.nan]), np.array([np.nan, np.nan, jump])]
    expected = pytest.approx(model.log_likelihood(each))

    assert run("score m.json t.csv --json").json["log_likelihood"] == expected
    assert run("score m.json t.csv --json --part-rows 3").json["log_likelihood"] == expected
    for rows in (["a,10", "a,"], ["a,", "a,8", "a,9", "a,", "b,", "b,5", "b,"], ["b,6"]):
        assert run("watch m.json --state s.json", "\n".join(["shop,x", *rows])).status == 0
    saved = json.loads(Path("s.json").read_text())["sequences"].values()
    assert sum(own["filter"]["log_likelihood"] for own in saved) == expected


@pytest.mark.parametrize("by", [None, "shop"])
@pytest.mark.parametrize("name", MODELS)
def test_two_files_are_decoded_as_one(run, name, by):
    save_model(name, by)
    rows, cut = draw_rows(np.random.default_rng(2)), 33
    save("all.csv", rows)
    save("old.csv", rows[:cut][::-1])
    save("new.csv", rows[cut:])
    for options in ("--probabilities filtered", "--probabilities smoothed"):
        whole = run(f"decode m.json all.csv {options}").rows
        assert_same(run(f"decode m.json new.csv --after old.csv {options}").rows, whole[cut:])


@pytest.mark.parametrize("by", [None, "shop"])
@pytest.mark.parametrize("name", ["levels", "diff", "lags", "driven"])
def test_the_scores_of_two_files_add_up(run, name, by):
    save_model(name, by)
    rows = draw_rows(np.random.default_rng(2))
    rows[:2] = [row.replace(",a,", ",gone,").replace(",b,", ",gone,") for row in rows[:2]]
    for file, own in {"all.csv": rows, "old.csv": rows[:33], "new.csv": rows[33:]}.items():
        save(file, own)
    whole, old, new = (
        run(f"score m.json {data} --json").json for data in ("all.csv", "old.csv", "new.csv --after old.csv")
    )
    assert new["log_likelihood"] == pytest.approx(whole["log_likelihood"] - old["log_likelihood"])
    assert (new["n_rows"], new["n_sequences"]) == (whole["n_rows"] - old["n_rows"], 3 if by else 1)


def test_a_window_across_the_two_files_is_scored_with_the_later(run):
    save_model("window", None)
    rows = draw_rows(np.random.default_rng(4))
    files = {"all.csv": rows, "ended.csv": rows[:30], "old.csv": rows[:33], "new.csv": rows[33:]}
    for file, own in files.items():
        save(file, own)
    whole, ended, new = (
        run(f"score m.json {data} --json").json
        for data in ("all.csv", "ended.csv", "new.csv --after old.csv")
    )
    assert new["log_likelihood"] == pytest.approx(whole["log_likelihood"] - ended["log_likelihood"])
    assert new["n_rows"] == 6


def test_the_other_commands_go_on_from_earlier_rows(run):
    save_model("lags", None)
    rows = [f"{row},{at % 2}" for at, row in enumerate(draw_rows(np.random.default_rng(3)))]
    for name, own in {"all.csv": rows, "old.csv": rows[:57], "new.csv": rows[57:]}.items():
        save(name, own, f"{HEADER},truth")
    after = "m.json new.csv --after old.csv"
    assert_same(run(f"residuals {after}").rows, run("residuals m.json all.csv").rows[57:])
    save("plan.csv", ["0.5"], "z")
    whole = run("forecast m.json all.csv --future plan.csv").rows
    assert_same(run(f"forecast {after} --future plan.csv").rows, whole)
    right = [row["state"] == row["truth"] for row in run("decode m.json all.csv").rows[57:]]
    found = run(f"evaluate {after} --labels truth --json").json
    assert (found["n_rows"], found["accuracy"]) == (3, np.mean(right))
    segments = run(f"decode {after} --segments").rows
    assert (segments[0]["first"], sum(int(stay["length"]) for stay in segments)) == (rows[57][:10], 3)


def test_one_blank_row_can_follow_a_file(run):
    save_model("diff", None)
    save("old.csv", ["2024-01-01,a,1,0", "2024-01-02,a,9,0"])
    save("new.csv", ["2024-01-03,a,,0"])
    (row,) = run("decode m.json new.csv --after old.csv --probabilities filtered").rows
    assert float(row["p_1"]) == pytest.approx(0.7)


@pytest.mark.parametrize(
    ("header", "row", "options", "message"),
    [
        (
            HEADER,
            "2024-01-05,a,2,0",
            "",
            "new.csv, row 2, column 'day': '2024-01-05' is not later than old.csv, row 2",
        ),
        ("shop,x", "a,2", "", "old.csv: there is no column 'day', which the model takes the time from"),
        (HEADER, "2024-01-01,a,two,0", "", "old.csv, row 2, column 'x'"),
        (HEADER, "2024-01-01,a,2,0", "-o old.csv", "old.csv"),
        (HEADER, "2024-01-01,a,2,0", "--part-rows 1", "--after needs all rows in memory"),
    ],
)
def test_earlier_rows_that_do_not_fit_are_refused(run, header, row, options, message):
    save_model("levels", "shop")
    save("old.csv", [row], header)
    save("new.csv", ["2024-01-05,a,1,0", "2024-01-02,b,1,0"])
    assert message in run(f"decode m.json new.csv --after old.csv {options}").error


@pytest.mark.parametrize("command", ["decode", "score"])
def test_an_impossible_earlier_row_is_named_in_its_own_file(run, command):
    save("old.csv", ["H", "edge", "H"], "toss")
    save("new.csv", ["H", "T", "H"], "toss")
    assert "old.csv, row 3" in run(f"{command} casino.json new.csv --after old.csv").error
