"""One protein against one profile: its regions, the envelopes of its domains, and their alignments."""

import math
from bisect import bisect_left
from typing import Any, NamedTuple

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array
from sojourn.kernels.profile import ensemble, layout, posterior
from sojourn.kernels.profile.accuracy import most_accurate
from sojourn.kernels.profile.ensemble import FIRST_NODE, FIRST_RESIDUE, LAST_NODE, LAST_RESIDUE, N_PATHS, PATH
from sojourn.kernels.profile.layout import Tables
from sojourn.kernels.profile.regions import find_regions, null2
from sojourn.tasks.profiles.priors import MEMBERS
from sojourn.tasks.profiles.scorer import Scorer, leaving

_ONE_DOMAIN, _MANY_DOMAINS = 0.0, 0.5  # the probability that another domain follows
_ROUNDING = 1e-2  # how far the posteriors' total may be from 1
_LEAST_SUPPORT = 0.25  # the share of the drawn paths that a domain must be in
_LEAST_AT_END = 0.02  # the share of those that must agree on its first or last position
_USUAL_SEGMENTS = 4 * N_PATHS


class Aligned(NamedTuple):
    """Residues aligned as one domain, with `nodes` and `sureness` as `most_accurate` gives them."""

    score: float
    """Forward's, in nats."""
    correction: float
    """The residues' log-odds under null2."""
    nodes: Array
    sureness: Array
    start: int
    stop: int
    """The residues from `start` to `stop - 1` are in the domain, and the others in its flanks."""
    accuracy: float


class Decoder:
    """Decodes proteins one after another in the same memory, so it serves one thread."""

    def __init__(self, scorer: Scorer) -> None:
        self.scorer = scorer
        self._held: dict[tuple[str, Any], Array] = {}
        self._by_code = np.empty(layout.N_CODES)

    def _room(self, purpose: str, dtype: Any, n_rows: int, width: int) -> Array:
        held = self._held.get((purpose, dtype))
        if held is None or len(held) < n_rows:
            held = self._held[purpose, dtype] = layout.scratch(dtype, n_rows + n_rows // 4, width)
        return held[:n_rows]

    def _matrices(self, tables: Tables, length: int, every_row: bool) -> tuple[Array, Array, Array]:
        """`cells`, `specials` and `work` for this many residues."""
        dtype, width = tables.odds.dtype, tables.odds.shape[1]
        if every_row:
            cells = length * len(self.scorer.profile)
            limits.require(cells, limits.DOMAIN_CELLS, "pairs of a residue and a node to align")
        return (
            self._room("cells", dtype, 3 * (length + 1) if every_row else 0, width),
            self._room("specials", np.float64, length + 1, layout.N_SPECIALS),
            self._room("work", dtype, posterior.N_WORK_ROWS, width),
        )

    def regions(self, residues: Array, least: float) -> tuple[float, float, list[list[int]]]:
        """The Forward score in nats and, if it is over `least`, the expected domains and `find_regions`."""
        tables, length = self.scorer.single, len(residues)
        cells, specials, work = self._matrices(tables, length, every_row=False)
        score = posterior.forward(*tables, residues, leaving(length), _MANY_DOMAINS, cells, specials, work)
        if score <= least:
            return score, 0.0, []
        posterior.backward(*tables, residues, leaving(length), _MANY_DOMAINS, cells, specials, work)
        regions = self._room("regions", np.intp, length, 3)
        count, expected = find_regions(specials, regions)
        return score, expected, regions[:count].tolist()

    def align(self, residues: Array, whole_length: int) -> Aligned | None:
        """Align an envelope of a protein. None if no path fits, or even float64 cannot hold those that do."""
        return self._align(self.scorer.single, residues, whole_length) or self._align(
            self.scorer.double, residues, whole_length
        )

    def _align(self, tables: Tables, residues: Array, whole_length: int) -> Aligned | None:
        length, leave = len(residues), leaving(whole_length, n_flanks=2)
        cells, specials, work = self._matrices(tables, length, every_row=True)
        score = posterior.forward(*tables, residues, leave, _ONE_DOMAIN, cells, specials, work)
        total = posterior.backward(*tables, residues, leave, _ONE_DOMAIN, cells, specials, work)
        if not abs(total - 1) < _ROUNDING:
            return None
        correction = null2(*tables, MEMBERS, work, residues, self._by_code)
        nodes, sureness = np.empty(length, np.intp), np.empty(length)
        start, stop, n_right = most_accurate(tables.weights, cells, specials, nodes, sureness)
        return Aligned(score, correction, nodes, sureness, start, stop, n_right / length)

    def split(self, residues: Array, whole_length: int) -> tuple[list[tuple[int, int]], Array]:
        """The envelopes in a region of several domains, and each residue's log-odds under null2."""
        tables, leave = self.scorer.single, leaving(whole_length)
        cells, specials, work = self._matrices(tables, len(residues), every_row=True)
        posterior.forward(*tables, residues, leave, _MANY_DOMAINS, cells, specials, work)
        given = (
            *tables,
            MEMBERS,
            len(self.scorer.profile),
            residues,
            leave,
            cells,
            specials,
            work,
            self._by_code,
        )
        segments, null_odds = (
            np.empty((_USUAL_SEGMENTS + 4 * len(residues), 5), np.intp),
            np.empty(len(residues)),
        )
        while (count := ensemble.draw_domains(*given, segments, null_odds)) > len(segments):
            segments = np.empty((count, 5), np.intp)
        return _envelopes(segments[:count]), np.log(np.maximum(null_odds, np.finfo(float).tiny))


def _envelopes(segments: Array) -> list[tuple[int, int]]:
    """The start and stop of each well supported cluster of domains, unless a likelier one covers it."""
    # Most domains are drawn many times over, and only the different ones need comparing.
    keys = np.ravel_multi_index(tuple(segments.T[FIRST_RESIDUE:]), segments.max(axis=0)[FIRST_RESIDUE:] + 1)
    _, firsts, copies = np.unique(keys, return_index=True, return_inverse=True)
    labels = np.empty_like(firsts)
    ensemble.cluster(segments[firsts], np.arange(len(firsts)), labels)
    labels, found = labels[copies], []
    by_cluster, sizes = segments[np.argsort(labels)], np.bincount(labels)
    is_large = sizes >= _LEAST_SUPPORT * N_PATHS
    for size, stop in zip(sizes[is_large].tolist(), sizes.cumsum()[is_large].tolist(), strict=True):
        members = by_cluster[stop - size : stop].T
        support = int(np.count_nonzero(np.bincount(members[PATH])))
        ends = (FIRST_RESIDUE, 0), (LAST_RESIDUE, -1), (FIRST_NODE, 0), (LAST_NODE, -1)
        left, right, first_node, last_node = (_outermost(members[end], support, side) for end, side in ends)
        if support >= _LEAST_SUPPORT * N_PATHS and left <= right and first_node <= last_node:
            found.append((left - 1, right, support))
    found.sort()
    covered = set()
    for one, (start, stop, support) in enumerate(found):
        for other in range(one + 1, bisect_left(found, (stop,))):
            later_start, later_stop, other_support = found[other]
            shared = min(stop, later_stop) - later_start
            if shared / min(stop - start, later_stop - later_start) >= ensemble.LEAST_OVERLAP:
                covered.add(other if support > other_support else one)
    return [(start, stop) for number, (start, stop, _) in enumerate(found) if number not in covered]


def _outermost(positions: Array, support: int, side: int) -> int:
    """The first (`side` 0) or last (-1) position on which enough paths agree, or else the commonest."""
    least = positions.min()
    counts = np.bincount(positions - least)
    agreed = (counts >= math.ceil(support * _LEAST_AT_END)).nonzero()[0]
    return int(least + (agreed[side] if len(agreed) else counts.argmax()))
