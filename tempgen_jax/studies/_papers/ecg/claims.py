"""What version 1 of the paper claims of ECG, judged on the networks that have learnt."""

import functools
import math
from typing import Any

import numpy as np

import tempgen_jax as tg
from tempgen_jax.reporting import Finding, show, show_estimate
from tempgen_jax.stats import Estimate, over_time
from tempgen_jax.studies._framework.claims import (
    UNLEARNT,
    Claim,
    Wording,
    below,
    equals,
    reported,
    say,
)
from tempgen_jax.studies._papers.depths import CANNOT_TELL, by_depth, learnt_depths, whole_curves

SOURCE = "version 1"
SLOPE = -0.79
DEPTH_SLOPES = {2: -0.54, 4: -1.08, 8: -0.63}
NORM_LINE = (71.3, -79.7)

_GAP = Claim(
    f"The absolute gap falls as N to the power {SLOPE}.",
    equals(SLOPE),
    "The exponent of mean |test loss - training loss| over the depths, so the depth with the "
    "largest gap weighs most. Theory gives -0.5.",
    SOURCE,
)
_SIGNED = Claim(
    "The signed gap falls with N too.",
    below(),
    "An absolute gap also counts a test period that is easier than the training one.",
)
_NORM = Claim(
    "The summed l2,1 norm falls with N.",
    below(),
    "The exponent of N, at equal training steps.",
    SOURCE,
)
_ALONG_N: Wording = {
    "unlearnt": CANNOT_TELL,
    "opposed": "It depends on the depth{trends}.",
    "contradicted": "No: the gap grows with N.",
    "supported": "The gap shrinks {pace} published, as N to the power {ours:.2f} against "
    "{published}{though}.",
    "supported at a depth": "The gap shrinks with N at depth {supported_at}, but over all depths "
    "its rate is not clear.",
    "otherwise": "These data do not show clearly whether the gap shrinks with N.",
}
_TREND: Wording = {"supported": "shrinks with N", "contradicted": "grows with N"}
_PACE: Wording = {
    "as published": "at a rate consistent with that",
    "beyond published": "faster than",
    "short of published": "more slowly than",
}
_ALONG_DEPTH: Wording = {
    "as published": "It grows about linearly with depth, as published.",
    "beyond published": "It grows with depth, faster than the published straight line.",
    "short of published": "It grows with depth, more slowly than the published straight line.",
    "contradicted": "It shrinks with depth, where the paper has it grow.",
    "otherwise": "Whether the gap grows with depth is not clear.",
}


def claims(table: Any) -> tuple[str, list[Finding]]:
    """The answer and the findings: the exponents of the gap and of the norm, in N and in depth."""
    curves = whole_curves(table, "depth")
    gap, signed, norm = (
        by_depth(
            functools.partial(_judge, claim),
            functools.partial(_exponent, "n", column),
            curves,
            ["n"],
            functools.partial(_influence, column),
        )
        for claim, column in ((_GAP, "abs_gap"), (_SIGNED, "gap"), (_NORM, "l21_sum"))
    )
    found = [gap.pooled] if gap.pooled else []
    for depth, one in gap.depths.items():
        slope = DEPTH_SLOPES.get(depth, SLOPE)
        text = f"At depth {depth} it falls as N to the power {slope}."
        claim = Claim(text, equals(slope), "The same exponent at one depth.", SOURCE)
        found.append(claim.judge(one.ours, one.withheld))
    growth, line = _along_depth(whole_curves(table, "n"))
    though = ", though the depths differ" * (not gap.agree)
    trends = say(gap, {"mixed": ": the gap {by_depth}"}, _TREND)
    along_n = say(gap, _ALONG_N, trends=trends, pace=say(gap, _PACE), though=though)
    return f"{along_n} {say(growth, _ALONG_DEPTH)}", reported(*found, signed, growth, line, norm)


def _along_depth(trials: Any) -> tuple[Finding, Finding]:
    """The growth of the gap and of the norm, over the depths whose every cell has learnt."""
    good = learnt_depths(trials, ["n"])
    unlearnt = UNLEARNT * int(good.sum() < 2)
    used = trials if unlearnt else trials[trials["depth"].map(good)]
    over = f"over all N, at depths {show(sorted(set(used['depth'])))}"
    rise = over_time.widened(lambda t: tg.stats.line("depth", "abs_gap", t).slope, used, "abs_gap")
    norm = tg.stats.line("depth", "l21_sum", used)
    gap = Claim(
        "The absolute gap grows about linearly with depth.",
        equals(1.0),
        f"The exponent of depth, {over}: 1 is linear, and theory gives 0.5. A layer adds "
        f"{show_estimate(rise)}.",
        SOURCE,
    )
    line = Claim(
        f"The summed l2,1 norm is about {NORM_LINE[0]} D - {-NORM_LINE[1]} at depth D.",
        equals(NORM_LINE[0]),
        f"The slope, {over}. Our intercept is {show_estimate(norm.intercept)}. The size depends on "
        "the width and the initial weights, which the paper does not give.",
        SOURCE,
    )
    growth = _judge(gap, _exponent("depth", "abs_gap", used), unlearnt)
    return growth, line.judge(norm.slope, unlearnt)


def _judge(claim: Claim, exponent: Estimate, withheld: str = "") -> Finding:
    if math.isnan(exponent.value):
        withheld = withheld or "No power law fits: a mean is zero, negative or missing."
    elif math.isinf(exponent.se):
        withheld = withheld or "With other seeds, or on another test period, a mean could be zero."
    return claim.judge(exponent, withheld)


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
