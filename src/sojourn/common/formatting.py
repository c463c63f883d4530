"""Tables for summaries, as plain text and as HTML."""

import html
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sojourn.common.arrays import Array

STATES_SHOWN = 20
DECIMALS = 5  # of a probability
_LINES_SHOWN, _COLUMNS_ACROSS = 80, 8
_NO_MATHEMATICS = "tex2jax_ignore mathjax_ignore"  # so that a notebook leaves `$x_1$` as it is


def printable(name: object) -> str:
    """A user's name with control characters escaped, so that it cannot steer a terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(name))


def number(value: float, spread: float = 0.0) -> str:
    """Five digits, or as many more as tell apart values that are `spread` apart."""
    extra = np.log10(abs(value) / spread) - 2 if 0 < spread < abs(value) < np.inf else 0
    return f"{value:z.{5 + int(np.clip(extra, 0, 11))}g}"


class Table(NamedTuple):
    """Cells whose first row and column are headings, and a note if some were left out."""

    rows: list[list[str]]
    note: str = ""

    def text(self) -> str:
        """A wide table is cut into panels, one below another."""
        panels = [
            grid([[row[0], *row[first : first + _COLUMNS_ACROSS]] for row in self.rows])
            for first in range(1, len(self.rows[0]), _COLUMNS_ACROSS)
        ]
        return "\n\n".join([*panels, self.note] if self.note else panels)

    def html(self) -> str:
        return html_grid(self.rows) + (html_paragraph(self.note) if self.note else "")


def grid(rows: Sequence[Sequence[str]]) -> str:
    """Cells in aligned columns: the first to the left, the others to the right."""
    rows = [list(map(printable, row)) for row in rows]
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = (
        title.ljust(first) + "".join(cell.rjust(width + 3) for cell, width in zip(cells, others, strict=True))
        for title, *cells in rows
    )
    return "\n".join(line.rstrip() for line in lines)


def html_grid(rows: Sequence[Sequence[str]]) -> str:
    """`grid` as HTML, with the first row and column as headings."""

    def line(row: Sequence[str], tag: str) -> str:
        cells = "".join(f"<{tag}>{escaped(cell)}</{tag}>" for cell in row[1:])
        return f'<tr><th style="text-align:left">{escaped(row[0])}</th>{cells}</tr>'

    body = "".join(line(row, "td") for row in rows[1:])
    return (
        f'<table class="{_NO_MATHEMATICS}"><thead>{line(rows[0], "th")}</thead><tbody>{body}</tbody></table>'
    )


def html_paragraph(words: str) -> str:
    lines = "<br>".join(map(escaped, words.splitlines()))
    return f'<p class="{_NO_MATHEMATICS}">{lines}</p>'


def escaped(name: object) -> str:
    """A user's name as text within HTML."""
    return html.escape(printable(name))


def by_state(states: Sequence[object], lines: Mapping[str, Array]) -> Table:
    """A column for each state and a line for each titled (K,) value; a (1,) value is shared by all."""
    shown = min(len(states), STATES_SHOWN)
    rows = [["state", *map(str, states[:shown])]]
    for title, values in list(lines.items())[:_LINES_SHOWN]:
        values = np.broadcast_to(values, len(states))[:shown]
        finite = values[np.isfinite(values)]
        spread = float(np.ptp(finite)) if len(finite) else 0.0
        cells = values.round(DECIMALS) if _is_probability(title) else values
        rows.append([title, *("" if np.isnan(value) else number(value, spread) for value in cells)])
    note = f"(showing {shown} of {len(states):,} states and {len(rows) - 1} of {len(lines):,} lines)"
    return Table(rows, note if len(states) > shown or len(lines) > _LINES_SHOWN else "")


def _is_probability(title: str) -> bool:
    return title.startswith(("start", "share", "P("))
