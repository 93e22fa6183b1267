"""`tempgen inspect`: how much independent information a file holds, on one screen."""

import shutil
import textwrap
from json import dumps
from pathlib import Path
from typing import Any

from tempgen_jax.cli._reading import read_options


def inspect(
    file: Path,
    *,
    column: str | None = None,
    preprocess: list[str] | None = None,
    read: list[str] | None = None,
    json: bool = False,
) -> None:
    """Show how much independent information a series holds, and whether to trust the figure.

    Args:
        file: A CSV file or a WFDB record.
        column: The column or signal to inspect.
        preprocess: A step: bandpass:LOW,HIGH, resample:HZ, difference, seasonal:ROWS or fill:ROWS.
            May be repeated.
        read: Override a guess of the reader, as KEY=VALUE (dayfirst=true). May be repeated.
        json: Print one JSON object in place of the summary.
    """
    facts = _facts(file, column, read_options(read, preprocess))
    print(dumps(facts, indent=2, allow_nan=False) if json else _screen(facts))


def _facts(file: Path, column: str | None, options: dict[str, Any]) -> dict[str, Any]:
    import numpy as np

    from tempgen_jax.data import read
    from tempgen_jax.mixing import dependence

    series = read(file, column=column, **options).prepared()
    found = dependence(series)
    missing = np.isnan(series.values[:, 0])
    edges = np.flatnonzero(np.diff(missing, prepend=False, append=False))
    runs = edges[1::2] - edges[::2]
    return {
        "file": series.origin,
        "column": found.column,
        "rate": series.rate,
        "n": found.n,
        "n_missing": found.n_missing,
        "missing_runs": runs.size,
        "longest_missing_run": int(runs.max(initial=0)),
        "mean": found.mean,
        "tau": found.tau,
        "n_eff": found.n_eff,
        "interval": found.interval,
        "reliable": found.reliable,
        "notes": series.notes,
        "warnings": [*found.warnings, *series.warnings],
    }


def _screen(facts: dict[str, Any]) -> str:
    missing = "none"
    if count := facts["n_missing"]:
        runs = facts["missing_runs"]
        missing = f"{count:,} ({count / facts['n']:.1%}) in {runs:,} run{'s' * (runs > 1)}"
        missing += f", the longest of {facts['longest_missing_run']:,}" * (runs > 1)
    rate = f" at {facts['rate']:g} Hz" if (facts["rate"] or 0) >= 1 else ""
    low, high = map(_figure, facts["interval"])
    rows = [
        ("File", facts["file"]),
        ("Column", facts["column"]),
        ("Length", f"{facts['n']:,} rows{rate}"),
        ("Missing", missing),
        ("Mean", f"{facts['mean']:.6g}"),
        ("tau", f"{_figure(facts['tau'])} rows (integrated autocorrelation time)"),
        ("N_eff", f"{_figure(facts['n_eff'])} (95% interval {low} to {high})"),
        ("Reliable", "yes" if facts["reliable"] else "no: N_eff is unreliable"),
        *(("Warning", text) for text in facts["warnings"]),
        *(("Note", text) for text in facts["notes"]),
    ]
    width = min(max(shutil.get_terminal_size().columns, 40), 100)
    return "\n".join(
        textwrap.fill(
            _printable(text), width, initial_indent=f"{label:10}", subsequent_indent=" " * 10
        )
        for label, text in rows
    )


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _printable(text: str) -> str:
    """A file's control characters are shown, not sent to the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
