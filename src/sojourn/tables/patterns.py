"""Ways to write a value in a cell, as plain data that SQL and Python can both follow."""

from dataclasses import dataclass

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

    def matches_sql(self, cell: str) -> str:
        return f"regexp_full_match({cell}, {literal(self.shape)})"

    def cleaned_sql(self, cell: str) -> str:
        if self.dropped:
            cell = f"regexp_replace({cell}, {literal(self.dropped)}, '', 'g')"
        for old, new in self.replaced:
            cell = f"replace({cell}, {literal(old)}, {literal(new)})"
        return cell
