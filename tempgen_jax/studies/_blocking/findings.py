"""The findings of `blocking`. A window in its table and its words is a reach."""

import math
from typing import Any

import tempgen_jax as tg
from tempgen_jax.reporting import Finding
from tempgen_jax.studies._blocking.figures import figures
from tempgen_jax.studies._blocking.trial import DELTA
from tempgen_jax.studies._framework.study import MAIN, Analysis, Archive

PUBLISHED_DELAY, PUBLISHED_ANCHORS = 20, 780


def analyse(archive: Archive) -> Analysis:
    table = archive.tables[MAIN]
    table = table.assign(miss_rate=list(map(_share, table["misses"], table["paths"])))
    cells = {(row.rule, row.window): row for row in table.itertuples()}
    reaches = sorted(set(table["window"]))
    shortest, longest = reaches[1], reaches[-1]
    plain, best = cells["paper", 0], cells["best", longest]
    findings = [
        Finding(f"The worked example has {name}.", _exact(ours), published=published)
        for name, ours, published in [
            (f"a delay of {PUBLISHED_DELAY}", plain.delay, PUBLISHED_DELAY),
            (f"{PUBLISHED_ANCHORS} anchors", plain.anchors, PUBLISHED_ANCHORS),
        ]
    ]
    findings += [_cost(cells["paper", reach]) for reach in (0, shortest)]
    checked = [("paper", 0), ("paper", longest), ("best", longest), ("none", 0)]
    findings += [_coverage(cells[cell]) for cell in checked]
    summary = (
        f"The paper's delay of {plain.delay} leaves {plain.anchors:,} anchors. To treat them as "
        f"independent, the proof pays {plain.failure:.2%} of probability with no window, and "
        f"{cells['paper', shortest].failure:.0%} with a window of {shortest}. With a window of "
        f"{longest:,}, a bound that should miss at most {DELTA:.0%} of the time misses on "
        f"{cells['paper', longest].miss_rate.value:.1%} of paths at that delay, and on "
        f"{best.miss_rate.value:.1%} at the best one, {best.delay:,}, which leaves "
        f"{best.anchors:,} anchors."
    )
    process = tg.AR1(archive.context["rho"])
    return Analysis(
        "How long must the delay between anchors be?",
        summary,
        findings,
        figures=figures(process, archive.context["n"], cells, shortest, DELTA),
        tables={"Each window and delay": table.drop(columns=["paths", "misses"])},
    )


def _cost(cell: Any) -> Finding:
    return Finding(
        f"{_setting(cell)}, the proof pays a failure probability below {DELTA:.0%} for dependence.",
        _exact(cell.failure),
        expected="below",
        no_effect=DELTA,
        percent=True,
        note="What the proof must add: (B - 1) beta(d + 1 - window), at most 1, with the exact "
        f"beta. The envelope gives {cell.failure_envelope:.2%}. This limits the extra misses, and "
        "at 100% the guarantee is vacuous. The threshold is ours.",
    )


def _coverage(cell: Any) -> Finding:
    return Finding(
        f"{_setting(cell)}, the bound misses less than {DELTA:.0%} of the time.",
        cell.miss_rate,
        expected="below",
        no_effect=DELTA,
        percent=True,
        note=f"Our check, on {cell.paths:,} paths with Clopper and Pearson's interval. It tests "
        "Hoeffding's bound for one fixed loss, not the paper's whole bound, which is far wider.",
    )


def _setting(cell: Any) -> str:
    delay = {"none": "no delay", "paper": "the paper's delay", "best": "the best delay"}[cell.rule]
    return f"With {delay} and " + (f"a window of {cell.window:,}" if cell.window else "no window")


def _exact(value: float) -> tg.stats.Estimate:
    return tg.stats.Estimate(float(value), float(value), float(value), 0.0, 1)


def _share(count: int, total: int) -> tg.stats.Estimate:
    import scipy.stats  # slow to import

    low, high = map(float, scipy.stats.binomtest(count, total).proportion_ci())
    share = count / total
    return tg.stats.Estimate(share, low, high, math.sqrt(share * (1 - share) / total), total)
