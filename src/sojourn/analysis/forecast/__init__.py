"""Forecasts of the states and the observations."""
