"""Direct maximisation of the likelihood, with SciPy's L-BFGS."""

from collections.abc import Callable

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array
from sojourn.engine.base import Engine, Expectations
from sojourn.errors import DataError
from sojourn.inference.problem import Rows
from sojourn.learn.em import Iterate
from sojourn.learn.gradient import Objective
from sojourn.model import HMM

_ITERATIONS_PER_SCALING = 60


class LBFGSRun:
    """One run, with the same attributes as a run of EM."""

    def __init__(
        self, model: HMM, rows: Rows, engine: Engine, tol: float, on_step: Callable[[float], None]
    ) -> None:
        limits.require(model.n_parameters, limits.DIRECT_PARAMETERS, "parameters for direct maximisation")
        self.rows, self.engine, self.tol, self.on_step = rows, engine, tol, on_step
        self._surface = Objective(model, rows, engine)
        self.point = self._surface.at(self._surface.origin)[0]
        self.history = [self.point.log_likelihood]
        self.converged = model.n_parameters == 0

    @property
    def model(self) -> HMM:
        return self.point.model

    @property
    def expectations(self) -> Expectations:
        assert self.point.expectations is not None
        return self.point.expectations

    def advance(self, max_iter: int) -> "LBFGSRun":
        """Climb, measuring the scales afresh now and then, until a whole climb gains less than `tol`."""
        while not self.converged and (left := max_iter + 1 - len(self.history)) > 0:
            before, allowed = self.point.objective, min(left, _ITERATIONS_PER_SCALING)
            made = self._climb(allowed)
            self.converged = self.point.objective - before < self.tol and (made < left or allowed < left)
            if made == 0:
                break
            self._surface = Objective(self.model, self.rows, self.engine)
        return self

    def _climb(self, iterations: int) -> int:
        from scipy.optimize import minimize

        surface, first, made = self._surface, self.point, len(self.history)
        latest: Iterate = first

        def loss(scaled: Array) -> tuple[float, Array]:
            nonlocal latest
            try:
                with np.errstate(all="ignore"):
                    latest, gradient = surface.at(surface.origin + scaled * surface.scales)
            except (DataError, np.linalg.LinAlgError):
                gradient = np.array(np.nan)
            if not np.isfinite(gradient).all():  # a wall, from which the line search backs off
                return 1e10, np.zeros(len(scaled))
            return first.objective - latest.objective, -gradient * surface.scales

        def accept(scaled: Array) -> None:
            if latest.objective >= self.point.objective:
                self.point = latest
            self.history.append(self.point.log_likelihood)
            self.on_step(self.point.log_likelihood)

        options = {"maxiter": iterations, "maxcor": 40, "ftol": 0, "gtol": self.tol}
        minimize(
            loss, np.zeros(len(surface.origin)), jac=True, method="L-BFGS-B", callback=accept, options=options
        )
        return len(self.history) - made
