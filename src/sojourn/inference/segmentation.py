"""`parse_segments`: Viterbi and posteriors for a generalised HMM, on bare arrays."""

from dataclasses import dataclass

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array, ArrayLike
from sojourn.errors import ModelError
from sojourn.inference.lattice import Barriers, Lattice
from sojourn.kernels.segments import OUTSIDE
from sojourn.parameters.parameter import as_floats
from sojourn.transitions.segment_chain import SegmentChain, read_weights

MOST_BOUNDARIES = 50_000_000


@dataclass(frozen=True, eq=False)
class Segmentation:
    """The best parse of T rows into n segments, and sums over all parses.

    Args:
        kinds: (n,): each segment's kind.
        begins: (n,): its first row.
        ends: (n,): the row after its last.
        segment_posteriors: (n,): the probability of a segment of just that kind, beginning and end.
        log_weight: That of the best parse.
        log_likelihood: The logarithm of the total weight of all parses.
        posteriors: (T, K): the probability that each row is in a segment of each kind.

    Examples:
        >>> pairs = sj.SegmentChain([0], [[0]], [[-np.inf, 0]])
        >>> sj.parse_segments(pairs, np.zeros((6, 1))).ends.tolist()
        [2, 4, 6]
    """

    kinds: Array
    begins: Array
    ends: Array
    segment_posteriors: Array
    log_weight: float
    log_likelihood: float
    posteriors: Array


def parse_segments(
    chain: SegmentChain,
    log_densities: ArrayLike,
    boundaries: ArrayLike | None = None,
    barriers: ArrayLike | None = None,
) -> Segmentation:
    """Cut one sequence into whole segments.

    A parse's log-weight adds the chain's start, moves, lengths and end, each row's log-density under its
    segment's kind, and the scores of the boundaries that it uses.

    Args:
        chain: K kinds of segment.
        log_densities: (T, K); -inf keeps a kind off a row.
        boundaries: The only places to cut, as rows of (position, kind before, kind after, score). Position p
            is between the rows p - 1 and p. By default every move may be made anywhere, with a score of 0.
        barriers: Rows of (kind, begin, end). No segment of the kind holds all the rows from `begin` to
            `end - 1`, which limits how far back it can reach.

    Returns:
        The best parse, with posteriors.

    Examples:
        >>> swap = [[-np.inf, 0], [0, -np.inf]]
        >>> chain = sj.SegmentChain([0, 0], swap, [[0], [-np.inf, -np.inf, 0]], [-0.1, -np.inf])
        >>> signal = np.array([0, 0, 1, 1, 1, 0, 0, 1, 0])
        >>> found = sj.parse_segments(chain, np.log(np.where(signal[:, None] == [0, 1], 0.9, 0.1)))
        >>> found.kinds.tolist(), found.ends.tolist()
        ([0, 1, 0], [2, 5, 9])
    """
    densities = read_weights("log_densities", log_densities, (None, chain.n_kinds)).T
    n_kinds, n_rows = densities.shape
    if boundaries is None:
        positions, sources, targets, scores = _everywhere(chain, n_rows)
    else:
        positions, sources, targets, scores = _read_boundaries(boundaries, n_kinds, n_rows)
    is_barred = np.isinf(densities)
    barred = [Barriers([kind], rows, rows + 1) for kind, rows in enumerate(map(np.flatnonzero, is_barred))]
    barred += [] if barriers is None else _read_barriers(barriers, n_kinds, n_rows)
    lattice, origins = Lattice.build(n_rows, n_kinds, positions, sources, targets, barred)

    # Every parse has each row once, so a shift by row keeps the running sums small and changes no choice.
    shifts = np.nan_to_num(densities.max(axis=0), neginf=0.0)
    content = lattice.content(np.where(is_barred, 0.0, densities - shifts), np.arange(n_kinds)[None])[:, 0]
    scores = np.append(scores, 0.0)[origins] + content
    path, log_weight = lattice.best(chain, scores)
    marginals = lattice.marginals(chain, scores)
    return Segmentation(
        kinds=lattice.targets[path[:-1]].astype(np.intp),
        begins=lattice.positions[path[:-1]],
        ends=lattice.positions[path[1:]],
        segment_posteriors=lattice.segment_posteriors(chain, marginals, path),
        log_weight=log_weight + float(shifts.sum()),
        log_likelihood=marginals.log_total + float(shifts.sum()),
        posteriors=_by_row(lattice, marginals.posteriors, n_kinds),
    )


def _everywhere(chain: SegmentChain, n_rows: int) -> tuple[Array, Array, Array, Array]:
    sources, targets = np.nonzero(chain.log_moves > -np.inf)
    limits.require((n_rows - 1) * len(sources), MOST_BOUNDARIES, "candidate boundaries")
    positions = np.arange(1, n_rows).repeat(len(sources))
    return positions, np.tile(sources, n_rows - 1), np.tile(targets, n_rows - 1), np.zeros(len(positions))


def _read_boundaries(given: ArrayLike, n_kinds: int, n_rows: int) -> tuple[Array, Array, Array, Array]:
    positions, sources, targets, scores = _columns("boundaries", given, 4)
    return (
        _whole("a boundary's position", positions, 1, n_rows - 1),
        _whole("a boundary's kind", sources, 0, n_kinds - 1),
        _whole("a boundary's kind", targets, 0, n_kinds - 1),
        scores,
    )


def _read_barriers(given: ArrayLike, n_kinds: int, n_rows: int) -> list[Barriers]:
    kinds, begins, ends = _columns("barriers", given, 3)
    kinds = _whole("a barrier's kind", kinds, 0, n_kinds - 1)
    begins, ends = (
        _whole("a barrier's begin", begins, 0, n_rows - 1),
        _whole("a barrier's end", ends, 1, n_rows),
    )
    if (ends <= begins).any():
        raise ModelError(f"barrier {np.argmax(ends <= begins)} does not end after it begins")
    return [Barriers([kind], begins[kinds == kind], ends[kinds == kind]) for kind in range(n_kinds)]


def _columns(name: str, given: ArrayLike, count: int) -> Array:
    return read_weights(name, given, (None, count)).T if as_floats(name, given).size else np.empty((count, 0))


def _whole(what: str, values: Array, least: int, most: int) -> Array:
    is_bad = (values < least) | (values > most) | (values != np.round(values))
    if is_bad.any():
        raise ModelError(
            f"{what} is {values[is_bad][0]:g}, but must be a whole number from {least} to {most}"
        )
    return values.astype(np.int64)


def _by_row(lattice: Lattice, posteriors: Array, n_kinds: int) -> Array:
    """A row is in a kind as often as the kind has been entered, less as often as it has been left."""
    changes = np.zeros((lattice.n_rows + 1, n_kinds + 1))
    np.add.at(changes, (lattice.positions, lattice.targets), posteriors)
    np.subtract.at(changes, (lattice.positions, lattice.sources), posteriors)
    return np.asarray(changes[:-1, :OUTSIDE].cumsum(axis=0).clip(0, 1))  # rounding may pass either bound
