"""One opener serves whole files and partitions, copies only what it must, and keeps DuckDB fenced in."""

import bz2
import gzip
import lzma
from contextlib import contextmanager

import duckdb
import numpy as np
import pytest

from sojourn.errors import DataError
from sojourn.tables import csv_load
from sojourn.tables.open import open_table
from sojourn.tables.partitioned.glob import loaded, open_bounded
from sojourn.tables.recipe import Recipe
from sojourn.tables.write import write_rows

CLEAN = b"t,x\n1,1.5\n2,2.5\n"


@contextmanager
def open_for_partitions(path):
    with open_bounded([str(path)]) as database, loaded(database, str(path), str(path), Recipe()) as table:
        yield table


@pytest.fixture(params=[open_table, open_for_partitions])
def opener(request):
    return request.param


def cells(table, name):
    return table.array(table.column(name).text).tolist()


def copies(table):
    return [path for path in table.database.scratch.rglob("*") if path.is_file()]


@pytest.mark.parametrize("compress", [bytes, gzip.compress, bz2.compress, lzma.compress])
@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a*.csv", "c0=9.csv"])
def test_the_contents_decide_the_format(opener, save, compress, name):
    save("t,x\n9,9\n", "another.csv")
    with opener(save(compress(CLEAN), name)) as table:
        assert cells(table, "x") == ["1.5", "2.5"]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"PK\x03\x04", "a zip archive, or a workbook that is damaged"),
        (gzip.compress(CLEAN)[:12] + b"\xff" * 50, "cut short or damaged"),
        (lzma.compress(CLEAN)[:-30], "cut short or damaged"),
        (b"PAR1", "Parquet file is cut short"),
    ],
    ids=["zip", "gzip", "xz", "parquet"],
)
def test_refused_alike(opener, save, contents, message):
    with pytest.raises(DataError, match=message), opener(save(contents)):
        pass


def test_plain_text_and_parquet_are_not_copied(opener, save, tmp_path):
    duckdb.execute(f"COPY (SELECT 1.5 AS x) TO '{tmp_path / 'a.parquet'}'")
    for path in (save(CLEAN), tmp_path / "a.parquet"):
        before = path.read_bytes()
        with opener(path) as table:
            assert cells(table, "x")[0] == "1.5"
            assert copies(table) == []
        assert path.read_bytes() == before


def test_only_that_file_is_in_reach(opener, save):
    other = save(CLEAN, "other.csv")
    with opener(save(CLEAN)) as table:
        for path in (other, other.with_name("*.csv")):
            with pytest.raises(duckdb.PermissionException):
                table.database.connection.execute(f"FROM read_csv('{path}')")


@pytest.fixture
def small_buffers(monkeypatch):
    """A small file is then shared out among threads, as a large one is."""
    sql = csv_load._read_csv_sql
    sizes = "buffer_size = 600, max_line_size = 300, store_rejects"
    monkeypatch.setattr(
        csv_load, "_read_csv_sql", lambda *a, **k: sql(*a, **k).replace("store_rejects", sizes)
    )


@pytest.mark.usefixtures("small_buffers")
@pytest.mark.parametrize("note", ["a", '"a,b"', '"a\n1,2"'])
def test_rows_keep_their_order_and_numbers(save, note):
    rows = "".join(f"{i},{note}\n" for i in range(2000))
    with open_table(save(f"x,note\n\n  \n{rows}")) as table:
        assert cells(table, "x") == list(map(str, range(2000)))
        assert table.row_number(1999) == 2003


@pytest.mark.parametrize("note", ["a", '"a\nb"'])
@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ('1,"open', "a quote is not closed"),
        ('"open', "a quote is not closed"),
        ("1,a,b", "expected 2 cells but found 3 in '1,a,b'"),
        ("1", "expected 2 cells but found 1 in '1'"),
    ],
)
def test_a_late_fault_is_named(save, note, row, cause):
    path = save("x,note\n" + f"1,{note}\n" * 300 + f"\n{row}\n2,a\n")
    with pytest.raises(DataError, match=f"row 303: {cause}"), open_table(path):
        pass


def test_a_long_cell_does_not_hide_the_row_numbers(save):
    with open_table(save("x,note\n" + "1,a\n" * 300 + f'2,"{"b" * 200_000}\n"\n3,c\n')) as table:
        assert table.row_number(301) == 303


def test_an_open_quote_far_from_the_end_is_named(save):
    path = save("x,note\n" + "1,a\n" * 300 + '2,"open\n' + "3,c\n" * 600_000)
    with pytest.raises(DataError, match="row 302: a quote is not closed"), open_table(path):
        pass


def test_a_wide_table_finds_the_few_columns_that_need_work(save, tmp_path):
    numbers = ",".join(["1.5"] * 150)
    header = ",".join(f"v{i}" for i in range(150)) + ",day,note,gap"
    rows = [f"{numbers},2024-01-01,'=A1,", f"{numbers},2024-01-02,'tis,2"]
    with open_table(save("\n".join([header, *rows]))) as table:
        assert cells(table, "note") == ["=A1", "'tis"]
        assert Recipe(("v0",)).completed(table).time == ("day",)
        texts = [column.sql for column in table.columns]
        assert table.database.columns_that_may_match("cells", texts, "cell = ''") == {"c152"}
        write_rows(table, np.arange(2), {"y": np.zeros(2)}, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().splitlines()[1:] == [f"{row},0.0" for row in rows]
