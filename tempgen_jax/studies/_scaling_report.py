"""The findings of `scaling`, computed from its three tables alone."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

import tempgen_jax as tg
from tempgen_jax.reporting import Finding, cell_table, measures, show, trial_warnings
from tempgen_jax.studies._scaling_figures import (
    CALIBRATION,
    DEPTH_AT,
    FIXED,
    MATCHED,
    RANGE,
    RANGE_AT,
    RATIO_LIMIT,
    SLOPES,
    STEPS,
    THEORY,
    figures,
)
from tempgen_jax.studies._study import Analysis, Record

_SIZE = {MATCHED: "n_eff", FIXED: "n", STEPS: "n_eff"}
_ARM = {MATCHED: "Matched N_eff", FIXED: "Fixed N", STEPS: "Equal steps"}


def analyse(record: Record) -> Analysis:
    """The paper's claims on AR(1), and which measure predicts the gap."""
    tables = {name: _derive(record.tables[name], record.context["kernel_size"]) for name in _ARM}
    if any((table["status"] != "ok").all() for table in tables.values()):
        raise tg.DataError("Every trial of one arm diverged, so there is nothing to fit.")
    claims = _slopes(tables) | _depth(tables) | _bounds(tables) | _sizes(tables) | _norms(tables)
    drawn, ranked = measures(tables[FIXED], ["rho", "n", "depth"])
    shown = {
        "Exponents in the sample size, by rho": _exponents(tables, "rho"),
        "Exponents in the sample size, by depth": _exponents(tables, "depth"),
        "The bound with its constants": _coverage(tables),
        **{f"{heading}, at fixed N": table for heading, table in ranked.items()},
    }
    warnings = []
    for name, table in tables.items():
        axes = ["rho", "depth", _SIZE[name]]
        warnings += [f"{_ARM[name]}: {text}" for text in trial_warnings(table, axes)]
        shown[f"{_ARM[name]}: each cell"] = cell_table(table, axes, ["test_loss", "gap"])
    return Analysis(
        "How does a TCN's gap scale with the sample size and with depth?",
        _summary(tables, claims),
        list(claims.values()),
        warnings,
        figures(tables) | drawn,
        shown,
    )


def _derive(table: Any, kernel_size: int) -> Any:
    gap, n = table["gap"].abs(), table["n"]
    rate = np.sqrt(table["depth"] * kernel_size * np.log(n) / n)
    return table.assign(abs_gap=gap, ratio=gap / table["bound_v1"], rate=rate)


def _whole(table: Any, along: str) -> Any:
    """A diverged trial takes its seed's whole curve with it, so every point averages the same."""
    curve = ["seed", "rho", "n" if along == "depth" else "depth"]
    kept = (table["status"] == "ok").groupby([table[key] for key in curve]).transform("all")
    return table.assign(status=table["status"].where(kept, "diverged"))


def _fit(table: Any, x: str, y: str = "abs_gap") -> Any:
    return tg.power_law(x, y, _whole(table, x))


def _power(claim: str, fit: Any, note: str, **claimed: Any) -> Finding:
    return Finding(claim, fit.exponent, note=note, withheld=fit.note, **claimed)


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
                found[f"{name} {column} {rho}"] = _power(
                    f"At rho {rho} {subject} falls as N_eff^{published}.",
                    _fit(part, "n_eff", column),
                    f"{note}, over all depths. Theory gives {THEORY}.",
                    published=published,
                )
    found["theory"] = _power(
        f"The gap falls as N_eff^{THEORY}, the rate of the theory.",
        _fit(tables[MATCHED], "n_eff"),
        "The exponent over all rho and depths, so the largest gaps weigh most. The tables give "
        "each rho and each depth.",
        published=THEORY,
    )
    return found


def _depth(tables: Mapping[str, Any]) -> dict[str, Finding]:
    matched, steps = (tables[k][tables[k]["n_eff"] == DEPTH_AT] for k in (MATCHED, STEPS))
    finding = _power(
        f"At N_eff {DEPTH_AT:,} the gap grows more slowly than sqrt(D).",
        _fit(matched, "depth"),
        "The exponent of depth over all rho, which the claim puts below 0.5. In the equal-steps "
        f"arm it is {show(_fit(steps, 'depth').exponent)}.",
        expected="below",
        no_effect=0.5,
    )
    return {"depth": finding}


def _bounds(tables: Mapping[str, Any]) -> dict[str, Finding]:
    trials, matched = _finished(pd.concat(tables.values())), _finished(tables[MATCHED])
    count = _count(trials)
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
            tg.stats.line("depth", "l21_sum", _whole(tables[FIXED], "depth")).slope,
            expected="above",
            note="What a layer adds, over the fixed-N grid. There is no published value.",
        ),
        "norm and n": _power(
            "The summed l2,1 norm grows with N.",
            _fit(tables[FIXED], "n", "l21_sum"),
            "The exponent of N at equal epochs. At equal steps that of N_eff is "
            f"{show(_fit(tables[STEPS], 'n_eff', 'l21_sum').exponent)}. There is no published "
            "value.",
            expected="above",
        ),
    }


def _extreme(table: Any, column: str, by: list[str], largest: bool) -> tuple[Any, str]:
    """The estimate of the group with the largest or smallest mean, and where that is."""
    cells: Any = tg.stats.summarise(table, column, by)
    row = cells.sort_values("mean", ascending=not largest).iloc[0]
    found = tg.stats.Estimate(row["mean"], row["low"], row["high"], row["se"], int(row["seeds"]))
    return found, ", ".join(f"{key} {show(row[key])}" for key in by)


def _exponents(tables: Mapping[str, Any], by: str) -> pd.DataFrame:
    rows = []
    for name, table in tables.items():
        for value, part in table.groupby(by):
            gap, ratio = (_fit(part, _SIZE[name], y).exponent for y in ("abs_gap", "ratio"))
            verdict = Finding("", gap, published=THEORY).size
            row = {"arm": _ARM[name], by: value, "gap": gap, f"gap as {THEORY}": verdict}
            rows.append(row | {"gap/bound_v1": ratio})
    return pd.DataFrame(rows)


def _coverage(tables: Mapping[str, Any]) -> pd.DataFrame:
    return pd.DataFrame(
        {"arm": _ARM[name], "depth": depth, "trials": len(part)}
        | _count(part)
        | {"smallest bound": show(part["gap_bound"].min())}
        | {"largest gap_clipped": show(part["gap_clipped"].max())}
        for name, table in tables.items()
        for depth, part in _finished(table).groupby("depth")
    )


def _count(trials: Any) -> dict[str, int]:
    return {
        "too few anchors": int(trials["bound_note"].str.startswith("too few anchors").sum()),
        "vacuous": int((trials["gap_bound"] >= 1).sum()),
        "below 1": int((trials["gap_bound"] < 1).sum()),
    }


def _finished(table: Any) -> Any:
    return table[table["status"] == "ok"]


def _summary(tables: Mapping[str, Any], claims: Mapping[str, Finding]) -> str:
    trials = _finished(pd.concat(tables.values()))
    judged = [claims.get(f"{MATCHED} abs_gap {rho}") for rho in SLOPES]
    slopes = " ".join(
        f"At rho {rho} it is {show(found.ours)}: the published {found.published} is {found.size}."
        for rho, found in zip(SLOPES, judged, strict=True)
        if found is not None
    )
    depth = claims["depth"]
    text = (
        f"The gap's exponent in N_eff is {show(claims['theory'].ours)} at equal epochs, where "
        f"theory gives {THEORY}. {slopes} Its exponent in depth is "
        f"{show(depth.ours)}, so growth slower than sqrt(D) is {depth.direction}. The bound with "
        f"its constants is below 1 in {_count(trials)['below 1']:,} of {len(trials):,} trials."
    )
    if weak := (trials["test_loss"] >= trials["mean_loss"]).mean():
        text += (
            f" In {weak:.0%} of the trials the model does not beat predicting the mean. Their gaps "
            "weigh on every slope. The paper does not give its training, so the verdicts are also "
            "about ours."
        )
    return text
