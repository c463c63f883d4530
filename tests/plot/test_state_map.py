"""The map of positions, coloured by state."""

import io

import numpy as np
import pytest
from matplotlib.figure import Figure

import sojourn as sj
from sojourn import plot
from sojourn.plot.style import FAINT


def drawn(*arguments, **options):
    ax = plot.state_map(*arguments, **options, ax=Figure().add_subplot())
    ax.figure.savefig(io.BytesIO(), format="png")
    return ax


def strokes(ax, color):
    """The steps that show in a colour, each as [x, y, next x, next y]."""
    lines = [line for line in ax.lines if line.get_color() == color and line.get_linestyle() == "-"]
    ends = np.vstack([line.get_xydata() for line in lines]).reshape(-1, 6)[:, :4]
    return ends[~np.isnan(ends).any(axis=1)].tolist()


def test_a_step_has_the_colour_of_the_row_that_it_leaves_and_animals_are_not_joined():
    table = {"id": list("ababa"), "t": [2, 0, 0, 1, 1], "x": [2, 7, 0, 8, 1], "y": [0, 5, 0, 5, 0]}
    ax = drawn(sj.Sequences.from_table(table, by="id", time="t"), [0, -1, 0, 1, 1], ["rest", "go"])
    assert [strokes(ax, color) for color in (*plot.state_colors(2), FAINT)] == [
        [[0, 0, 1, 0]],
        [[1, 0, 2, 0]],
        [[7, 5, 8, 5]],
    ]
    assert ax.lines[-1].get_xydata().tolist() == [[0, 0], [7, 5]]
    assert [text.get_text().strip() for text in ax.get_legend().texts] == ["rest", "go"]


def test_a_missing_position_leaves_a_gap():
    ax = drawn({"x": [0, 1, None, 3, 4], "y": [0] * 5}, [0] * 5)
    assert strokes(ax, plot.state_colors(1)[0]) == [[0, 0, 1, 0], [3, 0, 4, 0]]


@pytest.mark.parametrize("longitudes", [[178, 179, -179, -178], [358, 359, 1, 2]])
def test_the_map_is_not_cut_where_longitudes_wrap(longitudes):
    ax = drawn({"lon": longitudes, "lat": [59, 60, 60, 61]}, [0] * 4)
    assert np.ptp(ax.get_xlim()) < 10
    assert ax.get_aspect() == pytest.approx(2)
    labels = [float(label.get_text().replace("\N{MINUS SIGN}", "-")) for label in ax.get_xticklabels()]
    assert -180 < min(labels) < 0 < max(labels) <= 180


def test_a_way_round_the_pole_has_no_line_across_the_map():
    ax = drawn({"lon": np.arange(0, 400, 10) % 360, "lat": np.full(40, 89.9)}, [0] * 40)
    assert {after - before for before, _, after, _ in strokes(ax, plot.state_colors(1)[0])} == {10}
    assert max(float(label.get_text() or 0) for label in ax.get_yticklabels()) <= 90 < ax.get_ylim()[1]


@pytest.mark.parametrize(
    ("x", "states", "message"),
    [
        ([0, 1], [0], "2 whole numbers"),
        ([0, 1], ["a", "b"], "2 whole numbers"),
        ([0, 1], [0, 2], r"states\[1\] is 2"),
        ([np.nan, np.nan], [0, 1], "every position is missing"),
    ],
)
def test_bad_arguments_are_named(x, states, message):
    with pytest.raises(sj.DataError, match=message):
        drawn({"x": x, "y": [0, 0]}, states, ["a", "b"])
