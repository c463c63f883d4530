"""Plain-text tables for summaries."""

from collections.abc import Mapping, Sequence

import numpy as np

from sojourn.arrays import Array

_STATES_SHOWN, _LINES_SHOWN, _STATES_ACROSS = 20, 80, 8


def printable(name: object) -> str:
    """A user's name with control characters escaped, so that it cannot steer a terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(name))


def number(value: float, spread: float = 0.0) -> str:
    """Five digits, or as many more as tell apart values that are `spread` apart."""
    extra = np.log10(abs(value) / spread) - 2 if 0 < spread < abs(value) < np.inf else 0
    return f"{value:.{5 + int(np.clip(extra, 0, 11))}g}"


def state_table(states: Sequence[object], lines: Mapping[str, Array]) -> str:
    """A column for each state and a line for each titled (K,) value; a (1,) value is shared by all."""
    shown = min(len(states), _STATES_SHOWN)
    rows = [["state", *map(printable, states[:shown])]]
    for title, values in list(lines.items())[:_LINES_SHOWN]:
        values = np.broadcast_to(values, len(states))[:shown]
        finite = values[np.isfinite(values)]
        spread = float(np.ptp(finite)) if len(finite) else 0.0
        cells = values.round(5) if _is_probability(title) else values
        rows.append([printable(title), *(number(value, spread) for value in cells)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    panels = []
    for first in range(1, shown + 1, _STATES_ACROSS):
        across = range(first, min(first + _STATES_ACROSS, shown + 1))
        panels.append(
            "\n".join(
                row[0].ljust(widths[0]) + "".join(row[k].rjust(widths[k] + 3) for k in across) for row in rows
            )
        )
    if len(states) > shown or len(lines) > _LINES_SHOWN:
        panels.append(
            f"(showing {shown} of {len(states):,} states and {len(rows) - 1} of {len(lines):,} lines)"
        )
    return "\n\n".join(panels)


def _is_probability(title: str) -> bool:
    return title.startswith(("start", "move to", "share", "P("))
