"""The findings and tables of the `rademacher` study."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

import tempgen_jax as tg
from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.reporting import Finding
from tempgen_jax.studies._framework.study import MAIN, Analysis, Archive
from tempgen_jax.studies._papers.rademacher.figures import AXIS_WORDS, figure, shares_figure
from tempgen_jax.studies._papers.rademacher.trial import AXES, DEEP, L1, L2, REFERENCE, TWO_LAYER

_control = functools.partial(Finding, control=True)  # each is a check of ours
_LOWER = "The estimate comes from a search, so the true complexity may be higher."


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
        yield _control(
            f"The {name} estimate stays below its bound.",
            shares[name][-1],
            expected="below",
            no_effect=1.0,
            note=_note(name, "Estimate over smallest bound, where that is highest."),
        )
    yield _control(
        "The linear l2 estimate is above 1/sqrt(2) of its bound, as Khinchine's inequality says.",
        shares[L2][0],
        expected="above",
        no_effect=math.sqrt(0.5),
        note="Estimate over bound, where that is lowest.",
    )


def _rates(slices: Any, fallen: Mapping[Any, str]) -> Iterator[Finding]:
    def rate(claim: str, name: str, axis: str, column: str = "estimate", **claimed: Any) -> Finding:
        what = "the estimate" if column == "estimate" else "the estimate over Golowich's bound"
        return _control(
            claim,
            _exponent(slices[name, axis], axis, column),
            note=_note(name, f"The exponent of {axis} in {what}."),
            withheld=fallen.get((name, axis), ""),
            **claimed,
        )

    for name in AXES:
        yield rate(f"The {name} estimate falls as n^-1/2.", name, "n", published=-0.5)
    claim = "The linear l1 estimate grows more slowly than the root of the dimension."
    yield rate(claim, L1, "dimension", expected="below", no_effect=0.5)
    claim = "The two-layer ReLU estimate grows as the root of the width."
    found = rate(claim, TWO_LAYER, "width", published=0.5)
    exact = "The true exponent is 1/2, since each unit can copy the best. This tests the search."
    yield dataclasses.replace(found, note=f"{found.note} {exact}")
    claim = "The deep Frobenius estimate grows with depth more slowly than Golowich's bound."
    yield rate(claim, DEEP, "depth", "relative", expected="below")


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
