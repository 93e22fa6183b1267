"""The martingale bound beside the paper's, as the depth and the length grow."""

import dataclasses
from typing import Any

import pandas as pd

import tempgen_jax as tg
from tempgen_jax.reporting import GREY, first_sentence, legend_above
from tempgen_jax.studies._framework.claims import UNLEARNT, Claim, above, below
from tempgen_jax.studies._framework.study import Analysis
from tempgen_jax.studies._papers.certificates.names import TRAINING_ROWS, name_of, setting
from tempgen_jax.studies._papers.certificates.trial import MARTINGALE, MODEL, PAPER_BESIDE

_HOLDS = Claim(
    "The martingale bound stays above the risk of the training rows, each given its past.",
    above(),
    "Its smallest distance from that risk, which has a closed form on AR(1), over all depths, rho "
    "and n, with a 95% interval over seeds. It promises nothing of later rows.",
)
_USEFUL = Claim(
    "At every depth, that bound on the training rows is below the risk of predicting zero.",
    below(),
    "The largest bound minus that risk, with a 95% interval over seeds.",
)


def with_growth(found: Analysis, table: Any, rho: float, n: int) -> Analysis:
    """`found`, with all that it says of these two bounds. Older records have neither."""
    ours = table[table["method"] == MARTINGALE]
    if not len(ours):
        return found
    both = table[table["method"].isin([MARTINGALE, PAPER_BESIDE]) & (table["rho"] == rho)]
    by_depth, by_length = both[both["n"] == n], both[both["depth"] == MODEL.depth]
    margin, deep = ours["bound"] - ours["risk_so_far"], by_depth[by_depth["method"] == MARTINGALE]
    excess = (deep["bound"] - deep["trivial_risk"]).groupby(deep["seed"]).max()
    learnt = all(has_learnt(cell) for _, cell in deep.groupby("depth"))
    findings = [
        _HOLDS.judge(tg.stats.mean(margin.groupby(ours["seed"]).min())),
        _USEFUL.judge(tg.stats.mean(excess), UNLEARNT * (not learnt)),
    ]
    summary, lead = found.summary, first_sentence(found.summary)
    if learnt and summary != lead:
        bound = deep.loc[deep["depth"] == MODEL.depth, "bound"].median()
        summary = (
            f"{summary.removesuffix('.')}; with no hold-out or mixing rate, a martingale bound "
            f"gives {bound:.3f} for the training rows, each given its past, and nothing of later "
            "rows."
        )
    note = (
        f"{TRAINING_ROWS} It needs no hold-out and no mixing rate, and its prior saw no data. It "
        f"fell below the risk that it bounds on {int((margin < 0).sum()):,} of {len(ours):,} paths."
    )
    caption = (
        f"Two bounds from the training data alone, around {setting(rho, n)} and depth "
        f"{MODEL.depth}. {TRAINING_ROWS} The paper's is about the true risk, and needs a mixing "
        "rate."
    )
    heading = "The martingale bound on the training rows, each given its past, beside the paper's"
    return dataclasses.replace(
        found,
        summary=summary,
        findings=[*found.findings, *findings],
        figures={**found.figures, "growth": (_figure(by_depth, by_length), caption)},
        tables={**found.tables, heading: _table(both)},
        notes=[*found.notes, note],
    )


def has_learnt(cell: Any) -> bool:
    """Whether a predictor beats predicting zero, by a 95% interval over seeds."""
    return bool(tg.stats.mean(cell["true_risk"] - cell["trivial_risk"]).high < 0)


def _table(both: Any) -> pd.DataFrame:
    rows = []
    for (n, depth), cell in both.groupby(["n", "depth"]):
        ours, paper = (cell[cell["method"] == method] for method in (MARTINGALE, PAPER_BESIDE))
        rows.append(
            {
                "points": n,
                "depth": depth,
                "martingale bound": tg.stats.mean(ours["bound"]),
                "risk of the training rows": ours["risk_so_far"].mean(),
                "the paper's bound, median": paper["bound"].median(),
                "true risk of its network": paper["true_risk"].mean(),
                "both networks have learnt": has_learnt(ours) and has_learnt(paper),
            }
        )
    return pd.DataFrame(rows)


def _figure(by_depth: Any, by_length: Any) -> Any:
    """A row for each bound, since one hides the other's growth on any common scale."""
    figure = tg.plot.figure(6.5, 5.2).figure
    figure.clear()
    axes: Any = figure.subplots(2, 2, sharex="col", sharey="row")
    for row, method in zip(axes, (PAPER_BESIDE, MARTINGALE), strict=True):
        for ax, table, x in zip(row, (by_depth, by_length), ("depth", "n"), strict=True):
            cells = table[table["method"] == method].groupby(x)
            bounds = cells["bound"].agg(["median", "min", "max"])
            (line,) = ax.plot(bounds["median"], "o-", markersize=4, label="bound: median and range")
            ax.vlines(bounds.index, bounds["min"], bounds["max"], color=line.get_color())
            risks = cells["risk_so_far" if method == MARTINGALE else "true_risk"].mean()
            ax.plot(risks, "D:", color=GREY, fillstyle="none", label="the risk that it bounds")
            ax.set_xscale("log" if x == "n" else "linear")
            ax.set_xticks(bounds.index, [f"{tick:,}" for tick in bounds.index])
            ax.set_xticks([], minor=True)
        row[0].set_ylabel(name_of(method).replace(", ", ",\n"))
    for ax in axes.flat:
        ax.spines[["top", "right"]].set_visible(False)
    axes[0, 0].set_yscale("log")
    axes[1, 0].set_xlabel("depth")
    axes[1, 1].set_xlabel("length of the series n (time steps)")
    legend_above(axes[0, 0], 1)
    return axes[0, 0]
