from dataclasses import replace

import pytest

from sojourn.tables.open import open_table
from sojourn.tables.recipe import Recipe
from sojourn.tables.series import read_series


@pytest.fixture
def save(tmp_path):
    def save(contents, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return path

    return save


@pytest.fixture
def read(save):
    """The series in a file with these contents, with lists for columns and None where missing."""

    def read(contents, *columns, symbolic=(), name="data.csv", **options):
        with open_table(save(contents, name)) as table:
            series = read_series(table, Recipe(columns, **options).completed(table), symbolic)
        values = {
            name: [None if value != value else value for value in column.tolist()]
            for name, column in series.values.items()
        }
        return replace(series, values=values)

    return read
