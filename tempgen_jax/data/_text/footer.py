"""The remarks and totals below a table."""

import re

from tempgen_jax.data._entries import Kind, Notation, is_number
from tempgen_jax.data._names import fold
from tempgen_jax.data._text.header import Structure
from tempgen_jax.data._text.rows import is_data, is_period

_QUALIFIED = re.compile(r"[<>~≤≥$€£¥(]=? ?-?[\d.,]+\)?|[-+]?inf(inity)?", re.IGNORECASE)
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt|mean|average|avg|count|min|max):?")


def is_footer(entries: list[str], structure: Structure, notation: Notation) -> bool:
    """Whether a row at the end is a remark or a total. A damaged row of data is neither."""
    filled = [entry for entry in entries if entry]
    if not filled:
        return entries != [""]  # a lone "" is how pandas writes a missing value
    if len(entries) < len(structure.names) and is_period(entries):
        return True
    pairs = list(zip(entries, structure.kinds, strict=False))
    if any(kind in ("date", "clock") and notation.kind(entry) == kind for entry, kind in pairs):
        return False
    totals = {entry for entry in filled if _TOTAL.fullmatch(fold(entry))}
    if totals and totals.difference(*(row for _, row in structure.sample[:-5])):  # or a label
        return True
    if re.match(r"\d+ (rows?|records?)\b", " ".join(filled)):
        return True
    if any(kind == "number" and _QUALIFIED.fullmatch(entry) for entry, kind in pairs):
        return False
    if notation.kind(filled[0]) != "text" or re.match(r"[-+.]?\d", filled[0]):
        return False
    return not is_data(entries, structure.kinds, notation)


def like_a_row(entries: list[str], kinds: list[Kind]) -> bool:
    """Whether a row has a word, and no more, wherever a number is due."""
    due = [entry for entry, kind in zip(entries, kinds, strict=False) if kind == "number"]
    words = [entry for entry in due if len(entry.split()) == 1 and not is_number(entry)]
    return len(entries) == len(kinds) and len(words) == len(due) > 0
