"""The made-up species of examples/simulated_genome.py, and a model of it that is trained once."""

import runpy
from functools import cache
from pathlib import Path

from sojourn.tasks import genes

_EXAMPLE = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "simulated_genome.py"))
simulate, write = _EXAMPLE["simulate"], _EXAMPLE["write"]


@cache
def trained():
    record, annotated = simulate()
    return genes.train([record], annotated)
