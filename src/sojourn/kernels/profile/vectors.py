"""`Packed`: a value inside a kernel that holds 8 floats, or 32 signed bytes, in vector registers.

It has the element type of the array that it was loaded from. Bytes saturate when they add, and a plain number
stands for itself in every lane. All but `look_up` and `flush_denormals` are LLVM's generic vector
instructions, and those two have a generic form as well. Nothing here checks bounds.
"""

import operator
import platform
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.types.containers import UniTuple
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from sojourn.kernels.simd.llvm_math import Vector
from sojourn.kernels.simd.processor import has_feature

FLOAT_LANES, BYTE_LANES = 8, 32

_INT8, _INT32 = ir.IntType(8), ir.IntType(32)
_SHUFFLE_TABLE = 16  # the bytes among which one shuffle instruction chooses
_IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
_FLUSH_BITS = 0x8040  # in x86's MXCSR register: results and operands that are denormal count as zero


class Packed(types.Type):
    def __init__(self, element: Any) -> None:
        self.element, self.width = element, BYTE_LANES if element == types.int8 else FLOAT_LANES
        super().__init__(f"Packed({element})")


class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Packed) -> None:
        super().__init__(manager, kind, ir.VectorType(manager[kind.element].get_value_type(), kind.width))


register_model(Packed)(_Model)


def _define(name: Any, arity: int, emit: Callable[..., Any], is_scalar: bool = False) -> Any:
    """Define `name(*arguments)` in Numba as `emit(builder, *vectors)`. The first argument is a `Packed`."""

    def infer(first: Any) -> Any:
        return (first.element if is_scalar else first) if isinstance(first, Packed) else None

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = signature.args[0]
        vectors = [
            value
            if isinstance(kind, Packed)
            else Vector.filled(builder, context.cast(builder, value, kind, first.element), first.width).value
            for kind, value in zip(signature.args, arguments, strict=True)
        ]
        return emit(builder, *vectors)

    typers = {1: lambda a: infer(a), 2: lambda a, b: infer(a)}
    type_callable(name)(lambda context: typers[arity])
    lower_builtin(name, Packed, *[types.Any] * (arity - 1))(lower)
    return name


def _primitive(is_scalar: bool = False) -> Callable[[Callable[..., Any]], Any]:
    return lambda emit: _define(emit, emit.__code__.co_argcount - 1, emit, is_scalar)


def _call(builder: Any, name: str, *arguments: Any, result: Any = None) -> Any:
    kind = ir.FunctionType(result or arguments[0].type, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _shuffled(builder: Any, left: Any, right: Any, order: Sequence[int]) -> Any:
    return builder.shuffle_vector(left, right, ir.VectorType(_INT32, len(order))(list(order)))


def _add(builder: Any, a: Any, b: Any) -> Any:
    if a.type.element == _INT8:
        return _call(builder, f"llvm.sadd.sat.v{BYTE_LANES}i8", a, b)
    return builder.fadd(a, b, flags=("contract",))


def _maximum(builder: Any, a: Any, b: Any) -> Any:
    compare = builder.icmp_signed if a.type.element == _INT8 else builder.fcmp_ordered
    return builder.select(compare(">", a, b), a, b)


def _fold(builder: Any, x: Any, combine: Callable[..., Any]) -> Any:
    """Combine the lanes pairwise, in the same order on every processor."""
    while (half := x.type.count // 2) > 0:
        x = combine(builder, *(_shuffled(builder, x, x, range(first, first + half)) for first in (0, half)))
    return builder.extract_element(x, _INT32(0))


_define(operator.add, 2, _add)
_define(operator.mul, 2, lambda builder, a, b: builder.fmul(a, b, flags=("contract",)))


@_primitive()
def maximum(builder: Any, a: Any, b: Any) -> Any:
    return _maximum(builder, a, b)


@_primitive()
def if_possible(builder: Any, x: Any, weight: Any) -> Any:
    """x where `weight` is positive, and zero elsewhere."""
    return builder.select(builder.fcmp_ordered(">", weight, x.type(None)), x, x.type(None))


@_primitive(is_scalar=True)
def total(builder: Any, x: Any) -> Any:
    return _fold(builder, x, _add)


@_primitive(is_scalar=True)
def largest(builder: Any, x: Any) -> Any:
    return _fold(builder, x, _maximum)


def rearranging(order: Sequence[int]) -> Any:
    """The primitive whose result has, in lane j, lane `order[j]` of its argument."""

    def rearranged(builder: Any, x: Any) -> Any:
        return _shuffled(builder, x, x, order)

    return _primitive()(rearranged)


def _address(context: Any, builder: Any, kind: Any, array: Any, indices: Sequence[Any]) -> Any:
    held = context.make_array(kind)(context, builder, array)
    return cgutils.get_item_pointer(context, builder, kind, held, indices)


def _read(builder: Any, address: Any, element: Any, count: int) -> Any:
    return builder.load(builder.bitcast(address, ir.VectorType(element, count).as_pointer()), align=1)


def _load(typing_context: Any, array: Any, row: Any, column: Any) -> Any:
    """The values from `array[row, column]` onwards."""
    packed = Packed(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, array, arguments[0], arguments[1:])
        return _read(builder, address, context.get_value_type(array.dtype), packed.width)

    return packed(array, types.intp, types.intp), emit


def _store(typing_context: Any, array: Any, row: Any, column: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, array, arguments[0], arguments[1:3])
        builder.store(arguments[3], builder.bitcast(address, arguments[3].type.as_pointer()), align=1)

    return types.void(array, types.intp, types.intp, Packed(array.dtype)), emit


def _at(typing_context: Any, array: Any, row: Any, column: Any) -> Any:
    """`array[row, column]`, without the test for a negative index that is most of the cost of Numba's."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, arguments[0], arguments[1:]))

    return array.dtype(array, types.intp, types.intp), emit


def _filled(typing_context: Any, array: Any, value: Any) -> Any:
    """`value` in every lane, with the element type of `array`."""
    packed = Packed(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return Vector.filled(builder, arguments[1], packed.width).value

    return packed(array, array.dtype), emit


def _repeat(typing_context: Any, array: Any, row: Any, column: Any) -> Any:
    """`array[row, column]` in every lane."""
    packed = Packed(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = builder.load(_address(context, builder, array, arguments[0], arguments[1:]))
        return Vector.filled(builder, value, packed.width).value

    return packed(array, types.intp, types.intp), emit


def _gather_four(typing_context: Any, array: Any, rows: Any, column: Any) -> Any:
    """For each of four columns from `column` on, `array[rows[lane], column]` in each lane.

    Each row is read once and the block is transposed, which is far quicker than four gathers.
    """
    result = UniTuple(Packed(array.dtype), 4)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def interleaved(left: Any, right: Any, order: list[int]) -> Any:
            return _shuffled(builder, left, right, order + [lane + 4 for lane in order])

        element = context.get_value_type(array.dtype)
        fours = [
            _read(builder, _address(context, builder, array, arguments[0], [row, arguments[2]]), element, 4)
            for row in cgutils.unpack_tuple(builder, arguments[1])
        ]
        a, b, c, d = (_shuffled(builder, fours[lane], fours[lane + 4], range(8)) for lane in range(4))
        columns = [
            interleaved(interleaved(a, b, singles), interleaved(c, d, singles), pairs)
            for singles in ([0, 8, 1, 9], [2, 10, 3, 11])
            for pairs in ([0, 1, 8, 9], [2, 3, 10, 11])
        ]
        return context.make_tuple(builder, result, columns)

    return result(array, UniTuple(types.intp, FLOAT_LANES), types.intp), emit


def _look_up(typing_context: Any, table: Any, row: Any, codes: Any) -> Any:
    """`table[row, codes[lane]]` in each lane, for a table of bytes with 32 columns."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, number, wanted = arguments

        def constant(value: int) -> Any:
            return wanted.type([value] * BYTE_LANES)

        low, high = (
            _read(builder, _address(context, builder, table, array, [number, number.type(half)]), _INT8, 16)
            for half in (0, _SHUFFLE_TABLE)
        )
        if not has_feature("avx2"):
            places = Vector(builder, builder.and_(wanted, constant(_SHUFFLE_TABLE - 1))).lanes()
            low, high = (
                Vector.of(builder, [builder.extract_element(half, place) for place in places]).value
                for half in (low, high)
            )
            return builder.select(builder.icmp_signed("<", wanted, constant(_SHUFFLE_TABLE)), low, high)
        # This shuffle gives zero for a negative index, so each half of the table answers for its own codes.
        twice = [*range(_SHUFFLE_TABLE)] * 2
        low, high = (
            _call(builder, "llvm.x86.avx2.pshuf.b", _shuffled(builder, half, half, twice), indices)
            for half, indices in (
                (low, builder.add(wanted, constant(128 - _SHUFFLE_TABLE))),
                (high, builder.sub(wanted, constant(_SHUFFLE_TABLE))),
            )
        )
        return builder.or_(low, high)

    return codes(table, types.intp, codes), emit


def _set_mode(builder: Any, mode: Any) -> None:
    slot = builder.bitcast(cgutils.alloca_once_value(builder, mode), cgutils.voidptr_t)
    _call(builder, "llvm.x86.sse.ldmxcsr", slot, result=ir.VoidType())


def _flush_denormals(typing_context: Any) -> Any:
    """Treat denormal floats as zero on x86, where they are slow. Give the result to `restore_denormals`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if not _IS_X86:
            return _INT32(0)
        slot = cgutils.alloca_once(builder, _INT32)
        _call(builder, "llvm.x86.sse.stmxcsr", builder.bitcast(slot, cgutils.voidptr_t), result=ir.VoidType())
        before = builder.load(slot)
        _set_mode(builder, builder.or_(before, _INT32(_FLUSH_BITS)))
        return before

    return types.int32(), emit


def _restore_denormals(typing_context: Any, mode: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        if _IS_X86:
            _set_mode(builder, arguments[0])

    return types.void(types.int32), emit


load = intrinsic(_load)
store = intrinsic(_store)
at = intrinsic(_at)
filled = intrinsic(_filled)
repeat = intrinsic(_repeat)
gather_four = intrinsic(_gather_four)
look_up = intrinsic(_look_up)
flush_denormals = intrinsic(_flush_denormals)
restore_denormals = intrinsic(_restore_denormals)
