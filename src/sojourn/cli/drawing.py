"""The picture that --plot writes."""

from itertools import islice
from pathlib import Path

from matplotlib.figure import Figure

from sojourn import plot
from sojourn.cli.models import state_names
from sojourn.common.arrays import Array
from sojourn.common.atomic import replacing
from sojourn.errors import DataError
from sojourn.model import HMM
from sojourn.tables.observations import Observations

_MAX_COLUMNS = 6


def draw(
    path: Path, series: Observations, model: HMM, states: Array, probabilities: Array, kind: str
) -> None:
    """Plot the data with each step's state, above its probabilities, which are of this `kind`."""
    by_row = series.by_row
    if not len(by_row.rows):
        raise DataError("no window has ended yet, so there is nothing to plot", place=series.table.name)
    curves = dict(islice(series.curves().items(), _MAX_COLUMNS))
    figure = Figure()
    axes = plot.panels(figure, len(curves))
    plot.regimes(
        curves,
        series.for_rows(states),
        series.for_rows(probabilities),
        state_names(model),
        times=by_row.times,
        lengths=by_row.lengths,
        axes=axes,
    )
    axes[-1].set_ylabel(f"{kind}\nprobability")
    save(figure, path)


def save(figure: Figure, path: Path) -> None:
    with replacing(path) as temporary:
        figure.savefig(temporary, format=path.suffix[1:].lower(), dpi=130)
