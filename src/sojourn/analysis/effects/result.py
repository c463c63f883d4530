"""`effects`, and the `Effects` that it returns."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from sojourn.analysis import error_tables
from sojourn.analysis.effects.covariates import Covariate, covariates_of, interval_name, survey
from sojourn.analysis.effects.quantities import quantities
from sojourn.analysis.standard_errors import NOT_AT_MAXIMUM, StandardErrors, data_of, standard_errors
from sojourn.analysis.uncertainty import Estimate, half_width
from sojourn.common import formatting, limits
from sojourn.common.arrays import Array
from sojourn.data.column import Symbol, plain
from sojourn.data.types import PartitionedData
from sojourn.errors import DataError, ModelError, SojournError
from sojourn.learn.result import Fit
from sojourn.model import HMM

_VALUES_SHOWN, _MOST_LEVELS_SHOWN = 5, 12
_MOST_MOVES = 1_000_000  # points times states squared
_MOVE_TITLES = {"matrix": "move to", "rates": "rate to"}


class Effects(Mapping[str, Estimate]):
    """What `effects` returns: by name, each quantity that depends on the covariate, at n values of it.

    | Name | Shape | Is |
    |---|---|---|
    | Such as "rate", "mean" or "step scale" | (n, K) | A parameter of the emission |
    | "matrix" | (n, K, K) | The transition matrix; for `Rates`, that over the interval |
    | "rates", "expected duration" | (n, K, K), (n, K) | Those of `Rates`. The diagonal is 0 |
    | "stationary" | (n, K) | The states' long-run shares, if the covariates stood still |
    | "start" | (n, K) | The first state's probabilities |

    Attributes:
        covariate: Its name.
        points: (n,): its values, which for a factor are levels.
        at: The value at which each other covariate is held.
        level: The coverage of the band at each value.

    Examples:
        >>> data = {"count": [2, 2, 8, 8], "lit": ["no", "no", "yes", "yes"]}
        >>> found = sj.effects(sj.fit(data, sj.Poisson(rate=sj.Linear("lit")), states=1), "lit")
        >>> list(found), found.points.tolist()
        (['rate'], ['no', 'yes'])
    """

    def __init__(
        self,
        errors: StandardErrors,
        surveyed: Mapping[str, Covariate],
        covariate: str,
        points: Iterable[Symbol] | Symbol | None = None,
        at: Mapping[str, Symbol] | None = None,
        level: float | None = None,
    ) -> None:
        at, model = at or {}, errors.model
        require_covariates(model, covariate, at)
        self.covariate, self.level = covariate, errors.level if level is None else level
        self.states, self.at_maximum = model.states, errors.at_maximum
        self.in_continuous_time = model.transitions.in_continuous_time
        varied = surveyed[covariate]
        self.points = varied.values if points is None else _read(covariate, points, varied)
        self.is_factor, count = varied.levels is not None, len(self.points)
        limits.require(count * model.n_states**2, _MOST_MOVES, "points times states squared")
        held = {
            name: _read(name, [at.get(name, own.typical)], own)
            for name, own in surveyed.items()
            if name != covariate
        }
        table = {name: value.repeat(count) for name, value in held.items()} | {covariate: self.points}
        try:
            following = [own for own in quantities(model, table) if covariate in own.follows]
            found = [errors.uncertainty.estimate(own.read, self.level, own.link) for own in following]
        except DataError as error:  # its row is not one of the user's
            raise DataError(error.cause) from None
        self._found = {
            name: Estimate(*(field[..., entry] for field in estimate))
            for own, estimate in zip(following, found, strict=True)
            for entry, name in enumerate(own.names)
        }
        needed = {name for own in following for name in own.follows}
        self.at = {name: plain(value[0]) for name, value in held.items() if name in needed}

    def __getitem__(self, name: str) -> Estimate:
        if name not in self._found:
            raise KeyError(f"{name!r} does not follow {self.covariate!r}; these do: {', '.join(self)}")
        return self._found[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._found)

    def __len__(self) -> int:
        return len(self._found)

    def is_present(self, name: str) -> Array:
        """(K,) or (K, K): False for a forbidden move, and for a state that has no such quantity."""
        value, note = self[name].value, self[name].note
        return np.asarray(~(((value == 0) | ~np.isfinite(value)) & (note == "fixed")).all(axis=0))

    @cached_property
    def table(self) -> dict[str, Array]:
        """Columns as a data frame takes them: "parameter", "state", "point", and the fields of `Estimate`."""
        labels, estimates = [], []
        for name, estimate in self._found.items():
            for state, *target in np.argwhere(self.is_present(name)):
                title = f"{_MOVE_TITLES[name]} {self.states[target[0]]}" if target else name
                labels.append((title, str(self.states[state])))
                estimates.append([field[:, state, *target] for field in estimate])
        titles, states = np.array(labels, str).reshape(-1, 2).repeat(len(self.points), axis=0).T
        fields = {
            name: np.array([own[number] for own in estimates]).ravel()
            for number, name in enumerate(Estimate._fields)
        }
        return {"parameter": titles, "state": states, "point": np.tile(self.points, len(labels))} | fields

    @property
    def conditions(self) -> str:
        """`at` in words, such as "at age = 41.5, sex = f"; empty if there is no other covariate."""
        shown = (f"{name} = {_shown(value)}" for name, value in self.at.items())
        return f"at {', '.join(shown)}" if self.at else ""

    def summary(self) -> str:
        """`table` as text. Of more than 12 points, it shows five."""
        return "\n".join(
            [formatting.grid(self._cells()), "", *map(formatting.printable, self._notes())]
        ).strip()

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return formatting.html_grid(self._cells()) + formatting.html_paragraph("\n".join(self._notes()))

    @property
    def _is_abridged(self) -> bool:
        return len(self.points) > _MOST_LEVELS_SHOWN and not self.is_factor

    def _cells(self) -> list[list[str]]:
        table, count = self.table, len(self.points)
        if self._is_abridged:
            shown = np.linspace(0, count - 1, _VALUES_SHOWN).round()
            table = error_tables.rows_of(table, np.isin(np.arange(len(table["point"])) % count, shown))
        rows = zip(
            table["parameter"],
            table["state"],
            table["point"],
            error_tables.estimate_cells(table),
            strict=True,
        )
        heading = ["parameter", "state", self.covariate, *error_tables.estimate_heading(self.level)]
        return [heading, *([title, state, _shown(point), *cells] for title, state, point, cells in rows)]

    def _notes(self) -> list[str]:
        notes = [self.conditions] * bool(self.at) + error_tables.legend(self.table)
        notes += [f"(showing {_VALUES_SHOWN} of {len(self.points):,} points)"] * self._is_abridged
        return notes + [NOT_AT_MAXIMUM] * (not self.at_maximum)


def effects(
    fit: Fit | HMM | StandardErrors,
    covariate: str,
    x: PartitionedData | None = None,
    *,
    points: Iterable[Symbol] | Symbol | None = None,
    at: Mapping[str, Symbol] | None = None,
    level: float | None = None,
) -> Effects:
    """Everything in a model that depends on a covariate, against it, with pointwise confidence bands.

    A band is by the delta method, and is symmetric in the logit of a probability or the log of a rate.

    Args:
        fit: A fit. Or a fitted model, or its `standard_errors`, which can be told what was fixed or shared.
        covariate: The name of a column that a formula reads. For `Rates` it may also be "interval", the time
            that the matrix spans.
        x: The data that the model was fitted to, unless `fit` has them.
        points: The covariate's values. By default a factor's levels, or 50 over its range in the data.
        at: Values of the other covariates. By default each is at its mean, a factor at its commonest level,
            and the interval at 1.
        level: The coverage of the bands; by default 0.95, or that of the standard errors.

    Returns:
        A mapping from names, such as "matrix" and "stationary", to estimates. It prints as a table.

    Examples:
        >>> data = {"count": [2, 2, 8, 8], "lit": ["no", "no", "yes", "yes"]}
        >>> rate = sj.effects(sj.fit(data, sj.Poisson(rate=sj.Linear("lit")), states=1), "lit")["rate"]
        >>> rate.value.ravel().round(2), rate.lower.ravel().round(2)
        (array([2., 8.]), array([0.75, 4.9 ]))
    """
    subject = fit.model if isinstance(fit, StandardErrors) else fit
    x = data_of(subject, x)
    model = subject.model if isinstance(subject, Fit) else subject
    require_covariates(model, covariate, at or {})  # a wrong name should not wait for the errors
    if level is not None:
        half_width(level)
    errors = fit if isinstance(fit, StandardErrors) else standard_errors(fit, x)
    return Effects(errors, survey(model, x), covariate, points, at, level)


def covariate_names(model: HMM) -> list[str]:
    """Those that `effects` takes."""
    return [*covariates_of(model), *filter(None, [interval_name(model)])]


def require_covariates(model: HMM, covariate: str, at: Mapping[str, Symbol]) -> None:
    if not isinstance(at, Mapping):
        raise SojournError(f"at is {at!r:.60}, but must give values by name, as {{'age': 40}} does")
    if not (known := covariate_names(model)):
        raise ModelError("the model has no covariates, so there are no effects to show")
    if strange := [name for name in (covariate, *at) if not isinstance(name, str) or name not in known]:
        raise ModelError(f"there is no covariate {strange[0]!r:.60}; the model has {', '.join(known)}")
    if covariate in at:
        raise SojournError(f"{covariate!r} cannot both vary and be held; give its values as the points")


def _read(name: str, given: Any, covariate: Covariate) -> Array:
    """(n,) values of a covariate, checked: floats, or levels as the model spells them."""
    listed = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not listed or any(map(np.ndim, listed)):
        raise SojournError(f"the values of {name!r} must be single numbers or levels, not {given!r:.60}")
    if levels := covariate.levels:
        spelt = {str(level): level for level in levels}
        if strange := [value for value in listed if str(plain(value)) not in spelt]:
            raise DataError(f"{name!r} has no level {plain(strange[0])!r}; it has {', '.join(spelt):.400}")
        return np.array([spelt[str(plain(value))] for value in listed], object)
    try:
        numbers = np.array(listed, float)
    except (TypeError, ValueError):
        numbers = np.array([np.nan])
    if not np.isfinite(numbers).all():
        raise DataError(
            f"the values of {name!r} must be finite numbers, not {', '.join(map(str, listed)):.60}"
        )
    return numbers


def _shown(value: Symbol) -> str:
    return formatting.number(value) if isinstance(value, float) else str(value)
