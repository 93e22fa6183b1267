"""From a table to a `Series`."""

import numpy as np
import pandas as pd

from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.data._channels import MAX_CLASSES
from tempgen_jax.data._names import AS_THEY_STAND, find_each, fold, listing, only
from tempgen_jax.data._options import Options, check_size
from tempgen_jax.data._series import Series, frozen, read_only
from tempgen_jax.data._tables.clock import Clock
from tempgen_jax.data._tables.roles import ID_NAME, Roles
from tempgen_jax.data._tables.table import Table
from tempgen_jax.data._time.sampling import Rows, Times
from tempgen_jax.data._zones import latest_offset
from tempgen_jax.errors import DataError

_SENTINELS = [-99, -99.9, -99.99, -200, -999, -999.9, -999.99, -999.25, -9999, -9999.9, -99999]
_SENTINELS += [-32768, 99.9, 99.99, 999, 999.9, 9999, 9999.9, 99999, 32767, 65535, 1e20, -1e30]
_Groups = dict[str, pd.Categorical]  # each row's label, by the column's name


def to_series(table: Table, wanted: list[str], options: Options, targets: list[int]) -> Series:
    """The columns called `wanted`, or the one signal, as evenly spaced rows."""
    names, notes, warnings = table.names, [], []
    chosen = find_each(wanted, names)
    roles = Roles(table, chosen, options)
    if not chosen:
        chosen = [only(roles.signals(), names)]
        if len(names) > 1:
            notes.append(f"The signal is column {names[chosen[0]]!r} (column=).")
    for i in chosen:
        if table.kinds[i] in ("date", "clock") or i in roles.time + roles.id:
            held = "IDs" if i in roles.id else "times"
            raise DataError(f"Column {names[i]!r} holds {held}, not a signal. Choose another.")
    warnings += roles.caveats(chosen)
    clock = Clock(table, roles.time, options)
    worded = len(targets) == 1 and table.kinds[targets[0]] == "text"
    text = targets[0] if worded and targets[0] not in roles.signals() else None  # "$3" is no class
    values, groups = load(table, chosen, text, clock, roles, notes)
    classes = []
    if text is not None:
        codes, classes = _classes(groups.pop(text), names[text], table, options, notes)
        values[:, np.equal(chosen, text)] = codes[:, None]
    ids = {names[i]: groups.pop(i) for i in roles.id}
    records = records_of(ids, len(values), notes, warnings)
    named = ids_of(ids, records)
    times, rate = clock.finish(records, notes) if roles.time else None, None
    _refuse_stacks({names[i]: found for i, found in groups.items()}, times, records, options)
    if times:
        roles.refuse_coarse_times(chosen)
        rate = (rows := Rows(values, records, times, options, notes, warnings)).arrange()
        values, records = rows.values, rows.records
    elif roles.id:
        values, records = values[np.argsort(records, kind="stable")], np.sort(records)
    if not times and options.time is None:
        untimed = "There is no time column: rows are taken as evenly spaced, oldest first."
        if roles.id:  # the first rows may show no record's steps
            warnings.append(Caveat(untimed, Cause.NO_TIME))
        else:
            notes.append(untimed)
    notes += table.notation.notes()
    for i, channel in zip(chosen, values.T, strict=True):
        if np.isnan(channel).all():
            raise DataError(f"Column {names[i]!r} has no values. Choose another.")
        warnings += sentinels(names[i], channel, refuse=options.missing is None)
    starts = np.append(0, np.flatnonzero(records[1:] != records[:-1]) + 1)
    return Series(
        frozen(values, copy=None),
        tuple(names[i] for i in chosen),
        rate=rate,
        starts=tuple(starts.tolist()),
        ids=named,
        concurrent=bool(times and _overlap(times.values, starts)),
        times=times and read_only(times.values.view("datetime64[us]" if times.dated else float)),
        zone=times and (times.zone or latest_offset(times.values, times.offsets)),
        class_names=tuple(classes),
        notes=(*table.notes, *notes),
        warnings=(*table.warnings, *warnings),
    )


def load(
    table: Table, chosen: list[int], text: int | None, clock: Clock, roles: Roles, notes: list[str]
) -> tuple[np.ndarray, dict[int, pd.Categorical]]:
    """The signals and the labels, `text` among them, of the selected rows. Times go to `clock`."""
    numbers, where = [i for i in chosen if i != text], roles.where
    labels = roles.labels(chosen) + roles.id + ([] if text is None else [text])
    skip_empty = roles.time or roles.id or roles.options.blank_rows == "skip"
    parts, size, empty_rows = [], 0, 0
    groups: dict[int, list[pd.Categorical]] = {i: [] for i in labels}
    seen: dict[int, set[str]] = {i: set() for i in where}
    for chunk in table.chunks(numbers + clock.numbers, clock.texts + labels + list(where)):
        if len(table.names) > 1 and chunk.shape[1] > 1 and chunk[chosen[0]].isna().to_numpy().any():
            empty = chunk.isna().to_numpy().all(axis=1)
            empty_rows += int(empty.sum())
            if skip_empty:
                chunk = chunk.loc[~empty]
        for i, value in where.items():
            entries = _labels(chunk.loc[:, i])
            seen[i].update(entries.categories[:100])
            matches = [entry for entry in entries.categories if fold(entry) == fold(str(value))]
            matches = [str(value)] if str(value) in matches else matches
            chunk = chunk.loc[entries.isin(np.array(matches, object))]
        if not len(chunk):
            continue
        check_size(size := size + len(chunk) * len(chosen))
        columns = dict(chunk.items())  # much faster than a look-up for each
        found = {i: table.notation.numbers(columns[i], table.names[i]) for i in numbers}
        parts.append(np.column_stack([found.get(i, np.empty(len(chunk))) for i in chosen]))
        clock.add(chunk)
        for i in labels:
            groups[i].append(_labels(chunk.loc[:, i]))
    if not parts:
        held = "; ".join(f"{table.names[i]!r} holds {listing(sorted(seen[i]))}" for i in where)
        raise DataError(f"No row matches where=: {held}." if where else "There are no data rows.")
    if empty_rows:
        fate = "skipped" if skip_empty else "read as missing values"
        notes.append(f"{empty_rows:,} row(s) of empty fields were {fate} (blank_rows=).")
    return np.concatenate(parts), {i: pd.api.types.union_categoricals(groups[i]) for i in labels}


def _classes(
    texts: pd.Categorical, name: str, table: Table, options: Options, notes: list[str]
) -> tuple[np.ndarray, list[str]]:
    """Texts as numbers from 0, in sorted order, and the text of each number."""
    missing = (table.notation.spellings - {"none", "nil"}) | {
        m.lower() for m in options.missing or ()
    }
    classes = sorted(text for text in texts.categories if text.lower() not in missing)
    if len(classes) > MAX_CLASSES:
        raise DataError(
            f"Column {name!r} holds {len(classes):,} different texts, and labels may have "
            f"{MAX_CLASSES:,} classes. Choose another target."
        )
    if options.repeats == "mean":
        raise DataError(f"The labels in {name!r} have no mean. Pass repeats='first' or 'last'.")
    each = ", ".join(f"{code} is {text!r}" for code, text in enumerate(classes))
    notes.append(f"Column {name!r} is read as labels: {each} (missing=).")
    codes = texts.set_categories(classes).codes
    return np.where(codes < 0, np.nan, codes), classes


def _labels(entries: pd.Series) -> pd.Categorical:
    codes, distinct = pd.factorize(entries, use_na_sentinel=False)
    stripped = ["" if pd.isna(entry) else str(entry).strip() for entry in distinct]
    merged, categories = pd.factorize(np.array(stripped, object))
    return pd.Categorical.from_codes(merged[codes], pd.Index(categories, dtype=object))


def records_of(ids: _Groups, rows: int, notes: list[str], warnings: list[Caveat]) -> np.ndarray:
    """The number of each row's record, in the order in which the IDs first appear."""
    records = np.zeros(rows, np.int8)
    for name, labels in ids.items():
        if "" in labels.categories:
            row = (labels == "").argmax() + 1
            raise DataError(f"Row {row:,} of the data has no ID in column {name!r}. Fill it in.")
        records = pd.factorize(records.astype(int) * len(labels.categories) + labels.codes)[0]
        notes.append(f"The records of {name!r} are {listing([*labels.categories], 8)} (id=).")
        alike = labels.categories.map(lambda label: fold(label).rstrip(".")).duplicated(keep=False)
        if twins := listing([*labels.categories[alike]], 8):
            text = f"The IDs {twins} in {name!r} look alike, but are separate records."
            ids_alike = labels.categories[alike]
            warnings.append(Caveat(text, Cause.SIMILAR_IDS, column=name, ids=ids_alike))
    return records


def ids_of(ids: _Groups, records: np.ndarray) -> tuple[str, ...]:
    """Each record's ID. Those of several columns are joined by a slash."""
    firsts = np.flatnonzero(~pd.Index(records).duplicated()) if ids else np.zeros(0, int)
    return tuple(map("/".join, zip(*(labels[firsts] for labels in ids.values()), strict=True)))


def _overlap(times: np.ndarray, starts: np.ndarray) -> bool:
    """Whether one record begins before another has ended."""
    first, last = times[starts], times[np.append(starts[1:], len(times)) - 1]
    order = np.argsort(first)
    return bool((first[order][1:] <= last[order][:-1]).any())


def _refuse_stacks(
    ids: _Groups, times: Times | None, records: np.ndarray, options: Options
) -> None:
    """Refuse a long table in which some column tells several series of one record apart."""

    def repeated(*columns: np.ndarray) -> int:
        return int(pd.DataFrame(dict(enumerate((records, *columns)))).duplicated().sum())

    groups = {name: labels for name, labels in ids.items() if len(labels.categories) > 1}
    repeats = repeated(times.values) if groups and times else 0
    for name, labels in groups.items():
        codes, count = labels.codes, len(labels.categories)
        if 2 * count > len(codes) or (options.id and repeated(codes) == repeated()):
            continue
        named = bool(ID_NAME.fullmatch(fold(name)))
        if repeats and times is not None:
            left = repeated(times.values, codes)
            stacked = left <= repeats / 10 or (named and left < repeats)
        else:
            blocks = np.count_nonzero(codes[1:] != codes[:-1]) == count - 1
            turns = np.array_equal(codes[count:], codes[:-count])
            sizeable = np.bincount(codes).min() > 1 and "" not in labels.categories
            undated = times is None or times.unit is None
            stacked = sizeable and (named or (undated and (blocks or turns)))
        if stacked:
            found, keys = [*labels.categories], [*options.id, name] if options.id else name
            raise DataError(
                f"The table stacks {count:,} series, told apart by column {name!r}: "
                f"{listing(found, 8)}. Read each as a record with id={keys!r}, or select one with "
                f"where={ {**options.where, name: found[0]} }. For one series, {AS_THEY_STAND}."
            )


def sentinels(name: str, values: np.ndarray, refuse: bool) -> list[Caveat]:
    """A warning for each extreme that is far from the rest, and repeated or a usual code.

    A usual code that lies very far out would ruin every result, and so is refused.
    """
    found = []
    for extreme in sorted({float(np.nanmin(values)), float(np.nanmax(values))}):
        coded, usual = values == extreme, extreme in _SENTINELS
        if not usual and np.count_nonzero(coded) < 2:
            continue
        rest = values[~coded & ~np.isnan(values)].clip(-1e100, 1e100)
        ranges = len(np.unique(rest[:10_000])) >= (1 if usual else 5)  # a few levels are no range
        if not ranges:
            continue
        apart = np.abs(rest - extreme).min()
        if apart > (rest.std() if usual else np.ptp(rest) / 2):
            code = repr(extreme).removesuffix(".0")
            text = (
                f"Column {name!r} holds {code} in {coded.sum():,} row(s), far from its other "
                f"values. If that marks a missing value, pass missing=[{code}]."
            )
            if refuse and usual and apart > np.ptp(rest) / 2:
                raise DataError(f"{text} If it is a real value, pass missing=[].")
            found.append(
                Caveat(text, Cause.SENTINEL, column=name, value=extreme, count=coded.sum())
            )
    return found
