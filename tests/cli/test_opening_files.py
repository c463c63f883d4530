"""The commands open workbooks, other encodings and untidy layouts, whole and in partitions."""

import csv
from pathlib import Path

import openpyxl
import pytest

CASES = Path(__file__).parents[1] / "cases" / "files"
PRICES = "--transform log-return"


def log_likelihood(run, arguments):
    return run(f"fit {arguments} --states 2 --start free --json").json["log_likelihood"]


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("two_header_rows.csv", PRICES, 499.8252),
        ("gbk_headers.csv", PRICES, 499.8252),
        ("gbk_headers.csv", f"{PRICES} -c 收盘价 --encoding gbk --part-rows 50", 499.8252),
        ("stamp_space_value.txt", "", -190.9035),
        ("second_table_below.csv", "-c Mkt", -190.9035),
    ],
)
def test_cases(run, name, options, expected):
    assert log_likelihood(run, f"{CASES / name} {options}") == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("partitions", ["", "--part-rows 50"])
def test_a_sheet_is_read_and_its_rows_are_named(run, tmp_path, partitions):
    book, path = openpyxl.Workbook(), tmp_path / "book.xlsx"
    book.active.append(["Notes"])
    sheet = book.create_sheet("Prices")
    for row in csv.reader((CASES / "two_header_rows.csv").read_text().splitlines()):
        sheet.append(row)
    book.save(path)
    arguments = f"{path} --sheet Prices {PRICES} {partitions}"
    assert log_likelihood(run, arguments) == pytest.approx(499.8252, abs=1e-3)
    sheet["B40"] = "oops"
    book.save(path)
    assert "row 40, column 'Close'" in run(f"fit {arguments} --states 2").error


def test_an_encoding_in_doubt_is_named_with_its_rivals(run, tmp_path):
    (tmp_path / "heat.csv").write_bytes("Temp (°C)\n1.5\n2.5\n4.5\n".encode("cp1252"))
    assert "if that is garbled, pass --encoding" in run("fit heat.csv --states 1").err
    assert run("fit heat.csv --states 1 --encoding cp1252 --json").json["recipe"]["columns"] == ["Temp (°C)"]
