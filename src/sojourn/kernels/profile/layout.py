"""The tables that the profile kernels share.

A table has a column for each of the M nodes, from column FIRST on, with zeros on both sides so that a vector
may begin a node or two early or late. `odds` has a row for each residue code, for the match states. Every
other state emits with odds 1. `weights` has the rows named below.

The kernels are bound by their loads, so each state is held in units that make one of its moves weigh 1:
entering a match from B, leaving it for E (directly or through deletes), opening an insert, and going from a
delete to the next match. The other moves and the odds make up for that, so every path keeps its weight.

Deletes emit nothing, so a row's deletes follow from its matches: D(k + 1) = M(k) MD(k) + D(k) DD(k). Along
the nodes that is a running sum with known factors, which `scan_up` finds for eight nodes in three shuffles.
"""

import math
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from sojourn.common.arrays import Array
from sojourn.kernels.buffers import aligned
from sojourn.kernels.profile.vectors import FLOAT_LANES, if_possible, load, maximum, rearranging, repeat
from sojourn.kernels.simd.jit import inlined

FIRST = FLOAT_LANES
N_CODES = 32

MM, MI, MD, IM, II, DM, DD = range(7)  # the moves out of a node, in the order of HMMER's files
MATCH_UNIT, DELETE_UNIT = 7, 8  # the true value of a cell that holds 1
ODDS_UNIT = 9  # that of an entry of `odds` that holds 1
_UP, _DOWN, _N_WEIGHTS = 10, 14, 18  # each scan has four rows of factors

# A unit cannot be zero, so an entry or a DM move is at least this likely. Ending the domain and beginning
# another is far likelier, so no score changes.
_LEAST_UNIT = 1e-15

MATCH, INSERT, DELETE = range(3)  # a matrix of cells has these three rows for each residue

# The columns of `specials`, which has a row for each residue. N, J and C emit the residues before, between
# and after the domains, each of which begins at B and ends at E. SCALE is the factor given to the row.
N, B, E, J, C, SCALE = range(6)
N_SPECIALS = 6

_LANES = np.arange(FLOAT_LANES)
_SOURCES = [_LANES // (2 * step) * 2 * step + step - 1 for step in (1, 2, 4)]  # Sklansky's prefix network
_up_1, _up_2, _up_4 = (rearranging(lanes.tolist()) for lanes in _SOURCES)
_down_1, _down_2, _down_4 = (rearranging((FLOAT_LANES - 1 - lanes[::-1]).tolist()) for lanes in _SOURCES)
_lowest, _highest = rearranging([0] * FLOAT_LANES), rearranging([FLOAT_LANES - 1] * FLOAT_LANES)


def scratch(dtype: Any, *shape: int) -> Array:
    """An uninitialised array of any type that begins on a cache line."""
    size = math.prod(shape)
    flat: Array = aligned(size * np.dtype(dtype).itemsize // 8 + 1).view(dtype)
    return flat[:size].reshape(shape)


class Tables(NamedTuple):
    odds: Array
    weights: Array


def make_tables(odds: Array, moves: Array, entry: Array, dtype: Any) -> Tables:
    """From (codes, M) odds, the (M, 7) moves out of nodes 1 to M, and the (M,) entry probabilities."""
    length = len(entry)
    mm, mi, md, im, ii, dm, dd = moves[:-1].T  # the last node leads only to the end state
    entry = np.maximum(entry, _LEAST_UNIT)
    # Every match and every delete leads to E with weight 1.
    from_delete = accumulate(dd[:0:-1].tolist(), lambda later, onward: 1 + onward * later, initial=1.0)
    match_unit = 1 / np.append(1 + md * np.array(list(from_delete))[::-1], 1)
    delete_unit = np.append(entry[1:] / np.maximum(dm, _LEAST_UNIT), 1)
    rows = np.zeros((_N_WEIGHTS, length + -length % FLOAT_LANES))
    inner = rows[:, : length - 1]
    inner[MI] = inner[DM] = 1
    inner[MM], inner[IM], inner[II] = (
        mm * match_unit[:-1] / entry[1:],
        mi * im * match_unit[:-1] / entry[1:],
        ii,
    )
    inner[MD], inner[DD] = md * match_unit[:-1] / delete_unit[1:], dd * delete_unit[:-1] / delete_unit[1:]
    rows[MATCH_UNIT, :length], rows[DELETE_UNIT, :length] = match_unit, delete_unit
    rows[ODDS_UNIT, :length] = match_unit / entry
    rows[_UP:_DOWN] = _scan_factors(rows[DD])
    rows[_DOWN:] = _scan_factors(np.append(rows[DD, 1:], 0)[::-1])[:, ::-1]
    return Tables(_padded(odds * (entry / match_unit), dtype), _padded(rows, dtype))


def _padded(values: Array, dtype: Any) -> Array:
    n_rows, length = values.shape
    table = scratch(dtype, n_rows, FIRST + length + -length % FLOAT_LANES + FLOAT_LANES)
    table[:] = 0
    table[:, FIRST : FIRST + length] = values
    return table


def _scan_factors(factors: Array) -> Array:
    """For each step of a scan and for its carry, the product of the factors from a lane's source to it."""
    rows = np.zeros((4, len(factors)))
    for row, step in zip(rows[:3], (1, 2, 4), strict=True):
        row.reshape(-1, 2, step)[:, 1] = factors.reshape(-1, 2, step)[:, 1].cumprod(axis=1)
    rows[3] = factors.reshape(-1, FLOAT_LANES).cumprod(axis=1).ravel()
    return rows


@inlined
def stop_of(table: Array) -> int:
    """The column after the last vector of nodes."""
    return int(table.shape[1] - FLOAT_LANES)


@inlined
def scan_up(x: Any, carry: Any, weights: Array, k: int) -> Any:
    """y(k) = x(k) + DD(k) y(k - 1) for a vector of nodes, and the carry for the next: its last y."""
    x = x + _up_1(x) * load(weights, _UP, k)
    x = x + _up_2(x) * load(weights, _UP + 1, k)
    x = x + _up_4(x) * load(weights, _UP + 2, k)
    onward = _highest(x) + carry * repeat(weights, _UP + 3, k + FLOAT_LANES - 1)
    return x + carry * load(weights, _UP + 3, k), onward


@inlined
def scan_down(x: Any, carry: Any, weights: Array, k: int) -> Any:
    """y(k) = x(k) + DD(k + 1) y(k + 1), likewise."""
    x = x + _down_1(x) * load(weights, _DOWN, k)
    x = x + _down_2(x) * load(weights, _DOWN + 1, k)
    x = x + _down_4(x) * load(weights, _DOWN + 2, k)
    return x + carry * load(weights, _DOWN + 3, k), _lowest(x) + carry * repeat(weights, _DOWN + 3, k)


@inlined
def scan_largest(x: Any, carry: Any, weights: Array, k: int) -> Any:
    """y(k) = max(x(k), y(k - 1)) where DD(k) is possible, likewise."""
    x = maximum(x, if_possible(_up_1(x), load(weights, _UP, k)))
    x = maximum(x, if_possible(_up_2(x), load(weights, _UP + 1, k)))
    x = maximum(x, if_possible(_up_4(x), load(weights, _UP + 2, k)))
    x = maximum(x, if_possible(carry, load(weights, _UP + 3, k)))
    return x, _highest(x)
