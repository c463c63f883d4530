"""Sizes that are refused before anything is allocated. docs/limits.md lists them for users."""

from sojourn.errors import SojournError

DENSE_STATES = 4096
CHAIN_STATES = 1_000_000
PARAMETERS = 200_000_000
DIRECT_PARAMETERS, ERROR_PARAMETERS = 200_000, 5000
# Of those, in components without a `gradient`, where each one costs two more passes over the data.
DIRECT_DIFFERENCED, ERROR_DIFFERENCED = 2000, 500
RESULT_CELLS = 2_000_000_000
TRELLIS_CELLS = 50_000_000
SILENT_PATHS = 50_000_000
PROTEIN_RESIDUES, PROFILE_NODES = 100_000, 20_000
ALIGNMENT_CELLS, DOMAIN_CELLS = 1_000_000_000, 200_000_000


def require(size: int, limit: int, what: str) -> None:
    """Refuse a size above its limit. `what` is the plural noun for what was counted."""
    if size > limit:
        raise SojournError(f"{size:,} {what} are too many: the limit is {limit:,}")
