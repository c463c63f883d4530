"""The 'cuda' engine for tests: on a card if there is one, and otherwise in Triton's interpreter."""

import os
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from importlib.util import find_spec

import pytest

from sojourn.engine.choice import choose_engine

LACKS_TORCH = "PyTorch and Triton, the extra 'torch', are not installed"
HAS_TORCH = bool(find_spec("torch") and find_spec("triton"))

if HAS_TORCH:
    import torch

    if not torch.cuda.is_available():
        os.environ["TRITON_INTERPRET"] = "1"  # Triton reads it on import


def need_torch():
    """PyTorch; or else skip the test, or the module."""
    if not HAS_TORCH:
        pytest.skip(LACKS_TORCH, allow_module_level=True)
    return torch


@cache
def cuda_engine():
    need_torch()
    engine = choose_engine("cuda")
    if engine.card.device.type == "cpu":
        _hasten_the_interpreter()
    return engine


def _hasten_the_interpreter():
    """At every call within a kernel, it walks all of triton.language to patch it. Once a launch is enough.

    It also redoes all 32-bit arithmetic in 64 bits, for an assertion that it makes only when debugging.
    """
    from triton.runtime import interpreter

    builder = interpreter.interpreter_builder
    builder.options = replace(builder.options, sanitize_overflow=False)
    call, launch, patched = interpreter.InterpretedFunction.__call__, interpreter.GridExecutor.__call__, set()

    def call_quickly(function, *arguments, **options):
        if function.fn.__module__ in patched:
            return function.rewrite()(*arguments, **options)
        patched.add(function.fn.__module__)
        return call(function, *arguments, **options)

    def launch_afresh(*arguments, **options):
        patched.clear()
        return launch(*arguments, **options)

    interpreter.InterpretedFunction.__call__, interpreter.GridExecutor.__call__ = call_quickly, launch_afresh


@contextmanager
def as_if_large(monkeypatch, has_own_tiles=False):
    """Cut a few hundred rows as millions would be, and be as strict as a card. It gives the `Traffic`."""
    is_interpreted = cuda_engine().card.device.type == "cpu"
    from devices import strict_devices

    from sojourn.engine.cuda import batches, moves, sums

    monkeypatch.setattr(batches, "_SHORTEST_CUT", 16)
    monkeypatch.setattr(batches, "_WARM_UP", 12)
    monkeypatch.setattr(sums, "_RUN_ROWS", 100)
    monkeypatch.setattr(sums, "_TALLY_ROWS", 16)

    def wide_tile(width, is_dense, may_dot):
        return moves.Tile(
            16 if width <= 32 or (is_dense and may_dot) else 2, width, 0 if is_dense else min(width, 256), 1
        )

    # The interpreter's time goes by the operation, not by its size: give it few programs and short loops.
    if is_interpreted and not has_own_tiles:
        monkeypatch.setattr(moves, "tile_for", wide_tile)
        monkeypatch.setattr(sums, "_ROWS_AT_ONCE", 128)
        monkeypatch.setattr(sums, "_EDGES_AT_ONCE", 1024)
    with strict_devices(monkeypatch) as traffic:
        yield traffic
