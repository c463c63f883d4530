"""A family some of whose parameters follow covariates."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from sojourn.common.arrays import Array
from sojourn.covariates.formula import Formula
from sojourn.covariates.linear import Linear
from sojourn.covariates.links import MULTINOMIAL_LOGIT, Link, link_of
from sojourn.data.schema import Schema
from sojourn.data.sequences import Sequences
from sojourn.emissions.base import Emission, Statistics, refuse_cells, require_emission
from sojourn.emissions.schema import ColumnSchema
from sojourn.emissions.shared.link_scale import Designs, LinkScale, Scale, WithOwnScale
from sojourn.emissions.shared.regression_features import regression_features
from sojourn.emissions.shared.regressors import WithRegressors, draw_in_order, read_names
from sojourn.errors import ModelError
from sojourn.parameters.component import Component
from sojourn.parameters.estimation import NO_SETTINGS, FitSettings, prefixed
from sojourn.parameters.parameter import Parameter, derived
from sojourn.parameters.registry import built_in

_AT_BOUNDARY, _NEAR_BOUNDARY = 12.0, 5.0  # on the scale of a logarithm or a logit


@built_in
class Linked(WithRegressors, separable_states=True):
    """What a family becomes when it is given a `Linear` in place of a parameter.

    It has the family's parameters as attributes: a `Linear` for each that follows covariates, and an array
    for any other. A row that lacks a covariate is conditioned on, not scored.

    Args:
        family: With no value for the parameters in `links`.
        links: A `Linear` for each of those, by its path, such as "rate" or "family.scale".
        response: The modelled columns. By default, those that no formula reads.

    Examples:
        >>> counts = sj.Poisson(rate=sj.Linear("heat", intercept=[0, 1], coefficients=[0.5, 0]))
        >>> counts.at({"heat": 2.0}).rate.round(2)
        array([2.72, 2.72])
    """

    n_initial_updates = 3
    links: dict[str, Linear]
    _family: Emission  # for its settings; the values are this component's own

    def __init__(
        self, family: Emission, links: Mapping[str, Linear], response: str | Iterable[str] | None = None
    ) -> None:
        items = {item.path: item for item in require_emission("a linked family", family).walk()}
        if family.column_schema.max_lag or (family.column_schema.inputs and not hasattr(family, "response")):
            raise ModelError(
                f"a {type(family).__name__} of these parts cannot follow covariates; its parts can"
            )
        _require_linkable(family, links)
        unlinked = {path: item for path, item in items.items() if path not in links}
        links = {
            path: linear.replace(is_on_log_scale=bool(link_of(items[path].constraint, path).name))
            for path, linear in links.items()
        }
        super().__init__(
            links=links, response=read_names("response", response) or getattr(family, "response", None)
        )
        self._assign(**{path: item.value for path, item in unlinked.items()})
        self._use(family)
        sizes = {own.n_states for own in (family, *links.values())} - {None}
        if len(sizes) > 1:
            raise ModelError(
                f"the parameters differ in their numbers of states: {sorted(filter(None, sizes))}"
            )

    def _use(self, family: Emission) -> None:
        items = (item for item in family.walk() if item.path not in self.links)
        own = {item.path: Parameter(item.constraint, *item.axes) for item in items}
        for path in self.declared().keys() - own.keys():  # as when `scatter` takes the place of `scale`
            del vars(self)[path]
        self._assign(_family=family, _own=own)

    def __getattr__(self, name: str) -> Any:
        links = vars(self).get("links", {})
        if name in links:
            return links[name]
        if name in ("intercept", "coefficients", "terms") and len(links) == 1:
            return getattr(next(iter(links.values())), name)
        if name.startswith("_") or name in vars(self).get("_own", ()):
            raise AttributeError(name)
        found = [path for path in (*links, *vars(self).get("_own", ())) if path.endswith(f".{name}")]
        if len(found) == 1:
            return getattr(self, found[0])
        if any(name in self.aliases(path) for path in self.declared() if "." not in path):
            return getattr(self.family, name)
        if name in self._family.arguments() and not isinstance(getattr(self._family, name), Component):
            return getattr(self._family, name)
        raise AttributeError(
            f"this {self.family_name} has no attribute {name!r}; `at` gives it at some covariates"
        )

    def declared(self) -> Mapping[str, Parameter]:
        return vars(self).get("_own", {})  # type: ignore[no-any-return]

    def aliases(self, name: str) -> tuple[str, ...]:
        return *self._family.aliases(name), name.rpartition(".")[2]

    def children(self) -> dict[str, Component]:
        return dict(self.links)

    def with_children(self, children: Mapping[str, Component]) -> Self:
        return self.replace(links=dict(children))

    def arguments(self) -> dict[str, Any]:
        return {"family": self.family, "links": self.links} | (
            {"response": self.response} if self.response else {}
        )

    @property
    def family(self) -> Emission:
        """With the values of the parameters that follow no covariates."""
        values: dict[str, Any] = {path: getattr(self, path) for path in self.declared()} | dict.fromkeys(
            self.links
        )
        return self._family.with_values(values)

    @property
    def family_name(self) -> str:
        return self._family.family_name

    @property
    def n_states(self) -> int | None:
        return (
            next(filter(None, (linear.n_states for linear in self.links.values())), None)
            or self.family.n_states
        )

    def reorder(self, order: Array) -> Self:
        """A mixture has several of a value for each state."""
        by_state = {path: getattr(self, path) for path, own in self.declared().items() if "state" in own.axes}
        values = {
            path: value.reshape(self.n_states, -1)[order].reshape(-1, *value.shape[1:])
            for path, value in by_state.items()
        }
        return self.replace(
            links={path: linear.reorder(order) for path, linear in self.links.items()}, **values
        )

    # The family at some covariates.

    @derived
    def _links(self) -> dict[str, Link]:
        items = (item for item in self._family.walk() if item.path in self.links)
        return {item.path: link_of(item.constraint, item.path) for item in items}

    def _with_predictors(self, predictors: Mapping[str, Array]) -> Emission:
        """The family, given (K, E) predictors for each parameter that follows covariates."""
        values = {}
        for item in self._family.walk():
            if item.path in predictors:
                own = self._links[item.path].inverse(predictors[item.path])
                values[item.path] = own[:, 0] if own.shape[1] == 1 and item.axes[-1] != "column" else own
        return self.family.with_values(values)

    @derived
    def _typical(self) -> Emission:
        return self._with_predictors(
            {path: linear.typical_predictors() for path, linear in self.links.items()}
        )

    def at(self, covariates: Mapping[str, Any]) -> Emission:
        """The plain family that this one is, at one value of each covariate by name."""
        row = Sequences({name: [value] for name, value in covariates.items()})
        return self._with_predictors({path: own[0] for path, own in self.predictors_at(row).items()})

    def predictors_at(self, table: Sequences) -> dict[str, Array]:
        """(n, K, E) for each parameter in `links`: its values on its link's scale, at a table's n rows."""
        predictors = {}
        for path, linear in self.links.items():
            cells = linear.design_formula.held_at(table)
            own = linear.weights @ linear.design(cells) + linear.design_formula.offset(cells)
            predictors[path] = np.moveaxis(own, 2, 0)
        return predictors

    @derived
    def _scale(self) -> Scale:
        if isinstance(self._typical, WithOwnScale):
            return self._typical.link_scale(self.links)
        return LinkScale(self._typical, self.links)

    # From data to blocks.

    @property
    def _formulas(self) -> list[Formula]:
        own = self._family._formulas if isinstance(self._family, WithRegressors) else []
        return own + [linear.design_formula for linear in self.links.values()]

    def _unnamed_schema(self) -> ColumnSchema:
        return replace(
            super()._unnamed_schema(), supports=self._family.column_schema.supports[:1], is_linear=False
        )

    @property
    def _n_modelled(self) -> int | None:
        family = self.family if self.unset() else self._typical
        return family._n_modelled if isinstance(family, WithRegressors) else family.n_columns

    def _of_family(self, data: Schema) -> Any:
        """The columns that the family reads."""
        return data.select([*(self.response or ()), *self._family.column_schema.covariates])

    def bind(self, data: Schema) -> Self:
        named = self._named_for(data)
        bound = named.replace(links={path: own.with_bound_formula(data) for path, own in self.links.items()})
        family = named.family.bind(named._of_family(data))
        _require_linkable(family, self.links)  # the data may have decided which parameters it has
        bound._use(family)
        bound._assign(**{path: vars(self).get(path) for path in bound.declared()})
        return bound

    def prepare(self, data: Sequences) -> Array:
        named = self._named_for(data)
        family = self.family if self.unset() else self._typical
        cells = [linear.design_formula.read(data) for linear in self.links.values()]
        return np.hstack([family.prepare(named._of_family(data)), *cells])

    def _cut(self, block: Array) -> tuple[Array, dict[str, Array]]:
        """The family's block, and the cells of each formula."""
        stop, cells = block.shape[1], {}
        for path, linear in reversed(self.links.items()):
            begin = stop - len(linear.design_formula.cells)
            cells[path], stop = block[:, begin:stop], begin
        return block[:, :stop], cells

    def _designed(self, block: Array) -> tuple[Array, Designs]:
        own, cells = self._cut(block)
        offsets = {
            path: np.asarray(own.design_formula.offset(cells[path])) for path, own in self.links.items()
        }
        matrices = {path: linear.design(cells[path]) for path, linear in self.links.items()}
        return own, Designs(matrices, {path: offset for path, offset in offsets.items() if offset.ndim})

    def designs(self, block: Array) -> dict[str, Array]:
        cells = self._cut(block)[1]
        return {
            f"{path}.coefficients": own.design_formula.design(cells[path]) for path, own in self.links.items()
        }

    def check(self, block: Array, titles: list[str]) -> None:
        own, titles = self._cut(block)[0], self.column_schema.block_titles(titles)
        (self.family if self.unset() else self._typical).check(own, titles[: own.shape[1]])
        refuse_cells(block, np.isinf(block), titles, "which is not finite; use NaN for a missing value")

    def scored_rows(self, values: Array) -> Array:
        own, designs = self._designed(values)
        return np.asarray(self._family.scored_rows(own) & designs.are_known(len(values)))

    def format_draws(self, draws: Array) -> Any:
        return self._typical.format_draws(draws)

    # The protocol.

    @property
    def is_discrete(self) -> bool:  # type: ignore[override]
        return self._family.is_discrete

    @property
    def can_select_states(self) -> bool:
        return self._family.can_select_states and self._family.has_cell_density

    has_gradient = True

    @property
    def has_expectation(self) -> bool:
        return self._typical.has_expectation

    @property
    def can_sample(self) -> bool:
        return self._family.can_sample

    def has_cdf(self, column: int) -> bool:
        return self._family.has_cdf(column)

    def log_density(self, block: Array) -> Array:
        density = self._scale.log_density(*self._designed(block))
        density[np.isinf(block).any(axis=1)] = -np.inf  # which `check` then names
        return density

    def statistics(self, block: Array, weights: Array) -> Statistics:
        return self._scale.statistics(*self._designed(block), weights)

    def gradient(self, statistics: Statistics) -> dict[str, Array]:
        found = self._scale.gradient(statistics)
        for path, linear in self.links.items():
            found |= prefixed(path, linear.split(found.pop(path)))
        return found

    def _reestimate(self, statistics: Statistics, settings: FitSettings) -> Self:
        found = self._scale.stepped(statistics, settings)
        return self.replace(links={path: found.pop(path) for path in self.links}, **found)

    def guess(self, block: Array, n_states: int, rng: np.random.Generator) -> Self:
        return self._around(self.family.guess(self._cut(block)[0], n_states, rng), block)

    def initialise(
        self, block: Array, weights: Array, rng: np.random.Generator, settings: FitSettings
    ) -> Self:
        linked = self._around(self.family.initialise(self._cut(block)[0], weights, rng, settings), block)
        for _ in range(self.n_initial_updates):
            linked = linked.m_step(linked.statistics(block, weights), settings)
        return linked

    def _around(self, family: Emission, block: Array) -> Self:
        """A copy whose unset parameters make it this family at the block's mean covariates."""
        values, cells, links = {item.path: item.value for item in family.walk()}, self._cut(block)[1], {}
        limits = family.cell_limits(NO_SETTINGS)
        for path, linear in self.links.items():
            predictors = self._links[path].forward(value := values.pop(path)).reshape(len(value), -1)
            if self.is_discrete:  # a state that showed only zeros would be slow to leave the boundary
                is_far = (predictors < -_AT_BOUNDARY) | (value.max() <= 1) & (predictors > _AT_BOUNDARY)
                predictors = np.where(is_far, np.sign(predictors) * _NEAR_BOUNDARY, predictors)
            # So would a shape that stands for infinity, such as the `df` of rows that look normal.
            is_endless = value.reshape(len(value), -1) >= limits[path][1] if path in limits else False
            predictors = np.where(is_endless, np.minimum(predictors, _NEAR_BOUNDARY), predictors)
            links[path] = linear.guessed(predictors, cells[path])
        return self.replace(links=links, **values)

    def clustering_features(self, block: Array, rng: np.random.Generator) -> Array:
        own, designs = self._designed(block)
        terms = np.vstack([*(matrix[1:] for matrix in designs.matrices.values()), *designs.offsets.values()])
        return regression_features(self._family.clustering_features(own, rng), terms.T, rng)

    def fit_constants(self, block: Array) -> dict[str, Array]:
        return self._typical.fit_constants(self._cut(block)[0])

    def share_at_floor(self, settings: FitSettings) -> Array:
        return self._typical.share_at_floor(settings)

    def sort_key(self) -> Array:
        return self._typical.sort_key()

    def log_tails(self, values: Array, block: Array, column: int) -> Array:
        return self._scale.log_tails(values, *self._designed(block), column)

    def expectation(self, block: Array) -> Array:
        return self._scale.expectation(*self._designed(block))

    def sample(self, states: Array, block: Array, rng: np.random.Generator) -> Array:
        """A term that is missing, as a lag is in a first row, is taken to be at its centre."""

        def draw(states: Array, block: Array) -> Array:
            return self._scale.sample(states, *self._designed(block), rng)

        return draw_in_order(self, states, block, draw)

    def describe(self, columns: tuple[str, ...] | None) -> dict[str, Array]:
        names = self.response or columns
        lines: dict[str, Array] = {}
        for path, linear in self.links.items():
            link, count = self._links[path], linear.weights.shape[1]
            labels: Sequence[object] = names if names and len(names) == count else range(count)
            if link is MULTINOMIAL_LOGIT:
                support = self.column_schema.support(0)
                labels = (support if isinstance(support, tuple) else range(count + 1))[1:]
            is_plain = count == 1 and link is not MULTINOMIAL_LOGIT
            name = path.rpartition(".")[2]
            title, ratio = (
                f"{link.name} {name}".strip(),
                (self._family.slope_ratio or link.ratio).format(name),
            )
            lines |= linear.describe(title, ratio, [] if is_plain else list(map(str, labels)))
        unknown = {path: np.full(linear.weights.shape[:2], np.nan) for path, linear in self.links.items()}
        others = self._with_predictors(unknown).describe(names)
        return lines | {title: line for title, line in others.items() if not np.isnan(line).any()}


def _require_linkable(family: Emission, links: Mapping[str, Linear]) -> None:
    by_state = [item.path for item in family.walk() if "state" in item.axes]
    for path, linear in links.items():
        if not isinstance(linear, Linear) or path not in by_state:
            known = ", ".join(by_state)
            raise ModelError(
                f"{path} cannot follow covariates; in {type(family).__name__}, these can: {known}"
            )


def following(kind: type[Emission], values: tuple[Any, ...], named: Mapping[str, Any]) -> Emission:
    """What `kind(*values, **named)` is, where some arguments are `Linear`."""
    names = [
        name
        for name, own in inspect.signature(kind.__init__).parameters.items()
        if own.kind <= own.POSITIONAL_OR_KEYWORD
    ]
    arguments = dict(zip(names[1:], values, strict=False)) | dict(named)
    links = {name: value for name, value in arguments.items() if isinstance(value, Linear)}
    return kind.linked({name: value for name, value in arguments.items() if name not in links}, links)
