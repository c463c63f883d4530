"""Log-densities that are sums of parts, added up in place.

The parts share one padded copy of the block and one result. For a live row, making those anew for each part
would cost more than all the arithmetic.
"""

from sojourn.common.arrays import Array
from sojourn.emissions.base import Emission
from sojourn.kernels.buffers import aligned, columns


class Summed(Emission):
    """An emission that defines `_add_log_density` in place of `log_density`."""

    def _add_log_density(self, held: Array, n: int, total: Array | None) -> Array:
        """As the function `add_log_density`."""
        raise self._lacks("log_density", "scoring rows needs one")

    def log_density(self, block: Array) -> Array:
        n = len(block)
        return self._add_log_density(columns(block), n, None).T[:n]


def add_log_density(emission: Emission, held: Array, n: int, total: Array | None) -> Array:
    """`total` (K, padded), or a new array if it is None, plus any emission's log-densities.

    `held` is a block of n rows as `columns` gives it: (D, padded).
    """
    if type(emission).log_density is Summed.log_density:  # a subclass may have a density of its own
        return emission._add_log_density(held, n, total)  # type: ignore[attr-defined, no-any-return]
    density = emission.log_density(held.T[:n])
    if total is None:
        total = aligned(density.shape[1], held.shape[1])
        total.fill(0.0)
    total[:, :n] += density.T
    return total
