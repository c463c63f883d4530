"""Cutting stacked rows into chunks, and grouping chunks into blocks.

A chunk is a run of consecutive rows for one lane: several short sequences, or part of a long one. Its length
is chosen so that a block's tables fit the cache, and the chunks fill an even number of blocks. A chunk ends
with a sequence where it can. Where it does not, there is a cut, and `speculate` carries the recursions
across it.

A plan depends on the data's shape and the model's size, never on the number of threads.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sojourn.common.arrays import Array
from sojourn.inference.problem import Problem

FEWEST_LANES_USED = 4
MOST_TASKS = 64  # bounds the memory for statistics that wait to be added in order

# A step on few states is short, and waits for the step before; twice the lanes give it more to do meanwhile.
_LANES, _LANES_AT_FEW_STATES, _FEW_STATES = 8, 16, 4

_BLOCK_CELLS = 1 << 19  # values and densities: few enough for the cache, and enough to outweigh Python
_LONGEST, _SHORTEST_CUT = 16384, 512
_LEAST_WARM_UP = 256
_MOST_STATES_IN_LANES = 512
_SERIAL_BLOCK_CELLS = 1 << 21
_WORTH_CUTTING, _WORTH_A_THREAD = 400_000, 3_000_000  # in multiplications


@dataclass(eq=False)
class Plan:
    """Chunk i covers `lengths[i]` rows from `begins[i]`: part of a sequence, or one or more whole ones.

    `cuts` lists the chunks whose last sequence goes on in the next.
    """

    begins: Array
    lengths: Array
    cuts: Array
    lanes: int
    memory: int = 0
    """The rows for which the chain remembers, whatever the data."""

    @cached_property
    def warm_up(self) -> int:
        """The rows run on each side of a cut to guess what crosses it. Long chunks can afford more."""
        return self.memory + max(_LEAST_WARM_UP, 4 * math.isqrt(int(self.lengths[self.cuts[0]])))

    @cached_property
    def warm_up_groups(self) -> list[Array]:
        """The chunks that follow a cut, in an even number of groups whose warm-ups each fit a block."""
        n_lane_groups = math.ceil(len(self.cuts) / self.lanes)
        most_in_block = max(int(self.lengths.max()) // self.warm_up, 1)
        n_blocks = 2 * math.ceil(n_lane_groups / (2 * most_in_block))
        size = self.lanes * math.ceil(n_lane_groups / n_blocks)
        return [self.cuts[first : first + size] + 1 for first in range(0, len(self.cuts), size)]

    @cached_property
    def warm_ups_needed(self) -> list[set[int]]:
        """For each of `all_tasks`, the warm-up groups that guess for the cuts around its chunks."""
        group_of = {chunk: n for n, group in enumerate(self.warm_up_groups) for chunk in group.tolist()}
        return [
            {
                group_of[after]
                for chunks in task
                for c in chunks.tolist()
                for after in (c, c + 1)
                if after in group_of
            }
            for task in self.all_tasks
        ]

    def lane_groups(self, chunks: Array) -> list[Array]:
        """Groups of about equal length to run side by side. Too few to be worth the lanes run alone."""
        if len(chunks) < 2:
            return [chunks] * len(chunks)
        lengths = self.lengths[chunks]
        is_even = lengths.max() - lengths.min() <= 1  # then neighbours stay together
        ordered = chunks if is_even else chunks[np.argsort(-lengths, kind="stable")]
        left_over = len(ordered) % self.lanes
        together = len(ordered) - left_over if left_over < FEWEST_LANES_USED else len(ordered)
        groups = [ordered[first : first + self.lanes] for first in range(0, together, self.lanes)]
        return [*map(np.sort, groups), *ordered[together:, None]]

    def tasks(self, chunks: Array) -> list[list[Array]]:
        """The chunks' lane groups, shared among tasks that each run on one thread."""
        groups = self.lane_groups(chunks)
        size = max(math.ceil(len(groups) / MOST_TASKS), 1)
        return [groups[first : first + size] for first in range(0, len(groups), size)]

    @cached_property
    def all_tasks(self) -> list[list[Array]]:
        return self.tasks(np.arange(len(self.begins)))

    def in_order(self, only_cut: bool) -> tuple[list[Array], list[Array]]:
        """All chunks, or `only_cut` ones, in groups such that none comes before the one that it follows.

        Returns:
            Groups to run side by side, for as long as enough sequences go on; and then groups of
            consecutive chunks from each of the few sequences that are left, taking turns.
        """
        waves = [wave[self.is_cut[wave]] for wave in self.waves] if only_cut else self.waves
        wide = [wave for wave in waves if len(wave) >= FEWEST_LANES_USED]
        side_by_side = [group for wave in wide for group in self.lane_groups(wave)]
        if len(wide) == len(waves):
            return side_by_side, []
        runs = []
        for first in waves[len(wide)].tolist():
            last = first + np.argmin(self.is_cut[first:])
            rest = np.arange(first, last if only_cut else last + 1)
            runs += [(depth, rest[depth : depth + self.lanes]) for depth in range(0, len(rest), self.lanes)]
        return side_by_side, [chunks for _, chunks in sorted(runs, key=lambda run: run[0])]

    @cached_property
    def is_cut(self) -> Array:
        return np.bincount(self.cuts, minlength=len(self.begins)) > 0

    @cached_property
    def waves(self) -> list[Array]:
        """The chunks by depth: those that follow no cut, then the ones after those, and so on."""
        anchors = np.arange(len(self.begins))
        anchors[self.cuts + 1] = 0
        depth = np.arange(len(anchors)) - np.maximum.accumulate(anchors)
        return np.split(np.argsort(depth, kind="stable"), np.bincount(depth).cumsum()[:-1])


def plan_for(problem: Problem, by_stays: bool = False) -> Plan:
    """The plan, which the rows keep for the next model of the same size.

    A `StayBlock` holds tables of the model's states only, and a guess for it must outlast the oldest age.
    """
    chain, rows = problem.chain, problem.rows
    size, memory = (chain.n_emitters, int(np.bincount(chain.emits).max())) if by_stays else (chain.size, 0)
    key = size, len(chain.sources), chain.varies, memory
    if key not in rows.plans:
        rows.plans[key] = _make_plan(rows.stops, rows.values.shape[1], *key[:3])
        rows.plans[key].memory = memory
    return rows.plans[key]  # type: ignore[no-any-return]


def _make_plan(stops: Array, n_columns: int, n_states: int, n_edges: int, edges_vary: bool) -> Plan:
    n_rows, cells = int(stops[-1]), n_states + n_columns + (n_edges if edges_vary else 0)
    if cells > _MOST_STATES_IN_LANES:
        length = max(_SERIAL_BLOCK_CELLS // cells, 32)
        return _cut(stops, length, length, lanes=1)
    lanes = _LANES_AT_FEW_STATES if n_edges <= _FEW_STATES**2 and n_states <= _FEW_STATES else _LANES
    work = n_rows * (n_edges + (16 + n_columns) * n_states)
    if len(stops) < FEWEST_LANES_USED and work <= _WORTH_CUTTING:  # each would cost a block's Python
        return _cut(stops, n_rows, _LONGEST, lanes)
    most = min(max(_BLOCK_CELLS // (lanes * cells), 2 * _SHORTEST_CUT), _LONGEST)
    n_blocks = math.ceil(n_rows / (lanes * most))
    if n_blocks > 1 or work > _WORTH_A_THREAD:
        n_blocks += n_blocks % 2
    length = math.ceil(n_rows / (lanes * n_blocks))
    return _cut(stops, length, max(length, _SHORTEST_CUT) if work > _WORTH_CUTTING else _LONGEST, lanes)


def _cut(stops: Array, length: int, longest: int, lanes: int) -> Plan:
    """Chunks of about `length` rows. One of over twice `longest` is cut into equal ones of at most that."""
    n_rows = int(stops[-1])
    if len(stops) == 1 and n_rows <= 2 * longest:  # the commonest plan, and on few rows the general way shows
        return Plan(np.zeros(1, np.intp), stops, np.zeros(0, np.intp), lanes)
    # First, runs of whole sequences: up to the first end at or past each multiple of the length.
    run_stops = stops[stops.searchsorted(np.minimum(np.arange(length, n_rows + length, length), n_rows))]
    run_lengths = run_stops - np.concatenate(([0], run_stops[:-1]))
    n_chunks = np.where(run_lengths > 2 * longest, (run_lengths + longest - 1) // longest, run_lengths > 0)
    run = np.arange(len(n_chunks)).repeat(n_chunks)
    n_later = n_chunks.cumsum()[run] - np.arange(1, len(run) + 1)  # the chunks after each in its run
    ends = run_stops[run] - run_lengths[run] * n_later // n_chunks[run]
    begins = np.concatenate(([0], ends[:-1]))
    return Plan(begins, ends - begins, (stops[stops.searchsorted(ends)] != ends).nonzero()[0], lanes)
