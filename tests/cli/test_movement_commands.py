"""`sojourn movement steps` and `sojourn movement map`."""

import gzip
import re
from pathlib import Path

import pytest

from sojourn import plot

WALKS = (
    "id,date,x,y\na,2024-01-03,3,4\nb,2024-01-01,9,9\na,2024-01-01,0,0\na,2024-01-02,3,0\nb,2024-01-02,9,7\n"
)


def added(result):
    return [[row[name] and round(float(row[name]), 4) for name in ("step", "angle")] for row in result.rows]


@pytest.mark.parametrize(
    "saved",
    [
        WALKS.encode(),
        WALKS.upper().replace("\n", "\r\n").encode("utf-8-sig"),
        WALKS.replace(",", ";").replace(";9;9", ";9,0;9,0").encode(),
        WALKS.replace(",", "\t").encode("utf-16"),
        gzip.compress(WALKS.encode(), mtime=0),
    ],
    ids=["plain", "windows", "decimal comma", "utf-16", "gzip"],
)
def test_steps_are_added_by_animal_and_in_time_to_the_rows_as_they_stand(run, saved):
    Path("walks.csv").write_bytes(saved)
    assert run("movement steps walks.csv --by id -o steps.parquet").status == 0
    result = run("movement steps steps.parquet --by id")
    assert added(result) == [["", ""], [2, ""], [3, ""], [4, 1.5708], ["", ""]]


def test_longitude_and_latitude_are_known_by_name_or_by_option(run):
    assert added(run("movement steps -", "lat,lon\n0,179.5\n0,-179.5\n"))[0] == [111.3195, ""]
    assert added(run("movement steps - --planar", "lat,lon\n0,1\n0,3\n"))[0] == [2, ""]
    assert added(run("movement steps - -c B,a --geographic", "a,b,c\n0,1,5\n0,2,3\n"))[0] == [111.3195, ""]


def test_a_forgotten_by_is_noticed(run):
    result = run("movement steps -", "ID,x,y\n1,0,0\n1,1,0\n2,5,5\n2,6,5\n")
    assert "use --by ID" in result.err


def test_a_day_that_was_left_out_is_noticed(run):
    assert not run("movement steps - --by id", WALKS).err
    assert "1 of 3 steps take" in run("movement steps - --by id", WALKS.replace("01-03", "01-04")).err


@pytest.mark.parametrize(
    ("options", "text", "message"),
    [
        ("", "lon,lat\n45,80\n46,120\n", "walks.csv, row 3.*120, but a latitude.*swapped"),
        ("-c lat,lon", "lon,lat\n45,8\n46,12\n", "'lat' and 'lon' are swapped"),
        ("-c x", WALKS, "need two columns"),
        ("", "a,b,c\n1,2,3\n", "walks.csv.*--column"),
        ("-o walks.csv", WALKS, "walks.csv"),
    ],
)
def test_faults_get_one_line(run, options, text, message):
    Path("walks.csv").write_text(text)
    assert re.search(message, run(f"movement steps walks.csv {options}").error)
    assert Path("walks.csv").read_text() == text


@pytest.mark.parametrize(("states", "numbers"), [("2,0,,2", {0, 2}), ("rest,go,,rest", {0, 1})])
def test_the_map_has_the_colours_of_the_states(run, monkeypatch, states, numbers):
    figures = []
    monkeypatch.setattr("sojourn.cli.drawing.save", lambda figure, path: figures.append(figure))
    rows = "".join(f"{i},{i * i},{state}\n" for i, state in enumerate(states.split(",")))
    assert run("movement map - --plot map.png", f"x,y,state\n{rows}").status == 0
    used = {line.get_color() for line in figures[0].axes[0].lines}
    assert {k for k, color in enumerate(plot.state_colors(3)) if color in used} == numbers
