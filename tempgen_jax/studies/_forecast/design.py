"""`forecast`: simple rules, ridge, a TCN and their hybrid on one recording, sized from its data."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

import tempgen_jax as tg
from tempgen_jax import mixing
from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.data import in_time, roles, undoing
from tempgen_jax.reporting import show
from tempgen_jax.studies._forecast import sizes
from tempgen_jax.studies._forecast.entrants import DRIFT, MEAN, TCN, Entrants
from tempgen_jax.studies._forecast.findings import analyse
from tempgen_jax.studies._forecast.trial import conduct
from tempgen_jax.studies._framework.recordings import preprocessed_by, read_one, with_test_room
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
_LAGS = 336  # of a ridge on a preset's most values. Its cost grows with their square
_MOST_LAGS = 720
_MANY_CHANNELS = 30


def design(request: Request) -> Design:
    """Every family at several settings, all on the same targets."""
    preset, leads = PRESETS[request.preset], request.horizon or 1
    series, read = _read(request)
    undoing(series.preprocess, series.stride, range(1, leads + 1)).check()  # before any training
    if "test_fraction" not in request.read:
        series = with_test_room(series, leads)
    used = roles(series)
    predicted = [used.columns[at] for at in used.targets or range(used.inputs)]
    names = [series.names[column] for column in predicted]
    seen = sizes.training_rows(series, predicted)
    if request.season is None:
        season = mixing.find_season(sizes.training_rows(sizes.original(series), predicted))
    else:
        season = mixing.Season(request.season, "given") if request.season > 1 else None

    # Named targets make the other channels covariates, which PerChannel would not read.
    apart = len(names) > 1 and used.targets is None
    most = max(preset.values // len(names), _FEWEST_TARGETS)
    copies, inputs = (len(names), 1) if apart else (1, used.inputs)
    affordable = _LAGS * math.sqrt(preset.values / (min(most, len(seen.values)) * copies))
    lags = max(int(min(affordable, _MOST_LAGS)) // inputs, sizes.FIELDS[1])
    size = sizes.choose(series, leads, season and season.rows, lags)
    if request.season and season and not size.season:
        raise tg.SettingsError(
            f"{series.origin} has too few whole rows for a season of {season.rows:,}. Lower "
            "--season, or leave it out."
        )
    n = min(size.split.n_train, most)
    differenced = any(isinstance(step, tg.Difference) for step in series.preprocess)
    entrants = Entrants(
        n=n,
        apart=apart,
        mean=DRIFT if differenced else MEAN,
        season=size.season,
        windows=_windows(min(size.context, lags), size.season or 0),
        penalties=tuple(float(f"{n * copies * share:.1g}") for share in _PENALTIES),
        depths=tuple(sorted({max(size.depth - 2, 1), size.depth})),
        width=preset.width,
        rates=preset.rates,
        context=size.context,
    )
    training = tg.Training(
        steps=preset.steps,
        batch=2,
        chunk=128,
        schedule="cosine",
        horizon=range(1, leads + 1) if leads > 1 else 1,
        context=size.context,
        validation_size=size.validation,
    )
    guess = {"lags": entrants.windows[-1], "centre": True, "penalty": entrants.penalties[0]}
    over = [*entrants.solved(), entrants.tcn(), entrants.hybrid(guess, size.depth)]
    planned = Sweep(series, entrants.model(TCN), training, over, preset.seeds)

    tested = size.split.n_test
    holds = [_holds(one) for one in mixing.diagnose(seen)]
    steps = preprocessed_by(series)
    rates = f"{show(preset.rates)}" if request.seconds is None else "a tuned rate and dropout,"
    settings = {
        "preset": request.preset,
        "recording": f"{', '.join(names)} in {series.origin}: {len(series.values):,} rows. "
        f"{' '.join(series.notes)}{steps}",
        "leads": list(range(1, leads + 1)),
        "season": str(season) if size.season else "none found that the rows allow",
        "context": f"{size.context:,} rows before every forecast, for every model",
        "targets": f"{n:,} of {size.split.n_train:,} for training, {size.validation:,} for "
        f"validation, and {tested:,} for testing from the last {series.test_fraction:.0%}",
        "ridge": f"{show(entrants.windows)} lags, penalties {show(entrants.penalties)}",
        "TCN": f"depths {show(entrants.depths)}, width {preset.width}, from the identity. Adam at "
        f"{rates} with cosine decay, for {preset.steps:,} steps of "
        f"{training.batch * training.chunk} targets, keeping the best weights on validation",
        "hybrid": "the ridge that validation chooses, and such a TCN on what it leaves",
        "seeds": preset.seeds,
    }
    if request.season == 1:
        settings["season"] = "none (given)"
    if request.seconds:
        settings["tuning"] = f"about {request.seconds:g} s, in place of the networks' planned grid"
    if apart:
        settings["channels"] = "each is forecast from its own past, with one set of weights"
    context = {"origin": series.origin, "leads": leads, "holds": holds, "tested": tested}
    # Records with a scale each have no common unit.
    scales = [None] * len(names) if in_time(series) else size.split.scale[predicted].tolist()
    context |= {"scales": scales, "rows": len(seen.values), "records": len(series.starts)}
    return Design(
        {MAIN: planned},
        conduct=functools.partial(conduct, entrants, planned, request.seconds, read),
        context=context | {"differenced": differenced},
        settings=settings,
        warnings=_warnings(series, size, len(names)),
        judges_models=True,
        flags=request.flags(),
    )


def _windows(longest: int, season: int) -> tuple[int, ...]:
    """The shorter one reaches the row before the last season, if that leaves it shorter."""
    return max(longest // 4, season + 1 if season + 1 < longest else 0, 2), longest


def _read(request: Request) -> tuple[Any, dict[str, Any]]:
    """The recording, and the keywords that read a newer file like it."""
    series, columns = read_one(request, "forecast")
    used = roles(series)
    if used.classes or len(used.columns) > used.inputs:
        raise tg.SettingsError(
            "forecast predicts values from their own past, so the target must be an input, and "
            "not labels. For other tasks, write a grid and run it with `tempgen run FILE.toml`."
        )
    read = {key: x for key, x in request.read.items() if key != "preprocess"}  # the model has it
    return series, read | ({"column": columns} if columns else {})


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
    if steps := list(map(str, sizes.original(series).preprocess)):
        text = f"Forecasts and errors are those of the series after {', '.join(steps)}."
        found.append(Caveat(text, Cause.PREPROCESSED, steps=steps))
    if channels > _MANY_CHANNELS:
        text = f"The time grows with the {channels:,} columns. Choose some with --column."
        found.append(Caveat(text, Cause.MANY_CHANNELS, count=channels))
    return found


STUDY = Study(
    "forecast",
    "Which forecaster is best on your recording (--data, --horizon): a simple rule, ridge "
    "regression, a TCN or their hybrid? What comes next?",
    design,
    analyse,
    takes_data=True,
    options=("horizon", "season", "seconds"),
)
