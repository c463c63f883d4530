"""`Linear`: a parameter that follows covariates."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn, Self

import numpy as np

from sojourn.common.arrays import Array, ArrayLike
from sojourn.covariates.formula import Formula
from sojourn.covariates.newton import far_centre
from sojourn.data.column import Symbol
from sojourn.data.schema import Schema
from sojourn.errors import ModelError
from sojourn.parameters.component import Component
from sojourn.parameters.constraints import Real
from sojourn.parameters.parameter import Parameter, as_floats
from sojourn.parameters.registry import built_in

Levels = Mapping[str, Iterable[Symbol]] | None
Knots = Mapping[str, Sequence[float]] | None

_ONE = {"intercept": Parameter(Real(), "state"), "coefficients": Parameter(Real(), "state", "term")}
_SEVERAL = {
    "intercept": Parameter(Real(), "state", "column"),
    "coefficients": Parameter(Real(), "state", "column", "term"),
}


class Slopes(np.ndarray[Any, Any]):
    """A line of a summary that holds coefficients, so that a table can test them against zero."""

    ratio = ""
    """What their exponentials are called, if they have a meaning."""

    @classmethod
    def of(cls, values: Array, ratio: str = "") -> Array:
        slopes = values.view(cls)
        slopes.ratio = ratio
        return slopes

    def __array_finalize__(self, source: Any) -> None:
        self.ratio = getattr(source, "ratio", "")


class WithFormula(Component):
    """A component with a formula, and one parameter whose last axis runs over the terms of its design."""

    _formula: Formula
    slopes_name = "coefficients"
    is_on_log_scale = True
    """Whether the coefficients are of logarithms or log-odds, and so free of the response's units."""

    @property
    def design_formula(self) -> Formula:
        return self._formula

    @property
    def terms(self) -> tuple[str, ...]:
        """What each coefficient along the last axis multiplies."""
        return self._formula.titles

    def terms_called(self, label: str) -> list[int]:
        """The positions of the terms that a user may mean by a label."""
        return self._formula.columns_called(label)

    def positions_called(self, axis: str, label: str) -> list[int]:
        return self.terms_called(label) if axis == "term" else []

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | self._formula.remembered()

    def with_bound_formula(self, data: Schema) -> Self:
        """A copy with the data's levels and knots. Coefficients that were given keep their meaning."""
        is_unset = vars(self).get(self.slopes_name) is None
        return self.replace(_formula=self._formula.bound(data, finds_factors=is_unset))

    def require_terms(self, slopes: Array | None) -> None:
        if slopes is not None and slopes.shape[-1] != len(self.terms):
            raise ModelError(
                f"{self.slopes_name} has shape {slopes.shape}, but its last axis must have the formula's "
                f"{len(self.terms)} terms ({', '.join(self.terms)}); a factor needs its levels="
            )


@built_in
class Linear(WithFormula):
    """A value that follows covariates. Give it in place of any parameter of a family, or as `start=`.

    In state k, the link of the value is `intercept[k] + coefficients[k] @ (terms - centre)`, plus any offset.
    The link is the log for a positive parameter, the logit for a probability, the log-odds against the first
    entry for probabilities that sum to 1, and otherwise none.

    Args:
        formula: Such as `"temp + habitat + cyclic(hour, 24)"`; or a list of names, taken as they stand.
        intercept: (K,), or (K, D) for D columns.
        coefficients: (K, P) for P terms, or (K, D, P).
        levels: Those of each factor, by its column's name, with the reference first. A fit finds them.
        knots: Those of each spline. A fit finds them.
        centre: (P,). It is zero, unless a fit finds a term as far from zero as a timestamp is.

    Examples:
        >>> data = {"count": [2, 2, 8, 8], "lit": ["no", "no", "yes", "yes"]}
        >>> rate = sj.fit(data, sj.Poisson(rate=sj.Linear("lit")), states=1).model.emission.rate
        >>> rate.terms, np.exp(rate.intercept).round(2), np.exp(rate.coefficients).round(2)
        (('lit=yes',), array([2.]), array([[4.]]))
    """

    formula: str | tuple[str, ...]
    intercept: Array
    coefficients: Array
    centre: tuple[float, ...] | None
    _typical: Array | None = None  # (K, P): each state's mean terms, less the centre, at the last update

    def __init__(
        self,
        formula: str | Iterable[str],
        intercept: ArrayLike | None = None,
        coefficients: ArrayLike | None = None,
        levels: Levels = None,
        knots: Knots = None,
        centre: ArrayLike | None = None,
    ) -> None:
        self._assign(_formula=Formula.of(formula, levels, knots))
        level = None if intercept is None else as_floats("intercept", intercept)
        slopes = None if coefficients is None else as_floats("coefficients", coefficients)
        if slopes is not None and (slopes.ndim == 1 or (level is not None and slopes.shape == level.shape)):
            slopes = slopes[..., None]
        self._assign(intercept=level, coefficients=slopes)
        self.require_terms(slopes)
        super().__init__(
            formula=self._formula.written,
            intercept=level,
            coefficients=slopes,
            centre=read_centre(centre, len(self.terms)),
        )

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        """This lets its type stand wherever a parameter's does."""
        raise ModelError("a Linear can be a parameter of an emission, or the start, but not this")

    def declared(self) -> Mapping[str, Parameter]:
        is_wide = np.ndim(self.intercept) > 1 or np.ndim(self.coefficients) > 2
        declared = _SEVERAL if is_wide else _ONE
        return declared if self._formula.terms else {"intercept": declared["intercept"]}

    def reorder(self, order: Array) -> Self:
        return (
            super().reorder(order).replace(_typical=None if self._typical is None else self._typical[order])
        )

    @property
    def weights(self) -> Array:
        """(K, E, 1 + P): the intercept and the coefficients of each of a state's E values."""
        level = self.intercept.reshape(len(self.intercept), -1, 1)
        if self.coefficients is None:
            return level
        return np.concatenate([level, self.coefficients.reshape(*level.shape[:2], len(self.terms))], axis=2)

    def split(self, weights: Array) -> dict[str, Array]:
        """An array like `weights`, as the parameters in their shapes."""
        is_narrow = weights.shape[1] == 1 and self.declared()["intercept"] is _ONE["intercept"]
        own = weights[:, 0] if is_narrow else weights
        found = {"intercept": own[..., 0].copy(), "coefficients": own[..., 1:].copy()}
        return {name: found[name] for name in self.declared()}

    def design(self, cells: Array) -> Array:
        """(1 + P, n): ones, and then the centred terms of the formula's (n, R) cells."""
        return with_ones(self._formula.design(cells), self.centre)

    def with_weights(self, weights: Array, typical_terms: Array) -> Self:
        """A copy with these `weights` and `typical_terms`."""
        return self.replace(**self.split(weights), _typical=typical_terms)

    @property
    def typical_terms(self) -> Array:
        """(K, P): each state's mean terms, less the centre, if a fit has left them; and otherwise zero."""
        return np.zeros((len(self.intercept), len(self.terms))) if self._typical is None else self._typical

    def typical_predictors(self) -> Array:
        """(K, E): those at `typical_terms`."""
        weights = self.weights
        return np.asarray(weights[..., 0] + (weights[..., 1:] * self.typical_terms[:, None]).sum(axis=2))

    def guessed(self, predictors: Array, cells: Array) -> Self:
        """A copy whose unset parameters give these (K, E) `predictors` at the mean of the (n, R) `cells`."""
        terms, offset = self._formula.design(cells), self._formula.offset(cells)
        centre = self.centre
        if centre is None and self.intercept is None:
            centre = read_centre(far_centre(terms.T), len(terms))
        is_known = np.isfinite(terms.sum(axis=0) + offset)
        means = np.vstack([with_ones(terms, centre), np.broadcast_to(offset, len(cells))])[1:, is_known]
        *typical, offset = means.sum(axis=1) / max(is_known.sum(), 1)
        weights = np.zeros((*predictors.shape, 1 + len(terms)))
        for name, size in (("intercept", predictors.size), ("coefficients", weights[..., 1:].size)):
            if (value := getattr(self, name)) is not None and value.size != size:
                raise ModelError(f"{name} has shape {value.shape}, but needs {size} numbers for these data")
        if self.coefficients is not None:
            weights[..., 1:] = self.coefficients.reshape(weights[..., 1:].shape)
        weights[..., 0] = predictors - weights[..., 1:] @ typical - offset
        unset = {name: own for name, own in self.split(weights).items() if getattr(self, name) is None}
        return self.replace(**unset, centre=centre, _typical=np.tile(typical, (len(weights), 1)))

    def describe(self, title: str, ratio: str, labels: Sequence[str] = ()) -> dict[str, Array]:
        """Lines for a summary, about the value called `title`. `labels` tell a state's E values apart."""
        lines, weights = {}, self.weights
        for entry in range(weights.shape[1]):
            own = f"{title} {labels[entry]}" if labels else title
            lines[f"{own} intercept"] = weights[:, entry, 0]
            for p, term in enumerate(centred_titles(self.terms, self.centre), start=1):
                lines[f"{own} on {term}"] = Slopes.of(weights[:, entry, p], ratio)
        return lines


def read_centre(given: ArrayLike | None, size: int) -> tuple[float, ...] | None:
    if given is None:
        return None
    return tuple(Parameter(Real(), "term?").read("centre", given, {"term": size}).reshape(-1).tolist())


def with_ones(terms: Array, centre: ArrayLike | None) -> Array:
    """(1 + P, n): a row of ones above the (P, n) terms less their centre."""
    design = np.ones((1 + len(terms), terms.shape[1]))
    design[1:] = terms if centre is None else terms - np.reshape(centre, (-1, 1))
    return design


def centred_titles(terms: Sequence[str], centre: Iterable[float] | None) -> list[str]:
    origins = [0.0] * len(terms) if centre is None else centre
    return [f"{term} above {at:.15g}" if at else term for term, at in zip(terms, origins, strict=True)]
