"""Standard errors and confidence intervals, from the observed information."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, partial
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from sojourn.analysis.information import STEP, Information
from sojourn.common import formatting, limits
from sojourn.common.arrays import Array, ArrayLike
from sojourn.engine.base import Engine
from sojourn.engine.choice import choose_engine
from sojourn.engine.cpu.pool import single_threaded_blas
from sojourn.errors import FitWarning, ModelError, SojournError
from sojourn.learn.gradient import Objective, has_units
from sojourn.learn.template import check_priors, with_settings
from sojourn.model import HMM, require_model
from sojourn.parameters.constraints import Angle
from sojourn.parameters.parameter import Prior
from sojourn.partitions.resolve import in_memory

MOST_PARAMETERS = 500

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
    """Arrays of one shape. Where the error is NaN, `note` is "boundary", "undetermined" or "fixed"."""

    value: Array
    error: Array
    lower: Array
    upper: Array
    note: Array


class StandardErrors(Mapping[str, Array]):
    """`errors["mean"]` has that parameter's shape, and NaN where `errors.estimate("mean").note` says why.

    A name is a parameter's, as for `fixed`, or the title of a line in the model's summary, such as "sd".
    """

    def __init__(self, model: HMM, curvature: Information, level: float) -> None:
        self.model, self.level, self.at_maximum = model, level, curvature.at_maximum
        self._curvature = curvature

    def __getitem__(self, name: str) -> Array:
        return self.estimate(name).error

    def __iter__(self) -> Iterator[str]:
        return (item.path for item in self.model.walk())

    def __len__(self) -> int:
        return len(list(self.model.walk()))

    def interval(self, name: str, level: float | None = None) -> tuple[Array, Array]:
        """The lower and upper ends."""
        return self.estimate(name, level)[2:4]

    def estimate(self, what: str | Callable[[HMM], ArrayLike], level: float | None = None) -> Estimate:
        """Of a name, or of any smooth function of the model, such as `HMM.stationary_distribution`.

        An interval's ends are the values in two whole models, so they never leave the possible range.
        """
        read = self._reader(what) if isinstance(what, str) else what
        value, width = np.array(read(self.model), float), _half_width(self.level if level is None else level)
        shape = self._curvature

        def at(step: Array) -> Array:
            return np.ravel(read(self._moved(step))).astype(float)

        def slopes(directions: Array, base: Array | float = 0.0) -> Array:
            rises = [at(base + STEP * each) - at(base - STEP * each) for each in directions]
            return np.reshape(rises, (len(directions), value.size)) / (2 * STEP)

        with np.errstate(all="ignore"):
            parts = slopes(shape.axes)
            error, note = _lengths(parts), np.full(value.size, "", "U12")
            # On the boundary, what is left of a value's error is less than a step further out would change.
            left = _lengths(slopes(shape.axes, shape.outward)) if shape.outward.any() else error
            note[~(left > np.abs(at(shape.outward) - at(shape.outward / 2)) + _TINY)] = "boundary"
            nudged = np.ravel(read(_with_given_values_nudged(self.model)))
            note[(note != "") & ~np.isclose(nudged, value.ravel(), rtol=1e-9, equal_nan=True)] = "fixed"
            note[_lengths(slopes(shape.flat)) > error / 3 + _TINY] = "undetermined"
            error[note != ""] = np.nan
            ends = np.full((2, value.size), np.nan)
            for i in np.flatnonzero(note == ""):
                step = width * (parts[:, i] / error[i]) @ shape.axes
                ends[:, i] = np.sort([at(-step)[i], value.flat[i], at(step)[i]])[::2]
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
        return "\n".join(lines + [_NOT_AT_MAXIMUM] * (not self.at_maximum))

    def _moved(self, step: Array) -> HMM:
        """Angles are left unwrapped, so that an interval may reach past pi."""
        vector = self._curvature.origin + step
        moved, angles, used = self.model.from_vector(vector), {}, 0
        for item in self.model.free():
            own = vector[used : (used := used + item.constraint.count(item.value))]
            if isinstance(item.constraint, Angle):
                angles[item.path] = own.reshape(item.value.shape)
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
        (item,), spelt = items, name.rpartition(".")[2]
        return partial(_read, item.path, spelt if spelt in item.owner.aliases(item.name) else item.name)


def standard_errors(
    model: HMM,
    x: Any,
    *,
    level: float = 0.95,
    fixed: Iterable[str] | str = (),
    priors: Mapping[str, Prior | ArrayLike] | None = None,
    engine: Engine | None = None,
) -> StandardErrors:
    """The uncertainty of a model that was fitted to `x`, given the `fixed` and `priors` of that fit."""
    require_model(model, "standard_errors")
    _half_width(level)
    if unset := model.unset():
        raise ModelError(f"the model has no value for {', '.join(unset)}: fit it first")
    data = in_memory(x, "a standard error")
    layout = with_settings(model, fixed, priors or {}, has_labels=data.labels is not None)
    check_priors(layout)
    limits.require(layout.n_parameters, MOST_PARAMETERS, "parameters for standard errors")
    with data.locating_errors(), single_threaded_blas():
        curvature = Information.of(Objective(layout, layout.prepare(data), choose_engine(engine)))
    if not curvature.at_maximum:
        warnings.warn(_NOT_AT_MAXIMUM, FitWarning, stacklevel=2)
    return StandardErrors(layout, curvature, level)


def _half_width(level: float) -> float:
    if not (isinstance(level, int | float | np.floating) and 0 < level < 1):
        raise SojournError(f"level is {level!r}, but must lie between 0 and 1, as 0.95 does")
    return -NormalDist().inv_cdf((1 - float(level)) / 2)


def _with_given_values_nudged(model: HMM) -> HMM:
    """What changes with it was given: by `fixed`, or by convention, as the log-odds of staying are 0."""
    values = {}
    for item in model.walk():
        if item.name in item.owner.fixed:
            values[item.path] = 0.999 * item.value + 0.0001
        elif has_units(item):
            ones = np.ones(item.constraint.count(item.value))
            values[item.path] = item.value + (item.constraint.unpack(ones, item.value) == 0)
    return model.with_values(values)


def _lengths(columns: Array) -> Array:
    """Squares would underflow in small units."""
    return np.asarray(np.hypot.reduce(columns, axis=0, initial=0.0))


def _read(path: str, attribute: str, model: HMM) -> Array:
    value = getattr(next(item.owner for item in model.walk() if item.path == path), attribute)
    return np.asarray(value.toarray() if hasattr(value, "toarray") else value)
