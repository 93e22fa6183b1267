"""What `tune` returns."""

import functools
import math
import warnings
from typing import Any, NamedTuple

import pandas as pd

from tempgen_jax._display import Part, counted, displayed
from tempgen_jax.errors import SettingsError, TempgenWarning
from tempgen_jax.sweeps._choice import cell_value
from tempgen_jax.sweeps._results import Results
from tempgen_jax.sweeps._sweep import Running
from tempgen_jax.sweeps._tuning.race import LAST


class Luck(NamedTuple):
    """The winner's lead over the runner-up, as a share of the runner-up's loss."""

    validation_lead: float
    test_lead: float
    low: float  # of a 95% confidence interval for the test lead, over seeds and time
    high: float
    share: float  # of the validation lead that the test period took back, from 0 to 1


@displayed
class Tuned(Results):
    """The result of `tune`: the `Results` of the settings that ran to the end, and their race.

    Attributes:
        chosen: The `Results` of the setting with the lowest validation loss.
        settings: Its value on each axis that it has.
        race: A row for each setting and rung that it reached: the axes, "setting", "rung", "step",
            the "validation_loss" so far, and whether it is "chosen". `tg.plot.race` draws it.
        steps_share: The steps that were taken, over those of training every setting to its end.

    Example:
        >>> import tempgen_jax as tg
        >>> over = {"lags": [1, 2, 64], "n": 500}
        >>> tg.tune(tg.AR([0.2, 0.7]), tg.Ridge(1), None, over).settings["lags"]
        2
    """

    def __init__(self, running: Running, race: pd.DataFrame) -> None:
        assert running.manifest is not None
        # A store may hold dropped settings whole, from another sweep.
        ended = {cell.identity for cell in race.loc[race["rung"] == LAST, "cell"]}
        cells = [row for row in running.manifest["cells"] if row["identity"] in ended]
        super().__init__(
            running.store, running.manifest | {"cells": cells}, running.timings, running.experiment
        )
        last: Any = race[(race["rung"] == LAST) & (race["validation_loss"] < math.inf)]
        if last.empty:
            raise SettingsError("Every setting diverged. Lower learning_rate, or set clip_norm.")
        self._finalists = last.sort_values(["validation_loss", "latest"])["cell"].tolist()
        winner, axes = self._finalists[0], self._manifest["axes"]
        self.chosen: Results = self._of(winner)
        values = {axis: cell_value(winner.row, axis) for axis in axes}
        self.settings: dict[str, Any] = {axis: x for axis, x in values.items() if x is not None}
        named = pd.DataFrame({a: [cell_value(c.row, a) for c in race["cell"]] for a in axes})
        more = {"setting": pd.factorize(race["cell"])[0], "chosen": race["cell"] == winner}
        self.race: pd.DataFrame = named.join(race.drop(columns=["cell", "latest"]).assign(**more))
        taken: Any = race.groupby("cell", sort=False)["step"].max()
        seeds = len(running.experiment.seeds)
        made = sum(step * (seeds if x.identity in ended else 1) for x, step in taken.items())
        self.steps_share = float(made / max(seeds * sum(cell.steps for cell in taken.index), 1))

    @functools.cached_property
    def luck(self) -> Luck | None:
        """How much of the winner's lead on validation was luck. None without a runner-up.

        It has "validation_lead" and "test_lead", as shares of the runner-up's loss; "low" and
        "high", a 95% confidence interval for the latter; and the "share" of the lead that was lost.
        """
        if len(self._finalists) < 2:
            return None
        both = self._of(*self._finalists[:2])
        means: Any = both.table.groupby("arm")[["validation_loss", "test_loss"]].mean()
        seen, held = ((means.iloc[1] - means.iloc[0]) / means.iloc[1].abs()).fillna(0).tolist()
        with warnings.catch_warnings(action="ignore", category=TempgenWarning):
            pair = both.rank("arm").pairs.iloc[0]
        ends = pair[["ratio_low", "ratio_high"]].astype(float) ** (
            1 if pair["first"] == "0" else -1
        )
        share = min(max(1 - held / seen, 0), 1) if seen > 0 else math.nan
        return Luck(seen, held, 1 - ends.max(), 1 - ends.min(), share)

    def _of(self, *cells: Any) -> Results:
        """Of several, each is an arm, named by its place."""
        manifest = self._manifest
        known = {row["identity"]: row for row in manifest["cells"]}
        rows = [known[cell.identity] for cell in cells]
        if len(rows) > 1:
            rows = [row | {"labels": {"arm": str(at)}} for at, row in enumerate(rows)]
            manifest = manifest | {"axes": ["arm"]}
        return Results(self._store, manifest | {"cells": rows}, self.timings, self._experiment)

    def _display(self) -> list[Part]:
        tried = counted(len(set(self.race["setting"])), "setting")
        cost = f", in {self.steps_share:.0%} of the steps of training all" * (self.steps_share > 0)
        with warnings.catch_warnings(action="ignore", category=TempgenWarning):
            test = self.chosen.summary("test_loss").iloc[0]
        scores = {
            "validation_loss": self.chosen.table["validation_loss"].mean(),
            "test_loss": f"{test['mean']:.4g}" + _interval(test["low"], test["high"], ".4g"),
        }
        return [f"The best of {tried} on validation{cost}.", self.settings | scores, self._luck()]

    def _luck(self) -> str:
        if (luck := self.luck) is None or not luck.validation_lead > 0:
            return "It has no lead over a runner-up."
        return (
            f"It leads the runner-up by {luck.validation_lead:.2%} on validation, and by "
            f"{luck.test_lead:.2%} on test{_interval(luck.low, luck.high, '.2%')}. So about "
            f"{luck.share:.0%} of its lead was luck."
        )


def _interval(low: float, high: float, form: str) -> str:
    return f" (95% interval {low:{form}} to {high:{form}})" if math.isfinite(high - low) else ""
