"""The three arithmetics in which the recursions run.

A semiring says what `+`, `*` and `/` mean, and how a probability is held. It is passed to a kernel as a tag:
its class picks the arithmetic, and the length of `lanes` picks how many chunks run side by side.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from sojourn.common.arrays import Array
from sojourn.kernels.simd import llvm_math
from sojourn.kernels.simd.llvm_math import Vector

# `Scaled` raises a positive factor to at least FLOOR, and trusts a sum of at least SAFE. The argument for
# these, and for the policies below, is in engine/cpu/underflow.py.
FLOOR = 1e-100
SAFE = 1e-80
# In logs, a row whose best term is below this has begun to lose the digits that tell its states apart.
FAR = -1e3


class UnderflowPolicy(NamedTuple):
    """What `Scaled` puts in place of a positive prediction below `limit`. With NaN, it gives up instead."""

    limit: float
    stand_in: float


USE_LOGS = UnderflowPolicy(SAFE, math.nan)
LOWER_BOUND = UnderflowPolicy(SAFE, 0.0)
UPPER_BOUND = UnderflowPolicy(1e-60, 1e-60)


class Scaled(NamedTuple):
    """Probabilities as they are, rescaled at each step: fast, and exact while every sum is SAFE or zero."""

    lanes: tuple[int, ...]

    @staticmethod
    def encode(logs: Array) -> Array:
        return np.asarray(np.exp(np.maximum(logs, math.log(FLOOR))) * (logs > -np.inf))


class Log(NamedTuple):
    """Log-probabilities: exact over any range."""

    lanes: tuple[int, ...]

    @staticmethod
    def encode(logs: Array) -> Array:
        return logs


class MaxPlus(NamedTuple):
    """Log-probabilities whose `+` keeps the larger term: the forward recursion becomes Viterbi's."""

    lanes: tuple[int, ...]

    @staticmethod
    def encode(logs: Array) -> Array:
        return logs


Semiring: TypeAlias = Scaled | Log | MaxPlus


class ScaledArithmetic:
    """The instructions behind `Scaled`, which are those of ordinary numbers."""

    zero, one = 0.0, 1.0
    plus = rough_plus = staticmethod(Vector.__add__)
    times = staticmethod(Vector.__mul__)
    to_log = staticmethod(llvm_math.log)
    coarse_log = staticmethod(llvm_math.log_of_binade)
    rescaling = staticmethod(llvm_math.inverse_of_binade)

    @staticmethod
    def inverse(x: Vector) -> Vector:
        return (x > 0.0).choose(x.constant(1.0) / x, 0.0)

    @staticmethod
    def from_log(x: Vector) -> Vector:
        return (x > -math.inf).choose(llvm_math.exp_in_range(x.maximum(math.log(FLOOR))), 0.0)

    @staticmethod
    def to_probability(x: Vector) -> Vector:
        return x

    @staticmethod
    def significant(x: Vector) -> Vector:
        return (x > math.sqrt(FLOOR * SAFE)).choose(x, 0.0)

    @staticmethod
    def unsafe_part(x: Vector) -> Vector:
        return (x < SAFE).choose(x, 0.0)

    @staticmethod
    def is_far(x: Vector) -> Vector:
        return x.constant(0.0) > 0.0  # never: such a row is unsafe, and is run again in logs


class LogArithmetic:
    """The instructions behind `Log`."""

    zero, one = -math.inf, -0.0  # the compiler can drop the addition of -0.0, but not of 0.0
    plus = staticmethod(llvm_math.log_add)
    rough_plus = staticmethod(Vector.maximum)
    times = staticmethod(Vector.__add__)
    to_probability = staticmethod(llvm_math.exp)

    @staticmethod
    def inverse(x: Vector) -> Vector:
        return (x > -math.inf).choose(x * -1.0, -math.inf)

    @staticmethod
    def from_log(x: Vector) -> Vector:
        return x

    to_log = coarse_log = significant = from_log
    rescaling = inverse

    @staticmethod
    def unsafe_part(x: Vector) -> Vector:
        return x.constant(0.0)

    @staticmethod
    def is_far(x: Vector) -> Vector:
        return (x > -math.inf).choose(x, 0.0) < FAR


class MaxPlusArithmetic(LogArithmetic):
    """The instructions behind `MaxPlus`."""

    plus = staticmethod(Vector.maximum)  # type: ignore[assignment]


ARITHMETIC = {Scaled: ScaledArithmetic, Log: LogArithmetic, MaxPlus: MaxPlusArithmetic}
