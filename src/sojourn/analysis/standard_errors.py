"""Standard errors and confidence intervals, from the observed information."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial

import numpy as np

from sojourn.analysis import error_tables
from sojourn.analysis.information import Information
from sojourn.analysis.uncertainty import Estimate, Uncertainty, half_width
from sojourn.common import formatting, limits
from sojourn.common.arrays import Array, ArrayLike
from sojourn.data.schema import Schema
from sojourn.data.types import PartitionedData
from sojourn.engine.base import Engine
from sojourn.engine.cpu.pool import single_threaded_blas
from sojourn.errors import FitWarning, ModelError, SojournError
from sojourn.learn.gradient import Objective
from sojourn.learn.init.initial_models import initial_sample
from sojourn.learn.restrictions import Fixed, Restrictions, Shared, read_names
from sojourn.learn.result import Fit, Given
from sojourn.learn.run import RunOptions
from sojourn.learn.template import check_priors, read_settings
from sojourn.learn.terms import count_differenced
from sojourn.learn.training_set import TrainingSet
from sojourn.model import HMM
from sojourn.parameters.estimation import FitSettings
from sojourn.parameters.parameter import Prior
from sojourn.partitions.dask_cluster import DaskClient
from sojourn.partitions.resolve import resolve

_FREE_ZERO = 1e-300  # stands for a zero that was estimated, since an exact one is structural

NOT_AT_MAXIMUM = (
    "the model is not at a maximum of the likelihood of these data, so its standard errors do not hold: "
    "use the data that it was fitted to, name what was fixed or shared, "
    "or fit further (a collapsed state has no maximum)"
)


class StandardErrors(Mapping[str, Array]):
    """`errors["mean"]` has that parameter's shape, and NaN where `errors.estimate("mean").note` says why.

    A name is a parameter's, as for `fixed`, or one in `table`, such as "sd" or "expected duration".
    `at_maximum` says whether the model is at a maximum of the likelihood, as the errors assume.

    Examples:
        >>> errors = sj.standard_errors(sj.fit([3, 5, 4, 4], sj.Poisson(), states=1))
        >>> errors["rate"].round(2)
        array([1.])
    """

    def __init__(self, model: HMM, uncertainty: Uncertainty, level: float) -> None:
        self.model, self.at_maximum = model, uncertainty.information.at_maximum
        self.uncertainty, self.level = uncertainty, level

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
            >>> errors = sj.standard_errors(sj.fit([3, 5, 4, 4], sj.Poisson(), states=1))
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
            >>> errors = sj.standard_errors(sj.fit([3, 5, 4, 4], sj.Poisson(), states=1))
            >>> errors.estimate(lambda model: 7 * model.emission.rate).error.round(1)
            array([7.])
        """
        read = self._reader(what) if isinstance(what, str) else what
        found = self.uncertainty.estimate(read, self.level if level is None else level)
        return found._replace(value=np.array(read(self.model), float))

    @cached_property
    def table(self) -> dict[str, Array]:
        """Columns with a row for each number in the model's summary, as a data frame takes them.

        They are "parameter", "state", the fields of `Estimate`, and "p_value": that of a two-sided Wald test
        that a slope is 0, and NaN in other rows. Forbidden moves and other structural zeros have no row.
        An emission's probability that was estimated at 0 has one if the errors are those of a `Fit`. A model
        alone cannot tell it from a structural zero.
        """
        return error_tables.parameters(self.model, self.uncertainty, self.level)

    @cached_property
    def ratios(self) -> dict[str, Array]:
        """Columns like those of `table`, for the exponentials of the slopes of logarithms and log-odds.

        The column "kind" says what each is, such as "odds ratio" or "hazard ratio".
        """
        return error_tables.ratios(self.model, self.table)

    def summary(self) -> str:
        """`table` and `ratios` as text, with the meaning of their notes."""
        return "\n\n".join([*map(formatting.grid, self._grids()), self._legend()]).strip()

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return "".join(map(formatting.html_grid, self._grids())) + formatting.html_paragraph(self._legend())

    def _grids(self) -> list[list[list[str]]]:
        return error_tables.grids(self.table, self.ratios, self.level)

    def _legend(self) -> str:
        return "\n".join(error_tables.legend(self.table) + [NOT_AT_MAXIMUM] * (not self.at_maximum))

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
    model: Fit | HMM,
    x: PartitionedData | None = None,
    *,
    level: float = 0.95,
    fixed: Fixed | None = None,
    shared: Shared | None = None,
    priors: Mapping[str, Prior | ArrayLike] | None = None,
    engine: Engine | str | DaskClient | None = None,
) -> StandardErrors:
    """The uncertainty of a fitted model's parameters, from the observed information.

    Args:
        model: A fit, which supplies its own data, restrictions and priors. Or a model at a maximum of the
            likelihood. It may have at most 5,000 free parameters.
        x: The data that it was fitted to, in any form that `fit` takes. A sequence's weight counts as that
            many copies of it.
        level: The coverage of the confidence intervals.
        fixed: As given to that fit.
        shared: Likewise.
        priors: Likewise.
        engine: By default, every core. It may also be a Dask client.

    Returns:
        A mapping from names to standard errors, which also gives intervals and prints as a table.

    Examples:
        >>> errors = sj.standard_errors(sj.fit([3, 5, 4, 4], sj.Poisson(), states=1))
        >>> errors["rate"].round(2)
        array([1.])
    """
    half_width(level)
    partitions, chosen = resolve(data_of(model, x), engine)
    settings = settings_of(model, partitions.schema(), fixed, shared, priors)
    fitted = model.model if isinstance(model, Fit) else model
    model = _with_free_zeros(model) if isinstance(model, Fit) else model
    check_priors(model, settings)
    what = "parameters for standard errors"
    limits.require(model.count_free(settings), limits.ERROR_PARAMETERS, what)
    n_differenced = count_differenced(model, settings)
    limits.require(n_differenced, limits.ERROR_DIFFERENCED, f"{what} without a gradient method")
    with partitions.locating_errors(), single_threaded_blas():
        data = TrainingSet.of_sequences(partitions, model)
        settings = settings.with_constants(
            "transitions", model.transitions.fit_constants(initial_sample(data, model).rows.covariates)
        )
        information = Information.of(Objective(model, data, RunOptions(settings, chosen)))
    if not information.at_maximum:
        warnings.warn(NOT_AT_MAXIMUM, FitWarning, stacklevel=2)
    return StandardErrors(fitted, Uncertainty(model, information, settings), level)


def data_of(subject: Fit | HMM, x: PartitionedData | None) -> PartitionedData:
    """`x`, or else the data of the fit."""
    if not isinstance(subject, Fit | HMM):
        raise ModelError(f"standard errors are those of a Fit or an HMM, not of a {type(subject).__name__}")
    if x is None and isinstance(subject, Fit):
        x = subject.given.x
    if x is None:
        which = "a fit that was copied or pickled" if isinstance(subject, Fit) else "a model"
        raise SojournError(f"{which} does not keep the data that it was fitted to, so give them as x")
    return x


def settings_of(
    subject: Fit | HMM,
    data: Schema,
    fixed: Fixed | None,
    shared: Shared | None,
    priors: Mapping[str, Prior | ArrayLike] | None,
) -> FitSettings:
    """Those of a fit that is done. A `Fit` supplies any argument that is None."""
    model, given = (subject.model, subject.given) if isinstance(subject, Fit) else (subject, Given())
    if unset := model.unset():
        raise ModelError(f"the model has no value for {', '.join(unset)}: fit it first")
    names = read_names(given.fixed if fixed is None else fixed)
    priors = (given.priors if priors is None else priors) or {}
    settings = read_settings(model, names, priors, has_labels=data.labels is not None)
    if not (restrictions := Restrictions.read(model, names, given.shared if shared is None else shared)):
        return settings
    obeying, settings = restrictions.impose(model, settings)
    for own, wanted in zip(model.walk(), obeying.walk(), strict=True):
        if not np.allclose(own.value, wanted.value, rtol=1e-6, atol=0):
            raise ModelError(
                f"the model's {own.path} is not as fixed= and shared= say; give those of its fit"
            )
    return settings


def _with_free_zeros(fit: Fit) -> HMM:
    """The fit's model, with a stand-in for each probability of its emission that was estimated at 0."""
    items = (item for item in fit.model.walk() if item.path in fit.estimated_zeros)
    return fit.model.with_values(
        {item.path: np.where(fit.estimated_zeros[item.path], _FREE_ZERO, item.value) for item in items}
    )


def _read(path: str, attribute: str, model: HMM) -> Array:
    value = getattr(next(item.owner for item in model.walk() if item.path == path), attribute)
    return np.asarray(value.toarray() if hasattr(value, "toarray") else value)
