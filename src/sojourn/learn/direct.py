"""Direct maximisation of the likelihood, with SciPy's L-BFGS."""

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array
from sojourn.errors import DataError
from sojourn.learn.gradient import Objective
from sojourn.learn.run import Iterate, Run, RunOptions
from sojourn.learn.terms import count_differenced
from sojourn.learn.training_set import TrainingSet
from sojourn.model import HMM

DIRECT_RESTARTS = 8
"""For a family without an M-step."""

_ITERATIONS_PER_SCALING = 60
_WALL = 1e10  # the loss of a broken model, from which the line search backs off


class LBFGSRun(Run):
    """L-BFGS in rounds, each with fresh scales. It has converged when a whole round gains less than `tol`."""

    def __init__(self, model: HMM, data: TrainingSet, options: RunOptions) -> None:
        n_free, what = model.count_free(options.settings), "parameters for direct maximisation"
        limits.require(n_free, limits.DIRECT_PARAMETERS, what)
        n_differenced = count_differenced(model, options.settings)
        limits.require(n_differenced, limits.DIRECT_DIFFERENCED, f"{what} without a gradient method")
        super().__init__(model, data, options)
        self.converged = n_free == 0

    def _evaluate(self, model: HMM, with_expectations: bool = True) -> Iterate:
        """With the counts of moves only, as the family may have no `statistics`."""
        log_likelihood, expected = self.data.expectations(model, self.options.engine, lambda *_: 0.0)
        return Iterate(
            model, log_likelihood, log_likelihood + model.log_prior(self.options.settings), expected
        )

    def _iterate(self, max_iter: int) -> None:
        from scipy.optimize import minimize

        objective = Objective(self.model, self.data, self.options)
        first = latest = self.current
        made_before = self.n_iterations
        is_moved = False

        def loss(scaled: Array) -> tuple[float, Array]:
            nonlocal latest
            try:
                with np.errstate(all="ignore"):
                    latest, gradient = objective.at(objective.origin + scaled * objective.scales)
            except (DataError, np.linalg.LinAlgError):
                gradient = np.array(np.nan)
            if not np.isfinite(gradient).all():
                return _WALL, np.zeros(len(scaled))
            return first.objective - latest.objective, -gradient * objective.scales

        def after_iteration(scaled: Array) -> None:
            nonlocal is_moved
            accepted = latest if latest.objective >= self.current.objective else self.current
            self._accept(accepted)
            self._end_iteration()
            is_moved = self.current is not accepted
            if self.is_stopped or is_moved:
                raise StopIteration  # which ends SciPy's loop

        allowed = min(max_iter - made_before, _ITERATIONS_PER_SCALING)
        options = {"maxiter": allowed, "maxcor": 40, "ftol": 0, "gtol": self.options.tol}
        origin = np.zeros(len(objective.origin))
        minimize(loss, origin, jac=True, method="L-BFGS-B", callback=after_iteration, options=options)
        is_cut_short = self.is_stopped or is_moved or self.n_iterations == max_iter
        self.converged = not is_cut_short and self._is_level_with(first)
        if self.n_iterations == made_before:
            self.stop()
