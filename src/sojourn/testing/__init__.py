"""Checks for the authors of components."""

from sojourn.testing.emission import check_emission
from sojourn.testing.transitions import check_transitions

__all__ = ["check_emission", "check_transitions"]
