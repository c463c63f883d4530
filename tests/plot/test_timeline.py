import io

import numpy as np
import pytest
from matplotlib import dates
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from sojourn import plot
from sojourn.errors import DataError


@pytest.fixture
def ax():
    return Figure().add_subplot()


def test_shading_covers_each_run_in_its_colour(ax):
    assert plot.shade([1, 1, 0, 1], ["a", "b"], ax=ax) is ax
    (spans,) = ax.collections
    extents = [(path.vertices[:, 0].min(), path.vertices[:, 0].max()) for path in spans.get_paths()]
    assert extents == [(-0.5, 1.5), (1.5, 2.5), (2.5, 3.5)]
    first, second = plot.state_colors(2)
    assert [to_hex(color).upper() for color in spans.get_facecolor()] == [second, first, second]


def test_dates_are_placed_to_scale(ax):
    times = np.array(["2020-01-01", "2020-01-02", "2020-03-01"], dtype="datetime64[D]")
    plot.series([1.0, 2.0, 3.0], times=times, ax=ax)
    assert np.unique(ax.lines[0].get_xdata()).tolist() == dates.date2num(times).tolist()


def test_stacked_sequences_keep_their_dates_as_labels(ax):
    times = np.array(["2020-01-01", "2020-01-02"] * 2, dtype="datetime64[us]")
    plot.series([1.0, 2.0, 3.0, 4.0], times=times, ax=ax)
    assert ax.xaxis.get_major_formatter()(3) == "2020-01-02"


def test_a_long_series_is_thinned_but_keeps_its_spike(ax):
    values = np.zeros(1_000_000)
    values[123_457] = 9
    heights = plot.series(values, ax=ax).lines[0].get_ydata()
    assert len(heights) < 20_000
    assert heights.max() == 9


@pytest.mark.parametrize("n_states", [2, 8, 30])
def test_each_state_has_its_own_colour(n_states):
    assert len(set(plot.state_colors(n_states))) == n_states


def test_names_stay_text():
    figure, broken = Figure(), r"$\frac{$"  # Matplotlib raises if it parses this
    columns = {broken: np.array([broken, None, "b"], dtype=object)}
    axes = plot.regimes(columns, [0, 1, 1], np.eye(2)[[0, 1, 1]], [broken, "_b"], axes=plot.panels(figure, 1))
    figure.savefig(io.BytesIO())
    assert len(axes[0].get_legend().get_texts()) == 2


def test_times_must_match(ax):
    with pytest.raises(DataError, match="3 steps"):
        plot.series([1, 2, 3], times=[1, 2], ax=ax)
