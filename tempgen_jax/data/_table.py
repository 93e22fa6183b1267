"""From a table, whatever its file format, to a `Series`."""

import re
from collections.abc import Iterator
from typing import Protocol

import numpy as np
import pandas as pd

from tempgen_jax.data import _clock, _grid
from tempgen_jax.data._cells import Kind, Notation
from tempgen_jax.data._names import find, fold, listing, only
from tempgen_jax.data._options import MAX_VALUES, Options
from tempgen_jax.data._series import Series, adopt
from tempgen_jax.errors import DataError

_ID_NAME = re.compile(
    r"(.*[ _.])?id|(subject|patient|participant|station|site|sensor|device|record|channel|series"
    r"|symbol|ticker|variable|store|item|trial|run|group|country|city)[ _.]?(id|no|name|code)?"
)
_SENTINELS = [-99, -99.9, -99.99, -200, -999, -999.9, -999.99, -999.25, -9999, -9999.9, -99999]
_SENTINELS += [-32768, 99.9, 99.99, 999, 999.9, 9999, 9999.9, 99999, 32767, 65535, 1e20, -1e30]
_AMOUNT = re.compile(r"[-+]?[$€£¥(] ?-?[\d.,]+\)?|[-+]?[\d.,]+ ?[^\d\s]{1,4}")
_MOST_LABELS = 8


class Table(Protocol):
    """What a file format provides. Columns go by position, and rows by their line number."""

    names: list[str]
    kinds: list[Kind]
    sample: pd.DataFrame  # the first rows, as stripped text
    complete: bool  # whether the sample is all there is
    notation: Notation
    index: list[int]  # the columns that label the rows, as a pandas index does
    notes: list[str]
    warnings: list[str]

    def chunks(self, numbers: list[int], texts: list[int]) -> Iterator[pd.DataFrame]:
        """All rows, with at least these columns. `texts` may come as times, `numbers` as text."""
        ...


def _roles(
    table: Table, heads: dict[int, np.ndarray], chosen: list[int], options: Options
) -> tuple[dict[int, object], list[int], list[int]]:
    """The columns that select rows (with their values), tell the time, and hold IDs."""
    names = table.names
    where = {find(str(name), names): value for name, value in options.where.items()}
    free = {i: head for i, head in heads.items() if i not in chosen and i not in where}
    if options.time is None:
        time = [i for i in table.index if table.kinds[i] in ("date", "clock")]
        if len(table.index) > 1 or not time or table.sample[time[0]].duplicated().any():
            time = _clock.choose(names, table.kinds, free, table.sample)
        time = time or [i for i in table.index if i in free and not _is_id(names[i], heads[i])][-1:]
    else:
        time = [find(name, names) for name in options.time or []]
    ids = [i for i in free if i not in time and (i in table.index or _is_id(names[i], heads[i]))]
    return where, time, ids


def signals(table: Table, options: Options) -> list[int]:
    """The columns that may be signals, judged by the first rows."""
    heads = _numeric_heads(table)
    where, time, ids = _roles(table, heads, [], options)
    return _signals(table, heads, {*time, *where, *ids})


def to_series(table: Table, wanted: list[str], options: Options) -> Series:
    names, notes, warnings = table.names, [], []
    heads = _numeric_heads(table)
    chosen = [find(name, names) for name in wanted]
    where, time, ids = _roles(table, heads, chosen, options)
    if not chosen:
        chosen = [only(_signals(table, heads, {*time, *where, *ids}), names)]
        if len(names) > 1:
            notes.append(f"The signal is column {names[chosen[0]]!r} (column=).")
    for i in chosen:
        if table.kinds[i] in ("date", "clock") or i in time:
            raise DataError(f"Column {names[i]!r} holds times, not a signal. Choose another.")
        if i in heads and _is_index(names[i], heads[i]):
            warnings.append(f"Column {names[i]!r} looks like a time or a row counter.")
    texts = [i for i, kind in enumerate(table.kinds) if kind == "text"]
    labels = [i for i in ids + texts if i not in (*time, *chosen, *where)]
    labels = [i for i in labels if _ID_NAME.fullmatch(fold(names[i])) or _repeats(table, i)]
    labels = [i for i in labels if i not in heads or not _clock.is_counter(names[i], heads[i])]
    labels = [] if options.time is False else labels[:_MOST_LABELS]
    columns: dict[int, tuple[str, Kind]] = {i: (names[i], table.kinds[i]) for i in time}
    clock = _clock.Clock(columns, table.sample, table.notation, options)
    values, groups = _load(table, chosen, clock, labels, where, options, notes)
    times, rate = None, None
    if time:
        notes.append(f"Time is taken from {clock.label} (time=).")
        times = clock.finish(notes)
    _refuse_stacks(groups, times)
    if times is not None:
        values, rate = _grid.arrange(values, times, options, notes, warnings)
    elif options.time is None:
        notes.append("There is no time column: rows are taken as evenly spaced, oldest first.")
    if table.notation.decimal == ",":
        notes.append("The decimal mark is a comma (decimal=).")
    if table.notation.grouped:
        notes.append("Numbers have thousands separators (decimal=).")
    for i, channel in zip(chosen, values.T, strict=True):
        if np.isnan(channel).all():
            raise DataError(f"Column {names[i]!r} has no values. Choose another.")
        warnings += _sentinels(names[i], channel)
    return Series(
        adopt(values),
        tuple(names[i] for i in chosen),
        rate=rate,
        notes=(*table.notes, *notes),
        warnings=(*table.warnings, *warnings),
    )


def _numeric_heads(table: Table) -> dict[int, np.ndarray]:
    """The first values of each numeric column, roughly: they only help to guess its role."""
    comma = table.notation.decimal == ","

    def rough(cell: str) -> float:
        try:
            value = float(cell.replace(".", "").replace(",", ".") if comma else cell)
        except ValueError:
            return np.nan
        return value if abs(value) < 1e100 else np.nan

    rows = [row for row in table.sample.to_numpy() if any(row)]
    numeric = [i for i, kind in enumerate(table.kinds) if kind == "number" and rows]
    return {i: np.array([rough(row[i]) for row in rows]) for i in numeric}


def _is_index(name: str, head: np.ndarray) -> bool:
    return _clock.is_counter(name, head) or _clock.is_time(name, head)


def _is_id(name: str, head: np.ndarray) -> bool:
    whole = bool(np.all(np.nan_to_num(head) % 1 == 0))
    steps = np.diff(head)
    orderly = np.mean(steps >= 0) >= 0.9 or len(np.unique(head)) <= 10 if len(steps) else True
    return whole and bool(_ID_NAME.fullmatch(fold(name))) and bool(orderly)


def _repeats(table: Table, column: int) -> bool:
    """Whether a text column holds labels, rather than a remark for each row."""
    return 2 * len(set(table.sample[column])) <= len(table.sample)


def _signals(table: Table, heads: dict[int, np.ndarray], taken: set[int]) -> list[int]:
    found = []
    for i, (name, kind) in enumerate(zip(table.names, table.kinds, strict=True)):
        if i in heads:
            dated = _clock.part(name) in ("year", "quarter", "month", "day", "doy", "hour")
            signal = not _is_index(name, heads[i]) and not (dated and fold(name) != "hr")
        elif kind == "text":  # numbers with units get refused, not passed over for another column
            signal = 2 * sum(map(bool, map(_AMOUNT.fullmatch, table.sample[i]))) > len(table.sample)
        else:  # values may start further down
            signal = kind == "missing" and not table.complete
        if signal and i not in taken and i not in table.index:
            found.append(i)
    return found


def _load(
    table: Table,
    chosen: list[int],
    clock: _clock.Clock,
    labels: list[int],
    where: dict[int, object],
    options: Options,
    notes: list[str],
) -> tuple[np.ndarray, dict[str, pd.Categorical]]:
    """The signals and the labels of the selected rows. Their times go to `clock`."""
    time = clock.numbers + clock.texts
    parts, size, empty_rows = [], 0, 0
    groups: dict[int, list[pd.Categorical]] = {i: [] for i in labels}
    seen: dict[int, set[str]] = {i: set() for i in where}
    for chunk in table.chunks(chosen + clock.numbers, clock.texts + labels + list(where)):
        if len(table.names) > 1 and chunk.shape[1] > 1 and chunk[chosen[0]].isna().to_numpy().any():
            empty = chunk.isna().to_numpy().all(axis=1)
            empty_rows += int(empty.sum())
            if time or options.blank_rows == "skip":
                chunk = chunk.loc[~empty]
        for i, value in where.items():
            cells = _labels(chunk.loc[:, i])
            seen[i].update(cells.categories[:100])
            matches = [cell for cell in cells.categories if fold(cell) == fold(str(value))]
            matches = [str(value)] if str(value) in matches else matches
            chunk = chunk.loc[cells.isin(np.array(matches, object))]
        if not len(chunk):
            continue
        size += len(chunk) * len(chosen)
        if size > MAX_VALUES:
            raise DataError(f"There are over {MAX_VALUES:,} values, the limit. Split the file.")
        channels = [table.notation.numbers(chunk.loc[:, i], table.names[i]) for i in chosen]
        parts.append(np.column_stack(channels))
        clock.add(chunk)
        for i in labels:
            groups[i].append(_labels(chunk.loc[:, i]))
    if not parts:
        held = "; ".join(f"{table.names[i]!r} holds {listing(sorted(seen[i]))}" for i in where)
        raise DataError(f"No row matches where=: {held}." if where else "There are no data rows.")
    if empty_rows:
        fate = "skipped" if time or options.blank_rows == "skip" else "read as missing values"
        notes.append(f"{empty_rows:,} row(s) of empty fields were {fate} (blank_rows=).")
    union = pd.api.types.union_categoricals
    return np.concatenate(parts), {table.names[i]: union(groups[i]) for i in labels}


def _labels(cells: pd.Series) -> pd.Categorical:
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    stripped = ["" if pd.isna(cell) else str(cell).strip() for cell in distinct]
    merged, categories = pd.factorize(np.array(stripped, object))
    return pd.Categorical.from_codes(merged[codes], pd.Index(categories, dtype=object))


def _refuse_stacks(groups: dict[str, pd.Categorical], times: _clock.Times | None) -> None:
    """Refuse a long table in which some column tells several series apart."""
    groups = {name: labels for name, labels in groups.items() if len(labels.categories) > 1}
    if not groups:
        return
    repeats = 0 if times is None else int((np.diff(np.sort(times.values)) == 0).sum())
    for name, labels in groups.items():
        codes, count = labels.codes, len(labels.categories)
        if 2 * count > len(codes):
            continue
        named = bool(_ID_NAME.fullmatch(fold(name)))
        if repeats and times is not None:
            left = pd.DataFrame({"time": times.values, "label": codes}).duplicated().sum()
            stacked = left <= repeats / 10 or (named and left < repeats)
        else:
            blocks = np.count_nonzero(codes[1:] != codes[:-1]) == count - 1
            turns = np.array_equal(codes[count:], codes[:-count])
            sizeable = np.bincount(codes).min() > 1 and "" not in labels.categories
            undated = times is None or times.unit is None
            stacked = sizeable and (named or (undated and (blocks or turns)))
        if stacked:
            found = [str(label) for label in labels.categories]
            raise DataError(
                f"The table stacks {count:,} series, told apart by column {name!r}: "
                f"{listing(found, 8)}. Select one with where={{{name!r}: {found[0]!r}}}, or pass "
                "time=False if the rows are one series as they stand."
            )


def _sentinels(name: str, values: np.ndarray) -> list[str]:
    """A warning for each extreme value that is a usual code for missing, far from the rest."""
    found = []
    for extreme in sorted({np.nanmin(values), np.nanmax(values)} & set(_SENTINELS)):
        coded = values == extreme
        rest = values[~coded & ~np.isnan(values)]
        if len(rest) and np.abs(rest - extreme).min() > np.std(rest.clip(-1e100, 1e100)):
            found.append(
                f"Column {name!r} holds {extreme:g} in {coded.sum():,} row(s), far from its other "
                f"values. If that marks a missing value, pass missing=[{extreme:g}]."
            )
    return found
