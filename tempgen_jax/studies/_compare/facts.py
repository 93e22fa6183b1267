"""What `compare` keeps of each series, so that its report needs no data file."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from tempgen_jax import mixing
from tempgen_jax.data import in_time
from tempgen_jax.stats import over_time

_POINTS = 600  # of a stored curve
_BEAT_SECONDS = (0.25, 2.0)
_SPANS = (("years", 31_557_600), ("days", 86_400), ("h", 3600), ("min", 60))


def measure(label: str, series: Any, split: Any) -> dict[str, Any]:
    """The facts of one series, as JSON values. Dependence is that of the training rows."""
    prepared = series.prepared()
    values = prepared.values[:, 0]
    (diagnosis,) = mixing.diagnose(seen := split.as_series("train"))
    found, period = diagnosis.found, diagnosis.period
    train = split.train[:, 0].astype(float)
    rows = seen.to_frame().iloc[:, 0].astype(float)  # a panel's are reduced by their index
    moves = rows.groupby(level="id").diff() if rows.index.nlevels > 1 else rows.diff()
    tested, (changes, freedom) = split.n_test, over_time.relative_error(moves**2)
    last_lag = min(math.ceil(3.5 * period if period else max(3 * found.tau, 30)), len(train) // 2)
    lags = np.unique(np.linspace(0, last_lag, 2 * _POINTS).astype(int))
    starts = np.arange(0, len(values), math.ceil(len(values) / _POINTS))
    first = int(np.argmax(~np.isnan(values)))
    excerpt = min(math.ceil(4 * period) if period else _POINTS // 2, 4 * _POINTS)
    return {
        "label": label,
        "unit": series.units.get(series.names[0], ""),
        "rate": prepared.rate,
        "stride": series.stride,
        "rows": len(values),
        "missing": int(np.isnan(values).sum()),
        "targets": split.n_train,
        "test_targets": tested,
        "scale": None if in_time(series) else float(split.scale[0]),  # each record has its own
        "scaling": series.scaling,
        "tau": float(found.tau),
        "n_eff": float(found.n_eff),
        "interval": [float(end) for end in found.interval],
        "reliable": bool(found.reliable),
        "doubts": list(found.warnings),
        "reasons": sorted(diagnosis.reasons),
        "period": period and float(period),
        "noise": {  # relative standard errors, each with its degrees of freedom
            "train": [changes, freedom],
            # A test period may be too short to show how far its own level can wander.
            "test": [changes * math.sqrt(split.n_train / tested), freedom],
            "scale": list(over_time.relative_error(rows**2)),
        },
        "outline": _curves(
            starts, np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)
        ),
        "excerpt": _curves(np.arange(len(values))[first:][:excerpt], values[first:][:excerpt]),
        "correlation": _curves(lags, mixing.autocorrelation(train, last_lag)[lags]),
    }


def length(rows: float, facts: Mapping[str, Any]) -> str:
    """A number of rows, with its duration and its number of cycles where they are known."""
    also = [duration(rows / facts["rate"])] if facts["rate"] else []
    if facts["period"] and rows >= 2 * facts["period"]:
        also.append(f"{rows / facts['period']:,.0f} {'beats' if has_beats(facts) else 'cycles'}")
    count = f"{rows:,.0f}" if rows >= 10 else f"{rows:.3g}"
    return f"{count} rows" + (f" ({', '.join(also)})" if also else "")


def sampling(facts: Mapping[str, Any]) -> str:
    """The sampling rate in words."""
    if not (rate := facts["rate"]):
        return "rate unknown"
    return f"{rate:g} Hz" if rate >= 1 else f"a row every {duration(1 / rate)}"


def duration(seconds: float) -> str:
    """A time in a unit that suits it."""
    for unit, size in _SPANS:
        if seconds >= 2 * size:
            return f"{seconds / size:,.1f} {unit}".replace(".0 ", " ")
    return f"{seconds:.3g} s" if seconds >= 0.1 else f"{1000 * seconds:.3g} ms"


def has_beats(facts: Mapping[str, Any]) -> bool:
    """Whether it looks like an ECG: millivolts, with a cycle as long as a heartbeat."""
    if facts["unit"] != "mV" or not (facts["period"] and facts["rate"]):
        return False
    return _BEAT_SECONDS[0] <= facts["period"] / facts["rate"] <= _BEAT_SECONDS[1]


def _curves(*curves: np.ndarray) -> list[list[float | None]]:
    return [[None if math.isnan(x) else x for x in curve.tolist()] for curve in curves]
