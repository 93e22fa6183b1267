"""Write a run's table, findings and figures, and one HTML page that holds them all."""

import base64
import contextlib
import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tempgen_jax import __version__, _checks
from tempgen_jax.caveats import one_per_cause
from tempgen_jax.errors import SettingsError
from tempgen_jax.reporting import _files
from tempgen_jax.reporting._details import details_of
from tempgen_jax.reporting._findings import Finding, as_json
from tempgen_jax.reporting._labels import in_words
from tempgen_jax.reporting._overview import overview
from tempgen_jax.reporting._page.html import page
from tempgen_jax.reporting._page.latex import latex_tables
from tempgen_jax.reporting._plots.fonts import image, one_warning
from tempgen_jax.reporting._plots.means import table_of
from tempgen_jax.stats import over_time

if TYPE_CHECKING:
    from tempgen_jax.sweeps import Results

_FORMAT = 2  # in format 1, a warning was only its text
_UNTITLED = "Sweep"
_FIGURE_NAME = re.compile(r"[A-Za-z0-9][\w-]*", re.ASCII)


@one_warning()
def report(
    results: "Results | pd.DataFrame",
    out: str | os.PathLike[str],
    *,
    title: str = _UNTITLED,
    summary: str | None = None,
    findings: Sequence[Finding] = (),
    warnings: Iterable[str] = (),
    figures: Mapping[str, tuple[Axes | Figure, str]] | None = None,
    tables: Mapping[str, pd.DataFrame] | None = None,
    settings: Mapping[str, Any] | None = None,
    info: Mapping[str, Any] | None = None,
    notes: Iterable[str] = (),
    opening: Sequence[str] = (),
    about: str = "",
) -> Path:
    """Write `results.csv`, `findings.json`, `figures/`, `tables/` and `report.html` into a folder.

    The page is one file that needs no network. Its first screen has the title, the summary, the
    first sentence of each warning and the first figure, with at most 150 words before the figure.
    The rest is folded, as is any text that does not fit.

    Without `figures` and `tables`, it says which cell is best, and shows each cell's losses beside
    the baselines, with any metrics, learning curves and errors by lead and by channel. It warns of
    diverged trials and of cells that lose to a baseline. A cell is one combination of a sweep's
    settings, less the seed. From the `Results` of a recording, test losses and gaps get intervals
    over seeds and time, and the verdict is that of `Results.rank`. Its table alone gives none.

    Args:
        results: A sweep's `Results`, or a table with a row per trial.
        out: The folder. An earlier report in it is replaced.
        title: The question, which heads the page.
        summary: The answer, in one or two sentences.
        findings: Claims, each with its measurement and verdicts.
        warnings: What undermines the answer, after the warnings of `results`.
        figures: From a file name without a suffix to a figure (or its axis) and its caption.
        tables: From a heading to a table. A `stats.Estimate` is shown with its interval.
        settings: The settings that were chosen. Default: those in `results.info`.
        info: Holds "versions", "devices", "fallbacks" and any "split". Default: `results.info`.
        notes: Sentences on how to read the rest, such as what the intervals cover.
        opening: Names of figures and headings of tables to show first and unfolded, in this order.
        about: A sentence under the title, such as which paper or file the question is about.

    Returns:
        The path of `report.html`.

    Example:
        >>> import json, tempfile
        >>> import pandas as pd
        >>> import tempgen_jax as tg
        >>> table = pd.DataFrame({"seed": [0, 1, 2], "excess_risk": [0.10, 0.12, 0.11]})
        >>> ours = tg.stats.mean(table["excess_risk"])
        >>> claim = tg.studies.Finding("The excess risk is 0.1.", ours, published=0.1)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     page = tg.report(table, folder, title="Three seeds", findings=[claim])
        ...     saved = json.loads(page.with_name("findings.json").read_text())
        >>> page.name, saved["findings"][0]["size"]
        ('report.html', 'supported')
    """
    table = table_of(results)
    if not isinstance(results, pd.DataFrame):
        warnings = [*results.warnings, *warnings]
        info = results.info if info is None else info
    info = info or {}
    if figures is None and tables is None and "seed" in table and len(table):
        swept = results is not table and hasattr(results, "curves")
        details = details_of(results) if swept else None
        found = overview(table, details=details)
        notes = [*notes, *found["notes"], over_time.coverage(table, details)]
        title, about = found["title"] if title == _UNTITLED else title, about or found["about"]
        figures, tables = found["figures"], in_words(found["tables"])
        summary = found["summary"] if summary is None else summary
        warnings = [*warnings, *found["warnings"], *over_time.missing(table, details)]
    if settings is None:
        settings = {key: info[key] for key in ("source", "model", "training") if key in info}
    figures = figures or {}
    for name in figures:
        if not _FIGURE_NAME.fullmatch(name):
            raise SettingsError(f"Name a figure with letters, digits, - and _ only, not {name!r}.")

    for name in opening:
        _checks.choice("figure or table", name, [*figures, *(tables or {})])

    latex = latex_tables(findings, dict(tables or {}))
    folder = _files.writable_folder(out)
    content = {
        "format": _FORMAT,
        "title": title,
        "about": about,
        "summary": summary or "",
        "notes": list(filter(None, [*notes, info.get("split")])),
        "findings": [as_json(finding) for finding in findings],
        "warnings": (said := one_per_cause(warnings)),
        "figures": list(figures),
        "tables": list(latex),
        "settings": settings,
        "versions": info.get("versions", {"tempgen_jax": __version__}),
        "devices": info.get("devices"),
        "fallbacks": list(info.get("fallbacks", ())),
    }
    _clear(folder, "figures", ("png", "pdf"), keep=figures)
    _clear(folder, "tables", ("tex",), keep=latex)
    for name, text in latex.items():
        _files.write_text(folder / "tables" / f"{name}.tex", text)
    drawn = {name: _save(folder / "figures", name, *item) for name, item in figures.items()}
    text = page(content, findings, drawn, tables or {}, opening)
    _files.write_text(folder / "results.csv", _files.spreadsheet_csv(table))
    content["warnings"] = [one.to_json() for one in said]
    _files.write_text(folder / "findings.json", _files.strict_json(content))
    _files.write_text(folder / "report.html", text)
    return folder / "report.html"


def _save(folder: Path, name: str, drawing: Axes | Figure, caption: str) -> dict[str, str]:
    figure: Any = drawing.figure if isinstance(drawing, Axes) else drawing
    png, pdf = image(figure, "png", dpi=180), image(figure, "pdf", metadata={"CreationDate": None})
    _files.write_bytes(folder / f"{name}.png", png)
    _files.write_bytes(folder / f"{name}.pdf", pdf)
    return {"caption": caption, "png": base64.b64encode(png).decode()}


def _clear(folder: Path, kind: str, suffixes: Iterable[str], keep: Iterable[str]) -> None:
    """Remove what the last report wrote and this one does not, and no file of the user's."""
    _files.writable_folder(folder / kind)
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        old = json.loads((folder / "findings.json").read_bytes())[kind]
        for name in filter(_FIGURE_NAME.fullmatch, set(old) - set(keep)):
            for suffix in suffixes:
                (folder / kind / f"{name}.{suffix}").unlink(missing_ok=True)
