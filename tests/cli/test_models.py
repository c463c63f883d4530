"""The commands that take a model: score, decode, sample and show."""

import json
from pathlib import Path

import numpy as np
import pytest

import sojourn as sj

TOSSES = "HHHHHHHHHTTHTTHT"
TABLE = "toss\n" + "\n".join(TOSSES)


def test_score_agrees_with_the_library(run):
    expected = sj.load("casino.json").log_likelihood(TOSSES)
    assert run("score casino.json - --json", TABLE).json["log_likelihood"] == pytest.approx(expected)
    assert f"{expected:.6f}" in run("score casino.json -", TABLE).out


def test_an_impossible_sequence(run):
    table = "toss\nH\nedge\nT\n"
    assert "-inf" in run("score casino.json -", table).out
    scored = run("score casino.json - --json", table).json
    assert (scored["log_likelihood"], scored["possible"]) == (None, False)
    assert "standard input, row 3:" in run("decode casino.json - -o out.csv", table).error
    assert not Path("out.csv").exists()


def test_an_unknown_symbol_is_named(run):
    assert "row 3: column 'toss' has 'X'" in run("score casino.json -", "toss\nH\nX\n").error


@pytest.mark.parametrize("method", ["viterbi", "posterior"])
@pytest.mark.parametrize(("kind", "infer"), [("smoothed", sj.HMM.smooth), ("filtered", sj.HMM.filter)])
def test_decoded_rows_stay_in_file_order(run, method, kind, infer):
    model = sj.load("casino.json")
    lines = [f"2024-01-{day + 1:02},{toss}" for day, toss in enumerate(TOSSES)][::-1]
    rows = run(
        f"decode casino.json - --method {method} --probabilities {kind}", "\n".join(["day,toss", *lines])
    ).rows
    assert [f"{row['day']},{row['toss']}" for row in rows] == lines
    states = model.decode(TOSSES, method=method).states
    assert [row["state"] for row in rows[::-1]] == [("fair", "loaded")[state] for state in states]
    assert [float(row["p_loaded"]) for row in rows[::-1]] == pytest.approx(infer(model, TOSSES)[:, 1])


def test_segments_end_with_their_sequence(run):
    table = "id,toss\n" + "a,H\nb,H\n" * 3
    assert run("decode casino.json - --by id --segments", table).out.splitlines() == [
        "id,state,first,last,length",
        "a,loaded,1,5,3",
        "b,loaded,2,6,3",
    ]


def test_a_row_with_no_return_has_no_state(run):
    run("fit gdp.csv --transform log-return -k 2 -o gdp.json")
    first, second, *others = run("decode gdp.json gdp.csv").rows
    assert first == {"quarter": "1959Q1", "realgdp": "2710.349", "state": ""}
    assert second["state"] != ""
    assert len(others) == 201


def test_columns_are_found_by_name_in_any_case_or_order(run):
    rng = np.random.default_rng(0)
    a, b = rng.normal(0, 1, 30), rng.normal(50, 5, 30)
    fit = sj.fit(sj.Sequences({"a": a, "b": b}), sj.Gaussian(), states=1)
    sj.save(fit.model, "two.json")
    body = "".join(f"{y},{x}\n" for x, y in zip(a, b, strict=True))
    for options, header in [("", "B,A"), ("-c B -c A", "B,A"), ("-c p -c q", "q,p")]:
        scored = run(f"score two.json - --json {options}", f"{header}\n{body}").json
        assert scored["log_likelihood"] == pytest.approx(fit.log_likelihood)
    assert "expects 2 columns" in run("score two.json - -c a", f"b,a\n{body}").error


def test_decode_draws_and_never_overwrites_the_model(run):
    assert run("decode casino.json - -o out.csv --plot out.svg", TABLE).status == 0
    assert "<svg" in Path("out.svg").read_text()
    assert "would overwrite the input" in run("decode casino.json - -o casino.json", TABLE).error


def test_a_warning_is_one_line(run):
    result = run("decode casino.json - -c toss", "toss,state\nH,Ohio\nT,Utah\n")
    assert result.err == "warning: there is already a column 'state', so the next is 'state_2'\n"


def test_a_sample_is_repeatable_and_can_be_scored(run):
    sample = run("sample casino.json -n 20 --sequences 3 --seed 1")
    assert [row["sequence"] for row in sample.rows] == ["1"] * 20 + ["2"] * 20 + ["3"] * 20
    assert {row["state"] for row in sample.rows} == {"fair", "loaded"}
    assert sample.out == run("sample casino.json -n 20 --sequences 3 --seed 1").out
    assert sample.out != run("sample casino.json -n 20 --sequences 3 --seed 2").out
    assert run("score casino.json - -c value --by sequence --json", sample.out).json["n_sequences"] == 3


def test_sampled_returns_are_not_named_as_prices(run):
    run("fit gdp.csv --transform log-return -k 1 -o gdp.json")
    assert list(run("sample gdp.json -n 2").rows[0]) == ["realgdp_log_return", "state"]


def test_an_absurd_sample_is_refused(run):
    assert "too many" in run("sample casino.json -n 1000000 --sequences 1000000").error


def test_show(run):
    assert run("show casino.json").out == f"{sj.load('casino.json')}\n"
    assert "gdp.csv" in run("show gdp.csv").error


def test_a_bad_recipe_is_named(run):
    saved = json.loads(Path("casino.json").read_text())
    Path("casino.json").write_text(json.dumps(saved | {"recipe": {"transform": "sqrt"}}))
    assert "casino.json: the recipe's 'transform' is 'sqrt'" in run("show casino.json").error


def test_text_is_not_written_under_the_name_of_a_workbook(run):
    assert "not .xlsx" in run("decode casino.json - -o out.xlsx", TABLE).error
    assert not Path("out.xlsx").exists()


@pytest.mark.parametrize("command", ["sample casino.json -n 200", "paths casino.json tosses.csv --sample 3"])
def test_draws_are_fresh_unless_seeded(run, command):
    Path("tosses.csv").write_text("toss\n" + "H\nH\nT\n" * 70)
    assert run(command).rows != run(command).rows
    assert run(f"{command} --seed 0").rows == run(f"{command} --seed 0").rows
