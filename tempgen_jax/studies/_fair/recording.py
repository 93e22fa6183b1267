"""`fair` on one recording. With no rho to vary, it compares the series with a thinned copy."""

import dataclasses
import itertools
import math
from typing import Any

import pandas as pd

import tempgen_jax as tg
from tempgen_jax.reporting import (
    Finding,
    cell_table,
    finished_trials,
    show,
    show_estimate,
    trial_warnings,
)
from tempgen_jax.studies._framework.paired import reduction, saving
from tempgen_jax.studies._framework.stretches import (
    EQUAL_N,
    FEWEST,
    MATCHED,
    SHARE,
    has_room,
    overlap,
    round_down,
)
from tempgen_jax.studies._framework.study import MAIN, Analysis, Design, Record, Request, Sweep

_THINNINGS = (4, 2)  # factors on the recording's own stride, in order of preference
_CONTRAST = 1.2  # the least ratio of autocorrelation times that counts as less dependent


def design(request: Request, model: Any, preset: Any) -> Design:
    """Both strides at matched N_eff and at equal N, as large and deep as the recording allows."""
    if len(request.data) != 1:
        raise tg.SettingsError(f"Give fair one recording with --data, not {len(request.data)}.")
    columns = list(request.columns)
    series = tg.read(request.data[0], columns or None, **request.read)
    name = f"{', '.join(series.names)} in {series.origin}"
    depths, context, splits = _choose(series, model, preset.depths, name)
    found = {stride: tg.dependence(split.train) for stride, split in splits.items()}
    taus = [dependence.tau for dependence in found.values()]
    held = min(SHARE * splits[stride].n_train / found[stride].tau for stride in splits)
    n_eff = round_down(min(held, max(preset.n_eff, 2 * FEWEST / min(taus))))
    n = round(n_eff * min(taus))
    if n < FEWEST // 2:
        raise tg.DataError(
            f"{name} is too short to match N_eff: the smaller arm would have {n} targets. "
            f"Use about {math.ceil(FEWEST / max(n, 1))} times as many rows."
        )

    # One step count for every arm, so that only the rows differ between the two comparisons.
    training = tg.Training(
        steps=preset.recording_steps, learning_rate=3e-3, schedule="cosine", context=context
    )
    shared = {"stride": list(splits), "depth": depths}
    over = [{"arm": MATCHED, **shared, "n_eff": n_eff}, {"arm": EQUAL_N, **shared, "n": n}]
    strides = [
        {"stride": stride, "training targets": split.n_train, "test targets": split.n_test}
        | {"tau": float(found[stride].tau), "reliable": bool(found[stride].reliable)}
        | {"reasons": list(found[stride].warnings)}
        for stride, split in splits.items()
    ]
    settings = {
        "preset": request.preset,
        "recording": f"{name}: {len(series.values):,} rows. {' '.join(series.notes)}",
        "strides": list(splits),
        "sizes": f"N_eff {show(n_eff)} when matched, N {n:,} when equal; at most {SHARE:.0%} of "
        "the training targets, with tau estimated on the training rows",
        "depths": depths,
        "context": f"{context:,} rows before every target, whatever the depth",
        "seeds": preset.recording_seeds,
        "model": f"TCN of width {model.width}, kernel {model.kernel_size}, no biases or skips",
        "training": f"Adam at {training.learning_rate} with cosine decay, {training.steps:,} "
        f"steps of {training.chunk} targets in every arm",
        "test": f"the last {series.test_fraction:.0%} of the rows, behind a buffer; losses are in "
        "units of the training variance",
    }
    return Design(
        {MAIN: Sweep(series, model, training, over, preset.recording_seeds)},
        context={"recording": name, "strides": strides},
        settings=settings,
        warnings=series.warnings,
    )


def _choose(
    series: Any, model: Any, wanted: tuple[int, ...], name: str
) -> tuple[list[int], int, dict[int, Any]]:
    """The deepest models, then the widest stride, whose windows leave enough targets."""
    refusal, full, strides = "", series.stride, [series.stride * factor for factor in _THINNINGS]
    for deepest, thin in itertools.product(range(max(wanted), 0, -1), strides):
        context = dataclasses.replace(model, depth=deepest).receptive_field
        copies = {stride: dataclasses.replace(series, stride=stride) for stride in (full, thin)}
        try:
            splits = {stride: tg.split(copy, context) for stride, copy in copies.items()}
        except tg.DataError as error:
            refusal = f" {error}"
            continue
        refusal = ""
        enough = all(map(has_room, splits.values()))
        # A long window over scattered gaps would leave only the unusually complete stretches.
        if enough and (deepest == 1 or splits[thin].n_train >= tg.split(copies[thin]).n_train / 2):
            return [*(depth for depth in wanted if depth < deepest), deepest], context, splits
    rows = math.ceil(min(strides) * (FEWEST + 10) / series.test_fraction / 100) * 100
    raise tg.DataError(
        f"Cannot run fair on {name} ({len(series.values):,} rows).{refusal} It is too short "
        f"unless it holds about {rows:,} varying rows, with few missing."
    )


def analyse(record: Record) -> Analysis:
    """The comparisons, and whether the model is worth more than repeating the last value."""
    table, name = record.tables[MAIN], record.context["recording"]
    table = table.assign(abs_gap=table["gap"].abs())
    full, thin = record.context["strides"]
    arms = {arm: _comparison(table, arm, full, thin) for arm in (MATCHED, EQUAL_N)}
    skill = _skill(table, full["stride"])
    stretches = _stretches(table)
    warnings = [
        f"N_eff is unreliable at stride {stride['stride']}. {' '.join(stride['reasons'])}"
        for stride in (full, thin)
        if not stride["reliable"] and not _said(stride["reasons"], record.warnings)
    ]
    warnings += [
        f"Thinning also lengthens the horizon: at stride {thin['stride']} the model forecasts "
        f"{thin['stride']} rows ahead. That task differs, so dependence is not the only change.",
        f"The training stretches of two seeds overlap by up to {stretches['overlap'].max():.0%} "
        "on average, and all seeds share one test stretch. The intervals therefore describe "
        "this recording, and are too narrow for another like it.",
    ]
    axes = ["arm", "stride", "depth"]
    columns = ["train_loss", "test_loss", "persistence_loss", "mean_loss", "gap"]
    return Analysis(
        f"Does dependence shrink the gap on {name}?",
        _summary(skill, arms, full["stride"], thin["stride"]),
        [skill, *arms.values()],
        [*warnings, *trial_warnings(table, axes)],
        _figures(table),
        {
            "What the recording holds": pd.DataFrame(
                {key: value for key, value in stride.items() if key != "reasons"}
                | {"tau": show(stride["tau"])}
                | {"N_eff": show(stride["training targets"] / stride["tau"])}
                for stride in (full, thin)
            ),
            "Training stretches": stretches.assign(
                n_eff=stretches["n_eff"].map(show),
                overlap=stretches["overlap"].map("{:.0%}".format),
            ),
            "Each cell": cell_table(table, axes, columns),
        },
    )


def _said(reasons: list[str], warnings: Any) -> bool:
    """Whether the sweep has already warned of every reason."""
    return all(any(reason in warning for warning in warnings) for reason in reasons)


def _comparison(table: Any, arm: str, full: dict[str, Any], thin: dict[str, Any]) -> Finding:
    withheld = ""
    if arm == MATCHED and not (full["reliable"] and thin["reliable"]):
        withheld = "N_eff is unreliable, so the arms may not be matched. The warnings say why."
    elif full["tau"] < _CONTRAST * thin["tau"]:
        withheld = "Thinning does not make this series clearly less dependent."
    return Finding(
        f"At {arm}, the series has a smaller absolute gap than its less dependent, thinned copy.",
        reduction(table[table["arm"] == arm], "abs_gap", "stride", thin["stride"], full["stride"]),
        expected="above",
        percent=True,
        note=f"The reduction in |test loss - training loss| from stride {thin['stride']} (tau "
        f"{show(thin['tau'])}) to stride {full['stride']} (tau {show(full['tau'])}), with a 95% "
        "interval, paired by seed. The paper's figure is for AR(1), so only the direction is "
        "judged.",
        withheld=withheld,
    )


def _skill(table: Any, stride: int) -> Finding:
    trials = table[(table["arm"] == MATCHED) & (table["stride"] == stride)]
    by_seed = finished_trials(trials).groupby("seed")[["test_loss", "persistence_loss"]].mean()
    model, last = by_seed["test_loss"], by_seed["persistence_loss"]
    return Finding(
        "The TCN beats repeating the last value.",
        saving(model, last),
        expected="above",
        percent=True,
        note=f"The reduction in test loss, from {show(last.mean())} to {show(model.mean())}, at "
        f"stride {stride} and matched N_eff, over all depths.",
    )


def _stretches(table: Any) -> Any:
    cells = table.drop_duplicates(["arm", "stride", "seed"]).groupby(["arm", "stride"], sort=False)
    return pd.DataFrame(
        {"arm": arm, "stride": stride, "n": cell["n"].iloc[0], "n_eff": cell["n_eff"].iloc[0]}
        | {"overlap": overlap(cell["train_start"], cell["train_stop"])}
        for (arm, stride), cell in cells
    )


def _summary(skill: Finding, arms: dict[str, Finding], full: int, thin: int) -> str:
    verb = {"supported": "beats", "contradicted": "does worse than"}.get(
        skill.direction or "", "is not clearly better than"
    )
    text = (
        f"The TCN {verb} repeating the last value: it reduces the test loss by "
        f"{show_estimate(skill.ours, percent=True)}."
    )
    for arm, finding in arms.items():
        text += (
            f" At {arm}, going from stride {thin} to {full} reduces the absolute gap by "
            f"{show_estimate(finding.ours, percent=True)}, so the claim is {finding.direction}."
            f" {finding.withheld}"
        ).rstrip()
    return f"{text} Thinning also lengthens the horizon, which can change the gap by itself."


def _figures(table: Any) -> dict[str, tuple[Any, str]]:
    baselines = {"persistence_loss": "last value", "mean_loss": "predicting the mean"}
    return {
        "test_loss": (
            tg.plot.compare(
                table, "arm", "test_loss", by=["stride", "depth"], beside=baselines, log=True
            ),
            "Test loss in units of the training variance, beside two forecasts that need no model.",
        ),
        "gap": (
            tg.plot.compare(table, "arm", "gap", by=["stride", "depth"]),
            "Test loss minus training loss. On a recording it also holds any drift between the "
            "training stretch and the later test stretch, so it can be negative.",
        ),
    }
