"""A picture does not depend on the order in which the rows were given."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import sojourn as sj
from sojourn import plot

MODEL = sj.HMM([[0.9, 0.1], [0.3, 0.7]], sj.Gaussian(mean=[0, 3], variance=[1, 2]))
X, STATES = MODEL.sample(40, seed=1)


def test_the_report_of_a_table_stored_wave_by_wave():
    table = pd.DataFrame(
        {"id": np.repeat([1, 2], 20), "t": np.tile(np.arange(20), 2), "x": X, "true": STATES}
    )
    pages = [
        plot.report(MODEL, sj.Sequences.from_table(own, "id", "t", "x"), true=own.true, times=own.t)
        for own in (table, table.sort_values(["t", "id"]))
    ]
    assert pages[0] == pages[1]


def heights(draw, *arguments, **options):
    return draw(*arguments, **options, ax=Figure().add_subplot()).lines[-1].get_ydata().tolist()


def test_residuals_and_the_past_are_drawn_in_time():
    data = sj.Sequences.from_table({"id": np.tile([1, 2], 20), "x": X.reshape(2, -1).T.ravel()}, by="id")
    stacked = sj.residuals(MODEL, sj.Sequences(X, [20, 20]))
    expected = heights(plot.autocorrelation, stacked, lengths=[20, 20])
    assert heights(plot.autocorrelation, sj.residuals(MODEL, data), x=data) == expected
    newest_first = pd.Series(X, pd.date_range("2020-01-01", periods=40))[::-1]
    assert heights(plot.fan, sj.forecast(MODEL, newest_first), newest_first) == X[-30:].tolist()


def test_a_plot_says_what_it_needs():
    fit = sj.fit(X, MODEL, max_iter=0)
    for draw in (plot.paths, plot.heat_map, plot.trellis, plot.densities, plot.diagram):
        with pytest.raises(sj.ModelError, match=r"of a fit, give fit\.model"):
            draw(fit, X)
    for draw in (plot.convergence, plot.selection, plot.fan):
        with pytest.raises(sj.SojournError, match=r"needs what sojourn\.\w+ gives, not a HMM"):
            draw(MODEL)
