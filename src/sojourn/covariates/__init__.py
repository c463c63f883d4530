"""Formulas, and the parameters that are linear in their terms."""
