"""Inference on rows as they arrive."""

from sojourn.stream.filter import Filter, Update

__all__ = ["Filter", "Update"]
