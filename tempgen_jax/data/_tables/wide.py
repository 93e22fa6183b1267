"""Wide tables, with a series in each row: telling them from others, and reading them."""

import re
from dataclasses import replace
from itertools import groupby

import numpy as np
import pandas as pd

from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.data._entries import Notation
from tempgen_jax.data._names import fold, listing
from tempgen_jax.data._options import Options
from tempgen_jax.data._series import Series, frozen, read_only
from tempgen_jax.data._tables import assemble
from tempgen_jax.data._tables.clock import Clock
from tempgen_jax.data._tables.frame import FrameTable
from tempgen_jax.data._tables.roles import Roles
from tempgen_jax.data._tables.table import Table
from tempgen_jax.data._text.rows import counts_up
from tempgen_jax.data._time.dates import WEEK, month_number, packed
from tempgen_jax.data._time.sampling import Rows
from tempgen_jax.errors import DataError

VALUE = "value"  # the name of the one channel
_YEAR = re.compile(r"(?:[xy]|yr|fy)?(1[89]\d\d|20\d\d)(?: \[.*\])?")
_NUMBERED = re.compile(r"([^0-9]*)([0-9]+(?:\.[0-9]+)?)([^0-9]*)")
_STEP = re.compile(r"d_|(day|week|wk|month|quarter|year|hour|step|period|time)[ _.]?")
_TIMES = ("date", "clock", "year", "month", "packed")
_FEWEST_TIMES, _FEWEST_NUMBERED = 3, 8  # headings that suggest time steps
_FEWEST_ROWS = 20  # that show a correlation


def read_rows(table: Table, wanted: list[str], options: Options) -> Series:
    """Each row as a record, from its first column of steps to its last value."""
    if [fold(name) for name in wanted] not in ([], [VALUE]) or options.time:
        raise DataError(
            "With time_axis=1 each column is a time step, so leave out column= and time=. To read "
            "one row, select it with where={column: value}."
        )
    names, notes, warnings = table.names, [], []
    roles = Roles(table, [], replace(options, time=False))
    steps, family = _steps(table, roles)
    if len(steps) < 2:
        raise DataError(f"With time_axis=1 a row needs several numbers, but has {listing(names)}.")
    roles.id = roles.id or _labels(table, steps)[:1]
    ends = f"{names[steps[0]]!r} to {names[steps[-1]]!r}"
    notes.append(f"Each row is a series, over the columns {ends} (time_axis=).")
    used = {*steps, *roles.id, *roles.where}
    if left := [n for i, n in enumerate(names) if i not in used and table.kinds[i] != "missing"]:
        notes.append(f"Columns that are no time steps were left out: {listing(left, 8)}.")
    values, groups = assemble.load(table, steps, None, Clock(table, [], options), roles, notes)
    keys = {names[i]: groups[i] for i in roles.id}
    records = assemble.records_of(keys, len(values), notes, warnings)
    ids = assemble.ids_of(keys, records)
    if keys and len(ids) < len(values):
        raise DataError(
            f"Several rows have the ID {ids[records[pd.Index(records).duplicated()][0]]!r}. Name "
            "all the columns that tell the rows apart with id=, or select some with where=."
        )
    times = rate = None
    if options.time is None and (headings := _headings(names, steps, family)):
        clock = Clock(
            FrameTable(frame := pd.DataFrame({"headings": headings}), options), [0], options
        )
        clock.add(frame.set_axis([0], axis=1).set_axis(np.add(steps, 1)))
        one = np.zeros(len(steps), np.int8)
        rows = Rows(values.T, one, clock.finish(one, notes), options, notes, warnings)
        rate = rows.arrange()
        values, times = rows.values.T, rows.times
    seen = ~np.isnan(values)
    if not (filled := np.asarray(seen.any(axis=1))).any():
        raise DataError(f"The columns {ends} have no values.")
    if not filled.all():
        empty = [ids[row] if ids else f"row {row + 1}" for row in np.flatnonzero(~filled)]
        notes.append(f"{len(empty):,} series with no values were left out: {listing(empty, 8)}.")
    inside = np.logical_or.accumulate(seen[:, ::-1], axis=1)[:, ::-1]
    if times:  # without times, only its empty cells can say that a series starts late
        inside = inside & np.logical_or.accumulate(seen, axis=1)
        stamps = times.values.view("datetime64[us]" if times.dated else float)
        times = read_only(np.broadcast_to(stamps, values.shape)[inside])
    values, lengths = values[inside], inside.sum(axis=1)[filled]
    warnings += assemble.sentinels(VALUE, values, refuse=options.missing is None)
    return Series(
        frozen(values, copy=None),
        (VALUE,),
        rate=rate,
        starts=tuple((lengths.cumsum() - lengths).tolist()),
        ids=tuple(name for name, kept in zip(ids, filled, strict=False) if kept),
        concurrent=True,
        times=times,
        notes=(*table.notes, *notes, *table.notation.notes()),
        warnings=(*table.warnings, *warnings),
    )


def check_downward(table: Table, options: Options) -> None:
    """Refuse a table whose headings show a series in each row. Warn if only its values do."""
    if (
        options.time is not None
        or options.time_axis is not None
        or len(table.names) < _FEWEST_TIMES
    ):
        return
    roles = Roles(table, [], options)
    steps, family = _steps(table, roles)
    if not family or len(steps) < (_FEWEST_TIMES if family in _TIMES else _FEWEST_NUMBERED):
        return
    labels = [i for i in _labels(table, steps) if table.kinds[i] == "text" or i in roles.id]
    time = [i for i in roles.time if i not in steps and not roles.counted]
    if time and not (labels and table.complete and table.sample.duplicated(time).any()):
        return
    if roles.id and table.sample.duplicated(roles.id).any():  # a record has several rows
        return
    key = f"id={table.names[labels[0]]!r} and " if labels and not roles.id else ""
    ends = f"{table.names[steps[0]]!r} to {table.names[steps[-1]]!r}"
    fix = (
        f"If each row is a series, pass {key}time_axis=1. If time runs down the rows, pass "
        "time_axis=0."
    )
    if labels or family in _TIMES or _STEP.match(family):
        raise DataError(f"The columns {ends} look like time steps. {fix}")
    if _runs_across(table, steps):
        text = f"The values run on across the columns {ends}, and not down the rows. {fix}"
        table.warnings.append(Caveat(text, Cause.WIDE_TABLE, columns=len(steps)))


def _steps(table: Table, roles: Roles) -> tuple[list[int], str]:
    """The longest run of columns whose headings are of one family, or else all of numbers."""
    kinds, taken = table.kinds, {*roles.id, *roles.where, *table.index}
    free = [i for i in range(len(kinds)) if i not in taken]
    numeric = [i for i in free if kinds[i] in ("number", "missing")]
    families = [_family(fold(name), table.notation) for name in table.names]
    runs = [(list(run), key) for key, run in groupby(free, families.__getitem__) if key]
    run, family = max(runs, key=lambda one: len(one[0]), default=([], ""))
    inner = sorted({*run} & {*numeric})
    if inner and all(_YEAR.fullmatch(fold(table.names[i])) for i in inner):
        family = "year"
    elif (
        family == "#"
        and inner
        and packed(np.array([table.names[i] for i in inner], float)) is not None
    ):
        family = "packed"
    if len(inner) < 2 or (family not in _TIMES and 2 * len(inner) <= len(numeric)):
        return numeric, ""
    first = table.sample[inner[0]].tolist()
    counter = family not in _TIMES and inner[0] == 0 and len(first) > 2 and counts_up(first)
    last = run[-1] if table.kinds[run[-1]] != "text" else inner[-1]
    return [i for i in run if inner[0] + counter <= i <= last], family


def _family(name: str, notation: Notation) -> str:
    """What a heading shares with those of other steps: a kind of time, or its letters."""
    if (kind := notation.kind(name)) in _TIMES or WEEK.fullmatch(name):
        return "clock" if kind == "clock" else "date"
    if month_number(name):
        return "month"
    numbered = _NUMBERED.fullmatch(re.sub(r" \[yr\d{4}\]$", "", name))  # as the World Bank adds
    return numbered.expand(r"\1#\3") if numbered else ""


def _labels(table: Table, steps: list[int]) -> list[int]:
    """The columns before the steps, or in the index, that name each of the first rows."""
    sample = table.sample.loc[(table.sample != "").any(axis=1)]
    found = [i for i in (*table.index, *range(steps[0])) if table.kinds[i] != "missing"]
    found = [
        i
        for i in found
        if sample[i].is_unique and not sample[i].str.fullmatch(r"-?\d*[.,]\d+|").any()
    ]
    return sorted(found, key=lambda i: table.kinds[i] != "text")


def _headings(names: list[str], steps: list[int], family: str) -> list[str] | list[float]:
    """The headings, if they are times. Numbers that count from 0 or 1 are not."""
    found = [names[i] for i in steps]
    if family in ("date", "clock"):
        return found
    if family == "year":
        return [float(re.findall(r"\d{4}", name)[0]) for name in found]
    if family == "packed" or (family == "#" and not (counts_up(found) and int(found[0]) <= 2)):
        return [*map(float, found)]
    return []


def _runs_across(table: Table, steps: list[int]) -> bool:
    """Whether each value says far more of the next in its row than of the next in its column."""
    entries = table.sample[steps[:100]].iloc[:200].to_numpy().ravel()
    plain = [table.notation.plain(entry) or "nan" for entry in entries]
    values = np.array(plain, float).reshape(-1, min(len(steps), 100))
    values = values[:, ~np.isnan(values).any(axis=0)]
    if values.shape[1] < _FEWEST_NUMBERED or len(values) < _FEWEST_ROWS:
        return table.complete and len(steps) > max(len(values), _FEWEST_ROWS)
    ranks = values.argsort(axis=0, kind="stable").argsort(axis=0) - (len(values) - 1) / 2
    ranks /= ranks.std()
    across, down = (ranks[:, 1:] * ranks[:, :-1]).mean(), (ranks[1:] * ranks[:-1]).mean()
    return bool(across > 0.3 and 1 - down > 1.5 * (1 - across) and down < 0.5)
