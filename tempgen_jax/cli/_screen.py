"""What `tempgen inspect` found, as one screen or one figure."""

import shutil
import textwrap
from typing import Any

_LINES = 23  # with the prompt, a terminal of 24


def screen(facts: dict[str, Any]) -> str:
    """The facts as labelled lines."""
    missing = "none"
    if count := facts["n_missing"]:
        runs = facts["missing_runs"]
        missing = f"{count:,} ({count / facts['n']:.1%}) in {runs:,} run{'s' * (runs > 1)}"
        missing += f", the longest of {facts['longest_missing_run']:,}" * (runs > 1)
    rate = f" at {facts['rate']:g} Hz" if (facts["rate"] or 0) >= 1 else ""
    records = f" in {facts['records']:,} records" * (facts["records"] > 1)
    records += ", side by side" * facts["concurrent"]
    season = f", with a season of {facts['season']:,}" if facts["season"] else ""
    season += f" ({facts['season_name']})" * bool(facts["season_name"])
    tau = "for each effective value" if facts["concurrent"] else "(integrated autocorrelation time)"
    rows = [
        ("File", facts["file"]),
        ("Column", facts["column"]),
        ("Length", f"{facts['n']:,} rows{rate}{records}{season}"),
        ("Missing", missing),
        ("Mean", f"{facts['mean']:.6g}"),
        ("tau", f"{_figure(facts['tau'])} rows {tau}"),
        ("N_eff", f"{_n_eff(facts)}, for the mean of the values"),
        ("Reliable", "yes" if facts["reliable"] else "no: N_eff is unreliable"),
        ("Distance", _distance(facts)),
        *(("Warning", one["message"]) for one in facts["warnings"]),
        *(("Try", _advice(**remedy)) for remedy in facts["remedies"]),
        *([("Plot", facts["plot"])] if "plot" in facts else []),
    ]
    lines = [line for row in rows for line in _wrap(*row)]
    notes = [line for text in facts["notes"] for line in _wrap("Note", text)]
    if len(lines) + len(notes) > _LINES:
        notes = _wrap("Notes", " ".join(facts["notes"]))  # a guess is never left out
    return "\n".join(lines + notes)


def picture(series: Any, facts: dict[str, Any]) -> Any:
    """The series over its autocorrelation, under the verdict."""
    from matplotlib.figure import Figure

    from tempgen_jax.reporting import plot

    figure = Figure(figsize=(8, 6), layout="constrained")
    for draw, ax in zip((plot.series, plot.autocorrelation), figure.subplots(2), strict=True):
        draw(series, ax).spines[["top", "right"]].set_visible(False)
    source = ", ".join([facts["file"], facts["column"], *map(str, series.preprocess)])
    verdict = "\n".join(
        f"{name} {_n_eff(facts, key)}" + ("" if facts[f"{key}reliable"] else ": unreliable")
        for name, key in (("N_eff", ""), ("Of the distance from the mean:", "distance_"))
    )
    title = textwrap.fill(_printable(source), 80, max_lines=2, placeholder="...")
    figure.suptitle(f"{title}\n{verdict}", parse_math=False)
    return figure


def _wrap(label: str, text: str) -> list[str]:
    width = min(max(shutil.get_terminal_size().columns, 40), 100)
    return textwrap.wrap(
        _printable(text),
        width,
        initial_indent=f"{label:10}",
        subsequent_indent=" " * 10,
        break_on_hyphens=False,
        break_long_words=label != "Plot",
    )


def _advice(options: str, effect: str, n_eff: float | None) -> str:
    outcome = "not tried" if n_eff is None else f"N_eff {_figure(n_eff)}, reliable"
    return f"{options} {effect} ({outcome})"


def _distance(facts: dict[str, Any]) -> str:
    text = f"N_eff {_n_eff(facts, 'distance_')} of |x - mean|, for losses and variances: "
    if not facts["distance_reliable"]:  # if the values are too, their warning says why
        why = [one["message"] for one in facts["distance_warnings"]]
        return " ".join([f"{text}unreliable.", *why * facts["reliable"]])
    clustered = 2 * facts["distance_interval"][1] < min(facts["n_eff"], facts["n"] / 2)
    return f"{text}reliable." + " Large values come in clusters." * clustered


def _n_eff(facts: dict[str, Any], prefix: str = "") -> str:
    low, high = map(_figure, facts[f"{prefix}interval"])
    return f"{_figure(facts[f'{prefix}n_eff'])} (95% interval {low} to {high})"


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _printable(text: str) -> str:
    """A file's control characters are shown, not sent to the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
