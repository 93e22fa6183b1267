"""`fair` on one recording. With no rho to vary, it compares the series with a thinned copy."""

import dataclasses
import functools
import itertools
import math
from typing import Any

import tempgen_jax as tg
from tempgen_jax.reporting import show
from tempgen_jax.studies._framework.recipes import TRAINING, Recipe
from tempgen_jax.studies._framework.recordings import (
    EQUAL_N,
    FEWEST,
    MATCHED,
    SHARE,
    baseline_cosines,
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
    found = {stride: tg.dependence(split.as_series("train")) for stride, split in splits.items()}
    taus = {stride: dependence.tau for stride, dependence in found.items()}
    n_eff, recipe = _most(splits, taus, preset), request.recipe
    held = _validation(recipe, n_eff, taus)
    if recipe.validates:
        # What is left once the most is set aside fixes N_eff. Its own share then leaves more.
        n_eff = _most(_validated(series, context, held), taus, preset)
        held = _validation(recipe, n_eff, taus)
        splits = _validated(series, context, held)
    n = round(n_eff * min(taus.values()))
    if n < FEWEST // 2:
        raise tg.DataError(
            f"{name} is too short to match N_eff: the smaller arm would have {n} targets. "
            f"Use about {math.ceil(FEWEST / max(n, 1))} times as many rows."
        )

    # One step count and one context for every arm, so that only the rows differ.
    training = dataclasses.replace(
        TRAINING,
        steps=preset.recording_steps,
        learning_rate=3e-3,
        schedule="cosine",
        context=context,
    )
    over = [
        {"arm": arm, "stride": stride, "depth": depths, **size, **held[stride]}
        for arm, size in ((MATCHED, {"n_eff": n_eff}), (EQUAL_N, {"n": n}))
        for stride in splits
    ]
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
        "the training targets, with tau estimated on the rows before the test period",
        "depths": depths,
        "context": f"{context:,} rows before every target, whatever the depth",
        "seeds": preset.recording_seeds,
        "model": f"TCN of width {model.width}, kernel {model.kernel_size}, no biases or skips",
        "training": f"Adam at {training.learning_rate} with cosine decay, {training.steps:,} "
        f"steps of {training.chunk} targets in every arm",
        "recipe": recipe.describe(
            "the largest N. The thinned copy takes its share of that same period, so all cells "
            "share training rows and units"
        ),
        "test": f"the last {series.test_fraction:.0%} of the rows, behind a buffer, up to "
        f"{training.test_size:,} targets; losses are in units of the training variance",
    }
    training = recipe.training(dataclasses.replace(training, **held[series.stride]))
    return Design(
        {MAIN: Sweep(series, recipe.model(model), training, over, preset.recording_seeds)},
        context={"recording": name, "strides": strides},
        settings=settings,
        warnings=series.warnings,
        details=functools.partial(baseline_cosines, lambda row: splits[row.stride]),
    )


def _most(splits: dict[int, Any], taus: dict[int, float], preset: Any) -> float:
    """The N_eff to match: the preset's, if each stride holds it."""
    held = min(SHARE * max(splits[stride].n_train, 1) / tau for stride, tau in taus.items())
    return round_down(min(held, max(preset.n_eff, 2 * FEWEST / min(taus.values()))))


def _validation(recipe: Recipe, n_eff: float, taus: dict[int, float]) -> dict[int, dict[str, int]]:
    """Each stride's setting for one period, since equal counts would span unequal ones."""
    largest = math.ceil(n_eff * max(taus.values()))
    return {stride: recipe.validation(math.ceil(largest * min(taus) / stride)) for stride in taus}


def _validated(series: Any, context: int, held: dict[int, dict[str, int]]) -> dict[int, Any]:
    try:
        return {
            stride: tg.split(dataclasses.replace(series, stride=stride), context, **setting)
            for stride, setting in held.items()
        }
    except tg.DataError as error:
        raise tg.DataError(
            f"{series.origin} leaves nothing to train on beside its validation targets. Give more "
            "rows or records, or pass --recipe plain, which needs none."
        ) from error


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
