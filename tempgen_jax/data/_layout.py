"""Where the table lies in a text file: its separator, header and footer."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from tempgen_jax.data._cells import Kind, Notation, is_number, quote
from tempgen_jax.data._names import fold
from tempgen_jax.data._options import MAX_COLUMNS, Options
from tempgen_jax.errors import DataError

Row = tuple[int, list[str]]  # the line that it starts on, and its cells

ONE_COLUMN = "\x1f"  # a separator that text does not hold
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_VALUES = ("number", "date", "clock")
_UNIT = re.compile(
    r"[(\[].*[)\]]|[%°$€].{0,2}|\S{1,3}/\S{1,4}|units?|utc|deg ?[cf]?"
    r"|yy.*|h*:?m+:ss.*|[kmμ]?[gmsvw]|h?pa"
)
_QUALIFIED = re.compile(r"[<>~≤≥$€£¥(]=? ?-?[\d.,]+\)?|[-+]?inf(inity)?", re.IGNORECASE)
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt|mean|average|avg|count|min|max):?")


@dataclass(frozen=True)
class Layout:
    sep: str
    start: int  # the first line of data
    names: list[str]
    kinds: list[Kind]
    width: int  # fields in a usual row, which may end in empty ones that have no name
    sample: list[Row]
    notes: list[str]


def split(lines: list[str], sep: str, first: int = 1, strict: bool = False) -> list[Row]:
    """`lines` as rows of stripped cells. A blank line has no cells."""
    if sep == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    # A comment may hold a lone quote, which must not swallow the lines after it.
    fed = (f"{line.replace(chr(34), '') if line[:1] == '#' else line}\n" for line in lines)
    reader = csv.reader(fed, delimiter=sep, skipinitialspace=True)
    rows: list[Row] = []
    done = 0
    try:
        for cells in reader:
            if strict and reader.line_num > done + 1 and _swallows_rows(cells, sep):
                raise csv.Error("a quote is never closed")
            rows.append((first + done, [c.strip() for c in cells] if lines[done].strip() else []))
            done = reader.line_num
    except csv.Error as error:
        raise DataError(f"Line {first + done} is garbled: {error}. Correct it.") from error
    return rows


def _swallows_rows(cells: list[str], sep: str) -> bool:
    """Whether a quoted cell with line breaks holds what look like further rows."""
    for cell in cells:
        for line in cell.split("\n")[1:]:
            fields = line.split(sep)
            if len(fields) >= len(cells) and any(is_number(field.strip()) for field in fields):
                return True
    return False


def is_comment(cells: list[str], notation: Notation) -> bool:
    """Whether a row starts with "#", as neither #N/A, a label #3 nor Excel's ##### does."""
    return (
        bool(cells)
        and cells[0][:1] == "#"
        and (cells[0] == "#" or cells[0][1] == " " or not any(map(is_number, cells[1:])))
        and notation.kind(cells[0]) == "text"
        and not re.fullmatch("#{2,}", cells[0])
    )


def detect(lines: list[str], wanted: list[str], options: Options, notation: Notation) -> Layout:
    """The layout of a file that begins with `lines`."""
    declared = re.fullmatch(r'"?sep=([,;\t|])"?[,;\t]*', lines[0], re.IGNORECASE)
    skip = options.header - 1 if options.header else int(bool(declared))
    lines = [""] * skip + lines[skip:]
    sep = options.sep or (declared[1] if declared else _separator(lines, options, notation))
    rows = [row for row in split(lines, sep) if row[1]]
    if max((len(cells) for _, cells in rows), default=0) > MAX_COLUMNS:
        raise DataError(
            f"There are more than {MAX_COLUMNS:,} columns, which is the limit. "
            "Time must run down the file, one row a step."
        )
    usual = _usual_rows(rows, notation)
    if not usual:
        example = f", such as line {rows[-1][0]}: {quote(lines[rows[-1][0] - 1])}" if rows else ""
        raise DataError(
            f"There are no rows of plain numbers, only text{example}. If the data is there, "
            "remove any units from its cells, or name the separator with sep=."
        )
    width = len(usual[0])
    kinds: list[Kind] = [notation.column_kind(cells) for cells in zip(*usual, strict=True)]
    if options.header:
        if rows[0][0] != options.header or len(rows) < 2:
            raise DataError(f"header={options.header}, but that line is blank or the last one.")
        first, header = 1, rows[0]
    else:
        first = next((i for i, (_, c) in enumerate(rows) if _is_data(c, kinds, notation)), 0)
        if options.header is None and _counts_columns(rows[first:]):
            first += 1
        header = None if options.header is False else _header(rows[:first], wanted, notation)
    body = [row for row in rows[first:] if not is_comment(row[1], notation)]
    if not body:
        raise DataError("There is a header, but no rows of data.")
    sample = [row for row in body if len(row[1]) == width]
    used = max((len(_trim(cells)) for _, cells in sample), default=width)
    names = _names(header, used, sample, kinds, sep)
    notes = [f"Fields are separated by {_SEPARATORS[sep]}."] if sep in _SEPARATORS else []
    if names is None:
        header, names = None, [""] * used
        notes.append("There is no header: the columns are called '#1', '#2' and so on.")
    start = body[0][0]
    for line, cells in rows[:first]:
        if header and line > header[0] and not is_comment(cells, notation):
            values = [cell for cell, kind in zip(cells, kinds, strict=False) if kind in _VALUES]
            if any(map(is_number, cells)) or (any(cells) and not any(values)):
                start = min(start, line)  # an empty or damaged first row is never skipped
    skipped = [row for row in rows[:first] if row is not header and row[0] < start]
    if skipped:
        notes.append(
            f"Skipped {len(skipped)} line(s) above the data, from "
            f"{quote(lines[skipped[0][0] - 1])} (header= gives the header's line)."
        )
    if header and width == 1 and not skipped:
        start = header[0] + 1  # blank lines here may be missing values
    names = [" ".join(name.split()) or f"#{i + 1}" for i, name in enumerate(names)]
    kinds = [kinds[i] if i < width else "missing" for i in range(len(names))]
    return Layout(sep, start, names, kinds, max(width, len(names)), sample, notes)


def is_footer(cells: list[str], layout: Layout, notation: Notation) -> bool:
    """Whether a row at the end is a remark or a total. A damaged row of data is neither."""
    filled = [cell for cell in cells if cell]
    if not filled:
        return cells != [""]  # a lone "" is how pandas writes a missing value
    pairs = list(zip(cells, layout.kinds, strict=False))
    if any(kind in ("date", "clock") and notation.kind(cell) == kind for cell, kind in pairs):
        return False
    if any(_TOTAL.fullmatch(fold(cell)) for cell in filled):
        labels = {cell for _, row in layout.sample[:-5] for cell in row}
        if any(_TOTAL.fullmatch(fold(cell)) and cell not in labels for cell in filled):
            return True
    if re.match(r"\d+ (rows?|records?)\b", " ".join(filled)):
        return True
    if any(kind == "number" and _QUALIFIED.fullmatch(cell) for cell, kind in pairs):
        return False
    if notation.kind(filled[0]) != "text" or re.match(r"[-+.]?\d", filled[0]):
        return False
    return not _is_data(cells, layout.kinds, notation)


def _trim(cells: list[str]) -> list[str]:
    return cells[: max((i + 1 for i, cell in enumerate(cells) if cell), default=0)]


def _usual_rows(rows: list[Row], notation: Notation) -> list[list[str]]:
    """The later rows that hold a value and have the commonest width."""
    found = [
        cells
        for _, cells in rows
        if any(notation.kind(cell) in _VALUES for cell in cells) and not is_comment(cells, notation)
    ]
    found = found[len(found) // 3 :]
    widths = Counter(map(len, found)).most_common(1)
    return [cells for cells in found if len(cells) == widths[0][0]]


def _separator(lines: list[str], options: Options, notation: Notation) -> str:
    lines = [line for line in lines if line.strip() and not line.startswith("# ")]
    valued = [line for line in lines if re.search(r"\d", line)]
    probe = valued[len(valued) // 3 :][-200:]
    found: dict[str, list[list[str]]] = {}
    for sep in _SEPARATORS:
        usual = _usual_rows(split(probe, sep), notation)
        if usual and len(usual[0]) > 1 and 3 * len(usual) >= len(probe):
            padding = sep in "\t " and all(cells[0].endswith((",", ";")) for cells in usual)
            if not padding:
                found[sep] = usual
    sep = min(found, key=lambda sep: 2 * len(found[sep]) <= len(probe), default=ONE_COLUMN)
    if sep == "," and " " in found:
        # The commas are decimal if spaces leave less unexplained, and no comma in a bare word.
        left = {s: [c for row in found[s] for c in row if notation.kind(c) == "text"] for s in ", "}
        size = {s: len(re.findall(r"\w", "".join(left[s]))) / len(found[s]) for s in ", "}
        digits = {s: any(re.search(r"\d", cell) for cell in left[s]) for s in ", "}
        bare = any("," in cell and " " not in cell for cell in left[" "])
        sep = " " if not bare and (size[" "] < size[","] or digits[","] > digits[" "]) else ","
    if sep not in ", ":
        return sep
    # Lines such as 1,5 or 1 234 may be one number each.
    whole = [i for i, line in enumerate(lines) if is_number(line.strip())]
    if not whole or sum(is_number(line.strip()) for line in probe) < 0.95 * len(probe):
        return sep
    above = [line for line in lines[: whole[0]] if notation.kind(line.strip()) != "missing"]
    if above and options.header is not False:
        return sep if len(split(above[-1:], sep)[0][1]) > 1 else ONE_COLUMN
    if options.decimal or any(sep not in lines[i].strip() for i in whole[:-1]):
        return ONE_COLUMN
    if len(found[sep]) >= 5 and _counts([cells[0] for cells in found[sep]]):
        return sep
    raise DataError(
        f"Lines such as {quote(lines[whole[0]])} are ambiguous: each may be one number or several "
        f"columns. Pass sep={sep!r} for columns, or the decimal mark as decimal= for one number."
    )


def _counts(cells: list[str]) -> bool:
    return all(re.fullmatch(r"[0-9]{1,18}", cell) for cell in cells) and all(
        int(b) - int(a) == 1 for a, b in pairwise(cells)
    )


def _counts_columns(rows: list[Row]) -> bool:
    """Whether the first row is pandas' default header: 0,1,2 or ,0,1."""
    cells = rows[0][1]
    labels = cells[1:] if cells[0] == "" else cells
    if len(cells) < 2 or len(rows) < 2 or labels[0] != "0" or not _counts(labels):
        return False
    if cells[0] == "":
        return rows[1][1][0] != ""
    return not any(row[0].isdigit() or row[-1].isdigit() for _, row in rows[1:6])


def _is_data(cells: list[str], kinds: list[Kind], notation: Notation) -> bool:
    if is_comment(cells, notation):
        return False
    pairs = [(notation.kind(cell), kind) for cell, kind in zip(cells, kinds, strict=False)]
    if any(seen == kind and kind in ("date", "clock") for seen, kind in pairs):
        return True
    if len(cells) < len(_trim([kind if kind != "missing" else "" for kind in kinds])):
        return False
    values = [seen for seen, kind in pairs if kind in _VALUES]
    if "number" in values:
        if pairs[0][0] == "text" and pairs[0][1] in _VALUES:
            return bool(re.match(r"[-+.]?\d", cells[0]))  # unlike "Rate,100"
        return "text" not in values or not any(kind == "date" for _, kind in pairs)
    if any(seen != "missing" for seen in values) or "date" in kinds:
        return False
    # Values written as NA are data. Empty ones may be the padding of a title.
    written = any(cell for cell, kind in zip(cells, kinds, strict=False) if kind in _VALUES)
    return written or len(cells) == 1


def _header(above: list[Row], wanted: list[str], notation: Notation) -> Row | None:
    """Of the rows just above the data, the one with most names, as against titles or units."""
    rows = [(line, _uncomment(cells)) for line, cells in above[-4:]]

    def merit(index: int) -> tuple[bool, int, int]:
        cells = {fold(cell) for cell in rows[index][1]}
        names = [c for c in cells if notation.kind(c) == "text" and not _UNIT.fullmatch(c)]
        return bool(wanted) and all(fold(name) in cells for name in wanted), len(names), index

    # A title has spaces of its own, so look only at rows as wide as the last one.
    filled = [i for i, (_, cells) in enumerate(rows) if any(re.search(r"\w", c) for c in cells)]
    alike = [i for i in filled if len(rows[i][1]) == len(rows[filled[-1]][1]) or merit(i)[0]]
    return above[-4:][max(alike, key=merit)] if alike else None


def _uncomment(cells: list[str]) -> list[str]:
    """A header's cells without a leading "#", or the single quotes of PhysioNet's exports."""
    cells = [re.sub(r"^'(.*)'$", r"\1", cell) for cell in cells]
    return [cells[0].lstrip("# "), *cells[1:]] if cells[0][:1] == "#" else cells


def _names(
    header: Row | None, used: int, sample: list[Row], kinds: list[Kind], sep: str
) -> list[str] | None:
    """The header's names, one a column, or None if it turns out to be a title."""
    if header is None:
        return None
    line, cells = header
    comment = cells[0][:1] == "#"
    cells = cells[1:] if sep == " " and cells[0] == "#" else _uncomment(cells)
    if len(cells) == used - 1:
        if sep == " " and ("date", "clock") in pairwise(kinds):  # one name for "date time"
            return [*cells[: kinds.index("clock")], "", *cells[kinds.index("clock") :]]
        if len(sample) > 2 and _counts([row[0] for _, row in sample]):  # R's row names
            return ["", *cells] if len(cells) > 1 or sep == " " else None
    named = len(_trim(cells))
    if len(cells) >= used and named <= len(kinds):
        return cells[: max(used, named)]
    if len(cells) == 1 or sep == " " or comment:
        return None
    raise DataError(
        f"The header on line {line} has {len(cells)} fields, but the rows have {len(kinds)}. "
        "If numbers hold unquoted commas, save the file with semicolons. If that line is no "
        "header, pass header=False or the right line's number."
    )
