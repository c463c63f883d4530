"""Cuts data into blocks, runs the kernels on them, and adds up the results."""

from sojourn.engine.tables import decode_tables
from sojourn.engine.threads import Threads

__all__ = ["Threads", "decode_tables"]
