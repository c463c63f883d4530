"""`SegmentChain`: kinds of whole segments, how long each lasts, and which may follow which."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from sojourn.common.arrays import Array, ArrayLike, log
from sojourn.common.checks import require_choice
from sojourn.errors import ModelError
from sojourn.kernels.segments import NONE, OUTSIDE, Lengths
from sojourn.parameters.parameter import as_floats
from sojourn.transitions.hazards import log_hazards


class SegmentChain:
    """The chain of a generalised HMM: K kinds of segment, each with an explicit distribution of lengths.

    Weights are logarithms. They need not be normalised, and -inf forbids.

    Args:
        log_start: (K,): the weight of the first segment's kind.
        log_moves: (K, K): that of each kind after each kind.
        log_lengths: For each kind, a table for the lengths 1, 2 and so on. Tables may differ in size.
        log_tails: (K,), below 0: what each row beyond a table's end adds to its last entry, which makes the
            tail geometric. By default no segment is longer than its table.
        log_end: (K,): the weight of the last segment's kind; by default 0.
        censored: Which segments may go on beyond the data, and so have the weight of being at least as long
            as they are seen to be: "neither" end's, the "last" as in `Durations`, or "both" ends'.

    Examples:
        >>> swap = [[-np.inf, 0], [0, -np.inf]]
        >>> chain = sj.SegmentChain([0, 0], swap, [np.log([0.2, 0.4]), [0]], np.log([0.5, 0.1]))
        >>> np.exp(chain.log_length(0, [1, 2, 3, 4])).round(2)
        array([0.2, 0.4, 0.2, 0.1])
    """

    def __init__(
        self,
        log_start: ArrayLike,
        log_moves: ArrayLike,
        log_lengths: Iterable[ArrayLike],
        log_tails: ArrayLike | None = None,
        log_end: ArrayLike | None = None,
        censored: str = "neither",
    ) -> None:
        self.log_lengths = [read_weights("log_lengths", table, (None,)) for table in log_lengths]
        size = self.n_kinds = len(self.log_lengths)
        self.log_start = read_weights("log_start", log_start, (size,))
        self.log_moves = read_weights("log_moves", log_moves, (size, size))
        self.log_end = read_weights("log_end", np.zeros(size) if log_end is None else log_end, (size,))
        tails = np.full(size, -np.inf) if log_tails is None else log_tails
        self.log_tails = read_weights("log_tails", tails, (size,))
        self.censored = require_choice("censored", censored, "neither", "last", "both")
        if self.log_tails.max() >= 0:
            raise ModelError(
                f"log_tails has {self.log_tails.max():g}, but a tail must decay: give less than 0"
            )

    @staticmethod
    def negative_binomial(mean: ArrayLike, shape: ArrayLike, size: int) -> tuple[Array, Array]:
        """The lengths that `Durations` gives to stays, as `log_lengths` and `log_tails`.

        Args:
            mean: (K,): the mean lengths, from 1.
            shape: (K,), finite. 1 is geometric, and lengths vary less as it grows.
            size: That of each table. The tail beyond it keeps the mean exact.

        Returns:
            `log_lengths` (K, size) and `log_tails` (K,).

        Examples:
            >>> log_lengths, log_tails = sj.SegmentChain.negative_binomial([2], [1], size=3)
            >>> np.exp(log_lengths).round(3), np.exp(log_tails).round(3)
            (array([[0.5  , 0.25 , 0.125]]), array([0.5]))
        """
        means = read_weights("mean", mean, (None,))
        shapes = read_weights("shape", shape, means.shape)
        if means.min() < 1 or shapes.min() <= 0 or size < 1:
            raise ModelError("a mean length and a table's size must be at least 1, and a shape above 0")
        staying, leaving = log_hazards(means - 1, shapes, size)
        return np.pad(staying[:, :-1].cumsum(axis=1), ((0, 0), (1, 0))) + leaving, staying[:, -1]

    def log_length(self, kind: ArrayLike, length: ArrayLike, is_cut: ArrayLike = False) -> Array:
        """The weights of segments' lengths. `is_cut` marks those that are censored."""
        offsets, log_tails, (whole, cut) = self.offsets, self.log_tails, self._tables
        kinds = np.asarray(kind)
        within = np.minimum(length, np.diff(offsets)[kinds])
        at, beyond = offsets[kinds] + within - 1, np.asarray(length) - within
        return np.asarray(
            np.where(is_cut, cut[at], whole[at]) + beyond * np.where(beyond, log_tails[kinds], 0)
        )

    def log_boundaries(self, sources: Array, targets: Array) -> Array:
        """The weights of moves, where a source or a target may be outside the sequence."""
        moves = np.pad(self.log_moves, (0, 1))
        moves[OUTSIDE, :OUTSIDE], moves[:OUTSIDE, OUTSIDE] = self.log_start, self.log_end
        return np.asarray(moves[sources, targets])

    def lengths(self, n_rows: int, is_mirrored: bool = False) -> Lengths:
        """The tables as the kernel takes them, for a sequence that is read forwards or backwards."""
        first, last = (self.censored == "both", self.censored != "neither")[:: -1 if is_mirrored else 1]
        return Lengths(
            self.offsets, *self._tables, self.log_tails, 0 if first else NONE, n_rows if last else NONE
        )

    @cached_property
    def offsets(self) -> Array:
        """(K + 1,): where each table begins, when they are laid end to end."""
        return np.cumsum([0, *map(len, self.log_lengths)])

    @cached_property
    def _tables(self) -> tuple[Array, Array]:
        whole = np.concatenate(self.log_lengths)
        if self.censored == "neither":
            return whole, whole
        return whole, np.concatenate([*map(_at_least, self.log_lengths, self.log_tails)])


def _at_least(table: Array, log_tail: float) -> Array:
    """The weight of each length or any greater one."""
    masses = np.append(table[:-1], table[-1] - log(-np.expm1(log_tail)))
    return np.logaddexp.accumulate(masses[::-1])[::-1]


def read_weights(name: str, given: ArrayLike, shape: tuple[int | None, ...]) -> Array:
    """Checked log-weights. None in `shape` allows any size from 1."""
    value = as_floats(name, given)
    fits = value.ndim == len(shape) and all(n in (None, m) for n, m in zip(shape, value.shape, strict=True))
    if not fits or not value.size:
        wanted = " by ".join("1 or more" if n is None else str(n) for n in shape)
        raise ModelError(f"{name} has shape {value.shape}, but must be {wanted}")
    if not (value < np.inf).all():
        raise ModelError(f"{name} has {value[~(value < np.inf)][0]}, but may hold only numbers and -inf")
    return value
