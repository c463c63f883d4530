"""What a whole fit is told, beyond what each of its runs is."""

from dataclasses import dataclass, field

import numpy as np

from sojourn.learn.run import RunOptions


@dataclass(frozen=True, kw_only=True)
class FitOptions(RunOptions):
    max_iter: int
    restarts: int | None = None
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))
