"""What the paper published on AR(1), each claim beside our measurement, and our controls."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

import tempgen_jax as tg
from tempgen_jax.reporting import Finding, show
from tempgen_jax.stats import Estimate, over_time
from tempgen_jax.studies._framework.evidence import Judged, Statistic, judge
from tempgen_jax.studies._papers.scaling.trials import (
    FIXED,
    MATCHED,
    STEPS,
    Basis,
    count_bounds,
    for_fit,
    for_limit,
)

SLOPES, THEORY = {0.2: -1.21, 0.6: -0.645, 0.8: -0.89}, -0.5
DEPTH_AT = 2000  # the N_eff of figure 3
RATIO_LIMIT = 0.02
CALIBRATION = (0.43, 2.57)
RANGE_AT, RANGE = 16384, (0.01, 0.08)
_FIRST, _SECOND = "version 1", "version 2"
_CURVE = ("rho", "depth")


def findings(tables: Mapping[str, Any]) -> dict[str, Judged]:
    """Each claim and control, under a key by which the summary can cite it."""
    parts = (_slopes, _depth, _bounds, _calibration, _range, _noise, _steps, _norms)
    return {key: found for part in parts for key, found in part(tables).items()}


def exponent(along: str, column: str = "abs_gap") -> Statistic:
    """The exponent of the mean of `column`, as a function of the trials."""
    return lambda trials: tg.power_law(along, column, trials).exponent


def _whole(claim: str, statistic: Statistic, basis: Basis, note: str, **claimed: Any) -> Judged:
    """A finding that pools no effect over depths: it runs along them, or picks a cell."""
    note, ours = f"{note} {basis.note}".strip(), statistic(basis.trials)
    return Judged(Finding(claim, ours, note=note, withheld=basis.withheld, **claimed), {}, True)


def _by_depth(claim: str, statistic: Statistic, basis: Basis, note: str, **claimed: Any) -> Judged:
    """A finding over the depths together if they agree, and otherwise at each."""
    note = f"{note} {basis.note}".strip()
    return judge(
        lambda ours: Finding(claim, ours, note=note, **claimed),
        statistic,
        basis.trials,
        ["rho", "n"],
    )


def _slopes(tables: Mapping[str, Any]) -> dict[str, Judged]:
    """The paper fits its slopes in a figure of gap/bound, so both readings get a verdict."""
    found, matched = {}, tables[MATCHED]
    for rho, part in matched[matched["rho"].isin(SLOPES)].groupby("rho"):
        basis = for_fit(part, "n_eff", _CURVE)
        floor = exponent("n_eff", "floor")(basis.trials)
        readings = {
            "abs_gap": ("the gap", f"The exponent. That of the noise floor is {show(floor)}."),
            "ratio": ("the gap over the bound", "The bound is version 1's formula at R = 1."),
        }
        for column, (subject, note) in readings.items():
            found[f"{column} {rho}"] = _by_depth(
                f"At rho {rho} {subject} falls as N_eff^{SLOPES[rho]}.",
                exponent("n_eff", column),
                basis,
                note,
                published=SLOPES[rho],
                source=_FIRST,
            )
    found["theory"] = _by_depth(
        f"The gap falls as N_eff^{THEORY}, the rate of the paper's theory.",
        exponent("n_eff"),
        for_fit(matched, "n_eff", _CURVE),
        "The exponent over all rho, so the largest gaps weigh most.",
        published=THEORY,
        source=_FIRST,
    )
    return found


def _depth(tables: Mapping[str, Any]) -> dict[str, Judged]:
    matched, steps = (
        for_fit(tables[name][tables[name]["n_eff"] == DEPTH_AT], "depth", ["rho"])
        for name in (MATCHED, STEPS)
    )
    claim = "the gap grows more slowly than the square root of the depth."
    slower = {"expected": "below", "no_effect": 0.5}
    note = f"The exponent of depth at N_eff {DEPTH_AT:,}, over all rho."
    return {
        "depth": _whole(
            claim.capitalize(), exponent("depth"), matched, note, source=_FIRST, **slower
        ),
        "depth, expected": _whole(
            f"Without its sampling noise, {claim}",
            exponent("depth", "gap_cv"),
            matched,
            f"{note} The noise is the same at every depth, so it flattens the absolute gap.",
            control=True,
            **slower,
        ),
        "depth, steps": _whole(
            f"At equal steps {claim}", exponent("depth"), steps, note, control=True, **slower
        ),
    }


def _bounds(tables: Mapping[str, Any]) -> dict[str, Judged]:
    every = for_limit(pd.concat(tables.values(), ignore_index=True))
    count, total = count_bounds(every.trials), len(every.trials)
    if not (count["below 1"] or every.withheld):
        every = every._replace(withheld="No bound is below 1, so no gap could have broken it.")
    matched, point = for_limit(tables[MATCHED]), ["rho", "n_eff", "depth"]
    measured = matched.trials.assign(ratio=matched.trials["abs_gap"] / matched.trials["bound_v1"])
    return {
        "ratio": _by_depth(
            f"The gap over the bound stays below {RATIO_LIMIT}.",
            lambda trials: _extreme(trials, "ratio", point, largest=True)[0],
            matched,
            "The highest mean of any cell, with R = 1 as in the paper's appendix. With the "
            f"measured norm as R it is {show(_extreme(measured, 'ratio', point, True)[0].value)}. "
            "The formula is a reference curve, and no valid bound.",
            expected="below",
            no_effect=RATIO_LIMIT,
            source=_FIRST,
        ),
        "bound": _whole(
            "The gap stays below the bound with its constants.",
            lambda t: tg.stats.mean((t["gap_clipped"] / t["gap_bound"]).groupby(t["seed"]).max()),
            every,
            f"Each seed's largest clipped gap over its bound, on all grids. Of {total:,} trials, "
            f"{count['too few anchors'] / total:.1%} have too few anchors for a bound, and "
            f"{count['vacuous'] / total:.1%} have a vacuous one.",
            expected="below",
            no_effect=1,
            source=_SECOND,
        ),
    }


def _calibration(tables: Mapping[str, Any]) -> dict[str, Judged]:
    basis = for_fit(tables[MATCHED], "n_eff", _CURVE)
    return {
        part: _by_depth(
            f"The line of the gap on sqrt(D p ln N / N) has the {part} {published}.",
            lambda trials, part=part: getattr(tg.stats.line("rate", "abs_gap", trials), part),
            basis,
            "Least squares on the matched grid, with D the depth and p the kernel size.",
            published=published,
            source=_FIRST,
        )
        for part, published in zip(("slope", "intercept"), CALIBRATION, strict=True)
    }


def _range(tables: Mapping[str, Any]) -> dict[str, Judged]:
    found, basis = {}, for_limit(tables[FIXED][tables[FIXED]["n"] == RANGE_AT])
    for limit, side in zip(RANGE, ("above", "below"), strict=True):
        value, place = _extreme(basis.trials, "abs_gap", list(_CURVE), largest=side == "below")
        found[side] = _whole(
            f"At N {RANGE_AT:,} every cell's gap is {side} {limit}.",
            lambda _, value=value: value,
            basis,
            f"The {'largest' if side == 'below' else 'smallest'} mean absolute gap ({place}). "
            f"The published range is {RANGE[0]} to {RANGE[1]}.",
            expected=side,
            no_effect=limit,
            source=_FIRST,
        )
    return found


def _noise(tables: Mapping[str, Any]) -> dict[str, Judged]:
    """What the absolute gap is made of. Noise takes many seeds to measure, so fixed N gives it."""
    basis = for_fit(tables[MATCHED], "n_eff", _CURVE)
    falls = {"expected": "below", "control": True}
    return {
        "share": _by_depth(
            "The noise floor is most of the absolute gap.",
            _floor_share,
            for_fit(tables[FIXED], "n", _CURVE),
            "The best predictor is never trained, so its gap is only sampling noise. This is its "
            "mean absolute gap over the network's, on the fixed-N grid.",
            expected="above",
            no_effect=0.5,
            percent=True,
            control=True,
        ),
        "floor": _whole(
            "The noise floor falls with N_eff.",
            exponent("n_eff", "floor"),
            basis._replace(withheld=""),  # no network is in it
            f"Its exponent. The noise of the training loss falls as N^{THEORY}, and that of the "
            "test loss stays, so the floor levels off once N passes the size of the test set.",
            **falls,
        ),
        "expected": _by_depth(
            "Without its sampling noise, the gap falls with N_eff.",
            exponent("n_eff", "gap_cv"),
            basis,
            "The exponent of the expected gap: the signed gap less the best predictor's.",
            **falls,
        ),
    }


def _steps(tables: Mapping[str, Any]) -> dict[str, Judged]:
    return {
        f"steps {rho}": _by_depth(
            f"At rho {rho} and equal steps the gap falls with N_eff.",
            exponent("n_eff"),
            for_fit(part, "n_eff", _CURVE),
            "Its exponent when a longer series gets no more training.",
            expected="below",
            control=True,
        )
        for rho, part in tables[STEPS].groupby("rho")
    }


def _norms(tables: Mapping[str, Any]) -> dict[str, Judged]:
    """The paper draws these in its figure 7, and gives no value."""
    grows = {"expected": "above", "control": True}
    return {
        "norm": _whole(
            "The summed l2,1 norm grows with depth.",
            lambda trials: tg.stats.line("depth", "l21_sum", trials).slope,
            for_fit(tables[FIXED], "depth", ["rho", "n"]),
            "What a layer adds, over the fixed-N grid.",
            **grows,
        ),
        "norm and n": _by_depth(
            "The summed l2,1 norm grows with N.",
            exponent("n", "l21_sum"),
            for_fit(tables[FIXED], "n", _CURVE),
            "The exponent of N at equal epochs.",
            **grows,
        ),
    }


def _floor_share(trials: Any) -> Estimate:
    return over_time.ratio(over_time.by_seed(trials, "floor"), over_time.by_seed(trials, "abs_gap"))


def _extreme(trials: Any, column: str, by: list[str], largest: bool) -> tuple[Estimate, str]:
    """The estimate of the group with the largest or smallest mean, and where that is."""
    groups = trials.groupby(by)
    key = groups[column].mean().sort_values(ascending=not largest).index[0]
    place = ", ".join(f"{name} {show(value)}" for name, value in zip(by, key, strict=True))
    return over_time.mean_of(groups.get_group(key), column), place
