"""`certificates`: every bound beside the true risk, as the length and the dependence vary."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

import tempgen_jax as tg
from tempgen_jax.reporting import Finding, legend_above, show_estimate
from tempgen_jax.studies._certificates import trial as trials
from tempgen_jax.studies._framework.study import MAIN, Analysis, Design, Record, Request, Study

GAUSSIAN, BLOCKING = "held-out betting, gaussian", "held-out betting, blocking"
PAC_BAYES, HOEFFDING, PAPER = "PAC-Bayes, gaussian", "held-out hoeffding, gaussian", "tcn"
_CURVES = (GAUSSIAN, BLOCKING, HOEFFDING, PAC_BAYES, trials.DATA_FREE, "online")
_USEFUL = {
    GAUSSIAN: "A held-out certificate by the Gaussian route",
    BLOCKING: "A held-out certificate by blocking",
    PAC_BAYES: "With no hold-out, a PAC-Bayes certificate",
}


@dataclasses.dataclass(frozen=True)
class Preset:
    """The size of the study. rho varies at the reference n, and n at the reference rho."""

    seeds: int
    rhos: tuple[float, ...]
    lengths: tuple[int, ...]
    rho: float = 0.8
    n: int = 20_000


PRESETS = {
    "quick": Preset(6, (0.5, 0.95), (5000, 80_000)),
    "paper": Preset(8, (0.2, 0.5, 0.95, 0.99), (5000, 80_000)),
}


def _design(request: Request) -> Design:
    preset = PRESETS[request.preset]
    cells = [(preset.rho, preset.n), *((preset.rho, n) for n in preset.lengths)]
    cells = sorted([*cells, *((rho, preset.n) for rho in preset.rhos)])
    sizes = trials.Sizes(max(n for _, n in cells))

    def compute(_: Mapping[str, Any]) -> dict[str, pd.DataFrame]:
        found = (trials.trial(*cell, seed, sizes) for cell in cells for seed in range(preset.seeds))
        return {MAIN: pd.DataFrame([row for rows in found for row in rows])}

    training = trials.TRAINING
    settings = {
        "preset": request.preset,
        "process": "AR(1) with variance 1, and its known mixing",
        "rho and n": "; ".join(f"{rho} and {n:,}" for rho, n in cells),
        "seeds": preset.seeds,
        "model": f"TCN of depth {trials.MODEL.depth}, kernel {trials.MODEL.kernel_size} and width "
        f"{trials.MODEL.width}",
        "loss": f"min(1, err^2 / 4), with delta {trials.DELTA} for each bound",
        "training": f"{training.steps} steps of Adam from {training.learning_rate} on a cosine, "
        f"with weight decay {training.weight_decay}",
        "split": f"The first {trials.SHARE:.0%} of the points train the held-out model, which is "
        f"also the mean of the prior (scale {trials.PRIOR_SCALE}). The rest are held out.",
        "capacity bounds": "on a model trained on all points with no weight decay, and a penalty "
        f"of {trials.PENALISED.norm_penalty} times its path norm",
        "online learner": f"gradient steps of {trials.ONLINE_RATE}, at the best delay",
        "true risk": f"{sizes.stretches * sizes.targets:,} targets of an independent path; "
        "for the online learner, one of them for each iterate",
    }
    return Design(compute=compute, context={"rho": preset.rho, "n": preset.n}, settings=settings)


def _analyse(record: Record) -> Analysis:
    table, rho, n = record.tables[MAIN], record.context["rho"], record.context["n"]
    reference = table[(table["rho"] == rho) & (table["n"] == n)]
    certified = table[table["certified"]]
    margin = certified["bound"] - certified["true_risk"]
    closest = Finding(
        "Even the closest certificate of a seed lies above the true risk.",
        tg.stats.mean(margin.groupby(certified["seed"]).min()),
        expected="above",
        note="The smallest bound minus true risk over all methods, rho and n, with a 95% "
        "interval over seeds. So few paths cannot measure coverage.",
    )
    refused = int(table["bound"].isna().sum())
    warning = f"{refused:,} bound(s) were refused and are left out. The note column says why."
    return Analysis(
        "What can be guaranteed about a TCN on dependent data?",
        f"{_summary(reference, rho, n)} Of all {len(margin):,} certificates, "
        f"{int((margin < 0).sum()):,} fell below the true risk.",
        [*_comparisons(reference, rho, n), closest],
        [warning] if refused else [],
        _figures(table, reference, rho, n),
        {f"Every bound at rho {rho} and n {n:,}": _methods(reference)},
    )


def _comparisons(reference: Any, rho: float, n: int) -> Iterator[Finding]:
    bound, trivial = (
        reference.pivot(index="seed", columns="method", values=column)
        for column in ("bound", "trivial_risk")
    )
    at = f"At rho {rho} and n {n:,}, with a 95% interval over seeds."
    for method, name in _USEFUL.items():
        yield Finding(
            f"{name} is below the risk of predicting zero.",
            tg.stats.difference(bound[method], trivial[method]),
            expected="below",
            note=f"The bound minus that risk. {at}",
        )
    yield Finding(
        "The Gaussian route is tighter than blocking.",
        tg.stats.difference(bound[GAUSSIAN], bound[BLOCKING]),
        expected="below",
        note=f"The difference between the two betting bounds. {at}",
    )
    yield Finding(
        "Betting is tighter than Hoeffding's inequality.",
        tg.stats.difference(bound[GAUSSIAN], bound[HOEFFDING]),
        expected="below",
        note=f"The difference between the two, by the Gaussian route. {at}",
    )
    yield Finding(
        "The paper's bound for TCNs, with its constants, is vacuous.",
        tg.stats.mean(bound[PAPER]),
        expected="above",
        no_effect=1.0,
        note=f"The bound itself. No loss is above 1. {at}",
    )


def _summary(reference: Any, rho: float, n: int) -> str:
    median = reference.groupby("method")[["bound", "true_risk", "trivial_risk"]].median()
    bound, (_, risk, trivial) = median["bound"], median.loc[GAUSSIAN]
    return (
        f"At rho {rho} and n {n:,} the true risk is {risk:.3f}, and predicting zero scores "
        f"{trivial:.3f}. The median held-out certificate is {bound[GAUSSIAN]:.3f} by the Gaussian "
        f"route ({bound[GAUSSIAN] / risk:.2f} times the true risk) and {bound[BLOCKING]:.3f} by "
        f"blocking. With no hold-out, PAC-Bayes gives {bound[PAC_BAYES]:.3f}. The paper's bound "
        f"gives {bound[PAPER]:.3g}."
    )


def _methods(reference: Any) -> pd.DataFrame:
    rows = [
        {
            "method": method,
            "median bound": group["bound"].median(),
            "mean bound": show_estimate(tg.stats.mean(group["bound"])),
            "true risk": show_estimate(tg.stats.mean(group["true_risk"])),
            "uses a hold-out": bool(group["uses_holdout"].all()),
            "certified": bool(group["certified"].all()),
        }
        for method, group in reference.groupby("method")
    ]
    return pd.DataFrame(rows).sort_values("median bound", ignore_index=True)


def _figures(table: Any, reference: Any, rho: float, n: int) -> dict[str, tuple[Any, str]]:
    given = reference.dropna(subset="bound")
    given = given.assign(
        median=given.groupby("method")["bound"].transform("median"),
        method=given["method"].where(given["certified"], given["method"] + "*"),
    ).sort_values("median")
    beside = {"true_risk": "true risk", "trivial_risk": "predicting zero"}
    figures = {}
    for name, vacuous in (("nonvacuous", False), ("vacuous", True)):
        part = given[(given["median"] >= 1) == vacuous]
        if len(part):
            figures[name] = (
                tg.plot.compare(part, "method", "bound", beside=beside, log=vacuous),
                f"The {name} bounds at rho {rho} and n {n:,}, each beside the true risk of the "
                "predictor that it is about. A star marks one that guarantees nothing.",
            )
    same = "The true risk is that of the held-out model."
    return figures | {
        "length": (_curves(table[table["rho"] == rho], "n"), f"As n grows, at rho {rho}. {same}"),
        "dependence": (_curves(table[table["n"] == n], "rho"), f"As rho grows, at n {n:,}. {same}"),
    }


def _curves(table: Any, x: str) -> Any:
    ax = tg.plot.figure(6.5, 4.6)
    means = table[table["method"] == GAUSSIAN].groupby(x)[["true_risk", "trivial_risk"]].mean()
    ax.plot(means["true_risk"], color="black", linewidth=1, label="true risk")
    ax.plot(means["trivial_risk"], color="grey", linestyle="--", label="predicting zero")
    tg.plot.curves(table[table["method"].isin(_CURVES)], x, "bound", by="method", ax=ax)
    ax.set_ylim(bottom=0)
    legend_above(ax, 2)
    return ax


STUDY = Study(
    "certificates",
    "What can be guaranteed about a TCN? Held-out, PAC-Bayes, online and capacity bounds beside "
    "the true risk, as n and rho vary.",
    _design,
    _analyse,
)
