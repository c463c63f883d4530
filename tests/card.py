"""The 'cuda' engine for tests: on a card if there is one, and otherwise in Triton's interpreter."""

import os
from functools import cache
from importlib.util import find_spec

import pytest

from sojourn.engine.choice import choose_engine

LACKS_TORCH = "PyTorch and Triton, the extra 'torch', are not installed"
HAS_TORCH = bool(find_spec("torch") and find_spec("triton"))
needs_torch = pytest.mark.skipif(not HAS_TORCH, reason=LACKS_TORCH)

if HAS_TORCH:
    import torch

    if not torch.cuda.is_available():
        os.environ["TRITON_INTERPRET"] = "1"  # Triton reads it on import


@cache
def cuda_engine():
    if not HAS_TORCH:
        pytest.skip(LACKS_TORCH)
    engine = choose_engine("cuda")
    if engine.card.device.type == "cpu":
        _hasten_the_interpreter()
    return engine


def _hasten_the_interpreter():
    """At every call within a kernel, it walks all of triton.language to patch it. Once a launch is enough."""
    from triton.runtime import interpreter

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


def cut_small(monkeypatch):
    """Cut a few hundred rows as millions would be."""
    from sojourn.engine.cuda import batches, sums

    monkeypatch.setattr(batches, "_SHORTEST_CUT", 16)
    monkeypatch.setattr(batches, "_WARM_UP", 12)
    monkeypatch.setattr(sums, "_RUN_ROWS", 100)
    monkeypatch.setattr(sums, "_TALLY_ROWS", 16)


def widen_tiles(monkeypatch):
    """The interpreter's time goes by the operation, not by its size: give it few programs and short loops."""
    from sojourn.engine.cuda import moves, sums

    if cuda_engine().card.device.type == "cpu":
        monkeypatch.setattr(
            moves,
            "tile_for",
            lambda width, is_dense, _: moves.Tile(16, width, 0 if is_dense else min(width, 32), 1),
        )
        monkeypatch.setattr(sums, "_ROWS_AT_ONCE", 128)
        monkeypatch.setattr(sums, "_EDGES_AT_ONCE", 256)
