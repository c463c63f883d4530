"""Sums over runs of rows, which give segments their content and boundaries their scores."""

import numpy as np

from sojourn.common.arrays import Array
from sojourn.kernels.simd.jit import kernel


@kernel
def differences(
    log_densities: Array,
    positions: Array,
    sources: Array,
    targets: Array,
    tracks: Array,
    sums: Array,
    result: Array,
) -> None:
    """result[e, a]: the running sum of the track that ends at boundary e, less that of the one that begins.

    `log_densities` is (tracks, T), and `tracks` (kinds, A) gives each kind a track in each of A ways. Only
    the current sums are kept, in `sums`, which begins as zeros. Its last entry is for kinds with no track.
    """
    row = 0
    for e in range(len(positions)):
        while row < positions[e]:
            for track in range(len(log_densities)):
                sums[track] += log_densities[track, row]
            row += 1
        for way in range(tracks.shape[1]):
            result[e, way] = sums[tracks[sources[e], way]] - sums[tracks[targets[e], way]]


@kernel
def window_sums(
    windows: Array, rows: Array, table: Array, firsts: Array, edges: Array, result: Array
) -> None:
    """result[i, p]: the sum of `table[firsts[j] + windows[rows[i], j]]` for j from edges[p] to edges[p + 1].

    `windows` and `firsts` are unsigned, which spares each look-up a test. The edges are even.
    """
    for i in range(len(rows)):
        window = windows[rows[i]]
        for part in range(len(edges) - 1):
            one = other = 0.0  # two sums, so that an addition need not wait for the last
            for pair in range(edges[part] // 2, edges[part + 1] // 2):
                j, k = np.uintp(2 * pair), np.uintp(2 * pair + 1)
                one += table[firsts[j] + window[j]]
                other += table[firsts[k] + window[k]]
            result[i, part] = one + other
