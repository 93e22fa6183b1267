"""What the intervals of a table of trials cover, and why some trials have none over time."""

from collections.abc import Mapping
from typing import Any

from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.stats._inputs import finished_trials
from tempgen_jax.stats._trials.cosines import (
    ABOUT,
    COSINES,
    UNIT,
    is_recorded,
    summaries,
    with_cosines,
)
from tempgen_jax.stats._verdicts.ranking import counted
from tempgen_jax.stats._verdicts.summary import FEWEST_WINDOWS

_NOUNS = {"step": "each test target", "time": "the mean at each time", "record": "each record"}


def covers(table: Any, column: str = "test_loss") -> str:
    """What the intervals of `column` allow for, in a table from `with_cosines`."""
    trials = finished_trials(table)
    each = summaries(trials, column)
    if not (each and all(one.cosines.size for one in each)):
        return "seeds"
    over = "records" if (trials[UNIT] == "record").all() else "time"
    return f"seeds and {over}" if trials["seed"].nunique() > 1 else over


def coverage(table: Any, details: Mapping[str, Any] | None) -> str:
    """What a report's intervals cover, in sentences. Nothing needs saying of a process."""
    if not is_recorded(table):
        return ""
    trials = _recorded(with_cosines(table, details))
    if (over := covers(trials)) == "seeds":
        return (
            "Intervals of single values cover seeds only. All seeds share one test period, so "
            "they say nothing of another, and can be many times too narrow for it."
        )
    units = " or ".join(_NOUNS[unit] for unit in trials[UNIT].unique())
    usual = "the mean loss under conditions like those of this test period"
    about = ", or ".join(text or usual for text in trials[ABOUT].unique())
    return (
        "Intervals of test losses, and of gaps, differences and ratios made from them, cover "
        f"{over}, and are approximate. The unit of evidence is {units}, and they are about "
        f"{about}. Those of other values cover seeds only. All take the training rows as given."
    )


def missing(table: Any, details: Mapping[str, Any] | None) -> list[Caveat]:
    """Why some finished trials on a recording have no interval over time, if so."""
    if not is_recorded(table) or (trials := _recorded(with_cosines(table, details))).empty:
        return []
    if COSINES not in (details or {}):
        text = (
            "A table alone gives no verdict over time. Its seeds share one test period, and it "
            "lacks each target's loss. Pass the sweep's Results."
        )
        return [Caveat(text, Cause.SEEDS_ONLY, seeds=int(trials["seed"].nunique()))]
    if not (each := summaries(trials, "test_loss")):
        text = (
            "Trials that were stored without each target's loss give no verdict over time. Sweep "
            "again with keep_losses=True and a new store, or repeat the run with another --out."
        )
        return [Caveat(text, Cause.SEEDS_ONLY, seeds=int(trials["seed"].nunique()))]
    for one, unit in zip(each, trials[UNIT], strict=True):
        if not one.cosines.size:
            least = FEWEST_WINDOWS * one.horizon
            text = (
                f"The test period is too short for a verdict over time. It has "
                f"{counted(one.steps, unit)}, and needs at least {least:,}."
            )
            return [Caveat(text, Cause.NO_INTERVAL, count=one.steps, needed=least)]
    return []


def _recorded(table: Any) -> Any:
    return finished_trials(table[table["train_start"].notna()])
