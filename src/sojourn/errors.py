"""The errors and warnings that sojourn raises on purpose."""


class SojournError(ValueError):
    """Bad input. The message names the cause and the place."""


class ModelError(SojournError):
    """A model's parameters or settings are invalid."""


class DataError(SojournError):
    """Data are invalid. `row` counts from 0 over all sequences, stacked; it is None if no row is at fault.

    The message is `place` then `cause`, so that a caller who knows the row's line in a file can say that.
    """

    def __init__(self, cause: str, row: int | None = None, place: str | None = None) -> None:
        super().__init__(cause, row, place)
        self.cause, self.row = cause, row
        self.place = place or (None if row is None else f"row {row}")

    def __str__(self) -> str:
        return f"{self.place}: {self.cause}" if self.place else self.cause


class ImpossibleSequenceError(DataError):
    """No path of states explains the data; `row` is the first row at which none is left."""


class FitWarning(UserWarning):
    """A fit is usable, but something about it deserves a look."""
