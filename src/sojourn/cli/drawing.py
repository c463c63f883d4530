"""The picture that --plot writes."""

from pathlib import Path

from matplotlib.figure import Figure

from sojourn import plot
from sojourn.cli.inputs import column_title, state_names
from sojourn.common.arrays import Array
from sojourn.common.atomic import replacing
from sojourn.model import HMM
from sojourn.tables.series import Series

_MAX_COLUMNS = 6


def draw(path: Path, series: Series, model: HMM, states: Array, probabilities: Array, kind: str) -> None:
    """`kind` says which probabilities these are."""
    shown = list(series.values.items())[:_MAX_COLUMNS]
    columns = {column_title(name, series.recipe): values for name, values in shown}
    figure = Figure()
    axes = plot.panels(figure, len(columns))
    plot.regimes(
        columns,
        states,
        probabilities,
        state_names(model),
        times=series.times,
        lengths=series.lengths,
        axes=axes,
    )
    axes[-1].set_ylabel(f"{kind}\nprobability")
    with replacing(path) as temporary:
        figure.savefig(temporary, format=path.suffix[1:].lower(), dpi=130)
