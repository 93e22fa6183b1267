"""From newer data to each record's last window, as training would have prepared it."""

import dataclasses
import math
import warnings
from typing import Any, NamedTuple

import numpy as np

from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.data import (
    Clock,
    Cycle,
    Cycles,
    Difference,
    FillGaps,
    Levels,
    Resample,
    Series,
    as_ticks,
    clock_of,
    held,
    joined,
    processed,
    record_ids,
    roles,
)
from tempgen_jax.errors import DataError, TempgenWarning
from tempgen_jax.training import Preparation, fit_by_record, head, scaled_by

_NAMED = 8


class Inputs(NamedTuple):
    """An entry for each record that can be forecast."""

    ids: list[Any]
    windows: np.ndarray  # (records, field, inputs), scaled
    mean: np.ndarray  # (records, 1, predicted channels)
    scale: np.ndarray
    rows: np.ndarray  # behind each newest input
    levels: Levels
    times: Any  # of each record's leads, end to end


def template(trained: Preparation) -> Series:
    """A series with the settings of training, and no data to speak of."""
    return Series(np.zeros((len(trained.settings["names"]),) * 2), **trained.settings)


def inputs_of(given: Series, trained: Preparation, field: int, leads: tuple[int, ...]) -> Inputs:
    """Records that cannot be forecast are left out with a warning, unless none is left."""
    like, notes = template(trained), []
    clock = _checked_clock(given, like, trained.clock)
    needed, values = _rows_needed(like, field), _channels(given, like)
    inputs = list(roles(like).columns[: roles(like).inputs])
    bridged = max([x.limit for x in like.preprocess if isinstance(x, FillGaps)], default=0)
    spans, lacking = {}, {}
    stops = [*given.starts[1:], len(values)]
    for name, start, stop in zip(record_ids(given), given.starts, stops, strict=True):
        missing = np.isnan(values[start:stop, inputs])
        blank = int(np.argmin(missing[::-1].all(axis=1)))
        rows = stop - start - blank * (blank > bridged)
        recent = missing[max(rows - needed, 0) : rows]
        if rows < needed:
            lacking[name] = f"has {rows:,} row(s), and the model needs the last {needed:,}"
        elif (recent.sum(axis=0) > max(needed / 2, bridged)).any():
            column = like.names[inputs[recent.sum(axis=0).argmax()]]
            lacking[name] = f"lacks {column!r} in over half of the last {needed:,} row(s)"
        else:
            spans[name] = np.arange(start, start + rows)
            notes += [name] * (start + rows < stop)
    _leave_out(given, lacking, bool(spans))
    _warn(given, notes, "ends in rows with no values, so the forecasts start from before them")

    kept, lengths = np.concatenate([*spans.values()]), np.array([*map(len, spans.values())])
    series = _replaced(
        like,
        values=values[kept],
        starts=tuple((lengths.cumsum() - lengths).tolist()),
        times=None if given.times is None else given.times[kept],
        zone=given.zone,
    )
    ids, known = list(spans), _known(given, list(spans), trained)
    later = _phases(series, known, trained)
    cycles, records, windows = _windows(series, known, later, trained, field)
    holed: Any = np.isnan(windows[..., inputs]).any(axis=(1, 2))
    if holed.any():
        parts = np.split(series.values, series.starts[1:])
        filled = [held(x) if hole else x for x, hole in zip(parts, holed, strict=True)]
        series = _replaced(series, values=np.concatenate(filled))
        cycles, records, windows = _windows(series, known, later, trained, field)

    mean, scale = (np.tile(x, (len(ids), 1)) for x in trained.pooled)
    if trained.own:
        mean, scale = (np.where(known[:, None] < 0, np.nan, x[known]) for x in trained.own)
        if (new := np.isnan(scale[:, :1])).any():
            own = fit_by_record(series, joined(records), trained.pooled)
            mean, scale = np.where(new, own, (mean, scale))
    else:
        new = np.zeros((len(ids), 1), bool)
    windows = scaled_by(windows, mean[:, None], scale[:, None])[..., inputs]
    good, named = ~np.isnan(windows).any(axis=(1, 2)), np.array(ids, object)
    reasons = np.where(
        np.isnan(scale[:, 0]),
        "is new, and has too few rows that vary to scale it by",
        f"has no value to hold across the holes in its last {needed:,} row(s)",
    )
    _leave_out(given, dict(zip(named[~good], reasons[~good], strict=True)), good.any())
    _warn(given, named[holed & good], "has holes in its last window: the last value is held there")
    _warn(given, named[new[:, 0] & good], "was not seen in training, and is scaled by its own rows")

    levels, rate = Levels(series, cycles, later), records[0].rate
    apart = 1 if rate == series.rate else (series.rate or 1) / (rate or 1)  # rows, after Resample
    counts = np.array([len(record.rows) for record in records])
    rows = ((counts - 1)[:, None] + series.stride * np.array(leads))[good] * apart
    times = rows.ravel()
    if clock and series.times is not None:
        last = as_ticks(series.times[lengths.cumsum() - 1])[good].repeat(len(leads))
        times = clock.after(last, (rows - lengths[good, None] + 1).ravel(), series.zone)
    mean, scale = (x[good][:, None, levels.channels] for x in (mean, scale))
    newest = np.array([record.rows[-1] for record in records])[good]
    return Inputs(named[good].tolist(), windows[good], mean, scale, newest, levels, times)


def _replaced(series: Series, **changes: Any) -> Series:
    with warnings.catch_warnings(action="ignore", category=TempgenWarning):  # of few rows
        return dataclasses.replace(series, **changes)


def _channels(given: Series, like: Series) -> np.ndarray:
    """The values in the channels of training. Those that are no inputs may be absent."""
    used, count = roles(like), len(like.names)
    unnamed = Series(np.zeros((count, count))).names
    if given.names == like.names or (
        unnamed in (given.names, like.names) and len(given.names) == count
    ):
        places: list[int | None] = list(range(count))
    else:
        spelled = {name.strip().casefold(): at for at, name in enumerate(given.names)}
        exact = {name: at for at, name in enumerate(given.names)}
        places = [exact.get(x, spelled.get(x.strip().casefold())) for x in like.names]
    differenced = any(isinstance(step, Difference) for step in like.preprocess) and not like.labels
    needed = used.columns if differenced else used.columns[: used.inputs]
    if absent := [like.names[at] for at in needed if places[at] is None]:
        raise DataError(
            f"The model reads {_listed([like.names[at] for at in needed])}, and "
            f"{given.origin or 'the series'} has {_listed(given.names)}. Give it data with "
            f"{_listed(absent)}, or rename the columns."
        )
    blank = np.full(len(given.values), np.nan)
    values = np.column_stack([blank if at is None else given.values[:, at] for at in places])
    if (label := used.label) is not None and given.class_names and like.class_names:
        numbers = {name: at for at, name in enumerate(like.class_names)}
        codes = np.array([numbers.get(name, np.nan) for name in given.class_names] + [np.nan])
        values[:, label] = codes[np.nan_to_num(values[:, label], nan=-1).astype(int)]
    return values


def _checked_clock(given: Series, like: Series, trained: Clock | None) -> Clock | None:
    """The rule that the new times follow. That of training has seen more of them."""
    found, ours, theirs = clock_of(given), None, None
    if trained and found and trained.compares_with(found):
        if trained.agrees_with(found):
            return found if found.kind != trained.kind or found.slots else trained
        ours, theirs = f"a row every {trained}", f"one every {found}"
    elif like.rate and given.rate and not math.isclose(like.rate, given.rate, rel_tol=0.01):
        ours, theirs = f"a rate of {like.rate:.6g} Hz", f"{given.rate:.6g} Hz"
    if ours:
        raise DataError(
            f"The model was trained on {ours}, and {given.origin or 'the series'} has {theirs}. "
            "Resample the data to the rate of training, or train a model on this one."
        )
    return found or (trained if _same_kind(given, trained) else None)


def _same_kind(series: Series, clock: Clock | None) -> bool:
    if clock is None or series.times is None:
        return False
    kind = {"M": "dates", "m": "durations"}.get(series.times.dtype.kind, "numbers")
    return clock.compares_with(clock._replace(kind=kind))


def _rows_needed(like: Series, field: int) -> int:
    rows, rates = (field - 1) * like.stride + 1, [like.rate]
    rates += [step.rate for step in like.preprocess if isinstance(step, Resample)]
    for step in reversed(like.preprocess):
        if isinstance(step, Difference):
            rows += step.lag
        elif isinstance(step, Resample):
            new, old = rates.pop() or 1, rates[-1] or 1
            rows = math.ceil((rows - 1) * old / new) + 1
    return rows


def _known(given: Series, ids: list[Any], trained: Preparation) -> np.ndarray:
    """Each record's number in training, or -1. Records with no IDs go by their order."""
    if len(trained.ids) == 1:
        return np.zeros(len(ids), int)
    comparable = given.ids or len(given.starts) == len(trained.ids)
    numbers = {name: at for at, name in enumerate(trained.ids)} if comparable else {}
    if not given.ids and isinstance(trained.ids[0], str):
        numbers = {}
    return np.array([numbers.get(name, -1) for name in ids])


def _phases(series: Series, known: np.ndarray, trained: Preparation) -> np.ndarray:
    """The place of each record's first row in the cycles of `Seasonal`."""
    later, edges = np.zeros(len(known), int), [*series.starts, len(series.values)]
    if not trained.anchors:
        return later
    timed = trained.clock and series.times is not None and _same_kind(series, trained.clock)
    latest = max(trained.anchors, key=lambda anchor: anchor[0] or 0)
    for at, number in enumerate(known):
        last, place, first, rows, fingerprint = trained.anchors[number] if number >= 0 else latest
        if timed and trained.clock and series.times is not None:
            times = as_ticks(series.times[edges[at] : edges[at + 1]])
            near = min(int(times.searchsorted(last)), len(times) - 1)  # so that few are counted
            steps = trained.clock.between(np.array([last]), times[[near]], series.zone)
            later[at] = place + steps[0] - near
        elif number >= 0 and head(series, edges[at], rows) == fingerprint:
            later[at] = first
        elif number >= 0 or trained.clock:
            raise DataError(
                "The model takes out a season, and nothing says where in it these rows lie. Give "
                "data with times like those of training, or that begins with the same rows."
            )
    return later


def _windows(
    series: Series, known: np.ndarray, later: np.ndarray, trained: Preparation, field: int
) -> tuple[Cycles, list[Any], np.ndarray]:
    """The records' cycles, their processed rows, and their last windows."""

    def reordered(cycle: Cycle) -> Cycle:
        own = (np.where(known < 0, np.nan, x[known]) if x.ndim else x for x in cycle[1:])
        return Cycle(cycle.shape, *own)

    cycles = {at: {c: reordered(x) for c, x in y.items()} for at, y in trained.cycles.items()}
    records = processed(series, len(series.values), cycles, later)
    windows = [record.values[:: -series.stride][:field][::-1] for record in records]
    return cycles, records, np.stack(windows)


def _leave_out(given: Series, reasons: dict[Any, str], some_left: Any) -> None:
    if reasons and not some_left:
        name, reason = next(iter(reasons.items()))
        others = f", and {len(reasons) - 1:,} more cannot be forecast either" * (len(reasons) > 1)
        raise DataError(f"{_subject(given, name)} {reason}{others}. Give it more rows with values.")
    if reasons:
        name, reason = next(iter(reasons.items()))
        text = f"No forecast for {_listed(list(reasons))}. {_subject(given, name)} {reason}."
        warnings.warn(Caveat(text, Cause.RECORDS_LEFT_OUT, ids=list(reasons)), TempgenWarning, 4)


def _warn(given: Series, ids: Any, what: str) -> None:
    if len(ids):
        others = f" So it is with {_listed(ids[1:])}." * (len(ids) > 1)
        text = f"{_subject(given, ids[0])} {what}.{others}"
        warnings.warn(Caveat(text, Cause.UNUSUAL_INPUT, ids=list(ids)), TempgenWarning, 4)


def _subject(given: Series, name: Any) -> str:
    return f"Record {name!r}" if given.ids or len(given.starts) > 1 else "The series"


def _listed(names: Any) -> str:
    more = f" and {len(names) - _NAMED:,} more" * (len(names) > _NAMED)
    return ", ".join(map(repr, names[:_NAMED])) + more
