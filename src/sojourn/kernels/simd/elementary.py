"""Elementary functions of `Lanes` that hold ordinary numbers. `llvm_math` gives the range of each."""

from typing import Any

from sojourn.kernels.simd import llvm_math
from sojourn.kernels.simd.lanes import primitive
from sojourn.kernels.simd.llvm_math import Vector


@primitive()
def quotient(arithmetic: Any, a: Vector, b: Vector) -> Any:
    return a / b


@primitive()
def magnitude(arithmetic: Any, x: Vector) -> Any:
    return x.on_bits("and_", 2**63 - 1)


@primitive()
def rounded(arithmetic: Any, x: Vector) -> Any:
    """The nearest whole number, for x from 0."""
    return (x < 2.0**52).choose(x + 2.0**52 - 2.0**52, x)


@primitive()
def logarithm(arithmetic: Any, x: Vector) -> Any:
    return llvm_math.log_of_any(x)


@primitive()
def log_one_plus(arithmetic: Any, x: Vector) -> Any:
    return llvm_math.log_one_plus(x)


@primitive()
def sine(arithmetic: Any, x: Vector) -> Any:
    return llvm_math.sine(x)


@primitive()
def cosine(arithmetic: Any, x: Vector) -> Any:
    return llvm_math.cosine(x)
