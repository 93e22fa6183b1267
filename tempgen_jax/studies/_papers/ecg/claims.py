"""What version 1 of the paper claims of ECG, judged on the networks that have learnt."""

import dataclasses
import functools
import math
from typing import Any, NamedTuple

import numpy as np

import tempgen_jax as tg
from tempgen_jax.reporting import Finding, show, show_estimate
from tempgen_jax.stats import Estimate, over_time
from tempgen_jax.studies._framework.evidence import UNLEARNT, Judged, judge, learnt_depths
from tempgen_jax.studies._framework.exponents import whole_curves

SOURCE = "version 1"
SLOPE = -0.79
DEPTH_SLOPES = {2: -0.54, 4: -1.08, 8: -0.63}
NORM_LINE = (71.3, -79.7)


class Claims(NamedTuple):
    """The two claims that the summary speaks of, and every finding."""

    along_n: Judged
    along_depth: Finding
    findings: list[Finding]


def claims(table: Any) -> Claims:
    """The exponents of the gap and of the norm, in N and in depth."""
    curves = whole_curves(table, "depth")
    gap = _along_n(
        curves,
        "abs_gap",
        f"The absolute gap falls as N to the power {SLOPE}.",
        note="The exponent of mean |test loss - training loss| over the depths, so the depth with "
        "the largest gap weighs most. Theory gives -0.5.",
        published=SLOPE,
        source=SOURCE,
    )
    each = [
        dataclasses.replace(
            found,
            claim=f"At depth {depth} it falls as N to the power {DEPTH_SLOPES.get(depth, SLOPE)}.",
            published=DEPTH_SLOPES.get(depth, SLOPE),
            note="The same exponent at one depth.",
        )
        for depth, found in gap.depths.items()
    ]
    norm = _along_n(
        curves,
        "l21_sum",
        "The summed l2,1 norm falls with N.",
        note="The exponent of N, at equal training steps.",
        expected="below",
        source=SOURCE,
    )
    signed = _along_n(
        curves,
        "gap",
        "The signed gap falls with N too.",
        note="An absolute gap also counts a test period that is easier than the training one.",
        expected="below",
        control=True,
    )
    growth, line = _along_depth(whole_curves(table, "n"))
    found = [*filter(None, [gap.pooled]), *each, *signed.reported, growth, line, *norm.reported]
    return Claims(gap, growth, found)


def _along_n(trials: Any, column: str, claim: str, **fields: Any) -> Judged:
    return judge(
        functools.partial(_finding, claim, **fields),
        functools.partial(_exponent, "n", column),
        trials,
        ["n"],
        functools.partial(_influence, column),
    )


def _along_depth(trials: Any) -> tuple[Finding, Finding]:
    """The growth of the gap and of the norm, over the depths whose every cell has learnt."""
    good = learnt_depths(trials, ["n"])
    enough = good.sum() >= 2
    used = trials[trials["depth"].map(good)] if enough else trials
    over = f"over all N, at depths {show(sorted(set(used['depth'])))}"
    rise = over_time.widened(lambda t: tg.stats.line("depth", "abs_gap", t).slope, used, "abs_gap")
    norm = tg.stats.line("depth", "l21_sum", used)
    gap = _finding(
        "The absolute gap grows about linearly with depth.",
        _exponent("depth", "abs_gap", used),
        note=f"The exponent of depth, {over}: 1 is linear, and theory gives 0.5. A layer adds "
        f"{show_estimate(rise)}.",
        published=1.0,
        source=SOURCE,
    )
    line = Finding(
        f"The summed l2,1 norm is about {NORM_LINE[0]} D - {-NORM_LINE[1]} at depth D.",
        norm.slope,
        published=NORM_LINE[0],
        note=f"The slope, {over}. Our intercept is {show_estimate(norm.intercept)}. The size "
        "depends on the width and the initial weights, which the paper does not give.",
        source=SOURCE,
    )
    if enough:
        return gap, line
    return dataclasses.replace(gap, withheld=UNLEARNT), dataclasses.replace(line, withheld=UNLEARNT)


def _finding(claim: str, exponent: Estimate, **fields: Any) -> Finding:
    withheld = ""
    if math.isnan(exponent.value):
        withheld = "No power law fits: a mean is zero, negative or missing."
    elif math.isinf(exponent.se):
        withheld = "With other seeds, or on another test period, a mean could be zero."
    return Finding(claim, exponent, withheld=withheld, **fields)


def _exponent(x: str, column: str, trials: Any) -> Estimate:
    return over_time.widened(lambda t: tg.power_law(x, column, t).exponent, trials, column)


def _influence(column: str, trials: Any) -> over_time.BySeed:
    """The exponent is a weighted sum of log means, so it moves with their relative errors."""
    sizes, cells = zip(*trials.groupby("n"), strict=True)
    centred = np.log(sizes) - np.log(sizes).mean()
    each: list[Any] = [over_time.by_seed(cell, column) for cell in cells]
    weights = centred / (centred**2).sum() / [own.value for own in each]
    terms: list[Any] = [own * weight for own, weight in zip(each, weights, strict=True)]
    total: Any = sum(terms[1:], terms[0])
    return total + tg.power_law("n", column, trials).exponent.value
