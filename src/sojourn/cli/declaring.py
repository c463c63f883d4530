"""From a command's function to the one that Typer is given.

A parameter whose type is a dataclass is a group of options. Typer sees each of its fields as an option, and
the command gets them as one object.
"""

import atexit
import gc
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import is_dataclass
from enum import Enum
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Annotated, Any, Literal, get_args, get_origin

from typer import BadParameter, Option

_THREADS = Parameter(
    "threads",
    Parameter.KEYWORD_ONLY,
    default=None,
    annotation=Annotated[
        int | None,
        Option("--threads", metavar="N", min=1, help="Use at most N threads. The result is the same."),
    ],
)
_ENGINE = Parameter(
    "engine",
    Parameter.KEYWORD_ONLY,
    default="cpu",
    annotation=Annotated[
        Literal["cpu", "cuda"],
        Option("--engine", help="Compute on the processor, or on an NVIDIA card."),
    ],
)
# The commands whose work is an engine's. The others go row by row, on the processor.
_WITH_ENGINE = ("backtest", "classify", "decode", "errors", "evaluate", "fit", "score")
# sojourn and its DuckDB follow the first. Each BLAS library puts its own variable ahead of that one.
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def declared(command: Callable[..., None], *, with_threads: bool) -> Callable[..., None]:
    """The command with its groups expanded, its `Literal` choices for Typer, --threads and --engine."""
    parameters = signature(command).parameters.values()

    @wraps(command)
    def run(threads: int | None = None, **parsed: Any) -> None:
        if threads:  # libraries read these as they load, which they do only inside the command
            os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(threads)))
        given = {name: value.value if isinstance(value, Enum) else value for name, value in parsed.items()}
        with _computing_on(given):
            command(**{parameter.name: _argument(parameter, given) for parameter in parameters})

    options = [
        option.replace(kind=Parameter.KEYWORD_ONLY, annotation=_literal_as_enum(option.annotation))
        for parameter in parameters
        for option in _members(parameter).values() or [parameter]
    ]
    if with_threads:
        options.append(_THREADS)
    if command.__module__.rpartition(".")[2] in _WITH_ENGINE:
        options.append(_ENGINE.replace(annotation=_literal_as_enum(_ENGINE.annotation)))
    run.__signature__ = Signature(options)  # type: ignore[attr-defined]
    run.__annotations__ = {option.name: option.annotation for option in options}
    return run


def _computing_on(given: dict[str, Any]) -> AbstractContextManager[None]:
    """Put --engine in force, among the options that were given."""
    if (engine := given.get("engine", "cpu")) == "cpu":
        return nullcontext()
    if any(value for name, value in given.items() if name.endswith("scheduler")):
        raise BadParameter("--engine cuda does not go with --scheduler, whose workers use their processors")
    from sojourn.engine.choice import default_engine

    atexit.unregister(gc.freeze)  # Triton would list all that is left uncollected as leaks
    return default_engine(engine)


def _members(parameter: Parameter) -> dict[str, Parameter]:
    """A group's options by field, under names that no other group has; none if the parameter is no group."""
    is_group = is_dataclass(parameter.annotation)
    if not is_group:
        return {}
    fields = signature(parameter.annotation).parameters
    return {name: field.replace(name=f"{parameter.name}_{name}") for name, field in fields.items()}


def _argument(parameter: Parameter, given: dict[str, Any]) -> Any:
    """The value for one of the command's parameters, from those that Typer parsed."""
    if members := _members(parameter):
        return parameter.annotation(**{field: given[option.name] for field, option in members.items()})
    return given[parameter.name]


def _literal_as_enum(annotation: Any) -> Any:
    """Before version 0.19, Typer takes choices only as an Enum."""
    if get_origin(annotation) is not Annotated:
        return annotation
    kind, option = get_args(annotation)
    for member in (kind, *get_args(kind)):  # a Literal, alone or `| None`
        if get_origin(member) is Literal:
            choices: Any = Enum("Choices", {choice: choice for choice in get_args(member)}, type=str)  # type: ignore[misc]
            return Annotated[choices if member is kind else choices | None, option]
    return annotation
