"""The findings and tables of the `rademacher` study."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

import tempgen_jax as tg
from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.reporting import Finding
from tempgen_jax.studies._framework.claims import Claim, above, below, equals
from tempgen_jax.studies._framework.study import MAIN, Analysis, Archive
from tempgen_jax.studies._papers.rademacher.figures import AXIS_WORDS, figure, shares_figure
from tempgen_jax.studies._papers.rademacher.trial import AXES, DEEP, L1, L2, REFERENCE, TWO_LAYER

_LOWER = "The estimate comes from a search, so the true complexity may be higher."
_KHINCHINE = Claim(
    "The linear l2 estimate is above 1/sqrt(2) of its bound, as Khinchine's inequality says.",
    above(math.sqrt(0.5)),
    "Estimate over bound, where that is lowest.",
)
_EXACT = "The true exponent is 1/2, since each unit can copy the best. This tests the search."
_RATES = {  # by the class, and the axis of its exponent
    **{(name, "n"): Claim("falls as n^-1/2", equals(-0.5)) for name in AXES},
    (L1, "dimension"): Claim("grows more slowly than the root of the dimension", below(0.5)),
    (TWO_LAYER, "width"): Claim("grows as the root of the width", equals(0.5), _EXACT),
    (DEEP, "depth"): Claim("grows with depth more slowly than Golowich's bound", below()),
}


def analyse(archive: Archive) -> Analysis:
    """Does each estimate stay below its bound, and does it have the bound's rates?"""
    table = archive.tables[MAIN]
    table = table.assign(
        share=table["estimate"] / table[["bound", "neyshabur"]].min(axis=1),
        relative=table["estimate"] / table["bound"],
    )
    slices = {
        (name, axis): _along(table, name, axis, archive.context)
        for name, axes in AXES.items()
        for axis in axes
    }
    fallen = {
        (name, axis): f"The search fell short: the {name} estimate falls with {axis}. The class "
        "only grows along it."
        for (name, axis), part in slices.items()
        if axis in ("width", "depth") and _exponent(part, axis).high < 0
    }
    rates = pd.DataFrame(
        {"class": name, "axis": axis}
        | {column: _exponent(part, axis, column) for column in ("estimate", "bound", "neyshabur")}
        for (name, axis), part in slices.items()
    ).rename(columns={"neyshabur": "Neyshabur"})
    shares = {name: _shares(table, name) for name in AXES}
    curves = {
        f"{name.replace(' ', '-').lower()}-{axis}": figure(name, axis, part)
        for (name, axis), part in slices.items()
    }
    return Analysis(
        "How tight are the bounds on Rademacher complexity?",
        _summary(shares),
        [*_against_bounds(shares), *_rates(slices, fallen)],
        [
            Caveat(text, Cause.SEARCH_FAILED, name=name, axis=axis)
            for (name, axis), text in fallen.items()
        ],
        {"shares": shares_figure(shares), **curves},
        {"Fitted exponents": rates, "Each estimate beside its bounds": _estimates(table)},
        notes=["For linear classes each supremum is exact. For networks it is a lower estimate."],
        about="How well four classes of model can fit random signs, beside standard upper bounds, "
        "among them those of Golowich et al. and Neyshabur et al. for deep networks.",
    )


def _summary(shares: Any) -> str:
    def span(*names: str) -> str:
        values = [share.value for name in names for share in shares[name]]
        return f"{min(values):.0%} to {max(values):.0%}"

    return (
        f"Linear models reach {span(L2, L1)} of their bound. Networks reach "
        f"{span(TWO_LAYER, DEEP)}, but theirs is found by a search, so their bounds may be tighter "
        "than that suggests."
    )


def _along(table: Any, name: str, axis: str, reference: Mapping[str, int]) -> Any:
    others = [other for other in AXES[name] if other != axis]
    held = (table[others] == [reference[other] for other in others]).all(axis=1)
    return table[held & (table["class"] == name)]


def _exponent(part: Any, axis: str, column: str = "estimate") -> tg.stats.Estimate:
    return tg.power_law(axis, column, part).exponent


def _shares(table: Any, name: str) -> list[tg.stats.Estimate]:
    """The estimate over the smallest bound in each cell, lowest first."""
    groups = table[table["class"] == name].groupby(list(AXES[name]))["share"]
    return sorted((tg.stats.mean(group) for _, group in groups), key=lambda x: x.value)


def _note(name: str, text: str) -> str:
    return f"{text} {_LOWER}" if "width" in AXES[name] else text


def _against_bounds(shares: Any) -> Iterator[Finding]:
    for name in AXES:
        note = _note(name, "Estimate over smallest bound, where that is highest.")
        claim = Claim(f"The {name} estimate stays below its bound.", below(1.0), note)
        yield claim.judge(shares[name][-1])
    yield _KHINCHINE.judge(shares[L2][0])


def _rates(slices: Any, fallen: Mapping[Any, str]) -> Iterator[Finding]:
    for (name, axis), (does, rule, more, _) in _RATES.items():
        column, over = (
            ("relative", " over Golowich's bound") if axis == "depth" else ("estimate", "")
        )
        note = _note(name, f"The exponent of {axis} in the estimate{over}.")
        claim = Claim(f"The {name} estimate {does}.", rule, f"{note} {more}")
        yield claim.judge(_exponent(slices[name, axis], axis, column), fallen.get((name, axis), ""))


def _estimates(table: Any) -> pd.DataFrame:
    groups = table.groupby(["class", *REFERENCE], dropna=False, sort=False)
    return pd.DataFrame(
        dict(zip(["class", *map(AXIS_WORDS.get, REFERENCE)], cell, strict=True))
        | {
            "estimate": (found := tg.stats.mean(group["estimate"])),
            "standard error": found.se,
            "kind": group["label"].iloc[0],
            "bound": group["bound"].mean(),
            "Neyshabur": group["neyshabur"].mean(),
        }
        for cell, group in groups
    )
