"""Rows are read oldest first however their time is written, or the reader stops and names the column."""

from datetime import UTC, datetime, timedelta

import duckdb
import numpy as np
import pytest

from sojourn.errors import DataError

N = 30
X = np.random.default_rng(0).normal(size=N).round(3).tolist()
START = datetime(2023, 12, 30, 21, tzinfo=UTC)
HOURS = [START + timedelta(hours=i) for i in range(N)]
DAYS = [START.replace(hour=0) + timedelta(days=i) for i in range(N)]
MONTHS = [datetime(2021 + i // 12, i % 12 + 1, 1, tzinfo=UTC) for i in range(N)]
QUARTERS = [datetime(2011 + i // 4, i % 4 * 3 + 1, 1, tzinfo=UTC) for i in range(N)]
NOISE = np.random.default_rng(1).permutation(N)


def table(header, cells, step=1):
    return "\n".join([f"{header},x", *[f"{cell},{x}" for cell, x in zip(cells, X, strict=True)][::step], ""])


def epoch(time, in_a_second=1):
    return int(time.timestamp()) * in_a_second


KINDS = {
    "trade_date": (DAYS, "{:%Y%m%d}".format),
    "key": (DAYS, "{:%Y%m%d}".format),
    "period": (MONTHS, "{:%Y%m}".format),
    "DateTime": (HOURS, "{:%Y%m%d %H%M%S}".format),
    "Fecha": (HOURS, "{:%Y%m%d%H%M%S}".format),
    "time": (HOURS, epoch),
    "column1": (HOURS, lambda time: epoch(time, 10**3)),
    "epoch": (HOURS, lambda time: epoch(time, 10**6)),
    "ts": (HOURS, lambda time: epoch(time, 10**9)),
    "open_time,close time": (HOURS, lambda time: f"{epoch(time, 1000)},{epoch(time, 1000) + 3_599_999}"),
    "opened,closed": (HOURS, "{0:%Y-%m-%d %H:%M},{0:%Y-%m-%d %H:59}".format),
    "Datum": (HOURS, lambda time: epoch(time) / 86400 + 25569),
    "Date,Time": (HOURS, "{0:%m/%d/%Y},{0:%I:%M %p}".format),
    "<DATE>,<TIME>": (HOURS, "{0:%Y%m%d},{0:%H%M%S}".format),
    "date,hour": (HOURS, "{0:%Y-%m-%d},{0.hour}".format),
    "Year,Month": (MONTHS, "{0.year},{0:%B}".format),
    "Year,Period": (MONTHS, "{0.year},M{0:%m}".format),
    "year,quarter": (QUARTERS, lambda time: f"{time.year},{time.month // 3 + 1}"),
    "Jahr,Quartal": (QUARTERS, lambda time: f"{time.year},Q{time.month // 3 + 1}"),
    "hour,day,month,year": (HOURS, "{0.hour},{0.day},{0.month},{0.year}".format),
}


@pytest.mark.parametrize("header", KINDS)
def test_newest_first_is_turned_round_and_keeps_its_dates(read, header):
    times, spell = KINDS[header]
    series = read(table(header, map(spell, times), -1), "x")
    assert series.values == {"x": X}
    assert series.times.astype("datetime64[s]").astype(int).tolist() == list(map(epoch, times))


def test_the_time_is_not_a_column_to_model(read):
    assert read(table("year,month", [f"{t.year},{t.month}" for t in MONTHS])).recipe.columns == ("x",)


@pytest.mark.parametrize("spell", [lambda i: 1_700_000_000 * 10**9 + i, lambda i: f"1700000000.{i:03}"])
def test_close_epochs_stay_apart(read, spell):
    assert read(table("ts", map(spell, range(N)), -1), "x").values == {"x": X}


@pytest.mark.parametrize("time", ["20240101 + i", "1700000000000000000 + i", "TIME '09:00' + to_minutes(i)"])
def test_parquet(read, tmp_path, time):
    rows = f"SELECT {time} AS open_time, i * i AS x FROM range(9) t(i) ORDER BY i DESC"
    duckdb.execute(f"COPY ({rows}) TO '{tmp_path / 'a.parquet'}'")
    assert read((tmp_path / "a.parquet").read_bytes()).values == {"x": [i * i for i in range(9)]}


@pytest.mark.parametrize("step", [1, -1])
def test_times_of_day_may_pass_midnight(read, step):
    cells = [f"{START + timedelta(minutes=10 * i):%H:%M}" for i in range(N)]
    assert read(table("time", cells, step), "x").values == {"x": X}


IN_ORDER = {
    "time": 0.2 + NOISE / 100,
    "reaction time": 30_000 + 1000 * NOISE,
    "cpu_time": 10**9 + 10**8 * NOISE,
    "volume": 1_700_000_000 + NOISE,
    "lap_time": [f"1:{10 + i}" for i in NOISE],
    "code": [200012] * N,
    "ts": [1_700_000_000 + i // 2 for i in range(N)],
    "year,month": [f"{2020 + i // 12},{(i + 6) % 12 + 1}" for i in range(N)],  # fiscal years
    "yy,mm": [f"{(98 + i // 12) % 100},{i % 12 + 1}" for i in range(N)],
    "min": range(N, 0, -1),
}


@pytest.mark.parametrize("header", IN_ORDER)
def test_rows_in_order_stay_so(read, header):
    series = read(table(header, IN_ORDER[header]), "x")
    assert (series.values, series.recipe.time) == ({"x": X}, ())


@pytest.mark.parametrize("name", ["time", "t", "period", "elapsed_time_s"])
def test_numbers_that_may_be_falling_time_are_named(read, name):
    contents = table(name, range(N), -1)
    with pytest.raises(DataError, match=f"row 3, column '{name}'.*--time '{name}'.*--file-order"):
        read(contents, "x")
    assert read(contents, "x", time=(name,)).values == {"x": X}
    assert read(contents, "x", file_order=True).values == {"x": X[::-1]}


def test_time_is_judged_within_sequences(read):
    contents = table("id,t", [f"{i % 2},{i // 2 if i % 2 else 100 + i}" for i in range(N)], -1)
    with pytest.raises(DataError, match="row 4, column 't'"):
        read(contents, "x", by="id")


FALLING = {
    "is also the time": ("date", [f"{DAYS[i // 2]:%Y-%m-%d}" for i in range(N)]),
    "also the time of row 30": ("ts", [1_700_000_000 + i // 2 for i in range(N)]),
    "is not a date": ("date", ["soon", *(f"{day:%Y-%m-%d}" for day in DAYS[1:])]),
    "no time": ("open_time", ["", *map(epoch, DAYS[1:])]),
    "'year'.*may run backwards": ("year", [2000 + i // 3 for i in range(N)]),
    "write the times like": ("open_time", [f"{hour:%a %b %d %H:%M:%S %Y}" for hour in HOURS]),
    "no one order": ("a,b", [f"{DAYS[i]:%Y-%m-%d},{DAYS[NOISE[i]]:%Y-%m-%d}" for i in range(N)]),
}


@pytest.mark.parametrize("message", FALLING)
def test_falling_dates_are_never_told_to_stay(read, message):
    with pytest.raises(DataError, match=message) as caught:
        read(table(*FALLING[message], -1), "x")
    assert "--file-order" not in str(caught.value)


def test_dates_that_disagree_leave_a_rising_file_as_it_is(read):
    with pytest.warns(UserWarning, match="pass --time"):
        assert read(table(*FALLING["no one order"]), "x").values == {"x": X}


def test_named_columns_compare_from_the_left(read):
    cells = [f"{i % 12},{i // 12}" for i in range(N)]
    assert read(table("trial,block", cells, -1), "x", time=("block,trial",)).values == {"x": X}
