"""Fitting: the native search where something must be guessed, and plain EM steps where nothing is."""

import logging
import math
import re
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np

from sojourn.common.arrays import ArrayLike
from sojourn.common.checks import require_choice, require_count
from sojourn.data.sequences import Sequences
from sojourn.emissions.base import Emission
from sojourn.engine.choice import choose_engine
from sojourn.engine.cpu.pool import single_threaded_blas
from sojourn.errors import ModelError
from sojourn.learn.fit import conclude, fit
from sojourn.learn.result import Fit
from sojourn.learn.run import FitOptions, Run
from sojourn.learn.strategy import maximise_likelihood
from sojourn.learn.template import read_settings
from sojourn.learn.training_set import TrainingSet
from sojourn.model import HMM
from sojourn.parameters.parameter import Prior
from sojourn.sklearn.attributes import Values
from sojourn.sklearn.data import choose_lengths
from sojourn.sklearn.inference import Inference, seed_of
from sojourn.sklearn.monitor import TOLERANCE, ConvergenceMonitor
from sojourn.sklearn.priors import read_prior

ITERATIONS = 1000
_HOOKS = re.compile(
    r"_(init|check|do_[em]step|compute_(log_)?likelihood|generate_sample_from_state|\w+_sufficient_statistics)"
)


class HMMEstimator(Inference):
    """What all the estimators share. Their arguments have hmmlearn's meanings.

    Attributes:
        n_components: The number of states.
        startprob_prior: The Dirichlet prior on `startprob_` (n_components,). 1 is no prior.
        transmat_prior: That on each row of `transmat_` (n_components, n_components).
        algorithm: "viterbi" or "map", for `predict` and `decode`.
        random_state: The seed for guessing parameters and for `sample`.
        n_iter: The most iterations.
        tol: The gain in log-likelihood below which a fit stops. By default, that of `sojourn.fit`.
        verbose: Whether to print each iteration.
        params: A letter for each parameter to learn: "s" for the start, "t" for the transitions, and those
            of the family.
        init_params: A letter for each parameter to guess from the data, even if it is set.
        implementation: "log" or "scaling". It changes nothing, as results are exact either way.
    """

    __metadata_request__fit: ClassVar = {"lengths": True, "groups": True}

    n_iter: int
    tol: float | None
    verbose: bool
    params: str
    init_params: str
    implementation: str

    def __init_subclass__(cls, **options: Any) -> None:
        """A hook that is never called would leave its author with another model than the one they wrote."""
        if hook := next(filter(_HOOKS.fullmatch, vars(cls)), None):
            raise TypeError(
                f"{cls.__name__} overrides hmmlearn's private {hook}, which sojourn never calls; "
                "write the family as a subclass of sojourn.Emission instead"
            )
        super().__init_subclass__(**options)

    def _emission_priors(self, width: int) -> dict[str, Prior]:
        return {}

    def _for_fitting(self, emission: Any, is_search: bool) -> Emission:
        """The emission with hmmlearn's M-step, where that differs from the native one."""
        return emission  # type: ignore[no-any-return]

    def _guessed_values(self, model: HMM) -> Values:
        """The parameters of a model that was guessed from the data, before any EM step."""
        return self._values_of(model)

    @property
    def _adjusts_steps(self) -> bool:
        """Whether `_adjusted` must change the model after every EM step."""
        return False

    def _adjusted(self, model: HMM, data: Sequences) -> HMM:
        return model

    @property
    def monitor_(self) -> Any:
        """The record of the last fit. One that is assigned decides when later fits stop."""
        if "_monitor" not in vars(self):
            self.monitor_ = ConvergenceMonitor(self.tol, self.n_iter, self.verbose)
        return self._monitor

    @monitor_.setter
    def monitor_(self, monitor: Any) -> None:
        self._monitor = monitor
        self._monitored = {name: getattr(self, name) for name in ("tol", "n_iter", "verbose")}

    def _cleared_monitor(self) -> Any:
        """The monitor, with no history, and with whichever arguments have changed since it was set."""
        monitor, fresh = self.monitor_, ConvergenceMonitor(self.tol, self.n_iter, self.verbose)
        changed = [name for name, value in self._monitored.items() if getattr(self, name) != value]
        for name in (*changed, "history", "iter", "verdict"):
            setattr(monitor, name, getattr(fresh, name))
        return monitor

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        lengths: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn the parameters in `params`, after guessing those in `init_params` and any that are not set.

        Args:
            X: (n_samples, n_features), or a list of such tables, one for each sequence. NaN is missing.
            y: hmmlearn's `lengths`, unless it has an entry for each item of X: then it is scikit-learn's
                target, and is ignored.
            lengths: The rows in each sequence. By default all rows are one sequence.
            groups: (n_samples,): each row's sequence, in place of `lengths`.

        Returns:
            This estimator.
        """
        self._check_options()
        data = self._data(X, choose_lengths(X, y, lengths), groups, reset=True)
        values = self._starting_values()
        width = self._width(values, data)
        priors, below_one = self._priors(width)
        monitor = self._cleared_monitor()

        is_complete, is_custom = len(values) == len(self._letters), type(monitor) is not ConvergenceMonitor
        steps_follow = is_complete or is_custom or bool(below_one) or self._adjusts_steps
        if not is_complete:
            found = self._search(data, values, width, priors, getattr(monitor, "tol", TOLERANCE))
            values = self._values_of(found.model)
            if not steps_follow:
                for log_likelihood in found.history[1:].tolist():
                    monitor.report(log_likelihood)
                monitor.verdict = found.converged
        if steps_follow and self.n_iter:
            model = self._template(values, width, is_search=False)
            values = self._values_of(self._plain_em(data, model, priors, below_one, monitor))
        elif is_complete:
            values = self._values_of(self._build(values, width))

        self.__dict__.update(
            {self._letters[code].attribute: np.array(value) for code, value in values.items()}
        )
        self.monitor_, self.n_iter_ = monitor, monitor.iter
        return self

    def _check_options(self) -> None:
        require_choice("algorithm", self.algorithm, "viterbi", "map")
        require_choice("implementation", self.implementation, "log", "scaling")
        require_count("n_iter", self.n_iter, 0)
        if self.tol is not None and (not isinstance(self.tol, Real) or math.isnan(self.tol)):
            raise ModelError(f"tol is {self.tol!r}, but must be a number or None")
        if unknown := set(self.params) - self._letters.keys():
            raise ModelError(f"params has {min(unknown)!r}, but the letters are {''.join(self._letters)!r}")

    def _starting_values(self) -> Values:
        for code in self._values(code for code in self._letters if code in self.init_params):
            name = self._letters[code].title
            logging.getLogger("sojourn.sklearn").warning(
                "%s will be overwritten, because init_params has %r; leave it out to start from there",
                name,
                code,
            )
        return self._values(code for code in self._letters if code not in self.init_params)

    def _priors(self, width: int) -> tuple[dict[str, Prior], dict[str, Prior]]:
        """The priors for `sojourn.fit`; and in full, the Dirichlet priors that have entries below 1.

        Such entries take from the counts, as a negative weight. The search does without them.
        """
        shapes = self._all_shapes(width)
        priors, below_one = self._emission_priors(width), {}
        for code, letter in self._letters.items():
            if letter.dirichlet and code in self.params:
                counts = read_prior(self, letter.dirichlet, shapes[code]) - 1
                if (counts > 0).any():
                    priors[letter.native] = Prior(np.maximum(counts, 0))
                if (counts < 0).any():
                    below_one[letter.native] = Prior(np.abs(counts), weight=np.sign(counts))
        return priors, below_one

    @property
    def _fixed(self) -> list[str]:
        return [letter.native for code, letter in self._letters.items() if code not in self.params]

    def _template(self, values: Values, width: int, is_search: bool) -> HMM:
        model = self._build(values, width)
        return model.replace(emission=self._for_fitting(model.emission, is_search))

    def _search(
        self, data: Sequences, values: Values, width: int, priors: dict[str, Prior], tol: float
    ) -> Fit:
        """The native fit, from many starts."""
        seed = 0 if self.random_state is None else seed_of(self.random_state)
        # What is to be guessed but not learnt needs its value first.
        learnt = set(self.params) if self.n_iter else set()
        if held := self._letters.keys() - values.keys() - learnt:
            template = self._template(values, width, is_search=True)
            guessed = self._guessed_values(fit(data, template, max_iter=0, seed=seed, progress=False).model)
            values = values | {code: guessed[code] for code in held}
        return fit(
            data,
            self._template(values, width, is_search=True),
            fixed=self._fixed,
            priors=priors,
            max_iter=self.n_iter,
            tol=None if self.tol is None and tol == TOLERANCE else max(float(tol), 0.0),
            seed=seed,
            progress=bool(self.verbose),
        )

    def _plain_em(
        self, data: Sequences, model: HMM, priors: dict[str, Prior], below_one: dict[str, Prior], monitor: Any
    ) -> HMM:
        """One run of plain EM steps, which the monitor stops."""

        def after_step(run: Run) -> None:
            monitor.report(run.history[-2])  # as in hmmlearn, the log-likelihood from before the step
            if self._adjusts_steps:
                run.move_to(self._adjusted(run.model, data))
            if monitor.converged:
                run.stop()

        with data.locating_errors(), single_threaded_blas():
            model = model.bind(data)
            settings = read_settings(model, self._fixed, priors)
            settings = settings.with_priors(
                {model.find(name)[0].path: own for name, own in below_one.items()}
            )
            options = FitOptions(settings, choose_engine(), callback=after_step, max_iter=self.n_iter)
            rows = TrainingSet.of_rows(model.prepare(data), model)
            outcome = maximise_likelihood(model, rows, options)
        return conclude(outcome, rows, data.longest).model
