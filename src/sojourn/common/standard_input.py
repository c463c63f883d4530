"""The name by which a user asks for standard input, and the one that messages give it."""

from sojourn.common.atomic import PathLike

STANDARD_INPUT = "-"


def input_name(path: PathLike) -> str:
    """What a message calls an input."""
    return "standard input" if str(path) == STANDARD_INPUT else str(path)
