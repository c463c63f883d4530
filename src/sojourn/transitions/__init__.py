"""Ways of moving between states, one a file. `base.Transitions` is their protocol."""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
