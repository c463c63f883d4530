"""A fit's last stage as plain values, from which it goes on exactly, on the same data and settings only."""

import hashlib
import json
import time
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from sojourn.common.arrays import Array, slices
from sojourn.errors import SojournError
from sojourn.inference.problem import Rows
from sojourn.learn.em import EMRun, Iterate, Progress
from sojourn.learn.options import FitOptions
from sojourn.learn.training_set import TrainingSet
from sojourn.model import HMM
from sojourn.parameters.component import Component

_WORK_PER_SAVE = 20  # saving takes at most a twentieth of the time
_ODD = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9)


@runtime_checkable
class Store(Protocol):
    """`sojourn.Checkpoint` is one."""

    def read(self) -> dict[str, Any] | None: ...

    def write(self, content: dict[str, Any]) -> None: ...


class Stage(NamedTuple):
    """The runs that may still win. `tried` has every run made: one of those, or another's history."""

    finalists: list[EMRun]
    tried: list[EMRun | list[float]]

    def histories(self) -> list[list[float]]:
        return [run.history if isinstance(run, EMRun) else run for run in self.tried]


class Checkpointer:
    def __init__(
        self, store: Store, template: HMM, data: TrainingSet, options: FitOptions, seed: Any
    ) -> None:
        self.store, self.data, self.options = store, data, options
        is_plain = not isinstance(seed, np.random.Generator)
        self._identity = {
            "data": fingerprint(data),
            "model, fixed parameters or priors": digest(_described(template)),
            "restarts": _described(options.restarts),
            "max_iter": int(options.max_iter),
            "tol": float(options.tol),
            "seed": digest(_described(seed if is_plain else seed.bit_generator.state)),
        }
        self._due = 0.0

    def resume(self, layout: HMM) -> Stage | None:
        if (saved := self.store.read()) is None:
            return None
        if other := [name for name, value in self._identity.items() if saved["fit"][name] != value]:
            raise SojournError(
                f"{self.store} is of another fit, which differs in its {' and its '.join(other)}; "
                "delete it, or choose another name"
            )
        finalists = [self._run(layout, **run) for run in saved["finalists"]]
        return Stage(finalists, [finalists[own] if isinstance(own, int) else own for own in saved["tried"]])

    def _run(self, layout: HMM, points: list[Any], **progress: Any) -> EMRun:
        measured, *recent = (Iterate(_restored(layout, own), score, aim, None) for own, score, aim in points)
        run = EMRun(measured.model, self.data, self.options.engine, self.options.tol, self.options.on_step)
        if not np.isclose(run.point.objective, measured.objective, rtol=1e-9, atol=1e-9):
            raise SojournError(
                f"{self.store} cannot be resumed: its model now scores {run.point.objective:.6f}, not "
                f"{measured.objective:.6f}, so the family's code has changed or keeps more than numbers"
            )
        return run.resumed(Progress(measured, recent, **progress))

    def save(self, stage: Stage, only_if_due: bool = False) -> None:
        if only_if_due and time.monotonic() < self._due:
            return
        began, (finalists, tried) = time.monotonic(), stage
        histories = zip(tried, stage.histories(), strict=True)
        self.store.write(
            {
                "fit": self._identity,
                "finalists": [_written(run.progress()) for run in finalists],
                "tried": [finalists.index(run) if run in finalists else own for run, own in histories],
            }
        )
        self._due = began + _WORK_PER_SAVE * (time.monotonic() - began)


def _written(progress: Progress) -> dict[str, Any]:
    fields = progress._asdict()
    points = [fields.pop("measured"), *fields.pop("recent")]
    return fields | {"points": [[_numbers(p.model), p.log_likelihood, p.objective] for p in points]}


def _numbers(component: Component, prefix: str = "") -> dict[str, Any]:
    """Each part's numbers and arrays. Unlike a model file, this keeps floors and renormalises nothing."""
    own = {
        name: _array(value)
        for name, value in vars(component).items()
        if isinstance(value, np.ndarray | np.generic | int | float) and np.asarray(value).dtype.kind in "biuf"
    }
    parts = (_numbers(part, f"{prefix}{name}.") for name, part in component.children().items())
    return {prefix: own} | {path: values for part in parts for path, values in part.items()}


def _array(value: Any) -> dict[str, Any]:
    array = np.asarray(value)
    order = "F" if np.isfortran(array) else "C"  # it decides the order of sums
    cells = (array if np.isfinite(array).all() else array.astype(str)).ravel().tolist()
    shape = array.shape if isinstance(value, np.ndarray) else None
    return {"dtype": array.dtype.name, "shape": shape, "order": order, "cells": cells}


def _restored(layout: HMM, numbers: dict[str, Any]) -> HMM:
    def value(dtype: str, shape: list[int] | None, order: Any, cells: list[Any]) -> Any:
        array = np.array(cells, dtype)
        return array.item() if shape is None else np.array(array.reshape(shape), order=order)

    return layout.rebuilt(lambda _, prefix: {name: value(**own) for name, own in numbers[prefix].items()})


def _described(value: Any) -> Any:
    if isinstance(value, Component):
        return [
            type(value).__name__,
            *map(_described, (value.arguments(), sorted(value.fixed), value.priors)),
        ]
    if isinstance(value, Mapping):
        return {str(name): _described(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_described, value))
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if hasattr(value, "__dataclass_fields__"):
        return _described({name: getattr(value, name) for name in value.__dataclass_fields__})
    return value if isinstance(value, str | int | float | None) else type(value).__name__


def digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def fingerprint(data: TrainingSet) -> str:
    """A sum of hashes of each cell with its place, so that it does not depend on the parts."""
    sizes = data.counts.rows
    total = sum(data.map(_hash_part, dict(enumerate((sizes.cumsum() - sizes).tolist()))))
    return f"{len(data)} rows, {total % 2**64:016x}"


def _hash_part(rows: Rows, offset: int) -> int:
    total = _hash(np.ones(len(rows.stops)), 0, rows.stops + offset)
    columns = [*rows.values.T, *(() if rows.covariates is None else rows.covariates.T)]
    for some in slices(len(rows)):
        places = np.arange(some.start, some.stop) + offset
        total += sum(_hash(column[some], salt, places) for salt, column in enumerate(columns, start=2))
        if rows.labels is not None:
            known = rows.labels[some] >= 0
            total += _hash(rows.labels[some][known], 1, places[known])
    return total


def _hash(cells: Array, salt: int, places: Array) -> int:
    bits = np.where(cells == cells, cells.astype(float), np.nan).view(np.uint64)
    for added in (np.uint64(salt), places.astype(np.uint64), np.uint64(0)):
        bits = (bits ^ (bits >> np.uint64(31))) * _ODD[0] + added
    return int(((bits ^ (bits >> np.uint64(29))) * _ODD[1]).sum())
