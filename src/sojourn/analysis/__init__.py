"""From a fitted model to a decision: selection, uncertainty, residuals and forecasts."""
