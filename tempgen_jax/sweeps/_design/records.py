"""What a sweep keeps of a recording's records: their IDs and times, and which gave no target."""

from typing import Any

import numpy as np
import pandas as pd

from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.data import in_time, record_ids, records_of, split_note, timeline
from tempgen_jax.stats import FEWEST_RECORDS
from tempgen_jax.training import Split

Layout = dict[str, Any]  # the record and the time of each test row, as JSON

_NAMED = 12


def layout_of(split: Split) -> Layout:
    """Enough to index any trial's test losses without the data."""
    series, rows = split.series, np.asarray(split.test_rows)
    starts, records = np.array(series.starts), records_of(series, rows)
    steps, times, lengths = rows - starts[records], None, np.diff(starts, append=len(series.values))
    tested = round(series.test_fraction * len(starts))
    timed = in_time(series) or (series.concurrent and tested < FEWEST_RECORDS)
    if timed and timeline(series).clocked and series.times is not None:
        distinct, steps = np.unique(series.times[rows], return_inverse=True)
        dated = distinct.dtype.kind in "mM"
        numbers = distinct.view(np.int64) if dated else distinct
        exact = (numbers == np.rint(numbers)).all() and np.abs(numbers).max() < 2**62
        times = [str(distinct.dtype), _packed(numbers) if exact else {"each": numbers.tolist()}]
    elif timed and (np.ptp(lengths) or series.times is not None):  # as if all ended together
        steps = steps - lengths[records]
    return {
        "note": split_note(series),
        "ids": record_ids(series),
        "level": "time" if timed else "row",
        "records": _packed(records),
        "steps": _packed(steps),
        "times": times,
    }


def index_of(layout: Layout, places: Any) -> pd.MultiIndex:
    """The ID and the time, or the row within its record, of those `places` among the test rows."""
    records, steps = (_unpacked(layout[name])[places] for name in ("records", "steps"))
    if layout["times"]:
        kind, times = layout["times"]
        steps = _unpacked(times).astype(kind)[steps]
    ids = pd.Categorical.from_codes(records, pd.Index(layout["ids"]))
    return pd.MultiIndex.from_arrays([ids, steps], names=["id", layout["level"]])


def left_out(split: Split, trained: np.ndarray, tested: np.ndarray, reach: int) -> Caveat | None:
    """Name the records that have rows in a part and no target there, given both parts' targets."""
    series, ids = split.series, np.array(record_ids(split.series), object)
    rows = split.train_rows, np.asarray(split.test_rows)
    lost = [
        np.setdiff1d(records_of(series, each), records_of(series, each[targets]))
        for each, targets in zip(rows, (trained, tested), strict=True)
    ]
    unscaled = np.flatnonzero(np.isnan(split.scale).any(axis=-1)) if in_time(series) else []
    kinds = {
        "unscaled": (unscaled, "have too few training rows that vary, and are left out"),
        "untrained": (lost[0], f"give no training target: that takes {reach + 1:,} whole rows"),
        "untested": (lost[1], f"give no test target: that takes {reach + 1:,} whole test rows"),
    }
    found = {name: ids[at].tolist() for name, (at, _) in kinds.items() if len(at)}
    said = [f"{_listed(names)} {kinds[name][1]}" for name, names in found.items()]
    text = f"Of the {len(ids):,} records, some are too short: {'; '.join(said)}."
    return Caveat(text, Cause.RECORDS_LEFT_OUT, **found) if found else None


def _listed(names: list[Any]) -> str:
    more = f" and {len(names) - _NAMED:,} more" * (len(names) > _NAMED)
    return ", ".join(map(repr, names[:_NAMED])) + more


def _packed(numbers: np.ndarray) -> dict[str, list[int]]:
    """Whole numbers as the runs of their differences, which are few."""
    steps = np.diff(numbers.astype(np.int64), prepend=0)
    firsts = np.flatnonzero(np.append(True, steps[1:] != steps[:-1]))
    return {"steps": steps[firsts].tolist(), "counts": np.diff(firsts, append=len(steps)).tolist()}


def _unpacked(packed: dict[str, list[Any]]) -> np.ndarray:
    if "each" in packed:
        return np.array(packed["each"])
    return np.repeat(packed["steps"], packed["counts"]).cumsum()
