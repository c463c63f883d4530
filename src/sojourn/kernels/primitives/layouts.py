"""The two layouts of transition probabilities, and one step of the chain in each."""

from typing import Any, NamedTuple

from numba.extending import overload

from sojourn.arrays import Array
from sojourn.kernels.primitives.compiling import OPTIONS
from sojourn.kernels.primitives.lanes import load, store, zero
from sojourn.kernels.primitives.rings import Ring

TILE = 4


class Tiles(NamedTuple):
    """A dense matrix, in panels of TILE columns: `panels[p, i, c]` leads from state i to state TILE p + c."""

    panels: Array


class Edges(NamedTuple):
    """Sparse rows: edges `offsets[j]` to `offsets[j + 1]` lead from `sources` into state j.

    `weights` is (edges,), or (edges, n) if it changes from row to row of the block.
    """

    offsets: Array
    sources: Array
    weights: Array


def _move_by_tiles(ring: Ring, moves: Any, before: Array, after: Array, row: int) -> None:
    panels = moves.panels
    for p in range(panels.shape[0]):
        a = b = c = d = zero(ring)
        for i in range(panels.shape[1]):
            mass = load(ring, before, i, 0)
            a += mass * panels[p, i, 0]
            b += mass * panels[p, i, 1]
            c += mass * panels[p, i, 2]
            d += mass * panels[p, i, 3]
        store(after, TILE * p, 0, a)
        store(after, TILE * p + 1, 0, b)
        store(after, TILE * p + 2, 0, c)
        store(after, TILE * p + 3, 0, d)


def _move_by_edges(ring: Ring, moves: Any, before: Array, after: Array, row: int) -> None:
    offsets, sources, weights = moves
    for j in range(len(offsets) - 1):
        total = zero(ring)
        for edge in range(offsets[j], offsets[j + 1]):
            total += load(ring, before, sources[edge], 0) * load(ring, weights, edge, row)
        store(after, j, 0, total)


def move(ring: Ring, moves: Tiles | Edges, before: Array, after: Array, row: int) -> None:
    """In a kernel: after[j] = sum over i of before[i] * weight(i, j). `after` is padded to whole tiles."""
    raise TypeError("move exists only inside kernels")


@overload(move, strict=False, jit_options={**OPTIONS, "forceinline": True})  # type: ignore[untyped-decorator]
def _choose_move(ring: Any, moves: Any, before: Any, after: Any, row: Any) -> Any:
    return _move_by_tiles if moves.instance_class is Tiles else _move_by_edges
