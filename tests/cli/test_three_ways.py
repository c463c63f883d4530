"""A table gives the same rows whole, in partitions and live, however its cells are spelled."""

import csv
import io
from datetime import datetime, timedelta

import numpy as np
import pytest

import sojourn as sj
from sojourn.files import model_file

NUMBERS = {
    "plain": "{:.2f}".format,
    "exponent": "{:.5e}".format,
    "dollars": "${:,.2f}".format,
    "decimal comma": lambda x: f"{x:.2f}".replace(".", ","),
    "euros": lambda x: f"{x:,.2f} €".translate(str.maketrans(",.", ".,")),
    "per cent": "{:.2f}%".format,
    "suffix": lambda x: f"{x / 1000:.5f}K",
}
TIMES = {
    "iso": lambda time: [time.isoformat()],
    "dotted": lambda time: [f"{time:%d.%m.%Y}"],
    "month name": lambda time: [f"{time:%b %d, %Y}"],
    "compact": lambda time: [f"{time:%Y%m%d}"],
    "nanoseconds": lambda time: [str(1_700_000_000 * 10**9 + time.toordinal())],
    "two columns": lambda time: [f"{time:%Y-%m-%d}", f"{time:%H:%M}"],
}


def pick(rng, choices):
    return list(choices)[rng.integers(len(choices))]


def spelled(rng, keys, values):
    """A table of these rows in a random dialect, and the names of its time columns."""
    number, time = NUMBERS[pick(rng, NUMBERS)], TIMES[pick(rng, TIMES)]
    text, start = io.StringIO(), datetime(2023, 12, 20, 9, 30)
    writer = csv.writer(text, delimiter=pick(rng, ",;\t|"), lineterminator=pick(rng, ["\n", "\r\n"]))
    times = ["date", "time"][: len(time(start))]
    writer.writerows([["Daily prices"], []] if rng.random() < 0.3 else [])
    writer.writerow([*times, "id", "x"])
    for day, (key, value) in enumerate(zip(keys, values, strict=True)):
        cell = pick(rng, ["", "NA"]) if np.isnan(value) else number(value)
        writer.writerow([*time(start + timedelta(day)), key, cell])
    return text.getvalue(), times


def probabilities(result):
    assert result.status == 0, result.err
    separator = max(",;\t|", key=result.out.partition("\n")[0].count)
    rows = csv.DictReader(io.StringIO(result.out), delimiter=separator)
    return np.array([float(row["p_0"] or "nan") for row in rows])


@pytest.mark.parametrize("seed", range(30))
def test_whole_in_partitions_and_live(run, tmp_path, seed):
    rng = np.random.default_rng(seed)
    keys = rng.choice(list("abcd"), 40, p=[0.45, 0.3, 0.2, 0.05])
    values = np.where(rng.random(40) < 0.1, np.nan, rng.normal(1200, 150, 40).round(2))
    transform = pick(rng, [None, "diff"])
    emission = sj.Gaussian([0, 50] if transform else [1150, 1250], [2e4, 6e4])
    model = sj.HMM([[0.8, 0.2], [0.3, 0.7]], emission)

    right = np.full(40, np.nan)
    for key in set(keys):
        rows, x = np.flatnonzero(keys == key), values[keys == key]
        if transform:
            last_known = [next((v for v in x[:t][::-1] if v == v), np.nan) for t in range(1, len(x))]
            rows, x = rows[1:], x[1:] - last_known
        if len(rows):
            right[rows] = model.filter(x)[:, 0]

    text, times = spelled(rng, keys, values)
    (tmp_path / "data.csv").write_bytes(text.encode(pick(rng, ["utf-8", "utf-8-sig"])))
    recipe = {"columns": ["x"], "by": "id", "time": times, "transform": transform}
    model_file.save(model, "m.json", recipe=recipe)
    decode = "decode m.json data.csv --probabilities filtered"
    for command in (decode, f"{decode} --part-rows 5", "watch m.json data.csv"):
        np.testing.assert_allclose(
            probabilities(run(command)), right, atol=1e-9, err_msg=f"{command}\n{text}"
        )


@pytest.mark.parametrize("command", ["score m.json data.csv", "watch m.json data.csv"])
def test_spellings_that_clash_are_refused(run, tmp_path, command):
    sj.save(sj.HMM([[1.0]], sj.Gaussian([0], [1])), "m.json")
    (tmp_path / "data.csv").write_text("x\n5%\n0\n0.05\n")
    result = run(command)
    assert result.status == 1
    assert "row 4" in result.err
    assert "with and without %" in result.err


def test_falling_dates_are_noticed_by_a_model_that_names_no_time(run, tmp_path):
    model = sj.HMM([[1.0]], sj.Gaussian([0], [1]), columns=["x"])
    (tmp_path / "data.csv").write_text("when,x\n2024-01-03,1\n2024-01-02,2\n2024-01-01,3\n")
    sj.save(model, "m.json")
    assert "row 3: column 'when' has '2024-01-02', which does not follow" in run("watch m.json data.csv").err
    model_file.save(model, "m.json", recipe={"columns": ["x"], "file_order": True})
    assert "time may run backwards" in run("score m.json data.csv").error
    assert run("score m.json data.csv --file-order").status == 0
