"""Vector arithmetic as LLVM instructions, which LLVM fits to AVX2, AVX-512 or NEON.

This code runs while a kernel compiles: each operator on a `Vector` emits one instruction.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from llvmlite import ir
from numba.core import cgutils

Operand: TypeAlias = "Vector | float"

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_MAY_FUSE = ("contract",)
_ROUNDER = 1.5 * 2.0**52  # adding this leaves the nearest integer in the low bits
_SMALLEST_EXPONENT = -708.0  # below it, exp leaves the normal floats
_PADE = [math.comb(6, power) / math.perm(12, power) for power in range(7)]  # exp(r) = p(r) / p(-r)
_NEGLIGIBLE_EXPONENT = -40.0  # below it, 1 + exp rounds to 1


class Vector:
    """Several float64 values, or as many truth values, in registers."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value, self.width = builder, value, value.type.count

    @staticmethod
    def of(builder: Any, scalars: Sequence[Any]) -> "Vector":
        value = ir.Constant(ir.VectorType(scalars[0].type, len(scalars)), None)
        for lane, scalar in enumerate(scalars):
            value = builder.insert_element(value, scalar, _INT32(lane))
        return Vector(builder, value)

    @staticmethod
    def filled(builder: Any, scalar: Any, width: int) -> "Vector":
        empty = ir.Constant(ir.VectorType(scalar.type, width), None)
        first = builder.insert_element(empty, scalar, _INT32(0))
        zeros = ir.Constant(ir.VectorType(_INT32, width), None)
        return Vector(builder, builder.shuffle_vector(first, first, zeros))

    def constant(self, number: float) -> "Vector":
        return Vector(self.builder, ir.VectorType(ir.DoubleType(), self.width)([number] * self.width))

    def _raw(self, other: Operand) -> Any:
        return (other if isinstance(other, Vector) else self.constant(other)).value

    def _arithmetic(self, instruction: str, other: Operand) -> "Vector":
        emit = getattr(self.builder, instruction)
        return Vector(self.builder, emit(self.value, self._raw(other), flags=_MAY_FUSE))

    def __add__(self, other: Operand) -> "Vector":
        return self._arithmetic("fadd", other)

    def __sub__(self, other: Operand) -> "Vector":
        return self._arithmetic("fsub", other)

    def __mul__(self, other: Operand) -> "Vector":
        return self._arithmetic("fmul", other)

    def __truediv__(self, other: Operand) -> "Vector":
        return self._arithmetic("fdiv", other)

    def __gt__(self, other: Operand) -> "Vector":
        return Vector(self.builder, self.builder.fcmp_ordered(">", self.value, self._raw(other)))

    def __lt__(self, other: Operand) -> "Vector":
        return Vector(self.builder, self.builder.fcmp_ordered("<", self.value, self._raw(other)))

    def equals(self, other: Operand) -> "Vector":
        return Vector(self.builder, self.builder.fcmp_ordered("==", self.value, self._raw(other)))

    def is_nan(self) -> "Vector":
        return Vector(self.builder, self.builder.fcmp_unordered("uno", self.value, self.value))

    def choose(self, if_true: Operand, if_false: Operand) -> "Vector":
        return Vector(self.builder, self.builder.select(self.value, self._raw(if_true), self._raw(if_false)))

    def maximum(self, other: Operand) -> "Vector":
        return (self > other).choose(self, other)

    def minimum(self, other: Operand) -> "Vector":
        return (self < other).choose(self, other)

    def any(self) -> Any:
        packed = ir.IntType(self.width)
        return self.builder.icmp_unsigned("!=", self.builder.bitcast(self.value, packed), packed(0))

    def lanes(self) -> list[Any]:
        return [self.builder.extract_element(self.value, _INT32(lane)) for lane in range(self.width)]

    def indices(self) -> list[Any]:
        """The lanes as integers. They must hold whole numbers from 0."""
        bits = (self + 2.0**52).on_bits("and_", 2**52 - 1).value
        return Vector(self.builder, self.builder.bitcast(bits, ir.VectorType(_INT64, self.width))).lanes()

    def sum(self) -> Any:
        return self.fold(Vector.__add__)

    def fold(self, combine: Callable[["Vector", "Vector"], "Vector"]) -> Any:
        """Combine the lanes pairwise, in the same order on every processor."""
        if self.width == 1:
            return self.lanes()[0]
        lanes, half = self.lanes(), self.width // 2
        return combine(Vector.of(self.builder, lanes[:half]), Vector.of(self.builder, lanes[half:])).fold(
            combine
        )

    def on_bits(self, instruction: str, other: "Vector | int") -> "Vector":
        """Apply an integer instruction to the bit patterns."""
        integers = ir.VectorType(_INT64, self.width)
        if isinstance(other, Vector):
            right = self.builder.bitcast(other.value, integers)
        else:
            right = integers([other] * self.width)
        result = getattr(self.builder, instruction)(self.builder.bitcast(self.value, integers), right)
        return Vector(self.builder, self.builder.bitcast(result, self.value.type))


def _polynomial(x: Vector, coefficients: Sequence[float]) -> Vector:
    """Estrin's scheme: its chain of dependent instructions is far shorter than Horner's."""
    terms = [x.constant(coefficient) for coefficient in coefficients]
    while len(terms) > 1:
        paired = [high * x + low for low, high in zip(terms[::2], terms[1::2], strict=False)]
        terms, x = paired + terms[2 * len(paired) :], x * x
    return terms[0]


def exp_in_range(x: Vector) -> Vector:
    """exp(x) for |x| <= 708, as 2^n exp(r) with |r| <= log(2) / 2."""
    rounded = x * math.log2(math.e) + _ROUNDER
    remainder = (rounded - _ROUNDER) * -math.log(2) + x
    square = remainder * remainder
    even = ((square * _PADE[6] + _PADE[4]) * square + _PADE[2]) * square + _PADE[0]
    odd = ((square * _PADE[5] + _PADE[3]) * square + _PADE[1]) * remainder
    return ((even + odd) / (even - odd)).on_bits("add", rounded.on_bits("shl", 52))


def exp(x: Vector) -> Vector:
    """exp(x) for x <= 708; zero where it would be subnormal."""
    return (x > _SMALLEST_EXPONENT).choose(exp_in_range(x.maximum(_SMALLEST_EXPONENT)), 0.0)


def _log_near_one(excess: Vector) -> Vector:
    """log(1 + excess) for 1 + excess between the roots of 1/2 and 2."""
    s = excess / (excess + 2.0)
    return s * _polynomial(s * s, [2 / (2 * power + 1) for power in range(10)])


def log_of_binade(x: Vector) -> Vector:
    """n log 2, for the n with 2^n <= x < 2^(n + 1). For zero, n is -1023."""
    return (x.on_bits("lshr", 52).on_bits("or_", x.constant(2.0**52)) - (2.0**52 + 1023)) * math.log(2)


def inverse_of_binade(x: Vector) -> Vector:
    """2^-n, for the same n."""
    return x.constant(2.0**1023).on_bits("sub", x.on_bits("and_", x.constant(math.inf)))


def split(x: Vector) -> tuple[Vector, Vector]:
    """n log 2, and m near 1, such that a positive normal x is 2^n m."""
    biased = (x * math.sqrt(2)).on_bits("lshr", 52)
    exponent = biased.on_bits("or_", x.constant(2.0**52)) - (2.0**52 + 1023)
    return exponent * math.log(2), x.on_bits("sub", biased.on_bits("sub", 1023).on_bits("shl", 52))


def log(x: Vector) -> Vector:
    """log(x) for zero and for positive normal floats."""
    coarse, mantissa = split(x)
    return (x > 0.0).choose(coarse + _log_near_one(mantissa - 1.0), -math.inf)


def log_add(a: Vector, b: Vector) -> Vector:
    """log(exp(a) + exp(b)). Where log space is needed one term usually dwarfs the other, so test for that."""
    builder, larger = a.builder, a.maximum(b)
    gap = a.minimum(b) - larger
    matters = gap > _NEGLIGIBLE_EXPONENT
    result = cgutils.alloca_once_value(builder, larger.value)
    with builder.if_then(matters.any()):
        correction = log(exp_in_range(gap.maximum(_NEGLIGIBLE_EXPONENT)) + 1.0)
        builder.store(matters.choose(larger + correction, larger).value, result)
    return Vector(builder, builder.load(result))


def log_of_any(x: Vector) -> Vector:
    """As `log`, for subnormal floats too."""
    is_small = x < 2.0**-1000
    return log(x * is_small.choose(2.0**64, x.constant(1.0))) - is_small.choose(64 * math.log(2), 0.0)


def log_one_plus(x: Vector) -> Vector:
    """log(1 + x) for finite x > -1. The second term restores what the sum rounds away."""
    total = x + 1.0
    return log(total) + (x - (total - 1.0)) / total


def sine(x: Vector) -> Vector:
    """sin(x) for |x| <= pi / 2."""
    return x * _polynomial(x * x, [(-1) ** power / math.factorial(2 * power + 1) for power in range(11)])


def cosine(x: Vector) -> Vector:
    """cos(x) for |x| <= pi / 2."""
    return _polynomial(x * x, [(-1) ** power / math.factorial(2 * power) for power in range(11)])
