"""From a user's `engine=` to an engine."""

from sojourn.engine.base import Engine
from sojourn.engine.cpu.threads import Threads
from sojourn.errors import SojournError

_EVERY_CORE = Threads()


def choose_engine(given: object = None) -> Engine:
    """The engine that was given, or by default every core of this machine."""
    if given is None:
        return _EVERY_CORE
    if isinstance(given, Engine):
        return given
    if isinstance(given, str) and given == "cuda":
        raise SojournError(
            "sojourn has no GPU engine; leave `engine` out to use every core, or give a Dask client"
        )
    raise SojournError(
        f"engine is {given!r}, but must be Threads(n) or None; "
        "fit, select, log_likelihood, log_likelihoods and decode also take a Dask client"
    )
