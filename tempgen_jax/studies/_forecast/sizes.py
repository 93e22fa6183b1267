"""What `forecast` reads from a recording before it trains: the sizes that it allows."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

import tempgen_jax as tg
from tempgen_jax.data import in_time
from tempgen_jax.studies._framework.recordings import is_typical, lengths_of, usual_length

FIELDS = {depth: tg.TCN(depth=depth).receptive_field for depth in range(1, 7)}
_SHORTEST = 7  # a context that has room for the smallest hybrid
_CHEAP = 0.9  # of the targets, that a window for ridge alone must leave
_VALIDATION, _MOST_VALIDATION = 0.15, 20_000  # of the targets before the test period
_FEWEST = {"training": 40, "validation": 10, "test": 24}  # targets


class Sizes(NamedTuple):
    """What every model shares, so that all are scored on the same targets in the same units."""

    depth: int
    season: int | None
    context: int
    validation: int
    split: Any
    share: float  # of the training targets that holes leave


def original(series: Any) -> Any:
    """Without the steps that forecasts undo, and those that only fill inputs."""
    lasting = [isinstance(step, tg.BandPass | tg.Resample) for step in series.preprocess]
    kept = max((at + 1 for at, lasts in enumerate(lasting) if lasts), default=0)
    return dataclasses.replace(series, preprocess=series.preprocess[:kept])


def training_rows(series: Any, columns: list[int]) -> Any:
    """Those `columns` before the test period, as a `Series`."""
    seen, names = tg.split(series).as_series("train"), [series.names[at] for at in columns]
    return dataclasses.replace(
        seen, values=seen.values[:, columns], names=names, target=(), exclude=()
    )


def choose(series: Any, leads: int, season: int | None, lags: int) -> Sizes:
    """The longest useful context that leaves most targets, and enough of them in every part.

    Ridge can afford so many `lags`, which may be more than the TCN reads.
    """
    horizon = range(1, leads + 1)
    bare = tg.split(series, 1, horizon)
    validation = int(np.clip(_VALIDATION * bare.n_train, _FEWEST["validation"], _MOST_VALIDATION))
    wanted = max(4 * leads, 2 * (season or 0), FIELDS[3])
    deepest = min((depth for depth in FIELDS if FIELDS[depth] >= wanted), default=max(FIELDS))
    options = [(d, s) for s in dict.fromkeys([season, None]) for d in range(deepest, 0, -1)]
    for depth, kept in options:
        reach = kept + 1 if kept else 0  # with the row before it, a season shows its growth
        context = max(FIELDS[depth], reach, _SHORTEST)
        whole = tg.split(series, context, horizon)
        roomy = is_typical(whole, bare.n_train) and whole.n_test >= 0.8 * bare.n_test
        # A season is worth more test targets than a longer window is.
        if not (roomy or depth == 1 or FIELDS[depth] <= reach):
            continue
        for longer in (min(lags, times * context) for times in (3, 2)):
            wide = tg.split(series, longer, horizon) if longer > context else whole
            if wide.n_train >= _CHEAP * whole.n_train and wide.n_test >= _CHEAP * whole.n_test:
                context, whole = max(longer, context), wide
                break
        try:
            split = tg.split(series, context, horizon, validation)
        except tg.DataError:  # no room for the validation period
            continue
        if split.n_train >= _FEWEST["training"] and split.n_test >= _FEWEST["test"]:
            share = whole.n_train / max(
                np.maximum(lengths_of(whole.as_series("train")) - context - leads + 1, 0).sum(), 1
            )
            return Sizes(depth, kept, context, validation, split, share)
    raise tg.DataError(_too_short(series, leads))


def _too_short(series: Any, leads: int) -> str:
    window, length = (
        _SHORTEST + leads,
        usual_length(series) if in_time(series) else len(series.to_frame()),
    )
    rows = max(
        (window + _FEWEST["test"]) / series.test_fraction,
        (3 * window + 2 * _FEWEST["training"]) / (1 - series.test_fraction),
    )
    text = f"Cannot forecast {leads:,} step{'s' * (leads > 1)} ahead on {series.origin}: "
    shorter = ", or lower --horizon" * (leads > 1)
    if length >= rows and (missing := np.isnan(series.values).any(axis=1).sum()):
        return text + (
            f"{missing:,} of its {len(series.values):,} rows miss a value, which leaves too few "
            f"runs of {window:,} whole rows. Choose fewer columns with --column{shorter}. With "
            f"--preprocess fill:ROWS, runs of {leads:,} are enough: a filled row is an input, but "
            "never a target."
        )
    owner = "its usual record" if in_time(series) else "it"
    return text + (
        f"{owner} has {length:,} rows, and needs about {np.ceil(rows / 10) * 10:,.0f} to train, "
        f"validate and test. Give more rows{shorter}."
    )
