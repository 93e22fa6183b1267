"""A long table's rows as they stand, for backtests, in which a time may come many times."""

import contextlib
import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tempgen_jax import _checks
from tempgen_jax.caveats import Caveat
from tempgen_jax.data._names import find_each, fold, spelled
from tempgen_jax.data._options import Options, check_size
from tempgen_jax.errors import DataError, SettingsError

if TYPE_CHECKING:
    import pandas as pd

    from tempgen_jax.data._tables.table import Table

_OF_A_SERIES = ("gaps", "repeats", "time_axis")
_LARGE = 2**24  # bytes
_SAMPLE = 100_000
_Coded = tuple[np.ndarray, Any]


@dataclasses.dataclass
class LongTable:
    """What the first rows of a table show. `load` reads the rest.

    Attributes:
        names: Every column.
        signals: Those that hold numbers, and look like no time or counter.
        numbers: Those that hold numbers, or nothing so far.
        empty: Those with a name that hold nothing so far.
        texts: Those that hold text.
        time: Those that seem to tell the time, together.
        counted: Whether that is at most a row counter.
        repeats: Whether the first rows hold a time twice.
        extra: The given keywords that only `read` takes.
    """

    path: Any
    overrides: dict[str, Any]
    wanted: list[str]
    names: list[str]
    signals: list[str]
    numbers: list[str]
    empty: list[str]
    texts: list[str]
    time: list[str]
    counted: bool
    repeats: bool
    extra: list[str]
    notes: list[str] = dataclasses.field(default_factory=list)
    warnings: list[Caveat] = dataclasses.field(default_factory=list)

    def load(self, numbers: list[str], labels: list[str], times: list[list[str]]) -> "pd.DataFrame":
        """These columns. Each list in `times` makes one time, under the name of its first."""
        from tempgen_jax.data._formats import detect

        if self.extra:
            raise SettingsError(f"{self.extra[0]} cannot be set for a backtest. Leave it out.")
        with detect.located(self.path) as (kind, source):
            options = kind.options(self.overrides)

            def read(path: Path | None) -> "pd.DataFrame":
                table = kind.read(source, options, self.wanted, False)
                self.notes, self.warnings = table.notes, table.warnings
                return _load(table, options, numbers, labels, times, path)

            if kind is detect.TEXT and source.stat().st_size >= _LARGE:
                with contextlib.suppress(DataError):  # reading by blocks names the right line
                    return read(source)
            return read(None)


def read_long(path: Any, wanted: list[str], **overrides: Any) -> LongTable | None:
    """Open a table, or give None for a recording such as EDF, or one with `time_axis`.

    Args:
        path: As for `read`.
        wanted: Columns that it is known to have, which help to find the header and the sheet.
        **overrides: As for `read`.
    """
    from tempgen_jax.data._formats import detect  # late, since a Series alone needs no pandas
    from tempgen_jax.data._tables.roles import Roles

    known = {field.name for field in dataclasses.fields(Options)}.difference(_OF_A_SERIES)
    extra = [name for name in overrides if name not in known]
    overrides = {name: value for name, value in overrides.items() if name in known}
    with detect.located(path) as (kind, source):
        if kind.names is not None or "time_axis" in extra:
            return None
        options = kind.options(overrides)
        table = kind.read(source, options, wanted, True)
        roles = Roles(table, [], options)
        signals = roles.signals()
    names = spelled(range(len(table.names)), table.names)
    if twice := [table.names[i] for i in signals if names[i] != table.names[i] and not wanted]:
        raise DataError(f"Two of the columns are called {twice[0]!r}. Give each its own name.")
    kinds = {name: table.kinds[i] for i, name in enumerate(names) if i not in roles.where}
    empty = [name for name, kind in kinds.items() if kind == "missing" and name[0] != "#"]
    times = table.sample.loc[:, roles.time]
    times = times.loc[(times != "").all(axis=1)]
    return LongTable(
        path,
        overrides,
        wanted,
        names=list(kinds),
        signals=[names[i] for i in signals if table.kinds[i] != "missing" or names[i] in empty],
        numbers=[name for name, kind in kinds.items() if kind == "number" or name in empty],
        empty=empty,
        texts=[n for i, n in enumerate(names) if kinds.get(n) == "text" and i not in signals],
        time=[names[i] for i in roles.time],
        counted=roles.counted,
        repeats=not (roles.counted or roles.where) and bool(times.duplicated().any()),
        extra=extra,
    )


def _load(
    table: "Table",
    options: Options,
    numbers: list[str],
    labels: list[str],
    times: list[list[str]],
    path: Path | None,
) -> "pd.DataFrame":
    """The columns. With the `path` of a text file, it may be parsed in one piece."""
    import pandas as pd

    from tempgen_jax.data._tables.assemble import _labels
    from tempgen_jax.data._tables.clock import Clock

    def at(names: Any) -> list[int]:
        return find_each(list(map(str, names)), table.names)

    where = dict(zip(at(options.where), options.where.values(), strict=True))
    clocks = {one[0]: Clock(table, at(one), options) for one in times if len(one) > 1}
    lone = [one[0] for one in times if len(one) == 1]
    counted = [n for n in lone if table.kinds[at([n])[0]] == "number" and not options.date_format]
    dated = [name for name in lone if name not in counted]
    place = dict(zip(numbers + lone + labels, at(numbers + lone + labels), strict=True))
    parts: dict[str, list[Any]] = {name: [] for name in place}
    as_numbers = at(numbers + counted) + [i for one in clocks.values() for i in one.numbers]
    as_texts = at(labels + dated) + [i for one in clocks.values() for i in one.texts] + list(where)
    keys, rows = as_texts + as_numbers[len(numbers) :], 0
    whole = path and _at_once(path, table, options, as_numbers, keys)
    for chunk in table.chunks(as_numbers, as_texts) if whole is None else [whole]:
        if chunk[as_numbers[0]].isna().to_numpy().any():
            chunk = chunk.loc[~chunk.isna().to_numpy().all(axis=1)]
        for i, value in where.items():
            entries = _labels(chunk.loc[:, i])
            matches = [entry for entry in entries.categories if fold(entry) == fold(str(value))]
            chunk = chunk.loc[entries.isin(np.array(matches, object))]
        if not len(chunk):
            continue
        check_size((rows := rows + len(chunk)) * len(numbers))
        for clock in clocks.values():
            clock.add(chunk)
        for name in labels + dated:  # they repeat, so each distinct one is read once
            parts[name].append(_coded(chunk.pop(place[name])))
        for name in numbers + counted:
            parts[name].append(table.notation.numbers(chunk.pop(place[name]), name))
    if not rows:
        raise DataError("No row matches where=." if where else "There are no data rows.")

    frame: dict[str, Any] = {}
    for name in numbers + counted:
        blocks = parts.pop(name)
        frame[name] = blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
    for name in numbers:
        table.warnings += _sentinels(name, frame[name], options)
    joined = {name: _joined(parts.pop(name)) for name in labels + dated}
    for name in labels:
        codes, distinct = joined.pop(name)
        found = _labels(distinct)
        frame[name] = (found.remove_categories([""]) if "" in found.categories else found)[codes]
    frame |= _dates(table, options, joined, place)
    for name, clock in clocks.items():
        frame[name] = _values(clock.finish(np.zeros(rows, np.int8), []))
    if table.notation.decimal == ",":
        table.notes.append("The decimal mark is a comma (decimal=).")
    if table.notation.grouped:
        table.notes.append("Numbers have thousands separators (decimal=).")
    return pd.DataFrame(frame, copy=False)


def _at_once(path: Path, table: Any, options: Options, numbers: list[int], keys: list[int]) -> Any:
    """A text file in one call, which pandas spreads over the cores. None unless it is spotless."""
    import pandas as pd

    from tempgen_jax.data._text.file import opener

    sep, start, width = table._structure.sep, table._structure.start, table._structure.width
    ambiguous = table.notation.decimal is None and table.notation.ambiguous_point
    if sep == " " or ambiguous or options.footer or width > len(table.names):
        return None
    if not opener(path, options.encoding, False)[1].startswith("utf-8"):
        return None
    _checks.memory("Reading it at once", 4 * path.stat().st_size, "", DataError)
    marks = 0
    with path.open("rb") as file:
        for _ in range(start - 1):
            file.readline()
        while block := file.read(2**20):
            if b"\0" in block:  # as in gzip, too
                return None
            marks += np.count_nonzero(np.frombuffer(block, np.uint8) == ord(sep))
    try:
        frame = pd.read_csv(
            path,
            sep=sep,
            header=None,
            skiprows=start - 1,
            dtype={i: "float64" if i in numbers else "str" for i in range(width)},
            decimal=table.notation.decimal or ".",
            na_values=list(table.notation.spellings),
            keep_default_na=False,
            compression=None,
        )
    except ValueError:
        return None
    full = frame.shape[1] == width and marks == len(frame) * (width - 1)  # pandas pads a short row
    return frame if full and not any(frame[i].hasnans for i in keys) else None


def _coded(entries: Any) -> _Coded:
    """Each entry's place among the distinct ones, and those under their first line's number."""
    import pandas as pd

    values = entries.to_numpy() if entries.dtype == object else entries.array
    codes = pd.factorize(values)[0]
    if codes.min() < 0:  # a missing entry counts too, in its turn
        codes = pd.factorize(codes)[0]
    own = codes.astype(np.int32)
    newest = np.maximum.accumulate(codes, out=codes)
    return own, entries.iloc[np.searchsorted(newest, np.arange(newest[-1] + 1))]


def _joined(chunks: list[_Coded]) -> _Coded:
    import pandas as pd

    if len(chunks) == 1:
        return chunks[0]
    places, distinct = _coded(pd.concat([entries for _, entries in chunks]))
    starts = np.cumsum([0, *(len(entries) for _, entries in chunks[:-1])])
    codes = [places[start:][own] for start, (own, _) in zip(starts, chunks, strict=True)]
    return np.concatenate(codes), distinct


def _sentinels(name: str, values: np.ndarray, options: Options) -> list[Caveat]:
    """The check for codes such as -999. An extreme that a sample comes close to is none."""
    from tempgen_jax.data._tables.assemble import sentinels

    ends = [np.fmin.reduce(values), np.fmax.reduce(values)]
    sample = np.append(values[:: len(values) // _SAMPLE + 1], ends * 2)
    if np.isnan(ends[0]) or not sentinels(name, sample, refuse=False):
        return []
    return sentinels(name, values, refuse=options.missing is None)


def _dates(
    table: "Table", options: Options, columns: dict[str, _Coded], place: dict[str, int]
) -> dict[str, np.ndarray]:
    """The time in each row of each column."""
    from tempgen_jax.data._tables.clock import Clock

    # Midnights come without their zone, which they need beside the hours of another column.
    zone = next(filter(None, (getattr(one.dtype, "tz", None) for _, one in columns.values())), None)

    def read(name: str, *helpers: str) -> np.ndarray:
        clock, notes = Clock(table, [place[name]], options), []
        every = [columns[one][1] for one in (name, *helpers)]
        for entries in every:
            if zone and entries.dtype.kind == "M" and entries.dt.tz is None:
                entries = entries.dt.tz_localize(zone, ambiguous=True, nonexistent="shift_forward")
            clock.add(entries.to_frame(place[name]))
        times = _values(clock.finish(np.zeros(sum(map(len, every)), np.int8), notes))
        table.notes += [note for note in notes[1:] if note not in table.notes]
        return times[columns[name][0]]

    found = {}
    for name in columns:
        try:
            found[name] = read(name)
        except DataError as error:
            # Cutoffs on the 1st do not show which is the day, but their targets may.
            try:
                found[name] = read(name, *(other for other in columns if other != name))
            except DataError:
                raise error from None
    return found


def _values(times: Any) -> np.ndarray:
    return times.values.view("datetime64[us]") if times.dated else times.values
