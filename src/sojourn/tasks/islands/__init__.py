"""CpG islands: an HMM finds runs of island-like DNA, and a definition says which of them count."""

from sojourn.tasks.islands.annotation import Agreement, compare, train
from sojourn.tasks.islands.definition import Definition
from sojourn.tasks.islands.finding import find_islands
from sojourn.tasks.islands.models import durbin_model, island_model

__all__ = ["Agreement", "Definition", "compare", "durbin_model", "find_islands", "island_model", "train"]
