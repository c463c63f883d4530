"""From a raw signal with some labels to labelled segments and their accuracy."""

import shlex
from pathlib import Path

import numpy as np
import pytest


def recording(seed):
    """Two people, each at rest, walking and at rest again; only the spread of the signal tells which."""
    rng = np.random.default_rng(seed)
    doing = np.repeat(["rest", "walk", "rest"], [100, 100, 105])
    lines = (
        f"{person},{rng.normal(0, 1 if now == 'walk' else 0.02)},{'' if row % 100 < 20 else now}\n"
        for person in "ab"
        for row, now in enumerate(doing)
    )
    return "person,force,doing\n" + "".join(lines)


@pytest.fixture
def fitted(run):
    run("fit - --labels doing --by person --window 20 --restarts 1 -o m.json --plot m.png", recording(0))
    Path("new.csv").write_text(recording(1))


def test_the_model_remembers_its_window(run, fitted):
    shown = run("show m.json").out
    assert "force, in windows of 20 rows" in shown
    assert "expected duration (windows)" in shown
    assert run("decode m.json new.csv --segments").out.splitlines()[1:5] == [
        "a,rest,1,100,100",
        "a,walk,101,200,100",
        "a,rest,201,305,105",
        "b,rest,306,405,100",
    ]
    rows = run("decode m.json new.csv --probabilities smoothed").rows
    assert len(rows) == 610
    assert all(row["doing"] in ("", row["state"]) and float(row[f"p_{row['state']}"]) > 0.5 for row in rows)


def test_the_confusion_table_counts_rows(run, fitted):
    lines = recording(1).splitlines()
    lines[21:24] = [lines[21].replace("rest", "Walk"), lines[22].replace("rest", "swim"), lines[23].upper()]
    table = "\n".join(lines).replace("A,", "a,")
    result = run("evaluate m.json - --json", table)
    assert "no state 'swim'" in result.err
    assert result.json["names"] == ["rest", "walk", "swim"]
    assert result.json["confusion"] == [[318, 0, 0], [1, 160, 0], [1, 0, 0]]
    assert result.json["recall"] == pytest.approx([1, 160 / 161, 0])
    assert result.json["precision"] == [pytest.approx(318 / 320), 1, None]
    assert run("evaluate m.json - --only walk", table).out.startswith("accuracy 99.38% (160 of 161 ")
    assert "no row has the label 'run'" in run("evaluate m.json new.csv --only walk,run").error


def test_evaluating_needs_labels_that_are_states(run, fitted):
    assert "--labels" in run("evaluate m.json - --by p", "p,force\n" + "a,1\na,2\n" * 10).error
    assert "are not the model's states" in run("evaluate casino.json - --labels s", "toss,s\nH,x\n").error


def test_new_people_are_recognised(run, shared_data):
    train, test = (shlex.quote(str(shared_data / f"hapt_{part}.csv")) for part in ("train", "test"))
    run(f"fit {train} -c ax,ay,az --labels activity --by user --window 50 --restarts 1 -o m.json")
    basic = "walking,walking_upstairs,walking_downstairs,sitting,standing,laying"
    assert run(f"evaluate m.json {test} --only {basic} --json").json["accuracy"] > 0.787
