"""`monitor_`: the record of a fit, and the rule that stops it."""

import math
import sys
from collections import deque

TOLERANCE = 1e-6


class ConvergenceMonitor:
    """`history` has a log-likelihood for each iteration. Override `converged` to stop by another rule.

    Args:
        tol: The gain in log-likelihood below which a fit has converged. By default 1e-6.
        n_iter: The most iterations.
        verbose: Whether `report` prints to standard error.

    Examples:
        >>> from sojourn.sklearn import ConvergenceMonitor
        >>> monitor = ConvergenceMonitor(tol=0.1, n_iter=10, verbose=False)
        >>> monitor.report(-5.0), monitor.report(-4.99), monitor.converged
        (None, None, True)
    """

    def __init__(self, tol: float | None, n_iter: int, verbose: bool) -> None:
        self.tol = TOLERANCE if tol is None else tol
        self.n_iter, self.verbose = n_iter, verbose
        self.history: deque[float] = deque()
        self.iter = 0
        self.verdict: bool | None = None  # that of `sojourn.fit`, if it decided when to stop

    def __repr__(self) -> str:
        shown = (f"{name}={getattr(self, name)}" for name in ("tol", "n_iter", "iter", "converged"))
        return f"{type(self).__name__}({', '.join(shown)})"

    def report(self, log_prob: float) -> None:
        """Record an iteration's log-likelihood."""
        gain = log_prob - self.history[-1] if self.history else math.nan
        self.history.append(log_prob)
        self.iter += 1
        if self.verbose:
            print(f"{self.iter:10} {log_prob:16.8f} {gain:+16.8f}", file=sys.stderr)

    @property
    def converged(self) -> bool:
        """Whether the last iteration gained less than `tol`. Running out of iterations does not count."""
        if self.verdict is not None:
            return self.verdict
        return self.tol > 0 and len(self.history) > 1 and self.history[-1] - self.history[-2] < self.tol
