"""`fair` on one recording. With no rho to vary, it compares the series with a thinned copy."""

import dataclasses
import functools
import itertools
import math
from typing import Any

import tempgen_jax as tg
from tempgen_jax.reporting import (
    show,
)
from tempgen_jax.studies._framework.stretches import (
    EQUAL_N,
    FEWEST,
    MATCHED,
    SHARE,
    baseline_waves,
    equal_steps,
    has_room,
    is_typical,
    round_down,
)
from tempgen_jax.studies._framework.study import MAIN, Design, Request, Sweep

_THINNINGS = (4, 2)  # factors on the recording's own stride, in order of preference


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

    training = equal_steps(preset.recording_steps, context)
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
        details=functools.partial(baseline_waves, lambda row: splits[row.stride]),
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
        if enough and (deepest == 1 or is_typical(splits[thin], tg.split(copies[thin]).n_train)):
            return [*(depth for depth in wanted if depth < deepest), deepest], context, splits
    rows = math.ceil(min(strides) * (FEWEST + 10) / series.test_fraction / 100) * 100
    raise tg.DataError(
        f"Cannot run fair on {name} ({len(series.values):,} rows).{refusal} It is too short "
        f"unless it holds about {rows:,} varying rows, with few missing."
    )
