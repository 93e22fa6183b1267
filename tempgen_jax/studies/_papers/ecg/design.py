"""`ecg`: the PhysioNet experiment of Gahtan and Bronstein (arXiv 2508.06066)."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

import tempgen_jax as tg
from tempgen_jax import mixing
from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.reporting import show
from tempgen_jax.studies._framework import recipes
from tempgen_jax.studies._framework.checkpoints import Keep
from tempgen_jax.studies._framework.recipes import Recipe
from tempgen_jax.studies._framework.recordings import baseline_cosines
from tempgen_jax.studies._framework.study import MAIN, Design, Request, Study, Sweep
from tempgen_jax.studies._papers.ecg.findings import LAGS, analyse
from tempgen_jax.studies._papers.ecg.records import load, with_roles
from tempgen_jax.training import usable_rows


class Preset(NamedTuple):
    """The size of a run."""

    seeds: int
    steps: int
    per_database: int  # records to download
    test_size: int = 50_000
    sizes: tuple[int, ...] = (512, 1024, 2048, 4096, 8192, 16384)
    depths: tuple[int, ...] = (2, 4, 8)


PRESETS = {"quick": Preset(6, 600, 2), "paper": Preset(12, 1000, 5)}
_FEWEST_SIZES = 3
_STRIP_SECONDS = 4


def design(request: Request) -> Design:
    """N by depth on one lead, with every model scored on the same targets."""
    preset, recipe = PRESETS[request.preset], request.recipe
    model = recipe.model(dataclasses.replace(recipes.NETWORK, width=32, kernel_size=5))
    context = dataclasses.replace(model, depth=max(preset.depths)).receptive_field
    records = load(request, preset.per_database, preset.test_size)
    series, whole = records.series, tg.split(records.series, context)
    rate = series.prepared().rate
    sizes, split = _sizes(series, whole, context, preset.sizes, recipe)
    warnings = records.warnings
    if len(sizes) < len(preset.sizes):
        text = f"N stops at {sizes[-1]:,}. There are {split.n_train:,} training targets."
        warnings.append(Caveat(text, Cause.FEW_TARGETS, n=sizes[-1], targets=split.n_train))
    training = dataclasses.replace(
        recipes.TRAINING,
        steps=preset.steps,
        learning_rate=5e-3,
        schedule="cosine",
        context=context,
        test_size=preset.test_size,
    )
    training = dataclasses.replace(training, **recipe.validation(sizes[-1]))
    targets = _targets(split.test, split.test_filled, context)[: preset.test_size]
    scale, found = float(split.scale[0]), tg.dependence(whole.as_series("train"))
    strip = split.test[targets[0] - context :][: round(_STRIP_SECONDS * rate)]
    facts = {
        "records": with_roles(records, split),
        "rate": rate,
        "unit": records.unit or "file units",
        "scale": scale,
        "strip": [None if np.isnan(x) else float(x) * scale for x in strip[:, 0]],
        "tau": float(found.tau),
        "reliable": bool(found.reliable),
        "reasons": list(found.warnings),
        "kernel": model.kernel_size,
        "mixing constant": float(mixing.fit_envelope(whole.train)[0]),
    }
    named = ", ".join(f"{r['record']} ({r['lead']}, {r['chosen as']})" for r in records.described)
    side = "records" if len(records.described) > 1 else "record, behind a buffer"
    settings = {
        "preset": request.preset,
        "records": named,
        "reading": " ".join(series.notes),
        "preprocessing": f"{', '.join(map(str, series.preprocess))} at {rate:g} Hz, then scaled by "
        "the training rows. The filter is causal and a gap holds its last value, since a "
        "zero-phase filter or interpolation would show the model its targets",
        "task": f"predict the next sample, {show(1000 / rate)} ms ahead",
        "N": sizes,
        "depths": list(preset.depths),
        "context": f"{context:,} samples before every target, whatever the depth",
        "seeds": preset.seeds,
        "model": f"TCN of width {model.width}, kernel {model.kernel_size}, no biases or skips",
        "training": f"Adam at {training.learning_rate} with cosine decay, {preset.steps:,} steps "
        f"of {training.chunk} targets at every N",
        "recipe": recipe.describe("the largest N, so all cells share training rows and units"),
        "test": f"{len(targets):,} targets from the last {series.test_fraction:.0%} of the {side}",
        "not published, so ours": "records, leads, split, width, dilations, optimiser and steps",
    }
    over = {"depth": list(preset.depths), "n": sizes}
    linear = _linear_baseline(split, context, targets)
    return Design(
        {MAIN: Sweep(series, model, recipe.training(training), over, preset.seeds)},
        compute=functools.partial(_with_linear_loss, linear),
        details=functools.partial(baseline_cosines, lambda _: split, linear_loss=linear),
        context=facts,
        settings=settings,
        warnings=warnings,
        judges_models=True,
    )


def _sizes(
    series: Any, whole: Any, context: int, wanted: tuple[int, ...], recipe: Recipe
) -> tuple[list[int], Any]:
    """Each N that fits beside the validation targets of the largest, and the split for those."""
    for largest in reversed(wanted[_FEWEST_SIZES - 1 :]):
        with contextlib.suppress(tg.DataError):  # no room to validate
            held = recipe.validation(largest)
            split = tg.split(series, context, **held) if held else whole
            if largest <= split.n_train and wanted[0] <= split.n_test:
                return [n for n in wanted if n <= largest], split
    least = wanted[_FEWEST_SIZES - 1]
    more = "".join(
        f", and {size:,} more behind a buffer to validate on"
        for size in recipe.validation(least).values()
    )
    raise tg.DataError(
        f"{series.origin} is too short: it has {whole.n_train:,} training and {whole.n_test:,} "
        f"test targets that follow {context:,} unbroken samples. ecg needs {least:,} and "
        f"{wanted[0]:,}{more}. Give a longer record."
    )


def _linear_baseline(split: Any, context: int, targets: np.ndarray) -> Callable[[Any], np.ndarray]:
    """From a trial's row to the test losses of least squares, fitted to that trial's targets."""
    usable = _targets(split.train, split.train_filled, context)
    rows, (inputs, wanted) = split.train_rows[usable], _lagged(split.test, targets)

    @functools.cache
    def weights(stop: int, n: int) -> np.ndarray:
        own = usable[: np.searchsorted(rows, stop)][-n:]
        return np.linalg.lstsq(*_lagged(split.train, own), rcond=None)[0]

    return lambda row: (inputs @ weights(row.train_stop, row.n) - wanted) ** 2


def _with_linear_loss(
    linear: Callable[[Any], Any], results: Mapping[str, Any], keep: Keep
) -> dict[str, Any]:
    table = results[MAIN].table
    found = [keep(row.trial, lambda row=row: linear(row).mean()) for row in table.itertuples()]
    return {MAIN: table.assign(linear_loss=found)}


def _targets(rows: np.ndarray, filled: np.ndarray, context: int) -> np.ndarray:
    return np.flatnonzero(np.asarray(usable_rows(rows, context)) & ~filled)


def _lagged(rows: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    windows = rows[targets[:, None] - np.arange(LAGS + 1), 0].astype(np.float64)
    return windows[:, 1:], windows[:, 0]


STUDY = Study(
    "ecg",
    "How the gap and the weight norms of a TCN scale with N and depth on ECG records: yours "
    "(--data), or MIT-BIH and Fantasia, which it downloads.",
    design,
    analyse,
    takes_data=True,
    takes_recipe=True,
)
