import gzip

import duckdb
import numpy as np
import pytest

from sojourn.tables.open import open_table
from sojourn.tables.write import CopiedColumn, Labels, write_columns, write_rows


@pytest.fixture
def table(save):
    with open_table(save('id,x,note\n007,1.50,"a,b"\n008,,\n009,3,c\n')) as table:
        yield table


def add(table, path, name="state", labels=("low", "high")):
    write_rows(
        table, np.array([2, 0]), {name: Labels(np.array([1, 0]), labels), "p": np.array([0.25, 1])}, path
    )
    return path


def test_rows_keep_their_order_and_spelling(table, tmp_path):
    expected = 'id,x,note,state,p\n007,1.50,"a,b",low,1.0\n008,,,,\n009,3,c,high,0.25\n'
    assert add(table, tmp_path / "out.csv").read_text() == expected


def test_the_suffix_chooses_the_format(table, tmp_path):
    assert gzip.decompress(add(table, tmp_path / "out.TSV.gz").read_bytes()).startswith(b"id\tx\t")
    rows = duckdb.execute(f"SELECT state, p FROM '{add(table, tmp_path / 'out.parquet')}'").fetchall()
    assert rows == [("low", 1), (None, None), ("high", 0.25)]


def test_names_do_not_become_formulas(table, tmp_path):
    lines = add(table, tmp_path / "out.csv", "@a", ("=1+1", "-1")).read_text().splitlines()
    assert [line.split(",")[-2] for line in lines] == ["'@a", "'=1+1", "", "-1"]


def test_an_input_column_is_never_replaced(table, tmp_path):
    with pytest.warns(UserWarning, match="already a column 'Note'"):
        assert add(table, tmp_path / "out.csv", "Note").read_text().startswith("id,x,note,Note_2,p\n")


def test_a_new_table_can_quote_input_cells(table, tmp_path):
    columns = {"first": CopiedColumn(table.column("id"), np.array([2, 0])), "steps": np.array([1, 2])}
    write_columns(table.database, columns, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "first,steps\n009,1\n007,2\n"
