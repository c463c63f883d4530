"""One file for each command, holding a function, or a Typer group of commands, of the same name."""
