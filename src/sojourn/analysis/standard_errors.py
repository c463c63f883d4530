"""Standard errors and confidence intervals, from the observed information."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, partial
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from sojourn.analysis.delta import DeltaMethod
from sojourn.analysis.information import Information
from sojourn.common import formatting, limits
from sojourn.common.arrays import Array, ArrayLike
from sojourn.data.types import PartitionedData
from sojourn.engine.base import Engine
from sojourn.engine.cpu.pool import single_threaded_blas
from sojourn.errors import FitWarning, ModelError, SojournError
from sojourn.learn.gradient import Objective
from sojourn.learn.init.initial_models import initial_sample
from sojourn.learn.run import RunOptions
from sojourn.learn.template import check_priors, read_settings
from sojourn.learn.terms import count_differenced
from sojourn.learn.training_set import TrainingSet
from sojourn.model import HMM, require_model
from sojourn.parameters.constraints import Angle
from sojourn.parameters.estimation import FitSettings
from sojourn.parameters.parameter import Prior
from sojourn.partitions.dask_cluster import DaskClient
from sojourn.partitions.resolve import resolve

_TINY = 1e-290  # below it, a number is only a stand-in for zero
_NOTES = {
    "boundary": "at the edge of its range, where a standard error has no meaning",
    "undetermined": "the data do not settle it",
    "fixed": "not estimated",
}
_NOT_AT_MAXIMUM = (
    "the model is not at a maximum of the likelihood of these data, so its standard errors do not hold: "
    "use the data that it was fitted to, name what was fixed, "
    "or fit further (a collapsed state has no maximum)"
)


class Estimate(NamedTuple):
    """What `StandardErrors.estimate` returns: five arrays of one shape.

    Examples:
        >>> counts = [3, 5, 4, 4]
        >>> rate = sj.standard_errors(sj.fit(counts, sj.Poisson(), states=1).model, counts).estimate("rate")
        >>> rate.value.round(2), rate.error.round(2)
        (array([4.]), array([1.]))
    """

    value: Array
    """In the fitted model."""
    error: Array
    """The standard error."""
    lower: Array
    """The lower end of the confidence interval."""
    upper: Array
    """Its upper end."""
    note: Array
    """Why the error is NaN: "boundary", "undetermined" or "fixed". Otherwise it is empty."""


class StandardErrors(Mapping[str, Array]):
    """`errors["mean"]` has that parameter's shape, and NaN where `errors.estimate("mean").note` says why.

    A name is a parameter's, as for `fixed`, or one in `table`, such as "sd" or "expected duration".
    `at_maximum` says whether the model is at a maximum of the likelihood, as the errors assume.

    Examples:
        >>> counts = [3, 5, 4, 4]
        >>> errors = sj.standard_errors(sj.fit(counts, sj.Poisson(), states=1).model, counts)
        >>> errors["rate"].round(2)
        array([1.])
    """

    def __init__(self, model: HMM, information: Information, settings: FitSettings, level: float) -> None:
        self.model, self.level, self.at_maximum = model, level, information.at_maximum
        self._information, self._settings = information, settings

    def __getitem__(self, name: str) -> Array:
        return self.estimate(name).error

    def __iter__(self) -> Iterator[str]:
        return (item.path for item in self.model.walk())

    def __len__(self) -> int:
        return len(list(self.model.walk()))

    def interval(self, name: str, level: float | None = None) -> tuple[Array, Array]:
        """A confidence interval.

        Args:
            name: A parameter, or a name in `table`.
            level: Its coverage, by default that given to `standard_errors`.

        Returns:
            The lower and upper ends, each in the parameter's shape.

        Examples:
            >>> counts = [3, 5, 4, 4]
            >>> errors = sj.standard_errors(sj.fit(counts, sj.Poisson(), states=1).model, counts)
            >>> np.round(errors.interval("rate"), 2).ravel()
            array([2.45, 6.53])
        """
        return self.estimate(name, level)[2:4]

    def estimate(self, what: str | Callable[[HMM], ArrayLike], level: float | None = None) -> Estimate:
        """A value with its standard error and interval, by the delta method.

        An interval's ends are the values in two whole models, so they never leave the possible range.

        Args:
            what: A name, or any smooth function of the model, such as `HMM.stationary_distribution`.
            level: The interval's coverage, by default that given to `standard_errors`.

        Returns:
            Arrays in the shape of the value.

        Examples:
            >>> counts = [3, 5, 4, 4]
            >>> errors = sj.standard_errors(sj.fit(counts, sj.Poisson(), states=1).model, counts)
            >>> errors.estimate(lambda model: 7 * model.emission.rate).error.round(1)
            array([7.])
        """
        read = self._reader(what) if isinstance(what, str) else what
        value, width = np.array(read(self.model), float), _half_width(self.level if level is None else level)
        information = self._information

        def at(step: Array) -> Array:
            return np.ravel(read(self._moved(step))).astype(float)

        with np.errstate(all="ignore"):
            delta = DeltaMethod(at, information.scales, self.model.free(self._settings))
            axes, outward = delta.split(information.axes), information.outward
            by_axis = delta.slopes(axes)
            error, note = _norms(by_axis), np.full(value.size, "", "U12")
            # On the boundary, what is left of a value's error is less than a step further out would change.
            left = _norms(delta.slopes(axes, outward)) if outward.any() else error
            note[~(left > np.abs(at(outward) - at(outward / 2)) + _TINY)] = "boundary"
            nudged = np.ravel(read(_with_given_values_nudged(self.model, self._settings)))
            note[(note != "") & ~np.isclose(nudged, value.ravel(), rtol=1e-9, equal_nan=True)] = "fixed"
            note[_norms(delta.slopes(delta.split(information.flat))) > error / 3 + _TINY] = "undetermined"
            error[note != ""] = np.nan
            below, above = delta.either_way(axes, width * by_axis / error, note == "")
            ends = np.where(note == "", np.sort([below, value.ravel(), above], axis=0)[::2], np.nan)
        return Estimate(value, *(each.reshape(value.shape) for each in (error, *ends, note)))

    @cached_property
    def table(self) -> dict[str, Array]:
        """Columns with a row for each number in the model's summary, as a data frame takes them."""
        lines = self.model.describe()
        labels = [
            (title, str(state) if len(line) == self.model.n_states else "all")
            for title, line in lines.items()
            for state in self.model.states[: len(line)]
        ]
        found = self.estimate(lambda model: np.concatenate(list(model.describe().values())))
        return dict(zip(("parameter", "state"), np.array(labels).T, strict=True)) | found._asdict()

    def summary(self) -> str:
        """`table` as text, with the meaning of its notes."""
        return "\n\n".join([formatting.grid(self._cells()), self._legend()]).strip()

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return formatting.html_grid(self._cells()) + formatting.html_paragraph(self._legend())

    def _cells(self) -> list[list[str]]:
        level = f"{100 * self.level:g}%"
        rows = [["parameter", "state", "estimate", "std. error", f"{level} from", "to"]]
        for title, state, value, error, lower, upper, note in zip(*self.table.values(), strict=True):
            shown = [formatting.number(each, error) for each in (value, lower, upper)]
            cells = [str(note), "", ""] if note else [f"{error:.4g}", *shown[1:]]
            is_zero = note == "boundary" and abs(value) < 1e-9
            rows.append([str(title), str(state), "0" if is_zero else shown[0], *cells])
        return rows

    def _legend(self) -> str:
        lines = [f"{note}: {meaning}" for note, meaning in _NOTES.items() if note in self.table["note"]]
        if not self.at_maximum:
            lines.append(_NOT_AT_MAXIMUM)
        return "\n".join(lines)

    def _moved(self, step: Array) -> HMM:
        """The model a step from the fit. Angles are left unwrapped, so that an interval may reach past pi."""
        vector = self._information.origin + step
        moved, angles, begin = self.model.from_vector(vector, self._settings), {}, 0
        for item in self.model.free(self._settings):
            stop = begin + item.n_free
            if isinstance(item.constraint, Angle):
                angles[item.path] = vector[begin:stop].reshape(item.value.shape)
            begin = stop
        return moved.with_values(angles) if angles else moved

    def _reader(self, name: str) -> Callable[[HMM], Array]:
        try:
            items = self.model.find(name)
        except ModelError as error:
            if name in self.model.describe():
                return lambda model: model.describe()[name]
            raise KeyError(str(error)) from None
        if len(items) > 1:
            raise KeyError(f"{name!r} could be any of {', '.join(item.path for item in items)}")
        item, spelt = items[0], name.rpartition(".")[2]
        return partial(_read, item.path, spelt if spelt in item.owner.aliases(item.name) else item.name)


def standard_errors(
    model: HMM,
    x: PartitionedData,
    *,
    level: float = 0.95,
    fixed: Iterable[str] | str = (),
    priors: Mapping[str, Prior | ArrayLike] | None = None,
    engine: Engine | DaskClient | None = None,
) -> StandardErrors:
    """The uncertainty of a fitted model's parameters, from the observed information.

    Args:
        model: A model at a maximum of the likelihood, with at most 5,000 free parameters.
        x: The data that it was fitted to, in any form that `fit` takes.
        level: The coverage of the confidence intervals.
        fixed: As given to that fit.
        priors: As given to that fit.
        engine: By default, every core. It may also be a Dask client.

    Returns:
        A mapping from names to standard errors, which also gives intervals and prints as a table.

    Examples:
        >>> counts = [3, 5, 4, 4]
        >>> errors = sj.standard_errors(sj.fit(counts, sj.Poisson(), states=1).model, counts)
        >>> errors["rate"].round(2)
        array([1.])
    """
    require_model(model, "standard_errors")
    _half_width(level)
    if unset := model.unset():
        raise ModelError(f"the model has no value for {', '.join(unset)}: fit it first")
    partitions, chosen = resolve(x, engine)
    settings = read_settings(model, fixed, priors or {}, has_labels=partitions.schema().labels is not None)
    check_priors(model, settings)
    what = "parameters for standard errors"
    limits.require(model.count_free(settings), limits.ERROR_PARAMETERS, what)
    n_differenced = count_differenced(model, settings)
    limits.require(n_differenced, limits.ERROR_DIFFERENCED, f"{what} without a gradient method")
    with partitions.locating_errors(), single_threaded_blas():
        data = TrainingSet(partitions.mapped(model.prepare), model)
        settings = settings.with_constants(
            "transitions", model.transitions.fit_constants(initial_sample(data, model).rows.covariates)
        )
        information = Information.of(Objective(model, data, RunOptions(settings, chosen)))
    if not information.at_maximum:
        warnings.warn(_NOT_AT_MAXIMUM, FitWarning, stacklevel=2)
    return StandardErrors(model, information, settings, level)


def _half_width(level: float) -> float:
    if not (isinstance(level, int | float | np.floating) and 0 < level < 1):
        raise SojournError(f"level is {level!r}, but must lie between 0 and 1, as 0.95 does")
    return -NormalDist().inv_cdf((1 - float(level)) / 2)


def _with_given_values_nudged(model: HMM, settings: FitSettings) -> HMM:
    """A copy in which every value that was not estimated is changed, to show what depends on those.

    They are the fixed parameters, and entries set by convention, as the log-odds of staying are 0.
    """
    values = {}
    for item in model.walk():
        if item.path in settings.fixed:
            values[item.path] = 0.999 * item.value + 0.0001
        elif item.constraint.has_units:
            ones = np.ones(item.n_free)
            values[item.path] = item.value + (item.constraint.unpack(ones, item.value) == 0)
    return model.with_values(values)


def _norms(columns: Array) -> Array:
    """Each column's Euclidean norm, without the squares that would underflow in small units."""
    return np.asarray(np.hypot.reduce(columns, axis=0, initial=0.0))


def _read(path: str, attribute: str, model: HMM) -> Array:
    value = getattr(next(item.owner for item in model.walk() if item.path == path), attribute)
    return np.asarray(value.toarray() if hasattr(value, "toarray") else value)
