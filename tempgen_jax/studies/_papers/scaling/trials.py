"""The three grids of `scaling`, the columns that it adds, and the trials that a claim rests on."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

import tempgen_jax as tg
from tempgen_jax import bounds
from tempgen_jax.reporting import finished_trials, show
from tempgen_jax.studies._framework.claims import UNLEARNT, Claim, Judged
from tempgen_jax.studies._papers.depths import Statistic, by_depth, learnt, whole_curves

MATCHED, FIXED, STEPS = "matched", "fixed", "steps"  # the sweeps
GRIDS = {MATCHED: "matched N_eff", FIXED: "fixed N", STEPS: "equal steps"}
SIZE = {MATCHED: "n_eff", FIXED: "n", STEPS: "n_eff"}
CELL = ("rho", "n", "depth")
_FEWEST_SIZES = 3
_NAMED = 6  # curves that a note names


class Basis(NamedTuple):
    """The trials of a claim, a sentence on any that were left out, and why they cannot decide."""

    trials: Any
    note: str = ""
    withheld: str = ""

    def whole(self, claim: Claim, statistic: Statistic) -> Judged:
        """A finding that pools no effect over depths: it runs along them, or picks a cell."""
        return Judged(self._noted(claim).judge(statistic(self.trials), self.withheld))

    def by_depth(self, claim: Claim, statistic: Statistic) -> Judged:
        """A finding over the depths together if they agree, and otherwise at each."""
        return by_depth(self._noted(claim).judge, statistic, self.trials, ["rho", "n"])

    def _noted(self, claim: Claim) -> Claim:
        return claim._replace(note=f"{claim.note} {self.note}")


def with_unit_bound(table: Any, kernel_size: int) -> Any:
    """`table` with `bound_v1_r1`: the formula of `bound_v1` at R = 1, as in the paper's A.6."""
    scales = {rho: tg.AR1(rho).envelope[0] for rho in table["rho"].unique()}
    curve = [
        bounds.first_version_curve(1.0, depth, kernel_size, 1, n, scales[rho])
        for rho, n, depth in table[list(CELL)].itertuples(index=False)
    ]
    return table.assign(bound_v1_r1=curve)


def derive(table: Any, kernel_size: int) -> Any:
    """`table` with what the claims and the figures read."""
    if "bound_v1_r1" not in table:  # an older record
        table = with_unit_bound(table, kernel_size)
    gap, n = table["gap"].abs(), table["n"]
    return table.assign(
        abs_gap=gap,
        floor=table["best_gap"].abs(),
        ratio=gap / table["bound_v1_r1"],
        rate=np.sqrt(table["depth"] * kernel_size * np.log(n) / n),
        learnt=learnt(table, CELL),
    )


def for_fit(table: Any, along: str, curve: Sequence[str]) -> Basis:
    """The curves `along` a column that a fit may use. The columns `curve` name one.

    If only the smallest sizes fail to learn, they go. Otherwise each curve with such a cell does.
    """
    table = whole_curves(table, *curve)
    good = table.groupby(along)["learnt"].all()
    if good.all():
        return Basis(table)
    sizes = good.index[good.index > good.index[~good].max()]
    if along != "depth" and len(sizes) >= _FEWEST_SIZES:
        size = f"{'N' if along == 'n' else 'N_eff'} {show(sizes[0])}"
        note = f"It starts at {size}: below that, some cells do not beat predicting the mean."
        return Basis(table[table[along].isin(sizes)], note)
    curves = table.groupby(list(curve))
    kept = table[curves["learnt"].transform("all")]
    if kept.empty:
        return Basis(table, withheld=UNLEARNT)
    names = [
        ", ".join(f"{'N' if k == 'n' else k} {show(v)}" for k, v in zip(curve, key, strict=True))
        for key, _ in kept.groupby(list(curve))
    ]
    note = f"It rests on the curves that beat predicting the mean, {len(names)} of {curves.ngroups}"
    return Basis(kept, f"{note} ({'; '.join(names)})." if len(names) <= _NAMED else f"{note}.")


def for_limit(table: Any) -> Basis:
    """The cells on which a limit may be tested."""
    if not table["learnt"].any():
        return Basis(table, withheld=UNLEARNT)
    left = "It leaves out the cells that do not beat predicting the mean."
    return Basis(finished_trials(table[table["learnt"]]), "" if table["learnt"].all() else left)


def count_bounds(trials: Any) -> dict[str, int]:
    """How many trials have no bound, a vacuous one and a useful one."""
    return {
        "too few anchors": int(tg.stats.finished_trials(trials)["gap_bound"].isna().sum()),
        "vacuous": int((trials["gap_bound"] >= 1).sum()),
        "below 1": int((trials["gap_bound"] < 1).sum()),
    }
