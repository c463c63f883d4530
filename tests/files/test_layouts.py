"""Workbooks, encodings and layouts give the right cells, whole and for partitions, or one clear line."""

import datetime
import gzip
import io
import random
import sys

import duckdb
import openpyxl
import pytest

from sojourn.common.decoding import decode
from sojourn.errors import DataError, SojournError
from sojourn.tables.open import open_table
from sojourn.tables.recipe import Recipe

ROUNDS = 4
BODY = "2024-01-02,1.5\n2024-01-03,2.5\n2024-01-04,4.5\n"
DAYS, VALUES = ["2024-01-02", "2024-01-03", "2024-01-04"], ["1.5", "2.5", "4.5"]
TABLE = {"date": DAYS, "x": VALUES}
STAMPS = [f"{day} 16:00" for day in DAYS]
SPACED = BODY.replace(",", " 16:00 ")


@pytest.fixture
def cells(save):
    """The columns of a file, by name."""

    def cells(contents, **options):
        with open_table(save(contents), Recipe(**options)) as table:
            return {column.name: table.array(column.text).tolist() for column in table.columns}

    return cells


def workbook(**sheets):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(saved)
    return saved.getvalue()


LAYOUTS = {
    "stamps": (SPACED, {"column1": STAMPS, "column2": VALUES}),
    "stamps under one name": ("when x\n" + SPACED, {"when": STAMPS, "x": VALUES}),
    "date and time": ("date time x\n" + SPACED, {"date": DAYS, "time": ["16:00"] * 3, "x": VALUES}),
    "aligned": ("  date        x\n" + BODY.replace(",", "    "), TABLE),
    "aligned under a comment": ("# made, by hand\n#  date    x\n" + BODY.replace(",", "   "), TABLE),
    "symbols with spaces": ("sleep stage\n" + "stage 1\n" * 4, {"sleep stage": ["stage 1"] * 4}),
    "one column of stamps": ("when\n" + "\n".join(STAMPS), {"when": STAMPS}),
    "last semicolons": ("date,x\n" + BODY.replace("\n", ";\n"), TABLE),
    "no header": (
        "7,a,1.5;\n7,b,2,;\n",
        {"column1": ["7", "7"], "column2": ["a", "b"], "column3": ["1.5", "2"]},
    ),
    "decimal commas": ("x;\n1,5;\n2,5;\n", {"x": ["1,5", "2,5"], "column2": [None, None]}),
    "units": ("date,x\nday,USD\n" + BODY, TABLE),
    "units and methods": ("date,x\nday,USD\n,Avg\n" + BODY, TABLE),
    "merged cells": (
        ",A,,B\nt,lo,hi,lo\n1,2,3,4\n",
        {"t": ["1"], "A_lo": ["2"], "A_hi": ["3"], "B_lo": ["4"]},
    ),
    "groups above names": ("A,,B\nt,x,y\n1,2,3\n", {"t": ["1"], "x": ["2"], "y": ["3"]}),
    "a first row of gaps": ("k,x,y\na,,\nb,1,2\n", {"k": ["a", "b"], "x": [None, "1"], "y": [None, "2"]}),
    "many comments": ("# a, b; c\n" * 300 + "date,x\n" + BODY, TABLE),
    "header as a comment": ("## v2\n#date,x\n" + BODY, TABLE),
    "a column named #": ("#,x\n1,2\n", {"#": ["1"], "x": ["2"]}),
    "colours": ("#ff0000\nred\n#ff0000\n", {"column1": ["#ff0000", "red", "#ff0000"]}),
    "track": ('browser hide all\ntrack name="a, b"\nc1\t5\n', {"column1": ["c1"], "column2": ["5"]}),
    "quoted separator": ('"x, USD"\n1,5\n2,5\n', {"x, USD": ["1,5", "2,5"]}),
    "quoted separators": ('"a;b","c|d"\n1,2\n', {"a;b": ["1"], "c|d": ["2"]}),
    "a gap": ("k,x\na,1\n\nb,oops\nc,3\n", {"k": ["a", "b", "c"], "x": ["1", "oops", "3"]}),
    "a gap in a cell": ('x,k\n1,"a\n\nx,k\n1,2\n"\n', {"x": ["1"], "k": ["a\n\nx,k\n1,2\n"]}),
    "a long cell": (f"x,k\n1,{'a' * 1_500_000}\n2,b\n", {"x": ["1", "2"], "k": ["a" * 1_500_000, "b"]}),
    "a tall cell": ('x,k\n1,"' + "a\n" * 500 + '"\n2,b\n', {"x": ["1", "2"], "k": ["a\n" * 500, "b"]}),
    "no last line end": ("x\n10\n11\n12\n13\n14\n9", {"x": ["10", "11", "12", "13", "14", "9"]}),
}


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(("contents", "expected"), LAYOUTS.values(), ids=LAYOUTS)
def test_layouts(cells, contents, expected):
    assert cells(contents) == expected


@pytest.mark.parametrize("second", ["\nYearly\ndate,x\n" + BODY, ",\na,b,c\n" + "1,2,3\n" * 20])
def test_only_the_first_table_is_read(cells, second):
    with pytest.warns(UserWarning, match="row 6: a second table begins"):
        assert cells("date,x\n" + BODY + second) == TABLE


@pytest.mark.parametrize(("whole", "cut"), [("1.25", "1.2"), ("1.25", ""), ("rain", "ra")])
def test_a_cut_cell_gets_a_warning(cells, whole, cut):
    with pytest.warns(UserWarning, match="row 12, column 'x': the file ends in mid-line"):
        cells("t,x\n" + f"1,{whole}\n" * 10 + f"1,{cut}")


def test_a_row_that_is_too_long_is_not_blamed_on_a_quote(cells):
    with pytest.raises(DataError, match="row 2: the row is longer than 2 MB"):
        cells(f"x,k\n1,{'a' * 3_000_000}\n")


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("Température", "cp1252"), ("收盘价", "gbk"), ("終値", "shift_jis"), ("x", "utf-16"), ("€", "utf-8")],
)
def test_encodings(cells, name, encoding):
    text = f"date,{name}\n{BODY}".replace("\n", "\r\n")
    assert cells(text.encode(encoding)) == {"date": DAYS, name: VALUES}


def test_the_option_settles_an_encoding(cells):
    assert list(cells(f"date,цена\n{BODY}".encode("cp1251"), encoding="cp1251")) == ["date", "цена"]
    with pytest.raises(SojournError, match="'zlib' is unknown"):
        cells(BODY, encoding="zlib")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_late_accent(encoding):
    text = "1,ab\r\n" * 400_000 + "2,Zürich\r\n"
    assert "".join(decode(io.BytesIO(text.encode(encoding)), "a")) == text.replace("\r", "")


def test_utf_8_is_never_misread():
    rng = random.Random(0)
    for _ in range(200):
        text = "".join(
            chr(rng.randrange(32, rng.choice([256, 2000, 50_000]))) for _ in range(rng.randint(1, 5))
        )
        assert "".join(decode(io.BytesIO(text.encode()), "a")) == text


def test_a_workbook_reads_as_its_csv(read):
    times = [datetime.datetime(2024, 1, 2, 6), datetime.datetime(2024, 1, 2), datetime.datetime(2024, 1, 3)]
    rows = [[], [None, "Title"], [], [None, "date", "x"], *([None, at, i] for i, at in enumerate(times))]
    assert read(workbook(prices=rows), "x").values == {"x": [1, 0, 2]}
    with pytest.raises(DataError, match="row 8, column 'x': '#DIV/0!'"):
        read(workbook(prices=[*rows, [None, datetime.date(2024, 1, 4), "#DIV/0!"]]), "x")


def test_a_sheet_is_chosen(cells):
    book = workbook(a=[["x"], [1]], b=[["y;z"], ["2;3"]])
    assert cells(book, sheet="b") == {"y;z": ["2;3"]}
    with pytest.raises(DataError, match="the sheets are 'a', 'b'; choose one with --sheet"):
        cells(book)
    with pytest.raises(DataError, match="no sheet 'c'"):
        cells(book, sheet="c")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_a_workbook_cannot_expand_without_bound(cells):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"] = book.active["ZZ200000"] = 1
    book.save(saved)
    with pytest.raises(DataError, match="expands beyond 2 GB"):
        cells(saved.getvalue())


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", ["csv", "gzip", "utf-16", "parquet", "xlsx"])
def test_damage_gives_a_table_or_one_line(cells, tmp_path, kind):
    text = '# a note\ndate,"x"\n' + BODY * 5 + "\nMore\na,b,c\n1,2,3\n"
    duckdb.execute(
        f"COPY (SELECT range AS t, 'a' || range AS x FROM range(20)) TO '{tmp_path / 'a.parquet'}'"
    )
    intact = {
        "csv": text.encode(),
        "gzip": gzip.compress(text.encode(), mtime=0),
        "utf-16": text.encode("utf-16"),
        "parquet": (tmp_path / "a.parquet").read_bytes(),
        "xlsx": workbook(a=[line.split(",") for line in text.splitlines()]),
    }[kind]
    rng = random.Random(kind)
    for _ in range(ROUNDS):
        flipped, lines = bytearray(intact), intact.splitlines(keepends=True)
        for at in rng.sample(range(len(intact)), 3):
            flipped[at] ^= 1 << rng.randrange(8)
        rng.shuffle(lines)
        for damaged in (intact[: rng.randrange(len(intact))], bytes(flipped), b"".join(lines)):
            try:
                outcome = list(map(len, cells(damaged).values()))
            except SojournError as error:
                outcome = [len(str(error).splitlines()) == 1]
            assert all(outcome), damaged
