"""Two scores that are needed too seldom to be worth vectors: the filters' null model, and the best path."""

import math

from sojourn.common.arrays import Array
from sojourn.kernels.profile.layout import DD, DELETE, DM, II, IM, INSERT, MATCH, MD, MI, MM
from sojourn.kernels.simd.jit import kernel

ENTRY = DD + 1

_START_BIASED = 0.001
_LARGE = 1e100


@kernel
def biased_null(odds: Array, stay: float, codes: Array, starts: Array, lengths: Array, out: Array) -> None:
    """Each protein's log-odds under a chain of two states: the background, and one with these odds by code.

    A stay in the first lasts as long as the protein on average, and one in the second `stay` residues.
    """
    settle = 1 / (stay + 1)
    for protein in range(len(starts)):
        residues = codes[starts[protein] : starts[protein] + lengths[protein]]
        stray = 1 / (len(residues) + 1)
        plain, biased, log_scale = 1 - _START_BIASED, _START_BIASED * odds[residues[0]], 0.0
        for i in range(1, len(residues)):
            own = odds[residues[i]]
            plain, biased = (
                plain * (1 - stray) + biased * settle,
                plain * (stray * own) + biased * ((1 - settle) * own),
            )
            if biased > _LARGE:
                plain, biased, log_scale = plain / _LARGE, biased / _LARGE, log_scale + math.log(_LARGE)
        out[protein] = math.log(plain + biased) + log_scale


@kernel
def best_paths(
    log_odds: Array, log_weights: Array, leave: float, end: float, proteins: Array, cells: Array, out: Array
) -> None:
    """The Viterbi score of each row of `proteins`, in a model whose N, J and C states loop for free.

    `leave` is the log-weight of leaving one of those, and `end` that of leaving E. `log_odds` is (codes, M),
    `log_weights` has a row for each move and then ENTRY, and `cells` is (3, M).
    """
    for protein in range(len(proteins)):
        cells[:] = -math.inf
        after = -math.inf
        for residue in proteins[protein]:
            begin = max(after, 0.0) + leave
            into_match = delete = -math.inf
            for k in range(cells.shape[1]):
                w = log_weights[:, k]
                match = max(into_match, begin + w[ENTRY]) + log_odds[residue, k]
                was_match, was_insert = cells[MATCH, k], cells[INSERT, k]
                into_match = max(was_match + w[MM], was_insert + w[IM], cells[DELETE, k] + w[DM])
                cells[MATCH, k], cells[DELETE, k] = match, delete
                cells[INSERT, k] = max(was_match + w[MI], was_insert + w[II])
                delete = max(match + w[MD], delete + w[DD])
                after = max(after, match + end)
        out[protein] = after + leave
