"""From a user's `engine=` to an engine."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from sojourn.common.extras import require
from sojourn.engine.base import Engine
from sojourn.engine.cpu.threads import Threads
from sojourn.errors import SojournError

_CARD = re.compile(r"cuda(?::([0-9]+))?")
_defaults: list[Engine] = [Threads()]  # the last is in force


def choose_engine(given: object = None) -> Engine:
    """The engine that was given or named, or by default every core of this machine."""
    if given is None:
        return _defaults[-1]
    if isinstance(given, Engine):
        return given
    if isinstance(given, str) and (named := _CARD.fullmatch(given)):
        require("torch", "torch")
        require("triton", "torch")
        from sojourn.engine.cuda.card import Card
        from sojourn.engine.cuda.engine import Cuda

        return Cuda(Card.find(None if named[1] is None else int(named[1])))
    raise SojournError(
        f"engine is {given!r}, but must be Threads(n), 'cuda', 'cuda:N' or None; "
        "fit, select, log_likelihood, log_likelihoods and decode also take a Dask client"
    )


@contextmanager
def default_engine(given: object) -> Iterator[None]:
    """Make this the engine of every call in the process that names none, as a command's --engine does."""
    _defaults.append(choose_engine(given))
    try:
        yield
    finally:
        _defaults.pop()
