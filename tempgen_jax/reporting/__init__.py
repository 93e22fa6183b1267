"""Findings with computed verdicts, plots, and the report that a run leaves behind."""

from tempgen_jax.reporting import plot
from tempgen_jax.reporting._details import details_of, show_details
from tempgen_jax.reporting._files import spreadsheet_csv, writable_folder, write_bytes, write_text
from tempgen_jax.reporting._findings import Finding
from tempgen_jax.reporting._labels import in_words, label
from tempgen_jax.reporting._measures import measures
from tempgen_jax.reporting._overview import (
    beats_mean,
    cell_table,
    finished_trials,
    overview,
    trial_warnings,
)
from tempgen_jax.reporting._page.abstract import abstract
from tempgen_jax.reporting._page.write import report
from tempgen_jax.reporting._plots.fonts import image
from tempgen_jax.reporting._plots.forecast import draw_ahead
from tempgen_jax.reporting._plots.race import draw_race
from tempgen_jax.reporting._plots.style import BLUE, GREEN, GREY, ORANGE, guide, legend_above
from tempgen_jax.reporting._text import (
    deciding,
    first_sentence,
    pair_estimates,
    percent,
    show,
    show_estimate,
    show_ratio,
)

__all__ = [
    "BLUE",
    "GREEN",
    "GREY",
    "ORANGE",
    "Finding",
    "abstract",
    "beats_mean",
    "cell_table",
    "deciding",
    "details_of",
    "draw_ahead",
    "draw_race",
    "finished_trials",
    "first_sentence",
    "guide",
    "image",
    "in_words",
    "label",
    "legend_above",
    "measures",
    "overview",
    "pair_estimates",
    "percent",
    "plot",
    "report",
    "show",
    "show_details",
    "show_estimate",
    "show_ratio",
    "spreadsheet_csv",
    "trial_warnings",
    "writable_folder",
    "write_bytes",
    "write_text",
]
