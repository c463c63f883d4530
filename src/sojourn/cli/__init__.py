"""The `sojourn` command. Each command imports the library inside its function, so that --help is quick."""

import atexit
import gc
import importlib
import pkgutil
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Annotated

import typer

from sojourn.cli import commands
from sojourn.cli.declaring import declared
from sojourn.cli.interruptions import Interruptions
from sojourn.cli.messages import plain_messages

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for name in (module.name for module in pkgutil.iter_modules(commands.__path__)):
    command = getattr(importlib.import_module(f"{commands.__name__}.{name}"), name)
    if isinstance(command, typer.Typer):
        for subcommand in command.registered_commands:
            assert subcommand.callback is not None
            subcommand.callback = declared(subcommand.callback, with_threads=True)
        app.add_typer(command, name=name)
    else:
        summary = (command.__doc__ or "").partition("\n")[0]
        app.command(short_help=summary)(declared(command, with_threads=name != "show"))


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        from importlib.metadata import version

        typer.echo(f"sojourn {version('sojourn')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    """Fit hidden Markov models to tables, and find their hidden states.

    To begin: sojourn fit prices.csv --transform log-return --states 2 --plot regimes.png
    """


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command, and exit with its status."""
    is_own_process = arguments is None
    if is_own_process:  # collecting garbage would be a fifth of the start-up
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
    with Interruptions() if is_own_process else nullcontext(), plain_messages():
        # A pattern of files is for the command to expand, on Windows too.
        app(arguments, prog_name="sojourn", windows_expand_args=False)
