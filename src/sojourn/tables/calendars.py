"""What a column's name says about time, and the dates that numbers and split times stand for."""

import re
from collections.abc import Sequence

import numpy as np

from sojourn.common.arrays import Array

# The parts into which a time may be split, the largest first, each with the names that it goes by.
PARTS = {
    "year": "year yr yyyy yy jahr año ano anno année annee 年",
    "quarter": "quarter qtr q quartal trimestre",
    "month": "month mon mo mm monat mes mês mese mois 月",
    "week": "week wk woche semana period",
    "day": "day dy dd doy tag dia día jour giorno 日",
    "hour": "hour hr hh stunde hora heure 时",
    "minute": "minute min mn minuto",
    "second": "second sec ss sekunde segundo",
}
_PART_OF_NAME = {name: part for part, names in PARTS.items() for name in names.split()}
_UNITS = {"month": "M", "week": "W", "day": "D", "hour": "h", "minute": "m", "second": "s"}

# Names are matched as words with spaces between. Those of a moment never name a measurement; the others may.
_SCALE = r"( (in|[mnuµμ]?s|secs?|(milli|micro|nano)?seconds|millis|nanos|utc|gmt|local|unix|id|key))*"
_MOMENT = re.compile(
    r"(.* )?(\w*(date ?time|time ?stamp|datum|日期)|date|ts|epoch|unix( ?time)?|stamp|yyyymm(dd)?|at)"
    rf"{_SCALE}|zeitstempel|(date|fecha|datum) .*|fecha"
)
_TIME = re.compile(
    rf"(.* )?(\w*(time|zeit|date|时间)|t|dt|period[eo]?|day|month|year|when|created|tiempo|temps){_SCALE}"
)
_COUNTERS = ("step", "timestep", "frame", "tick")

_EPOCHS = (3e8, 4.2e9)  # seconds from 1970 to 1979 and 2103
_SERIALS = (1e4, 7e4)  # days from 1899 to 1927 and 2091, as spreadsheets count


def words(name: str) -> str:
    """A column's name as words in small letters: 'open time' for openTime, OPEN_TIME or <Open time>."""
    return " ".join(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).casefold()))


def part_named(name: str) -> str | None:
    """Which of the `PARTS` a column of this name holds."""
    return _PART_OF_NAME.get(words(name))


def names_moment(name: str) -> bool:
    """Whether the name is one such as trade_date or ts, which no measurement has."""
    return bool(_MOMENT.fullmatch(words(name)))


def names_time(name: str) -> bool:
    """Whether the name may be that of the time, though one such as `time` may be a measurement's too."""
    spaced = words(name)
    return bool(_MOMENT.fullmatch(spaced) or _TIME.fullmatch(spaced)) or spaced in _COUNTERS


def as_dates(name: str, values: Array) -> Array | None:
    """A column's times as datetime64, if all are dates, compact dates, epochs, or a spreadsheet's serials."""
    if values.dtype.kind in "mM" or not len(values):
        return values if values.dtype.kind == "M" else None
    if (compact := compact_dates(values)) is not None:
        return compact
    low, high = float(values.min()), float(values.max())
    for unit, in_a_second in (("s", 1), ("ms", 1e3), ("us", 1e6), ("ns", 1e9)):
        if _EPOCHS[0] <= low / in_a_second and high / in_a_second < _EPOCHS[1]:
            if values.dtype.kind == "i":
                return values.astype(f"datetime64[{unit}]")
            return np.asarray(np.rint(values * (1e6 / in_a_second)).astype(np.int64).astype("datetime64[us]"))
    if (
        _SERIALS[0] <= low
        and high < _SERIALS[1]
        and names_time(name)
        and words(name) not in ("t", *_COUNTERS)
    ):
        milliseconds = np.rint(values * 86_400e3).astype(np.int64)
        return np.asarray(np.datetime64("1899-12-30") + milliseconds.astype("timedelta64[ms]"))
    return None


def compact_dates(values: Array) -> Array | None:
    """The dates of whole numbers that all run from the year down, such as 202401 or 20240131093000."""
    if values.dtype.kind != "i" or not len(values):
        return None
    n_pairs, odd = divmod(len(str(values.max())) - 4, 2)
    if odd or not 1 <= n_pairs <= 5:
        return None
    year = values // 100**n_pairs
    if year.min() < 1700 or year.max() > 2200:
        return None
    limits = {"month": (1, 12), "day": (1, 31), "hour": (0, 24), "minute": (0, 59), "second": (0, 60)}
    parts = {part: values // 100 ** (n_pairs - i) % 100 for i, part in enumerate(limits, 1) if i <= n_pairs}
    if any(cells.min() < limits[part][0] or cells.max() > limits[part][1] for part, cells in parts.items()):
        return None
    return _joined(["year", *parts], [year, *parts.values()])


def shown_times(names: Sequence[str], keys: Sequence[Array]) -> Array | None:
    """One value for each time, to plot by: its date if it has one, or else its number if it is just one."""
    if (dates := _joined(names, keys)) is not None or len(keys) > 1:
        return dates
    (key,) = keys
    if key.dtype.kind == "m":
        return np.asarray(key.astype(np.int64) + 1 if key.dtype == "m8[M]" else key / np.timedelta64(1, "h"))
    return key


def _joined(names: Sequence[str], keys: Sequence[Array]) -> Array | None:
    """The dates made of a first column of dates or years, and of the smaller parts that follow it."""
    is_year = len(keys) > 1 and keys[0].dtype.kind == "i" and part_named(names[0]) == "year"
    dates = (keys[0] - 1970).astype("datetime64[Y]") if is_year else as_dates(names[0], keys[0])
    if dates is None:
        return None
    for name, key in zip(names[1:], keys[1:], strict=True):
        part = part_named(name)
        if key.dtype.kind == "i" and part == "quarter":
            key = (3 * (key - 1)).astype("timedelta64[M]")
        elif key.dtype.kind == "i" and part in _UNITS:
            first = 0 if part in ("hour", "minute", "second") else 1
            key = (key - first).astype(f"timedelta64[{_UNITS[part]}]")
        elif key.dtype.kind == "i" and names_time(name) and key.max() <= 240_000:  # such as 930 or 93000
            clock = key if key.max() > 2400 else 100 * key
            key = (clock // 10_000 * 3600 + clock // 100 % 100 * 60 + clock % 100).astype("timedelta64[s]")
        if key.dtype.kind != "m" or (key.dtype == "timedelta64[M]" and dates.dtype != "datetime64[Y]"):
            break
        # NumPy would round a year to whole weeks from 1970.
        dates = dates + (key.astype("timedelta64[D]") if key.dtype == "timedelta64[W]" else key)
    return np.asarray(dates.astype(np.promote_types(dates.dtype, "datetime64[us]"), copy=False))
