"""The findings of `blocking`. A window in its table and its words is a reach."""

import math
from typing import Any

import pandas as pd

import tempgen_jax as tg
from tempgen_jax.reporting import Finding, percent
from tempgen_jax.studies._framework.claims import Claim, Wording, below, equals, say
from tempgen_jax.studies._framework.study import MAIN, Analysis, Archive
from tempgen_jax.studies._papers.blocking.figures import figures
from tempgen_jax.studies._papers.blocking.trial import DELTA, RULES

PUBLISHED_DELAY, PUBLISHED_ANCHORS = 20, 780
_SOURCE = "version 1"
_SCOPE = (
    "The miss rates are of Hoeffding's bound for one fixed loss that reads its whole window. They "
    "test the blocking step alone: the paper's whole bound is far wider."
)
_DELAY: Wording = {
    "supported": "is enough",
    "contradicted": "is too short",
    "otherwise": "may be too short",
}
_RARE = below(DELTA, percent=True)


def analyse(archive: Archive) -> Analysis:
    table = archive.tables[MAIN]
    table = table.assign(miss_rate=list(map(_share, table["misses"], table["paths"])))
    cells = {(row.rule, row.window): row for row in table.itertuples()}
    reaches = sorted(set(table["window"]))
    shortest, longest = reaches[1], reaches[-1]
    plain, best = cells["paper", 0], cells["best", longest]
    findings = [
        Claim(f"The worked example has {name}.", equals(value), by=_SOURCE).judge(_exact(ours))
        for name, ours, value in [
            (f"a delay of {PUBLISHED_DELAY}", plain.delay, PUBLISHED_DELAY),
            (f"{PUBLISHED_ANCHORS} anchors", plain.anchors, PUBLISHED_ANCHORS),
        ]
    ]
    findings += [_cost(cells["paper", reach]) for reach in (0, shortest)]
    checked = [("paper", 0), ("paper", longest), ("best", longest), ("none", 0)]
    findings += [_coverage(cells[cell]) for cell in checked]
    note = (
        f"The paper's delay of {plain.delay} leaves {plain.anchors:,} anchors. To treat them as "
        f"independent, the proof pays {plain.failure:.2%} of probability with no window, and "
        f"{cells['paper', shortest].failure:.0%} with a window of {shortest}. Every version of "
        "the paper takes this delay."
    )
    process = tg.AR1(archive.context["rho"])
    return Analysis(
        "How far apart must points be to count as independent?",
        _summary(cells["paper", longest], best),
        findings,
        figures=figures(process, archive.context["n"], cells, shortest, DELTA),
        tables={"Each window and delay": _table(table)},
        notes=[note, _SCOPE],
        about="Gahtan and Bronstein (arXiv 2508.06066, version 1) treat points a fixed delay apart "
        "as independent, whatever the window of past steps that the model reads.",
    )


def _summary(paper: Any, best: Any) -> str:
    verdict = say(_coverage(paper), _DELAY)
    return (
        f"The paper's delay of {paper.delay} steps {verdict} for a model that reads "
        f"{paper.window:,}: a simple bound that may fail {DELTA:.0%} of the time fails "
        f"{paper.miss_rate.value:.0%} of the time. With a delay that allows for the window it "
        f"fails {best.miss_rate.value:.1%} of the time, but keeps {best.anchors:,} points in place "
        f"of {paper.anchors:,}."
    )


def _table(table: Any) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "window (steps)": table["window"],
            "rule": table["rule"].map(RULES),
            "delay (steps)": table["delay"],
            "anchors": table["anchors"],
            "probability paid": table["failure"].map(percent),
            "paid with the envelope": table["failure_envelope"].map(percent),
            "radius of the bound": table["radius"],
            "miss rate": table["miss_rate"].map(percent),
        }
    )


def _cost(cell: Any) -> Finding:
    text = f"the proof pays a failure probability below {DELTA:.0%} for dependence."
    note = (
        "What the proof must add: (B - 1) beta(d + 1 - window), at most 1, with the exact "
        f"beta. The envelope gives {cell.failure_envelope:.2%}. This limits the extra misses, and "
        "at 100% the guarantee is vacuous. The threshold is ours."
    )
    return Claim(f"{_setting(cell)}, {text}", _RARE, note, _SOURCE).judge(_exact(cell.failure))


def _coverage(cell: Any) -> Finding:
    text = f"{_setting(cell)}, the bound misses less than {DELTA:.0%} of the time."
    note = f"On {cell.paths:,} paths, with Clopper and Pearson's interval."
    note += " This one ignores dependence, and so is meant to fail." * (cell.rule == "none")
    return Claim(text, _RARE, note).judge(cell.miss_rate)


def _setting(cell: Any) -> str:
    window = f"a window of {cell.window:,}" if cell.window else "no window"
    return f"With {RULES[cell.rule]} and {window}"


def _exact(value: float) -> tg.stats.Estimate:
    return tg.stats.Estimate(float(value), float(value), float(value), 0.0, 1)


def _share(count: int, total: int) -> tg.stats.Estimate:
    import scipy.stats  # slow to import

    low, high = map(float, scipy.stats.binomtest(count, total).proportion_ci())
    share = count / total
    return tg.stats.Estimate(share, low, high, math.sqrt(share * (1 - share) / total), total)
