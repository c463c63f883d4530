"""The recursions as textbooks print them, in log space with every table kept, for `trellis`."""

import math

from sojourn.common.arrays import Array
from sojourn.kernels.simd.jit import kernel
from sojourn.kernels.simd.transition_layouts import TIE


@kernel
def _log_sum(terms: Array) -> float:
    peak, total = -math.inf, 0.0
    for term in terms:
        peak = max(peak, term)
    if peak == -math.inf:
        return peak
    for term in terms:
        total += math.exp(term - peak)
    return peak + math.log(total)


@kernel
def fill_trellis(
    start: Array,
    matrices: Array,
    end: Array,
    density: Array,
    is_last: Array,
    tables: Array,
    constants: Array,
    pointers: Array,
    terms: Array,
) -> None:
    """All in logs. `matrices[t]` leads out of row t.

    Each row of `density` has a shift taken off in place: the log-density of its likeliest state. `tables`
    (3, T, K) takes alpha, beta and delta, each rescaled at every row. `constants` (4, T) takes the scales,
    the running totals taken off alpha and delta, and the shifts.
    """
    alpha, beta, delta = tables[0], tables[1], tables[2]
    n_rows, n_states = density.shape
    for t in range(n_rows):
        first, likeliest, shift = t == 0 or is_last[t - 1], -math.inf, 0.0
        for j in range(n_states):
            arriving, winning, pointers[t, j] = start[j], start[j], -1
            if not first:
                winning = -math.inf
                for i in range(n_states - 1, -1, -1):
                    terms[i] = alpha[t - 1, i] + matrices[t - 1, i, j]
                    score = delta[t - 1, i] + matrices[t - 1, i, j]
                    if score >= winning - TIE:
                        pointers[t, j] = i
                    winning = max(winning, score)
                arriving = _log_sum(terms)
            alpha[t, j], delta[t, j] = arriving, winning
            if arriving + density[t, j] > likeliest:
                likeliest, shift = arriving + density[t, j], density[t, j]
        best = -math.inf
        for j in range(n_states):
            density[t, j] -= shift
            alpha[t, j] += density[t, j]
            delta[t, j] += density[t, j]
            best = max(best, delta[t, j])
        scale = _log_sum(alpha[t])
        for j in range(n_states):
            alpha[t, j] -= scale
            delta[t, j] -= best
        constants[1, t] = scale + shift + (0.0 if first else constants[1, t - 1])
        constants[2, t] = best + shift + (0.0 if first else constants[2, t - 1])
        constants[0, t], constants[3, t] = scale, shift

    for t in range(n_rows - 1, -1, -1):
        for i in range(n_states):
            beta[t, i] = end[i]
            if not is_last[t]:
                for j in range(n_states):
                    terms[j] = matrices[t, i, j] + density[t + 1, j] + beta[t + 1, j]
                beta[t, i] = _log_sum(terms) - constants[0, t + 1]
