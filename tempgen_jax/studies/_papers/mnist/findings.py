"""The findings and tables of the `mnist` study."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

import tempgen_jax as tg
from tempgen_jax.reporting import Finding, percent, show
from tempgen_jax.stats import Estimate
from tempgen_jax.studies._framework.claims import Claim, below, equals
from tempgen_jax.studies._framework.study import MAIN, Analysis, Archive
from tempgen_jax.studies._papers.mnist.figures import BOUNDS, bounds_of, gap_figure, loss_figure
from tempgen_jax.studies._papers.mnist.trial import HIDDEN, LINEAR

BITS, DELTA = 32, 0.05
_INTERVAL = "The interval covers the shuffles and the sampling error of the test set."


def analyse(archive: Archive) -> Analysis:
    """Is the gap below each bound, and does it have the bound's shape, sqrt(parameters / n)?"""
    table = archive.tables[MAIN]
    parts = dict(list(table.groupby("classifier", sort=False)))
    findings = [_rate(name, part) for name, part in parts.items()]
    findings.append(_size(_largest(parts[LINEAR.name]), _largest(parts[HIDDEN.name])))
    findings += [found for name, part in parts.items() for found in _below(name, _largest(part))]
    figures = {}
    for (name, part), file in zip(parts.items(), ("binary", "linear", "hidden"), strict=True):
        figures[f"gap-{file}"] = (
            gap_figure(part),
            f"Training minus test accuracy, beside its bounds: {name}. Bars cover the shuffles "
            "only. The axis is linear below 0.01.",
        )
        figures[f"loss-{file}"] = loss_figure(part), f"Cross-entropy: {name}."
    cells = [_cell(name, cell) for name, part in parts.items() for _, cell in part.groupby("n")]
    return Analysis(
        "Does counting parameters explain the gap on MNIST?",
        _summary([_largest(part) for part in parts.values()]),
        findings,
        figures={"gap-hidden": figures["gap-hidden"]} | figures,
        tables={"Each classifier and n": pd.DataFrame(cells)},
        notes=[_note(name, part) for name, part in parts.items()],
        about="The gap, training less test accuracy, of three digit classifiers, beside the "
        "textbook bound from Hoeffding's inequality and the number of parameters.",
    )


def _summary(cells: list[Any]) -> str:
    """The answer, from each classifier's trials on its whole pool."""
    bounds = [cell["hoeffding"].iloc[0] for cell in cells]
    vacuous = sum(bound >= 1 for bound in bounds)
    if vacuous == len(cells):
        answer = f"No: even the smallest Hoeffding bound is {min(bounds):.2g}"
    else:
        answer = f"The bound is below 1 for {len(cells) - vacuous} of the {len(cells)} classifiers"
    return (
        f"{answer}, and no gap can be above 1. Trained on all the digits at hand, their largest "
        f"measured gap is {max(cell['gap'].mean() for cell in cells):.2g}."
    )


def _largest(part: Any) -> Any:
    return part[part["n"] == part["n"].max()]


def _test_error(cell: Any) -> float:
    """The binomial standard error of the test accuracy, kept above 0 by Agresti and Coull's rule.

    All shuffles share one test set, so their spread does not show it.
    """
    size = cell["test_size"].iloc[0]
    share = (cell["test_accuracy"].mean() * size + 2) / (size + 4)
    return math.sqrt(share * (1 - share) / (size + 4))


def _widened(found: Estimate, se: float) -> Estimate:
    """With a further, independent standard error."""
    more = float(special.ndtri(0.975)) * se
    low, high = (math.hypot(end - found.value, more) for end in (found.low, found.high))
    return Estimate(
        found.value, found.value - low, found.value + high, math.hypot(found.se, se), found.count
    )


def _gap(cell: Any) -> Estimate:
    return _widened(tg.stats.mean(cell["gap"]), _test_error(cell))


def _of_logs(found: Estimate, cells: list[Any], weights: Any) -> tuple[Estimate, str]:
    """Widen an estimate that moves by sum(weights * d ln gap), and say if a gap may be 0.

    The test errors of the cells are added at their worst correlation.
    """
    gaps = [_gap(cell) for cell in cells]
    lost = [cell["n"].iloc[0] for cell, gap in zip(cells, gaps, strict=True) if not gap.low > 0]
    if lost:
        return found, f"The gap cannot be told from 0 at n = {show(sorted(set(lost)))}."
    shares = [_test_error(cell) / gap.value for cell, gap in zip(cells, gaps, strict=True)]
    return _widened(found, float(np.abs(weights) @ shares)), ""


def _rate(name: str, part: Any) -> Finding:
    sizes, cells = zip(*part.groupby("n"), strict=True)
    centred = np.log(sizes) - np.log(sizes).mean()
    exponent = tg.power_law("n", "gap", part).exponent
    note = f"The exponent of n. An upper bound does not promise this rate. {_INTERVAL}"
    claim = Claim(f"The gap falls as n^-1/2, like its bound: {name}.", equals(-0.5), note)
    return claim.judge(*_of_logs(exponent, list(cells), centred / (centred @ centred)))


def _size(linear: Any, hidden: Any) -> Finding:
    found = tg.stats.ratio(*(cell.set_index("seed")["gap"] for cell in (hidden, linear)))
    return Claim(
        "A hidden layer multiplies the gap by the root of the ratio of parameters, like its bound.",
        equals(math.sqrt(hidden["parameters"].iloc[0] / linear["parameters"].iloc[0]), 1.0),
        f"Its gap over the linear classifier's, at n {linear['n'].iloc[0]:,}. {_INTERVAL}",
    ).judge(*_of_logs(found, [hidden, linear], [found.value] * 2))


def _below(name: str, cell: Any) -> Iterator[Finding]:
    for column, title in bounds_of(cell).items():
        bound = cell[column].iloc[0]
        text = f"At n {cell['n'].iloc[0]:,} the gap is below the {title}: {name}."
        note = f"Training minus test accuracy, against a bound of {show(bound)}. {_INTERVAL}"
        vacuous = f"The bound, {show(bound)}, is vacuous: no gap can pass it." * int(bound >= 1)
        yield Claim(text, below(bound), note).judge(_gap(cell), vacuous)


def _note(name: str, part: Any) -> str:
    cell = _largest(part)
    n = cell["n"].iloc[0]
    said = [f"{name.capitalize()}: at n {n:,} the gap is {show(_gap(cell))}."]
    for column, title in bounds_of(part).items():
        useful = part.loc[part[column] < 1, "n"]
        where = f"vacuous at each n tried below {useful.min():,}" if len(useful) else "vacuous"
        if useful.empty and column == "hoeffding":  # it is proportional to n^-1/2
            where += f" until n reaches {math.floor(n * cell[column].iloc[0] ** 2) + 1:,}"
        elif useful.empty:
            where += " at each n tried"
        said.append(f"The {title} is {show(cell[column].iloc[0])}, and is {where}.")
    return " ".join(said)


def _cell(name: str, cell: Any) -> dict[str, Any]:
    return {
        "classifier": name,
        "training digits": cell["n"].iloc[0],
        "training accuracy": percent(cell["train_accuracy"].mean()),
        "test accuracy": percent(cell["test_accuracy"].mean()),
        "gap": _gap(cell),
        **{title: cell[column].iloc[0] for column, title in BOUNDS.items()},
    }
