"""Where the table begins among rows of entries, and what its columns are called."""

import re
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tempgen_jax.data._entries import VALUES, Kind, Notation, is_number
from tempgen_jax.data._names import fold
from tempgen_jax.data._options import Options, check_width
from tempgen_jax.data._text.rows import Row, counts_up, filled, is_comment, is_data, kinds_of, shown
from tempgen_jax.data._time.dates import packed
from tempgen_jax.errors import DataError

_UNIT = re.compile(
    r"[(\[].*[)\]]|[%°$€].{0,2}|\S{1,3}/\S{1,4}|units?|utc|deg ?[cf]?"
    r"|yy.*|h*:?m+:ss.*|[kcmμ]?[gmsvw]|[hk]?pa|k?hz|k?wh|pp[mb]|yr|mo|dy|mn"
)
_FEWEST_STEPS = 8  # that do not rise evenly by chance


class Structure(NamedTuple):
    sep: str
    start: int  # the first line of data
    names: list[str]
    kinds: list[Kind]
    width: int  # fields in a usual row, which may end in empty ones that have no name
    sample: list[Row]
    notes: list[str]


def detect(
    head: list[Row], sep: str, wanted: list[str], options: Options, notation: Notation
) -> Structure:
    """The structure of a table that begins with the rows `head`."""
    rows = [row for row in head if row[1] and row[0] >= (options.header or 0)]
    if options.header and (len(rows) < 2 or rows[0][0] != options.header):
        raise DataError(f"header={options.header}, but that line is blank, last or past the end.")
    if not rows:
        raise DataError("The table is empty.")
    check_width(max(len(entries) for _, entries in rows))
    kinds: list[Kind] = kinds_of(rows, notation)
    if not kinds:
        raise DataError(
            f"There are no data rows, only text such as {shown(rows[-1][1], sep)}. If it "
            "holds the data, remove any units from its cells, or name the separator with sep=."
        )
    width = len(kinds)
    first, header = _top(rows, kinds, wanted, options, notation)
    if not (body := [row for row in rows[first:] if not is_comment(row[1], notation)]):
        raise DataError("There are no data rows, only a header.")
    sample = [row for row in body if len(row[1]) == width]
    used = max((filled(entries) for _, entries in sample), default=width)
    names, notes = _names(header, used, sample, kinds, sep), []
    if names is None:
        header, names = None, [""] * used
        notes.append("There is no header: the columns are called '#1', '#2' and so on.")
    below = [row for row in rows[:first] if header and row[0] > header[0]]
    start = next((line for line, row in below if _is_damaged(row, kinds, notation)), body[0][0])
    if skipped := [row for row in rows[:first] if row is not header and row[0] < start]:
        note = f"Skipped {len(skipped)} line(s) above the data, from {shown(skipped[0][1], sep)}"
        notes.append(f"{note} (header= gives the header's line).")
    if header and width == 1 and not skipped:
        start = header[0] + 1  # blank lines here may be missing values
    names = [" ".join(name.split()) or f"#{i + 1}" for i, name in enumerate(names)]
    kinds = [kinds[i] if i < width else "missing" for i in range(len(names))]
    return Structure(sep, start, names, kinds, max(width, len(names)), sample, notes)


def _top(
    rows: list[Row], kinds: list[Kind], wanted: list[str], options: Options, notation: Notation
) -> tuple[int, Row | None]:
    """How many rows lie above the data, and the header among them."""
    if options.header:
        return 1, rows[0]
    first = next((i for i, (_, entries) in enumerate(rows) if is_data(entries, kinds, notation)), 0)
    if options.header is False:
        return first, None
    if rows[0][1][0] == "TOA5" and first > 1:  # Campbell's loggers: a title, names, then units
        return first, rows[1]
    named = any(sum(map(bool, row)) >= filled(rows[first][1]) - 1 > 1 for _, row in rows[:first])
    if not named and _names_steps(rows[first:], options):
        return first + 1, rows[first]
    first += _counts_columns(rows[first:]) or (first > 0 and _is_rule(rows[first:]))
    return first, _header(rows[:first], wanted, notation)


def _is_damaged(entries: list[str], kinds: list[Kind], notation: Notation) -> bool:
    """Whether a row below the header is empty or damaged data, which is never skipped."""
    if is_comment(entries, notation):
        return False
    values = [entry for entry, kind in zip(entries, kinds, strict=False) if kind in VALUES]
    return any(map(is_number, entries)) or (any(entries) and not any(values))


def _is_rule(rows: list[Row]) -> bool:
    """Whether the first row is dashes for "no unit", which no later row starts with."""
    dashes = len(rows[0][1]) > 1 and not "".join(rows[0][1]).strip("-\N{EN DASH}\N{EM DASH}")
    return dashes and all(entries[0] != rows[0][1][0] for _, entries in rows[1:])


def _counts_columns(rows: list[Row]) -> bool:
    """Whether the first row is pandas' default header: 0,1,2 or ,0,1."""
    entries = rows[0][1]
    labels = entries[1:] if entries[0] == "" else entries
    if len(entries) < 2 or len(rows) < 2 or labels[0] != "0" or not counts_up(labels):
        return False
    if entries[0] == "":
        return rows[1][1][0] != ""
    return not any(row[0].isdigit() or row[-1].isdigit() for _, row in rows[1:6])


def _names_steps(rows: list[Row], options: Options) -> bool:
    """Whether the first row is a wide table's headings, although they are numbers such as years."""
    across = options.time_axis == 1
    if across and options.id and {*map(fold, options.id)} <= {*map(fold, rows[0][1])}:
        return len(rows) > 1

    def steps_on(entries: list[str]) -> bool:
        found = np.array([e for e in entries if re.fullmatch(r"[0-9]{1,14}(\.[0-9]+)?", e)], float)
        if len(found) < max(3, len(entries) / 2):
            return False
        steps = np.diff(found)
        even = steps[0] != 0 and np.allclose(steps, steps[0])
        yearly = even and abs(steps[0]) == 1 and 1800 <= found.min() <= found.max() < 2100
        dated = (steps > 0).all() and packed(found) is not None
        return bool(yearly or dated or (even and (across or len(found) >= _FEWEST_STEPS)))

    return len(rows) > 1 and steps_on(rows[0][1]) and not any(steps_on(r) for _, r in rows[1:3])


def _header(above: list[Row], wanted: list[str], notation: Notation) -> Row | None:
    """Of the rows just above the data, the one with most names, as against titles or units."""
    rows = [(line, _uncomment(entries)) for line, entries in above[-4:]]

    def merit(index: int) -> tuple[bool, int, int]:
        entries = {fold(entry) for entry in rows[index][1]}
        names = [c for c in entries if notation.kind(c) == "text" and not _UNIT.fullmatch(c)]
        return bool(wanted) and all(fold(name) in entries for name in wanted), len(names), index

    # A title has spaces of its own, so look only at rows as wide as the last one.
    worded = [i for i, (_, entries) in enumerate(rows) if any(re.search(r"\w", c) for c in entries)]
    alike = [i for i in worded if len(rows[i][1]) == len(rows[worded[-1]][1]) or merit(i)[0]]
    return above[-4:][max(alike, key=merit)] if alike else None


def _uncomment(entries: list[str]) -> list[str]:
    """A header's entries without a leading "#", or the single quotes of PhysioNet's exports."""
    entries = [re.sub(r"^'(.*)'$", r"\1", entry) for entry in entries]
    return [entries[0].lstrip("# "), *entries[1:]] if entries[0][:1] == "#" else entries


def _names(
    header: Row | None, used: int, sample: list[Row], kinds: list[Kind], sep: str
) -> list[str] | None:
    """The header's names, one a column, or None if it turns out to be a title."""
    if header is None:
        return None
    line, entries = header
    comment = entries[0][:1] == "#"
    entries = entries[1:] if sep == " " and entries[0] == "#" else _uncomment(entries)
    if len(entries) == used - 1:
        if sep == " " and ("date", "clock") in pairwise(kinds):  # one name for "date time"
            return [*entries[: kinds.index("clock")], "", *entries[kinds.index("clock") :]]
        if len(sample) > 2 and counts_up([row[0] for _, row in sample]):  # R's row names
            return ["", *entries] if len(entries) > 1 or sep == " " else None
    named = filled(entries)
    if len(entries) >= used and named <= len(kinds):
        return entries[: max(used, named)]
    if len(entries) == 1 or sep == " " or comment:
        return None
    raise DataError(
        f"The header on line {line} has {len(entries)} fields, but the rows have {len(kinds)}. "
        "If numbers hold unquoted commas, save the file with semicolons. If that line is no "
        "header, pass header=False or the right line's number."
    )
