"""From a trial's raw measurements to its columns of the table, in float64, and to its arrays."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from tempgen_jax import bounds
from tempgen_jax._windows import reach_of
from tempgen_jax.data import in_time
from tempgen_jax.errors import SettingsError
from tempgen_jax.models import TCN
from tempgen_jax.sweeps._design.cells import Cell, Experiment, Trial
from tempgen_jax.sweeps._design.sources import Recorded
from tempgen_jax.sweeps._engine.planner import Job
from tempgen_jax.sweeps._engine.trial import PARTS
from tempgen_jax.training import check_steps

_NORMS = (
    "l21_sum",
    "log_frobenius_product",
    "log_l21_product",
    "log_spectral_product",
    "log_path_norm",
)
_MIN_ANCHORS = 2
_TAKEN = ("train_loss", "train_start", "train_stop", "test_size", "test_fraction")
_OURS = (
    *("seed", "n", "n_eff", "steps", "trial", "status", "kept_step", "output_spread", *_NORMS),
    *("gap", "gap_cv", "gap_clipped", "gap_bound", "bound_v1", "bound_note", "excess_risk"),
    *("persistence_loss", "mean_loss", "best_loss", "best_gap"),
    *("rademacher", "rademacher_se", "rademacher_note"),
)


def metric_columns(experiment: Experiment) -> list[str]:
    """A column that each metric gives every trial. One that would hide another is refused."""
    for name, _ in experiment.metrics:
        for column in (f"{part}_{name}" for part in PARTS):
            if column in (*_TAKEN, *experiment.axes):
                raise SettingsError(
                    f"The metric {name!r} would make a column {column}, which has a meaning "
                    "already. Give it another name."
                )
    return [f"test_{name}" for name, _ in experiment.metrics]


def check_measures(names: Collection[str], axes: Collection[str]) -> None:
    """Refuse a measure that would hide another column, or one that a later sweep may add."""
    for name in names:
        if name in axes:
            raise SettingsError(
                f"{name!r} would be both an axis and a measure. Give the measure another name, or "
                f'write the axis with its part, as in "model.{name}".'
            )
        if name in _OURS or name.startswith(tuple(f"{part}_" for part in PARTS)):
            raise SettingsError(
                f"The measure {name!r} has a name that the table keeps for its own columns, as it "
                "does all that start with train_, test_ or validation_. Give it another."
            )


def measure_columns(job: Job, found: dict[str, Any], status: str) -> dict[str, float]:
    """Those of the job's measures, in the order that they were given."""
    ok = status == "ok"
    return {x.name: float(found["measures"][x.name]) if ok else math.nan for x in job.measures}


def anchor_spacing(cell: Cell) -> int:
    """The distance between the targets that the bound treats as independent."""
    if cell.source.envelope is None:
        return cell.n + 1
    reach = reach_of(cell.model.receptive_field, cell.task.leads[-1])
    return bounds.anchor_spacing(cell.n, reach, cell.source.envelope)


def columns(trial: Trial, found: dict[str, Any]) -> dict[str, Any]:
    """The measured columns of `trial`. Those of a diverged model are NaN."""
    raw = {name: float(x) for name, x in found.items() if getattr(x, "shape", None) == ()}
    for index, part in enumerate(PARTS[: len(found["means"]["model"])]):
        raw |= {f"{part}_{name}": float(x[index]) for name, x in found["means"].items()}
    cell, diverged = trial.cell, bool(raw["diverged"])
    gap = raw["test_model"] - raw["train_model"]
    best_loss = raw.get("test_best", math.nan)
    best_gap = best_loss - raw.get("train_best", math.nan)
    bound, note = (math.nan, "the trial diverged") if diverged else _gap_bound(cell, raw)
    of_model = {"train_loss": raw["train_model"], "test_loss": raw["test_model"]}
    if "validation_model" in raw:
        of_model |= {"validation_loss": raw["validation_model"], "kept_step": int(raw["kept_step"])}
    of_model |= {name.replace(":", "", 1): raw[name] for name in sorted(raw) if ":" in name}
    of_model |= {
        "gap": gap,
        "gap_cv": gap - best_gap,
        "excess_risk": raw["test_model"] - best_loss,
        "gap_clipped": raw["test_clipped"] - raw["train_clipped"],
        "gap_bound": bound,
        "bound_v1": _first_version(cell, raw),
        "output_spread": raw["spread"],
    } | {name: raw[name] for name in _NORMS}
    of_data = {
        "persistence_loss": raw.get("test_persistence", math.nan),
        "mean_loss": raw["test_mean"],
    }
    start, stop, _, part = trial.stretches[0]
    if part is not None:
        of_data |= {
            "train_start": int(part.rows[start]),
            "train_stop": int(part.rows[stop - 1]) + 1,
        }
    else:
        of_data |= {"best_loss": best_loss, "best_gap": best_gap}
    if diverged:
        of_model = dict.fromkeys(of_model, math.nan)
    return {"status": "diverged" if diverged else "ok", **of_model, **of_data, "bound_note": note}


def arrays(trial: Trial, raw: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """What is kept beside a trial's columns."""
    cell, kept = trial.cell, {}
    if len(raw["curve"]):
        steps = check_steps(cell.training, cell.steps)
        kept["curve"] = np.c_[steps, raw["curve"]][np.unique(steps, return_index=True)[1]]
    if not cell.task.classes:
        squared, absolute = raw["errors"]
        lead, channel = np.meshgrid(cell.task.leads, range(squared.shape[1]), indexing="ij")
        kept["errors"] = np.stack([lead, channel, squared, absolute], axis=-1).reshape(-1, 4)
    if "losses" in raw and isinstance(cell.source, Recorded):
        test = trial.stretches[1]
        rows = cell.source.targets(test, cell.training)
        kept["losses"] = raw["losses"][rows - test.start]
        kept |= {name: raw[name] for name in ["original_losses"] if name in raw}
        # Their places among the test rows, as the first and the length of each unbroken run.
        firsts = np.flatnonzero(np.diff(rows, prepend=-2) > 1)
        kept["targets"] = np.c_[rows[firsts], np.diff(firsts, append=len(rows))]
    return kept


def _gap_bound(cell: Cell, raw: dict[str, float]) -> tuple[float, str]:
    if reason := bounds.uncovered(cell.model, cell.task):
        return math.nan, reason
    if isinstance(cell.source, Recorded) and in_time(cell.source.series):
        return math.nan, "the records share their times, so their anchors are not apart"
    if cell.source.envelope is None:
        return math.nan, f"{cell.source.name} has no envelope, so its mixing rate is unknown"
    if failure := getattr(cell.source.envelope, "failure", None):
        return math.nan, failure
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
    model, envelope = cell.model, cell.source.envelope
    if not isinstance(model, TCN) or envelope is None:
        return math.nan
    return bounds.first_version_curve(
        raw["l21_max"], model.depth, model.kernel_size, cell.task.inputs, cell.n, envelope[0]
    )
