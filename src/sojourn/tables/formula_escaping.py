"""Keep a spreadsheet from running a cell of a CSV file as a formula, and get the text back on reading.

Such text is written after an apostrophe. So is text that has apostrophes before a formula already, which lets
a reader always take one off. The patterns suit both Python and DuckDB.
"""

import re

from sojourn.tables.database import literal

_FORMULA = re.compile("'* *[-+=@\t\r]")
# A bare sign or a signed number is harmless, and must stay a number for other programs.
_SIGNED_NUMBER = re.compile("'* *[-+][$€£]?[0-9., '\u2019\u00a0\u202f]*([0-9.][eE][-+]?[0-9]+)?[ %$€£]*")


def escape_formula(text: str) -> str:
    """The cell to write for this text."""
    return f"'{text}" if _is_formula(text) else text


def restored(cell: str) -> str:
    """The text that a cell stands for: the inverse of `escape_formula`."""
    return cell[1:] if cell.startswith("'") and _is_formula(cell) else cell


def escape_formula_sql(text: str) -> str:
    """As `escape_formula`, from and to an SQL expression."""
    return f"CASE WHEN {is_formula_sql(text)} THEN '''' || {text} ELSE {text} END"


def restored_sql(cell: str) -> str:
    """As `restored`, from and to an SQL expression."""
    return f"CASE WHEN starts_with({cell}, '''') AND {is_formula_sql(cell)} THEN {cell}[2:] ELSE {cell} END"


def _is_formula(text: str) -> bool:
    return bool(_FORMULA.match(text)) and not _SIGNED_NUMBER.fullmatch(text)


def is_formula_sql(text: str) -> str:
    """SQL for whether a text needs escaping."""
    formula, number = literal(f"^{_FORMULA.pattern}"), literal(_SIGNED_NUMBER.pattern)
    # Most cells begin with a digit or a letter, and need no pattern.
    return f"""CASE WHEN {text} >= 'A' OR ({text} >= '0' AND {text} < ':') THEN false
        WHEN regexp_full_match({text}, {number}) THEN false ELSE regexp_matches({text}, {formula}) END"""
