"""Which character separates the fields of a text file."""

import re

from tempgen_jax.data._entries import Notation, is_number, quote
from tempgen_jax.data._options import Options
from tempgen_jax.data._text.rows import Row, counts_up, split, usual_rows
from tempgen_jax.errors import DataError

SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_ONE_COLUMN = "\x1f"  # a separator that text does not hold


def first_rows(lines: list[str], options: Options) -> tuple[list[Row], str]:
    """The rows of a file that begins with `lines`, and its separator."""
    if any(re.match(r"(?i)@(frequency|equallength|problemname) ", line) for line in lines):
        raise DataError("This is a .tsf or .ts file, with a series on each line. Save it as CSV.")
    if _is_json([line.strip() for line in lines if line.strip()]):
        raise DataError(
            "This is JSON. Load it with frame = pandas.read_json(path, lines=True), and give the "
            "frame to tg.read. If each line holds a series as a list, read them with "
            "tg.read(pandas.DataFrame(frame['target'].tolist()), time_axis=1)."
        )
    declared = re.fullmatch(r'"?sep=([,;\t|])"?[,;\t]*', "".join(lines[:1]), re.IGNORECASE)
    skip = options.header - 1 if options.header else int(bool(declared))
    sep = options.sep or (declared[1] if declared else _guess(lines[skip:], options))
    return split(lines[skip:], sep, skip + 1), sep


def _is_json(lines: list[str]) -> bool:
    """One line of it above a table may be a logger's settings."""
    opens = r'[\[{]$|\{\s*"|\[\s*[\[{]|\[[-+\d.eE ]+,[-+\d.eE ]+[,\]]'
    first, last = "".join(lines[:1]), "".join(lines[-1:])
    return bool(re.match(opens, first)) and (first[-1] not in "]}" or last[0] in "[]{}")


def _guess(lines: list[str], options: Options) -> str:
    notation = Notation(options.decimal, options.missing or ())
    lines = [line for line in lines if line.strip() and not line.startswith("# ")]
    valued = [line for line in lines if re.search(r"\d", line)]
    probe = valued[len(valued) // 3 :][-200:]
    found: dict[str, list[list[str]]] = {}
    text = "".join(probe)
    for sep in (sep for sep in SEPARATORS if sep in text or (sep == " " and "\t" in text)):
        try:
            usual = usual_rows(split(probe, sep), notation)
        except DataError:  # a long line is one field, too long for the csv module
            continue
        if usual and len(usual[0]) > 1 and 3 * len(usual) >= len(probe):
            padding = sep in "\t " and all(entries[0].endswith((",", ";")) for entries in usual)
            if not padding:
                found[sep] = usual
    sep = min(found, key=lambda sep: 2 * len(found[sep]) <= len(probe), default=_ONE_COLUMN)
    if sep == "," and " " in found and _commas_are_decimal(found, notation):
        sep = " "
    if sep not in ", ":
        return sep
    # Lines such as 1,5 or 1 234 may be one number each.
    whole = [i for i, line in enumerate(lines) if is_number(line.strip())]
    if not whole or sum(is_number(line.strip()) for line in probe) < 0.95 * len(probe):
        return sep
    above = [line for line in lines[: whole[0]] if notation.kind(line.strip()) != "missing"]
    if above and options.header is not False:
        return sep if len(split(above[-1:], sep)[0][1]) > 1 else _ONE_COLUMN
    if options.decimal or any(sep not in lines[i].strip() for i in whole[:-1]):
        return _ONE_COLUMN
    if len(found[sep]) >= 5 and counts_up([entries[0] for entries in found[sep]]):
        return sep
    raise DataError(
        f"Lines such as {quote(lines[whole[0]])} are ambiguous: each may be one number or several "
        f"columns. Pass sep={sep!r} for columns, or the decimal mark as decimal= for one number."
    )


def _commas_are_decimal(found: dict[str, list[list[str]]], notation: Notation) -> bool:
    """Whether spaces leave less unexplained than commas do, and no comma in a bare word."""
    left = {s: [c for row in found[s] for c in row if notation.kind(c) == "text"] for s in ", "}
    size = {s: len(re.findall(r"\w", "".join(left[s]))) / len(found[s]) for s in ", "}
    digits = {s: any(re.search(r"\d", entry) for entry in left[s]) for s in ", "}
    bare = any("," in entry and " " not in entry for entry in left[" "])
    return not bare and (size[" "] < size[","] or digits[","] > digits[" "])
