"""The forms that the log-density of one cell can take, for the kernels in `cells.py`.

A form is a tuple of coefficients, whose class picks the code. Its `terms` are (terms, K, D). What is dear,
such as a logarithm or a sine, is done once for each cell, and leaves a few multiplications for each state:

    first, second, base = features(form, cell)
    log-density in state k = base + term(form, first, second, k, d)

A form with `slopes` (K, D) and `constants` (K,) is linear: the terms of a row add up to
`constants[k] + slopes[k] @ first`, unless that is NaN.
"""

import math
from typing import Any, NamedTuple, TypeAlias

from sojourn.common.arrays import Array
from sojourn.kernels.emission.elementwise import WIDE
from sojourn.kernels.emission.stirling import HALF_LOG_TWO_PI, half_deviance, stirling_remainder
from sojourn.kernels.simd.elementary import cosine, logarithm, magnitude, quotient, sine
from sojourn.kernels.simd.jit import chosen_by_type
from sojourn.kernels.simd.lanes import any_lane, gather, is_nan, maximum, minimum, numbers, where

_PI_ROUNDED_AWAY = math.sin(math.pi)  # pi, less the nearest float
_SMALLEST = math.ulp(0.0)


class Ratios(NamedTuple):
    """`constant + factor (r - 1 - log r) - log x`, for r the positive cell x over a centre.

    Terms: constant, factor, centre, 1 / centre and log centre. If the last is NaN, each r gets a logarithm of
    its own, which is slower but loses no digits near 1.
    """

    terms: Array


class Logs(NamedTuple):
    """`constant + factor (log x - centre)^2 - log x`, for a positive cell x. Terms: those three."""

    terms: Array


class Turns(NamedTuple):
    """`constant + factor (1 - cos d)`, for d the angle from a centre to a cell within 3 pi of 0.

    Terms: constant, factor, and the sine and cosine of half the centre.
    """

    terms: Array


class Flags(NamedTuple):
    """One value for a cell of 0 and another for 1. Terms: those two."""

    terms: Array
    slopes: Array
    constants: Array


class Counts(NamedTuple):
    """`constant + x log centre - log x!`, for a count x. Terms: constant and centre.

    Past the end of `log_factorials` the formula cancels too many digits, and Stirling's takes over.
    """

    terms: Array
    slopes: Array
    constants: Array
    log_factorials: Array


class RisingCounts(NamedTuple):
    """`log C(size + x - 1, x) + size log(1 - p) + x log p`, for a count x and p = mean / (size + mean).

    Terms: the value at 0, size, mean, and `log(size / (2 pi)) / 2 - stirling_error(size)`.
    """

    terms: Array


Form: TypeAlias = Ratios | Logs | Turns | Flags | Counts | RisingCounts


def _with_log(form: Any, x: Any) -> Any:
    logs = logarithm(x)
    return x, logs, logs * -1.0


def _half_turn(form: Any, x: Any) -> Any:
    # Taking off a whole turn negates both the sine and the cosine, which only appear in pairs.
    turns = where(magnitude(x) > math.pi, where(x > 0.0, 1.0, numbers(WIDE, -1.0)), 0.0)
    half = x * 0.5 - turns * math.pi - turns * _PI_ROUNDED_AWAY
    return sine(half), cosine(half), numbers(WIDE, 0.0)


def _as_it_is(form: Any, x: Any) -> Any:
    return x, x, numbers(WIDE, 0.0)


def _with_log_factorial(form: Any, x: Any) -> Any:
    """The first feature is NaN for a large count, which is not to go through the linear formula."""
    last = len(form.log_factorials) - 1
    base, is_large = gather(WIDE, form.log_factorials, minimum(x, last), 0), x > last
    if any_lane(is_large):
        base = where(is_large, logarithm(x) * 0.5 + stirling_remainder(x) + HALF_LOG_TWO_PI, base)
        return where(is_large, math.nan, x), x, base * -1.0
    return x, x, base * -1.0


def _at_least_one(form: Any, x: Any) -> Any:
    raised = maximum(x, 1.0)
    return x, raised, where(x > 0.0, logarithm(raised) * -0.5 - stirling_remainder(raised), 0.0)


@chosen_by_type
def features(form: Any, x: Any) -> Any:
    """Two numbers that the states need of a valid cell, and the part of the log-density that they share."""
    return {
        Ratios: _with_log,
        Logs: _with_log,
        Turns: _half_turn,
        Flags: _as_it_is,
        Counts: _with_log_factorial,
        RisingCounts: _at_least_one,
    }[form.instance_class]


def _ratio_deviations(form: Any, first: Any, second: Any, k: int, d: int) -> Any:
    """r, and r - 1 - log r."""
    log_centre = form.terms[4, k, d]
    if math.isnan(log_centre):
        ratio = quotient(first, form.terms[2, k, d])
        return ratio, ratio - 1.0 - logarithm(maximum(ratio, _SMALLEST))
    ratio = first * form.terms[3, k, d]
    return ratio, ratio - 1.0 - (second - log_centre)


def _log_deviations(form: Any, first: Any, second: Any, k: int, d: int) -> Any:
    """log x - centre, and its square."""
    offset = second - form.terms[2, k, d]
    return offset, offset * offset


def _turn_deviations(form: Any, first: Any, second: Any, k: int, d: int) -> Any:
    """sin d, and 1 - cos d. Both come from d / 2, so that neither loses digits near 0."""
    own_sine, own_cosine = form.terms[2, k, d], form.terms[3, k, d]
    half_sine, half_cosine = first * own_cosine - second * own_sine, second * own_cosine + first * own_sine
    twice = half_sine * 2.0
    return twice * half_cosine, twice * half_sine


@chosen_by_type
def deviations(form: Any, first: Any, second: Any, k: Any, d: Any) -> Any:
    """For a form with a centre and a factor: where a cell lies from state k's centre, and how far."""
    return {Ratios: _ratio_deviations, Logs: _log_deviations, Turns: _turn_deviations}[form.instance_class]


def _centred_term(form: Any, first: Any, second: Any, k: int, d: int) -> Any:
    return deviations(form, first, second, k, d)[1] * form.terms[1, k, d] + form.terms[0, k, d]


def _flag_term(form: Any, first: Any, second: Any, k: int, d: int) -> Any:
    return where(first > 0.0, numbers(WIDE, form.terms[1, k, d]), form.terms[0, k, d])


def _count_term(form: Any, first: Any, second: Any, k: int, d: int) -> Any:
    constant, centre = form.terms[0, k, d], form.terms[1, k, d]
    value = where(second > 0.0, second * form.slopes[k, d], 0.0) + constant
    if any_lane(is_nan(first)):
        large = half_deviance(second, numbers(WIDE, centre)) * -1.0 + (constant + centre)
        return where(is_nan(first), large, value)
    return value


def _rising_term(form: Any, first: Any, second: Any, k: int, d: int) -> Any:
    size, mean = form.terms[1, k, d], form.terms[2, k, d]
    total = second + size
    stretch = quotient(total, size + mean)
    value = stirling_remainder(total) - logarithm(total) * 0.5 + form.terms[3, k, d]
    value = value - half_deviance(numbers(WIDE, size), stretch * size) - half_deviance(second, stretch * mean)
    return where(first > 0.0, value, form.terms[0, k, d])


@chosen_by_type
def term(form: Any, first: Any, second: Any, k: Any, d: Any) -> Any:
    """The part of a cell's log-density that depends on state k, in column d."""
    own = {Flags: _flag_term, Counts: _count_term, RisingCounts: _rising_term}
    return own.get(form.instance_class, _centred_term)
