"""From a command's function to the one that Typer is given."""

import inspect
import os
from collections.abc import Callable
from enum import Enum
from functools import wraps
from typing import Annotated, Any, Literal, get_args, get_origin

from typer import Option

_THREADS = inspect.Parameter(
    "threads",
    inspect.Parameter.KEYWORD_ONLY,
    default=None,
    annotation=Annotated[
        int | None,
        Option("--threads", metavar="N", min=1, help="Use at most N threads. The result is the same."),
    ],
)
# sojourn and its DuckDB follow the first. Each BLAS library puts its own variable ahead of that one.
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def declared(command: Callable[..., None], *, with_threads: bool) -> Callable[..., None]:
    """The command with the option --threads, and with its `Literal` choices in a form that Typer knows."""

    @wraps(command)
    def run(threads: int | None = None, **arguments: Any) -> None:
        if threads:  # libraries read these as they load, which they do only inside the command
            os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(threads)))
        command(**{name: own.value if isinstance(own, Enum) else own for name, own in arguments.items()})

    parameters = [
        parameter.replace(annotation=_literal_as_enum(parameter.annotation))
        for parameter in inspect.signature(command).parameters.values()
    ]
    if with_threads:
        parameters.append(_THREADS)
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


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
