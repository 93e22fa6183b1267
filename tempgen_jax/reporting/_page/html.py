"""The page: the answer and its figure on the first screen, and the rest folded."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2
import pandas as pd
from markupsafe import Markup, escape

from tempgen_jax.reporting._findings import Finding
from tempgen_jax.reporting._labels import N_EFF, TERMS, greek
from tempgen_jax.reporting._page.abstract import abstract
from tempgen_jax.reporting._page.tables import NO_VERDICT, columns_of, findings_table
from tempgen_jax.reporting._text import show_setting

_TABLE_ROWS = 500


def page(
    content: Mapping[str, Any],
    findings: Sequence[Finding],
    figures: Mapping[str, Mapping[str, str]],
    tables: Mapping[str, pd.DataFrame],
    opening: Sequence[str],
) -> str:
    """`content` is that of findings.json. Each figure has a "png" and a "caption"."""
    drawn, listed = dict(figures), {name: _table(name, table) for name, table in tables.items()}
    first = list(dict.fromkeys(opening))
    if not drawn.keys() & first:
        first += list(drawn)[:1]
    shown = {
        "abstract": abstract(*(content[key] for key in ("title", "about", "summary", "warnings"))),
        "opening": [(drawn if name in drawn else listed).pop(name) for name in first],
        "claims": _findings([one for one in findings if not one.control]),
        "controls": _findings([one for one in findings if one.control]),
        "figures": list(drawn.values()),
        "tables": list(listed.values()),
    }
    template = _template()
    text = re.sub(r"<[^>]*>", "", template.render({**content, **shown, "terms": {}}))
    terms = {
        term: meaning
        for term, meaning in TERMS.items()
        if re.search(rf"\b{term.replace('_', '')}s?\b", text)
    }
    return template.render({**content, **shown, "terms": terms})


def _table(heading: str, table: pd.DataFrame) -> dict[str, Any]:
    columns = columns_of(table.head(_TABLE_ROWS))
    rows = list(zip(*(column.entries for column in columns), strict=True))
    return {"heading": heading, "columns": columns, "rows": rows, "more": len(table) - len(rows)}


def _findings(findings: Sequence[Finding]) -> list[dict[str, Any]]:
    columns = columns_of(findings_table(findings))
    return [
        {column.heading: column.entries[at] for column in columns} | {"finding": finding}
        for at, finding in enumerate(findings)
    ]


def _typeset(text: Any) -> Markup:
    return Markup(N_EFF.sub("N<sub>eff</sub>", escape(greek(str(text)))))


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tempgen_jax.reporting", "_page"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(setting=show_setting, words=_typeset)
    return environment.get_template("report.html.jinja", globals={"no_verdict": NO_VERDICT})
