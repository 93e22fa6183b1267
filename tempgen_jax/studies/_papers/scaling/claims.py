"""What the paper published on AR(1), each claim beside our measurement, and our controls."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

import tempgen_jax as tg
from tempgen_jax.reporting import show
from tempgen_jax.stats import Estimate, over_time
from tempgen_jax.studies._framework.claims import Claim, Judged, above, below, equals
from tempgen_jax.studies._papers.depths import Statistic
from tempgen_jax.studies._papers.scaling.trials import (
    FIXED,
    MATCHED,
    STEPS,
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

_THEORY = Claim(
    f"The gap falls as N_eff^{THEORY}, the rate of the paper's theory.",
    equals(THEORY),
    "The exponent over all rho, so the largest gaps weigh most.",
    _FIRST,
)
_SHARE = Claim(
    "The noise floor is most of the absolute gap.",
    above(0.5, percent=True),
    "The best predictor is never trained, so its gap is only sampling noise. This is its mean "
    "absolute gap over the network's, on the fixed-N grid.",
)
_FLOOR = Claim(
    "The noise floor falls with N_eff.",
    below(),
    f"Its exponent. The noise of the training loss falls as N^{THEORY}, and that of the test loss "
    "stays, so the floor levels off once N passes the size of the test set.",
)
_EXPECTED = Claim(
    "Without its sampling noise, the gap falls with N_eff.",
    below(),
    "The exponent of the expected gap: the signed gap less the best predictor's.",
)
# The paper draws these two in its figure 7, and gives no value.
_NORM = Claim(
    "The summed l2,1 norm grows with depth.", above(), "What a layer adds, over the fixed-N grid."
)
_NORM_N = Claim("The summed l2,1 norm grows with N.", above(), "The exponent of N at equal epochs.")


def findings(tables: Mapping[str, Any]) -> dict[str, Judged]:
    """Each claim and control, under a key by which the summary can cite it."""
    parts = (_slopes, _depth, _bounds, _calibration, _range, _noise, _steps, _norms)
    return {key: found for part in parts for key, found in part(tables).items()}


def exponent(along: str, column: str = "abs_gap") -> Statistic:
    """The exponent of the mean of `column`, as a function of the trials."""
    return lambda trials: tg.power_law(along, column, trials).exponent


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
            text = f"At rho {rho} {subject} falls as N_eff^{SLOPES[rho]}."
            claim = Claim(text, equals(SLOPES[rho]), note, _FIRST)
            found[f"{column} {rho}"] = basis.by_depth(claim, exponent("n_eff", column))
    found["theory"] = for_fit(matched, "n_eff", _CURVE).by_depth(_THEORY, exponent("n_eff"))
    return found


def _depth(tables: Mapping[str, Any]) -> dict[str, Judged]:
    matched, steps = (
        for_fit(tables[name][tables[name]["n_eff"] == DEPTH_AT], "depth", ["rho"])
        for name in (MATCHED, STEPS)
    )
    text, slower = "the gap grows more slowly than the square root of the depth.", below(0.5)
    note = f"The exponent of depth at N_eff {DEPTH_AT:,}, over all rho."
    flat = f"{note} The noise is the same at every depth, so it flattens the absolute gap."
    expected = Claim(f"Without its sampling noise, {text}", slower, flat)
    return {
        "depth": matched.whole(Claim(text.capitalize(), slower, note, _FIRST), exponent("depth")),
        "depth, expected": matched.whole(expected, exponent("depth", "gap_cv")),
        "depth, steps": steps.whole(
            Claim(f"At equal steps {text}", slower, note), exponent("depth")
        ),
    }


def _bounds(tables: Mapping[str, Any]) -> dict[str, Judged]:
    every = for_limit(pd.concat(tables.values(), ignore_index=True))
    count, total = count_bounds(every.trials), len(every.trials)
    if not (count["below 1"] or every.withheld):
        every = every._replace(withheld="No bound is below 1, so no gap could have broken it.")
    matched, point = for_limit(tables[MATCHED]), ["rho", "n_eff", "depth"]
    measured = matched.trials.assign(ratio=matched.trials["abs_gap"] / matched.trials["bound_v1"])
    ratio = Claim(
        f"The gap over the bound stays below {RATIO_LIMIT}.",
        below(RATIO_LIMIT),
        "The highest mean of any cell, with R = 1 as in the paper's appendix. With the measured "
        f"norm as R it is {show(_extreme(measured, 'ratio', point, True)[0].value)}. The formula "
        "is a reference curve, and no valid bound.",
        _FIRST,
    )
    bound = Claim(
        "The gap stays below the bound with its constants.",
        below(1),
        f"Each seed's largest clipped gap over its bound, on all grids. Of {total:,} trials, "
        f"{count['too few anchors'] / total:.1%} have too few anchors for a bound, and "
        f"{count['vacuous'] / total:.1%} have a vacuous one.",
        _SECOND,
    )
    return {
        "ratio": matched.by_depth(ratio, lambda t: _extreme(t, "ratio", point, largest=True)[0]),
        "bound": every.whole(bound, _closest),
    }


def _calibration(tables: Mapping[str, Any]) -> dict[str, Judged]:
    found, basis = {}, for_fit(tables[MATCHED], "n_eff", _CURVE)
    note = "Least squares on the matched grid, with D the depth and p the kernel size."
    for part, value in zip(("slope", "intercept"), CALIBRATION, strict=True):
        text = f"The line of the gap on sqrt(D p ln N / N) has the {part} {value}."
        claim = Claim(text, equals(value), note, _FIRST)
        found[part] = basis.by_depth(claim, _line(part, "rate", "abs_gap"))
    return found


def _range(tables: Mapping[str, Any]) -> dict[str, Judged]:
    found, basis = {}, for_limit(tables[FIXED][tables[FIXED]["n"] == RANGE_AT])
    for rule, end in ((above(RANGE[0]), "smallest"), (below(RANGE[1]), "largest")):
        value, place = _extreme(basis.trials, "abs_gap", list(_CURVE), largest=end == "largest")
        text = f"At N {RANGE_AT:,} every cell's gap is {rule.expected} {rule.no_effect}."
        note = f"The {end} mean absolute gap ({place})."
        note += f" The published range is {RANGE[0]} to {RANGE[1]}."
        found[end] = basis.whole(Claim(text, rule, note, _FIRST), lambda _, value=value: value)
    return found


def _noise(tables: Mapping[str, Any]) -> dict[str, Judged]:
    """What the absolute gap is made of. Noise takes many seeds to measure, so fixed N gives it."""
    basis = for_fit(tables[MATCHED], "n_eff", _CURVE)
    untrained = basis._replace(withheld="")  # no network is in the floor
    return {
        "share": for_fit(tables[FIXED], "n", _CURVE).by_depth(_SHARE, _floor_share),
        "floor": untrained.whole(_FLOOR, exponent("n_eff", "floor")),
        "expected": basis.by_depth(_EXPECTED, exponent("n_eff", "gap_cv")),
    }


def _steps(tables: Mapping[str, Any]) -> dict[str, Judged]:
    found, note = {}, "Its exponent when a longer series gets no more training."
    for rho, part in tables[STEPS].groupby("rho"):
        claim = Claim(f"At rho {rho} and equal steps the gap falls with N_eff.", below(), note)
        found[f"steps {rho}"] = for_fit(part, "n_eff", _CURVE).by_depth(claim, exponent("n_eff"))
    return found


def _norms(tables: Mapping[str, Any]) -> dict[str, Judged]:
    fixed, rise = tables[FIXED], _line("slope", "depth", "l21_sum")
    return {
        "norm": for_fit(fixed, "depth", ["rho", "n"]).whole(_NORM, rise),
        "norm and n": for_fit(fixed, "n", _CURVE).by_depth(_NORM_N, exponent("n", "l21_sum")),
    }


def _line(part: str, x: str, y: str) -> Statistic:
    return lambda trials: getattr(tg.stats.line(x, y, trials), part)


def _closest(trials: Any) -> Estimate:
    return tg.stats.mean(
        (trials["gap_clipped"] / trials["gap_bound"]).groupby(trials["seed"]).max()
    )


def _floor_share(trials: Any) -> Estimate:
    return over_time.ratio(over_time.by_seed(trials, "floor"), over_time.by_seed(trials, "abs_gap"))


def _extreme(trials: Any, column: str, by: list[str], largest: bool) -> tuple[Estimate, str]:
    """The estimate of the group with the largest or smallest mean, and where that is."""
    groups = trials.groupby(by)
    key = groups[column].mean().sort_values(ascending=not largest).index[0]
    place = ", ".join(f"{name} {show(value)}" for name, value in zip(by, key, strict=True))
    return over_time.mean_of(groups.get_group(key), column), place
