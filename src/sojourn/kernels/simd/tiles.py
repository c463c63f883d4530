"""The inner loop of a dense move, which keeps as many sums in registers as the processor has room for."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from sojourn.kernels.simd.lanes import address_of, lanes_among
from sojourn.kernels.simd.llvm_math import Vector
from sojourn.kernels.simd.processor import REGISTER
from sojourn.kernels.simd.semirings import ARITHMETIC

# Registers of sums. Eight keep two multiply-add units busy, and twelve leave four registers for the factors.
_WIDE, _NARROW = 12, 8
ACROSS = 4
"""A lone chunk leaves the lanes free, and takes its states so many at a time."""


def tile_sizes(width: int) -> tuple[int, int]:
    """The states in a wide and in a narrow tile, for so many lanes."""
    return (4 * ACROSS, ACROSS) if width == 1 else (_WIDE * REGISTER // width, _NARROW * REGISTER // width)


def _passes(tile: int, width: int) -> list[list[tuple[int, int]]]:
    """For each pass over the sources, its registers of sums: each one's first state and first lane."""
    if width == 1:
        return [[(state, 0) for state in range(0, tile, ACROSS)]]
    # The masses of more than two registers of lanes leave no room for twelve sums.
    together = 2 * REGISTER if tile * width == _WIDE * REGISTER else width
    return [
        [
            (state, lane)
            for state in range(tile)
            for lane in range(first, min(first + together, width), REGISTER)
        ]
        for first in range(0, width, together)
    ]


def _multiplier(kind: int) -> Any:
    def multiply(typing_context: Any, semiring: Any, before: Any, panels: Any, after: Any, first: Any) -> Any:
        lanes = lanes_among([semiring])
        arithmetic: Any = ARITHMETIC[lanes.semiring]
        width, tile = lanes.width, tile_sizes(lanes.width)[kind]
        vector = ir.VectorType(ir.DoubleType(), ACROSS if width == 1 else REGISTER)

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            number = context.get_value_type(types.intp)
            masses, weights, sums = (
                address_of(context, builder, array, value, [number(0)] * 3)
                for array, value in zip(signature.args[1:4], arguments[1:4], strict=True)
            )

            def place(array: Any, index: Any, stride: int, offset: int, is_vector: bool) -> Any:
                at = builder.gep(array, [builder.add(builder.mul(index, number(stride)), number(offset))])
                return builder.bitcast(at, vector.as_pointer()) if is_vector else at

            def read(array: Any, index: Any, stride: int, offset: int, is_vector: bool) -> Vector:
                value = builder.load(place(array, index, stride, offset, is_vector), align=8)
                return Vector(builder, value) if is_vector else Vector.filled(builder, value, vector.count)

            shape = context.make_array(panels)(context, builder, arguments[2]).shape
            n_panels, n_states, _ = cgutils.unpack_tuple(builder, shape)
            with cgutils.for_range(builder, n_panels) as panel:
                target = builder.add(arguments[4], builder.mul(panel.index, number(tile)))
                for cells in _passes(tile, width):
                    zeros = vector([arithmetic.zero] * vector.count)
                    totals = {cell: cgutils.alloca_once_value(builder, zeros) for cell in cells}
                    with cgutils.for_range(builder, n_states) as source:
                        row = builder.add(builder.mul(panel.index, n_states), source.index)
                        for (state, lane), total in totals.items():
                            mass = read(masses, source.index, width, lane, width > 1)
                            term = arithmetic.times(mass, read(weights, row, tile, state, width == 1))
                            builder.store(
                                arithmetic.plus(Vector(builder, builder.load(total)), term).value, total
                            )
                    for (state, lane), total in totals.items():
                        at = place(sums, target, width, state * width + lane, True)
                        builder.store(builder.load(total), at, align=8)

        return types.void(semiring, before, panels, after, types.intp), emit

    return intrinsic(multiply)


multiply_wide, multiply_narrow = _multiplier(0), _multiplier(1)
"""(semiring, before, panels, after, first): after[first + p tile + c] = sum_i before[i] * panels[p, i, c].

`before` and `after` are (states, lanes), and `panels` (P, S, tile), all in C order.
"""
