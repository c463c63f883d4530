"""From an alignment to a profile: sequence weights, match columns, counts, priors and entropy weighting."""

import math
from typing import NamedTuple

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array, divide
from sojourn.errors import DataError, ModelError
from sojourn.files.alignments import Alignment
from sojourn.files.proteins import AMINO_ACIDS, LETTERS, refuse_dna
from sojourn.kernels.profile.layout import DD, DM, II, IM, MD, MI, MM
from sojourn.tasks.profiles import priors
from sojourn.tasks.profiles.profile import Profile

_GAP = LETTERS.index("*")  # this code and any above it is no residue
_LEAST_BITS_PER_NODE, _BITS_OVER_ENTRY = 0.59, 45.0  # the information that entropy weighting leaves
_EFFECTIVE_PRECISION = 1e-3


class _Counts(NamedTuple):
    match: Array
    insert: Array
    moves: Array


def build(alignment: Alignment, name: str | None = None) -> Profile:
    """Estimate a family's profile by the method of `hmmbuild`, and calibrate it.

    Args:
        alignment: Such as `read_alignments` gives. Its accession, description and thresholds carry over.
        name: One word; by default the alignment's name.

    Returns:
        A profile with a node for each column in which at least half of the sequences, by weight, have a
        residue.

    Examples:
        >>> from sojourn.tasks.profiles import Alignment
        >>> build(Alignment(["a", "b", "c"], ["MKW-VY", "MRW-IY", "MKWGVF"]), "demo").consensus.upper()
        'MKWVY'
    """
    if not isinstance(alignment, Alignment):
        raise ModelError(f"build needs an Alignment, such as read_alignments gives, not {alignment!r:.40}")
    codes = np.minimum(alignment.codes(), _GAP)
    refuse_dna(codes[codes < _GAP], alignment.place)
    columns = np.ascontiguousarray(codes[(codes < _GAP).any(axis=1)].T)  # without rows that are all gaps
    width, n_rows = columns.shape
    is_residue = columns < _GAP
    firsts, lasts = is_residue.argmax(axis=0), width - 1 - is_residue[::-1].argmax(axis=0)
    weights = _position_weights(columns, firsts, lasts)
    # The gaps beyond the ends of a fragment are missing data.
    is_fragment = is_residue.sum(axis=0) <= width / 2
    firsts, lasts = np.where(is_fragment, firsts, 0), np.where(is_fragment, lasts, width - 1)
    chosen = _match_columns(columns, firsts, lasts, weights)
    if not 1 <= len(chosen) <= limits.PROFILE_NODES:
        cause = f"{len(chosen):,} columns are mostly residues, but a profile has from 1 to"
        raise DataError(f"{cause} {limits.PROFILE_NODES:,} nodes", place=alignment.place)
    counts = _count(columns, chosen, firsts, lasts, weights)
    effective = _effective_sequences(counts.match, n_rows)
    match, insert, moves = (table * (effective / n_rows) for table in counts)
    return Profile(
        name or alignment.name,
        priors.estimate_match(match),
        priors.estimate_insert(insert),
        priors.estimate_moves(moves),
        accession=alignment.accession,
        description=alignment.description,
        thresholds=alignment.thresholds,
        n_sequences=n_rows,
        effective_sequences=effective,
        columns=tuple((chosen + 1).tolist()),
    ).calibrated()


def _position_weights(columns: Array, firsts: Array, lasts: Array) -> Array:
    """Henikoff and Henikoff's (1994) weights, from the well filled columns. Their mean is 1."""
    width, n_rows = columns.shape
    is_short = lasts - firsts + 1 < width / 2
    firsts, lasts = np.where(is_short, firsts, 0), np.where(is_short, lasts, width - 1)
    filled = _match_columns(columns, firsts, lasts, np.ones(n_rows), with_ties=False)
    shares, n_residues = np.zeros(n_rows), np.zeros(n_rows)
    for number in filled if len(filled) else range(width):
        counts = np.bincount(columns[number], minlength=len(LETTERS))
        counts[len(AMINO_ACIDS) :] = 0
        shares += divide(1.0, counts * np.count_nonzero(counts))[columns[number]]
        n_residues += columns[number] < len(AMINO_ACIDS)
    weights = divide(shares, n_residues)
    return divide(weights * n_rows, weights.sum(), 1.0)


def _match_columns(
    columns: Array, firsts: Array, lasts: Array, weights: Array, with_ties: bool = True
) -> Array:
    """Where residues outweigh gaps. A row counts only from its column in `firsts` to that in `lasts`."""
    chosen = []
    for number, column in enumerate(columns):
        residues, known = weights @ (column < _GAP), weights @ ((firsts <= number) & (number <= lasts))
        if residues > 0 and (with_ties if math.isclose(2 * residues, known) else 2 * residues > known):
            chosen.append(number)
    return np.array(chosen, np.intp)


def _paths(columns: Array, chosen: Array) -> tuple[Array, list[Array]]:
    """Each row as a path: the (M + 2, rows) codes at the nodes, and for each node the columns inserted after.

    Nodes 0 and M + 1 count as matches. No move joins an insert and a delete, so where those two meet, the
    nearest inserted residue becomes a match in place of the delete.
    """
    at_nodes = np.pad(columns[chosen], ((1, 1), (0, 0)))
    bounds = zip([-1, *chosen], [*chosen, len(columns)], strict=True)
    inserts = [columns[left + 1 : right].copy() for left, right in bounds]
    for node, inserted in enumerate(inserts):
        for neighbour, inward in ((at_nodes[node], inserted), (at_nodes[node + 1], inserted[::-1])):
            if len(rows := np.flatnonzero((neighbour == _GAP) & (inward < _GAP).any(axis=0))):
                nearest = (inward[:, rows] < _GAP).argmax(axis=0)
                neighbour[rows], inward[nearest, rows] = inward[nearest, rows], _GAP
    return at_nodes, inserts


def _count(columns: Array, chosen: Array, firsts: Array, lasts: Array, weights: Array) -> _Counts:
    """The weighted emissions and moves. At a fragment's open end, none beyond its outermost match counts."""
    length, width = len(chosen), len(columns)
    # A node beyond a fragment's end is no delete, so it takes no inserted residue.
    columns = columns.copy()
    for number in chosen:
        columns[number, (number < firsts) | (number > lasts)] = _GAP + 1
    at_nodes, inserts = _paths(columns, chosen)
    is_match = at_nodes < _GAP
    is_match[0], is_match[-1] = firsts == 0, lasts == width - 1
    first_nodes, last_nodes = is_match.argmax(axis=0), length + 1 - is_match[::-1].argmax(axis=0)
    weights = weights * is_match.any(axis=0)
    counts = _Counts(np.zeros((length + 1, 20)), np.zeros((length + 1, 20)), np.zeros((length + 1, 7)))
    for node, inserted in enumerate(inserts):
        own = weights * ((first_nodes <= node) & (node < last_nodes))
        counts.match[node] = _emitted(at_nodes[node], own)
        for column in inserted:
            counts.insert[node] += _emitted(column, own)
        n_inserted, here, there = (inserted < _GAP).sum(axis=0), is_match[node], is_match[node + 1]
        direct = np.where(here, np.where(there, MM, MD), np.where(there, DM, DD))
        counts.moves[node] = np.bincount(np.where(n_inserted > 0, MI, direct), own, 7)
        counts.moves[node, IM] = counts.moves[node, MI]
        counts.moves[node, II] = own @ np.maximum(n_inserted - 1, 0)
    return counts._replace(match=counts.match[1:])


def _emitted(codes: Array, weights: Array) -> Array:
    return np.asarray(np.bincount(codes, weights, len(LETTERS))[: len(LETTERS)] @ priors.MEMBERS)


def _effective_sequences(match_counts: Array, n_rows: int) -> float:
    """How many sequences the counts may stand for, before the profile is too sharp to find distant kin."""
    length = len(match_counts)
    target = max(_LEAST_BITS_PER_NODE, (_BITS_OVER_ENTRY + math.log2(math.comb(length + 1, 2))) / length)

    def is_too_sharp(effective: float) -> bool:
        return bool(
            priors.information(priors.estimate_match(match_counts * effective / n_rows)).mean() > target
        )

    low, high = 0.0, float(n_rows)
    if not is_too_sharp(high):
        return high
    while high - low > _EFFECTIVE_PRECISION:
        middle = (low + high) / 2
        low, high = (low, middle) if is_too_sharp(middle) else (middle, high)
    return (low + high) / 2
