"""Read a table whose sequences go on from those of an earlier table."""

import unicodedata
import warnings
from dataclasses import replace

import numpy as np

from sojourn.common.arrays import Array, ranges
from sojourn.errors import DataError
from sojourn.tables.direction import compare, is_time_of_day
from sojourn.tables.observations import require_coverage
from sojourn.tables.ordering import read_keys
from sojourn.tables.series import Series, as_steps


def continued(earlier: Series, later: Series) -> Series:
    """The steps of both as if they were one table, with results for the later one's rows only.

    Both are as `read_rows` gives them. Sequences pair by name: one without earlier rows starts afresh, and
    one without later rows is left out.
    """
    _require_alike(earlier, later)
    numbers = {key: number for number, key in enumerate(_keys(earlier))}
    partners = np.array([numbers.get(key, -1) for key in _keys(later)])
    is_paired = partners >= 0
    if not is_paired.any():
        cause = f"no {later.recipe.by!r} of {later.table.name} is in {earlier.table.name}"
        warnings.warn(f"{cause}, so every sequence starts afresh", stacklevel=2)
    starts, lengths = earlier.starts[partners], np.where(is_paired, earlier.lengths[partners], 0)
    _require_order(earlier, (starts + lengths - 1)[is_paired], later, later.starts[is_paired])

    taken = ranges(starts[is_paired], lengths[is_paired])
    inserted_at = np.repeat(later.starts, lengths)

    def joined(old: Array, new: Array) -> Array:
        return np.insert(new.astype(np.result_type(old, new)), inserted_at, old[taken])

    old_times, new_times = np.asarray(earlier.times), np.asarray(later.times)
    has_times = bool(old_times.ndim and new_times.ndim) and _kinds([old_times]) == _kinds([new_times])
    columns = zip(earlier.values.values(), later.values.items(), strict=True)
    weights = later.weights
    if weights is not None:  # a sequence's earlier rows count as its later ones do
        weights = np.insert(weights, inserted_at, weights[inserted_at])
    series = as_steps(
        Series(
            later.table,
            later.recipe,
            {name: joined(old, new) for old, (name, new) in columns},
            lengths + later.lengths,
            joined(-1 - earlier.rows, later.rows),
            joined(old_times, new_times) if has_times else None,
            earlier=earlier.table,
            weights=weights,
        )
    )
    require_coverage([series.coverage], later.recipe, later.table.name)
    is_later = series.by_row.rows >= 0
    steps = series.for_rows(np.arange(len(series.rows)))
    return replace(series, row_series=series.by_row.only(is_later), step_of_row=steps[is_later])


def _keys(series: Series) -> list[str]:
    return [unicodedata.normalize("NFC", name) for name in series.sequence_names() or [""]]


def _require_alike(earlier: Series, later: Series) -> None:
    for one, other in ((earlier, later), (later, earlier)):
        if one.recipe.bins:
            cause = "--after does not go with the bins of a track; put them all in one table"
            raise DataError(cause, place=one.table.name)
        if one.recipe.each_row:
            raise DataError("each row is a sequence, so none goes on from --after", place=one.table.name)
        if one.recipe.by and not other.recipe.by:
            cause = (
                f"there is no column {one.recipe.by!r} to pair the sequences with those of {one.table.name}"
            )
            raise DataError(cause, place=other.table.name)


def _require_order(earlier: Series, lasts: Array, later: Series, firsts: Array) -> None:
    """Each of the earlier steps `lasts` must come before its partner among the later steps `firsts`."""
    old = [key.data[earlier.rows[lasts]] for key in read_keys(earlier.table, earlier.recipe)]
    new = [key.data[later.rows[firsts]] for key in read_keys(later.table, later.recipe)]
    if _kinds(old) != _kinds(new):
        one, other = (earlier, later) if old else (later, earlier)
        names = " and ".join(map(repr, one.recipe.time))
        cause = f"there are no times like those in the column {names} of {one.table.name}"
        raise DataError(f"{cause}; write the time in the same way in both", place=other.table.name)
    if not new or is_time_of_day(new):  # a time of day may be that of the next day
        return
    if (wrong := np.flatnonzero(compare(old, new) <= 0)).size:
        last, first = lasts[wrong[0]], firsts[wrong[0]]
        complaint = f"is not later than {earlier.place(last)}; --after takes only the rows that came before"
        later.table.reject(int(later.rows[first]), later.table.column(later.recipe.time[0]), complaint)


def _kinds(keys: list[Array]) -> list[str]:
    """What each time column holds, with whole numbers counted as numbers like any other."""
    return [key.dtype.kind.replace("i", "f") for key in keys]
