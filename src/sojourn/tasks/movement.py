"""From an animal's positions to the step lengths and turning angles that a movement model is fitted to.

Planar and geographic positions alike become points in space, each with the direction that is up there.
Lengths and angles follow from those vectors, so the date line and the poles are no special cases.
"""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import cosdg, sindg

from sojourn.common.arrays import Array
from sojourn.data.calendar import in_units
from sojourn.data.column import Column
from sojourn.data.sequences import Sequences
from sojourn.data.types import SequenceData
from sojourn.errors import DataError

STEP_AND_ANGLE = ("step", "angle")
_UNEVEN = 1.5  # a step that takes this many times the usual time, or that much less, is not like the others

# The WGS 84 ellipsoid, to which GPS positions refer.
_EQUATORIAL_RADIUS_KM = 6378.137
_FLATTENING = 1 / 298.257223563
_SQUARED_ECCENTRICITY = _FLATTENING * (2 - _FLATTENING)

# The words that, in a column's name, say which coordinate it holds.
_LONGITUDE, _LATITUDE = {"lon", "long", "lng", "longitude"}, {"lat", "latitude"}
_EAST, _NORTH = {"x", "easting"}, {"y", "northing"}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_ANIMAL_COLUMNS = ("id", "animal", "animal_id", "individual", "individual-local-identifier")


def steps_and_angles(
    positions: SequenceData, columns: Sequence[str] | None = None, geographic: bool | None = None
) -> Any:
    """The length of the step from each position to the next, and the turning angle at each position.

    As in moveHMM, a sequence's last row has no step, and its first and last have no angle. Whatever needs a
    missing position is NaN, and so are the angles at both ends of a step of length 0. If the rows
    have times, steps that take much more or less time than the others get a warning.

    Args:
        positions: A table, or (T, 2) numbers. For several animals, `Sequences` with one for each.
        columns: The names of x and y, or of longitude and latitude. By default, the one pair that is named
            like `x, y`, `easting, northing` or `lon, lat`, or else the only two columns.
        geographic: Whether the positions are longitude and latitude in degrees. By default, whether the
            columns are so named.

    Returns:
        (T, 2) in the order of the given rows; for pandas, a frame with the columns `step` and `angle`. Steps
        are in the unit of the positions, or if those are geographic, in kilometres. Angles are in radians,
        above -pi and up to pi, and a turn to the left is positive.

    Examples:
        >>> sj.steps_and_angles({"x": [0, 3, 3], "y": [0, 0, 4]}).round(2).tolist()
        [[3.0, nan], [4.0, 1.57], [nan, nan]]
    """
    places = Positions.of(positions, columns, geographic)
    points, up = places.in_space()
    leaving = np.diff(points, axis=0, append=np.nan)
    leaving[places.data.stops - 1] = np.nan
    chords = np.linalg.norm(leaving, axis=1)

    # A step is the circular arc on its chord that bends as far as the vertical turns between its ends.
    next_up = np.roll(up, -1, axis=0)
    bends = np.arctan2(np.linalg.norm(np.cross(up, next_up), axis=1), np.vecdot(up, next_up))
    lengths = chords / np.sinc(bends / (2 * np.pi))

    _warn_of_uneven_steps(places.data, ~np.isnan(lengths))

    leaving[chords == 0] = np.nan  # which has no direction
    angles = _angles_about(up, np.roll(leaving, 1, axis=0), leaving)
    return places.data.tabulate(np.column_stack([lengths, angles]), STEP_AND_ANGLE)


def _warn_of_uneven_steps(data: Sequences, has_step: Array) -> None:
    """A position that was missed and left out makes one long step of two, which looks like travel."""
    if data.times is None or not has_step.any():
        return
    try:
        spans = np.diff(in_units(data.times, "seconds"), append=np.nan)[has_step]
    except DataError:  # times that only give an order, such as names of seasons
        return
    usual = np.quantile(spans, 0.5, method="lower")
    if count := np.count_nonzero((spans > _UNEVEN * usual) | (spans < usual / _UNEVEN)):
        warnings.warn(
            f"{count:,} of {len(spans):,} steps take much more or less time than the others, so their "
            "lengths do not compare; space the rows evenly, with empty coordinates for a missed position",
            stacklevel=3,
        )


def _angles_about(up: Array, arriving: Array, leaving: Array) -> Array:
    """The angle from each arriving vector to the leaving one, as seen from above. All are (T, 3)."""
    sines = np.vecdot(np.cross(arriving, leaving), up)
    cosines = np.vecdot(arriving, leaving) - np.vecdot(arriving, up) * np.vecdot(leaving, up)
    angles = np.arctan2(sines, cosines)
    return np.where(angles == -np.pi, np.pi, angles)


@dataclass(frozen=True)
class Positions:
    """Checked coordinates, in the stacked order of `data`. A missing position is NaN in both."""

    data: Sequences
    x: Array
    y: Array
    is_geographic: bool

    @classmethod
    def of(
        cls, positions: SequenceData, columns: Sequence[str] | None, geographic: bool | None
    ) -> "Positions":
        """Read positions, from the arguments of `steps_and_angles`."""
        table = data = Sequences.of(positions)
        if table.names or columns is not None:
            names = coordinate_columns(table.names or (), columns, "columns=")
            data = table.select(names)
            if geographic is None:
                geographic = _says(names[0], _LONGITUDE) and _says(names[1], _LATITUDE)
        elif table.n_columns != 2:
            raise DataError(f"positions must be rows of 2 coordinates, but these have {table.n_columns}")
        with data.locating_errors():
            x, y = map(_coordinates, data.columns)
            if geographic:
                _require_degrees(*data.columns)
        if len(table) == 1 and (name := animal_column(table.names or ())):
            n_animals = len(table.column(name).distinct())
            warn_of_joined_animals(name, n_animals, table.n_rows, f"Sequences.from_table(..., by={name!r})")
        is_missing = np.isnan(x) | np.isnan(y)
        return cls(data, np.where(is_missing, np.nan, x), np.where(is_missing, np.nan, y), bool(geographic))

    def in_space(self) -> tuple[Array, Array]:
        """(T, 3) each: the positions as points, and the unit vectors that point up from them."""
        if not self.is_geographic:
            points = np.column_stack([self.x, self.y, np.zeros(len(self.x))])
            return points, np.broadcast_to([0.0, 0.0, 1.0], points.shape)
        # These are exact at right angles, so that a pole is one point, and so are longitudes 180 and -180.
        from_axis = cosdg(self.y)
        up = np.column_stack([from_axis * cosdg(self.x), from_axis * sindg(self.x), sindg(self.y)])
        radii = _EQUATORIAL_RADIUS_KM / np.sqrt(1 - _SQUARED_ECCENTRICITY * up[:, 2:] ** 2)
        return radii * up * [1, 1, 1 - _SQUARED_ECCENTRICITY], up


def coordinate_columns(names: Sequence[str], chosen: Sequence[str] | None, option: str) -> tuple[str, str]:
    """The names of x and y: the two that were `chosen` with `option`, or else the obvious two."""
    if chosen is None:
        pairs = [
            (x, y)
            for east, north in ((_LONGITUDE, _LATITUDE), (_EAST, _NORTH))
            for x in [name for name in names if _says(name, east)][:2]  # two are enough to be in doubt
            for y in names
            if _says(y, north)
        ]
        if len(pairs) != 1 and len(names) != 2:
            listed = ", ".join(map(repr, names))
            cure = f"name the columns of x and y, or of longitude and latitude, with {option}"
            raise DataError(f"{cure}, from among {listed:.300}")
        chosen = pairs[0] if pairs else names
    if isinstance(chosen, str) or len(chosen) != 2 or chosen[0] == chosen[1]:
        raise DataError(f"positions need two columns, x and y or longitude and latitude, not {chosen!r:.100}")
    x, y = chosen
    if _says(x, _LATITUDE | _NORTH) and _says(y, _LONGITUDE | _EAST):
        raise DataError(f"the columns {x!r} and {y!r} are swapped: x or longitude comes first")
    return x, y


def animal_column(names: Sequence[str]) -> str | None:
    """The column whose name says that it tells animals apart, if there is one."""
    return next((name for name in names if name.lower() in _ANIMAL_COLUMNS), None)


def warn_of_joined_animals(name: str, n_values: int, n_rows: int, cure: str) -> None:
    """Warn that one sequence has several values of its `animal_column`, unless they only number the rows."""
    if 1 < n_values < n_rows:
        cause = f"the column {name!r} has {n_values:,} values, but all rows are taken as one animal's"
        warnings.warn(f"{cause}; to keep animals apart, use {cure}", stacklevel=4)


def _says(name: str, words: set[str]) -> bool:
    return any(word.lower() in words for word in _WORD.findall(str(name)))


def _coordinates(column: Column) -> Array:
    values = column.numbers().astype(float)
    if (bad := np.isinf(values)).any():
        raise column.fault(int(bad.argmax()), "but a coordinate must be finite, or missing")
    return values


def _require_degrees(longitude: Column, latitude: Column) -> None:
    east, north = np.abs(longitude.numbers().astype(float)), np.abs(latitude.numbers().astype(float))
    if (bad := east > 360).any():
        why = "but a longitude is from -360 to 360 degrees; projected positions are planar"
        raise longitude.fault(int(bad.argmax()), why)
    if (bad := north > 90).any():
        could_be_swapped = not ((east > 90) | (north > 360)).any()
        hint = "; the columns may be swapped, as longitude comes first" if could_be_swapped else ""
        raise latitude.fault(int(bad.argmax()), f"but a latitude is from -90 to 90 degrees{hint}")
