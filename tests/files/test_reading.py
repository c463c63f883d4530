"""Files as people save them give the clean file's values, or a message that names the cause."""

import gzip
import subprocess
import sys

import duckdb
import pytest

from sojourn.errors import DataError
from sojourn.tables.database import open_database

HEADER, BODY = "date,x\n", "2024-01-02,1.5\n2024-01-03,2.5\n2024-01-04,4\n"
CLEAN, VALUES = HEADER + BODY, [1.5, 2.5, 4]

SAME = {
    "clean": CLEAN,
    "byte order mark": "\ufeff" + CLEAN,
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "old line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "spaces": CLEAN.replace(",", " , "),
    "capitals": CLEAN.upper(),
    "quotes": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "title": "Prices\n\n\n" + CLEAN,
    "padded title": "Prices,\n,\n" + CLEAN,
    "title with commas": "Prices, daily, final\n" + CLEAN,
    "title of two lines": '"Prices\nof things",\n' + CLEAN,
    "export details": "Exported,2024-05-01\nRows,3\n\n" + CLEAN,
    "comments": "# from a vendor\n# on Monday\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "blank lines": CLEAN.replace("1.5\n", "1.5\n\n   \n,\n") + ",\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in the rows": HEADER + BODY.replace("\n", ",\n"),
    "trailing separator in the header": "date,x,\n" + BODY,
    "a frame's index": ",date,x\n" + "".join(f"{i},{line}\n" for i, line in enumerate(BODY.split())),
    "a note of two lines": 'date,x,"my\nnote"\n' + BODY.replace("\n", ',"a\n\nb"\n'),
    "three header rows": "Price,x\nTicker,ABC\nDate,\n" + BODY,
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("contents", SAME.values(), ids=SAME)
def test_same_values(read, contents):
    series = read(contents, "x")
    assert series.values[series.recipe.columns[0]] == VALUES
    assert series.recipe.time[0].lower() == "date"


REFUSED = {
    "the file is empty": "\n",
    "not a table": '{"x": [1, 2, 3]}',
    "give a CSV": CLEAN.encode("utf-16-le"),
    "row 5, column 'date': 'date'": CLEAN + CLEAN + BODY,
    "no data rows": HEADER,
    "cut short": gzip.compress(CLEAN.encode())[:-10],
    "Parquet file is cut short": b"PAR1 and no more",
    "save the table as CSV": b"PK\x03\x04",
    "row 3: expected 2 cells but found 3": CLEAN.replace("2.5", "2,500"),
    "row 5: the file ends in mid-line.*expected 2 cells but found 1": CLEAN + "2024-01-0",
    "row 302: expected 2 cells but found 4": HEADER + BODY * 100 + "1,2,3,4\n",
    "row 3: a quote is not closed": CLEAN.replace("2.5", '"2.5'),
    "row 7, column 'x': 'oops'": "Title\n\n" + CLEAN.replace("2.5\n", "2.5\n\n").replace(",4", ",oops"),
    "no column 'x'; the columns are 'date', 'y'": CLEAN.replace("x", "y"),
    "2 columns are named 'x'": "x,x\n1,2\n",
    "the limit is 10,000": "x," * 10_001 + "\n" + "1," * 10_001,
}


@pytest.mark.parametrize("message", REFUSED)
def test_refused(read, message):
    with pytest.raises(DataError, match=f"data.csv.*{message}"):
        read(REFUSED[message], "x")


def test_a_total_row_is_left_out_with_a_warning(read):
    with pytest.warns(UserWarning, match="row 5: left out the 'Total' row"):
        assert read(CLEAN + "Total,8\n").values == {"x": VALUES}


def test_a_note_below_the_table_is_left_out_with_a_warning(read):
    with pytest.warns(UserWarning, match="row 6: left out the 'Source: a survey' row"):
        assert read("x,y\n1,a\n5,b\n2,a\n,\nSource: a survey,\n").values == {"x": [1, 5, 2]}


def test_symbols_under_a_title(read):
    assert read("Tosses\n\ntoss\nH\nT\nH\nH\n", symbolic=["toss"]).values == {"toss": list("HTHH")}


def test_an_unlabelled_total_gets_a_warning(read):
    with pytest.warns(UserWarning, match="row 7.* is the sum of the rows above"):
        read("x\n3\n1\n4\n1\n5\n14\n")


def test_total_may_be_a_name(read):
    assert read("firm,x\nTotal,1\nShell,5\nTotal,2\n", by="firm").values == {"x": [1, 2, 5]}


@pytest.mark.parametrize(
    ("contents", "values"),
    [
        ("x\n1.5\n\n2.5\n\n", {"x": [1.5, None, 2.5]}),
        ("x\n1,5\n2,25\n3\n", {"x": [1.5, 2.25, 3]}),
        ("Title\n\nx\n1.5\n2.5\n", {"x": [1.5, 2.5]}),
        ("1.5\n2.5\n", {"column1": [1.5, 2.5]}),
        ("0\n1.5\n2.5\n", {"0": [1.5, 2.5]}),
        ("2024-01-03,1.5\n2024-01-02,2.5\n", {"column2": [2.5, 1.5]}),
    ],
)
def test_one_column_or_no_header(read, contents, values):
    assert read(contents).values == values


def test_symbols_without_a_header_keep_their_first_line(read):
    assert read("H\nT\nH\nNA\n", symbolic=["column1"]).values == {"column1": ["H", "T", "H", None]}


def test_parquet(read, tmp_path):
    rows = "VALUES (DATE '2024-01-03', 2.5), (DATE '2024-01-02', 1.5), (DATE '2024-01-04', NULL)"
    duckdb.execute(f"COPY (FROM ({rows}) t(day, x)) TO '{tmp_path / 'a.parquet'}'")
    assert read((tmp_path / "a.parquet").read_bytes()).values == {"x": [1.5, 2.5, None]}


def test_names_are_only_text(read, save):
    save("y\n9\n", "it's 1.csv")
    name = 'x"); DROP TABLE cells; --'
    contents = 'a,"' + name.replace('"', '""') + '"\n1,2\n'
    assert read(contents, name, name="it's [1].csv").values == {name: [2]}


def test_the_database_reaches_no_other_file(save):
    with open_database() as database, pytest.raises(duckdb.PermissionException):
        database.connection.execute(f"FROM read_csv('{save(CLEAN)}')")


def test_pandas_is_not_needed():
    script = """
import sys
sys.modules["pandas"] = sys.modules["pyarrow"] = None
from sojourn.tables import open, recipe, series, write
with open.open_table("-") as table:
    found = series.read_series(table, recipe.Recipe().completed(table))
    write.write_rows(table, found.rows, {"y": 2 * found.values["x"]}, None)"""
    result = subprocess.run([sys.executable, "-c", script], input=CLEAN, capture_output=True, text=True)
    assert result.stdout.splitlines()[:2] == ["date,x,y", "2024-01-02,1.5,3.0"], result.stderr


def test_several_tickers_in_three_header_rows(read):
    series = read("Ticker,A,B\nPrice,Close,Close\nDate,,\n2024-01-03,1,2\n2024-01-02,3,4\n", "close_b")
    assert series.values == {"Close_B": [4, 2]}


@pytest.mark.parametrize(
    ("contents", "column", "values"),
    [
        ("1.5e+00 -2.0e+00\nnan 3.0e+00\n4.0e+00 nan\n", "column2", [-2, 3, None]),
        ("x y\n1.5 250\n2.5 300\n", "y", [250, 300]),
        ("sales total\n1 250.5\n2 300.5\n", "sales total", [1250.5, 2300.5]),
    ],
)
def test_spaces_separate_only_where_they_cannot_group_thousands(read, contents, column, values):
    assert read(contents, column).values == {column: values}


@pytest.mark.parametrize("other", ["abc", "ABC.", "\uff21BC"])
def test_sequence_names_that_look_alike_are_pointed_out(read, other):
    with pytest.warns(UserWarning, match=f"'ABC' and '{other}' count as different sequences"):
        assert read(f"id,x\nABC,1\n{other},2\nABC,3\n", "x", by="id").lengths.tolist() == [2, 1]


def test_an_accent_may_be_written_either_way(read):
    assert read("id,x\nZo\u00eb,1\nZoe\u0308,2\n", "x", by="id").lengths.tolist() == [2]
