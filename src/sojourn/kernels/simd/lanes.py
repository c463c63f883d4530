"""`Lanes`: a value inside a kernel that holds one number for each of several rows, in vector registers.

`+` and `*` are those of the semiring that the value was loaded in, and a plain number stands for itself in
every lane. Nothing here checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.types.containers import BaseNamedTuple, UniTuple
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from sojourn.kernels.simd import llvm_math
from sojourn.kernels.simd.jit import inlined
from sojourn.kernels.simd.llvm_math import Vector
from sojourn.kernels.simd.semirings import ARITHMETIC, Scaled


class Lanes(types.Type):
    def __init__(self, semiring: type, width: int) -> None:
        self.semiring, self.width = semiring, width
        super().__init__(f"Lanes({semiring.__name__}, {width})")


class Mask(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Mask({width})")


def _held_as_vector(numba_type: type, element: Any) -> None:
    class Model(models.PrimitiveModel):  # type: ignore[misc]
        def __init__(self, manager: Any, kind: Any) -> None:
            super().__init__(manager, kind, ir.VectorType(element, kind.width))

    register_model(numba_type)(Model)


_held_as_vector(Lanes, ir.DoubleType())
_held_as_vector(Mask, ir.IntType(1))


def lanes_among(kinds: Any) -> Any:
    """The type of the first argument that is a `Lanes` or a semiring."""
    for kind in kinds:
        if isinstance(kind, Lanes):
            return kind
        if isinstance(kind, BaseNamedTuple):
            return Lanes(kind.instance_class, len(kind.types[0]))
    return None


def _same(lanes: Lanes) -> Any:
    return lanes


def _ordinary(lanes: Lanes) -> Any:
    return Lanes(Scaled, lanes.width)


def _mask(lanes: Lanes) -> Any:
    return Mask(lanes.width)


def _define(name: Any, arity: int, emit: Callable[..., Any], result: Callable[[Lanes], Any] = _same) -> Any:
    """Define `name(*arguments)` in Numba as `emit(arithmetic, *vectors)`. A semiring tag arrives as zeros."""

    def infer(*kinds: Any) -> Any:
        lanes = lanes_among(kinds)
        return None if lanes is None else result(lanes)

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = lanes_among(signature.args)
        arithmetic: Any = ARITHMETIC[lanes.semiring]

        def vector(kind: Any, value: Any) -> Vector:
            if isinstance(kind, Lanes | Mask):
                return Vector(builder, value)
            if isinstance(kind, BaseNamedTuple):
                return Vector.filled(builder, ir.DoubleType()(arithmetic.zero), lanes.width)
            return Vector.filled(builder, context.cast(builder, value, kind, types.float64), lanes.width)

        emitted = emit(arithmetic, *map(vector, signature.args, arguments))
        return emitted.value if isinstance(emitted, Vector) else emitted

    typers = {1: lambda a: infer(a), 2: lambda a, b: infer(a, b), 3: lambda a, b, c: infer(a, b, c)}
    type_callable(name)(lambda context: typers[arity])
    leading = Lanes if name.__module__ == "_operator" else types.Any
    lower_builtin(name, leading, *[types.Any] * (arity - 1))(lower)
    return name


def primitive(result: Callable[[Lanes], Any] = _same) -> Callable[[Callable[..., Any]], Any]:
    return lambda emit: _define(emit, emit.__code__.co_argcount - 1, emit, result)


for _name in (operator.add, operator.iadd):
    _define(_name, 2, lambda arithmetic, a, b: arithmetic.plus(a, b))
_define(operator.mul, 2, lambda arithmetic, a, b: arithmetic.times(a, b))
_define(operator.sub, 2, lambda arithmetic, a, b: a - b)
_define(operator.gt, 2, lambda arithmetic, a, b: a > b, _mask)


@primitive()
def zero(arithmetic: Any, semiring: Vector) -> Any:
    """Probability zero in every lane."""
    return semiring


@primitive()
def one(arithmetic: Any, semiring: Vector) -> Any:
    return semiring.constant(arithmetic.one)


@primitive(_ordinary)
def numbers(arithmetic: Any, semiring: Vector, value: Vector) -> Any:
    """`value` as ordinary numbers, in as many lanes as `semiring` has."""
    return value


@primitive()
def inverse(arithmetic: Any, x: Vector) -> Any:
    """One over x, and zero for zero."""
    return arithmetic.inverse(x)


@primitive()
def rough_sum(arithmetic: Any, a: Vector, b: Vector) -> Any:
    """The sum where that is cheap, and otherwise the larger term: enough to rescale by."""
    return arithmetic.rough_plus(a, b)


@primitive()
def rescaling(arithmetic: Any, x: Vector) -> Any:
    """A cheap factor that brings x near 1 with no rounding: for probabilities, a power of two."""
    return arithmetic.rescaling(x)


@primitive(_ordinary)
def coarse_log(arithmetic: Any, x: Vector) -> Any:
    """The cheap part of a logarithm: `to_log(x)` is `coarse_log(x) + to_log(x * rescaling(x))`."""
    return arithmetic.coarse_log(x)


@primitive()
def from_log(arithmetic: Any, semiring: Vector, x: Vector) -> Any:
    return arithmetic.from_log(x)


@primitive(_ordinary)
def to_log(arithmetic: Any, x: Vector) -> Any:
    return arithmetic.to_log(x)


@primitive(_ordinary)
def to_probability(arithmetic: Any, x: Vector) -> Any:
    return arithmetic.to_probability(x)


@primitive()
def significant(arithmetic: Any, x: Vector) -> Any:
    """A probability, or zero if it is so small that the semiring's floor may be all there is to it."""
    return arithmetic.significant(x)


@primitive(_ordinary)
def unsafe_part(arithmetic: Any, x: Vector) -> Any:
    """Positive where x is a sum too small for the semiring to have got it right, and zero elsewhere."""
    return arithmetic.unsafe_part(x)


@primitive(_mask)
def is_far(arithmetic: Any, x: Vector) -> Any:
    """Where x is a logarithm so far below 0 that the terms behind it were rounded away."""
    return arithmetic.is_far(x)


@primitive()
def exp(arithmetic: Any, x: Vector) -> Any:
    return llvm_math.exp(x)


@primitive()
def maximum(arithmetic: Any, a: Vector, b: Vector) -> Any:
    return a.maximum(b)


@primitive()
def minimum(arithmetic: Any, a: Vector, b: Vector) -> Any:
    return a.minimum(b)


@primitive()
def where(arithmetic: Any, mask: Vector, if_true: Vector, if_false: Vector) -> Any:
    return mask.choose(if_true, if_false)


@primitive(_mask)
def equal(arithmetic: Any, a: Vector, b: Vector) -> Any:
    return a.equals(b)


@primitive(_mask)
def is_nan(arithmetic: Any, x: Vector) -> Any:
    return x.is_nan()


@primitive(lambda lanes: types.float64)
def sum_of_lanes(arithmetic: Any, x: Vector) -> Any:
    return x.sum()


@primitive(lambda lanes: types.float64)
def rough_sum_of_lanes(arithmetic: Any, x: Vector) -> Any:
    return x.fold(arithmetic.rough_plus)


def address_of(context: Any, builder: Any, kind: Any, array: Any, indices: Any) -> Any:
    # Loops over states are often short, and unrolling them costs more than it saves.
    builder.function.attributes.add("optsize")
    held = context.make_array(kind)(context, builder, array)
    return cgutils.get_item_pointer(context, builder, kind, held, indices[: kind.ndim])


def _addresses(context: Any, builder: Any, kind: Any, array: Any, rows: Any, column: Any) -> list[Any]:
    """`rows` are in lanes, or in a tuple of unsigned integers."""
    if isinstance(rows.type, ir.VectorType):
        numbers = Vector(builder, rows).indices()
    else:
        numbers = [builder.zext(row, column.type) for row in cgutils.unpack_tuple(builder, rows)]
    return [address_of(context, builder, kind, array, [row, column]) for row in numbers]


def _cells_and_addresses(context: Any, builder: Any, kind: Any, arguments: Any) -> list[Any]:
    addresses = _addresses(context, builder, kind, *arguments[:3])
    return list(zip(addresses, Vector(builder, arguments[3]).lanes(), strict=True))


def _assume(typing_context: Any, fact: Any) -> Any:
    """Tell the compiler something, such as an array's shape, that lets it simplify addresses."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.assume(arguments[0])

    return types.void(fact), emit


def _is_in_logs(typing_context: Any, semiring: Any) -> Any:
    """Known while compiling, so that a branch on it costs nothing."""
    answer = semiring.instance_class is not Scaled
    return types.boolean(semiring), lambda context, *_: context.get_constant(types.boolean, answer)


def _any_lane(typing_context: Any, mask: Any) -> Any:
    return types.boolean(mask), lambda context, builder, _, arguments: Vector(builder, arguments[0]).any()


def _load(typing_context: Any, semiring: Any, array: Any, row: Any, column: Any) -> Any:
    """The numbers from `array[row, column]` onwards; of a 1-D array, `array[row]` in every lane."""
    lanes = lanes_among([semiring])

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = address_of(context, builder, array, arguments[1], arguments[2:])
        if array.ndim == 1:
            return Vector.filled(builder, builder.load(address), lanes.width).value
        return builder.load(builder.bitcast(address, context.get_value_type(lanes).as_pointer()), align=8)

    return lanes(semiring, array, types.intp, types.intp), emit


def _load_numbers(typing_context: Any, semiring: Any, array: Any, row: Any, column: Any) -> Any:
    """As `load`, but as ordinary numbers whatever the semiring."""
    signature, emit = _load(typing_context, semiring, array, row, column)
    return signature.replace(return_type=_ordinary(signature.return_type)), emit


def _store(typing_context: Any, array: Any, row: Any, column: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = address_of(context, builder, array, arguments[0], arguments[1:3])
        builder.store(arguments[3], builder.bitcast(address, arguments[3].type.as_pointer()), align=8)

    return types.void(array, types.intp, types.intp, value), emit


def _gather(typing_context: Any, semiring: Any, array: Any, rows: Any, column: Any) -> Any:
    """`array[rows[lane], column]` in each lane, whatever the array's type. A 1-D array has no column."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        addresses = _addresses(context, builder, array, *arguments[1:])
        cells = [
            context.cast(builder, builder.load(at, align=1), array.dtype, types.float64) for at in addresses
        ]
        return Vector.of(builder, cells).value

    return lanes_among([semiring])(semiring, array, rows, types.intp), emit


def _gather_pair(typing_context: Any, semiring: Any, array: Any, rows: Any, column: Any) -> Any:
    """`gather` of a column and of the next, in four lanes, for little more than the cost of one."""
    result = UniTuple(lanes_among([semiring]), 2)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def shuffled(left: Any, right: Any, order: list[int]) -> Any:
            return builder.shuffle_vector(left, right, ir.VectorType(ir.IntType(32), 4)(order))

        pair = ir.VectorType(ir.DoubleType(), 2).as_pointer()
        a, b, c, d = (
            builder.load(builder.bitcast(at, pair), align=8)
            for at in _addresses(context, builder, array, *arguments[1:])
        )
        even, odd = shuffled(a, c, [0, 1, 2, 3]), shuffled(b, d, [0, 1, 2, 3])
        return context.make_tuple(
            builder, result, [shuffled(even, odd, [i, i + 4, i + 2, i + 6]) for i in (0, 1)]
        )

    return result(semiring, array, rows, types.intp), emit


def _scatter(typing_context: Any, array: Any, rows: Any, column: Any, value: Any) -> Any:
    """The reverse of `gather`. Of lanes that share a row, the lowest wins."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for address, cell in reversed(_cells_and_addresses(context, builder, array, arguments)):
            builder.store(context.cast(builder, cell, types.float64, array.dtype), address)

    return types.void(array, rows, types.intp, value), emit


def _scatter_add(typing_context: Any, array: Any, rows: Any, column: Any, value: Any) -> Any:
    """`array[rows[lane], column] += value[lane]`, for one lane after another."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for address, cell in _cells_and_addresses(context, builder, array, arguments):
            builder.store(builder.fadd(builder.load(address), cell), address)

    return types.void(array, rows, types.intp, value), emit


def _flagged(typing_context: Any, semiring: Any, flags: Any, position: Any, bits: Any) -> Any:
    """Which of the bytes from `flags[position]` onwards have one of `bits` set."""
    width = lanes_among([semiring]).width

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        several = ir.VectorType(ir.IntType(8), width)
        address = address_of(context, builder, flags, arguments[1], arguments[2:])
        loaded = builder.load(builder.bitcast(address, several.as_pointer()), align=1)
        chosen = builder.and_(loaded, Vector.filled(builder, arguments[3], width).value)
        return builder.icmp_unsigned("!=", chosen, several(None))

    return Mask(width)(semiring, flags, types.intp, types.uint8), emit


def _prefetch(typing_context: Any, array: Any, row: Any, column: Any) -> Any:
    """Ask for a cache line early: the processor cannot follow one stream for each of many states."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(
            address_of(context, builder, array, arguments[0], arguments[1:]), cgutils.voidptr_t
        )
        integer = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, integer, integer, integer])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, integer(0), integer(3), integer(1)])

    return types.void(array, types.intp, types.intp), emit


assume = intrinsic(_assume)
is_in_logs = intrinsic(_is_in_logs)
any_lane = intrinsic(_any_lane)
load = intrinsic(_load)
load_numbers = intrinsic(_load_numbers)
store = intrinsic(_store)
gather = intrinsic(_gather)
gather_pair = intrinsic(_gather_pair)
scatter = intrinsic(_scatter)
scatter_add = intrinsic(_scatter_add)
flagged = intrinsic(_flagged)
prefetch = intrinsic(_prefetch)


@inlined
def prefetch_lanes(semiring: Any, array: Any, state: int, row: int, direction: int) -> None:
    """`prefetch` what a recursion will load from a table a few steps on, in the direction 1 or -1."""
    width = len(semiring.lanes)
    prefetch(array, state, row + direction * max(4 * width, 32))
    if width > 8:
        prefetch(array, state, row + direction * 4 * width + 8)
