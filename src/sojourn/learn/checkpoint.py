"""Checkpoints: a fit's finalists as plain values, from which the same fit goes on bit for bit."""

import hashlib
import json
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sojourn.common.arrays import Array, slices
from sojourn.common.atomic import PathLike, check_writable
from sojourn.emissions import Regression, StudentT
from sojourn.errors import SojournError
from sojourn.files import json_format
from sojourn.inference.problem import Rows
from sojourn.learn.em import EMRun
from sojourn.learn.run import FitOptions, Iterate
from sojourn.learn.training_set import TrainingSet
from sojourn.model import HMM, Seed
from sojourn.parameters.component import Component
from sojourn.parameters.estimation import NO_SETTINGS, FitSettings

_WORK_PER_SAVE = 20  # saving takes at most a twentieth of the time
_ODD = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9)


class Checkpoint:
    """A JSON file that `fit` rewrites as it goes on. If it exists, the fit resumes from it.

    Args:
        path: The file. One that holds anything else, or another fit, is refused and left alone.

    Examples:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     checkpoint = sj.Checkpoint(f"{folder}/fit.json")
        ...     first = sj.fit([1, 2, 3], sj.Poisson(), states=1, checkpoint=checkpoint)
        ...     again = sj.fit([1, 2, 3], sj.Poisson(), states=1, checkpoint=checkpoint)
        >>> again.log_likelihood == first.log_likelihood
        True
    """

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        check_writable(self.path)

    def __str__(self) -> str:
        return f"the checkpoint {self.path}"

    def read(self) -> dict[str, Any] | None:
        """The saved content, or None if there is no file yet."""
        if not self.path.exists():
            return None
        digest, content = json_format.read(self.path, "checkpoint", lambda sha256, content: (sha256, content))
        if digest != _digest(content):
            raise SojournError(f"{self} has been damaged or edited; delete it to begin again")
        return dict(content)

    def write(self, content: dict[str, Any]) -> None:
        """Replace the file, atomically."""
        json_format.write(self.path, "checkpoint", {"sha256": _digest(content), "content": content})


class SearchState(NamedTuple):
    finalists: list[EMRun]
    """The runs that may still win."""
    tried: list[EMRun | list[float]]
    """Every run made. After resuming, only the history is left of those that are not finalists."""

    def histories(self) -> list[list[float]]:
        return [run.history if isinstance(run, EMRun) else run for run in self.tried]


class Checkpointer:
    """Saves and resumes one fit, which it knows by fingerprints of the data, the template and the options."""

    def __init__(
        self, file: Checkpoint, template: HMM, data: TrainingSet, options: FitOptions, seed: Seed
    ) -> None:
        self.file, self.data = file, data
        seed_state = seed.bit_generator.state if isinstance(seed, np.random.Generator) else seed
        self._identity = {
            "data": _fingerprint(data),
            "model, fixed parameters or priors": _digest(_described(template, options.settings)),
            "restarts": _described(options.restarts),
            "max_iter": int(options.max_iter),
            "tol": float(options.tol),
            "seed": _digest(_described(seed_state)),
        }
        self._due = 0.0

    def resume(self, skeleton: HMM, options: FitOptions) -> SearchState | None:
        """The saved state, or None if there is none yet."""
        if (saved := self.file.read()) is None:
            return None
        if other := [name for name, value in self._identity.items() if saved["fit"][name] != value]:
            raise SojournError(
                f"{self.file} is of another fit, which differs in its {' and its '.join(other)}; "
                "delete it, or choose another name"
            )
        finalists = [self._resumed_run(run, skeleton, options) for run in saved["finalists"]]
        tried = [finalists[entry] if isinstance(entry, int) else entry for entry in saved["tried"]]
        return SearchState(finalists, tried)

    def _resumed_run(self, saved: dict[str, Any], skeleton: HMM, options: FitOptions) -> EMRun:
        last_e_step, *recent = (
            Iterate(_restored(skeleton, numbers, options.settings), log_likelihood, objective, None)
            for numbers, log_likelihood, objective in saved["points"]
        )
        run = EMRun(last_e_step.model, self.data, options)
        if not np.isclose(run.current.objective, last_e_step.objective, rtol=1e-9, atol=1e-9):
            raise SojournError(
                f"{self.file} cannot be resumed: its model now scores {run.current.objective:.6f}, not "
                f"{last_e_step.objective:.6f}, so the family's code has changed or keeps more than numbers"
            )
        run.current = recent[-1]
        if momentum := saved.get("momentum"):  # version 1 had none, and begins with a plain step
            run.streak, run.is_extrapolated = momentum["streak"], momentum["is_extrapolated"]
            run.last_m_step = momentum["from"] and _restored(skeleton, momentum["from"], options.settings)
        run.history, run.converged, run.n_iterations = saved["history"], saved["converged"], saved["made"]
        return run

    def save(self, state: SearchState, only_if_due: bool) -> None:
        if only_if_due and time.monotonic() < self._due:
            return
        began, finalists = time.monotonic(), state.finalists
        tried = [
            finalists.index(run) if run in finalists else history
            for run, history in zip(state.tried, state.histories(), strict=True)
        ]
        written = [_written(run) for run in finalists]
        self.file.write({"fit": self._identity, "finalists": written, "tried": tried})
        self._due = began + _WORK_PER_SAVE * (time.monotonic() - began)


def _written(run: EMRun) -> dict[str, Any]:
    """All that a run needs to go on exactly as it would have."""
    iterates = run.last_e_step, run.current
    return {
        "history": run.history,
        "converged": run.converged,
        "made": run.n_iterations,
        "momentum": {
            "streak": run.streak,
            "is_extrapolated": run.is_extrapolated,
            "from": run.last_m_step and _numbers(run.last_m_step),
        },
        "points": [[_numbers(each.model), each.log_likelihood, each.objective] for each in iterates],
    }


def _numbers(model: HMM) -> dict[str, dict[str, Any]]:
    """Each component's numeric attributes, by its path prefix.

    Unlike a model file, this renormalises nothing, and keeps the hints that one M-step leaves for the next.
    """
    numbers: dict[str, dict[str, Any]] = {}
    for prefix, component in model.walk_components():
        own = numbers.setdefault(prefix, {})
        for name, value in vars(component).items():
            if (
                isinstance(value, np.ndarray | np.generic | int | float)
                and np.asarray(value).dtype.kind in "biuf"
            ):
                own[name] = _array(value)
    return numbers


def _array(value: Any) -> dict[str, Any]:
    array = np.asarray(value)
    order = "F" if np.isfortran(array) else "C"  # it decides the order of sums
    cells = (array if np.isfinite(array).all() else array.astype(str)).ravel().tolist()
    shape = array.shape if isinstance(value, np.ndarray) else None
    return {"dtype": array.dtype.name, "shape": shape, "order": order, "cells": cells}


def _value(dtype: str, shape: list[int] | None, order: Any, cells: list[Any]) -> Any:
    """The inverse of `_array`."""
    array = np.array(cells, dtype)
    return array.item() if shape is None else np.array(array.reshape(shape), order=order)


def _restored(skeleton: HMM, numbers: dict[str, Any], settings: FitSettings) -> HMM:
    """The inverse of `_numbers`."""

    def attributes(component: Component, prefix: str) -> dict[str, Any]:
        if component.is_inline:  # its numbers are listed with its parent's
            saved = {name: numbers[prefix][name] for name in component.declared()}
        else:
            saved = _from_version_1(component, dict(numbers[prefix]), prefix, settings)
        return {name: _value(**array) for name, array in saved.items()}

    return skeleton.rebuilt(attributes)


def _from_version_1(
    component: Component, saved: dict[str, Any], prefix: str, settings: FitSettings
) -> dict[str, Any]:
    """Version 1 also held the constants that a fit derives, and had other names for two hints."""
    for name, constant in (("floor", "floor"), ("_typical", "typical_rows")):
        if prefix + constant in settings.constants and name not in vars(component):
            saved.pop(name, None)
    for family, name in ((Regression, "centre"), (StudentT, "central")):
        if isinstance(component, family) and name in saved:
            saved[f"_{name}"] = saved.pop(name)
    return saved


def _described(value: Any, settings: FitSettings = NO_SETTINGS) -> Any:
    """Plain values to take a digest of. If their form changed, no saved checkpoint would match its fit."""
    if isinstance(value, Component):
        own = [item.name for item in value.walk() if item.path == item.name]
        priors = {name: settings.priors[name] for name in own if name in settings.priors}
        fixed = sorted(settings.fixed.intersection(own))
        arguments = value.arguments()
        if isinstance(value, StudentT) and value.structure == "diag":  # the first checkpoints knew no other
            del arguments["structure"]
        return [type(value).__name__, _described(arguments, settings), fixed, _described(priors)]
    if isinstance(value, Mapping):
        return {
            str(name): _described(item, settings.child(name) if isinstance(item, Component) else settings)
            for name, item in value.items()
        }
    if isinstance(value, list | tuple):
        return list(map(_described, value))
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if hasattr(value, "__dataclass_fields__"):
        return _described({name: getattr(value, name) for name in value.__dataclass_fields__})
    return value if isinstance(value, str | int | float | None) else type(value).__name__


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _fingerprint(data: TrainingSet) -> str:
    """A sum of hashes of each cell with its row number, so that it does not depend on the partitions."""
    sizes = data.counts.rows
    total = sum(data.partitions.map(_hash_partition, dict(enumerate((sizes.cumsum() - sizes).tolist()))))
    return f"{len(data)} rows, {total % 2**64:016x}"


def _hash_partition(rows: Rows, offset: int) -> int:
    total = _hash(np.ones(len(rows.stops)), 0, rows.stops + offset)
    tables = rows.values, rows.covariates, rows.start_covariates, rows.row_weights
    columns = [cells for table in tables if table is not None for cells in table.reshape(len(rows), -1).T]
    for block in slices(len(rows)):
        row_numbers = np.arange(block.start, block.stop) + offset
        total += sum(_hash(column[block], salt, row_numbers) for salt, column in enumerate(columns, start=2))
        if rows.labels is not None:
            known = rows.labels[block] >= 0
            total += _hash(rows.labels[block][known], 1, row_numbers[known])
    return total


def _hash(cells: Array, salt: int, row_numbers: Array) -> int:
    bits = np.where(cells == cells, cells.astype(float), np.nan).view(np.uint64)
    for added in (np.uint64(salt), row_numbers.astype(np.uint64), np.uint64(0)):
        bits = (bits ^ (bits >> np.uint64(31))) * _ODD[0] + added
    return int(((bits ^ (bits >> np.uint64(29))) * _ODD[1]).sum())
