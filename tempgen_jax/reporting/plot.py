"""Plots of a sweep's table: means with 95% intervals over seeds.

Each plot draws on the axis that it is given, or on a new figure, and returns the axis. None
touches pyplot or `rcParams`. Groups differ in both colour and marker.
"""

from tempgen_jax.reporting._plots import compare, curves, figure, findings

__all__ = ["compare", "curves", "figure", "findings"]
