"""Parsing a formula into terms. Nothing is evaluated: a name is a column, or one of a few functions.

    sum     = product { "+" product }
    product = term { "*" term }
    term    = atom { ":" atom }
    atom    = name | `name` | function "(" atom { "," number } ")" | "(" sum ")"

A name runs from one operator to the next, so it may hold dots, hyphens and spaces.
"""

import math
import re
from typing import NamedTuple, NoReturn, TypeAlias

from sojourn.errors import ModelError

TRANSFORMS = ("log", "sqrt")

# Each function's numbers, with their defaults.
_NUMBERS: dict[str, dict[str, float | None]] = {
    "cyclic": {"period": None, "harmonics": 1},
    "factor": {},
    "lag": {"rows": 1},
    "log": {},
    "offset": {},
    "poly": {"degree": None},
    "spline": {"df": 4},
    "sqrt": {},
}
_LONGEST, _DEEPEST, _MOST_TERMS, _LARGEST_COUNT = 100_000, 20, 5000, 1000
# A bracket after a space belongs to the name before it, as in "temp (C)".
_TOKEN = re.compile(r"\s*(`[^`]+`|[+*:(),]|[^+*:(),`\s](?:[^+*:(),`]|(?<=\s)\([^()]*\))*)")


class Variable(NamedTuple):
    """A column from `lag` rows back, through `transforms`, expanded by a `basis` with its `numbers`."""

    name: str
    lag: int = 0
    transforms: tuple[str, ...] = ()
    basis: str = ""
    numbers: tuple[float, ...] = ()

    @property
    def title(self) -> str:
        """Without the basis."""
        title = self.name
        if self.lag:
            title = f"lag({title})" if self.lag == 1 else f"lag({title}, {self.lag})"
        for transform in self.transforms:
            title = f"{transform}({title})"
        return title

    @property
    def key(self) -> str:
        """What a model file calls it."""
        return f"{self.basis}({', '.join([self.title, *(f'{number:.15g}' for number in self.numbers)])})"


Term: TypeAlias = tuple[Variable, ...]
"""The product of its variables."""


def parse(text: str) -> tuple[Term, ...]:
    """A formula's terms, each once, with the main effects first. The intercept is not among them."""
    return _Parser(text).terms


def quoted(name: str) -> str:
    """A column's name as a formula must write it."""
    return name if re.fullmatch(r"[^\W\d][\w.]*", name) else f"`{name}`"


class _Parser:
    def __init__(self, text: str) -> None:
        self._text, body = text, text.strip().removeprefix("~")
        if len(body) > _LONGEST:
            self._fail(f"it is longer than {_LONGEST:,} characters")
        if _TOKEN.sub("", body).strip():
            self._fail("a backtick is not closed")
        self._tokens = [token.strip() for token in reversed(_TOKEN.findall(body))]
        terms = self._sum(0)
        if self._tokens:
            self._fail(f"{self._tokens[-1]!r} is out of place")
        distinct = {frozenset(term): term for term in reversed(terms) if term}
        self.terms = tuple(sorted(dict.fromkeys(distinct[frozenset(t)] for t in terms if t), key=len))
        if any(len(term) > 1 and variable.basis == "offset" for term in self.terms for variable in term):
            self._fail("an offset cannot be part of an interaction")

    def _fail(self, cause: str) -> NoReturn:
        raise ModelError(f"in the formula {self._text[:200]!r}, {cause}")

    def _takes(self, symbol: str) -> bool:
        return self._tokens[-1:] == [symbol] and bool(self._tokens.pop())

    def _sum(self, depth: int) -> list[Term]:
        terms = self._product(depth)
        while self._takes("+"):
            terms += self._product(depth)
        return terms

    def _product(self, depth: int) -> list[Term]:
        terms = self._term(depth)
        while self._takes("*"):
            others = self._term(depth)
            terms += others + self._crossed(terms, others)
        return terms

    def _term(self, depth: int) -> list[Term]:
        terms = self._atom(depth)
        while self._takes(":"):
            terms = self._crossed(terms, self._atom(depth))
        return terms

    def _crossed(self, left: list[Term], right: list[Term]) -> list[Term]:
        if len(left) * len(right) > _MOST_TERMS:
            self._fail(f"there are more than {_MOST_TERMS:,} terms")
        return [tuple(dict.fromkeys(one + other)) for one in left for other in right]

    def _atom(self, depth: int) -> list[Term]:
        if depth > _DEEPEST:
            self._fail(f"brackets are nested more than {_DEEPEST} deep")
        if self._takes("("):
            terms = self._sum(depth + 1)
            self._close()
            return terms
        if not self._tokens or self._tokens[-1] in tuple("+*:),"):
            self._fail("a column's name is missing")
        word = self._tokens.pop()
        if word.startswith("`"):
            return [(Variable(word[1:-1]),)]
        if self._takes("("):
            return [(self._call(word, depth),)]
        if word == "0" or re.search(r"(^|\s)-\s*1$", word):
            self._fail("the intercept cannot be left out; hold it at 0 with fixed= instead")
        if "~" in word:
            self._fail("only what follows the ~ is wanted")
        return [() if word == "1" else (Variable(word),)]

    def _close(self) -> None:
        if not self._takes(")"):
            self._fail("a bracket is not closed")

    def _call(self, function: str, depth: int) -> Variable:
        if function not in _NUMBERS:
            known = f"{', '.join(_NUMBERS)}; put backticks round a column's name that has brackets"
            self._fail(f"there is no function {function!r}; the functions are {known}")
        terms = self._atom(depth + 1)
        if len(terms) != 1 or len(terms[0]) != 1 or (terms[0][0].basis and function != "lag"):
            self._fail(f"{function} takes one column, perhaps within lag, {' or '.join(TRANSFORMS)}")
        variable, numbers = terms[0][0], self._numbers(function)
        if function == "lag":
            return variable._replace(lag=variable.lag + int(numbers[0]))
        if function in TRANSFORMS:
            return variable._replace(transforms=(*variable.transforms, function))
        if function == "factor" and variable.transforms:
            self._fail("factor takes a column as it is")
        return variable._replace(basis=function, numbers=numbers)

    def _numbers(self, function: str) -> tuple[float, ...]:
        """The rest of a call, given in order or by name."""
        found, in_order = dict(_NUMBERS[function]), iter(_NUMBERS[function])
        usage = f"write {function}({', '.join(['column', *found])})"
        while self._takes(",") and self._tokens:
            name, _, text = (part.strip() for part in self._tokens.pop().rpartition("="))
            if (name := name or next(in_order, "")) not in found or not re.fullmatch(
                r"[0-9]*\.?[0-9]+", text
            ):
                self._fail(f"{text!r} is no argument of {function}; {usage}")
            found[name] = float(text)
        self._close()
        for name, number in found.items():
            if number is None:
                self._fail(f"{function} needs its {name}; {usage}")
            if name == "period" and not 0 < number < math.inf:
                self._fail("the period of cyclic must be a positive number")
            if name != "period" and not (1 <= number <= _LARGEST_COUNT and number % 1 == 0):
                self._fail(f"the {name} of {function} must be a whole number from 1 to {_LARGEST_COUNT:,}")
        return tuple(number for number in found.values() if number is not None)
