"""How kernels are compiled and cached."""

import contextlib
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import overload, register_jitable

from sojourn.kernels.simd.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they can do without Numba's reference counting, which is slow in inner loops.
OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False}


def kernel(function: Function, nogil: bool = True) -> Function:
    """Compile on first use, release the GIL, and keep the machine code for later runs."""
    compiled = numba.njit(function, no_cfunc_wrapper=True, **OPTIONS | {"nogil": nogil})
    with contextlib.suppress(RuntimeError):  # raised if neither the package nor the home folder is writable
        compiled._cache = KernelCache(function)
    return cast(Function, compiled)


def brief_kernel(function: Function) -> Function:
    """A kernel that keeps the GIL, as winning it back from another thread would take longer than its work."""
    return kernel(function, nogil=False)


def inlined(function: Function) -> Function:
    """A part of a kernel, compiled into each kernel that calls it."""
    return cast(Function, register_jitable(forceinline=True, **OPTIONS)(function))


def chosen_by_type(choose: Callable[..., Any]) -> Any:
    """A part of a kernel with a version for each layout: `choose` picks one by the arguments' types."""

    def part(*arguments: Any) -> None:
        raise TypeError(f"{choose.__name__} exists only inside kernels")

    overload(part, strict=False, jit_options={**OPTIONS, "forceinline": True})(choose)
    return part


class _Notice(event.Listener):  # type: ignore[misc]
    """Explains the pause, once, when a kernel is not in the cache."""

    given = False

    def on_start(self, compilation: Any) -> None:
        if not self.given and compilation.data["dispatcher"].py_func.__module__.startswith("sojourn."):
            self.given = True
            print("sojourn: compiling kernels for this processor; later runs reuse them", file=sys.stderr)

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _Notice())
