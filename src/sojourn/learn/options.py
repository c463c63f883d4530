"""The settings that every run of a fit shares."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sojourn.engine.base import Engine


@dataclass(frozen=True)
class FitOptions:
    restarts: int | None
    max_iter: int
    tol: float
    rng: np.random.Generator
    engine: Engine
    on_step: Callable[[float], None]
