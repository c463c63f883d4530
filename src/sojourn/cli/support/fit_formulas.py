"""The formulas in the options of `sojourn fit`, with their columns spelled as the table spells them."""

from collections.abc import Iterable
from typing import NamedTuple

from sojourn.covariates.formula import Formula
from sojourn.covariates.syntax import Term, Variable, parse, quoted
from sojourn.errors import SojournError
from sojourn.tables.recipe import listed_columns
from sojourn.tables.table import Table


class Effect(NamedTuple):
    """A --covariate. With no `columns` or no `parameter`, it is for the default ones."""

    columns: tuple[str, ...]
    parameter: str | None
    terms: tuple[Term, ...]


def read_terms(table: Table, texts: Iterable[str] | None) -> tuple[Term, ...]:
    """The terms of some options, each of which is a column's very name, a list such as a,b, or a formula."""
    terms: list[Term] = []
    for text in texts or ():
        if table.find(text) or ("," in text and ("(" not in text or all(map(table.find, text.split(","))))):
            terms += [(Variable(column.name),) for column in listed_columns(table, [text])]
        else:
            terms += [tuple(v._replace(name=table.column(v.name).name) for v in term) for term in parse(text)]
    return tuple(dict.fromkeys(terms))


def read_offset(table: Table, text: str | None) -> tuple[Term, ...]:
    """The term that --offset stands for, if it is given."""
    if text is None:
        return ()
    terms = read_terms(table, [text])
    if len(terms) != 1 or len(terms[0]) != 1 or terms[0][0].basis:
        raise SojournError(f"--offset is {text!r}, but must be one column, or such as log(COL)")
    return ((terms[0][0]._replace(basis="offset"),),)


def read_effects(table: Table, texts: Iterable[str] | None) -> list[Effect]:
    """Each is a formula, perhaps after `COL ~`, `PARAMETER ~` or `COL.PARAMETER ~`. COL may be a list."""
    effects = []
    for text in texts or ():
        target, tilde, formula = (part.strip() for part in text.partition("~"))
        if table.find(text) or not tilde or "`" in target:
            target, formula = "", text
        effects.append(Effect(*_read_target(table, target), read_terms(table, [formula])))
    return effects


def _read_target(table: Table, target: str) -> tuple[tuple[str, ...], str | None]:
    is_columns = table.find(target) or all(map(table.find, target.split(",")))
    listed, _, parameter = (target, "", "") if is_columns else target.rpartition(".")
    columns = listed_columns(table, [listed] if listed else [])
    return tuple(column.name for column in columns), parameter or None


def as_formula(terms: Iterable[Term]) -> str | tuple[str, ...]:
    """What `Linear` and the transitions take: the names if the terms are bare columns, and else text."""
    terms = tuple(dict.fromkeys(terms))
    if all(term == (Variable(term[0].name),) for term in terms):
        return tuple(term[0].name for term in terms)
    spelled = ([variable._replace(name=quoted(variable.name)) for variable in term] for term in terms)
    return " + ".join(":".join(v.key if v.basis else v.title for v in term) for term in spelled)


def columns_read(terms: Iterable[Term], modelled: Iterable[str]) -> tuple[str, ...]:
    """The columns of these terms, apart from modelled ones of which they take only earlier rows."""
    formula, modelled = Formula.of(as_formula(terms)), set(modelled)
    return tuple(name for name in formula.names if name not in modelled or name in formula.unlagged)
