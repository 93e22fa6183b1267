"""From a trial's raw measurements to its columns of the table, in float64."""

import math
from typing import Any

from tempgen_jax import bounds
from tempgen_jax._windows import reach_of
from tempgen_jax.models import TCN
from tempgen_jax.sweeps._design.cells import Cell, Trial
from tempgen_jax.sweeps._design.sources import Recorded

_NORMS = (
    "l21_sum",
    "log_frobenius_product",
    "log_l21_product",
    "log_spectral_product",
    "log_path_norm",
)
_MIN_ANCHORS = 2


def anchor_spacing(cell: Cell) -> int:
    """The distance between the targets that the bound treats as independent."""
    reach = reach_of(cell.model.receptive_field, cell.training.horizon)
    return bounds.anchor_spacing(cell.n, reach, cell.source.envelope)


def columns(trial: Trial, raw: dict[str, float]) -> dict[str, Any]:
    """The measured columns of `trial`. Those of a diverged model are NaN."""
    cell, diverged = trial.cell, bool(raw["diverged"])
    gap = raw["test_model"] - raw["train_model"]
    best_loss = raw.get("test_best", math.nan)
    best_gap = best_loss - raw.get("train_best", math.nan)
    bound, note = (math.nan, "the trial diverged") if diverged else _gap_bound(cell, raw)
    of_model = {
        "train_loss": raw["train_model"],
        "test_loss": raw["test_model"],
        "gap": gap,
        "gap_cv": gap - best_gap,
        "excess_risk": raw["test_model"] - best_loss,
        "gap_clipped": raw["test_clipped"] - raw["train_clipped"],
        "gap_bound": bound,
        "bound_v1": _first_version(cell, raw),
    } | {name: raw[name] for name in _NORMS}
    of_data = {"persistence_loss": raw["test_persistence"], "mean_loss": raw["test_mean"]}
    if isinstance(cell.source, Recorded):
        start, stop = cell.source.stretch(trial.seed, cell.n, cell.training)
        rows = cell.source.split.train_rows
        of_data |= {"train_start": int(rows[start]), "train_stop": int(rows[stop - 1]) + 1}
    else:
        of_data |= {"best_loss": best_loss, "best_gap": best_gap}
    if diverged:
        of_model = dict.fromkeys(of_model, math.nan)
    return {"status": "diverged" if diverged else "ok", **of_model, **of_data, "bound_note": note}


def _gap_bound(cell: Cell, raw: dict[str, float]) -> tuple[float, str]:
    if reason := bounds.uncovered(cell.model, cell.source.channels):
        return math.nan, reason
    spacing = anchor_spacing(cell)
    anchors = cell.n // spacing
    if anchors < _MIN_ANCHORS:
        return math.nan, f"too few anchors: {anchors} at a spacing of {spacing}"
    depth, field = getattr(cell.model, "depth", 0), cell.model.receptive_field
    value = bounds.anchor_gap_bound(
        raw["log_tap_product"], raw["input_scale"], anchors, depth, field
    )
    return value, f"{'vacuous; ' if value >= 1 else ''}{anchors} anchors; {cell.source.beta_label}"


def _first_version(cell: Cell, raw: dict[str, float]) -> float:
    model, source = cell.model, cell.source
    if not isinstance(model, TCN):
        return math.nan
    return bounds.first_version_curve(
        raw["l21_max"], model.depth, model.kernel_size, source.channels, cell.n, source.envelope[0]
    )
