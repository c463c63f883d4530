"""Files read in parts, here or by workers, give what one file gives in memory."""

import json
import shlex
from pathlib import Path

import duckdb
import numpy as np
import pytest

import sojourn as sj
from sojourn.cli import inputs, main
from sojourn.tables import series
from sojourn.tables.numbers import read_number_columns
from sojourn.tables.partitioned import glob, on_disk

READ = "--by id --time t -c x"


@pytest.fixture
def run(capsys, monkeypatch, tmp_path, events, start):
    """Run a command beside whole.parquet, the same rows as events/*.parquet, and the model start.json."""
    monkeypatch.chdir(tmp_path)
    Path("events").mkdir()
    events.to_parquet("whole.parquet")
    for name, rows in {"2": events[:700], "3": events[:0], "10": events[700:]}.items():
        rows[rows.columns[:: -1 if name == "10" else 1]].to_parquet(f"events/{name}.parquet", index=False)
    sj.save(start.replace(states=("=low", "high")), "start.json")

    def run(command, status=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main(shlex.split(command))
        out, err = capsys.readouterr()
        assert (stopped.value.code or 0) == status, err
        return err if status else out

    return run


@pytest.fixture(params=["here", "on workers"])
def parted(request):
    if request.param == "here":
        return "--part-rows 900"
    return f"--scheduler {request.getfixturevalue('client').scheduler.address}"


def assert_same_json(found, expected):
    found, expected = json.loads(found), json.loads(expected)
    assert found.pop("recipe", None) == expected.pop("recipe", None)
    assert found == pytest.approx(expected, rel=1e-9)


def test_fit_and_score(run, parted):
    options = f"{READ} -k 2 --restarts 2 --json"
    assert_same_json(
        run(f"fit events/*.parquet {parted} {options} -o a.json"),
        run(f"fit whole.parquet {options} -o b.json"),
    )
    np.testing.assert_allclose(sj.load("a.json").to_vector(), sj.load("b.json").to_vector(), rtol=1e-9)
    assert_same_json(
        run(f"score a.json events/*.parquet {parted} --json"), run("score a.json whole.parquet --json")
    )


@pytest.mark.parametrize(
    "options",
    [
        f"{READ} --from start.json --transform diff",
        f"{READ} -k 2 --restarts 1 --window 8",
        f"{READ} --labels known --restarts 1",
        "--by id --time t -c x,known -k 1-2 --restarts 1",
        "-c x --file-order --from start.json --files joined",
    ],
)
def test_the_recipe_is_followed(run, options):
    found = run(f"fit events/*.parquet --part-rows 900 --max-iter 2 {options}")
    assert found == run(f"fit whole.parquet --max-iter 2 {options}").replace("whole", "events/*")


def test_defaults_go_by_every_part(run):
    rows = [f"{i // 4},{i % 2 if i < 11 else 7},{'ab'[i % 2] if i > 7 else ''}" for i in range(12)]
    Path("late.csv").write_text("\n".join(["id,x,known", *rows]))
    found = run("fit late.csv --by id -c x --labels known --part-rows 4 --max-iter 1 --restarts 1")
    assert "Gaussian HMM with 2 states" in found


@pytest.mark.parametrize("options", [f"{READ} --probabilities filtered", f"{READ} --segments"])
def test_decode(run, parted, options):
    run(f"decode start.json events/*.parquet {parted} {options} -o parted.csv")
    run(f"decode start.json whole.parquet {options} -o whole.csv")
    found, expected = (duckdb.read_csv(name).df() for name in ("parted.csv", "whole.csv"))
    pytest.importorskip("pandas").testing.assert_frame_equal(found, expected, rtol=1e-9)
    assert "'=low" in set(found.state)
    assert not list(Path().glob(".*"))


@pytest.mark.parametrize("options", ["", "--transform diff", "--window 4"])
def test_a_column_may_be_empty_in_a_part_but_not_in_all(run, options):
    cells = np.random.default_rng(0).normal(size=(80, 2))
    rows = [f"{i // 40},{x},{y if i >= 40 else 'NA'}," for i, (x, y) in enumerate(cells)]
    Path("late.csv").write_text("\n".join(["id,x,y,z", *rows]))
    command = f"fit late.csv --by id -k 1 --restarts 1 --max-iter 2 --structure diag --json {options}"
    assert_same_json(run(f"{command} -c y,x --part-rows 40"), run(f"{command} -c y,x"))
    assert "late.csv: the column 'z' has no values" in run(f"{command} -c x,z --part-rows 40", 1)


def test_only_the_whole_table_needs_a_sequence_as_long_as_a_window(run):
    rows = [f"{i // 40},{x}" for i, x in enumerate(np.random.default_rng(0).normal(size=43))]
    Path("short.csv").write_text("\n".join(["id,x", *rows]))
    command = "fit short.csv --by id -c x -k 1 --restarts 1 --max-iter 2 --json"
    assert_same_json(run(f"{command} --window 4 --part-rows 20"), run(f"{command} --window 4"))
    assert "the longest sequence has only 40" in run(f"{command} --window 50 --part-rows 20", 1)


def test_a_small_file_is_read_once_and_not_staged(run, monkeypatch):
    reads = []
    monkeypatch.setattr(inputs, "OnDisk", None)
    monkeypatch.setattr(
        series,
        "read_number_columns",
        lambda *given: reads.extend(column.name for column in given[1]) or read_number_columns(*given),
    )
    for command in (
        "fit whole.parquet --from start.json",
        "score start.json whole.parquet",
        "decode start.json whole.parquet",
    ):
        run(f"{command} {READ}")
    assert reads == ["x"] * 3


def test_segments_without_times_count_the_rows_of_the_file(run):
    command = "decode start.json whole.parquet --by id -c x --file-order --segments"
    assert run(f"{command} --part-rows 900") == run(command)


def test_workers_write_a_folder(run, client):
    command = f"decode start.json events/*.parquet {READ} --scheduler {client.scheduler.address}"
    run(f"{command} -o states")
    run(f"decode start.json whole.parquet {READ} -o expected.parquet")
    assert sorted(path.name for path in Path("states").iterdir()) == [
        "part-00000.parquet",
        "part-00001.parquet",
    ]
    found, expected = (duckdb.read_parquet(name).order("id, t") for name in ("states/*", "expected.parquet"))
    assert (found.columns, found.fetchall()) == (expected.columns, expected.fetchall())
    assert "is in use" in run(f"{command} -o states", 1)
    assert "pass -o a folder or a file" in run(command, 1)


def test_columns_of_any_type_come_back_from_the_workers(run, client):
    cells = "range % 2 AS id, range / 3 AS x, ['a, b', NULL] AS list, {'k': range} AS pair, 1.50 AS price"
    duckdb.sql(f"SELECT {cells} FROM range(9)").write_parquet("typed.parquet")
    command = "decode start.json typed.parquet --by id -c x"
    run(f"{command} -o found.csv --scheduler {client.scheduler.address}")
    assert Path("found.csv").read_text() == run(command)


def test_sheets_as_people_save_them(run, start):
    Path("a.csv").write_text("Export\n\nID;Date;X\nb;14.01.2024;0,5\na;13.01.2024;1,5\n;;\na;11.01.2024;-1\n")
    Path("b.csv").write_text("x;id;date\n0,25; b;12.01.2024\n2,5;a;12.01.2024\n3;c;01.01.2024\n")
    found = json.loads(run("score start.json ?.csv --by id --json --part-rows 3"))
    expected = start.log_likelihood(sj.Sequences([0.25, 0.5, -1, 2.5, 1.5, 3], [2, 3, 1]))
    assert (found["n_sequences"], found["log_likelihood"]) == (3, pytest.approx(expected))


def test_a_bad_row_is_named_by_its_file(run, parted):
    command = f"fit ?.csv --by id --time t -c x -k 1 {parted}"
    Path("a.csv").write_text("Export\n\nid,t,X\nb,1,4\na,7,1\n")
    Path("b.csv").write_text("id,t,x\nb,2,3\na,2,oops\n")
    assert run(command, 1).startswith("error: b.csv, row 3, column 'X': 'oops' is not a number")
    Path("b.csv").write_text("id,t,x\nb,2,3\na,2,0.25\n")
    assert run(f"{command} -e poisson", 1).startswith("error: b.csv, row 3: column 'X' has 0.25")
    Path("b.csv").write_text("id,t,x\na,7,3\n")
    assert "b.csv, row 2, column 't': '7' is also the time of row 5 of a.csv" in run(command, 1)


def test_a_large_file_is_read_in_parts_unasked(run, monkeypatch):
    monkeypatch.setattr(on_disk, "memory", lambda: 100_000)
    command = "score start.json whole.parquet -c x --file-order"
    run(command)
    monkeypatch.setattr(glob, "_MANY_CELLS", 7999)
    assert "without --by, all 2,000 rows are one sequence" in run(command, 1)
    run(f"{command} --by id")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit none/*.csv -k 2", "none/*.csv: no file matches"),
        (f"fit events/*.parquet {READ} -k 2 --plot a.png", "--plot needs all rows in memory"),
        (f"decode start.json events/*.parquet {READ} -o events/2.parquet", "would overwrite the input"),
        (f"fit events/* {READ} -k 2 --checkpoint events/2.parquet", "would overwrite the input"),
        (f"fit whole.parquet {READ} -k 2 --checkpoint a.json -o a.json", "would overwrite the other output"),
        (f"fit whole.parquet {READ} -k 2 --checkpoint start.json", "not a whole checkpoint"),
        ("fit *.parquet -k 2", "but the first file has 'y'"),
        ("fit other.* --by y -c y2 -k 1", "other.parquet: the column 'y' is not text here"),
        ("fit cut.* -k 2", "cut.pq: the Parquet file is cut short or damaged"),
        ("fit events/3.* -k 2", "the table has no data rows"),
    ],
)
def test_refusals(run, command, message):
    duckdb.sql("SELECT 1 AS y, 2 AS y2").write_parquet("other.parquet")
    Path("other.csv").write_text("y,y2\n001,3\n")
    Path("cut.pq").write_bytes(Path("whole.parquet").read_bytes()[:999])
    assert message in run(command, 1)


def test_a_checkpoint_serves_the_same_rows_however_they_are_read(run):
    options = f"{READ} --from start.json --max-iter 3 --checkpoint fit.json --json"
    assert run(f"fit events/*.parquet --part-rows 900 {options}") == run(f"fit whole.parquet {options}")
    assert "differs in its data" in run(f"fit events/2.parquet {options}", 1)


def test_tracks_and_separate_files(run, parted):
    values = np.random.default_rng(0).normal(size=40).round(2)
    rows = [
        f"chr{i // 20}\t{10 * (i + i // 7)}\t{10 * (i + i // 7 + 1)}\t{x}\n" for i, x in enumerate(values)
    ]
    for name, own in {"whole": rows, "1": rows[:25], "2": rows[25:]}.items():
        Path(f"{name}.bg").write_text("".join(own))
    run("decode start.json whole.bg -o whole.bed")
    run(f"decode start.json ?.bg {parted} -o parted.bed")
    assert Path("parted.bed").read_text() == Path("whole.bed").read_text()
    Path("3.bg").write_text("".join(rows[:7]))
    assert json.loads(run(f"score start.json ?.bg {parted} --json"))["n_sequences"] == 9
    assert json.loads(run(f"score start.json events/* {parted} -c x --file-order --json"))["n_sequences"] == 2
