"""`sojourn movement steps` and `sojourn movement map`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from sojourn.cli import options, outputs
from sojourn.errors import DataError

if TYPE_CHECKING:
    from sojourn.common.arrays import Array
    from sojourn.data.column import Symbol
    from sojourn.data.sequences import Sequences
    from sojourn.tables.series import Series

movement = Typer(no_args_is_help=True, help="Turn animals' positions into steps and angles, and map states.")

_MOST_NUMBERED_STATES = 16

PositionTable = Annotated[
    str, Argument(metavar="DATA", help="A table with a row for each position; - is standard input.")
]
Geographic = Annotated[
    bool | None,
    Option(
        "--geographic/--planar",
        help="Whether the positions are longitude and latitude in degrees. By default, whether the columns "
        "are so named.",
        show_default=False,
    ),
]


@movement.command("steps")
def add_steps(
    data: PositionTable,
    output: options.TableOutput = None,
    geographic: Geographic = None,
    *,
    table: options.TableOptions,
) -> None:
    """Write a table's rows with `step` and `angle` columns.

    They hold the distance to the next position, in kilometres for longitude and latitude, and the turn in
    radians, positive to the left. --by names the column of animals. --column X,Y names the coordinates,
    unless they are called x and y, easting and northing, or lon and lat.
    """
    output = outputs.destination(output, reads=[data])

    from sojourn.tasks.movement import STEP_AND_ANGLE, steps_and_angles

    with _open_positions(data, table) as (series, positions):
        found = steps_and_angles(positions, positions.names, geographic)
        series.write_rows(dict(zip(STEP_AND_ANGLE, found.T, strict=True)), output)


@movement.command("map")
def draw_map(
    data: PositionTable,
    plot: Annotated[Path, Option("--plot", metavar="FILE", help="The .png, .svg or .pdf file to draw in.")],
    labels: Annotated[
        str, Option("--labels", metavar="COL", help="The column of states; an empty cell is drawn in grey.")
    ] = "state",
    geographic: Geographic = None,
    *,
    table: options.TableOptions,
) -> None:
    """Draw the positions in a table, coloured by state.

    The table is one that `sojourn decode` wrote, and is read as by `sojourn movement steps`.
    """
    outputs.check(reads=[data], plot=plot)

    from matplotlib.figure import Figure

    from sojourn.cli import drawing
    from sojourn.plot.movement import state_map

    with _open_positions(data, table, labels) as (series, positions):
        states, names = _read_states(series)
        figure = Figure((7, 6), layout="constrained")
        state_map(
            positions, states, names, columns=positions.names, geographic=geographic, ax=figure.add_subplot()
        )
        drawing.save(figure, plot)


@contextmanager
def _open_positions(
    data: str, asked: options.TableOptions, labels: str | None = None
) -> Iterator[tuple["Series", "Sequences"]]:
    """A table's two coordinates, by animal and in time. A DataError raised inside names its file and row."""
    from sojourn.data.sequences import Sequences
    from sojourn.tables.open import open_table
    from sojourn.tables.recipe import listed_columns
    from sojourn.tables.series import read_series
    from sojourn.tasks.movement import animal_column, coordinate_columns, warn_of_joined_animals

    recipe = asked.recipe(labels=labels)
    with open_table(data, recipe) as table:
        names = [column.name for column in table.columns]
        chosen = [column.name for column in listed_columns(table, recipe.columns)]
        try:
            recipe = replace(recipe, columns=coordinate_columns(names, chosen or None, "--column"))
        except DataError as error:
            raise DataError(error.cause, place=table.name) from None
        series = read_series(table, recipe.completed(table))
        if not recipe.by and (name := animal_column(names)):
            (n_animals,) = table.one(f"count(DISTINCT {table.column(name).text})")
            warn_of_joined_animals(name, n_animals, len(table), f"--by {name}")
        with series.locating_errors():
            yield series, Sequences(series.values, series.lengths).with_times(series.times)


def _read_states(series: "Series") -> tuple["Array", Sequence["Symbol"]]:
    """Each row's state, or -1, and the states' names. Numbered states keep their colours if one is absent."""
    import numpy as np

    from sojourn.tables.labels import read_labels

    codes, names = read_labels(series)
    if not all(name in range(_MOST_NUMBERED_STATES) for name in names):
        return codes, names
    numbers = np.array([*names, -1])
    return numbers[codes], range(numbers.max() + 1)
