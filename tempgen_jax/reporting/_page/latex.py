"""Tables as LaTeX, for pasting into a paper. They need the booktabs package."""

import re
import unicodedata
from collections.abc import Sequence

import pandas as pd

from tempgen_jax.reporting._findings import Finding
from tempgen_jax.reporting._labels import N_EFF, greek
from tempgen_jax.reporting._page.tables import columns_of, findings_table

_ESCAPES = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After a rule or a line break, these would be read as its arguments.
    "[": "{[}",
    "*": "{*}",
}
_GREEK = "alpha beta gamma delta epsilon theta mu rho sigma tau phi"  # which pdfLaTeX would refuse
_ESCAPES |= {unicodedata.lookup(f"GREEK SMALL LETTER {x}"): rf"$\{x}$" for x in _GREEK.split()}
_ESCAPES["\N{MINUS SIGN}"] = "$-$"
_MINUS = re.compile(r"(?<![^\s(])-(?=\d)")
_WIDE = 40  # characters, beyond which a column wraps
_WRAPPED = r"p{0.35\linewidth}"


def latex_tables(findings: Sequence[Finding], tables: dict[str, pd.DataFrame]) -> dict[str, str]:
    """A `tabular` for the findings and for each table, by file name without a suffix."""
    files: dict[str, str] = {}
    first = [("Findings", findings_table(findings))] if findings else []
    for heading, table in [*first, *tables.items()]:
        name = re.sub(r"[^a-z0-9]+", "-", str(heading).lower())[:60].strip("-") or "table"
        while name in files:
            name += "-2"
        files[name] = _tabular(str(heading), table)
    return files


def _tabular(heading: str, table: pd.DataFrame) -> str:
    columns = columns_of(table)
    texts = [[f"{x} ({ends})" if ends else x for x, ends in column.entries] for column in columns]
    kinds = "".join(
        "r" if column.numeric else _WRAPPED if any(len(text) > _WIDE for text in own) else "l"
        for column, own in zip(columns, texts, strict=True)
    )
    headings = pd.Index([_typeset(column.heading) for column in columns])
    # pandas' own escaping lets <, >, |, [ and Greek letters through.
    body = pd.DataFrame(zip(*texts, strict=True), columns=headings).map(_typeset)
    with pd.option_context("styler.latex.environment", None):
        return f"% {_escaped(heading)}\n{body.to_latex(index=False, column_format=kinds)}"


def _typeset(text: str) -> str:
    parts = (_MINUS.sub("$-$", _escaped(part)) for part in N_EFF.split(greek(text)))
    return r"$N_\mathrm{eff}$".join(parts)


def _escaped(text: str) -> str:
    return "".join(_ESCAPES.get(c, c) for c in re.sub(r"\s+", " ", text) if c.isprintable())
