"""What is known of proteins before any family is seen.

The numbers are those of HMMER 3 (Sean Eddy and the HMMER developers; BSD 3-clause), so that scores agree. The
mixture is Blocks9, from Sjölander et al. (1996). Amino acids are in the order ACDEFGHIKLMNPQRSTVWY.
"""

import numpy as np

from sojourn.common.arrays import Array, divide, log
from sojourn.files.hmmer3 import FROM_DELETE, FROM_INSERT, FROM_MATCH
from sojourn.files.proteins import AMBIGUOUS, AMINO_ACIDS, LETTERS
from sojourn.kernels.profile.layout import DD, DM, MD


def _numbers(text: str) -> Array:
    return np.array(text.split(), float)


BACKGROUND = _numbers("""
    .0787945 .0151600 .0535222 .0668298 .0397062 .0695071 .0229198 .0590092 .0594422 .0963728
    .0237718 .0414386 .0482904 .0395639 .0540978 .0683364 .0540687 .0673417 .0114135 .0304133
""")

_IS_MEMBER = np.array([[acid in AMBIGUOUS.get(letter, letter) for acid in AMINO_ACIDS] for letter in LETTERS])
MEMBERS = divide(_IS_MEMBER, _IS_MEMBER.sum(axis=1, keepdims=True))
"""(codes, 20): each letter, shared evenly among the amino acids that it stands for. That of `*` is zeros."""
LIKELY_MEMBERS = divide(MEMBERS * BACKGROUND, (MEMBERS @ BACKGROUND)[:, None])
"""The same, shared by their background frequencies."""

_MOVE_COUNTS = _numbers("0.7939 0.0278 0.0135  0.1551 0.1331  0.9002 0.5630")
_INSERT_COUNTS = _numbers("681 120 623 651 313 902 241 371 687 676 143 548 647 415 551 926 623 505 102 269")
# Each component's weight, and then its 20 Dirichlet parameters.
_MIXTURE = _numbers("""
    0.178091 0.270671 0.039848 0.017576 0.016415 0.014268 0.131916 0.012391 0.022599 0.020358 0.030727
        0.015315 0.048298 0.053803 0.020662 0.023612 0.216147 0.147226 0.065438 0.003758 0.009621
    0.056591 0.021465 0.010300 0.011741 0.010883 0.385651 0.016416 0.076196 0.035329 0.013921 0.093517
        0.022034 0.028593 0.013086 0.023011 0.018866 0.029156 0.018153 0.036100 0.071770 0.419641
    0.0960191 0.561459 0.045448 0.438366 0.764167 0.087364 0.259114 0.214940 0.145928 0.762204 0.247320
        0.118662 0.441564 0.174822 0.530840 0.465529 0.583402 0.445586 0.227050 0.029510 0.121090
    0.0781233 0.070143 0.011140 0.019479 0.094657 0.013162 0.048038 0.077000 0.032939 0.576639 0.072293
        0.028240 0.080372 0.037661 0.185037 0.506783 0.073732 0.071587 0.042532 0.011254 0.028723
    0.0834977 0.041103 0.014794 0.005610 0.010216 0.153602 0.007797 0.007175 0.299635 0.010849 0.999446
        0.210189 0.006127 0.013021 0.019798 0.014509 0.012049 0.035799 0.180085 0.012744 0.026466
    0.0904123 0.115607 0.037381 0.012414 0.018179 0.051778 0.017255 0.004911 0.796882 0.017074 0.285858
        0.075811 0.014548 0.015092 0.011382 0.012696 0.027535 0.088333 0.944340 0.004373 0.016741
    0.114468 0.093461 0.004737 0.387252 0.347841 0.010822 0.105877 0.049776 0.014963 0.094276 0.027761
        0.010040 0.187869 0.050018 0.110039 0.038668 0.119471 0.065802 0.025430 0.003215 0.018742
    0.0682132 0.452171 0.114613 0.062460 0.115702 0.284246 0.140204 0.100358 0.550230 0.143995 0.700649
        0.276580 0.118569 0.097470 0.126673 0.143634 0.278983 0.358482 0.661750 0.061533 0.199373
    0.234585 0.005193 0.004039 0.006722 0.006121 0.003468 0.016931 0.003647 0.002184 0.005019 0.005990
        0.001473 0.004158 0.009055 0.003630 0.006583 0.003172 0.003690 0.002967 0.002772 0.002686
""").reshape(-1, 1 + len(AMINO_ACIDS))


def estimate_match(counts: Array) -> Array:
    """The posterior mean of each row of (M, 20) counts, under the mixture of Dirichlet priors."""
    from scipy.special import gammaln, softmax  # slow to import, and a search does without them

    def log_beta(values: Array) -> Array:
        return np.asarray(gammaln(values).sum(axis=-1) - gammaln(values.sum(axis=-1)))

    weights, components = _MIXTURE[:, 0], _MIXTURE[:, 1:]
    updated = counts[:, None] + components
    shares = softmax(log(weights) + log_beta(updated) - log_beta(components), axis=1)
    return np.asarray((shares[:, :, None] * _normalised(updated)).sum(axis=1))


def estimate_insert(counts: Array) -> Array:
    return _normalised(counts + _INSERT_COUNTS)


def estimate_moves(counts: Array) -> Array:
    return normalised_moves(counts + _MOVE_COUNTS)


def normalised_moves(weights: Array) -> Array:
    """(M + 1, 7) weights as probabilities. There is no delete state at node 0, nor after node M."""
    weights = weights.copy()
    weights[-1, MD] = 0
    weights[[0, -1], DM], weights[[0, -1], DD] = 1, 0
    return np.hstack([_normalised(weights[:, moves]) for moves in (FROM_MATCH, FROM_INSERT, FROM_DELETE)])


def information(match: Array) -> Array:
    """(M,): each match state's relative entropy to the background, in bits."""
    return np.asarray((match * np.log2(np.where(match > 0, match, 1) / BACKGROUND)).sum(axis=1))


def _normalised(weights: Array) -> Array:
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))
