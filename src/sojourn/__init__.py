"""Hidden Markov models: right by default, fast and complete."""

import importlib.util
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sojourn.api import *  # noqa: F403
else:
    # The names load on first use, so that `sojourn --help` need not wait for NumPy and Numba.
    def __getattr__(name):
        if name in ("functional", "plot", "sklearn", "testing", "torch"):
            return importlib.import_module(f"sojourn.{name}")
        if name == "__version__":
            return importlib.import_module("importlib.metadata").version("sojourn")
        if name == "__all__" or not (name.startswith("_") or importlib.util.find_spec(f"sojourn.{name}")):
            api = importlib.import_module("sojourn.api")
            globals().update({public: getattr(api, public) for public in api.__all__}, __all__=api.__all__)
            if name in globals():
                return globals()[name]
        raise AttributeError(f"module 'sojourn' has no attribute {name!r}")

    def __dir__():
        return sorted(__getattr__("__all__"))
