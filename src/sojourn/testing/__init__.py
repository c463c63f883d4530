"""Checks for the authors of components."""

from sojourn.testing.emission import check_emission

__all__ = ["check_emission"]
