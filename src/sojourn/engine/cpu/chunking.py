"""Cutting stacked rows into chunks, and bundling chunks into blocks.

A plan depends on the data's shape and the model's size, never on the number of threads.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sojourn.common.arrays import Array
from sojourn.inference.problem import Problem

LANES, FEWEST_LANES_USED = 8, 3

_BLOCK_CELLS = 1 << 19  # values and densities: few enough for the cache, and enough to outweigh Python
_LONGEST, _SHORTEST_CUT = 16384, 512
_LEAST_WARM_UP = 256
_MOST_STATES_IN_LANES = 512
_SERIAL_BLOCK_CELLS = 1 << 21
_WORTH_CUTTING, _WORTH_A_THREAD = 400_000, 3_000_000  # in multiplications


@dataclass(frozen=True, eq=False)
class Plan:
    """Chunk i covers `lengths[i]` rows from `begins[i]`: part of a sequence, or one or more whole ones.

    `cuts` lists the chunks whose last sequence goes on in the next.
    """

    begins: Array
    lengths: Array
    cuts: Array
    lanes: int

    @cached_property
    def warm_up(self) -> int:
        """The rows run on each side of a cut to guess what crosses it. Long chunks can afford more."""
        return max(_LEAST_WARM_UP, 4 * math.isqrt(int(self.lengths[self.cuts[0]])))

    @cached_property
    def after_cuts(self) -> list[Array]:
        """The chunks that follow a cut, in groups whose overlaps are no larger than a block."""
        n_groups = -(-len(self.cuts) // self.lanes)
        most = max(int(self.lengths.max()) // self.warm_up, 1)
        size = self.lanes * -(-n_groups // (2 * -(-n_groups // (2 * most))))
        return [self.cuts[first : first + size] + 1 for first in range(0, len(self.cuts), size)]

    def lane_groups(self, chunks: Array) -> list[Array]:
        """Groups of about equal length to run side by side. Too few to be worth the lanes run alone."""
        ordered = chunks[np.argsort(-self.lengths[chunks], kind="stable")]
        left_over = len(ordered) % self.lanes
        together = len(ordered) - left_over * (left_over < FEWEST_LANES_USED)
        groups = [ordered[first : first + self.lanes] for first in range(0, together, self.lanes)]
        return groups + list(ordered[together:, None])

    def in_order(self, only_cut: bool) -> tuple[list[Array], list[Array]]:
        """Lane groups in which no chunk comes before the one it follows. The first list runs side by side,
        while enough sequences go on; each lane group of the second is a run of chunks from one sequence.
        """
        waves = [wave[self.is_cut[wave]] for wave in self.waves] if only_cut else self.waves
        wide = [wave for wave in waves if len(wave) >= FEWEST_LANES_USED]
        runs = []
        for first in waves[len(wide)].tolist() if len(wide) < len(waves) else ():
            rest = np.arange(first, first + np.argmin(self.is_cut[first:]) + (not only_cut))
            runs += [(begin, rest[begin : begin + self.lanes]) for begin in range(0, len(rest), self.lanes)]
        runs.sort(key=lambda run: run[0])
        return [lane_group for wave in wide for lane_group in self.lane_groups(wave)], [
            run for _, run in runs
        ]

    @cached_property
    def is_cut(self) -> Array:
        return np.bincount(self.cuts, minlength=len(self.begins)) > 0

    @cached_property
    def everything(self) -> Array:
        return np.arange(len(self.begins))

    @cached_property
    def waves(self) -> list[Array]:
        """The chunks that follow no cut, then those that follow one in a row, then two, and so on."""
        anchors = self.everything.copy()
        anchors[self.cuts + 1] = 0
        depth = self.everything - np.maximum.accumulate(anchors)
        return np.split(np.argsort(depth, kind="stable"), np.bincount(depth).cumsum()[:-1])


def plan_for(problem: Problem) -> Plan:
    chain, rows = problem.chain, problem.rows
    key = chain.size, len(chain.sources), chain.varies
    if key not in rows.plans:
        rows.plans[key] = _make_plan(rows.stops, rows.values.shape[1], *key)
    return rows.plans[key]  # type: ignore[no-any-return]


def _make_plan(stops: Array, n_columns: int, n_states: int, n_edges: int, edges_vary: bool) -> Plan:
    n_rows, cells = int(stops[-1]), n_states + n_columns + n_edges * edges_vary
    work = n_rows * (n_edges + (16 + n_columns) * n_states)
    if cells > _MOST_STATES_IN_LANES:
        lanes, length = 1, max(_SERIAL_BLOCK_CELLS // cells, 32)
        longest = length
    else:
        lanes, most = LANES, min(max(_BLOCK_CELLS // (LANES * cells), 2 * _SHORTEST_CUT), _LONGEST)
        n_blocks = max(math.ceil(n_rows / (LANES * most)), 1 + (work > _WORTH_A_THREAD))
        length = math.ceil(n_rows / (LANES * (n_blocks + n_blocks % 2 * (n_blocks > 1))))
        longest = max(length, _SHORTEST_CUT) if work > _WORTH_CUTTING else _LONGEST

    # Group whole sequences up to the first end past each multiple of the length; then split long groups.
    ends = stops[stops.searchsorted(np.minimum(np.arange(length, n_rows + length, length), n_rows))]
    spans = ends - np.concatenate(([0], ends[:-1]))
    parts = np.where(spans > 2 * longest, -(-spans // longest), spans > 0)
    group = np.arange(len(parts)).repeat(parts)
    to_come = parts.cumsum()[group] - np.arange(1, len(group) + 1)
    ends = ends[group] - spans[group] * to_come // parts[group]
    begins = np.concatenate(([0], ends[:-1]))
    return Plan(begins, ends - begins, (stops[stops.searchsorted(ends)] != ends).nonzero()[0], lanes)
