"""`blocking`: how long must the delay between anchors be? Nothing is trained.

Gahtan and Bronstein (arXiv 2508.06066) keep one anchor in every d + 1 points, with
d = ceil(ln N / c0). That ignores the model's window: the losses at two anchors read overlapping
rows unless the anchors are more than a window apart.
"""

import math
from typing import Any

import jax
import numpy as np
import pandas as pd

import tempgen_jax as tg
from tempgen_jax.reporting import Finding, show
from tempgen_jax.studies._blocking import figures
from tempgen_jax.studies._framework.study import MAIN, Analysis, Design, Record, Request, Study

N, RATE = 16_384, 0.5
PUBLISHED_DELAY, PUBLISHED_ANCHORS = 20, 780
DEPTHS = (2, 4, 6, 8)
DELTA = 0.05
PATHS = {"quick": 1000, "paper": 10_000}
_BATCH = 100


def _design(request: Request) -> Design:
    process, paths = tg.AR1(math.exp(-RATE)), PATHS[request.preset]
    # One step ahead, a window is as many steps long as the receptive field.
    windows = [0, *(tg.TCN(depth=depth, kernel_size=5).receptive_field for depth in DEPTHS)]

    def compute(_: Any) -> dict[str, pd.DataFrame]:
        table = delays(process, N, windows)
        return {MAIN: table.assign(paths=paths, misses=misses(process, N, table, paths))}

    settings = {
        "preset": request.preset,
        "from the paper": f"N = {N:,}, c0 = {RATE}, depths {show(DEPTHS)}, kernel 5",
        "chosen by us": "The paper does not give the settings below.",
        "process": f"AR(1) with rho = exp(-c0) = {process.rho:.4f}",
        "windows": f"{show(windows)}: none, then each depth with dilations 1, 2, 4, ...",
        "bound": f"Hoeffding's, one-sided, on the anchors, at delta = {DELTA}",
        "loss": "1 if the values of a window have a positive sum, so the true risk is 1/2",
        "paths": paths,
    }
    return Design(compute=compute, context={"rho": process.rho, "n": N}, settings=settings)


def delays(process: Any, n: int, windows: list[int]) -> pd.DataFrame:
    """For each window and each rule for the delay: the anchors, their cost and their bound."""
    mixing, rows = tg.Mixing.of(process), []
    scale, rate = process.envelope
    envelope = tg.Mixing.exponential(rate, scale)
    for window in windows:
        best = tg.blocking(process, n, window=window, delta=DELTA, route="anchors")
        rules = {"none": 0, "paper": tg.paper_delay(process, n), "best": int(best.spacing) - 1}
        for rule, delay in rules.items():
            anchors = n // (delay + 1)
            costs = {
                name: min(1.0, (anchors - 1) * bound.beta(delay + 1, window))
                for name, bound in {"failure": mixing, "failure_envelope": envelope}.items()
            }
            left = DELTA - best.failure if rule == "best" else DELTA
            rows.append(
                {"window": window, "rule": rule, "delay": delay, "anchors": anchors}
                | costs
                | {"radius": math.sqrt(-math.log(left) / (2 * anchors))}
            )
    return pd.DataFrame(rows)


def misses(process: Any, n: int, table: Any, paths: int) -> np.ndarray:
    """For each row of `table`, on how many paths the true risk exceeds the bound."""
    length = n + int(table["window"].max())
    sample = jax.jit(jax.vmap(lambda key: process.sample(key, length)[:, 0]))
    keys, counts = jax.random.split(jax.random.key(0), paths), np.zeros(len(table), int)
    for first in range(0, paths, _BATCH):
        values = np.asarray(sample(keys[first : first + _BATCH]), np.float64)
        sums = np.pad(values, ((0, 0), (1, 0))).cumsum(axis=1)
        for index, row in enumerate(table.itertuples()):
            anchors = slice(row.delay, n, row.delay + 1)
            losses = sums[:, row.window + 1 :][:, anchors] > sums[:, anchors]
            counts[index] += np.sum(losses.mean(axis=1) + row.radius < 0.5)
    return counts


def _analyse(record: Record) -> Analysis:
    table = record.tables[MAIN]
    table = table.assign(miss_rate=list(map(_share, table["misses"], table["paths"])))
    cells = {(row.rule, row.window): row for row in table.itertuples()}
    windows = sorted(set(table["window"]))
    shortest, longest = windows[1], windows[-1]
    plain, best = cells["paper", 0], cells["best", longest]
    findings = [
        Finding(f"The worked example has {name}.", _exact(ours), published=published)
        for name, ours, published in [
            (f"a delay of {PUBLISHED_DELAY}", plain.delay, PUBLISHED_DELAY),
            (f"{PUBLISHED_ANCHORS} anchors", plain.anchors, PUBLISHED_ANCHORS),
        ]
    ]
    findings += [_cost(cells["paper", window]) for window in (0, shortest)]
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
    process = tg.AR1(record.context["rho"])
    return Analysis(
        "How long must the delay between anchors be?",
        summary,
        findings,
        figures=figures.figures(process, record.context["n"], cells, shortest, DELTA),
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


STUDY = Study(
    "blocking",
    "How long must the delay between anchors be? The paper's delay beside the best one, with and "
    "without the model's window. No training.",
    _design,
    _analyse,
)
