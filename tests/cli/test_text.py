"""Users' text stays text in a spreadsheet, and reads back as it was."""

import csv
import io
import os
import subprocess
import sys
from pathlib import Path

import duckdb
import numpy as np
import pytest

import sojourn as sj
from sojourn.files import model_file
from sojourn.tables.formula_escaping import escape_formula, escape_formula_sql, restored, restored_sql

SYMBOLS = ["--", "=1+1", "'=1+1", "@a", "+x", "-", "'tis", "é→"]


@pytest.fixture
def model(run):
    emission = sj.Categorical(
        np.random.default_rng(0).dirichlet(np.full(len(SYMBOLS), 9), 2), symbols=SYMBOLS
    )
    model = sj.HMM([[0.8, 0.2], [0.3, 0.7]], emission, states=["=low", "high"], columns=["=sign"])
    model_file.save(model, "m.json", recipe={"columns": ["=sign"], "by": "@id", "time": "-t"})
    rows = [
        f"{key},{t},{symbol},=A1,-1.5e-3" for key in ("=1+1", "-b") for t, symbol in enumerate(["--", "@a"])
    ]
    Path("t.csv").write_text("\n".join(["@id,-t,=sign,+note,size", *rows, ""]), "utf-8")
    return model


def test_defusing_is_undone_alike_in_python_and_sql():
    rng, letters = np.random.default_rng(0), list("''=+-@ \t\n1.,ea$€")
    texts = ["".join(rng.choice(letters, rng.integers(0, 5))) for _ in range(3000)]
    query = f"SELECT {escape_formula_sql('t')}, {restored_sql('t')} FROM (SELECT unnest(?) AS t)"
    assert duckdb.execute(query, [texts]).fetchall() == [(escape_formula(t), restored(t)) for t in texts]
    assert [restored(escape_formula(text)) for text in texts] == texts


def test_signed_numbers_stay_numbers():
    numbers = ["-1", "+.5", "-1,5", "-1.5E-03", " -2", "-1 234,5 €", "-$3.50", "-5%", "-"]
    assert list(map(escape_formula, numbers)) == numbers
    formulas = ["-1+1", "-e1", "+A1", " =1", "\t1", "-1e5e5"]
    assert list(map(escape_formula, formulas)) == [f"'{text}" for text in formulas]


@pytest.mark.parametrize(
    "command",
    [
        "decode m.json t.csv --probabilities smoothed",
        "decode m.json t.csv --segments",
        "decode m.json t.csv --part-rows 2",
        "decode m.json t.csv --segments --part-rows 2",
        "paths m.json t.csv",
        "residuals m.json t.csv",
        "forecast m.json t.csv",
        "watch m.json t.csv",
    ],
)
def test_no_cell_is_a_formula(run, model, command):
    done = run(command)
    assert {row["'@id"] for row in done.rows} == {"'=1+1", "'-b"}
    assert {row.get("size", "-1.5e-3") for row in done.rows} == {"-1.5e-3"}
    assert {row.get("state", "high") for row in done.rows} <= {"'=low", "high"}
    for row in csv.reader(io.StringIO(done.out)):
        assert [cell for cell in row if escape_formula(cell) != cell and not cell.startswith("'")] == []


def test_output_reads_back_as_the_same_symbols_keys_and_states(run, model):
    assert run("decode m.json t.csv -o out.csv").status == 0
    assert run("score m.json out.csv --json").json == run("score m.json t.csv --json").json
    assert run("decode m.json out.csv --segments").out == run("decode m.json t.csv --segments").out
    assert run("evaluate m.json out.csv --labels state --json").json["accuracy"] == 1
    assert run("decode m.json out.csv -o out.parquet").status == 0
    assert duckdb.execute("""SELECT "@id", "=sign" FROM 'out.parquet'""").fetchall()[0] == ("=1+1", "--")


def test_a_sample_scores_as_it_was_drawn(run, model):
    assert run("sample m.json -n 200 --seed 1 -o drawn.csv").status == 0
    drawn, _ = model.sample(200, seed=1)
    assert set(drawn) == set(SYMBOLS)
    expected = pytest.approx(model.log_likelihood(drawn))
    assert run("score m.json drawn.csv --json").json["log_likelihood"] == expected
    assert float(run("watch m.json drawn.csv").rows[-1]["log_likelihood"]) == expected


def test_watch_writes_utf_8_in_any_locale(model):
    command = [sys.executable, "-m", "sojourn", "watch", "m.json", "--file-order"]
    rows, environment = "@id,=sign\na,é→\n".encode(), os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run(command, input=rows, env=environment, capture_output=True, check=True)
    assert done.stdout.decode().splitlines()[1].startswith("a,é→,")


def test_a_wide_table_is_written_back_with_its_formulas_and_empty_cells(run, tmp_path):
    header, row = ["x", *(f"v{i}" for i in range(150))], ["H", "=1+1", "", *["-2.5"] * 148]
    (tmp_path / "wide.csv").write_text("\n".join(map(",".join, [header, row, row, []])))
    first = run("decode casino.json wide.csv -c x").out.splitlines()[1]
    assert first.split(",") == ["H", "'=1+1", *row[2:], "loaded"]
