"""The settings that every run of a fit shares."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sojourn.engine.threads import Threads


@dataclass(frozen=True)
class Effort:
    restarts: int | None
    max_iter: int
    tol: float
    rng: np.random.Generator
    engine: Threads
    on_step: Callable[[float], None]
