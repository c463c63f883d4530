"""Kernels for the densities and statistics of emissions."""
