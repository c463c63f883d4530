"""Pictures of data, models and fits. Each function takes Matplotlib axes, or makes them, and returns them."""

from sojourn.plot.backtests import backtest
from sojourn.plot.checks import autocorrelation, convergence, qq, selection
from sojourn.plot.decoding import paths
from sojourn.plot.diagram import diagram
from sojourn.plot.distributions import densities
from sojourn.plot.effects import effects
from sojourn.plot.forecast import fan
from sojourn.plot.logo import logo
from sojourn.plot.movement import state_map
from sojourn.plot.recursions import heat_map, trellis
from sojourn.plot.report_page import report
from sojourn.plot.style import state_colors
from sojourn.plot.timeline import panels, probabilities, regimes, series, shade

__all__ = [
    "autocorrelation",
    "backtest",
    "convergence",
    "densities",
    "diagram",
    "effects",
    "fan",
    "heat_map",
    "logo",
    "panels",
    "paths",
    "probabilities",
    "qq",
    "regimes",
    "report",
    "selection",
    "series",
    "shade",
    "state_colors",
    "state_map",
    "trellis",
]
