"""A stack: R models of K states, held as one model with their arrays end to end.

Its emission is an ordinary one of R K states, and its transitions have R K rows of K moves. Their M-steps
treat each state on its own, or pool those of one model, so one call updates all R models, and Python's cost
is paid once.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any, TypeVar

import numpy as np

from sojourn.common.arrays import Array, log
from sojourn.engine.base import Expectations
from sojourn.model import HMM
from sojourn.parameters.component import Component
from sojourn.parameters.estimation import FitSettings
from sojourn.parameters.parameter import Prior
from sojourn.transitions.base import Transitions
from sojourn.transitions.dense import Dense
from sojourn.transitions.left_to_right import LeftToRight
from sojourn.transitions.logistic import Logistic
from sojourn.transitions.start import StartByCovariates
from sojourn.transitions.stationary import LongRun

Part = TypeVar("Part", bound=Component)


def can_stack(model: HMM) -> bool:
    """Whether each of the model's parameters has a value for each state."""
    items, transitions = list(model.emission.walk()), model.transitions
    if type(transitions) not in (Dense, LeftToRight, Logistic) or not (items and model.emission.can_stack):
        return False
    if isinstance(transitions, Logistic) and not (transitions.end is None and transitions.centre is None):
        return False
    if model.is_stationary and not (transitions.end is None and np.all(transitions.matrix)):
        return False
    return all(item.axes[:1] == ("state",) for item in items)


class Stack:
    """`count` models, as the one `model`. A free start is (R, K)."""

    def __init__(self, model: HMM, count: int) -> None:
        self.model, self.count = model, count

    @staticmethod
    def of_copies(model: HMM, count: int) -> "Stack":
        """Copies of a model or a template."""
        model = model.replace(start=model.start[None]) if model.start_kind == "free" else model
        model = model.replace(emission=model.emission.for_stack(model.n_states))
        return Stack(_combined([model], lambda arrays: np.concatenate(arrays * count)), count)

    @staticmethod
    def of_members(members: Sequence[tuple["Stack", int]]) -> "Stack":
        """These models, each given by a stack and its number there."""
        firsts: dict[Stack, int] = {}
        total = 0
        for stack, _ in members:
            if stack not in firsts:
                firsts[stack], total = total, total + stack.count
        numbers = [firsts[stack] + number for stack, number in members]
        if len(firsts) == 1 and numbers == list(range(total)):
            return members[0][0]

        def chosen(arrays: list[Array]) -> Array:
            whole = arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
            each, *rest = len(whole) // total, *whole.shape[1:]
            return whole.reshape(total, each, *rest).take(numbers, axis=0).reshape(len(numbers) * each, *rest)

        return Stack(_combined([stack.model for stack in firsts], chosen), len(members))

    def member(self, number: int) -> HMM:
        """One of the models, as an ordinary one."""
        model = Stack.of_members([(self, number)]).model
        return model.replace(start=model.start[0]) if model.start_kind == "free" else model

    def with_member_values(self, number: int, values: Mapping[str, Array]) -> "Stack":
        """A copy in which one of the models has these values, by path."""
        changed = {item.path: item.value.copy() for item in self.model.walk() if item.path in values}
        for path, whole in changed.items():
            whole.reshape(self.count, -1)[number] = values[path].ravel()
        return Stack(self.model.with_values(changed), self.count)

    def with_transitions(self, each: Sequence[Transitions]) -> "Stack":
        """A copy in which the models have these."""
        return Stack(self.model.replace(transitions=_combined(each, np.concatenate)), self.count)

    def settings(self, settings: FitSettings) -> FitSettings:
        """One model's settings, with any prior that differs by state repeated for each model."""

        def repeated(part: Array, whole: Array) -> Array:
            is_by_state = part.ndim == whole.ndim and len(part) > 1
            return np.concatenate([part] * self.count) if is_by_state else part

        priors = {
            item.path: Prior(
                *(repeated(np.asarray(part), item.value) for part in (prior.value, prior.weight))
            )
            for item in self.model.walk()
            if (prior := settings.priors.get(item.path))
        }
        return replace(settings, priors=priors, n_models=self.count)

    @cached_property
    def _long_run(self) -> LongRun:
        shape = self.count, self.model.n_states
        return LongRun(*_complete_graphs(*shape), np.array(self.model.transitions.matrix).ravel(), shape)

    def ends(self) -> Array:
        """(R K, 2): each state's start and end probability; a start of 1 if that follows covariates."""
        model = self.model
        result = np.ones((self.count, model.n_states, 2))
        if not isinstance(model.initial, StartByCovariates):
            result[..., 0] = self._long_run.start if model.is_stationary else model.start
        if model.end is not None:
            result[..., 1] = model.end.reshape(self.count, -1)
        return result.reshape(-1, 2)

    def log_moves(self, covariates: Array | None) -> Array:
        """The log-weights of the models' edges: (R E, 1), or (R E, n) under n rows of covariates."""
        transitions: Any = self.model.transitions
        if covariates is None:
            return log(transitions.matrix).reshape(-1, 1)
        return np.ascontiguousarray(transitions.log_moves(covariates).T)

    def m_step(self, expected: Expectations, settings: FitSettings) -> "Stack":
        """As `em.m_step`, given `self.settings`. A stationary start takes one undamped step."""
        model, counts, initial = self.model, expected.transitions, self.model.initial
        if model.is_stationary:
            counts = self._long_run.pseudo_counts(expected.start_counts, counts, 0.0)[0]
        stepped = model.replace(
            initial=initial.stepped(model, expected, settings),
            transitions=model.transitions.update(counts, expected.end_counts, settings.child("transitions")),
            emission=model.emission.m_step(expected.emission, settings.child("emission")),
        )
        return Stack(stepped, self.count)


@lru_cache(maxsize=64)
def _complete_graphs(count: int, size: int) -> tuple[Array, Array]:
    """The sources and targets of a stack's moves, in the order of its matrix."""
    sources, columns = np.divmod(np.arange(count * size * size), size)
    return sources, sources - sources % size + columns


def _combined(parts: Sequence[Part], combine: Callable[[list[Array]], Array]) -> Part:
    """The first of some like components, with each array, here and below, made from all of theirs."""
    first, arrays = parts[0], {}
    for name, value in vars(first).items():
        if isinstance(value, np.ndarray):
            arrays[name] = combine([vars(part)[name] for part in parts])
    if first.children():
        families = [part.children() for part in parts]
        first = first.with_children(
            {name: _combined([family[name] for family in families], combine) for name in families[0]}
        )
    return first.replace(**arrays) if arrays else first
