"""Times as numbers; whether they are regular; and if so, the times that follow a sequence's last."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from sojourn.common.arrays import Array
from sojourn.data import frames
from sojourn.errors import DataError

_FEWEST, _RECENT = 3, 500  # times from which to tell a pattern
_WORKING_SHARE = 0.8  # of business days that follow one another; the rest follow a holiday
_DAY, _CLOCK_CHANGE = np.timedelta64(1, "D"), np.timedelta64(1, "h")
_FEWEST_GAPS, _MOST_GAPS, _NEAR, _EVEN_SHARE = 20, 100_000, 0.2, 0.6

UNITS = {
    "seconds": 1.0,
    "minutes": 60.0,
    "hours": 3600.0,
    "days": 86_400.0,
    "weeks": 7 * 86_400.0,
    "months": 365.25 * 86_400 / 12,
    "years": 365.25 * 86_400,
}


def in_units(times: Any, unit: str) -> Array:
    """Times as floats: numbers as they are, and dates or durations in one of the `UNITS`."""
    if getattr(times, "inferred_type", None) == "period":
        times = times.to_timestamp()
    values = _as_numbers_or_dates(np.asarray(getattr(times, "values", times)))
    if values is None:
        raise DataError(f"the times must be numbers or dates, not such as {np.asarray(times).ravel()[0]!r}")
    if values.dtype.kind not in "mM":
        return values.astype(float)
    elapsed = values.astype("datetime64[us]") - np.datetime64(0, "us") if values.dtype.kind == "M" else values
    return np.asarray(elapsed.astype("timedelta64[us]") / np.timedelta64(1, "s") / UNITS[unit])


def as_dates(numbers: Array, unit: str) -> Array:
    """The inverse of `in_units` for dates, to the second."""
    return np.asarray((numbers * UNITS[unit]).round().astype("datetime64[s]"))


def uneven_gaps(times: Any, stops: Array) -> tuple[float, float] | None:
    """If the times are plainly uneven, the short and the long gaps between rows; in days, for dates.

    Weekends, holidays, nights and months of different lengths leave most gaps about equal.
    """
    try:
        gaps = np.diff(in_units(times[:_MOST_GAPS], "days"))
    except DataError:
        return None
    gaps = np.delete(gaps, stops[stops <= len(gaps)] - 1)
    if len(gaps := gaps[gaps > 0]) < _FEWEST_GAPS:
        return None
    short, usual, long = np.quantile(gaps, [0.1, 0.5, 0.9], method="nearest")
    return None if np.mean(np.abs(gaps - usual) <= _NEAR * usual) >= _EVEN_SHARE else (short, long)


def times_ahead(times: Any, stops: Array, steps: int) -> Any:
    """The next `steps` times of each sequence, stacked. None unless all the sequences are regular.

    `times` is an array or a pandas index with an entry for each stacked row, and the result is of its kind.
    """
    if times is None:
        return None
    found = []
    for begin, stop in zip([0, *stops[:-1]], stops, strict=True):
        recent = times[max(begin, stop - _RECENT) : stop]
        is_pandas = hasattr(recent, "asi8")
        ahead = (_after_index if is_pandas else _after)(recent, steps) if len(recent) >= _FEWEST else None
        if ahead is None:
            return None
        found.append(ahead)
    return frames.stack_indexes(found) if is_pandas else np.concatenate(found)


def _after_index(index: Any, steps: int) -> Any:
    """Days and months go by the local calendar, and anything shorter by the time that has passed."""
    zone = getattr(index, "tz", None)
    if zone is not None and (np.diff((local := index.tz_localize(None)).values) >= _DAY).all():
        ahead = _after_index(local, steps)
        is_summer = np.ones(steps, bool)
        return None if ahead is None else ahead.tz_localize(zone, is_summer, nonexistent="shift_forward")
    universal = index if zone is None else index.tz_convert(None)
    values = index.asi8 if index.inferred_type == "period" else universal.values
    ahead = _after(values, steps)
    return None if ahead is None else index[-1:].repeat(steps) + (ahead - values[-1])


def _after(given: Any, steps: int) -> Array | None:
    times, counts = _as_numbers_or_dates(np.asarray(given)), np.arange(1, steps + 1)
    if times is None or not (times[1:] > times[:-1]).all():
        return None
    if times.dtype.kind == "f":
        step = (times[-1] - times[0]) / (len(times) - 1)
        return (times[-1] + step * counts).round(10) if np.allclose(np.diff(times), step, 1e-3, 0) else None
    if times.dtype.kind == "M" and np.datetime_data(times.dtype)[0] not in "YMW":
        days = times.astype("datetime64[D]")
        clock = times - days
        if np.ptp(clock) <= _CLOCK_CHANGE and (days[1:] > days[:-1]).all():
            for rule in (_by_months, _by_business_days):
                if (ahead := rule(days, counts)) is not None:
                    return np.asarray(ahead + clock[-1])
    gaps = np.diff(times)
    return times[-1] + gaps[0] * counts if (gaps == gaps[0]).all() else None


def _as_numbers_or_dates(times: Array) -> Array | None:
    if times.dtype.kind in "iufmM":
        return times
    if times.dtype == object and all(isinstance(time, int | float | None) for time in times.flat):
        return times.astype(float)
    with warnings.catch_warnings():
        warnings.simplefilter("error")  # NumPy warns as it drops a time zone
        try:
            return np.array(times.tolist(), "datetime64")
        except (ValueError, Warning):
            return None


def _first_day(months: Array) -> Array:
    return months.astype("datetime64[D]")


def _last_day(months: Array) -> Array:
    return np.asarray(_first_day(months + 1) - 1)


def _by_months(days: Array, counts: Array) -> Array | None:
    """The same day of every so many months, which may be the last day, or the first or last business day."""
    months = days.astype("datetime64[M]")
    gaps, offset = np.diff(months), (days - _first_day(months)).max()
    if not gaps[0] or (gaps != gaps[0]).any():
        return None
    rules: tuple[Callable[[Array], Array], ...] = (
        _last_day,
        lambda months: np.minimum(_first_day(months) + offset, _last_day(months)),
        lambda months: np.busday_offset(_last_day(months), 0, "backward"),
        lambda months: np.busday_offset(_first_day(months), 0, "forward"),
    )
    return next((day(months[-1] + gaps[0] * counts) for day in rules if (day(months) == days).all()), None)


def _by_business_days(days: Array, counts: Array) -> Array | None:
    """Monday to Friday. Past holidays are allowed for, but those to come cannot be known."""
    is_next = np.busday_count(days[:-1], days[1:]) == 1
    skips_weekend = (is_next & (np.diff(days) > _DAY)).any()
    if np.is_busday(days).all() and skips_weekend and is_next.mean() >= _WORKING_SHARE:
        return np.asarray(np.busday_offset(days[-1], counts))
    return None
