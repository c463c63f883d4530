"""A FASTA file as observations, with a sequence for each record and a step for each base."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sojourn.common.arrays import Array
from sojourn.common.atomic import PathLike
from sojourn.data.column import Column, Symbol
from sojourn.errors import DataError
from sojourn.files.fasta import BASES, UNKNOWN_BASE, read_records
from sojourn.tables.database import open_database
from sojourn.tables.observations import ColumnKind, Observations
from sojourn.tables.recipe import Recipe
from sojourn.tables.table import Table, TableColumn
from sojourn.tables.write import CopiedColumn, Labels, write_columns

_BASE = "base"
_RECORD = TableColumn("record", "c0")
_RECIPE = Recipe((_BASE,), by=_RECORD.name, file_order=True)
_POINTS_DRAWN = 500


@dataclass(frozen=True)
class Genome(Observations):
    """The one column holds indices into BASES, a byte each. The table has a row for each record."""

    names: list[str]

    def count_missing(self) -> int:
        return int(np.count_nonzero(self.values[_BASE] == UNKNOWN_BASE))

    def kinds(self) -> dict[str, ColumnKind]:
        return {_BASE: ColumnKind.BASES}

    def columns(self, symbols: Sequence[Symbol] | None) -> dict[str, Column]:
        levels = _spelled_as(BASES if symbols is None else symbols)
        return {_BASE: Column(self.values[_BASE], "the sequence", levels)}

    def place(self, step: int) -> str:
        position = int(self.positions(np.array(step)))
        return f"{self.table.name}, record {self.names[self.rows[step]]!r}, base {position:,}"

    def positions(self, steps: Array) -> Array:
        return np.asarray(steps - (self.starts - 1)[self.rows[steps]])

    def sequence_names(self) -> list[str]:
        return self.names

    def curves(self) -> dict[str, Array]:
        from scipy.ndimage import uniform_filter1d

        bases = self.values[_BASE]
        is_c_or_g = (bases == BASES.index("C")) | (bases == BASES.index("G"))
        share = uniform_filter1d(is_c_or_g, max(10, len(bases) // _POINTS_DRAWN), output=np.float32)
        share[bases == UNKNOWN_BASE] = np.nan
        return {"share of C and G": share}

    def write_rows(self, added: Mapping[str, Array | Labels], path: Path | None) -> None:
        bases: dict[str, Array | Labels | CopiedColumn] = {
            _RECORD.name: CopiedColumn(_RECORD, self.rows.astype(np.int32)),
            "position": self.positions(np.arange(len(self.rows))),
            _BASE: Labels(self.values[_BASE], [*BASES, "N"]),
        }
        write_columns(self.table.database, {**bases, **added}, path)


@contextmanager
def open_genome(path: PathLike, asked: Recipe) -> Iterator[Genome]:
    """Read a whole FASTA file. `asked` holds the options for a table, which are refused if any are set."""
    if given := replace(asked, file_order=False).to_dict():
        raise DataError(
            f"a FASTA file has only records of bases, so no {min(given)!r} setting", place=str(path)
        )
    names, bases = zip(*((record.name, record.bases()) for record in read_records(path)), strict=True)
    lengths = np.array([len(record) for record in bases])
    rows = np.repeat(np.arange(len(names), dtype=np.min_scalar_type(len(names))), lengths)
    values = {_BASE: np.concatenate(bases)}
    del bases  # or this generator would hold a second copy for the whole command
    with open_database() as database:
        database.connection.execute(
            "CREATE TABLE cells AS SELECT unnest(range($count)) AS record, unnest($names) AS c0",
            {"count": len(names), "names": list(names)},
        )
        table = Table(str(path), (_RECORD,), database, row_in_file=lambda record: record + 1)
        yield Genome(table, _RECIPE, values, lengths, rows, None, list(names))


def _spelled_as(symbols: Sequence[Symbol]) -> list[Symbol | None]:
    """A model's own symbols for A, C, G, T and an unknown base, which is missing unless it has an N.

    A model whose symbols have no names takes the bases in alphabetical order.
    """
    if not any(isinstance(symbol, str) for symbol in symbols):
        return [*range(len(BASES)), None]
    by_base = {str(symbol).upper().replace("U", "T"): symbol for symbol in reversed(symbols)}
    return [*(by_base.get(base, base) for base in BASES), by_base.get("N")]
