"""Plots of a recording, of training and forecasts, and of a sweep's means over seeds.

A plot of one panel draws on the axis that it is given, or on a new figure, and returns the axis.
None touches pyplot or `rcParams`. Groups differ in colour, marker and dashes.
"""

from tempgen_jax.reporting._plots.diagnosis import diagnosis
from tempgen_jax.reporting._plots.forecast import forecast
from tempgen_jax.reporting._plots.learning import learning_curves
from tempgen_jax.reporting._plots.means import compare, curves, findings
from tempgen_jax.reporting._plots.monitor import monitor
from tempgen_jax.reporting._plots.race import race
from tempgen_jax.reporting._plots.series import autocorrelation, series
from tempgen_jax.reporting._plots.style import figure

__all__ = [
    "autocorrelation",
    "compare",
    "curves",
    "diagnosis",
    "figure",
    "findings",
    "forecast",
    "learning_curves",
    "monitor",
    "race",
    "series",
]
