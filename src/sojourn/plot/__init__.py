"""Pictures of data and states. Each function takes Matplotlib axes, or makes them, and returns them."""

from sojourn.plot.style import state_colors
from sojourn.plot.timeline import panels, probabilities, regimes, series, shade

__all__ = ["panels", "probabilities", "regimes", "series", "shade", "state_colors"]
