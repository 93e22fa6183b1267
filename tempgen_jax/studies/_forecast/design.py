"""`forecast`: naive, ridge and TCN forecasters on one recording, sized from its data."""

import dataclasses
import functools
import math
from typing import Any, NamedTuple

import numpy as np

import tempgen_jax as tg
from tempgen_jax import mixing
from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.data import in_time, roles
from tempgen_jax.reporting import show
from tempgen_jax.studies._forecast import sizes
from tempgen_jax.studies._forecast.findings import LAST, RIDGE, SEASON, TCN, analyse
from tempgen_jax.studies._forecast.trial import choose_and_rank
from tempgen_jax.studies._framework.study import MAIN, Design, Request, Study, Sweep


class Preset(NamedTuple):
    """The size of a run."""

    seeds: int
    steps: int
    width: int
    rates: tuple[float, ...]
    values: int  # training targets times channels, at most


PRESETS = {
    "quick": Preset(3, 600, 16, (2e-3, 1e-2), 100_000),
    "paper": Preset(5, 3000, 32, (3e-4, 1e-3, 3e-3, 1e-2), 1_000_000),
}
_PENALTIES = (1e-6, 1e-3, 3e-2, 1.0)  # for each row of the regression
_FEWEST_TARGETS = 2000  # that a wide file still trains on
_LAGS = 125  # of a ridge on a preset's most values. Its cost grows with their square
_MANY_CHANNELS = 30


def design(request: Request) -> Design:
    """Every family at several settings, all on the same targets."""
    preset, leads, series = PRESETS[request.preset], request.horizon or 1, _read(request)
    if "test_fraction" not in request.read:
        series = sizes.with_test_room(series, leads)
    used = roles(series)
    predicted = [used.columns[at] for at in used.targets or range(used.inputs)]
    names = [series.names[column] for column in predicted]
    seen = tg.split(series).as_series("train")
    seen = dataclasses.replace(
        seen, values=seen.values[:, predicted], names=names, target=(), exclude=()
    )
    size = sizes.choose(series, leads, sizes.find_season(seen))
    n = min(size.split.n_train, max(preset.values // len(names), _FEWEST_TARGETS))

    # Named targets make the other channels covariates, which PerChannel would not read.
    apart = len(names) > 1 and used.targets is None
    wrap = tg.PerChannel if apart else lambda model: model
    rows, inputs = (n * len(names), 1) if apart else (n, used.inputs)
    affordable = int(_LAGS * math.sqrt(preset.values / rows) / inputs)
    ridge = wrap(tg.Ridge(min(size.context, max(affordable, sizes.FIELDS[1]))))
    tcn = wrap(tg.TCN(depth=size.depth, width=preset.width))
    naive = {LAST: tg.Naive()} | ({SEASON: tg.Naive(size.season)} if size.season else {})
    penalties = [float(f"{rows * share:.1g}") for share in _PENALTIES]
    over = [
        {"model": naive, "n": n},
        {"model": {RIDGE: ridge}, "penalty": penalties, "n": n},
        {"model": {TCN: tcn}, "learning_rate": list(preset.rates), "n": n},
    ]
    training = tg.Training(
        steps=preset.steps,
        batch=2,
        chunk=128,
        schedule="cosine",
        horizon=range(1, leads + 1) if leads > 1 else 1,
        context=size.context,
        validation_size=size.validation,
    )
    tested = size.split.n_test
    holds = [_holds(one) for one in mixing.diagnose(seen)]
    steps = f" Preprocessed by {', '.join(map(str, series.preprocess))}." * bool(series.preprocess)
    settings = {
        "preset": request.preset,
        "recording": f"{', '.join(names)} in {series.origin}: {len(series.values):,} rows. "
        f"{' '.join(series.notes)}{steps}",
        "leads": list(range(1, leads + 1)),
        "season": f"{size.season:,} rows" if size.season else "none found that the rows allow",
        "context": f"{size.context:,} rows before every forecast, for every model",
        "targets": f"{n:,} of {size.split.n_train:,} for training, {size.validation:,} for "
        f"validation, and {tested:,} for testing from the last {series.test_fraction:.0%}",
        "ridge": f"{ridge.receptive_field} lags, penalties {show(penalties)}",
        "TCN": f"depth {size.depth}, width {preset.width}, from the identity. Adam at "
        f"{show(preset.rates)} with cosine decay, for {preset.steps:,} steps of "
        f"{training.batch * training.chunk} targets, keeping the best weights on validation",
        "seeds": preset.seeds,
    }
    if apart:
        settings["channels"] = "each is forecast from its own past, with one set of weights"
    context = {"origin": series.origin, "leads": leads, "holds": holds, "tested": tested}
    # Records with a scale each have no common unit.
    scales = [None] * len(names) if in_time(series) else size.split.scale[predicted].tolist()
    context |= {"scales": scales, "rows": len(seen.values)}
    return Design(
        {MAIN: Sweep(series, tcn, training, over, preset.seeds)},
        details=functools.partial(choose_and_rank, leads, size.season or 0),
        context=context,
        settings=settings,
        warnings=_warnings(series, size, len(names)),
        judges_models=True,
    )


def _read(request: Request) -> Any:
    if len(request.data) != 1:
        raise tg.SettingsError(
            f"Give forecast one recording with --data, not {len(request.data)}. For example: "
            "tempgen run forecast --data sales.csv --horizon 12."
        )
    path, columns = request.data[0], list(request.columns)
    if not columns and "target" not in request.read:
        columns = signals if len(signals := tg.columns(path, **request.read)) > 1 else []
    series = tg.read(path, columns or None, **request.read)
    used = roles(series)
    if used.classes or len(used.columns) > used.inputs:
        raise tg.SettingsError(
            "forecast predicts values from their own past, so the target must be an input, and "
            "not labels. For other tasks, write a grid and run it with `tempgen run FILE.toml`."
        )
    return series


def _holds(diagnosis: Any) -> dict[str, Any]:
    found = diagnosis.found
    return {
        "column": found.column,
        "values": int(found.n - found.n_missing),
        "n_eff": float(found.n_eff),
        "interval": [float(end) for end in found.interval],
        "reliable": bool(found.reliable),
        "doubts": list(found.warnings),
    }


def _warnings(series: Any, size: sizes.Sizes, channels: int) -> list[Caveat]:
    found = list(series.warnings)
    if size.share < 0.8 and np.isnan(series.values).any():
        text = (
            f"Holes leave only {math.floor(100 * size.share)}% of the training rows as targets. So "
            "the results describe the unbroken runs. Bridge short holes with --preprocess "
            "fill:ROWS."
        )
        found.append(Caveat(text, Cause.FEW_TARGETS, share=size.share))
    if series.preprocess:
        text = "Forecasts and errors are those of the series after --preprocess."
        found.append(Caveat(text, Cause.PREPROCESSED, steps=list(map(str, series.preprocess))))
    if channels > _MANY_CHANNELS:
        text = f"The time grows with the {channels:,} columns. Choose some with --column."
        found.append(Caveat(text, Cause.MANY_CHANNELS, count=channels))
    return found


STUDY = Study(
    "forecast",
    "Which forecaster is best on your recording (--data, --horizon): the last value, the last "
    "season, ridge regression or a TCN?",
    design,
    analyse,
    takes_data=True,
    takes_horizon=True,
)
