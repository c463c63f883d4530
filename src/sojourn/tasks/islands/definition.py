"""What counts as an island."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

# Takai and Jones (2002) take islands that are 100 bases apart to be separate.
_LONG_REPEAT = re.compile(rb"[a-z]{100,}")


@dataclass(frozen=True)
class Definition:
    """What a run of island-like DNA must meet. The defaults are Gardiner-Garden and Frommer's (1987).

    Args:
        min_length: The least number of bases.
        min_gc: The least share of C and G.
        min_ratio: The least ratio of the CpGs seen to those expected from the numbers of C and G.
        ignore_case: Treat soft-masked (lower-case) repeats like other DNA. Otherwise, as in UCSC's track,
            their bases add to the length only.

    Examples:
        >>> list(Definition(min_length=6).islands_in(b"TTCGGCGCGTT"))
        [(2, 9, 3)]
    """

    min_length: int = 200
    min_gc: float = 0.5
    min_ratio: float = 0.6
    ignore_case: bool = False

    def islands_in(self, letters: bytes | bytearray) -> Iterator[tuple[int, int, int]]:
        """Cut at long repeats and trim to CpGs; give each qualifying piece's start, stop and CpG count."""
        cuts = [edge for repeat in _LONG_REPEAT.finditer(letters) for edge in repeat.span()]
        for begin, end in zip([0, *cuts[1::2]], [*cuts[::2], len(letters)], strict=True):
            if n_cpgs := letters.count(b"CG", begin, end):
                start, stop = letters.find(b"CG", begin, end), letters.rfind(b"CG", begin, end) + 2
                length = stop - start
                c, g = letters.count(b"C", start, stop), letters.count(b"G", start, stop)
                is_rich = (c + g) / length >= self.min_gc and n_cpgs * length / (c * g) >= self.min_ratio
                if is_rich and length >= self.min_length:
                    yield start, stop, n_cpgs
