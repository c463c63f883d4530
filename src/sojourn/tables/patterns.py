"""Ways to write a value in a cell, as plain data that SQL and Python can both follow."""

import re
from dataclasses import dataclass
from functools import cached_property

from sojourn.tables.database import literal


@dataclass(frozen=True)
class CellPattern:
    """A cell that matches `shape` whole is cleaned in two steps, for a standard parser to read.

    Every match of `dropped` is deleted, and then each pair of plain texts in `replaced` is applied in turn.
    The regular expressions mean the same to DuckDB as to Python with `re.ASCII`.
    """

    shape: str
    dropped: str = ""
    replaced: tuple[tuple[str, str], ...] = ()

    @cached_property
    def _compiled(self) -> tuple[re.Pattern[str], re.Pattern[str]]:
        return re.compile(self.shape, re.ASCII), re.compile(self.dropped, re.ASCII)

    def cleaned(self, cell: str) -> str | None:
        """The cleaned cell; None unless it matches."""
        shape, dropped = self._compiled
        if not shape.fullmatch(cell):
            return None
        if self.dropped:
            cell = dropped.sub("", cell)
        for old, new in self.replaced:
            cell = cell.replace(old, new)
        return cell

    def matches_sql(self, cell: str) -> str:
        return f"regexp_full_match({cell}, {literal(self.shape)})"

    def cleaned_sql(self, cell: str) -> str:
        if self.dropped:
            cell = f"regexp_replace({cell}, {literal(self.dropped)}, '', 'g')"
        for old, new in self.replaced:
            cell = f"replace({cell}, {literal(old)}, {literal(new)})"
        return cell
