"""What the paper published on AR(1), and each claim beside our measurement."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

import tempgen_jax as tg
from tempgen_jax.reporting import Finding, finished_trials, show
from tempgen_jax.studies._framework.exponents import exponent_finding, whole_curves

MATCHED, FIXED, STEPS = "matched", "fixed", "steps"  # the sweeps
SLOPES, THEORY = {0.2: -1.21, 0.6: -0.645, 0.8: -0.89}, -0.5
DEPTH_AT = 2000  # the N_eff of figure 3
RATIO_LIMIT = 0.02
CALIBRATION = (0.43, 2.57)
RANGE_AT, RANGE = 16384, (0.01, 0.08)


def findings(tables: Mapping[str, Any]) -> dict[str, Finding]:
    """Each claim, under a key by which the summary can cite it."""
    return _slopes(tables) | _depth(tables) | _bounds(tables) | _sizes(tables) | _norms(tables)


def fit_curves(table: Any, x: str, y: str = "abs_gap") -> tg.stats.PowerLaw:
    """The power law along `x`, over the curves in which no trial diverged."""
    return tg.power_law(x, y, whole_curves(table, "rho", "n" if x == "depth" else "depth"))


def _slopes(tables: Mapping[str, Any]) -> dict[str, Finding]:
    """The paper fits its slopes in a figure of gap/bound, so both readings get a verdict."""
    readings = [
        (MATCHED, "abs_gap", "the gap", "The exponent of mean |test loss - training loss|"),
        (MATCHED, "ratio", "gap/bound", "The exponent of the mean absolute gap over bound_v1"),
        (STEPS, "abs_gap", "and equal steps the gap", "Our control for the length of training"),
    ]
    found = {}
    for rho, published in SLOPES.items():
        for name, column, subject, note in readings:
            if len(part := tables[name][tables[name]["rho"] == rho]):
                found[f"{name} {column} {rho}"] = exponent_finding(
                    f"At rho {rho} {subject} falls as N_eff^{published}.",
                    fit_curves(part, "n_eff", column),
                    f"{note}, over all depths. Theory gives {THEORY}.",
                    published=published,
                )
    found["theory"] = exponent_finding(
        f"The gap falls as N_eff^{THEORY}, the rate of the theory.",
        fit_curves(tables[MATCHED], "n_eff"),
        "The exponent over all rho and depths, so the largest gaps weigh most. The tables give "
        "each rho and each depth.",
        published=THEORY,
    )
    return found


def _depth(tables: Mapping[str, Any]) -> dict[str, Finding]:
    matched, steps = (tables[k][tables[k]["n_eff"] == DEPTH_AT] for k in (MATCHED, STEPS))
    finding = exponent_finding(
        f"At N_eff {DEPTH_AT:,} the gap grows more slowly than sqrt(D).",
        fit_curves(matched, "depth"),
        "The exponent of depth over all rho, which the claim puts below 0.5. In the equal-steps "
        f"arm it is {show(fit_curves(steps, 'depth').exponent)}.",
        expected="below",
        no_effect=0.5,
    )
    return {"depth": finding}


def _bounds(tables: Mapping[str, Any]) -> dict[str, Finding]:
    trials, matched = finished_trials(pd.concat(tables.values())), finished_trials(tables[MATCHED])
    count = count_bounds(trials)
    worst = (trials["gap_clipped"] / trials["gap_bound"]).groupby(trials["seed"].to_numpy()).max()
    untested = "No trial has a bound below 1, so no gap could have broken it."
    highest, place = _extreme(matched, "ratio", ["rho", "n_eff"], largest=True)
    return {
        "bound": Finding(
            "The gap stays below the bound with its constants.",
            tg.stats.mean(worst),
            expected="below",
            no_effect=1,
            note=f"Each seed's largest gap_clipped / gap_bound, over all arms. Of {len(trials):,} "
            f"trials, {count['too few anchors'] / len(trials):.1%} have too few anchors for a "
            f"bound, and {count['vacuous'] / len(trials):.1%} have a vacuous one.",
            withheld="" if count["below 1"] else untested,
        ),
        "ratio": Finding(
            f"gap/bound stays below {RATIO_LIMIT}.",
            highest,
            expected="below",
            no_effect=RATIO_LIMIT,
            note=f"The highest point of figure 2 ({place}). Of the matched trials, "
            f"{(matched['ratio'] < RATIO_LIMIT).mean():.0%} are below {RATIO_LIMIT}. The divisor "
            "is bound_v1, a reference curve and no valid bound.",
        ),
    }


def _sizes(tables: Mapping[str, Any]) -> dict[str, Finding]:
    fit, other = (tg.stats.line("rate", "abs_gap", tables[name]) for name in (MATCHED, FIXED))
    found = {}
    for part, published in zip(("slope", "intercept"), CALIBRATION, strict=True):
        found[part] = Finding(
            f"The line of the gap on sqrt(D p ln N / N) has the {part} {published}.",
            getattr(fit, part),
            published=published,
            note="Least squares on the matched grid, with p the kernel size. On the fixed-N grid "
            f"it is {show(getattr(other, part))}.",
        )
    longest = tables[FIXED][tables[FIXED]["n"] == RANGE_AT]
    for limit, side in zip(RANGE, ("above", "below"), strict=True):
        value, place = _extreme(longest, "abs_gap", ["rho", "depth"], largest=side == "below")
        found[side] = Finding(
            f"At N {RANGE_AT:,} every cell's gap is {side} {limit}.",
            value,
            expected=side,
            no_effect=limit,
            note=f"The {'largest' if side == 'below' else 'smallest'} mean absolute gap ({place}). "
            f"The published range is {RANGE[0]} to {RANGE[1]}.",
        )
    return found


def _norms(tables: Mapping[str, Any]) -> dict[str, Finding]:
    return {
        "norm": Finding(
            "The summed l2,1 norm grows with depth.",
            tg.stats.line("depth", "l21_sum", whole_curves(tables[FIXED], "rho", "n")).slope,
            expected="above",
            note="What a layer adds, over the fixed-N grid. There is no published value.",
        ),
        "norm and n": exponent_finding(
            "The summed l2,1 norm grows with N.",
            fit_curves(tables[FIXED], "n", "l21_sum"),
            "The exponent of N at equal epochs. At equal steps that of N_eff is "
            f"{show(fit_curves(tables[STEPS], 'n_eff', 'l21_sum').exponent)}. There is no "
            "published value.",
            expected="above",
        ),
    }


def _extreme(table: Any, column: str, by: list[str], largest: bool) -> tuple[Any, str]:
    """The estimate of the group with the largest or smallest mean, and where that is."""
    cells: Any = tg.stats.summarise(table, column, by)
    row = cells.sort_values("mean", ascending=not largest).iloc[0]
    found = tg.stats.Estimate(row["mean"], row["low"], row["high"], row["se"], int(row["seeds"]))
    return found, ", ".join(f"{key} {show(row[key])}" for key in by)


def count_bounds(trials: Any) -> dict[str, int]:
    """How many trials have no bound, a vacuous one and a useful one."""
    return {
        "too few anchors": int(trials["bound_note"].str.startswith("too few anchors").sum()),
        "vacuous": int((trials["gap_bound"] >= 1).sum()),
        "below 1": int((trials["gap_bound"] < 1).sum()),
    }
