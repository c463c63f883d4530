"""A FASTA file as a series, with a sequence for each record and a step for each base."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from sojourn.common.arrays import Array
from sojourn.common.atomic import PathLike
from sojourn.data.column import Symbol
from sojourn.errors import DataError
from sojourn.files.fasta import BASES, UNKNOWN_BASE, read_records
from sojourn.tables.database import open_database
from sojourn.tables.recipe import Recipe
from sojourn.tables.series import Series
from sojourn.tables.table import Column, Table

BASE = "base"
RECIPE = Recipe((BASE,), by="record", file_order=True)
_POINTS_DRAWN = 500


@dataclass(frozen=True)
class Genome(Series):
    """The one column holds positions in BASES, a byte each. The table lists the records."""

    names: Sequence[str] = ()

    @property
    def n_missing(self) -> int:
        return int(np.count_nonzero(self.values[BASE] == UNKNOWN_BASE))

    def positions(self, steps: Array) -> Array:
        """Where steps are in their records, from 0."""
        return np.asarray(steps - self.starts[self.rows[steps]])

    def place(self, step: int) -> str:
        position = int(self.positions(np.array(step))) + 1
        return f"{self.table.name}, record {self.names[self.rows[step]]!r}, base {position:,}"

    def as_drawn(self) -> Series:
        from scipy.ndimage import uniform_filter1d

        bases = self.values[BASE]
        is_strong = (bases == BASES.index("C")) | (bases == BASES.index("G"))
        share = uniform_filter1d(is_strong, max(10, len(bases) // _POINTS_DRAWN), output=np.float32)
        share[bases == UNKNOWN_BASE] = np.nan
        return replace(self, values={"share of C and G": share})


@contextmanager
def open_genome(path: PathLike, asked: Recipe) -> Iterator[Genome]:
    """`asked` holds the options that were given for a table, of which none apply."""
    if given := replace(asked, file_order=False).to_dict():
        raise DataError(
            f"a FASTA file has only records of bases, so no {min(given)!r} setting", place=str(path)
        )
    names, bases = zip(*((record.name, record.bases()) for record in read_records(path)), strict=True)
    lengths = np.array([len(own) for own in bases])
    rows = np.repeat(np.arange(len(names), dtype=np.min_scalar_type(len(names))), lengths)
    values = {BASE: np.concatenate(bases)}
    del bases
    with open_database() as database:
        database.connection.execute(
            "CREATE TABLE cells AS SELECT unnest(range($count)) AS record, unnest($names) AS c0",
            {"count": len(names), "names": list(names)},
        )
        table = Table(str(path), (Column("record", "c0"),), database, row_in_file=lambda record: record + 1)
        yield Genome(table, RECIPE, values, lengths, rows, None, names=names)


def spelled_as(symbols: Sequence[Symbol] | None) -> list[Symbol | None]:
    """A model's own symbols for A, C, G, T and an unknown base, which is missing unless it has an N.

    A model whose symbols have no names takes the bases in alphabetical order.
    """
    if not any(isinstance(symbol, str) for symbol in symbols or ()):
        return [*range(len(BASES)), None]
    own = {str(symbol).upper().replace("U", "T"): symbol for symbol in reversed(symbols or ())}
    return [*(own.get(base, base) for base in BASES), own.get("N")]
