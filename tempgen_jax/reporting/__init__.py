"""Findings with computed verdicts, plots, and the report that a run leaves behind."""

from tempgen_jax.reporting import plot
from tempgen_jax.reporting._files import writable_folder, write_bytes, write_text
from tempgen_jax.reporting._findings import Finding
from tempgen_jax.reporting._overview import cell_table, measures, overview, trial_warnings
from tempgen_jax.reporting._plots import legend_above
from tempgen_jax.reporting._report import report
from tempgen_jax.reporting._text import show, show_estimate

__all__ = [
    "Finding",
    "cell_table",
    "legend_above",
    "measures",
    "overview",
    "plot",
    "report",
    "show",
    "show_estimate",
    "trial_warnings",
    "writable_folder",
    "write_bytes",
    "write_text",
]
